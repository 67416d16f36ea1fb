"""What a policy holds once it is fitted, and how that becomes a rule and the cases to decide."""

from collections.abc import Iterator, Mapping
from copy import copy, deepcopy
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags

from likelier.arrays import Array
from likelier.data.cells import Level
from likelier.data.opening import open_table
from likelier.data.remarks import Remarks
from likelier.decision import beliefs, class_weights
from likelier.decision.beliefs import Forecaster
from likelier.decision.budget import Spending
from likelier.decision.cases import Cases, model_cases
from likelier.decision.class_priors import ClassPriors
from likelier.decision.evaluation import CostReport, evaluate_actions, evaluate_amounts
from likelier.decision.loss import AsymmetricLoss, CostTable, LossTable, Shares
from likelier.decision.other_libraries import Examples, for_scikit_learn, together
from likelier.decision.own_columns import OwnColumns
from likelier.decision.quantile_rule import QuantileRule
from likelier.decision.rule import BayesRule
from likelier.engine.source import Source
from likelier.errors import DataError
from likelier.estimator.drift import Drift, measure_drift
from likelier.estimator.estimator import Estimator
from likelier.inputs import ColumnLike, TableLike

if TYPE_CHECKING:
    from likelier.decision.justification import Justified


class PolicyState(BaseEstimator):
    """The rule is read from the parameters at each call, so costs may change after a fit."""

    model: BaseEstimator
    loss: CostTable | AsymmetricLoss | None
    base_rate: Shares | None
    capacity: Shares | None
    abstain: float | str | None
    spend: Spending | None
    budget: float | None
    prices: Shares | None
    prefit: bool
    _own_columns = OwnColumns()

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self) or bool(self.prefit)

    def __sklearn_tags__(self) -> Tags:
        return deepcopy(get_tags(self.model))

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        twin.model = self.model if self.prefit else twin.model
        return twin

    def _fit(
        self, X: TableLike, y: Any, roles: Mapping[str, Any], *, held_out: bool = False
    ) -> Self:
        """`held_out` says that a prefit model has not seen these rows."""
        model = self.model if self.prefit else clone(self.model)
        if not self._decides_amounts:
            beliefs.require_probabilities(model, fitted=self.prefit)
        fitted = copy(self)
        fitted._fitted, fitted._target = model, y if isinstance(y, str) else None
        fitted._sample_shares = fitted._unbending = fitted._weight_column = None
        X, features = open_table(X) if isinstance(X, str | PathLike) else X, None
        if isinstance(model, Estimator):
            if not self.prefit:
                model.fit(X, y, **roles)
        else:
            rows, weights = Examples.read(X, y, roles), roles.get("sample_weight")
            fitted._weight_column = weights if isinstance(weights, str) else None
            if not self.prefit:
                rows.fit(model)
            features = rows.X
            if y is not None and not self._decides_amounts:
                states = fitted._states()
                fitted._sample_shares = rows.shares(states)
                if class_weights.may_bend(model):
                    fitted._unbending = class_weights.measured(
                        model, rows, states, held_out=held_out
                    )
        used = fitted._read_rule().used
        fitted._own_columns = OwnColumns() if held_out else OwnColumns.of(model, X, features, used)
        self.__dict__.update(vars(fitted))
        return self

    @property
    def model_(self) -> Any:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This Policy is not fitted yet. Call `fit`, or pass prefit=True.")
        return self.model if self.prefit else self._fitted

    @property
    def classes_(self) -> Array:
        return self.model_.classes_

    @property
    def n_features_in_(self) -> int:
        return int(self.model_.n_features_in_)

    @property
    def _decides_amounts(self) -> bool:
        return isinstance(self.loss, AsymmetricLoss)

    def _states(self) -> tuple[Level, ...]:
        beliefs.require_probabilities(self.model_)
        return tuple(np.asarray(self.model_.classes_).tolist())

    def _base_rate(self) -> Array | None:
        return beliefs.read_base_rate(self.base_rate, self._states())

    @property
    def _columns(self) -> Mapping[str, str | None]:
        """The column that held each role at the fit, where one did."""
        if isinstance(self.model_, Estimator):
            return self.model_.schema_.roles
        state = vars(self)
        return {"y": state.get("_target"), "sample_weight": state.get("_weight_column")}

    def _read_rule(self) -> BayesRule | QuantileRule:
        if not isinstance(self.loss, AsymmetricLoss):
            self._priors().assumed()
            return BayesRule.read(
                LossTable.read(self.loss, self._states(), self.abstain),
                self.capacity,
                self.prices,
                self.spend,
                self.budget,
            )
        for name in ("base_rate", "capacity", "abstain", "spend", "budget", "prices"):
            if getattr(self, name) is not None:
                raise DataError(
                    f"{name} and the like need a table of actions, but this loss is of an amount."
                )
        beliefs.target_transform(self.model_)
        return QuantileRule.read(self.loss)

    def _action_rule(self, what: str) -> BayesRule:
        if isinstance(rule := self._read_rule(), QuantileRule):
            raise DataError(
                f"{what} need a table of actions, and AsymmetricLoss decides an amount."
            )
        return rule

    def _priors(self) -> ClassPriors:
        measured = map(vars(self).get, ("_sample_shares", "_unbending"))
        return ClassPriors(self.model_, self._states(), self._base_rate(), *measured)

    def _forecaster(self) -> Forecaster:
        correction = None if self._decides_amounts else self._priors().correction()
        return Forecaster(self.model_, not self._decides_amounts, correction)

    def _cases(
        self,
        rule: BayesRule | QuantileRule,
        X: TableLike,
        data: TableLike | None,
        roles: Mapping[str, ColumnLike],
        outcome: Mapping[str, ColumnLike],
        remarks: Remarks,
    ) -> Source[Cases]:
        own = self._own_columns
        if own.features and not hasattr(type(X), "to_delayed"):
            own.watch_features(X := for_scikit_learn(X), remarks)
        cases = model_cases(self._forecaster(), X, data, rule.used, roles, outcome, remarks)
        return own.watching_costs(cases, rule.used, remarks)

    def _justified(
        self, X: TableLike, data: TableLike | None, roles: Mapping[str, ColumnLike]
    ) -> "Iterator[Justified]":
        from likelier.decision.justification import justified
        from likelier.decision.reasons import Reasons

        rule, model, profile = self._read_rule(), self.model_, self._own_columns.features
        if hasattr(type(X), "to_delayed"):
            # The rows are read twice, and only rows that are held keep their order.
            X, found = together(cast(Any, X).persist(), {"data": data, **roles})
            data, roles = found.pop("data"), found
        if isinstance(model, Estimator):
            profile = model._training_profile
        if isinstance(X, str | PathLike):
            X = model.schema_.open(X) if isinstance(model, Estimator) else for_scikit_learn(X)
        with Remarks() as remarks:
            cases = self._cases(rule, X, data, roles, {}, remarks)
            yield from justified(rule, cases, Reasons.of(model, profile, X))

    def _drifts(self, X: TableLike, data: TableLike | None = None) -> list[Drift]:
        model, (features, costs) = self.model_, self._own_columns
        if isinstance(model, Estimator):
            found = model._drifts(X := model.schema_.open(X))
        elif features:
            found = [measure_drift(features, X, type(model).__name__)]
        else:
            raise DataError(
                f"{type(model).__name__} keeps no record of its training columns. Call "
                "policy.fit(X, y) on the training table, which notes them."
            )
        own = [measure_drift(costs, X if data is None else data, "The costs")] if costs else []
        return found + own

    def _report(self, rule: BayesRule | QuantileRule, cases: Source[Cases]) -> CostReport:
        if isinstance(rule, QuantileRule):
            return evaluate_amounts(rule, [cases])
        base_rate = beliefs.read_base_rate(self.base_rate, rule.loss.states)
        return evaluate_actions(rule, cases, base_rate)
