"""The one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would assume that NaN never occurs; these two flags only allow vectorising.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
}


def kernel(function: Function, **options: Any) -> Function:
    """Compile at the first call, and keep the code on disk if any cache folder is writable."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS | options)(function))
    except RuntimeError:
        return cast(Function, numba.njit(**_OPTIONS | options)(function))


def strict_kernel(function: Function) -> Function:
    """A kernel whose arithmetic is done as written, for code that tracks its own rounding."""
    return kernel(function, fastmath=False)
