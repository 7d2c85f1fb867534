"""What makes a 3 × 3 convolution one product of matrices, for networks that run on NumPy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray


def patches(images: NDArray, stride: int = 1) -> NDArray:
    """From (..., rows, columns, channels) to nine times the channels, with zeros past the edges."""
    padded = np.pad(images, [*[(0, 0)] * (images.ndim - 3), (1, 1), (1, 1), (0, 0)])
    windows = sliding_window_view(padded, (3, 3), (-3, -2))[..., ::stride, ::stride, :, :, :]
    return np.moveaxis(windows, -3, -1).reshape(*windows.shape[:-3], -1)
