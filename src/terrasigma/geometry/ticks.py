"""The integer points that kernels work on.

A cloud is an int32 array of rows (x, y, z, tag), in ticks of 1/1024 m from a local origin, with x
and y never negative. Sums of integers are exact, so nothing computed from them depends on the
order of the points or on where the origin lies.
"""

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import inline

METRE_BITS = 10
TICKS_PER_METRE = 1 << METRE_BITS
TICK = 1.0 / TICKS_PER_METRE

# The tag's two lowest bits. The bits above are the caller's own.
MULTIPLE_RETURNS = 1
NOT_LAST_RETURN = 2

Cloud = NDArray[np.int32]

_SCRAMBLE = 0x1E3779B97F4A7C15


@inline
def scrambled(x: int, y: int, z: int) -> np.int64:
    """A hash of a position. Its high bits are the best mixed."""
    mixed = np.int64(0)
    for value in (np.int64(x), np.int64(y), np.int64(z)):
        mixed = (mixed + value) * _SCRAMBLE
        mixed ^= mixed >> 29
    return mixed * _SCRAMBLE


def return_tags(return_number: NDArray, number_of_returns: NDArray) -> NDArray[np.uint8]:
    multiple = (number_of_returns > 1).view(np.uint8)
    not_last = multiple & (return_number < number_of_returns).view(np.uint8)
    return multiple * np.uint8(MULTIPLE_RETURNS) | not_last * np.uint8(NOT_LAST_RETURN)
