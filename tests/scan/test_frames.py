"""Folders of depth frames, as users have them."""

import json

import depth_scans as room
import numpy as np
import pytest
from commands import terrasigma
from PIL import Image
from scipy.spatial.transform import Rotation

from terrasigma import InputError
from terrasigma.io.depth_frames import DepthFrames, open_frames
from terrasigma.scan.sources import Reading, frames_of

FRAMES = room.frames(step=60)
ROWS = FRAMES.poses.reshape(-1, 16)


@pytest.fixture
def folder(tmp_path):
    return room.save(tmp_path / "scan", FRAMES)


def lines(rows, between=" "):
    return [between.join(map(str, row)) for row in rows.tolist()]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("\r\n".join(["# poses", *lines(ROWS, ", "), ""]), "utf-8-sig"),
        ("\n\n".join(lines(ROWS[:, :12], "\t")), "utf-16"),
        ("\n".join(lines(ROWS.reshape(-1, 4))), "ascii"),
    ],
)
def test_poses_in_other_forms(folder, text, encoding):
    (folder / "poses.txt").write_bytes(text.encode(encoding))
    np.testing.assert_allclose(open_frames(folder).poses, FRAMES.poses)


@pytest.mark.parametrize(
    "text",
    [
        '{"width": 96, "height": 72, "intrinsic_matrix": [80, 0, 0, 0, 80, 0, 47.5, 35.5, 1]}',
        '{"fx": 80, "fy": 80, "ppx": 47.5, "ppy": 35.5, "depth_scale": 0.001, "model": "brown"}',
        '{"fx": 80, "fy": 80, "cx": 47.5, "cy": 35.5, "resolution": "NFOV_UNBINNED"}',
    ],
    ids=["Open3D", "RealSense", "a mode's name"],
)
def test_cameras_as_other_programs_save_them(folder, text):
    (folder / "camera.json").write_text(text)
    found = open_frames(folder)
    assert found.camera == room.CAMERA
    np.testing.assert_allclose(found.depth(1), FRAMES.depth(1), atol=6e-4)


def test_images_are_in_counting_order(folder):
    for k, name in enumerate(["2.png", "9.png", "10.PNG", "11.png", "100.png", "101.png"]):
        (folder / "depth" / f"{k:06}.png").rename(folder / "depth" / name)
    (folder / "depth" / "._2.png").write_bytes(b"macOS")
    found = open_frames(folder)
    for k in range(6):
        np.testing.assert_allclose(found.depth(k), FRAMES.depth(k), atol=6e-4)


@pytest.mark.parametrize("lost", ["nan", "-inf", "0", "-1.#IND", "flown"])
def test_a_lost_pose_skips_its_frame_and_says_so(folder, lost):
    rows = lines(ROWS)
    flown = lines((room.moved((0, 0, 0), (7e4, 0, 0)) @ FRAMES.poses[2]).reshape(1, 16))[0]
    rows[2] = flown if lost == "flown" else " ".join([lost] * 16)
    (folder / "poses.txt").write_text("\n".join(rows))
    found = open_frames(folder)
    assert found.notes == ("1 of 6 frames have no usable pose and are skipped: 000002.png",)
    np.testing.assert_allclose(found.poses[2], FRAMES.poses[3])
    np.testing.assert_allclose(found.depth(2), FRAMES.depth(3), atol=6e-4)


def test_tums_layout_interpolates_poses(tmp_path):
    folder = room.save(tmp_path / "scan", FRAMES, scale=5000)
    for name in ("poses.txt", "camera.json"):
        (folder / name).unlink()
    times = 1305031102 + np.arange(6.0)
    listing = [f"{time:.6f} depth/{k:06}.png" for k, time in enumerate(times)]
    (folder / "depth.txt").write_text("\n".join(["# depth maps", *listing]))
    rows = [
        [times[k] + lag, *(room.EYE + lag), *Rotation.from_matrix(turned[:3, :3]).as_quat()]
        for k in (0, 1, 2, 4, 5)
        for lag in (-0.03, 0.09)
        for turned in [room.pose(60 * k + 100 * lag, 35)]
    ]
    np.savetxt(folder / "groundtruth.txt", rows, "%.7f", header="timestamp tx ty tz qx qy qz qw")
    with pytest.raises(InputError, match="--intrinsics"):
        open_frames(folder)
    found = open_frames(folder, (80, 80, 47.5, 35.5))
    assert found.numbers.tolist() == [0, 1, 2, 4, 5]
    np.testing.assert_allclose(found.poses, FRAMES.poses[found.numbers], atol=1e-4)
    np.testing.assert_allclose(found.depth(4), FRAMES.depth(5), atol=2e-4)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("poses.txt", "\n".join(lines(ROWS[:5])), "6 PNG images in depth/ and 5 poses"),
        ("poses.txt", "\n".join([*lines(ROWS[:2]), "1 2 three"]), "line 3: expected 16 numbers"),
        ("poses.txt", "\n".join(lines(FRAMES.poses.mT.reshape(-1, 16))), "row by row"),
        ("camera.json", '{"fx": 80}', "fx, fy, cx and cy"),
        ("camera.json", '{"fx": 0.8, "fy": 0.8, "cx": 0.5, "cy": 0.5}', "in its pixels"),
        (
            "camera.json",
            '{"fx": 80, "fy": 80, "cx": 9, "cy": 9, "width": 64, "height": 48}',
            "64 × 48",
        ),
        ("depth/000003.png", "no picture", "000003.png is damaged"),
        ("depth/000003.png", Image.new("RGB", (96, 72)), "no depth image"),
        ("depth/000003.png", Image.new("I;16", (48, 36)), "is not 96 × 72"),
    ],
)
def test_a_bad_file_is_named(folder, name, content, message):
    if isinstance(content, str):
        (folder / name).write_text(content)
    else:
        content.save(folder / name)
    with pytest.raises(InputError, match=message):
        open_frames(folder).depth(3)


@pytest.mark.parametrize("width", [16, 12, 4])
def test_one_nan_is_a_lost_pose(folder, width):
    rest = ROWS[1:, :12] if width == 12 else ROWS[1:].reshape(-1, width)
    (folder / "poses.txt").write_text("\n".join(["NaN", *lines(rest)]))
    found = open_frames(folder)
    assert found.numbers.tolist() == [1, 2, 3, 4, 5]
    np.testing.assert_allclose(found.poses, FRAMES.poses[1:])


def test_tum_files_on_different_clocks_are_named(folder):
    (folder / "poses.txt").unlink()
    (folder / "depth.txt").write_text("1305031102.2 depth/000000.png")
    (folder / "groundtruth.txt").write_text("1305031102200 0 0 0 0 0 0 1")
    with pytest.raises(InputError, match=r"groundtruth.txt has no pose at any time in depth.txt"):
        open_frames(folder)


OPENGL = np.diag([1, -1, -1, 1])


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (np.linalg.inv, "only when inverted;"),
        (lambda poses: poses @ OPENGL, "only with y up and z backward"),
        (lambda poses: np.linalg.inv(poses @ OPENGL), "inverted, and with y up"),
    ],
)
def test_poses_of_another_convention_are_refused(changed, message):
    close = room.frames(step=10)
    depths = [close.depth(k) for k in range(len(close))]
    assert frames_of(close, Reading()) is close
    with pytest.raises(InputError, match=message):
        frames_of(DepthFrames.from_arrays(depths, changed(close.poses), room.CAMERA), Reading())


def test_only_fuse_needs_no_extra(folder):
    without = "torch", "skimage"
    run = terrasigma("scan", "fuse", folder, "-o", folder / "a.tsdf", "--json", without=without)
    assert json.loads(run.stdout)["frames"] == 6
    run = terrasigma("scan", "complete", folder, "-o", folder / "out", without=without)
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert "the extra [scan]" in run.stderr
