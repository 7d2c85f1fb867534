"""`road` and `road evaluate` from end to end: files, georeferencing, pages and refusals."""

import csv
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import laspy
import numpy as np
import plain_street as plain
import pyogrio
import pyproj
import pytest
import rasterio
import shapely
from commands import terrasigma
from PIL import ExifTags, Image
from report_pages import MARKUP, in_chromium, table, text

from terrasigma import InputError, road
from terrasigma.errors import OutputError
from terrasigma.io.rasters import write_bands
from terrasigma.road import files

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
DEPTH, KINDS = plain.street()
BASE = "photo.png", "--depth", "depth.npy", "-o", "out"


def bands(folder="out"):
    with rasterio.open(Path(folder) / "depth.tif") as raster:
        assert raster.descriptions == ("depth", "lower", "upper")
        return raster.read()


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def layer(name, path="out/objects.gpkg"):
    meta, _, shapes, columns = pyogrio.raw.read(path, layer=name)
    return shapely.from_wkb(shapes), dict(zip(meta["fields"], columns, strict=True))


def test_one_photo(frame, run):
    (photo,) = run(*BASE, "--camera", "camera.json")["photos"]
    assert {path.name for path in Path("out").iterdir()} == set(files.OF_A_PHOTO)
    depth, lower, upper = bands()
    np.testing.assert_allclose(depth, DEPTH, rtol=0.01)
    assert ((lower < DEPTH) & (upper > DEPTH)).all()

    cloud = laspy.read("out/cloud.laz")
    assert len(cloud) == photo["points"] == DEPTH.size - sum(photo["removed"].values())
    assert cloud.sigma.dtype == np.float32
    assert np.median(abs(cloud.xyz[cloud.classification == 11, 2])) < 0.01
    assert 0 < cloud.sigma[cloud.xyz[:, 1] < 6].max() < cloud.sigma[cloud.xyz[:, 1] > 25].min()
    (post,) = (row for row in rows("out/objects.csv") if row["class"] == "lamp post")
    assert float(post["height_m"]) == pytest.approx(plain.POST_HEIGHT, abs=0.2)
    assert np.median(cloud.xyz[cloud.object_id == int(post["id"]), :2], axis=0) == pytest.approx(
        [3, 12], abs=0.15
    )
    assert [row["class"] for row in rows("out/distributions.csv")] == [
        own["kind"] for own in photo["distributions"]
    ]

    Image.fromarray((256 * DEPTH).astype(np.uint16)).save("lidar.png")
    scores = run("evaluate", "out", "lidar.png")
    assert scores["abs_rel"] < 0.01
    assert scores["coverage"] == 1
    assert "lamp post" in {own["name"] for own in scores["classes"]}


def test_scores_have_their_closed_forms(tmp_path):
    ours = (
        np.array([[[10, 10, 10, 10, np.nan]]], np.float32)
        * np.float32([1, 0.8, 1.2])[:, None, None]
    )
    write_bands(tmp_path / "depth.tif", ours.repeat(2, axis=1), files.BANDS)
    np.save(tmp_path / "lidar.npy", [[10, 20, 0, 81, 5], [0.0] * 5])
    result = road.evaluate(tmp_path, tmp_path / "lidar.npy")
    mean = result.mean
    assert (mean.returns, mean.abs_rel, mean.coverage, mean.delta1) == (2, 0.25, 0.5, 0.5)
    assert (mean.rmse, mean.width, mean.interval_score) == pytest.approx((50**0.5, 0.4, 4 + 80))
    assert "1 returns fall where there is no depth" in result.notes[0]
    np.save(tmp_path / "small.npy", np.ones((2, 2)))
    with pytest.raises(InputError, match="is 2 × 2, but"):
        road.evaluate(tmp_path, tmp_path / "small.npy")


def test_a_turned_and_resized_photo_gives_the_same_depths(frame, run):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.open("photo.png").resize((1600, 1200)).rotate(90, expand=True).save("big.jpg", exif=exif)
    assert "scaled to fit" in run("big.jpg", *BASE[1:])["notes"][0]
    assert np.median(abs(bands()[0, 2::4, 2::4] / DEPTH - 1)) < 0.01


@pytest.mark.parametrize(
    ("crs", "x", "y"),
    [("EPSG:4326", 0.1, 52.2), ("EPSG:27700", 620_000, 300_000), ("EPSG:2263", 990_000, 200_000)],
)
def test_objects_are_placed_on_the_earth(frame, run, crs, x, y):
    run(*BASE, "--pose", f"{x},{y},90,21.5", "--pose-sigma", "0.5,2", "--crs", crs)
    assert pyogrio.read_info("out/objects.gpkg", layer="objects")["crs"] == crs
    points, fields = layer("objects")
    post = list(fields["class"]).index("lamp post")
    # Metres east and true north of the camera, which looks east.
    longitude, latitude = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(x, y)
    local = f"+proj=aeqd +datum=WGS84 +lon_0={longitude} +lat_0={latitude}"
    to_degrees, to_local = (
        pyproj.Transformer.from_crs(*own, always_xy=True) for own in ((crs, 4326), (4326, local))
    )

    def metres(shape):
        return np.transpose(
            to_local.transform(*to_degrees.transform(*shapely.get_coordinates(shape).T))
        )

    assert metres(points[post])[0] == pytest.approx([plain.POST_Y, -plain.POST_X], abs=0.12)
    assert fields["road_z_m"][post] == pytest.approx(20, abs=0.02)
    along, across = fields["sigma_along_m"][post], fields["sigma_across_m"][post]
    assert across == pytest.approx(np.hypot(0.5, 12.4 * np.radians(2)), rel=0.02)
    area = shapely.Polygon(metres(layer("uncertainty")[0][post])).area
    assert area == pytest.approx(np.pi * 4.605 * along * across, rel=0.02)
    assert layer("outlines")[0][post].distance(points[post]) < 1e-9


def test_a_folder_with_poses_and_a_damaged_photo(frame):
    for folder in ("photos", "maps"):
        Path(folder).mkdir()
    for name in ("a", "=b #1", "broken"):
        shutil.copy("photo.png", f"photos/{name}.png")
        shutil.copy("depth.npy", f"maps/{name}.npy")
    Path("photos/broken.png").write_bytes(Path("photo.png").read_bytes()[:2000])
    Path("poses.csv").write_text("image,lon,lat,heading\nC:\\run\\A.png,0.1,52,0\n")
    result = road.measure("photos", "out", camera="camera.json", depth="maps", pose="poses.csv")
    assert [photo.name for photo in result.photos] == ["=b #1", "a"]
    assert "broken.png cannot be read" in result.failures[0]
    assert not Path("out/broken").exists()
    assert {row["image"] for row in rows("out/objects.csv")} == {"a", "'=b #1"}
    assert set(layer("objects")[1]["image"]) == {"a"}
    assert "without a pose" in result.notes[0]
    assert 'href="./%3Db%20%231/report.html"' in result.report.read_text("utf-8")
    assert len(road.evaluate("out", "maps", depth_scale=1.7).photos) == 2


def test_a_stopped_run_goes_on_and_spares_what_was_edited(frame):
    for folder in ("photos", "maps"):
        Path(folder).mkdir()
    for name in "ab":
        shutil.copy("photo.png", f"photos/{name}.png")
        shutil.copy("depth.npy", f"maps/{name}.npy")
    measure = partial(road.measure, "photos", "out", camera="camera.json", depth="maps")

    def stop(_, done, total):
        if done == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        measure(progress=stop)
    written = Path("out/a/depth.tif").stat().st_mtime_ns
    result = measure()
    assert (result.skipped, Path("out/a/depth.tif").stat().st_mtime_ns) == (1, written)
    # The two photos are alike, so what was stored must be what is measured afresh.
    stored, fresh = result.photos
    assert repr(replace(stored, name="b", image=fresh.image, folder=fresh.folder)) == repr(fresh)
    assert [row["image"] for row in rows("out/objects.csv")].count("a") == len(fresh.objects) > 0

    np.save("maps/b.npy", 0 * DEPTH + 500)
    assert [bool(photo.objects) for photo in measure().photos] == [True, False]
    Path("out/b/objects.csv").write_text("my corrections")
    with pytest.raises(OutputError, match=r"objects\.csv already exists"):
        measure()
    assert measure(overwrite=True).skipped == 1
    assert measure(reach=(1, 20)).skipped == 0
    shutil.copytree("photos", "others")
    with pytest.raises(OutputError, match="already exists"):
        road.measure("others", "out", camera="camera.json", depth="maps")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"images": "absent.jpg"}, "does not exist"),
        ({"images": "camera.json"}, "not a JPEG"),
        ({"depth": "photo.png"}, "not one band of depths"),
        ({"camera": "photo.png"}, "photo.png"),
        ({"camera_height": 165}, "in metres"),
        ({"reach": (5, 2)}, "range"),
        ({"method": "magic"}, "network or clusters"),
        ({"depth_scale": 0}, "above 0"),
        ({"crs": "EPSG:27700"}, "needs --pose"),
        ({"pose": road.Pose(545_000, 258_000, 0)}, "lies outside WGS 84"),
        ({"pose": road.Pose(0, 0, 0), "crs": "nowhere"}, "not known"),
    ],
)
def test_bad_input_writes_nothing(frame, options, words):
    with pytest.raises(InputError, match=words):
        road.measure(**{"images": "photo.png", "output": "out", "depth": "depth.npy"} | options)
    assert not list(Path().glob("out/*"))


def test_nothing_is_replaced_by_accident(frame, monkeypatch):
    road.measure("photo.png", "out", depth="depth.npy", pose=road.Pose(0, 52, 0))
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    with pytest.raises(OutputError, match="--overwrite"):
        road.measure("photo.png", "out", depth="depth.npy")
    with pytest.raises(OutputError, match="also an input"):
        road.measure("photo.png", "out", depth="out/depth.tif", overwrite=True)
    with monkeypatch.context() as patch:
        patch.setattr(files, "write_objects", lambda *_: Path("no/such/folder").touch())
        with pytest.raises(OutputError, match="cannot be written"):
            road.measure("photo.png", "out", depth="depth.npy", camera_height=3, overwrite=True)
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before
    road.measure("photo.png", "out", depth="depth.npy", overwrite=True)
    assert not Path("out/objects.gpkg").exists()


def test_a_photo_with_nothing_in_range(frame):
    np.save("far.npy", 0 * DEPTH + 500)
    result = road.measure("photo.png", "out", depth="far.npy", pose=road.Pose(0, 52, 0))
    assert (result.photos[0].points, result.photos[0].objects) == (0, ())
    assert any("no road was found" in note for note in result.notes)
    assert len(laspy.read("out/cloud.laz")) == len(layer("objects")[0]) == 0


def test_depth_maps_need_no_pytorch_and_a_model_names_the_extra(frame):
    hidden = "torch", "transformers", "onnxruntime"
    done = terrasigma("road", *BASE, without=hidden)
    assert done.returncode == 0, done.stderr
    assert "1 lamp post" in done.stdout
    done = terrasigma("road", "photo.png", "-o", "other", without=hidden)
    assert done.returncode == 2
    [line] = done.stderr.splitlines()
    assert line.startswith("Error: ZoeDepth needs PyTorch, from the extra [road]: ")


def test_the_page(frame, tmp_path):
    camera = road.Camera(700, 700, 399.5, 299.5, 800, 600, source=MARKUP)
    result = road.measure("photo.png", "out", camera=camera, depth="depth.npy")
    html, objects = result.report.read_text("utf-8"), result.photos[0].objects
    assert MARKUP in text(html)
    assert [row[2].split()[0] for row in table(html, "objects")] == [
        f"{o.distance.value:.1f}" for o in objects
    ]
    with in_chromium(html, tmp_path) as tab:
        assert tab.evaluate("[...document.images].filter(own => own.naturalWidth).length") == 4
        assert not tab.locator("#injected").count()
        tab.set_viewport_size({"width": 360, "height": 600})
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360
        by_photo = tab.locator("#pane").screenshot()
        tab.get_by_label("By class").check()
        assert tab.locator("#pane").screenshot() != by_photo


def test_the_sky_of_a_real_photo_is_masked_and_makes_no_points(real_data, tmp_path):
    data = real_data / "road"
    (photo,) = road.measure(
        data / "kitti_object_000001", tmp_path, depth=data / "zoedepth_pred"
    ).photos
    with rasterio.open(tmp_path / "depth.tif") as raster:
        is_masked = raster.read(1, masked=True).mask
    assert is_masked[:60, 520:720].mean() > 0.9
    assert not is_masked[250:].any()
    assert photo.removed["sky"] > 5000
    assert {"pavement", "crown", "lamp post"} <= {own.kind for own in photo.objects}
