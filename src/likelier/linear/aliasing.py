"""Which of many coordinates repeat others, judged by the pivots of their Gram matrix."""

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.optimize.curvature import Hessian, factorise, plus

_DAMPING = 1e-13
"""Of the diagonal. It keeps a dependent coordinate's pivot from disturbing those after it."""
_DEPENDENT = 1e-9
"""The share of a diagonal that is left of a dependent one: the damping of all that it repeats."""
STIFF = 1e250
"""Above any diagonal that the limits on a column's size allow."""
_VALUES_AT_ONCE = 2**23


def dependent(gram: Hessian) -> Mask:
    diagonal = gram.diagonal()
    pivots = factorise(plus(gram, np.where(diagonal > 0, _DAMPING * diagonal, 1.0))).pivots
    return (pivots < _DEPENDENT * diagonal) | (diagonal <= 0)


def pinned(hessian: Hessian, fixed: Mask) -> Hessian:
    """So stiff along the `fixed` coordinates that its inverse is that of the others alone."""
    return plus(hessian, fixed * STIFF)


def combinations(gram: Hessian, repeated: Mask) -> dict[int, tuple[Index, Array]]:
    """Each dependent coordinate, with the others and the weights that reproduce it."""
    curvature, norms = factorise(pinned(gram, repeated)), np.sqrt(gram.diagonal())
    places, found = np.flatnonzero(repeated), dict[int, tuple[Index, Array]]()
    for batch in np.array_split(places, -(-len(places) * len(norms) // _VALUES_AT_ONCE)):
        units = np.zeros((len(norms), len(batch)))
        units[batch, np.arange(len(batch))] = 1
        for j, weights in zip(batch.tolist(), curvature.solve(gram @ units * ~repeated[:, None]).T):
            used = np.flatnonzero(np.abs(weights) * norms > 1e-7 * norms[j])
            found[j] = used, weights[used]
    return found
