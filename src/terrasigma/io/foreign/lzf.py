"""The compression of PCD files. Its libraries need a C compiler on the newest Python."""

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import kernel

MOST_GROWTH = 88
"""Three bytes can stand for 264."""


@kernel
def unpack(packed: NDArray[np.uint8], plain: NDArray[np.uint8]) -> bool:
    """Fill `plain`, and say whether `packed` held exactly that much."""
    source = target = np.int64(0)
    while source < len(packed):
        control = np.int64(packed[source])
        source += 1
        if control < 32:
            length, origin, start = control + 1, packed, source
            source += length
        else:
            length, is_long = (control >> 5) + 2, control >> 5 == 7
            source += 1 + is_long
            if source > len(packed):
                return False
            length += is_long * np.int64(packed[source - 2])
            origin, start = plain, target - ((control & 31) << 8) - np.int64(packed[source - 1]) - 1
        if start < 0 or source > len(packed) or target + length > len(plain):
            return False
        # Byte by byte, since a repeat may overlap what it writes.
        for k in range(length):
            plain[target + k] = origin[start + k]
        target += length
    return target == len(plain)
