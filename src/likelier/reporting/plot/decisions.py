"""Plots of policies."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from likelier.arrays import Array
from likelier.data.cells import Level
from likelier.data.remarks import Remarks
from likelier.decision.cases import held
from likelier.decision.loss import by_name
from likelier.decision.policy import Policy
from likelier.decision.reweighting import WeightTotals, true_states
from likelier.decision.rule import Decisions
from likelier.decision.thresholds import cost_lines, winning_ranges
from likelier.errors import DataError
from likelier.inputs import TableLike
from likelier.reporting import style
from likelier.reporting.sample import Sample, require_kind
from likelier.reporting.style import BLUE, GREY, INK, ORANGE, plain

_MOST_ROWS = 20_000


def risk(
    policy: Policy,
    *,
    state: Level | None = None,
    data: TableLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """For two states: each action's expected cost against the probability, and the thresholds.

    If the costs use columns, `data` is the one row to use. Frozen prices count, and limits do not.
    """
    require_kind(policy, isinstance(policy, Policy), "an lk.Policy")
    rule = policy._action_rule("Risk plots")
    lines, k = cost_lines(rule, state, data)
    ax = style.prepared(ax, f"probability of {plain(rule.loss.states[k])}", "expected cost")
    colours, ranges, peak = style.colours(len(lines)), winning_ranges(lines), -np.inf
    handles = [
        ax.plot([0, 1], line, color=colours[a], ls=style.dashes(a), lw=1.3)[0]
        for a, line in enumerate(lines)
    ]
    for a, low, high in ranges:
        costs = np.interp([low, high], [0, 1], lines[a])
        ax.plot([low, high], costs, color=colours[a], lw=4, solid_capstyle="butt")
        ax.axvspan(low, high, color=colours[a], alpha=0.1, lw=0)
        peak = max(peak, *costs)
        if high < 1:
            ax.axvline(high, color=GREY, lw=0.8)
            place: dict[str, Any] = {
                "xycoords": ("data", "axes fraction"),
                "textcoords": "offset points",
                "va": "top",
                "bbox": {"fc": "white", "lw": 0, "pad": 1.5},
            }
            ax.annotate(
                f"{high:.3g}", (high, 1), (3, -3 - 12 * (a % 2)), fontsize=9, color=INK, **place
            )
    span = peak - lines.min() or 1.0
    ax.set(
        xlim=(0, 1),
        ylim=(lines.min() - 0.05 * span, min(lines.max(), peak + 2 * span) + 0.15 * span),
    )
    style.legend(ax, handles, rule.loss.actions)
    return ax


def capacity(
    policy: Policy, X: TableLike, *, action: Level | None = None, ax: Axes | None = None
) -> Axes:
    """The expected cost for one row of `X`, as one action's limit grows. Other limits stay.

    Rows with a target are reweighted, as they are for shadow prices.
    """
    require_kind(policy, isinstance(policy, Policy), "an lk.Policy")
    return capacity_curve(policy, Sample.of(policy, X, {}, _MOST_ROWS), action=action, ax=ax)


def capacity_curve(
    policy: Policy, sample: Sample, *, action: Level | None = None, ax: Axes | None = None
) -> Axes:
    rule = policy._action_rule("Capacity plots")
    if action is None and not rule.limits:
        raise DataError("The policy has no capacity. Say which action to limit, with action=.")
    at = next(
        iter(
            rule.limits
            if action is None
            else by_name({action: 0}, rule.loss.actions, "action=", "action")
        )
    )
    rows = WeightTotals.of(sample.weight).size / sample.fraction
    shares = {a: min(v, rows) / rows if isinstance(v, int) else v for a, v in rule.limits.items()}
    if len(sample) > _MOST_ROWS:
        sample = sample.take(
            np.sort(np.random.default_rng(0).permutation(len(sample))[:_MOST_ROWS])
        )
    known = {role: sample.roles.get(role) for role in ("y", "sample_weight")}
    base_rate, states = None if known["y"] is None else policy._base_rate(), rule.loss.states
    with Remarks() as remarks:
        data = sample.table if rule.columns else None
        cases = held(policy._cases(rule, sample.X, data, {}, known, remarks))
    size = WeightTotals.of(sample.weight).size
    if rule.budget is not None:
        rule = replace(rule, budget=rule.budget * size / rows)

    def tally(decided: Decisions) -> tuple[WeightTotals, Array]:
        block, (taken, row, w) = decided.cases.block, decided.pieces()
        strata = np.zeros(len(block), int) if base_rate is None else true_states(block, states)
        figures = decided.risk[taken, row], taken == at
        totals = [np.bincount(strata[row], w * each, len(states)) for each in figures]
        return WeightTotals.of(block.weight, strata, len(states)), np.array(totals)

    def outcome(share: float) -> Array:
        """The expected cost for one row, and the share of rows that take the action."""
        counts = {a: round(value * size) for a, value in sorted((shares | {at: share}).items())}
        decided = replace(rule, limits={**counts}).decide(cases, base_rate)[0]
        weights, totals = decided.reduce(tally)
        return totals @ weights.factors(base_rate, states) / weights.size

    others = sum(share for a, share in shares.items() if a != at)
    least = (
        max(1 - others, 0) + len(shares) / size if len(shares | {at: 0}) == len(rule.prices) else 0
    )
    grid = np.linspace(least, min(1, 1.15 * max(outcome(1.0)[1], shares.get(at, 0), 0.02)), 41)
    ax = style.prepared(
        ax, f"limit on {plain(rule.loss.actions[at])}, in % of rows", "expected cost for one row"
    )
    ax.plot(100 * grid, [outcome(share)[0] for share in grid], color=BLUE, lw=2)
    if at in shares:
        now = ax.plot(100 * shares[at], outcome(max(shares[at], least))[0], "o", color=ORANGE, ms=8)
        style.legend(ax, now, ["this policy"])
    return ax
