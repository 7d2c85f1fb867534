"""Fusion against a room whose distances are known exactly."""

import struct
from pathlib import Path

import depth_scans as room
import laspy
import numpy as np
import pyproj
import pytest
from scipy.spatial import KDTree

from terrasigma import InputError, OutputError, scan
from terrasigma.scan.blocks import SIDE, WITHIN, Blocks
from terrasigma.scan.sources import Reading, open_scan
from terrasigma.scan.surfaces import extract_surface
from terrasigma.scan.volume import FREE, UNSEEN, distances

STORED = Path(__file__).parent / "stored"
FRAMES = room.frames()
POINTS = room.points(FRAMES)


def surface(volume):
    points, normals = volume.crossings()
    return volume.grid.to_world(points), normals @ volume.grid.axes


def codes_at(volume, xyz):
    return volume.codes.at(np.rint(volume.grid.to_voxels(np.array(xyz))).astype(int))


def check_surface(xyz, normals, near=0.005):
    assert np.quantile(np.abs(room.true_distance(xyz)), 0.9) < near
    assert np.mean(KDTree(xyz).query(POINTS)[0] < 0.05) > 0.97
    assert np.mean(room.true_distance(xyz + 0.03 * normals) > 0) > 0.95


@pytest.fixture(scope="module")
def volume():
    return open_scan(FRAMES, Reading()).volume


def test_distances_are_the_true_ones(volume):
    check_surface(*surface(volume))
    codes = volume.codes.values.ravel()
    xyz = volume.grid.to_world((SIDE * volume.codes.places[:, None] + WITHIN).reshape(-1, 3))
    truth, is_near = room.true_distance(xyz), (codes != FREE) & (codes != UNSEEN)
    assert np.median(np.abs(0.04 * distances(codes) - truth)[is_near]) < 0.004
    assert truth[codes == FREE].min() > -0.02


def test_it_knows_which_space_was_seen(volume):
    behind_ball = room.BALL + 0.42 * np.array([0.75, 0.5, -0.45])
    places = [[0.6, -0.5, 0.7], [0, 0, 2.0], behind_ball, [1.6, 0, 0.5]]
    assert codes_at(volume, places).tolist() == [FREE, UNSEEN, UNSEEN, UNSEEN]


def test_what_other_frames_see_through_is_removed():
    poses = np.array([room.pose(0, 10)] * 4)
    depths = np.array([room.depth(own) for own in poses])
    depths[0, 20:50, 30:60] = 0.8
    passer_by = scan.DepthFrames.from_arrays(depths, poses, room.CAMERA)
    for chosen, is_there in ((slice(1), True), (slice(4), False)):
        xyz, _ = surface(open_scan(passer_by.pick(chosen), Reading()).volume)
        assert (room.true_distance(xyz).max() > 0.3) == is_there


@pytest.mark.parametrize("turn", [(np.pi / 2, 0, 0), (0, np.pi, 0), (0.7, -1.9, 0.4)])
def test_any_up_axis_gives_the_same_surface(volume, turn):
    move = room.moved(turn, (500_000, 4_000_000, 30))
    found = open_scan(room.frames(move=move), Reading())
    np.testing.assert_allclose(found.axes[2], move[:3, 2], atol=0.01)
    xyz, normals = surface(found.volume)
    xyz = (xyz - move[:3, 3]) @ move[:3, :3]
    check_surface(xyz, normals @ move[:3, :3])
    assert len(xyz) == pytest.approx(len(surface(volume)[0]), rel=0.03)


def test_up_can_be_given():
    np.testing.assert_allclose(open_scan(FRAMES, Reading(up="-y")).axes[2], [0, -1, 0], atol=1e-3)
    with pytest.raises(InputError, match="--up takes"):
        Reading(up="0,0,0")


def test_the_mesh_has_no_seams_and_faces_the_open(volume):
    whole, cut = extract_surface(volume, side=64), extract_surface(volume, side=2)
    np.testing.assert_allclose(cut.vertices, whole.vertices, atol=1e-9)
    assert sorted(map(sorted, cut.faces.tolist())) == sorted(map(sorted, whole.faces.tolist()))
    normals, areas = cut.normals_and_areas()
    xyz = volume.grid.to_world(cut.vertices)
    check_surface(xyz[areas > 0], normals[areas > 0] @ volume.grid.axes)
    is_patch = (np.abs(xyz - [0.87, -0.4, 0]) < [0.24, 0.4, 0.03]).all(axis=1)
    assert areas[is_patch].sum() * 0.04**2 == pytest.approx(0.48 * 0.8, rel=0.02)


def test_blocks_hold_what_a_dense_array_does():
    random = np.random.default_rng(0)
    dense = random.integers(1, 9, (40, 40, 40)) * (random.random((40, 40, 40)) < 0.002)
    blocks = Blocks.of_voxels(np.argwhere(dense) - 21, dense[dense > 0], 0)
    np.testing.assert_array_equal(blocks.window(np.array([-21] * 3), np.array([40] * 3)), dense)
    voxels = random.integers(0, 40, (5000, 3))
    np.testing.assert_array_equal(blocks.at(voxels - 21), dense[*voxels.T])


@pytest.mark.parametrize("given", ["nothing", "normals", "viewpoint"])
def test_a_cloud_gives_the_same_surface(given):
    inward = [room.true_distance(POINTS + 1e-3 * step) for step in np.eye(3)]
    points = np.column_stack([POINTS, *inward]) if given == "normals" else POINTS
    strays = np.zeros((1, points.shape[1])) + 9000
    reading = Reading(viewpoints=[room.EYE] * (given == "viewpoint"))
    found = open_scan(np.vstack([points, strays]), reading)
    check_surface(*surface(found.volume), near=0.01)
    np.testing.assert_allclose(found.axes[2], [0, 0, 1], atol=0.02)
    is_free = codes_at(found.volume, [[0.6, -0.5, 0.7], [0, 0, 2.0]]) == FREE
    assert is_free.tolist() == [given == "viewpoint", False]
    assert bool(found.notes) == (given != "viewpoint")


def test_a_cloud_with_y_up():
    turn = room.moved((-np.pi / 2, 0, 0))[:3, :3]
    np.testing.assert_allclose(open_scan(POINTS @ turn.T, Reading()).axes[2], [0, 1, 0], atol=0.02)


def test_a_cloud_in_feet_keeps_its_frame(tmp_path):
    header = laspy.LasHeader(point_format=6)
    header.add_crs(pyproj.CRS("EPSG:2263"))
    header.offsets, header.scales = [987_000, 190_000, 0], [0.001] * 3
    cloud, foot = laspy.LasData(header), 1200 / 3937
    cloud.x, cloud.y, cloud.z = (POINTS / foot + header.offsets).T
    cloud.write(tmp_path / "room.las")
    reading = Reading(viewpoints=[room.EYE / foot + header.offsets])
    scan.fuse(tmp_path / "room.las", tmp_path / "room.tsdf", reading=reading)
    scan.fuse(tmp_path / "room.tsdf", tmp_path / "room.ply")
    assert open_scan(tmp_path / "room.tsdf", Reading()).volume.widening > 1
    xyz = (room.read_mesh(tmp_path / "room.ply")[0] - header.offsets) * foot
    assert np.quantile(np.abs(room.true_distance(xyz)), 0.9) < 0.01


@pytest.mark.parametrize("is_told", [True, False])
def test_a_cloud_with_units_and_no_crs(tmp_path, is_told):
    """GeoTIFF keys of a site's own grid, in feet; or nothing."""
    cloud, size = laspy.LasData(laspy.LasHeader(point_format=0)), 0.3048 if is_told else 1
    cloud.header.scales = [0.001] * 3
    if is_told:
        keys = struct.pack("<16H", 1, 1, 0, 3, 1024, 0, 1, 1, 3072, 0, 1, 32767, 3076, 0, 1, 9002)
        cloud.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", keys))
    cloud.x, cloud.y, cloud.z = POINTS[::3].T / size
    cloud.write(tmp_path / "room.las")
    notes = scan.fuse(tmp_path / "room.las", tmp_path / "room.sdf").notes
    xyz, _ = surface(open_scan(tmp_path / "room.sdf", Reading()).volume)
    assert np.quantile(np.abs(room.true_distance(xyz)), 0.9) < 0.01
    assert any("metres are assumed" in note for note in notes) != is_told
    assert any("is in metres and has no CRS" in note for note in notes) == is_told


def test_an_sdf_file_in_map_coordinates_stays_within_half_a_voxel(tmp_path):
    far = room.frames(90, room.moved((0, 0, 0.7), (500_000, 5_400_000, 30)))
    (note,) = scan.fuse(far, tmp_path / "far.sdf").notes
    assert "half a voxel" in note
    before, after = (open_scan(own, Reading()).volume for own in (far, tmp_path / "far.sdf"))
    moved = surface(after)[0].mean(axis=0) - surface(before)[0].mean(axis=0)
    assert np.abs(before.grid.axes @ moved).max() <= 0.02


def test_a_volume_keeps_the_up_that_it_was_given(tmp_path):
    scan.fuse(STORED / "format-1.tsdf", tmp_path / "room.tsdf", reading=Reading(up="-y"))
    found = open_scan(tmp_path / "room.tsdf", Reading())
    np.testing.assert_allclose(found.axes[2], [0, -1, 0], atol=1e-3)


def test_options_that_do_not_apply_are_named():
    notes = open_scan(STORED / "format-1.tsdf", Reading(viewpoints=[room.EYE], units="ft")).notes
    assert [note.split()[0] for note in notes] == ["--viewpoint", "--units"]


def test_an_sdf_file_of_sgnn(tmp_path):
    """Written here from the format's description, at 2 cm and with y up."""
    to_grid = np.array([[50, 0, 0, 70], [0, 0, 50, 5], [0, -50, 0, 60], [0, 0, 0, 1.0]])
    voxels = np.indices((140, 60, 120)).reshape(3, -1).T
    metres = room.true_distance((voxels - to_grid[:3, 3]) @ to_grid[:3, :3] / 2500)
    voxels, metres = voxels[abs(metres) < 0.06], metres[abs(metres) < 0.06]
    head = struct.pack("<3Qf16fQ", 140, 60, 120, 0.02, *to_grid.ravel(), len(voxels))
    data = head + voxels.astype("<u4").tobytes() + metres.astype("<f4").tobytes()
    (path := tmp_path / "room.sdf").write_bytes(data)
    for voxel in (None, 0.04):
        found = open_scan(path, Reading(voxel=voxel))
        assert found.volume.grid.voxel == (voxel or 0.02)
        np.testing.assert_allclose(found.axes[2], [0, 0, 1], atol=0.01)
        assert np.quantile(np.abs(room.true_distance(surface(found.volume)[0])), 0.9) < 0.004
    path.write_bytes(data[:-4])
    with pytest.raises(InputError, match="cut off"):
        open_scan(path, Reading())


def test_a_stored_volume_still_opens():
    xyz, _ = surface(open_scan(STORED / "format-1.tsdf", Reading()).volume)
    assert len(xyz) > 200
    assert np.median(np.abs(room.true_distance(xyz))) < 0.01


def test_written_volumes_read_back(volume, tmp_path):
    for name in ("room.tsdf", "room.sdf"):
        scan.fuse(FRAMES, tmp_path / name)
        again = open_scan(tmp_path / name, Reading()).volume
        assert KDTree(surface(again)[0]).query(surface(volume)[0])[0].max() < 1e-5
        assert (FREE in again.codes.values) == (name == "room.tsdf")
    with pytest.raises(OutputError, match="already exists"):
        scan.fuse(FRAMES, tmp_path / "room.sdf")
    with pytest.raises(OutputError, match="also an input"):
        scan.fuse(tmp_path / "room.tsdf", tmp_path / "room.tsdf", overwrite=True)
    (tmp_path / "cut.tsdf").write_bytes((tmp_path / "room.tsdf").read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        open_scan(tmp_path / "cut.tsdf", Reading())


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (POINTS * 1000, {}, "too sparse"),
        (POINTS[:5], {}, "too few points"),
        (POINTS[:, :2], {}, "shape"),
        (POINTS, {"viewpoints": [[900, 0, 0]]}, "far from every point"),
        (FRAMES, {"max_depth": 0.3}, "shows no surface"),
        (FRAMES, {"voxel": 40}, "the voxel must be"),
    ],
)
def test_what_cannot_be_fused_is_refused(source, options, message):
    with pytest.raises(InputError, match=message):
        open_scan(source, Reading(**options))
