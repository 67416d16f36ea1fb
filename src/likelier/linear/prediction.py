"""From a fit and new rows to what is believed of their scores, and to their distribution."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.remarks import Remarks
from likelier.distributions.base import Distribution
from likelier.errors import DataError
from likelier.inputs import ColumnLike, TableLike
from likelier.linear.fit import Fit
from likelier.linear.training_design import outcome_design
from likelier.outcomes.belief import ScoreBelief
from likelier.terms.design import Design

_CELLS_WORTH_COPYING = 2**20

Given = TypeVar("Given")


class NewRows(NamedTuple):
    X: TableLike
    roles: Mapping[str, ColumnLike]


def _dispersion(fit: Fit) -> float:
    return max(fit.statistics.dispersion, 1e-300)


def describe(fit: Fit, design: Design, eta: Array, plug_in: bool) -> Array:
    """Rows × figures: the dispersion, the first score with any gaps filled, and then the scores'
    means, own variances and shared covariance."""
    shift, own = np.zeros((2, *eta.shape))
    if unknowns := fit.unknowns(design, new_levels=not plug_in):
        shift = np.where(fit.outcome.allows(eta + unknowns.shift), unknowns.shift, 0.0)
        own = np.maximum(unknowns.variances, 0)
    with np.errstate(divide="ignore"):
        figures = [_dispersion(fit) / design.fit_weight, eta[0], eta + shift, own]
    if not plug_in:
        assert fit.predictive.covariance
        shared = fit.predictive.covariance.of_scores(design) * _dispersion(fit)
        figures.append(shared.reshape(len(design), -1).T)
    return np.vstack(figures).T


def distribution_from(
    fit: Fit, plug_in: bool, rows: NewRows | None, described: Array
) -> Distribution:
    outcome, noise, m = fit.outcome, fit.statistics.noise, fit.outcome.outputs
    figures = np.ascontiguousarray(described.T)
    (dispersion, filled), eta, own, shared = np.split(figures, [2, 2 + m, 2 + 2 * m])
    if plug_in:
        dispersion = dispersion * (noise.factor if noise and outcome.has_dispersion else 1.0)
        if not own.any():
            return outcome.distribution(eta, dispersion)
        belief = ScoreBelief(eta, np.zeros((m, *eta.shape)), own, dispersion, np.inf, None)
        return outcome.predictive(belief, None)
    shared, diagonal = shared.reshape(m, m, -1), np.arange(m)
    shared[diagonal, diagonal] = np.maximum(shared[diagonal, diagonal], 0)
    draws = None if rows is None else SharedScores(fit, rows, filled)
    belief = ScoreBelief(eta, shared, own, dispersion, fit.statistics.df, draws)
    return outcome.predictive(belief, noise)


@dataclass(frozen=True, eq=False)
class SharedScores:
    """Draws of the rows' scores. It reads the table again, whose design may be too big to keep."""

    fit: Fit
    rows: NewRows
    first_scores: Array | None = None
    """As they were predicted, which shows whether the table has changed since."""

    def __call__(self, rng: np.random.Generator, count: int) -> Array:
        """Outputs × draws × rows, about a mean of zero."""
        return self._scores(rng, count)[:, 1:]

    def drawn(self, rng: np.random.Generator, count: int) -> Array:
        """Outputs × draws × rows, about the posterior's mean."""
        scores = self._scores(rng, count)
        return scores[:, :1] + scores[:, 1:]

    def _scores(self, rng: np.random.Generator, count: int) -> Array:
        """The mean scores come first, and then the errors."""
        fit, covariance, before = self.fit, self.fit.predictive.covariance, self.first_scores
        assert covariance
        errors = covariance.draw(rng, count) * _dispersion(fit) ** 0.5
        blocks = fit.terms.schema.blocks(self.rows.X, "The model", self.rows.roles, Remarks())
        scores = np.asarray(blocks.gather(partial(_with_errors, fit, errors))).T
        scores = scores.reshape(1 + count, fit.outcome.outputs, -1).transpose(1, 0, 2)
        if before is not None and not _same(scores[0, 0], before):
            raise DataError(
                "The table has changed since `predict_dist` was called, and `sample` needs its "
                "rows. Call `predict_dist` again."
            )
        return scores


def _same(now: Array, before: Array) -> bool:
    return now.shape == before.shape and np.allclose(now, before, 0, 1e-6 * np.abs(before).max())


def _with_errors(fit: Fit, errors: Array, block: Block) -> Array:
    design = outcome_design(fit.terms, fit.outcome, block)
    mean = design.offset_scores(fit.predictive.mean)
    return np.vstack([mean, design.scores(errors.reshape(-1, design.width))]).T


def snapshot(value: Given) -> Given:
    """Users often change a table before they draw from it, so it is copied if that is cheap."""
    small = isinstance(value, np.ndarray) and value.size <= _CELLS_WORTH_COPYING
    return copy.copy(value) if small or isinstance(value, dict) or hasattr(value, "iloc") else value
