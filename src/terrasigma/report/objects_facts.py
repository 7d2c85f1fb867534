"""What `objects` says, in its result and on its page. Uncertainties run from 0 to 1."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parts:
    position: float
    incompleteness: float
    boundary: float
    aleatoric: float
    epistemic: float
    class_error: float


@dataclass(frozen=True)
class ListedObject:
    id: int
    kind: str
    tile: str
    x: float
    y: float
    points: int
    height_m: float
    area_m2: float
    combined: float
    reclassify: bool
    parts: Parts


@dataclass(frozen=True)
class Group:
    """The objects of one kind or one tile. In its means each weighs as much as its points."""

    name: str
    objects: int
    flagged: int
    combined: float
    reclassify: bool
    parts: Parts


@dataclass(frozen=True)
class Comparison:
    """For one kind. The measures are medians over the references that an object overlaps."""

    kind: str
    references: int
    missed: int
    extra: int
    """Objects that overlap no reference. Where reference tiles end, none is counted."""
    afi: float
    boundary_distance_m: float
    cdm: float
    area_lost: float
    area_gained: float
