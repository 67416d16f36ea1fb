"""Where nearly every row is fitted perfectly, the hardest rows and a sample stand for the table."""

import math
from dataclasses import replace

import numpy as np

from likelier.arrays import Array
from likelier.engine.local import LocalSource
from likelier.linear.objective import RowLoss
from likelier.outcomes.outcome import Information
from likelier.terms.design import Design

_LEAST_ROWS, _ROWS_A_COEFFICIENT = 2_000, 10
_SAVING = 5
"""A table must have this many times the sample's rows, since about as many hard ones join it."""
_EASY_LOSS = 0.02
"""All the easy rows together may lose one unit of log-likelihood, and this much a coefficient."""


def thinned(loss: RowLoss, point: Array, dispersion: float) -> RowLoss | None:
    """An estimate of `loss` near `point`, or `None` if the table is short or its hard rows many."""
    designs, coef = loss.designs, loss.coordinates.coef(point)
    size = max(_LEAST_ROWS, _ROWS_A_COEFFICIENT * len(point), 4 * math.isqrt(designs.n_rows))
    if designs.n_rows <= _SAVING * size:
        return None
    count = designs.reduce(len)
    if (sample := designs.subsample(size, counted=count, saving=_SAVING)) is None:
        return None

    def losses(design: Design) -> Array:
        return np.abs(design.weighted(loss.derivatives(design, coef, Information.NONE).loss))

    each, scale = losses(sample), count / len(sample)
    limit = np.quantile(each, 1 - size / count)
    easy = np.flatnonzero(each <= limit)
    if not (len(easy) and scale * each[easy].sum() < (1 + _EASY_LOSS * len(point)) * dispersion):
        return None
    hard = designs.reduce(lambda d: [_times(1, d.take(np.flatnonzero(losses(d) > limit)))])
    return replace(
        loss, designs=LocalSource.of(Design.join([*hard, _times(scale, sample.take(easy))]))
    )


def _times(factor: float, design: Design) -> Design:
    return replace(design, roles={**design.roles, "fit_weight": factor * design.fit_weight})
