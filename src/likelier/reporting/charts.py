"""The pictures that only the report draws."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from likelier.arrays import Array
from likelier.reporting import style
from likelier.reporting.sample import MOST_DOTS
from likelier.reporting.scorecard import Scorecard, Tier
from likelier.reporting.style import BLUE, GREY, INK, ORANGE
from likelier.reporting.target_words import TargetWords
from likelier.reporting.wording import amount, cell_text, percent

_MOST_PERIODS = 60


def _tick_plainly(axis: Axis, is_share: bool = False) -> None:
    axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(
        lambda value, _: f"{amount(100 * value)} %" if is_share else amount(value, 6)
    )


def _tick_dates(axis: Axis) -> None:
    axis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=6))
    axis.set_major_formatter(ConciseDateFormatter(locator))


def draw_tiers(tiers: Sequence[Tier], words: TargetWords, ax: Axes) -> None:
    ax, places = style.prepared(ax), np.arange(len(tiers))
    actual, said = words.in_units(np.array([(t.actual.value, t.predicted) for t in tiers]).T)
    bars = ax.bar(places, actual, 0.62, color=BLUE)
    (dots,) = ax.plot(places, said, "o", color=ORANGE, ms=8, mec="white", clip_on=False)
    names = (
        ["rated lowest", *[""] * (len(tiers) - 2), "rated highest"] if len(tiers) > 1 else ["all"]
    )
    ax.set_xticks(places, [f"{words.text(t.actual.value)}\n{n}" for t, n in zip(tiers, names)])
    ax.tick_params(axis="x", length=0)
    _tick_plainly(ax.yaxis, words.is_share)
    style.legend(ax, [bars, dots], ["what happened", "what was predicted"])


def draw_share_right(card: Scorecard, ax: Axes) -> None:
    totals = card.weight @ card.actual
    commonest = [k for k in np.argsort(-totals)[:8] if totals[k]]
    shares = ((card.weight * card.right) @ card.actual)[commonest] / totals[commonest]
    ax, places = style.prepared(ax), -np.arange(len(shares))
    ax.bar_label(ax.barh(places, shares, 0.6, color=BLUE), list(map(percent, shares)), padding=3)
    classes = card.trial.sample.model.classes_[commonest].tolist()
    ax.set_yticks(places, [style.plain(label, 20) for label in classes])
    ax.set(xticks=[], xlim=(0, 1.2))


def draw_outcomes(predicted: Array, actual: Array, ax: Axes) -> None:
    ax = style.prepared(ax, "what was predicted", "what happened")
    shown = np.random.default_rng(0).permutation(len(actual))[:MOST_DOTS]
    style.dots(ax, predicted[shown], actual[shown], color=BLUE, alpha=0.55)
    ends = [predicted.min(), predicted.max()]
    style.legend(ax, ax.plot(ends, ends, color=GREY, lw=1, ls="--"), ["exactly right"])
    _tick_plainly(ax.xaxis)
    _tick_plainly(ax.yaxis)


def period_days(dates: pd.Series) -> int:
    """A day, or else whole weeks, so that no weekday weighs more in one period than another."""
    days = (dates.max() - dates.min()).days
    return 1 if days <= 2 * _MOST_PERIODS else 7 * -(-days // (7 * _MOST_PERIODS))


def draw_over_time(card: Scorecard, dates: pd.Series, words: TargetWords, ax: Axes) -> None:
    """`dates` are those of the tested rows."""
    period = (dates - dates.min()).dt.days.to_numpy() // period_days(dates)
    if period.max() < 3:
        period = dates.rank(method="dense").to_numpy() * _MOST_PERIODS // dates.nunique()
    period = np.unique(period, return_inverse=True)[1]
    mass, when = np.bincount(period, card.weight * card.size), dates.groupby(period).min()
    values = card.actual[:, card.event], card.predicted[:, card.event]
    if len(words.classes) > 2:
        values = card.right, card.predicted.max(axis=1)
    ax = style.prepared(ax)
    lines = [
        ax.plot(when, words.in_units(np.bincount(period, card.weight * v) / mass), c=c, ls=ls)[0]
        for v, c, ls in zip(values, (BLUE, ORANGE), ("-", "--"))
    ]
    _tick_dates(ax.xaxis)
    _tick_plainly(ax.yaxis, words.is_share)
    style.legend(ax, lines, ["what happened", "what was predicted"])


def draw_curve(
    values: Array,
    curves: Array,
    band: Array | None,
    usual: int,
    names: Sequence[str],
    is_share: bool,
    ax: Axes,
) -> None:
    """`curves` is values × series. `usual` is the position of the typical value."""
    ax, colours = style.prepared(ax), style.colours(curves.shape[1])
    lines = [
        ax.plot(values, curve, color=colour, ls=style.dashes(k), lw=2)[0]
        for k, (curve, colour) in enumerate(zip(curves.T, colours))
    ]
    if band is not None:
        ax.fill_between(values, *band, color=BLUE, alpha=0.15, lw=0)
    ax.plot(np.repeat(values[usual], len(lines)), curves[usual], "o", color=INK, ms=6)
    _tick_plainly(ax.yaxis, is_share)
    if values.dtype.kind == "M":
        _tick_dates(ax.xaxis)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=not np.any(values % 1)))
        ax.xaxis.set_major_formatter(lambda value, _: cell_text(round(value, 12)))
    if len(lines) > 1:
        style.legend(ax, lines, names)
    elif isinstance(figure := ax.figure, Figure):
        # Fixed margins line the panels up, and halve the time to draw them.
        figure.set_layout_engine("none")
        ax.set_position((0.18, 0.2 if values.dtype.kind == "M" else 0.14, 0.77, 0.76))
