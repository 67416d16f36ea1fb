"""Covariances that hold whatever the true variance is (MacKinnon and White, 1985)."""

import numpy as np

from likelier.arrays import Array
from likelier.engine.source import Source
from likelier.errors import DataError
from likelier.linear.coordinates import Coordinates
from likelier.linear.covariance import Covariance, DenseCovariance, pair_matrices
from likelier.optimize.arrowhead import in_full
from likelier.outcomes.outcome import Information, Outcome, output_pairs
from likelier.terms.design import Design


def sandwich(
    designs: Source[Design],
    outcome: Outcome,
    coef: Array,
    bread: Covariance,
    *,
    jackknife: bool,
    prior_dispersion: float = 0.0,
) -> Covariance:
    """HC0, or with `jackknife` HC3. `bread` is the inverse information at dispersion 1.

    With a `prior_dispersion`, the penalised coefficients also vary as their prior says. The prior's
    precision is the bread's inverse, less the rows' information.
    """
    bread = bread.dense()
    (outputs, width), (left, right) = coef.shape, output_pairs(len(coef))

    def meat(design: Design) -> Array:
        with np.errstate(all="ignore"):
            eta = design.offset_scores(coef)
            _, first, second = outcome.derivatives(design.target, eta, Information.EXPECTED)
        # A repeated row is several observations; a precise one is a single, stronger one.
        strength = design.fit_weight / design.weight
        first = first * strength
        if jackknife:
            leverage = pair_matrices(second * strength, outputs) @ bread.of_scores(design)
            rest = np.eye(outputs) - leverage
            if (alone := np.linalg.det(rest) < 1e-10).any():
                row = design.where(int(alone.argmax()))
                raise DataError(f"HC3 is not defined: {row} alone settles a coefficient. Use HC0.")
            first = np.asarray(np.linalg.solve(rest, first.T[..., None])[..., 0].T, float)
        squares = first[left] * first[right] - prior_dispersion * second * strength
        return design.grams(squares * design.weight)

    whole = Coordinates(outputs, width, np.arange(width)).hessian(designs.reduce(meat))
    root = bread.root.reshape(len(bread.root), -1)
    spread, axes = np.linalg.eigh(root @ in_full(whole) @ root.T)
    return DenseCovariance(
        np.tensordot(axes * np.sqrt(np.maximum(spread + prior_dispersion, 0)), bread.root, (0, 0))
    )
