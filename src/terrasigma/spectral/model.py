"""A trained model: what it makes of one window, and its file."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from terrasigma.errors import InputError
from terrasigma.io.model_file import read_model, write_model
from terrasigma.io.pixel_labels import LARGEST_CODE
from terrasigma.nets.ensembles import PERIOD, Student
from terrasigma.nets.methods import Method, sample, uncertainty_of
from terrasigma.spectral.bands import Bands
from terrasigma.spectral.familiarity import STEEPNESS, Prototypes, with_unknown
from terrasigma.spectral.networks import NETWORKS
from terrasigma.spectral.views import Sight, View
from terrasigma.uncertainty import Calibration, ClassUncertainty

_KIND = "spectral"
_CACHED_PIXELS = 4096
_UNSTATED_STEEPNESS = 5
_FARTHEST_USUAL = 1e30


@dataclass(frozen=True)
class Design:
    network: str
    method: Method
    is_student: bool

    def __post_init__(self) -> None:
        if self.network not in NETWORKS:
            raise InputError(
                f"--network {self.network} is unknown; choose from {', '.join(NETWORKS)}"
            )

    @property
    def sees_context(self) -> bool:
        return NETWORKS[self.network].SEES_CONTEXT

    def make(self, n_inputs: int, n_outputs: int) -> nn.Module:
        return NETWORKS[self.network](n_inputs, n_outputs)

    def samples(self, network: nn.Module, sight: Sight) -> Tensor:
        """As from `sample`, for a batch of one."""
        _, height, width = sight.inputs.shape
        inputs = pad(sight.inputs, [0, -width % 4, 0, -height % 4])[None]
        is_whole = self.sees_context or inputs.is_cuda
        # A few rows at a time stay in the processor's cache.
        rows = inputs.shape[2] if is_whole else PERIOD * -(-_CACHED_PIXELS // (PERIOD * width))
        parts = (
            part.contiguous(memory_format=torch.channels_last) for part in inputs.split(rows, 2)
        )
        found = torch.cat([sample(network, part) for part in parts], 3)[..., :height, :width]
        return sight.settled(found) if sight.is_smooth and not self.sees_context else found


@dataclass(frozen=True, eq=False)
class Predictor:
    design: Design
    view: View
    network: nn.Module
    prototypes: Prototypes

    def samples(self, sight: Sight) -> Tensor:
        return self.design.samples(self.network, sight)

    def distances(self, sight: Sight) -> Tensor:
        return sight.settled(self.prototypes.distances(sight.signatures))


@dataclass(frozen=True, eq=False)
class SpectralModel:
    predictor: Predictor
    bands: Bands
    classes: dict[int, str]
    """Names, by rising code."""
    calibration: Calibration
    usual_distance: float
    """That of novelty 1."""
    training: dict[str, Any]
    steepness: float = STEEPNESS

    @property
    def halo(self) -> int:
        """A window needs this many pixels round it, and must start at a multiple of them."""
        return NETWORKS[self.predictor.design.network].HALO

    @torch.inference_mode()
    def segment(self, components: Tensor, is_valid: Tensor) -> tuple[ClassUncertainty, np.ndarray]:
        """With each pixel's novelty. The uncertainty is that of a batch of one."""
        predictor = self.predictor
        device = next(predictor.network.parameters()).device
        sight = predictor.view.see(components.to(device), is_valid.to(device))
        novelty = predictor.distances(sight).cpu().numpy() / self.usual_distance
        found = uncertainty_of(predictor.network, predictor.samples(sight), self.calibration)
        return with_unknown(found, novelty[None], self.steepness), novelty

    def save(self, path: Path) -> None:
        predictor, bands = self.predictor, self.bands
        design, view = predictor.design, predictor.view
        description = {
            "network": design.network,
            "method": design.method.name,
            "members": design.method.members,
            "distilled": design.is_student,
            "smooth": view.is_smooth,
            "classes": [*self.classes.items()],
            "band_count": bands.count,
            "bands": bands.used.tolist(),
            "wavelengths": None if bands.wavelengths is None else bands.wavelengths.tolist(),
            "calibration": self.calibration.to_dict(),
            "usual_distance": self.usual_distance,
            "steepness": self.steepness,
            "training": self.training,
        }
        tensors = {f"network/{k}": v for k, v in predictor.network.state_dict().items()}
        arrays = {k: v.float().cpu().numpy() for k, v in tensors.items()}
        arrays |= {
            "mean": view.mean,
            "matrix": view.matrix,
            "signal": view.signal,
            "levels": bands.levels,
        }
        arrays |= vars(predictor.prototypes)
        write_model(
            path, _KIND, description, {k: np.array(v, order="C") for k, v in arrays.items()}
        )


def load_model(path: str | Path) -> SpectralModel:
    """The file holds numbers and text only."""
    file = read_model(Path(path), _KIND)
    try:
        return _from_file(file.description, file.arrays)
    except (InputError, ArithmeticError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"model {path} is damaged: its parts do not fit together") from error


def _from_file(told: dict[str, Any], arrays: dict[str, Any]) -> SpectralModel:
    design = Design(told["network"], Method(told["method"], told["members"]), told["distilled"])
    view = View(arrays["mean"], arrays["matrix"], arrays["signal"], bool(told["smooth"]))
    classes = {int(code): str(name) for code, name in told["classes"]}
    used, n_inputs = np.array(told["bands"], np.intp), len(view.matrix)
    wavelengths = None if told["wavelengths"] is None else np.array(told["wavelengths"], float)
    prototypes = Prototypes(arrays["centres"], arrays["radii"])
    steepness = float(told.get("steepness", _UNSTATED_STEEPNESS))
    shapes = [view.matrix.shape, view.mean.shape, view.signal.shape, prototypes.centres.shape]
    if (
        shapes
        != [(n_inputs, len(used)), used.shape, (n_inputs,), (len(prototypes.radii), n_inputs)]
        or (wavelengths is not None and wavelengths.shape != used.shape)
        or not 0 <= used.min() <= used.max() < told["band_count"]
        or not 0 < told["usual_distance"] < _FARTHEST_USUAL
        or not 1 <= steepness <= STEEPNESS
        or not all(low < high for low, high in pairwise([0, *classes, LARGEST_CODE + 1]))
    ):
        raise ValueError(shapes)
    with torch.random.fork_rng([]):
        network = (
            Student(design.make(n_inputs, len(classes) + 1))
            if design.is_student
            else design.method.build(lambda: design.make(n_inputs, len(classes)))
        )
    weights = {k: torch.from_numpy(v) for k, v in arrays.items() if k.startswith("network/")}
    network.load_state_dict({k.removeprefix("network/"): v for k, v in weights.items()})
    return SpectralModel(
        Predictor(design, view, network.eval(), prototypes),
        Bands(told["band_count"], used, wavelengths, arrays["levels"].reshape(used.shape)),
        classes,
        Calibration.from_dict(told["calibration"]),
        float(told["usual_distance"]),
        dict(told["training"]),
        steepness,
    )
