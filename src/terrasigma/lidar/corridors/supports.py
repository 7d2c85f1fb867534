"""Towers and poles: from the points labelled so, and from the wires that meet on them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from terrasigma.geometry.clusters import connected
from terrasigma.lidar.corridors.arcs import LONG_METRES
from terrasigma.lidar.corridors.catenary import Floats
from terrasigma.lidar.corridors.junctions import End, junctions
from terrasigma.lidar.corridors.plan_index import PlanIndex, linked

FEWEST_POINTS = 4
_CELL_METRES, _WIDEST_METRES = 2.0, 25.0
_MARGIN_METRES = 3.0
# The phases of the widest lines are nearer than this, and the poles of any line further.
_ONE_SUPPORT_METRES = 16.0
_NEAR_METRES, _FAR_METRES = 12.0, 120.0
# How far a curve is trusted beyond its points: so many times their length, and at most.
_CARRIED, _FURTHEST_METRES = 3.0, 400.0
# How well a wire's end is known, with a partner and without.
_MET_METRES, _UNMET_METRES = 0.25, 1.0


@dataclass(frozen=True, eq=False)
class Support:
    xy: Floats
    radius: float
    top: float
    points: int
    """Those labelled as a tower."""
    bottom: float

    @classmethod
    def of(cls, xyz: Floats, points: int) -> Self:
        # Guys and legs spread, and not always evenly.
        upper = xyz[xyz[:, 2] >= np.median(xyz[:, 2]), :2] if points else xyz[:, :2]
        xy = upper.mean(axis=0)
        radius = min(float(np.hypot(*(xyz[:, :2] - xy).T).max()), _WIDEST_METRES)
        return cls(xy, radius, float(xyz[:, 2].max()), points, float(xyz[:, 2].min()))


@dataclass(frozen=True, eq=False)
class Attachment:
    support: int
    xyz: Floats
    is_met: bool
    """By a wire of the next span."""

    @property
    def error(self) -> float:
        """Along the wire."""
        return _MET_METRES if self.is_met else _UNMET_METRES


@dataclass(frozen=True)
class Supports:
    holding: list[Support]
    idle: list[Support]
    """Labelled as towers, though no wire hangs on them."""
    attachments: dict[int, Attachment]
    """By end."""


def find_supports(ends: Sequence[End], tower_xyz: Floats) -> Supports:
    clouds = _clusters(tower_xyz)
    posts, met = _Posts([Support.of(cloud, len(cloud)) for cloud in clouds]), junctions(ends)
    held = {
        k: posts.beneath(met[k]) if k in met else posts.ahead(end) for k, end in enumerate(ends)
    }
    held |= {
        k: posts.in_line(end) for k, end in enumerate(ends) if held[k] is None and k not in met
    }
    _adopt(
        held, [met[k] if k in met else end.at(np.zeros(1))[0] for k, end in enumerate(ends)], met
    )
    used = sorted({post for post in held.values() if post is not None})
    orphans = [k for k in met if held[k] is None]
    places = np.array([posts.all[k].xy for k in used] + [met[k][:2] for k in orphans])
    holding, of_post, of_end = list[Support](), dict[int, int](), dict[int, int]()
    for group in linked(places.reshape(-1, 2), _ONE_SUPPORT_METRES):
        own = [used[k] for k in group if k < len(used)]
        hung = [orphans[k - len(used)] for k in group if k >= len(used)]
        of_post |= dict.fromkeys(own, len(holding))
        of_end |= dict.fromkeys(hung, len(holding))
        xyz = np.vstack([clouds[k] for k in own] + [met[k] for k in hung])
        holding.append(Support.of(xyz, sum(len(clouds[k]) for k in own)))
    of_end |= {k: of_post[post] for k, post in held.items() if post is not None}

    # A wire that stops short hangs on the support that its neighbours reach.
    final, arriving = _Posts(holding), defaultdict(list)
    for k, support in of_end.items():
        arriving[support].append(ends[k].outwards)
    for k, end in enumerate(ends):
        if k not in of_end and (found := final.ahead(end, arriving)) is not None:
            of_end[k] = found

    def attachment(k: int, support: int) -> Attachment:
        if k in met:
            return Attachment(support, met[k], True)
        return Attachment(support, np.append(holding[support].xy, 0), False)

    idle = [
        post
        for k, post in enumerate(posts.all)
        if k not in of_post and post.points >= FEWEST_POINTS and final.beneath(post.xy) is None
    ]
    return Supports(holding, idle, {k: attachment(k, own) for k, own in of_end.items()})


def _adopt(held: dict[int, int | None], places: list[Floats], met: dict[int, Floats]) -> None:
    """A junction beside wires that a post holds is on that post, whose arm may be unlabelled."""
    owners = np.array([k for k, post in held.items() if post is not None], int)
    xyz = np.reshape(places, (-1, 3))
    index = PlanIndex(xyz[owners], 64)
    for k in (k for k in met if held[k] is None):
        near = owners[index.around(xyz[k], _ONE_SUPPORT_METRES)]
        gaps = np.hypot(*(xyz[near] - xyz[k]).T[:2])
        if (nearest := _least(near, gaps, gaps < _ONE_SUPPORT_METRES)) is not None:
            held[k] = held[nearest]


def _clusters(xyz: Floats) -> list[Floats]:
    numbers = connected(xyz * [1, 1, 0], _CELL_METRES, np.zeros(len(xyz), int))
    order = numbers.argsort(kind="stable")
    return np.split(xyz[order], np.cumsum(np.bincount(numbers)))[:-1]


class _Posts:
    def __init__(self, supports: list[Support]) -> None:
        self.all = supports
        self._tops = np.array([[*s.xy, s.top] for s in supports]).reshape(-1, 3)
        self._reaches = np.array([s.radius + _MARGIN_METRES for s in supports])
        self._halves = np.array([(s.top - s.bottom) / 2 for s in supports])
        self._is_solid = np.array([not 0 < s.points < FEWEST_POINTS for s in supports], bool)
        self._index = PlanIndex(self._tops, 64)

    def beneath(self, place: Floats) -> int | None:
        """The one that a place lies in. It need not have a height."""
        near = self._index.around(place, _WIDEST_METRES + _MARGIN_METRES)
        gaps = np.hypot(*(self._tops[near, :2] - place[:2]).T) - self._reaches[near]
        is_under = (self._tops[near, 2:] + _MARGIN_METRES >= place[2:]).all(axis=1)
        return _least(near, gaps, is_under & (gaps <= 0))

    def ahead(self, end: End, arriving: dict[int, list[Floats]] | None = None) -> int | None:
        """The one that an end comes to. It may be far, if others are `arriving` from this side."""
        near = self._index.along(end.at(np.array([0, _FAR_METRES])), _WIDEST_METRES)
        beyond, aside, above = end.local(self._tops[near])
        # An unlabelled tower is taller than the wires that show it.
        slack = _MARGIN_METRES * (4 if arriving else 1)
        fits = (beyond >= -end.overrun) & (np.abs(aside) < self._reaches[near]) & (above > -slack)
        is_shared = [
            any(other @ end.outwards > 0.98 for other in (arriving or {}).get(k, ()))
            for k in near.tolist()
        ]
        fits &= self._is_solid[near] & (beyond < np.where(is_shared, _FAR_METRES, _NEAR_METRES))
        return _least(near, np.hypot(beyond, aside), fits)

    def in_line(self, end: End) -> int | None:
        """The one whose upper half a long wire would come to, were it carried across a gap."""
        reach = min(_CARRIED * end.curve.length, _FURTHEST_METRES)
        if end.curve.length < 2 * LONG_METRES:
            return None
        near = self._index.along(end.at(np.array([0, reach])), _WIDEST_METRES)
        beyond, aside, above = end.local(self._tops[near])
        fits = (beyond > 0) & (beyond < reach) & (np.abs(aside) < self._reaches[near])
        fits &= self._is_solid[near] & (above > -_MARGIN_METRES) & (above < self._halves[near])
        return _least(near, beyond, fits)


def _least(rows: np.ndarray, values: Floats, allowed: np.ndarray) -> int | None:
    return int(rows[allowed][values[allowed].argmin()]) if allowed.any() else None
