"""Wrong labels and lost returns must never make a line seem safer than it is."""

import numpy as np
import pytest
from planted_line import SPAN, TOP, wire_height
from scenes import CORNER, write_tile
from scipy.spatial import KDTree

from terrasigma import corridor
from terrasigma.report import corridor_facts as facts

PHASES, GONE = (-5, 0, 5), -1


class Scene:
    """Three spans to the east, over level ground."""

    def __init__(self, folder, seed=0, tower=15, n_spans=3, spacing=0.3):
        self.folder, self.rng = folder, np.random.default_rng(seed)
        end = n_spans * SPAN
        along = np.tile(np.arange(0.5, end, spacing), 3)
        along += self.rng.uniform(-0.3, 0.3, len(along)) * spacing
        self.wires = np.c_[along, np.repeat(PHASES, len(along) // 3), wire_height(along)]
        self.codes = np.full(len(along), 14)
        self.parts = [(self.rng.uniform((-30, -25, 0), (end + 30, 25, 0), (60 * end, 3)), 2)]
        for x in range(0, end + 1, SPAN):
            self.parts += [
                (self.rng.uniform((x - 1, -1, 0), (x + 1, 1, TOP + 2), (500, 3)), tower),
                (self.rng.uniform((x, -5.3, TOP + 0.6), (x, 5.3, TOP + 0.9), (150, 3)), tower),
            ]

    def spoil(self, start, end, code, phases=PHASES):
        along, aside, _ = self.wires.T
        self.codes[(along > start) & (along < end) & np.isin(aside, phases)] = code

    def crown(self, centre, radius, code=5, count=400):
        """Its upper half, as seen from the air. Gives its true clearance."""
        rays = self.rng.normal(size=(count, 3))
        rays[:, 2] = abs(rays[:, 2])
        rays *= self.rng.uniform(0.75, 1, (count, 1)) / np.linalg.norm(rays, axis=1, keepdims=True)
        self.parts.append((xyz := centre + radius * rays, code))
        return KDTree(self.wires).query(xyz)[0].min()

    def run(self, confidence=None):
        wires = self.wires + self.rng.normal(0, 0.03, self.wires.shape)
        parts = [*self.parts, (wires[self.codes != GONE], self.codes[self.codes != GONE])]
        codes = np.concatenate([np.broadcast_to(code, len(xyz)) for xyz, code in parts])
        fields = {"confidence": confidence} if confidence else {}
        xyz = np.vstack([xyz for xyz, _ in parts]) + CORNER
        tile = write_tile(self.folder / "a.las", xyz, classification=np.uint8(codes), **fields)
        return corridor(tile, self.folder / "out")


def assert_seen(result, truth):
    worst = min(result.clearances, key=lambda c: c.distance.value)
    assert worst.distance.value == pytest.approx(truth, abs=0.3)
    assert worst.probability > 0.85


def kinds(result):
    return sorted(f.kind for f in result.findings)


@pytest.mark.parametrize("height", [-1, 2])
def test_a_crown_whose_trunk_is_hidden_is_no_haze(tmp_path, height):
    scene = Scene(tmp_path)
    truth = scene.crown((75, 10, wire_height(75) + height), 4)
    assert_seen(scene.run(), truth)


@pytest.mark.parametrize("confidence", [None, 0.55, 0.95])
@pytest.mark.parametrize("code", [14, 15])
def test_a_crown_labelled_as_the_line_is_in_the_way(tmp_path, code, confidence):
    scene = Scene(tmp_path)
    truth = scene.crown((75, 2.5, wire_height(75) - 4.5), 3, code)
    assert_seen(found := scene.run(confidence), truth)
    assert kinds(found) == [facts.SPECKLE if code == 14 else facts.FALSE_POLE]


def test_a_tip_labelled_wire_is_part_of_its_tree(tmp_path):
    scene, top = Scene(tmp_path), wire_height(75) - 4
    scene.crown((75, 0, top - 3), 3)
    scene.parts.append((np.array([[75, 0, top + 0.4], [75.1, 0, top + 0.8]]), 14))
    assert_seen(scene.run(), 3.2)


def test_an_unclassified_tree_beside_a_tower_is_not_the_tower(tmp_path):
    scene = Scene(tmp_path)
    truth = scene.crown((SPAN + 3, 5, TOP - 4.5), 2.5, code=1)
    assert_seen(scene.run(), truth)


@pytest.mark.parametrize(
    ("start", "end", "tower"),
    [(0, 14, 15), (0, 40, 15), (SPAN, SPAN + 100, 15), (SPAN - 30, SPAN + 30, 1), (190, 265, 15)],
)
def test_a_long_gap_in_every_phase_is_found_and_bridged(tmp_path, start, end, tower):
    scene = Scene(tmp_path, tower=tower)
    scene.spoil(start, end, GONE)
    where = 0.75 * start + 0.25 * end
    truth = scene.crown((where, 5, wire_height(where) - 5), 2.5)
    found = scene.run()
    assert len(found.conductors) == 9
    assert kinds(found) == [facts.NO_RETURNS] * (6 if tower == 1 else 3)
    near = [c for c in found.clearances if c.to == "vegetation"]
    assert min(c.distance.value for c in near) == pytest.approx(truth, abs=0.3)


@pytest.mark.parametrize("tower", [15, 1])
@pytest.mark.parametrize("phases", [PHASES, (5,)])
@pytest.mark.parametrize(("code", "kind"), [(GONE, facts.NO_RETURNS), (5, facts.MISLABELLED)])
def test_a_wire_that_is_missing_for_a_whole_span(tmp_path, code, kind, phases, tower):
    scene = Scene(tmp_path, tower=tower)
    scene.spoil(SPAN, 2 * SPAN, code, phases)
    found = scene.run()
    assert [f.kind for f in found.findings if "no clearance" in f.finding.reason] == [kind] * len(
        phases
    )
    # The ends of a mislabelled wire are also specks on a tower.
    assert set(kinds(found)) <= {kind, facts.SPECKLE}
    assert "missing from a span" in " ".join(found.notes)


def test_false_wire_labels_in_a_wood_make_no_conductor(tmp_path):
    scene = Scene(tmp_path)
    scene.parts.append((scene.rng.uniform((0, 15, 10), (450, 35, 20), (1500, 3)), 14))
    found = scene.run()
    assert (len(found.conductors), len(found.towers)) == (9, 4)


def test_returns_at_random_give_under_one_reflight_a_kilometre(tmp_path):
    scene = Scene(tmp_path, n_spans=80, spacing=0.05)
    scene.codes[scene.rng.uniform(size=len(scene.codes)) > 0.1] = GONE
    assert len(scene.run().findings) < 80 * SPAN / 1000
