"""Why each row got its action: what it saves over the next best, and the cells behind that."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from likelier.arrays import Array
from likelier.data.cells import level_text
from likelier.decision.capacity import cheapest, chosen
from likelier.decision.cases import Cases
from likelier.decision.loss import LossTable
from likelier.decision.quantile_rule import QuantileRule
from likelier.decision.reasons import Reasons, joined
from likelier.decision.rule import BayesRule, Decisions
from likelier.engine.source import Source
from likelier.estimator.feed_faults import percent


class Justified(NamedTuple):
    action: Array
    expected_cost: Array
    runner_up: Array
    saving: Array
    reasons: Array


def justified(
    rule: BayesRule | QuantileRule, cases: Source[Cases], reasons: Reasons | None
) -> Iterator[Justified]:
    """A block of rows at a time."""
    if isinstance(rule, BayesRule):
        for found, probs, worth in rule.decide(cases).decisions.map(partial(_actions, rule.loss)):
            cells = (
                reasons.for_classes(probs, worth) if reasons else np.full(len(probs), "", object)
            )
            plain = (cells == "") & ~np.isnan(found.saving)
            cells[plain] = _chances(rule.loss, probs[plain], worth[plain])
            yield found._replace(reasons=joined(cells, found.reasons))
    else:
        for found in cases.map(partial(_amounts, rule)):
            yield (
                found._replace(reasons=reasons.for_amounts(len(found.action))) if reasons else found
            )


def _actions(loss: LossTable, decided: Decisions) -> tuple[Justified, Array, Array]:
    """With what limits and rules did, as the reasons so far. Then come the probabilities, and what
    the action saves over its rival in each state."""
    choice, risk, count = decided.choice, decided.risk, len(decided)
    others = np.where(choice == np.arange(len(risk))[:, None], np.inf, risk)
    saving = others.min(axis=0) - decided.expected_cost
    alone = np.isinf(saving)
    second = np.where(alone, choice, cheapest(others))
    # A row that a limit kept from its best action still needs a case against the next worse one.
    worse = np.where(others >= decided.expected_cost, others, np.inf)
    rival = np.where(worse.min(axis=0) < np.inf, cheapest(worse), second)
    by_state = (loss.in_states(np.full(count, k), decided.varying) for k in range(len(loss.states)))
    worth = np.column_stack([chosen(costs, rival) - chosen(costs, choice) for costs in by_state])
    names = np.array(list(map(level_text, loss.actions)), object)
    texts = np.where(saving < 0, "the limits leave no room for " + names[second], "")
    for name, own in zip(names, risk):
        if (barred := own == np.inf).any():
            texts[barred] = joined(texts[barred], np.array([f"{name} is ruled out"], object))
    runner_up = np.where(alone, None, loss.labels.astype(object)[second])  # type: ignore[call-overload]
    figures = decided.expected_cost, runner_up, np.where(alone, np.nan, saving)
    return Justified(loss.labels.take(choice), *figures, texts), decided.cases.belief, worth


def _chances(loss: LossTable, probs: Array, worth: Array) -> list[str]:
    """Where no cell favours the action: the chance of the state in which it is worst."""
    states = worth.argmin(axis=1)
    return [
        f"the chance of {level_text(loss.states[k])} is {percent(own[k])}"
        for k, own in zip(states, probs)
    ]


def _amounts(rule: QuantileRule, cases: Cases) -> Justified:
    """The runner-up is the outcome's mean, which is what a plain forecast would give."""
    cost, mean = rule.expected(cases, amounts := rule.amounts(cases))
    mean = np.round(mean) if getattr(cases.belief, "discrete", False) else mean
    saving = np.maximum(rule.expected_at(cases, mean) - cost, 0)
    return Justified(amounts, cost, mean, saving, np.full(len(cases), "", object))
