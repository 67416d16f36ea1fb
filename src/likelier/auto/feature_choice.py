"""Which features a table offers, and where their knots lie, judged from a sample of its rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from likelier.arrays import Array
from likelier.auto.features import Feature, Features, Form
from likelier.data.block import Block
from likelier.data.quantiles import weighted_quantiles
from likelier.data.training import Training

_MOST_KNOTS = 200
REACH = 0.5
"""How far a line goes on past the training rows, as a share of their range."""
_MANY_LEVELS = 150
_COMMON_SHARE = 0.01
_YEAR = 365.25
_NO_KNOTS = np.empty(0)
_ALIKE = 0.8
"""The correlation past which two columns' contrast is too fine for a surface over both to see."""
_MOST_CONTRASTS = 12
_MOST_COMPARED = 300


def counted_quantiles(x: Array, w: Array, shares: Array) -> Array:
    """Of the rows that count. Rounding in the weights never moves one to the next value."""
    return weighted_quantiles(x[w > 0], w[w > 0], shares * (1 - 1e-12))


def with_knots(feature: Feature, x: Array, w: Array) -> Feature:
    seen = x == x
    knots = values = np.unique(x[seen])
    if len(values) > _MOST_KNOTS:
        shares = np.linspace(0, 1, _MOST_KNOTS - 40)
        # Where most rows tie, quantiles alone would leave few knots for the other values.
        spaced = values[np.linspace(0, len(values) - 1, 40).astype(int)]
        knots = np.union1d(counted_quantiles(x[seen], w[seen], shares), spaced)
    reach = max(REACH * (knots[-1] - knots[0]), 1e-9 * abs(knots[-1]), 1e-200)
    knots = np.concatenate([[knots[0] - reach], knots, [knots[-1] + reach]])
    return replace(feature, size=len(knots), knots=knots)


def prediction_feature() -> Feature:
    """Stands for another score, and so has no column."""
    return Feature("the prediction", (), "line", 0, (0,))


def _varies(x: Array) -> bool:
    """In its value, or in whether it has one."""
    seen = x[x == x]
    return bool(len(seen) and (len(seen) < len(x) or np.ptp(seen)))


def _date_parts(name: str, place: int, days: Array) -> Iterator[Feature]:
    """Only those that have come round again. Until then, the trend says all that they could."""
    days = days[days == days]
    span = np.ptp(days) if len(days) else 0.0

    def part(reading: str, form: Form, size: int, knots: Array = _NO_KNOTS) -> Feature:
        return Feature(f"{reading}({name})", (name,), form, size, (place,), reading, knots)

    if span > 1 and np.ptp(days % 1) > 0:
        yield part("hour", "cycle", 97, np.linspace(0, 24, 97))
    if span > 7:
        yield part("weekday", "levels", 7)
    if span > 92:
        yield part("day", "cycle", 32, np.arange(1.0, 33))
    if span > 1.1 * _YEAR:
        yield part("season", "cycle", 367, np.arange(1.0, 368))
    if span > 2 * _YEAR:
        yield part("anniversary", "many levels", 12 * 31)


def _categories(training: Training) -> Iterator[Feature]:
    for place, (name, weights) in enumerate(
        zip(training.schema.categorical, training.level_weights)
    ):
        feature = Feature(name, (name,), "levels", len(weights) - 1, (place,), "codes")
        if feature.size > _MANY_LEVELS:
            yield replace(feature, form="many levels")
            if len(common := np.flatnonzero(weights[:-1] >= _COMMON_SHARE * training.weight)):
                yield replace(feature, form="common levels", size=len(common) + 1, common=common)
        elif np.count_nonzero(weights) > 1:
            yield feature


def _contrasts(numbers: list[Feature], sample: Block) -> Iterator[Feature]:
    """The difference or the ratio of two columns that nearly repeat each other."""
    numbers = [feature for feature in numbers if feature.size > 12][:_MOST_COMPARED]
    if len(numbers) < 2:
        return
    x = np.asarray(sample.numbers[:, [f.places[0] for f in numbers]], dtype=float)
    w, found = sample.weight / sample.weight.sum(), []
    positive = w @ (x <= 0) < 0.01
    for reading, z in ("sum", x), ("log sum", np.log(np.where((x > 0) & positive, x, np.nan))):
        seen = z == z
        z = np.where(seen, z - w @ np.nan_to_num(z) / np.maximum(w @ seen, 1e-300), 0)
        sd = np.sqrt(np.maximum(w @ z**2, 1e-300))
        z *= np.sqrt(w)[:, None] / sd
        correlation = np.triu(z.T @ z, 1)
        for a, b in np.argwhere((np.abs(correlation) > _ALIKE) & (np.abs(correlation) < 1 - 1e-6)):
            mix = np.array([1 / sd[a], -np.sign(correlation[a, b]) / sd[b]])
            found.append((-round(abs(correlation[a, b]), 9), a, b, reading, mix))
    taken = set[tuple[int, int]]()
    for _, a, b, reading, mix in sorted(found, key=lambda each: each[:4]):
        if (a, b) not in taken and len(taken) < _MOST_CONTRASTS:
            taken.add((a, b))
            first, second = numbers[a], numbers[b]
            columns, places = first.columns + second.columns, first.places + second.places
            name = f"{first.name} against {second.name}"
            yield Feature(name, columns, "line", 0, places, reading, mix=mix)


def choose_features(training: Training, sample: Block, *, contrasts: bool) -> Features:
    schema = training.schema

    def knotted(features: Iterator[Feature]) -> list[Feature]:
        own = ((each, each.numbers(sample)) for each in features)
        return [with_knots(each, x, sample.weight) for each, x in own if _varies(x)]

    named = list(enumerate(schema.numeric))
    numbers = knotted(
        Feature(name, (name,), "line", 0, (place,), "trend" if name in schema.dates else "number")
        for place, name in named
    )
    # The order of a table's columns must not break ties.
    numbers.sort(key=lambda feature: feature.name)
    every = numbers + (knotted(_contrasts(numbers, sample)) if contrasts else [])
    for place, name in named:
        if name in schema.dates:
            every += _date_parts(name, place, np.asarray(sample.numbers[:, place], dtype=float))
    every += _categories(training)
    return Features(tuple(sorted(every, key=lambda f: (not f.is_ordered, f.name))))
