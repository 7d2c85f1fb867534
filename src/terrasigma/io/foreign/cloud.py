"""What each reader hands over."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

CHUNK_BYTES = 8 << 20


@dataclass
class Cloud:
    """Chunks of rows, whose fields have the file's own names. `notes` grows as they are read."""

    dtype: np.dtype
    chunks: Iterator[np.ndarray]
    crs: str = ""
    notes: list[str] = field(default_factory=list)


def rows_per_chunk(dtype: np.dtype) -> int:
    return max(CHUNK_BYTES // dtype.itemsize, 1)
