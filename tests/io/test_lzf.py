"""Compressed PCD files are read without a library that needs a compiler."""

import struct

import lzf
import numpy as np
import pytest

from terrasigma import InputError
from terrasigma.io.foreign import pcd
from terrasigma.io.foreign.lzf import MOST_GROWTH, unpack

RANDOM = np.random.default_rng(0)


def unpacked(packed, size):
    plain = np.zeros(size, np.uint8)
    return plain.tobytes() if unpack(np.frombuffer(packed, np.uint8).copy(), plain) else None


@pytest.mark.parametrize(
    "plain",
    [bytes(100_000), RANDOM.bytes(8000) * 3, RANDOM.integers(0, 3, 50_000, np.uint8).tobytes()],
    ids=["zeros", "far repeats", "short repeats"],
)
def test_it_undoes_liblzf_and_refuses_any_other_length(plain):
    packed = lzf.compress(plain)
    assert unpacked(packed, len(plain)) == plain
    assert len(plain) <= MOST_GROWTH * len(packed)
    assert not any(unpacked(packed, len(plain) + more) for more in (-1, 1))
    assert not any(unpacked(packed[:-less], len(plain)) for less in range(1, 40))


def test_a_repeat_from_before_the_start_is_refused():
    assert unpacked(b"\x00a\x20\x00", 4) == b"aaaa"
    assert unpacked(b"\x00a\x20\x01", 4) is None


def test_a_field_of_several_values_lies_point_by_point_as_pcl_writes_it(tmp_path):
    head = b"FIELDS x h\nSIZE 4 1\nTYPE F U\nCOUNT 1 2\nPOINTS 2\nDATA binary_compressed\n"
    plain = struct.pack("<2f4B", 0.5, 1.5, 10, 11, 20, 21)
    (path := tmp_path / "a.pcd").write_bytes(head + struct.pack("<IIB", 13, 12, 11) + plain)
    with pcd.read(path, "a.pcd") as cloud:
        assert next(iter(cloud.chunks)).tolist() == [(0.5, 10, 11), (1.5, 20, 21)]
    path.write_bytes(head + struct.pack("<IIB", 2**32 - 1, 12, 11) + plain)
    with pytest.raises(InputError, match="cannot be decompressed"), pcd.read(path, "a.pcd"):
        pass
