"""A proof that no plane separates two classes, so that a perceptron can stop early."""

import numpy as np

from likelier.arrays import Array, Index
from likelier.margins.planes import Planes, predicted_classes
from likelier.optimize.triangles import damped_cholesky, solve_with
from likelier.terms.design import Design

MAX_COLUMNS = 300
"""Past this, the proof could cost more than the passes that it saves."""
_MOST_STEPS, _LARGEST_MOVE = 12, 0.9
"""The proof needs every move below 1, with room for rounding. It usually takes a few steps."""
_PATIENCE = 4


def classes_overlap(planes: Planes, coef: Array) -> bool:
    """Whether that is proven, of the two classes that `coef` most often confuses."""
    columns = np.flatnonzero(planes.rates)
    if planes.designs.n_blocks > 1 or len(columns) > MAX_COLUMNS:
        return False

    def prove(design: Design) -> bool:
        y, (first, second) = design.class_codes, _most_confused(design, coef)
        pair = (
            design if len(coef) == 1 else design.take(np.flatnonzero(np.isin(y, (first, second))))
        )
        return _has_positive_dependence(pair, columns, np.where(pair.class_codes == first, 1, -1))

    return planes.designs.reduce(prove)


def _most_confused(design: Design, coef: Array) -> tuple[int, int]:
    if len(coef) == 1:
        return 0, 1
    own, predicted = design.class_codes, predicted_classes(design.scores(coef))
    pairs = np.minimum(own, predicted) * len(coef) + np.maximum(own, predicted)
    return divmod(int(np.bincount(pairs[own != predicted], minlength=2).argmax()) or 1, len(coef))


def _has_positive_dependence(design: Design, columns: Index, signs: Index) -> bool:
    """Whether positive multiples of some signed rows sum to zero, so no plane has all on one side.

    Each Newton step on the logistic loss gives multiples that sum to zero: p (1 - (1 - p) move).
    """
    margins, step, kept = np.zeros(len(design)), np.zeros(design.width), np.ones(len(design), bool)
    for steps in range(1, _MOST_STEPS + 1):
        p = kept / (1 + np.exp(np.clip(margins, -30, 30)))
        hessian = design.grams((p * (1 - p))[None])[0][columns[:, None], columns]
        step[columns] = solve_with(damped_cholesky(hessian), design.project(signs * p)[columns])
        move = signs * design.scores(step)
        if not (receding := kept & ~((1 - p) * move < _LARGEST_MOVE)).any():
            return True
        # Any overlapping rows are proof, so those that a rare level separates can be left out.
        if steps >= _PATIENCE and not (kept := kept & ~receding).any():
            return False
        margins += move
    return False
