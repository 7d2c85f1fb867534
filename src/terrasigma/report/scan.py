"""The page of `scan complete`, and the colours of its mesh and cloud."""

import base64
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor

from terrasigma.report import colours, page
from terrasigma.report.axes import round_up
from terrasigma.report.images import png
from terrasigma.report.inline_script import InlineScript

SIGMA = colours.Ramp(
    ("#aeb6bd", "#c4c7c9", *colours.CONFIDENCE.stops[1:]),
    0.06,
    {0: "0", 0.005: "0.5", 0.01: "1", 0.02: "2", 0.04: "4", 0.06: "6+"},
    steps=40,
)
ORIGINS = {"Measured": "#c4c7c9", "Invented": "#3f7fd0"}
MOST_POINTS = 400_000
_BAND_EDGES = 0, 0.01, 0.02, 0.03, 0.05, np.inf
_HEADROOM = 2.0
_MOST_PLAN_SIDE = 700


def sigma_colours(sigma: NDArray) -> NDArray[np.uint8]:
    """Red, green and blue, as (n, 3)."""
    return np.array([*map(ImageColor.getrgb, SIGMA.colours)], np.uint8)[SIGMA.index(sigma)]


def render_completion(
    subject: str, result: Any, room: Any, axes: NDArray, model: str, version: str
) -> str:
    """`axes` are the room's, so that the page shows it upright."""
    xyz = room.xyz @ axes.T
    low, high = np.quantile(xyz, [0.002, 0.998], axis=0)
    origin, size = np.append((low + high)[:2] / 2, low[2]), (high - low).clip(0.5)
    xyz -= origin
    views = [
        np.multiply([view.stand, view.look_at], room.reference.metres) @ axes.T - origin
        for view in result.next_views
    ]
    # Over a ceiling there would be nothing to see but the ceiling.
    cut = size[2] - 0.4 if size[2] > _HEADROOM + 0.3 else size[2] + 0.1
    count = min(len(xyz), MOST_POINTS)
    shown = np.sort(np.random.default_rng(0).choice(len(xyz), count, replace=False))
    rows = np.empty(count, [("xyz", "<f4", 3), ("facing", "i1", 3), ("code", "u1")])
    rows["xyz"], rows["facing"] = xyz[shown], np.rint(127 * room.normals[shown] @ axes.T)
    rows["code"] = SIGMA.index(room.sigma[shown]) | room.is_invented[shown].astype(np.uint8) << 7
    scene = {
        "points": base64.b64encode(rows.tobytes()).decode(),
        "spacing": 1.25 * result.voxel * (len(xyz) / count) ** 0.5,
        "size": size.tolist(),
        "views": np.round(views, 3).tolist(),
        "sigmaColours": SIGMA.colours,
        "originColours": [*ORIGINS.values()],
    }
    areas = np.histogram(room.sigma, _BAND_EDGES, weights=room.areas * room.is_invented)[0]
    return page.render(
        "scan.html",
        subject=subject,
        result=result,
        scene=scene,
        script=InlineScript.of("surface.js", "viewer.js", "room.js"),
        plan=_plan(xyz[xyz[:, 2] < cut], room.sigma[xyz[:, 2] < cut], size, views, result.voxel),
        bands=[
            own for own in zip(_BAND_EDGES, _BAND_EDGES[1:], areas, strict=False) if own[2] >= 0.05
        ],
        ramp=SIGMA,
        origins=ORIGINS,
        is_thinned=count < len(xyz),
        model=model,
        version=version,
    )


def _plan(xyz: NDArray, sigma: NDArray, size: NDArray, views: list, voxel: float) -> dict[str, Any]:
    """From above. Each column shows its least sure point, so that walls show too."""
    corners = np.vstack([size / 2, -size / 2, *views])[:, :2]
    (west, south), (east, north) = corners.min(axis=0) - 0.3, corners.max(axis=0) + 0.3
    cell = max(1.5 * voxel, max(east - west, north - south) / _MOST_PLAN_SIDE)
    shape = np.ceil([(north - south) / cell, (east - west) / cell]).astype(int)

    def shares(points: NDArray) -> NDArray[np.float64]:
        return np.transpose([north - points[:, 1], points[:, 0] - west]) / cell / shape

    spots = shares(xyz)
    is_in = ((spots >= 0) & (spots < 1)).all(axis=1)
    worst = np.full(shape, -1.0)
    np.maximum.at(worst, tuple((spots[is_in] * shape).astype(int).T), sigma[is_in])
    return {
        "image": png(SIGMA.index(worst), SIGMA.colours, worst >= 0),
        "views": [shares(view).tolist() for view in views],
        "width": shape[1] * cell,
        "aspect": shape[1] / shape[0],
        "bar": round_up((east - west) / 8),
    }
