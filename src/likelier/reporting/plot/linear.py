"""Plots of regressions, their coefficients and their posteriors."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator
from sklearn.base import BaseEstimator, is_classifier

from likelier.arrays import Array
from likelier.distributions.base import Distribution
from likelier.errors import DataError
from likelier.inputs import ColumnLike, TableLike, Values
from likelier.reporting import style
from likelier.reporting.sample import Sample, model_of, require_kind
from likelier.reporting.style import BLUE, GREY, INK, ORANGE, plain

_LEAST_TAIL = 1e-9
"""This keeps a residual within six standard deviations, so that it stays on the plot."""


class Updatable(Protocol):
    """A conjugate prior, such as `Beta`."""

    def update(self, x: Any, /) -> Any: ...


def regression(
    model: BaseEstimator,
    X: TableLike,
    y: ColumnLike = None,
    *,
    x: str | int | None = None,
    level: float = 0.9,
    ax: Axes | None = None,
    **roles: ColumnLike,
) -> Axes:
    """The prediction along the column `x`, with a band for new outcomes. All else is typical."""
    _require_regression(model_of(model))
    sample = Sample.of(model, X, {"y": y, **roles})
    (name,) = sample.axes(None if x is None else [x], 1)
    column = sample.table[name]
    ends = column.min(), column.max()
    grid = pd.date_range(*ends, 200) if column.dtype.kind == "M" else np.linspace(*ends, 200)
    along = sample.typical({name: grid})
    outcome = sample.model.predict_dist(along.X, **along.outcome_roles)
    ax = style.prepared(ax, plain(name), plain(sample.target_name))
    band = ax.fill_between(
        grid, *np.divide(outcome.interval(level), along.trials), color=BLUE, alpha=0.18, lw=0
    )
    if "y" in sample.roles:
        # Counts are shown at the exposure that the curve assumes.
        scale = (
            along.roles["exposure"][0] / sample.roles["exposure"]
            if "exposure" in sample.roles
            else 1
        )
        style.dots(ax, column, sample.amounts() * scale / sample.trials)
    (line,) = ax.plot(grid, along.predict(), color=BLUE, lw=2)
    style.legend(ax, [line, band], ["prediction", f"{100 * level:g} % of new outcomes"])
    return ax


def residuals(
    model: BaseEstimator,
    X: TableLike,
    y: ColumnLike = None,
    *,
    ax: Axes | None = None,
    **roles: ColumnLike,
) -> Axes:
    """Quantile residuals against predictions: for a right model of any family, a level band."""
    _require_regression(model_of(model))
    sample = Sample.of(model, X, {"y": y, **roles})
    outcome = sample.model.predict_dist(sample.X, **sample.outcome_roles)
    return draw_residuals(
        sample.predict(), quantile_residuals(outcome, sample.amounts()), sample.target_name, ax
    )


def _require_regression(model: BaseEstimator) -> None:
    is_right = hasattr(model, "predict_dist") and not is_classifier(model)
    require_kind(model, is_right, "a regression that has predict_dist, such as lk.AutoRegressor")


def quantile_residuals(outcome: Distribution, y: Array) -> Array:
    """Dunn and Smyth's (1996): an outcome that has a probability of its own is spread over it."""
    from scipy.special import ndtri

    below, through = outcome.cdf(np.nextafter(y, -np.inf)), outcome.cdf(y)
    share = below + np.random.default_rng(0).random(len(y)) * (through - below)
    return ndtri(np.clip(share, _LEAST_TAIL, 1 - _LEAST_TAIL))


def draw_residuals(predicted: Array, residual: Array, target: str, ax: Axes | None) -> Axes:
    ax = style.prepared(ax, f"predicted {plain(target)}", "residual, in normal sds")
    band = ax.axhspan(-1.96, 1.96, color=BLUE, alpha=0.1, lw=0)
    ax.axhline(0, color=GREY, lw=0.8)
    style.dots(ax, predicted[:3000], residual[:3000], color=BLUE, alpha=0.55)
    bins = np.array_split(np.argsort(predicted), int(np.clip(len(predicted) // 25, 1, 12)))
    (trend,) = ax.plot(
        *np.array([[predicted[at].mean(), residual[at].mean()] for at in bins]).T,
        color=ORANGE,
        lw=2,
    )
    if predicted.min() > 0 and predicted.max() > 50 * predicted.min():
        use_log_scale(ax, "x", predicted)
    style.legend(ax, [band, trend], ["should hold 95 %", "local mean"])
    return ax


def use_log_scale(ax: Axes, sides: str, values: Array) -> None:
    steps = (1, 2, 5) if values.max() < 1e3 * values.min() else (1,)
    for side in sides:
        ax.set(**{f"{side}scale": "log"})
        axis = getattr(ax, f"{side}axis")
        axis.set(major_locator=LogLocator(subs=steps), major_formatter="{x:g}")
    ax.minorticks_off()


def coefficients(
    model: BaseEstimator, *, level: float = 0.95, most: int = 15, ax: Axes | None = None
) -> Axes:
    """The clearest effects, with intervals: of one sd of a number, or of a level."""
    model = model_of(model)
    if not hasattr(model, "fit_"):
        raise DataError(f"{type(model).__name__} has no coefficients with intervals to plot.")
    terms, table = model.terms_, model.summary(level=level).table
    units = terms.by_column(terms.spread.sd, 1.0)[terms.columns][0 if terms.intercept else 1 :]
    effects = table[["estimate", "lower", "upper"]].mul(np.resize(units, len(table)), axis=0)
    slopes = np.resize(np.arange(len(units)) >= terms.intercept, len(table))
    effects = effects[slopes].dropna(subset="estimate")
    # A rare level's wild estimate must not crowd out effects that are sure.
    sure = np.maximum(effects.lower, -effects.upper).fillna(effects.estimate.abs())
    effects = effects.iloc[sure.to_numpy().argsort()[-most:]]
    effects = effects.iloc[effects.estimate.abs().to_numpy().argsort()]
    size = style.SIZE[0], 1.1 + 0.26 * len(effects)
    ax = style.prepared(
        ax, f"effect of one sd, or of a level, with its {100 * level:g} % interval", size=size
    )
    ax.xaxis.label.set(fontsize=9, x=1, ha="right")
    places = np.arange(len(effects))
    ax.axvline(0, color=GREY, lw=0.8)
    ax.hlines(places, effects.lower, effects.upper, color=BLUE, lw=2, alpha=0.5)
    ax.plot(effects.estimate, places, "o", color=BLUE, ms=5)
    names = [
        ": ".join(map(str, name)) if isinstance(name, tuple) else name for name in effects.index
    ]
    ax.set_yticks(places, [plain(name, 32) for name in names])
    ax.set_ylim(-0.7, len(effects) - 0.3)
    ax.tick_params(axis="y", length=0)
    ax.locator_params("x", nbins=5)
    return ax


def posterior(
    prior: Updatable, x: Values, *, after: Sequence[int] | None = None, ax: Axes | None = None
) -> Axes:
    """A conjugate prior's density for one parameter, as it sees more of the values `x`."""
    x = np.asarray(x)
    counts = [
        0,
        *(np.unique(np.geomspace(1, len(x), 4).round().astype(int)) if after is None else after),
    ]
    beliefs = [_one_parameter(prior.update(x[:count]) if count else prior) for count in counts]
    last, ends = np.ravel(beliefs[-1].interval(0.9999)), [b.interval(0.99) for b in beliefs]
    first = np.min(ends), np.max(ends)
    width = last[1] - last[0]
    low, high = np.clip(first, last[0] - 2 * width, last[1] + 2 * width)
    grid = np.linspace(min(low, last[0]), max(high, last[1]), 400)
    ax = style.prepared(ax, "parameter", "density")
    shades = np.linspace(0.3, 1, len(counts) - 1)
    looks: list[dict[str, Any]] = [
        {"color": INK, "ls": "--", "lw": 1.2},
        *({"color": BLUE, "alpha": a, "lw": 1 + a} for a in shades),
    ]
    lines = [
        ax.plot(grid, np.exp(belief.log_prob(grid)), **look)[0]
        for belief, look in zip(beliefs, looks)
    ]
    ax.set_ylim(bottom=0)
    style.legend(ax, lines, ["prior", *(f"n = {count:,}" for count in counts[1:])])
    return ax


def _one_parameter(belief: Any) -> Any:
    from likelier.distributions import Normal, NormalInverseGamma, NormalMean, StudentT

    if isinstance(belief, NormalMean):
        return Normal(belief.loc, belief.scale)
    if isinstance(belief, NormalInverseGamma):
        scale = np.sqrt(belief.rate / (belief.concentration * belief.count))
        return StudentT(2 * belief.concentration, belief.loc, scale)
    if not hasattr(belief, "interval"):
        raise DataError(
            f"{type(belief).__name__} is a prior on several numbers, and this plots one."
        )
    return belief
