"""Dutch lines with their vendor's classes, and one in Quebec with ours."""

import laspy
import numpy as np
import pytest

from terrasigma import classify, corridor
from terrasigma.report.corridor_facts import MISLABELLED, NO_RETURNS


@pytest.mark.parametrize(("name", "spans"), [("12an2-20", 2), ("12dn1-11", 3)])
def test_dutch_wires_lie_on_conductors(real_data, tmp_path, name, spans):
    tile = real_data / "lidar" / "train" / f"nl-ahn4-corridor-{name}.laz"
    found = corridor(tile, tmp_path / "out", units="m")
    assert found.counts.assigned_points > 0.98 * (laspy.read(tile).classification == 14).sum()
    assert found.rms < 0.1
    # Six twin phases and two shield wires.
    assert [span.conductors for span in found.spans] == [14] * spans


def test_gaps_cut_across_a_real_line_are_told_apart(real_data, tmp_path):
    las = laspy.read(real_data / "lidar" / "train" / "nl-ahn4-corridor-12an2-20.laz")
    codes, xy = np.array(las.classification), las.xyz[:, :2]
    middle = xy[codes == 14].mean(axis=0)
    along = (xy - middle) @ np.linalg.svd(xy[codes == 14] - middle, full_matrices=False)[2][0]
    las.classification = np.where((codes == 14) & (abs(along - 40) < 10), 1, codes)
    las[(codes != 14) | (abs(along + 40) > 10)].write(tmp_path / "cut.las")
    found = corridor(tmp_path / "cut.las", tmp_path / "out", units="m").findings
    assert sorted(f.kind for f in found) == [MISLABELLED] * 8 + [NO_RETURNS] * 8


def test_quebecs_spans_are_found_from_our_own_classes(real_data, tmp_path):
    tile = real_data / "lidar" / "validation" / "ca-quebec-corridor.laz"
    found = corridor(classify(tile, tmp_path / "ours.laz").output, tmp_path / "ours")
    # Two lines with three towers each, and both run on past the survey's edges.
    assert (len(found.towers), len(found.spans)) == (6, 8)
    whole = [span for span in found.spans if span.start_tower and span.end_tower]
    assert sorted(span.length for span in whole) == pytest.approx([412, 429, 593, 624], abs=5)
    assert [span.conductors for span in whole] == [6] * 4
