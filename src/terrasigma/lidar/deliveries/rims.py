"""A rim is the part of a tile that other parcels need for their halos.

It is cut once, to a file in the output folder, however many parcels need it and wherever they run.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError, OutputError
from terrasigma.geometry.ticks import TICK
from terrasigma.io.las import Points, reading
from terrasigma.io.locations import Location
from terrasigma.io.outputs import whole_file
from terrasigma.io.units import Lattice
from terrasigma.lidar.deliveries.bench import Bench
from terrasigma.lidar.deliveries.footprints import Boxes, within
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.deliveries.reading import PART_POINTS, Measure, read_tiles
from terrasigma.lidar.sources import Measured

Extents = dict[str, NDArray[np.float64]]
"""Of whole tiles, in metres."""


@dataclass(frozen=True, eq=False)
class Rim:
    name: str
    """Its tile's."""
    file: Location
    wanted: Boxes
    lattice: Lattice
    row: np.dtype

    def parts(self) -> Iterator[Measured]:
        try:
            with reading(self.file) as file:
                while data := file.read(PART_POINTS * self.row.itemsize):
                    rows = np.frombuffer(data, self.row)
                    xyz, tags, codes = (rows[name].copy() for name in ("xyz", "tags", "codes"))
                    yield Measured(xyz, tags, within(xyz, self.wanted, TICK), codes)
        except InputError as error:
            raise OutputError(
                f"{self.file.parent} lost a temporary file; is another run writing the same tiles?"
            ) from error


def row_type(member: Member, measure: Measure) -> np.dtype:
    codes = measure(member.tile.points(np.empty(0, np.uint8)), member.units).codes
    return np.dtype([("xyz", "<f8", 3), ("tags", "u1"), ("codes", codes.dtype)])


def cut_rims(
    members: Sequence[Member], rims: Sequence[Rim], measure: Measure, bench: Bench
) -> Extents:
    by_name, lock = {rim.name: rim for rim in rims}, threading.Lock()
    with ExitStack() as stack:
        files = {
            rim.name: stack.enter_context(stack.enter_context(whole_file(rim.file)).open("wb"))
            for rim in rims
        }

        def cut(member: Member, first_row: int, points: Points, measured: Measured) -> None:
            wanted = measured.usable & within(measured.xyz, by_name[member.name].wanted, TICK)
            rows = np.empty(len(chosen := np.flatnonzero(wanted)), by_name[member.name].row)
            for name in ("xyz", "tags", "codes"):
                rows[name] = getattr(measured, name).take(chosen, axis=0)
            with lock:
                files[member.name].write(rows.data)

        return read_tiles(members, measure, cut, bench).extents
