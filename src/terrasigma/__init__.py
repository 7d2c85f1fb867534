"""Machine learning on geospatial and 3D data that says where it is wrong."""

from typing import TYPE_CHECKING

from terrasigma.errors import InputError, MissingExtraError, OutputError, TerrasigmaError
from terrasigma.extras import on_first_use

if TYPE_CHECKING:
    from terrasigma.lidar.accept import accept
    from terrasigma.lidar.accuracy import accuracy
    from terrasigma.lidar.apply import apply
    from terrasigma.lidar.audit import audit
    from terrasigma.lidar.classify import classify, classify_points
    from terrasigma.lidar.compare import compare
    from terrasigma.lidar.corridor import corridor
    from terrasigma.lidar.demo import demo
    from terrasigma.lidar.evaluate import evaluate
    from terrasigma.lidar.model import load_model
    from terrasigma.lidar.objects import objects
    from terrasigma.lidar.review import review
    from terrasigma.lidar.train import train

__version__ = "0.7.0"
__all__ = [
    "InputError",
    "MissingExtraError",
    "OutputError",
    "TerrasigmaError",
    "accept",
    "accuracy",
    "apply",
    "audit",
    "classify",
    "classify_points",
    "compare",
    "corridor",
    "demo",
    "evaluate",
    "load_model",
    "objects",
    "review",
    "train",
]

_HOMES = {
    "accept": "lidar.accept",
    "accuracy": "lidar.accuracy",
    "apply": "lidar.apply",
    "audit": "lidar.audit",
    "classify": "lidar.classify",
    "classify_points": "lidar.classify",
    "compare": "lidar.compare",
    "corridor": "lidar.corridor",
    "demo": "lidar.demo",
    "evaluate": "lidar.evaluate",
    "load_model": "lidar.model",
    "objects": "lidar.objects",
    "review": "lidar.review",
    "train": "lidar.train",
}
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
