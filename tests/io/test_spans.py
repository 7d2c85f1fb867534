import laspy
import numpy as np
import pytest

from terrasigma.errors import InputError
from terrasigma.io.las import open_tile

KINDS = [("in.las", 1), ("in.laz", 1), ("in.laz", 8)]


@pytest.mark.parametrize(("name", "point_format"), KINDS)
def test_spans_hold_the_records_that_laspy_reads(make_file, name, point_format):
    extra = [laspy.ExtraBytesParams("gain", "u2")]
    path = make_file(name, n=150_123, point_format=point_format, extra=extra)
    tile, las = open_tile(path), laspy.read(path)
    apart = [range(150_000, 150_123), range(50_000, 100_000)]
    awkward = [range(99_999, 150_001), range(150_122, 150_123), range(1), range(7, 9)]
    for spans in (apart, awkward, []):
        whole, brief = tile.spans(spans), tile.spans(spans, brief=True)
        for span, points, few in zip(spans, whole, brief, strict=True):
            expected = las.points[span.start : span.stop]
            assert points.records.tobytes() == expected.array.tobytes()
            np.testing.assert_array_equal(few.integer_xyz.T, [expected.X, expected.Y, expected.Z])
            np.testing.assert_array_equal(few.field("gain"), expected.gain)
            flags = "withheld", "synthetic", "return_number", "number_of_returns"
            for field in ("intensity", "classification", *flags):
                np.testing.assert_array_equal(getattr(few, field), expected[field])


@pytest.mark.parametrize("span", [range(0), range(-1, 2), range(499, 501), range(0, 9, 2)])
def test_a_span_must_be_a_run_of_rows(make_file, span):
    with pytest.raises(ValueError, match="runs of the 500 rows"):
        open_tile(make_file()).spans([span])


@pytest.mark.parametrize(("name", "point_format"), KINDS)
def test_a_file_that_is_cut_short_after_opening_is_refused(make_file, name, point_format):
    path = make_file(name, point_format=point_format)
    tile = open_tile(path)
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(InputError, match=name):
        tile.spans([range(490, 500)])
