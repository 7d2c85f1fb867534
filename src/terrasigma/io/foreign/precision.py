"""The scales and offsets that hold a cloud's coordinates as they were given."""

import numpy as np

from terrasigma.errors import InputError
from terrasigma.io.new_cloud import centre_and_reach, fits

# Decimals. A millimetre is the usual step; a centimetre reaches around the Earth.
_USUAL, _FEWEST, _MOST = 3, 2, 6
_MOST_IN_DEGREES = 9
# Within so small an extent, the numbers may be degrees that nothing declares.
_SMALL_EXTENT, _MOST_IF_SMALL = 2, 8
_FLOAT32_STEP_TO_NOTE = 0.01


class Precision:
    def __init__(self) -> None:
        self._ends: list[np.ndarray] = []
        self._decimals = np.full(3, _USUAL)

    def add(self, xyz: np.ndarray) -> None:
        self._ends += [xyz.min(axis=0), xyz.max(axis=0)]
        for axis, values in enumerate(xyz.T):
            while self._decimals[axis] <= _MOST_IN_DEGREES and _more(values, self._decimals[axis]):
                self._decimals[axis] += 1

    def choose(
        self, name: str, in_degrees: bool, stored_as: np.dtype, notes: list[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        ends = np.array(self._ends or [np.zeros(3)])
        bounds = np.array([ends.min(axis=0), ends.max(axis=0)])
        offsets, reach = centre_and_reach(bounds)
        if not fits(reach, 10.0**-_FEWEST).all():
            axis = reach.argmax()
            raise InputError(
                f"{name} has {'xyz'[axis]} from {bounds[0, axis]:.9g} to {bounds[1, axis]:.9g}, "
                "more than LAS can hold in hundredths; remove stray and no-data points"
            )
        is_small = (bounds[1, :2] - bounds[0, :2]).max() < _SMALL_EXTENT
        across = _MOST_IN_DEGREES if in_degrees else _MOST_IF_SMALL if is_small else _MOST
        decimals = np.minimum(self._decimals, [across, across, _MOST])
        while not (fitting := fits(reach, 1 / 10**decimals)).all():
            decimals[~fitting] -= 1
        if (rounded := decimals[(decimals < self._decimals) & (decimals <= _USUAL)]).size:
            notes.append(
                f"coordinates are rounded to {1 / 10 ** rounded.min():g}, "
                f"because the points span {2 * reach.max():,.0f}"
            )
        if stored_as.kind == "f" and stored_as.itemsize == 4:
            step = np.spacing(np.float32(np.abs(bounds[:, :2]).max()))
            if step * (1e5 if in_degrees else 1) > _FLOAT32_STEP_TO_NOTE:
                notes.append(
                    f"the file's coordinates are float32, and so in steps of {step:.2g}; "
                    "export them as doubles for better results"
                )
        return 1 / 10**decimals, offsets


def _more(values: np.ndarray, decimals: int) -> bool:
    """Whether rounding would change any value by more than the error of a float64."""
    with np.errstate(over="ignore"):
        return bool((np.abs(values.round(decimals) - values) > 1e-15 * np.abs(values)).any())
