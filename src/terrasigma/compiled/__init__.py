"""How kernels are compiled."""

from collections.abc import Callable
from typing import TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and run without the GIL."""
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)


def inline(function: Function) -> Function:
    """Compile a helper into each kernel that calls it."""
    return numba.njit(inline="always", error_model="numpy")(function)
