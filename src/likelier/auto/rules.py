"""A search for rules: sets of rows, such as "age over 60 and plan is basic", that the fit misses.

A rule catches a sharp step, or an effect of three or four columns together, in one coefficient.
Rules grow one condition at a time, from the best so far (as in Friedman's MARS, 1991).
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from likelier.arrays import Array, Index, Mask
from likelier.auto.basis import MOST_FACTORS
from likelier.auto.features import Features, Located
from likelier.kernels.lookup import add_cell_sums, best_ranges

_BEAM = 10
_MOST_OFFERED = 40
_FEWEST_ROWS = 8
_COST = 0.9
"""Neighbouring cuts are nearly the same rule, so a search tries fewer than it seems to."""
_HOPEFUL = 0.5
"""A rule gains more once other terms give way to it, so it is tried at this share of its cost."""
_TAKEN = 0.7
"""The share of a rule's effect that later ones do not see. The rest lets a close rival be tried."""


class Condition(NamedTuple):
    """A feature's cell is in a range or, if `outside`, is not."""

    feature: int
    start: int
    stop: int
    outside: bool

    def holds(self, cells: Index) -> Mask:
        return ((cells >= self.start) & (cells < self.stop)) != self.outside

    def reversed(self) -> "Condition":
        return self._replace(outside=not self.outside)


Conditions: TypeAlias = tuple[Condition, ...]


class Residuals(NamedTuple):
    """Of each row's log likelihood in one score, times the row's repeats."""

    slope: Array
    curvature: Array
    repeats: Array


class Proposal(NamedTuple):
    rule: Conditions
    effect: float
    cost: float
    """Minus the log of its prior odds."""


class RuleSearch:
    def __init__(self, features: Features, rows: Located, shares: list[Array]) -> None:
        self._cells = rows.nearest()
        self._usable = usable = np.flatnonzero([f.form != "many levels" for f in features.every])
        self._ordered = features.ordered[usable]
        self._starts = np.cumsum([0, *(features.sizes[usable] + 2)])
        bins = self._cells[usable] + self._starts[:-1, None]
        self._bins = np.ascontiguousarray(bins.T, np.int32)
        cuts = np.maximum([np.count_nonzero(own) - 1 for own in shares], 1)
        self._cuts = np.where(features.ordered, np.minimum(cuts, 2 * np.sqrt(cuts)), cuts)

    def propose(
        self,
        rows: Residuals,
        odds: Array,
        seeds: Iterable[Conditions],
        allows: Callable[[Conditions], bool],
    ) -> list[Proposal]:
        """Rules that would lower the loss. `odds` are each feature's, of being in one."""
        self._residuals, self._whole = rows, float(rows.curvature.sum())
        costs = _COST * np.log(np.maximum(self._cuts * odds[self._usable].sum() / odds, 2))
        self._costs, self._hurdles = costs.tolist(), _HOPEFUL * costs[self._usable]
        self._masks: dict[Condition, Mask] = {}
        found = {rule: worth for rule, worth in self._extensions((), _MOST_OFFERED) if allows(rule)}
        frontier, seen = list(seeds), set[Conditions]([()])
        for _ in range(MOST_FACTORS):
            grown: dict[Conditions, float] = {}
            for parent in frontier:
                if parent not in seen and len(parent) < MOST_FACTORS:
                    seen.add(parent)
                    new = self._extensions(parent, 2)
                    grown |= {r: worth for r, worth in new if r not in found and allows(r)}
            found |= grown
            best = _best_first(grown)[:_BEAM]
            # Without one of its conditions, a rule can find a better one in its place.
            frontier = best + [rule[:k] + rule[k + 1 :] for rule in best for k in range(len(rule))]
        return self._distinct(_best_first(found))

    def step(self, feature: int, sums: Array, smooth: Array) -> Proposal | None:
        """The sharpest step in a curve, if the rows show one beyond its `smooth` functions.

        `sums` has each cell's residuals with the curve put back, and then its curvature.
        """
        r, w = sums[:, :-2]
        root = np.sqrt(np.maximum(w, 1e-12))
        axes = (
            np.linalg.qr((np.vstack([np.ones(len(w)), smooth[:, :-2]]) * root).T)[0] * root[:, None]
        )
        score = np.cumsum((r - axes @ (r / root**2 @ axes))[::-1])[::-1]
        information = np.cumsum(w[::-1])[::-1] - (np.cumsum(axes[::-1], axis=0)[::-1] ** 2).sum(
            axis=1
        )
        gain = score**2 / (2 * (np.maximum(information, 0) + 1))
        cut = int(np.argmax(gain.round(6)))
        rule = (Condition(feature, cut, len(w), False),)
        if gain[cut] < 2 * (cost := self._cost(rule)):
            return None
        return Proposal(rule, score[cut] / (information[cut] + 1), cost)

    def _cost(self, rule: Conditions) -> float:
        return sum(self._costs[condition.feature] for condition in rule)

    def _rows(self, rule: Conditions) -> Index:
        inside = np.ones(len(self._bins), bool)
        for condition in rule:
            if condition not in self._masks:
                self._masks[condition] = condition.holds(self._cells[condition.feature])
            inside &= self._masks[condition]
        return inside.nonzero()[0]

    def _extensions(self, rule: Conditions, count: int) -> Iterator[tuple[Conditions, float]]:
        """The best with one more condition, at most one a feature, with gain less cost."""
        sums, best = np.zeros((self._starts[-1], 2)), np.zeros((len(self._usable), 4))
        add_cell_sums(self._bins, self._rows(rule), *self._residuals[:2], sums)
        best_ranges(sums, self._starts, self._ordered, self._whole, best)
        worth = best[:, 0] - self._hurdles - _HOPEFUL * self._cost(rule)
        for k in np.rint(-1e6 * worth).argsort(kind="stable")[:count].tolist():
            gain, start, stop, outside = best[k].tolist()
            if gain > 0:
                added = Condition(int(self._usable[k]), int(start), int(stop), bool(outside))
                yield tuple(sorted((*rule, added))), float(worth[k])

    def _distinct(self, rules: list[Conditions]) -> list[Proposal]:
        """Each is judged on what the better ones leave."""
        (r, w, repeats), chosen = self._residuals, list[Proposal]()
        r = r.copy()
        for rule in rules:
            rows, cost = self._rows(rule), self._cost(rule)
            if (count := repeats[rows].sum()) < _FEWEST_ROWS:
                continue
            share = (weight := w[rows].sum()) / self._whole
            total = r[rows].sum() - share * r.sum()
            effect = total / (weight * (1 - share) + 1)
            # A few odd rows must not make a rule, so their own scatter judges it too.
            scatter = (r[rows] ** 2 / np.maximum(repeats[rows], 1e-300)).sum() - total**2 / count
            if effect * total / 2 * weight > _HOPEFUL * cost * max(weight, scatter):
                chosen.append(Proposal(rule, effect, cost))
                r[rows] -= _TAKEN * effect * w[rows]
            if len(chosen) == _MOST_OFFERED:
                break
        return chosen


def _best_first(worth: dict[Conditions, float]) -> list[Conditions]:
    """Only those that are worth anything. Rounding must not choose between equals."""
    return sorted((r for r in worth if worth[r] > 0), key=lambda rule: -round(worth[rule], 6))
