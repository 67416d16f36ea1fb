"""The fit of any likelihood with a linear score, under any prior."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from likelier.arrays import Array, Mask
from likelier.data.design import Design
from likelier.distributions.families import NegativeBinomial
from likelier.distributions.likelihoods import Curvature, FamilyLikelihood, Likelihood, output_pairs
from likelier.engine.local import LocalSource
from likelier.errors import DataError
from likelier.solvers import rank
from likelier.solvers.estimate import (
    MAX_HESSIAN,
    Curved,
    Estimate,
    Findings,
    PriorSettings,
    Request,
    conclude,
    widen,
)
from likelier.solvers.firth import Firth
from likelier.solvers.hessian_free import hessian_free
from likelier.solvers.least_squares import identify
from likelier.solvers.newton import Outcome, Solution, newton, settled
from likelier.solvers.penalty import Penalised, Penalty
from likelier.solvers.problem import Problem
from likelier.solvers.separation import separated_terms
from likelier.solvers.shape import best_shape
from likelier.solvers.task import TOO_FEW_ROWS, Task, has_too_few_rows, refuse_without_prior
from likelier.solvers.triangles import Triangle, cholesky, invert
from likelier.solvers.variational import nearest_normal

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
        self._task, self._baseline, self._request = _shared_out(task, likelihood), baseline, request
        self._active, self._held = task.candidates, np.zeros_like(task.candidates)
        self._wide = likelihood.outputs * task.candidates.sum() > MAX_HESSIAN
        self._pilot: LocalSource[Design] | None = None
        self._conditioned: Problem | None = None
        self._gram: Array | None = None
        self._hessian_cost, self._guess_serves = 0.0, False
        self._dispersion = request.dispersion or 1.0

    def fit(self) -> Estimate:
        task, request = self._task, self._request
        self._plan_wide() if self._wide else self._survey()
        shrunk = np.arange(len(self._active))[self._active] > 0
        settings = PriorSettings(
            request, lambda: task.scales.unit[self._active], shrunk, task.target.repeats
        )
        coef = self._start()
        noise = 1.0 if request.dispersion else math.sqrt(self._noise(coef))
        penalty = self._with_weak_prior(settings.first(noise, self._baseline.information))
        coef, guess = self._warm_start(coef, penalty)
        for _ in range(request.max_iter):
            objective, found = self._search(coef, penalty, guess)
            self.findings.record(found)
            coef, guess = objective.coef_of(found.point), None
            if found.outcome is Outcome.SEPARATED:
                penalty, coef = self._with_weak_prior(penalty), self._start()
            elif better := settings.revised(self._plain, penalty, coef):
                penalty = better
            elif not (self._recondition(coef, penalty, found) or self._retune(coef, found)):
                break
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

    def _plan_wide(self) -> None:
        if self._request.prior in ("jeffreys", "evidence"):
            raise DataError(
                f"prior={self._request.prior!r} needs a Hessian, which is formed only up to "
                f"{MAX_HESSIAN:,} coefficients. Use a NormalPrior or a LaplacePrior."
            )
        if self._request.is_flat and has_too_few_rows(self._task.target, self._active):
            self._hold(self._active, TOO_FEW_ROWS)

    def _survey(self) -> None:
        """Draw a sample to start from, and find the redundant terms, on that if it can tell."""
        task, terms, outputs = self._task, self._task.terms, self.likelihood.outputs
        columns, centre = terms.columns[self._active], terms.centre[self._active]
        size = max(
            16_384,
            40 * outputs * len(columns),
            min(task.target.rows // 32, 2**21 // (1 + terms.n_dense)),
        )
        if task.target.rows >= 4 * size:
            sample = task.designs.sample(size * task.designs.n_rows // task.target.rows)
            self._pilot = LocalSource.of(sample) if sample else None
        dense = terms.n_dense
        if task.target.rows * (outputs * len(columns)) ** 2 > 2e7:
            self._hessian_cost = len(output_pairs(outputs)[0]) / outputs**0.5 * (0.6 + dense / 50)

        def gram_of(source: LocalSource[Design] | None) -> Array:
            whole = (source or task.designs).reduce(lambda d: d.grams(d.fit_weight[None])[0])
            self.findings.gram = whole[: 1 + dense, : 1 + dense]
            self._gram = whole / whole[0, 0]
            return whole[columns[:, None], columns]

        geometry = self._pilot and rank.from_gram(gram_of(self._pilot), centre, None)
        # A sample says little of a rare level, so its Hessian would mislead.
        self._guess_serves = bool(geometry) and terms.width == 1 + dense
        if not geometry and (self._request.is_flat or not self._pilot):
            gram = gram_of(None)
            if self._request.is_flat:
                geometry = rank.from_gram(
                    gram, centre, partial(rank.residual_norms, task.designs, columns)
                )
                geometry = geometry or rank.from_root(rank.qr_root(task.designs, columns), centre)
        if geometry and self._request.is_flat:
            self._active, self._held = identify(
                geometry, terms, task.target, self._active, self._request, self.findings
            )
            if geometry.inflation > rank.GRAM_INFLATION and not self._held.any():
                self._conditioned = self._plain.conditioned(invert(geometry.root[:, geometry.kept]))

    def _start(self) -> Array:
        coef = np.zeros((self.likelihood.outputs, self._active.sum()))
        if self._active[0]:
            coef[:, 0] = self._baseline.scores
        elif self._baseline.scores_have_units and not self._wide:
            # With no intercept, zero may be outside the model: come as near the baseline as can be.
            ones = self._plain.columns
            root = rank.qr_root(self._task.designs, ones, target=lambda d: np.ones(len(d)))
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

    def _warm_start(self, coef: Array, penalty: Penalty) -> tuple[Array, Array | None]:
        """A rough fit to the sample, and its Hessian if that can stand in for the whole's."""
        if self._conditioned or self._request.prior == "jeffreys":
            return coef, None
        if self._pilot is None:
            return coef, self._first_hessian(coef, penalty)
        share = self._pilot.reduce(lambda d: d.fit_weight.sum()) / self._task.target.weight
        objective = Penalised(replace(self._plain, designs=self._pilot, scale=1 / share), penalty)
        rows = self._pilot.n_rows
        found = newton(
            objective,
            objective.point_of(coef),
            # The sample's own error is a gain of about one row's loss for each coefficient.
            tolerance=lambda loss: 0.5 * coef.size * loss / rows,
            max_iter=20,
            hessian_cost=self._hessian_cost * (self._hessian_cost > 5),
            guess=self._first_hessian(coef, penalty) if self._guess_serves else None,
        )
        # A sample's fit may leave some other row with no valid mean.
        if found.outcome is not Outcome.CONVERGED or self._baseline.scores_have_units:
            return coef, None
        return objective.coef_of(found.point), found.last.hessian if self._guess_serves else None

    def _first_hessian(self, coef: Array, penalty: Penalty) -> Array | None:
        """At the baseline, rows with no offset curve alike, so their Gram matrix serves."""
        plain, roles = self._plain, self._task.terms.schema.roles
        if (
            self._gram is None
            or penalty.lasso.any()
            or roles.keys() & {"offset", "exposure"}
            or not self._active[0]
        ):
            return None
        y = np.array([self._task.target.low])
        with np.errstate(all="ignore"):
            curvature = self.likelihood.terms(y, coef[:, :1], Curvature.EXPECTED).curvature
        grams = curvature[:, :, None] * self._task.target.weight * self._gram
        return plain.assemble(grams) + Penalised(plain, penalty).precision

    def _tolerance(self, loss: float) -> float:
        floor = 1e-8 * self._baseline.size * self._task.target.weight
        # On a small table a further step costs next to nothing. A wide fit only estimates its gain.
        margin = 100 if self._wide else 1 if self._hessian_cost else 0.01
        return margin * self._request.tol * (2 * abs(loss) + floor)

    def _search(
        self, coef: Array, penalty: Penalty, guess: Array | None
    ) -> tuple[Penalised, Solution]:
        problem, request = self._problem, self._request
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
        found = search(objective.point_of(coef), guess=guess)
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
        if doubtful:
            # Under separation, some row pulls no harder than the gain that is left.
            placed = problem.placed(objective.coef_of(found.point))
            least = problem.designs.reduce(partial(_least_pull, problem, placed), min)
            if found.outcome is not Outcome.CONVERGED or least < 10 * self._tolerance(
                found.last.loss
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
        move = objective.coef_of(step)
        with np.errstate(invalid="ignore"):
            reach = np.nansum(np.abs(move) @ task.extent[self._active])
        if not reach < 0.1:
            placed = self._plain.placed(move)
            reach = task.designs.reduce(lambda d: float(np.abs(d.scores(placed)).max()), max)
        if reach < 0.2:
            return settled(point, step, gain, tolerance)
        free, sd = ~self._held[self._active], task.scales.unit[self._active]
        involved = separated_terms(self._plain, objective.coef_of(point), gain, free, sd)
        involved = widen(involved[None], self._active)[0] > 0
        if involved[1:].any():
            self._hold(involved, SEPARATION)
            return Outcome.SEPARATED
        return settled(point, step, gain, 1e-10 * tolerance)

    def _recondition(self, coef: Array, penalty: Penalty, found: Solution) -> bool:
        """Mix the columns if the rows that matter at the optimum make them nearly collinear."""
        hessian = found.last.hessian
        if (
            hessian is None
            or penalty.lasso.any()
            or self._conditioned
            or self._request.prior == "evidence"
        ):
            return False
        factor = cholesky(hessian)
        if (
            factor is not None
            and (factor.diagonal() ** 2 * rank.GRAM_INFLATION > hessian.diagonal()).all()
        ):
            return False
        plain = self._plain
        placed, diagonal = plain.placed(coef), np.equal(*output_pairs(plain.outputs))

        def curvature(design: Design) -> Array:
            pairs = plain.row_terms(design, placed, Curvature.EXPECTED).curvature
            return design.weighted(pairs[diagonal].mean(axis=0))

        root = rank.qr_root(plain.designs, plain.columns, curvature)
        root = Triangle.of(np.vstack([root, np.diag(np.sqrt(penalty.ridge))])).upper
        if not (np.abs(root.diagonal()) > 1e-14 * np.linalg.norm(root, axis=0)).all():
            return False
        self._conditioned = plain.conditioned(invert(root))
        return True

    def _retune(self, coef: Array, found: Solution) -> bool:
        """Update the family's own parameter, and say whether the coefficients must follow."""
        likelihood = self.likelihood
        if not isinstance(likelihood, FamilyLikelihood) or found.outcome is not Outcome.CONVERGED:
            return False
        if isinstance(likelihood.family, NegativeBinomial):
            before, placed = likelihood.family.theta, self._plain.placed(coef[0])
            theta, self.findings.theta_se = best_shape(
                self._task.designs, lambda d: likelihood.link.mean(d.offset_scores(placed)), before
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


def _shared_out(task: Task, likelihood: Likelihood) -> Task:
    """Cut up a lone block if its Hessian is work enough for several threads."""
    work = task.target.rows * (likelihood.outputs * task.candidates.sum()) ** 2
    if (
        task.designs.n_blocks > 1
        or work < 2e8
        or not (rows := task.designs.sample(task.designs.n_rows))
    ):
        return task
    return replace(task, designs=LocalSource.of(rows, -(-len(rows) // 4)))


def _least_pull(problem: Problem, placed: Array, design: Design) -> float:
    slope = design.weighted(problem.row_terms(design, placed, Curvature.NONE).slope)
    one_sided = problem.likelihood.favoured(design.target) >= 0
    return float(np.abs(np.vstack([slope, slope.sum(axis=0)]))[:, one_sided].min(initial=np.inf))
