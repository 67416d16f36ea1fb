"""Limits on threads and memory, which hold within a `with` block."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

_PROCESS_BYTES = 600_000_000
"""The peak memory of a process that streams a file under the default budget for rows."""
_ROW_BYTES = 180_000_000
"""That budget: the part of the peak that libraries and the blocks in work leave free."""
_LEAST_ROW_BYTES = 10_000_000
"""Sending fewer rows than this to disk would save next to nothing."""
_MEMORY_LIMIT_FILES = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
"""Where a container finds its limit, under cgroup v2 and v1."""


@dataclass(frozen=True, slots=True)
class Settings:
    threads: int | None = None
    chosen_memory: int | None = None
    progress: bool = False

    @property
    def memory(self) -> int:
        return _default_memory() if self.chosen_memory is None else self.chosen_memory


_DEFAULTS = Settings()
_current: ContextVar[Settings] = ContextVar("likelier_settings", default=_DEFAULTS)


def current() -> Settings:
    return _current.get()


def thread_count() -> int:
    return current().threads or _default_threads()


def _default_threads() -> int:
    # Imported here, as joblib loads NumPy, which the command's --help must not wait for.
    from joblib.parallel import get_active_backend

    cores = _usable_cores(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)
    # OpenMP allows a list, whose first entry is for the outermost loop. joblib's default backend
    # sets this variable to each worker's share of the cores.
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit):
        return min(int(limit), cores)
    # Its other backends do not tell a worker how many others there are.
    return 1 if get_active_backend()[0].nesting_level else cores


@cache
def _usable_cores(_affinity: int) -> int:
    """Reading a container's quota is slow, so it is done again only if the affinity changes."""
    from joblib import cpu_count

    return cpu_count()


@cache
def _default_memory() -> int:
    """A container that is smaller than the usual peak takes the shortfall out of the rows."""
    limit = _PROCESS_BYTES
    for name in _MEMORY_LIMIT_FILES:
        # Without a limit, the file is absent or says "max".
        with suppress(OSError, ValueError):
            limit = min(limit, int(Path(name).read_text()))
    return max(_ROW_BYTES - (_PROCESS_BYTES - limit), _LEAST_ROW_BYTES)


@contextmanager
def config(
    *, threads: int | None = None, memory: int | str | None = None, progress: bool | None = None
) -> Iterator[None]:
    """Set limits for the calls inside a `with` block, in this thread.

    Parameters
    ----------
    threads : int, optional
        Threads that work on rows. The default is the cores that this process may use, given its
        CPU affinity, a container's quota, ``OMP_NUM_THREADS`` and joblib's workers. The count
        never changes a result.
    memory : int or str, optional
        Bytes, or a size such as ``"2GB"``, that the rows of a file may take up. The default is
        180 MB, which keeps a whole process under 600 MB, and less in a smaller container.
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
        settings = replace(settings, chosen_memory=_bytes_in(memory))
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
