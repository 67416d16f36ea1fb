"""Limits on threads and memory, which hold within a `with` block."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace


@dataclass(frozen=True, slots=True)
class Settings:
    threads: int | None = None
    memory: int = 180_000_000
    progress: bool = False


_DEFAULTS = Settings()
_current: ContextVar[Settings] = ContextVar("likelier_settings", default=_DEFAULTS)


def current() -> Settings:
    return _current.get()


def thread_count() -> int:
    if chosen := current().threads:
        return chosen
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def config(
    *, threads: int | None = None, memory: int | str | None = None, progress: bool | None = None
) -> Iterator[None]:
    """Set limits for the calls inside a `with` block, in this thread.

    Parameters
    ----------
    threads : int, optional
        Threads that work on rows. The default is the cores that this process may use. The count
        never changes a result.
    memory : int or str, optional
        Bytes, or a size such as ``"2GB"``, that the rows of a file may take up. The default is
        180 MB, which keeps a whole process under 600 MB.
    progress : bool, optional
        Whether long work reports its progress on standard error.

    Examples
    --------
    >>> with config(threads=1):
    ...     thread_count()
    1
    """
    settings = current()
    if threads is not None:
        if threads != int(threads) or threads < 1:
            raise ValueError(f"threads must be a whole number of at least 1, not {threads!r}.")
        settings = replace(settings, threads=int(threads))
    if memory is not None:
        settings = replace(settings, memory=_bytes_in(memory))
    if progress is not None:
        settings = replace(settings, progress=progress)
    token = _current.set(settings)
    try:
        yield
    finally:
        _current.reset(token)


def _bytes_in(size: int | str) -> int:
    found = re.fullmatch(r"(\d+\.?\d*) *(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not found:
        raise ValueError(f"memory must be bytes or a size such as '2GB', not {size!r}.")
    number, unit, binary = found.groups()
    return int(float(number) * (1024 if binary else 1000) ** " kmgt".index(unit or " "))
