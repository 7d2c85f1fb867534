import io
import os
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image, ImageColor
from reviews import TiledYard, draw_sample
from typer.testing import CliRunner

from terrasigma.cli import app
from terrasigma.lidar.acceptance.sample_file import judgements
from terrasigma.lidar.reviewing.verdicts import VERDICTS, standing_verdicts

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

MARKUP = '<img id="injected" src=x>&amp;{{ 7 }}'
VEGETATION, BUILDING = "#3c8552", "#d2604a"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@contextmanager
def opened(browser, client, script=""):
    """Fails if the page raises, breaks its own policy, or asks anything of anyone else."""
    with browser.new_context(viewport={"width": 1100, "height": 640}) as context:
        tab, problems = context.new_page(), []
        tab.requests = []
        tab.add_init_script(script)
        tab.on("request", lambda request: tab.requests.append(request.url))
        tab.on("pageerror", lambda error: problems.append(error))
        tab.on("console", lambda line: "Security Policy" in line.text and problems.append(line))
        tab.goto(client.server.url)
        yield tab
    assert not problems
    own = client.server.url.removesuffix("sample")
    assert all(url.startswith((own, "data:")) for url in tab.requests)


def press(tab, key, then):
    """Once a view is there to be judged, press a key, and wait for these words."""
    expect(tab.locator(".verdict").first).to_be_enabled(timeout=20_000)
    tab.keyboard.press(key)
    expect(tab.locator("body")).to_contain_text(then)


def places_of(tab, pane, colour):
    """The x and y, on the page, of the pixels near a colour, away from the tools and legend."""
    box = tab.locator(pane).bounding_box()
    box |= {"y": box["y"] + 45, "height": box["height"] - 90}
    pixels = np.asarray(Image.open(io.BytesIO(tab.screenshot(clip=box))).convert("RGB"), int)
    y, x = np.nonzero(abs(pixels - ImageColor.getrgb(colour)).max(axis=2) < 25)
    return x + box["x"], y + box["y"]


def lasso(tab, pane, left, right):
    box = tab.locator(pane).bounding_box()
    top, bottom = box["y"] + 45, box["y"] + box["height"] - 5
    left, right = float(left), float(right)
    tab.mouse.move(left, top)
    tab.mouse.down()
    for corner in ((right, top), (right, bottom), (left, bottom)):
        tab.mouse.move(*corner)
    tab.mouse.up()


def test_a_sitting(browser, yard, serve, tmp_path):
    audit = yard.audit(tmp_path / "audit", [yard.write(tmp_path / f"{MARKUP}.laz")])
    with opened(browser, serve(audit, MARKUP)) as tab:
        press(tab, "v", "6 building")
        assert len(places_of(tab, "#viewer", BUILDING)[0]) > 1000
        expect(tab.locator("#facts")).to_contain_text(MARKUP)
        expect(tab.locator(".reviewer")).to_have_text(MARKUP)
        assert not tab.locator("#injected").count()

        # The section runs from west to east, and the shed is 10 m long.
        x, _ = places_of(tab, "#section", BUILDING)
        tab.keyboard.press("l")
        lasso(tab, "#section", x.min() - 20, x.min() + 0.3 * np.ptp(x))
        press(tab, "Shift+C", "Saved: #1 confirmed as building")
        press(tab, "b", "it is bridge")
        press(tab, "c", "Saved: #1 confirmed as bridge")
        west, east = standing_verdicts(audit.folder)
        assert (set(west.codes), set(east.codes)) == ({6}, {17})
        np.testing.assert_array_equal(np.sort(np.r_[west.rows, east.rows]), yard.rows["shed"])
        assert yard.xyz[west.rows, 0].max() == pytest.approx(13, abs=0.2)
        assert yard.xyz[east.rows, 0].min() == pytest.approx(13, abs=0.2)

        press(tab, "d", "Saved: #2 dismissed")
        press(tab, "z", "Undone: dismissed")
        expect(tab.locator("#title")).to_have_text("labelled building; looks like vegetation")
        press(tab, "ArrowDown", "#3")
        press(tab, "u", "Saved: #3 unsure")
        press(tab, "c", "No finding is left to judge")
        expect(tab.locator("#progress")).to_have_text("3 of 3 judged")
    stored = [verdict.verdict for verdict in standing_verdicts(audit.folder)]
    assert stored == ["confirmed", "confirmed", "unsure", "confirmed"]


def test_a_finding_across_seams_is_trimmed_and_undone_as_one(browser, yard, serve, tmp_path):
    tiled = TiledYard(yard, tmp_path, (14, 40), buffer=3)
    (tiled.audit.folder / "2-0.laz").unlink()
    with opened(browser, serve(tiled.audit)) as tab:
        press(tab, "v", "400 of 400 kept")
        expect(tab.locator("#facts")).to_contain_text("0-0.laz and 3 more")
        expect(tab.locator("#lacks")).to_contain_text("2-0.laz does not exist")
        x, _ = places_of(tab, "#section", BUILDING)
        tab.keyboard.press("l")
        lasso(tab, "#section", x.min() - 20, x.min() + 0.6 * np.ptp(x))
        press(tab, "c", "Saved: #1 confirmed as building")
        names = {tile.sha256: name for name, tile in tiled.audit.tiles.items()}
        parts = standing_verdicts(tiled.audit.folder)
        east = [yard.xyz[tiled.rows[names[part.tile_sha256]][part.rows], 0].max() for part in parts]
        assert east == pytest.approx([16] * 4, abs=0.25)
        press(tab, "z", "Undone: confirmed")
    assert not standing_verdicts(tiled.audit.folder)


@pytest.mark.parametrize("size", [(1440, 900), (860, 640)])
def test_the_sections_tools_cover_none_of_a_rising_wire(browser, yard, serve, tmp_path, size):
    wire = yard.rows["wire"]
    yard.xyz[wire, 2] += 25 + 0.2 * yard.xyz[wire, 0]
    audit = yard.audit(tmp_path / "audit", [yard.write(tmp_path / "yard.laz")], [wire])
    with opened(browser, serve(audit)) as tab:
        tab.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
        tab.reload()
        press(tab, "h", "#1")
        tab.evaluate("new Promise(requestAnimationFrame)")
        tools = tab.locator("#section .tools").bounding_box()
        tab.locator("#section .tools").evaluate("tools => tools.style.visibility = 'hidden'")
        picture = tab.screenshot(clip=tab.locator("#section").bounding_box())
        pixels = np.asarray(Image.open(io.BytesIO(picture)).convert("RGB"), int)
        y, _ = np.nonzero(abs(pixels - ImageColor.getrgb(VEGETATION)).max(axis=2) < 25)
        assert y.min() + tab.locator("#section").bounding_box()["y"] > tools["y"] + tools["height"]


def test_a_tile_whose_name_is_not_utf8_is_reviewed_applied_and_tested(
    browser, yard, serve, tmp_path
):
    name = os.fsdecode(b"caf\xe9.laz")
    audit = yard.audit(tmp_path / "audit", [yard.write(tmp_path / "a.laz").rename(tmp_path / name)])
    accept = ["accept", str(audit.folder)]
    assert CliRunner().invoke(app, accept).exit_code == 4
    with opened(browser, serve(audit)) as tab:
        press(tab, "c", "Saved: #1 confirmed as building")
        expect(tab.locator("#facts")).to_contain_text("caf")
        tab.get_by_role("link", name="Blind sample").click()
        tab.wait_for_url("**/sample")
        press(tab, "2", "Saved")
    assert len(judgements(audit)) == 1
    apply = ["apply", str(audit.folder), "-o", str(tmp_path / "out"), "--overwrite"]
    for options in ([], ["--json"]):
        assert "400" in CliRunner().invoke(app, [*apply, *options]).stdout
        assert CliRunner().invoke(app, [*accept, *options]).exit_code == 4
    assert (tmp_path / "out" / name).is_file()


def test_the_map_jumps_and_a_lasso_in_3d_takes_what_it_surrounds(browser, yard, audit, serve):
    with opened(browser, serve(audit)) as tab:
        press(tab, "f", "#1")
        box = tab.locator("#map").bounding_box()
        east, north = (
            (yard.xyz[yard.rows["wire"], :2].mean(axis=0) - 40) / 80 * 0.84 * box["height"]
        )
        tab.mouse.click(box["x"] + box["width"] / 2 + east, box["y"] + box["height"] / 2 - north)
        expect(tab.locator("#title")).to_contain_text("wire")
        press(tab, "p", "100 of 100 kept")
        x, _ = places_of(tab, "#viewer", VEGETATION)
        tab.keyboard.down("Alt")
        lasso(tab, "#viewer", x.min() + 0.25 * np.ptp(x), x.max() + 10)
        tab.keyboard.up("Alt")
        press(tab, "c", "Saved: #3 confirmed as wire")
    [stored], along = standing_verdicts(audit.folder), yard.xyz[yard.rows["wire"], 0]
    cut = along.min() + 0.25 * np.ptp(along)
    assert (along < cut - 1).sum() <= len(stored.rows) <= (along < cut + 1).sum()
    assert yard.xyz[stored.rows, 0].max() < cut + 1


def test_without_webgl_and_when_saving_fails(browser, audit, serve):
    no_webgl = """const get = HTMLCanvasElement.prototype.getContext;
        HTMLCanvasElement.prototype.getContext = function (kind, ...rest) {
          return kind.startsWith("webgl") ? null : get.call(this, kind, ...rest);
        };"""
    with opened(browser, client := serve(audit), no_webgl) as tab:
        press(tab, "ArrowRight", "A to B: 105°")
        expect(tab.locator("#viewer")).to_contain_text("no WebGL")
        assert len(places_of(tab, "#section", VEGETATION)[0]) > 300
        (audit.folder / VERDICTS).mkdir()
        press(tab, "c", "Not saved")
        expect(tab.locator("#facts")).to_contain_text("#1")
        (audit.folder / VERDICTS).rmdir()
        press(tab, "c", "Saved: #1")
        expect(tab.locator("#failure")).to_be_hidden()
        press(tab, "f", "#2")
        client.server.close()
        press(tab, "d", "Not saved")
    assert len(standing_verdicts(audit.folder)) == 1


def test_the_blind_sample(browser, yard, audit, serve):
    with opened(browser, serve(audit, sample=True)) as tab:
        expect(tab.locator("#message")).to_contain_text(f"terrasigma accept {audit.folder}")
        draw_sample(audit, [yard.rows["shed"][0], yard.rows["wire"][0]])
        tab.reload()
        press(tab, "6", "1 of 2 judged")
        press(tab, "u", "The sample is judged")
        tab.keyboard.press("z")
        press(tab, "w", "Saved: wire")
        assert not [url for url in tab.requests if "findings" in url.rpartition("127.0.0.1")[2]]
    assert [j.class_name for j in judgements(audit).values()] == ["building", "wire"]


def test_an_audit_without_findings(browser, yard, serve, tmp_path):
    audit = yard.audit(tmp_path / "audit", [yard.write(tmp_path / "a.las")], [])
    with opened(browser, serve(audit)) as tab:
        expect(tab.locator("#message")).to_contain_text("No finding is left to judge")
        for key in ("c", "6", "i", "v", "f", "ArrowDown", "z"):
            tab.keyboard.press(key)
        expect(tab.locator("#last")).to_have_text("You have no verdict to undo")
