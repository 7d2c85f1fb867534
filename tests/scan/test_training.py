"""Simulated rooms, examples, folds, and `scan train`."""

import json
from pathlib import Path

import depth_scans as room
import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from typer.testing import CliRunner

from terrasigma import InputError, scan
from terrasigma.cli import app
from terrasigma.scan import teaching
from terrasigma.scan.evidence import Evidence, is_occupied
from terrasigma.scan.examples import Examples, examples_of
from terrasigma.scan.losses import completion_loss
from terrasigma.scan.network import generate, new_member
from terrasigma.scan.volume import UNSEEN
from terrasigma.simulate.interiors import film, furnished_room

TINY = Path(__file__).parent / "stored" / "format-2.tsm"


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr("terrasigma.scan.training.CHUNK", (6, 6, 4))


def test_a_simulated_room_is_furnished_and_its_camera_is_noisy():
    furnished = furnished_room(np.random.default_rng(3))
    exact, noisy = (film(furnished, np.random.default_rng(1), 12, 48, noise) for noise in (0, 1))
    true, measured = (np.array([own.depth(k) for k in range(12)]) for own in (exact, noisy))
    local = (true[..., None] * exact.camera.rays).reshape(12, -1, 3)
    x, y, z = (local @ exact.poses[:, :3, :3].mT + exact.poses[:, None, :3, 3]).reshape(-1, 3).T
    is_inside = (abs(x) < furnished.length / 2 - 0.2) & (abs(y) < furnished.width / 2 - 0.2)
    assert z.min() > -1e-5
    assert np.mean(z < 1e-5) > 0.05
    assert np.mean(is_inside & (z > 0.1) & (z < 2)) > 0.1
    assert 0.01 < np.mean(measured == 0) < 0.6
    errors, depths = np.abs(measured - true)[measured > 0], true[measured > 0]
    near, far = errors[depths < np.median(depths)], errors[depths > np.median(depths)]
    assert 0.001 < near.mean() < far.mean() < 0.06
    assert 0 < KDTree(exact.poses[:, :3, 3]).query(noisy.poses[:, :3, 3])[0].max() < 0.04


def two_rooms():
    random = np.random.default_rng(0)
    return [
        examples_of(room.frames(), np.eye(3), k, 0.04, random, shape=(6, 6, 4)) for k in range(2)
    ]


def test_an_input_is_a_part_of_its_target():
    parts = two_rooms()
    both = Examples.joined(parts)
    np.testing.assert_array_equal(
        both.blocks[both.chunks[both.rooms == 1]], parts[1].blocks[parts[1].chunks]
    )
    given, fuller = torch.from_numpy(both.blocks[both.chunks]).unbind(1)
    assert (fuller[given != UNSEEN] != UNSEEN).all()
    assert is_occupied(fuller)[is_occupied(given)].float().mean() > 0.95
    assert 0.1 < is_occupied(given).sum() / is_occupied(fuller).sum() < 0.9


def test_a_member_learns_level_by_level(monkeypatch):
    teacher, levels = teaching.Teacher(two_rooms()[0], torch.device("cpu"), 1), []
    rows, member = np.arange(len(teacher.examples)), new_member(0, 12)

    def loss():
        given, fuller = teacher.chunks(rows)
        return completion_loss(generate([member], seen := Evidence(given)), seen, fuller).item()

    def counted(found, *others):
        levels.append(len(found := list(found)))
        return completion_loss(found, *others)

    before = loss()
    monkeypatch.setattr(teaching, "completion_loss", counted)
    teacher.teach(member, rows, 50, seed=0)
    assert levels == [1, 1, 2, 2, *[3] * 46]
    assert loss() < 0.75 * before


def test_the_command_splits_by_room_and_distils(tmp_path, monkeypatch):
    folders = [
        room.save(tmp_path / name, room.frames(step))
        for name, step in (("a", 40), ("b", 45), ("c", 60))
    ]
    taught, teach = [], teaching.Teacher.teach

    def watched(self, member, chosen, *others, **options):
        taught.append(self.examples.rooms[chosen].tolist())
        return teach(self, member, chosen, *others, **options)

    monkeypatch.setattr(teaching.Teacher, "teach", watched)
    options = "--simulated", 0, "--steps", 2, "--distil", 6, "--from", TINY, "--device", "cpu"
    arguments = ["scan", "train", *folders[:2], "-o", tmp_path / "m.tsm", *options, "--json"]
    run = CliRunner().invoke(app, [*map(str, [*arguments, "--hold-out", folders[2]])])
    result = json.loads(run.stdout)
    assert (result["scans"], result["held_out"]) == ({"a": 0, "b": 1}, ["c"])
    assert [set(rooms) for rooms in taught] == [{1}, {0}]
    assert sum(map(len, taught)) == result["chunks"] == 6 < result["all_chunks"]
    assert scan.load_model(tmp_path / "m.tsm").calibration != scan.load_model(TINY).calibration
    assert {path.name for path in tmp_path.iterdir()} == {"a", "b", "c", "m.tsm"}

    notes = scan.evaluate(folders[2], model=tmp_path / "m.tsm", reading=scan.Reading(every=2)).notes
    assert notes == ("the model learnt from a scan named c, which flatters it",)
    settings = {"start_from": tmp_path / "m.tsm", "simulated": 0, "steps": 1, "device": "cpu"}
    again = scan.train(folders[1:], tmp_path / "n.tsm", hold_out=folders[:1], **settings)
    assert again.notes[-1].startswith("a scan named a trained the --from model")


def test_a_stopped_run_goes_on_to_the_same_model(tmp_path):
    rooms = [room.frames(90), room.frames(120)]
    options = {"start_from": TINY, "simulated": 0, "steps": 2, "device": "cpu"}
    stages = []

    def stop(stage, done, total):
        if stage == "Member 2 of 2":
            raise KeyboardInterrupt

    scan.train(rooms, tmp_path / "whole.tsm", **options)
    with pytest.raises(KeyboardInterrupt):
        scan.train(rooms, tmp_path / "m.tsm", progress=stop, **options)
    scan.train(
        rooms, tmp_path / "m.tsm", progress=lambda stage, *_: stages.append(stage), **options
    )
    assert "Member 1 of 2" not in stages
    assert (tmp_path / "m.tsm").read_bytes() == (tmp_path / "whole.tsm").read_bytes()


def test_training_from_nothing_on_simulated_rooms(tmp_path, monkeypatch):
    def brief(furnished, random, width):
        return film(furnished, random, 6, 48)

    monkeypatch.setattr("terrasigma.scan.examples.film", brief)
    options = {"simulated": 2, "members": 2, "steps": 1, "shared_steps": 2, "device": "cpu"}
    result = scan.train([], tmp_path / "m.tsm", **options)
    first, second = (m.entry.weight for m in scan.load_model(result.model).members)
    assert 0 < (first - second).abs().max() < 0.02
    assert any("calibrated" in note for note in result.notes)


def test_training_that_would_leak_or_learn_nothing_is_refused(tmp_path):
    frames = room.frames(90)
    for sources, options, message in (
        ([frames], {"hold_out": [frames]}, "given twice"),
        ([frames], {"simulated": 0}, "two rooms or more"),
        ([frames.pick(slice(1))], {}, "one frame"),
        ([room.points(frames)], {}, "no folder of depth frames"),
        ([frames], {"members": 1}, "--members"),
    ):
        with pytest.raises(InputError, match=message):
            scan.train(sources, tmp_path / "m.tsm", **options)
