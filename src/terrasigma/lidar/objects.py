"""`objects`: buildings, trees, poles and wires as instances, each with its uncertainty."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from terrasigma.errors import InputError
from terrasigma.io.folders import Paths
from terrasigma.io.locations import Location, locate, plain
from terrasigma.io.outputs import whole_file
from terrasigma.lidar.deliveries.members import crs_names
from terrasigma.lidar.deliveries.studies import Study, notes_of, problems_of
from terrasigma.lidar.instances import files
from terrasigma.lidar.instances import result as summary
from terrasigma.lidar.instances.combining import COMBINATIONS, parse_weights, training_shortfalls
from terrasigma.lidar.instances.inventory import Inventory, Scoring
from terrasigma.lidar.instances.legend import CLASSES, KIND_NAMES, kind_named
from terrasigma.lidar.instances.measures import read_accuracy
from terrasigma.lidar.instances.methods import METHODS
from terrasigma.lidar.instances.references import ReferenceSource
from terrasigma.lidar.instances.result import ObjectsResult
from terrasigma.lidar.instances.search import Search
from terrasigma.lidar.model import Model, load_model, model_path
from terrasigma.lidar.schemes import Scheme, load_scheme
from terrasigma.progress import Notify, Progress, silent, unheard

OUTPUTS = GEOPACKAGE, TABLE, REPORT = "objects.gpkg", "objects.csv", "report.html"
_MOST_WEIGHT = 1.01


def objects(
    source: Paths,
    output: str | Path,
    *,
    scheme: str | Path | Scheme = "asprs",
    classes: str = "auto",
    method: str = "hybrid",
    reference: Paths | None = None,
    reference_kind: str = "building",
    reference_scheme: str | Path | Scheme | None = None,
    accuracy: str | Path | None = None,
    combine: str = "weighted",
    weights: Mapping[str, float] | str | None = None,
    threshold: float = 0.2,
    model: str | Path | Model | None = None,
    units: str | None = None,
    separate: bool = False,
    workers: int | None = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    notify: Notify = unheard,
) -> ObjectsResult:
    """Write `objects.gpkg`, `objects.csv` and `report.html` to the folder `output`.

    `classes` is "delivered", "model", or "auto": the delivered ones, and the model's for what the
    delivery does not label. `reference` is a layer of polygons, or classified tiles of the same
    place. `accuracy` is the JSON file of `accuracy`. The parts of an object's uncertainty are
    combined with `weights`, or by the "paper"; above `threshold` it is flagged.
    """
    for option, value, choices in (
        ("classes", classes, CLASSES),
        ("method", method, METHODS),
        ("combine", combine, COMBINATIONS),
        ("reference-kind", reference_kind, KIND_NAMES.values()),
    ):
        if value not in choices:
            raise InputError(f"--{option} cannot be {value!r}; choose from {', '.join(choices)}")
    if not 0 <= threshold <= 1:
        raise InputError(f"--threshold must lie from 0 to 1, not {threshold}")
    if (is_paper := combine == "paper") and weights is not None:
        raise InputError("--combine paper takes no --weights; give one or the other")
    if reference_scheme and not reference:
        raise InputError("--reference-scheme needs --reference; give the tiles that it is for")
    loaded = model if isinstance(model, Model) else load_model(model)
    figure, rmse = read_accuracy(Path(accuracy)) if accuracy else (None, None)
    scoring = Scoring(loaded, rmse, combine, parse_weights(weights), threshold)
    search, folder = Search(load_scheme(scheme), classes, method, loaded), locate(output)
    study = Study(source, units, separate, workers, memory, scheduler, progress, notify)
    their_search = Search(load_scheme(reference_scheme or scheme), "delivered", method)
    given = ReferenceSource(reference, kind_named(reference_kind)) if reference else None
    others: list[Location] = [] if isinstance(model, Model) else [model_path(model)]
    others += [*map(Path, [accuracy] if accuracy else ()), *(given.files if given else ())]

    with study.tiles(folder, OUTPUTS, overwrite, others) as tiles:
        refer = given.opened(study, folder, their_search) if given else None
        inventory = Inventory.of(search.frames(tiles), scoring, refer)
        notes, problems = notes_of(tiles), problems_of(tiles)
    notes += [*(given.notes if given else ()), *summary.notes(inventory, classes)]
    notes += [f"position rests on {figure} = {rmse:.3f} m"] if figure else []
    if (total := sum(scoring.weights.values())) > _MOST_WEIGHT:
        notes.append(f"the weights add up to {total:g}; they are not rescaled to a mean")
    chi, omega = training_shortfalls(loaded) if is_paper else (None, None)
    result = ObjectsResult(
        geopackage=plain(folder / GEOPACKAGE),
        table=plain(folder / TABLE),
        report=plain(folder / REPORT),
        points=int(inventory.tiles["points"].sum()),
        objects=len(inventory.objects["id"]),
        flagged=int(inventory.objects["reclassify"].sum()),
        method=method,
        combine=combine,
        weights=None if is_paper else dict(scoring.weights),
        chi=chi,
        omega=omega,
        threshold=threshold,
        kinds=summary.by_kind(inventory, threshold),
        tiles=summary.by_tile(inventory),
        worst_objects=summary.worst_objects(inventory),
        reference=tuple(summary.comparisons(inventory)),
        model=loaded.name,
        model_sha256=loaded.sha256,
        crs=crs_names(tiles.members.values()),
        notes=tuple(notes),
        problems=problems,
    )
    with ExitStack() as stack:
        drafts = {name: stack.enter_context(whole_file(folder / name)) for name in OUTPUTS[::-1]}
        files.write_geopackage(drafts[GEOPACKAGE], inventory)
        files.write_table(drafts[TABLE], inventory.objects)
        files.write_page(drafts[REPORT], inventory, result)
    return result
