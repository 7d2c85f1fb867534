"""A trained lidar classifier, and its file."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.io.locations import Location
from terrasigma.io.model_file import chosen_model, read_model, write_model
from terrasigma.lidar import features
from terrasigma.lidar.classical import CLASSICAL_KINDS, Classical
from terrasigma.lidar.cleanup import CLEANUP_STRENGTH
from terrasigma.lidar.learner import Learner
from terrasigma.lidar.migrations import migrated
from terrasigma.lidar.network import NETWORK_KINDS, Network
from terrasigma.lidar.schemes import N_CODES, PointClass
from terrasigma.uncertainty import Calibration, Conformal

BUILT_IN_PATH = Path(__file__).parent / "data" / "builtin.tsm"

_KIND = "lidar-classifier"
# Geometry and return counts, which every LAS file has.
_REQUIRED_FIELDS = ["x", "y", "z", "return_number", "number_of_returns"]
_LEARNERS: dict[str, type[Network | Classical]] = {
    **dict.fromkeys(NETWORK_KINDS, Network),
    **dict.fromkeys(CLASSICAL_KINDS, Classical),
}
LEARNER_KINDS = tuple(_LEARNERS)


@dataclass(frozen=True)
class TrainingCost:
    """Of the last fit alone: not of a starting model, of reading tiles or of calibrating."""

    points: int
    """The labelled points that it drew from."""
    seconds: float


@dataclass(frozen=True)
class Model:
    classes: tuple[PointClass, ...]
    learner: Learner
    calibration: Calibration = field(default_factory=Calibration)
    conformal: Conformal | None = None
    calibrated_on: str = ""
    sources: tuple[str, ...] = ()
    """What it was trained on."""
    name: str = "unsaved model"
    sha256: str = ""
    calibration_sources: tuple[str, ...] = ()
    """Files that it was calibrated on, but not trained on."""
    cost: TrainingCost | None = None
    part_of: Mapping[str, str] = field(default_factory=dict)
    """As in the scheme that it was trained with."""
    cleanup: float = CLEANUP_STRENGTH
    """How much the votes of its neighbours count for a doubtful point; 0 is not at all."""

    def __post_init__(self) -> None:
        rows = self.conformal.thresholds.values() if self.conformal else ()
        if {self.learner.n_classes, *map(len, rows)} != {len(self.classes)}:
            raise ValueError("its classes do not fit what it has learnt")
        if not 0 <= self.cleanup <= 4:
            raise ValueError("its cleanup must lie from 0 to 4")
        codes = [code for point_class in self.classes for code in point_class.codes]
        if len(set(codes)) != len(codes) or len(self.classes) < 2:
            raise ValueError("it needs two or more classes, with different codes")

    @property
    def class_names(self) -> list[str]:
        return [point_class.name for point_class in self.classes]

    @property
    def n_networks(self) -> int:
        return len(self.learner.members()) if isinstance(self.learner, Network) else 1

    def fingerprint(self) -> str:
        """A hash of all that decides its answers. Unlike `sha256`, it follows changes in memory."""
        settings, arrays = self.learner.stored()
        conformal = self.conformal and self.conformal.to_dict()
        facts = self.classes, self.learner.kind, settings, self.calibration.to_dict(), conformal
        found = hashlib.sha256(repr((*facts, dict(self.part_of), self.cleanup)).encode())
        for name in sorted(arrays):
            found.update(np.ascontiguousarray(arrays[name]).data)
        return found.hexdigest()

    @property
    def code_names(self) -> dict[int, str]:
        return {code: name for c in self.classes for code, name in c.code_names().items()}

    @property
    def class_of_code(self) -> NDArray[np.int64]:
        """For each code, its class's place in `classes`; 0 if the model never writes it."""
        places = np.zeros(N_CODES, np.int64)
        for k, point_class in enumerate(self.classes):
            places[list(point_class.codes)] = k
        return places

    def with_heights(self, name: str, heights: tuple[float, ...]) -> Self:
        if name not in self.class_names:
            raise InputError(f"model {self.name} has no {name} class to give heights to")
        classes = (replace(c, heights=heights) if c.name == name else c for c in self.classes)
        return replace(self, classes=tuple(classes))

    def save(self, path: Location) -> None:
        settings, arrays = self.learner.stored()
        description = {
            "features": features.FEATURE_SET,
            "required_fields": _REQUIRED_FIELDS,
            "classes": [asdict(point_class) for point_class in self.classes],
            "part_of": dict(self.part_of),
            "learner": self.learner.kind,
            "settings": settings,
            "cleanup": self.cleanup,
            "calibration": self.calibration.to_dict(),
            "conformal": self.conformal and self.conformal.to_dict(),
            "calibrated_on": self.calibrated_on,
            "sources": self.sources,
            "calibration_sources": self.calibration_sources,
            "cost": self.cost and asdict(self.cost),
        }
        write_model(path, _KIND, description, arrays)


def model_path(source: str | Path | None) -> Path:
    return chosen_model(source, BUILT_IN_PATH)


def load_model(source: str | Path | None = None) -> Model:
    """A model file; `None` or "builtin" is the built-in model."""
    path = model_path(source)
    file = read_model(path, _KIND)
    try:
        data, arrays = migrated(file)
        if data["features"] != features.FEATURE_SET or data["required_fields"] != _REQUIRED_FIELDS:
            raise ValueError("it needs features that this version lacks; upgrade terrasigma")
        if data["learner"] not in _LEARNERS:
            raise ValueError("it needs a learner that this version lacks; upgrade terrasigma")
        cost = data["cost"]
        return Model(
            tuple(map(PointClass.from_dict, data["classes"])),
            _LEARNERS[data["learner"]].from_stored(data["learner"], data["settings"], arrays),
            Calibration.from_dict(data["calibration"]),
            Conformal.from_dict(data["conformal"]) if data["conformal"] else None,
            str(data["calibrated_on"]),
            tuple(map(str, data["sources"])),
            "built-in" if path == BUILT_IN_PATH else path.name,
            file.sha256,
            tuple(map(str, data["calibration_sources"])),
            TrainingCost(int(cost["points"]), float(cost["seconds"])) if cost else None,
            {part: str(whole) for part, whole in dict(data["part_of"]).items()},
            float(data["cleanup"]),
        )
    except KeyError as error:
        raise InputError(f"model {path} is damaged: it lacks {error}") from error
    except (InputError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"model {path} cannot be used: {error}") from error
