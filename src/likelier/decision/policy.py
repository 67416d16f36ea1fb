"""A model, and the costs that turn its probabilities into actions."""

from collections.abc import Iterator
from copy import copy
from dataclasses import astuple
from typing import TYPE_CHECKING, NamedTuple, Self, cast

import numpy as np
from sklearn.base import BaseEstimator

from likelier.arrays import Array
from likelier.data.cells import Level
from likelier.data.remarks import Remarks
from likelier.decision import folds
from likelier.decision.budget import Spending
from likelier.decision.cases import has_column
from likelier.decision.evaluation import CostReport
from likelier.decision.loss import AsymmetricLoss, CostTable, Shares
from likelier.decision.policy_state import PolicyState
from likelier.decision.quantile_rule import QuantileRule
from likelier.decision.rule import BayesRule
from likelier.decision.thresholds import cost_lines, threshold_table
from likelier.errors import DataError, each_warning_once
from likelier.estimator.drift import drift_frame
from likelier.estimator.estimator import require_target
from likelier.estimator.summary import Grid, Summary, shown
from likelier.inputs import ColumnLike, TableLike

if TYPE_CHECKING:
    from pandas import DataFrame


class Decided(NamedTuple):
    probs: Array
    action: Array
    expected_cost: Array


class Policy(PolicyState):
    """Chooses, for each row, the action with the least expected cost.

    Parameters
    ----------
    model : estimator
        One of ours, or any scikit-learn classifier or pipeline with `predict_proba`.
    loss : dict or AsymmetricLoss, optional
        Maps each action to its cost, or to a cost for each state by name. A cost is a number, or
        arithmetic over columns; a gain is a negative cost, and an infinite cost rules the action
        out for that row. The default is zero-one loss.
    base_rate : dict, optional
        Each state's share in the world, where the sample's shares differ from it.
    capacity : dict, optional
        For some actions, the most rows of one call that may take it: a share (float) or a count.
        Evaluations and prices count rows as reweighted by their weights and the base rate.
    abstain : float or str, optional
        The cost of a further action, "abstain".
    spend : dict, optional
        What some actions take from the budget: a number, or arithmetic over columns. It only uses
        up the budget. What an action costs belongs in `loss`.
    budget : float, optional
        The most that the rows of one call may spend together.
    prices : dict, optional
        A surcharge on some actions, and under "budget" on each unit spent. It steers the choice
        but is no cost. See `at_prices`.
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
        spend: Spending | None = None,
        budget: float | None = None,
        prices: Shares | None = None,
        prefit: bool = False,
    ) -> None:
        self.model = model
        self.loss = loss
        self.base_rate = base_rate
        self.capacity = capacity
        self.abstain = abstain
        self.spend = spend
        self.budget = budget
        self.prices = prices
        self.prefit = prefit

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

    @property
    def actions_(self) -> Array:
        """The columns of `risk`."""
        rule = self._read_rule()
        return rule.loss.labels if isinstance(rule, BayesRule) else np.array(["amount"])

    def predict(self, X: TableLike, data: TableLike | None = None, **roles: ColumnLike) -> Array:
        """An action for each row, or under `AsymmetricLoss` an amount.

        `data` holds the columns that the costs use, if `X` does not. A capacity or a budget holds
        over the rows of this one call. `roles` go to the model: an `exposure`, say.
        """
        rule = self._read_rule()
        with Remarks() as remarks:
            cases = self._cases(rule, X, data, roles, {}, remarks)
            return (
                rule.actions(cases) if isinstance(rule, BayesRule) else cases.gather(rule.amounts)
            )

    def decisions(self, X: TableLike) -> Iterator[Decided]:
        """`predict` with its probabilities, a stretch of rows at a time."""
        rule = self._action_rule("Decisions")
        labels = rule.loss.labels
        with Remarks() as remarks:
            decided = rule.decide(self._cases(rule, X, None, {}, {}, remarks))[0]
            yield from decided.map(
                lambda d: Decided(d.cases.belief, labels.take(d.choice), d.expected_cost)
            )

    def explain(
        self, X: TableLike, data: TableLike | None = None, **roles: ColumnLike
    ) -> "DataFrame":
        """Each row's `action`, as in `predict`, with its `expected_cost` and the case for it.

        `runner_up` is the best other action, and `saving` is how much more that would cost. The
        saving is negative where a limit kept the row from its best action. `reasons` names up to
        three cells that most favour the action. For an amount, the runner-up is the predicted mean.
        """
        import pandas as pd

        parts = [pd.DataFrame(part._asdict()) for part in self._justified(X, data, roles)]
        whole = pd.concat(parts, ignore_index=True)
        return whole.set_axis(X.index) if isinstance(X, pd.DataFrame) else whole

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
        name a column, which is then no feature. Limits hold over all the tested rows together.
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
        """What one more place for a limited action, or one more unit of "budget", should save.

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
        priced.prices, priced.capacity, priced.budget = prices or self.prices, None, None
        return priced

    def drift(self, X: TableLike, data: TableLike | None = None) -> "DataFrame":
        """How each column of new rows differs from training, as in a model's `drift`.

        It also covers the numbers that only the costs use, if the training table had them.
        """
        return drift_frame(self._drifts(X, data))

    def thresholds(self, state: Level | None = None, data: TableLike | None = None) -> "DataFrame":
        """For two states: a frame of the range in which each action wins, if it ever does.

        The ranges are of the probability of `state`, by default the second class, and of its
        likelihood ratio to the other. If costs use columns, `data` is the one row to use.
        """
        rule = self._action_rule("Thresholds")
        if rule.is_limited:
            raise DataError(
                "A capacity or a budget has no fixed thresholds. Use at_prices(table).thresholds()."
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
        settings = {
            "Base rate": self.base_rate,
            "Capacity": self.capacity,
            "Spend": self.spend,
            "Prices": self.prices,
        }
        notes = [
            f"{name}: {', '.join(f'{key} {shown(value)}' for key, value in given.items())}."
            for name, given in settings.items()
            if given is not None
        ]
        notes += [] if rule.budget is None else [f"Budget: {rule.budget:,.12g}."]
        return Summary(
            f"{title}: the cost of each action in each state", {}, [rule.loss.grid()], notes
        )
