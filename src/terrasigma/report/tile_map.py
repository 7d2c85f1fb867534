"""A delivery's tiles, coloured by risk: one picture, and the data that a script needs to name them.

A picture costs a browser the same for any number of tiles, and needs no script to be seen.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from terrasigma.report import page
from terrasigma.report.audit_facts import TileSummary
from terrasigma.report.axes import Tick, ticks
from terrasigma.report.colours import RankBand
from terrasigma.report.delivery_facts import TITLES, Problem
from terrasigma.report.finding import Finding
from terrasigma.report.findings_map import DOT_COLOURS, paint_findings
from terrasigma.report.images import png
from terrasigma.report.inline_script import InlineScript
from terrasigma.report.scatter import Window, padded
from terrasigma.report.tile_risk import LEFT_OUT, NOT_ASSESSED, RISKS, MapTile, Risk, map_tiles

_WIDTH, _LEAST_HEIGHT, _MOST_HEIGHT = 1400, 360, 900
_LEAST_EXTENT = 1e-4
_EDGE = "#9aa7b2"
_COLOURS = (_EDGE, *(c for r in RISKS for c in (r.colour, r.hatch or r.colour)), *DOT_COLOURS)
_BLANK = -1
# In pixels. A tile too small for an edge is too small for stripes, and takes their colour.
_LEAST_EDGED, _LEAST_MARK, _LEAST_CROWDED_MARK = 7, 11, 4
_FEW_MARKS = 200
# A tile is far if it would widen the map by this factor, and is also this many tiles away.
_FAR_WIDENS, _FAR_TILES = 6, 30


@dataclass(frozen=True)
class TileMap:
    image: str
    bare: str
    """Without the findings. Empty if there are none."""
    window: Window
    along: list[Tick]
    up: list[Tick]
    bands: list[RankBand]
    """Those of the findings that are drawn."""
    marks: list[Risk]
    """The standings beside the shares that some tile on the map has."""
    left_off: dict[str, list[str]]
    """The names of tiles, by the reason."""
    hidden: frozenset[str]
    """The tiles whose findings have no place on it."""
    data: str
    script: str

    @property
    def script_hash(self) -> str:
        """By which the page allows this script and no other."""
        return InlineScript(self.script).hash


def draw_map(
    summaries: Sequence[TileSummary], problems: Sequence[Problem], findings: Sequence[Finding] = ()
) -> TileMap | None:
    """In the files' own coordinates. None if no tile has a place."""
    tiles = map_tiles(summaries, problems)
    bounds = np.reshape([tile.bounds for tile in tiles], (-1, 4)).astype(float)
    placed = np.isfinite(bounds).all(axis=1)
    if not placed.any():
        return None
    frames = np.array([-1 if tile.is_left_out else tile.summary.frame for tile in tiles])
    read = placed & (frames >= 0)
    # The bounds of a tile that was left out are taken to be in the commonest frame.
    framed = placed & (~read | (frames == np.bincount(frames[read], minlength=1).argmax()))
    shown = framed.copy()
    shown[framed] = _near_the_rest(bounds[framed], read[framed])

    window = _window(bounds[shown])
    boxes = np.zeros((len(tiles), 4), int)
    (top, left), (bottom, right) = (window.pixels(*bounds[shown].T[[k, 3 - k]]) for k in (0, 2))
    boxes[shown] = np.transpose(
        [left, top, np.maximum(right - left, 2), np.maximum(bottom - top, 2)]
    )
    drawn = [tiles[k] for k in np.flatnonzero(shown)]
    image = _paint(window, boxes[shown], [tile.risk for tile in drawn])
    bare = png(image, _COLOURS, image != _BLANK)

    hidden = frozenset(tiles[k].name for k in np.flatnonzero(placed & ~shown))
    bands = paint_findings(image, window, findings, hidden, len(_COLOURS) - len(DOT_COLOURS))
    reasons = {
        "in another coordinate system": placed & ~framed,
        "far from the rest": framed & ~shown,
        "with no known place": ~placed,
    }
    risks = {tile.risk for tile in drawn}
    return TileMap(
        png(image, _COLOURS, image != _BLANK) if findings else bare,
        bare if findings else "",
        window,
        ticks(*window.xs, 4),
        ticks(*window.ys, 4),
        bands,
        [risk for risk in (NOT_ASSESSED, *LEFT_OUT.values()) if risk in risks],
        {why: [tiles[k].name for k in np.flatnonzero(own)] for why, own in reasons.items()},
        hidden,
        _data(tiles, boxes, window),
        page.render("tile_map.js"),
    )


def _near_the_rest(bounds: np.ndarray, was_read: np.ndarray) -> np.ndarray:
    """Grow the map from its middle tile, through half of those read, until one lies far out."""
    sure = was_read if was_read.any() else ~was_read
    centres = (bounds[sure, :2] + bounds[sure, 2:]) / 2
    middle = centres[np.abs(centres - np.median(centres, axis=0)).sum(axis=1).argmin()]
    reach = np.abs(bounds - np.tile(middle, 2)).max(axis=1)
    side = np.median((bounds[sure, 2:] - bounds[sure, :2]).max(axis=1))
    half = np.quantile(reach[sure], 0.5, method="lower")
    outer = np.sort(reach[reach >= half])
    is_leap = outer[1:] > np.maximum(_FAR_WIDENS * outer[:-1], _FAR_TILES * side)
    return reach <= outer[np.append(is_leap, True).argmax()]


def _window(bounds: np.ndarray) -> Window:
    xs, ys = (
        padded(bounds[:, k].min(), bounds[:, k + 2].max(), 0.03, _LEAST_EXTENT) for k in (0, 1)
    )
    height = int(np.clip(_WIDTH * np.ptp(ys) / np.ptp(xs), _LEAST_HEIGHT, _MOST_HEIGHT))
    return Window.around(xs, ys, (height, _WIDTH))


def _paint(window: Window, boxes: np.ndarray, risks: Sequence[Risk]) -> np.ndarray:
    """`boxes` are left, top, width and height."""
    image = np.full(window.shape, _BLANK, np.int8)
    stripes = (np.indices(window.shape).sum(axis=0) % 7 < 3).astype(np.int8)
    labels = np.array([risk.label for risk in risks])
    for k, risk in enumerate(RISKS):
        own, colour, is_mark = boxes[labels == risk.label], 1 + 2 * k, risk.label in LEFT_OUT
        if is_mark:
            least = _LEAST_MARK if len(own) <= _FEW_MARKS else _LEAST_CROWDED_MARK
            growth = np.maximum(least - own[:, 2:], 0)
            own = np.maximum(own + np.hstack([-growth // 2, growth]), 0)
        for left, top, width, height in own.tolist():
            inside = np.s_[top : top + height, left : left + width]
            if min(width, height) >= _LEAST_EDGED:
                inside = np.s_[top + 1 : top + height, left + 1 : left + width]
                fill = colour + stripes[inside]
                if is_mark and min(width, height) > _LEAST_MARK:
                    # An index's shapes can be far larger than their tiles, and cover others.
                    shows = (image[inside] != _BLANK) & (stripes[inside] == 0)
                    fill[shows] = image[inside][shows]
                image[top : top + height + 1, left : left + width + 1] = is_mark * (colour + 1)
                image[inside] = fill
            else:
                image[inside] = colour + 1
    return image


def _data(tiles: Sequence[MapTile], boxes: np.ndarray, window: Window) -> str:
    """A list for each fact, which is shorter than one for each tile."""
    remarks = {kinds: k for k, kinds in enumerate(dict.fromkeys(tile.kinds for tile in tiles))}
    data = {
        "shape": window.shape,
        "boxes": boxes.ravel().tolist(),
        "names": [tile.name for tile in tiles],
        "points": [-1 if tile.is_left_out else tile.summary.points for tile in tiles],
        "shares": [page.percent(tile.summary.error_share, 2) for tile in tiles],
        "findings": [tile.summary.findings for tile in tiles],
        "remarks": [remarks[tile.kinds] for tile in tiles],
        "remarkTexts": [", ".join(TITLES[kind].lower() for kind in kinds) for kinds in remarks],
    }
    return htmlsafe_json_dumps(data, separators=(",", ":"))
