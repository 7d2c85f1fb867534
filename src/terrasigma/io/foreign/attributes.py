"""Where a cloud's other columns go: to LAS's own fields if they fit, else to extra bytes."""

from dataclasses import dataclass

import numpy as np

from terrasigma.io.foreign.names import AXES, extra_names
from terrasigma.io.new_cloud import COLOURS, LARGEST, SCAN_ANGLE_STEP

_FULL = 65_535


@dataclass
class _Seen:
    low: float = np.inf
    high: float = -np.inf
    is_whole: bool = True

    def add(self, values: np.ndarray) -> None:
        # E57 scans of one file may differ in their fields, so NaN stands for none.
        if (values := values[np.isfinite(values)]).size:
            self.low = min(self.low, float(values.min()))
            self.high = max(self.high, float(values.max()))
            self.is_whole = self.is_whole and bool((values == values.round()).all())

    def within(self, low: float, high: float) -> bool:
        return low <= self.low and self.high <= high


class Attributes:
    """Show it every row with `add`, then `settle` it, and then ask it for `fields`."""

    def __init__(self, dtype: np.dtype, standard: dict[str, str]) -> None:
        self._dtype = dtype
        self.has_colour = all(colour in standard for colour in COLOURS)
        unused = AXES if self.has_colour else AXES + COLOURS
        self._columns = {field: name for field, name in standard.items() if field not in unused}
        taken = {*self._columns.values(), *(standard[axis] for axis in AXES)}
        self._others = [column for column in dtype.names or () if column not in taken]
        self._seen = {field: _Seen() for field in self._columns if field != "gps_time"}
        self._stretches = {"scan_angle": (0.0, 1 / SCAN_ANGLE_STEP)}
        self._extras: dict[str, str] = {}

    def add(self, rows: np.ndarray) -> None:
        for field, seen in self._seen.items():
            seen.add(rows[self._columns[field]])

    def settle(self, notes: list[str]) -> dict[str, np.dtype]:
        """Decide, and return the extra fields."""
        if self.has_colour:
            self._stretches |= dict.fromkeys(COLOURS, (0.0, self._colour_gain()))
        misfits = {}
        for field, seen in self._seen.items():
            if self._fits(field, seen):
                continue
            if field == "intensity":
                low, high = (0, 1) if seen.within(0, 1) else (min(seen.low, 0), max(seen.high, 1))
                self._stretches[field] = low, _FULL / (high - low)
                outcome = f"intensities from {low:g} to {high:g} are stretched to 0 to {_FULL:,}"
            else:
                outcome = f"LAS cannot hold every {field.replace('_', ' ')} given, so some are 0"
            misfits[self._columns[field]] = outcome
        self._extras = extra_names([*misfits, *self._others])
        for column, outcome in misfits.items():
            notes.append(f"{outcome}; the field {self._extras[column]!r} keeps the originals")
        return {name: self._dtype[column] for column, name in self._extras.items()}

    def fields(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        fields = {name: rows[column] for column, name in self._extras.items()}
        for field, column in self._columns.items():
            values = rows[column].astype(np.float64)
            if field in self._stretches:
                zero, gain = self._stretches[field]
                values = np.rint((values - zero) * gain)
            values[np.isnan(values)] = field in ("return_number", "number_of_returns")
            if field != "gps_time":
                low, high = _range(field)
                values[~((low <= values) & (values <= high) & (values == values.round()))] = 0
            fields[field] = values
        # A point that says nothing of its pulse is the pulse's last return.
        fields.setdefault("return_number", np.ones(len(rows), np.uint8))
        fields.setdefault("number_of_returns", fields["return_number"])
        return fields

    def _colour_gain(self) -> float:
        """LAS colours take 16 bits. Others come as bytes, or as fractions."""
        seen, dtype = [self._seen[colour] for colour in COLOURS], self._dtype[self._columns["red"]]
        brightest = max(colour.high for colour in seen)
        if dtype.kind == "f" and brightest <= 1:
            return _FULL
        return 257 if brightest <= 255 and dtype.itemsize != 2 else 1

    def _fits(self, field: str, seen: _Seen) -> bool:
        gain = self._stretches.get(field, (0, 1))[1]
        low, high = _range(field)
        return seen.within(low / gain, high / gain) and (seen.is_whole or field in self._stretches)


def _range(field: str) -> tuple[int, int]:
    return (-30_000, 30_000) if field == "scan_angle" else (0, LARGEST[field])
