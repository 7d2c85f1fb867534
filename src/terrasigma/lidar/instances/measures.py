"""Each object's size and uncertainty, as the columns of a table."""

import json
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.lidar.instances.found import Floats, Found
from terrasigma.lidar.instances.kernels import tallies
from terrasigma.lidar.instances.kernels.opinions import STEPS
from terrasigma.uncertainty.segments import pairwise_dice, volume_variation

Columns = dict[str, NDArray]

_ACCURACY_KEYS = ("rmse_3d", "rmse_h", "rmse_v", "rmse_z", "strip_rmsdz", "precision")
_BATCH = 4096


def read_accuracy(path: Path) -> tuple[str, float]:
    """The fullest figure that `accuracy` could give, and its name."""
    remedy = "give the accuracy.json that `terrasigma accuracy -o` writes"
    try:
        figures = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); {remedy}") from error
    except ValueError as error:
        raise InputError(f"{path} is not JSON ({error}); {remedy}") from error
    for key in _ACCURACY_KEYS if isinstance(figures, dict) else ():
        if (value := figures.get(key)) is not None:
            if type(value) not in (int, float) or not 0 <= value < math.inf:
                raise InputError(f"{path} has {key} = {value!r}, which is no length; {remedy}")
            return key, float(value)
    raise InputError(f"{path} has none of {', '.join(_ACCURACY_KEYS)}; {remedy}")


def measured(found: Found, is_known: NDArray[np.bool_], rmse: float | None = None) -> Columns:
    """`is_known` says where the model has a class for the object's kind."""
    points, voxels = found.sums[:, tallies.POINTS], found.sums[:, tallies.VOXELS]

    def opinion(values: Floats) -> Floats:
        return np.where(is_known, values, np.nan)

    def mean(column: int, steps: int = STEPS) -> Floats:
        return opinion(found.sums[:, column] / points / steps)

    is_single = np.equal(*tallies.PAIRS)
    volumes, batches = found.shared[:, is_single], np.arange(_BATCH, len(found), _BATCH)
    each = zip(np.split(volumes, batches), np.split(found.shared, batches), strict=True)
    dice = np.concatenate([pairwise_dice(own, shared[:, ~is_single]) for own, shared in each])
    # An edge lies anywhere between two points.
    error = np.nan_to_num(found.scatter) if rmse is None else rmse
    sigma = np.hypot(error, found.spacing / math.sqrt(12))
    return {
        "points": points,
        "height_m": found.height,
        "area_m2": found.area,
        "length_m": found.length,
        # A shift uncovers its own length times the mean width, which is the perimeter over π.
        "position": -np.expm1(-sigma * found.perimeter / np.pi / found.area),
        "incompleteness": found.incompleteness,
        "boundary": opinion(1 - np.nan_to_num(dice)),
        "aleatoric": mean(tallies.ALEATORIC),
        "epistemic": mean(tallies.EPISTEMIC),
        "class_error": mean(tallies.DOUBT),
        "sigma_m": sigma,
        "voxels": voxels,
        "volume_cv": opinion(volume_variation(volumes)),
        "pairwise_dice": opinion(dice),
        "voxel_uncertainty": opinion(found.sums[:, tallies.ENTROPY] / voxels / STEPS),
        "from_model": found.sums[:, tallies.MODELLED] / points,
        "against_model": mean(tallies.DISPUTED, 1),
        "against_delivery": found.sums[:, tallies.RULED_OUT] / points,
    }
