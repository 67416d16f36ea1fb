"""A proof that no plane separates two classes, so that a perceptron can stop early."""

import numpy as np

from likelier.arrays import Array
from likelier.margins.planes import Planes, predicted_classes
from likelier.optimize.triangles import damped_cholesky, solve_with
from likelier.terms.design import Design

MAX_COLUMNS = 300
"""Past this, the proof could cost more than the passes that it saves."""
_MOST_STEPS, _LARGEST_MOVE = 12, 0.9
"""The proof needs every move below 1, with room for rounding. It usually takes a few steps."""


def classes_overlap(planes: Planes, coef: Array) -> bool:
    """Whether that is proven, of the two classes that `coef` most often confuses."""
    columns = np.flatnonzero(planes.rates)
    if planes.designs.n_blocks > 1 or len(columns) > MAX_COLUMNS:
        return False

    def prove(design: Design) -> bool:
        y, (first, second) = design.class_codes, _most_confused(design, coef)
        signed = design.matrix()[:, columns] * np.where(y == first, 1.0, -1.0)[:, None]
        return _has_positive_dependence(
            signed if len(coef) == 1 else signed[(y == first) | (y == second)]
        )

    return planes.designs.reduce(prove)


def _most_confused(design: Design, coef: Array) -> tuple[int, int]:
    if len(coef) == 1:
        return 0, 1
    own, predicted = design.class_codes, predicted_classes(design.scores(coef))
    pairs = np.minimum(own, predicted) * len(coef) + np.maximum(own, predicted)
    return divmod(int(np.bincount(pairs[own != predicted], minlength=2).argmax()) or 1, len(coef))


def _has_positive_dependence(signed: Array) -> bool:
    """Whether positive multiples of the rows sum to zero, so that no plane has all on one side.

    Each Newton step on the logistic loss gives multiples that sum to zero: p (1 - (1 - p) move).
    """
    margins = np.zeros(len(signed))
    for _ in range(_MOST_STEPS):
        p = 1 / (1 + np.exp(np.clip(margins, -30, 30)))
        hessian = signed.T * (p * (1 - p)) @ signed
        move = signed @ solve_with(damped_cholesky(hessian), p @ signed)
        if ((1 - p) * move).max() < _LARGEST_MOVE:
            return True
        margins += move
    return False
