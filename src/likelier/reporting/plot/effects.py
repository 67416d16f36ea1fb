"""The plot of one column's, term's or grouping's effect on a linear model's score."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy import special
from sklearn.base import BaseEstimator

from likelier.arrays import Array, Index
from likelier.auto.auto_model import AutoModel
from likelier.data.cells import Level, level_text
from likelier.data.names import Matcher
from likelier.errors import DataError, listing
from likelier.linear.fit import Fit
from likelier.linear.term_effects import Effect, coefficient_effect, term_effect
from likelier.reporting.plot.auto_effects import auto_effect
from likelier.reporting.plot.effect_drawing import (
    CURVE_POINTS,
    MOST_SERIES,
    SURFACE_POINTS,
    Bands,
    axis_ends,
    date_ticks,
    draw_curves,
    draw_levels,
    draw_surface,
)
from likelier.reporting.plot.effect_grid import Axis, EffectGrid, NumberAxis
from likelier.reporting.sample import model_of
from likelier.reporting.style import plain
from likelier.terms.term import Predictor


class _Scores(NamedTuple):
    """The scores to draw, which share a predictor."""

    predictor: Predictor
    outputs: list[int]
    names: list[str]
    units: str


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
        intercepts, and "x | g" its slopes. In an automatic model, a date gives its trend, and
        "weekday(date)", "season(date)" and "hour(date)" its cycles.
    level : float
        Of the intervals, which hold for each value by itself.
    score : optional
        One class of several, or a parameter that has its own formula, such as "dispersion".
    between : pair, optional
        The ends of the horizontal axis, if it is a number or a date.
    """
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, not {level!r}.")
    if isinstance(model := model_of(model), AutoModel):
        return auto_effect(model, str(term), level, score, between, ax)
    if not isinstance(fit := getattr(model, "fit_", None), Fit):
        raise DataError(
            f"This {type(model).__name__} has no terms whose effects can be drawn. Pass a fitted "
            "AutoClassifier, AutoRegressor, LinearRegression, GLM, LogisticRegression or "
            "OrdinalRegression."
        )
    scores, term = _scores(fit, score), str(term)
    title = _title(scores, level if fit.mode.covariance else None)
    grid = EffectGrid(fit.terms, scores.predictor)
    if (found := grid.find(term)) is None:
        name, labels, columns = _random_effect(scores.predictor, term, grid.names)
        bands = _bands(fit, coefficient_effect(fit, columns), scores, level, len(labels))
        return draw_levels(ax, name, labels, bands, scores.names, title, True)

    chosen, axes = found[0], sorted(map(grid.axis, found[1]), key=_has_levels)
    is_surface = len(axes) == 2 and not _has_levels(axes[1])
    if is_surface and len(scores.outputs) > 1:
        raise DataError(
            f"A surface shows one class. Pass one of {listing(scores.names)} as score=."
        )
    points = SURFACE_POINTS if is_surface else CURVE_POINTS
    across, *others = axes
    values = [_values(fit, across, points, between)]
    values += [_values(fit, axis, points) if is_surface else _commonest(axis) for axis in others]
    cells = {a.name: np.asarray(each).ravel() for a, each in zip(axes, np.meshgrid(*values))}
    found_effect = term_effect(fit, chosen, grid.rows(chosen, cells))
    bands = _bands(fit, found_effect, scores, level, len(values[0]))
    if is_surface:
        ax = draw_surface(ax, [axis.name for axis in axes], values, bands, _title(scores))
    else:
        series = scores.names
        for axis in others:
            labels = [_labels(axis)[at] for at in values[1]]
            series = [f"{name}: {each}" if name else each for name in series for each in labels]
        if _has_levels(across):
            ax = draw_levels(ax, across.name, _labels(across), bands, series, title, False)
        else:
            ax = draw_curves(ax, across.name, values[0], bands, series, title)
    for axis, shown in zip(axes, (ax.xaxis, ax.yaxis)):
        if axis.name in fit.terms.schema.dates and not _has_levels(axis):
            date_ticks(shown)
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
    return np.sort(np.argsort(-axis.shares, kind="stable")[:MOST_SERIES])


def _values(
    fit: Fit, axis: Axis, points: int, between: Sequence[object] | None = None
) -> Array | Index:
    if not isinstance(axis, NumberAxis) or axis.is_flag:
        return np.arange(len(_labels(axis)))
    if between is None:
        return np.linspace(axis.low, axis.high, points)
    ends = axis_ends(between, dates=axis.name in fit.terms.schema.dates)
    return np.linspace(ends[0], ends[1], points)


def _bands(fit: Fit, found: Effect, scores: _Scores, level: float, width: int) -> Bands:
    estimate, error = (part[scores.outputs].reshape(-1, width) for part in found)
    df, tail = fit.statistics.df, (1 + level) / 2
    reach = error * (special.ndtri(tail) if df == np.inf else special.stdtrit(df, tail))
    return Bands(estimate, estimate - reach, estimate + reach)
