"""A yard in tiles, with or without buffers, is reviewed and corrected as the whole yard is."""

import shutil
import sqlite3
from contextlib import closing

import laspy
import numpy as np
import pytest
from reviews import RefusedError, TiledYard, draw_sample
from scipy.spatial import KDTree

from terrasigma import apply
from terrasigma.lidar.reviewing import open_tiles, views
from terrasigma.lidar.reviewing.verdicts import VERDICTS, standing_verdicts

SHED, BUSH, WIRE = 1, 2, 3
# The shed lies in four tiles, and the bush in two.
CUTS = (14, 51)
LAYOUTS = pytest.mark.parametrize(
    "options", [{}, {"buffer": 6}, {"buffer": 6, "findings_only": True}], ids=str
)


def corrected(tiled, folder):
    """`apply`'s result, and each of the yard's points' code, on which all its copies agree."""
    result, codes = apply(tiled.audit.folder, folder), np.full(len(tiled.yard.xyz), -1)
    for name, rows in tiled.rows.items():
        written = np.array(laspy.read(folder / name).classification)
        assert ((codes[rows] == written) | (codes[rows] < 0)).all()
        codes[rows] = written
    return result, codes


@LAYOUTS
def test_views_are_those_of_the_whole_yard(yard, audit, serve, tmp_path, monkeypatch, options):
    monkeypatch.setattr(open_tiles, "OPEN_TILES", 2)
    tiled = TiledYard(yard, tmp_path / "tiled", CUTS, **options)
    row = KDTree(yard.xyz).query([50.5, 14.5, 5])[1]
    draw_sample(audit, [row])
    draw_sample(tiled.audit, [tiled.rows["1-1.laz"].searchsorted(row)], "1-1.laz")
    clients = serve(audit), serve(tiled.audit)
    asked = [{"rank": rank} for rank in (SHED, BUSH, WIRE)] + [{"mode": "sample", "number": 0}]
    for message in asked:
        seen = []
        for client in clients:
            client.call("sample/listing")
            view = client.view(**message)
            rows = yard.rows_of(view)
            names = {"intensity", "returns", "delivered", "suggested", "label_error"} & {*view}
            columns = {name: view[name][rows.argsort()].tolist() for name in names}
            seen.append((sorted(rows[: view["subject"]]), sorted(rows), columns))
        assert seen[0] == seen[1]
        assert len(view["backdrops"]) > 3


def test_thinning_keeps_the_nearest_on_both_sides_of_a_seam(yard, serve, tmp_path, monkeypatch):
    monkeypatch.setattr(views, "AROUND_FINDING", 300)
    view = serve(TiledYard(yard, tmp_path, CUTS, buffer=6).audit).view(rank=BUSH)
    x = yard.xyz[yard.rows_of(view)[200:], 0] - 51.5
    assert len(set(x)) == 300
    assert 0.4 < np.mean(x > 0) < 0.6
    # Half of an even draw would lie beyond 11 m.
    assert np.median(abs(x)) < 7


def test_tiles_of_another_frame_are_not_shown(yard, serve, tmp_path):
    tiled = TiledYard(yard, tmp_path, (30, 60), frames=[0] * 3 + [1] * 6)
    assert 29 < yard.xyz[yard.rows_of(serve(tiled.audit).view(rank=SHED)), 0].max() < 30


@LAYOUTS
def test_one_verdict_corrects_every_part_and_copy(yard, serve, tmp_path, options):
    tiled = TiledYard(yard, tmp_path, CUTS, **options)
    client = serve(tiled.audit)
    view = client.view(rank=SHED)
    x, y, _ = yard.xyz[(shown := yard.rows_of(view)[: view["subject"]])].T
    # Without buffers, this leaves nothing in one of the four tiles.
    kept = (x < 13) | (y < 12)
    client.judge(SHED, kept=kept)
    client.judge(WIRE, "dismissed")
    client.judge(BUSH, **{"class": "vegetation"})
    for served in (client, serve(tiled.audit)):
        listed = served.call("findings/listing", pinned=[SHED, BUSH, WIRE])
        assert listed["counts"] == {"open": 0, "confirmed": 2, "dismissed": 1, "unsure": 0}
        assert [f["standing"]["points"] for f in listed["findings"]] == [kept.sum(), 200, 100]

    result, codes = corrected(tiled, tmp_path / "out")
    expected, bush = yard.delivered.copy(), yard.rows["bush"]
    expected[shown[kept]] = 6
    expected[bush] = 3 + np.searchsorted([0.5, 2], yard.heights[bush])
    is_clear = abs(yard.heights[:, None] - [0.5, 2]).min(axis=1) > 0.01
    np.testing.assert_array_equal(codes[is_clear], expected[is_clear])
    assert result.changed - result.changed_copies == kept.sum() + 200
    assert (result.verdicts_applied, result.changed_copies > 0) == (2, "buffer" in options)


def test_one_undo_takes_back_all_of_a_verdict(yard, serve, tmp_path):
    tiled = TiledYard(yard, tmp_path, CUTS, buffer=6)
    client = serve(tiled.audit)
    client.judge(WIRE)
    client.judge(SHED, "dismissed")
    client.judge(SHED)
    client.call("findings/undo")
    assert client.statuses() == ["dismissed", "open", "confirmed"]
    serve(tiled.audit).call("findings/undo")
    assert serve(tiled.audit).statuses() == ["open", "open", "confirmed"]
    result, codes = corrected(tiled, tmp_path / "out")
    np.testing.assert_array_equal(np.flatnonzero(codes != yard.delivered), yard.rows["wire"])
    assert result.verdicts_applied == 1


def test_a_verdict_that_fails_half_way_leaves_nothing(yard, serve, tmp_path):
    audit = TiledYard(yard, tmp_path, CUTS).audit
    client = serve(audit)
    client.judge(BUSH)
    with closing(sqlite3.connect(audit.folder / VERDICTS)) as database:
        database.execute(
            "CREATE TRIGGER full AFTER INSERT ON verdicts WHEN new.id = 7 "
            "BEGIN SELECT raise(ABORT, 'the disk is full'); END"
        )
    with pytest.raises(RefusedError, match="cannot be written"):
        client.judge(SHED)
    assert client.statuses() == ["open", "confirmed", "open"]
    assert [part.id for part in standing_verdicts(audit.folder)] == [1] * 4


def test_a_finding_reopens_if_one_of_its_tiles_is_delivered_again(yard, serve, tmp_path):
    client = serve(TiledYard(yard, tmp_path, CUTS).audit)
    for rank in (SHED, BUSH, WIRE):
        client.judge(rank)
    x, y, _ = yard.xyz.T
    yard.intensity[(x < 14) & (y > 14) & (y < 51)] += 1
    tiled = TiledYard(yard, tmp_path, CUTS)
    assert serve(tiled.audit).statuses() == ["open", "confirmed", "confirmed"]
    result, _ = corrected(tiled, tmp_path / "out")
    assert (result.verdicts_applied, result.verdicts_unused) == (3, 0)
    assert "1 of the verdicts" in result.notes[0]
    assert "only in part" in result.notes[0]


def test_a_changed_neighbour_is_left_out_of_a_view_and_named(yard, serve, tmp_path):
    tiled = TiledYard(yard, tmp_path, (30, 51))
    with (tmp_path / "1-0.laz").open("ab") as file:
        file.write(b"\0")
    view = serve(tiled.audit).view(rank=SHED)
    assert not np.isin(yard.rows_of(view), tiled.rows["1-0.laz"]).any()
    assert np.isin(yard.rows_of(view), tiled.rows["1-1.laz"]).any()
    [reason] = view["lacks"]
    assert "1-0.laz has changed since the audit" in reason


def test_a_finding_is_not_judged_while_any_of_its_tiles_is_changed(yard, serve, tmp_path):
    tiled = TiledYard(yard, tmp_path, CUTS)
    client = serve(tiled.audit)
    client.view(rank=SHED)
    shutil.copyfile(tmp_path / "2-2.laz", tmp_path / "1-1.laz")
    assert "1-1.laz" in tiled.audit.findings()[0].other_tiles
    with pytest.raises(RefusedError, match=r"1-1\.laz has changed"):
        client.judge(SHED)
    client.judge(WIRE)
