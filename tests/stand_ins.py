"""Tiny simulated files with the names that the manual's examples use.

An example that reads a new name needs a maker here; a name that its own block writes needs none.
"""

import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import cubes
import depth_scans
import houses
import laspy
import numpy as np
import plain_street
import pye57
import yaml
from judging import judge
from manual_pages import blocks
from PIL import Image
from planted_line import SPAN, Line
from scenes import CORNER, survey, write_tile
from tiling import cut, in_millimetres, write_rows

import terrasigma
from terrasigma.lidar.auditing.folder import open_audit
from terrasigma.report.classification import ClassifiedPoints, RunFacts
from terrasigma.simulate import labels
from terrasigma.simulate.mistakes import spoil

MAKERS = {}
SIDE = 48
SIDECARS = (".img", ".dbf", ".shx", ".prj")


class Store:
    """Makes each stand-in once. `of` is a page's name, since a few differ from page to page."""

    def __init__(self, folder):
        self.folder = folder

    def __getitem__(self, name):
        return self.get(name)

    def get(self, name, of=None):
        page = of if (of, name) in MAKERS else None
        if not (path := self.folder / (page or "") / name).exists():
            path.parent.mkdir(exist_ok=True)
            MAKERS[page, name](path, self)
        return path

    def supply(self, word, of, folder):
        """If the word is a stand-in's path, or one inside it. What shares its stem comes too."""
        name = word.partition("/")[0]
        if {(of, name), (None, name)} & MAKERS.keys() and not (folder / name).exists():
            if (source := self.get(name, of)).is_dir():
                shutil.copytree(source, folder / name)
            else:
                for own in filter(Path.exists, [source, *map(source.with_suffix, SIDECARS)]):
                    shutil.copy(own, folder)


def makes(*names, on=None):
    def register(maker):
        MAKERS.update({(on, name): maker for name in names})
        return maker

    return register


def shown(page, language):
    return next(block.text for block in blocks(language) if block.page.stem == page)


@cache
def scene(seed=2_000_000):
    return in_millimetres(survey(seed, size=SIDE, density=4))


@makes("tile.laz", "reference.laz")
def _tile(path, _):
    write_rows(path, scene())


@makes("labelled", "tiles", "raw", "town", "lyon", "checked")
def _tiles(path, _):
    cut(scene(), path, SIDE * 0.7)


@makes("elsewhere", "forest", "delft")
def _other_tiles(path, _):
    path.mkdir()
    write_rows(
        path / "other.laz", other := scene(2_000_001), xyz=other.xyz + np.array([1000, 0, 0])
    )


@makes("delivery")
def _delivery(path, store):
    true = scene()
    codes = spoil(true.xyz, true.classification, np.random.default_rng(0), 0.05)
    cut(replace(true, classification=codes), path, SIDE * 0.7)
    _line(path, store)


@makes("lots")
def _lots(path, store):
    shutil.copytree(store["delivery"], path / "north")


@makes("raw", on="corridor")
def _line(path, _):
    """One span, away from the town."""
    line = Line()
    is_kept = (line.parts != "ground") | (np.arange(len(line.xyz)) % 4 == 0)
    line.xyz[:, 1] -= 200
    line.write(path / "line.laz", is_kept & (line.xyz[:, 0] < SPAN + 10))


@makes("DIR", on="corridor-files")
def _corridor(path, store):
    line = Line()
    tile = line.write(store.folder / "line.laz", np.arange(len(line.xyz)) % 2 == 0)
    terrasigma.corridor(tile, path)


@makes("audit")
def _audit(path, store):
    terrasigma.audit(store["delivery"], path)
    terrasigma.accept(path)
    confirm_findings(path)


def confirm_findings(folder):
    """As a reviewer would."""
    audit = open_audit(folder)
    for finding, rows in zip(findings := audit.findings(), audit.rows(findings), strict=True):
        judge(audit, finding.tile, "confirmed", rows, finding.suggested)


@makes("contract.toml")
def _contract(path, _):
    path.write_text(shown("accept", "toml"), encoding="utf-8")


@makes("out.laz")
def _classified(path, store):
    terrasigma.classify(store["tile.laz"], path)


@makes("classified")
def _classified_tiles(path, store):
    terrasigma.classify(store["checked"], path)


@makes("network.tsm", "forest.tsm")
def _model(path, store):
    learner = {"learner": "random-forest"} if path.stem == "forest" else {}
    terrasigma.train(store["labelled"], path, **learner)


@makes("tile_index.shp", "tiles.gpkg")
def _index(path, store):
    tiles = {own.name: laspy.read(own).xyz - CORNER for own in store["delivery"].iterdir()}
    boxes = [(*xyz.min(axis=0)[:2], *xyz.max(axis=0)[:2]) for xyz in tiles.values()]
    houses.write_footprints(path, boxes, name=[*tiles])


@makes("footprints.gpkg")
def _footprints(path, _):
    houses.write_footprints(path, [(5, 5, 15, 15)], id=["a"])


@makes("survey.csv")
def _checkpoints(path, _):
    ground = scene().xyz[scene().classification == labels.GROUND][::150]
    rows = [f"A{k},{x},{y},{z},NVA\n" for k, (x, y, z) in enumerate(ground)]
    path.write_text("Point,Easting,Northing,Elevation,Cover\n" + "".join(rows), encoding="utf-8")


@makes("accuracy")
def _accuracy(path, store):
    terrasigma.accuracy(store["tiles"], output=path, checkpoints=store["survey.csv"])


@makes("points.csv")
def _text_cloud(path, _):
    np.savetxt(path, scene().xyz[::3] * 3937 / 1200, "%.3f", ",", header="x,y,z", comments="")


@makes("scan.e57")
def _e57(path, _):
    with pye57.E57(str(path), "w") as file:
        xyz = (scene().xyz[::3] - CORNER).T.copy()
        file.write_scan_raw({f"cartesian{axis}": own for axis, own in zip("XYZ", xyz, strict=True)})


@makes("tile.laz", on="roofs")
def _street(path, _):
    """Three rows of houses."""
    xyz, classes, _ = houses.street()
    rows = np.vstack([xyz[::3] + np.array([0, 28 * k, 0]) for k in range(3)])
    write_tile(path, rows, classification=np.tile(classes[::3], 3))


@makes("buildings.gpkg", "typed.gpkg")
def _buildings(path, _):
    boxes = [np.add(houses.box(k), [0, y, 0, y]) for y in (0, 28) for k in range(6)]
    houses.write_footprints(path, boxes, roof_type=["flat", "pitched"] * 6)


@makes("part-of-a-roof.laz")
def _part(path, _):
    write_tile(path, (xyz := houses.house("gable"))[xyz[:, 0] < 2], crs=None)


@makes("cube.hdr")
def _envi(path, _):
    place = ["UTM", 1, 1, 500_000, 5_000_000, 2, 2, 31, "North", "WGS-84"]
    header = {"wavelength": cubes.NANOMETRES, "map_info": place}
    cubes.write_envi(path.with_suffix(".img"), cubes.fields()[0], **header)


@makes("cube.tif")
def _cube(path, _):
    cubes.write(path, cubes.fields()[0], cubes.NANOMETRES)


@makes("fields.gpkg", "other-fields.gpkg")
def _fields(path, _):
    rows = (0, 2, 3) if path.stem == "fields" else (1,)
    places, side = [(row, column) for row in rows for column in range(4)], 2 * cubes.FIELD
    boxes = [side * np.array([column, -row - 1, column + 1, -row]) for row, column in places]
    codes = [str(cubes.CODES[(row + 2 * column) % 3]) for row, column in places]
    houses.write_footprints(path, boxes, **{"class": codes})


@makes("photo.jpg")
def _photo(path, _):
    Image.fromarray(plain_street.photo_of(plain_street.street()[1])).save(path)


@makes("drive")
def _drive(path, store):
    path.mkdir()
    shutil.copy(store["photo.jpg"], path / "0001.jpg")


@makes("camera.yaml")
def _camera(path, _):
    fields = {name: getattr(plain_street.CAMERA, name) for name in ("fx", "fy", "cx", "cy")}
    path.write_text(yaml.safe_dump(fields | {"camera_height_m": 1.4}), encoding="utf-8")


@makes("poses.csv")
def _poses(path, _):
    path.write_text("image,x,y,heading\n0001.jpg,545012.5,258003.2,90.5\n", encoding="utf-8")


@makes("lidar-depth.png")
def _depth(path, _):
    Image.fromarray(np.uint16(256 * plain_street.street()[0])).save(path)


@makes("room", "hall", "office", "lab")
def _room(path, _):
    depth_scans.save(path, depth_scans.frames(step=17 if path.name == "room" else 60))


def variables(page):
    """What the page's Python examples take as given."""
    if page == "road":
        depth, kinds = plain_street.street()
        return vars(plain_street.CAMERA) | {"depth": depth, "rgb": plain_street.photo_of(kinds)}
    if page == "scan":
        camera = depth_scans.Pinhole(525, 525, 319.5, 239.5, 640, 480)
        poses = np.array([depth_scans.pose(heading, 35) for heading in (0, 40)])
        return {"poses": poses, "depths": np.array([depth_scans.depth(p, camera) for p in poses])}
    if page == "report":
        xyz, names = scene().xyz, {2: "Ground"}
        bounds = (*xyz.min(axis=0)[:2], *xyz.max(axis=0)[:2])
        fields = np.full((3, len(xyz)), 0.5, np.float32)
        points = ClassifiedPoints(xyz, np.full(len(xyz), 2, np.uint8), *fields)
        run = RunFacts("a", "b", "c", "0" * 64, "", None, "metres", (), names, bounds, np.copy, "1")
        return {"run": run, "chunks": lambda: [points]}
    return {"xyz": houses.house("gable")} if page == "roofs" else {}
