"""`roofs search`: the roofs that are most like a given one, which may be only a part."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled.workers import Workers
from terrasigma.errors import InputError
from terrasigma.io.folders import listed
from terrasigma.io.locations import locate
from terrasigma.io.outputs import whole_file
from terrasigma.lidar.rowwise import Rowwise
from terrasigma.lidar.schemes import Scheme
from terrasigma.progress import Progress, silent
from terrasigma.report.delivery_facts import Problem
from terrasigma.roofs import files
from terrasigma.roofs.buildings import SHAPELESS, Building, Town, tokens_of
from terrasigma.roofs.classification import AT_ONCE
from terrasigma.roofs.kernels import Floats
from terrasigma.roofs.model_files import model_files
from terrasigma.roofs.sources import Reader, Roofs
from terrasigma.roofs.typing_model import KIND, TypeModel, unit

_LIKENESS_SHARE = 0.4
# Two unknown roofs need not be alike.
_UNKNOWN_WEIGHT = 0.5


@dataclass(frozen=True)
class Match:
    query: str
    rank: int
    id: str
    type: str
    similarity: float
    """Up to 1. It blends `same_type` with how alike the two shapes are."""
    same_type: float
    """The probability that the two are of one type."""


@dataclass(frozen=True)
class RoofSearch:
    matches: tuple[Match, ...]
    searched: int
    geopackage: Path | None
    report: Path | None
    model: str
    model_sha256: str
    notes: tuple[str, ...]
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class _Shapes(Rowwise):
    chances: Floats
    likeness: Floats


def search(
    source: Roofs,
    like: Roofs,
    output: str | Path | None = None,
    *,
    top: int = 10,
    one_per_file: bool = False,
    footprints: str | Path | None = None,
    id_field: str | None = None,
    model: str | Path | TypeModel | None = None,
    report: bool = False,
    scheme: str | Path | Scheme = "asprs",
    classes: str = "auto",
    units: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> RoofSearch:
    """The `top` roofs of `source` for each of `like`: files of one roof, ids, or arrays.

    `source` and `output` are as for `classify`.
    """
    if top < 1:
        raise InputError(f"--top must be 1 or more, not {top}")
    reader = Reader(one_per_file, footprints, id_field, scheme, classes, units, workers, progress)
    loaded = model if isinstance(model, TypeModel) else TypeModel.load(model)
    layer, page = files.names(output, "matches.gpkg", report)
    ids, given = _ids_and_roofs(like)
    single = replace(reader, one_per_file=True, footprints=None, id_field=None, classes="auto")
    outputs = [path for path in (layer, page) if path]
    with (
        single.town(given) as asked,
        reader.town(
            source,
            outputs,
            overwrite,
            [*model_files(model, KIND), *(m.location for m in asked.members)],
        ) as town,
        Workers(workers) as threads,
        ExitStack() as stack,
    ):
        library, queries = town.shaped, _queries(asked, ids, town)
        if not library:
            raise InputError("no roof was found to search among; check the input's classes")
        known = _shapes(library, loaded, threads, False, progress)
        wanted = _shapes(queries, loaded, threads, True, silent)
        matches, found = list[Match](), list[Building]()
        for k, query in enumerate(queries):
            same_type, scores = _compared(wanted[k : k + 1], known)
            rows = [r for r in np.argsort(-scores)[: top + 1] if library[r] is not query][:top]
            for rank, row in enumerate(rows, 1):
                name, own = loaded.names[known.chances[row].argmax()], library[row]
                figures = float(scores[row]), float(same_type[row])
                matches.append(Match(query.id, rank, own.id, name, *figures))
                found.append(own)
        notes = tuple(dict.fromkeys([*town.notes, *asked.notes]))
        result = RoofSearch(
            tuple(matches),
            len(library),
            layer,
            page,
            loaded.name,
            loaded.sha256,
            notes,
            town.problems,
        )
        if page:
            draft = stack.enter_context(whole_file(page))
            files.write_search_page(draft, result, queries, found, town)
        if layer:
            draft, outlines = stack.enter_context(whole_file(layer)), [b.traced() for b in found]
            files.write_layer(draft, "matches", Match, matches, found, outlines, loaded.names)
    return result


def _ids_and_roofs(like: Roofs) -> tuple[list[str], Roofs]:
    """A name that is no file or pattern is an id."""
    if not isinstance(like, str | list | tuple):
        return [], like
    items = listed(like)
    ids = [k for k in items if isinstance(k, str) and "*" not in k and not locate(k).exists()]
    return ids, [own for own in items if not (isinstance(own, str) and own in ids)]


def _queries(asked: Town, ids: Sequence[str], town: Town) -> list[Building]:
    by_id = {building.id: building for building in town.buildings}
    for name in ids:
        if name not in by_id:
            raise InputError(f"--like {name} is neither a file nor the id of a roof in the input")
    queries = [*asked.buildings, *(by_id[name] for name in dict.fromkeys(ids))]
    if not queries:
        raise InputError("say what to search for, with --like: a file of one roof, or an id")
    for query in queries:
        if not query.has_shape:
            raise InputError(f"roof {query.id} has {SHAPELESS}; give more of it")
    return queries


def _shapes(
    buildings: Sequence[Building], model: TypeModel, workers: Workers, parts: bool, tell: Progress
) -> _Shapes:
    shapes = []
    for batch in batched(buildings, AT_ONCE, strict=False):
        tokens, judge = tokens_of(batch, workers), model.for_parts() if parts else model
        # Parts are few and hard, so each is also seen turned round and mirrored.
        views = [(1, False), (-1, False), (1, True), (-1, True)][: 4 if parts else 1]
        each = [
            model.consult(
                tokens.turned(np.full(len(batch), turn), np.full(len(batch), mirror)),
                parts=parts,
                workers=workers,
            )
            for turn, mirror in views
        ]
        chances = np.mean([judge.judge(own).probabilities for own in each], axis=0)
        shapes.append(_Shapes(chances, unit(np.sum([own.likeness for own in each], axis=0))))
        tell("Describing roofs", sum(map(len, shapes)), len(buildings))
    return _Shapes.joined(shapes)


def _compared(query: _Shapes, library: _Shapes) -> tuple[NDArray, NDArray]:
    """Each roof's chance of being of the query's type, and its similarity."""
    chances = query.chances[0]
    same_type = library.chances[:, :-1] @ chances[:-1]
    kinship = same_type + _UNKNOWN_WEIGHT * library.chances[:, -1] * chances[-1]
    likeness = (1 + library.likeness @ query.likeness[0]) / 2
    return same_type, kinship ** (1 - _LIKENESS_SHARE) * likeness.clip(0) ** _LIKENESS_SHARE
