"""What linear regression, GLMs and logistic regression share: priors, posteriors and inference."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.group_keys import as_groupings, grouped_blocks
from likelier.data.remarks import Finding, Remarks
from likelier.data.training import Training
from likelier.data.weights import as_fitted
from likelier.engine.pool import one_blas_thread
from likelier.errors import DataError, counted, listing, warn
from likelier.estimator.chunk_predictor import PredictiveSteps
from likelier.estimator.estimator import require_roles, require_target
from likelier.estimator.explanation import explanation_frame
from likelier.estimator.parameters import require_choice, require_stopping_rule
from likelier.estimator.summary import Grid, Summary
from likelier.inputs import ColumnLike, TableLike, TrainingData
from likelier.linear import group_tables
from likelier.linear.coefficient_table import Inference, coefficient_grid, ratio_name
from likelier.linear.driver import Solved, solve
from likelier.linear.extrapolation import overshoots
from likelier.linear.fit import Fit
from likelier.linear.gap_allowance import GapAllowance, fit_allowing_for_gaps, unsure_designs
from likelier.linear.marginal_effects import Response, effect_grid
from likelier.linear.posterior import Posterior
from likelier.linear.prediction import NewRows, snapshot
from likelier.linear.priors import ElasticNetPrior, LaplacePrior, Prior, check_prior
from likelier.linear.problem import FitOptions
from likelier.linear.profile import Profile
from likelier.linear.sandwich import clustered, heteroscedastic
from likelier.linear.score_model import ScoreModel, missing_notes
from likelier.linear.score_shares import ScoreShares
from likelier.linear.term_tests import likelihood_ratios, term_grid, wald_tests
from likelier.linear.training_design import TrainingDesign, outcome_design
from likelier.linear.unknowns import UnsureDesign
from likelier.outcomes.outcome import Outcome
from likelier.outcomes.target import TargetSummary
from likelier.terms.design import Design

if TYPE_CHECKING:
    import pandas as pd

Errors: TypeAlias = Literal["HC0", "HC3", "cluster"] | None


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
        unsure = self.terms_.may_lack_cells(block) or overshoots(self.terms_, block)
        return UnsureDesign.of(design, block) if unsure else design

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

    def _training_design(
        self, data: TrainingData, groupings: Mapping[str, ColumnLike] | None = None
    ) -> TrainingDesign:
        """From the training rows, which the model does not keep."""
        parts: tuple[Any, ...] = data if isinstance(data, tuple) else (data, None)
        X, y, *rest = parts
        X, used = self._schema.open(X), tuple(role for role in self.schema_.roles if role != "y")
        beside = rest[0] if rest and isinstance(rest[0], Mapping) else dict(zip(used, rest))
        roles = self._roles(X, {role: beside.get(role) for role in used}, used)
        if groupings:
            require_target(y := self.schema_.roles.get("y") if y is None else y, self)
            roles["y"] = y
            blocks = grouped_blocks(self.schema_, X, type(self).__name__, roles, groupings)
        else:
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
            judged, every = unsure_designs(self.fit_, blocks)
            allowance = GapAllowance.of(self.fit_, judged, self._options(self.fit_.outcome))
            if not allowance.is_like(None):
                return allowance.rows(every)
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
        errors: Errors = None,
        data: TrainingData | None = None,
        *,
        level: float = 0.95,
        groups: ColumnLike = None,
        intervals: Literal["wald", "profile"] = "wald",
        exponentiate: bool = False,
    ) -> Summary:
        """The coefficients with their standard errors, and what the fit noticed.

        Parameters
        ----------
        errors : {None, "HC0", "HC3", "cluster"}
            Robust errors hold when the variance is not what the model says, and clustered ones
            also when the rows of a group are related. They need `data`.
        data : table or tuple
            The training table with its target, or `(X, y)`. If weights, an exposure and the like
            were arrays, add them as a third item: `(X, y, {"exposure": t})`.
        level : float
            Of the intervals in the columns `lower` and `upper`.
        groups : str, array or list of str
            For clustered errors: each row's group, or up to three columns that cross.
        intervals : {"wald", "profile"}
            Profile intervals follow the likelihood, which matters where events are few. They need
            `data`.
        exponentiate : bool
            Whether to show odds or rate ratios, in place of their logs.
        """
        require_choice("intervals", intervals, ("wald", "profile"))
        if errors and intervals == "profile":
            raise ValueError("Profile intervals trust the likelihood, so they take no `errors`.")
        inference, fit = self._inference(errors, data, groups, level), self.fit_
        title, notes = self._title(), [*self.notes_, *inference.notes]
        if intervals == "profile":
            inference = inference._replace(profile=self._profile(data))
            notes.append("Intervals are from the profile likelihood.")
        if exponentiate:
            ratios = ratio_name(fit)
            title = title.replace("log-odds", ratios) if "log-odds" in title else title
            note = f"Estimates, errors and intervals are of {ratios}, so 1 means no effect."
            shown = fit.terms.intercept and hasattr(self, "intercept_")
            notes.append(note + " An intercept is the value where every term is zero." * shown)
        if fit.has_prior:
            notes.append(
                "Under a prior, errors and intervals describe the posterior, approximately."
            )
        grids = self._grids(inference._replace(exponentiate=bool(exponentiate)))
        return Summary(title, self._facts(), [*grids, *group_tables.grids(fit)], notes)

    def marginal_effects(
        self,
        X: TableLike,
        columns: str | Sequence[str] | None = None,
        *,
        level: float = 0.95,
        errors: Errors = None,
        groups: ColumnLike = None,
        data: TrainingData | None = None,
        **roles: ColumnLike,
    ) -> "pd.DataFrame":
        """Each variable's effect on the mean or the probability, averaged over the rows of `X`.

        For a number it is the slope, through every term that uses the column. For a level it is
        every row at that level, less every row at the baseline. The frame has the columns of
        `summary().table`.

        Parameters
        ----------
        columns : str or list of str, optional
            The default is every column that the terms use, but for groupings of random effects.
        level, errors, groups, data
            As in `summary`, but `data` defaults to `X`.
        **roles
            `sample_weight`, `exposure`, `offset` and `trials`, as arrays or names of columns. Each
            defaults to the column that held it at the fit.
        """
        given = dict.fromkeys(("sample_weight", "exposure", "offset", "trials"))
        require_roles(roles, given)
        X = self._schema.open(X)
        self.fit_.outcome.check_roles(roles)
        training = (X, None, roles) if data is None else data
        inference = self._inference(errors, training, groups, level)
        found = self._roles(X, given | roles, ("exposure", "offset"))
        columns = [columns] if isinstance(columns, str) else columns
        with Remarks() as remarks, one_blas_thread:
            blocks = self.schema_.blocks(X, type(self).__name__, found, remarks)
            return effect_grid(self.fit_, self._response(), blocks, columns, inference).frame()

    def drop1(
        self, data: TrainingData, *, errors: Errors = None, groups: ColumnLike = None
    ) -> "pd.DataFrame":
        """A test of each whole term: a frame of `df`, `statistic` and `p_value`.

        The model is fitted again without each term that no interaction contains. The statistic is
        the likelihood ratio's chi-square, or F where a dispersion is estimated. With a prior,
        smooths, random effects or robust `errors`, the test is Wald's. Arguments are as in
        `summary`.
        """
        inference, fit = self._inference(errors, data, groups, 0.95), self.fit_
        if errors or fit.terms.is_penalised or self.prior not in (None, "auto"):
            return term_grid(list(wald_tests(fit, inference.robust)), inference.df).frame()
        with one_blas_thread:
            tests = likelihood_ratios(fit, self._training_design(data), self._options(fit.outcome))
            return term_grid(list(tests), inference.df).frame()

    def _grids(self, inference: Inference) -> list[Grid]:
        return [coefficient_grid(self.fit_, inference, intercept=self.terms_.intercept)]

    def _response(self) -> Response:
        raise NotImplementedError

    def _cluster_factor(self) -> float:
        """What R's `vcovCL` multiplies by, beside G / (G - 1)."""
        return 1.0

    def _inference(
        self, errors: Errors, data: TrainingData | None, groups: ColumnLike, level: float
    ) -> Inference:
        require_choice("errors", errors, (None, "HC0", "HC3", "cluster"))
        if (errors == "cluster") != (groups is not None):
            raise ValueError('Clustered errors need both errors="cluster" and groups=.')
        self._require_fit()
        fit, plain = self.fit_, Inference(level, self.fit_.statistics.df)
        if errors is None:
            return plain
        data = _required(data, f"{errors} errors".replace("cluster", "Clustered"))
        if groups is None:
            designs = self._training_design(data).designs
            with one_blas_thread:
                robust = heteroscedastic(fit, designs, jackknife=errors == "HC3")
            return plain._replace(robust=robust, notes=(f"Standard errors are robust ({errors}).",))
        designs = self._training_design(data, groupings := as_groupings(groups)).designs
        with one_blas_thread:
            found = clustered(fit, designs, len(groupings), self._cluster_factor())
        note = found.note(groupings.values())
        return Inference(level, min(found.counts) - 1, found.covariance, notes=(note,))

    def _profile(self, data: TrainingData | None) -> Profile | None:
        fit, data = self.fit_, _required(data, "Profile intervals")
        if fit.mode.covariance is None or isinstance(self.prior, LaplacePrior | ElasticNetPrior):
            raise DataError(
                "Profile intervals need a Hessian, which a very wide model or an L1 prior lacks. "
                "Leave `intervals` out."
            )
        # Least squares has a quadratic loss, so its intervals are already the profile's.
        if fit.outcome.is_least_squares:
            return None
        with one_blas_thread:
            return Profile(self._solved_on(data), fit.statistics.dispersion)


def _required(data: TrainingData | None, what: str) -> TrainingData:
    if data is None:
        raise DataError(f"{what} need the training rows, which no model keeps. Pass data=.")
    return data
