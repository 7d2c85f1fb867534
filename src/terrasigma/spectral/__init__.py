"""Hyperspectral segmentation with uncertainty. It needs the `spectral` extra."""

from typing import TYPE_CHECKING, Any

from terrasigma.extras import require_extra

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


def __getattr__(name: str) -> Any:
    from importlib import import_module

    if name not in _HOMES:
        raise AttributeError(f"module 'terrasigma.spectral' has no attribute {name!r}")
    require_extra("spectral", ("rasterio", "shapely", "torch"), f"spectral {name}")
    return getattr(import_module(f"terrasigma.spectral.{_HOMES[name]}"), name)
