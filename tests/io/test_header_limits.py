import io
import struct

import laspy
import pytest

from terrasigma.errors import InputError
from terrasigma.io.las import open_tile
from terrasigma.io.las_header import read_header


class Metered(io.BytesIO):
    """A stream with no file descriptor, which counts what is taken from it."""

    taken = 0

    def read(self, size=-1):
        self.taken += len(data := super().read(size))
        return data


@pytest.mark.parametrize(
    ("at", "code", "value", "finding"),
    [
        (247, "<Q", 2**32, "4,294,967,296 points, over the limit of 4,294,967,295"),
        (100, "<I", 10_001, "10,001 VLRs, over the limit of 10,000"),
        (243, "<I", 2**32 - 1, "EVLRs, over the limit of 10,000"),
        (96, "<I", 2**26 + 1, "before its points, over the limit of 67,108,864"),
    ],
)
def test_a_header_past_a_limit_is_refused_unread(make_file, at, code, value, finding):
    data = bytearray(make_file().read_bytes() + bytes(2**26))
    struct.pack_into(code, data, at, value)
    with pytest.raises(InputError, match=finding):
        read_header(stream := Metered(data), "in.las")
    assert stream.taken == 375


@pytest.mark.parametrize(
    ("user", "record_id", "size", "finding"),
    [
        ("LASF_Projection", 2112, 2**19 + 1, "limit of 1,048,576"),
        ("LASF_Spec", 4, 171 * 192, "342 fields, over the limit of 341"),
    ],
)
def test_records_that_are_loaded_are_limited_together(make_file, user, record_id, size, finding):
    source = make_file(evlrs=[laspy.VLR(user, record_id, "", bytes(size))] * 2)
    with pytest.raises(InputError, match=finding):
        read_header(stream := Metered(source.read_bytes()), "in.las")
    assert stream.taken < 2000


def test_large_but_lawful_headers_pass(make_file):
    many, large = [laspy.VLR("us", 1, "", b"a")] * 10_000, [laspy.VLR("us", 2, "", bytes(2**21))]
    header = open_tile(make_file(vlrs=many, evlrs=large)).header
    assert (len(header.vlrs), len(header.evlrs)) == (10_000, 1)
