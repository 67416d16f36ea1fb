"""What each variable does to the mean or the probabilities, on average over some rows."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.cells import Level
from likelier.data.names import find_columns
from likelier.data.pieces import piecewise
from likelier.engine.source import Source
from likelier.errors import DataError, listing, warn
from likelier.estimator.summary import Grid
from likelier.linear.coefficient_table import Inference
from likelier.linear.covariance import Covariance
from likelier.linear.design_changes import Cause, Change, DesignChanges
from likelier.linear.fit import Fit, LaplaceApproximation
from likelier.linear.score_model import finite_scores
from likelier.linear.training_design import outcome_design
from likelier.outcomes.links import LINKS
from likelier.terms.design import Design

_STEP = 1e-4
"""Of the scores' central differences, whose first and second derivatives then keep eight digits."""
_MOST_CELLS = 2**25
"""Effects × coefficients, in the gradient that each block of rows adds to."""


class Response(NamedTuple):
    """What the effects are on."""

    of: Callable[[Array], Array]
    """Turns outputs × rows into values × rows."""
    classes: Sequence[Level] = ()
    """Those of the values, if there are several."""


class _Sums(NamedTuple):
    """Each field has an entry for each effect."""

    weight: Array
    total: Array
    """effects × values"""
    gradient: Array
    """effects × values × outputs × design columns"""


@dataclass(frozen=True, eq=False)
class _Rows:
    """A block, with the response's derivatives in its scores."""

    fit: Fit
    response: Callable[[Array], Array]
    design: Design

    @cached_property
    def eta(self) -> Array:
        return finite_scores(self.design, self.fit.point_estimate)

    def _derivative(self, function: Callable[[Array], Array], eta: Array) -> Array:
        """With a last axis but one for the outputs."""
        steps, link = np.full((len(eta), 1), _STEP), self.fit.outcome.link_name
        if link == "identity":
            steps[0] = np.abs(eta[0]).max() or 1.0
        elif link and LINKS[link].has_units:
            steps = steps * np.vstack([np.abs(eta[0]), np.ones_like(eta[1:])])
        moves = np.eye(len(eta))[:, :, None] * steps
        slopes = [(function(eta + m) - function(eta - m)) / (2 * h) for m, h in zip(moves, steps)]
        return np.stack(slopes, axis=-2)

    def slopes_at(self, eta: Array) -> Array:
        """values × outputs × rows"""
        return self._derivative(self.response, eta)

    @cached_property
    def _slopes(self) -> Array:
        return self.slopes_at(self.eta)

    @cached_property
    def _bends(self) -> Array:
        """values × outputs × outputs × rows"""
        return self._derivative(self.slopes_at, self.eta)

    def _gradient(self, of_design: Array, change: Change, of_change: Array) -> Array:
        total = change.clear(self.design.project(of_design.reshape(-1, len(self.design))))
        change.add_projection(of_change.reshape(-1, len(self.design)), total)
        return total.reshape(*of_design.shape[:2], -1)

    def rate(self, change: Change) -> tuple[float, Array, Array]:
        w, moves = self.design.fit_weight * change.known, change.scores(self.fit.point_estimate)
        slopes, bent = self._slopes * w, np.einsum("vabi,bi->vai", self._bends, moves * w)
        return w.sum(), (slopes * moves).sum(axis=(1, 2)), self._gradient(bent, change, slopes)

    def levels(self, changes: Iterable[Change]) -> Iterator[tuple[float, Array, Array]]:
        """The changes all clear the same columns."""
        coef, rest = self.fit.point_estimate, None
        for change in changes:
            if rest is None:
                rest = finite_scores(self.design, change.clear(coef.copy()))
            w, eta = self.design.fit_weight * change.known, rest + change.scores(coef)
            slopes = self.slopes_at(eta) * w
            yield w.sum(), self.response(eta) @ w, self._gradient(slopes, change, slopes)


def _summarize(fit: Fit, response: Response, causes: list[Cause], block: Block) -> _Sums:
    terms, found = fit.terms, list[tuple[float, Array, Array]]()
    rows = _Rows(fit, response.of, outcome_design(terms, fit.outcome, block))
    numbers = terms.filled(block, terms.with_products(block).numbers)
    with np.errstate(all="ignore"):
        for cause in causes:
            if cause.is_number:
                found += map(rows.rate, cause.changes(block, numbers))
            else:
                (_, total, gradient), *others = rows.levels(cause.changes(block, numbers))
                found += [(w, own - total, slope - gradient) for w, own, slope in others]
    return _Sums(*map(np.array, zip(*found)))


def effect_grid(
    fit: Fit,
    response: Response,
    blocks: Source[Block],
    columns: Sequence[str] | None,
    inference: Inference,
) -> Grid:
    """Errors are by the delta method, and take the rows as given."""
    causes = [cause for cause in DesignChanges(fit.terms).causes() if cause.names]
    if columns is not None:
        sources = tuple(dict.fromkeys(cause.source for cause in causes))
        wanted = find_columns(columns, sources, "the model's terms would have to use")
        causes = [cause for cause in causes if cause.source in wanted]
    names, values = [name for cause in causes for name in cause.names], len(response.classes) or 1
    if not names:
        raise DataError("The model has no number or category whose effect could be measured.")
    if len(names) * values * fit.mode.mean.size > _MOST_CELLS:
        raise DataError(
            f"The model is too wide for all its {len(names):,} marginal effects at once. Choose "
            "some with columns=."
        )
    scratch = values * fit.outcome.outputs**2
    sums = blocks.reduce(partial(piecewise, partial(_summarize, fit, response, causes), scratch))
    with np.errstate(invalid="ignore"):
        estimate = (sums.total / sums.weight[:, None]).T.ravel()
        gradient = (sums.gradient / sums.weight[:, None, None, None]).swapaxes(0, 1)
    errors = _errors(fit, inference.robust, gradient.reshape(len(estimate), -1))
    labels: dict[str, list] = {"term": names}
    if response.classes:
        labels = {"class": [c for c in response.classes for _ in names], "term": names * values}
    if (lost := np.isnan(estimate.reshape(values, -1).sum(axis=0))).any():
        warn(
            f"No effect could be found for {listing(itertools.compress(names, lost))}: no row has "
            "its cells, or some row would be left with no valid mean."
        )
    return Grid(labels | inference.figures(estimate, errors), len(labels))


def _errors(fit: Fit, robust: Covariance | None, gradient: Array) -> Array:
    dispersion = max(fit.statistics.dispersion, 1e-300)
    scaled = robust.dense().mapped(lambda root: root / dispersion**0.5) if robust else None
    normal = LaplaceApproximation(fit.mode.mean, scaled or fit.mode.covariance)
    if (covariance := normal.for_new_rows(fit.terms, fit.unidentified).covariance) is None:
        return np.full(len(gradient), np.nan)
    return np.sqrt(covariance.variances_of(gradient) * dispersion)
