"""What `LinearRegression` and `GLM` share: a family and a link for the mean of a number."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.linear.design import Design
from likelier.data.linear.terms import Terms
from likelier.data.spread import Spread
from likelier.data.training import Note, Training
from likelier.distributions.base import Distribution
from likelier.distributions.continuous import Normal, StudentT
from likelier.distributions.families import Binomial, Family, Gaussian
from likelier.distributions.likelihoods import Likelihood, likelihood_of
from likelier.distributions.links import LINKS
from likelier.distributions.predictive import Response, ScoreMixture
from likelier.engine.pool import one_blas_thread
from likelier.errors import DataError
from likelier.models.linear import measures
from likelier.models.linear.bayesian import BayesianLinearModel
from likelier.models.linear.outcomes import (
    check_roles_apply,
    is_least_squares,
    prepared,
    require_two_outcomes,
    task_of,
    where_exposed,
)
from likelier.models.linear.scored import Scorer
from likelier.solvers.linear.estimate import MAX_HESSIAN, Request
from likelier.solvers.linear.glm import Fitter
from likelier.solvers.linear.least_squares import Fit, fit_least_squares


class MeanModel(RegressorMixin, BayesianLinearModel):
    family_: Family
    link_: str

    def _fit(
        self, X: Any, roles: Mapping[str, Any], family: Family, link: str, request: Request
    ) -> None:
        check_roles_apply(roles, family, link)
        with one_blas_thread:
            labelled = isinstance(family, Binomial) and roles.get("trials") is None
            training, terms = self._read(X, roles, "either" if labelled else "numbers")
            require_two_outcomes(training)
            task = task_of(training, terms, family)
            if is_least_squares(family, link) and task.candidates.sum() <= MAX_HESSIAN:
                self._adopt_squares(training, terms, fit_least_squares(task, request), request)
                return
            fitter = Fitter(
                task, likelihood_of(family, link), measures.baseline(task, family, link), request
            )
            estimate = fitter.fit()
            family = getattr(fitter.likelihood, "family", family)
            quality, notes = measures.of_glm(task, estimate, family, link, request.dispersion)
        self._forget_fit()
        self.family_, self.link_ = family, link
        notes = self._adopt(training, terms, estimate, fitter.findings, quality) + notes
        if hasattr(family, "theta"):
            self.theta_, self.theta_se_ = family.theta, fitter.findings.theta_se
        self._remember(training, notes)

    def _adopt_squares(self, training: Training, terms: Terms, fit: Fit, request: Request) -> None:
        self._forget_fit()
        self.family_, self.link_, self.reduced_ = Gaussian(), "identity", fit.reduced
        quality = measures.of_least_squares(fit.estimate, fit.reduced.target, request.dispersion)
        total = fit.reduced.total_squares(terms.intercept)
        self.r_squared_ = 1 - fit.estimate.deviance / total if total else np.nan
        notes: list[Note] = self._adopt(
            training, terms, fit.estimate, fit.findings, quality, fit.intercept
        )
        self._remember(replace(training, n_rows=fit.reduced.target.rows), notes)

    def _target_name(self) -> str:
        formula = self.terms_.formula
        return formula.response.text if formula and formula.response else self.schema_.title("y")

    def _likelihood(self) -> Likelihood:
        return likelihood_of(self.family_, self.link_)

    def _design(self, terms: Terms, block: Block) -> Design:
        return prepared(terms, self.family_, block)

    def _facts(self) -> dict[str, Any]:
        facts = super()._facts()
        if hasattr(self, "r_squared_"):
            facts["R2"] = self.r_squared_
            if self.quality_.df < np.inf:
                ml = self.deviance_ / self.quality_.rows
                return facts | {"noise_variance": self.dispersion_, "ML_noise_variance_(RSS/n)": ml}
        if self.family_.has_dispersion:
            facts["dispersion"] = self.dispersion_
        return facts | ({"theta": self.theta_} if hasattr(self, "theta_") else {})

    def _new_roles(
        self, X: Any, given: dict[str, Any], needed: tuple[str, ...]
    ) -> tuple[Any, dict[str, Any]]:
        if not any(
            value is not None or role in self._schema.roles for role, value in given.items()
        ):
            return X, {}
        check_roles_apply(given, self.family_, self.link_)
        X = self._schema.open(X)
        return X, self._roles(X, given, ("exposure", "offset", *needed))

    def _checked(self, design: Design, scorer: Scorer) -> tuple[Array, Array]:
        """Each row's score, and its mean."""
        eta, response = scorer(design)[0], Response(self.family_, LINKS[self.link_])
        if is_least_squares(self.family_, self.link_):
            return eta, eta
        with np.errstate(over="ignore"):
            mu = response.link.mean(eta)
        if not (valid := response.allows(eta, mu)).all():
            usual = self.link_ == self.family_.default_link
            remedy = "check its values" if usual else "refit with the family's default link"
            raise DataError(
                f"No valid mean exists for {design.where(int(valid.argmin()))}: its score is "
                f"{eta[valid.argmin()]:g}, which the {self.link_} link takes outside the "
                f"{self.family_.name} family's range. The row lies beyond what this model can "
                f"describe; leave it out, or {remedy}."
            )
        return eta, mu

    def _mean(self, design: Design) -> Array:
        return where_exposed(design, self._checked(design, self._point)[1])

    def _predict(self, X: Any, **given: Any) -> Array:
        X, roles = self._new_roles(X, given, ())
        return self._apply(lambda block: self._mean(self._design(self.terms_, block)), X, **roles)

    def _predict_dist(self, X: Any, plug_in: bool, **given: Any) -> Distribution:
        X, roles = self._new_roles(X, given, ("trials",))
        plug_in = plug_in or not self._reports_uncertainty()
        scorer, dispersion = self._point if plug_in else self._uncertain, self.dispersion_
        if np.isnan(dispersion):
            raise DataError(
                "The fit left no rows over to estimate the noise, so it has no predictive "
                "distribution. Add rows, remove terms, or give the noise."
            )
        dispersion = max(dispersion, 1e-300)

        def describe(block: Block) -> Array:
            design = self._design(self.terms_, block)
            eta = self._checked(design, scorer)[0]
            variance = np.zeros(len(block)) if plug_in else scorer.covariance(design)[:, 0, 0]
            with np.errstate(divide="ignore"):
                noise = dispersion / design.fit_weight
            return np.array([eta, dispersion * np.maximum(variance, 0), noise]).T

        eta, variance, noise = np.asarray(self._apply(describe, X, **roles)).T
        df = np.inf if plug_in else self.quality_.df
        if is_least_squares(self.family_, self.link_):
            scale = np.sqrt(variance + noise)
            return Normal(eta, scale) if df == np.inf else StudentT(df, eta, scale)
        response = Response(self.family_, LINKS[self.link_], df)
        outcome = response.at(eta, noise)
        return outcome if plug_in else ScoreMixture(response, eta, np.sqrt(variance), noise)

    def score(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        offset: Any = None,
        trials: Any = None,
    ) -> float:
        """R², the share of the target's variance that is predicted. Arguments may name columns."""
        given = {"exposure": exposure, "offset": offset, "trials": trials}
        X, roles = self._new_roles(X, given, ("trials",))

        def summarize(block: Block) -> tuple[float, Spread]:
            design = self._design(self.terms_, block)
            y, w = design.target.astype(float), design.weight
            return float(w @ (y - self._mean(design)) ** 2), Spread.of(y[:, None], w)

        missed, spread = self._total(summarize, X, y, sample_weight=sample_weight, **roles)
        return float(1 - missed / spread.scatter[0]) if spread.scatter[0] else float(not missed)
