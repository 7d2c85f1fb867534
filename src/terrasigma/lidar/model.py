"""A trained lidar classifier: its file, and its answers for one block."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from terrasigma.compiled.workers import SERIAL, Workers
from terrasigma.errors import InputError
from terrasigma.geometry.relief import OPENINGS
from terrasigma.geometry.ticks import Cloud
from terrasigma.io.model_file import read_model, write_model
from terrasigma.lidar import features
from terrasigma.lidar.blocks import VOXEL_BYTES, Block
from terrasigma.lidar.schemes import PointClass
from terrasigma.nets.compiled_ops import CompiledOps, Floats
from terrasigma.nets.voxel_unet import Architecture, Weights, initial_weights, trunk, weight_shapes
from terrasigma.uncertainty import Calibration

BUILT_IN = "builtin"
BUILT_IN_PATH = Path(__file__).parent / "data" / "builtin.tsm"

CONTEXT_METRES = 32
"""How far the network looks."""
HALO_METRES = CONTEXT_METRES + OPENINGS[-1] + 1
"""The context, and the relief that it depends on. Nothing further away changes a result."""

_KIND = "lidar-classifier"
# Geometry and return counts, which every LAS file has.
_REQUIRED_FIELDS = ["x", "y", "z", "return_number", "number_of_returns"]


@dataclass(frozen=True)
class Model:
    classes: tuple[PointClass, ...]
    architecture: Architecture
    weights: Weights = field(repr=False)
    calibration: Calibration = field(default_factory=Calibration)
    calibrated_on: str = ""
    sources: tuple[str, ...] = ()
    """What it was trained on."""
    name: str = "unsaved model"
    sha256: str = ""

    def __post_init__(self) -> None:
        # The kernels do not check their bounds, so this check is what makes loading safe.
        shapes = {name: array.shape for name, array in self.weights.items()}
        if shapes != layer_shapes(self.architecture, len(self.classes)):
            raise ValueError("its weights do not fit its architecture")
        codes = [code for point_class in self.classes for code in point_class.codes]
        if len(set(codes)) != len(codes) or len(self.classes) < 2:
            raise ValueError("it needs two or more classes, with different codes")

    @property
    def class_names(self) -> list[str]:
        return [point_class.name for point_class in self.classes]

    @property
    def code_names(self) -> dict[int, str]:
        return {code: name for c in self.classes for code, name in c.code_names().items()}

    def with_heights(self, name: str, heights: tuple[float, ...]) -> Self:
        if name not in self.class_names:
            raise InputError(f"model {self.name} has no {name} class to give heights to")
        classes = (replace(c, heights=heights) if c.name == name else c for c in self.classes)
        return replace(self, classes=tuple(classes))

    def predictor(self, block: Block, workers: Workers = SERIAL) -> Callable[[Cloud], Floats]:
        """A function from some of the block's own points to logits (members, points, classes)."""
        patch = features.Patch(
            block.extent,
            near=(piece.cloud for piece in block.pieces(CONTEXT_METRES)),
            far=(piece.cloud for piece in block.pieces(HALO_METRES, beyond=CONTEXT_METRES)),
            n_expected=min(block.count(CONTEXT_METRES), block.n_bytes() // VOXEL_BYTES) + 1,
            workers=workers,
        )
        ops = CompiledOps(self.weights, workers)
        context = trunk(ops, self.architecture, patch.take_graph())

        def predict(cloud: Cloud) -> Floats:
            point_features, voxel = patch.point_features(cloud)
            return ops.heads(point_features, context, voxel)

        return predict

    def save(self, path: Path) -> None:
        description = {
            "features": features.FEATURE_SET,
            "required_fields": _REQUIRED_FIELDS,
            "classes": [asdict(point_class) for point_class in self.classes],
            "architecture": asdict(self.architecture),
            "calibration": self.calibration.to_dict(),
            "calibrated_on": self.calibrated_on,
            "sources": self.sources,
        }
        write_model(path, _KIND, description, self.weights)


def layer_shapes(architecture: Architecture, n_classes: int) -> dict[str, tuple[int, ...]]:
    return weight_shapes(
        architecture, features.N_VOXEL_FEATURES, features.N_POINT_FEATURES, n_classes
    )


def untrained_model(
    classes: tuple[PointClass, ...], seed: int, architecture: Architecture | None = None
) -> Model:
    architecture = architecture or Architecture()
    shapes = layer_shapes(architecture, len(classes))
    return Model(classes, architecture, initial_weights(shapes, seed))


def model_path(source: str | Path | None) -> Path:
    return BUILT_IN_PATH if source is None or source in (BUILT_IN, "built-in") else Path(source)


def load_model(source: str | Path | None = None) -> Model:
    """A model file; `None` or "builtin" is the built-in model."""
    path = model_path(source)
    file = read_model(path, _KIND)
    data = file.description
    try:
        if data["features"] != features.FEATURE_SET or data["required_fields"] != _REQUIRED_FIELDS:
            raise ValueError("it needs features that this version lacks; upgrade terrasigma")
        sizes = data["architecture"]
        return Model(
            tuple(
                PointClass(c["name"], tuple(c["codes"]), tuple(c["heights"]))
                for c in data["classes"]
            ),
            Architecture(**{**sizes, "channels": tuple(sizes["channels"])}),
            file.arrays,
            Calibration.from_dict(data["calibration"]),
            str(data["calibrated_on"]),
            tuple(map(str, data["sources"])),
            "built-in" if path == BUILT_IN_PATH else path.name,
            file.sha256,
        )
    except (InputError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"model {path} cannot be used: {error}") from error
