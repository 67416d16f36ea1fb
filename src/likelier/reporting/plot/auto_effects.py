"""The plot of one feature's effect, or of two features', in an automatic model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from likelier.arrays import Array
from likelier.auto.additive_score import AdditiveScore
from likelier.auto.auto_classifier import AutoClassifier
from likelier.auto.auto_model import AutoModel
from likelier.auto.auto_regressor import AutoRegressor
from likelier.auto.description import level_names
from likelier.auto.features import Feature, Features, Located
from likelier.auto.warped_amounts import WarpedAmounts
from likelier.data.cells import Level, level_text
from likelier.data.names import Matcher
from likelier.errors import DataError, listing
from likelier.estimator.explanation import class_place
from likelier.reporting.plot import effect_drawing as drawing
from likelier.reporting.style import plain


class _Series(NamedTuple):
    """What is drawn: sums of these scores, with one row of `weights` for each series."""

    scores: list[AdditiveScore]
    weights: Array
    names: list[str]
    units: str


def _series(model: AutoModel, score: Level | None) -> _Series:
    target = model.schema_.title("y")
    if isinstance(model, AutoClassifier):
        classes, own = model.schema_.classes or (), model.class_scores_
        if score is None and len(classes) > 2:
            return _Series(own.scores, own.contrasts.T, list(map(level_text, classes)), "log-odds")
        at = 1 if score is None else class_place(classes, score)
        units = f"log-odds of {target} = {level_text(classes[at])}"
        return _Series(own.scores, own.contrasts.T[[at]], [""], units)
    assert isinstance(model, AutoRegressor)
    amounts = model.amounts_
    known = {"mean": (amounts.location, 1.0, f"log({target})")}
    if isinstance(amounts, WarpedAmounts):
        scale = {1.0: target, 0.5: f"sqrt({target})", 0.0: f"log({target})"}[amounts.warp.power]
        known["mean"] = amounts.location, amounts.warp.unit, scale
        known["dispersion"] = amounts.spread.score, 1.0, "log(spread)"
        if amounts.zeros:
            known["zeros"] = amounts.zeros, 1.0, "log-odds of a zero"
    if (score or "mean") not in known:
        raise DataError(f"The model has no score {score!r}. Use one of {listing(known)}.")
    chosen, unit, units = known[str(score or "mean")]
    return _Series([chosen], np.array([[unit]]), [""], units)


def _named(features: Features, term: str) -> list[int]:
    """Numbers come first. A category's common levels are what take part in its pairs."""

    def find(name: str, skipped: str) -> int | None:
        forms = {f.form for f in features.every if f.name == name}
        own = [j for j, f in enumerate(features.every) if f.form != skipped or len(forms) == 1]
        at = Matcher([features[j].name for j in own]).find(name)
        return None if at is None else own[at]

    if (alone := find(term, "common levels")) is not None:
        return [alone]
    both = {find(name.strip(), "many levels") for name in term.split(":")}
    if len(both) == 2 and None not in both:
        return sorted(j for j in both if j is not None)
    names = dict.fromkeys(feature.name for feature in features.every)
    raise DataError(f"The model has no column or term {term!r}. It has {listing(names, 20)}.")


def _values(feature: Feature, points: int, ends: Array | None = None) -> Array:
    if not feature.is_ordered:
        return np.arange(feature.size, dtype=float)
    knots = feature.knots[1:-1] if feature.form == "line" else feature.knots
    low, high = knots[[0, -1]] if ends is None else ends
    even = np.linspace(low, high, points)
    # A curve's steps lie between knots, and would be blurred without them.
    inside = knots[(knots > low) & (knots < high)]
    return np.union1d(even, inside) if points == drawing.CURVE_POINTS else even


def _effect(score: AdditiveScore, values: dict[int, Array]) -> tuple[Array, Array]:
    """The estimate and its variance, with every other feature at its average."""
    sizes, count = score.features.sizes, len(next(iter(values.values())))
    cells = np.repeat(sizes[:, None] + 1, count + 1, axis=1).astype(np.int32)
    rows, estimate, variance = (
        Located(cells, np.zeros(cells.shape)),
        np.zeros(count),
        np.zeros(count),
    )
    for j, x in values.items():
        if score.features[j].is_ordered:
            (rows.cells[j, 1:],), (rows.fractions[j, 1:],) = Features((score.features[j],)).at(
                x[None]
            )
        else:
            rows.cells[j, 1:] = x
    for j in values.keys() & score.lone_doubts.keys():
        variance += score.lone_doubts[j][rows.cells[j, 1:]]
        estimate += score.main_tables[j][rows.cells[j, 1:]] if j in score.pooling.features else 0
    design = score.basis.columns(rows)
    design = design[:, 1:] - design[:, :1]
    return estimate + score.coef @ design, variance + np.square(score.root @ design).sum(axis=0)


def auto_effect(
    model: AutoModel,
    term: str,
    level: float,
    score: Level | None,
    between: Sequence[object] | None,
    ax: Axes | None,
) -> Axes:
    schema, features, series = model._schema, model._features, _series(model, score)
    chosen = _named(features, term)
    across, *others = (features[j] for j in chosen)
    is_surface = bool(others) and others[0].is_ordered
    if is_surface and len(series.names) > 1:
        raise DataError(
            f"A surface shows one class. Pass one of {listing(series.names)} as score=."
        )
    points = drawing.SURFACE_POINTS if is_surface else drawing.CURVE_POINTS
    ends = None if between is None else drawing.axis_ends(between, dates=across.reading == "trend")
    values, names = (
        [_values(across, points, ends), *(_values(f, points) for f in others)],
        series.names,
    )
    if others and not is_surface:
        shares = series.scores[0].shares[chosen[1]][:-2]
        common = np.sort(np.argsort(-shares, kind="stable")[: drawing.MOST_SERIES])
        values[1], labels = common.astype(float), np.array(level_names(others[0], schema))[common]
        names = [f"{name}: {each}" if name else each for name in names for each in labels]
    cells = dict(zip(chosen, (each.ravel() for each in np.meshgrid(*values))))
    estimates, variances = zip(*(_effect(each, cells) for each in series.scores))
    estimate = (series.weights @ estimates).reshape(-1, len(values[0]))
    reach = np.sqrt(series.weights**2 @ variances).reshape(estimate.shape) * special.ndtri(
        (1 + level) / 2
    )
    bands, title = (
        drawing.Bands(estimate, estimate - reach, estimate + reach),
        f"effect on {plain(series.units, 44)}",
    )
    banded = f"{title},\nwith its {100 * level:g} % interval"
    if is_surface:
        ax = drawing.draw_surface(ax, [across.name, others[0].name], values, bands, title)
    elif across.is_ordered:
        ax = drawing.draw_curves(ax, across.name, values[0], bands, names, banded)
    else:
        ax = drawing.draw_levels(
            ax, across.name, level_names(across, schema), bands, names, banded, False
        )
    for feature, shown in zip((across, *others), (ax.xaxis, ax.yaxis)):
        if feature.reading == "trend":
            drawing.date_ticks(shown)
    return ax
