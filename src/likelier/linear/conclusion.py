"""The last step of a fit: from the final mode to its covariance, its statistics and its notes."""

from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from likelier.arrays import Array, Sparse
from likelier.data.training import Note, Training
from likelier.errors import DataWarning, SeparationWarning, listing
from likelier.linear.components import group_covariances, smooth_statistics
from likelier.linear.covariance import DenseCovariance, SparseCovariance, covariance_of
from likelier.linear.design_means import measured_means
from likelier.linear.driver import Solved
from likelier.linear.fit import Convergence, Fit, LaplaceApproximation
from likelier.linear.identification import ALIKE
from likelier.linear.least_squares import Refined, refined
from likelier.linear.objective import Objective
from likelier.linear.priors import is_flat
from likelier.linear.problem import Problem
from likelier.linear.scales import WEAK_SCALE
from likelier.linear.squares import ReducedRows
from likelier.linear.statistics import Complexity, fit_statistics
from likelier.linear.unidentified import Unidentified, with_empty_cells_filled
from likelier.linear.variational import nearest_normal
from likelier.optimize.curvature import Hessian, factorise
from likelier.optimize.newton import Status
from likelier.outcomes.outcome import Information

_VAGUE_SCORE = 3.0
"""A score's sd at which a normal posterior would put a count's mean at 90 times its mode."""


def conclude(solved: Solved, training: Training) -> tuple[Fit, list[Note]]:
    problem, found, steps = solved
    rows, coordinates, penalty = problem.rows, problem.coordinates, problem.penalty
    point = found.point
    mode, intercepts, deviance = estimate(solved)
    hessian = curvature = skewed = None
    if not problem.is_matrix_free:
        hessian = posterior_precision(solved, deviance)
        curvature = factorise(hessian)
        mode = replace(mode, covariance=covariance_of(curvature, coordinates))
        if rows.reduced:
            mode, intercepts, deviance = _refined(problem, mode, intercepts, deviance)
        elif _is_skewed(problem, mode, deviance):
            noise = noise_of(problem, deviance)
            mean, nearest = nearest_normal(problem.row_loss, penalty, point, hessian, noise)
            skewed = LaplaceApproximation(problem.coef(mean), covariance_of(nearest, coordinates))
    complexity = Complexity.of(problem, point, curvature, hessian)
    statistics, remarks = fit_statistics(problem, mode.mean, deviance, complexity)
    estimated = np.zeros(mode.mean.shape, bool)
    estimated[problem.outcome.has_terms()] = rows.terms.mask(problem.identified.columns)
    estimated[~problem.outcome.has_terms()] = (
        coordinates.coef(np.ones(coordinates.size))[~problem.outcome.has_terms()] != 0
    )
    if rows.unmixing is not None:
        mode, skewed = _unmixed(mode, rows.unmixing), skewed and _unmixed(skewed, rows.unmixing)
        intercepts = mode.mean[:, 0] - mode.mean @ rows.terms.centre
    if problem.identified.reason == ALIKE:
        estimated &= (occupied := rows.gram.diagonal() > 0)
        fill = partial(with_empty_cells_filled, rows.terms, occupied=occupied)
        mode = replace(mode, mean=fill(mode.mean))
        skewed = skewed and replace(skewed, mean=fill(skewed.mean))
    terms = rows.terms.ready_for_gaps(training, _gram(problem))
    fit = Fit(
        terms,
        problem.outcome.given_dispersion(statistics.dispersion),
        mode,
        intercepts,
        estimated,
        not is_flat(problem.options.prior) or bool(problem.identified.weakly_penalised.any()),
        statistics,
        Convergence(found.status is Status.CONVERGED, max(steps, 1), np.array(found.history)),
        skewed,
        _unidentified(problem, statistics.dispersion),
        design_means=measured_means(rows),
    )
    if curvature and terms.is_penalised:
        noise = statistics.dispersion
        smooths = smooth_statistics(penalty, point, curvature, noise)
        noise = noise if rows.reduced else complexity.noise(problem, deviance)
        fit = replace(
            fit,
            smooths=smooths,
            group_covariances=group_covariances(penalty, terms.random, point, curvature, noise),
        )
    return fit, [*_notes(solved, fit), *map(Note, remarks)]


def _is_skewed(problem: Problem, mode: LaplaceApproximation, deviance: float) -> bool:
    """Whether only a prior keeps some scores finite, as where a curve crosses a run of zeros."""
    if not problem.null.can_separate:
        return False
    if problem.identified.weakly_penalised.any() and not problem.has_groups:
        return True
    terms, penalty, covariance = problem.rows.terms, problem.penalty, mode.covariance
    unbounded = problem.outcome.link_name == "log" and penalty.shrinks and not penalty.lasso.any()
    if not (covariance and (penalty.smooths or unbounded)) or problem.null.scores_have_units:
        return False
    vague = _VAGUE_SCORE**2 / noise_of(problem, deviance)
    # A level's or a curve's value is an average of coefficients, which usually spares the pass.
    columns = np.append(0, terms.named_columns[terms.named_columns > terms.n_numbers])
    if covariance.reported_variances(terms, columns)[:, 1:].max(initial=0) < vague:
        return False
    return problem.rows.designs.reduce(lambda d: float(covariance.of_scores(d).max()), max) > vague


def _unmixed(normal: LaplaceApproximation, unmixing: Sparse) -> LaplaceApproximation:
    def linear(coef: Array) -> Array:
        return (coef.reshape(-1, coef.shape[-1]) @ unmixing.T).reshape(coef.shape)

    covariance = normal.covariance
    if isinstance(covariance, SparseCovariance):
        return LaplaceApproximation(linear(normal.mean), covariance.times(unmixing))
    return LaplaceApproximation(linear(normal.mean), covariance and covariance.mapped(linear))


def estimate(solved: Solved) -> tuple[LaplaceApproximation, Array, float]:
    """The mode, its intercepts at zero, and its deviance."""
    problem, found, _ = solved
    coef = problem.coef(found.point)
    if problem.objective.loss is problem.row_loss and problem.penalty.is_flat:
        half = found.history[-1]
    else:
        half = problem.loss(found.point, Information.NONE).loss
    # A deviance proper is never negative, but twice a negative log density can be.
    half = max(half, 0.0) if problem.outcome.has_residuals else half
    intercepts = coef[:, 0] - coef @ problem.rows.terms.centre
    return LaplaceApproximation(coef), intercepts, 2 * half


def noise_of(problem: Problem, deviance: float) -> float:
    return problem.options.dispersion or max(deviance / problem.rows.target.repeats, 1e-300)


def posterior_precision(solved: Solved, deviance: float) -> Hessian:
    """At dispersion 1. The search's last Hessian serves where it is the one that is wanted."""
    problem, found, _ = solved
    penalty, information = problem.penalty, problem.outcome.reported_information
    hessian, firth = found.last.hessian, problem.objective.loss is not problem.loss
    if penalty.lasso.any():
        floor = 1e-40 * problem.rows.reduced.total_squares(False) if problem.rows.reduced else 0.0
        penalty, hessian = penalty.as_normal(noise_of(problem, max(deviance, floor))), None
    if hessian is None or firth or not problem.loss.canonical:
        hessian = Objective(problem.loss, penalty).evaluate(found.point, information).hessian
    assert hessian is not None
    return hessian


def _refined(
    problem: Problem, mode: LaplaceApproximation, intercepts: Array, deviance: float
) -> tuple[LaplaceApproximation, Array, float]:
    exact = problem.penalty.is_flat and isinstance(mode.covariance, DenseCovariance)
    root = mode.covariance.dense().root[:, 0] if exact and mode.covariance else None
    rough = Refined(mode.mean[0], deviance, intercepts[0])
    better = refined(problem.rows, rough, root, problem.identified.inflation)
    return replace(mode, mean=better.coef[None]), np.array([better.intercept]), better.deviance


def _gram(problem: Problem) -> Array | None:
    rows, count = problem.rows, 1 + problem.rows.terms.n_dense
    if rows.is_sparse or rows.unmixing is not None:
        return None
    if isinstance(rows.reduced, ReducedRows):
        return rows.reduced.root[:, :count].T @ rows.reduced.root[:, :count]
    return rows.gram if rows.reduced else problem.pilot.gram if problem.pilot else None


def _unidentified(problem: Problem, dispersion: float) -> Unidentified | None:
    rows, aliases = problem.rows, problem.identified.aliases
    terms = rows.terms
    if is_flat(problem.options.prior) and len(rows.candidates) < len(terms.columns) - (
        not terms.intercept
    ):
        constant = np.flatnonzero(~terms.mask(rows.candidates)[1 : 1 + terms.n_dense]) + 1
        aliases = aliases | {int(j): (np.empty(0, int), np.empty(0)) for j in constant}
    if not aliases:
        return None
    variance = 1 / problem.null.information if problem.null.scores_have_units else 1.0
    if rows.reduced:
        variance = rows.reduced.total_squares(terms.intercept) / rows.target.weight or 1.0
    dispersion = dispersion if dispersion > 0 else 1.0
    found = Unidentified.of(terms, aliases, WEAK_SCALE**2 * variance / dispersion, dispersion)
    return (
        found
        if rows.unmixing is None
        else replace(found, directions=found.directions @ rows.unmixing.T)
    )


def _notes(solved: Solved, fit: Fit) -> list[Note]:
    (problem, found, _), terms, notes = solved, fit.terms, []
    identified, held = problem.identified, problem.identified.weakly_penalised
    unused = terms.columns[1:][~terms.mask(problem.rows.candidates)[terms.columns[1:]]]
    if len(unused):
        # Under a prior, zero is the right estimate, and unused words are routine.
        text = f"No estimate for {listing(terms.names_of(unused))}: it never varies."
        notes.append(Note(text, DataWarning if is_flat(problem.options.prior) else None))
    if identified.aliases:
        partners = np.concatenate([used for used, _ in identified.aliases.values()])
        among = (
            f"collinear with {listing(terms.names_of(partners))}"
            if partners.size
            else "always zero"
        )
        names = listing(terms.names_of(np.array(list(identified.aliases))))
        text = f"No estimate for {names}, being exactly {among}."
        notes.append(Note(f"{text} Predictions are as they would be without.", DataWarning))
    if held.any():
        names = identified.held_names(terms)
        text = (
            f"No finite maximum-likelihood estimate for {names}: {identified.reason}. "
            "A weak normal prior keeps them finite."
        )
        text += " The terms that are crossed with them share it." * bool(identified.crossed)
        notes.append(Note(text, SeparationWarning))
    if identified.held_parameters:
        text = (
            f"No finite maximum-likelihood estimate for the terms of "
            f"{listing(identified.held_parameters)}. A weak normal prior keeps them finite."
        )
        notes.append(Note(text, SeparationWarning))
    if found.status is not Status.CONVERGED:
        notes.append(Note(f"The fit did not converge: {found.status.value}.", ConvergenceWarning))
    if fit.mode.covariance is None:
        text = "The model is too wide for a Hessian, so there are no standard errors,"
        notes.append(Note(f"{text} posterior or test for collinear terms."))
    elif np.isnan(fit.statistics.dispersion):
        notes.append(
            Note("No rows are left to estimate the noise, so there are no standard errors.")
        )
    return notes
