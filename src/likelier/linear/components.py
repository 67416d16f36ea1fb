"""What a fit says of each smooth and each random effect."""

from typing import NamedTuple

import numpy as np

from likelier.arrays import Array
from likelier.linear.penalty import Penalty
from likelier.linear.variance_blocks import CovarianceBlock, PenaltyBlock
from likelier.optimize.curvature import MOST_DENSE, Curvature
from likelier.terms.term import RandomTerm

_NO_FREEDOM = 1e-6
"""Degrees of freedom so few that the search was on its way to a variance of zero."""


class SmoothStatistics(NamedTuple):
    name: str
    edf: float
    """Effective degrees of freedom: 1 for a straight line."""
    statistic: float
    """Wald's chi-square for the whole smooth being zero, on `df` degrees of freedom."""
    df: float


def smooth_statistics(
    penalty: Penalty, point: Array, curvature: Curvature, dispersion: float
) -> tuple[SmoothStatistics, ...]:
    """The test's degrees of freedom allow for the smoothness having been chosen (Wood, 2013)."""
    found = []
    for name, places in penalty.smooths.items():
        ridge, own = penalty.diagonal[places], point[places]
        if len(places) > MOST_DENSE:
            edf = len(places) - float(ridge @ curvature.inverse_blocks(places[:, None]).ravel())
            found.append(SmoothStatistics(name, edf, np.nan, np.nan))
            continue
        covariance = curvature.inverse_blocks(places[None])[0]
        shrinkage, sd = covariance * ridge, np.sqrt(covariance.diagonal())
        wald = own / sd @ np.linalg.lstsq(covariance / np.outer(sd, sd), own / sd)[0]
        wald /= dispersion or np.nan
        # With no degrees of freedom, any trace of a curve would look significant.
        df = max(len(places) - float(np.vdot(shrinkage, shrinkage.T)), 1.0)
        edf = max(len(places) - float(shrinkage.trace()), 0.0)
        found.append(SmoothStatistics(name, edf, float(wald), df))
    return tuple(found)


def group_covariances(
    penalty: Penalty, terms: list[RandomTerm], point: Array, curvature: Curvature, dispersion: float
) -> tuple[Array, ...]:
    """Of each random term's effects, in their own units."""
    blocks, found = {block.owner: block for block in penalty.blocks}, []
    for block in map(blocks.__getitem__, terms):
        if isinstance(block, CovarianceBlock):
            found.append(block.mixing @ block.covariance @ block.mixing.T * dispersion)
        elif isinstance(block, PenaltyBlock):
            used = (1 - block.diagonal * curvature.inverse_blocks(block.indices).ravel()).sum()
            variance = dispersion / block.strengths[0] * (used > _NO_FREEDOM)
            if block.is_weakest:
                # The rows have next to no noise, so the effects are known.
                variance = np.square(point[block.indices]).sum() / max(used, 1)
            found.append(np.array([[variance]]))
    return tuple(found)
