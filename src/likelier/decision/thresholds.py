"""For two states: the stretch of probability over which each action is best."""

from typing import Any

import numpy as np

from likelier.arrays import Array
from likelier.decision.cases import known_cases
from likelier.decision.loss import by_name
from likelier.decision.rule import BayesRule
from likelier.errors import DataError


def cost_lines(rule: BayesRule, state: Any, row: Any) -> tuple[Array, int]:
    """Each action's priced cost if `state` is impossible and if certain; and the state's place."""
    loss = rule.loss
    if len(loss.states) != 2:
        raise DataError(f"Thresholds need two states, and the model has {len(loss.states)}.")
    (k,) = by_name({loss.states[1] if state is None else state: 0}, loss.states, "state=", "state")
    cases = known_cases(np.full((1, 2), 0.5), 1, row, rule.used, {}, labelled=True)
    (free,) = cases.map(rule.unlimited)
    lines = loss.in_states(np.array([1 - k, k]), free.varying.repeat(2, axis=1))
    return np.where(free.risk < np.inf, lines + rule.surcharges(free.spend), np.inf), k


def winning_ranges(lines: Array) -> list[tuple[int, float, float]]:
    """Each winning action with its range of p, given its costs at p = 0 and p = 1 (actions × 2)."""
    allowed = np.flatnonzero(lines[:, 0] < np.inf).tolist()
    start, slope = lines[allowed, 0], lines[allowed, 1] - lines[allowed, 0]
    ranges: list[tuple[int, float, float]] = []
    p, best = 0.0, int(np.lexsort((slope, start))[0])
    while True:
        falling = np.flatnonzero(slope < slope[best])
        crossing = (start[falling] - start[best]) / (slope[best] - slope[falling])
        if not falling.size or crossing.min() >= 1:
            return [*ranges, (allowed[best], p, 1.0)]
        first = np.lexsort((slope[falling], crossing))[0]
        if crossing[first] > p:
            ranges.append((allowed[best], p, p := float(crossing[first])))
        best = int(falling[first])


def threshold_table(lines: Array, actions: tuple[Any, ...], state: Any, prior_odds: float) -> Any:
    import pandas as pd

    winners, *ends = zip(*winning_ranges(lines))
    low, high = np.array(ends)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = {
            "ratio_from": low / (1 - low) / prior_odds,
            "ratio_to": high / (1 - high) / prior_odds,
        }
    index = pd.Index([actions[at] for at in winners], name="action")
    return pd.DataFrame(
        {"state": state, "probability_from": low, "probability_to": high, **ratios}, index
    )
