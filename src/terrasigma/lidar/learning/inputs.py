"""The tiles to train on: as labelled, or from an audit's folder, as its review left them."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from terrasigma.errors import InputError
from terrasigma.io.folders import Paths, listed, tile_paths
from terrasigma.io.las import Tile
from terrasigma.io.locations import Location, locate
from terrasigma.io.units import Units
from terrasigma.lidar.auditing.folder import LABEL_ERROR, Audit, AuditedTile, is_audit, open_audit
from terrasigma.lidar.deliveries import parcels
from terrasigma.lidar.deliveries.crews import hire
from terrasigma.lidar.deliveries.layout import Layout
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.deliveries.tile_set import TileSet
from terrasigma.lidar.learning.surveys import DOUBTED, REVIEWED, Marked
from terrasigma.lidar.patches import PATCH_FIELD
from terrasigma.lidar.reviewing.judged import AuditVerdicts
from terrasigma.lidar.schemes import Scheme
from terrasigma.lidar.sources import Measured, from_records, from_tile
from terrasigma.progress import Notify, silent, unheard
from terrasigma.report.delivery_facts import UNREADABLE, Problem

DOUBTED_ABOVE = 0.25
"""A label that no verdict settles is not trusted if its `label_error` is higher."""
MOST_POINTS = 500_000_000
"""Of one delivery. The default steps visit about a fifth as many."""
_GROUP_POINTS = 10_000_000


@dataclass(frozen=True)
class LabelledTile:
    tile: Tile
    units: Units

    def chunks(self) -> Iterator[Measured]:
        return from_tile(self.tile, self.units)

    @property
    def has_verdicts(self) -> bool:
        return False


@dataclass(frozen=True)
class ReviewedTile(LabelledTile):
    audited: AuditedTile
    verdicts: AuditVerdicts

    def chunks(self) -> Iterator[Measured]:
        for judged in self.verdicts.chunks(self.audited, self.tile):
            marks = np.where(judged.points.field(LABEL_ERROR) > DOUBTED_ABOVE, DOUBTED, 0)
            marks[judged.settled] = REVIEWED
            measured = replace(from_records(judged.points, self.units), codes=judged.codes)
            yield Marked(**vars(measured), marks=marks.astype(np.uint16))

    @property
    def has_verdicts(self) -> bool:
        return bool(self.verdicts.by_tile.get(self.audited.sha256))


class Inputs(ExitStack):
    def __init__(self, notify: Notify) -> None:
        super().__init__()
        self.notify = notify
        self.surveys: list[list[LabelledTile]] = []
        """Tiles that adjoin."""
        self.audits: list[Audit] = []
        self.notes: list[str] = []
        self.problems: list[Problem] = []
        self.named: list[Location] = []

    @property
    def tiles(self) -> list[LabelledTile]:
        return [labelled for survey in self.surveys for labelled in survey]

    @property
    def paths(self) -> list[Location]:
        return [labelled.tile.path for labelled in self.tiles]

    def add(self, tiles: Mapping[str, LabelledTile], layout: Layout) -> None:
        members = [*layout.members.values()]
        chosen = {name for name, labelled in tiles.items() if labelled.has_verdicts}
        groups, room = parcels.split(members, _GROUP_POINTS), MOST_POINTS
        for group in (groups[k] for k in parcels.spread(len(groups))):
            if room > 0:
                chosen.update(member.name for member in group)
                room -= sum(member.n_points for member in group)
        if len(chosen) < len(members):
            self.notes.append(
                f"{len(chosen):,} of {len(members):,} tiles are used, spread over the delivery: "
                f"training cannot draw on much more than {MOST_POINTS:,} points"
            )
        self.surveys += [[tiles[name] for name in names] for names in layout.adjoining(chosen)]

    def leave_out(self, labelled: LabelledTile, error: InputError) -> None:
        self.surveys = [[t for t in survey if t is not labelled] for survey in self.surveys]
        if not self.tiles or isinstance(labelled, ReviewedTile):
            raise error
        self.problems.append(Problem(UNREADABLE, labelled.tile.path.name, str(error)))
        self.notify(f"left out: {error}")

    def files(self) -> Iterator[Location]:
        """All that an output must not replace."""
        yield from self.named
        for audit in self.audits:
            yield from audit.folder.glob("*.sqlite")
            for tile in audit.tiles.values():
                yield from (Path(tile.source), audit.audited_path(tile))

    def audited_scheme(self) -> Scheme | None:
        """With the height bands of the first audit's delivery."""
        if not self.audits:
            return None
        first, *others = self.audits
        for other in others:
            if other.settings.scheme != first.settings.scheme:
                raise InputError(
                    f"{first.folder} and {other.folder} were audited with different schemes; "
                    "give one --scheme that fits both, or train on one"
                )
        return replace(first.settings.scheme, classes=first.settings.classes)

    def check_unchanged(self) -> None:
        for audit in self.audits:
            for tile in audit.tiles.values():
                audit.check_unchanged(tile)


def open_inputs(
    sources: Paths,
    units: str | None,
    scratch: Path | None = None,
    separate: bool = False,
    notify: Notify = unheard,
) -> Inputs:
    given = [locate(source) for source in listed(sources)]
    folders = [path for path in given if isinstance(path, Path) and is_audit(path)]
    with ExitStack() as stack:
        inputs = stack.enter_context(Inputs(notify))
        reviewed = [
            _reviewed(inputs, folder, units)
            for folder in {f.resolve(): f for f in folders}.values()
        ]
        taken = {tile.tile.stored.resolve() for tiles, _ in reviewed for tile in tiles.values()}
        paths = tile_paths((path for path in given if path not in folders), las_first=True)
        if paths := [path for path in paths if path.resolve() not in taken]:
            reviewed.insert(0, _labelled(inputs, paths, units, scratch, separate))
        for tiles, layout in reviewed:
            inputs.add(tiles, layout)
        inputs.notes += [note for t in inputs.tiles for note in (*t.tile.notes, *t.units.notes)]
        stack.pop_all()
    return inputs


def _labelled(
    inputs: Inputs,
    paths: Sequence[Location],
    units: str | None,
    scratch: Path | None,
    separate: bool,
) -> tuple[dict[str, LabelledTile], Layout]:
    # Unlike outputs, these may have the same names.
    names = {f"{k:06} {path.name}": path for k, path in enumerate(paths)}
    folder = scratch or Path(tempfile.gettempdir())
    with hire(None, None, None, folder, silent, inputs.notify) as crew:
        tiles = inputs.enter_context(TileSet(names, folder, crew, silent, inputs.notify))
        tiles.open(units, separate)
        # One patch may be another's unlabelled surroundings.
        tiles.keep_apart(lambda member: PATCH_FIELD in member.tile.field_names)
        tiles.arrange()
    inputs.named += paths
    inputs.problems += tiles.problems()
    inputs.notes += tiles.notes
    return {n: LabelledTile(m.tile, m.units) for n, m in tiles.members.items()}, tiles.layout


def _reviewed(
    inputs: Inputs, folder: Path, units: str | None
) -> tuple[dict[str, LabelledTile], Layout]:
    verdicts = AuditVerdicts(audit := open_audit(folder))
    inputs.audits.append(audit)
    inputs.notes += verdicts.notes()
    tiles, frames = dict[str, LabelledTile](), defaultdict(list)
    for name, audited in audit.tiles.items():
        tile, resolved = audit.open(audited, units)
        tiles[name] = ReviewedTile(tile, resolved, audited, verdicts)
        frames[audited.frame].append(Member(tile, name, tile.stored, "", resolved))
    return tiles, Layout([*frames.values()], {})
