"""Roofs from lidar: their types, similar ones, and their missing parts."""

from typing import TYPE_CHECKING

from terrasigma.extras import on_first_use

if TYPE_CHECKING:
    from terrasigma.roofs.classification import classify
    from terrasigma.roofs.completion import complete, complete_points
    from terrasigma.roofs.distances import chamfer_distance, earth_movers_distance
    from terrasigma.roofs.retrieval import search
    from terrasigma.roofs.training import train

__all__ = [
    "chamfer_distance",
    "classify",
    "complete",
    "complete_points",
    "earth_movers_distance",
    "search",
    "train",
]
_HOMES = {
    "chamfer_distance": "distances",
    "classify": "classification",
    "complete": "completion",
    "complete_points": "completion",
    "earth_movers_distance": "distances",
    "search": "retrieval",
    "train": "training",
}
__getattr__ = on_first_use(__name__, _HOMES, ("shapely",), {"train": ("shapely", "torch")})
