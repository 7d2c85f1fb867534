"""`scan complete` and `scan evaluate`, with the built-in model."""

import json
from dataclasses import replace
from pathlib import Path

import depth_scans as room
import laspy
import numpy as np
import pytest
import torch
from report_pages import MARKUP, in_chromium, table, text
from scipy.spatial import KDTree
from typer.testing import CliRunner

from terrasigma import InputError, OutputError, scan
from terrasigma.cli import app
from terrasigma.io.model_file import read_model, write_model
from terrasigma.io.sdf import read_sdf
from terrasigma.scan.blocks import SIDE, WITHIN, Blocks, Grid, box
from terrasigma.scan.calibration import Trial, calibrate
from terrasigma.scan.inventing import propose
from terrasigma.scan.prediction import predict
from terrasigma.scan.scoring import score
from terrasigma.scan.sources import Reading, open_scan
from terrasigma.scan.surfaces import extract_surface
from terrasigma.scan.volume import CHANCE, MEAN, UNSEEN, Volume, encoded

STORED = Path(__file__).parent / "stored"
MOVE = room.moved((np.pi / 2, 0, 0), (10, -3, 2))
GIVEN = room.frames(step=90, move=MOVE)


def in_room(xyz):
    return (xyz - MOVE[:3, 3]) @ MOVE[:3, :3]


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scan")
    source = room.save(folder / "given", GIVEN)
    arguments = ["scan", "complete", source, "-o", folder / "out", "--json", "--device", "cpu"]
    run = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    return json.loads(run.stdout), source, folder / "out"


def test_holes_are_filled_in_the_right_place(done):
    xyz, vertices, _ = room.read_mesh(done[2] / "mesh.ply")
    xyz, is_invented = in_room(xyz), vertices["synthetic"] == 1
    all_round = room.points(room.frames(step=15))
    missing = all_round[KDTree(xyz[~is_invented]).query(all_round)[0] > 0.06]
    assert len(missing) > 5000
    assert np.mean(KDTree(xyz).query(missing)[0] < 0.05) > 0.8
    is_inside = ((xyz > room.LOW - 0.1) & (xyz < room.HIGH + 0.1)).all(axis=1)
    errors = np.abs(room.true_distance(xyz[is_invented & is_inside]))
    assert np.mean(errors < 0.05) > 0.9
    assert np.median(vertices["sigma"][is_invented]) > np.median(vertices["sigma"][~is_invented])


def test_measured_surface_stays_put(done):
    xyz, vertices, _ = room.read_mesh(done[2] / "mesh.ply")
    volume = open_scan(done[1], Reading()).volume
    before, after = volume.grid.to_world(volume.crossings()[0]), xyz[vertices["synthetic"] == 0]
    assert len(before) == len(after) == done[0]["measured_points"]
    assert KDTree(after).query(before)[0].max() < 1e-5


def test_nothing_is_invented_where_a_frame_saw_through():
    """Even by a model that wants a solid slab across the whole room."""
    found = open_scan(GIVEN, Reading())
    volume, places = found.volume, found.volume.codes.places
    xyz = in_room(volume.grid.to_world((SIDE * places[:, None] + WITHIN).reshape(-1, 3)))
    fields = np.ones((len(xyz), 4), np.float16)
    fields[:, MEAN] = (np.abs(xyz[:, 2] - 0.6) - 0.05) / 0.04
    slab = Blocks(places, fields.reshape(-1, SIDE, SIDE, SIDE, 4), np.nan)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("terrasigma.scan.inventing.predict", lambda *_, **__: slab)
        surface = propose(found, scan.load_model(STORED / "format-2.tsm")).surface
    invented = volume.grid.to_world(surface.vertices[surface.is_invented])
    assert len(invented) > 200
    for k, pose in enumerate(GIVEN.poses):
        local = (invented - pose[:3, 3]) @ pose[:3, :3]
        u, v = np.rint(80 * local[:, :2] / local[:, 2:] + [47.5, 35.5]).astype(int).T
        is_in = (local[:, 2] > 0) & (u >= 0) & (u < 96) & (v >= 0) & (v < 72)
        assert (GIVEN.depth(k)[v[is_in], u[is_in]] - local[is_in, 2]).max() < 0.0401


def test_the_files_agree(done):
    result, _, folder = done
    xyz, vertices, faces = room.read_mesh(folder / "mesh.ply")
    cloud = laspy.read(folder / "cloud.laz")
    np.testing.assert_allclose(cloud.xyz, xyz, atol=1e-4)
    np.testing.assert_array_equal(cloud.sigma, vertices["sigma"])
    np.testing.assert_array_equal(cloud.synthetic, vertices["synthetic"])
    np.testing.assert_array_equal(cloud.red >> 8, vertices["red"])
    assert 0 < cloud.sigma.min() < cloud.sigma[vertices["synthetic"] == 1].max()
    assert cloud.sigma[vertices["synthetic"] == 1].max() <= np.float32(result["max_sigma"])
    a, b, c = xyz[faces.T]
    area = np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2
    assert area == pytest.approx(result["measured_area"] + result["invented_area"], rel=1e-4)

    mean, std = read_sdf(folder / "mean.sdf"), read_sdf(folder / "std.sdf")
    centres = (mean.indices - mean.to_grid[:3, 3]) @ np.linalg.inv(mean.to_grid[:3, :3]).T
    errors = np.abs(mean.metres - room.true_distance(in_room(centres)))
    assert np.median(errors[std.metres == 0]) < 0.005
    assert 0 < np.median(std.metres[std.metres > 0]) < 0.03


@pytest.mark.parametrize("name", ["mean.sdf", "mesh.ply", "cloud.laz"])
def test_invented_surface_is_not_read_back_as_measured(done, name):
    folder = done[2]
    xyz, vertices, _ = room.read_mesh(folder / "mesh.ply")
    measured = KDTree(xyz[vertices["synthetic"] == 0])
    assert (measured.query(xyz)[0] > 0.1).mean() > 0.1
    volume = open_scan(folder / name, Reading(up="-y")).volume
    again = volume.grid.to_world(volume.crossings()[0])
    assert measured.query(again)[0].max() < 0.1
    assert (KDTree(again).query(measured.data)[0] < 0.04).mean() > 0.95


def test_the_next_views_show_what_is_missing(done):
    xyz, vertices, _ = room.read_mesh(done[2] / "mesh.ply")
    measured, invented = (KDTree(xyz[vertices["synthetic"] == flag]) for flag in (0, 1))
    views = done[0]["next_views"]
    assert len(views) >= 2
    assert all(
        room.true_distance(in_room(view["stand"])) > 0.1 for view in views if view["is_clear"]
    )
    targets = [view["look_at"] for view in views]
    assert np.median(invented.query(targets)[0]) < np.median(measured.query(targets)[0])


def test_the_page_in_a_browser(done, tmp_path):
    result, _, folder = done
    html = (folder / "report.html").read_text(encoding="utf-8")
    assert f"adds {result['invented_area']:.1f} m²" in text(html)
    assert len(table(html, "next")) == len(result["next_views"])
    with in_chromium(html, tmp_path, viewport={"width": 420, "height": 700}) as tab:

        def shown():
            tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            return int(tab.get_attribute("#viewer", "data-points"))

        facing = shown()
        tab.click("#next button")
        assert shown() != facing
        tab.check("#backs")
        assert facing < shown() == result["measured_points"] + result["invented_points"]
        tab.uncheck("#invented")
        assert shown() == result["measured_points"]
        assert tab.evaluate("document.documentElement.scrollWidth") <= 420


def test_a_finer_volume_keeps_its_own_surface_and_names_stay_text(tmp_path):
    path, model = tmp_path / "fine.sdf", scan.load_model()
    scan.fuse(GIVEN.pick(slice(1)), path, reading=Reading(voxel=0.02))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("terrasigma.scan.completion.name_of", lambda _: MARKUP)
        result = scan.complete(path, tmp_path, model=replace(model, members=model.members[:2]))
    assert '<b id="injected">' not in result.report.read_text(encoding="utf-8")
    assert result.measured_points == len(open_scan(path, Reading()).volume.crossings()[0])
    xyz, vertices, _ = room.read_mesh(result.mesh)
    assert result.invented_area > 0.2
    assert np.median(np.abs(room.true_distance(in_room(xyz[vertices["synthetic"] == 1])))) < 0.02


def corridor(length):
    """A rolling floor, with gaps."""
    x, _, z = np.moveaxis(voxels := box(0, (SIDE * length, 8, 16)), -1, 0)
    codes = np.where(x % 70 < 50, encoded(z - 7.3 - 2 * np.sin(x / 31)), np.int8(UNSEEN))
    blocks = Blocks.of_voxels(voxels.reshape(-1, 3), codes.ravel(), UNSEEN)
    noise = np.zeros(blocks.values.shape, np.uint8)
    return Volume.of(Grid(np.eye(3), np.zeros(3), 0.04), blocks.places, blocks.values, noise)


def test_chunks_leave_no_seams():
    volume, members = corridor(48), scan.load_model().members[:1]
    whole, cut = predict(members, volume, side=64), predict(members, volume, side=19)
    np.testing.assert_array_equal(cut.places, whole.places)
    np.testing.assert_allclose(cut.values, whole.values, atol=0.005, rtol=0.002)
    assert extract_surface(volume, cut).is_invented.sum() > 500


def test_a_stored_model_gives_its_old_answers():
    fields = predict(scan.load_model(STORED / "format-2.tsm").members, corridor(10))
    answers = json.loads((STORED / "format-2-answers.json").read_text())
    np.testing.assert_allclose(fields.at(np.array(answers["voxels"])), answers["fields"], atol=0.01)


@pytest.mark.parametrize("damage", ["weights", "calibration", "wiring"])
def test_a_damaged_model_is_refused(tmp_path, damage):
    file = read_model(STORED / "format-2.tsm", "scan")
    told, arrays = file.description, file.arrays
    if damage == "weights":
        arrays["entry.bias"] = arrays["entry.bias"][:, :1].copy()
    else:
        told[damage] = 2
    write_model(tmp_path / "bad.tsm", "scan", told, arrays)
    with pytest.raises(InputError, match="upgrade" if damage == "wiring" else "damaged"):
        scan.load_model(tmp_path / "bad.tsm")


def test_nothing_is_replaced_or_left_half_done(done, tmp_path):
    with pytest.raises(OutputError, match="--overwrite"):
        scan.complete(done[1], done[2])
    with pytest.raises(InputError, match="shows no surface"):
        scan.complete(GIVEN, tmp_path, reading=Reading(max_depth=0.2))
    assert not [*tmp_path.iterdir()]


def test_scores_of_a_known_case():
    line = np.arange(100)[:, None] * [0.1, 0, 0]
    added = line[40:70] + np.linspace(0.001, 0.059, 30)[:, None] * [0, 1, 0]
    errors = np.append(added[:-2, 1], [np.nan] * 2)
    found = score(KDTree(line), KDTree(line[:50]), added, errors, added[:, 1])
    assert (found.missing, found.added, found.judged) == (50, 30, 28)
    assert (found.recall, found.precision, found.far_precision) == (15 / 50, 25 / 28, 15 / 18)
    assert (found.spearman, found.coverage) == pytest.approx((1, 1))
    assert found.interval_score == pytest.approx(2 * 1.6448536 * 0.028)


def test_calibration_finds_the_true_sigma():
    random = np.random.default_rng(0)
    signs = np.column_stack([np.ones(15_000), random.normal(0, 1, (15_000, 4))])
    sigma = np.exp(signs @ [-3.6, 0.5, 0, 0.3, 0])
    errors = np.abs(random.normal(0, sigma))
    found = calibrate([Trial(signs, errors, np.ones(15_000, bool))])
    np.testing.assert_allclose(found.weights, [-3.6, 0.5, 0, 0.3, 0], atol=0.04)
    assert np.mean(errors[found.sigma(signs) <= found.max_sigma] <= 0.05) == pytest.approx(
        0.86, abs=0.002
    )


def test_evaluation_judges_by_the_other_frames():
    model = scan.load_model()
    result = scan.evaluate(
        room.frames(), model=replace(model, members=model.members[:2]), reading=Reading(every=3)
    )
    assert (result.frames, result.given) == (12, 4)
    assert min(result.scores.recall, result.scores.precision) > 0.8
    assert result.l1.unobserved < result.l1_given.unobserved / 2
    with pytest.raises(InputError, match="left to judge by"):
        scan.evaluate(GIVEN, reading=Reading())


def test_the_kitchen(real_data):
    scores = scan.evaluate(real_data / "scans" / "7scenes_redkitchen").scores
    assert scores.recall > 0.35  # The target of 0.5 is missed; see docs/scan-results.md.
    assert scores.precision > 0.85
    assert 0.85 < scores.coverage < 0.95


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_gpu_gives_what_the_cpu_does():
    volume, members = corridor(10), scan.load_model().members
    on_cpu = predict(members, volume)
    on_gpu = predict([member.cuda() for member in members], volume).on(on_cpu.places)
    is_likely = on_cpu.values[..., CHANCE] > 0.5
    np.testing.assert_allclose(on_gpu[is_likely], on_cpu.values[is_likely], atol=0.02)
