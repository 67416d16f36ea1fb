"""Preconditioned conjugate gradients, for several right-hand sides at once."""

from collections.abc import Callable

import numpy as np

from likelier.arrays import Array

_MOST_STEPS = 2_000


def conjugate_gradients(
    product: Callable[[Array], Array],
    right: Array,
    precondition: Callable[[Array], Array],
    tol: float = 1e-11,
) -> Array:
    """Solve A X = `right`, given the `product` A X, until each residual has shrunk by `tol`."""
    solution, residual = np.zeros_like(right), right.copy()
    direction = precondition(residual)
    size = np.einsum("ij,ij->j", residual, direction)
    enough = tol**2 * size
    for _ in range(_MOST_STEPS):
        if not (going := size > enough).any():
            break
        image = product(direction)
        length = going * size / np.where(going, np.einsum("ij,ij->j", direction, image), 1)
        solution += length * direction
        residual -= length * image
        scaled = precondition(residual)
        size, earlier = np.einsum("ij,ij->j", residual, scaled), size
        direction = scaled + going * size / np.where(going, earlier, 1) * direction
    return solution
