"""What a folder's outputs were made from, so that a rerun need not make them again.

A tile's receipt is written before its output is renamed, and names the file that this replaces.
So after a kill at any moment, whatever has the output's name is known to be ours, or not.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from terrasigma.errors import OutputError
from terrasigma.io.locations import Location, Remote, stamp
from terrasigma.io.outputs import whole_file, writing

_FOLDER, _README = ".terrasigma", "README.txt"
_ABOUT = b"What lets terrasigma skip finished tiles. Without it, a rerun needs --overwrite.\n"


@dataclass(frozen=True)
class Receipt:
    key: str
    """A hash of all that the output depends on."""
    source: str = ""
    source_sha256: str = ""
    source_stamp: str = ""
    replaces: str = ""
    """The hash of our earlier output."""
    sha256: str = ""
    stamp: str = ""
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Journal:
    outputs: Location
    command: str

    @property
    def folder(self) -> Location:
        return self.outputs / _FOLDER / self.command

    def is_begun(self) -> bool:
        return (self.folder / _README).exists()

    def begin(self) -> None:
        with writing(self.outputs):
            self.folder.mkdir(parents=True, exist_ok=True)
        self._write(_README, _ABOUT)

    def remove(self) -> None:
        """So that a run that is refused leaves nothing behind."""
        if isinstance(self.folder, Path):
            shutil.rmtree(self.folder, ignore_errors=True)
            with suppress(OSError):
                self.folder.parent.rmdir()

    def check_shared(self) -> None:
        """Or else a cluster's worker would write to a folder of the same name on its own disk."""
        if not self.is_begun():
            raise OutputError(
                f"{self.outputs} is gone, or a worker does not share it; on a cluster, give paths "
                "that are the same on every machine, or URLs"
            )

    def files(self) -> set[str]:
        with suppress(OSError):
            return {path.name for path in self.folder.iterdir()}
        return set()

    def load(self, name: str, kind: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return (self.folder / entry(name, kind)).read_bytes()
        return None

    def save(self, name: str, kind: str, data: bytes) -> None:
        self._write(entry(name, kind), data)

    def save_arrays(self, name: str, kind: str, arrays: Mapping[str, NDArray]) -> None:
        contiguous = {key: np.ascontiguousarray(array) for key, array in arrays.items()}
        self.save(name, kind, safetensors.numpy.save(contiguous))

    def load_arrays(self, name: str, kind: str) -> dict[str, NDArray] | None:
        with suppress(safetensors.SafetensorError):
            return safetensors.numpy.load(self.load(name, kind) or b"")
        return None

    def receipt(self, name: str) -> Receipt | None:
        with suppress(TypeError, ValueError):
            return Receipt(**json.loads(self.load(name, "receipt") or b""))
        return None

    def sign(self, name: str, receipt: Receipt) -> None:
        self.save(name, "receipt", json.dumps(vars(receipt)).encode())

    def _write(self, file: str, data: bytes) -> None:
        with whole_file(self.folder / file) as partial:
            partial.write_bytes(data)


def output_stamp(output: Location) -> str:
    """Unlike `stamp`, it survives renaming, and so can be taken beforehand."""
    if isinstance(output, Remote):
        return stamp(output)
    status = output.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def entry(name: str, kind: str) -> str:
    return f"{digest(name)[:24]}.{kind}"


def digest(*parts: object) -> str:
    return hashlib.sha256(os.fsencode("\0".join(map(str, parts)))).hexdigest()
