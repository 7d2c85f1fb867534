"""What `corridor` measures and finds, on a line whose truth is known in closed form."""

from dataclasses import astuple
from statistics import NormalDist

import numpy as np
import pytest
from planted_line import CONSTANT, SAG, SPAN, TOP, TREE_CLEARANCE, Line, wire_height
from scenes import CORNER, write_tile

from terrasigma import corridor
from terrasigma.lidar.deliveries import parcels
from terrasigma.report import corridor_facts as facts


@pytest.fixture
def line():
    return Line()


def run(line, folder, fields=None, **options):
    tile = line.write(folder / "line.laz", **fields or {})
    return corridor(tile, folder / "out", overwrite=True, **options)


def add(line, xyz, code):
    line.xyz = np.vstack([line.xyz, np.round(xyz, 3)])
    line.codes = np.append(line.codes, np.broadcast_to(code, len(xyz)))
    line.parts = np.append(line.parts, ["added"] * len(xyz))


def nearest(result, to):
    return min((c for c in result.clearances if c.to == to), key=lambda c: c.distance.value)


def added(result):
    """The findings other than the line's own two."""
    return [f for f in result.findings if f.span != 2 or f.conductor is None]


def test_towers_spans_and_conductors(line, tmp_path):
    found = run(line, tmp_path)
    places = np.array([[t.x, t.y, t.z] for t in found.towers]) - CORNER
    assert np.sort(places, axis=0) == pytest.approx(np.outer([0, 1, 2], [SPAN, 0, 0]), abs=0.2)
    assert [t.height for t in found.towers] == pytest.approx([TOP + 2] * 3, abs=0.1)
    assert [s.length for s in found.spans] == pytest.approx([SPAN] * 2, abs=0.3)
    assert [(s.conductors, s.bearing % 180) for s in found.spans] == [(3, 90)] * 2
    assert found.counts.assigned_points == (line.codes == 14).sum()
    assert found.rms == pytest.approx(0.02 * 2**0.5, rel=0.05)
    for wire in found.conductors:
        assert wire.is_whole
        assert wire.constant == pytest.approx(CONSTANT, rel=0.005)
        assert wire.sag.lower < SAG < wire.sag.upper < wire.sag.lower + 0.25
        assert wire.height.lower < CORNER[2] + TOP - SAG < wire.height.upper
        assert wire.height.upper - wire.height.lower < 0.05


def test_a_mislabelled_stretch_is_told_from_one_with_no_returns(line, tmp_path):
    found = {f.kind: f for f in run(line, tmp_path).findings}
    assert {kind: f.action for kind, f in found.items()} == {
        facts.MISLABELLED: facts.REWORK,
        facts.NO_RETURNS: facts.REFLIGHT,
    }
    wrong, lost = found[facts.MISLABELLED], found[facts.NO_RETURNS]
    assert wrong.finding.points == (line.parts == "wrong").sum()
    assert [wrong.end - wrong.start, lost.end - lost.start] == pytest.approx([12, 10], abs=0.5)
    assert [f.finding.y - CORNER[1] for f in (wrong, lost)] == pytest.approx([-4, 4], abs=0.1)


def test_one_wire_of_a_twin_may_be_mislabelled_alone(line, tmp_path):
    twin = line.xyz[(line.parts == "wire") & (abs(line.xyz[:, 1]) < 1)] + [0.1, 0.45, 0]
    is_wrong = abs(twin[:, 0] - 40) < 4
    add(line, twin, np.where(is_wrong, 1, 14))
    found = run(line, tmp_path)
    [fault] = added(found)
    assert (fault.kind, fault.finding.points) == (facts.MISLABELLED, is_wrong.sum())
    own = next(c for c in found.clearances if c.conductor == fault.conductor)
    assert own.wire[1] - CORNER[1] == pytest.approx(0.45, abs=0.02)


def test_a_false_pole(line, tmp_path):
    rng = np.random.default_rng(1)
    crown = rng.uniform((38, 12, 4), (42, 16, 10), (400, 3))
    add(line, crown, np.where(np.hypot(*(crown[:, :2] - [40, 14]).T) < 1, 15, 5))
    found = run(line, tmp_path)
    [fault] = added(found)
    assert (fault.kind, fault.finding.suggested, len(found.towers)) == (facts.FALSE_POLE, 5, 3)


@pytest.mark.parametrize(("part", "right"), [("wire", 14), ("tower", 15)])
def test_specks_are_a_finding_and_no_obstacle(line, tmp_path, part, right):
    is_own = (line.parts == part) & (abs(line.xyz[:, 0] - 40) < 50) & (line.xyz[:, 2] > 5)
    line.codes[specks := np.flatnonzero(is_own)[::25]] = 5
    found = run(line, tmp_path)
    assert {(f.kind, f.finding.suggested) for f in added(found)} == {(facts.SPECKLE, right)}
    assert 0.85 * len(specks) <= sum(f.finding.points for f in added(found)) <= len(specks)
    assert nearest(found, "vegetation").distance.value == pytest.approx(TREE_CLEARANCE, abs=0.1)


def test_noise_above_the_wires_is_a_finding_and_a_tall_tree_is_not(line, tmp_path):
    rng = np.random.default_rng(1)
    add(line, rng.uniform((20, -3, TOP + 1), (26, 3, TOP + 3), (40, 3)), 5)
    add(line, rng.uniform((100, 8, 0), (103, 11, TOP + 5), (2000, 3)), 5)
    found = run(line, tmp_path)
    [fault] = added(found)
    assert (fault.kind, fault.finding.points) == (facts.NOISE_ABOVE, 40)
    assert nearest(found, "vegetation").distance.value == pytest.approx(TREE_CLEARANCE, abs=0.1)
    assert any(c.probability > 0.95 and c.obstacle[1] > CORNER[1] + 7 for c in found.clearances)


def test_clearances_to_each_class(line, tmp_path):
    add(line, np.random.default_rng(1).uniform((220, -6, 7), (230, 6, 7), (1500, 3)), 6)
    found = run(line, tmp_path, limit="4,building=10")
    for to, truth, chance in [
        ("vegetation", TREE_CLEARANCE, 1),
        ("building", TOP - SAG - 7, 1),
        ("ground", TOP - SAG, 0),
    ]:
        assert nearest(found, to).distance.value == pytest.approx(truth, abs=0.06)
        assert nearest(found, to).probability == chance


@pytest.mark.parametrize("limit", [2.8, 3.0, 3.3])
def test_a_lone_points_chance_is_that_of_its_position(line, tmp_path, limit):
    add(line, [[225, 0, wire_height(225) - 3.0]], 6)
    found = nearest(run(line, tmp_path, limit=limit, position_error=0.2), "building")
    assert found.probability == pytest.approx(NormalDist(3, 0.2).cdf(limit), abs=0.07)


def test_a_doubtful_label_lowers_the_chance(line, tmp_path):
    add(line, [[225, 0, wire_height(225) - 3.0]], 6)
    fields = {"confidence": np.where(line.parts == "added", 0.6, 1)}
    found = nearest(run(line, tmp_path, fields, limit=4), "building")
    assert found.probability == pytest.approx(0.6, abs=0.01)


def test_unlabelled_towers_are_found_from_the_wires(line, tmp_path):
    line.codes[line.parts == "tower"] = 1
    found = run(line, tmp_path)
    [tower] = found.towers
    assert (tower.points, round(tower.x - CORNER[0])) == (0, SPAN)
    assert len(found.spans) == 2
    assert "towers are not labelled" in " ".join(found.notes)


@pytest.mark.parametrize("kept", [["wire"], ["wire", "tower"]])
def test_a_file_of_the_line_alone(line, tmp_path, kept):
    found = run(line, tmp_path, {"rows": np.isin(line.parts, kept)})
    assert (len(found.conductors), found.clearances) == (6, ())


@pytest.mark.parametrize("count", [1, 4, 300])
def test_wire_labels_that_make_no_wire(line, tmp_path, count):
    line.codes[line.codes == 14] = 1
    line.codes[np.flatnonzero(line.parts == "tree")[:count]] = 14
    found = run(line, tmp_path)
    assert (found.spans, found.clearances) == ((), ())
    assert f"{count} of {count} points labelled wire lie on no conductor" in found.notes[0]


def measures(result, unit=1.0):
    wires = [(c.points, *astuple(c.sag), *astuple(c.height)) for c in result.conductors]
    clearances = sorted((c.conductor, *astuple(c.distance)) for c in result.clearances)
    faults = [(f.finding.points, f.finding.x * unit, f.start, f.end) for f in result.findings]
    return np.concatenate([np.ravel(rows) for rows in (wires, clearances, faults)])


@pytest.mark.parametrize(("side", "buffer", "parcel"), [(50, 0, 8000), (25, 6, 10**7)])
def test_tiles_give_what_one_file_gives(line, tmp_path, monkeypatch, side, buffer, parcel):
    whole = run(line, tmp_path)
    monkeypatch.setattr(parcels, "PARCEL_POINTS", parcel)
    for place in np.unique(line.xyz[:, :2] // side, axis=0):
        offsets = line.xyz[:, :2] - place * side
        rows = ((offsets >= -buffer) & (offsets < side + buffer)).all(axis=1)
        line.write(tmp_path / "tiles" / "{:.0f}_{:.0f}.laz".format(*place), rows)
    tiled = corridor(tmp_path / "tiles", tmp_path / "tiled")
    assert tiled.counts == whole.counts
    assert measures(tiled) == pytest.approx(measures(whole), abs=0.002)


def test_feet_and_the_order_of_points_change_nothing(line, tmp_path):
    whole, foot = run(line, tmp_path), 1200 / 3937
    options = {"unit": foot, "crs": "EPSG:2263+6360", "scales": (0.0001,) * 3}
    other = run(line, tmp_path, {"rows": slice(None, None, -1), **options})
    assert measures(other, foot) == pytest.approx(measures(whole), abs=0.003)


def test_a_tile_with_no_wire_in_another_crs_is_no_trouble(line, tmp_path):
    line.write(tmp_path / "in" / "line.laz")
    write_tile(tmp_path / "in" / "far.laz", line.xyz[:500] + CORNER, crs=32618, classification=2)
    write_tile(tmp_path / "in" / "empty.laz", np.empty((0, 3)))
    assert len(corridor(tmp_path / "in", tmp_path / "out").conductors) == 6


def test_intervals_cover_the_truth_of_random_spans(tmp_path):
    """Many short lines in one file, each over a rough hedge whose true points are known."""
    rng, parts, truths = np.random.default_rng(0), [], []
    path = np.arange(0, SPAN, 0.02)
    path = np.c_[path, 0 * path, wire_height(path)]
    for k in range(150):
        wire = path[rng.choice(len(path), rng.integers(150, 600))]
        hedge = rng.uniform((60, -3, 10), (90, 3, 12), (rng.integers(200, 1500), 3))
        near = path[2900:4600, None] - hedge[hedge[:, 2] > 11.3]
        truths.append(np.sqrt(np.square(near).sum(axis=2).min()))
        xyz = np.vstack([wire, hedge]) + np.array([0, 100 * k, 0])
        xyz += rng.normal(0, rng.uniform(0.03, 0.08), xyz.shape)
        parts.append(np.c_[xyz, [14] * len(wire) + [5] * len(hedge)])
    rows = np.vstack(parts)
    tile = write_tile(tmp_path / "a.las", rows[:, :3] + CORNER, classification=np.uint8(rows[:, 3]))
    found = [c for c in corridor(tile, tmp_path / "out").clearances if c.is_nearest]
    own = [(c.distance, truths[round((c.wire[1] - CORNER[1]) / 100)]) for c in found]
    covered = [distance.lower <= truth <= distance.upper for distance, truth in own]
    assert len(covered) == 150
    assert 0.85 <= np.mean(covered) <= 0.96
