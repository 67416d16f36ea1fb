import numpy as np
import scipy.sparse
from harness import Race, best_time, check, job
from scipy.optimize import linprog

import likelier as lk

STATES, ACTIONS = ["low", "mid", "high"], np.array(["approve", "review", "audit", "decline"])
COSTS = np.array([[0, 40, 200], [15, 20, 45], [30, 25, 20], [100, 50, 0.0]])
LOSS = {str(action): dict(zip(STATES, costs)) for action, costs in zip(ACTIONS, COSTS)}
LIMITS = {"review": 0.1, "audit": 0.05, "decline": 0.3}


def beliefs(rows):
    return np.random.default_rng(0).dirichlet([1, 0.5, 0.5], rows)


def race(probs, capacity, peer, call):
    def total(actions):
        return ((probs @ COSTS.T) * (actions[:, None] == ACTIONS)).sum()

    return Race(lambda: lk.decide(probs, LOSS, STATES, capacity=capacity), {peer: call}, total)


@job("Decisions, no limit", "1M rows, 4 actions", 2)
def unlimited():
    probs = beliefs(1_000_000)
    return race(probs, None, "NumPy", lambda: ACTIONS[(probs @ COSTS.T).argmin(axis=1)])


@job("Decisions, one limit", "1M rows, 4 actions", 2)
def one_limit():
    probs, room = beliefs(1_000_000), 100_000

    def by_hand():
        risk = probs @ COSTS.T
        review = risk[:, 1].copy()
        risk[:, 1] = np.inf
        choice = risk.argmin(axis=1)
        saving = risk[np.arange(len(risk)), choice] - review
        best = np.argpartition(-saving, room)[:room]
        choice[best[saving[best] > 0]] = 1
        return ACTIONS[choice]

    return race(probs, {"review": room}, "NumPy", by_hand)


@job("Decisions, three limits", "20k rows, 4 actions", 20)
def several_limits():
    probs = beliefs(rows := 20_000)

    def by_programme():
        one_each = scipy.sparse.kron(scipy.sparse.eye_array(rows), np.ones((1, 4)))
        used = scipy.sparse.kron(np.ones((1, rows)), np.eye(4)[1:])
        room = [share * rows for share in LIMITS.values()]
        best = linprog((probs @ COSTS.T).ravel(), used, room, one_each, np.ones(rows))
        return ACTIONS[best.x.reshape(rows, 4).argmax(axis=1)]

    return race(probs, LIMITS, "`linprog`", by_programme)


@check("Time of three limits on 1M rows, over that on 100k", "x", 12)
def scaling():
    probs = beliefs(1_000_000)
    whole, tenth = (
        best_time(lambda part=part: lk.decide(part, LOSS, STATES, capacity=LIMITS))[0]
        for part in (probs, probs[:100_000])
    )
    return whole / tenth
