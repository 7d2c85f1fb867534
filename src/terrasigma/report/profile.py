"""A span from the side, as an SVG that stands alone or goes into a page."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from terrasigma.report import page
from terrasigma.report.axes import ticks
from terrasigma.report.corridor_colours import COLOURS, chance_of
from terrasigma.report.corridor_facts import KINDS, Clearance, Fault, Profile
from terrasigma.report.corridor_summary import WORDS, SpanSummary, Summary
from terrasigma.uncertainty.regression import COVERAGE

WIDTH, LEFT, RIGHT, TOP, BOTTOM = 1120, 56, 1104, 78, 388
N_LISTED = 8
_BADGE, _SHORTEST = 20, 6
# Coordinates are whole numbers of this many to the pixel, which keeps the files small.
_FINE = 4


@dataclass(frozen=True)
class Frame:
    """The distances and elevations at the edges of the chart, in metres."""

    start: float
    end: float
    low: float
    high: float

    @classmethod
    def around(cls, rows: NDArray) -> Frame:
        """Heights may be stretched, but never distances."""
        low, high = rows.min(axis=0), rows.max(axis=0)
        sides = np.maximum((high - low) * [1.03, 1.16], 10)
        sides[0] = max(sides[0], sides[1] * (RIGHT - LEFT) / (BOTTOM - TOP))
        (start, bottom), (end, top) = (low + high - sides) / 2, (low + high + sides) / 2
        return cls(*map(float, (start, end, bottom, top)))

    @property
    def stretch(self) -> float:
        return (BOTTOM - TOP) / (self.high - self.low) * (self.end - self.start) / (RIGHT - LEFT)

    def pixels(self, rows: ArrayLike) -> NDArray[np.float64]:
        shares = np.subtract(rows, [self.start, self.low], dtype=float)
        shares /= [self.end - self.start, self.high - self.low]
        return shares.clip(0, 1) * [RIGHT - LEFT, TOP - BOTTOM] + [LEFT, BOTTOM]

    def line(self, rows: ArrayLike) -> str:
        return _steps(np.rint(self.pixels(rows) * _FINE), "l")

    def dots(self, rows: NDArray) -> str:
        """Each pixel's once."""
        x, y = np.rint(self.pixels(rows)).astype(int).T
        return _steps(np.transpose(np.divmod(np.unique(x * WIDTH + y), WIDTH)), "h0m") + "h0"


class Badges:
    """Finds room for labels near their places."""

    def __init__(self) -> None:
        self._taken: list[tuple[float, float]] = []

    def beside(self, x: float, y: float) -> tuple[float, float]:
        def crowding(place: tuple[float, float]) -> tuple[bool, int]:
            is_outside = not (LEFT + 9 < place[0] < RIGHT - 9 and TOP + 9 < place[1] < BOTTOM - 9)
            near = (max(abs(place[0] - a), abs(place[1] - b)) < _BADGE for a, b in self._taken)
            return is_outside, sum(near)

        steps = ((k * dx, k * dy) for k in (1, 2, 3) for dy in (-14, 14) for dx in (16, -16))
        self._taken.append(min(((round(x + a), round(y + b)) for a, b in steps), key=crowding))
        return self._taken[-1]


def render_profile(summary: Summary, profile: Profile) -> str:
    own = summary.spans[profile.span]
    ends = dict(profile.marks)
    worst = list(dict.fromkeys([*own.places, *own.least.values()]))
    # Each class's least is always listed, however many other places there are.
    others = [c for c in worst if c not in own.least.values()][: N_LISTED - len(own.least)]
    listed = [c for c in worst if c in others or c in own.least.values()]
    known = _known(np.vstack([profile.ground, profile.points, *profile.curves.values()]))
    bare = np.array([[0, known[0, 1]], [own.span.length, known[0, 1]]])
    frame, badges = Frame.around(np.vstack([known, bare, *(ends[c] for c in worst)])), Badges()

    def mark(clearance: Clearance) -> dict[str, object]:
        wire, obstacle = frame.pixels(ends[clearance])
        return {
            "clearance": clearance,
            "colour": chance_of(clearance.probability).colour,
            "ends": [*wire.round(1).tolist(), *obstacle.round(1).tolist()],
            "badge": badges.beside(*obstacle) if clearance in listed else None,
        }

    return page.render(
        "profile.svg",
        own=own,
        box=(WIDTH, LEFT, RIGHT, TOP, BOTTOM),
        fine=_FINE,
        stretch=frame.stretch,
        along=ticks(frame.start, frame.end, 14),
        up=ticks(frame.low, frame.high, 7),
        ground=list(_ground(frame, profile.ground)),
        dots={
            kind: frame.dots(rows)
            for k, kind in enumerate(KINDS)
            if len(rows := _known(profile.points[profile.kinds == k]))
        },
        curves={id: frame.line(curve) for id, curve in profile.curves.items()},
        towers=list(_towers(frame, own)),
        marks=[mark(clearance) for clearance in worst],
        faults=list(_faults(frame, profile, badges)),
        n_listed=N_LISTED,
        colours=COLOURS,
        coverage=COVERAGE,
        printable=_printable,
        **WORDS,
    )


def _known(rows: NDArray) -> NDArray:
    return rows[np.isfinite(rows).all(axis=1)]


def _steps(pixels: NDArray, command: str) -> str:
    """A path to the first, and on to each of the others by this relative command."""
    first, steps = pixels[0].astype(int), np.diff(pixels.astype(int), axis=0)
    text = f"{command}%d %d" * len(steps) % tuple(steps.ravel().tolist())
    return "M{} {}".format(*first) + text.replace(" -", "-")


def _ground(frame: Frame, ground: NDArray) -> Iterator[str]:
    """An outline for each stretch that is known."""
    is_known = np.isfinite(ground[:, 1])
    for first, stop in np.flatnonzero(np.diff(np.r_[False, is_known, False])).reshape(-1, 2):
        rows = ground[first:stop]
        yield frame.line([[rows[0, 0], frame.low], *rows, [rows[-1, 0], frame.low]])


def _towers(frame: Frame, own: SpanSummary) -> Iterator[tuple[int, float]]:
    for id, along in ((own.span.start_tower, 0), (own.span.end_tower, own.span.length)):
        if id is not None:
            yield id, round(float(frame.pixels([along, 0])[0]), 1)


def _faults(
    frame: Frame, profile: Profile, badges: Badges
) -> Iterator[tuple[Fault, str, list[float], tuple[float, float]]]:
    """Each with its path, which follows its conductor if it has one, its middle and its badge."""
    least = _SHORTEST * (frame.end - frame.start) / (RIGHT - LEFT)
    for fault, elevation in sorted(profile.faults, key=lambda pair: pair[0].finding.rank):
        half = max(fault.end - fault.start, least) / 2
        along = (fault.start + fault.end) / 2 + np.linspace(-half, half, 9)
        curve = None if fault.conductor is None else profile.curves.get(fault.conductor)
        is_on_wire = curve is not None and abs(np.interp(along[4], *curve.T) - elevation) < 1
        heights = np.interp(along, *curve.T) if curve is not None and is_on_wire else elevation
        rows = np.transpose(np.broadcast_arrays(along, heights))
        middle = frame.pixels(rows[4]).round(1).tolist()
        yield fault, frame.line(rows), middle, badges.beside(*middle)


def _printable(text: str) -> str:
    """XML has no way to write a control character."""
    return "".join(c if c.isprintable() else "?" for c in text)
