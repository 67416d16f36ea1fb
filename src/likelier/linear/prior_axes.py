"""A prior, compiled: axes along which its coefficients are independent, and a penalty on those."""

from dataclasses import replace

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.linear.coordinates import Coordinates
from likelier.linear.penalty import Penalty
from likelier.linear.priors import Prior, ScalePrior
from likelier.linear.training_design import TrainingDesign
from likelier.linear.variance_blocks import PenaltyBlock
from likelier.outcomes.outcome import Outcome


def compile_prior(
    prior: Prior,
    rows: TrainingDesign,
    outcome: Outcome,
    columns: Index,
    weakly_penalised: Mask,
    *,
    information: float,
    dispersion: float,
) -> tuple[Coordinates, Penalty]:
    """`information` is one row's about its score, which gives the default priors their units."""
    coordinates = _coordinates(outcome, rows.terms.width, columns)
    columns = coordinates.columns
    ridge, lasso, shrunk = np.zeros(len(columns)), np.zeros(len(columns)), columns > 0
    if isinstance(prior, ScalePrior):
        unit = shrunk * (rows.scales.unit[columns] if prior.standardize else 1.0)
        ridge = (unit / prior.normal_scale) ** 2 * dispersion
        lasso = unit / prior.laplace_scale * dispersion
    elif weakly_penalised.any():
        ridge = (rows.weak_ridge * weakly_penalised)[columns] * information
    elif prior != "evidence" or not shrunk.any():
        return coordinates, Penalty.none(coordinates.size)
    coordinates = _classes_alike(coordinates, outcome.class_contrasts(), lasso > 0)
    blocks: tuple[PenaltyBlock, ...] = ()
    if prior == "evidence":
        unit = coordinates.flat(shrunk * rows.scales.unit[columns] ** 2)
        blocks = (
            PenaltyBlock(
                np.flatnonzero(unit)[:, None],
                unit[None, unit > 0],
                np.array([information]),
                information,
            ),
        )
    redundant = coordinates.grid[0] > coordinates.outputs
    return coordinates, Penalty(coordinates.flat(ridge), coordinates.flat(lasso), blocks, redundant)


def _coordinates(outcome: Outcome, width: int, columns: Index) -> Coordinates:
    has_terms = outcome.has_terms()
    if has_terms.all():
        return Coordinates(len(has_terms), width, columns)
    every = np.append(0, columns[columns > 0])
    free = np.where(has_terms[:, None], np.isin(every, columns), every == 0)
    return Coordinates(len(has_terms), width, every, free=free)


def _classes_alike(coordinates: Coordinates, contrasts: Array | None, sparse: Mask) -> Coordinates:
    """Give each class the same independent prior, so that it does not matter which is the baseline.

    A normal prior needs only a rotation. An L1 penalty needs a coefficient for every class.
    """
    if contrasts is None:
        return coordinates
    if not sparse.any():
        return replace(
            coordinates, contrasts=np.asarray(np.linalg.cholesky(contrasts @ contrasts.T), float)
        )
    free = sparse | (np.arange(contrasts.shape[1]) > 0)[:, None]
    return replace(coordinates, contrasts=contrasts, free=free)
