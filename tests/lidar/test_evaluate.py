import numpy as np
import pytest
from scenes import CORNER, write_tile
from sklearn import metrics

from terrasigma import InputError, evaluate

N = 4000
XYZ = np.random.default_rng(0).uniform(0, 50, (N, 3)) + CORNER


@pytest.fixture
def score(tmp_path):
    def run(codes, true_codes, *, xyz=XYZ, truth=(), options=(), **dimensions):
        predicted = write_tile(tmp_path / "predicted.las", xyz, classification=codes, **dimensions)
        reference = write_tile(tmp_path / "true.laz", XYZ, classification=true_codes, **dict(truth))
        return evaluate(predicted, reference, **dict(options))

    return run


def test_scores_match_scikit_learn(score):
    random = np.random.default_rng(1)
    truth, confidence = random.choice([2, 3, 5, 6, 70], N), random.integers(1, 256, N) / 256
    codes = np.where(random.random(N) < confidence, truth, random.choice([2, 4, 6, 14], N))
    result = score(codes, truth, confidence=confidence)
    truth, codes = (np.where(np.isin(c, [3, 4]), 5, c) for c in (truth, codes))
    order, right = [2, 5, 6, 70, 14], truth == codes
    assert [c.name for c in result.classes] == [
        "ground",
        "vegetation",
        "building",
        "class 70",
        "wire",
    ]
    iou = metrics.jaccard_score(truth, codes, labels=order, average=None)
    assert [c.iou for c in result.classes] == pytest.approx(iou)
    assert result.miou == pytest.approx(iou[:4].mean())
    assert result.accuracy == pytest.approx(right.mean())
    assert (
        result.confusion.counts == metrics.confusion_matrix(truth, codes, labels=order)[:4]
    ).all()
    assert result.calibration.auroc == pytest.approx(metrics.roc_auc_score(right, confidence))
    assert result.calibration.brier == pytest.approx(metrics.brier_score_loss(right, confidence))
    assert result.calibration.log_loss == pytest.approx(metrics.log_loss(right, confidence))
    gaps = np.bincount((confidence * 15).astype(int), confidence - right)
    assert result.calibration.ece == pytest.approx(np.abs(gaps).sum() / N)
    assert result.calibration.risk_coverage[-1]["risk"] == pytest.approx(1 - right.mean())


def test_a_partial_label_can_refute_a_class_but_not_confirm_it(score):
    truth, codes = np.tile([1, 1, 2, 26], N // 4), np.tile([5, 2, 2, 17], N // 4)
    result = score(codes, truth, options={"reference_scheme": "ahn"})
    assert result.accuracy == 0.75
    assert {c.name: c.iou for c in result.classes} == {"ground": 0.5, "bridge": 1.0}


def test_unlabelled_withheld_and_unassessed_points_are_left_out(score):
    kind = np.arange(N) % 4
    result = score(
        np.where(kind == 3, 2, 6),
        np.where(kind == 0, 0, 2),
        truth={"withheld": kind == 1},
        confidence=np.where(kind == 2, np.nan, 0.5),
    )
    assert (result.scored, result.accuracy) == (N // 4, 1.0)


@pytest.mark.parametrize("dimensions", [{}, {"confidence": 87.0}])
def test_another_tools_output_is_scored_without_calibration(score, dimensions):
    result = score(2, 2, **dimensions)
    assert (result.accuracy, result.calibration) == (1.0, None)
    assert "confidence" in result.notes[0]


def test_the_same_points_at_another_scale_are_the_same_points(score):
    assert score(2, 2, scales=[0.01] * 3).scored == N


def test_files_whose_points_differ_are_refused(score):
    with pytest.raises(InputError, match=r"has 3,999 points and .* has 4,000"):
        score(2, 2, xyz=XYZ[1:])
    with pytest.raises(InputError, match="differ in position at point 8;"):
        score(2, 2, xyz=XYZ[[*range(7), 8, 7, *range(9, N)]])
    with pytest.raises(InputError, match="differ in position at point 1;"):
        score(2, 2, xyz=XYZ + np.array([0, 0, 1]))


def test_a_reference_whose_classes_are_all_zero_is_refused(score):
    with pytest.raises(InputError, match="no labelled point"):
        score(2, 0)


def test_sets_are_scored_by_the_references_class(score):
    truth = np.tile([2, 2, 3, 70], N // 4)
    low = np.tile([1 << 2, 1 << 6, 1 << 2 | 0b111000, 1 << 2], N // 4)
    high, sizes = np.tile([0, 0, 0, 1 << 70 - 48], N // 4), np.tile([1, 1, 2, 2], N // 4)
    sets = score(2, truth, set_size=sizes, class_set=low, class_set_48=high).sets
    assert [(s.name, s.points, s.coverage, s.mean_size) for s in (*sets.classes, sets.overall)] == [
        ("ground", N // 2, 0.5, 1),
        ("vegetation", N // 4, 1, 2),
        ("class 70", N // 4, 1, 2),
        ("all", N, 0.75, 1.5),
    ]
    assert sets.promised is None
    assert score(2, truth).sets is None


@pytest.mark.parametrize("value", [0.5, -1, np.nan, np.inf])
def test_fields_that_are_not_sets_are_named_and_not_scored(score, value):
    result = score(2, 2, set_size=1, class_set=value)
    assert result.sets is None
    assert "hold no sets" in result.notes[-1]


def test_finer_classes_count_as_their_whole_only_against_a_scheme_without_them(score):
    dales, asprs = np.tile([1, 3, 4, 6, 7], N // 5), np.tile([2, 1, 1, 6, 15], N // 5)
    result = score(asprs, dales, options={"reference_scheme": "dales"})
    assert result.accuracy == 0.8
    ious = {c.name: c.iou for c in result.classes}
    assert ious == {"ground": 1, "other": pytest.approx(2 / 3), "tower": 1, "building": 0}
    assert (
        score(dales, asprs, options={"scheme": "dales", "reference_scheme": "asprs"}).accuracy
        == 0.8
    )
    assert score(3, dales, options={"scheme": "dales"}).accuracy == 0.2


def test_two_folders_score_as_one_tile_that_holds_them_all(score, tmp_path):
    random = np.random.default_rng(2)
    (codes, truth), confidence = random.choice([2, 5, 6], (2, N)), random.integers(1, 256, N) / 256
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    for folder in (ours, theirs):
        folder.mkdir()
    for name, rows in (("a", slice(1000)), ("b", slice(1000, None))):
        own = {"classification": codes[rows], "confidence": confidence[rows]}
        write_tile(ours / f"{name}.laz", XYZ[rows], **own)
        write_tile(theirs / f"{name}.las", XYZ[rows], classification=truth[rows])
    write_tile(ours / "unchecked.laz", XYZ)
    pooled = evaluate(ours, theirs)
    assert pooled.accuracy == (codes == truth).mean()
    assert pooled == score(codes, truth, confidence=confidence)
    with pytest.raises(InputError, match="two files or two folders"):
        evaluate(ours, theirs / "a.las")
    # `classify` calls this one's output a.laz.
    (theirs / "a.las").unlink()
    write_tile(theirs / "a.copc.laz", XYZ[:1000], classification=truth[:1000])
    assert evaluate(ours, theirs) == pooled
    (ours / "b.laz").unlink()
    with pytest.raises(InputError, match=r"no tile named like .*b\.las"):
        evaluate(ours, theirs)


def test_tiles_may_be_urls(tmp_path):
    paths = [write_tile(tmp_path / name, XYZ, classification=2) for name in ("a.las", "b.laz")]
    assert evaluate(*(path.as_uri() for path in paths)).scored == N


def test_a_reference_that_leaves_much_in_class_1_is_pointed_out(score):
    ground, half = np.full(N, 2), np.arange(N) % 2 == 0
    assert "100% of the errors are on the reference's class 1" in score(ground, 2 - half).notes[-1]
    assert "class 1" not in " ".join(score(ground, 2 + 4 * half).notes)
