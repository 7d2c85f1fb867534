"""The labels of a scheme: its codes, with each class's height bands as one."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.schemes import CATCH_ALLS, N_CODES, OVERLAP, PointClass, Scheme

NO_CODE = N_CODES
"""Stands in for the code of a point that is not to be assessed."""


@dataclass(frozen=True)
class Labels:
    scheme: Scheme
    classes: tuple[PointClass, ...]
    """One for each label. Those that the delivery uses come first."""
    n_used: int
    of_code: NDArray[np.int16]
    """-1 where a code is not assessed."""

    @classmethod
    def of(cls, scheme: Scheme, code_counts: NDArray[np.int64]) -> Self:
        classes = sorted(_all_classes(scheme), key=lambda c: not code_counts[[*c.codes]].any())
        of_code = np.full(NO_CODE + 1, -1, np.int16)
        for k, point_class in enumerate(classes):
            of_code[[*point_class.codes]] = k
        n_used = sum(bool(code_counts[[*c.codes]].any()) for c in classes)
        return cls(scheme, tuple(classes), n_used, of_code)

    @property
    def names(self) -> list[str]:
        return [point_class.name for point_class in self.classes]

    @property
    def catch_all(self) -> NDArray[np.bool_]:
        return np.array([is_catch_all(self.scheme, c.codes[0]) for c in self.classes])


def is_catch_all(scheme: Scheme, code: int) -> bool:
    partial = scheme.partial.get(code)
    return scheme.class_name(code) in CATCH_ALLS or bool(partial and partial.negated)


def left_aside(scheme: Scheme) -> dict[int, str]:
    """Names for the codes that are no class, and no surprise either."""
    names = dict.fromkeys(scheme.unlabelled, "unlabelled")
    if OVERLAP in names:
        names[OVERLAP] = "overlap"
    return names | dict.fromkeys(scheme.synthetic, "synthetic")


def _all_classes(scheme: Scheme) -> list[PointClass]:
    named = {code for point_class in scheme.classes for code in point_class.codes}
    unnamed = (code for code in scheme.partial if code not in named)
    return [*scheme.classes, *(PointClass(scheme.class_name(code), (code,)) for code in unnamed)]
