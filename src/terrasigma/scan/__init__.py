"""Fuse and complete partial 3D scans, with uncertainty. All but `fuse` need the `scan` extra."""

from typing import TYPE_CHECKING

from terrasigma.extras import on_first_use

if TYPE_CHECKING:
    from terrasigma.io.depth_frames import DepthFrames, Pinhole
    from terrasigma.scan.completion import complete
    from terrasigma.scan.evaluation import evaluate
    from terrasigma.scan.fusing import fuse
    from terrasigma.scan.model import load_model
    from terrasigma.scan.sources import Reading
    from terrasigma.scan.training import train

__all__ = [
    "DepthFrames",
    "Pinhole",
    "Reading",
    "complete",
    "evaluate",
    "fuse",
    "load_model",
    "train",
]
_LIGHT = {"DepthFrames": "sources", "Pinhole": "sources", "Reading": "sources", "fuse": "fusing"}
_HEAVY = {
    "complete": "completion",
    "evaluate": "evaluation",
    "load_model": "model",
    "train": "training",
}
__getattr__ = on_first_use(
    __name__, _LIGHT | _HEAVY, ("skimage", "torch"), dict.fromkeys(_LIGHT, ())
)
