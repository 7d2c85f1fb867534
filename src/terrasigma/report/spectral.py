"""The pages of `spectral predict` and `spectral evaluate`."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from terrasigma.report import colours, page
from terrasigma.report.axes import Tick
from terrasigma.report.images import data_uri, png
from terrasigma.uncertainty.scores import Reliability

_MOST_SIDE = 900
_INFRARED_RED_GREEN = 830, 660, 560
_EPISTEMIC = colours.Ramp(colours.EPISTEMIC.stops, 0.6, colours.ALEATORIC.labels)
FLAG_COLOURS = ("#dfe2e5", "#c4145a")


class Overview:
    """A sample of class, confidence, aleatoric, epistemic, a flag, and three colours."""

    COLOURS = 5

    def __init__(self, height: int, width: int) -> None:
        self.shape, self.step = (height, width), -(-max(height, width) // _MOST_SIDE)
        self.layers = np.full((8, *(-(-n // self.step) for n in self.shape)), np.nan, np.float32)

    def add(self, top: int, left: int, layers: NDArray, first: int = 0) -> None:
        step = self.step
        kept = layers[:, -top % step :: step, -left % step :: step]
        corner = first, -(-top // step), -(-left // step)
        self.layers[*(slice(k, k + n) for k, n in zip(corner, kept.shape, strict=True))] = kept


def false_colour_bands(count: int, nanometres: NDArray | None) -> list[int]:
    """Plants are red. With no wavelengths, the bands are where AVIRIS has those colours."""
    known = np.linspace(400, 2500, count) if nanometres is None else nanometres
    return [int(np.abs(known - wanted).argmin()) for wanted in _INFRARED_RED_GREEN]


def render_prediction(
    subject: str, result: Any, overview: Overview, training: Mapping[str, Any], version: str
) -> str:
    codes, confidence = overview.layers[:2]
    errors = {code: float((1 - confidence[codes == code]).sum()) for code in result.classes}
    worst, total = max(errors, key=errors.__getitem__), sum(errors.values())
    more = {"training": training, "worst": (worst, errors[worst] / total) if total else None}
    return _render(subject, result, result.classes, overview, version, bins=None, **more)


def render_evaluation(
    subject: str,
    result: Any,
    names: Mapping[int, str],
    overview: Overview,
    bins: Reliability,
    version: str,
) -> str:
    rows = [row for row in zip(bins.confidence, bins.accuracy, bins.count, strict=True) if row[2]]
    ticks = [Tick(k / 5, f"{20 * k}%") for k in range(6)]
    mistakes = np.array(result.confusion) * (1 - np.eye(len(result.classes), dtype=int))
    true, called = (result.classes[k].code for k in divmod(mistakes.argmax(), len(mistakes)))
    worst = (true, called, mistakes.max()) if mistakes.any() else None
    return _render(subject, result, names, overview, version, bins=rows, ticks=ticks, worst=worst)


def _render(
    subject: str,
    result: Any,
    names: Mapping[int, str],
    overview: Overview,
    version: str,
    **more: Any,
) -> str:
    codes, confidence, aleatoric, epistemic, flags = overview.layers[: Overview.COLOURS]
    palette, has_data = colours.class_colours(dict(sorted(names.items()))), ~np.isnan(codes)
    places = np.searchsorted([*palette], codes).clip(max=len(palette) - 1)
    ramps = {
        "errors": colours.EXPECTED_ERROR,
        "aleatoric": colours.ALEATORIC,
        "epistemic": _EPISTEMIC,
    }
    images = {
        name: png(ramp.index(values), ramp.colours, has_data)
        for (name, ramp), values in zip(
            ramps.items(), (1 - confidence, aleatoric, epistemic), strict=True
        )
    }
    images["classes"] = png(places, [*palette.values()], has_data)
    images["flags"] = png(np.uint8(flags == 1), FLAG_COLOURS, has_data & ~np.isnan(flags))
    if np.isfinite(overview.layers[Overview.COLOURS :, has_data]).any():
        images["colour"] = _stretched(overview.layers[Overview.COLOURS :], has_data)
    return page.render(
        "spectral.html",
        subject=subject,
        result=result,
        names=names,
        palette=palette,
        images=images,
        ramps=ramps,
        flag_colours=FLAG_COLOURS,
        overview=overview,
        version=version,
        **more,
    )


def _stretched(bands: NDArray[np.float32], has_data: NDArray[np.bool_]) -> str:
    low, high = np.nanpercentile(bands[:, has_data], [2, 98], axis=1)[..., None, None]
    levels = np.where(has_data, np.nan_to_num((bands - low) / (high - low).clip(1e-30)), 1)
    packed = io.BytesIO()
    Image.fromarray((255 * np.moveaxis(levels, 0, 2).clip(0, 1)).astype(np.uint8)).save(
        packed, "PNG"
    )
    return data_uri(packed.getvalue())
