import laspy
import numpy as np
import pytest
from scenes import FIELDS

from terrasigma import InputError, classify, evaluate

REFUSED = {
    "v12-empty.las": "1,065 points.* 0",
    "v14-pf7-laszip-item-v4.laz": "version 4",
    "v14-pf9.laz": "--units",
    "v15-pf9.las": "--units",
}


def test_every_format_sample_is_classified_whole_or_refused_with_its_cause(real_data, tmp_path):
    paths = sorted((real_data / "formats").glob("*.la[sz]"))
    assert len(paths) > 30
    for path in paths:
        output = tmp_path / f"{path.name.split('.')[0]}{path.suffix}"
        if path.name in REFUSED:
            with pytest.raises(InputError, match=REFUSED[path.name]):
                classify(path, output)
            assert not output.exists()
            continue
        result = classify(path, output, report=True, overwrite=True)
        before, after = laspy.read(path), laspy.read(output)
        for name in set(before.point_format.standard_dimension_names) - {"classification"}:
            assert np.array_equal(before[name], after[name], equal_nan=True), (path.name, name)
        kept = np.isnan(np.column_stack([after[name] for name in FIELDS])).any(axis=1)
        assert kept.sum() == result.not_assessed
        assert np.array_equal(before.classification[kept], after.classification[kept])


@pytest.mark.parametrize(
    "name", ["lidar/validation/no-holtalen.laz", "formats/v12-us-survey-feet.las"]
)
def test_the_ground_of_an_unseen_survey_is_found(real_data, tmp_path, name):
    classify(real_data / name, tmp_path / "out.laz")
    result = evaluate(tmp_path / "out.laz", real_data / name, reference_scheme="ground-only")
    assert {c.name: c.recall for c in result.classes}["ground"] > 0.97
