"""Calibration files, lenses against OpenCV, and what photos say of themselves."""

import json
from dataclasses import astuple, replace

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from terrasigma import InputError
from terrasigma.io.cameras import Camera, read_camera
from terrasigma.io.photos import read_depth, read_header, read_photo
from terrasigma.io.poses import Pose, read_poses
from terrasigma.road.lens import fit_lens

K = np.array([[500, 0, 310.5], [0, 510, 245.25], [0, 0, 1]])
D = (-0.25, 0.08, 0.002, -0.001, 0.01)
CAMERA = Camera(500, 510, 310.5, 245.25, 640, 480, D)
ROS = f"""image_width: 640
image_height: 480
camera_name: 0812
camera_matrix: {{rows: 3, cols: 3, data: {K.ravel().tolist()}}}
distortion_model: plumb_bob
distortion_coefficients: {{rows: 1, cols: 5, data: {list(D)}}}
projection_matrix: {{rows: 3, cols: 4, data: [400, 0, 300, 0, 0, 410, 240, 0, 0, 0, 1, 0]}}
"""
MESSAGE = f"height: 480\nwidth: 640\nD: {list(D)}\nK: {K.ravel().tolist()}\n---\n"
FLAT = {"fx": 500, "fy": 510, "cx": 310.5, "cy": 245.25, "width": 640, "height": 480}


def read(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "camera").write_text(text, encoding)
    return replace(read_camera(tmp_path / "camera", **options), source=CAMERA.source)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        ROS,
        MESSAGE,
        json.dumps(FLAT | {"distortion": D, "camera_height_m": None}),
        json.dumps(FLAT | dict(zip(("k1", "k2", "p1", "p2", "k3"), D, strict=True))),
        json.dumps({"Camera Matrix": K.T.tolist(), "distCoeffs": [D], "image_size": [640, 480]}),
    ],
)
def test_every_format_gives_the_same_camera(tmp_path, text, encoding):
    found = read(tmp_path, text, encoding)
    assert replace(found, distortion=found.distortion[:5]) == CAMERA


@pytest.mark.parametrize("name", ["camera.yml", "camera.json"])
def test_a_file_that_opencv_wrote(tmp_path, name):
    storage = cv2.FileStorage(str(tmp_path / name), cv2.FILE_STORAGE_WRITE)
    fields = {"image_width": 640, "image_height": 480, "camera_matrix": K}
    for key, value in (fields | {"distortion_coefficients": np.array([D])}).items():
        storage.write(key, value)
    storage.release()
    assert replace(read_camera(tmp_path / name), source=CAMERA.source) == CAMERA


def test_rectified_photos_take_the_projection(tmp_path):
    assert read(tmp_path, ROS, rectified=True) == Camera(400, 410, 300, 240, 640, 480)


def test_kitti_and_kalibr(tmp_path):
    row = "7.2e+02 0 6.0e+02 44.8 0 7.1e+02 1.7e+02 0.2 0 0 1 0.002"
    assert read(tmp_path, f"P0: 1 0 1 0 0 1 1 0 0 0 1 0\nP2: {row}\n") == Camera(720, 710, 600, 170)
    raw = f"calib_time: 09-Jan-2012 13:57:47\nS_rect_02: 1.242e+03 3.75e+02\nP_rect_02: {row}"
    assert read(tmp_path, raw) == Camera(720, 710, 600, 170, 1242, 375)
    kalibr = "cam0:\n  intrinsics: [5e2, 510, 1, 2]\n  distortion_model: equidistant\n"
    kalibr += "  distortion_coeffs: [0.1, 0, 0, 0]\n  resolution: [640, 480]\n"
    assert read(tmp_path, kalibr) == Camera(500, 510, 1, 2, 640, 480, (0.1, 0, 0, 0), True)


def test_the_real_samples(real_data):
    kitti = read_camera(real_data / "road/calib_samples/kitti_object_000001.txt")
    own = read_camera(real_data / "road/kitti_object_000001/camera.json")
    assert (kitti.fx, kitti.cx, kitti.cy) == (own.fx, own.cx, own.cy)
    ros = read_camera(real_data / "road/calib_samples/ros_camera_info.yaml")
    assert np.isfinite(fit_lens(ros, (480, 640)).rays((48, 64))).all()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no named fields"),
        ('{"a": 1, "b": 2}', "no fx"),
        ('{"fx": 500,\n "fy": ]', "line 2"),
        (json.dumps(FLAT | {"fx": "wide"}), "fx holds 'wide'"),
        (json.dumps(FLAT | {"fy": -1}), "above 0"),
        (json.dumps(FLAT | {"cx": float("nan")}), "finite"),
        (json.dumps(FLAT | {"camera_height_m": 165}), "in metres"),
        (json.dumps(FLAT | {"distortion": [0.1] * 14}), "more distortion terms"),
        (ROS.replace("plumb_bob", "omni"), "omni"),
        ("P2: 1 2 3", "12 numbers"),
    ],
)
def test_bad_calibrations_name_their_fault(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, text)


@pytest.mark.parametrize(
    "terms", [(), D, (0.5, -0.1, 0.001, 0.002, 0.01, 0.8, 0.02, 0.01, 0.003, 0.001, -0.002, 0.001)]
)
def test_opencv_projects_each_ray_back_to_its_pixel(terms):
    right, down = fit_lens(replace(CAMERA, distortion=terms), (480, 640)).rays((24, 32))
    rays = np.stack([right, down, np.ones_like(down)], 2).reshape(-1, 3).astype(float)
    pixels = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), K, np.array(terms or [0.0] * 4))[0]
    centres = np.stack(np.meshgrid(np.arange(32), np.arange(24)), 2) * 20 + 9.5
    np.testing.assert_allclose(pixels.reshape(24, 32, 2), centres, atol=0.05)


def test_a_fisheye_against_opencv():
    terms = (-0.04, 0.01, -0.003, 0.001)
    rays = fit_lens(replace(CAMERA, distortion=terms, is_fisheye=True), (480, 640)).rays((24, 32))
    pixels = cv2.fisheye.distortPoints(np.stack(rays, 2).reshape(1, -1, 2), K, np.array(terms))
    centres = np.stack(np.meshgrid(np.arange(32), np.arange(24)), 2) * 20 + 9.5
    np.testing.assert_allclose(pixels.reshape(24, 32, 2), centres, atol=0.05)


def test_there_is_no_ray_where_the_lens_model_folds():
    right, _ = fit_lens(replace(CAMERA, distortion=(-0.5,)), (480, 640)).rays((48, 64))
    assert np.isnan(right[0, 0])
    assert np.isfinite(right[12:36, 16:48]).all()


def test_a_resized_photo_has_the_same_rays():
    half = fit_lens(CAMERA, (240, 320))
    np.testing.assert_allclose(
        half.rays((12, 16)), fit_lens(CAMERA, (480, 640)).rays((12, 16)), atol=1e-5
    )
    assert "scaled" in half.notes[0]


@pytest.mark.parametrize(
    ("changes", "shape", "words"),
    [
        ({}, (360, 640), "cropped or turned"),
        ({}, (640, 480), "cropped or turned"),
        ({"width": None, "height": None}, (240, 320), "--camera-size"),
        ({"fx": 4.2, "fy": 4.2}, (480, 640), "field of view of 178°"),
        ({"fy": 51}, (480, 640), "check both"),
    ],
)
def test_a_calibration_that_cannot_be_the_photos(changes, shape, words):
    with pytest.raises(InputError, match=words):
        fit_lens(replace(CAMERA, **changes), shape)


def test_an_unusual_field_of_view_is_named():
    assert not fit_lens(CAMERA, (480, 640)).notes
    assert (
        "12°, which is implausible"
        in fit_lens(replace(CAMERA, fx=3000, fy=3000), (480, 640)).notes[0]
    )


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_a_calibration_of_the_stored_pixels_turns_with_them(orientation):
    def upright(values):
        image = Image.fromarray(values)
        image.getexif()[ExifTags.Base.Orientation] = orientation
        return np.asarray(ImageOps.exif_transpose(image))

    stored = fit_lens(CAMERA, (480, 640)).rays((24, 32))
    right, down = fit_lens(CAMERA, (640, 480), orientation).rays((32, 24))
    np.testing.assert_allclose(abs(right), abs(upright(stored[1])), atol=1e-5)
    np.testing.assert_allclose(abs(down), abs(upright(stored[0])), atol=1e-5)
    assert (np.diff(right, axis=1) > 0).all()
    assert (np.diff(down, axis=0) > 0).all()


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_a_photo_is_read_upright(tmp_path, suffix):
    stored, exif = np.zeros((80, 120, 3), np.uint8), Image.Exif()
    stored[:, :20], exif[ExifTags.Base.Orientation] = 255, 6
    Image.fromarray(stored).save(path := tmp_path / f"turned{suffix}", exif=exif)
    pixels = np.asarray(read_photo(path))
    assert pixels.shape[:2] == read_header(path).shape == (120, 80)
    assert pixels[:15].min() > 200


def test_exif_gives_a_focal_length_and_a_pose(tmp_path):
    tag, gps, exif = ExifTags.Base, ExifTags.GPS, Image.Exif()

    def header():
        Image.new("RGB", (360, 240)).save(tmp_path / "a.jpg", exif=exif)
        return read_header(tmp_path / "a.jpg")

    assert (header().camera, header().pose) == (None, None)
    # A 24 mm lens on a sensor 18 mm across, whose 3,600 pixels have been scaled down.
    sensor = {tag.FocalLength: 24, tag.FocalPlaneXResolution: 2000, tag.FocalPlaneResolutionUnit: 3}
    exif[ExifTags.IFD.Exif] = sensor | {tag.ExifImageWidth: 3600, tag.ExifImageHeight: 2400}
    assert header().camera.fx == pytest.approx(480)
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {tag.FocalLengthIn35mmFilm: 28}
    place = {gps.GPSLatitude: (52, 12, 36), gps.GPSLatitudeRef: "N", gps.GPSLongitudeRef: "W"}
    exif[ExifTags.IFD.GPSInfo] = place | {gps.GPSLongitude: (1, 30, 0), gps.GPSImgDirection: 80}
    assert header().camera.fx == pytest.approx(280)
    assert astuple(header().pose) == pytest.approx((-1.5, 52.21, 80, None, 5, 10))


def test_depth_maps_in_each_form(tmp_path):
    metres = np.array([[0, 1.5], [20.25, 80]], np.float32)
    Image.fromarray((metres * 256).astype(np.uint16)).save(tmp_path / "kitti.png")
    Image.fromarray((metres * 100).astype(np.uint16)).save(tmp_path / "cm.png")
    Image.fromarray(metres).save(tmp_path / "float.tif")
    np.save(tmp_path / "batch.npy", metres[None])
    for name, steps in (
        ("kitti.png", None),
        ("cm.png", 100),
        ("float.tif", None),
        ("batch.npy", None),
    ):
        np.testing.assert_array_equal(
            read_depth(tmp_path / name, steps), [[np.nan, 1.5], [20.25, 80]]
        )
    Image.new("L", (9, 9)).save(tmp_path / "preview.png")
    np.save(tmp_path / "pickle.npy", np.array([{}]))
    for name, words in (("preview.png", "8-bit"), ("pickle.npy", "array of numbers")):
        with pytest.raises(InputError, match=words):
            read_depth(tmp_path / name)


def test_tables_of_poses(tmp_path):
    def poses(text):
        (tmp_path / "poses.csv").write_text(text, "utf-8-sig")
        return read_poses(tmp_path / "poses.csv")

    expected = {"a.jpg": Pose(1.5, 2, 90, None, 0.25)}
    assert poses("image,x,y,heading,z,sigma_m\na.jpg,1.5,2,90,,0.25\n") == expected
    assert (
        poses("Run 4\n\nNorthing;Easting (m);Photo;Heading;Sigma m\n2;1,5;a.jpg;90;0,25\n;;\n")
        == expected
    )
    for rows, words in (
        ("a,1,2", "line 2: heading is empty"),
        ("a,1,2,N", "'N'"),
        ("a,1,2,3\na,1,2,3", "already"),
    ):
        with pytest.raises(InputError, match=words):
            poses(f"image,x,y,heading\n{rows}")
