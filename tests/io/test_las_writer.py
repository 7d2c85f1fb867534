import struct

import laspy
import numpy as np
import pytest
from laspy import ExtraBytesParams

from terrasigma.errors import OutputError
from terrasigma.io.las import open_tile
from terrasigma.io.las_writer import check_tile_output, rewrite_tile
from terrasigma.io.new_cloud import write_cloud

GAIN = ExtraBytesParams("gain", "i2", "RIEGL", scales=[0.01], offsets=[5.0], no_data=[-1])
SINGLE = {"classification": 2, "return_number": 1, "number_of_returns": 1}


def descriptor(name, data_type):
    return struct.pack("<2xBx32s156x", data_type, name.encode())


def with_descriptors(make_file, extra_bytes, *payloads):
    """A file whose extra bytes are described by these VLRs, however wrongly."""
    path = make_file(
        extra=[ExtraBytesParams(f"b{i}", "u1") for i in range(extra_bytes)],
        vlrs=[laspy.VLR("Stand_in_", 4, "", payload) for payload in payloads],
    )
    raw = laspy.read(path).points.array.view(np.uint8).reshape(500, -1)[:, 30:]
    data = path.read_bytes().replace(b"LASF_Spec", b"Discarded")
    path.write_bytes(data.replace(b"Stand_in_", b"LASF_Spec"))
    return path, raw


def extra_bytes_of(las):
    return las.points.array.view(np.uint8).reshape(len(las.points), -1)[:, 30:-8]


@pytest.mark.parametrize(("source", "output"), [("in.las", "out.LAZ"), ("in.laz", "out.las")])
@pytest.mark.parametrize("point_format", range(11))
def test_everything_else_survives(
    make_file, rewrite, assert_survives, source, output, point_format
):
    path = make_file(
        source,
        point_format=point_format,
        scales=(1e-4, 2.5e-4, 1e-5),
        extra=[GAIN, ExtraBytesParams("normal", "3f4")],
        vlrs=[laspy.VLR("vendor", 7, "Calibration", bytes(range(256)))],
        evlrs=[laspy.VLR("vendor", 8, "Log", bytes(70_000))] if point_format >= 6 else [],
    )
    before, after = assert_survives(path, rewrite(path, output))
    old, new = (las.vlrs.get("ExtraBytesVlr")[0].record_data_bytes() for las in (before, after))
    assert new.startswith(old)
    assert after.header.are_points_compressed == (output == "out.LAZ")


@pytest.mark.parametrize("n", [0, 1, 50_000, 100_001])
@pytest.mark.parametrize("point_format", [1, 6])
def test_any_size_streams_through_laz(make_file, rewrite, assert_survives, n, point_format):
    path = make_file("in.laz", n=n, point_format=point_format)
    assert_survives(path, rewrite(path, "out.laz", size=33_333))


def test_a_copy_with_the_same_classes_is_the_same_file(make_file, tmp_path):
    path = make_file(extra=[GAIN], evlrs=[laspy.VLR("vendor", 8, "Log", b"text")])
    tile = open_tile(path)
    with rewrite_tile(tile, tmp_path / "out.las", {}) as writer:
        for points in tile.chunks():
            writer.write(points, points.classification, np.empty((len(points), 0), np.float32))
    assert (tmp_path / "out.las").read_bytes() == path.read_bytes()


def test_our_own_fields_are_replaced_silently(make_file, rewrite):
    first = rewrite(make_file(extra=[GAIN]), "first.laz")
    assert rewrite(first, "second.laz").read_bytes() == first.read_bytes()
    assert rewrite.notes == ()


def test_a_namesake_of_another_type_is_replaced_with_a_note(make_file, rewrite):
    path = make_file(extra=[ExtraBytesParams("Confidence", "u1"), GAIN])
    after = laspy.read(rewrite(path))
    assert list(after.point_format.extra_dimension_names) == ["gain", "confidence", "epistemic"]
    np.testing.assert_array_equal(after.gain, laspy.read(path).gain)
    assert "'Confidence'" in rewrite.notes[0]


DESCRIPTIONS = {
    "undocumented": (24, [], None),
    "partly documented": (11, [descriptor("a", 3)], None),
    "several records": (3, [descriptor("a", 3), descriptor("b", 1)], "2 extra-bytes records"),
    "too long": (3, [descriptor("a", 3) + descriptor("b", 10)], "longer than the point record"),
    "no bytes at all": (0, [descriptor("a", 3)], "longer than the point record"),
    "unknown type": (3, [descriptor("a", 99)], "malformed"),
}


@pytest.mark.parametrize("case", DESCRIPTIONS)
def test_badly_described_bytes_come_out_consistent(make_file, rewrite, case):
    count, payloads, note = DESCRIPTIONS[case]
    path, raw = with_descriptors(make_file, count, *payloads)
    notes = open_tile(path).notes
    assert note in notes[0] if note else not notes
    output = rewrite(path, "out.laz")
    after = laspy.read(output)
    np.testing.assert_array_equal(extra_bytes_of(after), raw)
    np.testing.assert_array_equal(after.confidence, np.arange(500))
    assert open_tile(output).notes == ()


@pytest.mark.parametrize("case", DESCRIPTIONS)
def test_pdal_finds_our_fields_after_badly_described_bytes(make_file, rewrite, pdal_point, case):
    count, payloads, _ = DESCRIPTIONS[case]
    path, _ = with_descriptors(make_file, count, *payloads)
    data = bytearray(path.read_bytes())
    data[6] |= 0x10  # PDAL insists on the WKT flag in format 6.
    path.write_bytes(data)
    point = pdal_point(rewrite(path, "out.laz"), 36)
    assert (point["confidence"], point["epistemic"]) == (36, 36.25)


@pytest.mark.parametrize("point_format", [4, 9])
@pytest.mark.parametrize("name", ["out.las", "out.laz"])
def test_the_pointer_to_waveforms_follows_them(make_file, rewrite, point_format, name):
    path = make_file(point_format=point_format)
    waveforms = struct.pack("<2x16sHQ32x", b"LASF_Spec", 65535, 200) + bytes(range(200))
    data = bytearray(path.read_bytes())
    struct.pack_into("<Q", data, 227, len(data))
    if point_format == 9:
        struct.pack_into("<QI", data, 235, len(data), 1)
    path.write_bytes(data + waveforms)
    output = rewrite(path, name).read_bytes()
    assert output[struct.unpack_from("<Q", output, 227)[0] :] == waveforms


def test_waveform_items_carry_the_version_that_laszip_accepts(make_file, rewrite):
    output = rewrite(make_file(point_format=4), "out.laz")
    assert struct.pack("<3H", 9, 29, 1) in output.read_bytes()[:1000]


def test_waveforms_of_several_channels_are_not_compressed(make_file, rewrite, assert_survives):
    path = make_file(point_format=9, scanner_channel=np.arange(500) % 2)
    with pytest.raises(OutputError, match=r"name the output \.las"):
        check_tile_output(open_tile(path), "out.laz")
    assert_survives(path, rewrite(path))


def test_copc_records_are_dropped(make_file, rewrite):
    log = laspy.VLR("vendor", 8, "Log", b"text")
    path = make_file(
        "in.laz",
        vlrs=[laspy.VLR("c0pc", 1, "", bytes(160))],
        evlrs=[laspy.VLR("c0pc", 1000, "", bytes(32)), log],
    )
    path.write_bytes(path.read_bytes().replace(b"c0pc", b"copc"))
    output = rewrite(path, "out.laz")
    assert b"copc" not in output.read_bytes()
    assert laspy.read(output).evlrs == [log]


@pytest.mark.parametrize("name", ["out.partial", "out.ply", "out"])
def test_misleading_names_are_refused(make_file, name):
    with pytest.raises(OutputError, match=name):
        check_tile_output(open_tile(make_file()), name)


@pytest.mark.parametrize(
    ("count", "code", "finding"), [(500, 99, "class 99.*format 6"), (499, 2, "499 of 500")]
)
def test_wrong_data_leaves_no_file(make_file, tmp_path, count, code, finding):
    path = make_file(point_format=1)
    tile = open_tile(path)
    points, classes = next(tile.chunks(count)), np.full(count, code, np.uint8)
    with (
        pytest.raises(OutputError, match=finding),
        rewrite_tile(tile, tmp_path / "out.laz", {"confidence": ""}) as writer,
    ):
        writer.write(points, classes, np.zeros((count, 1), np.float32))
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["new.las", "new.laz"])
def test_a_new_cloud_keeps_large_northings(tmp_path, name):
    rng = np.random.default_rng(2)
    xyz = rng.uniform(0, 900, (300, 3)) + np.array([500_000, 7_691_239, -40])
    classes, returns = rng.integers(0, 256, 300), rng.integers(1, 16, 300)
    write_cloud(
        tmp_path / name,
        xyz,
        classification=classes,
        return_number=returns,
        number_of_returns=15,
        crs="EPSG:32633",
    )
    las = laspy.read(tmp_path / name)
    assert np.abs(las.xyz - xyz).max() <= 0.000501
    np.testing.assert_array_equal(las.classification, classes)
    np.testing.assert_array_equal(las.return_number, returns)
    np.testing.assert_array_equal(las.number_of_returns, 15)
    np.testing.assert_array_equal(las.header.mins, las.xyz.min(axis=0))
    np.testing.assert_array_equal(las.header.number_of_points_by_return, np.bincount(returns)[1:])
    assert (str(las.header.version), las.point_format.id) == ("1.4", 6)
    assert las.header.parse_crs().to_epsg() == 32633


def test_pdal_reads_a_new_cloud(tmp_path, pdal_point):
    write_cloud(tmp_path / "new.laz", [[1.5, 7_691_239.25, 3]], **SINGLE)
    assert pdal_point(tmp_path / "new.laz", 0)["Y"] == 7_691_239.25


def test_a_new_cloud_may_be_empty(tmp_path):
    write_cloud(tmp_path / "new.laz", np.empty((0, 3)), **SINGLE)
    assert len(laspy.read(tmp_path / "new.laz").points) == 0


@pytest.mark.parametrize(
    ("y", "options", "finding"),
    [
        (7_691_239, {}, "extent"),
        (np.nan, {}, "finite"),
        (1, {"classification": 256}, "class 256"),
        (1, {"return_number": 16}, "return number 16"),
        (1, {"crs": 4326}, "degrees"),
    ],
)
def test_a_new_cloud_never_wraps_or_rounds_away(tmp_path, y, options, finding):
    with pytest.raises(OutputError, match=finding):
        write_cloud(tmp_path / "new.laz", [[0, 0, 0], [0, y, 0]], **SINGLE | options)
    assert list(tmp_path.iterdir()) == []
