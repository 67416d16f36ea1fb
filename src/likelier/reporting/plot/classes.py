"""Plots of classifiers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from scipy.special import expit
from sklearn.base import BaseEstimator, is_regressor

from likelier.arrays import Array, Index
from likelier.decision.beliefs import require_probabilities
from likelier.decision.policy import Policy
from likelier.inputs import ColumnLike, TableLike
from likelier.reporting import style
from likelier.reporting.plot.ranked import MOST_ROWS, Z_90, Outcomes, draw_mean_calibration
from likelier.reporting.sample import Sample, numbers_of, require_kind
from likelier.reporting.style import GREY, INK, plain


def calibration(
    model: BaseEstimator,
    X: TableLike,
    y: ColumnLike = None,
    *,
    ax: Axes | None = None,
    **roles: ColumnLike,
) -> Axes:
    """What came true, against what the model said: each class's share, or the mean of an amount."""
    sample = Sample.of(model, X, {"y": y, **roles}, most=MOST_ROWS)
    if is_regressor(sample.model):
        return draw_mean_calibration(Outcomes.of(sample), ax)
    require_kind(sample.model, hasattr(sample.model, "classes_"), "a classifier or a regression")
    require_probabilities(sample.model)
    classes = sample.model.classes_
    probs = sample.model.predict_proba(sample.X)
    return draw_calibration(probs, sample.class_codes(classes), sample.weight, classes, ax)


def draw_calibration(probs: Array, codes: Index, w: Array, classes: Array, ax: Axes | None) -> Axes:
    ax = style.prepared(ax, "predicted probability", "share that came true")
    (ideal,) = ax.plot([0, 1], [0, 1], color=GREY, lw=1, ls="--")
    drawn = [1] if len(classes) == 2 else np.sort(np.argsort(-probs.sum(axis=0))[:5]).tolist()
    lines: list[Any] = []
    count = int(np.clip(w.sum() ** (1 / 3), 3, 10))
    for k, colour in zip(drawn, style.colours(len(drawn))):
        bins = np.minimum((probs[:, k] * count).astype(int), count - 1)
        sums = np.array([np.bincount(bins, w * v) for v in (1, probs[:, k], codes == k)])
        mass, *totals = sums[:, sums[0] > 0]
        said, true = totals / mass
        # Wilson's 90 % interval, which keeps its coverage in a bin of few rows.
        shrinkage = Z_90**2 / mass
        half = np.sqrt(shrinkage * true * (1 - true) + shrinkage**2 / 4)
        ax.vlines(
            said,
            *((true + shrinkage / 2 + s * half) / (1 + shrinkage) for s in (-1, 1)),
            color=colour,
            alpha=0.4,
        )
        lines += ax.plot(
            said, true, color=colour, marker=style.marker(len(lines)), ms=5, clip_on=False
        )
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    style.legend(ax, [*lines, ideal], [*classes[drawn].tolist(), "ideal"])
    return ax


def regions(
    model: BaseEstimator,
    X: TableLike,
    y: ColumnLike = None,
    *,
    columns: Sequence[str | int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """What any classifier or policy chooses over two columns. Other columns are typical."""
    sample = Sample.of(model, X, {"y": y}, most=600)
    require_kind(
        sample.model, hasattr(sample.model, "classes_"), "a classifier, such as lk.AutoClassifier"
    )
    classes = sample.model.classes_
    codes = sample.class_codes(classes) if "y" in sample.roles else None
    names = sample.axes(columns, 2, codes)
    points = sample.table[names].apply(numbers_of)
    margin = 0.05 * (points.max() - points.min())
    # Beyond the data, a formula such as log(x) may have no value.
    low = (points.min() - margin).where(points.min() * (points.min() - margin) > 0, points.min())
    across, up = np.linspace(low, points.max() + margin, 220).T
    grid = sample.typical(dict(zip(names, (axis.ravel() for axis in np.meshgrid(across, up)))))
    if isinstance(model, Policy):
        policy = model.at_prices(X) if model.capacity else model
        labels, chosen = model.actions_, policy.predict(grid.X, grid.table)
    else:
        labels, chosen = classes, grid.predict()
    picked = pd.Index(labels).get_indexer(chosen).reshape(len(up), len(across))
    ax, tints = style.prepared(ax, *map(plain, names)), 0.75 + 0.25 * style.colours(len(labels))
    for k in np.unique(picked):
        ax.contourf(across, up, picked == k, [0.5, 1.5], colors=[tints[k]])
    same = np.array_equal(labels, classes)
    handles, texts = (
        ([], [])
        if same and codes is not None
        else ([Patch(color=t) for t in tints], labels.tolist())
    )
    for k, colour in enumerate(style.colours(len(classes)) if codes is not None else ()):
        look = (
            {"color": colour}
            if same
            else {
                "color": str(0.1 + 0.9 * k / (len(classes) - 1)),
                "edgecolors": INK,
                "linewidths": 0.3,
            }
        )
        handles.append(
            style.dots(ax, *points[codes == k].to_numpy().T, marker=style.marker(k), **look)
        )
        texts.append(classes.tolist()[k])
    ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]])
    style.legend(ax, handles, texts)
    return ax


def losses(*, ax: Axes | None = None) -> Axes:
    """The losses that linear classifiers minimise, against a row's margin."""
    margin = np.linspace(-2.5, 3, 551)
    curves = {
        "squared": (1 - margin) ** 2,
        "hinge": np.maximum(1 - margin, 0),
        "logistic": np.logaddexp(0, -margin) / np.log(2),
        "sigmoid": 2 * expit(-margin),
        "perceptron": np.maximum(-margin, 0),
    }
    ax = style.prepared(ax, "margin: the score, positive when the class is right", "loss")
    lines = ax.plot(margin, margin <= 0, color=INK, lw=2)
    for k, (curve, colour) in enumerate(zip(curves.values(), style.colours(len(curves)))):
        lines += ax.plot(margin, curve, color=colour, ls=style.dashes(k), lw=1.8)
    ax.set_ylim(-0.1, 4.1)
    style.legend(ax, lines, ["0-1", *curves])
    return ax
