"""`train --distil`."""

import numpy as np
import pytest
from scenes import write_survey

from terrasigma import InputError, load_model, train
from terrasigma.lidar.learning.crops import CropSampler
from terrasigma.lidar.learning.surveys import REVIEWED, SurveySet, has_mark
from terrasigma.lidar.learning.variety import keep_varied_squares
from terrasigma.lidar.schemes import load_scheme
from terrasigma.lidar.sources import from_arrays
from terrasigma.progress import silent

NAMES, WEST_OF_WOOD = ["ground", "vegetation", "water"], 288


def plain(data, east=0):
    """Ten squares by four: bare but for a wood in the last column, and a puddle in the first."""
    random = np.random.default_rng(0)
    xyz = random.uniform(0.1, [319.9, 127.9, 0.12], (40_000, 3))
    is_tree = (xyz[:, 0] > WEST_OF_WOOD) & (random.random(len(xyz)) < 0.6)
    xyz[is_tree, 2] = random.uniform(3, 20, is_tree.sum())
    is_puddle = np.hypot(xyz[:, 0] - 16, xyz[:, 1] - 48) < 2
    codes = np.select([is_tree, is_puddle], [5, 9], 2)
    data.add(load_scheme("asprs"), from_arrays(xyz + np.array([east, 0, 0]), codes=codes))


def distil(data, keep):
    return keep_varied_squares(data, NAMES, load_model().learner, keep, 0, silent)


def test_rare_ground_is_favoured_and_no_class_is_lost():
    with SurveySet() as data:
        plain(data)
        data.split(period=None)
        assert distil(data, 14) == (14, 40)
        x, y, label, _ = data.surveys[0].anchors.T
    squares = {*zip(x // 32, y // 32, strict=True)}
    assert len(squares) == 14
    assert set(label) == {2, 5, 9}
    # At random, all four would be kept once in ninety.
    assert sum(column == WEST_OF_WOOD // 32 for column, _ in squares) == 4


def test_too_few_squares_for_every_class_are_refused():
    with SurveySet() as data:
        plain(data)
        data.split(period=None)
        with pytest.raises(InputError, match="would lose a class; keep 2 squares or more"):
            distil(data, 1)


def test_a_survey_with_no_square_left_gives_no_crop_but_verdicts_stay():
    with SurveySet() as data:
        for east in (0, 3200, 6400):
            plain(data, east)
        data.split(period=None)
        data.surveys[2].anchors[:5, 2] += REVIEWED
        data.surveys[2].counts[2 + REVIEWED] = 5
        distil(data, 2)
        assert [len(survey.anchors) for survey in data.surveys[1:]] == [0, 5]
        assert has_mark(data.surveys[2].anchors[:, 2].astype(int), REVIEWED).all()
        assert data.surveys[1].odds(NAMES) == 0
        sampler, random = CropSampler(data, NAMES, 0), np.random.default_rng(0)
        assert all(sampler(random).allowed.any() for _ in range(8))


@pytest.mark.usefixtures("few_prototypes")
def test_it_changes_the_weights_but_not_the_classes_or_what_is_held_out(tmp_path):
    tile = write_survey(tmp_path / "tile.laz")
    whole, few, every = (
        train(tile, tmp_path / f"{n}.tsm", start_from="builtin", steps=1, distil=n)
        for n in (None, 8, 10_000)
    )
    assert (few.classes, few.held_out_points) == (whole.classes, whole.held_out_points)
    assert (whole.kept_squares, few.kept_squares) == (None, 8)
    assert f"--distil keeps 8 of {every.kept_squares} squares of 8 m" in few.notes
    biases = [load_model(r.model).learner.weights[0]["head.bias"] for r in (whole, few, every)]
    assert [np.array_equal(biases[0], own) for own in biases[1:]] == [False, True]


@pytest.mark.parametrize("distil", [0, True, 2.5])
def test_a_bad_count_is_refused_before_any_tile_is_read(tmp_path, distil):
    with pytest.raises(InputError, match="--distil must be a whole number"):
        train(tmp_path / "missing.laz", tmp_path / "m.tsm", distil=distil)
