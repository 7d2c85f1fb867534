"""The networks that turn a photo into depth. Each imports its runtime only when it is chosen."""

from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from terrasigma.errors import InputError
from terrasigma.extras import require_extra

HUB_NAMES = {
    "zoedepth": "Intel/zoedepth-nyu-kitti",
    "metric3d": "onnx-community/metric3d-vit-small",
}


class DepthModel(Protocol):
    name: str
    knows_focal_length: bool

    def __call__(self, photo: Image.Image, focal: float) -> NDArray[np.float32]: ...


def load_model(text: str, device: str = "auto", exact: bool = False) -> DepthModel:
    """`zoedepth` or `metric3d`, alone or followed by =SOURCE; or a source that shows its kind."""
    kind, _, source = text.partition("=")
    if (kind := kind.lower()) not in HUB_NAMES:
        source, name = text, Path(text).name.lower()
        is_onnx = name.endswith(".onnx") or "metric3d" in name
        if not is_onnx and not Path(text).exists() and "/" not in text:
            raise InputError(f"--model {text} is not zoedepth, metric3d, a hub name or a path")
        kind = "metric3d" if is_onnx else "zoedepth"
    if kind == "metric3d":
        require_extra("metric3d", ("onnxruntime", "huggingface_hub"), "Metric3D")
        from terrasigma.road.models.metric3d import Metric3D

        return Metric3D(source or HUB_NAMES[kind], device)
    require_extra("road", ("torch", "transformers"), "ZoeDepth")
    from terrasigma.road.models.zoedepth import ZoeDepth

    return ZoeDepth(source or HUB_NAMES[kind], device, exact)
