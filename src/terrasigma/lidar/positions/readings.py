"""What a checkpoint file's numbers mean: which axis comes first, and in what units.

Every way to read them is tried on the ground. The file is taken at its word unless another way
fits far better; then the result says so, or the run stops if that way contradicts a stated unit.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyproj
from numpy.typing import NDArray
from pyproj.exceptions import ProjError

from terrasigma.errors import InputError
from terrasigma.io.checkpoint_columns import ANY_FOOT
from terrasigma.io.checkpoints import CheckpointFile
from terrasigma.io.crs import (
    CENTIMETRE,
    DEGREE,
    FOOT,
    METRE,
    MILLIMETRE,
    US_FOOT,
    Unit,
    horizontal_part,
    parse_units,
    unit_named,
)
from terrasigma.io.units import Units

_FEET = (FOOT, US_FOOT)
# Heights that miss by less are not evidence of a misreading.
_LEAST_MISFIT = 0.3
_LEAST_FOR_FOOT = 8


class Way(NamedTuple):
    is_swapped: bool
    unit: Unit | None
    """None stands for the tiles' own, or that of the checkpoints' stated CRS."""


_UNITS = None, METRE, *_FEET, CENTIMETRE, MILLIMETRE
WAYS = [Way(swapped, unit) for swapped in (False, True) for unit in _UNITS]


def own_unit(units: Units) -> Unit:
    size = 1.0 if units.zone else float(units.from_file([1, 1])[0])
    return unit_named(units.horizontal) or Unit(units.horizontal, size)


@dataclass(frozen=True, eq=False)
class Placing:
    xy: NDArray[np.float64]
    reprojection: tuple[pyproj.CRS, pyproj.CRS] | None = None
    """From the checkpoints' CRS to the tiles'."""

    def in_metres(self, units: Units) -> NDArray[np.float64]:
        """For each of `WAYS`."""
        return np.array([units.from_file(self.in_file(self.xy, way, units)) for way in WAYS])

    def in_file(self, xy: NDArray[np.float64], way: Way, units: Units) -> NDArray[np.float64]:
        """In the tiles' own coordinates; infinite if this way cannot be."""
        xy, own = xy[:, ::-1] if way.is_swapped else xy, own_unit(units)
        if way.unit and (own.angular or self.reprojection):
            return np.full(xy.shape, np.inf)
        if self.reprojection:
            move = pyproj.Transformer.from_crs(*self.reprojection, always_xy=True)
            return np.transpose(move.transform(*xy.T))
        return xy * ((way.unit or own).size / own.size)


def placing_of(file: CheckpointFile, crs: str | None, tiles_crs: pyproj.CRS | None) -> Placing:
    if crs is None:
        return Placing(file.xyz[:, :2])
    if tiles_crs is None:
        raise InputError("the tiles have no CRS to reproject to; leave out --checkpoint-crs")
    try:
        systems = pyproj.CRS.from_user_input(crs), tiles_crs
        source, target = (horizontal_part(system).to_2d() for system in systems)
        pyproj.Transformer.from_crs(source, target)
    except ProjError as error:
        raise InputError(
            f"--checkpoint-crs {crs[:60]!r} cannot be reprojected to the tiles' CRS; "
            "give a code such as EPSG:6318"
        ) from error
    return Placing(file.xyz[:, :2], (source, target))


def stated_units(
    file: CheckpointFile, option: str | None, crs: str | None
) -> tuple[Unit | None, Unit | None]:
    if option is None:
        across, up = file.units
        return across, (_vertical_unit(crs) or up) if crs and up in (None, ANY_FOOT) else up
    return parse_units(option, "--checkpoint-units")


def _vertical_unit(crs: str) -> Unit | None:
    try:
        axes = pyproj.CRS.from_user_input(crs).axis_info
    except ProjError:
        return None  # `placing_of` says why.
    return next((unit_named(axis.unit_name) for axis in axes if axis.direction == "up"), None)


@dataclass(frozen=True, eq=False)
class Reading:
    way: Way
    up: Unit
    dz: NDArray[np.float64]
    """NaN where there is no ground."""

    @property
    def count(self) -> int:
        return int(np.isfinite(self.dz).sum())

    @property
    def misfit(self) -> float:
        return float(np.nanmedian(np.abs(self.dz))) if self.count else np.inf

    @property
    def spread(self) -> float:
        """Unlike `misfit`, blind to another datum."""
        return float(np.nanmedian(np.abs(self.dz - np.nanmedian(self.dz))))

    def beats(self, other: Reading) -> bool:
        if self.count > 2 * other.count:
            return self.misfit <= 2 * other.misfit + _LEAST_MISFIT
        return (
            self.count >= max(0.8 * other.count, 1)
            and other.misfit > max(_LEAST_MISFIT, 10 * self.misfit)
            and self.spread <= other.spread
        )

    def is_closer(self, other: Reading) -> bool:
        """Between the two feet, which may put a checkpoint only a few metres apart."""
        if self.count > 1.25 * other.count:
            return True
        return self.count >= max(0.8 * other.count, 1) and self.misfit < 0.8 * other.misfit


@dataclass(frozen=True, eq=False)
class Reader:
    file: CheckpointFile
    stated: tuple[Unit | None, Unit | None]
    units: Units
    """The tiles'."""
    heights: NDArray[np.float64]
    """Of the ground, for each of `WAYS`."""
    is_reprojected: bool

    def choose(self) -> tuple[Reading, list[str]]:
        """Also what had to be inferred."""
        across, up = self.stated
        if self.is_reprojected or own_unit(self.units).angular:
            across = None
        elif across == DEGREE:
            raise InputError(
                f"{self.file.path} is in degrees and the tiles are not; name the checkpoints' CRS, "
                "as in --checkpoint-crs EPSG:4326"
            )
        best = expected = self._best(False, across)
        for swapped in (False, True):
            for unit in (across, None, METRE, ANY_FOOT):
                if (other := self._best(swapped, unit)).beats(best):
                    best = other
        found = best.way.unit or own_unit(self.units)
        if across and not _alike(found, across):
            raise self._contradiction("x and y", across, found)
        if up and not _alike(best.up, up):
            raise self._contradiction("heights", up, best.up)
        return best, self._inferred(best, expected, across) + self._other_foot(best)

    def _other_foot(self, best: Reading) -> list[str]:
        """Only told, and not used: the tiles may be the ones that are in the wrong foot."""
        if (found := best.way.unit or own_unit(self.units)) not in _FEET:
            return []
        foot = US_FOOT if found == FOOT else FOOT
        other = self._read(Way(best.way.is_swapped, foot), best.up)
        if other.count < max(0.8 * best.count, _LEAST_FOR_FOOT) or best.misfit <= 2 * other.misfit:
            return []
        return [
            f"x and y of {self.file.path.name} are read in units of one {found.name} and miss the "
            f"ground by {best.misfit:.2f} m, but by {other.misfit:.2f} m in units of one "
            f"{foot.name}; they or the tiles may be in the wrong foot: see --checkpoint-units"
        ]

    def _best(self, swapped: bool, unit: Unit | None) -> Reading:
        own = own_unit(self.units)
        if unit == ANY_FOOT and own not in _FEET:
            international, survey = (self._best(swapped, foot) for foot in _FEET)
            return survey if survey.is_closer(international) else international
        way = Way(swapped, None if unit in (ANY_FOOT, own) else unit)
        best = self._read(way, self._height_unit(way, self.stated[1]))
        for up in (METRE, ANY_FOOT):
            if (other := self._read(way, self._height_unit(way, up))).beats(best):
                best = other
        return best

    def _height_unit(self, way: Way, unit: Unit | None) -> Unit:
        """Where none is stated, that of x and y if it is not the tiles' own; or else the tiles'."""
        size = 1 / float(self.units.heights_to_file(np.ones(1))[0])
        own = unit_named(self.units.vertical) or Unit(self.units.vertical, size)
        if unit == ANY_FOOT:
            return next((u for u in (way.unit, own, own_unit(self.units)) if u in _FEET), FOOT)
        return unit or way.unit or own

    def _read(self, way: Way, up: Unit) -> Reading:
        return Reading(way, up, self.heights[WAYS.index(way)] - self.file.xyz[:, 2] * up.size)

    def _contradiction(self, axes: str, stated: Unit, found: Unit) -> InputError:
        remedy = "correct its header, or give --checkpoint-units"
        if self.units.assumed:
            remedy = "the tiles declare no units, so give theirs with --units"
        return InputError(
            f"{self.file.path} is said to have its {axes} in {stated.name}, but they fit the tiles "
            f"only as {found.name}; {remedy}"
        )

    def _inferred(self, best: Reading, expected: Reading, across: Unit | None) -> list[str]:
        name, way, told = self.file.path.name, best.way, []
        because = f"{best.count:,} then lie on the tiles' ground, against {expected.count:,}"
        if best.count <= 2 * expected.count:
            because = f"they then miss by {best.misfit:.2f} m, against {expected.misfit:.2f} m"
        if way.is_swapped and self.file.has_header:
            told.append(f"x and y are swapped in {name}, so they are swapped back: {because}")
        elif way.is_swapped:
            told.append(f"{name} has no header, and is read with swapped axes, northing first")
        if way.unit and way.unit != across:
            told.append(
                f"x and y of {name} are read in units of one {way.unit.name}, which fits the tiles "
                "best; --checkpoint-units settles that"
            )
        up = self.stated[1]
        if not up and best.up != self._height_unit(Way(False, None), across):
            told.append(
                f"heights of {name} are read in units of one {best.up.name}, which fits best"
            )
        elif up == ANY_FOOT and not way.unit and unit_named(self.units.vertical) not in _FEET:
            told.append(
                f"heights of {name} are read in feet of {best.up.size:.7g} m; "
                "--checkpoint-units chooses the other foot"
            )
        return told


def _alike(a: Unit, b: Unit) -> bool:
    return abs(a.size / b.size - 1) < 1e-3
