"""The state of a training run, kept in a file of plain tensors so that the run can go on."""

import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.optim import Optimizer

from terrasigma.errors import InputError
from terrasigma.io.outputs import whole_file

EVERY_SECONDS = 15.0


class Checkpoint:
    """It knows nothing of the data or the schedule: use another path when they change."""

    def __init__(self, path: Path, module: nn.Module) -> None:
        self._path, self._module, self._kept_at = path, module, time.monotonic()
        self._device = next(module.parameters()).device

    def restore(self, optimisers: Sequence[Optimizer]) -> int:
        """Gives the number of steps that are done."""
        if not self._path.exists():
            return 0
        try:
            parts = defaultdict[str, dict[str, Tensor]](dict)
            for key, value in load(self._path.read_bytes()).items():
                part, name = key.split("/", 1)
                parts[part][name] = value
            self._module.load_state_dict(parts["module"])
            for k, optimiser in enumerate(optimisers):
                saved = optimiser.state_dict()
                own = range(len(optimiser.param_groups[0]["params"]))
                saved["state"] = {index: parts[f"{k}.{index}"] for index in own}
                optimiser.load_state_dict(saved)
            for kind, state in parts["random"].items():
                if kind == self._device.type:
                    self._generator().set_state(state)
            return int(parts["run"]["steps"])
        except (SafetensorError, KeyError, RuntimeError, ValueError) as error:
            raise InputError(
                f"checkpoint {self._path} is damaged, or is of another network; remove it"
            ) from error

    def keep(self, steps: int, optimisers: Sequence[Optimizer], is_last: bool) -> None:
        if not is_last and time.monotonic() < self._kept_at + EVERY_SECONDS:
            return
        tensors = {f"module/{name}": value for name, value in self._module.state_dict().items()}
        tensors["run/steps"] = torch.tensor(steps)
        tensors[f"random/{self._device.type}"] = self._generator().get_state()
        for k, optimiser in enumerate(optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"{k}.{index}/{name}": value for name, value in state.items()}
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(self._path) as partial:
            partial.write_bytes(save({k: v.cpu().contiguous().clone() for k, v in tensors.items()}))
        self._kept_at = time.monotonic()

    def _generator(self) -> torch.Generator:
        """The one that dropout draws from."""
        if self._device.type == "cuda":
            return torch.cuda.default_generators[self._device.index]
        return torch.default_generator
