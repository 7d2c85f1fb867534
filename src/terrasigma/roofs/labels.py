"""The types that a user gives to roofs: in a table, in the footprints, or as folders."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.io.decoding import folded
from terrasigma.io.folders import Paths, listed, tile_paths
from terrasigma.io.locations import Location
from terrasigma.io.tile_index import read_tables
from terrasigma.roofs.buildings import Building
from terrasigma.roofs.typing_model import UNKNOWN

Labels = str | Path | Mapping[str, str] | Sequence[str]
MOST_TYPES = 100
_USUAL_FIELDS = "type", "roof_type", "rooftype", "roof:shape", "class", "label"


def with_subfolders(source: Paths) -> list[str | Location]:
    """A folder stands for its own clouds, and for those of the folders in it."""
    found = list[str | Location]()
    for item in listed(source):
        inner = sorted(Path(str(item)).glob("[!._]*/")) if Path(str(item)).is_dir() else []
        found += [*filter(_has_clouds, [item, *inner] if inner else [])] or [item]
    return found


def _has_clouds(folder: str | Location) -> bool:
    try:
        return bool(tile_paths(folder))
    except InputError:
        return False


def type_names(
    buildings: Sequence[Building], labels: Labels | None, field: str | None
) -> list[str]:
    """For each building; empty where it has none."""
    if isinstance(labels, str | Path):
        labels = _from_table(Path(labels), {own.id for own in buildings}, field)
    if isinstance(labels, Mapping):
        by_id = {str(key): str(name) for key, name in labels.items()}
        return [by_id.get(own.id, "") for own in buildings]
    if labels is not None:
        if len(labels) != len(buildings):
            raise InputError(f"there are {len(buildings):,} roofs and {len(labels):,} labels")
        return [*map(str, labels)]
    if buildings and buildings[0].fields:
        name = _type_field([*buildings[0].fields], field, "the footprints")
        return [own.fields[name] for own in buildings]
    if field or any(own.outline is not None or not own.member for own in buildings):
        raise InputError("nothing gives the roofs' types; give --labels, or --footprints with them")
    return [own.member.location.parent.name for own in buildings if own.member]


def numbered(names: Sequence[str]) -> tuple[tuple[str, ...], NDArray[np.int64]]:
    """The types, whatever their case and spacing, and each name's place among them.

    Unknown comes after the last, and no name is -1."""
    names = [" ".join(name.split()) for name in names]
    spellings = {folded(name): name for name, _ in Counter(names).most_common()[::-1]}
    keys = sorted(spellings.keys() - {"", UNKNOWN})
    if len(keys) > MOST_TYPES:
        raise InputError(
            f"there are {len(keys):,} types, and the limit is {MOST_TYPES}; check --field"
        )
    places = {key: k for k, key in enumerate([*keys, UNKNOWN])} | {"": -1}
    numbers = np.array([places[folded(name)] for name in names], np.int64)
    return tuple(spellings[key] for key in keys), numbers


def _from_table(path: Path, ids: set[str], field: str | None) -> dict[str, str]:
    """Ids are in the column "id", or else in the one that names the most roofs or their files."""
    table = read_tables(path, "labels", "rows", "give ids and types, as CSV or a layer")[0]
    columns = table.fields
    known = {folded(own): own for own in ids}

    def roof_of(cell: str) -> str | None:
        return known.get(folded(cell)) or known.get(folded(Path(cell).stem))

    named = {name: [*map(roof_of, cells)] for name, cells in columns.items()}
    # In a text file the headings are cells, above the first roof.
    rows = zip(*named.values(), strict=True)
    if (above := next((k for k, row in enumerate(rows) if any(row)), None)) is None:
        raise InputError(f"labels {path} names none of the roofs, such as {min(ids, default='')!r}")
    above, wanted = above * table.is_text, {*_USUAL_FIELDS, field and field.lower()}
    headings = {
        name: next((c.lower() for c in cells[:above] if c.lower() in {*wanted, "id"}), name)
        for name, cells in columns.items()
    }
    fits = {
        name: (headings[name] == "id", len(set(own) - {None}))
        for name, own in named.items()
        if headings[name] not in wanted and any(own)
    }
    best = [name for name, own in fits.items() if own == max(fits.values())]
    if not best or any(named[name] != named[best[0]] for name in best):
        raise InputError(f"labels {path} does not show which column has the ids; head it 'id'")
    roofs = named[best[0]]
    others = {headings[k]: own for k, own in columns.items() if k not in best and any(own[above:])}
    found = dict[str, str]()
    for roof, cell in zip(roofs, others[_type_field([*others], field, str(path))], strict=True):
        if roof and cell and folded(found.setdefault(roof, cell)) != folded(cell):
            raise InputError(f"labels {path} gives roof {roof} two types; keep one")
    return found


def _type_field(names: list[str], field: str | None, where: str) -> str:
    tried = [field.lower()] if field else [*_USUAL_FIELDS, *names[: len(names) == 1]]
    if (name := next((name for name in tried if name in names), None)) is None:
        if not names:
            raise InputError(f"{where} gives no types; add a column of them, headed 'type'")
        raise InputError(
            f"say which field of {where} has the type, with --field: {', '.join(names)}"
        )
    return name
