"""Plots of rows that are grouped by their prediction, against what then happened."""

from typing import NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from likelier.arrays import Array
from likelier.data.cells import Level, level_text
from likelier.data.weights import kish_factor
from likelier.decision.beliefs import require_probabilities
from likelier.decision.row_losses import predicted_means
from likelier.errors import DataError
from likelier.estimator.estimator import Estimator
from likelier.estimator.explanation import class_place
from likelier.inputs import ColumnLike, TableLike
from likelier.reporting import style
from likelier.reporting.plot.linear import use_log_scale
from likelier.reporting.sample import Sample
from likelier.reporting.style import BLUE, GREY, INK, ORANGE, plain

MOST_ROWS = 200_000
Z_90 = 1.645
"""Nine in ten normal deviates are within this of zero."""
_ROUNDING = 1e-12
"""Predictions that differ by less than this share are tied."""
_MOST_BINS, _ENOUGH_ROWS = 100, 20


class Outcomes(NamedTuple):
    """Each row's prediction and outcome, for one unit of its `size`."""

    predicted: Array
    actual: Array
    repeats: Array
    size: Array
    """Its exposure or trials, or else 1."""
    title: str
    unit: str = "rows"

    @classmethod
    def of(cls, sample: Sample, label: Level | None = None) -> Self:
        model, ones = sample.model, np.ones(len(sample))
        if not len(sample.y):
            raise DataError("No row has both a target and a weight, so there is nothing to plot.")
        if hasattr(model, "classes_"):
            require_probabilities(model)
            classes = model.classes_.tolist()
            if label is None and len(classes) > 2:
                raise DataError(f"The model has {len(classes)} classes. Choose one with label=.")
            at = 1 if label is None else class_place(classes, label)
            chance, happened = (
                model.predict_proba(sample.X)[:, at],
                sample.class_codes(model.classes_),
            )
            title = f"share that is {level_text(classes[at])}"
            return cls(chance, 1.0 * (happened == at), sample.weight, ones, title)
        if label is not None:
            raise DataError("The model predicts an amount, so it takes no `label`.")
        schema = model.schema_ if isinstance(model, Estimator) else None
        y = sample.amounts() if schema and schema.classes else sample.y.astype(float)
        name = schema.title("y") if schema else "y"
        unit = next((role for role in ("exposure", "trials") if role in sample.roles), "rows")
        size = sample.roles.get(unit, ones).astype(float)
        titles = {
            "exposure": f"{name} for each unit of exposure",
            "trials": f"{name} for each trial",
        }
        mean = predicted_means(model, sample.X, sample.roles) / size
        return cls(mean, y / size, sample.weight, size, titles.get(unit, f"mean {name}"), unit)

    def binned(self, count: int) -> tuple[Array, Array, Array]:
        """In bins of equal size, lowest first: the mean prediction, the mean outcome, its error.

        Rows with one prediction are spread evenly over their bins, so their order cannot matter.
        """
        values, places = np.unique(self.predicted, return_inverse=True)
        differs = np.diff(values, prepend=values[0]) > _ROUNDING * np.abs(values)
        places, w = differs.cumsum()[places], self.repeats * self.size
        squares = w * self.size * (self.actual - self.predicted) ** 2
        mass, *running = (
            np.append(0, np.bincount(places, each).cumsum())
            for each in (w, w * self.predicted, w * self.actual, squares, w * self.size)
        )
        edges, share = np.linspace(0, mass[-1], count + 1), mass[-1] / count
        said, true, squares, sizes = (np.diff(np.interp(edges, mass, each)) for each in running)
        # A bin's own bias is no part of its noise, but only enough rows can tell the two apart.
        bias = sizes * ((true - said) / share) ** 2 * (len(w) >= _ENOUGH_ROWS * count)
        noise = np.maximum(squares - bias, 0)
        if self.unit != "rows" and np.allclose(events := self.actual * self.size, events.round()):
            # A few large rows may lie near their predictions, but counts vary at least this much.
            noise = np.maximum(noise, true * (1 - true / share if self.unit == "trials" else 1))
        scale = kish_factor(self.repeats.sum(), float(self.repeats @ self.repeats))
        return said / share, true / share, np.sqrt(noise / scale) / share


def lift(
    model: BaseEstimator,
    X: TableLike,
    y: ColumnLike = None,
    *,
    label: Level | None = None,
    bins: int = 10,
    ax: Axes | None = None,
    **roles: ColumnLike,
) -> Axes:
    """What happened in each tenth of the rows, from the highest predictions to the lowest.

    `label` is the class to show, by default the second of two. With an exposure, each tenth has
    the same exposure and shows a rate. Pass rows that the model was not fitted on.
    """
    if not isinstance(bins, int) or not 2 <= bins <= _MOST_BINS:
        raise ValueError(f"bins must be a whole number from 2 to {_MOST_BINS}, not {bins!r}.")
    outcomes = Outcomes.of(Sample.of(model, X, {"y": y, **roles}, most=MOST_ROWS), label)
    return draw_lift(outcomes, bins, ax)


def draw_lift(outcomes: Outcomes, bins: int, ax: Axes | None) -> Axes:
    said, true, error = (each[::-1] for each in outcomes.binned(bins))
    across = f"% of {outcomes.unit}, from the highest prediction to the lowest"
    ax, middles = style.prepared(ax, across, plain(outcomes.title, 44)), np.arange(0.5, bins)
    middles, average = middles * 100 / bins, true.mean()
    bars = ax.bar(middles, true, 88 / bins, color=BLUE, alpha=0.45)
    ax.vlines(middles, *_interval(outcomes, true, error), color=BLUE, lw=1.2)
    (dots,) = ax.plot(middles, said, "o", color=ORANGE, ms=5, mec=INK, mew=0.4)
    level = ax.axhline(average, color=GREY, lw=1, ls="--")
    if average > 0 and true.min() >= 0:
        verdict = f"The top {100 / bins:.3g} % have {true[0] / average:.1f} times the average"
        ax.text(1, 1, verdict, transform=ax.transAxes, ha="right", va="top", fontsize=9)
    ax.set_xlim(0, 100)
    ax.margins(y=0.12)
    style.legend(
        ax, [bars, dots, level], ["actual, with its 90 % interval", "predicted", "average"]
    )
    return ax


def draw_mean_calibration(outcomes: Outcomes, ax: Axes | None) -> Axes:
    distinct = len(np.unique(outcomes.predicted))
    count = min(int(np.clip(len(outcomes.actual) ** (1 / 3), 5, 20)), distinct)
    said, true, error = outcomes.binned(count)
    ax = style.prepared(
        ax, *(plain(f"{side} {outcomes.title}", 52) for side in ("predicted", "actual"))
    )
    low, high = _interval(outcomes, true, error)
    ends = [said.min(), said.max()]
    (ideal,) = ax.plot(ends, ends, color=GREY, lw=1, ls="--")
    ax.vlines(said, low, high, color=BLUE, alpha=0.4)
    (line,) = ax.plot(said, true, "o-", color=BLUE, ms=5)
    if min(said.min(), low.min()) > 0 and said.max() > 20 * said.min():
        use_log_scale(ax, "xy", said)
    style.legend(ax, [line, ideal], ["bins of rows, with 90 % intervals", "ideal"])
    return ax


def _interval(outcomes: Outcomes, mean: Array, error: Array) -> Array:
    """A mean lies within the outcomes' own range."""
    ends = mean + np.outer([-Z_90, Z_90], error)
    return ends.clip(outcomes.actual.min(), outcomes.actual.max())
