from dataclasses import replace

import numpy as np
import pytest
from report_pages import MARKUP, check_in_chromium, image, in_chromium, rgba, table, text

from terrasigma.report.audit_facts import TileSummary
from terrasigma.report.delivery import DeliveryFacts, render_delivery
from terrasigma.report.delivery_facts import HEADER, MISSING, UNREADABLE, Problem, problem_lines
from terrasigma.report.familiarity import Familiarity
from terrasigma.report.tile_risk import LEFT_OUT, SHARES, map_tiles
from terrasigma.report.totals import Totals

pytestmark = pytest.mark.filterwarnings("error")


def tile(x, y, share=0.001, side=100.0, **fields):
    bounds = x * side, y * side, (x + 1) * side, (y + 1) * side
    return replace(TileSummary(f"{x}_{y}.laz", "", 2000, 1000 * share, 0, bounds, 1000), **fields)


TILES = tile(0, 0), tile(1, 0, 0.03), tile(0, 1, 0.25)
BROKEN = Problem(UNREADABLE, "1_1.laz", "1_1.laz is truncated", (100, 100, 200, 200))
FACTS = DeliveryFacts(
    TILES,
    {6: Totals(4000, 1000, 10, 250), 2: Totals(2000, 2000, 0, 31)},
    {2: "ground"},
    Familiarity(100, 2),
    (BROKEN,),
    *("built-in", "4567cdef" * 8, "", None, ("Metres were assumed.",), "1.2.3"),
)


def covered(html, colour=None):
    """The share of the map's height that a colour spans, and its middle within what is drawn."""
    picture = image(html, "Map of tiles")
    drawn = np.nonzero(picture[..., 3])
    own = np.nonzero((picture == rgba(colour)).all(axis=2)) if colour else drawn
    middle = [(o.mean() - d.min()) / np.ptp(d) for o, d in zip(own, drawn, strict=True)]
    return np.ptp(own[0]) / len(picture), middle


def test_the_page_gives_the_deliverys_figures():
    html = render_delivery(FACTS)
    assert "Of 3,000 points classified, the model expects 9.4% to be wrong." in text(html)
    assert "Left out of every figure: 1 unreadable." in text(html)
    assert table(html, "checks") == [["Unreadable", "1", BROKEN.message]]
    assert table(html, "tiles")[:2] == [
        ["0_1.laz", "2,000", "250", "25.00%"],
        ["1_0.laz", "2,000", "30", "3.00%"],
    ]
    assert [row[1] for row in table(html, "classes")] == ["ground", "Class 6", "All classes"]
    assert html == render_delivery(FACTS)


@pytest.mark.parametrize("side", [100, 0.001], ids=["metres", "degrees"])
def test_tiles_are_coloured_in_their_places(side):
    tiles = [replace(t, bounds=tuple(np.multiply(t.bounds, side / 100))) for t in TILES]
    broken = replace(BROKEN, bounds=(side, side, 2 * side, 2 * side))
    html = render_delivery(replace(FACTS, tiles=tiles, problems=(broken,)))
    colours = {risk.label: risk.colour for risk in (*SHARES, *LEFT_OUT.values())}
    for label, place in {
        "under 0.5%": [0.75, 0.25],
        "2–5%": [0.75, 0.75],
        "20% or more": [0.25, 0.25],
        "unreadable": [0.25, 0.75],
    }.items():
        assert covered(html, colours[label])[1] == pytest.approx(place, abs=0.01)


def test_a_missing_tiles_wide_shape_does_not_hide_those_under_it():
    missing = Problem(MISSING, "m.laz", "m.laz is missing", (-20, -20, 220, 220))
    html = render_delivery(replace(FACTS, problems=(missing,)))
    assert covered(html, SHARES[-1].colour)[1] == pytest.approx([0.29, 0.29], abs=0.02)


def test_problems_and_hashes_go_by_the_delivered_files_name():
    own = tile(0, 0, sha256="abc", delivered_as="0_0.copc.laz")
    problems = (Problem(HEADER, "0_0.copc.laz", "it is stale"),)
    assert map_tiles([own], problems)[0].kinds == (HEADER,)
    assert "abc  0_0.copc.laz" in render_delivery(replace(FACTS, tiles=(own,)))


def test_the_scale_darkens_at_every_step():
    light = [np.dot(rgba(risk.colour)[:3], [0.2126, 0.7152, 0.0722]) for risk in SHARES]
    assert np.diff(light).max() < -15


def test_tiles_elsewhere_do_not_squash_the_map():
    giant = tile(1, 1, name="stray.laz", bounds=(-1e6, 0, 1e6, 100))
    empty = tile(0, 0, name="empty.laz", bounds=(np.nan,) * 4)
    others = tile(5, 5, frame=2), tile(9000, 0), giant, empty
    far = [Problem(MISSING, f"m{k}", "", (k, 5e6, k + 1, 5e6 + 1)) for k in range(9)]
    html = render_delivery(replace(FACTS, tiles=others + TILES, problems=far))
    assert covered(html)[0] > 0.9
    assert "Not on the map, in another coordinate system: 5_5.laz." in text(html)
    assert "far from the rest: 9000_0.laz, stray.laz, m0 and 8 more." in text(html)
    assert "with no known place: empty.laz." in text(html)


@pytest.mark.parametrize(
    "cells",
    [[(k, k // 7) for k in range(3000)], [(0, 0), (20, 0)], [(0, 0), (1, 0), (2, 0), (0, 25)]],
    ids=["corridor", "pair", "island"],
)
def test_tiles_that_fit_stay_on_the_map(cells):
    html = render_delivery(replace(FACTS, tiles=[tile(*cell) for cell in cells]))
    assert "Not on the map" not in html


def test_one_bad_tile_shows_among_many_smaller_than_a_pixel():
    tiles = [tile(k, 0, 0.3 if k == 2500 else 0) for k in range(5000)]
    html = render_delivery(replace(FACTS, tiles=tiles, problems=()))
    assert covered(html, SHARES[-1].colour)[1][1] == pytest.approx(0.5, abs=0.01)


def test_a_delivery_of_which_nothing_could_be_read():
    problems = [replace(BROKEN, message=f"file {k}.", bounds=None) for k in range(80)]
    words = text(render_delivery(replace(FACTS, tiles=(), classes={}, problems=problems)))
    assert "No points were read" in words
    assert all(problem.message in words for problem in problems)
    assert covered(render_delivery(replace(FACTS, tiles=(), classes={})))[0] > 0.9


def test_the_terminal_gets_two_lines_a_kind_at_most():
    stale = [Problem(HEADER, f"{k}", f"{k} is stale", defect="old counts") for k in range(5000)]
    worst = Problem(HEADER, "z", "z is worst", defect="bad returns", points=9)
    assert problem_lines([*stale, worst, BROKEN]) == [
        "Unreadable: 1_1.laz is truncated",
        "Headers: z is worst",
        "  and 5,000 more: 5,000 with old counts",
    ]


def test_in_a_browser_a_tile_is_named_and_found(tmp_path):
    name = "</script><!--" + MARKUP
    tiles = *TILES, tile(0, 0, name="Feet.laz", frame=1), tile(-1, 0, name=name), tile(2, 1)
    with in_chromium(render_delivery(replace(FACTS, tiles=tiles)), tmp_path) as tab:
        picture, chosen = tab.locator(".overview"), tab.locator("#chosen")
        size = picture.bounding_box()

        def at(across, down):
            return {"x": across * size["width"], "y": down * size["height"]}

        picture.hover(position=at(0.6, 0.7))
        assert tab.inner_text("#tip") == "1_0.laz\n2,000 points\n3.00% expected wrong"
        picture.click(position=at(0.6, 0.3))
        assert chosen.inner_text() == "1_1.laz · unreadable"
        picture.hover(position=at(0.1, 0.3))
        assert tab.is_hidden("#tip")
        tab.fill("#find", "0_")
        tab.press("#find", "Enter")
        assert chosen.inner_text().startswith(
            "0_1.laz · 2,000 points · 25.00% expected wrong · 2 of"
        )
        outline, frame = tab.locator("#outline").bounding_box(), picture.bounding_box()
        assert outline["x"] + outline["width"] == pytest.approx(
            frame["x"] + frame["width"] / 2, abs=2
        )
        for sought, words in {"feet": "not on the map", "injected": name, "?": "No tile"}.items():
            tab.fill("#find", sought)
            assert words in chosen.inner_text()
            assert not tab.locator("#injected").count()


def test_without_scripts_the_map_shows_and_the_search_does_not(tmp_path):
    with in_chromium(render_delivery(FACTS), tmp_path, java_script_enabled=False) as tab:
        assert tab.is_visible("#map img")
        assert tab.is_hidden("#find")


def test_in_a_browser_users_text_stays_text(tmp_path):
    name = MARKUP + "long_name_" * 20
    tiles = tile(0, 0, name=name, sha256="0" * 64), tile(0, 0, name=name, frame=1)
    problems = [Problem(HEADER, name, name, defect=MARKUP)] * 5
    facts = replace(FACTS, tiles=tiles, problems=problems, class_names={2: MARKUP}, notes=(name,))
    check_in_chromium(render_delivery(facts), tmp_path, n_images=1)
