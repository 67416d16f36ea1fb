"""Rules for averaging over a normal distribution, with as many nodes as each row needs."""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from likelier.arrays import Array, Index

_HERMITE_NODES = {0.02: 3, 0.15: 6, 0.6: 20}
_GRID_SHARPNESS = (1.5, 3.0, 6.0, 12.0, 24.0, 64.0)
_FEW_SHARPNESS, _FEW_NODES = (0.02, 0.15, 0.6), (2, 3, 5, 9)
_VALUES_AT_ONCE = 2**17
_FARTHEST_FOCUS = 12.0
FOCUSED_NODES = 257
_SECOND_AXIS_NODES = 9
_NO_SPREAD = 1e-4
"""An sd of scores that moves a probability by less than 1e-8."""


class Rule(NamedTuple):
    nodes: Array
    """In sds: a column for one dimension, and otherwise nodes × dimensions."""
    weights: Array


@cache
def _rule(tier: int, reach: float) -> Rule:
    if tier < len(_HERMITE_NODES):
        return hermite_rule(list(_HERMITE_NODES.values())[tier])
    # An even grid beats Gauss's rule on a function that is sharper than the normal itself.
    half = int(reach * _GRID_SHARPNESS[tier - len(_HERMITE_NODES)] / 0.75)
    nodes = np.linspace(-reach, reach, 2 * half + 1)
    weights = np.exp(-0.5 * nodes**2)
    return Rule(nodes[:, None], weights / weights.sum())


@cache
def hermite_rule(count: int) -> Rule:
    nodes, weights = special.roots_hermitenorm(count)
    return Rule(nodes[:, None], weights / weights.sum())


def in_pieces(rows: Index, values_a_row: int) -> Iterator[Index]:
    size = max(_VALUES_AT_ONCE // values_a_row, 1)
    return (rows[start : start + size] for start in range(0, len(rows), size))


def normal_rules(sharpness: Array, reach: float = 8.0) -> Iterator[tuple[Index, Rule]]:
    """Rows and their rule. `sharpness` is the normal's sd over the function's own scale.

    A row's rule depends on that row alone, and is good to about 1e-7.
    """
    tiers = np.searchsorted([*_HERMITE_NODES, *_GRID_SHARPNESS[:-1]], sharpness)
    for tier in np.flatnonzero(np.bincount(tiers)):
        rule = _rule(int(tier), reach)
        for rows in in_pieces(np.flatnonzero(tiers == tier), len(rule.weights)):
            yield rows, rule


def _rough_rules(sd: Array) -> Iterator[tuple[Index, Rule]]:
    """Those of wide scores reach further, since the average of exp(score) lies `sd` sds out."""
    for reach, rows in ((5.0, np.flatnonzero(sd < 4)), (20.0, np.flatnonzero(~(sd < 4)))):
        yield from ((rows[own], rule) for own, rule in normal_rules(sd[rows] / 4, reach))


def focused_rule(focus: Array, sharpness: Array) -> Rule:
    """Nodes × rows, and their weights, for a function that changes abruptly at `focus` sds.

    The nodes are as close as `sharpness` needs there, and thin out with distance.
    """
    focus = np.clip(focus, -_FARTHEST_FOCUS, _FARTHEST_FOCUS)
    low, high = (np.arcsinh((end - focus) * sharpness) for end in (-14.0, 14.0))
    steps = np.linspace(low, high, FOCUSED_NODES)
    nodes = focus + np.sinh(steps) / sharpness
    weights = np.exp(-0.5 * nodes**2) * np.cosh(steps)
    return Rule(nodes, weights / weights.sum(axis=0))


@cache
def _product_rule(tiers: tuple[int, ...]) -> Rule:
    nodes, weights = zip(*(special.roots_hermitenorm(_FEW_NODES[tier]) for tier in tiers))
    each = np.prod(list(product(*weights)), axis=1)
    return Rule(np.array(list(product(*nodes))), each / each.sum())


def product_rules(sharpness: Array) -> Iterator[tuple[Index, Rule]]:
    """Rows and their rule in several dimensions, for a function that is smooth in each of them.

    `sharpness` is dimensions × rows.
    """
    counts = (len(_FEW_NODES),) * len(sharpness)
    keys = np.ravel_multi_index(tuple(np.searchsorted(_FEW_SHARPNESS, sharpness)), counts)
    for key in np.flatnonzero(np.bincount(keys)):
        rule = _product_rule(tuple(map(int, np.unravel_index(key, counts))))
        for rows in in_pieces(np.flatnonzero(keys == key), len(rule.weights)):
            yield rows, rule


@cache
def _points(dimensions: int, count: int) -> Array:
    """Evenly spread points in opposite pairs, with exactly the normal's first three moments."""
    if count <= 2 * dimensions:
        half = np.eye(dimensions)
    else:
        from scipy.stats import qmc

        half = special.ndtri(qmc.Sobol(dimensions, rng=0).random(count // 2))
    spread, axes = np.linalg.eigh(half.T @ half / len(half))
    half = half @ (axes / np.sqrt(spread)) @ axes.T
    return np.vstack([half, -half])


def score_clouds(
    eta: Array, covariance: Array, rough: bool = False
) -> Iterator[tuple[Index, Array, Array]]:
    """Rows, scores that stand for their normal distribution, and the weights of those scores.

    `eta` is outputs × rows and `covariance` rows × outputs × outputs. The scores are outputs ×
    nodes × rows. The function to be averaged should vary over about one unit of score.
    """
    outputs = len(eta)
    sd = np.sqrt(np.maximum(np.einsum("ikk->ik", covariance), 0).max(axis=1))
    if outputs == 1:
        for rows, rule in _rough_rules(sd) if rough else normal_rules(sd):
            yield rows, (eta[0, rows] + rule.nodes * sd[rows])[None], rule.weights
        return
    least, tiers = max(1 << (2 * outputs).bit_length(), 64), np.searchsorted([0.3, 0.7, 1.5], sd)
    counts = (least, least, least) if rough else (least, max(256, least), max(1024, least))
    for tier, count in enumerate((2 * outputs, *counts)):
        for rows in in_pieces(np.flatnonzero(tiers == tier), count * outputs):
            jitter = (1e-12 * sd[rows, None, None] ** 2 + 1e-300) * np.eye(outputs)
            roots = np.linalg.cholesky(covariance[rows] + jitter).transpose(1, 2, 0)
            scores = _points(outputs, count) @ np.ascontiguousarray(roots)
            scores += eta[:, None, rows]
            yield rows, scores, np.full(count, 1 / count)


def principal_clouds(
    eta: Array, covariance: Array, metric: Array
) -> Iterator[tuple[Index, Array, Array]]:
    """As `score_clouds`, for covariances of low rank. Its nodes lie along the principal axes of
    the scores once `metric` is divided out, so that they do not depend on the scores' order."""
    if (outputs := len(eta)) == 1:
        yield from score_clouds(eta, covariance)
        return
    spread, axes = np.linalg.eigh((unmixing := np.linalg.inv(metric)) @ covariance @ unmixing.T)
    sd = np.sqrt(np.maximum(spread[:, ::-1], 0))
    roots = (metric @ axes[..., ::-1] * sd[:, None]).transpose(1, 2, 0)
    ranks = np.maximum((sd > _NO_SPREAD).sum(axis=1), 1)
    for rank in np.unique(ranks).tolist():
        own, rest = np.flatnonzero(ranks == rank), _lesser_axes(rank - 1)
        for at, first in normal_rules(sd[own, 0], 6.0):
            nodes, weights = _crossed(first, rest)
            for rows in in_pieces(own[at], len(weights) * outputs):
                yield rows, eta[:, None, rows] + nodes @ roots[:, :rank, rows], weights


@cache
def _lesser_axes(count: int) -> Rule:
    """Gauss's rule for the first, and for the others a pair of points along each."""
    if count < 2:
        return hermite_rule(_SECOND_AXIS_NODES) if count else Rule(np.empty((1, 0)), np.ones(1))
    pairs = np.vstack([np.eye(count - 1), -np.eye(count - 1)]) * np.sqrt(count - 1)
    return _crossed(_lesser_axes(1), Rule(pairs, np.full(len(pairs), 1 / len(pairs))))


def _crossed(first: Rule, second: Rule) -> Rule:
    left, right = np.indices((len(first.weights), len(second.weights))).reshape(2, -1)
    nodes = np.hstack([first.nodes[left], second.nodes[right]])
    return Rule(nodes, first.weights[left] * second.weights[right])


def log_average(log_values: Array, weights: Array) -> Array:
    """The log of a weighted mean over the second-to-last axis."""
    top = np.maximum(log_values.max(axis=-2, keepdims=True), -1e308)
    with np.errstate(divide="ignore"):
        return np.log(weights @ np.exp(log_values - top)) + top[..., 0, :]
