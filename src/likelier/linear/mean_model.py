"""What `LinearRegression` and `GLM` share: an outcome that is a number."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import RegressorMixin

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.column_moments import ColumnMoments
from likelier.data.training import Training
from likelier.distributions.base import Distribution
from likelier.errors import DataError, listing, warn
from likelier.estimator.chunk_predictor import PredictiveSteps
from likelier.estimator.estimator import Estimator, require_roles, require_two_classes
from likelier.inputs import ColumnLike, TableLike
from likelier.linear.bayesian import BayesianLinearModel
from likelier.linear.fit import Fit
from likelier.linear.marginal_effects import Response
from likelier.linear.prediction import NewRows, describe, distribution_from
from likelier.linear.score_model import ScoreModel, finite_scores
from likelier.linear.score_shares import ScoreShares
from likelier.linear.training_design import where_exposed
from likelier.outcomes.outcome import Outcome
from likelier.terms.design import Design
from likelier.terms.terms import Terms

if TYPE_CHECKING:
    import pandas as pd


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
        for name, (value, error) in self._further().items():
            self.__dict__.update({f"{name}_": value, f"{name}_se_": error})

    def _further(self) -> dict[str, tuple[float, float]]:
        """The outcome's other parameters that are the same in every row, with their errors."""
        fit, outcome = self.fit_, self.fit_.outcome
        found = {name: (value, outcome.shape_errors[name]) for name, value in outcome.shape.items()}
        for k, parameter in enumerate(outcome.parameters[1:], 1):
            if not fit.estimated[k, 1:].any():
                name, value, slope = outcome.on_own_scale(parameter, float(fit.intercepts[k]))
                found[name] = value, slope * float(fit.standard_errors()[k, 0])
        return found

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
        return facts | {name: value for name, (value, _) in self._further().items()}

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
        fit = self.fit_
        # The mean of a straight line is its value at the mean.
        if fit.outcome.is_least_squares and not fit.smooths:
            return self._checked(design, fit.point_estimate)[1]
        return where_exposed(design, fit.by_pieces(self._mean, design))

    def _mean(self, design: Design) -> Array:
        """Averaged over any empty cells, unless some of their values would leave no mean."""
        (eta, mean), outcome = self._checked(design, self.fit_.point_estimate), self.fit_.outcome
        if (unknowns := self.fit_.unknowns(design, new_levels=False)) is None:
            return mean

        def valid_mean(eta: Array) -> Array:
            return np.where(outcome.allows(eta), outcome.mean(eta), np.nan)[None]

        with np.errstate(all="ignore"):
            (average,) = unknowns.average(valid_mean, eta)
        return np.where(np.isfinite(average) & unknowns.variances.any(axis=0), average, mean)

    def _predict(self, X: TableLike, **given: ColumnLike) -> Array:
        X, roles = self._new_roles(X, given, ())
        return self._apply(self._predictions, X, **roles)

    def explain(
        self, X: TableLike, *, exposure: ColumnLike = None, offset: ColumnLike = None
    ) -> "pd.DataFrame":
        """Each row's score, as `baseline` plus a share for each column or pair of columns.

        The score is on the link's scale. `baseline` is its training average, and each share is
        measured from its own. An `offset`, and the log of an `exposure`, have their own columns.
        """
        X, roles = self._new_roles(X, {"offset": offset, "exposure": exposure}, ())
        given = tuple(role for role, value in roles.items() if value is not None)
        shares = ScoreShares(self.fit_, np.eye(1, self.fit_.outcome.outputs), roles=given)
        return self._explained(shares, X, **roles)

    def _response(self) -> Response:
        outcome = self.fit_.outcome
        return Response(lambda eta: np.where(outcome.allows(eta), outcome.mean(eta), np.nan)[None])

    def _predictive_roles(
        self, X: TableLike, given: Mapping[str, ColumnLike]
    ) -> tuple[TableLike, dict[str, ColumnLike]]:
        roles = dict.fromkeys(("exposure", "offset", "trials", "precision_weight"))
        require_roles(given, roles)
        return self._new_roles(X, {**roles, **given}, ("trials",))

    def _predictive(
        self, plug_in: bool, rows: NewRows | None = None
    ) -> PredictiveSteps[Distribution]:
        plug_in, fit = plug_in or not self._reports_uncertainty(), self.fit_
        if np.isnan(fit.statistics.dispersion):
            raise DataError(
                "The fit left no rows over to estimate the noise, so it has no predictive "
                "distribution. Add rows, remove terms, or give the noise."
            )
        for misfit in fit.statistics.misfits:
            warn(misfit)
        coef = fit.point_estimate if plug_in else fit.predictive.mean

        def parameters(design: Design) -> Array:
            return describe(fit, design, self._checked(design, coef)[0], plug_in)

        width = 0 if plug_in else fit.outcome.outputs**2 // 4 + 1
        return PredictiveSteps(
            partial(fit.by_pieces, parameters, width=width),
            partial(distribution_from, fit, plug_in, rows),
        )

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
        return explained_share(self, X, y, sample_weight=sample_weight, **roles)


def explained_share(model: Estimator, X: TableLike, y: ColumnLike, **roles: ColumnLike) -> float:
    """R², the share of the target's variance that the model predicts."""

    def summarize(block: Block) -> tuple[float, ColumnMoments]:
        design = model._design(block)
        y, w = design.target.astype(float), design.weight
        return float(w @ (y - model._predictions(design)) ** 2), ColumnMoments.of(y[:, None], w)

    missed, spread = model._total(summarize, X, y, **roles)
    return float(1 - missed / spread.scatter[0]) if spread.scatter[0] else float(not missed)
