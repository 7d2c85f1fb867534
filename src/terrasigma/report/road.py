"""The pages of `road`: one for each photo, and an index of several."""

import base64
import io
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from terrasigma.report import colours, page
from terrasigma.report.axes import ticks
from terrasigma.report.images import png
from terrasigma.report.inline_script import InlineScript

CLASS_COLOURS = {
    **{"other": "#a3a7ad", "pavement": "#7d6bb3", "curb": "#f2a900", "trunk": "#8a5a3c"},
    **{"crown": "#3c8552", "lamp post": "#e0234e", "verge": "#bcd68a", "sky": "#cfe6f5"},
}
FIT_COLOURS = {"normal": "#1b2530", "beta": "#d2604a", "mixture": "#1f9e9e"}
_DEPTH = colours.Ramp(
    ("#fde9a9", "#f8b95e", "#ea6a3a", "#b3204f", "#4a0c4e", "#16303d"),
    80,
    {0: "0", 5: "5", 20: "20", 40: "40", 80: "80+"},
    steps=60,
)
_WIDTH = colours.Ramp(
    colours.EPISTEMIC.stops, 1, {0: "0", 0.1: "10%", 0.25: "25%", 0.5: "50%", 1: "100%+"}, steps=40
)
_MOST_POINTS, _MOST_LISTED, _ENOUGH_SIDE = 50_000, 2_000, 800


@dataclass(frozen=True)
class Pictures:
    """Arrays of the same rows and columns."""

    photo: NDArray[np.uint8]
    depth: NDArray
    half_width: NDArray
    """Of the interval, over the depth."""
    points: NDArray
    labels: NDArray[np.uint8]
    ids: NDArray
    is_point: NDArray[np.bool_]
    is_sky: NDArray[np.bool_]


def class_picture(labels: NDArray[np.uint8], names: Sequence[str]) -> bytes:
    """A palette PNG whose indices are the labels."""
    image, packed = Image.fromarray(labels), io.BytesIO()
    image.putpalette([byte for name in names for byte in ImageColor.getrgb(CLASS_COLOURS[name])])
    image.save(packed, "PNG", compress_level=2)
    return packed.getvalue()


def render_photo(
    result: Any, photo: Image.Image, seen: Pictures, names: Sequence[str], version: str
) -> str:
    palette, has_depth = (
        [CLASS_COLOURS[name] for name in names],
        ~seen.is_sky & ~np.isnan(seen.depth),
    )
    packed, widths = io.BytesIO(), _WIDTH.index(seen.half_width)
    photo.reduce(max(max(photo.size) // _ENOUGH_SIDE, 1)).save(packed, "JPEG", quality=85)
    images = {
        "photo": f"data:image/jpeg;base64,{_text(packed.getvalue())}",
        "objects": png(seen.labels, palette, seen.ids > 0),
        "depth": png(_DEPTH.index(seen.depth), _DEPTH.colours, has_depth),
        "width": png(widths, _WIDTH.colours, has_depth),
    }
    shown = np.flatnonzero(seen.is_point)
    # Near points crowd together, so they are the ones to thin.
    if len(shown) > _MOST_POINTS:
        luck = np.random.default_rng(0).random(len(shown)) / seen.depth.flat[shown]
        shown = shown[np.argpartition(luck, _MOST_POINTS)[:_MOST_POINTS]]
    centimetres = (100 * seen.points.reshape(3, -1)[:, shown].T).clip(-32_000, 32_000)
    cloud = {
        "xyz": _text(centimetres.astype("<i2").tobytes()),
        "photo": _text(seen.photo.reshape(-1, 3)[shown].tobytes()),
        "class": _text(seen.labels.flat[shown].tobytes()),
        "interval": _text(widths.flat[shown].tobytes()),
        "palettes": {"class": palette, "interval": _WIDTH.colours},
    }
    return page.render(
        "road.html",
        result=result,
        counts=Counter(own.kind for own in result.objects),
        images=images,
        cloud=cloud,
        viewer=InlineScript.of("surface.js", "viewer.js").text,
        ramps={"depth": _DEPTH, "width": _WIDTH},
        usual_width=float(np.median(seen.half_width[has_depth])) if has_depth.any() else np.nan,
        palette=CLASS_COLOURS,
        fit_colours=FIT_COLOURS,
        ticks=ticks,
        version=version,
    )


def render_index(result: Any, names: Sequence[str], version: str) -> str:
    rows = [(photo, Counter(own.kind for own in photo.objects)) for photo in result.photos]
    return page.render(
        "road_index.html",
        result=result,
        rows=rows[:_MOST_LISTED],
        totals=sum((counts for _, counts in rows), Counter()),
        names=names,
        link=lambda name: quote(os.fsencode(name), safe=""),
        version=version,
    )


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()
