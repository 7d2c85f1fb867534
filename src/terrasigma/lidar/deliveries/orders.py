"""A parcel to take through the engine, and the writing of its tiles."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from terrasigma.io.las import file_sha256
from terrasigma.io.laz_writer import Compressor
from terrasigma.io.locations import Location
from terrasigma.io.outputs import BeforeRename
from terrasigma.lidar.deliveries.journal import Journal, Receipt, output_stamp
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.staging import Parcel, Results, Rowwise
from terrasigma.progress import Progress

type Sink[Rows: Rowwise] = AbstractContextManager[Callable[[Results[Rows]], object]]
"""Takes a tile's results in order, and finishes its output when it ends."""


@dataclass(frozen=True)
class Order:
    parcel: Parcel
    journal: Journal
    outputs: Mapping[str, Location]
    drafts: Mapping[str, Receipt]
    signed: dict[str, Receipt] = field(default_factory=dict)

    def signer(self, name: str, facts: Callable[[], dict[str, Any]]) -> BeforeRename:
        """For the writer of a tile's output. `facts` may add its own records to the journal."""

        def sign(partial: Path) -> None:
            draft, file = self.drafts[name], self.outputs[name].name
            if self.journal.receipt(file):
                # The earlier receipt must not come to vouch for those records.
                self.journal.sign(file, replace(draft, key=""))
            marks = {"sha256": file_sha256(partial), "stamp": output_stamp(partial)}
            self.signed[name] = replace(draft, facts=facts(), **marks)
            self.journal.sign(file, self.signed[name])

        return sign


def write_tiles[Rows: Rowwise](
    batches: Iterator[list[Results[Rows]]],
    open_sink: Callable[[Member, Compressor], Sink[Rows]],
    n_points: int,
    progress: Progress,
) -> None:
    """The tiles of a batch are all written before any is finished, to be compressed together."""
    compressor, done = Compressor(), 0
    unfinished: dict[str, tuple[ExitStack, Callable[[Results[Rows]], object]]] = {}
    try:
        for batch in batches:
            for results in batch:
                if not results.first_row:
                    sink, stack = open_sink(results.member, compressor), ExitStack()
                    unfinished[results.member.name] = stack, stack.enter_context(sink)
                unfinished[results.member.name][1](results)
                done += len(results.points)
            for results in (results for results in batch if results.is_last):
                unfinished.pop(results.member.name)[0].close()
            progress("Writing", done, n_points)
    except BaseException:
        with ExitStack() as abandoned:
            for stack, _ in unfinished.values():
                abandoned.push(stack)
            raise
