"""For two states: the stretch of probability over which each action is best."""

from typing import Any

import numpy as np

from likelier.arrays import Array


def winning_ranges(lines: Array) -> list[tuple[int, float, float]]:
    """Each winning action with its range of p, given its costs at p = 0 and p = 1 (actions × 2)."""
    start, slope = lines[:, 0], lines[:, 1] - lines[:, 0]
    ranges, p, best = [], 0.0, int(np.lexsort((slope, start))[0])
    while True:
        falling = np.flatnonzero(slope < slope[best])
        crossing = (start[falling] - start[best]) / (slope[best] - slope[falling])
        if not falling.size or crossing.min() >= 1:
            return [*ranges, (best, p, 1.0)]
        first = np.lexsort((slope[falling], crossing))[0]
        if crossing[first] > p:
            ranges.append((best, p, p := float(crossing[first])))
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
