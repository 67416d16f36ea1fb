"""What `LinearRegression` and `GLM` share: an outcome that is a number."""

from collections.abc import Mapping

import numpy as np
from sklearn.base import RegressorMixin

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.column_moments import ColumnMoments
from likelier.data.training import Training
from likelier.distributions.base import Distribution
from likelier.errors import DataError, listing
from likelier.estimator.chunk_predictor import PredictiveSteps
from likelier.estimator.estimator import require_roles, require_two_classes
from likelier.inputs import ColumnLike, TableLike
from likelier.linear.bayesian import BayesianLinearModel
from likelier.linear.fit import Fit
from likelier.linear.score_model import ScoreModel, finite_scores
from likelier.linear.training_design import where_exposed
from likelier.outcomes.outcome import Outcome
from likelier.terms.design import Design
from likelier.terms.terms import Terms


def read_amounts(
    model: ScoreModel, X: TableLike, roles: Mapping[str, ColumnLike], outcome: Outcome
) -> tuple[Training, Terms]:
    """Without trials, an outcome that takes them may also be one of two labels."""
    outcome.check_roles(roles)
    labelled = outcome.takes_trials and roles.get("trials") is None
    training, terms = model._read(X, roles, "either" if labelled else "numbers")
    require_two_classes(schema := training.schema)
    if schema.classes is not None and len(schema.classes) > 2:
        raise DataError(
            f"The target {schema.title('y')!r} has the classes {listing(schema.classes)}, but the "
            "binomial family has two. Use LogisticRegression."
        )
    return training, terms


class MeanModel(RegressorMixin, BayesianLinearModel):
    def _adopt(self, fit: Fit) -> None:
        super()._adopt(fit)
        self.family_, self.link_ = fit.outcome, fit.outcome.link_name
        if fit.statistics.r_squared is not None:
            self.r_squared_ = fit.statistics.r_squared
        self.__dict__.update({f"{name}_": value for name, value in self._shape().items()})
        self.__dict__.update({f"{name}_se_": se for name, se in fit.outcome.shape_errors.items()})

    def _shape(self) -> dict[str, float]:
        """The outcome's other parameters, by name."""
        outcome = self.fit_.outcome
        return outcome.shape | dict(zip(outcome.parameters[1:], self.fit_.intercepts[1:].tolist()))

    def _target_name(self) -> str:
        formula = self.terms_.formula
        return formula.response.text if formula and formula.response else self.schema_.title("y")

    def _facts(self) -> dict[str, float]:
        facts, statistics = super()._facts(), self.fit_.statistics
        if statistics.r_squared is not None:
            facts["R2"] = statistics.r_squared
            if statistics.df < np.inf:
                ml = self.deviance_ / statistics.rows
                return facts | {"noise_variance": self.dispersion_, "ML_noise_variance_(RSS/n)": ml}
        if self.fit_.outcome.has_dispersion:
            facts["dispersion"] = self.dispersion_
        return facts | self._shape()

    def _new_roles(
        self, X: TableLike, given: dict[str, ColumnLike], needed: tuple[str, ...]
    ) -> tuple[TableLike, dict[str, ColumnLike]]:
        if not any(
            value is not None or role in self._schema.roles for role, value in given.items()
        ):
            return X, {}
        X = self._schema.open(X)
        self.fit_.outcome.check_roles(given)
        return X, self._roles(X, given, ("exposure", "offset", *needed))

    def _checked(self, design: Design, coef: Array) -> tuple[Array, Array]:
        """Each row's scores, and its mean."""
        eta, outcome = finite_scores(design, coef), self.fit_.outcome
        if outcome.is_least_squares:
            return eta, eta[0]
        if not (valid := outcome.allows(eta, mean := outcome.mean(eta))).all():
            raise DataError(
                f"No valid mean exists for {design.where(int(valid.argmin()))}: its score is "
                f"{eta[0, valid.argmin()]:g}, which is outside the range of the {outcome.title}. "
                "The row lies beyond what this model can describe. Check its values, leave it out, "
                "or refit with the family's default link."
            )
        return eta, mean

    def _predictions(self, design: Design) -> Array:
        return where_exposed(design, self._checked(design, self.fit_.point_estimate)[1])

    def _predict(self, X: TableLike, **given: ColumnLike) -> Array:
        X, roles = self._new_roles(X, given, ())
        return self._apply(self._predictions, X, **roles)

    def _predictive_roles(
        self, X: TableLike, given: Mapping[str, ColumnLike]
    ) -> tuple[TableLike, dict[str, ColumnLike]]:
        roles = dict.fromkeys(("exposure", "offset", "trials", "precision_weight"))
        require_roles(given, roles)
        return self._new_roles(X, {**roles, **given}, ("trials",))

    def _predictive(self, plug_in: bool) -> PredictiveSteps[Distribution]:
        plug_in, fit = plug_in or not self._reports_uncertainty(), self.fit_
        if np.isnan(self.dispersion_):
            raise DataError(
                "The fit left no rows over to estimate the noise, so it has no predictive "
                "distribution. Add rows, remove terms, or give the noise."
            )
        dispersion = max(self.dispersion_, 1e-300)
        coef = fit.point_estimate if plug_in else fit.predictive.mean
        covariance = None if plug_in else fit.predictive.covariance

        def parameters(design: Design) -> Array:
            eta = self._checked(design, coef)[0]
            variance = (
                covariance.of_scores(design)[:, 0, 0] if covariance else np.zeros(len(design))
            )
            sd = np.sqrt(dispersion * np.maximum(variance, 0))
            with np.errstate(divide="ignore"):
                return np.array([*eta, sd, dispersion / design.fit_weight]).T

        def distribution(parameters: Array) -> Distribution:
            eta, (sd, noise) = parameters.T[:-2], parameters.T[-2:]
            if plug_in:
                return fit.outcome.distribution(eta, noise)
            return fit.outcome.predictive(eta, sd, noise, fit.statistics.df)

        return PredictiveSteps(parameters, distribution)

    def score(
        self,
        X: TableLike,
        y: ColumnLike = None,
        sample_weight: ColumnLike = None,
        *,
        exposure: ColumnLike = None,
        offset: ColumnLike = None,
        trials: ColumnLike = None,
    ) -> float:
        """R², the share of the target's variance that is predicted. Arguments may name columns."""
        given = {"exposure": exposure, "offset": offset, "trials": trials}
        X, roles = self._new_roles(X, given, ("trials",))

        def summarize(block: Block) -> tuple[float, ColumnMoments]:
            design = self._design(block)
            y, w = design.target.astype(float), design.weight
            return float(w @ (y - self._predictions(design)) ** 2), ColumnMoments.of(y[:, None], w)

        missed, spread = self._total(summarize, X, y, sample_weight=sample_weight, **roles)
        return float(1 - missed / spread.scatter[0]) if spread.scatter[0] else float(not missed)
