"""Distances to the planes that bound a linear classifier's regions."""

import numpy as np

from likelier.arrays import Array
from likelier.errors import DataError

_LEAST_LENGTH = 1e-150
"""Two classes with the same slopes have no plane between them, so it counts as far away."""


def signed_distance(scores: Array, coef: Array) -> Array:
    """Distances in the raw units of the terms, shaped as `decision_function`'s scores are.

    With two classes, `scores` has one entry a row and `coef` one row, and the distance is
    (w'x + b) / |w|. With more, both have one a class, and each class's distance is to the nearest
    plane between it and another: positive for the predicted class alone.

    >>> signed_distance(np.array([10.0]), np.array([[3.0, 4.0]]))
    array([2.])
    """
    if not (coef != (coef[0] if len(coef) > 1 else 0)).any():
        raise DataError("Every class has the same coefficients, so there is no boundary.")
    if scores.ndim == 1:
        return scores / np.linalg.norm(coef)
    nearest = []
    for k in range(len(coef)):
        others = np.flatnonzero(np.arange(len(coef)) != k)
        lengths = np.maximum(np.linalg.norm(coef[others] - coef[k], axis=1), _LEAST_LENGTH)
        nearest.append(((scores[:, [k]] - scores[:, others]) / lengths).min(axis=1))
    return np.stack(nearest, axis=1)
