"""Every point of some tiles, a batch at a time: a large tile in several, small ones together."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.geometry.ticks import TICK
from terrasigma.io.las import Points, input_errors, read_together
from terrasigma.io.locations import stamp
from terrasigma.io.units import Units
from terrasigma.lidar.deliveries.bench import Bench
from terrasigma.lidar.deliveries.footprints import NOWHERE, extent_of, grown, hull, in_cells
from terrasigma.lidar.deliveries.members import Member, SetbackError
from terrasigma.lidar.sources import CHUNK_POINTS, Measured

Measure = Callable[[Points, Units], Measured]

PART_POINTS = CHUNK_POINTS // 8
"""The LAZ codec holds the GIL, so it takes turns with our threads, which share a batch in parts."""
# The outputs of a batch are open at once.
_MOST_TILES = 64


@dataclass(frozen=True)
class Segment[Taken]:
    """Consecutive points of one tile."""

    member: Member
    rows: range
    parts: list[Taken]
    """For each `PART_POINTS` of them."""


@dataclass(frozen=True)
class Read[Taken]:
    batches: list[list[Segment[Taken]]]
    """Every tile has a segment, even if it is empty."""
    extents: dict[str, NDArray[np.float64]]
    """Of each tile's usable points, in metres."""

    def by_tile(self) -> dict[str, list[Taken]]:
        parts: dict[str, list[Taken]] = {name: [] for name in self.extents}
        for segment in (segment for batch in self.batches for segment in batch):
            parts[segment.member.name] += segment.parts
        return parts


def grouped(members: Sequence[Member], most_points: int) -> Iterator[list[Member]]:
    """In their order. A tile with more points than that is alone."""
    group, n_points = list[Member](), 0
    for member in members:
        if group and (n_points + member.n_points > most_points or len(group) == _MOST_TILES):
            yield group
            group, n_points = [], 0
        group.append(member)
        n_points += member.n_points
    if group:
        yield group


def read_tiles[Taken](
    members: Sequence[Member],
    measure: Measure,
    take: Callable[[Member, int, Points, Measured], Taken],
    bench: Bench,
    brief: bool = True,
) -> Read[Taken]:
    """Hand each part and its first row to `take`, from several threads.

    Raises `SetbackError` only once it has tried every tile, so that a next attempt can succeed.
    """
    setbacks: dict[str, str | None] = {}
    extents: dict[str, list[NDArray]] = {member.name: [NOWHERE] for member in members}

    def hand_over(member: Member, first_row: int, points: Points) -> Taken | None:
        try:
            measured = measure(points, member.units)
            extents[member.name].append(extent := extent_of(measured.xyz, measured.usable))
            if _fits(extent, member):
                return _named(member, take, first_row, points, measured)
            setbacks.setdefault(member.name, None)
        except InputError as error:
            setbacks[member.name] = str(error)
        return None

    batches, done, total = [], 0, sum(member.n_points for member in members)
    bench.progress("Reading", done, total)
    for batch in _decoded(members, brief, setbacks):
        parts = [
            (member, rows[first], member.tile.points(records[first : first + PART_POINTS]))
            for member, rows, records in batch
            for first in range(0, len(rows), PART_POINTS)
        ]
        taken = iter(bench.workers.map(lambda part: hand_over(*part), parts))
        batches.append(
            [Segment(m, rows, [next(taken) for _ in rows[::PART_POINTS]]) for m, rows, _ in batch]
        )
        done += sum(len(rows) for _, rows, _ in batch)
        bench.progress("Reading", done, total)
    if setbacks:
        raise SetbackError(setbacks)
    return Read(batches, {name: hull(np.array(own)) for name, own in extents.items()})  # type: ignore[arg-type]


def _named[Taken](member: Member, take: Callable[..., Taken], *arguments: object) -> Taken:
    try:
        return take(member, *arguments)
    except InputError as error:
        raise InputError(f"{member.tile.path}: {error}") from error


def _fits(extent: NDArray[np.float64], member: Member) -> bool:
    if member.footprint is None or extent[0] > extent[2]:
        return True
    cells, box = in_cells(grown(extent, TICK)), hull(member.footprint)
    return bool((cells[:2] >= box[:2]).all() and (cells[2:] <= box[2:]).all())


def _decoded(
    members: Sequence[Member], brief: bool, setbacks: dict[str, str | None]
) -> Iterator[list[tuple[Member, range, NDArray[np.uint8]]]]:
    for group in grouped(members, CHUNK_POINTS):
        if len(group) > 1:
            # If one of them is bad, reading them one by one shows which.
            with suppress(InputError):
                together = read_together([member.tile for member in group], brief=brief)
                list(map(_check_unchanged, group))
                yield [(m, range(len(p)), p.records) for m, p in zip(group, together, strict=True)]
                continue
        for member in group:
            try:
                done = 0
                if not member.n_points:
                    yield [(member, range(0), np.empty((0, member.tile.record_length), np.uint8))]
                for points in member.tile.chunks(CHUNK_POINTS, brief=brief):
                    yield [(member, range(done, done + len(points)), points.records)]
                    done += len(points)
                _check_unchanged(member)
            except InputError as error:
                setbacks[member.name] = str(error)


def _check_unchanged(member: Member) -> None:
    with input_errors(member.tile.path):
        if stamp(member.location) != member.stamp:
            raise InputError(f"{member.tile.path} changed during the run; run the command again")
