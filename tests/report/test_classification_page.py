import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from report_pages import MARKUP, check_in_chromium, image, rgba, table, text

from terrasigma.errors import InputError
from terrasigma.report import colours, page
from terrasigma.report.classification import ClassifiedPoints, RunFacts, render_classification
from terrasigma.report.familiarity import SuggestedPatch

pytestmark = pytest.mark.filterwarnings("error")

CORNER = np.array([500_000.0, 7_600_000.0, 0.0])
RUN = RunFacts(
    input_name="tile.laz",
    output_name="out.laz",
    model_name="built-in",
    model_sha256="0123abcd" * 8,
    calibrated_on="held-out blocks",
    crs_name=None,
    units="metres",
    notes=("Metres were assumed.",),
    class_names={2: "Ground", 5: "High vegetation", 6: "Building"},
    bounds=(500_000, 7_600_000, 500_100, 7_600_100),
    to_file=lambda xy: xy,
    version="1.2.3",
)
PATCH = SuggestedPatch((500_020, 7_600_070, 500_030, 7_600_080), 10, 500, 54, 0.2, ("roof", MARKUP))


def cloud(xyz, code=2, confidence=0.9, aleatoric=0.2, epistemic=0.001):
    xyz = np.reshape(xyz, (-1, 3)) + CORNER
    fields = (np.full(len(xyz), f, np.float32) for f in (confidence, aleatoric, epistemic))
    return ClassifiedPoints(xyz, np.full(len(xyz), code, np.uint8), *fields)


def patch(west, south, side, z, per_metre=2):
    x, y = (np.mgrid[: side * per_metre, : side * per_metre].reshape(2, -1) + 0.5) / per_metre
    return np.column_stack([west + x, south + y, np.full(len(x), z)])


@pytest.fixture
def scene():
    """40,000 ground points, 1% doubted; a roof and a tree of 100 points, 50% and 30% doubted."""
    return [
        cloud(patch(0, 0, 100, 0), 2, 0.99),
        cloud(patch(20, 70, 5, 8), 6, 0.5, epistemic=0.6),
        cloud(patch(80, 10, 5, 12), 5, 0.7),
    ]


def render(chunks, **facts):
    return render_classification(replace(RUN, **facts), lambda: iter(chunks))


def at(picture, east, north):
    return tuple(picture[int((1 - north / 100) * len(picture)), int(east / 100 * len(picture))])


def test_the_page_opens_on_the_answer(scene):
    words = text(render(scene))
    assert "Of 40,200 points classified, the model expects 1.2% to be wrong." in words
    # 20 of 400 squares hold (51 + 31 + 18) of 480 expected errors.
    assert "The least-sure 5% of the area holds 21% of those" in words
    assert "own estimate, not a measured error" in words
    assert all(fact in words for fact in (RUN.model_sha256, RUN.notes[0], "terrasigma 1.2.3"))


def test_class_figures(scene):
    assert table(render(scene), "classes") == [
        ["2", "Ground", "40,000", "99.5%", "99.0%", "400", "0.0%"],
        ["5", "High vegetation", "100", "0.2%", "70.0%", "30", "100.0%"],
        ["6", "Building", "100", "0.2%", "50.0%", "50", "100.0%"],
        ["", "All classes", "40,200", "100.0%", "98.8%", "480", "0.5%"],
    ]


@pytest.mark.parametrize("unit", [1, 0.3048, 111_000], ids=["metres", "feet", "degrees"])
def test_places_are_ranked_in_the_files_own_coordinates(scene, unit):
    roof, tree, *_ = table(render(scene, to_file=lambda xy: xy / unit), "places")
    assert roof[2:] == ["Building", "51", "25.5%", "Label more like this"]
    assert tree[2:] == ["High vegetation", "31", "15.5%", "Inspect this"]
    for row, points in ((roof, scene[1]), (tree, scene[2])):
        stated = np.array(row[1].split(","), float) * unit
        assert np.abs(points.xyz[:, :2] - stated).max(axis=1).min() < 0.02


def test_maps_are_north_up_and_match_their_legends(scene):
    html = render(scene)
    palette = colours.class_colours(RUN.class_names)
    classes, errors = image(html, "Map of classes"), image(html, "Map of expected errors")
    for code, east, north, doubt in ((6, 22, 72, 0.255), (5, 82, 12, 0.155), (2, 22, 28, 0.01)):
        assert at(classes, east, north) == rgba(palette[code])
        ramp = colours.EXPECTED_ERROR
        assert at(errors, east, north) == rgba(ramp.colours[ramp.index(np.array(doubt))])
    assert re.search(r'width: 10.00%"></i>10\sm', html)


def with_novelty(points, novelty):
    return replace(points, novelty=np.full(len(points.xyz), novelty, np.float32))


def test_unfamiliar_points_are_counted_and_mapped(scene):
    ground = with_novelty(scene[0], np.where(scene[0].xyz[:, 0] > CORNER[0] + 70, 1.01, 1))
    html = render([ground, *scene[1:]])
    assert "This survey is unfamiliar to the model. 30% of its points" in text(html)
    picture, ramp = image(html, "Map of unfamiliar points"), colours.UNFAMILIAR.colours
    assert (at(picture, 50, 50), at(picture, 90, 50)) == (rgba(ramp[0]), rgba(ramp[-2]))
    assert table(html, "places")[1][-1] == "Label more like this"
    assert "most of this survey familiar. 0% of" in text(render([with_novelty(scene[0], 0.5)]))
    assert "familiar" not in text(render(scene))


def test_patches_are_drawn_and_listed_in_the_files_own_coordinates(scene):
    html = render(scene, patches=(PATCH,), patches_name="fix.laz", to_file=lambda xy: 2 * xy)
    [row] = table(html, "patches")
    assert row == ["1", "1000050.00, 15200150.00", f"roof, or {MARKUP}?", "500", "54", "20%"]
    assert 'x="20.00%" y="20.00%" width="10.00%" height="10.00%"' in html
    assert "terrasigma train fix.laz --from built-in" in text(html)


def test_the_section_shows_the_worst_place(scene):
    picture = image(render(scene), "Cross-section coloured by class")
    palette = colours.class_colours(RUN.class_names)
    roof, ground, tree = (np.argwhere((picture == rgba(palette[c])).all(-1)) for c in (6, 2, 5))
    assert not len(tree)
    height, length = ground[:, 0].mean() - roof[:, 0].mean(), np.ptp(roof[:, 1])
    assert height / length == pytest.approx(8 / 4.5, rel=0.1)


def test_unassessed_points_are_never_shown_as_certain(scene):
    kept = cloud(patch(0, 0, 100, 0), 12, np.nan, np.nan, np.nan)
    html = render([kept, scene[1]])
    assert "Of 100 points classified, the model expects 50.0%" in text(html)
    assert table(html, "classes")[1] == ["12", "Class 12", "40,000", "99.8%", *"–––", "40,000"]
    assert at(image(html, "Map of expected errors"), 60, 40) == rgba(colours.NOT_ASSESSED)
    assert "None was assessed" in text(render([kept]))


def test_chunking_changes_nothing_and_there_are_two_passes(scene):
    passes = []

    def pieces():
        passes.append(1)
        for points in scene:
            for start in range(0, 40_000, 7001):
                yield ClassifiedPoints(*(f[start : start + 7001] for f in vars(points).values()))

    assert render_classification(RUN, pieces) == render(scene)
    assert len(passes) == 2


def test_a_far_stray_is_counted_but_not_mapped(scene):
    html = render([*scene, cloud([1e6, 1e6, 0], confidence=0.2)])
    assert "40,201 points" in text(html)
    assert "too far from the rest to map: 1 point." in text(html)
    assert np.array_equal(image(html, "Map of classes"), image(render(scene), "Map of classes"))


def test_a_high_stray_spoils_neither_map_nor_section(scene):
    clean = render(scene)
    x, y = np.array(table(clean, "places")[0][1].split(","), float) - CORNER[:2]
    html = render([*scene, cloud([x + 10, y, 1000])])
    assert "Not shown: 1 point far above" in text(html)
    assert (image(html, "Map of classes") != image(clean, "Map of classes")).any(-1).sum() <= 5
    section = "Cross-section coloured by class"
    assert np.array_equal(image(html, section), image(clean, section))


def awkward_clouds():
    unit = np.random.default_rng(0).random((60_000, 3))
    return {
        "one": unit[:1],
        "duplicates": np.zeros_like(unit),
        "sparse": unit[:1000] * [5000, 3000, 30],
        "diagonal corridor": unit @ [[9000, 9000, 0], [0, 40, 0], [0, 0, 20]],
        "north-south line": unit * [0, 3000, 5],
        "mast": unit[:500] * [0, 0, 300],
        "continent": unit[:50] * 4e6,
    }


@pytest.mark.parametrize("name", awkward_clouds())
def test_awkward_clouds(name):
    points = cloud(awkward_clouds()[name])
    xy = points.xyz[:, :2]
    html = render([points], bounds=(*xy.min(axis=0), *xy.max(axis=0)))
    words = text(html)
    assert f"Of {len(xy):,} point" in words
    assert "expects 10.0%" in words
    assert not re.search(r"\b(nan|inf)\b|too far from the rest", words)
    for description in ("Map of classes", "Cross-section coloured by confidence"):
        picture = image(html, description)
        assert picture[..., 3].any()
        assert picture[..., 3].size <= 1024**2
    if name == "diagonal corridor":
        assert "south-west to north-east" in words


@pytest.mark.parametrize("bounds", [(0, 0, 0, 0), (np.inf, np.inf, -np.inf, -np.inf)])
def test_no_points(bounds):
    for chunks in ([], [cloud([])]):
        assert "holds no points" in text(render(chunks, bounds=bounds))


def test_a_model_with_no_doubt_lists_no_places():
    words = text(render([cloud(patch(0, 0, 100, 0), confidence=1)]))
    assert "expects 0.0%" in words
    assert "Check these first" not in words


def test_every_class_code_can_be_drawn():
    html = render([cloud(patch(0, 0, 100, 0), np.arange(40_000) % 256)])
    assert len(table(html, "classes")) == 257
    assert image(html, "Map of classes")[..., 3].all()


def test_colours_follow_names_not_codes():
    usual = colours.class_colours(RUN.class_names)
    own = colours.class_colours({2: "Pipe", 40: "ground", 41: "Roof", 42: "Glass roof"})
    assert own[40] == usual[2]
    assert len(set(own.values())) == 4


def test_memory_does_not_follow_the_point_count():
    points = cloud(np.random.default_rng(0).random((60_000, 3)) * [20, 1, 5])

    def peak(n_chunks):
        tracemalloc.start()
        try:
            render([points] * n_chunks)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    render([points])
    assert peak(40) < 1.1 * peak(2)


def test_users_text_stays_text(scene):
    fields = [name for name, value in vars(RUN).items() if isinstance(value, str)]
    facts = dict.fromkeys([*fields, "crs_name"], MARKUP)
    html = render(scene, **facts, notes=(MARKUP, "caf\udce9.laz"), class_names={6: MARKUP})
    assert "<b id" not in html
    assert table(html, "places")[0][2] == MARKUP
    assert b"caf?.laz" in html.encode()


def test_rounding_never_claims_none_or_all():
    shares = [page.percent(share) for share in (0, 1e-7, 0.1234, 1 - 1e-7, 1)]
    assert shares == ["0.0%", "<0.1%", "12.3%", ">99.9%", "100.0%"]
    assert [page.estimate(n) for n in (0, 0.2, 1_234_567)] == ["0", "<1", "1,230,000"]


def test_mismatched_fields_are_refused(scene):
    with pytest.raises(InputError, match="n of every field"):
        replace(scene[0], confidence=scene[1].confidence)
    with pytest.raises(InputError, match="uint8"):
        replace(scene[0], classification=scene[0].classification.astype(int))


def test_in_a_browser(scene, tmp_path):
    html = render(scene, input_name="long_name_" * 20, class_names={6: MARKUP}, patches=(PATCH,))
    check_in_chromium(html, tmp_path, n_images=7)
