"""A model, and the costs that turn its probabilities into actions."""

from collections.abc import Callable, Iterator, Mapping
from copy import copy, deepcopy
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags

from likelier.arrays import Array
from likelier.data.cells import Level
from likelier.data.names import Matcher
from likelier.data.pairing import paired
from likelier.data.schema import unseen_gathered
from likelier.decision import beliefs, folds
from likelier.decision.amounts import QuantileRule
from likelier.decision.cases import Cases, known_cases, streamed_cases
from likelier.decision.evaluation import CostReport, evaluate_actions, evaluate_amounts
from likelier.decision.loss import AsymmetricLoss, LossTable
from likelier.decision.rule import Rule
from likelier.decision.thresholds import cost_lines, threshold_table
from likelier.engine.source import Source
from likelier.errors import DataError, each_warning_once
from likelier.models.base import Estimator, require_target
from likelier.models.summary import Grid, Summary, shown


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
    abstain : float or str, optional
        The cost of a further action, "abstain".
    prices : dict, optional
        A surcharge on some actions, which steers the choice but is no cost. See `at_prices`.
    prefit : bool
        Whether `model` is already fitted. `fit` is then optional, and only notes the class shares.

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
        model: Any,
        loss: Any = None,
        base_rate: Any = None,
        capacity: Any = None,
        *,
        abstain: Any = None,
        prices: Any = None,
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

    def __sklearn_tags__(self) -> Any:
        return deepcopy(get_tags(self.model))

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        twin.model = self.model if self.prefit else twin.model
        return twin

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **roles: Any) -> Self:
        """Fit a copy of the model. Arguments after `X` are arrays or names of columns."""
        X, y, sample_weight, roles = _paired(X, roles, y=y, sample_weight=sample_weight)
        roles = roles if sample_weight is None else {"sample_weight": sample_weight, **roles}
        model = self.model if self.prefit else clone(self.model)
        if not self._decides_amounts:
            beliefs.require_probabilities(model)
        target = y if isinstance(y, str) else None
        if not self.prefit:
            y, sample_weight = beliefs.fit_model(model, X, y, roles)
        elif isinstance(model, Estimator):
            y = None
        elif target:
            _, (y, sample_weight) = beliefs.split_columns(
                beliefs.for_scikit_learn(X), [y, sample_weight]
            )
        fitted = copy(self)
        fitted._fitted, fitted._target, fitted._sample_shares = model, target, None
        if y is not None and not self._decides_amounts:
            fitted._sample_shares = beliefs.class_shares(y, sample_weight, fitted._states)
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
        return rule.loss.labels if isinstance(rule, Rule) else np.array(["amount"])

    def predict(self, X: Any, data: Any = None, **roles: Any) -> Array:
        """An action for each row, or under `AsymmetricLoss` an amount.

        `data` holds the columns that the costs use, if `X` does not. A capacity holds over the
        rows of this one call. `roles` go to the model: an `exposure`, say.
        """
        rule = self._read_rule()
        with unseen_gathered():
            cases = self._cases(rule, X, data, roles)
            return rule.actions(cases) if isinstance(rule, Rule) else cases.gather(rule.amounts)

    def decisions(self, X: Any) -> Iterator[Decided]:
        """`predict` with its reasons, a stretch of rows at a time, for output that must stream."""
        rule = self._action_rule("Decisions")
        labels = rule.loss.labels
        decided = rule.decide(self._cases(rule, X, None, {}))[0]
        return decided.map(
            lambda d: Decided(d.cases.belief, labels.take(d.choice), d.expected_cost)
        )

    def predict_proba(self, X: Any) -> Array:
        """The probabilities that decisions rest on: the predictive ones, at the base rate."""
        return self._believer({})(X)

    def risk(self, X: Any, data: Any = None, **roles: Any) -> Array:
        """Expected costs, rows × `actions_`."""
        rule = self._read_rule()
        with unseen_gathered():
            cases = self._cases(rule, X, data, roles)
            if isinstance(rule, Rule):
                return cases.gather(lambda found: rule.unlimited(found).risk.T)
            return cases.gather(lambda found: rule.risk(found, rule.amounts(found))[:, None])

    def evaluate(
        self, X: Any, y: Any = None, sample_weight: Any = None, data: Any = None, **roles: Any
    ) -> CostReport:
        """What the decisions cost where `y` is known. Hold those rows out of the fit."""
        rule, outcome = self._read_rule(), {"y": self._target_in(y), "sample_weight": sample_weight}
        with unseen_gathered():
            return self._report(rule, self._cases(rule, X, data, roles, outcome))

    def cross_validate(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        data: Any = None,
        *,
        cv: Any = 5,
        **roles: Any,
    ) -> CostReport:
        """`evaluate` from one table: each row is decided by a model that was fitted without it.

        `cv` is a count of shuffled folds, each row's fold, or a scikit-learn splitter. A capacity
        holds over all the folds together. The policy itself need not be fitted, and is not changed.
        """
        if self.prefit:
            raise ValueError("Cross-validation refits the model, so it needs prefit=False.")
        X, y, sample_weight, data, roles = _paired(
            X, roles, y=y, sample_weight=sample_weight, data=data
        )
        outcome = {"y": y, "sample_weight": sample_weight}
        with each_warning_once():
            return folds.cross_validate(self, X, outcome, data, cv, roles)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the cost for one row, so that a grid search finds the cheapest policy."""
        return -self.evaluate(X, y, sample_weight).cost

    def shadow_prices(self, X: Any, data: Any = None) -> dict[Level, float]:
        """For each limited action: what one more place would save on these rows, in expectation."""
        rule = self._action_rule("Shadow prices")
        with unseen_gathered():
            return rule.decide(self._cases(rule, X, data, {}), lean=True)[1]

    def at_prices(self, X: Any, data: Any = None) -> Self:
        """A policy that charges the shadow prices of the reference rows `X`, in place of limits.

        It decides each row alone, and on rows like `X` it uses each limit about fully.
        """
        priced = copy(self)
        priced.prices, priced.capacity = self.shadow_prices(X, data) or self.prices, None
        return priced

    def thresholds(self, state: Any = None, data: Any = None) -> Any:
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
        prior = self._priors()[1]
        odds = np.nan if prior is None else np.divide(prior[k], prior[1 - k] or np.nan)
        return threshold_table(lines, loss.actions, loss.states[k], odds)

    def summary(self) -> Summary:
        """The costs and limits. For the fit itself, see `model_.summary()`."""
        rule, title = self._read_rule(), f"Policy over {type(self.model_).__name__}"
        if isinstance(rule, QuantileRule):
            costs = {"miss": ["under", "over"], "cost a unit": [self.loss.under, self.loss.over]}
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

    @property
    def _states(self) -> tuple[Level, ...]:
        beliefs.require_probabilities(self.model_)
        return tuple(np.asarray(self.model_.classes_).tolist())

    def _read_rule(self) -> Rule | QuantileRule:
        if not self._decides_amounts:
            self._priors()
            return Rule.read(
                LossTable.read(self.loss, self._states, self.abstain), self.capacity, self.prices
            )
        if any(
            value is not None
            for value in (self.base_rate, self.capacity, self.abstain, self.prices)
        ):
            raise DataError("base_rate, capacity, abstain and prices need a table of actions.")
        return QuantileRule.read(self.loss)

    def _action_rule(self, what: str) -> Rule:
        if isinstance(rule := self._read_rule(), QuantileRule):
            raise DataError(
                f"{what} need a table of actions, and AsymmetricLoss decides an amount."
            )
        return rule

    def _priors(self) -> tuple[Array | None, Array | None]:
        """The class shares that the model assumes, and those that decisions should."""
        sample = getattr(self, "_sample_shares", None)
        assumed = beliefs.assumed_prior(self.model_, self._states, sample)
        wanted = beliefs.read_base_rate(self.base_rate, self._states)
        if wanted is not None and assumed is None:
            raise DataError(
                "A base rate needs the class shares that the model was trained on, which it does "
                "not keep. Pass the training rows to policy.fit, which leaves the model as it is."
            )
        # Class weights bend probabilities, and costs have already said what matters more.
        if wanted is None and getattr(beliefs.final_step(self.model_), "class_weight", None):
            wanted = sample
        return assumed, assumed if wanted is None else wanted

    def _believer(self, roles: Mapping[str, Any]) -> Callable[[Any], Any]:
        if self._decides_amounts:
            return partial(beliefs.outcomes, self.model_, roles=roles)
        if roles:
            raise TypeError(f"A classifier takes no {', '.join(roles)}.")
        assumed, wanted = self._priors()
        tilt = None
        if assumed is not None and wanted is not None and wanted is not assumed:
            tilt = wanted / np.where(assumed > 0, assumed, np.inf)
        return partial(beliefs.probabilities, self.model_, tilt=tilt)

    def _target_in(self, y: Any) -> Any:
        if y is None:
            own = isinstance(self.model_, Estimator)
            y = self.model_.schema_.roles.get("y") if own else getattr(self, "_target", None)
        require_target(y, self)
        return y

    def _cases(
        self,
        rule: Rule | QuantileRule,
        X: Any,
        data: Any,
        roles: Mapping[str, Any],
        outcome: Mapping[str, Any] | None = None,
    ) -> Source[Cases]:
        outcome = outcome or {}
        X, data, *values, roles = _paired(X, roles, data=data, **outcome)
        model, believe, outcome = self.model_, self._believer(roles), dict(zip(outcome, values))
        labelled = isinstance(rule, Rule)
        if isinstance(model, Estimator):
            X = table = model.schema_.open(X)
            if not (table.chunks((), (), {}).in_memory or roles or data is not None):
                known = Matcher(
                    [*model.schema_.features, *filter(None, model.schema_.roles.values())]
                )
                used = tuple(
                    name
                    for name in table.names
                    if not model.schema_.named or known.find(name) is not None
                )
                return streamed_cases(believe, table, used, rule.columns, outcome, labelled)
        else:
            X = beliefs.for_scikit_learn(X)
        belief = believe(X)
        return known_cases(
            belief, belief.shape[0], X if data is None else data, rule.columns, outcome, labelled
        )

    def _report(self, rule: Rule | QuantileRule, cases: Source[Cases]) -> CostReport:
        if isinstance(rule, QuantileRule):
            return evaluate_amounts(rule, [cases])
        return evaluate_actions(
            rule, cases, beliefs.read_base_rate(self.base_rate, rule.loss.states)
        )


def _paired(X: Any, roles: Mapping[str, Any], **others: Any) -> tuple[Any, ...]:
    """`X`, each of the others, and the roles, with their rows in one order."""
    X, found = paired(X, {**others, **roles})
    return X, *(found[name] for name in others), {role: found[role] for role in roles}
