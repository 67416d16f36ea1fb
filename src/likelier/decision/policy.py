"""A model, and the costs that turn its probabilities into actions."""

from collections.abc import Iterator, Mapping
from copy import copy, deepcopy
from dataclasses import astuple
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags

from likelier.arrays import Array
from likelier.data.cells import Level
from likelier.data.remarks import Remarks
from likelier.decision import beliefs, class_weights, folds
from likelier.decision.beliefs import Forecaster
from likelier.decision.cases import Cases, has_column, model_cases
from likelier.decision.class_priors import ClassPriors
from likelier.decision.evaluation import CostReport, evaluate_actions, evaluate_amounts
from likelier.decision.loss import AsymmetricLoss, CostTable, LossTable, Shares
from likelier.decision.other_libraries import Examples
from likelier.decision.quantile_rule import QuantileRule
from likelier.decision.rule import BayesRule
from likelier.decision.thresholds import cost_lines, threshold_table
from likelier.engine.source import Source
from likelier.errors import DataError, each_warning_once
from likelier.estimator.estimator import Estimator, require_target
from likelier.estimator.summary import Grid, Summary, shown
from likelier.inputs import ColumnLike, TableLike

if TYPE_CHECKING:
    from pandas import DataFrame


class Decided(NamedTuple):
    probs: Array
    action: Array
    expected_cost: Array


class Policy(BaseEstimator):
    """Chooses, for each row, the action with the least expected cost.

    Parameters
    ----------
    model : estimator
        One of ours, or any scikit-learn classifier or pipeline with `predict_proba`.
    loss : dict or AsymmetricLoss, optional
        Maps each action to its cost, or to a cost for each state by name. A cost is a number, or
        arithmetic over columns; a gain is a negative cost. The default is zero-one loss.
    base_rate : dict, optional
        Each state's share in the world, where the sample's shares differ from it.
    capacity : dict, optional
        For some actions, the most rows of one call that may take it: a share (float) or a count.
        Evaluations and prices count rows as reweighted by their weights and the base rate.
    abstain : float or str, optional
        The cost of a further action, "abstain".
    prices : dict, optional
        A surcharge on some actions, which steers the choice but is no cost. See `at_prices`.
    prefit : bool
        Whether `model` is already fitted. `fit` is then optional, and leaves it as it is: it notes
        the class shares, and measures on copies how far any class weights have bent it.

    Examples
    --------
    >>> import likelier as lk
    >>> loans = {"debt": [1, 2, 3, 4, 5, 6], "status": "good good bad good bad bad".split()}
    >>> loss = {"lend": {"good": 0, "bad": "0.6 * amount"}, "refuse": {"good": 100, "bad": 0}}
    >>> policy = Policy(lk.LogisticRegression(), loss).fit(loans, "status")
    >>> policy.predict({"debt": [3, 3], "amount": [100, 1000]}).tolist()
    ['lend', 'refuse']
    """

    def __init__(
        self,
        model: BaseEstimator,
        loss: CostTable | AsymmetricLoss | None = None,
        base_rate: Shares | None = None,
        capacity: Shares | None = None,
        *,
        abstain: float | str | None = None,
        prices: Shares | None = None,
        prefit: bool = False,
    ) -> None:
        self.model = model
        self.loss = loss
        self.base_rate = base_rate
        self.capacity = capacity
        self.abstain = abstain
        self.prices = prices
        self.prefit = prefit

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self) or bool(self.prefit)

    def __sklearn_tags__(self) -> Tags:
        return deepcopy(get_tags(self.model))

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        twin.model = self.model if self.prefit else twin.model
        return twin

    def fit(
        self,
        X: TableLike,
        y: ColumnLike = None,
        sample_weight: ColumnLike = None,
        **roles: ColumnLike,
    ) -> Self:
        """Fit a copy of the model. Arguments after `X` are arrays or names of columns."""
        roles = roles if sample_weight is None else {"sample_weight": sample_weight, **roles}
        return self._fit(X, y, roles)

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
        if isinstance(model, Estimator):
            if not self.prefit:
                model.fit(X, y, **roles)
        else:
            rows, weights = Examples.read(X, y, roles), roles.get("sample_weight")
            fitted._weight_column = weights if isinstance(weights, str) else None
            if not self.prefit:
                rows.fit(model)
            if y is not None and not self._decides_amounts:
                states = fitted._states()
                fitted._sample_shares = rows.shares(states)
                if class_weights.may_bend(model):
                    fitted._unbending = class_weights.measured(
                        model, rows, states, held_out=held_out
                    )
        fitted._read_rule()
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
    def actions_(self) -> Array:
        """The columns of `risk`."""
        rule = self._read_rule()
        return rule.loss.labels if isinstance(rule, BayesRule) else np.array(["amount"])

    def predict(self, X: TableLike, data: TableLike | None = None, **roles: ColumnLike) -> Array:
        """An action for each row, or under `AsymmetricLoss` an amount.

        `data` holds the columns that the costs use, if `X` does not. A capacity holds over the
        rows of this one call. `roles` go to the model: an `exposure`, say.
        """
        rule = self._read_rule()
        with Remarks() as remarks:
            cases = self._cases(rule, X, data, roles, {}, remarks)
            return (
                rule.actions(cases) if isinstance(rule, BayesRule) else cases.gather(rule.amounts)
            )

    def decisions(self, X: TableLike) -> Iterator[Decided]:
        """`predict` with its reasons, a stretch of rows at a time, for output that must stream."""
        rule = self._action_rule("Decisions")
        labels = rule.loss.labels
        with Remarks() as remarks:
            decided = rule.decide(self._cases(rule, X, None, {}, {}, remarks))[0]
            yield from decided.map(
                lambda d: Decided(d.cases.belief, labels.take(d.choice), d.expected_cost)
            )

    def predict_proba(self, X: TableLike) -> Array:
        """The probabilities that decisions rest on: the predictive ones, at the base rate."""
        return self._forecaster().of_table(X, {})

    def risk(self, X: TableLike, data: TableLike | None = None, **roles: ColumnLike) -> Array:
        """Expected costs, rows × `actions_`."""
        rule = self._read_rule()
        with Remarks() as remarks:
            cases = self._cases(rule, X, data, roles, {}, remarks)
            if isinstance(rule, BayesRule):
                return cases.gather(lambda found: rule.unlimited(found).risk.T)
            return cases.gather(lambda found: rule.expected(found, rule.amounts(found))[0][:, None])

    def evaluate(
        self,
        X: TableLike,
        y: ColumnLike = None,
        sample_weight: ColumnLike = None,
        data: TableLike | None = None,
        **roles: ColumnLike,
    ) -> CostReport:
        """What the decisions cost where `y` is known. Hold those rows out of the fit."""
        rule, y = self._read_rule(), self._columns.get("y") if y is None else y
        require_target(y, self)
        outcome = {"y": y, "sample_weight": sample_weight}
        with Remarks() as remarks:
            return self._report(rule, self._cases(rule, X, data, roles, outcome, remarks))

    def cross_validate(
        self,
        X: TableLike,
        y: ColumnLike = None,
        sample_weight: ColumnLike = None,
        data: TableLike | None = None,
        *,
        cv: int | ColumnLike | folds.Splitter = 5,
        groups: ColumnLike = None,
        **roles: ColumnLike,
    ) -> CostReport:
        """`evaluate` from one table: each row is decided by a model that was fitted without it.

        `cv` is a count of shuffled folds, each row's fold, or a scikit-learn splitter, which need
        not test every row. Rows with one value of `groups` stay in one fold. Folds and groups may
        name a column, which is then no feature. A capacity holds over all the tested rows together.
        The policy itself need not be fitted, and is not changed.
        """
        if self.prefit:
            raise ValueError("Cross-validation refits the model, so it needs prefit=False.")
        roles = {"y": y, "sample_weight": sample_weight, **roles}
        with each_warning_once():
            return folds.cross_validate(self, X, data, cv, groups, roles)

    def score(self, X: TableLike, y: ColumnLike = None, sample_weight: ColumnLike = None) -> float:
        """Minus the cost for one row, so that a grid search finds the cheapest policy."""
        return -self.evaluate(X, y, sample_weight).cost

    def shadow_prices(
        self,
        X: TableLike,
        data: TableLike | None = None,
        *,
        y: ColumnLike = None,
        sample_weight: ColumnLike = None,
    ) -> dict[Level, float]:
        """For each limited action: what one more place would save, in expectation.

        Rows with a target are reweighted, as in `evaluate`. `y` and the weights default to the
        columns that held them at the fit. Rows with no target are taken for the world's own.
        """
        rule, base_rate = self._action_rule("Shadow prices"), self._base_rate()
        target, weights = (
            name if has_column(X, name) or has_column(data, name) else None
            for name in map(self._columns.get, ("y", "sample_weight"))
        )
        y, outcomes = target if y is None else y, [{"sample_weight": sample_weight}]
        w = weights if sample_weight is None else sample_weight
        if y is not None and (base_rate is not None or w is not None):
            outcomes.insert(0, {"y": y, "sample_weight": w})
        with Remarks() as remarks:
            # Targets that are all still unknown leave no row, and so no prices.
            for outcome in outcomes:
                rate = base_rate if "y" in outcome else None
                cases = self._cases(rule, X, data, {}, outcome, remarks)
                if prices := rule.decide(cases, rate, lean=True)[1]:
                    break
        return prices

    def at_prices(
        self,
        X: TableLike,
        data: TableLike | None = None,
        *,
        y: ColumnLike = None,
        sample_weight: ColumnLike = None,
    ) -> Self:
        """A policy that charges the `shadow_prices` of the reference rows `X`, in place of limits.

        It decides each row alone, and uses each limit about fully in the world that `X` stands for.
        """
        priced, prices = copy(self), self.shadow_prices(X, data, y=y, sample_weight=sample_weight)
        priced.prices, priced.capacity = prices or self.prices, None
        return priced

    def thresholds(self, state: Level | None = None, data: TableLike | None = None) -> "DataFrame":
        """For two states: a frame of the range in which each action wins, if it ever does.

        The ranges are of the probability of `state`, by default the second class, and of its
        likelihood ratio to the other. If costs use columns, `data` is the one row to use.
        """
        rule = self._action_rule("Thresholds")
        if rule.limits:
            raise DataError(
                "A capacity has no fixed thresholds. Use at_prices(table).thresholds()."
            )
        loss, (lines, k) = rule.loss, cost_lines(rule, state, data)
        prior = self._priors().wanted()
        odds = np.nan if prior is None else np.divide(prior[k], prior[1 - k] or np.nan)
        return threshold_table(lines, loss.actions, loss.states[k], odds)

    def summary(self) -> Summary:
        """The costs and limits. For the fit itself, see `model_.summary()`."""
        rule, title = self._read_rule(), f"Policy over {type(self.model_).__name__}"
        if isinstance(rule, QuantileRule):
            costs = {
                "miss": ["under", "over"],
                "cost a unit": [*astuple(cast(AsymmetricLoss, self.loss))],
            }
            return Summary(title, {}, [Grid(costs)])
        settings = {"Base rate": self.base_rate, "Capacity": self.capacity, "Prices": self.prices}
        notes = [
            f"{name}: {', '.join(f'{key} {shown(value)}' for key, value in given.items())}."
            for name, given in settings.items()
            if given is not None
        ]
        return Summary(
            f"{title}: the cost of each action in each state", {}, [rule.loss.grid()], notes
        )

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
                LossTable.read(self.loss, self._states(), self.abstain), self.capacity, self.prices
            )
        if any(v is not None for v in (self.base_rate, self.capacity, self.abstain, self.prices)):
            raise DataError("base_rate, capacity, abstain and prices need a table of actions.")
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
        return model_cases(self._forecaster(), X, data, rule.columns, roles, outcome, remarks)

    def _report(self, rule: BayesRule | QuantileRule, cases: Source[Cases]) -> CostReport:
        if isinstance(rule, QuantileRule):
            return evaluate_amounts(rule, [cases])
        base_rate = beliefs.read_base_rate(self.base_rate, rule.loss.states)
        return evaluate_actions(rule, cases, base_rate)
