"""ZoeDepth, held to its outdoor head and made quicker."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from terrasigma.errors import InputError
from terrasigma.io.pretrained import load_zoedepth
from terrasigma.nets.devices import mixed_precision, pick_device
from terrasigma.road.models import int8

# The scale of its depths follows the size of its input, and the calibration assumes this area.
_AREA, _MULTIPLE = 200_000, 32
_OUTDOOR_REACH = 20.0


class ZoeDepth:
    """`exact` keeps 32-bit arithmetic."""

    name, knows_focal_length = "zoedepth", False

    def __init__(self, source: str, device: str = "auto", exact: bool = False) -> None:
        self.device, self._exact = pick_device(device), exact
        self._network = network = load_zoedepth(source)
        keep_outdoors(network, source)
        scratch: list[Tensor] = []
        for layer in list(network.backbone.modules()):
            if getattr(layer, "relative_position_bias", None) is not None:
                layer.relative_position_bias = _PositionBias(layer.relative_position_bias, scratch)
        # Its depths are smooth, and the head costs a quarter as much at every other pixel.
        network.relative_head.conv2.stride = (2, 2)
        for part in (network.neck, network.relative_head, network.metric_head):
            part.to(memory_format=torch.channels_last)
        network.to(self.device)
        if self.device.type == "cpu" and not exact and int8.is_supported():
            int8.quantise(network.backbone)
            int8.quantise(network.neck.fusion_stage)
        # The bins' logarithms overflow half floats.
        network.metric_head = _InFullPrecision(network.metric_head)

    def __call__(self, photo: Image.Image, focal: float) -> NDArray[np.float32]:
        """Depth over the whole photo, at a reduced size."""
        # It was trained with mirrored margins, which take its artefacts at the edges.
        size = np.array(photo.size)
        shares = 3 * np.sqrt(size / 2) / size
        padded = size * (1 + 2 * shares)
        whole = _MULTIPLE * np.rint(padded * np.sqrt(_AREA / padded.prod()) / _MULTIPLE).clip(2)
        margin_x, margin_y = margins = 2 * np.rint(whole * shares / (2 + 4 * shares)).astype(int)
        width, height = map(int, whole - 2 * margins)
        pixels = np.array(photo.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=2))
        pixels = np.pad(pixels, [(margin_y,) * 2, (margin_x,) * 2, (0, 0)], "reflect")
        batch = torch.from_numpy(pixels).to(self.device).permute(2, 0, 1)[None] / 127.5 - 1
        precision = torch.float32 if self._exact else torch.float16
        with torch.inference_mode(), mixed_precision(self.device, precision):
            depth = self._network(batch).predicted_depth[0].cpu().numpy()
        # Each value is of its block's first pixel, not its middle, which would move the horizon.
        depth = ndimage.shift(depth, -0.25, order=1, mode="nearest")
        return depth[margin_y // 2 :, margin_x // 2 :][: height // 2, : width // 2].copy()


def keep_outdoors(network: Any, source: str) -> None:
    """Left to itself, it takes some streets for rooms, and puts them three times too near."""
    reaches = [head["max_depth"] for head in network.config.bin_configurations]
    if max(reaches) < _OUTDOOR_REACH:
        raise InputError(f"{source} has only an indoor head; use Intel/zoedepth-nyu-kitti")
    if len(reaches) > 1:
        network.metric_head.mlp_classifier = _Vote(reaches)


class _Vote(nn.Module):
    def __init__(self, votes: list[float]) -> None:
        super().__init__()
        self._votes = votes

    def forward(self, embedding: Tensor) -> Tensor:
        return embedding.new_tensor(self._votes).expand(len(embedding), -1)


class _InFullPrecision(nn.Module):
    def __init__(self, head: nn.Module) -> None:
        super().__init__()
        self.head = head

    def forward(self, feature_blocks: list[Tensor], **maps: Tensor) -> Any:
        with torch.autocast(feature_blocks[0].device.type, enabled=False):
            return self.head(
                feature_blocks=[block.float() for block in feature_blocks],
                **{name: values.float() for name, values in maps.items()},
            )


class _PositionBias(nn.Module):
    """BEiT's bias between all pairs of patches, copied from windows of its table.

    Looking each pair up takes as long as the attention itself, and keeping them takes 1 GB.
    """

    def __init__(self, original: Any, scratch: list[Tensor]) -> None:
        """The layers take turns with one array in `scratch`, since fresh memory is slow."""
        super().__init__()
        self._scratch = scratch
        self._trained = [2 * side - 1 for side in original.window_size]
        self.table = original.relative_position_bias_table

    def forward(self, patches: tuple[int, int], *_: object, **__: object) -> Tensor:
        rows, columns = patches
        offsets = self.table[:-3].T.reshape(1, -1, *self._trained[::-1])
        offsets = functional.interpolate(offsets, (2 * rows - 1, 2 * columns - 1), mode="bilinear")
        windows = offsets[0].flip(1, 2).unfold(2, columns, 1).transpose(1, 2).flip(1).contiguous()
        shape = len(windows), rows * columns + 1, rows * columns + 1
        if not self._scratch or self._scratch[0].shape != shape:
            self._scratch[:] = [offsets.new_empty(shape)]
        bias = self._scratch[0]
        pairs = bias[:, 1:, 1:].unflatten(1, patches).unflatten(3, patches)
        for row in range(rows):
            pairs[:, row] = windows[:, :, rows - 1 - row : 2 * rows - 1 - row]
        # The class token has three entries of its own.
        bias[:, 0], bias[:, :, 0] = self.table[-3, :, None], self.table[-2, :, None]
        bias[:, 0, 0] = self.table[-1]
        return bias[None]
