"""What decisions cost on rows whose outcome is known."""

from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np

from likelier.arrays import Array
from likelier.data.cells import Level
from likelier.data.layout import recode
from likelier.data.names import Matcher
from likelier.data.spread import Spread
from likelier.decision.amounts import QuantileRule
from likelier.decision.cases import Cases
from likelier.decision.loss import LossTable
from likelier.decision.rule import Decisions, Rule
from likelier.engine.merge import merge_summaries
from likelier.engine.source import Source
from likelier.errors import DataError, listing
from likelier.models.summary import Grid, Summary

_GAP_IN_ERRORS = 2.58


@dataclass(frozen=True, eq=False, repr=False)
class CostReport:
    """Costs are means for one row, reweighted to the policy's base rate if it has one."""

    cost: float
    std_error: float
    expected_cost: float
    """What the model expected these decisions to cost."""
    miscalibrated: bool
    """Whether the two differ by more than chance allows, at the 1 % level."""
    baselines: dict[str, float]
    """The costs of simpler rules, and of perfect knowledge. They ignore any capacity."""
    n_rows: int
    shadow_prices: dict[Level, float] = field(default_factory=dict)
    """For each limited action: what one more place would save, in expectation."""
    outcomes: Grid | None = None
    reweighted: bool = False

    @property
    def counts(self) -> Any:
        """Rows by action and state, as a pandas frame. They are not reweighted to the base rate."""
        if self.outcomes is None:
            raise AttributeError("Amounts have no actions or states to count.")
        return self.outcomes.frame()

    def summary(self) -> Summary:
        rules = {"this policy": self.cost} | self.baselines
        grids = [Grid({"rule": list(rules), "cost": list(rules.values())})]
        grids += [self.outcomes] if self.outcomes else []
        notes = [
            f"Room for one more {action!r} would save {price:.4g}."
            if price
            else f"The limit on {action!r} costs nothing."
            for action, price in self.shadow_prices.items()
        ]
        if self.reweighted:
            notes.append("Costs are reweighted to the base rate. Counts are of these rows.")
        if self.miscalibrated:
            notes.append(
                f"The model expected {self.expected_cost:.4g} a row, and the decisions cost "
                f"{self.cost:.4g}. The gap is beyond chance, so it is miscalibrated on these "
                "rows: check the base rate, and whether the model suits the data."
            )
        facts = {
            "cost": self.cost,
            "std_error": self.std_error,
            "expected_cost": self.expected_cost,
        }
        return Summary(
            "Cost of the decisions, for one row", facts | {"rows": self.n_rows}, grids, notes
        )

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _report(
    strata: list[Spread], shares: Array, names: list[str], rows: int, **more: Any
) -> CostReport:
    """Each stratum's columns are the cost, its excess over the expected, and then the baselines."""
    mean = shares @ np.array([stratum.mean for stratum in strata])
    with np.errstate(divide="ignore", invalid="ignore"):
        each = [s.scatter / (s.weight * np.maximum(s.weight - 1, 0)) for s in strata]
    error = np.sqrt(shares**2 @ np.array(each))
    off = abs(mean[1]) > _GAP_IN_ERRORS * error[1] + 1e-9 * abs(mean[0]) and error[0] > 0
    baselines = dict(zip(names, mean[2:].tolist()))
    return CostReport(
        float(mean[0]),
        float(error[0]),
        float(mean[0] - mean[1]),
        bool(off),
        baselines,
        rows,
        **more,
    )


def _require_rows(total: Any) -> Any:
    if total is None:
        raise DataError("No row has both a target and a weight, so there is nothing to evaluate.")
    return total


def evaluate_actions(rule: Rule, cases: Source[Cases], base_rate: Array | None) -> CostReport:
    loss = rule.loss
    decisions, prices = rule.decide(cases)
    rows, counts, by_state = _require_rows(decisions.reduce(partial(_tally, loss)))
    if base_rate is None:
        strata, shares = [reduce(Spread.merge, by_state)], np.ones(1)
    else:
        if absent := [
            s for s, n, share in zip(loss.states, counts.sum(axis=0), base_rate) if share and not n
        ]:
            raise DataError(
                f"No row is in the state {listing(absent)}, so the cost cannot be reweighted to "
                "the base rate. Evaluate on more rows."
            )
        strata, shares = (
            [s for s, share in zip(by_state, base_rate) if share],
            base_rate[base_rate > 0],
        )
    names = [
        *(f"always {action}" for action in loss.actions),
        "likeliest class",
        "perfect knowledge",
    ]
    counts = counts.astype(int) if (counts % 1 == 0).all() else counts
    outcomes = loss.by_action(counts.T, "actions by state")
    return _report(
        strata,
        shares,
        names,
        rows,
        shadow_prices=prices,
        outcomes=outcomes,
        reweighted=base_rate is not None,
    )


def _tally(loss: LossTable, decided: Decisions) -> tuple[int, Array, tuple[Spread, ...]]:
    block, every, known = decided.cases.block, np.arange(len(decided)), Matcher(loss.states)
    states = recode(block.target, known.places(block.own_levels[-1]))
    if (states < 0).any():
        at = int(states.argmin())
        label = block.own_levels[-1][block.target[at]]
        raise DataError(
            f"The target has {label!r} in {block.where(at)}, which "
            f"is not among the states {listing(loss.states)}. Correct it, or drop the row."
        )
    costs = loss.in_states(states, decided.varying)
    if_likeliest = loss.in_states(decided.cases.belief.argmax(axis=1), decided.varying).argmin(
        axis=0
    )
    paid = costs[decided.choice, every]
    figures = np.array(
        [paid, paid - decided.expected_cost, *costs, costs[if_likeliest, every], costs.min(axis=0)]
    )
    shape = len(loss.actions), len(loss.states)
    counts = np.bincount(
        np.ravel_multi_index((decided.choice, states), shape), block.weight, np.prod(shape)
    )
    return (
        len(block),
        counts.reshape(shape),
        tuple(_spread(figures, block.weight, states == k) for k in range(shape[1])),
    )


def _spread(figures: Array, w: Array, chosen: Array) -> Spread:
    if not chosen.any():
        return Spread(*np.zeros((4, len(figures))))
    return Spread.of(np.ascontiguousarray(figures[:, chosen]).T, w[chosen])


def evaluate_amounts(rule: QuantileRule, sources: list[Source[Cases]]) -> CostReport:
    def tally(found: Cases) -> tuple[int, Spread]:
        amounts = rule.amounts(found)
        paid = rule.cost(found, amounts)
        others = rule.cost(found, found.belief.mean()), np.zeros(len(found))
        figures = np.array([paid, paid - rule.risk(found, amounts), *others])
        return len(found), Spread.of(figures.T, found.block.weight)

    totals = [total for cases in sources if (total := cases.reduce(tally))]
    rows, spread = _require_rows(reduce(merge_summaries, totals) if totals else None)
    return _report([spread], np.ones(1), ["the predicted mean", "perfect knowledge"], rows)
