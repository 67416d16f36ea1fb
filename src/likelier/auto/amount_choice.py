"""Which kind of outcome predicts an amount best, judged by a first round of each one's search."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from likelier.arrays import Array
from likelier.auto.class_scores import event_search
from likelier.auto.feature_choice import counted_quantiles
from likelier.auto.features import Features
from likelier.auto.passes import ScoreRows
from likelier.auto.rates import Rates, RateSearch
from likelier.auto.study import Study
from likelier.auto.warp import Warp
from likelier.auto.warped_amounts import WarpedAmounts, WarpedSearch
from likelier.data.block import Block
from likelier.outcomes.count import NegativeBinomialOutcome
from likelier.outcomes.tweedie import EstimatedTweedie

_MANY_ZEROS, _FEWEST_ROWS = 0.05, 10
"""The share of zeros, and the count on each side, from which they may have a model of their own."""
_LARGEST_COUNT = 100
"""Whole numbers whose median above zero is larger are taken for amounts, not counts of events."""
_PLAINER = 2.0
"""The lead in log likelihood that any other outcome must have over the target as it stands."""
_ABSURD = 10
"""A target over this many times the third largest is taken for a slip, and counts as that."""
_LEAST_LOG_PROB = -50.0
"""No one row may decide."""


def _warps(y: Array, w: Array, lowest: float) -> list[Warp]:
    """By rising power. `lowest` is the least of the whole table's targets."""
    y, w = y[w > 0], w[w > 0]
    count, low, high = w.sum(), float(y.min()), float(y.max())
    # Only a handful of rows can be slips. More are extreme outcomes, which belong in the mean.
    far = min(np.clip(0.002 * count, 3, 7) / count, 0.2)
    a, b = counted_quantiles(y, w, np.array([far, 1 - far])).tolist()
    # Many rows at exactly the least or the greatest value show that the target stops there.
    tied, whole = max(5, 0.01 * count), bool((y == np.rint(y)).all())
    floor = 0.0 if lowest >= 0 else -np.inf
    floor = low if w[y == low].sum() >= tied and low == lowest else floor
    ceiling = high if w[y == high].sum() >= tied and high > low else np.inf
    # Values that fill much of the range from 0 to 1, and never leave it, are shares.
    ceiling = min(ceiling, 1.0) if lowest >= 0 and 0.8 < high <= 1 else ceiling
    top, found = min(high, b + 3 * (b - a)) if b > a else high, []
    for power in (0.0, 0.5, 1.0) if lowest >= 0 and b > 1.5 * a else (1.0,):
        shift = 0.0 if lowest > 0 or power else float(y[y > 0].min())
        warp = Warp(power, shift, top, floor, ceiling, whole)
        near, beyond = warp.scores(np.array([a, b] if b > a else [low, high])).tolist()
        limits = np.array([3 * near - 2 * beyond, 3 * beyond - 2 * near])
        z = np.clip(warp.scores(y), *limits)
        centre = float(z @ w / count)
        unit = float(np.sqrt((z - centre) ** 2 @ w / count)) or 1.0
        least, most = ((limits - centre) / unit).tolist()
        found.append(replace(warp, centre=centre, unit=unit, least=least, most=most))
    return found


def _worth(log_probs: Array, w: Array) -> float:
    return float(np.maximum(log_probs[w > 0], _LEAST_LOG_PROB) @ w[w > 0])


def _tried(study: Study, warps: list[Warp], w: Array) -> Iterator[tuple[float, WarpedSearch]]:
    """The likelihood has one peak in the power, so once it clearly falls, the rest are skipped."""
    before = -np.inf
    for warp in warps:
        search = WarpedSearch.begun(study, warp, w)
        yield (score := _worth(search.log_probs(study.sample.target), w)), search
        if score < before - _PLAINER:
            break
        before = score


def _zero_examples(features: Features, block: Block) -> ScoreRows:
    return ScoreRows(features.locate(block), (block.target == 0).astype(np.intp), block.weight)


def fit_amounts(study: Study, lowest: float) -> WarpedAmounts | Rates:
    y, w = study.sample.target, study.sample.weight
    whole, zeros, above = bool((y == np.rint(y)).all()), w[y == 0].sum(), y > 0
    counts, cap = False, np.inf
    if lowest >= 0 and above.any():
        shares = np.array([0.5, max(1 - 2.5 / w[above].sum(), 0.5)])
        median, large = counted_quantiles(y[above], w[above], shares)
        counts, cap = whole and median <= _LARGEST_COUNT, _ABSURD * large
    if "exposure" in study.sample.roles:
        outcome = (
            NegativeBinomialOutcome()
            if counts or not above.any()
            else EstimatedTweedie().linked("log")
        )
        return RateSearch.begun(study, outcome, cap).finished(study)

    hurdle = (
        lowest >= 0
        and zeros >= _MANY_ZEROS * w.sum()
        and min(zeros, w[above].sum()) >= _FEWEST_ROWS
    )
    best = -np.inf
    finish: Callable[[], WarpedAmounts | Rates]
    # Zeros among amounts that are not whole have a chance, which no density can be compared with.
    for score, search in _tried(study, _warps(y, w, lowest) if whole or not hurdle else [], w):
        if (score := score + _PLAINER * (search.warp.power == 1)) > best:
            best, finish = score, partial(search.finished, study, positive=False)
    if counts:
        rates = RateSearch.begun(study, NegativeBinomialOutcome(), cap)
        if (score := _worth(rates.log_probs(y), w) + _PLAINER / 2) > best:
            best, finish = score, partial(rates.finished, study)
    if not hurdle:
        return finish()
    zero = event_search(study, y == 0, w)
    zero.round(crossed=False, rules=False)
    warps = _warps(y, w * above, 1.0 if whole else np.finfo(float).tiny)
    warps = [replace(warp, floor=max(warp.floor, whole)) for warp in warps]
    score, chosen = max(_tried(study, warps, w * above), key=lambda each: each[0])
    if score - zero.mode.expected_loss <= best:
        return finish()
    zero.round(crossed=False)
    zero.grow()
    (odds,) = study.conclude(zero, partial(_zero_examples, study.features))
    return replace(chosen.finished(study, positive=True), zeros=study.measured(odds))
