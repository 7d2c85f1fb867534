"""Everything after the depth network, on arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from terrasigma.errors import InputError
from terrasigma.io.cameras import Camera
from terrasigma.road import classes, constants, segmenter
from terrasigma.road.cloud import DEFAULT_RANGE, LONGEST_RANGE, Cloud, make_cloud
from terrasigma.road.depths import Depth, RawDepth, estimate_depth
from terrasigma.road.distributions import Distribution, class_distributions
from terrasigma.road.grid import Grid
from terrasigma.road.lens import Floats, Lens, fit_lens
from terrasigma.road.objects import RoadObject, find_objects
from terrasigma.road.scale import USUAL_HEIGHT
from terrasigma.road.settling import settle

METHODS = ("network", "clusters")


@dataclass(frozen=True)
class Analysis:
    """Its arrays are on `grid`; `depth.bands` gives depth and its interval at any size."""

    grid: Grid
    photo: NDArray[np.uint8]
    depth: Depth
    cloud: Cloud
    labels: NDArray[np.uint8]
    """Places in `classes.NAMES`."""
    confidence: Floats
    ids: NDArray[np.uint16]
    objects: tuple[RoadObject, ...]
    distributions: tuple[Distribution, ...]
    notes: tuple[str, ...]

    @property
    def is_point(self) -> NDArray[np.bool_]:
        return self.cloud.is_kept & (self.labels != classes.SKY)

    @property
    def point_sigma(self) -> Floats:
        """In metres, along each point's ray."""
        lengths = np.sqrt(1 + self.grid.right**2 + self.grid.down**2)
        return self.depth.sigma * self.depth.metres * lengths


def check_options(reach: tuple[float, float], method: str) -> None:
    if not 0 <= reach[0] < reach[1] <= LONGEST_RANGE:
        raise InputError(
            f"the range must run from 0 m or more to {LONGEST_RANGE:g} m or less, "
            f"not {reach[0]:g} to {reach[1]:g}"
        )
    if method not in METHODS:
        raise InputError(f"--method is {' or '.join(METHODS)}, not {method}")


def analyse(
    photo: Image.Image | NDArray[np.uint8],
    camera: Camera | Lens,
    depths: Sequence[RawDepth],
    *,
    reach: tuple[float, float] = DEFAULT_RANGE,
    method: str = "network",
    fitted: constants.Constants | None = None,
) -> Analysis:
    """From an upright photo and its raw depth maps. `reach` is the range of depths to keep."""
    check_options(reach, method)
    if not depths:
        raise InputError("at least one depth map is needed")
    if not isinstance(photo, Image.Image):
        if photo.dtype != np.uint8 or photo.shape[2:] != (3,):
            raise InputError(f"a photo must be RGB bytes, not {photo.dtype} of shape {photo.shape}")
        photo = Image.fromarray(photo)
    grid = Grid.of(camera if isinstance(camera, Lens) else fit_lens(camera, photo.size[::-1]))
    small = np.asarray(
        photo.convert("RGB").resize(grid.shape[::-1], Image.Resampling.BILINEAR, reducing_gap=2)
    )
    depth = estimate_depth(depths, grid, fitted or constants.shipped())
    cloud = make_cloud(depth.metres, depth.points, grid.focal, reach)
    if method == "clusters":
        from terrasigma.road.clustering import cluster_probabilities

        chances = cluster_probabilities(cloud, depth.points[2])
    else:
        chances = segmenter.shipped().probabilities(small, depth, cloud)
    labels, confidence = settle(chances)
    if method == "clusters":
        confidence[:] = np.nan
    objects, ids = find_objects(labels, confidence, depth, cloud, grid.focal)

    distributions = []
    for member in depth.members:
        own = cloud
        if len(depth.members) > 1:
            own = make_cloud(member.depth, depth.road.points(member.depth, grid), grid.focal, reach)
        distributions += class_distributions(member.name, own, labels)
    notes = (*grid.lens.notes, *_notes(grid, depth))
    return Analysis(
        grid,
        small,
        depth,
        cloud,
        labels,
        confidence,
        ids,
        tuple(objects),
        tuple(distributions),
        notes,
    )


def _notes(grid: Grid, depth: Depth) -> list[str]:
    notes, camera = [], grid.lens.camera
    if not all(member.scale.road_share for member in depth.members):
        notes.append(
            "no road was found, so the scale is not tied to the camera's height and the "
            "intervals are wide; if the camera looks steeply down, give --pitch"
        )
    elif camera.height_m is None:
        notes.append(
            f"the camera is taken to be about {USUAL_HEIGHT} m high, which widens the intervals; "
            "give --camera-height"
        )
    if camera.pitch_deg is None and abs(pitch := np.degrees(depth.road.pitch)) > 10:
        notes.append(
            f"the camera seems to look {abs(pitch):.0f}° {'down' if pitch > 0 else 'up'}; "
            "give --pitch"
        )
    for member in depth.members:
        if not 0.2 < member.scale.factor < 3:
            notes.append(
                f"{member.name} was far from metres; check --depth-scale and the camera's height"
            )
    if (share := np.isnan(grid.right).mean()) > 0.01:
        notes.append(f"the lens model gives no ray to {share:.0%} of the photo, which has no depth")
    return notes
