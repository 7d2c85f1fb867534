"""A folder of outputs: which are ours, which are finished, and how new ones take their place."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from terrasigma.errors import InputError, OutputError
from terrasigma.io.folders import LAS_SUFFIXES
from terrasigma.io.las import file_sha256
from terrasigma.io.locations import Location, identity
from terrasigma.io.outputs import (
    check_replaceable,
    make_folder,
    remove_leftovers,
    whole_file,
    writing,
)
from terrasigma.lidar.deliveries.bench import Bench
from terrasigma.lidar.deliveries.journal import Journal, Receipt, digest, output_stamp
from terrasigma.lidar.deliveries.members import Member, SetbackError
from terrasigma.lidar.deliveries.tile_set import TileSet


@dataclass(frozen=True)
class Places:
    journal: Journal
    relative: Callable[[str], str]

    def output(self, name: str) -> Location:
        return self.journal.outputs / self.relative(name)

    def held(self, name: str) -> Location:
        return self.journal.folder / "held" / self.output(name).name


@dataclass(frozen=True)
class _Standing:
    source_sha256: str
    receipt: Receipt | None
    exists: bool
    sha256: str | None
    """Of the output, if it is ours."""
    is_held: bool
    """Whether the receipt is for a file that is yet to replace the output."""


class OutputFolder(ExitStack):
    """`relative` gives the place in it for a tile's name. If it is to `hold` new outputs, the
    earlier ones stay in use until `release`."""

    def __init__(
        self,
        tiles: TileSet,
        journal: Journal,
        relative: Callable[[str], str] = str,
        hold: bool = False,
    ) -> None:
        super().__init__()
        self._tiles, self.journal, self._hold = tiles, journal, hold
        self._places = Places(journal, relative)
        self._standings: dict[str, _Standing] = {}
        self._summaries: dict[str, str] = {}

    def claim(
        self, other_inputs: Iterable[Location], summaries: Sequence[str], overwrite: bool
    ) -> None:
        """Refuse to replace anything but our own outputs for the same files, unless told to.

        `summaries` name the files that speak of the whole delivery.
        """
        tiles, journal, places = self._tiles, self.journal, self._places
        inputs = set(map(identity, [*tiles.paths.values(), *other_inputs]))
        tiles.gather(partial(_standings, places), self._standings, "Comparing")
        known_by = [(digest(m.location), self.source_sha256(n)) for n, m in tiles.members.items()]
        self._marks = [mark[:12] for pair in known_by for mark in pair]
        for name in summaries:
            if (output := journal.outputs / name).exists():
                receipt = journal.receipt(name)
                is_same = receipt and not set(receipt.facts["tiles"]).isdisjoint(self._marks)
                self._summaries[name] = ours = _our_sha256(output, receipt) or ""
                check_replaceable(output, inputs, overwrite or bool(is_same and ours))
        for name, member in tiles.members.items():
            if (standing := self._standings[name]).exists:
                check_replaceable(places.output(name), inputs, overwrite or bool(standing.receipt))
                if standing.receipt and not overwrite:
                    _check_ours(places.output(name), member, standing, standing.receipt)
        if not journal.is_begun():
            self.push(self._remove_if_refused)
        journal.begin()
        make_folder(home := self.target("any").parent)
        remove_leftovers(journal.outputs, summaries)
        if home != journal.outputs:
            remove_leftovers(home, (places.output(name).name for name in tiles.paths))

    def _remove_if_refused(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, InputError) and not any(
            f.endswith("receipt") for f in self.journal.files()
        ):
            self.journal.remove()

    def source_sha256(self, name: str) -> str:
        return self._standings[name].source_sha256

    def finished(self, name: str, key: str) -> Receipt | None:
        own = self._standings[name]
        if (receipt := own.receipt) and receipt.key == key:
            return receipt if own.is_held or own.sha256 == receipt.sha256 else None
        return None

    def target(self, name: str) -> Location:
        return self._places.held(name) if self._hold else self._places.output(name)

    def strangers(self) -> Iterator[str]:
        """A note on any tile in the folder that this run does not vouch for."""
        ours = {self._places.output(name).name for name in self._tiles.members}
        tiles = (p.name for p in self.journal.outputs.iterdir() if p.suffix.lower() in LAS_SUFFIXES)
        if left := sorted(set(tiles) - ours):
            where = self.journal.outputs
            yield f"{where} also holds tiles that are not in this run, such as {left[0]}"

    def draft(self, member: Member, key: str) -> Receipt:
        own = self._standings[member.name]
        return Receipt(key, str(member.location), own.source_sha256, member.stamp, own.sha256 or "")

    def record(self, name: str, receipt: Receipt) -> None:
        own = replace(self._standings[name], receipt=receipt, is_held=self._hold)
        self._standings[name] = own if self._hold else replace(own, sha256=receipt.sha256)

    def release(self) -> None:
        for name in self._tiles.members:
            if self._standings[name].is_held:
                make_folder((output := self._places.output(name)).parent)
                with writing(output):
                    self._places.held(name).replace(output)  # type: ignore[arg-type]

    def summary_file(self, name: str) -> AbstractContextManager[Path]:
        """As `whole_file`."""

        def sign(partial: Path) -> None:
            earlier, facts = self._summaries.get(name, ""), {"tiles": self._marks}
            receipt = Receipt("", replaces=earlier, sha256=file_sha256(partial), facts=facts)
            self.journal.sign(name, receipt)

        return whole_file(self.journal.outputs / name, sign)


def _standings(places: Places, bench: Bench, members: Sequence[Member]) -> dict[str, _Standing]:
    def standing(member: Member) -> _Standing:
        receipt = places.journal.receipt((output := places.output(member.name)).name)
        is_known = receipt and receipt.source_stamp == member.stamp
        try:
            source = receipt.source_sha256 if receipt and is_known else file_sha256(member.location)
        except InputError as error:
            raise SetbackError({member.name: str(error)}) from error
        sha256 = _our_sha256(output, receipt)
        is_held = bool(receipt and _our_sha256(places.held(member.name), receipt) == receipt.sha256)
        is_whole = receipt and sha256 == receipt.sha256 and not is_held
        if receipt and is_whole and source == receipt.source_sha256:
            # Files that were only touched, moved or uploaded are not hashed a second time.
            now = replace(
                receipt,
                source=str(member.location),
                source_stamp=member.stamp,
                stamp=output_stamp(output),
            )
            if now != receipt:
                places.journal.sign(output.name, receipt := now)
        return _Standing(source, receipt, output.exists(), sha256, is_held)

    return dict(zip((m.name for m in members), bench.workers.map(standing, members), strict=True))


def _our_sha256(output: Location, receipt: Receipt | None) -> str | None:
    """The hash of an output that exists, and is still as we wrote it."""
    if not receipt or not output.is_file():
        return None
    found = receipt.sha256 if output_stamp(output) == receipt.stamp else file_sha256(output)
    return found if found in (receipt.sha256, receipt.replaces) else None


def _check_ours(output: Location, member: Member, standing: _Standing, receipt: Receipt) -> None:
    if not standing.sha256:
        finding = "has been changed since it was written"
    elif str(member.location) != receipt.source and standing.source_sha256 != receipt.source_sha256:
        finding = f"was made from another file, {receipt.source}"
    else:
        return
    raise OutputError(f"{output} {finding}; move it away, or pass --overwrite to replace it")
