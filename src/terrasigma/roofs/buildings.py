"""Buildings one by one, whatever they came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from terrasigma.compiled.workers import Workers
from terrasigma.errors import InputError
from terrasigma.lidar.deliveries.members import Member
from terrasigma.report.delivery_facts import Problem
from terrasigma.roofs.tokens import FEWEST_POINTS, Tokens

WIDEST_METRES = 1000
SHAPELESS = f"under {FEWEST_POINTS} points, or all in a line"
_BATCH, _LEAST_SPREAD = 64, 0.05
_NOTCH_METRES, _NOTCH_SPACINGS, _OUTLINE_POINTS = 2.0, 6, 4000


@dataclass(frozen=True, eq=False)
class Building:
    id: str
    xyz: NDArray[np.float64]
    """In metres, like the outline."""
    outline: shapely.Geometry | None = None
    member: Member | None = None
    """Its tile, if it came from a file."""
    fields: Mapping[str, str] = field(default_factory=dict)
    """Of its footprint."""
    is_cut_off: bool = False
    """Whether it reaches the edge of the survey, so that some of it may be missing."""

    @cached_property
    def has_shape(self) -> bool:
        """Whether it has enough points, and they spread both ways in plan."""
        if len(self.xyz) < FEWEST_POINTS:
            return False
        return bool(np.linalg.eigvalsh(np.cov(self.xyz[:, :2].T))[0] > _LEAST_SPREAD**2)

    def traced(self) -> shapely.Geometry:
        """Its outline; or else one around its points, which lie half a spacing inside the eaves."""
        if self.outline is not None:
            return self.outline
        points = shapely.multipoints(self.xyz[:: 1 + len(self.xyz) // _OUTLINE_POINTS, :2])
        hull = shapely.convex_hull(points)
        if not hull.area:
            return shapely.Polygon()
        spacing = (hull.area / shapely.get_num_geometries(points)) ** 0.5
        longest = np.hypot(*np.diff(shapely.get_coordinates(hull), axis=0).T).max()
        ratio = min(max(_NOTCH_METRES, _NOTCH_SPACINGS * spacing) / longest, 1)
        grown = shapely.concave_hull(points, ratio).buffer(spacing / 2, join_style="bevel")
        return grown.simplify(spacing / 8)


@dataclass(frozen=True)
class Town:
    buildings: list[Building]
    members: list[Member] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: tuple[Problem, ...] = ()

    @property
    def shaped(self) -> list[Building]:
        return [building for building in self.buildings if building.has_shape]


def checked(name: str, xyz: ArrayLike) -> NDArray[np.float64]:
    """One building's points."""
    points = np.asarray(xyz)
    if points.ndim != 2 or points.shape[1] != 3 or points.dtype.kind not in "fiu":
        raise InputError(f"roof {name} must be numbers of shape (n, 3), not {points.shape}")
    if not np.isfinite(points).all():
        raise InputError(f"roof {name} has coordinates that are not finite; leave those out")
    if len(points) and (extent := np.ptp(points, axis=0).max()) > WIDEST_METRES:
        raise InputError(
            f"roof {name} is {extent:,.0f} m across, and the limit is {WIDEST_METRES:,} m; "
            "check its units, and that it is one building"
        )
    return points.astype(np.float64)


def tokens_of(buildings: Sequence[Building], workers: Workers) -> Tokens:
    clouds = [building.xyz for building in buildings]
    size = min(_BATCH, -(-len(clouds) // workers.count))
    batches = [clouds[first : first + size] for first in range(0, len(clouds), size)]
    return Tokens.joined(workers.map(Tokens.of, batches))
