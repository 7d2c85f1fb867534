"""Hyperspectral segmentation with uncertainty. It needs the `spectral` extra."""

from typing import TYPE_CHECKING

from terrasigma.extras import on_first_use

if TYPE_CHECKING:
    from terrasigma.spectral.evaluation import evaluate
    from terrasigma.spectral.model import load_model
    from terrasigma.spectral.prediction import predict
    from terrasigma.spectral.training import train

__all__ = ["evaluate", "load_model", "predict", "train"]
_HOMES = {
    "evaluate": "evaluation",
    "load_model": "model",
    "predict": "prediction",
    "train": "training",
}
__getattr__ = on_first_use(__name__, _HOMES, needs=("rasterio", "shapely", "torch"))
