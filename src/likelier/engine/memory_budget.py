"""The bytes that a source may hold between passes."""

import threading
from collections.abc import Iterator
from dataclasses import fields, is_dataclass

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
        arrays = list(arrays_within(block))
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


def arrays_within(value: object) -> Iterator[Array]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, scipy.sparse.sparray | scipy.sparse.spmatrix):
        yield from arrays_within((value.data, value.indices, value.indptr))
    elif isinstance(value, dict):
        yield from arrays_within(tuple(value.values()))
    elif is_dataclass(value):
        yield from arrays_within(tuple(getattr(value, field.name) for field in fields(value)))
    elif isinstance(value, tuple):
        for part in value:
            yield from arrays_within(part)
    elif hasattr(value, "__len__") and hasattr(value, "__dict__"):
        yield from arrays_within(vars(value))
