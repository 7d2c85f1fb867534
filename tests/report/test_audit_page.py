import re
from dataclasses import replace

import numpy as np
import pytest
from findings import finding
from report_pages import MARKUP, check_in_chromium, image, in_chromium, rgba, table, text

from terrasigma.report.audit import render_audit
from terrasigma.report.audit_facts import AuditFacts, CodeSummary, Excerpt, TileSummary
from terrasigma.report.colours import CONVENTIONAL, RANK_BANDS, faded
from terrasigma.report.delivery_facts import DUPLICATES, HEADER, MISSING, Problem
from terrasigma.report.finding_views import RIM_COLOUR

pytestmark = pytest.mark.filterwarnings("error")

TILE = TileSummary("a.laz", "0123abcd" * 8, 101_000, 4000, 20, (5e5, 5e6, 500_100, 5_000_100))
FACTS = AuditFacts(
    tiles=(TILE,),
    codes=(
        CodeSummary(2, "ground", 60_000, 60_000, 1000, 0),
        CodeSummary(5, "high vegetation", 40_000, 40_000, 3000, 2000),
        CodeSummary(40, "class 40", 1000, 0, 0, 0),
    ),
    conventions=("Ground is thinned.",),
    undefined_codes=(40,),
    required_classes=("wire",),
    scheme="asprs",
    model="built-in",
    model_sha256="4567cdef" * 8,
    is_unfamiliar=False,
    crs=None,
    notes=("Metres were assumed.",),
    version="1.2.3",
)
FINDINGS = [finding(rank, 500_004.0 + 4 * rank, 5_000_075.0) for rank in range(1, 21)]
GREEN, SAND = rgba(CONVENTIONAL[r"veg|\btree"]), rgba(faded(CONVENTIONAL["^(ground|terrain)"]))


def wire(bearing, *others):
    """60 m long, rising from 10 to 22 m along `bearing`, above level ground at 0 m."""
    along = np.linspace(-30, 30, 200)
    direction = np.sin(np.radians(bearing)), np.cos(np.radians(bearing)), 0.2
    x, y = np.mgrid[-45:45:0.5, -45:45:0.5].reshape(2, -1)
    xyz = np.vstack(
        [np.outer(along, direction) + np.array([0, 0, 16]), np.c_[x, y, 0 * x], *others]
    )
    own = np.arange(len(xyz)) < len(along)
    return Excerpt(np.add(xyz, [5e5, 5e6, 0]), np.where(own, 5, 2).astype(np.uint8), own)


def pixels(picture, colour):
    return np.nonzero((picture == colour).all(axis=2))


def test_the_page_opens_on_an_estimate_that_says_what_it_is():
    words = text(render_audit(FACTS, FINDINGS, []))
    assert "20 findings to review, covering 1.98% of 101,000 points." in words
    assert "The models expect 4,000 wrong points." in words
    assert "not a measured error rate" in words
    assert re.search(r"1,000 points\.</a>\s+<a", render_audit(FACTS, FINDINGS, []))
    assert "Not assessed: 1,000 points." in words
    assert "the scheme does not define them: 40." in words
    assert "No convention excuses a missing wire." in words
    facts = TILE.sha256, FACTS.model_sha256, *FACTS.conventions, *FACTS.notes
    assert all(fact in words for fact in facts)
    assert "unfamiliar" not in words
    assert "unfamiliar" in text(render_audit(replace(FACTS, is_unfamiliar=True), [], []))


def test_codes_that_were_not_assessed_have_no_error_count():
    assert table(render_audit(FACTS, FINDINGS, []), "classes") == [
        ["2", "ground", "60,000", "0", "0", "1,000"],
        ["5", "high vegetation", "40,000", "0", "2,000", "3,000"],
        ["40", "class 40", "1,000", "1,000", "–", "–"],
        ["", "All classes", "101,000", "1,000", "2,000", "4,000"],
    ]


def test_review_time_follows_from_the_findings():
    """Three findings a minute, of 100 points at 80%; elsewhere 4% are wrong."""
    html = render_audit(FACTS, FINDINGS, [])
    assert table(html, "time") == [
        ["1 min", "3", "2", "240", "6%", "12"],
        ["5 min", "15", "12", "1,200", "30%", "60"],
        ["6.7 min", "20", "16", "1,600", "40%", "80"],
    ]
    assert "the models expect 2,400 more wrong points (60% of all expected)" in text(html)
    at_random, in_order = (
        np.array([vertex.split(",") for vertex in line.split()], float)
        for line in re.findall(r'<polyline[^>]*points="([^"]*)"', html)
    )
    np.testing.assert_allclose(1 - in_order[:, 1], in_order[:, 0] / 1.05, atol=1e-3)
    np.testing.assert_allclose(1 - in_order[:, 1], 20 * (1 - at_random[:, 1]), atol=2e-3)


@pytest.mark.parametrize("bearing", [0, 30, 90, 160])
def test_a_section_runs_along_its_finding_at_true_scale(bearing):
    stray = [0, 0, 900]
    html = render_audit(FACTS, [finding(1, bearing=bearing)], [wire(bearing, stray)])
    side = image(html, "Finding 1 from the side")
    rows, columns = pixels(side, GREEN)
    assert np.polyfit(columns, -rows, 1)[0] == pytest.approx(0.2, abs=0.005)
    metre = np.ptp(columns) / 60
    assert metre > 8
    assert (pixels(side, SAND)[0].mean() - rows.mean()) / metre == pytest.approx(16, abs=0.4)
    assert pixels(side, rgba(RIM_COLOUR))[0].size

    rows, columns = pixels(image(html, "Finding 1 from above"), GREEN)
    axis = np.linalg.eigh(np.cov(columns, -rows))[1][:, 1]
    expected = np.sin(np.radians(bearing)), np.cos(np.radians(bearing))
    assert abs(axis @ expected) == pytest.approx(1, abs=1e-3)


def test_a_section_does_not_pass_between_two_parts():
    one = wire(90)
    beside = one.xyz[one.in_finding] + [0, 24, 0]
    own = np.r_[one.in_finding, np.ones(len(beside), bool)]
    two = Excerpt(np.vstack([one.xyz, beside]), np.where(own, 5, 2).astype(np.uint8), own)
    side = image(render_audit(FACTS, [finding(1)], [two]), "Finding 1 from the side")
    assert np.ptp(pixels(side, GREEN)[1]) > side.shape[1] / 2


def test_a_lone_point_is_drawn():
    lone = Excerpt(np.array([[5e5, 5e6, 0.0]]), np.array([5], np.uint8), np.array([True]))
    html = render_audit(FACTS, [finding(1)], [lone])
    for view in ("the side", "above"):
        assert pixels(image(html, f"Finding 1 from {view}"), GREEN)[0].size


@pytest.mark.parametrize("unit", [1, 0.3048, 111_000], ids=["metres", "feet", "degrees"])
def test_the_map_places_findings_in_their_tiles(unit):
    tile = replace(TILE, bounds=tuple(np.divide(TILE.bounds, unit)))
    empty = replace(TILE, points=0, bounds=(np.nan,) * 4)
    found = [finding(1, 500_020 / unit, 5_000_075 / unit), finding(2, 0.0, 0.0)]
    html = render_audit(replace(FACTS, tiles=(tile, empty)), found, [])
    picture = image(html, "Map of findings")
    drawn = np.nonzero(picture[..., 3])
    dot = pixels(picture, rgba(RANK_BANDS[0].colour))
    shares = [(d.mean() - t.min()) / np.ptp(t) for d, t in zip(dot, drawn, strict=True)]
    assert shares == pytest.approx([0.25, 0.2], abs=0.01)
    position = np.array(table(html, "listed")[0][-1].split(","), float)
    np.testing.assert_allclose(position * unit, [500_020, 5_000_075], atol=0.01)


def test_no_findings_no_assessed_points_and_no_points():
    words = text(render_audit(FACTS, [], []))
    assert "No findings in 101,000 points." in words
    assert "terrasigma review" not in words
    assert "terrasigma accept" in words
    unassessed = text(render_audit(replace(FACTS, codes=FACTS.codes[2:]), [], []))
    assert "None was assessed" in unassessed
    assert "No findings" not in unassessed
    empty = replace(TILE, points=0, bounds=(np.nan,) * 4)
    assert "holds no points" in text(render_audit(replace(FACTS, codes=(), tiles=(empty,)), [], []))


def test_a_large_delivery_gives_a_small_page_with_every_hash():
    corners = np.mgrid[:100, :50].reshape(2, -1).T * 1000.0
    tiles = tuple(
        TileSummary(f"{k}.laz", f"{k:064x}", 10**7, k, 20, (*corner, *corner + 1000))
        for k, corner in enumerate(corners)
    )
    places = np.random.default_rng(0).uniform(0, [1e5, 5e4], (100_000, 2)).tolist()
    found = [finding(rank, *xy) for rank, xy in enumerate(places, 1)]
    html = render_audit(replace(FACTS, tiles=tiles), found, [wire(90)] * 12)
    assert len(html) < 1_200_000
    assert len(set(re.findall(r"([0-9a-f]{64})  \d+\.laz", html))) == 5000
    assert table(html, "tiles")[0][0] == "4999.laz"
    assert [row[0] for row in table(html, "listed")] == [str(rank) for rank in range(13, 31)]
    assert "99,970 more follow" in text(html)


def test_in_a_browser_users_text_stays_text(tmp_path):
    texts = dict.fromkeys(("scheme", "model", "crs"), MARKUP)
    texts |= dict.fromkeys(("conventions", "required_classes", "notes"), (MARKUP,) * 15)
    tiles = (replace(TILE, name=MARKUP + "long_name_" * 20),) * 25
    codes = tuple(replace(code, name=MARKUP) for code in FACTS.codes)
    found = [replace(f, reason=MARKUP, tile=tiles[0].name) for f in FINDINGS]
    html = render_audit(replace(FACTS, tiles=tiles, codes=codes, **texts), found, [wire(90)] * 2)
    assert "<b id" not in html
    assert table(html, "listed")[0][1] == MARKUP
    check_in_chromium(html, tmp_path, n_images=5)


def test_the_checks_come_first_and_say_what_passed():
    html = render_audit(FACTS, FINDINGS, [])
    assert re.findall('<section id="(.*?)"', html)[:2] == ["checks", "map"]
    assert "✓ Headers agree with their points" in text(html)
    assert "Not checked: missing tiles" in text(html)
    assert "index is missing" not in text(html)
    assert "✓ No tile of the index is missing" in text(
        render_audit(replace(FACTS, index="index.shp"), [], [])
    )


def test_a_defect_of_every_tile_is_a_short_row():
    problems = [Problem(DUPLICATES, f"{k}", f"{k} repeats", points=k) for k in range(5000)]
    problems += [Problem(HEADER, f"{k}", f"{k} is stale", defect="old counts") for k in range(5000)]
    problems += [Problem(HEADER, "7", "7 is rare", defect="rare"), Problem(MISSING, "m", MARKUP)]
    html = render_audit(replace(FACTS, problems=tuple(problems)), [], [])
    assert table(re.sub("(?s)</summary>.*?</details>", "", html), "checks") == [
        ["Missing", "1", MARKUP],
        ["Headers", "5,000", "0 is stale 4,999 more with old counts (the first 50) 7 is rare"],
        ["Duplicate points", "5,000", "4999 repeats 4,999 more (the first 50)"],
    ]
    assert len(html) < len(render_audit(FACTS, [], [])) + 10_000
    assert "5,001 tiles have problems. Left out of every figure: 1 missing." in text(html)
    assert "Headers agree" not in text(html)
    assert "✓ Every tile is in the index" in text(html)


def test_a_finding_names_its_other_tiles():
    found = [finding(1, other_tiles=("b.laz",)), finding(2, other_tiles=tuple("bcde"))]
    html = render_audit(replace(FACTS, tiles=(TILE, TILE)), found, [wire(90)])
    assert "a.laz and b.laz" in text(html)
    assert table(html, "listed")[0][-2] == "a.laz and b, c and 2 more"


def test_a_finding_in_another_frame_is_not_on_the_map():
    facts = replace(FACTS, tiles=(TILE, replace(TILE, name="feet.laz", frame=1)))
    html = render_audit(facts, [finding(1, tile="feet.laz")], [wire(90)])
    assert not pixels(image(html, "Map of findings"), rgba(RANK_BANDS[0].colour))[0].size
    assert 'class="marker"' not in html


def test_the_dots_can_be_hidden_without_a_script(tmp_path):
    html = render_audit(FACTS, FINDINGS, [])
    with in_chromium(html, tmp_path, java_script_enabled=False) as tab:
        assert tab.is_visible("#map img")
        tab.uncheck("#dots")
        assert tab.is_hidden("#map img")
        assert tab.locator(".bare").bounding_box() == tab.locator(".overview").bounding_box()
