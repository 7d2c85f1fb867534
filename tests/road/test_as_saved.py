"""Files and folders as users have them: the clean result, or a line that names the cause."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import plain_street as plain
import pyogrio
import pyproj
import pytest
import rasterio
import shapely
from PIL import ExifTags, Image

from terrasigma import InputError, road
from terrasigma.io.cameras import Camera, read_camera
from terrasigma.io.photos import find_photos, read_depth
from terrasigma.io.poses import Pose, read_poses
from terrasigma.io.rasters import write_bands
from terrasigma.road import files
from terrasigma.road.inputs import CameraOptions, Job, Matcher, match_poses
from terrasigma.road.lens import fit_lens

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
LENS = {"fx": 500, "fy": 510, "cx": 300, "cy": 250}
SIZE = {"width": 640, "height": 480}
TERMS = {"k1": 0.1, "k2": 0.2, "k3": 0.3, "k4": 0.4}


def copies(source, *names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, name)


def jobs(folder, camera=plain.CAMERA, maps=(), size=None):
    found = find_photos([Path(folder)], Path("out"))
    matcher = Matcher(CameraOptions(camera, False, size, None, None), maps, found)
    return [matcher.job(*pair) for pair in found.items()]


@pytest.mark.parametrize(
    ("fields", "distortion", "is_fisheye"),
    [
        (LENS | TERMS | {"camera_model": "OPENCV_FISHEYE"}, (0.1, 0.2, 0.3, 0.4), True),
        (LENS | {"model": "fisheye", "D": [*TERMS.values()]}, (0.1, 0.2, 0.3, 0.4), True),
        (LENS | TERMS | {"fisheye": True}, (0.1, 0.2, 0.3, 0.4), True),
        (LENS | {"model": "Hero 9"}, (), False),
        ({"fx": 500, "fy": 510, "ppx": 300, "ppy": 250, "coeffs": [0.1, 0]}, (0.1, 0), False),
        ({"intrinsics": LENS, "distortion": {"p2": 0.4}}, (0, 0, 0, 0.4, 0, 0, 0, 0), False),
    ],
)
def test_other_tools_calibrations(tmp_path, fields, distortion, is_fisheye):
    (path := tmp_path / "camera.json").write_text(json.dumps(fields | SIZE))
    assert read_camera(path) == Camera(
        **LENS, **SIZE, distortion=distortion, is_fisheye=is_fisheye, source=str(path)
    )


def test_a_resized_photo_is_noticed_when_its_calibration_has_no_size():
    kitti = Camera(721.5, 721.5, 609.6, 172.9)
    assert not fit_lens(kitti, (375, 1242)).notes
    for shape in ((309, 1024), (483, 1600)):
        with pytest.raises(InputError, match="--camera-size"):
            fit_lens(kitti, shape)
    assert "--camera-size" in fit_lens(kitti, (338, 1120)).notes[0]


def test_camera_size_does_not_override_a_known_size(frame):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLengthIn35mmFilm: 28}
    Path("phone").mkdir()
    Image.open("photo.png").save("phone/a.jpg", exif=exif)
    with pytest.raises(InputError, match="is for 400 × 300 already"):
        jobs("phone", None, size=(800, 600))
    assert jobs("phone", Camera(700, 700, 399.5, 299.5), size=(800, 600))[0].lens.focal == 350


def test_a_doubtful_lens_is_one_note_for_all_its_photos():
    narrow = replace(plain.CAMERA, fx=3000, fy=3000)
    (first,), (second,) = (fit_lens(narrow, plain.SHAPE, name=name).notes for name in "ab")
    assert first == second


def test_photos_of_one_name_do_not_share_a_depth_map(frame):
    copies("photo.png", "rig/left/1.png", "rig/left/2.png", "rig/right/1.png")
    copies("depth.npy", "flat/1.npy", "flat/2.npy")
    with pytest.raises(InputError, match="holds no depth map"):
        jobs("rig", maps=[Path("flat")])
    maps = [Path(f"maps/{name}.npy") for name in ("left/1", "left/2", "right/1")]
    copies("depth.npy", *maps)
    copies("camera.json", "lenses/left.json", "lenses/right.json")
    found = jobs("rig", Path("lenses"), [Path("maps")])
    assert [job.maps[0] for job in found] == maps
    assert [job.inputs[-1].stem for job in found] == ["left", "left", "right"]
    pose = road.Pose(0, 52, 0)
    assert match_poses({"1.png": pose, "2.png": pose}, found) == {"left-2-png": pose}


def test_a_map_named_as_the_folder_is_not_every_photos(frame):
    copies("photo.png", "drive/a.png", "drive/b.png")
    copies("depth.npy", "maps/drive.npy")
    with pytest.raises(InputError, match="holds no depth map"):
        jobs("drive", maps=[Path("maps")])


def test_one_pose_is_not_given_to_whichever_photo_is_readable(frame):
    copies("photo.png", "drive/a.png")
    copies("camera.json", "drive/b.png")
    copies("depth.npy", "maps/a.npy")
    with pytest.raises(InputError, match="one pose for 2 photos"):
        road.measure("drive", "out", camera="camera.json", depth="maps", pose=road.Pose(0, 52, 0))


def test_a_tiff_that_states_its_scale(tmp_path):
    path = tmp_path / "centimetres.tif"
    with rasterio.open(path, "w", "GTiff", 2, 1, 1, dtype="uint16") as raster:
        raster.write(np.uint16([[[0, 1250]]]))
        raster.scales = (0.01,)
    np.testing.assert_allclose(read_depth(path), [[np.nan, 12.5]])
    np.testing.assert_allclose(read_depth(path, 1000), [[np.nan, 1.25]])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("image,x,y,heading\na,1,5,52,25,90", "line 2: it has more cells"),
        ("image,x,y,heading (rad)\na,1,52,1.57", "in degrees and metres"),
        ("image,x,y,heading,z (ft)\na,1,52,90,70", "in degrees and metres"),
    ],
)
def test_poses_that_would_be_misread(tmp_path, text, words):
    (tmp_path / "poses.csv").write_text(text)
    with pytest.raises(InputError, match=words):
        read_poses(tmp_path / "poses.csv")


def test_a_gps_track_a_national_grid_and_a_cropped_map(frame):
    Path("poses.csv").write_text("image,lon,lat,heading,z\nphoto.png,0.1,52.2,90,21.5\n")
    np.save("cropped.npy", np.load("depth.npy")[20:])
    result = road.measure("photo.png", ".", depth="cropped.npy", pose="poses.csv", crs=27700)
    (station,) = shapely.from_wkb(pyogrio.raw.read("objects.gpkg", layer="cameras")[2])
    expected = pyproj.Transformer.from_crs(4326, 27700, always_xy=True).transform(0.1, 52.2)
    assert (station.x, station.y) == pytest.approx(expected, abs=0.01)
    assert "longitude and latitude" in result.notes[0]
    assert any("cropped.npy is 400 × 280" in note for note in result.notes)
    # The camera's height is known, whatever the cloud makes of it.
    (heights,) = pyogrio.raw.read("objects.gpkg", layer="objects", columns=["road_z_m"])[3]
    assert set(heights) == {20}
    assert find_photos([Path()], Path()) == {"photo": Path("photo.png")}


def test_a_name_that_is_not_utf_8(frame):
    name = os.fsdecode(b"caf\xe9")
    try:
        copies("photo.png", f"drive/{name}.png", "drive/b.png")
    except OSError, UnicodeError:
        pytest.skip("this file system takes only Unicode names")
    copies("depth.npy", f"maps/{name}.npy", "maps/b.npy")
    poses = dict.fromkeys((f"{name}.png", "b"), road.Pose(0, 52, 0))
    result = road.measure("drive", "out", camera="camera.json", depth="maps", pose=poses)
    assert [photo.name for photo in result.photos] == ["b", "caf\ufffd"]
    assert pyogrio.read_info(result.geopackage, layer="cameras")["features"] == 2


def test_evaluate_scores_neither_itself_nor_another_run(tmp_path):
    (out := tmp_path / "out/a").mkdir(parents=True)
    write_bands(out / "depth.tif", np.ones((3, 2, 2), np.float32), files.BANDS)
    with pytest.raises(InputError, match="its own reference"):
        road.evaluate(out.parent, out.parent)
    shutil.copy(out / "depth.tif", out.parent)
    np.save(tmp_path / "photo.npy", np.ones((2, 2)))
    with pytest.raises(InputError, match="more than one run"):
        road.evaluate(out.parent, tmp_path / "photo.npy")
    with pytest.raises(InputError, match="give its map itself"):
        road.evaluate(out, tmp_path)


def test_a_pose_finds_its_photo_however_accents_are_stored():
    job, pose = Job("cafe\u0301", Path("cafe\u0301.jpg"), None, (), None, ()), Pose(1, 2, 3)
    assert match_poses({"Caf\u00e9.jpg": pose}, [job]) == {job.name: pose}
