"""Plots of clusterings, and of iterative fits."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from sklearn.base import BaseEstimator, clone, is_classifier

from likelier.arrays import Array
from likelier.errors import DataError
from likelier.inputs import ColumnLike, TableLike
from likelier.reporting import style
from likelier.reporting.plot.classes import regions
from likelier.reporting.sample import Sample, numbers_of, require_kind
from likelier.reporting.style import BLUE, INK, ORANGE, plain
from likelier.reporting.wording import structure_text

_CIRCLE = np.array([np.cos(_ANGLES := np.linspace(0, 2 * np.pi, 100)), np.sin(_ANGLES)])
_RADIUS_OF_90_PERCENT = np.sqrt(-2 * np.log(0.1))
_LONG_TAIL = 5
"""The ratio of the 99th percentile to the median, past which an axis is on a log scale."""
_FEW_VALUES, _JITTER = 30, 0.3
"""Dots of a column with so few values hide each other, so they move by this share of its step."""


def memberships(sample: Sample) -> Array:
    model = sample.model
    if hasattr(model, "predict_proba"):
        return model.predict_proba(sample.X)
    return np.eye(len(model.cluster_centers_))[sample.predict().astype(int)]


def clusters(
    model: BaseEstimator,
    X: TableLike,
    *,
    columns: Sequence[str | int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Rows over two columns, coloured by membership, with each component's 90 % ellipse.

    A skewed amount gets a log axis, and a column of few values is jittered.
    """
    sample = Sample.of(model, X, {})
    is_right = hasattr(sample.model, "predict_proba") or hasattr(sample.model, "cluster_centers_")
    require_kind(sample.model, is_right, "a clustering, such as lk.Mixture or lk.KMeans")
    shares = memberships(sample)
    labels, colours = shares.argmax(axis=1), style.colours(shares.shape[1])
    names = sample.axes(columns, 2, labels)
    points = sample.table[names].apply(numbers_of).to_numpy(copy=True)
    ax, pair = (
        style.prepared(ax, *map(plain, names)),
        [sample.numeric.index(name) for name in names],
    )
    centres, spreads = _shapes(model, len(sample.numeric), pair)
    rng, handles = np.random.default_rng(0), []
    for x, set_scale in zip(points.T, (ax.set_xscale, ax.set_yscale)):
        values = np.unique(x[~np.isnan(x)])
        # An ellipse is one only on straight axes.
        if spreads is None and _is_skewed(x):
            least = values[values > 0][0]
            set_scale("symlog", linthresh=least, linscale=0.5) if 0 in values else set_scale("log")
        if 1 < len(values) <= _FEW_VALUES and len(x) > 3 * len(values):
            x += np.diff(values).min() * rng.uniform(-_JITTER, _JITTER, len(x))
    for k, colour in enumerate(colours):
        mixed = np.clip(shares[labels == k] @ colours, 0, 1)
        style.dots(ax, *points[labels == k].T, color=mixed, marker=style.marker(k))
        if spreads is not None:
            widths, axes = np.linalg.eigh(spreads[k])
            outline = _RADIUS_OF_90_PERCENT * axes * np.sqrt(np.maximum(widths, 0)) @ _CIRCLE
            ax.plot(*(centres[k, :, None] + outline), color=colour, lw=1.5)
        handles.append(Line2D([], [], color=colour, marker=style.marker(k), ls=""))
    ax.plot(*centres.T, "X", color=INK, mec="white", ms=9)
    style.legend(ax, handles, [k or "segment 0" for k in range(len(handles))])
    return ax


def _is_skewed(x: Array) -> bool:
    """Whether amounts have a tail so long that most would crowd at one end of a straight axis."""
    if (x < 0).any() or not (x > 0).any():
        return False
    return bool(np.quantile(x[x > 0], 0.99) > _LONG_TAIL * np.median(x[x > 0]))


def _shapes(model: Any, numbers: int, pair: list[int]) -> tuple[Array, Array | None]:
    """Centres and covariances over a pair of numeric columns, as far as the model has them."""
    if hasattr(model, "cluster_centers_"):
        return model.cluster_centers_[:, pair], None
    if (
        hasattr(model, "covariance_type")
        and getattr(model, "means_", np.empty((0, 0))).shape[1] == numbers
    ):
        return model.means_[:, pair], model.full_covariances_[:, pair][:, :, pair]
    return np.empty((0, 2)), None


def selection(model: BaseEstimator, *, ax: Axes | None = None) -> Axes:
    """The criterion for each count of clusters that was tried, and the one that was chosen."""
    require_kind(model, hasattr(model, "selection_"), "a clustering that has chosen among counts")
    table = model.selection_.reset_index()
    mixture = "n_components" in table
    count = "n_components" if mixture else "n_clusters"
    criterion = getattr(model, "criterion", "bic") if mixture else "gap"
    label = f"{criterion.upper()}, where lower is better" if mixture else "gap statistic"
    ax = style.prepared(ax, "clusters", label)
    groups = list(table.groupby("covariance_type")) if "covariance_type" in table else [("", table)]
    groups = sorted(groups, key=lambda group: group[1][criterion].min())[:6]
    lines = []
    for k, ((_, rows), colour) in enumerate(zip(groups, style.colours(len(groups)))):
        lines += ax.plot(rows[count], rows[criterion], color=colour, marker=style.marker(k), ms=4)
    chosen = ax.axvline(getattr(model, f"{count}_"), color=INK, lw=1, ls="--")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    named = lines if len(groups) > 1 else []
    names = [structure_text(code) for code, _ in groups[: len(named)]]
    style.legend(ax, [*named, chosen], [*names, "chosen"])
    return ax


def em(model: BaseEstimator, *, ax: Axes | None = None) -> Axes:
    """EM's objective, and Jensen's bound: an M step raises it, and an E step closes the gap."""
    is_right = hasattr(getattr(model, "history_", None), "bound")
    require_kind(model, is_right, "a fitted mixture, such as lk.Mixture")
    objective, bound = np.asarray(model.history_.objective), np.asarray(model.history_.bound)
    ax, step = style.prepared(ax, "step", "log-likelihood"), np.arange(len(objective))
    stairs = ax.plot(
        step.repeat(2), np.c_[bound, objective].ravel(), color=ORANGE, lw=1.4, zorder=3
    )
    rise = ax.plot(step, objective, color=BLUE, marker="o", ms=3.5, lw=1.8)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.legend(ax, [*rise, *stairs], ["objective", "Jensen's bound"])
    return ax


def steps(
    model: BaseEstimator,
    X: TableLike,
    y: ColumnLike = None,
    *,
    after: Sequence[int] = (1, 2, 4, 20),
    columns: Sequence[str | int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A strip of snapshots of a Gaussian mixture, k-means or a perceptron, refitted step by step.

    A clustering starts from its own `init` or `means_init` if that is an array, or else from rows.
    """
    with warnings.catch_warnings(action="ignore"):
        fitted = model if model.__sklearn_is_fitted__() else clone(model).fit(X, y)
    sample = Sample.of(fitted, X, {"y": y})
    classifies, settings = is_classifier(model), _one_start(fitted, sample)
    columns = sample.axes(columns, 2, sample.predict())
    ends = sample.table[columns].apply(numbers_of).agg(["min", "max"]).to_numpy()
    frame = ends + 0.04 * (ends - ends[::-1])
    ax = style.prepared(ax, size=(2.3 * len(after), 2.6))
    ax.set_axis_off()
    for at, count in enumerate(after):
        panel = ax.inset_axes(((at + 0.03) / len(after), 0.02, 0.94 / len(after), 0.88))
        with warnings.catch_warnings(action="ignore"):
            early = (
                clone(model)
                .set_params(**settings, max_iter=count)
                .fit(sample.X, sample.roles.get("y"))
            )
        if classifies:
            regions(early, sample.X, sample.y, columns=columns, ax=panel)
        else:
            clusters(early, sample.X, columns=columns, ax=panel)
        panel.legend([], [], frameon=False)
        panel.set(xlim=frame[:, 0], ylim=frame[:, 1])
        panel.set(xticks=[], yticks=[], xlabel="", ylabel="")
        panel.set_title(f"{'pass' if classifies else 'step'} {count}", fontsize=10)
    return ax


def _one_start(fitted: Any, sample: Sample) -> dict[str, Any]:
    parameters = fitted.get_params()
    if is_classifier(fitted):
        return {"random_state": parameters.get("random_state") or 0}
    count, start = (
        ("n_clusters", "init") if "n_clusters" in parameters else ("n_components", "means_init")
    )
    if start not in parameters:
        raise DataError(f"{type(fitted).__name__} has no steps to show.")
    centres, size = parameters[start], getattr(fitted, f"{count}_")
    if centres is None or isinstance(centres, str):
        rows = sample.table[sample.numeric].apply(numbers_of).dropna().drop_duplicates()
        centres = rows.sample(size, random_state=0).to_numpy()
    return {count: size, start: centres, "tol": 0}
