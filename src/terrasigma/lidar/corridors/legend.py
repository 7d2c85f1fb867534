"""What each point is to a power line, and how sure its label is."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.io.las import Points, Tile
from terrasigma.io.units import Units
from terrasigma.lidar.class_names import usual_name
from terrasigma.lidar.schemes import N_CODES, OVERLAP, USUAL_WHOLES, Scheme
from terrasigma.lidar.sources import Measured, from_records
from terrasigma.report.corridor_facts import KINDS

VEGETATION, BUILDING, GROUND, OTHER, WIRE, TOWER, NOISE, UNUSED = range(8)
_NAMES = (*KINDS, "noise")
_ALIKE = {"water": "ground", "bridge": "building", "connector": "tower", "pole": "tower"}
_DOUBT_STEPS = 255
_CONFIDENCE, _LABEL_ERROR = "confidence", "label_error"


@dataclass(frozen=True, eq=False)
class Legend:
    """Each table is by code."""

    scheme: Scheme
    kinds: NDArray[np.uint8]
    rivals: NDArray[np.uint8]
    """The kind of obstacle that a point is taken for, if its label is wrong. A doubtful tree is
    taken for none: among thousands, one would always seem a building."""

    @classmethod
    def of(cls, scheme: Scheme) -> Self:
        wholes, synonyms = _wholes(scheme), _synonyms(scheme)
        own = (wholes.get(name, name) for name in map(scheme.class_name, range(N_CODES)))
        names = (synonyms.get(name, name) for name in own)
        kinds = np.array([_NAMES.index(n) if n in _NAMES else OTHER for n in names], np.uint8)
        # The overlap repeats what other strips show, with no labels.
        kinds[[*scheme.synthetic, *scheme.unlabelled & {OVERLAP}]] = UNUSED
        rivals = np.where(kinds == VEGETATION, UNUSED, VEGETATION).astype(np.uint8)
        rivals[[c.codes[0] for c in scheme.classes if c.name == "vegetation" and c.heights]] = (
            GROUND
        )
        return cls(scheme, kinds, rivals)

    def codes_of(self, kind: int) -> list[int]:
        return np.flatnonzero(self.kinds == kind).tolist()

    def code_for(self, kind: int) -> int:
        """The highest band of its class. A scheme that has no such class gives its catch-all."""
        codes = {c.name: c.codes[-1] for c in self.scheme.classes}
        codes = {usual: codes[name] for name, usual in _synonyms(self.scheme).items()} | codes
        return codes.get(_NAMES[kind], codes.get(_NAMES[OTHER], 1))

    def measure(self, points: Points, units: Units) -> Measured:
        """Its `codes` are for `unpacked`."""
        plain = from_records(points, units)
        packed = plain.codes.astype(np.uint16)
        if name := doubt_field(points.tile):
            values = points.field(name)
            doubt = np.nan_to_num(values if name == _LABEL_ERROR else 1 - values).clip(0, 1)
            packed |= np.rint(doubt * _DOUBT_STEPS).astype(np.uint16) << 8
        usable = plain.usable & (self.kinds.take(plain.codes) != UNUSED)
        return replace(plain, usable=usable, codes=packed)


def _wholes(scheme: Scheme) -> dict[str, str]:
    return USUAL_WHOLES | _ALIKE | dict(scheme.part_of)


def _synonyms(scheme: Scheme) -> dict[str, str]:
    """Such as "pylon". But beside `wire` or `tower`, a guy wire or a light pole is an obstacle."""
    wholes, passed_over = _wholes(scheme), {"other"} | ({"wire", "tower"} & {*scheme.names})
    usual = {name: usual_name(name) for name in scheme.names if name not in wholes}
    return {name: own for name, own in usual.items() if own not in passed_over}


def doubt_field(tile: Tile) -> str | None:
    """An audit judges the class that is there now, which may not be the one that we gave."""
    return next((name for name in (_LABEL_ERROR, _CONFIDENCE) if name in tile.field_names), None)


def unpacked(packed: NDArray[np.uint16]) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """The codes, and the probability that each is wrong."""
    return packed.astype(np.uint8), (packed >> 8) * np.float32(1 / _DOUBT_STEPS)
