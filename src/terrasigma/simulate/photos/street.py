"""A street as a camera sees it: a road sunk between curbs, and things that each have a colour."""

from dataclasses import dataclass

import numpy as np

from terrasigma.simulate import facades, fences, furniture, shrubbery, streets, vegetation, vehicles
from terrasigma.simulate.frame import Frame, raised, spaced
from terrasigma.simulate.labels import OTHER
from terrasigma.simulate.scene import Scene

KINDS = ("other", "pavement", "curb", "trunk", "crown", "lamp post", "verge", "sky")
THING, PAVEMENT, CURB, TRUNK, CROWN, POST, VERGE, SKY = range(len(KINDS))
START = 50j
"""The road runs from here along x."""
_LENGTH = 100.0


@dataclass(frozen=True)
class Part:
    kind: int
    colour: np.ndarray
    primitives: np.ndarray
    window_bay: float = 0.0
    """The spacing of painted windows, if it has them."""


class Street(Scene):
    """Footways lie at z = 0, and the carriageway `curb_height` lower."""

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(_LENGTH, rng)
        self.parts: list[Part] = []
        self.half_width = self.log_between(2.8, 8)
        self.bend = self.pick(0, 1) * self.between(-0.004, 0.004)
        self.is_rural = self.chance(0.2)
        self.curb_height = 0.0 if self.is_rural else self.between(0.08, 0.2)
        self.curb_width = 0.0 if self.is_rural else self.between(0.12, 0.3)
        self.junction = self.between(15, 50) if self.chance(0.35) else -1000.0
        # On each side: grass, then a footway, then grass again.
        self.verges = np.array([self.pick(0, 0, self.between(1, 4)) for _ in range(2)])
        self.footways = np.array([self.pick(0, 1, 1, 1, 8) * self.between(1.5, 4) for _ in "lr"])
        self.footways *= not self.is_rural
        lane = self.between(-1, 1) * (self.half_width - 2)
        self.viewpoint = self.place(self.between(0, 30), lane)
        self.foliage = self.log_between(1.5, 6)
        self._green = np.array([self.between(0.6, 1.05), 1, self.between(0.35, 0.85)])
        for side in (-1, 1):
            self._build(side)
            self._plant(side)
            self._light(side)
            self._furnish(side)

    def across(self, places: np.ndarray) -> np.ndarray:
        """How far to the left of the centre line."""
        return places.imag - START.imag - self.bend * places.real**2

    def off_road(self, places: np.ndarray) -> np.ndarray:
        """The distance from the carriageway, which is negative on it."""
        main, branch = abs(self.across(places)) - self.half_width, abs(places.real - self.junction)
        radius, branch = 4.0, branch - 4.0
        corner = radius - np.hypot(radius - main, radius - branch)
        return np.where((main < radius) & (branch < radius), corner, np.minimum(main, branch))

    def place(self, along: float, across: float) -> Frame:
        origin = START + along + 1j * (across + self.bend * along**2)
        return Frame(origin, np.exp(1j * np.arctan(2 * self.bend * along)))

    def paint(self, darkest: float = 0.1, lightest: float = 0.9, vivid: float = 0.1) -> np.ndarray:
        tint = self.rng.normal(0, vivid) * np.array([1, -0.2, -1]) + self.rng.normal(0, 0.035, 3)
        return (self.between(darkest, lightest) * np.exp(tint)).clip(max=1)

    def leaf(self) -> np.ndarray:
        return self._green * self.log_between(0.15, 0.55) * self.rng.lognormal(0, 0.07, 3)

    def _row(self, side: int, gap: float, back: float, wander: float = 0.0) -> list[Frame]:
        """Places beside the road, `back` from its edge, whose positive side faces away from it."""
        alongs = (_LENGTH / 2 + along for along, _ in self.divide(_LENGTH, 0.6 * gap, 1.4 * gap))
        frames = [
            self.place(along, side * (self.half_width + back + wander * self.rng.random()))
            for along in alongs
        ]
        return [
            Frame(frame.origin, side * frame.axis)
            for frame in frames
            if back < 0 or self.off_road(np.array(frame.origin)) > 0.8 * min(back, 6)
        ]

    def _take(self) -> np.ndarray:
        """The primitives added since the last call."""
        rows = [own for own, _ in self._parts] + ([self._box_faces()[0]] if self._boxes else [])
        self._parts, self._boxes = [], []
        return np.concatenate(rows)

    def _finish(self, kind: int, colour: np.ndarray, window_bay: float = 0.0) -> None:
        if self._parts or self._boxes:
            self.parts.append(Part(kind, colour, self._take(), window_bay))

    def _build(self, side: int) -> None:
        back, share = self.log_between(2.5, 18), self.pick(0, 0.5, 1, 1) * (not self.is_rural)
        tallest, gap = self.pick(8, 14, 35), self.between(14, 25)
        for frame in self._row(side, gap, back + 5, 2) + self._row(side, 25, 35, 20):
            if not self.chance(share):
                continue
            length = gap * self.between(0.6, 1.1)
            if self.chance(0.3):
                facades.house(self, frame, length, 9, self.pick(1, 2, 3))
                self._finish(THING, self.paint(0.3, 1, 0.15))
            else:
                self.add_box(frame, (length, 9), 0, self.between(3, tallest), OTHER)
                self._finish(THING, self.paint(0.25, 1, 0.15), self.log_between(0.5, 5))
            if self.chance(0.6):
                self._clutter(frame.at(0, -4.5), length, min(back - 1, 6))
        hedged, highest = self.pick(0, 0.15, 0.3, 0.9), self.log_between(1.2, 8)
        for frame in self._row(side, 14, self.between(0.3, 1) * min(back, 6)):
            ends = frame.point(-6), frame.point(6)
            if self.chance(0.2):
                self.pick(fences.fence, fences.fence, fences.crash_barrier)(self, *ends)
                self._finish(THING, self.paint(vivid=0.2))
            if self.chance(hedged):
                row = spaced(*ends, self.log_between(0.7, 3)) + 0.5j * highest * frame.axis
                shrubbery.bushes(self, row, highest)
                self._finish(CROWN, self.leaf())

    def _clutter(self, front: Frame, length: float, room: float) -> None:
        """Shop signs, balconies, piers and canopies, which are as busy as foliage."""
        for _ in range(self.pick(2, 4)):
            size, reach = self.log_between(0.3, 4), self.log_between(0.2, room)
            for _ in range(int(14 / size**0.5)):
                place = front.at(self.between(-0.5, 0.5) * length, -reach / 2)
                plan, level = (size * self.log_between(0.4, 2), reach), self.between(0, 8)
                self.add_box(place, plan, level, level + self.log_between(0.1, 2.5), OTHER)
            self._finish(THING, self.paint(0.08, 1, self.pick(0.05, 0.4)), self.pick(0, 0, 0.6))

    def _plant(self, side: int) -> None:
        frames = self._row(side, self.log_between(7, 30), self.log_between(0.8, 5), 0.6)
        frames = frames[: self.pick(0, 99, 99, 99)]
        frames += self._row(side, self.log_between(5, 50), 7, 30)
        tallest, depth = self.between(6, 18), self.between(0.5, 0.8)
        for frame in frames:
            places, height = np.array([frame.origin]), tallest * self.between(0.6, 1)
            if self.chance(0.88):
                vegetation.broadleaves(
                    self, places, np.array([height]), self.between(0.2, 0.42), depth
                )
            else:
                vegetation.conifers(self, places, np.array([height]))
            # The first part is the stem, which an open-grown tree has stouter.
            stem = self._parts.pop(0)[0][0]
            self._finish(CROWN, self.leaf())
            self.add_rods(stem[:3], stem[3:6], height * self.between(0.01, 0.025), OTHER)
            self._finish(TRUNK, self.paint(0.08, 0.45) * [1, 0.92, 0.8])

    def _light(self, side: int) -> None:
        height, radius = self.between(4, 11), self.log_between(0.05, 0.18)
        colour, reach = self.paint(0.1, 0.9, 0.05), self.pick(0, 1, 1) * self.between(0.5, 2.5)
        frames = self._row(side, self.between(10, 30), self.log_between(0.5, 3))
        for frame in frames[: self.pick(0, 99, 99, 99)]:
            plan = frame.point(0, -reach * np.array([0, 0, 0.6, 1.01]))
            bends = raised(plan, height * np.array([0, 0.93, 0.99, 1]))
            self.add_rods(bends[:-1], bends[1:], [radius, 0.6 * radius, 0.13], OTHER)
            self._finish(POST, colour)
            if self.chance(0.2):
                level, size = self.between(2, 3), self.between(0.5, 0.9)
                self.add_box(frame.at(-0.15 * side), (0.02, size), level, level + size, OTHER)
                self._finish(THING, self.paint(0.4, 1, 0.7))

    def _furnish(self, side: int) -> None:
        parked = self.pick(0, 0, 0.15, 0.6) * (self.half_width > 3.5)
        for back, share in ((-1.1, parked), (1.8 - self.half_width, 0.12), (4, 0.05)):
            for frame in self._row(side, 7, back):
                if not self.chance(share) or abs(frame.origin - self.viewpoint.origin) < 5:
                    continue
                if self.chance(0.08):
                    streets.lorry(self, frame)
                else:
                    vehicles.car(self, frame, -self.curb_height * (back < 0))
                self._finish(THING, self.paint(0.05, 1, self.pick(0.03, 0.03, 0.6)))
        small = furniture.person, furniture.bins, furniture.bollards, furniture.cabinet
        for frame in self._row(side, self.log_between(8, 50), 0.5, 3):
            self.pick(*small, vehicles.bicycle)(self, frame)
            self._finish(THING, self.paint(vivid=0.3))
