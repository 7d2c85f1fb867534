"""The one model format: a safetensors file of floats and bytes, described by JSON. Data only."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from terrasigma.errors import InputError
from terrasigma.io.locations import Location
from terrasigma.io.outputs import whole_file

FORMAT_VERSION = 2
BUILTIN = "builtin"
_KEY, _CHECKSUM = "terrasigma", "checksum"


@dataclass(frozen=True)
class ModelFile:
    description: dict[str, Any]
    arrays: dict[str, NDArray[np.float32] | NDArray[np.uint8]]
    sha256: str
    format_version: int


def chosen_model(source: str | Path | None, built_in: Path) -> Path:
    """The file that `--model` names. Reports spell the default "built-in", so users may too."""
    return built_in if source is None or source in (BUILTIN, "built-in") else Path(source)


def write_model(
    path: Location, kind: str, description: Mapping[str, Any], arrays: Mapping[str, NDArray]
) -> None:
    # safetensors writes the memory as it lies, which would scramble a transposed or sliced array.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    whole = {"format_version": FORMAT_VERSION, "kind": kind, **description}
    text = json.dumps(whole | {_CHECKSUM: _checksum(whole, arrays)})
    with whole_file(path) as partial:
        partial.write_bytes(save(arrays, {_KEY: text}))


def read_model(path: Path, kind: str) -> ModelFile:
    try:
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        with safe_open(path, "numpy") as file:
            description = dict(json.loads(file.metadata()[_KEY]))
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        # Older files have none.
        stated = description.pop(_CHECKSUM, None)
        is_intact = stated is None or stated == _checksum(description, arrays)
        version, found_kind = int(description.pop("format_version")), description.pop("kind")
    except OSError as error:
        raise InputError(f"model {path} cannot be read ({error.strerror})") from error
    except (
        SafetensorError,
        ArithmeticError,
        KeyError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"{path} is not a terrasigma model, or is damaged") from error
    if version < 1:
        raise InputError(f"model {path} is damaged: there is no format {version}")
    if version > FORMAT_VERSION:
        raise InputError(f"model {path} has format {version}, which is newer; upgrade terrasigma")
    if not is_intact:
        raise InputError(f"model {path} is damaged: its checksum does not match; copy it again")
    if found_kind != kind:
        raise InputError(f"model {path} is a {found_kind!r} model; this needs a {kind!r} model")
    weights = (array for array in arrays.values() if array.dtype != np.uint8)
    if not all(array.dtype == np.float32 and np.isfinite(array).all() for array in weights):
        raise InputError(f"model {path} is damaged: its weights are not all finite float32")
    return ModelFile(description, arrays, sha256, version)


def _checksum(description: Mapping[str, Any], arrays: Mapping[str, NDArray]) -> str:
    """Nothing else can tell a weight with a flipped bit from a trained one."""
    digest = hashlib.sha256(json.dumps(description).encode())
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return digest.hexdigest()
