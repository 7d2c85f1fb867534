"""Every real LAS and LAZ file gives a right result or its expected one-line cause."""

import laspy
import pytest

from terrasigma.errors import InputError
from terrasigma.io.las import open_tile
from terrasigma.io.units import resolve_units

M, FT, US, DEG = "metre", "foot", "US survey foot", "degree"
ASSUMED = ("assumed", M)
UNITS = {
    "v10-pf0-single-point.las": (M, M),
    "v10-pf1-30pts.laz": ASSUMED,
    "v11-many-vlrs.las": (US, US),
    "v11-pf0-single-point.las": (M, M),
    "v11-pf1-norway.laz": (M, M),
    "v11-pf1.las": ASSUMED,
    "v12-empty-geotiff-vlrs.las": (M, M),
    "v12-empty-with-crs.las": (DEG, M),
    "v12-geographic-degrees.las": (DEG, M),
    "v12-geographic-triplicated.las": (DEG, M),
    "v12-geotiff-vertical-crs.las": (M, M),
    "v12-gps-time-nan.las": ASSUMED,
    "v12-international-feet.las": (FT, FT),
    "v12-pf2-single-point.las": (M, M),
    "v12-pf3-no-crs.las": ASSUMED,
    "v12-pf3-no-crs.laz": ASSUMED,
    "v12-unparsable-crs.las": ASSUMED,
    "v12-us-survey-feet.las": (US, US),
    "v13-pf1.las": ASSUMED,
    "v13-pf5.laz": ASSUMED,
    "v14-pf10.laz": (M, M),
    "v14-pf3-extrabytes.las": ASSUMED,
    "v14-pf6-evlr.las": (US, US),
    "v14-pf6-evlr.laz": (US, US),
    "v14-pf7-compound-crs-m-ftus.las": (M, US),
    "v14-pf7-geographic.copc.laz": (DEG, M),
    "v14-pf7-paged.copc.laz": (M, US),
    "v14-pf7.copc.laz": (M, US),
    "v14-pf8-extrabytes.laz": (M, M),
    "v14-pf8-single-point.laz": ASSUMED,
}
REFUSED = {
    "v12-empty.las": "promises 1,065 points but it holds 0",
    "v14-pf7-laszip-item-v4.laz": "LASzip item version 4",
    "v14-pf9.laz": "more than the Earth.*--units",
    "v15-pf9.las": "more than the Earth.*--units",
}
# PDAL reads no waveform formats, and an empty file has no point to show.
BEYOND_PDAL = {"v13-pf5.laz", "v14-pf10.laz", "v12-empty-with-crs.las"}


@pytest.fixture
def formats(real_data):
    return real_data / "formats"


def test_every_file_has_an_expected_outcome(formats):
    assert {path.name for path in formats.glob("*.la[sz]")} == {*UNITS, *REFUSED}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(formats, name):
    with pytest.raises(InputError, match=f"{name}.*{REFUSED[name]}"):
        resolve_units(open_tile(formats / name))


@pytest.mark.parametrize("name", UNITS)
def test_units(formats, name):
    units = resolve_units(open_tile(formats / name))
    assert ("assumed" if units.assumed else units.horizontal, units.vertical) == UNITS[name]


@pytest.mark.parametrize("name", UNITS)
def test_spans_agree_with_laspy(formats, name):
    tile, records = open_tile(formats / name), laspy.read(formats / name).points.array
    rows = range(tile.point_count)
    spans = [span for span in (rows[-1:], rows[len(rows) // 3 :], rows[:5]) if span]
    for span, points in zip(spans, tile.spans(spans), strict=True):
        assert points.records.tobytes() == records[span.start : span.stop].tobytes()


@pytest.mark.parametrize("name", [*UNITS, "v14-pf9.laz", "v15-pf9.las"])
def test_files_survive(formats, rewrite, assert_survives, name):
    # That file mixes scanner channels in a waveform format.
    for output in ["out.las"] if name == "v15-pf9.las" else ["out.las", "out.laz"]:
        assert_survives(formats / name, rewrite(formats / name, output))


@pytest.mark.parametrize("name", sorted(UNITS.keys() - BEYOND_PDAL))
def test_pdal_sees_our_fields(formats, rewrite, pdal_point, name):
    last = open_tile(formats / name).point_count - 1
    point = pdal_point(rewrite(formats / name, "out.laz", fields=["confidence"]), last)
    assert point["confidence"] == last
    assert point["X"] == pytest.approx(laspy.read(formats / name).x[last])
