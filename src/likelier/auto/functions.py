"""The functions of one feature from which terms are built, each with its share of prior variance.

A curve's prior is a random walk over the column's ranks, so skew and outliers do no harm. It is
written on its principal axes under the training rows (Karhunen and Loève). The functions are then
uncorrelated, and the first few serve until the rows can tell more.
"""

from typing import NamedTuple

import numpy as np

from likelier.arrays import Array, Index
from likelier.auto.features import Feature, Features, Located

_MOST_WAVES = 80
_PAIR_WAVES = 20
_PAIR_LEVELS = 40
_TAIL = 0.015
"""The share of a column's ranks, at each end, whose values may be far ones."""
_LARGEST_PEAK = 6.0
"""The prior variance in any one cell, over its average."""
_RAW = 0.15
"""The part that distances play in a random walk, beside ranks."""
_EFFECT_SD = 0.7
"""Of a feature's main effect among the functions that it brings to a pair, beside its curve's 1."""


class FunctionSet(NamedTuple):
    """Functions with a mean of 0 and a variance of 1, by falling prior variance."""

    tables: Array
    """functions × cells"""
    spectrum: Array
    decay: Array
    """What a smoother prior multiplies each variance by. Levels have no order, so theirs is 1."""


def cell_shares(features: Features, rows: Located, w: Array) -> list[Array]:
    """Each feature's distribution over its cells."""
    shares = features.cell_sums(rows, w / w.sum())
    return features.by_feature(np.where(shares > 1e-13, shares, 0.0))


def first_unknown(shares: Array) -> int:
    """From this cell on, no training row was there: a new level, and perhaps an empty cell."""
    return len(shares) - 2 + bool(shares[-2])


def _centred(at_knots: Array, shares: Array) -> Array:
    """With an empty cell at the average."""
    tables, known = np.zeros((len(at_knots), len(shares))), shares[:-2]
    tables[:, :-2] = at_knots - (at_knots @ known / known.sum())[:, None]
    return tables


def _bounded(tables: Array, spectrum: Array, decay: Array, shares: Array) -> FunctionSet:
    """A variance of 1 over the rows would let a rare value have a vast effect, so it is lowered."""
    peak = (spectrum @ tables[:, shares > 0] ** 2).max(initial=0)
    return FunctionSet(tables, spectrum * min(1, _LARGEST_PEAK / (peak or 1)), decay)


def _principal(tables: Array, shares: Array, most: int) -> FunctionSet:
    spread, axes = np.linalg.eigh((tables * shares) @ tables.T)
    kept = np.flatnonzero(spread > max(1e-9 * spread[-1], 1e-20))[::-1][:most]
    spread = spread[kept]
    decay = spread / spread[:1] if len(kept) else spread
    return _bounded(
        (axes[:, kept] / np.sqrt(spread)).T @ tables, spread / spread.sum(), decay, shares
    )


def _unit(table: Array, shares: Array) -> Array:
    """A table of one function with a variance of 1, or of none if this one is constant."""
    size = np.abs(table[shares > 0]).max()
    return (table / size / np.sqrt((table / size) ** 2 @ shares))[None] if size else table[None][:0]


def _ranks(shares: Array) -> Array:
    """Of the inner knots, from 0 to 1. Ranks of rows alone would give the values beside a large
    tie no room to bend, so the knots' own order counts too."""
    known = shares[1:-3] / shares[1:-3].sum()
    u = 0.8 * (known.cumsum() - known / 2) + 0.2 / (len(known) - 1) * np.arange(len(known))
    return (u - u[0]) / (u[-1] - u[0])


def _single(values: Array, shares: Array) -> FunctionSet:
    tables = _unit(_centred(values[None] - values[1], shares)[0], shares)
    return _bounded(tables, np.ones(len(tables)), np.ones(len(tables)), shares)


def lines(feature: Feature, shares: Array, rows: float) -> list[FunctionSet]:
    """A straight line. Where the column has far values, it follows one that levels off short of
    them, so that it is used only if the rows bear it out that far."""
    if feature.form != "line" or feature.size < 4:
        return []
    raw, inner = _single(feature.knots, shares), feature.knots[1:-1]
    tail = min(max(_TAIL, 3 / rows), 0.1)
    # The largest of so many normal values is about this many sds out.
    far = np.abs(raw.tables[0, [1, -4]]) > np.sqrt(2 * np.log(max(rows, 2))) + 0.5
    if feature.size < 5 or not far.any():
        return [raw]
    ends = np.interp([tail, 1 - tail], _ranks(shares), inner)
    return [_single(feature.knots.clip(*np.where(far, ends, [-np.inf, np.inf])), shares), raw]


def curve(feature: Feature, shares: Array, rows: float) -> FunctionSet:
    knots = feature.knots
    count = int(min(_MOST_WAVES, 8 + rows / 20, feature.size - 3))
    k = np.arange(1, count + 1)[:, None]
    if feature.form == "cycle":
        turns = (k + 1) // 2
        u = (knots - knots[0]) / (knots[-1] - knots[0])
        waves = np.cos(2 * np.pi * turns * u - np.pi / 2 * (k % 2)) / turns
    elif count < 2:
        return FunctionSet(np.empty((0, len(shares))), *np.ones((2, 0)))
    else:
        u, inner = _ranks(shares), knots[1:-1]
        tame = inner.clip(*np.interp([0.01, 0.99], u, inner))
        u += _RAW * ((tame - tame[0]) / (tame[-1] - tame[0]) - u)
        # The cosines of an angle's multiples come far sooner from powers than one by one.
        turn = np.exp(1j * np.pi * np.concatenate([u[:1], u, u[-1:]]))
        waves = turn[None].repeat(count, axis=0).cumprod(axis=0).real / k
    return _principal(_centred(waves, shares), shares, count)


def levels(shares: Array, cells: Index) -> FunctionSet:
    """Indicators of these cells. Where there are two in all, one says everything."""
    both = np.count_nonzero(shares) == 2 == len(cells)
    cells = cells[np.argsort(-shares[cells], kind="stable")][: 1 if both else None]
    variance = shares[cells] * (1 - shares[cells])
    tables = (cells[:, None] == np.arange(len(shares))) - shares[cells, None]
    # A cell that no training row had is given the average.
    tables[:, first_unknown(shares) :] = 0
    return FunctionSet(
        tables / np.sqrt(variance)[:, None], variance * (1 + both), np.ones(len(cells))
    )


def seen_levels(feature: Feature, shares: Array) -> FunctionSet:
    """A category's levels, or a number's gap."""
    cells = np.flatnonzero((shares > 0) & (shares < 1 - 1e-12))
    return levels(shares, cells[cells >= feature.size] if feature.is_ordered else cells)


def for_pairs(
    feature: Feature, shares: Array, own: list[FunctionSet], effect: Array
) -> FunctionSet:
    """What a feature brings to an interaction: its `own` families, and its fitted main effect.

    One effect often scales another. With that shape among the functions, a single product says so.
    """
    shape = _unit(effect - effect @ shares, shares) * _EFFECT_SD
    if feature.is_ordered:
        parts = [(f.tables * np.sqrt(f.spectrum)[:, None])[:_PAIR_WAVES] for f in own]
        if len(own) > 2:
            parts[0] = parts[0] / 2
        tables = np.vstack([shape, *parts])
        if feature.form == "line":
            tables[:, [0, feature.size - 1]] = tables[:, [1, feature.size - 2]]
        return _principal(tables, shares, _PAIR_WAVES) if len(tables) else own[0]
    tables, spectrum, decay = own[-1]
    # Levels that tie come or go together, whatever their names.
    kept = spectrum > (spectrum[_PAIR_LEVELS] * (1 + 1e-9) if len(tables) > _PAIR_LEVELS else 0)
    tables, spectrum = tables[kept], spectrum[kept] / spectrum.sum()
    if len(decay) > 3 and len(shape):
        size = _EFFECT_SD
        tables, spectrum = np.vstack([shape / size, tables]), np.append(size**2, spectrum)
    return _bounded(tables, spectrum / spectrum.sum(), np.ones(len(tables)), shares)
