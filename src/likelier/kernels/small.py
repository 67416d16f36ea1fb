"""Small blocks go to NumPy, which takes microseconds more than a kernel and compiles nothing."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import numpy as np

from likelier.kernels.compile import Function

SMALL_CELLS = 2**13
"""Up to this size, a NumPy expression costs little more than its calls."""


def is_small(cells: int) -> bool:
    """A block's shape alone decides, so that neither its source nor the threads change a result."""
    return cells <= SMALL_CELLS


def unless_small(plain: Function) -> Callable[[Function], Function]:
    """Let `plain` take a kernel's place wherever its first argument is small."""

    def decorate(compiled: Function) -> Function:
        @wraps(compiled, updated=())
        def either(*arguments: Any) -> object:
            if not is_small(arguments[0].size):
                return compiled(*arguments)
            # A kernel says nothing of overflow or NaN, which its callers look for themselves.
            with np.errstate(all="ignore"):
                return plain(*arguments)

        return cast(Function, either)

    return decorate
