"""E57, PLY and PCD, made by PDAL, pye57, pypcd4 or by hand, and read back by laspy."""

import subprocess

import laspy
import numpy as np
import pypcd4
import pyproj
import pytest
from pye57 import E57, libe57

from terrasigma.errors import InputError
from terrasigma.io.copc import write_copc
from terrasigma.io.foreign import cloud
from terrasigma.io.las import open_tile

XYZ = (np.random.default_rng(4).uniform(0, 90, (300, 3)) + np.array([5e5, 7_691_000, 0])).round(3)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(cloud, "CHUNK_BYTES", 4000)


def ply(properties, body, count=1, encoding="ascii", before="", after=""):
    lines = "".join(f"property {line}\n" for line in properties.split(","))
    head = f"ply\nformat {encoding} 1.0\n{before}element vertex {count}\n{lines}{after}end_header\n"
    return head.encode() + body


def pcd(width, count, encoding):
    head = f"FIELDS x\nSIZE 4\nTYPE F\nCOUNT {width}\nWIDTH 1\nPOINTS {count}\nDATA {encoding}\n"
    return head.encode()


def write_e57(path, scans, crs=None):
    """Each scan is its fields, and the leaves of its other structures by path."""
    with E57(str(path), "w") if crs is None else _WithCrs(str(path), crs) as e57:
        file = e57.image_file
        for fields, leaves in scans:
            scan, prototype = libe57.StructureNode(file), libe57.StructureNode(file)
            for leaf, value in leaves.items():
                *parents, name = leaf.split("/")
                node = scan
                for parent in parents:
                    if not node.isDefined(parent):
                        node.set(parent, libe57.StructureNode(file))
                    node = node[parent]
                node.set(name, libe57.FloatNode(file, value))
            buffers, arrays = libe57.VectorSourceDestBuffer(), []
            for name, values in fields.items():
                is_whole = np.asarray(values).dtype.kind == "i"
                node = (
                    libe57.IntegerNode(file, 0, 0, 255) if is_whole else libe57.FloatNode(file, 0.0)
                )
                prototype.set(name, node)
                arrays.append(array := np.array(values, float))
                buffers.append(libe57.SourceDestBuffer(file, name, array, len(array), True, True))
            points = libe57.CompressedVectorNode(file, prototype, libe57.VectorNode(file, True))
            scan.set("points", points)
            e57.data3d.append(scan)
            writer = points.writer(buffers)
            writer.write(len(array))
            writer.close()
    return path


class _WithCrs(E57):
    def __init__(self, path, crs):
        self.image_file = file = libe57.ImageFile(path, "w")
        file.extensionsAdd("", libe57.E57_V1_0_URI)
        self.root.set("coordinateMetadata", libe57.StringNode(file, crs))
        self.root.set("data3D", libe57.VectorNode(file, True))


def cartesian(xyz):
    return dict(zip(("cartesianX", "cartesianY", "cartesianZ"), np.transpose(xyz), strict=True))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.ply", ["--writers.ply.storage_mode=little endian"]),
        ("b.ply", ["--writers.ply.storage_mode=big endian"]),
        ("c.ply", ["--writers.ply.storage_mode=ascii", "--writers.ply.precision=6"]),
        ("d.csv", []),
    ],
)
def test_what_pdal_exports_comes_back(make_file, converted, pdal, tmp_path, name, options):
    extra, index = [laspy.ExtraBytesParams("height", "f4")], np.arange(300)
    given = {"height": index / 4, "gps_time": 3e8 + index / 8, "scan_angle": index * 50 - 7000}
    source = make_file(point_format=7, xyz=XYZ, extra=extra, **given)
    subprocess.run([pdal, "translate", source, tmp_path / name, *options], check=True)
    before, after = laspy.read(source), converted(tmp_path / name)
    assert np.abs(after.xyz - XYZ).max() < 1e-8
    assert list(after.point_format.extra_dimension_names) == ["height"]
    for field in set(before.point_format.dimension_names) - set("XYZ"):
        np.testing.assert_array_equal(after[field], before[field], field)


def test_a_ply_in_text_keeps_digits_that_its_type_could_not(converted):
    kinds = "float x,float y,float z,uchar red,uchar green,uchar blue,float scalar_Intensity,"
    kinds += "int label,float nx"
    body = b"500000.123 7691239.456 3.5 255 0 10 0.25 6 .5\r\n1 7e6 2 1 2 3 1 -1 0\r\n3 0 1 1\r\n"
    faces = "element face 1\nproperty list uchar int vertex_indices\n"
    las = converted(ply(kinds, body, 2, after=faces), "SCAN.PLY")
    assert las.xyz[0] == pytest.approx([500_000.123, 7_691_239.456, 3.5], abs=1e-8)
    assert (las.red[0], las.blue[0], list(las.intensity)) == (65_535, 2570, [16_384, 65_535])
    assert (list(las.classification), list(las.label)) == ([6, 0], [6, -1])
    assert (list(las.original_Intensity), list(las.nx)) == ([0.25, 1], [0.5, 0])
    assert "faces are left out" in converted.notes[0]


def test_elements_before_the_vertices_are_passed_over(converted):
    camera = "element camera 1\nproperty double focal\n"
    body = np.array([35, 1, 2, 3], "<f8").tobytes()
    data = ply("double x,double y,double z", body, 1, "binary_little_endian", camera)
    assert converted(data, "a.ply").xyz.tolist() == [[1, 2, 3]]


def test_float32_northings_are_kept_and_remarked(converted):
    data = ply("float x,float y,float z", XYZ.astype("<f4").tobytes(), 300, "binary_little_endian")
    assert np.abs(converted(data, "a.ply").xyz - XYZ.astype("f4")).max() < 6e-7
    assert "steps of 0.5" in converted.notes[0]


@pytest.mark.parametrize("encoding", [own.value for own in pypcd4.Encoding])
def test_an_organised_pcd_loses_only_its_holes(converted, tmp_path, encoding):
    xyz, index = XYZ.copy(), np.arange(300)
    xyz[::3] = np.nan
    columns = [*xyz.T, 0xFF102000 + index % 256, index % 7, index]
    names, types = ("x", "y", "z", "rgb", "label", "ring"), ("f8", "f8", "f8", "u4", "u4", "u2")
    pypcd4.PointCloud.from_points(columns, names, types).save(
        tmp_path / "a.pcd", pypcd4.Encoding(encoding)
    )
    las, kept = converted(tmp_path / "a.pcd"), index % 3 > 0
    assert np.abs(las.xyz - XYZ[kept]).max() < 1e-8
    np.testing.assert_array_equal(las.ring, index[kept])
    np.testing.assert_array_equal(las.classification, index[kept] % 7)
    np.testing.assert_array_equal(las.blue >> 8, index[kept] % 256)
    assert (las.red[0] >> 8, las.green[0] >> 8) == (0x10, 0x20)
    assert converted.notes == ("100 of 300 points have no position and are left out",)
    with pytest.raises(InputError, match=r"^cut\.pcd is (damaged|truncated)"):
        converted((tmp_path / "a.pcd").read_bytes()[:-500], "cut.pcd")


def test_pcd_padding_is_dropped_and_colour_unpacked_from_a_float(converted):
    head = b"VERSION .7\nFIELDS x y z _ rgb\nSIZE 4 4 4 1 4\nTYPE F F F U F\nCOUNT 1 1 1 4 1\n"
    head += b"WIDTH 1\nHEIGHT 1\nPOINTS 1\nDATA binary\n"
    body = np.array([1, 2, 3, 0], "<f4").tobytes() + bytes([3, 2, 0x81, 255]) + bytes(4000)
    las = converted(head + body, "a.pcd")
    assert (las.red[0] >> 8, las.green[0] >> 8, las.blue[0] >> 8) == (0x81, 2, 3)
    assert not list(las.point_format.extra_dimension_names)


def test_a_pcd_needs_no_count_line(converted):
    head = b"# made\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 1\nPOINTS 1\nDATA ascii\n"
    assert converted(head + b"1 2 3\n", "a.pcd").xyz.tolist() == [[1, 2, 3]]


def test_e57_scans_meet_in_one_frame(converted, tmp_path):
    # A quarter turn about z takes (1, 0, 0) to (0, 1, 0). The parts are out of their usual order.
    turn = {"x": 0.0, "y": 0.0, "z": 0.5**0.5, "w": 0.5**0.5}
    pose = {f"pose/rotation/{part}": value for part, value in turn.items()}
    pose |= {"pose/translation/z": 10.0, "pose/translation/x": 5e5, "pose/translation/y": 7.691e6}
    spherical = {
        "sphericalRange": [2.0, 1.0, 4.0],
        "sphericalAzimuth": [0.0, 0.0, np.pi / 2],
        "sphericalElevation": [0.0, 0.0, np.pi / 6],
        "sphericalInvalidState": [0, 2, 0],
        "timeStamp": [0.5, 1.0, 1.5],
        "returnIndex": [0, 0, 1],
        "returnCount": [1, 1, 2],
    }
    plain = cartesian(XYZ) | {"intensity": np.linspace(0, 1, 300), "rowIndex": np.arange(300) % 9}
    plain |= dict.fromkeys(("colorRed", "colorGreen", "colorBlue"), np.arange(300) % 256)
    scans = [(spherical, pose | {"acquisitionStart/dateTimeValue": 100.0}), (plain, {})]
    las = converted(write_e57(tmp_path / "a.e57", scans, pyproj.CRS(32633).to_wkt()))
    expected = np.vstack([[5e5, 7_691_002, 10], [5e5 - 12**0.5, 7_691_000, 12], XYZ])
    assert np.abs(las.xyz - expected).max() < 1e-6
    assert list(las.point_source_id) == [1] * 2 + [2] * 300
    assert list(las.gps_time[:3]) == [100.5, 101.5, 0]
    assert list(las.return_number[:3]) == list(las.number_of_returns[:3]) == [1, 2, 1]
    np.testing.assert_array_equal(las.intensity[2:], np.rint(plain["intensity"] * 65_535))
    np.testing.assert_array_equal(las.green[2:] >> 8, plain["colorGreen"])
    np.testing.assert_array_equal(las.rowIndex[2:], plain["rowIndex"])
    assert las.header.parse_crs().to_epsg() == 32633
    assert "1 of 303 points" in converted.notes[1]


def test_an_e57_is_kept_when_it_is_damaged(converted, tmp_path):
    whole = write_e57(tmp_path / "a.e57", [(cartesian(XYZ), {})]).read_bytes()
    assert np.abs(converted(whole, "a.e57").xyz - XYZ).max() < 1e-8
    for data in (whole[:3000], whole[:2000] + b"spoilt" + whole[2006:], b"", b"not E57" * 500):
        with pytest.raises(InputError, match=r"^b\.e57 is damaged: [^\n]*$"):
            converted(data, "b.e57")
        assert (tmp_path / "source").read_bytes() == data


PLAIN = "float x,float y,float z"


@pytest.mark.parametrize(
    ("name", "data", "finding"),
    [
        ("a.ply", b"LASF", "not a PLY"),
        ("a.ply", b"ply\nformat ascii 1.0\n", "no line 'end_header'"),
        ("a.ply", b"ply\n" + b"comment\n" * 140_000, "limit of 1,048,576"),
        ("a.ply", ply("float x,float y", b"1 2\n"), "no z"),
        ("a.ply", ply(PLAIN, b"1 2 3\n", 2), "promises 2 points but it holds 1"),
        ("a.ply", ply(PLAIN, b"1 2 3\n4 5 6\n"), "promises 1 points but it holds 2"),
        ("a.ply", ply(PLAIN, b"1 2 3\n4 5\n", 2), "point 2 .'4 5'"),
        ("a.ply", ply(PLAIN, bytes(30), 4 * 10**9, "binary_big_endian"), "holds 2;"),
        ("a.ply", ply(PLAIN, b"", 10**15), "limit of 4,294,967,295"),
        ("a.ply", ply(PLAIN + ",half w", b""), "'property half w' is not PLY"),
        ("a.ply", ply(PLAIN, b"1 2 3\n3e38 0 0\n", 2), "x from 1 to 3e"),
        ("a.pcd", b"FIELDS x\nDATA ascii\n", "no valid PCD"),
        ("a.pcd", pcd(10**10, 1, "ascii"), "limit of 341"),
        ("a.pcd", pcd(1, 10**9, "binary_compressed"), "save it as binary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_and_leaves_nothing(converted, tmp_path, name, data, finding):
    with pytest.raises(InputError, match=f"^{name} .*{finding}"):
        converted(data, name)
    assert [path.name for path in tmp_path.iterdir()] == ["source"]


def test_a_conversion_has_no_date_and_repeats_exactly(converted, tmp_path):
    data = ply(PLAIN, b"1 2 3\n")
    converted(data, "a.ply")
    first = (tmp_path / "converted.laz").read_bytes()
    converted(data, "a.ply")
    assert (tmp_path / "converted.laz").read_bytes() == first
    assert first[90:94] == bytes(4)


@pytest.mark.parametrize("name", ["out.las", "out.laz", "out.copc.laz"])
def test_pdal_reads_each_output_with_its_fields(converted, rewrite, pdal_points, tmp_path, name):
    converted(ply(PLAIN + ",uchar red,short 2nd-pass", b"1 2 3 9 -4\n4 5 6 9 7\n", 2), "a.ply")
    output = rewrite(tmp_path / "converted.laz", name.replace(".copc", ""))
    if "copc" in name:
        write_copc(open_tile(output), output := tmp_path / name)
    rows = pdal_points(output)[
        ["Z", "original_red", "original_2nd_pass", "confidence", "epistemic"]
    ]
    assert rows.tolist() == [(3, 9, -4, 0, 0.25), (6, 9, 7, 1, 1.25)]
