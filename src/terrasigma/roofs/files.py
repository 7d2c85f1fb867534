"""The GeoPackages and pages of the roofs commands."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely
from PIL import ImageColor

from terrasigma import __version__
from terrasigma.errors import InputError
from terrasigma.io.crs import declared_crs
from terrasigma.io.geopackage import CommonSystem, Layer, columns_of, write_layers
from terrasigma.io.outputs import make_folder
from terrasigma.report import page
from terrasigma.report import roofs as gallery
from terrasigma.roofs.buildings import Building, Town

if TYPE_CHECKING:
    from terrasigma.roofs.classification import RoofClassification
    from terrasigma.roofs.completion import RoofCompletion
    from terrasigma.roofs.completion_model import Filling
    from terrasigma.roofs.retrieval import RoofSearch

_ROW, _MOST_MENDED, _MOST_QUERIES = 8, 32, 20


def names(output: str | Path | None, usual: str, report: bool) -> tuple[Path | None, Path | None]:
    """The GeoPackage and the page. A folder gets both."""
    if output is None:
        if report:
            raise InputError("--report needs -o; say where to write")
        return None, None
    path = Path(output)
    if path.suffix.lower() == ".gpkg":
        return path, path.with_suffix(".html") if report else None
    if path.suffix.lower() in (".shp", ".csv", ".json", ".geojson", ".las", ".laz", ".html"):
        raise InputError(f"{path} would not be a {path.suffix} file; give a .gpkg, or a folder")
    make_folder(path)
    return path / usual, path / "report.html"


def write_layer(
    path: Path,
    name: str,
    kind: type,
    rows: Sequence[object],
    buildings: Sequence[Building],
    outlines: Sequence[shapely.Geometry],
    types: Sequence[str],
) -> None:
    """A column for each field of the dataclass `kind`. Shapes are in the CRS of most tiles."""
    members = {own.member.name: own.member for own in buildings if own.member}
    common = CommonSystem({key: declared_crs(own.tile).crs for key, own in members.items()})

    def placed(building: Building, outline: shapely.Geometry) -> bytes:
        if outline.is_empty:
            return b""
        if member := building.member:
            outline = shapely.transform(
                outline,
                lambda xy: np.array(common.moved(member.units.to_file(xy).tolist(), member.name)),
            )
        return shapely.multipolygons(shapely.get_parts(outline)).wkb

    columns = columns_of(rows, {f.name: (f.name, f.type) for f in dataclasses.fields(kind)})
    qml = page.render("roofs.qml", colours=gallery.type_colours(types), rgb=ImageColor.getrgb)
    shapes = [*map(placed, buildings, outlines, strict=True)]
    write_layers(path, [Layer(name, columns, shapes, qml, "MultiPolygon")], common.crs)


def write_types_page(path: Path, result: RoofClassification, town: Town) -> None:
    """The least sure roofs, and for each type a range from the surest down."""
    pairs = zip(result.roofs, town.buildings, strict=True)
    ranked = sorted((p for p in pairs if p[1].has_shape), key=lambda pair: -pair[0].confidence)

    def cards(chosen: Sequence[tuple]) -> list[tuple]:
        return [(roof, gallery.picture(building.xyz)) for roof, building in chosen]

    rows = {}
    for name in result.counts:
        own = [pair for pair in ranked if pair[0].type == name]
        spread = np.linspace(0, len(own) - 1, min(len(own), _ROW)).round().astype(int)
        rows[name] = cards([own[k] for k in spread])
    typed = [pair for pair in ranked if pair[0].type == pair[0].nearest_type]
    _write(
        path,
        "roof_types.html",
        result,
        town,
        rows=rows,
        doubtful=cards(typed[::-1][: 2 * _ROW]),
        n_typed=len(typed),
        expected_wrong=sum(1 - roof.confidence for roof, _ in typed),
        colours=gallery.type_colours([*result.counts]),
    )


def write_search_page(
    path: Path,
    result: RoofSearch,
    queries: Sequence[Building],
    found: Sequence[Building],
    town: Town,
) -> None:
    rows = list[tuple[Building, gallery.Picture, list]]()
    asked = iter(queries)
    for match, building in zip(result.matches, found, strict=True):
        if match.rank == 1:
            if len(rows) == _MOST_QUERIES:
                break
            rows.append((query := next(asked), gallery.picture(query.xyz), []))
        if match.rank < 2 * _ROW:
            rows[-1][2].append((match, gallery.picture(building.xyz)))
    _write(path, "roof_search.html", result, town, rows=rows, n_queries=len(queries))


def write_completion_page(
    path: Path, result: RoofCompletion, fillings: Sequence[Filling], town: Town
) -> None:
    """The roofs that gained the largest share."""
    mended = [
        own for own in zip(result.roofs, town.buildings, fillings, strict=True) if own[0].added
    ]
    mended.sort(key=lambda own: -own[0].added / own[0].measured)
    cards = [
        (roof, gallery.picture(building.xyz, filling.xyz, filling.sigma))
        for roof, building, filling in mended[:_MOST_MENDED]
    ]
    values = {"cards": cards, "n_mended": len(mended), "ramp": gallery.SIGMA}
    _write(path, "roof_completion.html", result, town, **values)


def _write(path: Path, template: str, result: object, town: Town, **values: object) -> None:
    files = [member.tile.path.name for member in town.members] or ["Arrays"]
    subject = files[0] + f" and {len(files) - 1:,} more" * (len(files) > 1)
    html = page.render(template, result=result, subject=subject, version=__version__, **values)
    path.write_text(html, encoding="utf-8")
