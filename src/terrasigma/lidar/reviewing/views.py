"""What the page draws: some points, the subject, in their thinned surroundings."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from terrasigma.geometry.ground import REACH
from terrasigma.geometry.ticks import return_tags
from terrasigma.io.las import Points
from terrasigma.lidar.auditing.folder import LABEL_ERROR, SUGGESTED_CLASS, Rows
from terrasigma.lidar.auditing.guide import units_per_metre
from terrasigma.lidar.reviewing.codes import Part, Subject
from terrasigma.lidar.reviewing.open_tiles import OpenTiles
from terrasigma.lidar.reviewing.scene import SURROUNDINGS_METRES, Columns, Scene
from terrasigma.report.review_page import LABEL_ERROR_RAMP, pack

AROUND_FINDING, AROUND_SAMPLE = 100_000, 60_000
"""The most points that are kept of the surroundings."""


@dataclass(frozen=True, eq=False)
class View:
    payload: bytes
    """For the page. The subject's points come first, in the order of their tiles and rows."""
    subject: Subject | None = None


def finding_view(
    tiles: OpenTiles, rows: Mapping[str, Rows], bearing: float, is_ground: NDArray[np.bool_]
) -> View:
    """`rows` include the copies in buffers. `is_ground` is looked up by delivered code."""
    originals = {name: own[~tiles.get(name).buffer.holds(own)] for name, own in rows.items()}
    scene = Scene(tiles, originals, bearing)
    heights = scene.heights(is_ground, SURROUNDINGS_METRES)
    if np.isnan(heights).any():
        heights = scene.heights(is_ground, 2 * REACH)

    columns = scene.surrounded(AROUND_FINDING, lambda points: _measured(points) | _labels(points))
    delivered, suggested = (columns[k][: len(heights)].copy() for k in ("delivered", "suggested"))
    max_class = min(tiles.get(name).tile.max_class for name in rows)
    subject = Subject(_parts(tiles, rows, scene.xyz), delivered, suggested, heights, max_class)
    return View(_payload(tiles, scene, columns, max_class=max_class), subject)


def blind_view(tiles: OpenTiles, name: str, row: int) -> View:
    """It depends on nothing but positions, intensities and returns."""
    rows = {name: np.array([row])}
    scene = Scene(tiles, rows, Scene(tiles, rows).grain())
    return View(_payload(tiles, scene, scene.surrounded(AROUND_SAMPLE, _measured)))


def _measured(points: Points) -> Columns:
    returns = return_tags(points.return_number, points.number_of_returns)
    return {"intensity": points.intensity, "returns": returns}


def _labels(points: Points) -> Columns:
    delivered, suggested = points.classification, points.field(SUGGESTED_CLASS)
    return {
        "delivered": delivered,
        "suggested": np.where(np.isnan(suggested), delivered, suggested).astype(np.uint8),
        "label_error": LABEL_ERROR_RAMP.index(points.field(LABEL_ERROR)),
    }


def _parts(tiles: OpenTiles, rows: Mapping[str, Rows], xyz: NDArray[np.float64]) -> list[Part]:
    """A copy follows the nearest point that is shown, since files round differently."""
    parts, done, tree = [], 0, None
    for name, own in rows.items():
        store = tiles.get(name)
        is_copy = store.buffer.holds(own)
        places = done + np.cumsum(~is_copy) - 1
        done += int((~is_copy).sum())
        if is_copy.any():
            tree = tree or KDTree(xyz)
            places[is_copy] = tree.query(store.units.to_metres(store.at(own[is_copy])))[1]
        parts.append(Part(store.audited.sha256, own, places))
    return parts


def _payload(tiles: OpenTiles, scene: Scene, columns: Columns, **more: object) -> bytes:
    units, centre = scene.home.units, scene.footprint.centre
    low, high = np.quantile(columns["intensity"], [0.02, 0.98])
    brightness = (columns["intensity"] - low) / max(high - low, 1)
    arrays = columns | {
        "xyz": (columns["xyz"] - centre).astype(np.float32),
        "intensity": (brightness.clip(0, 1) * 255).astype(np.uint8),
    }
    header = {
        "subject": len(scene.xyz),
        "bearing": scene.bearing,
        "position": units.to_file(centre[:2]).tolist(),
        "z": float(centre[2]),
        "units_per_metre": units_per_metre(units, centre[:2]).tolist(),
        "backdrops": [[name, store.guide.picture] for name, store in tiles.in_hand.items()],
        "lacks": list(tiles.unusable.values()),
    }
    return pack(header | more, arrays)
