"""Windows' rule for files in use, played on Linux."""

import os
import re
import sys
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

# For each event, where its arguments have a path and that path's folder descriptor.
_PATHS = {"os.rename": [(0, 2), (1, 3)], "os.remove": [(0, 1)], "os.rmdir": [(0, 1)]}
_watchers = []


@contextmanager
def watched():
    """Yields the list of the paths that Windows would refuse to change."""
    _hook_once()
    _watchers.append(refused := [])
    try:
        yield refused
    finally:
        _watchers.pop()


@cache
def _hook_once():
    sys.addaudithook(_check)


def _check(event, arguments):
    if not _watchers or event not in _PATHS:
        return
    caller = sys._getframe(1)
    # On Unix alone, a nameless file is made by removing an open one.
    if caller.f_code.co_qualname == "TemporaryFile.<locals>.opener":
        return
    for name, folder in ((arguments[k] for k in pair) for pair in _PATHS[event]):
        base = "" if folder in (None, -1) else f"/proc/self/fd/{folder}"
        path = Path(base, os.fsdecode(name)).resolve()
        if path.exists() and any(f"{own}/".startswith(f"{path}/") for own in _in_use()):
            _watchers[-1].append(str(path))


def _in_use():
    """A nameless file keeps its folder in use, since on Windows it has a name there."""
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if not descriptor.is_dir():
                yield str(descriptor.readlink())
    yield from set(map(os.fsdecode, re.findall(rb"/.*", Path("/proc/self/maps").read_bytes())))
