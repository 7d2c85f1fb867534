"""A trained ensemble, and its file."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.io.model_file import chosen_model, read_model, write_model
from terrasigma.scan.calibration import N_SIGNS, Calibration
from terrasigma.scan.network import Completer, new_member
from terrasigma.scan.volume import check_voxel

BUILTIN = Path(__file__).parent / "data" / "builtin.tsm"
MOST_MEMBERS = 16
_KIND, _WIRING = "scan", 1
_STEPS = 127


@dataclass(frozen=True, eq=False)
class ScanModel:
    members: Sequence[Completer]
    voxel: float
    calibration: Calibration
    training: dict[str, Any] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        """Matrices are kept as bytes, with a step for each row: a quarter of the size."""
        arrays: dict[str, NDArray] = {}
        for name in self.members[0].state_dict():
            stacked = np.stack([m.state_dict()[name].cpu().numpy() for m in self.members])
            if stacked.ndim == 3:
                steps = np.abs(stacked).max(axis=2, keepdims=True).clip(1e-12) / _STEPS
                arrays[f"{name}/steps"] = steps
                stacked = (np.rint(stacked / steps) + _STEPS).astype(np.uint8)
            arrays[name] = stacked
        description = {
            "wiring": _WIRING,
            "voxel": self.voxel,
            "calibration": asdict(self.calibration),
            "training": self.training,
        }
        write_model(path, _KIND, description, arrays)


def model_path(model: str | Path) -> Path:
    return chosen_model(model, BUILTIN)


def load_model(model: str | Path = "builtin") -> ScanModel:
    """The file holds numbers and text only."""
    file = read_model(path := model_path(model), _KIND)
    if file.description.get("wiring", _WIRING) != _WIRING:
        raise InputError(f"model {path} has a network that is newer; upgrade terrasigma")
    try:
        return _from_file(file.description, file.arrays)
    except (InputError, ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"model {path} is damaged: its parts do not fit together") from error


def _from_file(told: dict[str, Any], arrays: dict[str, Any]) -> ScanModel:
    # The sizes come from weights that are there, so a small file cannot ask for a huge network.
    count, width, _ = arrays["middle.layers.0.mix.weight"].shape
    weights = tuple(map(float, told["calibration"]["weights"]))
    calibration = Calibration(weights, float(told["calibration"]["max_sigma"]))
    check_voxel(voxel := float(told["voxel"]))
    is_sound = len(weights) == N_SIGNS and np.isfinite(weights).all() and calibration.max_sigma > 0
    if not (is_sound and 0 < count <= MOST_MEMBERS and 2 < width <= 512):
        raise ValueError(calibration)
    members = [new_member(0, width).eval() for _ in range(count)]
    for name in members[0].state_dict():
        stacked = arrays[name].astype(np.float32)
        if stacked.ndim == 3:
            stacked = (stacked - _STEPS) * arrays[f"{name}/steps"]
        for member, own in zip(members, stacked, strict=True):
            parameter = member.get_parameter(name)
            parameter.data = torch.from_numpy(own.reshape(parameter.shape))
    return ScanModel(members, voxel, calibration, dict(told["training"]))
