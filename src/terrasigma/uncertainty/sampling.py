"""Where to spend a sample, and draws that anyone can repeat."""

import hashlib

import numpy as np
from numpy.typing import NDArray


def favour_risk(
    even: NDArray[np.float64], risks: NDArray[np.float64], usual: float, most: float
) -> NDArray[np.float64]:
    """Draws by stratum: `even`, and more where errors are thought likelier than `usual`.

    The extra follows the root of the risk, which minimises the variance if the risks are right.
    It is at most `most` of the even draws, which is all that wrong risks can waste.
    """
    extra = even * (np.sqrt(np.maximum(risks / usual, 1)) - 1)
    return even + extra * min(1, most * even.sum() / (extra.sum() or 1))


def draw(
    key: str, chances: NDArray[np.float64], sizes: NDArray[np.int64], count: int
) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """Independent draws: each one's stratum, and its place in it.

    The numbers come from SHAKE-256, which no release of any library can change.
    """
    numbers = np.frombuffer(hashlib.shake_256(key.encode()).digest(16 * count), "<u8")
    first, second = (numbers >> 11).astype(np.int64).reshape(count, 2).T
    edges = chances.cumsum()
    strata = np.searchsorted(edges / edges[-1], first / 2**53, side="right")
    return strata, second % sizes[strata]
