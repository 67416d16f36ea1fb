"""What linear regression, GLMs and logistic regression share: priors, posteriors and inference."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.linear.design import Design
from likelier.data.linear.terms import Terms
from likelier.data.training import Note, Training
from likelier.data.weights import as_fitted
from likelier.distributions.likelihoods import Likelihood
from likelier.distributions.priors import Prior, check_prior
from likelier.errors import DataError, DataWarning, SeparationWarning, counted, listing, warn
from likelier.models.linear.inference import (
    Quality,
    coefficient_grid,
    raw_coefficients,
    standard_errors,
)
from likelier.models.linear.posterior import Posterior
from likelier.models.linear.scored import ScoreModel, Scorer, missing_notes
from likelier.models.parameters import require_choice, require_stopping_rule
from likelier.models.summary import Summary
from likelier.solvers.linear.estimate import MAX_HESSIAN, Estimate, Findings, Request
from likelier.solvers.linear.problem import Problem
from likelier.solvers.linear.sandwich import sandwich
from likelier.solvers.newton import Outcome


class BayesianLinearModel(ScoreModel):
    prior: Prior
    tol: float
    max_iter: int

    def _likelihood(self) -> Likelihood:
        raise NotImplementedError

    def _title(self) -> str:
        raise NotImplementedError

    def _design(self, terms: Terms, block: Block) -> Design:
        return terms.design(block)

    def _as_attribute(self, by_output: Array) -> tuple[Any, Array]:
        """Outputs × terms, as the intercept's attribute and the other terms'."""
        return float(by_output[0, 0]), by_output[0, 1:]

    def _request(self, dispersion: float | None) -> Request:
        check_prior(self.prior)
        require_stopping_rule(self.tol, self.max_iter)
        return Request(self.prior, dispersion, self.tol, self.max_iter)

    def _adopt(
        self,
        training: Training,
        terms: Terms,
        estimate: Estimate,
        findings: Findings,
        quality: Quality,
        intercept: float | None = None,
    ) -> list[Note]:
        """Set the fitted attributes, and return what there is to say of the fit."""
        self.terms_ = terms = terms.with_filler(findings.gram, quality.rows)
        self.estimate_, self.quality_ = estimate, quality
        self._point = Scorer(terms, estimate.mode)
        skewed = estimate.posterior is not estimate.mode
        self._uncertain = Scorer(terms, estimate.posterior) if skewed else self._point
        raw = raw_coefficients(estimate.mode.mean, terms)
        if intercept is not None:
            raw[0, 0] = intercept
        self.intercept_, self.coef_ = self._as_attribute(raw)
        errors = standard_errors(estimate, terms, estimate.mode.root, quality.dispersion)
        self.intercept_se_, self.coef_se_ = self._as_attribute(errors)
        self.deviance_, self.dispersion_ = estimate.deviance, quality.dispersion
        self.log_likelihood_, self.log_evidence_ = quality.log_likelihood, quality.log_evidence
        self.aic_, self.bic_, self.df_residual_ = quality.aic, quality.bic, quality.df_residual
        self.converged_ = findings.outcome is Outcome.CONVERGED
        self.history_, self.n_iter_ = np.array(findings.history), max(findings.steps, 1)
        return missing_notes(training) + _notes_on(estimate, findings, terms, quality)

    @property
    def posterior_(self) -> Posterior:
        """The coefficients' distribution: `mean`, `covariance` and `sample`."""
        self._require_fit()
        return Posterior(self.terms_, self.estimate_, self.quality_, self._problem_on, self.prior)

    def _problem_on(self, data: Any) -> Problem:
        """The fit's likelihood over the training rows, which the model does not keep."""
        X, y, *rest = data if isinstance(data, tuple) else (data, None)
        X, used = self._schema.open(X), tuple(role for role in self.schema_.roles if role != "y")
        beside = rest[0] if rest and isinstance(rest[0], Mapping) else dict(zip(used, rest))
        blocks = self._observed(
            X, y, **self._roles(X, {role: beside.get(role) for role in used}, used)
        )
        blocks = as_fitted(blocks) if "sample_weight" in used else blocks
        terms = self.terms_
        designs = blocks.derive(lambda block: self._design(terms, block)).kept()
        if (rows := designs.reduce(len) or 0) != self.n_rows_:
            raise DataError(
                f"The model was fitted on {counted(self.n_rows_, 'row')}, but `data` has {rows:,} "
                "that count. Pass the training table."
            )
        return Problem(
            designs, self._likelihood(), terms.width, terms.columns[self.estimate_.active]
        )

    def _reports_uncertainty(self) -> bool:
        self._require_fit()
        if self.estimate_.mode.root is None:
            warn(
                f"Past {MAX_HESSIAN:,} coefficients there is no covariance, so these predictions "
                "leave out the uncertainty of its coefficients. Pass plug_in=True to accept that."
            )
        return self.estimate_.mode.root is not None

    def _facts(self) -> dict[str, Any]:
        quality = self.quality_
        facts = {"rows": self.n_rows_, "deviance": self.deviance_}
        return facts | {
            "log_likelihood": quality.log_likelihood,
            "AIC": quality.aic,
            "BIC": quality.bic,
        }

    def summary(
        self, errors: str | None = None, data: Any = None, *, level: float = 0.95
    ) -> Summary:
        """The coefficients with their standard errors, and what the fit noticed.

        Parameters
        ----------
        errors : {None, "HC0", "HC3"}
            Robust errors hold when the variance is not what the model says. They need `data`.
        data : table or tuple
            The training table with its target, or `(X, y)`. If weights, an exposure and the like
            were arrays, add them as a third item: `(X, y, {"exposure": t})`.
        level : float
            Of the intervals in the columns `lower` and `upper`.
        """
        require_choice("errors", errors, (None, "HC0", "HC3"))
        self._require_fit()
        notes, estimate = list(self.notes_), self.estimate_
        root, dispersion = estimate.mode.root, self.quality_.dispersion
        if errors:
            root, dispersion = self._robust_root(errors, data), 1.0
            notes.append(f"Standard errors are robust ({errors}).")
        if estimate.ridge.any() or estimate.lasso.any():
            notes.append(
                "Under a prior, errors and intervals describe the posterior, approximately."
            )
        coef = raw_coefficients(estimate.mode.mean, self.terms_)
        coef[:, 0] = np.ravel(self.intercept_)[-len(coef) :]
        spread = standard_errors(estimate, self.terms_, root, dispersion)
        grid = coefficient_grid(coef, spread, estimate, self.terms_, self.quality_.df, level)
        return Summary(self._title(), self._facts(), [grid], notes)

    def _robust_root(self, errors: str, data: Any) -> Array:
        mode, active = self.estimate_.mode, self.estimate_.active
        if mode.root is None:
            raise DataError(f"Robust errors need a Hessian, formed up to {MAX_HESSIAN:,} terms.")
        if data is None:
            raise DataError(
                f"{errors} errors need the training rows, which no model keeps. Pass data=."
            )
        root = mode.root[:, active].reshape(-1, mode.root.shape[-1])
        meat = sandwich(
            self._problem_on(data), mode.mean[:, active], root, jackknife=errors == "HC3"
        )
        spread, axes = np.linalg.eigh(meat)
        return mode.root @ (axes * np.sqrt(np.maximum(spread, 0)))


def _notes_on(estimate: Estimate, findings: Findings, terms: Terms, quality: Quality) -> list[Note]:
    notes = []
    if estimate.held.any() or not estimate.active[1:].all():
        names = np.array(["Intercept", *terms.names], dtype=object)
        unused = ~estimate.active & (np.arange(len(names)) > 0)
        unused[list(findings.aliases)] = False
        if unused.any():
            # Under a prior, zero is the right estimate, and unused words are routine.
            shrunk = (estimate.ridge + estimate.lasso)[~estimate.held].any()
            text = f"No estimate for {listing(names[unused])}: it never varies."
            notes.append(Note(text, None if shrunk else DataWarning))
        if findings.aliases:
            partners = np.unique(np.concatenate(list(findings.aliases.values())))
            among = f"collinear with {listing(names[partners])}" if partners.size else "always zero"
            text = (
                f"No estimate for {listing(names[list(findings.aliases)])}, being exactly {among}."
            )
            notes.append(Note(f"{text} Predictions are as they would be without.", DataWarning))
        if estimate.held.any():
            text = (
                f"No finite maximum-likelihood estimate for {listing(names[estimate.held])}: "
                f"{findings.why_held}. A weak normal prior keeps them finite."
            )
            notes.append(Note(text, SeparationWarning))
    if findings.outcome is not Outcome.CONVERGED:
        notes.append(
            Note(f"The fit did not converge: {findings.outcome.value}.", ConvergenceWarning)
        )
    if estimate.mode.root is None:
        text = f"Past {MAX_HESSIAN:,} coefficients there is no Hessian, so no standard errors,"
        notes.append(Note(f"{text} posterior or test for collinear terms."))
    elif np.isnan(quality.dispersion):
        notes.append(
            Note("No rows are left to estimate the noise, so there are no standard errors.")
        )
    return notes
