"""What `road` returns, and its objects as rows of a table."""

from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from terrasigma.road.distributions import Distribution, Fit
from terrasigma.road.objects import Measure, RoadObject

COLUMNS = (
    *("image", "id", "class", "confidence", "points", "x_m", "y_m"),
    *(
        f"{name}{end}_m"
        for name in ("distance", "height", "width")
        for end in ("", "_lower", "_upper")
    ),
    *("shared_sigma", "own_sigma", "is_cut"),
)


@dataclass(frozen=True)
class SourceScale:
    source: str
    factor: float
    stretch: float
    """Added to the exponent of depth."""
    road_share: float
    """The weight of the road and the camera's height, against the focal length."""


@dataclass(frozen=True)
class PhotoResult:
    name: str
    image: Path
    folder: Path
    field_of_view: float
    camera_height: float
    """Above the road in the cloud, which differs from the given height if the cues disagree."""
    given_height: float | None
    scales: tuple[SourceScale, ...]
    shared_sigma: float
    """Of log scale, for the whole photo."""
    points: int
    removed: dict[str, int]
    objects: tuple[RoadObject, ...]
    distributions: tuple[Distribution, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class RoadResult:
    folder: Path
    report: Path
    geopackage: Path | None
    photos: tuple[PhotoResult, ...]
    failures: tuple[str, ...]
    """A message for each photo that was left out."""
    notes: tuple[str, ...]
    skipped: int = 0
    """Of `photos`, those that an earlier run finished."""


def photo_result(stored: dict[str, Any], image: Path, folder: Path) -> PhotoResult:
    """From its fields as JSON gives them back."""
    told = _tupled(stored)
    sizes = "distance", "height", "width"
    objects = (RoadObject(**own | {k: Measure(**own[k]) for k in sizes}) for own in told["objects"])
    distributions = (
        Distribution(**own | {"fits": tuple(Fit(**fit) for fit in own["fits"])})
        for own in told["distributions"]
    )
    told |= {"objects": tuple(objects), "distributions": tuple(distributions)}
    told |= {"scales": tuple(SourceScale(**own) for own in told["scales"])}
    return PhotoResult(**told | {"image": image, "folder": folder})


def _tupled(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _tupled(own) for name, own in value.items()}
    return tuple(map(_tupled, value)) if isinstance(value, list) else value


def row_of(image: str, own: RoadObject) -> list:
    measures = (
        end for measure in (own.distance, own.height, own.width) for end in astuple(measure)
    )
    return [
        *(image, own.id, own.kind, own.confidence, own.points, own.x, own.y, *measures),
        *(own.shared_sigma, own.own_sigma, own.is_cut),
    ]
