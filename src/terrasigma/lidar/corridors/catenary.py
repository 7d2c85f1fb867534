"""A wire that hangs in a plane, which the wind may have swung."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from terrasigma.compiled import inline, kernel

Floats = NDArray[np.float64]

# A shape is its origin and heading; the bow aside; the height, slope and curvature at the origin;
# two terms that make the squared station orthogonal to a line; and the fit's sums.
_X, _Y, _EAST, _NORTH, _BOW, _Z, _SLOPE, _CURVATURE, _SKEW, _MEAN, _N, _LINEAR, _SQUARE = range(13)
_ASIDE, _ABOVE, _SIZE = 13, 14, 15
# Priors, which only a stub of a few metres feels: on half the curvature, and on the swing.
_USUAL_BEND, _BEND_SPREAD, _SWING_SPREAD, _USUAL_NOISE = 4e-4, 2e-3, 0.15, 0.07


@dataclass(frozen=True, eq=False)
class Catenary:
    """A station is a distance across the ground along it, from the middle of its points."""

    shape: Floats
    start: float
    end: float

    @classmethod
    def fit(cls, xyz: Floats) -> Self:
        """By least squares, from the first of the points to the last."""
        return cls(*_fit(xyz))

    @property
    def length(self) -> float:
        return self.end - self.start

    @property
    def heading(self) -> Floats:
        return self.shape[_EAST : _NORTH + 1]

    @property
    def curvature(self) -> float:
        """One over the catenary's constant."""
        return float(self.shape[_CURVATURE])

    @property
    def swing(self) -> float:
        """In radians, to the left of its heading."""
        return float(np.arctan2(-2 * self.shape[_BOW], abs(self.curvature)))

    @property
    def scatter(self) -> Floats:
        """Of its points: the RMS aside, and the RMS above."""
        return self.shape[_ASIDE : _ABOVE + 1]

    @property
    def ends(self) -> Floats:
        return self.at([self.start, self.end])

    def at(self, stations: ArrayLike) -> Floats:
        return _at(self.shape, np.array(stations, float, ndmin=1))

    def stations(self, step: float) -> Floats:
        return np.linspace(self.start, self.end, int(self.length / step) + 3)

    def local(self, xyz: Floats) -> Floats:
        """Rows of station, offset to the left, and offset above at right angles to the wire."""
        return _local(self.shape, xyz)

    def between(self, first: Floats, last: Floats) -> Self:
        """The same curve, with its ends beside these two points."""
        start, end = sorted(self.local(np.array([first, last]))[0].tolist())
        return replace(self, start=start, end=end)

    def basis(self, stations: Floats) -> Floats:
        """Three rows, orthonormal over its points. A height is a sum of them, very nearly."""
        shape = self.shape
        square = stations * (stations - shape[_SKEW]) - shape[_MEAN]
        return np.array([np.ones_like(square), stations, square]) / np.sqrt(shape[_N:_ASIDE, None])


@inline
def _height(shape: Floats, station: float) -> tuple[float, float]:
    """With the slope. Unlike cosh, the series holds for a taut wire; it is good to a millimetre."""
    slope, u = shape[_SLOPE], shape[_CURVATURE] * station
    secant, uu = np.sqrt(1 + slope * slope), u * u
    odd = 1 + uu / 6 * (1 + uu / 20 * (1 + uu / 42))
    even = u / 2 * (1 + uu / 12 * (1 + uu / 30 * (1 + uu / 56)))
    rise = station * (slope * odd + secant * even)
    return shape[_Z] + rise, slope * (1 + u * even) + secant * u * odd


@inline
def _square(shape: Floats, station: float) -> float:
    return station * (station - shape[_SKEW]) - shape[_MEAN]


@kernel
def _at(shape: Floats, stations: Floats) -> Floats:
    xyz = np.empty((len(stations), 3))
    for i, station in enumerate(stations):
        aside = shape[_BOW] * _square(shape, station)
        xyz[i, 0] = shape[_X] + station * shape[_EAST] - aside * shape[_NORTH]
        xyz[i, 1] = shape[_Y] + station * shape[_NORTH] + aside * shape[_EAST]
        xyz[i, 2] = _height(shape, station)[0]
    return xyz


@kernel
def _local(shape: Floats, xyz: Floats) -> Floats:
    local = np.empty((3, len(xyz)))
    for i in range(len(xyz)):
        x, y = xyz[i, 0] - shape[_X], xyz[i, 1] - shape[_Y]
        local[0, i] = station = x * shape[_EAST] + y * shape[_NORTH]
        local[1, i] = y * shape[_EAST] - x * shape[_NORTH] - shape[_BOW] * _square(shape, station)
        height, slope = _height(shape, station)
        local[2, i] = (xyz[i, 2] - height) / np.sqrt(1 + slope * slope)
    return local


@kernel
def _fit(xyz: Floats) -> tuple[Floats, float, float]:
    shape, n = np.zeros(_SIZE), len(xyz)
    for i in range(n):
        shape[_X] += xyz[i, 0] / n
        shape[_Y] += xyz[i, 1] / n
    excess = product = 0.0
    for i in range(n):
        x, y = xyz[i, 0] - shape[_X], xyz[i, 1] - shape[_Y]
        excess, product = excess + x * x - y * y, product + 2 * x * y
    angle = np.arctan2(product, excess) / 2
    shape[_EAST], shape[_NORTH], shape[_N], shape[_LINEAR] = np.cos(angle), np.sin(angle), n, 1e-9
    local, cubes, start, end = _local(shape, xyz), 0.0, 0.0, 0.0
    for station in local[0]:
        shape[_LINEAR] += station * station
        cubes, start, end = cubes + station**3, min(start, station), max(end, station)
    shape[_SKEW], shape[_MEAN] = cubes / shape[_LINEAR], shape[_LINEAR] / n
    squares = bow = 0.0
    for i in range(n):
        square = _square(shape, local[0, i])
        squares, bow = squares + square * square, bow + square * local[1, i]
    weight = (_USUAL_NOISE / _BEND_SPREAD) ** 2
    shape[_SQUARE], bend = squares + weight, 0.0
    # Each round fits a parabola to what the last one left.
    for _ in range(4):
        level, tilt, more = 0.0, 0.0, weight * (_USUAL_BEND - bend)
        for i in range(n):
            left = xyz[i, 2] - _height(shape, local[0, i])[0]
            level, tilt = level + left, tilt + left * local[0, i]
            more += left * _square(shape, local[0, i])
        more /= shape[_SQUARE]
        bend += more
        shape[_Z] += level / n - more * shape[_MEAN]
        shape[_SLOPE] += tilt / shape[_LINEAR] - more * shape[_SKEW]
        shape[_CURVATURE] = 2 * bend / np.sqrt(1 + shape[_SLOPE] ** 2)
    shape[_BOW] = bow / (squares + (_USUAL_NOISE / (_SWING_SPREAD * abs(bend) + 1e-6)) ** 2)
    local = _local(shape, xyz)
    for axis in range(2):
        for offset in local[1 + axis]:
            shape[_ASIDE + axis] += offset * offset / n
        shape[_ASIDE + axis] **= 0.5
    return shape, start, end
