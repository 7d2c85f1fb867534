"""What an audit finds, and what it leaves alone, against the simulator's truth."""

import re

import laspy
import numpy as np
import pytest
from scenes import survey
from scipy.spatial import KDTree
from sklearn.metrics import average_precision_score

from terrasigma import InputError, audit, classify_points, load_model
from terrasigma.simulate.mistakes import mislabel_objects, spoil
from terrasigma.uncertainty import expected_calibration_error

VEGETATION = [3, 4, 5]


def heights(scene):
    ground = scene.xyz[scene.classification == 2]
    return scene.xyz[:, 2] - ground[KDTree(ground[:, :2]).query(scene.xyz[:, :2])[1], 2]


def contract_for(name):
    return f'overall = "2%"\nrequired = ["{name}"]'


@pytest.fixture(scope="module")
def suburb():
    return survey(size=110)


@pytest.mark.parametrize("discs", [False, True])
def test_patches_and_speckle_are_ranked_first_with_honest_odds(audited, suburb, discs):
    truth = suburb.classification
    codes = spoil(suburb.xyz, truth, np.random.default_rng(5), discs=discs)
    found, wrong = audited(codes, suburb), codes != truth
    assert average_precision_score(wrong, found.error) > 0.95
    assert expected_calibration_error(found.error, wrong) < 0.01
    assert found.result.expected_errors == pytest.approx(wrong.sum(), rel=0.2)
    flagged = found.error >= 0.5
    assert (found.suggested[flagged & wrong] == truth[flagged & wrong]).mean() > 0.9
    assert (found.suggested[~flagged] == codes[~flagged]).all()
    assert wrong[found.in_findings].mean() > 0.9


def test_a_right_delivery_is_left_almost_alone(audited, suburb):
    assert audited(suburb.classification, suburb).in_findings.mean() < 0.003


@pytest.mark.parametrize("trees", [5, 1])
def test_wires_are_found_though_every_one_is_called_vegetation(audited, scene, trees):
    truth = scene.classification
    codes = np.select([truth == 14, np.isin(truth, VEGETATION)], [5, trees], truth.astype(int))
    found = audited(codes)
    assert found.in_findings[truth == 14].mean() > 0.95
    worst = found.findings[0]
    assert (worst.delivered, worst.suggested) == (5, 14)
    assert worst.reason == f"labelled vegetation; looks like a wire, {worst.length:.0f} m long"


def test_a_whole_house_is_one_finding(audited, suburb):
    truth, covered = suburb.classification, []
    for seed in range(4):
        codes = mislabel_objects(suburb.xyz, truth, np.random.default_rng(seed), [6], 5, 0)
        found, wrong = audited(codes, suburb), codes != truth
        assert found.findings[0].reason.startswith("labelled vegetation; looks like a building, ")
        assert wrong[found.rows[0]].mean() > 0.95
        covered.append(wrong[found.rows[0]].sum() / wrong.sum())
    assert np.mean(covered) > 0.9


@pytest.fixture(scope="module")
def seen_rightly(scene):
    """Where the model itself is right, so that any finding is the audit's own fault."""
    seen = classify_points(scene.xyz, scene.return_number, scene.number_of_returns).classification
    both = np.isin(seen, VEGETATION) & np.isin(scene.classification, VEGETATION)
    return both | (seen == scene.classification)


def by_convention(scene, name):
    truth, draws = scene.classification, np.random.default_rng(0).random(len(scene.xyz))
    chosen, code = {
        "vegetation": (np.isin(truth, VEGETATION), 1),
        "low vegetation": (np.isin(truth, [3, 4]), 1),
        "building": (truth != 2, 1),
        "ground": ((truth == 2) & (draws < 0.6), 1),
        "wire": (truth == 14, 1),
        "bridge": (truth == 17, 2),
        "overlap as 1": ((scene.xyz[:, 0] < 60) & (draws < 0.5), 1),
        "overlap as 11": ((scene.xyz[:, 0] < 60) & (draws < 0.5), 11),
    }[name]
    return np.where(chosen, code, truth), chosen & (truth != code)


@pytest.mark.parametrize(
    "name",
    [
        *("vegetation", "low vegetation", "building", "ground", "wire", "bridge"),
        *("overlap as 1", "overlap as 11"),
    ],
)
def test_a_convention_is_no_error_and_is_named(audited, scene, seen_rightly, name):
    codes, moved = by_convention(scene, name)
    found = audited(codes)
    assert found.in_findings[moved & seen_rightly].mean() < 0.01
    assert found.error[moved & seen_rightly].mean() < 0.03
    assert any(f"is labelled {codes[moved][0]} " in line for line in found.result.conventions)


@pytest.mark.parametrize(
    ("name", "own"), [("vegetation", [5]), ("building", [6]), ("ground", [2]), ("wire", [14])]
)
def test_a_class_that_the_contract_requires_is_not_excused(audited, scene, name, own):
    codes, moved = by_convention(scene, name)
    found, moved = (
        audited(codes, contract=contract_for(name)),
        moved & np.isin(scene.classification, own),
    )
    assert found.in_findings[moved].mean() > 0.85
    assert np.isin(found.suggested[moved], own).mean() > 0.8
    assert not any(f"looks like {name} " in line for line in found.result.conventions)


@pytest.mark.parametrize("code", [7, 11, 16])
@pytest.mark.parametrize(("name", "own", "share"), [("wire", 14, 1), ("building", 6, 0.3)])
def test_nor_is_it_excused_as_noise_or_as_a_class_that_the_model_lacks(
    audited, scene, code, name, own, share
):
    truth = scene.classification
    moved = (truth == own) & (np.random.default_rng(0).random(len(truth)) < share)
    found = audited(np.where(moved, code, truth), contract=contract_for(name))
    assert (found.suggested[moved] == own).mean() > 0.85
    assert not any(f"looks like {name} " in line for line in found.result.conventions)


def test_wires_lost_to_a_noise_filter_are_found_without_a_contract(audited, scene):
    is_wire = scene.classification == 14
    assert audited(np.where(is_wire, 18, scene.classification)).in_findings[is_wire].mean() > 0.9


def test_a_contract_requires_the_classes_in_use_as_accept_does_and_may_ignore_codes(audited, scene):
    codes, moved = by_convention(scene, "ground")
    assert audited(codes, contract='overall = "2%"').in_findings[moved].mean() > 0.85
    assert np.isnan(audited(codes, contract='overall = "2%"\nignore = [1]').error[moved]).all()


@pytest.mark.parametrize(("classes", "code"), [([2], 1), ([6], 1), ([2, 5, 6], 1), ([5], 2)])
def test_a_stretch_that_the_vendor_skipped_is_no_convention(audited, suburb, classes, code):
    truth = suburb.classification
    skipped = np.isin(truth, classes) & (suburb.xyz[:, 0] < 45)
    found = audited(np.where(skipped, code, truth), suburb)
    for own in classes:
        # The voxels from 40 m to 48 m hold labelled points too.
        is_exempt = ((truth == 5) & (heights(suburb) < 3)) | (suburb.xyz[:, 0] >= 40)
        assert found.in_findings[skipped & (truth == own) & ~is_exempt].mean() > 0.9


@pytest.mark.parametrize(
    ("names", "n_notes"),
    [
        (
            [
                "unclassified",
                "ground",
                "low vegetation",
                "medium vegetation",
                "high vegetation",
                "Buildings",
            ],
            0,
        ),
        (["reste", "sol", "basse", "moyenne", "haute", "bati"], 6),
    ],
)
def test_a_scheme_may_use_its_own_names(audited, suburb, tmp_path, names, n_notes):
    lines = (f'"{name}" = {code}' for code, name in enumerate(names, 1))
    (tmp_path / "own.toml").write_text("\n".join(["[classes]", *lines]))
    truth = np.where(suburb.classification > 6, 0, suburb.classification).astype(np.uint8)
    codes = spoil(suburb.xyz, truth, np.random.default_rng(0), classes=[[2], [5], [6]])
    found = audited(codes, suburb, scheme=tmp_path / "own.toml")
    assert np.isfinite(found.error[truth > 0]).all()
    assert average_precision_score(codes != truth, np.nan_to_num(found.error)) > 0.9
    assert sum("[part_of]" in note for note in found.result.notes) == n_notes


def test_a_scheme_that_leaves_nothing_to_tell_apart_is_refused(audited, suburb, tmp_path):
    (tmp_path / "own.toml").write_text("[classes]\nground = 2")
    with pytest.raises(InputError, match="no point could be assessed"):
        audited(suburb.classification, suburb, scheme=tmp_path / "own.toml")


def test_a_tree_is_suggested_as_the_delivery_labels_its_trees(audited, suburb):
    truth = suburb.classification
    codes = np.where(np.isin(truth, VEGETATION), 1, truth)
    wrong = mislabel_objects(suburb.xyz, truth, np.random.default_rng(0), [5], 6, 0) != truth
    found = audited(np.where(wrong, 6, codes), suburb)
    assert (found.suggested[wrong] == 1).mean() > 0.9


def test_low_plants_are_suggested_as_the_delivery_labels_them(audited, suburb):
    agreed, is_low = by_convention(suburb, "low vegetation")
    spoilt = spoil(suburb.xyz, suburb.classification, np.random.default_rng(0), speckle=0.8)
    wrong = spoilt != suburb.classification
    found, control = audited(np.where(wrong, spoilt, agreed), suburb), audited(spoilt, suburb)
    floor = re.fullmatch(
        r"vegetation below about (.*) m is labelled 1 .*", found.result.conventions[-1]
    )
    assert float(floor[1]) == pytest.approx(2, abs=0.2)
    restored = (found.suggested[wrong & is_low] == 1).sum()
    assert restored > 0.9 * np.isin(control.suggested[wrong & is_low], [3, 4]).sum() > 20
    assert found.in_findings[is_low & ~wrong].mean() < 0.002


def test_a_house_left_unclassified_among_labelled_ones_is_found(audited, suburb):
    truth = suburb.classification
    codes = mislabel_objects(suburb.xyz, truth, np.random.default_rng(3), [6], 1, 0)
    assert audited(codes, suburb).in_findings[codes != truth].mean() > 0.8


def test_the_deliverys_own_height_bands_are_learnt_and_suggested(audited, scene, seen_rightly):
    truth, height = scene.classification, heights(scene)
    agreed = np.where(np.isin(truth, VEGETATION), 3 + np.digitize(height, [3, 8]), truth)
    codes = spoil(scene.xyz, agreed.astype(np.uint8), np.random.default_rng(0))
    found, wrong = audited(codes), (codes != agreed) & np.isin(agreed, VEGETATION)
    [line] = [line for line in found.result.conventions if "parted into 3/4/5" in line]
    low, high = map(float, line.split("about ")[1].removesuffix(" m").split(" and "))
    assert (low, high) == pytest.approx((3, 8), abs=0.3)
    assert (found.suggested[wrong] == agreed[wrong]).mean() > 0.85
    assert (
        found.in_findings[(codes == agreed) & np.isin(agreed, VEGETATION) & seen_rightly].mean()
        < 0.005
    )


def test_what_cannot_be_assessed_is_nan_and_is_listed(audited, scene):
    codes, kind = scene.classification.copy(), np.arange(len(scene.xyz)) % 40
    codes[kind == 0], codes[kind == 1], codes[kind == 2], codes[kind == 3] = 0, 12, 77, 1
    flags = {"withheld": kind == 4, "synthetic": kind == 5, "overlap": (kind == 3) | (kind == 6)}
    found = audited(codes, tile=flags)
    unassessed = (kind < 6) | ((kind == 6) & (codes == 1))
    assert (np.isnan(found.error) == unassessed).all()
    assert (np.isnan(found.suggested) == unassessed).all()
    assert found.result.undefined_codes == (77,)
    assert found.result.not_assessed == unassessed.sum()
    assert not found.in_findings[unassessed].any()


@pytest.mark.parametrize(
    ("scheme", "recoded", "wire"),
    [
        ("ahn", {3: 1, 4: 1, 5: 1, 7: 1, 18: 1, 17: 26}, 14),
        ("lidarhd", {14: 64, 15: 64, 7: 65, 18: 65}, 64),
        ("swisstopo", {4: 3, 5: 3, 7: 1, 18: 1}, 14),
        ("dales", {1: 3, 2: 1, 3: 2, 4: 2, 5: 2, 6: 8, 14: 5, 15: 7, 7: 0, 18: 0, 9: 1, 17: 1}, 5),
    ],
)
def test_other_schemes_are_audited_in_their_own_codes(
    audited, scene, seen_rightly, scheme, recoded, wire
):
    table, truth = np.arange(256), scene.classification
    table[[*recoded]] = [*recoded.values()]
    wrong = (truth == 14) & (scene.xyz[:, 0] < 50)
    found = audited(np.where(wrong, table[6], table[truth]), scheme=scheme)
    assert (found.suggested[wrong & seen_rightly] == wire).mean() > 0.9
    assert found.in_findings[~wrong & (truth != 9)].mean() < 0.005
    assert found.result.undefined_codes == ()


def test_a_model_with_few_classes_and_no_novelty_can_audit(audited, suburb, request):
    model = load_model(request.config.rootpath / "tests/lidar/stored/format-1.tsm")
    codes = spoil(suburb.xyz, suburb.classification, np.random.default_rng(2))
    found = audited(codes, suburb, model=model)
    assert average_precision_score(codes != suburb.classification, found.error) > 0.7


@pytest.mark.parametrize(
    ("name", "delivered", "looks"),
    [
        ("ca-quebec-corridor.laz", "vegetation", {"wire", "tower"}),
        ("br-eucalyptus-farm.laz", "vegetation", {"building"}),
        ("us-ne-2011ft-tiny.las", "building", {"vegetation"}),
    ],
)
def test_real_vendors_mistakes_are_in_the_top_ten(real_data, tmp_path, name, delivered, looks):
    worst = audit(real_data / "lidar/validation" / name, tmp_path).worst_findings[:10]
    assert looks <= {f.suggested_name for f in worst if f.delivered_name == delivered}
    las = laspy.read(tmp_path / name)
    assert np.abs(las.xyz - [worst[0].x, worst[0].y, worst[0].z]).sum(axis=1).min() < 1e-6
