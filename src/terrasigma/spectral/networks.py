"""Two networks, from (batch, components, rows, columns) to logits for each pixel."""

import torch
from torch import Tensor, nn


class PixelNet(nn.Sequential):
    """Sees one spectrum at a time, so it cannot learn where the labelled fields lie."""

    SEES_CONTEXT = False
    HALO = 16
    """Smoothing reaches 9 pixels, and dropout's masks repeat every 8."""

    def __init__(self, n_inputs: int, n_outputs: int, width: int = 96) -> None:
        super().__init__(
            *(nn.Conv2d(n_inputs, width, 1), nn.GELU()),
            *(nn.Conv2d(width, width, 1), nn.GELU()),
            nn.Conv2d(width, n_outputs, 1),
        )


class UNetM(nn.Module):
    """Two poolings, and batch norm in the encoder only. Sides must be multiples of 4."""

    SEES_CONTEXT = True
    HALO = 32
    """It reaches 23 pixels and smoothing 3 more, and its coarsest masks repeat every 32."""

    def __init__(self, n_inputs: int, n_outputs: int, width: int = 64) -> None:
        super().__init__()
        sizes = [(n_inputs, width), (width, 2 * width), (2 * width, 4 * width)]
        self.down = nn.ModuleList(_block(*size, is_normed=True) for size in sizes)
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in (2 * width, width))
        self.merge = nn.ModuleList(_block(2 * n, n, is_normed=False) for n in (2 * width, width))
        self.head = nn.Conv2d(width, n_outputs, 1)

    def forward(self, values: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block in self.down:
            skips.append(block(torch.max_pool2d(skips[-1], 2) if skips else values))
        values = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            values = merge(torch.cat([up(values), skips.pop()], 1))
        return self.head(values)


NETWORKS: dict[str, type[PixelNet | UNetM]] = {"pixel": PixelNet, "unet-m": UNetM}


def _block(n_inputs: int, width: int, is_normed: bool) -> nn.Sequential:
    layers: list[nn.Module] = []
    for n in (n_inputs, width):
        convolution = nn.Conv2d(n, width, 3, padding=1, bias=not is_normed)
        nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
        layers += [convolution, *[nn.BatchNorm2d(width)] * is_normed, nn.ReLU()]
    return nn.Sequential(*layers)
