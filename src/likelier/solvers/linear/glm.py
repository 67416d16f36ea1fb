"""The fit of any likelihood with a linear score, under any prior."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from likelier.arrays import Array, Mask
from likelier.distributions.families import NegativeBinomial
from likelier.distributions.likelihoods import Curvature, FamilyLikelihood, Likelihood
from likelier.errors import DataError
from likelier.solvers.linear import rank
from likelier.solvers.linear.conditioning import is_sound, reconditioned
from likelier.solvers.linear.estimate import (
    MAX_HESSIAN,
    Curved,
    Estimate,
    Findings,
    PriorSettings,
    Request,
    conclude,
    widen,
)
from likelier.solvers.linear.firth import Firth
from likelier.solvers.linear.hessian_free import hessian_free
from likelier.solvers.linear.least_squares import identify
from likelier.solvers.linear.penalty import Penalised, Penalty
from likelier.solvers.linear.problem import Problem
from likelier.solvers.linear.separation import (
    moves_a_row_far,
    rules_out_separation,
    separated_terms,
)
from likelier.solvers.linear.shape import best_shape
from likelier.solvers.linear.survey import Start, Survey, shared_out
from likelier.solvers.linear.task import TOO_FEW_ROWS, Task, has_too_few_rows, refuse_without_prior
from likelier.solvers.linear.variational import nearest_normal
from likelier.solvers.newton import Outcome, Solution, newton, settled
from likelier.solvers.triangles import invert

SEPARATION = "the likelihood keeps rising as they grow (separation)"
UNDECIDED = "the data may be separated, which a fit this wide cannot settle"


class Baseline(NamedTuple):
    """The model with an intercept alone, which gives a fit its start and its units."""

    scores: Array
    size: float
    """The loss, a unit of weight, of a miss as large as the outcome itself."""
    information: float
    """What one row says of its score, where scores or the noise have units; otherwise 1."""
    can_separate: bool
    scores_have_units: bool = False


class Fitter:
    """Finds the mode; on the way it drops redundant terms, holds separated ones, tunes priors."""

    def __init__(
        self, task: Task, likelihood: Likelihood, baseline: Baseline, request: Request
    ) -> None:
        self.findings, self.likelihood = Findings(), likelihood
        self._task = shared_out(task, likelihood.outputs)
        self._baseline, self._request = baseline, request
        self._active, self._held = task.candidates, np.zeros_like(task.candidates)
        self._wide = likelihood.outputs * task.candidates.sum() > MAX_HESSIAN
        self._conditioned: Problem | None = None
        self._hessian_cost = 0.0
        self._dispersion = request.dispersion or 1.0

    def fit(self) -> Estimate:
        task, request = self._task, self._request
        survey = self._plan_wide() if self._wide else self._survey()
        shrunk = np.arange(len(self._active))[self._active] > 0
        settings = PriorSettings(
            request, lambda: task.scales.unit[self._active], shrunk, task.target.repeats
        )
        coef = self._start()
        noise = 1.0 if request.dispersion else math.sqrt(self._noise(coef))
        penalty = self._with_weak_prior(settings.first(noise, self._baseline.information))
        start = Start(coef)
        # Where scores have units, a sample's fit may leave some other row with no valid mean.
        fragile = self._conditioned or self._baseline.scores_have_units
        if survey and not fragile and request.prior != "jeffreys":
            start = survey.warm_start(self._plain, coef, penalty, noise)
        for _ in range(request.max_iter):
            objective, found = self._search(start, penalty)
            self.findings.record(found)
            coef = objective.coef_of(found.point)
            if found.outcome is Outcome.SEPARATED:
                penalty, coef = self._with_weak_prior(penalty), self._start()
                # Columns that were mixed to suit the rows alone may not suit the prior.
                if self._conditioned:
                    self._conditioned = reconditioned(self._plain, coef, penalty.ridge)
            elif better := settings.revised(self._plain, penalty, coef):
                penalty = better
            elif not (self._recondition(coef, penalty, found) or self._retune(coef, found)):
                break
            start = Start(coef)
        else:
            self.findings.outcome = Outcome.OUT_OF_PASSES
        return self._conclude(objective, found)

    @property
    def _plain(self) -> Problem:
        terms = self._task.terms
        return Problem(
            self._task.designs, self.likelihood, terms.width, terms.columns[self._active]
        )

    @property
    def _problem(self) -> Problem:
        conditioned = self._conditioned
        return (
            self._plain if conditioned is None else replace(conditioned, likelihood=self.likelihood)
        )

    def _plan_wide(self) -> Survey | None:
        if self._request.prior in ("jeffreys", "evidence"):
            raise DataError(
                f"prior={self._request.prior!r} needs a Hessian, which is formed only up to "
                f"{MAX_HESSIAN:,} coefficients. Use a NormalPrior or a LaplacePrior."
            )
        if self._request.is_flat and has_too_few_rows(self._task.target, self._active):
            self._hold(self._active, TOO_FEW_ROWS)
        return None

    def _survey(self) -> Survey:
        task, request = self._task, self._request
        survey = Survey.of(task, self.likelihood.outputs, find_geometry=request.is_flat)
        dense, self._hessian_cost = 1 + task.terms.n_dense, survey.hessian_cost
        self.findings.gram = survey.gram[:dense, :dense]
        if geometry := survey.geometry:
            self._active, self._held = identify(
                geometry, task.terms, task.target, self._active, request, self.findings
            )
            if geometry.inflation > rank.GRAM_INFLATION and not self._held.any():
                self._conditioned = self._plain.conditioned(invert(geometry.root[:, geometry.kept]))
        return survey

    def _start(self) -> Array:
        coef = np.zeros((self.likelihood.outputs, self._active.sum()))
        if self._active[0]:
            coef[:, 0] = self._baseline.scores
        elif self._baseline.scores_have_units and not self._wide:
            # With no intercept, zero may be outside the model: come as near the baseline as can be.
            columns = self._plain.columns
            root = rank.qr_root(self._task.designs, columns, target=lambda d: np.ones(len(d)))
            coef[:] = np.linalg.lstsq(root[:, :-1], root[:, -1])[0] * self._baseline.scores
        return coef

    def _noise(self, coef: Array) -> float:
        deviance = 2 * self._plain.evaluate(coef, Curvature.NONE).loss
        return max(deviance / self._task.target.repeats, 1e-30 * self._baseline.size, 1e-300)

    def _with_weak_prior(self, penalty: Penalty) -> Penalty:
        if not self._held.any():
            return penalty
        ridge = self._task.weak_ridge * self._held * self._baseline.information
        return Penalty(ridge[self._active], penalty.lasso)

    def _hold(self, involved: Mask, why: str) -> None:
        self._held, self.findings.why_held = self._held | involved, why
        self._held[0] = False
        if self._request.prior is None:
            raise refuse_without_prior(self._task.terms, self._held, why)

    def _tolerance(self, loss: float) -> float:
        floor = 1e-8 * self._baseline.size * self._task.target.weight
        # On a small table a further step costs next to nothing. A wide fit only estimates its gain.
        margin = 100 if self._wide else 1 if self._hessian_cost else 0.01
        return margin * self._request.tol * (2 * abs(loss) + floor)

    def _search(self, start: Start, penalty: Penalty) -> tuple[Penalised, Solution]:
        problem, request, coef = self._problem, self._request, start.coef
        if self._wide:
            return self._search_wide(coef, penalty)
        if request.prior == "jeffreys":
            objective = Penalised(
                Firth(problem, self._dispersion, self._baseline.scores_have_units), penalty
            )
            return objective, newton(
                objective,
                objective.point_of(coef),
                tolerance=lambda loss: 1e-4 * self._tolerance(abs(loss) + self._dispersion),
                max_iter=5 * request.max_iter,
                hessian_cost=30,
            )
        objective = Penalised(problem, penalty)
        watchful = request.is_flat and self._baseline.can_separate
        search = partial(
            newton,
            objective,
            tolerance=self._tolerance,
            max_iter=request.max_iter,
            hessian_cost=self._hessian_cost,
            watch=partial(self._watch, objective) if watchful else settled,
        )
        found = search(
            objective.point_of(coef), guess=start.hessian, trusted_gain=start.trusted_gain
        )
        if not math.isfinite(found.history[0]):
            found = search(objective.point_of(self._start()))
        if not math.isfinite(found.history[0]):
            raise DataError(
                "The fit has no valid start: some row's mean is outside the family's range even "
                "with no terms. Check the offset, add an intercept, or use the log link."
            )
        return objective, found

    def _search_wide(self, coef: Array, penalty: Penalty) -> tuple[Penalised, Solution]:
        problem, request = self._plain, self._request
        objective = Penalised(problem, penalty)
        doubtful = request.is_flat and self._baseline.can_separate and not self._held.any()
        found = hessian_free(
            problem,
            objective,
            objective.point_of(coef),
            tolerance=self._tolerance,
            max_iter=request.max_iter * (1 if doubtful else 20),
        )
        if doubtful and not (
            found.outcome is Outcome.CONVERGED
            and rules_out_separation(
                problem, objective.coef_of(found.point), self._tolerance(found.last.loss)
            )
        ):
            self._hold(self._active, UNDECIDED)
            found = found._replace(outcome=Outcome.SEPARATED)
        return objective, found

    def _watch(
        self, objective: Penalised, point: Array, step: Array, gain: float, tolerance: float
    ) -> Outcome | None:
        """A small gain proves a finite optimum only if the step also moves no row's score far."""
        task = self._task
        one_row = min(self._baseline.size, 1) * task.target.weight / task.target.rows
        one_row = one_row if self._request.dispersion else self._baseline.size
        if gain > max(1e-5 * one_row, 100 * tolerance):
            return None
        if not moves_a_row_far(self._plain, objective.coef_of(step), task.extent[self._active]):
            return settled(point, step, gain, tolerance)
        free, sd = ~self._held[self._active], task.scales.unit[self._active]
        involved = separated_terms(self._plain, objective.coef_of(point), gain, free, sd)
        involved = widen(involved[None], self._active)[0] > 0
        if involved[1:].any():
            task.require_resolvable(involved)
            self._hold(involved, SEPARATION)
            return Outcome.SEPARATED
        return settled(point, step, gain, 1e-10 * tolerance)

    def _recondition(self, coef: Array, penalty: Penalty, found: Solution) -> bool:
        hessian, tuned = (
            found.last.hessian,
            penalty.lasso.any() or self._request.prior == "evidence",
        )
        if hessian is None or tuned or self._conditioned or is_sound(hessian):
            return False
        self._conditioned = reconditioned(self._plain, coef, penalty.ridge)
        return self._conditioned is not None

    def _retune(self, coef: Array, found: Solution) -> bool:
        """Update the family's own parameter, and say whether the coefficients must follow."""
        likelihood = self.likelihood
        if not isinstance(likelihood, FamilyLikelihood) or found.outcome is not Outcome.CONVERGED:
            return False
        if isinstance(likelihood.family, NegativeBinomial):
            before, placed = likelihood.family.theta, self._plain.placed(coef[0])
            theta, self.findings.theta_se = best_shape(
                self._task.designs, likelihood.link, lambda d: d.offset_scores(placed), before
            )
            self.likelihood = replace(likelihood, family=NegativeBinomial(theta))
            return not math.isclose(theta, before, rel_tol=1e-7 * max(1, min(theta, 1e5)))
        if self._request.prior == "jeffreys" and self._request.dispersion is None:
            before, self._dispersion = self._dispersion, self._noise(coef)
            return not math.isclose(self._dispersion, before, rel_tol=1e-8)
        return False

    def _conclude(self, objective: Penalised, found: Solution) -> Estimate:
        coef, penalty, problem = objective.coef_of(found.point), objective.penalty, self._problem
        if penalty.ridge.any() or penalty.lasso.any() or self._request.prior == "jeffreys":
            deviance = 2 * self._plain.evaluate(coef, Curvature.NONE).loss
        else:
            deviance = 2 * found.history[-1]
        if self._wide:
            return conclude(coef, penalty, deviance, None, self._active, self._held)
        noise = self._request.dispersion or max(deviance / self._task.target.repeats, 1e-300)
        current = objective.surface.basis is problem.basis and self._request.prior != "jeffreys"
        curved = Curved.at(problem, penalty, coef, noise, found.last.hessian if current else None)
        estimate = conclude(coef, penalty, deviance, curved, self._active, self._held)
        if not (self._held.any() and self._baseline.can_separate):
            return estimate
        prior, mode = curved.objective.precision, curved.objective.point_of(coef)
        mean, root = nearest_normal(problem, prior, mode, curved.hessian, noise)
        return replace(
            estimate, posterior=curved.in_terms(curved.objective.coef_of(mean), root, self._active)
        )
