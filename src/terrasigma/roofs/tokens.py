"""What every network sees of a roof: evenly spread points, each with the face that it is on.

They are given in the roof's own frame, so nothing downstream depends on heading or position.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.rowwise import Rowwise
from terrasigma.roofs import kernels
from terrasigma.roofs.kernels import Floats

N_TOKENS = 128
FEWEST_POINTS = 8
MOST_POINTS = 2048
# Farthest-point samples cover about this many times their number times their gap squared.
_PACKING = 1.3
_NUDGE = 2e-4
# A point is lone if it has under this share of the usual company within so many spacings.
_LONE_SHARE, _COMPANY_SPACINGS = 0.3, 2.5
_HEADINGS = np.exp(-1j * np.linspace(0, np.pi / 2, 30, endpoint=False)).astype(np.complex64)

Turns = NDArray[np.complex64]


@dataclass(frozen=True)
class Tokens(Rowwise):
    """A row for each roof. Positions and directions in plan are complex numbers, x + iy."""

    origin: NDArray[np.float64]
    axis: Turns
    is_mirrored: NDArray[np.bool_]
    spacing: Floats
    """Between the measured points, in metres."""
    reach: Floats
    plan: Turns
    """(roofs, tokens) in metres, like all below. Any first few are evenly spread too."""
    height: Floats
    gradient: Turns
    flatness: Floats
    walls: Floats
    drift: Turns
    """Towards the mean of the neighbours, in units of `reach`; (roofs, tokens, 2 sizes)."""
    lean: Turns
    stretch: Turns
    """Their covariance of plan with height, and in plan at twice the angle."""
    relief: Floats
    """Their number, mean height, spread in height and spread in plan; (roofs, tokens, 8)."""

    @classmethod
    def of(cls, clouds: Sequence[NDArray], *, solid: bool = False) -> Self:
        """From clouds (n, 3) in metres. Walls are set aside, unless the clouds are `solid`."""
        columns = zip(*(_sampled(cloud, solid) for cloud in clouds), strict=True)
        origin, spacing, reach, xyz, moments, planes = map(np.array, columns)
        spacing, reach = spacing.astype(np.float32), reach.astype(np.float32)
        count, mx, my, mz, xx, xy, yy, xz, yz, zz = np.moveaxis(moments, -1, 0)
        radius = reach[:, None, None] * np.array([2, 1], np.float32)
        fill = count * (spacing[:, None, None] / radius) ** 2
        spreads = np.sqrt(np.abs([zz, xx + yy])) / radius
        tokens = cls(
            origin,
            np.ones(len(origin), np.complex64),
            np.zeros(len(origin), bool),
            spacing,
            reach,
            plan=xyz[:, 0] + 1j * xyz[:, 1],
            height=xyz[:, 2] + planes[..., 2],
            gradient=planes[..., 0] + 1j * planes[..., 1],
            flatness=planes[..., 3],
            walls=planes[..., 4] * (spacing / reach)[:, None] ** 2,
            drift=(mx + 1j * my) / radius,
            lean=(xz + 1j * yz) / radius**2,
            stretch=(xx - yy + 2j * xy) / radius**2,
            relief=np.concatenate([fill, mz / radius, *spreads], axis=-1),
        )
        return tokens._squared_up()

    @property
    def radius(self) -> Floats:
        """The RMS distance from the middle in plan, (roofs, 1)."""
        return np.sqrt((np.abs(self.plan) ** 2).mean(axis=1, keepdims=True)).clip(0.1)

    @property
    def xyz(self) -> Floats:
        return np.stack([self.plan.real, self.plan.imag, self.height], axis=-1)

    @property
    def normals(self) -> Floats:
        up = 1 / np.sqrt(1 + np.abs(self.gradient) ** 2)
        return np.stack([-self.gradient.real * up, -self.gradient.imag * up, up], axis=-1)

    def turned(self, turns: Turns, mirror: NDArray[np.bool_] | None = None) -> Self:
        """The same roofs in frames turned by these unit numbers, and then mirrored across x."""
        flips = np.zeros(len(self), bool) if mirror is None else mirror

        def moved(vectors: Turns, power: int = 1) -> Turns:
            vectors = vectors.T * turns.conj().astype(np.complex64) ** power
            return np.where(flips, vectors.conj(), vectors).T

        return replace(
            self,
            axis=(self.axis * np.where(self.is_mirrored, turns.conj(), turns)).astype(np.complex64),
            is_mirrored=self.is_mirrored ^ flips,
            plan=moved(self.plan),
            gradient=moved(self.gradient),
            drift=moved(self.drift),
            lean=moved(self.lean),
            stretch=moved(self.stretch, 2),
        )

    def to_frame(self, row: int, xyz: NDArray) -> Floats:
        offsets = xyz - self.origin[row]
        plan = (offsets[:, 0] + 1j * offsets[:, 1]) / self.axis[row]
        side = -plan.imag if self.is_mirrored[row] else plan.imag
        return np.column_stack([plan.real, side, offsets[:, 2]]).astype(np.float32)

    def to_world(self, row: int, xyz: NDArray) -> NDArray[np.float64]:
        plan = self.direction(row, xyz[:, 0] + 1j * xyz[:, 1])
        return np.column_stack([plan.real, plan.imag, xyz[:, 2]]) + self.origin[row]

    def direction(self, row: int, vectors: Turns) -> Turns:
        return (vectors.conj() if self.is_mirrored[row] else vectors) * self.axis[row]

    def _squared_up(self) -> Self:
        """About the middle of the smallest box, along its longer side, and rising to the right."""
        centred = self.plan - self.plan.mean(axis=1, keepdims=True)
        main = np.exp(0.5j * np.angle((centred**2).sum(axis=1)))
        tried = (self.plan / main[:, None])[..., None] * _HEADINGS
        (west, east), (south, north) = ((p.min(1), p.max(1)) for p in (tried.real, tried.imag))
        best = np.arange(len(self)), ((east - west) * (north - south)).argmin(axis=1)
        axis = main / _HEADINGS[best[1]]
        middle = ((west + east) + 1j * (south + north))[best] / 2 * axis
        level = np.median(self.height, axis=1)
        tokens = replace(
            self,
            origin=self.origin + np.column_stack([middle.real, middle.imag, level]),
            plan=self.plan - middle[:, None],
            height=self.height - level[:, None],
        ).turned(np.where((east - west)[best] < (north - south)[best], 1j * axis, axis))
        # The half metre lets the outline decide on a roof that is level.
        rise = (tokens.plan * (tokens.height + 0.5)).sum(axis=1)
        return tokens.turned(np.where(rise.real < 0, -1, 1), (rise.real < 0) != (rise.imag < 0))

    def features(self) -> Floats:
        """(roofs, tokens, features), each of about unit size."""
        radius, normals, height = self.radius, self.normals, self.height
        x, y = (side / np.abs(side).max(axis=1, keepdims=True).clip(0.1) for side in _xy(self.plan))
        fall = normals[..., 0] + 1j * normals[..., 1]
        outwards = fall * (self.plan / radius).conj()
        below_top = np.quantile(height, 0.9, axis=1, keepdims=True) - height
        each = [
            *(1.5 * side for side in (x, y)),
            *_xy(self.plan / radius),
            (height / radius).clip(-4, 4),
            np.tanh(height),
            np.tanh(below_top / 2),
            *_xy(2 * fall),
            *_xy(3 * fall**2),
            *_xy(2 * outwards),
            2 * np.abs(fall),
            np.tanh(5 * np.abs(self.gradient)),
            2 * self.flatness - 1,
            np.tanh(self.walls),
            np.log(radius / 3),
            np.log(self.spacing[:, None] / 0.3),
        ]
        shapes = [*_xy(5 * self.drift), *_xy(10 * self.lean), *_xy(10 * self.stretch)]
        stacked = np.stack(np.broadcast_arrays(*each), axis=-1)
        return np.concatenate([stacked, *shapes, 2 * np.tanh(self.relief)], -1, dtype=np.float32)


def _xy(vectors: Turns) -> tuple[Floats, Floats]:
    return vectors.real, vectors.imag


def _surface_and_walls(cloud: Floats) -> tuple[Floats, Floats]:
    """Lone points are branches if they are high, and are dropped; or else walls or ground."""
    (xx, xy), (_, yy) = cloud[:2] @ cloud[:2].T / cloud.shape[1]
    # Twelve times this root is the area of a rectangle.
    spacing = np.sqrt(12 * np.sqrt(max(xx * yy - xy * xy, 0)) / cloud.shape[1])
    counts = kernels.neighbour_counts(cloud, float(_COMPANY_SPACINGS * spacing))
    is_lone = counts < _LONE_SHARE * counts.mean()
    is_wall = is_lone & (cloud[2] < 0)
    is_wall[~is_lone] = kernels.under_others(cloud.compress(~is_lone, axis=1))
    return cloud.compress(~is_lone & ~is_wall, axis=1), cloud.compress(is_wall, axis=1)


def _sampled(xyz: NDArray, solid: bool) -> tuple:
    origin = xyz.mean(axis=0, dtype=np.float64)
    offsets = xyz - origin
    # Neither heading nor order changes these, so they choose the points and settle ties.
    squares = np.einsum("ij,ij->i", offsets, offsets)
    if len(xyz) > MOST_POINTS:
        kept = squares.argsort()[np.linspace(0, len(xyz) - 1, MOST_POINTS).astype(int)]
        offsets, squares = offsets[kept], squares[kept]
    cloud = np.ascontiguousarray(offsets.T * (1 + _NUDGE * (squares % 1)), np.float32)
    cloud, walls = (cloud, cloud[:, :0].copy()) if solid else _surface_and_walls(cloud)
    count = cloud.shape[1]
    rows, gaps = kernels.farthest_first(cloud, min(count, N_TOKENS))
    # Gaps follow the area only while many points are left between the samples.
    few = min(count // 3, N_TOKENS - 1)
    area = max(_PACKING * few * float(gaps[few]), 0.01)
    spacing = np.sqrt(area / count)
    reach = max(1.7 * spacing, 0.8 * np.sqrt(area / N_TOKENS))
    rows = np.resize(rows, N_TOKENS)
    moments = np.empty((N_TOKENS, 2, kernels.N_MOMENTS), np.float32)
    planes = np.empty((N_TOKENS, 5), np.float32)
    kernels.describe(cloud, walls, rows, float(reach), moments, planes)
    return origin, spacing, reach, cloud[:, rows], moments, planes
