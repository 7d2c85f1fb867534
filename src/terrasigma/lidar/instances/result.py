"""The summary that `objects` returns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from terrasigma.io.locations import Location
from terrasigma.lidar.instances.combining import PARTS
from terrasigma.lidar.instances.inventory import Inventory, summed, worst_first
from terrasigma.lidar.instances.legend import KIND_NAMES
from terrasigma.lidar.instances.matching import METRICS
from terrasigma.lidar.instances.measures import Columns
from terrasigma.report.delivery_facts import Problem
from terrasigma.report.objects_facts import Comparison, Group, ListedObject, Parts

_N_WORST = 20
_LISTED = ("id", "kind", "tile", "x", "y", "points", "height_m", "area_m2", "combined")


@dataclass(frozen=True)
class ObjectsResult:
    geopackage: Location | str
    table: Location | str
    report: Location | str
    points: int
    objects: int
    flagged: int
    """Objects whose combined uncertainty is above the threshold."""
    method: str
    combine: str
    weights: dict[str, float] | None
    chi: float | None
    omega: float | None
    """The paper's χ and Ω, if its equations combine the parts."""
    threshold: float
    kinds: tuple[Group, ...]
    tiles: tuple[Group, ...]
    worst_objects: tuple[ListedObject, ...]
    reference: tuple[Comparison, ...]
    model: str
    model_sha256: str
    crs: str | None
    notes: tuple[str, ...]
    problems: tuple[Problem, ...]


def by_kind(inventory: Inventory, threshold: float) -> tuple[Group, ...]:
    kinds = np.concatenate([frame.objects.found.kind for frame in inventory.frames])
    sums = summed(inventory.objects, kinds - min(KIND_NAMES), len(KIND_NAMES))
    return _groups([*KIND_NAMES.values()], sums | {"reclassify": sums["combined"] > threshold})


def by_tile(inventory: Inventory) -> tuple[Group, ...]:
    return _groups(inventory.tiles["tile"].tolist(), inventory.tiles)


def worst_objects(inventory: Inventory) -> tuple[ListedObject, ...]:
    table = inventory.objects
    return tuple(
        ListedObject(*_cells(table, (*_LISTED, "reclassify"), k), _parts(table, k))  # type: ignore[call-arg]
        for k in worst_first(table["combined"], table["points"])[:_N_WORST]
    )


def comparisons(inventory: Inventory) -> Iterator[Comparison]:
    table, objects = inventory.compared, inventory.objects
    if not table:
        return
    each = zip(inventory.references, inventory.frames, strict=True)
    is_covered = np.hstack([np.full(len(frame.objects), own.is_covered) for own, frame in each])
    for kind in KIND_NAMES.values():
        if (is_own := table["kind"] == kind).any():
            found = is_own & (table["id"] > 0)
            extra = (objects["kind"] == kind) & (objects["reference"] == 0) & is_covered
            n_own, n_missed, n_extra = (int(own.sum()) for own in (is_own, is_own & ~found, extra))
            medians = (np.median(table[name][found]) if found.any() else np.nan for name in METRICS)
            yield Comparison(kind, n_own, n_missed, n_extra, *map(float, medians))


def notes(inventory: Inventory, classes: str) -> Iterator[str]:
    table = inventory.objects
    is_modelled, is_unknown = table["from_model"] > 0.5, np.isnan(table["aleatoric"])
    if classes == "auto" and is_modelled.any():
        kinds = _plurals(table["kind"][is_modelled])
        yield f"where the tiles do not label {kinds}, the model's classes are used"
    if n_disputed := np.count_nonzero(is_disputed := table["against_model"] > 0.5):
        yield (
            f"the model disputes most of the delivered labels in {n_disputed:,} of the "
            f"{_plurals(table['kind'][is_disputed])}; --classes model finds objects from its own"
        )
    if classes == "delivered" and not len(table["id"]):
        yield "the delivered classes make no object; check --scheme, or try --classes auto"
    if n_floating := np.count_nonzero(np.isnan(table["height_m"])):
        yield f"with no ground near them, {n_floating:,} of the objects have no height"
    if is_unknown.any():
        kinds = _plurals(table["kind"][is_unknown])
        yield f"the model has no class for {kinds}, so its doubt about them is not assessed"
    if inventory.references and not len(inventory.compared["id"]):
        yield "nothing in the reference lies on these tiles; check its CRS and its classes"


def _plurals(kinds: np.ndarray) -> str:
    *others, last = (f"{kind}s" for kind in KIND_NAMES.values() if kind in kinds)
    return f"{', '.join(others)} or {last}" if others else last


def _groups(names: list[str], table: Columns) -> tuple[Group, ...]:
    columns = "objects", "flagged", "combined", "reclassify"
    return tuple(
        Group(name, *_cells(table, columns, k), _parts(table, k))  # type: ignore[call-arg]
        for k, name in enumerate(names)
    )


def _parts(table: Columns, row: int) -> Parts:
    return Parts(*_cells(table, PARTS, row))


def _cells(table: Columns, names: tuple[str, ...], row: int) -> list:
    return [table[name].item(row) for name in names]
