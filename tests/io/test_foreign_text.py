"""Tables of points as people save them."""

import numpy as np
import pytest

from terrasigma.errors import InputError
from terrasigma.io.foreign import text
from terrasigma.io.las import open_tile
from terrasigma.io.units import resolve_units

POINTS = [[500_000.125, 7_691_239.5, -3.25], [500_010.0, 7_691_240.75, 12.0]]
ROWS = "500000.125 7691239.5 -3.25\n500010 7691240.75 12\n"
CSV, GERMAN = ROWS.replace(" ", ","), ROWS.replace(" ", ";").replace(".", ",")
SPELLINGS = {
    "bare": ROWS,
    "no last newline": ROWS.strip(),
    "aligned": "  " + ROWS.replace(" ", " \t  ").replace("\n", " \n  "),
    "tabs": ROWS.replace(" ", "\t"),
    "commas and spaces": ROWS.replace(" ", ", "),
    "decimal commas": GERMAN,
    "decimal commas and spaces": ROWS.replace(".", ","),
    "quoted decimal commas": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "windows": "\ufeffX,Y,Z\r\n" + CSV.replace("\n", "\r\n"),
    "old mac": ROWS.replace("\n", "\r"),
    "cloudcompare": "//X Y Z\n2\n" + ROWS,
    "count": "2\n" + ROWS,
    "title": "Survey of 2024, block 7\n\n" + ROWS,
    "title with numbers and header": "Block;12;7\n;;\nEasting (m);Northing (m);Höhe\n" + GERMAN,
    "units in spaced header": "x [m] y [m] z [m]\n" + ROWS,
    "row of units": "x,y,z\nm,m,m\n" + CSV,
    "empty rows": GERMAN.replace("\n", "\n;;\n\n"),
    "comments": "# made in 2024 01 05\n" + ROWS.replace("\n", "\n# so far\n"),
    "trailing separators": "x,y,z,\n" + CSV.replace("\n", ",\n"),
    "other order": "Elev,North,East\n-3.25,7691239.5,500000.125\n12,7691240.75,500010\n",
    "exponents": "5.00000125e5 7.6912395E+06 −3.25\n+500010 7691240.75 12.\n",
    "thousands": '"500,000.125","7,691,239.5",-3.25\n"500,010","7,691,240.75",12\n',
    "thousands points": "500.000,125;7.691.239,5;-3,25\n500.010;7.691.240,75;12\n",
    "thousands spaces": "500\xa0000,125;7\xa0691\xa0239,5;-3,25\n500 010;7 691 240,75;12\n",
    "unknown names": "u v w\n" + ROWS,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_points(converted, spelling):
    las = converted(SPELLINGS[spelling].encode(), "a.xyz")
    assert np.abs(las.xyz - POINTS).max() < 1e-8
    assert not list(las.point_format.extra_dimension_names)


def test_random_tables_come_back_in_every_dialect(converted):
    rng = np.random.default_rng(6)
    dialects = [(" ", "."), (",", "."), ("\t", "."), (";", ","), (" ", ","), ("\t", ",")]
    for separator, mark in dialects * 15:
        shape, decimals = rng.integers([1, 3], [9, 7]), rng.choice([0, 1, 2, 4])
        table = (rng.uniform(-0.2, 1, shape) * 10.0 ** rng.integers(1, 6, shape[1])).round(decimals)
        lines = [
            separator.join(f"{n:.{decimals}f}".replace(".", mark) for n in row) for row in table
        ]
        las = converted("\n".join(lines).encode(), "a.xyz")
        others = [las[name] for name in las.point_format.extra_dimension_names]
        assert np.abs(np.column_stack([las.xyz, *others]) - table).max() < 1e-8, lines


def test_named_columns_find_their_fields(converted):
    data = 'id,name,y,x,z,Class,Intensity,width\n1,Müller,2,3,4,6,900,\n2,"a, b",5,6,7,2,,1.5\n'
    las = converted(data.encode("cp1252"), "a.csv")
    assert las.xyz.tolist() == [[3, 2, 4], [6, 5, 7]]
    assert (list(las.classification), list(las.intensity)) == ([6, 2], [900, 0])
    np.testing.assert_array_equal([las["id"], las.width], [[1, 2], [np.nan, 1.5]])
    assert converted.notes == ("columns of text are left out: 'name'",)


def test_unnamed_columns_are_guessed_only_in_pts(converted):
    rows = b"1.5 2 3 -2048 255 0 9\n", b"4 5 6 2047 1 2 3\n"
    las = converted(b"1\n" + rows[0] + b"1\n" + rows[1], "a.PTS")
    assert (list(las.intensity), list(las.red >> 8)) == ([0, 65_535], [255, 1])
    assert list(las.original_intensity) == [-2048, 2047]
    las = converted(b"".join(rows), "a.xyz")
    assert (las.point_format.id, list(las.column_4), list(las.column_7)) == (
        6,
        [-2048, 2047],
        [9, 3],
    )


def test_a_long_file_is_read_in_pieces_and_its_lines_counted(converted, monkeypatch):
    monkeypatch.setattr(text, "_CHARACTERS_AT_ONCE", 999)
    xyz = np.random.default_rng(5).uniform(0, 100, (900, 3)).round(2)
    xyz[-1, 0] = 1.23456
    lines = ["x y z", *(" ".join(map(str, row)) for row in xyz)]
    assert np.abs(converted("\n".join(lines).encode(), "a.txt").xyz - xyz).max() < 1e-12
    lines[700] = "1 2 3m"
    with pytest.raises(InputError, match="'3m' for z on line 701"):
        converted("\n".join(lines).encode(), "a.txt")


def test_degrees_keep_their_decimals_and_are_noticed(converted, tmp_path):
    data = b"lat,lon,alt\n47.123456789,8.500000001,400.25\n47.124,8.501,431\n"
    las = converted(data, "a.csv", "deg")
    assert las.xyz[0] == pytest.approx([8.500000001, 47.123456789, 400.25], abs=1e-12)
    converted(data, "a.csv")
    with pytest.raises(InputError, match="look like degrees"):
        resolve_units(open_tile(tmp_path / "converted.laz"))


def test_a_far_stray_costs_decimals_and_says_so(converted):
    las = converted(b"500000.125 7691239.512 3\n0 0 0\n", "a.xyz")
    assert las.xyz[0] == pytest.approx([500_000.125, 7_691_239.51, 3], abs=1e-8)
    assert "rounded to 0.01" in converted.notes[0]


def test_a_header_alone_is_an_empty_cloud(converted):
    assert len(converted(b"x,y,z\n", "a.csv").points) == 0


@pytest.mark.parametrize(
    ("data", "finding"),
    [
        (b"", "no rows of x, y and z"),
        (b"1 2\n3 4\n", "only 2 columns"),
        (ROWS.encode() + b"500011 76912", "2 values on line 3"),
        (ROWS.encode() + b"500011", "1 values on line 3"),
        (b"500011 76912\n" + ROWS.encode(), "2 values on line 1"),
        (b"500011\n" + ROWS.encode(), "promises 500,011 points but it holds 2"),
        (b"x,y,z\n1,,3\n4,5,6\n", "'' for y on line 2"),
        (b"x,y,z\n1,5,2,5,3,5\n", "names 3 columns but its rows have 6"),
        (b"x,y,depth,id\n1,2,3,4\n", "no column z"),
        (b"1 5.5 6 7\n2 6.5 6 7\n3 9 6 7\n", "point number"),
        (b"1,250\t2,500\t12\n", "decimals or thousands"),
        (b"1.250;2,5;1\n", "decimals or thousands"),
        (b"440,750 3,751,290 10,5\n", "'10,5' for z on line 1"),
        (CSV.encode() + b"#VALUE!,2,3\n", "'#VALUE!' for x on line 3"),
        (b"ncols 4\nnrows 1\nxllcorner 0\nyllcorner 0\ncellsize 1\n5 6 7 8\n", "a raster"),
        (b"1 " * 40_000, "limit of 65,536"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_doubt_is_named_rather_than_guessed(converted, data, finding):
    with pytest.raises(InputError, match=rf"^a\.txt .*{finding}"):
        converted(data, "a.txt")


@pytest.mark.parametrize(
    ("header", "remedy"),
    [
        ("Easting (ft),Northing (ft),Elevation (ft)", "feet.*--units ft or us-ft"),
        ("x [ftUS],y [ftUS],z", "feet.*--units ft or us-ft"),
        ("x,y,z_ft", "feet.*--units.*m,us-ft"),
        ("X (mm),Y (mm),Z (mm)", "mm.*--units mm"),
        ("x,y,z_cm", "cm.*--units.*m,cm"),
    ],
)
def test_coordinates_headed_with_another_unit_are_not_taken_for_metres(converted, header, remedy):
    with pytest.raises(InputError, match=f"in {remedy}"):
        converted(f"{header}\n{CSV}".encode(), "a.csv")
    assert converted(f"{header}\n{CSV}".encode(), "a.csv", units="us-ft").x[1] == 500_010
