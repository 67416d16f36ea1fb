"""A test of each term of a model, by what is lost without it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy import special

from likelier.arrays import Array, Index
from likelier.errors import DataError, warn
from likelier.estimator.summary import Grid
from likelier.linear.conclusion import estimate
from likelier.linear.covariance import Covariance, DenseCovariance
from likelier.linear.driver import solve
from likelier.linear.fit import Fit
from likelier.linear.objective import Objective
from likelier.linear.penalty import Penalty
from likelier.linear.problem import FitOptions, prepare
from likelier.linear.squares import ReducedRows
from likelier.linear.statistics import Complexity, fit_statistics
from likelier.linear.training_design import TrainingDesign
from likelier.optimize.curvature import MOST_DENSE
from likelier.optimize.newton import Status, newton
from likelier.terms.term import Term
from likelier.terms.terms import Terms

_NEAR_ENOUGH = 1e-9
"""How far above its infimum the loss of separated rows may stop."""
_ROUNDING = 1e-24
"""A sum of squares below this share of the target's is rounding."""
_SINGULAR = 1e-10
"""An eigenvalue of a correlation matrix below this stands for no degree of freedom."""


class TermTest(NamedTuple):
    term: str
    df: float
    chi_square: float
    """In units of the dispersion."""


def droppable(terms: Terms) -> Iterator[tuple[str, list[Term]]]:
    """As in R, the terms that no interaction contains. The flag of a column's gaps goes with the
    last term that reads the column."""
    flags = [term for term in terms.members if term.pieces[0].is_flag]
    members = [term for term in terms.members if not term.pieces[0].is_flag]
    if not terms.formula:
        flag_of = {flag.sources: [flag] for flag in flags}
        yield from ((term.name, [term, *flag_of.get(term.sources, [])]) for term in members)
        return
    variables = list(map(set, terms.formula.terms))
    for term, own in zip(members, variables):
        if not any(own < other for other in variables):
            alone = set(term.sources).difference(
                *(other.sources for other in members if other is not term),
                *(other.sources for other in terms.mean.smooths),
                *(other.sources for other in terms.mean.random),
            )
            yield term.name, [term, *(flag for flag in flags if flag.sources[0] in alone)]


def _without(terms: Terms, dropped: list[Term]) -> Terms:
    """The same design, of which fewer columns are estimated."""
    mean = replace(terms.mean, terms=tuple(t for t in terms.members if t not in dropped))
    plan = replace(terms.plan, predictors=(mean, *terms.plan.predictors[1:]))
    named = terms.mask(np.concatenate([predictor.columns for predictor in plan.predictors]))
    named_columns = terms.named_columns[named[terms.named_columns]]
    return terms.changed(
        plan=plan, columns=mean.columns, named_columns=named_columns, is_plain=False
    )


class _Best(NamedTuple):
    deviance: float
    """Or minus twice the log-likelihood, where the family's shape is estimated afresh."""
    rank: int
    rows: TrainingDesign


def _best(fit: Fit, rows: TrainingDesign, options: FitOptions, without: str = "") -> _Best:
    problem, found, _ = solved = solve(rows, fit.outcome, options)
    (mode, _, deviance), rank = estimate(solved), problem.coordinates.size
    if found.status is not Status.CONVERGED:
        warn(f"The fit {without}did not converge, so its test is unreliable.")
    if problem.penalty.shrinks and not problem.is_matrix_free and not problem.rows.reduced:
        # Separated rows have no best coefficients, but their deviance has a limit.
        free = Objective(problem.loss, Penalty(*np.zeros((2, rank))))
        limit = newton(free, found.point, tolerance=lambda _: _NEAR_ENOUGH, max_iter=100)
        deviance, mode = 2 * limit.history[-1], replace(mode, mean=problem.coef(limit.point))
    if problem.identified.crossed:
        rank = prepare(rows, fit.outcome, options)[0].coordinates.size
    if fit.outcome.shape:
        statistics = fit_statistics(problem, mode.mean, deviance, Complexity(rank, rank))[0]
        deviance = -2 * statistics.log_likelihood * fit.statistics.dispersion
    return _Best(deviance, rank, problem.rows)


def likelihood_ratios(fit: Fit, rows: TrainingDesign, options: FitOptions) -> Iterator[TermTest]:
    whole = _best(fit, rows, options)
    if isinstance(whole.rows.reduced, ReducedRows):
        rows = whole.rows
    # In a perfect fit the dispersion is rounding, and so is what a useless term seems to add.
    reduced = whole.rows.reduced
    rounding = _ROUNDING * reduced.total_squares(False) if reduced else 0.0
    for name, dropped in droppable(fit.terms):
        fewer = replace(rows, terms=_without(rows.terms, dropped))
        if fewer.terms.intercept or fewer.terms.members:
            part = _best(fit, fewer, options, f"without {name!r} ")
            lost = part.deviance - whole.deviance
            lost = lost / max(fit.statistics.dispersion, 1e-300) if lost > rounding else 0.0
            yield TermTest(name, whole.rank - part.rank, lost)


def wald_tests(fit: Fit, robust: Covariance | None) -> Iterator[TermTest]:
    covariance, outputs = robust or fit.mode.covariance, np.flatnonzero(fit.outcome.has_terms())
    if covariance is None:
        raise DataError("These tests need a covariance, for which the model is too wide.")
    for name, dropped in droppable(fit.terms):
        columns = np.concatenate([term.columns for term in dropped])
        places = (outputs[:, None] * fit.terms.width + columns).ravel()
        places = places[fit.estimated.ravel()[places]]
        if len(places) > MOST_DENSE:
            yield TermTest(name, len(places), np.nan)
            continue
        block = _block(covariance, places) * (1.0 if robust else fit.statistics.dispersion)
        sd = np.sqrt(np.maximum(block.diagonal(), 1e-300))
        spread, axes = scipy.linalg.eigh(block / np.outer(sd, sd))
        kept = spread > _SINGULAR
        along = (fit.mode.mean.ravel()[places] / sd @ axes)[kept]
        yield TermTest(name, int(kept.sum()), float(along**2 @ (1 / spread[kept])))
    for smooth in fit.smooths:
        yield TermTest(smooth.name, smooth.df, smooth.statistic)


def _block(covariance: Covariance, places: Index) -> Array:
    """Of some coefficients, by their places among those of every output."""
    if isinstance(covariance, DenseCovariance):
        return covariance.matrix(lambda root: root.reshape(len(root), -1)[:, places])
    local, loading, root = covariance.factors.rows(places)
    return (local @ local.T).toarray() + (shared := loading @ root.T) @ shared.T


def p_values(chi_square: Array, df: Array, df_residual: float) -> Array:
    """By the F distribution where the dispersion was estimated, and otherwise by chi-square."""
    if df_residual == np.inf:
        return special.chdtrc(df, chi_square)
    return special.fdtrc(df, df_residual, chi_square / df)


def term_grid(tests: list[TermTest], df_residual: float) -> Grid:
    df = np.array([test.df for test in tests])
    counted = np.where(df > 0, df, np.nan)
    chi_square = np.where(df > 0, [test.chi_square for test in tests], np.nan)
    statistic = chi_square if df_residual == np.inf else chi_square / counted
    columns = {"term": [test.term for test in tests], "df": df, "statistic": statistic}
    return Grid(columns | {"p_value": p_values(chi_square, counted, df_residual)})
