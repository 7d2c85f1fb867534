"""Files by path or by fsspec URL. A `Remote` answers to the part of `Path` that we use."""

import errno
import hashlib
import io
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, Self
from urllib.parse import unquote

from terrasigma.errors import InputError, MissingExtraError

_URL = re.compile(r"[a-z][a-z0-9+.-]+(://|::)", re.IGNORECASE)
# A password before the host, or a signature after the path.
_SECRETS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s'\"]*=[^\s'\"]*")
# Stores read far more ahead by default, which a pass over the headers would pay for.
_READING = {"block_size": 4 << 20, "cache_type": "blockcache", "cache_options": {"maxblocks": 4}}


class Remote:
    """It prints without its secrets, and so may go into messages, pages and files."""

    def __init__(self, system: Any, path: str, prefix: str) -> None:
        self._system, self._path, self._prefix = system, path, prefix

    def __str__(self) -> str:
        return _SECRETS.sub("", self._prefix + self._path)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Remote) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __truediv__(self, name: str) -> Self:
        return self._at(posixpath.join(self._path, name))

    @property
    def name(self) -> str:
        name = posixpath.basename(str(self).rstrip("/"))
        is_quoted = self._path.startswith("http") and not re.search(r"(?i)%(2f|5c|00)", name)
        return unquote(name) if is_quoted else name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> Self:
        return self._at(posixpath.dirname(self._path.rstrip("/")))

    def with_suffix(self, suffix: str) -> Self:
        return self._at(posixpath.splitext(self._path)[0] + suffix)

    def absolute(self) -> Self:
        return self

    resolve = absolute

    def exists(self) -> bool:
        return self._call("exists")

    def is_dir(self) -> bool:
        # Over HTTP, a file would be downloaded to look for links in it.
        return not (self.suffix and self._path.startswith("http")) and self._call("isdir")

    def is_file(self) -> bool:
        return self._call("isfile")

    def iterdir(self) -> Iterator[Self]:
        return map(self._at, self._call("ls", detail=False))

    def matches(self) -> Iterator[Self]:
        """The files that it stands for as a pattern."""
        return map(self._at, self._call("glob"))

    def mkdir(self, *, parents: bool = True, exist_ok: bool = True) -> None:
        self._call("makedirs", exist_ok=exist_ok)

    def unlink(self, missing_ok: bool = True) -> None:
        with suppress(FileNotFoundError):
            self._call("rm_file")

    def open(self, mode: str = "rb") -> BinaryIO:
        """For reading. `outputs.whole_file` writes."""
        return io.BufferedReader(_Stream(self._call("open", mode, **_READING)))

    def read_bytes(self) -> bytes:
        return self._call("cat_file")

    def upload(self, local: Path) -> None:
        with _as_system_errors():
            self._system.put_file(str(local), self._path)

    def replace(self, target: Remote) -> None:
        with _as_system_errors():
            self._system.mv(self._path, target._path)

    def stamp(self) -> str:
        """Of the size, the time and the store's own tag: whichever of them it gives."""
        facts = sorted(
            (k, str(v)) for k, v in self._call("info").items() if k not in ("name", "url")
        )
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    def _at(self, path: str) -> Self:
        return type(self)(self._system, path, self._prefix)

    def _call(self, method: str, *arguments: object, **options: object) -> Any:
        try:
            with _as_system_errors():
                self._system.invalidate_cache(self._path)
                return getattr(self._system, method)(self._path, *arguments, **options)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self)) from None


Location = Path | Remote


def locate(text: str | Location) -> Location:
    if not isinstance(text, str) or not _URL.match(text):
        return text if isinstance(text, Remote) else Path(text)
    import fsspec
    from fsspec.implementations.local import LocalFileSystem

    shown = _SECRETS.sub("", text)
    try:
        system, path = fsspec.url_to_fs(text)
    except ImportError as error:
        raise MissingExtraError(f"{shown} needs another package: {error}") from error
    except Exception as error:
        raise InputError(f"{shown} cannot be opened ({_told(error)}); check the URL") from error
    if isinstance(system, LocalFileSystem):
        return Path(path)
    prefix = text[: text.rfind(path)] if path and path in text else f"{text.split(':')[0]}://"
    return Remote(system, path, prefix)


def plain(location: Location) -> Path | str:
    """For a result: a path, or else a URL without its secrets."""
    return location if isinstance(location, Path) else str(location)


def local(locations: Sequence[Location]) -> list[Path]:
    for remote in (location for location in locations if isinstance(location, Remote)):
        raise InputError(f"{remote} is a URL, which this command does not take; download it first")
    return [location for location in locations if isinstance(location, Path)]


def stamp(location: Location) -> str:
    """Text that changes when the file does, and costs no reading."""
    if isinstance(location, Remote):
        return location.stamp()
    status = location.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def identity(location: Location) -> object:
    """Equal for two names of one file."""
    if isinstance(location, Path):
        with suppress(OSError):
            if (status := location.stat()).st_ino:
                return status.st_dev, status.st_ino
        return os.path.realpath(location)
    return location


class _Stream(io.RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with _as_system_errors():
            return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        with _as_system_errors():
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()


@contextmanager
def _as_system_errors() -> Iterator[None]:
    """Each kind of store raises its own library's errors."""
    try:
        yield
    except FileNotFoundError:
        raise FileNotFoundError(errno.ENOENT, "it does not exist, or does not answer") from None
    except Exception as error:
        raise OSError(errno.EIO, _told(error)) from None


def _told(error: Exception) -> str:
    return _SECRETS.sub("", " ".join(str(error).split())) or type(error).__name__
