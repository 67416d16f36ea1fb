"""The one way that kernels are compiled."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import register_jitable

from likelier.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., object])

# Full fastmath would assume that NaN never occurs; these two flags only allow vectorising.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_ENTRY = {"nopython": True, "nogil": True}


_Dispatcher: Any = CPUDispatcher


class _SharingDispatcher(_Dispatcher):
    """Read-only and writable arrays share their code, since a kernel writes only to its outputs."""

    _served: frozenset[tuple[types.Type, ...]] = frozenset()

    def compile(self, sig: tuple[types.Type, ...]) -> object:
        general = tuple(map(_writable, sig))
        with global_compiler_lock, _without_collection():
            code = super().compile(general)
            if general != sig and sig not in self._served:
                self._served |= {sig}
                self._insert([vars(kind)["_code"] for kind in sig], code, False)
        return code


def _writable(kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        named = getattr(kind, "instance_class", None)
        return types.BaseTuple.from_types(list(map(_writable, cast(Any, kind))), named)
    return kind.copy(readonly=False) if isinstance(kind, types.Array) else kind


@contextmanager
def _without_collection() -> Iterator[None]:
    """The compiler makes so many objects that collecting them would take a tenth of its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def kernel(function: Function, **options: Any) -> Function:
    """Compile at the first call, and keep the code on disk if any cache folder is writable."""
    if vars(numba.config)["DISABLE_JIT"]:
        return function
    compiled = _SharingDispatcher(function, targetoptions=_OPTIONS | _ENTRY | options)
    # numba raises RuntimeError where it finds no folder to write to.
    with suppress(RuntimeError, OSError):
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def bare_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, so that numba need not count references to its arrays."""
    return kernel(function, _nrt=False)


def strict_kernel(function: Function) -> Function:
    """A kernel whose arithmetic is done as written, for code that tracks its own rounding."""
    return kernel(function, fastmath=False)


def inner_kernel(function: Function, **options: Any) -> Function:
    """A function for kernels to call, which compiles sooner as it needs no entry from Python.

    Called from Python, it runs as it is written.
    """
    return cast(Function, register_jitable(**_OPTIONS | options)(function))


def inlined_kernel(function: Function) -> Function:
    """An `inner_kernel` that allocates nothing, and becomes part of its caller."""
    return inner_kernel(function, _nrt=False, forceinline=True)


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
