"""The one way that kernels are compiled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from likelier.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., object])

# Full fastmath would assume that NaN never occurs; these two flags only allow vectorising.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
}


def kernel(function: Function, **options: Any) -> Function:
    """Compile at the first call, and keep the code on disk if any cache folder is writable."""
    compiled: Any = numba.njit(**_OPTIONS | options)(function)
    # numba raises RuntimeError where it finds no folder to write to.
    with suppress(RuntimeError, OSError):
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def bare_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, so that numba need not count references to its arrays."""
    return kernel(function, _nrt=False, forceinline=True)


def strict_kernel(function: Function) -> Function:
    """A kernel whose arithmetic is done as written, for code that tracks its own rounding."""
    return kernel(function, fastmath=False)


@contextmanager
def on_first_compilation(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` if a kernel has to be compiled, rather than loaded from the cache."""
    pending = [announce]

    class Listener(event.Listener):
        def on_start(self, _event: event.Event) -> None:
            with suppress(IndexError):
                pending.pop()()

        def on_end(self, _event: event.Event) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
