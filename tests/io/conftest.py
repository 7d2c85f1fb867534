"""Files are made by laspy, so that what we read and write is checked by other code."""

import laspy
import numpy as np
import pytest
from second_reader import pdal, pdal_point, pdal_points  # noqa: F401

from terrasigma.io.foreign import convert
from terrasigma.io.las import open_tile
from terrasigma.io.las_writer import rewrite_tile


@pytest.fixture
def make_file(tmp_path):
    """Write random bytes in every field; `xyz` and named dimensions override them."""

    def make(
        name="in.las", *, n=500, point_format=6, version=None, extra=(), vlrs=(), evlrs=(),
        xyz=None, scales=(0.001, 0.001, 0.001), crs=None, **dimensions,
    ):  # fmt: skip
        header = laspy.LasHeader(point_format=point_format, version=version)
        header.add_extra_dims(list(extra))
        header.scales = np.array(scales)
        if xyz is not None:
            n, header.offsets = len(xyz), np.round(xyz[0])
        if crs is not None:
            header.add_crs(crs)
        header.vlrs.extend(vlrs)
        raw = np.random.default_rng(1).integers(0, 256, n * header.point_format.size, np.uint8)
        points = laspy.PackedPointRecord(raw.view(header.point_format.dtype()), header.point_format)
        las = laspy.LasData(header, points)
        if point_format >= 9:
            las.scanner_channel[:] = 0
        if xyz is not None:
            las.x, las.y, las.z = np.transpose(xyz)
        for dimension, values in dimensions.items():
            las[dimension] = values
        if evlrs:
            las.evlrs = laspy.vlrs.vlrlist.VLRList(evlrs)
        with np.errstate(invalid="ignore"):  # Random bytes include NaNs.
            las.write(tmp_path / name)
        return tmp_path / name

    return make


@pytest.fixture
def converted(tmp_path):
    """Convert a file, or bytes under some name, and read the result with laspy."""

    def run(source, name=None, units=None):
        if isinstance(source, bytes):
            (tmp_path / "source").write_bytes(source)
            source = tmp_path / "source"
        run.notes = convert(source, tmp_path / "converted.laz", name or source.name, units)
        return laspy.read(tmp_path / "converted.laz")

    return run


@pytest.fixture
def rewrite(tmp_path):
    """Give point i class i % 32 and, in field j, the value i + j / 4."""

    def run(source, name="out.las", fields=("confidence", "epistemic"), size=300):
        tile, done = open_tile(source), 0
        with rewrite_tile(tile, tmp_path / name, dict.fromkeys(fields, "A field")) as writer:
            for points in tile.chunks(size):
                index = done + np.arange(len(points))
                values = index[:, None] + np.arange(len(fields)) / 4
                writer.write(points, (index % 32).astype(np.uint8), values.astype(np.float32))
                done += len(points)
        run.notes = writer.notes
        return tmp_path / name

    return run


@pytest.fixture
def assert_survives():
    """Check an output of `rewrite` against its source, field by field, as laspy sees them."""

    def check(source, output):
        before, after = laspy.read(source), laspy.read(output)
        for name in ("version", "uuid", "file_source_id", "creation_date", "generating_software"):
            assert getattr(after.header, name) == getattr(before.header, name)
        for name in ("scales", "offsets", "mins", "maxs", "number_of_points_by_return"):
            np.testing.assert_array_equal(getattr(after.header, name), getattr(before.header, name))
        assert after.header.global_encoding.value == before.header.global_encoding.value
        assert after.point_format.id == before.point_format.id
        assert other_records(after) == other_records(before)
        for name in set(before.points.array.dtype.names) - {"confidence", "ExtraBytes"}:
            old, new = before.points.array[name], after.points.array[name]
            if name == "raw_classification":
                old, new = old >> 5, new >> 5
            assert name == "classification" or new.tobytes() == old.tobytes(), name
        index = np.arange(len(before.points))
        np.testing.assert_array_equal(after.classification, index % 32)
        np.testing.assert_array_equal(after.confidence, index)
        np.testing.assert_array_equal(after.epistemic, index + 0.25)
        assert after.confidence.dtype == np.float32
        return before, after

    def other_records(las):
        return [
            (vlr.user_id, vlr.record_id, vlr.description, vlr.record_data_bytes())
            for vlr in [*las.vlrs, *(las.evlrs or [])]
            if vlr.user_id not in ("copc", "laszip encoded")
            and (vlr.user_id, vlr.record_id) != ("LASF_Spec", 4)
        ]

    return check
