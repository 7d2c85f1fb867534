"""A calibration fitted to one photo, and the ray through each of its pixels."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.io.cameras import Camera

type Shape = tuple[int, int]
type Floats = NDArray[np.float32]

# From upright (right, down) to the same as stored, for the EXIF orientations that swap the sides.
_TURNS = {5: [[0, 1], [1, 0]], 6: [[0, 1], [-1, 0]], 7: [[0, -1], [-1, 0]], 8: [[0, -1], [1, 0]]}
_ASPECT_SLACK = 0.015
# With no calibrated size, only a centre far from the middle shows that a photo was resized.
_OFF_ACROSS, _OFF_DOWN, _DOUBTFUL_CENTRE = 0.07, 0.15, 0.03
_USUAL_FIELD, _POSSIBLE_FIELD = (25, 130), (5, 160)
_WIDEST = math.tan(math.radians(80))
_STEPS = 12


@dataclass(frozen=True)
class Lens:
    camera: Camera
    """At the photo's size, as it is stored if `orientation` is not 1."""
    shape: Shape
    """Of the upright photo."""
    orientation: int = 1
    notes: tuple[str, ...] = ()

    @property
    def focal(self) -> float:
        return math.sqrt(self.camera.fx * self.camera.fy)

    @property
    def relative_focal(self) -> float:
        return self.focal / math.sqrt(math.prod(self.shape))

    @property
    def field_of_view(self) -> float:
        """Across the longer side, in degrees, apart from distortion."""
        half = max(self.shape) / 2 / self.focal
        return math.degrees(2 * (half if self.camera.is_fisheye else math.atan(half)))

    def rays(self, shape: Shape) -> tuple[Floats, Floats]:
        """Right and down for each unit forward, over the photo resampled to `shape`.

        NaN where the lens model gives no ray, or one over 80° from the axis.
        """
        camera, turn = self.camera, np.array(_TURNS.get(self.orientation, [[1, 0], [0, 1]]))
        down, right = (
            (np.arange(count) + 0.5 - count / 2) * side / count
            for count, side in zip(shape, self.shape, strict=True)
        )
        width, height = abs(turn @ self.shape[::-1])
        u, v = (a * right + b * down[:, None] for a, b in turn)
        x = (u + width / 2 - 0.5 - camera.cx) / camera.fx
        y = (v + height / 2 - 0.5 - camera.cy) / camera.fy
        if camera.is_fisheye or camera.distortion:
            x, y = _undistorted((x + 1j * y).astype(np.complex64), camera)
        x, y = ((a * x + b * y).astype(np.float32) for a, b in turn.T)
        return x, y


def fit_lens(camera: Camera, shape: Shape, orientation: int = 1, name: str = "the photo") -> Lens:
    """A calibration may be of the photo at another size, and upright or as it is stored."""
    height, width = shape
    own_width, own_height = camera.width or width, camera.height or height

    def fits(across: int, down: int) -> bool:
        if camera.width is None:
            return (
                abs(camera.cx / across - 0.5) < _OFF_ACROSS
                and abs(camera.cy / down - 0.5) < _OFF_DOWN
            )
        return abs(math.log(across / own_width * own_height / down)) < _ASPECT_SLACK

    if fits(width, height):
        orientation = 1
    elif orientation in _TURNS and fits(height, width):
        width, height = height, width
    elif camera.width is None:
        raise InputError(
            f"{name} is {width} × {height}, but {camera.source} gives no size and has its "
            f"centre at ({camera.cx:.0f}, {camera.cy:.0f}); "
            "give the calibrated size with --camera-size"
        )
    else:
        raise InputError(
            f"{name} is {width} × {height}, and {camera.source} is for {own_width} × {own_height}; "
            "a cropped or turned photo needs a calibration of its own"
        )
    across, down = width / (camera.width or width), height / (camera.height or height)
    notes = []
    if abs(across - 1) > 0.02:
        notes.append(f"{camera.source} is for {own_width} × {own_height}, and was scaled to fit")
    if camera.width is None and abs(camera.cx / width - 0.5) > _DOUBTFUL_CENTRE:
        notes.append(
            f"{camera.source} gives no size, and its centre is off the photo's; "
            "if the photo was resized, give --camera-size"
        )
    fitted = replace(
        camera,
        fx=camera.fx * across,
        fy=camera.fy * down,
        cx=(camera.cx + 0.5) * across - 0.5,
        cy=(camera.cy + 0.5) * down - 0.5,
        width=width,
        height=height,
    )
    lens = Lens(fitted, shape, orientation)
    return replace(lens, notes=(*notes, *_doubts(lens, name)))


def _doubts(lens: Lens, name: str) -> list[str]:
    camera, field = lens.camera, lens.field_of_view
    words = f"{camera.source} gives a field of view of {field:.0f}°"
    if not _POSSIBLE_FIELD[0] < field < _POSSIBLE_FIELD[1] + 100 * camera.is_fisheye:
        raise InputError(f"{name}: {words}, which is implausible; focal lengths must be in pixels")
    if not 0.5 < camera.fx / camera.fy < 2:
        raise InputError(f"{camera.source} has fx {camera.fx:g} but fy {camera.fy:g}; check both")
    if not all(
        -0.5 < c / (n or 1) < 1.5
        for c, n in ((camera.cx, camera.width), (camera.cy, camera.height))
    ):
        raise InputError(f"{camera.source} has its centre far outside {name}; check cx and cy")
    is_usual = _USUAL_FIELD[0] < field < _USUAL_FIELD[1] or camera.is_fisheye
    return [] if is_usual else [f"{words}, which is implausible for a road camera; check fx and fy"]


def _undistorted(seen: NDArray, camera: Camera) -> tuple[NDArray, NDArray]:
    """Newton's method on the lens model, with places in the image as complex numbers."""
    k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4 = (*camera.distortion, *[0.0] * 12)[:12]

    def distorted(place: NDArray) -> NDArray:
        r2 = place.real**2 + place.imag**2
        if camera.is_fisheye:  # Its place is an angle, and its four terms are all radial.
            return place * (1 + r2 * (k1 + r2 * (k2 + r2 * (p1 + r2 * p2))))
        radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        tangential = complex(p2, -p1) * place * place + 2 * complex(p2, p1) * r2
        return place * radial + tangential + r2 * (complex(s1, s3) + r2 * complex(s2, s4))

    place, nudge = seen.copy(), 1e-3
    with np.errstate(all="ignore"):
        for _ in range(_STEPS):
            now = distorted(place)
            by_x, by_y = ((distorted(place + step) - now) / nudge for step in (nudge, 1j * nudge))
            miss, area = seen - now, (by_x.conj() * by_y).imag
            if not (abs(miss) > 1e-5).any():
                break
            place += ((miss.conj() * by_y).imag + 1j * (by_x.conj() * miss).imag) / area
        # Beyond the calibrated field, the polynomial folds back on itself.
        is_found = (abs(miss) < 1e-4) & (area > 0) & ((place.conj() * seen).real >= 0)
        if camera.is_fisheye:
            angle = abs(place).clip(1e-6, np.pi / 2 - 1e-3)
            place *= np.tan(angle) / angle
        place[~(is_found & (abs(place) < _WIDEST))] = complex(np.nan, np.nan)
    return place.real, place.imag
