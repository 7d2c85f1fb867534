from dataclasses import replace

import numpy as np
import pytest
from audits import amend, write_audit
from judging import judge
from scenes import CORNER, survey, write_survey, write_tile

from terrasigma import InputError, OutputError, classify_points, train
from terrasigma.lidar.auditing.folder import INDEX
from terrasigma.lidar.learning.crops import CropSampler
from terrasigma.lidar.learning.inputs import open_inputs
from terrasigma.lidar.learning.surveys import SurveySet
from terrasigma.lidar.reviewing.verdicts import CONFIRMED, DISMISSED, UNSURE, VERDICTS
from terrasigma.lidar.schemes import PointClass, load_scheme

N = 6000


def flat_audit(folder, name="audit", doubted=(), codes=None, **options):
    """Points in order of x over 400 m: ground, and from row 3000 on a building."""
    xyz = np.random.default_rng(0).uniform(0, [400, 100, 0.1], (N, 3))
    xyz = xyz[xyz[:, 0].argsort()] + CORNER
    codes = np.repeat([2, 6], N // 2) if codes is None else codes
    path = write_tile(folder / f"{name}.laz", xyz, classification=codes)
    label_error = np.where(np.isin(np.arange(N), doubted), 0.9, 0.01)
    label_error[-50:] = np.nan
    return write_audit(folder / name, [(path, label_error, codes, [])], **options)


def read(data, audit):
    [tile] = open_inputs(audit.folder, None).tiles
    data.add(audit.settings.scheme, tile.chunks())
    data.split()
    return data.surveys[0]


@pytest.mark.usefixtures("few_prototypes")
def test_each_point_has_the_label_that_its_review_gives_it(tmp_path):
    audit = flat_audit(tmp_path, doubted=range(1000))
    judge(audit, "audit.laz", CONFIRMED, range(300), 9)
    judge(audit, "audit.laz", DISMISSED, range(200, 400), 2)
    judge(audit, "audit.laz", UNSURE, [*range(350, 500), *range(2000, 2100)], 2)
    names = ["ground", "building", "water"]
    with SurveySet() as data:
        found = read(data, audit)
    taught, held_out = (found.counts @ found.allowed(names, side) for side in (False, True))
    # 200 points are water, 150 are dismissed, and the other 650 of the 1000 stay in doubt.
    assert (taught + held_out).tolist() == [150 + 2000, 3000, 200]
    assert held_out[0] > 0
    assert held_out[2] == 0

    result = train(audit.folder, tmp_path / "model.tsm", steps=1)
    assert (result.reviewed_points, result.doubted_points) == (350, 650)
    assert result.training_points + result.held_out_points == N - 650
    assert any("leave out what the audit doubts" in note for note in result.notes)


def test_a_dismissal_makes_points_count_for_more(tmp_path):
    """Water and a bridge are equally rare, and placed alike; only the water was reviewed."""
    codes = np.full(N, 2)
    codes[1500:1560], codes[4440:4500] = 9, 17
    audit = flat_audit(tmp_path, codes=codes)
    judge(audit, "audit.laz", DISMISSED, range(1500, 1560), 9)
    with SurveySet() as data:
        read(data, audit)
        sampler, random = (
            CropSampler(data, ["ground", "water", "bridge"], 0),
            np.random.default_rng(0),
        )
        examples = [sampler(random) for _ in range(100)]
    assert np.mean([example.allowed[:, 1].any() for example in examples]) > 0.5
    ground, water, bridge = sum(e.weights @ e.allowed for e in examples)
    assert ground >= water > 3 * bridge > 0


def test_a_partly_reviewed_error_is_not_repeated_elsewhere(tmp_path):
    """Every building is delivered as vegetation. The audit sees 70%, and 20% is reviewed."""
    scene = survey(density=3)
    is_built = scene.classification == 6
    codes = np.where(is_built, 5, scene.classification)
    path = write_survey(tmp_path / "a.laz", scene, classification=codes)
    luck = np.random.default_rng(0).random(1000)[(scene.xyz[:, :2] // 5).astype(int) @ [1, 30]]
    label_error = np.where(is_built & (luck < 0.7), 0.9, 0.01)
    audit = write_audit(tmp_path / "audit", [(path, label_error, codes, [])])
    reviewed = np.flatnonzero(is_built & (luck < 0.2))
    judge(audit, "a.laz", CONFIRMED, reviewed, 6)
    codes[reviewed] = 6
    corrected = write_survey(tmp_path / "corrected.laz", scene, classification=codes)

    def recall(source):
        model = train(source, tmp_path / "m.tsm", steps=60, overwrite=True)
        fields = scene.xyz, scene.return_number, scene.number_of_returns
        said = classify_points(*fields, model=model.model).classification
        assert np.mean(said[~is_built] == 6) < 0.02
        return np.mean(said[is_built & (codes != 6)] == 6)

    # The 30% that the audit misses still teach the opposite.
    assert recall(corrected) < 0.3
    assert recall(audit.folder) > 0.7


@pytest.mark.usefixtures("few_prototypes")
def test_the_audits_scheme_bands_and_units_are_the_defaults(tmp_path):
    audit = flat_audit(tmp_path, codes=np.tile([2, 3, 5, 65], N // 4), scheme="lidarhd")
    bands = PointClass("vegetation", (3, 5), (0.7,))
    classes = tuple(bands if c.name == bands.name else c for c in audit.settings.classes)
    settings = replace(audit.settings, classes=classes, units="ft")
    amend(audit, settings)
    result = train([audit.folder, audit.folder / "audit.laz"], tmp_path / "a.tsm", steps=1)
    assert result.classes[1:] == (bands, PointClass("noise", (65,)))
    assert result.training_points + result.held_out_points == N
    assert "--units sets foot" in result.notes[0]
    assert "run `review`" in result.notes[1]

    result = train(
        audit.folder, tmp_path / "b.tsm", scheme=load_scheme("asprs"), units="m", steps=1
    )
    assert result.classes[-1].name == "class 65"
    assert "--units sets metre" in result.notes[0]


@pytest.mark.usefixtures("few_prototypes")
def test_a_class_that_is_only_doubted_is_not_learnt(tmp_path):
    audit = flat_audit(tmp_path, doubted=range(100), codes=np.repeat([9, 2, 6], [100, 2900, 3000]))
    result = train(audit.folder, tmp_path / "model.tsm", steps=1)
    assert [c.name for c in result.classes] == ["ground", "building"]


def test_refusals(tmp_path):
    audit, other = flat_audit(tmp_path), flat_audit(tmp_path, "other", scheme="ahn")
    judge(audit, "audit.laz", CONFIRMED, [1], 6)
    for kept in (audit.folder / VERDICTS, audit.folder / INDEX, tmp_path / "audit.laz"):
        with pytest.raises(OutputError, match="is also an input"):
            train(audit.folder, kept, overwrite=True)
    with pytest.raises(InputError, match="audited with different schemes"):
        train([audit.folder, other.folder], tmp_path / "model.tsm")
    write_tile(tmp_path / "audit.laz", CORNER[None])
    with pytest.raises(InputError, match="has changed since the audit"):
        train(audit.folder, tmp_path / "model.tsm")
    assert not (tmp_path / "model.tsm").exists()
