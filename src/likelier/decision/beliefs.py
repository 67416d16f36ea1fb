"""What a model believes of each row, whether it is one of ours or scikit-learn's."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from likelier.arrays import Array
from likelier.data.cells import Level
from likelier.decision.loss import Shares, for_every_state
from likelier.decision.other_libraries import features_for, final_step
from likelier.decision.transformed import Transformed
from likelier.decision.transforms import Transform
from likelier.distributions.base import Distribution
from likelier.distributions.continuous import Normal
from likelier.errors import DataError
from likelier.estimator.chunk_predictor import ModelInput
from likelier.estimator.estimator import Estimator, require_roles
from likelier.inputs import ColumnLike, TableLike

_SUM_TOLERANCE = 1e-6
"""Shares that were typed to six decimals may miss 1 by this much."""


def require_probabilities(model: Any, *, fitted: bool = True) -> None:
    # Some models, such as a stack, only know once they are fitted.
    if not hasattr(model if fitted else type(final_step(model)), "predict_proba"):
        name = type(final_step(model)).__name__
        raise DataError(
            f"{name} gives no class probabilities, and expected costs need them. Use "
            "lk.LogisticRegression, or wrap a classifier in scikit-learn's CalibratedClassifierCV. "
            "For a regression, use loss=lk.AsymmetricLoss(under, over)."
        )


class Correction(NamedTuple):
    """Turns probabilities `p` into `(p + floor) ** power * tilt`, and makes those sum to 1."""

    tilt: Array
    power: float = 1.0
    floor: float = 1e-300
    """The default only avoids 0 / 0 in a row whose one possible class has a base rate of zero."""

    def __call__(self, probs: Array) -> Array:
        scaled = (probs + self.floor) ** self.power * self.tilt
        return scaled / (scaled @ np.ones(len(self.tilt)))[:, None]


def probabilities(model: Any, X: TableLike) -> Array:
    """rows × classes"""
    X = features_for(model, X)
    probs = (
        model.predict_dist(X).probs if hasattr(model, "predict_dist") else model.predict_proba(X)
    )
    return np.asarray(probs, dtype=float)


def target_transform(model: Any) -> Transform | None:
    """What the model's formula does to its target. One that cannot be undone is refused."""
    formula = getattr(getattr(model, "terms_", None), "formula", None)
    response = formula and formula.response
    return Transform.of(response.expression) if response and not response.is_column else None


class Forecaster(NamedTuple):
    """Gives what decisions rest on: class probabilities, or the distribution of an amount.

    Probabilities are corrected to the base rate. Amounts are in the units of the target's column,
    whatever a formula does to it.
    """

    model: Any
    labelled: bool
    correction: Correction | None = None

    @property
    def works_by_block(self) -> bool:
        model = self.model
        ours = isinstance(model, Estimator) and hasattr(model, "predict_dist")
        return ours and hasattr(type(model), "classes_") == self.labelled

    def by_block(self, plug_in: bool = False) -> Callable[[ModelInput], Any]:
        predictive, transform = self.model._predictive(plug_in), target_transform(self.model)
        if self.labelled:
            return lambda design: self._corrected(predictive(design).probs)
        return lambda design: _untransformed(predictive(design), transform)

    def of_table(self, X: TableLike, roles: Mapping[str, ColumnLike]) -> Any:
        model = self.model
        if self.labelled:
            require_roles(roles, ())
            return self._corrected(probabilities(model, X))
        X = features_for(model, X)
        if hasattr(model, "predict_dist") and not hasattr(model, "classes_"):
            return _untransformed(model.predict_dist(X, **roles), target_transform(model))
        if "return_std" in inspect.signature(final_step(model).predict).parameters:
            return Normal(*model.predict(X, return_std=True))
        raise DataError(
            "AsymmetricLoss needs a distribution of amounts, which "
            f"{type(final_step(model)).__name__} does not give. Use lk.LinearRegression or lk.GLM."
        )

    def _corrected(self, probs: Array) -> Array:
        return probs if self.correction is None else self.correction(probs)


def _untransformed(amount: Distribution, transform: Transform | None) -> Distribution | Transformed:
    return amount if transform is None else Transformed(amount, transform)


def read_base_rate(base_rate: Shares | None, states: tuple[Level, ...]) -> Array | None:
    if base_rate is None:
        return None
    given = for_every_state(base_rate, states, "The base rate")
    numeric = all(isinstance(share, int | float | np.number) for share in given)
    if not numeric or not (
        0 <= min(given) <= max(given) <= 1 and abs(sum(given) - 1) <= _SUM_TOLERANCE
    ):
        raise DataError(f"The base rate must be shares that sum to 1, but it is {dict(base_rate)}.")
    return np.array(given, dtype=float) / sum(given)


def stated_prior(model: Any) -> Array | None:
    """The class shares that a model's probabilities take for granted, if it keeps them."""
    model = final_step(model)
    for name in ("class_prior_", "priors_"):
        if hasattr(model, name):
            return np.asarray(getattr(model, name), dtype=float)
    if hasattr(model, "class_log_prior_"):
        return np.exp(model.class_log_prior_)
    # A policy that is scored, or wrapped in another, has already applied its base rate.
    return model._priors().wanted() if hasattr(model, "_forecaster") else None
