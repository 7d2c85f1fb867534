"""Checkpoint files as surveyors save them."""

import re

import numpy as np
import pyproj
import pytest
from accuracy.sites import FOOT, US_FOOT, residuals, write_table
from scenes import CORNER, write_tile

from terrasigma import InputError, accuracy
from terrasigma.io.checkpoints import read_checkpoints

ROWS = [
    ("A1", 500012.25, 5000034.5, 101.125, "NVA"),
    ("A2", 500056.5, 5000078.75, 99.5, "VVA"),
    ("A3", 500090.125, 5000011.25, 102.75, "NVA"),
]


def saved(header="id,x,y,z,type\n", row="{0},{1},{2},{3},{4}\n", footer=""):
    return header + "".join(row.format(*cells) for cells in ROWS) + footer


def european(text):
    return text.translate(str.maketrans(",.", ";,"))


FORMS = {
    "plain": saved(),
    "northing first": saved("Point,Northing,Easting,Elevation,Cover\n", "{0},{2},{1},{3},{4}\n"),
    "letters": saved("Pt,N,E,H,Code\n", "{0},{2},{1},{3},{4}\n"),
    "units": saved("Point ID,Easting (m),Northing (m),Ortho Height [m],Land cover\n"),
    "row of units": saved("id,x,y,z,type\n,m,m,m,\n"),
    "decimal commas": european(saved()),
    "German": european(saved("Punkt,Rechtswert,Hochwert,Höhe,Code\n")).encode("cp1252"),
    "thousands": european(saved(row="{0},{1:_},{2:_},{3},{4}\n")).replace("_", "."),
    "quoted thousands": saved(row='"{0}","{1:,}","{2:,}",{3},{4}\n'),
    "titles": "Job 2291, 14 March 2024\nDatum:,NAD83,2011\n\n" + saved(),
    "Excel's hint": "sep=;\n" + european(saved()),
    "Windows": saved().replace("\n", "\r\n").encode("utf-8-sig"),
    "Unicode text": saved().replace(",", "\t").encode("utf-16"),
    "aligned": saved("id  x  y  z  type\n", "{0:4} {1:14} {2:14} {3:9}  {4}\n"),
    "no header": saved(""),
    "summary": saved(footer=",,,,\nAverage,500052.9,5000041.5,101.1,\nRMSEz:,,,0.04,\n"),
    "line break in a cell": saved("id,x,y,z,type,note\n", '{0},{1},{2},{3},{4},"a\n1,2,3,4"\n'),
    "inches": saved("id,x,y,z,type,note\n", '{0},{1},{2},{3},{4},5/8" rebar\n'),
    "axes named twice": saved("Name,X Easting,Northing/Y,Position Z,Type\n"),
    "datum for a height": saved("Name,Easting,Northing,NAVD88,Type\n"),
    "two words between spaces": saved("Point ID X Y Ortho Height Code\n", "{0} {1} {2} {3} {4}\n"),
    **{
        f"{name} first": saved(f"id,{name},x,y,Z (survey),type\n", "{0},7.5,{1},{2},{3},{4}\n")
        for name in ("Z (ellipsoid)", "Z (LiDAR)", "Z (DEM)", "X (sd)")
    },
    "geocentric too": saved(
        "id,X,Y,Z,Easting,Northing,Elevation,type\n", "{0},1.5,2.5,3.5,{1},{2},{3},{4}\n"
    ),
    "struck out": saved(footer="# A4,500001.5,5000002.5,93.5,NVA\n"),
    "full width": saved().replace("VVA", "\uff36\uff36\uff21"),
    "vendor's report": saved("Name,Known X,Known Y,Known Z,Laser Z,Type\n")
    .replace("5,N", "5,1,N")
    .replace("5,V", "5,1,V"),
}


def read(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_checkpoints(path)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_checkpoints(form, csv):
    file = read(csv, FORMS[form])
    assert [*zip(file.names, *file.xyz.T.tolist(), file.covers, strict=True)] == ROWS


@pytest.mark.parametrize(
    ("title", "subheading", "covers"),
    [
        ("NVA checkpoints", "VVA checkpoints\nid,x,y,z", ["NVA", "VVA"]),
        ("Vegetated\nJob 12", "Non-vegetated,,,", ["VVA", "NVA"]),
        ("VVA", "Second day", ["VVA", None]),
        ("NVA and VVA", "Forest Hill", [None, None]),
    ],
)
def test_headings_give_the_cover_of_the_rows_below(title, subheading, covers, csv):
    text = f"{title}\nid,x,y,z\nA,1.5,2.5,3.5\n\n{subheading}\nB,4.5,5.5,6.5\n"
    assert read(csv, text).covers == covers


@pytest.mark.parametrize("names", ["LiDAR_X,LiDAR_Y", "measuredx,measuredy", "E (map),N (map)"])
def test_measured_positions_and_values_that_stand_for_none(names, csv):
    file = read(csv, f"id,x,y,z,{names}\nA,100,200,-9999,101,202\nB,300,400,0,0,0\n")
    np.testing.assert_array_equal(file.xyz[:, 2], [np.nan, 0])
    np.testing.assert_array_equal(file.measured, [[101, 202], [np.nan, np.nan]])


def test_a_name_that_looks_like_a_comment_counts_with_a_note(csv):
    file = read(csv, saved().replace("A2", "#2"))
    assert file.names == ["A1", "#2", "A3"]
    assert "line 3 of checkpoints.csv starts like a comment" in file.notes[0]


def test_rows_that_are_passed_over_are_noted(csv):
    assert read(csv, FORMS["summary"]).notes[0].endswith("passed over: 6, 7")


@pytest.mark.parametrize(
    ("heading", "cell", "cover"),
    [
        ("Description", "Bare earth", "NVA"),
        ("Description", "Main Street", "NVA"),
        ("Description", "Non-vegetated", "NVA"),
        ("Description", "rock outcrop", None),
        ("Description", "tall grass near road", "VVA"),
        ("Description", "Urban forest", None),
        ("Description", "Greenvale woods", "VVA"),
        ("Type", "NVA/VVA", None),
        ("Land cover", "Orchard", "VVA"),
        ("Land cover", "broadleaf hardwood", "VVA"),
        ("Land cover", "TallGrass", "VVA"),
        ("Vegetated", "yes", "VVA"),
        ("is_vegetated", "0", "NVA"),
        ("Non-vegetated", "TRUE", "NVA"),
        ("Vegetation class", "1", None),
    ],
)
def test_cover_is_read_from_plain_words(heading, cell, cover, csv):
    assert read(csv, f"id,x,y,z,{heading}\nA,1.5,2.5,3.5,{cell}\n").covers == [cover]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no checkpoints"),
        ("id,x,y,z\n", "has no checkpoints"),
        (b"PK\x03\x04\0\0", "not text; save it as CSV"),
        ("id,x,y\nA,1,2\n", "no column z"),
        ("id,x,y,z\nA,1,2,3\nB,#REF!,2,3\n", "line 3 of .* '#REF!' for x"),
        ("id,x,y,z\nA,1,5,2,5,3,5\n", "7 values on line 2 but names 4"),
        ("id,x,y,z,measured_x\nA,1,2,3,4\n", "not the other axis"),
        ("id,x,y,z,x,y\nA,1,2,3,4,5\n", "both 'x' and 'x'"),
        ("id,E,N,h,H\nA,1,2,3,4\n", "both 'h' and 'H'"),
        ("id,x,y,z\nA,1,2,3\nid,y,x,z\nB,2,1,3\n", "line 3 .* another order"),
        ("id,x (m),y (ft),z\nA,1,2,3\n", "mixes feet and metre"),
        pytest.param("1,2,3\n" * 3_000_000, "not a point cloud", id="a point cloud"),
    ],
)
def test_a_bad_file_gets_its_cause(content, message, csv):
    with pytest.raises(InputError, match=message):
        read(csv, content)


@pytest.mark.parametrize(
    ("header", "units", "option", "note"),
    [
        ("id,x (US ft),y (US ft),z (US ft)", [US_FOOT] * 3, None, None),
        ("id,Easting_ft,Northing_ft,Elev_ft", [FOOT] * 3, None, "one foot"),
        ("id,Easting_ft,Northing_ft,Elev_ft", [US_FOOT] * 3, None, "one US survey foot"),
        ("Units: US survey feet\nid,x,y,z", [US_FOOT] * 3, None, None),
        ("Vertical units,US ft\nid,x,y,z (ft)", [1, 1, US_FOOT], None, None),
        ("id,x,y,z", [US_FOOT] * 3, "us-ft", None),
        ("id,x,y,z", [US_FOOT] * 3, None, "one US survey foot"),
        ("id,x,y,z", [1, 1, FOOT], "m,ft", None),
        ("id,x,y,z", [1, 1, FOOT], None, "heights .* one foot"),
        ("id,x,y,z (ft)", [1, 1, FOOT], None, "heights .* feet of 0.3048 m"),
    ],
)
def test_feet_give_the_same_residuals(tile, points, dz, csv, header, units, option, note):
    write_table(csv, (points + CORNER) / units, header, corner=0)
    result = accuracy(tile, checkpoints=csv, checkpoint_units=option)
    np.testing.assert_allclose(residuals(result), dz, atol=1e-5)
    told = " ".join(result.checkpoints.reading)
    assert re.search(note, told) if note else not told


@pytest.mark.parametrize(
    ("header", "option", "per_metre"),
    [("id,x,y,Z (cm)", None, [1, 1, 100]), ("id,x,y,z", "mm", 1000)],
)
def test_checkpoints_in_small_units(tile, points, dz, csv, header, option, per_metre):
    write_table(csv, (points + CORNER) * per_metre, header, corner=0)
    result = accuracy(tile, checkpoints=csv, checkpoint_units=option)
    np.testing.assert_allclose(residuals(result), dz, atol=1e-5)


@pytest.mark.parametrize("unit", [1, US_FOOT])
def test_tiles_in_feet_give_metres(ground, points, dz, tmp_path, csv, unit):
    feet = (ground + CORNER) / US_FOOT
    tile = write_tile(tmp_path / "feet.las", feet, crs=2263, scales=[1e-6] * 3, classification=2)
    write_table(csv, (points + CORNER) / unit, corner=0)
    np.testing.assert_allclose(residuals(accuracy(tile, checkpoints=csv)), dz, atol=1e-4)


@pytest.mark.parametrize("foot", [FOOT, US_FOOT])
def test_the_other_foot_than_the_tiles_is_named(ground, points, tmp_path, csv, foot):
    tile = write_tile(tmp_path / "feet.las", (ground + CORNER) / FOOT, crs=2222, classification=2)
    result = accuracy(tile, checkpoints=write_table(csv, (points + CORNER) / foot, corner=0))
    assert any("wrong foot" in note for note in result.notes) == (foot == US_FOOT)


def test_a_compound_crs_gives_the_unit_of_heights(ground, points, dz, tmp_path, csv):
    """Within a foot of sea level, the fit cannot show it."""
    tile = write_tile(tmp_path / "coast.las", (ground + CORNER) * [1, 1, 0], classification=2)
    heights = (points + CORNER) * [1, 1, 0] - np.outer(dz, [0, 0, 1 / US_FOOT])
    write_table(csv, heights, corner=0)
    result = accuracy(tile, checkpoints=csv, checkpoint_crs="EPSG:32631+6360")
    np.testing.assert_allclose(residuals(result), dz, atol=1e-5)


def test_a_stated_unit_that_does_not_fit_is_refused(tile, points, csv):
    write_table(csv, points, "id,x (ft),y (ft),z (ft)")
    with pytest.raises(InputError, match="x and y in feet, but they fit the tiles only as metre"):
        accuracy(tile, checkpoints=csv)


@pytest.mark.parametrize("header", ["id,x,y,z", ""])
def test_swapped_axes_are_named_and_put_right(tile, points, dz, csv, header):
    write_table(csv, (points + CORNER)[:, [1, 0, 2]], header, corner=0)
    result = accuracy(tile, checkpoints=csv)
    np.testing.assert_allclose(residuals(result), dz, atol=1e-5)
    assert any("swapped" in note for note in result.notes)


def test_on_a_local_grid_the_heights_show_swapped_axes(ground, points, dz, tmp_path, csv):
    tile = write_tile(tmp_path / "local.las", ground, crs=None, classification=2)
    for order, is_swapped in (([0, 1, 2], False), ([1, 0, 2], True)):
        result = accuracy(tile, checkpoints=write_table(csv, points[:, order], corner=0))
        np.testing.assert_allclose(residuals(result), dz, atol=1e-5)
        assert bool(result.checkpoints.reading) == is_swapped


def test_degrees_need_their_crs(tile, points, dz, csv):
    lon, lat, z = pyproj.Transformer.from_crs(32631, 4326, always_xy=True).transform(
        *(points + CORNER).T
    )
    write_table(csv, np.column_stack([lat, lon, z]), "id,Latitude,Longitude,Height", corner=0)
    with pytest.raises(InputError, match=r"in degrees .* --checkpoint-crs"):
        accuracy(tile, checkpoints=csv)
    result = accuracy(tile, checkpoints=csv, checkpoint_crs="EPSG:4326")
    np.testing.assert_allclose(residuals(result), dz, atol=1e-5)


@pytest.mark.parametrize("site", ["us-az-coconino", "us-ma-marsh-island"])
@pytest.mark.parametrize("foot", [FOOT, US_FOOT])
def test_real_checkpoints_in_unnamed_feet_with_northing_first(real_data, csv, site, foot):
    tile, table = (
        real_data / f"lidar/checkpoints/{site}-checkpoint{end}" for end in ("-ground.laz", "s.csv")
    )
    write_table(csv, read_checkpoints(table).xyz[:, [1, 0, 2]] / foot, corner=0)
    csv.write_text(european("USGS checkpoints\n" + csv.read_text()))
    expected, result = (accuracy(tile, checkpoints=own).rmse_z for own in (table, csv))
    assert result == pytest.approx(expected, abs=1e-6)
