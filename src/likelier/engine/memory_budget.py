"""The bytes that a source may hold between passes."""

import threading
from dataclasses import fields, is_dataclass
from functools import cache
from typing import cast

import numpy as np
import scipy.sparse

from likelier.arrays import Array

_BYTES_A_LEVEL = 72
"""About what a short Python string and a pointer to it take."""


class MemoryBudget:
    """A budget of bytes, which a source shares with the sources that are derived from it.

    A read-only view of rows that are held elsewhere costs nothing. With `views=False` such views
    map a file, and a block that has one is refused, since it would keep those pages in memory.
    """

    def __init__(self, size: float = np.inf, *, views: bool = True) -> None:
        self._left, self._views = size, views
        self._held: dict[int, Array] = {}
        self._lock = threading.Lock()

    def admits(self, block: object) -> bool:
        if self._left == np.inf:
            return True
        arrays = arrays_within(block)
        own = [part for part in arrays if part.flags.writeable or part.flags.owndata]
        if len(own) < len(arrays) and not self._views:
            return False
        levels = sum(map(len, getattr(block, "own_levels", ())))
        with self._lock:
            new = {id(part): part for part in own if id(part) not in self._held}
            size = sum(part.nbytes for part in new.values()) + _BYTES_A_LEVEL * levels
            if size > self._left:
                return False
            self._left -= size
            self._held |= new
            return True


def arrays_within(value: object) -> list[Array]:
    found, pending = [], [value]
    for part in pending:
        if isinstance(part, np.ndarray):
            found.append(part)
        elif isinstance(part, tuple):
            pending += part
        elif isinstance(part, dict):
            pending += part.values()
        elif names := _attributes(kind := cast(type, type(part))):
            pending += [getattr(part, name) for name in names]
        elif hasattr(kind, "__len__") and hasattr(part, "__dict__"):
            pending += vars(part).values()
    return found


@cache
def _attributes(kind: type) -> tuple[str, ...]:
    if issubclass(kind, scipy.sparse.sparray | scipy.sparse.spmatrix):
        return "data", "indices", "indptr"
    return tuple(field.name for field in fields(kind)) if is_dataclass(kind) else ()
