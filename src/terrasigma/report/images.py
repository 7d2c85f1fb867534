"""Rasters as PNG data URIs."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageColor

TRANSPARENT = 255


def png_bytes(
    index: np.ndarray,
    colours: Sequence[str],
    visible: np.ndarray,
    light: np.ndarray | None = None,
    relief: float = 0.0,
) -> bytes:
    """Paint `colours[index]`, brightened or darkened by up to `relief` as `light` runs -1 to 1.

    A palette image is a third of the size of an RGB one, and several times as quick to pack.
    """
    distinct, slot = np.unique(colours, return_inverse=True)
    # An odd number of shades, so that level ground keeps its legend's colour.
    each_way = 0 if light is None else min((TRANSPARENT // len(distinct) - 1) // 2, 7)
    shades = np.arange(-each_way, each_way + 1)[:, None] * relief / max(each_way, 1)
    rgb = np.array([ImageColor.getrgb(colour) for colour in distinct])[:, None]
    palette = rgb + shades * np.where(shades < 0, rgb, 0.7 * (255 - rgb))

    pixels = (slot * len(shades)).astype(np.uint8).take(index)
    if light is not None:
        pixels += (light * each_way + (each_way + 0.5)).astype(np.uint8)
    image = Image.fromarray(np.where(visible, pixels, np.uint8(TRANSPARENT)))
    image.putpalette(palette.astype(np.uint8).tobytes().ljust(3 * 256, b"\xff"))
    packed = io.BytesIO()
    # Level 1 of zlib-ng, which Pillow bundles, saves a millisecond and doubles the size.
    image.save(packed, "PNG", transparency=TRANSPARENT, compress_level=3)
    return packed.getvalue()


def data_uri(packed: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(packed).decode()


def png(*picture: Any, **options: Any) -> str:
    """`png_bytes`, for a page."""
    return data_uri(png_bytes(*picture, **options))


def hillshade(height: np.ndarray, cell: float) -> np.ndarray:
    """Light from the north-west, from -1 to 1; level or unknown (NaN) ground is 0.

    Slopes saturate, so a point far above the rest marks only the cells beside it.
    """
    edged = np.pad(height, 1, mode="edge")
    rise = (edged[1:-1, 2:] - edged[1:-1, :-2] + edged[2:, 1:-1] - edged[:-2, 1:-1]) / (2 * cell)
    rise[~np.isfinite(rise)] = 0
    return rise / (0.8 + np.abs(rise))
