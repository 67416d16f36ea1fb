"""The one result of a linear fit, which summaries, predictions and the model file all read."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.data.pieces import by_pieces
from likelier.linear.components import SmoothStatistics
from likelier.linear.covariance import Covariance
from likelier.linear.unidentified import Unidentified
from likelier.linear.unknowns import UnknownCells, Unknowns, UnsureDesign
from likelier.outcomes.outcome import Outcome
from likelier.outcomes.target import Noise
from likelier.terms.design import Design
from likelier.terms.terms import Terms


@dataclass(frozen=True, eq=False)
class LaplaceApproximation:
    """A normal distribution of the coefficients, whose covariance the dispersion multiplies."""

    mean: Array
    """outputs × design columns"""
    covariance: Covariance | None = None

    def for_new_rows(self, terms: Terms, unidentified: Unidentified | None = None) -> Self:
        """With coefficients for unknown levels, and for directions that the rows left open."""
        mean, covariance = self.mean, self.covariance
        if unidentified:
            mean, covariance = unidentified.settle(mean, covariance)
        covariance = covariance and covariance.with_averages(terms)
        return replace(self, mean=terms.with_averages(mean), covariance=covariance)


@dataclass(frozen=True)
class FitStatistics:
    rows: float
    """Counted by `sample_weight`."""
    deviance: float
    dispersion: float
    df_residual: float
    df: float
    """Of Student's t where the dispersion was estimated, and otherwise infinite."""
    log_likelihood: float
    n_parameters: float
    marginal: float = math.nan
    """The log evidence, with a flat prior of density 1 on each intercept."""
    r_squared: float | None = None
    noise: Noise | None = None
    """`None` where predictions take the dispersion as it is."""
    misfits: tuple[str, ...] = ()
    """How the training rows plainly contradict the family."""

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.rows) * self.n_parameters - 2 * self.log_likelihood

    @property
    def log_evidence(self) -> float:
        """Some model files have none, and -BIC / 2 stands in."""
        return -self.bic / 2 if math.isnan(self.marginal) else self.marginal


class Convergence(NamedTuple):
    converged: bool
    steps: int
    history: Array
    """The objective after each step of the last search."""


@dataclass(frozen=True, eq=False)
class Fit:
    terms: Terms
    outcome: Outcome
    mode: LaplaceApproximation
    intercepts: Array
    """At zero. These may have digits that moving the mode's from the centre would cancel."""
    estimated: Mask
    """outputs × design columns. Other coefficients are zero."""
    has_prior: bool
    statistics: FitStatistics
    convergence: Convergence
    skewed: LaplaceApproximation | None = None
    """Where separation skews the posterior, the normal that is nearest to it."""
    unidentified: Unidentified | None = None
    smooths: tuple[SmoothStatistics, ...] = ()
    group_covariances: tuple[Array, ...] = ()
    """Of the effects of each of the terms' `random`."""
    gap_scales: Mapping[str, float] | None = field(default_factory=dict)
    """See `UnknownCells.scales`. `None` for a fit that takes its filled cells as known."""
    design_means: Array | None = None
    """Of each design column over the training rows, where the terms' own means do not give it."""

    @cached_property
    def unknown_cells(self) -> UnknownCells | None:
        if self.gap_scales is None:
            return None
        # Where the open directions are known, they already widen the rows that meet them.
        empty = (
            self.terms.mask(self.terms.columns) & ~self.estimated[0] & (self.unidentified is None)
        )
        covariances = dict(zip(self.terms.random, self.group_covariances))
        return UnknownCells(
            self.terms, self.outcome, self.point_estimate, empty, covariances, self.gap_scales
        )

    def unknowns(self, design: Design, *, new_levels: bool) -> Unknowns | None:
        """What empty cells, and perhaps new levels, leave open of these rows' scores."""
        if isinstance(design, UnsureDesign) and (cells := self.unknown_cells):
            return cells.of(design, new_levels=new_levels)
        return None

    def by_pieces(
        self, function: Callable[[Design], Array], design: Design, width: int = 0
    ) -> Array:
        """With room for the rows' `unknowns`, beside `width` cells a row."""
        if isinstance(design, UnsureDesign) and self.unknown_cells:
            width += self.unknown_cells.scratch
        return by_pieces(function, width, design) if width else function(design)

    @property
    def posterior(self) -> LaplaceApproximation:
        return self.skewed or self.mode

    @cached_property
    def point_estimate(self) -> Array:
        """The coefficients that score new rows."""
        mode = LaplaceApproximation(self.mode.mean)
        return mode.for_new_rows(self.terms, self.unidentified).mean

    @cached_property
    def predictive(self) -> LaplaceApproximation:
        return self.posterior.for_new_rows(self.terms, self.unidentified)

    def coefficients(self, columns: Index | None = None) -> Array:
        """outputs × (intercept, and then the terms in the user's order), or another predictor's."""
        shown = self.terms.reported(self.mode.mean, columns)
        shown[:, 0] = self.intercepts
        return shown

    def standard_errors(
        self, robust: Covariance | None = None, columns: Index | None = None
    ) -> Array:
        """Shaped as `coefficients` is, with NaN for one that was not estimated."""
        terms, covariance = self.terms, robust or self.mode.covariance
        columns = terms.columns if columns is None else columns
        if covariance is None:
            return np.full((len(self.mode.mean), len(columns)), np.nan)
        dispersion = 1.0 if robust else self.statistics.dispersion
        errors = np.sqrt(covariance.reported_variances(terms, columns) * dispersion)
        errors[:, 1:][~self.estimated[:, columns[1:]]] = np.nan
        return errors
