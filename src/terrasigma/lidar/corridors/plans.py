"""The sites of one frame, and the tasks that visit them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from terrasigma.lidar.corridors.catenary import Floats
from terrasigma.lidar.corridors.gathering import Gathered, wires_and_towers
from terrasigma.lidar.corridors.missing import ASIDE_METRES, FLANK_METRES, missing
from terrasigma.lidar.corridors.sites import Rules, Site
from terrasigma.lidar.corridors.spans import Axis, Crossing, crossings
from terrasigma.lidar.corridors.structures import MARGIN_METRES
from terrasigma.lidar.corridors.supports import Support
from terrasigma.lidar.corridors.surroundings import Strip
from terrasigma.lidar.corridors.tracing import trace_network
from terrasigma.lidar.deliveries.footprints import BoxIndex
from terrasigma.lidar.deliveries.members import Member

# An open end is followed this far, and a tower is this deep.
_LEAST_PAST_ENDS_METRES = 22.0


@dataclass(frozen=True, eq=False)
class Task:
    numbers: list[int]
    """Of its sites."""
    members: list[Member]


class Plan:
    def __init__(
        self, frame: Sequence[Member], found: Mapping[str, Gathered], rules: Rules
    ) -> None:
        wires, towers = wires_and_towers(frame, found)
        self.n_wire_points, self.network = len(wires), trace_network(wires, towers)
        self.spans = crossings(self.network)
        self.members = [m for m in frame if np.isfinite(found[m.name].extent).all()]
        self._extents = np.array([found[m.name].extent for m in self.members]).reshape(-1, 4)
        self._tiles = BoxIndex(list(self._extents[:, None]))
        self.sites = [
            *self._span_sites(rules),
            *map(_pole_site, self.network.idle),
            *(
                Site(Strip(wire.axis, FLANK_METRES, ASIDE_METRES), missing=wire)
                for wire in missing(self.network.bundles)
            ),
        ]
        """First one for each of `spans`."""

    def home(self, xy: Floats) -> Member:
        """The tile that a place lies deepest in, or nearest to."""
        depths = np.hstack([xy - self._extents[:, :2], self._extents[:, 2:] - xy]).min(axis=1)
        return self.members[depths.argmax()]

    def tasks(self, parcels: Sequence[Sequence[Member]]) -> Iterator[Task]:
        """A site goes with the parcel that has its middle, and reads whatever tiles it reaches."""
        parcel_of = {member.name: k for k, parcel in enumerate(parcels) for member in parcel}
        groups = defaultdict(list)
        for number, site in enumerate(self.sites):
            groups[parcel_of[self.home(site.strip.box.reshape(2, 2).mean(axis=0)).name]].append(
                number
            )
        for numbers in groups.values():
            near = self._tiles.meeting(np.array([self.sites[k].strip.box for k in numbers]))
            yield Task(numbers, [self.members[k] for k in near])

    def _span_sites(self, rules: Rules) -> Iterator[Site]:
        widths = list(map(_half_width, self.spans))
        past_ends = max(rules.past_ends, _LEAST_PAST_ENDS_METRES)
        strips = [
            Strip(s.axis, past_ends, w + rules.reach)
            for s, w in zip(self.spans, widths, strict=True)
        ]
        index, answered = BoxIndex([strip.box[None] for strip in strips]), set[int]()
        for span, strip, width in zip(self.spans, strips, widths, strict=True):
            near = (self.spans[k] for k in index.meeting(strip.box[None]))
            others = [
                bundle
                for other in near
                if other is not span
                for bundle in other.bundles
                if strip.holds(
                    strip.axis.local(bundle.curve.at(bundle.curve.stations(10))), 5
                ).any()
            ]
            supports = {
                k: self.network.supports[k] for b in [*span.bundles, *others] for k in b.supports
            }
            own = [k for k in span.supports if k is not None and k not in answered]
            answered.update(own)
            yield Site(strip, None, span.bundles, width, others, supports, own)


def _half_width(span: Crossing) -> float:
    xyz = np.vstack([bundle.curve.at(bundle.curve.stations(20)) for bundle in span.bundles])
    return float(np.abs(span.axis.local(xyz)[1]).max())


def _pole_site(pole: Support) -> Site:
    reach = pole.radius + MARGIN_METRES
    return Site(Strip(Axis(pole.xy, np.array([1.0, 0.0]), 0), reach, reach), pole)
