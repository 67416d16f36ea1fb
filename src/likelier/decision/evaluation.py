"""What decisions cost on rows whose outcome is known."""

from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.data.cells import Level
from likelier.data.column_moments import ColumnMoments
from likelier.decision.baselines import Foresight, Groups, Limits
from likelier.decision.budget import BUDGET
from likelier.decision.capacity import cheapest
from likelier.decision.cases import Cases
from likelier.decision.programme import BUDGET_ROUNDING
from likelier.decision.quantile_rule import QuantileRule
from likelier.decision.reweighting import WeightTotals, true_states
from likelier.decision.rule import BayesRule, Decisions
from likelier.engine.merge import merge_summaries
from likelier.engine.source import Source
from likelier.errors import DataError
from likelier.estimator.chunk_predictor import Answer
from likelier.estimator.summary import Grid, Summary

_CRITICAL_Z = 2.58
"""A normal deviate is beyond this, on either side, 1 % of the time."""
_ROUNDING = 1e-9
"""A gap below this share of the cost is rounding, however small its standard error."""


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
    """The costs of simpler rules, and of perfect knowledge. Each keeps every limit."""
    n_rows: int
    shadow_prices: dict[Level, float] = field(default_factory=dict)
    """What one more place for a limited action, or one more unit of "budget", should save."""
    outcomes: Grid | None = None
    reweighted: bool = False
    shares: dict[Level, float] = field(default_factory=dict)
    """Of the reweighted rows, by action."""
    limited: tuple[Level, ...] = ()
    """The actions that have a limit, or a price in its place."""
    budget: float | None = None
    spent: float | None = None
    """What the decisions take from the budget, over all the rows."""
    gap: float | None = None
    """Over all the rows: how far the expected cost lies above the bound of the linear programme,
    which may divide a row among actions. No decisions within the budget can save more than this."""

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
            if action in self.limited
        ]
        notes += self._budget_notes()
        if self.limited:
            used = ", ".join(f"{a!r} for {100 * self.shares[a]:.3g} %" for a in self.limited)
            notes.append(
                f"The policy takes {used} of rows. Every other rule keeps the same limits."
            )
        if self.reweighted:
            notes.append(
                f"Costs {'and limits ' * bool(self.limited or self.budget)}are reweighted to "
                "the base rate. Counts are of these rows."
            )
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

    def _budget_notes(self) -> list[str]:
        if self.spent is None or self.budget is None:
            return [] if self.spent is None else [f"The policy spends {_money(self.spent)}."]
        spending = f"The policy spends {_money(self.spent)} of its budget of {_money(self.budget)}."
        if not (price := self.shadow_prices[BUDGET]):
            return [f"{spending} A larger budget would save nothing."]
        beaten = f"by more than {self.gap:.3g} in all" if self.gap else "at all"
        return [
            f"{spending} Each unit more would save {price:.3g}.",
            f"No other use of the budget could lower the expected cost {beaten}.",
        ]

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _money(amount: float) -> str:
    return f"{amount:,.0f}" if 999.95 <= amount < 1e15 else f"{amount:.4g}"


def _report(
    strata: list[ColumnMoments],
    sizes: Array,
    shares: Array,
    /,
    baselines: dict[str, float],
    rows: int,
    **more: Any,
) -> CostReport:
    """Each stratum's columns start with the cost, and its excess over the expected."""
    mean = shares @ np.array([stratum.mean for stratum in strata])
    with np.errstate(divide="ignore", invalid="ignore"):
        each = [s.scatter / (s.weight * max(n - 1, 0)) for s, n in zip(strata, sizes)]
    error = np.sqrt(shares**2 @ np.array(each))
    off = abs(mean[1]) > _CRITICAL_Z * error[1] + _ROUNDING * abs(mean[0]) and error[0] > 0
    cost, expected = float(mean[0]), float(mean[0] - mean[1])
    return CostReport(cost, float(error[0]), expected, bool(off), baselines, rows, **more)


def _require_rows(total: Answer | None) -> Answer:
    if total is None:
        raise DataError("No row has both a target and a weight, so there is nothing to evaluate.")
    return total


class _ActionTotals(NamedTuple):
    weights: WeightTotals
    counts: Array
    """actions × states"""
    by_state: tuple[ColumnMoments, ...]
    spent: Array
    """By state."""
    groups: Groups
    foresight: Foresight


def evaluate_actions(rule: BayesRule, cases: Source[Cases], base_rate: Array | None) -> CostReport:
    loss = rule.loss
    decisions, prices, use = rule.decide(cases, base_rate)
    limited = np.array(list(rule.limits)) if rule.limits else np.flatnonzero(rule.prices > 0)
    weights, counts, by_state, spent, groups, foresight = _require_rows(
        decisions.reduce(partial(_tally, rule, limited))
    )
    factors, size = weights.factors(base_rate, loss.states), weights.size
    if base_rate is None:
        strata = [reduce(ColumnMoments.merge, by_state)]
        sizes, shares = np.array([size]), np.ones(1)
    else:
        strata = [stratum for stratum, share in zip(by_state, base_rate) if share]
        sizes, shares = weights.sizes(base_rate > 0), base_rate[base_rate > 0]
    taken, spending = counts @ factors, float(spent @ factors)
    if use and 0 < spending - use.total <= 2 * BUDGET_ROUNDING * use.total:
        spending = use.total
    # Prices stand in for limits, so other rules get as much room and money as the prices gave.
    room = rule.room(weights, base_rate) if rule.limits else taken[limited]
    budget = use.total if use else spending if rule.budget_price > 0 else np.inf
    limits = Limits(limited, room, budget)
    rules: dict[str, int | None] = {f"always {name}": a for a, name in enumerate(loss.actions)}
    totals = {name: groups.cost(a, factors, limits) for name, a in rules.items()}
    totals["likeliest class"] = groups.cost(None, factors, limits)
    totals["perfect knowledge"] = foresight.cost(factors, limits)
    counts = counts if weights.fractional else np.rint(counts).astype(int)
    return _report(
        strata,
        sizes,
        shares,
        {name: total / size for name, total in totals.items() if total < np.inf},
        weights.rows,
        shadow_prices=prices,
        outcomes=loss.by_action(counts.T, "actions by state"),
        reweighted=base_rate is not None,
        shares=dict(zip(loss.actions, (taken / size).tolist())),
        limited=tuple(loss.actions[at] for at in limited),
        budget=use.total if use else None,
        spent=spending if rule.spend else None,
        gap=use.gap if use else None,
    )


def _tally(rule: BayesRule, limited: Index, decided: Decisions) -> _ActionTotals:
    loss, block = rule.loss, decided.cases.block
    states, shape = true_states(block, loss.states), (len(loss.actions), len(loss.states))
    costs, if_likeliest = (
        np.where(decided.risk < np.inf, loss.in_states(each, decided.varying), np.inf)
        for each in (states, decided.cases.belief.argmax(axis=1))
    )
    costs = np.ascontiguousarray(costs)
    spend = np.zeros(costs.shape) if decided.spend is None else decided.spend
    rows = block.weight, states, shape[1]
    groups = Groups.of(costs, spend, cheapest(if_likeliest), *rows)
    foresight, weights = Foresight.of(costs, spend, limited, *rows), WeightTotals.of(*rows)
    action, at, w = decided.pieces()
    paid, states = costs[action, at], states[at]
    figures = np.array([paid, paid - decided.risk[action, at]])
    spent = np.bincount(states, w * spend[action, at], shape[1]).astype(float)
    counts = np.bincount(np.ravel_multi_index((action, states), shape), w, np.prod(shape))
    by_state = tuple(_moments(figures, w, states == k) for k in range(shape[1]))
    return _ActionTotals(
        weights, counts.reshape(shape).astype(float), by_state, spent, groups, foresight
    )


def _moments(figures: Array, w: Array, chosen: Mask) -> ColumnMoments:
    if not chosen.any():
        return ColumnMoments(*np.zeros((4, len(figures))))
    return ColumnMoments.of(np.ascontiguousarray(figures[:, chosen]).T, w[chosen])


def evaluate_amounts(rule: QuantileRule, sources: list[Source[Cases]]) -> CostReport:
    def tally(found: Cases) -> tuple[WeightTotals, ColumnMoments]:
        amounts, w = rule.amounts(found), found.block.weight
        paid, (risk, mean) = rule.cost(found, amounts), rule.expected(found, amounts)
        figures = np.array([paid, paid - risk, rule.cost(found, mean)])
        return WeightTotals.of(w), ColumnMoments.of(figures.T, w)

    totals = [total for cases in sources if (total := cases.reduce(tally))]
    weights, spread = _require_rows(reduce(merge_summaries, totals) if totals else None)
    baselines = {"the predicted mean": float(spread.mean[2]), "perfect knowledge": 0.0}
    return _report([spread], np.array([weights.size]), np.ones(1), baselines, weights.rows)
