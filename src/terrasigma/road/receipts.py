"""What a folder's files were made from, so that a rerun on many photos skips those that are done.

A receipt moves into place with the files that it names. It vouches for each only while that has
the size and the time that it was written with.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from terrasigma import __version__
from terrasigma.io.locations import stamp
from terrasigma.road.inputs import Job
from terrasigma.road.results import PhotoResult, photo_result

_NAME = ".terrasigma-road.json"


@dataclass(frozen=True)
class Receipt:
    image: str = ""
    key: str = ""
    """A hash of all that the files depend on."""
    stamps: dict[str, list[int]] = field(default_factory=dict)
    result: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, folder: Path, image: Path | None = None) -> Self:
        """Blank if there is none, or if it is of another photo."""
        with suppress(OSError, TypeError, ValueError, RecursionError):
            found = cls(**json.loads((folder / _NAME).read_bytes()))
            if found.image == _place(image) and isinstance(found.stamps, dict):
                return found
        return cls()

    def untouched(self, folder: Path) -> set[Path]:
        """The files that are still as they were written."""
        paths = (folder / name for name in self.stamps)
        return {p for p in paths if p.is_file() and _written(p) == self.stamps.get(p.name)}

    def finished(self, key: str, image: Path, folder: Path) -> PhotoResult | None:
        if key == self.key and len(self.untouched(folder)) == len(self.stamps):
            with suppress(KeyError, TypeError):
                return photo_result(self.result, image, folder)
        return None


def sign(draft: Path, key: str = "", result: PhotoResult | None = None) -> None:
    """For every file that the folder holds."""
    stamps = {path.name: _written(path) for path in draft.iterdir()}
    receipt = Receipt(
        _place(result.image if result else None), key, stamps, asdict(result) if result else {}
    )
    (draft / _NAME).write_text(json.dumps(vars(receipt), default=str), "utf-8")


def key_of(job: Job, settings: Iterable[object]) -> str:
    parts = __version__, job.lens, [*map(stamp, (job.image, *job.maps))], *settings
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def model_stamp(model: object) -> object:
    """A name, with the stamps of its local files. Nothing vouches for a model in memory."""
    if not isinstance(model, str):
        return os.urandom(16)
    path = Path(model.partition("=")[2] or model)
    return model, [stamp(own) for own in (path, *sorted(path.rglob("*"))) if own.is_file()]


def _place(image: Path | None) -> str:
    return str(image.resolve()) if image else ""


def _written(path: Path) -> list[int]:
    """Unlike `stamp`, it survives a move."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]
