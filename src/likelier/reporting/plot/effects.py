"""The plot of one column's, term's or grouping's effect on a linear model's score."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator
from scipy import special
from sklearn.base import BaseEstimator

from likelier.arrays import Array, Index
from likelier.data.cells import Level, level_text
from likelier.data.names import Matcher
from likelier.errors import DataError, listing
from likelier.linear.fit import Fit
from likelier.linear.term_effects import Effect, coefficient_effect, term_effect
from likelier.reporting import style
from likelier.reporting.plot.effect_grid import Axis, EffectGrid, NumberAxis
from likelier.reporting.sample import model_of
from likelier.reporting.style import BLUE, GREY, INK, ORANGE, plain
from likelier.terms.term import Predictor

_CURVE_POINTS, _SURFACE_POINTS = 200, 60
_MOST_SERIES = 12
"""As many as a legend holds."""
_MOST_BANDS = 7
"""Past this many the colours repeat, and the bands would hide the curves."""
_MOST_NAMED = 40
"""Levels whose names fit down a figure."""
_MOST_RANKED = 300
"""Intervals that can be told apart across a figure."""
_VAGUE = 3
"""A surface fades where its interval is this many times as wide as in its best-known tenth, unless
that is still narrow beside the effect."""


class _Scores(NamedTuple):
    """The scores to draw, which share a predictor."""

    predictor: Predictor
    outputs: list[int]
    names: list[str]
    units: str


class _Bands(NamedTuple):
    """Each is series × values."""

    estimate: Array
    low: Array
    high: Array


def effect(
    model: BaseEstimator,
    term: str,
    *,
    level: float = 0.95,
    score: Level | None = None,
    between: Sequence[object] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """What a column, a term or a grouping adds to the score, with its interval. It needs no rows.

    Parameters
    ----------
    term : str
        A column, such as "age", stands for all the terms that use it. A smooth, such as "s(age)",
        stands for itself, and "a:b" for both columns. "g" or "1 | g" gives a grouping's
        intercepts, and "x | g" its slopes.
    level : float
        Of the intervals, which hold for each value by itself.
    score : optional
        One class of several, or a parameter that has its own formula, such as "dispersion".
    between : pair, optional
        The ends of the horizontal axis, if it is a number or a date.
    """
    fit = getattr(model := model_of(model), "fit_", None)
    if not isinstance(fit, Fit):
        raise DataError(
            f"This {type(model).__name__} has no terms whose effects can be drawn. Pass a fitted "
            "LinearRegression, GLM, LogisticRegression or OrdinalRegression."
        )
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, not {level!r}.")
    scores, term = _scores(fit, score), str(term)
    title = _title(scores, level if fit.mode.covariance else None)
    grid = EffectGrid(fit.terms, scores.predictor)
    if (found := grid.find(term)) is None:
        name, labels, columns = _random_effect(scores.predictor, term, grid.names)
        bands = _bands(fit, coefficient_effect(fit, columns), scores, level, len(labels))
        return _draw_levels(ax, name, labels, bands, scores.names, title, True)

    chosen, axes = found[0], sorted(map(grid.axis, found[1]), key=_has_levels)
    is_surface = len(axes) == 2 and not _has_levels(axes[1])
    if is_surface and len(scores.outputs) > 1:
        raise DataError(
            f"A surface shows one class. Pass one of {listing(scores.names)} as score=."
        )
    points = _SURFACE_POINTS if is_surface else _CURVE_POINTS
    across, *others = axes
    values = [_values(fit, across, points, between)]
    values += [_values(fit, axis, points) if is_surface else _commonest(axis) for axis in others]
    cells = {a.name: np.asarray(each).ravel() for a, each in zip(axes, np.meshgrid(*values))}
    found_effect = term_effect(fit, chosen, grid.rows(chosen, cells))
    bands = _bands(fit, found_effect, scores, level, len(values[0]))
    if is_surface:
        ax = _draw_surface(ax, axes, values, bands, _title(scores))
    else:
        series = scores.names
        for axis in others:
            labels = [_labels(axis)[at] for at in values[1]]
            series = [f"{name}: {each}" if name else each for name in series for each in labels]
        if _has_levels(across):
            ax = _draw_levels(ax, across.name, _labels(across), bands, series, title, False)
        else:
            ax = _draw_curves(ax, across.name, values[0], bands, series, title)
    for axis, shown in zip(axes, (ax.xaxis, ax.yaxis)):
        if axis.name in fit.terms.schema.dates and not _has_levels(axis):
            shown.set_major_locator(locator := AutoDateLocator(maxticks=7))
            shown.set_major_formatter(ConciseDateFormatter(locator))
    held = {name: 0 for each in chosen for name in grid.axes_of(each) if name not in cells}
    notes = [f"at the average {', '.join(held)}"] * bool(held)
    apart = [n for name in cells for n in grid.derived_from(name) if n not in [*cells, *held]]
    notes += [f"without {', '.join(apart)}"] * bool(apart)
    if others and not is_surface and len(values[1]) < len(_labels(others[0])):
        notes.append(f"the {len(values[1])} commonest levels of {others[0].name}")
    if notes:
        ax.set_xlabel(f"{ax.get_xlabel()}\n({plain('; '.join(notes), 70)})")
    return ax


def _scores(fit: Fit, score: Level | None) -> _Scores:
    terms, outcome, schema = fit.terms, fit.outcome, fit.terms.schema
    if outcome.class_contrasts() is not None:
        first, *names = map(level_text, schema.classes or ())
        if score is None:
            units = f"log-odds against {first}"
            return _Scores(terms.mean, list(range(len(names))), names, units)
        at = _place(score, names)
        return _Scores(terms.mean, [at], [""], f"log-odds of {names[at]} against {first}")
    if score is not None:
        name = list(terms.others)[at := _place(score, list(terms.others))]
        scales = {"dispersion": "log(dispersion)", "zeros": "log-odds of an extra zero"}
        output = outcome.parameters.index(name)
        return _Scores(terms.plan.predictors[1 + at], [output], [""], scales.get(name, name))
    response = terms.formula and terms.formula.response
    target, link = response.text if response else schema.title("y"), outcome.link_name
    if schema.classes:
        two = len(schema.classes) == 2
        target = f"{target} = {level_text(schema.classes[1])}" if two else f"higher {target}"
        link = link or "logit"
    forms = {"identity": target, "logit": f"log-odds of {target}", None: f"the score of {target}"}
    return _Scores(terms.mean, [0], [""], forms.get(link, f"{link}({target})"))


def _place(score: Level, names: list[str]) -> int:
    if (at := Matcher(names).find(score)) is None:
        remedy = f"Use one of {listing(names)}." if names else "It has only one, so leave that out."
        raise DataError(f"The model has no score {score!r}. {remedy}")
    return at


def _title(scores: _Scores, level: float | None = None) -> str:
    interval = f",\nwith its {100 * level:g} % interval" if level else ""
    return f"effect on {plain(scores.units, 44)}{interval}"


def _random_effect(
    predictor: Predictor, name: str, others: list[str]
) -> tuple[str, Sequence[str], Index]:
    """Its title, its groups' names, and their design columns."""
    known = {
        f"{'1' if slope == 'Intercept' else slope} | {term.groups.name}": (term, at)
        for term in predictor.random
        for at, slope in enumerate(term.effects)
    }
    for title, (term, at) in known.items():
        spellings = (text.replace(" ", "") for text in (title, f"({title})", term.groups.name))
        if Matcher(spellings).find(name.replace(" ", "")) is not None:
            return title.removeprefix("1 | "), term.groups.states, term.grid[:, at]
    raise DataError(
        f"The model has no column or term {name!r}. It has {listing([*others, *known], 20)}."
    )


def _has_levels(axis: Axis) -> bool:
    return not isinstance(axis, NumberAxis) or axis.is_flag


def _labels(axis: Axis) -> Sequence[str]:
    return [f"{axis.name} = {n}" for n in (0, 1)] if isinstance(axis, NumberAxis) else axis.states


def _commonest(axis: Axis) -> Index:
    if isinstance(axis, NumberAxis):
        return np.arange(2)
    return np.sort(np.argsort(-axis.shares, kind="stable")[:_MOST_SERIES])


def _values(
    fit: Fit, axis: Axis, points: int, between: Sequence[object] | None = None
) -> Array | Index:
    if not isinstance(axis, NumberAxis) or axis.is_flag:
        return np.arange(len(_labels(axis)))
    if between is None:
        return np.linspace(axis.low, axis.high, points)
    if axis.name in fit.terms.schema.dates:
        since = pd.to_datetime(list(between), utc=True) - pd.Timestamp(0, tz="UTC")
        between = list(since / pd.Timedelta(days=1))
    ends = np.asarray(between, float)
    if ends.shape != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
        raise ValueError("between must be two values, the lower first.")
    return np.linspace(ends[0], ends[1], points)


def _bands(fit: Fit, found: Effect, scores: _Scores, level: float, width: int) -> _Bands:
    estimate, error = (part[scores.outputs].reshape(-1, width) for part in found)
    df, tail = fit.statistics.df, (1 + level) / 2
    reach = error * (special.ndtri(tail) if df == np.inf else special.stdtrit(df, tail))
    return _Bands(estimate, estimate - reach, estimate + reach)


def _draw_curves(
    ax: Axes | None, name: str, x: Array | Index, bands: _Bands, series: list[str], title: str
) -> Axes:
    has_bands, lines = len(series) <= _MOST_BANDS, []
    ax = style.prepared(ax, plain(name), title if has_bands else title.partition(",\n")[0])
    for k, (colour, estimate, low, high) in enumerate(zip(style.colours(len(series)), *bands)):
        if has_bands:
            ax.fill_between(x, low, high, color=colour, alpha=0.18, lw=0)
        lines += ax.plot(x, estimate, color=colour, ls=style.dashes(k), lw=2 if has_bands else 1.2)
    ax.axhline(0, color=GREY, lw=0.8, zorder=1)
    if len(series) > 1:
        style.legend(ax, lines, series)
    return ax


def _draw_surface(
    ax: Axes | None, axes: list[Axis], values: list[Array | Index], bands: _Bands, title: str
) -> Axes:
    ax = style.prepared(ax, plain(axes[0].name), plain(axes[1].name))
    width = np.nan_to_num(bands.high - bands.low)
    vague = _VAGUE * float(np.quantile(width, 0.1))
    # Far from the rows a surface can be anything, and must not use up the colours.
    most = np.nanmax(np.abs(bands.estimate[width <= vague])) or 1.0
    vague = max(vague, most / 2)
    steps = np.asarray(MaxNLocator(14, symmetric=True).tick_values(-most, most))
    colours = LinearSegmentedColormap.from_list("effect", [BLUE, "white", ORANGE])
    filled = ax.contourf(*values, bands.estimate, steps, cmap=colours, extend="both")
    ax.contour(*values, bands.estimate, steps, colors=INK, linewidths=0.4, alpha=0.5)
    if width.max() > vague:
        ax.contourf(*values, width, [vague, width.max()], colors="white", alpha=0.75, zorder=2.5)
        edge = ax.contour(*values, width, [vague], colors=GREY, linestyles=":", zorder=2.5)
        style.legend(ax, edge.legend_elements()[0], ["faded where it is far less certain"])
    bar = ax.figure.colorbar(filled, ax=ax, label=title)
    bar.outline.set_visible(False)
    bar.ax.tick_params(color=GREY, labelsize=9)
    return ax


def _draw_levels(
    ax: Axes | None,
    name: str,
    labels: Sequence[str],
    bands: _Bands,
    series: list[str],
    title: str,
    by_size: bool,
) -> Axes:
    count, order = len(labels), np.argsort(bands.estimate[0], kind="stable")
    if count > _MOST_NAMED:
        return _draw_ranks(ax, name, labels, bands, series, title)
    order = order[::-1] if by_size else np.arange(count)
    size = style.SIZE[0], min(1.4 + 0.1 * count * (1 + len(series)), 10)
    ax, dots = style.prepared(ax, title.replace("\n", " "), plain(name), size=size), []
    ax.xaxis.label.set(fontsize=9, x=1, ha="right")
    for k, (colour, estimate, low, high) in enumerate(zip(style.colours(len(series)), *bands)):
        places = np.arange(count) + 0.7 * ((k + 0.5) / len(series) - 0.5)
        ax.hlines(places, low[order], high[order], color=colour, lw=2, alpha=0.5)
        dots += ax.plot(estimate[order], places, style.marker(k), color=colour, ms=5)
    ax.axvline(0, color=GREY, lw=0.8, zorder=1)
    ax.set_yticks(range(count), [plain(labels[at], 32) for at in order])
    ax.set_ylim(count - 0.3, -0.7)
    ax.tick_params(axis="y", length=0)
    if len(series) > 1:
        style.legend(ax, dots, series)
    return ax


def _draw_ranks(
    ax: Axes | None, name: str, labels: Sequence[str], bands: _Bands, series: list[str], title: str
) -> Axes:
    """Every level's effect is on the line, and evenly spaced ones have their interval."""
    count, lines = len(labels), []
    ax = style.prepared(ax, f"{count:,} levels of {plain(name)}, ranked by effect", title)
    ranks = np.unique(np.linspace(0, count - 1, _MOST_RANKED // len(series)).round().astype(int))
    for k, (colour, estimate, low, high) in enumerate(zip(style.colours(len(series)), *bands)):
        order = np.argsort(estimate, kind="stable")
        ax.vlines(ranks + 1, low[order[ranks]], high[order[ranks]], color=colour, lw=1, alpha=0.3)
        lines += ax.plot(np.arange(count) + 1, estimate[order], style.dashes(k), color=colour, lw=2)
        for rank, side, shift in ((0, "left", 6), (count - 1, "right", -6)) * (len(series) == 1):
            text, place = plain(labels[order[rank]], 24), (rank + 1, estimate[order[rank]])
            ax.annotate(
                text, place, (shift, 0), textcoords="offset points", ha=side, va="center", size=9
            )
    ax.axhline(0, color=GREY, lw=0.8, zorder=1)
    if len(series) > 1:
        style.legend(ax, lines, series)
    return ax
