import re
import struct

import laspy
import numpy as np
import pytest

from terrasigma.errors import InputError
from terrasigma.io.las import open_tile
from terrasigma.io.laz import CodecError, codec_errors

KINDS = [("in.las", 1), ("in.las", 6), ("in.laz", 1), ("in.laz", 6)]


def patch(path, at, layout, *values):
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, at, *values)
    path.write_bytes(data)


def points_start(path):
    return struct.unpack_from("<I", path.read_bytes(), 96)[0]


def promise(path, point_format, count):
    patch(path, *((247, "<Q") if point_format >= 6 else (107, "<I")), count)


def refusal(path):
    with pytest.raises(InputError) as caught:
        list(open_tile(path).chunks())
    message = str(caught.value)
    assert path.name in message
    assert "\n" not in message
    return message


@pytest.mark.parametrize("name", ["in.las", "in.laz"])
@pytest.mark.parametrize("point_format", range(11))
def test_fields_agree_with_laspy(make_file, name, point_format):
    extra = laspy.ExtraBytesParams("gain", "i2", scales=[0.01], offsets=[5.0])
    path = make_file(name, point_format=point_format, extra=[extra])
    tile, las = open_tile(path), laspy.read(path)
    chunks = list(tile.chunks(200))
    assert [len(chunk) for chunk in chunks] == [200, 200, 100]
    points = tile.points(np.concatenate([chunk.records for chunk in chunks]))
    np.testing.assert_array_equal(points.integer_xyz.T, [las.X, las.Y, las.Z])
    assert np.shares_memory(points.integer_xyz, points.records)
    for field in ("classification", "return_number", "number_of_returns", "withheld", "synthetic"):
        np.testing.assert_array_equal(getattr(points, field), las[field])
    np.testing.assert_allclose(points.field("gain"), las.gain)
    assert (tile.field_names, tile.notes) == (("gain",), ())
    with pytest.raises(InputError, match=r"no field 'colour'.*gain"):
        points.field("colour")


@pytest.mark.parametrize(("name", "point_format"), KINDS)
@pytest.mark.parametrize("error", [-50_001, -3, -1, 1, 3, 64_124])
def test_a_wrong_count_is_refused_with_both_counts(make_file, name, point_format, error):
    path = make_file(name, n=50_400, point_format=point_format)
    promise(path, point_format, 50_400 + error)
    assert f"promises {50_400 + error:,} points but it holds 50,400" in refusal(path)


@pytest.mark.parametrize(("name", "point_format"), KINDS)
def test_a_count_left_at_zero_is_not_an_empty_file(make_file, name, point_format):
    path = make_file(name, point_format=point_format)
    promise(path, point_format, 0)
    assert "promises 0 points but it holds 500" in refusal(path)


def test_a_las_cut_at_a_record_boundary_is_refused(make_file):
    path = make_file(n=100, point_format=0)
    path.write_bytes(path.read_bytes()[: -40 * 20])
    assert "promises 100 points but it holds 60" in refusal(path)


@pytest.mark.parametrize(
    ("point_format", "low", "high"), [(1, 53_500, 54_500), (6, 50_000, 50_000)]
)
def test_a_cut_laz_says_how_much_is_left(make_file, point_format, low, high):
    path = make_file("in.laz", n=60_000, point_format=point_format)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * 0.9)])
    held = re.search(r"promises 60,000 points but it holds ([\d,]+)", refusal(path))[1]
    assert low <= int(held.replace(",", "")) <= high


@pytest.mark.parametrize("point_format", [1, 6])
@pytest.mark.parametrize("lost", [3, 10])
def test_a_cut_chunk_table_is_refused(make_file, point_format, lost):
    path = make_file("in.laz", point_format=point_format)
    path.write_bytes(path.read_bytes()[:-lost])
    assert "promises 500 points and it holds 500, but its LAZ chunk table" in refusal(path)


def test_an_absurd_chunk_count_does_not_end_the_process(make_file):
    path = make_file("in.laz")
    (table,) = struct.unpack_from("<q", path.read_bytes(), points_start(path))
    patch(path, table + 4, "<I", 2**32 - 1)
    assert "chunk table" in refusal(path)


def test_a_streamed_laz_keeps_its_table_position_last(make_file):
    path = make_file("in.laz", n=50_400, point_format=1)
    start, data = points_start(path), path.read_bytes()
    path.write_bytes(data + data[start : start + 8])
    patch(path, start, "<q", -1)
    assert sum(map(len, open_tile(path).chunks())) == 50_400


@pytest.mark.parametrize(("name", "point_format"), KINDS)
def test_every_cut_is_refused(make_file, name, point_format):
    evlrs = [laspy.VLR("survey", 1, "", b"notes")] if point_format == 6 else []
    path = make_file(name, n=5, point_format=point_format, evlrs=evlrs)
    data = path.read_bytes()
    for size in range(len(data)):
        path.write_bytes(data[:size])
        refusal(path)


@pytest.mark.parametrize(
    ("at", "layout", "value", "finding"),
    [
        (0, "4s", b"ply\n", "not a LAS"),
        (24, "B", 2, "LAS 2.4"),
        (100, "<I", 4_000_000_000, "4,000,000,000 VLRs"),
        (104, "B", 11, "point format 11"),
        (104, "B", 0x86, "LASzip record is missing"),
        (105, "<H", 12, "too short"),
        (131, "<d", 0.0, "scales"),
        (147, "<d", np.nan, "scales"),
        (243, "<I", 4_000_000_000, "EVLRs"),
    ],
)
def test_a_damaged_header_is_one_line(make_file, at, layout, value, finding):
    path = make_file()
    patch(path, at, layout, value)
    assert finding in refusal(path)


def test_missing_files_and_folders(tmp_path):
    assert "does not exist" in refusal(tmp_path / "absent.laz")
    assert "cannot be read" in refusal(tmp_path)


def test_a_newer_laszip_item_is_named(make_file):
    path = make_file("in.laz")
    patch(path, points_start(path) - 2, "<H", 4)
    assert "LASzip item version 4" in refusal(path)


def test_a_rust_panic_is_an_ordinary_error():
    panic = type("PanicException", (BaseException,), {})
    with pytest.raises(CodecError, match="out of bounds"), codec_errors():
        raise panic("index\nout of bounds")


def test_zero_padding_is_tolerated(make_file):
    path = make_file()
    path.write_bytes(path.read_bytes() + bytes(100))
    assert "100 bytes of padding" in open_tile(path).notes[0]


def test_a_file_that_shrinks_after_opening_is_refused(make_file):
    path = make_file()
    tile = open_tile(path)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(InputError, match="promises 500 points but it holds 490"):
        list(tile.chunks(200))
