"""Many ranges of whole numbers at once."""

import numpy as np
from numpy.typing import NDArray


def ranges(firsts: NDArray[np.int64] | int, counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """`count` numbers from each first, one range after another."""
    return np.repeat(firsts - counts.cumsum() + counts, counts) + np.arange(counts.sum())
