"""A finding from the side and from above, by delivered class."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from terrasigma.report.audit_facts import SURROUNDINGS_METRES, Excerpt
from terrasigma.report.axes import Tick, round_up, ticks
from terrasigma.report.colours import faded
from terrasigma.report.images import png
from terrasigma.report.maps import by_code
from terrasigma.report.scatter import STRAY_METRES, Window, near_the_rest, padded, paint_dots

SIDE_SHAPE, PLAN_SHAPE = (340, 900), (340, 340)
RIM_COLOUR = "#10161c"
# Pixels hold a code, or a code of the finding's plus `_OWN`.
_OWN, _RIM, _BLANK = 256, 512, 513
# A slice grows from the thinnest until it holds this many points, so that sparse data shows.
_THINNEST, _THICKEST, _SLICE_POINTS = 2.0, 10.0, 2500
_LEAST_SURROUNDINGS = 6.0
_MAX_DOTS = 25_000


@dataclass(frozen=True)
class Views:
    side: str
    along: list[Tick]
    up: list[Tick]
    thickness: float
    codes: list[int]
    plan: str
    cut: tuple[tuple[float, float], ...]
    """The section's left and right ends on the plan, as shares across and down."""
    scale_bar: float
    plan_width: float


def draw_views(excerpt: Excerpt, bearing: float, palette: Mapping[int, str]) -> Views:
    """The section runs along `bearing`, through the part of the finding with most points."""
    own, z = excerpt.in_finding, excerpt.xyz[:, 2]
    east, north = (excerpt.xyz[:, :2] - excerpt.xyz[own, :2].mean(axis=0)).T
    dx, dy = math.sin(math.radians(bearing)), math.cos(math.radians(bearing))
    along, across = east * dx + north * dy, north * dx - east * dy
    margin = float(np.clip(np.ptp(along[own]) / 2, _LEAST_SURROUNDINGS, SURROUNDINGS_METRES))

    def surrounded(values: np.ndarray) -> tuple[float, float]:
        return values[own].min() - margin, values[own].max() + margin

    offset = _fullest(across[own])
    away = np.abs(across - offset)
    nth = min(_SLICE_POINTS, len(away) - 1)
    thickness = float(np.clip(np.ceil(2 * np.partition(away, nth)[nth]), _THINNEST, _THICKEST))
    start, end = surrounded(along)
    in_slice = away <= thickness / 2
    framed = np.flatnonzero(in_slice & (start <= along) & (along <= end))
    heights = z[framed[near_the_rest(z[framed], STRAY_METRES) | own[framed]]]
    side = Window.around((start, end), padded(heights.min(), heights.max(), 0.06, 1), SIDE_SHAPE)
    plan = Window.around(surrounded(east), surrounded(north), PLAN_SHAPE)

    from_side = np.flatnonzero(in_slice & side.holds(along, z))
    from_above = np.flatnonzero(plan.holds(east, north))
    codes = np.unique(excerpt.delivered[np.concatenate([from_side, from_above])]).tolist()
    colours = [*by_code({code: faded(palette[code]) for code in codes}), *by_code(palette)]
    colours += [RIM_COLOUR] * 2
    plan_width = plan.xs[1] - plan.xs[0]
    return Views(
        side=_picture(side, along, z, -across, from_side, excerpt, colours),
        along=ticks(*side.xs, 8),
        up=ticks(*side.ys, 5),
        thickness=thickness,
        codes=codes,
        plan=_picture(plan, east, north, z, from_above, excerpt, colours),
        cut=tuple(plan.shares(at * dx - offset * dy, at * dy + offset * dx) for at in side.xs),
        scale_bar=round_up(plan_width / 8),
        plan_width=plan_width,
    )


def _fullest(across: np.ndarray) -> float:
    """The middle point of the thinnest slice that holds most points."""
    across = np.sort(across)
    ends = across.searchsorted(across + _THINNEST)
    counts = ends - np.arange(len(across))
    # Of those that are nearly as full, the middle one: a section should not graze an edge.
    good = np.flatnonzero(counts >= 0.9 * counts.max())
    first = good[len(good) // 2]
    return float(across[(first + ends[first]) // 2])


def _picture(
    window: Window,
    x: np.ndarray,
    y: np.ndarray,
    nearness: np.ndarray,
    shown: np.ndarray,
    excerpt: Excerpt,
    colours: list[str],
) -> str:
    """The finding's points are drawn last, in a dark rim, so that nothing hides them."""
    image = np.full(window.shape, _BLANK, np.int16)
    radius = 4 if len(shown) < 600 else 3 if len(shown) < 2000 else 2 if len(shown) < 12_000 else 1
    for is_own in (False, True):
        index = shown[excerpt.in_finding[shown] == is_own]
        index = index[:: 1 + len(index) // _MAX_DOTS]
        index = index[nearness[index].argsort()]
        rows, columns = window.pixels(x[index], y[index])
        if is_own:
            paint_dots(image, rows, columns, _RIM, radius + 2)
        paint_dots(image, rows, columns, excerpt.delivered[index] + np.int16(_OWN * is_own), radius)
    return png(image, colours, image != _BLANK)
