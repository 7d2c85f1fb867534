"""Draw training batches from a scene: single pixels, or chips."""

from math import prod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from terrasigma.spectral.scenes import Labels
from terrasigma.spectral.views import Sight

_PIXELS, _CHIPS, _SIDE = (8, 32), 8, 32


class Batches:
    """Rare classes come more often, by the square root of their rarity."""

    def __init__(
        self, sight: Sight, labels: Labels, folds: NDArray, noise: float, as_chips: bool
    ) -> None:
        """`noise` is in units of the difference between neighbours."""
        inputs, is_valid, self._as_chips = sight.inputs, sight.is_valid, as_chips
        steps = inputs.diff(dim=2)[:, is_valid[:, 1:] & is_valid[:, :-1]]
        self._noise = noise * (steps.square().mean(1) / 2).sqrt().nan_to_num()[:, None, None]
        margin = _SIDE * as_chips
        self._inputs = pad(inputs, [margin] * 4).permute(1, 2, 0).contiguous()
        self._labels, self._folds = (np.pad(a, margin, constant_values=-1) for a in (labels, folds))
        self._valid = np.flatnonzero(np.pad(is_valid.cpu().numpy(), margin))
        self._labelled = np.flatnonzero(self._labels >= 0)
        classes = self._labels.ravel()[self._labelled]
        self._odds = np.cumsum(np.bincount(classes)[classes] ** -0.5)

    def labelled(self, random: np.random.Generator, fold: int | None) -> tuple[Tensor, Labels]:
        centres = self._by_rarity(random, _CHIPS if self._as_chips else prod(_PIXELS))
        places = self._places(random, centres)
        labels = self._labels.take(places)
        return self._read(random, places), np.where(self._folds.take(places) == fold, -1, labels)

    def any(self, random: np.random.Generator) -> Tensor:
        """Half round labelled pixels, so that a student does not forget rare classes."""
        count = _CHIPS if self._as_chips else 2 * prod(_PIXELS)
        rare = self._by_rarity(random, count // 2)
        centres = np.append(rare, random.choice(self._valid, count // 2))
        return self._read(random, self._places(random, centres))

    def _by_rarity(self, random: np.random.Generator, count: int) -> NDArray[np.intp]:
        return self._labelled[self._odds.searchsorted(random.uniform(0, self._odds[-1], count))]

    def _places(self, random: np.random.Generator, centres: NDArray[np.intp]) -> NDArray[np.intp]:
        if not self._as_chips:
            return centres.reshape(_PIXELS[0], -1, 1)
        chips = []
        for centre in centres:
            rows, columns = np.arange(_SIDE) - random.integers(_SIDE, size=(2, 1))
            chip = centre + rows[:, None] * self._labels.shape[1] + columns
            chips.append(np.rot90(chip.T if random.integers(2) else chip, random.integers(4)))
        return np.array(chips)

    def _read(self, random: np.random.Generator, places: NDArray[np.intp]) -> Tensor:
        inputs = self._inputs.flatten(0, 1)[torch.from_numpy(places)]
        noise = torch.from_numpy(random.standard_normal(inputs.shape, np.float32)).to(inputs)
        return inputs.movedim(-1, 1) + noise.movedim(-1, 1) * self._noise
