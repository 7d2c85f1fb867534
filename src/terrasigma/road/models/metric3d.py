"""Metric3D v2 in ONNX. It sees a fixed frame, and gives depth for a canonical camera."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from terrasigma.errors import InputError
from terrasigma.io.pretrained import load_onnx
from terrasigma.road.grid import resized

_FRAME = 616, 1064
_CANONICAL_FOCAL = 1000.0
_PADDING = 123.675, 116.28, 103.53
_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class Metric3D:
    """The graph takes RGB from 0 to 255 and normalises it itself, as the authors' export does."""

    name, knows_focal_length = "metric3d", True

    def __init__(self, source: str, device: str = "auto") -> None:
        kind, _, number = device.strip().lower().partition(":")
        if kind not in ("auto", "cpu", "cuda") or (number and not number.isdecimal()):
            raise InputError(f"--device {device} is not auto, cpu, cuda or cuda:N")
        gpu = None if kind == "cpu" else int(number or 0)
        self._source, self._session = source, load_onnx(source, gpu, may_use_cpu=kind != "cuda")
        self.device = f"cuda:{gpu}" if "CUDA" in self._session.get_providers()[0] else "cpu"
        inputs, outputs = (
            self._session.get_inputs(),
            [own.name for own in self._session.get_outputs()],
        )
        if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].type not in _TYPES:
            raise InputError(f"{source} is not Metric3D: it must take one batch of RGB images")
        self._input, self._output = (
            inputs[0],
            next((n for n in outputs if "depth" in n), outputs[0]),
        )
        sides = self._input.shape[2:]
        self._frame = tuple(sides) if all(isinstance(side, int) for side in sides) else _FRAME

    def __call__(self, photo: Image.Image, focal: float) -> NDArray[np.float32]:
        """`focal` is in the photo's pixels."""
        shrink = min(self._frame[0] / photo.height, self._frame[1] / photo.width)
        height, width = round(photo.height * shrink), round(photo.width * shrink)
        top, left = (self._frame[0] - height) // 2, (self._frame[1] - width) // 2
        window = np.s_[top : top + height, left : left + width]
        frame = np.full((*self._frame, 3), _PADDING, _TYPES[self._input.type])
        frame[window] = photo.resize((width, height), Image.Resampling.BILINEAR)
        try:
            (found,) = self._session.run(
                [self._output], {self._input.name: frame.transpose(2, 0, 1)[None]}
            )
        except Exception as error:  # The runtime's errors share no other base.
            raise InputError(f"{self._source} failed on a photo; is it Metric3D v2?") from error
        if (depth := np.squeeze(found)).ndim != 2:
            raise InputError(f"{self._source} is not Metric3D: it gives shape {found.shape}")
        return resized(depth.astype(np.float32), self._frame)[window] * (
            focal * shrink / _CANONICAL_FOCAL
        )
