"""What `road` returns, and its objects as rows of a table."""

from dataclasses import astuple, dataclass
from pathlib import Path

from terrasigma.road.distributions import Distribution
from terrasigma.road.objects import RoadObject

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


def row_of(image: str, own: RoadObject) -> list:
    measures = (
        end for measure in (own.distance, own.height, own.width) for end in astuple(measure)
    )
    return [
        *(image, own.id, own.kind, own.confidence, own.points, own.x, own.y, *measures),
        *(own.shared_sigma, own.own_sigma, own.is_cut),
    ]
