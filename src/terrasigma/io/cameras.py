"""Camera calibrations: JSON, KITTI text, and OpenCV, ROS or Kalibr YAML."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from terrasigma.errors import InputError
from terrasigma.extras import require_extra
from terrasigma.io.decoding import decode_text

SUFFIXES = (".json", ".yaml", ".yml", ".txt")
_MOST_BYTES, _MOST_NUMBERS = 1 << 20, 16
_UNKNOWN_FORM = "is neither JSON, YAML nor a KITTI calibration"
_KITTI = ("P2", "P_rect_02", "P0", "P_rect_00")
_MATRICES = ("cameramatrix", "k", "intrinsicmatrix", "intrinsics", "mtx", "m1", "k1")
_DISTORTIONS = (
    *("distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff"),
    *("distortion", "dist", "coeffs", "d", "d1"),
)
_FISHEYES = (
    "equidistant",
    "fisheye",
    "kannalabrandt",
    "kannalabrandt4",
    "kannalabrandt8",
    "opencvfisheye",
)
_MODELS = ("distortionmodel", "cameramodel", "lensmodel", "model")
_PINHOLES = ("plumbbob", "rationalpolynomial", "radtan", "pinhole", "opencv", "none", "")


@dataclass(frozen=True)
class Camera:
    """In pixels, with the centre of the first at (0, 0), as in OpenCV."""

    fx: float
    fy: float
    cx: float
    cy: float
    width: int | None = None
    height: int | None = None
    distortion: tuple[float, ...] = ()
    """OpenCV's k1, k2, p1, p2, k3 to k6 and s1 to s4; or a fisheye's k1 to k4."""
    is_fisheye: bool = False
    height_m: float | None = None
    """Above the road."""
    pitch_deg: float | None = None
    """How far it looks below the road's horizon."""
    source: str = "the camera"

    def __post_init__(self) -> None:
        numbers = self.fx, self.fy, self.cx, self.cy, *self.distortion
        if not all(map(math.isfinite, numbers)) or min(self.fx, self.fy) <= 0:
            raise InputError(f"{self.source} needs finite numbers, and focal lengths above 0")
        if any(side is not None and side < 1 for side in (self.width, self.height)):
            raise InputError(f"{self.source} needs a width and a height above 0")
        if any(self.distortion[4 if self.is_fisheye else 12 :]):
            raise InputError(f"{self.source} has more distortion terms than its lens model takes")
        if self.height_m is not None and not 0.1 <= self.height_m <= 20:
            raise InputError(f"a camera {self.height_m:g} m high is implausible; give it in metres")
        if self.pitch_deg is not None and not abs(self.pitch_deg) <= 60:
            raise InputError(f"a pitch of {self.pitch_deg:g}° is not within 60° of level")


def read_camera(path: str | Path, *, rectified: bool = False) -> Camera:
    """With `rectified`, the photos have been undistorted already."""
    with _opened(Path(path)) as text:
        return _kitti(text, str(path)) or _described(_fields(text, str(path)), str(path), rectified)


def read_depth_camera(path: Path) -> tuple[Camera, float | None]:
    """Its pinhole and size alone; and its `depth_scale`, if it gives one."""
    with _opened(path) as text:
        fields = _fields(text, str(path))
        return _undistorted(fields, str(path), rectified=False), _single(fields, "depthscale")


@contextmanager
def _opened(path: Path) -> Iterator[str]:
    """Without comments. What goes wrong in reading it on is put down to the file."""
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            raise ValueError("it is over 1 MB")
        lines = decode_text(data).splitlines()
        yield "\n".join("" if line.lstrip().startswith("//") else line for line in lines)
    except OSError as error:
        raise InputError(f"camera {path} cannot be read ({error.strerror})") from error
    except RecursionError as error:
        raise InputError(f"{path} {_UNKNOWN_FORM}") from error
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{path} cannot be used as a calibration: {error}") from error


def _kitti(text: str, source: str) -> Camera | None:
    """The left colour camera, rectified."""
    rows = dict(re.findall(r"(?m)^\s*(\w+):[ \t]+([-+.\d].*)", text))
    name = next((name for name in _KITTI if len(rows.get(name, "").split()) > 1), None)
    if name is None:
        return None
    size = [round(n) for n in _numbers(rows.get(f"S{name[1:]}", "").split(), name)[:2]] or [0, 0]
    lens = _pinhole(_numbers(rows[name].split(), name), name, (12,))
    return Camera(*lens, size[0] or None, size[1] or None, source=source)


def _yaml(text: str, source: str) -> Any:
    require_extra("road", ("yaml",), f"{source} is not plain JSON, so it")
    import yaml

    # OpenCV's header is not YAML. This loader builds only text, lists and mappings.
    plain = re.sub(r"\A\s*%YAML.*", "", text).expandtabs()
    try:
        return next(yaml.load_all(plain, yaml.BaseLoader), None)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" (see line {mark.line + 1})" if mark else ""
        raise InputError(f"{source} {_UNKNOWN_FORM}{where}") from error


def _fields(text: str, source: str) -> dict[str, Any]:
    """By name, whatever its case and punctuation."""
    try:
        found = json.loads(text)
    except ValueError:
        found = _yaml(text, source)
    while isinstance(found, Mapping) and len(found) == 1 and "fx" not in found:
        (found,) = found.values()
    if not isinstance(found, Mapping):
        raise ValueError("it has no named fields, such as fx or camera_matrix")
    fields = {_plain(name): value for name, value in found.items()}
    for name in (*_MATRICES, *_DISTORTIONS):
        # Named numbers, and not OpenCV's matrix.
        if isinstance(group := fields.get(name), Mapping) and "data" not in group:
            del fields[name]
            fields = {_plain(own): value for own, value in group.items()} | fields
            if name in _DISTORTIONS and not fields.keys() & {"k1", "p1", "p2"} and group:
                raise ValueError(f"{name} must be a list, or name k1, k2, p1 and so on")
    blanks = None, "", "~", "null", "None"
    return {name: value for name, value in fields.items() if value not in blanks}


def _listed(fields: Mapping[str, Any], *names: str) -> list[float]:
    return next((_numbers(fields[name], name) for name in names if name in fields), [])


def _single(fields: Mapping[str, Any], *names: str) -> float | None:
    if len(found := _listed(fields, *names)) > 1:
        raise ValueError(f"{names[0]} must be one number")
    return found[0] if found else None


def _undistorted(fields: Mapping[str, Any], source: str, rectified: bool) -> Camera:
    listed, single = partial(_listed, fields), partial(_single, fields)
    # A resolution may be the name of a mode, such as "720p".
    is_mode = isinstance(fields.get("resolution"), str)
    size = listed("imagesize") if is_mode else listed("resolution", "imagesize")
    if len(size) != 2:
        size = listed("imagewidth", "width") + listed("imageheight", "height")
    if len(size) not in (0, 2):
        raise ValueError("it needs both a width and a height")
    if rectified and (matrix := listed("projectionmatrix", "p")):
        lens = _pinhole(matrix, "projection_matrix", (12,))
    elif fx := single("fx"):
        centre = listed("cx", "ppx", "u0") + listed("cy", "ppy", "v0")
        centre = centre or [side / 2 - 0.5 for side in size]
        lens = _pinhole([fx, single("fy") or fx, *centre], "fx, fy, cx and cy", (4,))
    elif matrix := listed(*_MATRICES):
        lens = _pinhole(matrix, "the camera matrix", (4, 9))
    else:
        raise ValueError("it has no fx, camera_matrix or P2")
    width, height = map(round, size) if size else (None, None)
    return Camera(*lens, width, height, source=source)


def _described(fields: Mapping[str, Any], source: str, rectified: bool) -> Camera:
    camera, single = _undistorted(fields, source, rectified), partial(_single, fields)
    model = _plain(fields.get("distortionmodel", ""))
    is_fisheye = any(_plain(fields.get(name, "")) in _FISHEYES for name in _MODELS) or any(
        fields.get(name) in (1, "1", "true", "True") for name in ("fisheye", "fisheyemodel")
    )
    if model not in _FISHEYES + _PINHOLES:
        raise ValueError(f"distortion_model {model} is not plumb_bob, rational or equidistant")
    terms = (
        ("k1", "k2", "k3", "k4") if is_fisheye else ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
    )
    distortion = _listed(fields, *_DISTORTIONS) or [single(name) or 0.0 for name in terms]
    return replace(
        camera,
        distortion=tuple(distortion) if any(distortion) and not rectified else (),
        is_fisheye=is_fisheye and not rectified,
        height_m=single("cameraheightm", "cameraheight"),
        pitch_deg=single("pitchdeg", "camerapitchdeg"),
    )


def _pinhole(
    values: list[float], name: str, sizes: tuple[int, ...]
) -> tuple[float, float, float, float]:
    if len(values) not in sizes:
        raise ValueError(f"{name} must be {sizes[-1]} numbers, not {len(values)}")
    if len(values) > 4:
        matrix = np.reshape(values, (3, -1))[:, :3]
        # MATLAB and Open3D store it by columns.
        matrix = matrix.T if matrix[2, :2].any() else matrix
        if matrix[2].tolist() != [0, 0, 1]:
            raise ValueError(f"the last row of {name} must be 0, 0, 1")
        values = matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()
    fx, fy, cx, cy = values
    return fx, fy, cx, cy


def _numbers(value: Any, name: str) -> list[float]:
    value = value.get("data") if isinstance(value, Mapping) else value
    rows = value if isinstance(value, list) else [value]
    found = list[float]()
    for cell in (cell for row in rows for cell in (row if isinstance(row, list) else [row])):
        if len(found) > _MOST_NUMBERS:
            raise ValueError(f"{name} holds too many numbers")
        try:
            found.append(float(cell))
        except TypeError, ValueError:
            shown = repr(cell[:40]) if isinstance(cell, str) else "something"
            raise ValueError(f"{name} holds {shown}, which is not a number") from None
    return found


def _plain(name: object) -> str:
    return (
        re.sub(r"[\W_]", "", name.lower()) if isinstance(name, str) else str(name is True).lower()
    )
