import html
from dataclasses import replace
from itertools import combinations

import laspy
import numpy as np
import pytest
from scenes import CORNER, survey, write_survey, write_tile

from terrasigma import InputError, OutputError, classify, classify_points, load_model, train
from terrasigma.cli.classify import describe
from terrasigma.lidar.labelling import Labelling, Labels
from terrasigma.lidar.patches import PatchFinder

XY = np.mgrid[:320, :320].reshape(2, -1).T + 0.5


def within(west, south, east, north):
    return (([west, south] <= XY) & ([east, north] > XY)).all(axis=1)


def choose(doubt, codes=2, rivals=1, novelty=0.0, order=slice(None), n_parts=1, share=0.01):
    """Patches on level ground with one point a square metre."""
    xyz = np.column_stack([XY, np.zeros(len(XY))])[order]
    codes, rivals = (np.full(len(XY), v, np.uint8)[order] for v in (codes, rivals))
    confidence, novelty = (np.full(len(XY), v, np.float32)[order] for v in (1 - doubt, novelty))
    labels = Labels(codes, confidence[:, None], novelty, rivals)
    with Labelling(load_model()) as job:
        job.grid.add(xyz, np.zeros(len(xyz), np.uint8), np.ones(len(xyz), bool))
        finder = PatchFinder(job.grid, job.model, share)
    for part in range(n_parts):
        finder.add(xyz[part::n_parts], labels[part::n_parts])
    return finder.choose()


@pytest.mark.parametrize("share", [0.01, 0.05])
def test_a_few_separate_squares_cover_the_share_and_start_at_the_doubt(share):
    patches = choose(np.where(within(190, 90, 230, 130), 0.5, 0.01), share=share)
    assert 8 <= len(patches) <= 16
    assert sum(p.points for p in patches) == pytest.approx(share * len(XY), rel=0.15)
    assert (patches[0].x, patches[0].y) == pytest.approx((210, 110), abs=20)
    assert patches[0].expected_errors == pytest.approx(patches[0].points / 2, rel=0.1)
    for a, b in combinations(patches, 2):
        assert max(abs(a.x - b.x), abs(a.y - b.y)) > a.side_metres


def test_one_kind_of_mistake_does_not_take_every_patch():
    common, rare = within(0, 0, 320, 200), within(100, 250, 120, 270)
    patches = choose(0.4 * common + 0.2 * rare, rivals=np.where(rare, 9, 6))
    assert patches[0].classes == ("ground", "building")
    assert ("ground", "water") in [p.classes for p in patches]


def test_a_widespread_kind_of_place_gets_a_patch_even_without_doubt():
    lake = within(0, 0, 320, 100)
    assert any(p.y < 100 for p in choose(0.3 * ~lake, codes=np.where(lake, 9, 2)))


def test_novelty_draws_a_patch_where_doubt_is_even():
    first, *_ = choose(0.01, novelty=2.0 * within(200, 100, 220, 120))
    assert (first.x, first.y) == pytest.approx((210, 110), abs=10)
    assert first.unfamiliar_share == 1
    assert np.isnan(choose(0.01, novelty=np.nan)[0].unfamiliar_share)


def test_order_and_batches_change_nothing():
    random = np.random.default_rng(0)
    values = random.integers(0, 8000, len(XY)) / 2**14, 2, random.choice([1, 6], len(XY))
    assert choose(*values) == choose(*values, order=random.permutation(len(XY)), n_parts=3)


@pytest.mark.parametrize(("point_format", "crs", "unit"), [(6, 32631, 1), (1, 2994, 0.3048)])
def test_the_file_holds_the_patches_to_correct_and_their_context(tmp_path, point_format, crs, unit):
    xy = np.random.default_rng(0).uniform(0, [900, 12], (20_000, 2))
    xyz = (np.column_stack([xy, 5 * (xy[:, 0] % 50 < 10)]) + CORNER) / unit
    order = {"gps_time": np.arange(len(xy)), "return_number": 1, "number_of_returns": 1}
    tile = write_tile(tmp_path / "in.laz", xyz, crs=crs, point_format=point_format, **order)
    result = classify(tile, tmp_path / "out.laz", patches=tmp_path / "p.laz", patch_share=0.005)
    whole, part = laspy.read(result.output), laspy.read(result.patches_file)
    rows, inside = np.asarray(part.gps_time, int), np.isfinite(part.patch)
    assert (part.xyz == whole.xyz[rows]).all()
    assert 10 * inside.sum() < len(part) < len(whole) / 2
    assert (part.classification == np.where(inside, whole.classification[rows], 0)).all()
    assert (np.isfinite(part.confidence) == inside).all()
    for number, patch in enumerate(result.patches, 1):
        low, high = np.reshape(patch.bounds, (2, 2))
        expected = ((whole.xyz[:, :2] >= low) & (whole.xyz[:, :2] < high)).all(axis=1)
        assert rows[part.patch == number].tolist() == np.flatnonzero(expected).tolist()
        assert patch.points == expected.sum()
    assert part.header.mins == pytest.approx(part.xyz.min(axis=0), abs=1e-6)
    assert part.header.maxs == pytest.approx(part.xyz.max(axis=0), abs=1e-6)
    assert part.header.number_of_points_by_return[0] == len(part)
    assert part.header.parse_crs() == whole.header.parse_crs()


@pytest.mark.parametrize("count", [0, 1])
def test_hardly_any_points(tmp_path, count):
    tile = write_tile(tmp_path / "in.las", np.zeros((count, 3)))
    result = classify(tile, tmp_path / "out.las", patches=tmp_path / "p.laz")
    assert len(result.patches) == len(laspy.read(result.patches_file)) == count


def test_bad_requests_are_refused_before_any_work(tmp_path):
    tile, output = write_tile(tmp_path / "in.las", np.zeros((1, 3))), tmp_path / "out.las"
    causes = {tile: "also an input", output: "also the output", tmp_path / "p.txt": "not a lidar"}
    for patches, cause in causes.items():
        with pytest.raises(OutputError, match=cause):
            classify(tile, output, patches=patches, overwrite=True)
    with pytest.raises(InputError, match="--patch-share"):
        classify(tile, output, patch_share=1)
    assert list(tmp_path.iterdir()) == [tile]


def test_the_result_says_how_unfamiliar_the_points_are(tmp_path):
    def run(xyz, **options):
        tile = write_tile(tmp_path / "in.las", xyz + CORNER)
        result = classify(tile, tmp_path / "out.las", overwrite=True, **options)
        return result, classify_points(laspy.read(tile).xyz, **options).novelty

    model, xyz = load_model(), survey(size=50).xyz
    usual, novelty = run(xyz)
    assert usual.unfamiliar_share == (novelty > 1).mean()

    def rescaled(factor):
        scale = {"prototypes.scale": model.learner.familiar["prototypes.scale"] * factor}
        return replace(
            model, learner=replace(model.learner, familiar=model.learner.familiar | scale)
        )

    calm, alarmed = sorted(
        (run(xyz, model=rescaled(f))[0] for f in (0.01, 100)), key=lambda r: r.unfamiliar_share
    )
    assert (calm.is_unfamiliar, alarmed.is_unfamiliar) == (False, True)
    assert "unfamiliar" not in " ".join(describe(calm))
    assert "This survey is unfamiliar to the model" in " ".join(describe(alarmed))

    blind, novelty = run(xyz, model=replace(model, learner=replace(model.learner, familiar={})))
    assert np.isnan([blind.unfamiliar_share, *novelty]).all()
    assert not blind.is_unfamiliar


def test_training_on_patches_keeps_the_classes_that_they_lack(tmp_path):
    scene = survey()
    labelled = (scene.xyz[:, :2] % 40 < 10).all(axis=1) & np.isin(scene.classification, [2, 5])
    tile = write_survey(tmp_path / "tile.laz", classification=scene.classification * labelled)
    result = train(tile, tmp_path / "tuned.tsm", start_from="builtin", steps=40)
    assert result.classes == load_model().classes
    assert result.training_points + result.held_out_points == labelled.sum()
    [note] = (note for note in result.notes if "building" in note)
    assert "inherited" in note
    returns = scene.return_number, scene.number_of_returns
    before, after = (classify_points(scene.xyz, *returns, model=m) for m in (None, result.model))
    for code in (1, 6):
        own = scene.classification == code
        recalls = [(found.classification[own] == code).mean() for found in (before, after)]
        assert recalls[1] > 0.6 * recalls[0]


@pytest.mark.usefixtures("few_prototypes")
def test_whole_tiles_drop_what_they_lack_and_finer_classes_start_from_their_whole(tmp_path):
    codes = survey().classification
    dales = np.select([codes == 2, codes == 1, codes == 6], [1, 3, 8], 2)
    tile = write_survey(tmp_path / "tile.laz", classification=dales)
    result = train(tile, tmp_path / "tuned.tsm", start_from="builtin", scheme="dales", steps=1)
    assert [c.name for c in result.classes] == ["ground", "vegetation", "car", "building"]
    [note] = (note for note in result.notes if "the new model lacks" in note)
    assert "water" in note
    assert "other" not in note
    car = load_model(result.model).learner.weights[0]["output.weight"][..., 2]
    assert car == pytest.approx(load_model().learner.weights[0]["output.weight"][..., 0], abs=0.01)


@pytest.mark.usefixtures("few_prototypes")
def test_patches_are_read_in_the_codes_of_the_model_that_wrote_them(tmp_path):
    builtin, tile = load_model(), write_survey(tmp_path / "tile.laz")
    shifted = tuple(replace(c, codes=tuple(k + 1 for k in c.codes)) for c in builtin.classes)
    replace(builtin, classes=shifted).save(own := tmp_path / "own.tsm")
    patches = tmp_path / "my $(patches).laz"
    classify(tile, tmp_path / "out.laz", model=own, patches=patches, report=True, units="m")
    command = "train 'my $(patches).laz' --from own.tsm -o tuned.tsm --units m"
    assert command in html.unescape((tmp_path / "out.html").read_text(encoding="utf-8"))
    assert train(patches, tmp_path / "a.tsm", start_from=own, steps=1).classes == shifted

    las = laspy.read(patches)
    las.remove_extra_dim("patch")
    las.write(stripped := tmp_path / "stripped.laz")
    with pytest.raises(InputError, match="say what the codes mean with --scheme"):
        train(stripped, tmp_path / "b.tsm", start_from=own, steps=1)


@pytest.mark.usefixtures("few_prototypes")
def test_a_tuned_model_inherits_no_code_that_its_tiles_cannot_hold(tmp_path):
    scene = survey()
    codes = scene.classification * (scene.xyz[:, 0] < 20) * np.isin(scene.classification, [2, 5])
    tile = write_survey(tmp_path / "tile.laz", classification=codes, point_format=1)
    result = train(tile, tmp_path / "tuned.tsm", start_from="builtin", scheme="lidarhd", steps=1)
    assert "bridge" in [c.name for c in result.classes]
    assert classify(tile, tmp_path / "out.laz", model=result.model).points == len(codes)
