"""What linear regression, GLMs and logistic regression share: priors, posteriors and inference."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.remarks import Finding, Remarks
from likelier.data.training import Training
from likelier.data.weights import as_fitted
from likelier.errors import DataError, counted, listing, warn
from likelier.estimator.chunk_predictor import PredictiveSteps
from likelier.estimator.explanation import explanation_frame
from likelier.estimator.parameters import require_choice, require_stopping_rule
from likelier.estimator.summary import Grid, Summary
from likelier.inputs import ColumnLike, TableLike, TrainingData
from likelier.linear import group_tables
from likelier.linear.coefficient_table import coefficient_grid
from likelier.linear.covariance import Covariance
from likelier.linear.driver import Solved, solve
from likelier.linear.fit import Fit
from likelier.linear.gap_allowance import GapAllowance, fit_allowing_for_gaps
from likelier.linear.posterior import Posterior
from likelier.linear.prediction import NewRows, snapshot
from likelier.linear.priors import Prior, check_prior
from likelier.linear.problem import FitOptions
from likelier.linear.sandwich import sandwich
from likelier.linear.score_model import ScoreModel, missing_notes
from likelier.linear.score_shares import ScoreShares
from likelier.linear.training_design import TrainingDesign, outcome_design
from likelier.linear.unknowns import UnsureDesign
from likelier.outcomes.outcome import Outcome
from likelier.outcomes.target import TargetSummary
from likelier.terms.design import Design

if TYPE_CHECKING:
    import pandas as pd


def _unsettled(found: Finding) -> str:
    return (
        f"The training rows cannot settle the prediction for {found.rows}, the first being "
        f"{found.first}: none had such a combination of {found.subject}. `predict_dist` is wider "
        "there."
    )


class BayesianLinearModel(ScoreModel):
    prior: Prior
    tol: float
    max_iter: int
    fit_: Fit
    _chooses_variances = True

    def _title(self) -> str:
        raise NotImplementedError

    def _as_attribute(self, by_output: Array) -> tuple[Array | float, Array]:
        """Outputs × terms, as the intercept's attribute and the other terms'."""
        return float(by_output[0, 0]), by_output[0, 1:]

    def _options(self, outcome: Outcome) -> FitOptions:
        check_prior(self.prior)
        require_stopping_rule(self.tol, self.max_iter)
        dispersion = None if outcome.has_dispersion else 1.0
        return FitOptions(self.prior, dispersion, self.tol, self.max_iter)

    def _fit_rows(self, training: Training, rows: TrainingDesign, outcome: Outcome) -> Solved:
        solved, fit, notes = fit_allowing_for_gaps(training, rows, outcome, self._options(outcome))
        self._forget_fit()
        self._adopt(fit)
        self._remember(replace(training, n_rows=rows.target.rows), missing_notes(training) + notes)
        return solved

    def _adopt(self, fit: Fit) -> None:
        """Set the attributes that show a fit."""
        self.fit_, self.terms_, statistics = fit, fit.terms, fit.statistics
        self.intercept_, self.coef_ = self._as_attribute(fit.coefficients())
        self.intercept_se_, self.coef_se_ = self._as_attribute(fit.standard_errors())
        self.deviance_, self.dispersion_ = statistics.deviance, statistics.dispersion
        self.log_likelihood_, self.log_evidence_ = (
            statistics.log_likelihood,
            statistics.log_evidence,
        )
        self.aic_, self.bic_ = statistics.aic, statistics.bic
        self.df_residual_ = statistics.df_residual
        self.converged_, self.n_iter_, self.history_ = fit.convergence
        self.edf_ = {smooth.name: smooth.edf for smooth in fit.smooths}

    @property
    def group_sd_(self) -> "dict[str, pd.Series]":
        """For each grouping of the random effects: the sd of each effect between its groups."""
        self._require_fit()
        return group_tables.sds(self.fit_)

    @property
    def group_correlation_(self) -> "dict[str, pd.DataFrame]":
        """For each grouping: the correlations of its effects."""
        self._require_fit()
        return group_tables.correlations(self.fit_)

    @property
    def group_effects_(self) -> "dict[str, pd.DataFrame]":
        """For each grouping: its levels' effects, shrunk towards zero where rows are few."""
        self._require_fit()
        return group_tables.effects(self.fit_)

    def _design(self, block: Block) -> Design:
        design = outcome_design(self.terms_, self.fit_.outcome, block)
        return UnsureDesign.of(design, block) if self.terms_.may_lack_cells(block) else design

    def _predictive(self, plug_in: bool, rows: NewRows | None = None) -> PredictiveSteps[Any]:
        """Given the table that is predicted, `sample` can share its coefficients among the rows."""
        raise NotImplementedError

    def _distribution(self, X: TableLike, plug_in: bool, **given: ColumnLike) -> Any:
        self._require_fit()
        if not plug_in:
            X, given = snapshot(X), {role: snapshot(value) for role, value in given.items()}
        table, roles = self._predictive_roles(X, given)
        parameters, distribution = self._predictive(plug_in, NewRows(X, roles))
        return distribution(np.asarray(self._apply(parameters, table, **roles)))

    def _remark(self, block: Block, design: Design, remarks: Remarks) -> None:
        if (unidentified := self.fit_.unidentified) is not None:
            # An unknown level has a warning of its own.
            rows = unidentified.affects(design) & (block.codes >= 0).all(axis=1)
            if rows.any():
                remarks.add(_unsettled, listing(unidentified.names()), block, rows)

    @property
    def posterior_(self) -> Posterior:
        """The coefficients' distribution: `mean`, `covariance` and `sample`."""
        self._require_fit()
        return Posterior(self.fit_, self._solved_on)

    def _solved_on(self, data: TrainingData) -> Solved:
        return solve(
            self._training_design(data), self.fit_.outcome, self._options(self.fit_.outcome)
        )

    def _training_design(self, data: TrainingData) -> TrainingDesign:
        """From the training rows, which the model does not keep."""
        parts: tuple[Any, ...] = data if isinstance(data, tuple) else (data, None)
        X, y, *rest = parts
        X, used = self._schema.open(X), tuple(role for role in self.schema_.roles if role != "y")
        beside = rest[0] if rest and isinstance(rest[0], Mapping) else dict(zip(used, rest))
        roles = self._roles(X, {role: beside.get(role) for role in used}, used)
        blocks = self._observed(X, y, remarks=None, **roles)
        blocks = as_fitted(blocks) if "sample_weight" in used else blocks
        designs = blocks.derive(partial(outcome_design, self.terms_, self.fit_.outcome)).cached()
        target = designs.reduce(TargetSummary.of)
        if (rows := target.rows if target else 0) != self.n_rows_:
            raise DataError(
                f"The model was fitted on {counted(self.n_rows_, 'row')}, but `data` has {rows:,} "
                "that count. Pass the training table."
            )
        if self.fit_.gap_scales:
            allowance = GapAllowance.of(self.fit_, blocks, self._options(self.fit_.outcome))
            if not allowance.is_like(None):
                return allowance.rows(blocks)
        return TrainingDesign(designs, self.terms_, target)

    def _explained(self, shares: ScoreShares, X: TableLike, **roles: ColumnLike) -> "pd.DataFrame":
        table = self._schema.open(X)
        values = self._apply(shares, table, **roles)
        return explanation_frame(values, shares.owners.names, shares.roles, table)

    def _reports_uncertainty(self) -> bool:
        self._require_fit()
        if self.fit_.mode.covariance is None:
            warn(
                "The model is too wide to have a covariance, so these predictions "
                "leave out the uncertainty of its coefficients. Pass plug_in=True to accept that."
            )
        return self.fit_.mode.covariance is not None

    def _facts(self) -> dict[str, float]:
        facts = {"rows": self.n_rows_, "deviance": self.deviance_}
        return facts | {"log_likelihood": self.log_likelihood_, "AIC": self.aic_, "BIC": self.bic_}

    def summary(
        self,
        errors: Literal["HC0", "HC3"] | None = None,
        data: TrainingData | None = None,
        *,
        level: float = 0.95,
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
        fit, notes = self.fit_, list(self.notes_)
        grids = self._grids(self._robust(errors, data) if errors else None, level)
        if errors:
            notes.append(f"Standard errors are robust ({errors}).")
        if fit.has_prior:
            notes.append(
                "Under a prior, errors and intervals describe the posterior, approximately."
            )
        return Summary(self._title(), self._facts(), [*grids, *group_tables.grids(fit)], notes)

    def _grids(self, robust: Covariance | None, level: float) -> list[Grid]:
        fit = self.fit_
        outputs = np.flatnonzero(fit.outcome.has_terms()).tolist()
        return [coefficient_grid(fit, fit.standard_errors(robust), outputs, level)]

    def _robust(self, errors: str, data: TrainingData | None) -> Covariance:
        outcome, mode = self.fit_.outcome, self.fit_.mode
        if mode.covariance is None:
            raise DataError("Robust errors need a Hessian, for which the model is too wide.")
        if data is None:
            raise DataError(
                f"{errors} errors need the training rows, which no model keeps. Pass data=."
            )
        designs = self._training_design(data).designs
        # Without the groups' own variation, the errors would be those of these groups alone.
        prior = self.fit_.statistics.dispersion if self.terms_.is_penalised else 0.0
        return sandwich(
            designs,
            outcome,
            mode.mean,
            mode.covariance,
            jackknife=errors == "HC3",
            prior_dispersion=prior,
        )
