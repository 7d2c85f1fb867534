"""The counts and bounds that a LAS header states, taken from the points as they pass."""

import numpy as np

from terrasigma.io.las import EXTENDED, LEGACY, RETURNS_BYTE


class Census:
    def __init__(self, point_format: int) -> None:
        self._layout = LEGACY if point_format < 6 else EXTENDED
        self._by_return = np.zeros(16, np.int64)
        self._extremes = np.empty((0, 3), np.int32)

    def add(self, records: np.ndarray) -> None:
        if len(records):
            numbers = records[:, RETURNS_BYTE] & (2**self._layout.return_bits - 1)
            self._by_return += np.bincount(numbers, minlength=16)
            # Axis by axis is several times quicker than reducing rows of three.
            ends = [(axis.min(), axis.max()) for axis in records[:, :12].view("<i4").T]
            self._extremes = np.vstack([self._extremes, np.transpose(ends)])

    def describe(self, fields: np.void) -> None:
        """Put them in a header's `fields`."""
        count, is_legacy = self._by_return.sum(), self._layout is LEGACY
        fields["point_count"], fields["count_by_return"] = count, self._by_return[1:]
        fields["legacy_point_count"] = count * is_legacy
        fields["legacy_count_by_return"] = self._by_return[1:6] * is_legacy
        xyz = self._extremes * fields["scales"] + fields["offsets"] if count else np.zeros((1, 3))
        fields["max_and_min"] = np.column_stack([xyz.max(axis=0), xyz.min(axis=0)])
