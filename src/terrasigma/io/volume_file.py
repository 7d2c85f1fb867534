"""`.tsdf` files: a NumPy archive of a fused scan's blocks. Data only."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from zipfile import BadZipFile

import numpy as np
from numpy.typing import ArrayLike, NDArray

from terrasigma.errors import InputError
from terrasigma.io.las import input_errors
from terrasigma.io.outputs import whole_file

FORMAT_VERSION = 1
_MOST_BYTES = 1 << 29
"""The largest volume unpacks to 420 MB."""


def write_volume(path: Path, arrays: Mapping[str, ArrayLike]) -> None:
    with whole_file(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, format_version=FORMAT_VERSION, **arrays)


def read_volume(path: Path) -> dict[str, NDArray]:
    with input_errors(path), path.open("rb") as file:
        try:
            archive = np.load(file, allow_pickle=False)
            if sum(member.file_size for member in archive.zip.infolist()) > _MOST_BYTES:
                raise ValueError(path)
            arrays = dict(archive)
            version = int(arrays.pop("format_version"))
        except (
            *(AttributeError, BadZipFile, EOFError, KeyError, MemoryError),
            *(RuntimeError, SyntaxError, TokenError, TypeError, ValueError, zlib.error),
        ) as error:
            raise InputError(f"{path} was not written by `scan fuse`, or is damaged") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, which is newer; upgrade terrasigma")
    return arrays
