"""Counts, classes and extra bytes."""

import struct
from dataclasses import replace

import laspy
import numpy as np
import pytest
from scenes import CORNER, FIELDS, write_tile

from terrasigma import InputError, OutputError, audit, classify, classify_points, load_model
from terrasigma.io.model_file import read_model, write_model
from terrasigma.lidar.schemes import PointClass


def with_extra(path, params, values):
    las = laspy.read(path)
    las.add_extra_dim(params)
    las.points.array[params.name] = values
    las.write(path)
    return las


def descriptors(las):
    [record] = las.vlrs.get("ExtraBytesVlr")
    return record.record_data_bytes()


@pytest.mark.parametrize("name", ["short.las", "short.laz"])
def test_reading_fails_with_a_buffer_size_error(tile, scene, out, name):
    path, held = tile(name, point_format=1), len(scene.xyz)
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, 107, held + 640)
    path.write_bytes(data)
    with pytest.raises(InputError, match=f"{name} .* {held + 640:,} points .* {held:,};"):
        classify(path, out)
    assert not out.exists()


def test_pdal_shows_class_164_where_4_was_written(tile, scene, classified, out, pdal_points):
    kind = np.arange(len(scene.xyz)) % 10
    flags = {"withheld": kind == 0, "synthetic": kind == 0, "key_point": kind == 1}
    las = classified(tile(point_format=1, classification=4, **flags))
    assert (las.points.array["raw_classification"][kind == 0] == 164).all()
    seen = pdal_points(out)
    np.testing.assert_array_equal(seen["Classification"], las.classification)
    assert (seen["Classification"] == scene.classification)[kind == 1].mean() > 0.9
    for name, values in flags.items():
        np.testing.assert_array_equal(seen[name.title().replace("_", "")], values)


def test_saving_dies_because_the_input_was_copc(tile, scene, classified, out, tmp_path):
    classify(tile(), source := tmp_path / "in.copc.laz")
    assert laspy.read(source).vlrs[0].user_id == "copc"
    las = classified(source)
    assert len(las) == len(scene.xyz)
    assert "copc" not in {record.user_id for record in [*las.vlrs, *las.evlrs]}

    stages = []
    with pytest.raises(OutputError, match="cannot be written"):
        classify(source, out / "under a file.laz", progress=lambda stage, *_: stages.append(stage))
    assert not stages


def test_class_99_comes_back_as_class_3(tile, classified, out):
    model = load_model()
    classes = (PointClass("mine", (99,)) if c.name == "building" else c for c in model.classes)
    model, stages = replace(model, classes=tuple(classes)), []
    with pytest.raises(OutputError, match="point format 3, which cannot hold class 99"):
        classified(tile(point_format=3), model=model, progress=lambda *told: stages.append(told))
    assert not stages
    assert not out.exists()
    assert 99 in np.array(classified(tile(point_format=6), model=model).classification)


def test_scale_and_offset_of_extra_bytes_vanish(tile, scene, classified):
    params = laspy.ExtraBytesParams("Reflectance", "i2", "RIEGL", offsets=[-3], scales=[0.01])
    raw = np.arange(len(scene.xyz)) - 2000
    with_extra(source := tile(), params, raw)
    las = classified(source)
    assert descriptors(las).startswith(descriptors(laspy.read(source)))
    assert list(las.point_format.extra_dimension_names) == ["Reflectance", *FIELDS]
    np.testing.assert_array_equal(las.points.array["Reflectance"], raw)
    np.testing.assert_allclose(las.Reflectance, raw / 100 - 3)


def test_extra_bytes_are_described_as_longer_than_the_record(tile, scene, classified):
    with_extra(source := tile(point_format=1), laspy.ExtraBytesParams("gain", "u2"), 7)
    # Now it is said to be a double.
    source.write_bytes(source.read_bytes().replace(b"\x03\x06gain", b"\x0a\x06gain"))
    with pytest.raises(laspy.LaspyException):
        laspy.read(source)
    las = classified(source)
    assert any("longer than the point record" in note for note in classified.result.notes)
    assert (np.array(las.classification) == scene.classification).mean() > 0.9
    assert las.header.point_format.size == 28 + 2 + 4 * len(FIELDS)
    assert ((las.confidence > 0) & (las.confidence < 1)).all()


def test_confidence_disappears_in_qgis(tile, classified, out, pdal_points):
    """The input has a byte of that name, as from Metashape. QGIS indexes clouds with PDAL."""
    with_extra(source := tile(), laspy.ExtraBytesParams("Confidence", "u1"), 200)
    las, seen = classified(source), pdal_points(out)
    assert [(d.name, d.dtype) for d in las.point_format.extra_dimensions] == [
        (name, np.float32) for name in FIELDS
    ]
    for name in FIELDS:
        np.testing.assert_allclose(seen[name], las[name], atol=1e-8)


def test_smooth_values_are_floored_in_a_web_viewer(tile, classified, tmp_path):
    """Such a viewer takes the raw bytes, and ignores any scale."""
    audit(source := tile(), tmp_path / "audit")
    audited = laspy.read(tmp_path / "audit" / source.name)
    for las, name in [(classified(source), "confidence"), (audited, "label_error")]:
        field, raw = las.point_format.dimension_by_name(name), las.points.array[name]
        assert (field.scales, field.offsets, raw.dtype) == (None, None, np.float32)
        assert len(np.unique(raw[(raw > 0) & (raw < 1)])) > 20


def test_the_model_errors_on_tiles_without_colour(tile, scene, classified, tmp_path):
    """And a model that did need colour would be refused before any tile is opened."""
    bare = classified(tile(point_format=0)).classification
    coloured = classified(tile(point_format=8, red=900, nir=40_000, intensity=77)).classification
    np.testing.assert_array_equal(bare, coloured)
    assert (np.array(bare) == scene.classification).mean() > 0.9

    load_model().save(path := tmp_path / "colour.tsm")
    file = read_model(path, "lidar-classifier")
    needs = {"required_fields": [*file.description["required_fields"], "nir"]}
    write_model(path, "lidar-classifier", file.description | needs, file.arrays)
    with pytest.raises(InputError, match=r"colour\.tsm cannot be used: it needs features"):
        classified(tmp_path / "absent.laz", model=path)


def test_fewer_predictions_come_out_than_points_went_in(scene, tmp_path, classified):
    """Every point has two twins in its voxel, somewhere else in the file."""
    rows = np.random.default_rng(0).permutation(3 * len(scene.xyz)) % len(scene.xyz)
    source = write_tile(tmp_path / "in.laz", scene.xyz[rows] + CORNER, gps_time=rows)
    las = classified(source)
    np.testing.assert_array_equal(las.gps_time, rows)
    assert np.isfinite(las.confidence).all()
    assert (las.classification == scene.classification[rows]).mean() > 0.9
    np.testing.assert_array_equal(classify_points(las.xyz).classification, las.classification)
