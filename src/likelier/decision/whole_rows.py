"""From a budget's linear programme to one action for each row, with every limit kept.

The programme's answer blends two assignments. Rows move from the one within the budget towards the
other while they fit, which leaves at most one row, or one chain of rows through full actions,
undone. A short search then tries to use the money that is left.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from likelier.arrays import Array, Index
from likelier.decision.capacity import cheapest, chosen
from likelier.decision.programme import Programme, Relaxation

_SEARCHED_ROWS, _BEAM = 48, 2048
"""The search changes only the rows nearest to a tie, and keeps this many combinations of them."""
_NEAR_ROWS, _MOST_ROUNDS = 2**13, 16
"""What is left is offered to this many rows, this many times over."""


def rounded(programme: Programme, found: Relaxation) -> tuple[Index, float]:
    """Each row's action, and how much more they cost than the programme's bound."""
    choice = cheapest(-found.within)
    if not found.price:
        return choice, 0.0
    wanted, left = cheapest(-found.over), _left(programme, choice)
    for chains in _chains(choice.copy(), wanted, programme.limited):
        extra = programme.spend[wanted[chains], chains] - programme.spend[choice[chains], chains]
        extra = extra.sum(axis=0)
        chains, extra = chains[:, extra > 0], extra[extra > 0]
        taken = _fitting(extra, left)
        choice[chains[:, :taken]] = wanted[chains[:, :taken]]
        left -= extra[:taken].sum()
    gap = found.price * max(_left(programme, choice), 0.0)
    # A better assignment can only use actions whose priced cost is within the gap of the best.
    regret = programme.priced(found.price, found.prices)
    regret -= regret.min(axis=0)
    others = np.where(choice == np.arange(len(regret))[:, None], np.inf, regret)
    fits = programme.spend <= chosen(programme.spend, choice) + _left(programme, choice)
    fits &= programme.cost < chosen(programme.cost, choice)
    rows = np.union1d(_nearest(others, gap), _nearest(np.where(fits, others, np.inf), gap))
    if not len(rows):
        return choice, gap
    near, start = programme.take(rows), choice[rows]
    room = _spare(programme, choice) + np.bincount(start, None, len(regret))[programme.limited]
    budget = _left(programme, choice) + chosen(near.spend, start).sum()
    near = replace(near, room=room, budget=budget)
    trials = _filled(near, start), _filled(near, _searched(near, start, regret[:, rows], gap))
    gains = [(chosen(near.cost, start) - chosen(near.cost, each)).sum() for each in trials]
    choice[rows] = trials[int(np.argmax(gains))]
    return choice, max(gap - float(max(gains)), 0.0)


def _nearest(regret: Array, gap: float) -> Index:
    least = regret.min(axis=0)
    rows = np.flatnonzero(least < gap)
    if len(rows) > _NEAR_ROWS:
        rows = rows[least[rows] <= np.partition(least[rows], _NEAR_ROWS)[_NEAR_ROWS]]
    return rows[:_NEAR_ROWS]


def _left(programme: Programme, choice: Index) -> float:
    return float(programme.budget - chosen(programme.spend, choice).sum())


def _spare(programme: Programme, choice: Index) -> Array:
    return programme.room - np.bincount(choice, None, len(programme.cost))[programme.limited]


def _fitting(amounts: Array, left: float) -> int:
    """How many can be paid in turn."""
    over = np.cumsum(amounts, dtype=np.longdouble) > left
    return int(over.argmax()) if over.any() else len(amounts)


def _chains(start: Index, end: Index, limited: Index) -> Iterator[Index]:
    """The rows that differ, as arrays whose columns are sets of rows that must move together.

    The moves are a flow between the limited actions and the rest. It is split into cycles and into
    paths from an action that loses rows to one that gains them, so any of these keep the limits.
    """
    rows, nodes = np.flatnonzero(start != end), len(limited) + 1
    tail, head = ((each[rows, None] == limited) @ np.arange(1, nodes) for each in (start, end))
    moves = tail * nodes + head
    waiting = {divmod(int(m), nodes): rows[moves == m] for m in np.flatnonzero(np.bincount(moves))}
    excess = (np.bincount(tail, None, nodes) - np.bincount(head, None, nodes)).tolist()
    while waiting:
        path = [max((a for a, _ in waiting), key=excess.__getitem__)]
        while path[-1] not in path[:-1] and excess[path[-1]] >= 0:
            path.append(next(b for a, b in waiting if a == path[-1]))
        path = path[path.index(path[-1]) :] if path[-1] in path[:-1] else path
        steps = list(pairwise(path))
        count = min(len(waiting[step]) for step in steps)
        if path[0] != path[-1]:
            count = min(count, excess[path[0]], -excess[path[-1]])
            excess[path[0]] -= count
            excess[path[-1]] += count
        yield np.array([waiting[step][:count] for step in steps])
        waiting |= {step: waiting[step][count:] for step in steps}
        waiting = {step: left for step, left in waiting.items() if len(left)}


def _filled(programme: Programme, choice: Index) -> Index:
    """With the changes that still fit, in order of their saving for each unit of spending."""
    choice, rows = choice.copy(), np.arange(len(choice))
    for _ in range(_MOST_ROUNDS):
        left, spare = _left(programme, choice), np.full(len(programme.cost), np.inf)
        spare[programme.limited] = _spare(programme, choice)
        gain = chosen(programme.cost, choice) - programme.cost
        extra = programme.spend - chosen(programme.spend, choice)
        fits = (gain > 0) & (extra <= left) & (spare >= 1)[:, None]
        if not len(at := rows[fits.any(axis=0)]):
            break
        with np.errstate(divide="ignore", invalid="ignore"):
            worth = np.where(fits[:, at], gain[:, at] / extra[:, at].clip(0), -1)
        order = np.argsort(-worth.max(axis=0), kind="stable")
        at, action = at[order], worth.argmax(axis=0)[order]
        taken = _fitting(extra[action, at], left)
        for limited in programme.limited:
            taken = min(taken, _fitting(1.0 * (action == limited), spare[limited]))
        choice[at[:taken]] = action[:taken]
    return choice


def _searched(programme: Programme, start: Index, regret: Array, gap: float) -> Index:
    """The best combination of changes that a beam search finds. It is exact for a few rows."""
    rows = np.argsort(np.partition(regret, 1, axis=0)[1], kind="stable")[:_SEARCHED_ROWS]
    places = np.arange(len(regret))[:, None] == programme.limited
    limits = np.array([_left(programme, start), *_spare(programme, start)])
    # A combination's columns are its regret, and what it adds to the cost and to each limit.
    totals, actions = np.zeros((1, 2 + len(limits))), start[None, rows]
    best, least = actions[0], -1e-9 * gap
    for at, row in enumerate(rows):
        figures = regret[:, row], programme.cost[:, row], programme.spend[:, row], places
        changes = np.column_stack(figures)
        options = np.flatnonzero(regret[:, row] < gap)
        grown = (totals[:, None] + (changes[options] - changes[start[row]])).reshape(
            -1, totals.shape[1]
        )
        kept = np.argsort(grown[:, 0], kind="stable")[:_BEAM]
        kept = kept[grown[kept, 0] < gap + least]
        totals, actions = grown[kept], actions[kept // len(options)]
        if not len(kept):
            break
        actions[:, at] = options[kept % len(options)]
        costs = np.where((totals[:, 2:] <= limits).all(axis=1), totals[:, 1], np.inf)
        if costs.min() < least:
            best, least = actions[costs.argmin()].copy(), costs.min() - 1e-9 * gap
    choice = start.copy()
    choice[rows] = best
    return choice
