import json
import re
import signal
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pytest
from reviews import FOOT, Client, RefusedError, Yard

import terrasigma
from terrasigma.io.las import file_sha256
from terrasigma.lidar.reviewing.verdicts import VERDICTS, standing_verdicts

SHED, BUSH, WIRE = 1, 2, 3


def test_each_verdict_is_stored_with_its_points(yard, audit, serve, tmp_path):
    client = serve(audit)
    client.judge(SHED)
    client.judge(BUSH, "dismissed")
    reply = client.judge(WIRE, "unsure")
    assert reply["counts"] == {"open": 0, "confirmed": 1, "dismissed": 1, "unsure": 1}
    expected = [("shed", "confirmed", 6), ("bush", "dismissed", 6), ("wire", "unsure", 5)]
    for stored, (part, verdict, code) in zip(
        standing_verdicts(audit.folder), expected, strict=True
    ):
        assert stored.tile_sha256 == file_sha256(tmp_path / "yard.laz")
        assert (stored.verdict, stored.reviewer, set(stored.codes)) == (verdict, "first", {code})
        np.testing.assert_array_equal(stored.rows, yard.rows[part])


def test_trimming_follows_the_order_of_the_points_that_were_sent(yard, audit, serve):
    client = serve(audit)
    view = client.view(rank=SHED)
    x = view["xyz"][: view["subject"], 0] + view["position"][0] % 1000
    client.judge(SHED, kept=x < 14)
    [stored] = standing_verdicts(audit.folder)
    shed = yard.rows["shed"]
    np.testing.assert_array_equal(stored.shown, shed)
    np.testing.assert_array_equal(stored.rows, shed[yard.xyz[shed, 0] < 14])


@pytest.mark.parametrize(("unit", "crs"), [(1, 32631), (FOOT, 2222)])
def test_a_chosen_class_takes_its_codes_from_heights(yard, serve, tmp_path, unit, crs):
    # Were the bush taken for the ground that it was delivered as, its heights would be wrong.
    yard.delivered[yard.rows["bush"]] = 2
    yard.label_error[yard.rows["bush"]] = 0.45
    audit = yard.audit(tmp_path / "audit", [yard.write(tmp_path / "a.laz", unit, crs=crs)])
    [rank] = [f.rank for f in audit.findings() if f.points == 200]
    serve(audit).judge(rank, **{"class": "vegetation"})
    [stored] = standing_verdicts(audit.folder)
    heights = yard.heights[stored.rows]
    clear = (abs(heights - 0.5) > 0.01) & (abs(heights - 2) > 0.01)
    expected = 3 + (heights > 0.5) + (heights > 2).astype(int)
    assert set(expected) == {3, 4, 5}
    np.testing.assert_array_equal(stored.codes[clear], expected[clear])


def test_by_default_a_point_keeps_its_own_suggestion_if_that_is_of_the_class(yard, serve, tmp_path):
    bush = yard.rows["bush"]
    own, other_class, unchanged = bush[yard.heights[bush] > 2.1][:3]
    yard.suggested[[own, other_class, unchanged]] = 3, 14, 4
    yard.delivered[unchanged] = 4
    audit = yard.audit(tmp_path / "audit", [yard.write(tmp_path / "a.laz")])
    serve(audit).judge(BUSH)
    [stored] = standing_verdicts(audit.folder)
    assert stored.codes[stored.rows.searchsorted([own, other_class, unchanged])].tolist() == [
        3,
        5,
        5,
    ]


def test_a_code_that_the_point_format_cannot_hold_is_refused(yard, serve, tmp_path):
    path = yard.write(tmp_path / "old.las", point_format=1)
    client = serve(audit := yard.audit(tmp_path / "audit", [path], scheme="lidarhd"))
    with pytest.raises(
        RefusedError, match="code 64, but this tile's point format holds none above"
    ):
        client.judge(SHED, **{"class": "permanent structure"})
    with pytest.raises(RefusedError, match="already have that class"):
        client.judge(BUSH, **{"class": "building"})
    assert not standing_verdicts(audit.folder)


def test_undo_outlasts_a_restart_and_spares_other_reviewers(audit, serve):
    first = serve(audit)
    first.judge(SHED, "dismissed")
    first.judge(SHED, "confirmed")
    serve(audit, "second").judge(WIRE)
    again = serve(audit)
    assert again.statuses() == ["confirmed", "open", "confirmed"]
    reply = again.call("findings/undo", pinned=[BUSH])
    assert [f["rank"] for f in reply["findings"]] == [SHED, BUSH]
    assert again.statuses() == ["dismissed", "open", "confirmed"]
    again.call("findings/undo")
    assert "undone" not in again.call("findings/undo")
    assert serve(audit).statuses() == ["open", "open", "confirmed"]


def test_verdicts_follow_their_points_into_a_new_audit(yard, audit, serve, tmp_path):
    client = serve(audit)
    client.judge(SHED, kept=np.arange(400) < 300)
    client.judge(BUSH, "dismissed")
    client.judge(WIRE, "unsure")
    shed, bush, wire, ground = (yard.rows[name] for name in ("shed", "bush", "wire", "ground"))
    groups = {
        "dismissed": np.union1d(bush[10:], ground[:30]),
        "confirmed": shed[:150],
        "confirmed too": shed[150:290],
        "open, as it was trimmed away": shed[300:],
        "open, as it has grown threefold": np.union1d(wire[:60], ground[30:150]),
    }
    audit = yard.audit(audit.folder, [tmp_path / "yard.laz"], list(groups.values()))
    with pytest.raises(RefusedError, match="audited again"):
        client.judge(SHED)
    by_size = {len(rows): re.split(r"\W", name)[0] for name, rows in groups.items()}
    assert serve(audit).statuses() == [by_size[f.points] for f in audit.findings()]


def test_verdicts_on_another_version_are_kept_but_not_used(audit, serve, tmp_path):
    serve(audit).judge(SHED)
    redelivered = Yard()
    redelivered.intensity[0] += 1
    client = serve(redelivered.audit(audit.folder, [redelivered.write(tmp_path / "yard.laz")]))
    assert client.statuses() == ["open"] * 3
    assert "undone" not in client.call("findings/undo")
    assert "1 verdict on other tiles" in client.server.result().notes[0]
    assert len(standing_verdicts(audit.folder)) == 1


def test_copies_of_one_file_share_their_verdicts(yard, serve, tmp_path):
    paths = [yard.write(tmp_path / f"{name}.las") for name in "abc"]
    client = serve(yard.audit(tmp_path / "audit", paths))
    client.judge(2)
    assert client.statuses() == ["confirmed"] * 3 + ["open"] * 6


@pytest.mark.parametrize("changed", ["a.laz", "audit/a.laz"])
def test_a_changed_tile_is_neither_shown_nor_judged(yard, serve, tmp_path, changed):
    paths = [yard.write(tmp_path / "a.laz"), yard.write(tmp_path / "b.laz", point_source_id=2)]
    client = serve(audit := yard.audit(tmp_path / "audit", paths))
    client.view(rank=1)
    with (tmp_path / changed).open("ab") as file:
        file.write(b"\0")
    for served in (client, serve(audit)):
        for attempt in (served.view, served.judge):
            with pytest.raises(RefusedError, match=r"a\.laz has changed since the audit"):
                attempt(rank=1)
        served.judge(2)
    assert {v.tile_sha256 for v in standing_verdicts(audit.folder)} == {file_sha256(paths[1])}


def test_a_failed_save_is_reported_and_changes_nothing(audit, serve):
    client = serve(audit)
    (audit.folder / VERDICTS).mkdir()
    with pytest.raises(RefusedError, match="cannot be written"):
        client.judge(SHED)
    assert client.statuses() == ["open"] * 3


def test_the_command_keeps_a_verdict_through_a_kill_and_ends_cleanly_on_ctrl_c(audit):
    command = [sys.executable, "-m", "terrasigma", "review", audit.folder, "--no-browser", "--json"]
    for rank, ending in ((SHED, signal.SIGKILL), (WIRE, signal.SIGINT)):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        # A job in the background inherits deafness to Ctrl-C.
        hear = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        with subprocess.Popen([*command, "--reviewer", "x"], preexec_fn=hear, **pipes) as process:
            try:
                url = process.stderr.readline().split()[-1]
                Client(url).judge(rank)
            finally:
                process.send_signal(ending)
            output, messages = process.communicate(timeout=30)
    assert process.returncode == 0
    assert "Traceback" not in messages
    result = json.loads(output)
    assert (result["url"], result["confirmed"], result["open"]) == (url, 2, 1)


def test_a_program_starts_and_stops_it(audit):
    stop, before = threading.Event(), set(threading.enumerate())

    def work(url):
        Client(url).judge(SHED, "dismissed")
        stop.set()

    result = terrasigma.review(audit.folder, reviewer="x", browser=False, on_ready=work, stop=stop)
    assert (result.dismissed, result.open) == (1, 2)
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()


def test_what_stops_it_from_starting(audit, serve, tmp_path):
    taken = serve(audit).address.port
    for folder, options, message in [
        (tmp_path, {}, "holds no audit"),
        (audit.folder, {"reviewer": " "}, "--reviewer"),
        (audit.folder, {"port": taken}, f"port {taken} cannot be used"),
    ]:
        with pytest.raises(terrasigma.InputError, match=message):
            terrasigma.review(folder, browser=False, **{"reviewer": "x"} | options)
