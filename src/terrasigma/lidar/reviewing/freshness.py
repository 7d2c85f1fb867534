"""Notice when an audit or one of its tiles changes under a review."""

import threading
from contextlib import suppress
from pathlib import Path

from terrasigma.errors import InputError
from terrasigma.lidar.auditing.folder import Audit


class Freshness:
    """A tile is hashed once, on any thread, and again only if its files were touched."""

    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self._index = _stamp(audit.index)
        self._checked: dict[str, object] = {}
        self._locks = {name: threading.Lock() for name in audit.tiles}

    def check_index(self) -> None:
        if _stamp(self._audit.index) != self._index:
            raise InputError(
                f"{self._audit.folder} has been audited again since this review began; "
                "your verdicts are kept, so stop `terrasigma review` and run it again"
            )

    def check(self, name: str) -> None:
        self.check_index()
        tile = self._audit.tiles[name]
        with self._locks[name]:
            stamps = _stamp(self._audit.audited_path(tile)), _stamp(Path(tile.source))
            if self._checked.get(name) != stamps:
                self._audit.check_unchanged(tile)
                self._checked[name] = stamps


def _stamp(path: Path) -> tuple[int, ...]:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return ()
