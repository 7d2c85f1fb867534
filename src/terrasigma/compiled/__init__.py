"""How kernels are compiled."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba

_PACKAGE = Path(__file__).parents[1]
# Kernels may use helpers and constants from their own folder, and from these.
_SHARED_FOLDERS = [_PACKAGE / name for name in ("compiled", "geometry", "nets")]


@cache
def _fingerprint(folder: Path) -> str:
    sources = sorted(path for f in {folder, *_SHARED_FOLDERS} for path in f.glob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:10]


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile on first use, keep the result on disk, and run without the GIL."""
    # Numba notices changes to a kernel's own file only, so after an upgrade it would go on running
    # old helpers. It names its cache files after this.
    function.__qualname__ += f"_{_fingerprint(Path(function.__code__.co_filename).parent)}"
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    # With nowhere to write, as in some containers, every run compiles afresh.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


def inline[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a helper into each kernel that calls it."""
    return numba.njit(inline="always", error_model="numpy")(function)
