"""The report's account of a classifier or a regression."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from likelier.arrays import Array
from likelier.data.cells import level_text
from likelier.errors import DataError
from likelier.estimator.summary import Grid, shown
from likelier.reporting import page, plot, style
from likelier.reporting.cross_validation import CrossValidation
from likelier.reporting.plot.classes import draw_calibration
from likelier.reporting.plot.linear import draw_residuals, quantile_residuals
from likelier.reporting.sample import Sample

_MOST_BARS = 12
_LEAST_PROBABILITY = 1e-6
"""Without a floor, one confident miss would make the log loss infinite."""


class Account(NamedTuple):
    answer: str
    figures: dict[str, str]
    parts: list[str]
    """HTML."""


def percent(share: float) -> str:
    return f"{round(100 * share, int(not 0.05 < share < 0.95)):g}\N{NO-BREAK SPACE}%"


def of_classifier(cv: CrossValidation) -> Account:
    sample, classes = cv.sample, cv.sample.model.classes_
    codes, w = sample.class_codes(classes), sample.weight
    order = np.argsort(classes)
    predicted = cv.each_row(lambda model, part: part.predict(model))
    chosen = order[np.searchsorted(classes, predicted, sorter=order)]
    shares = np.bincount(codes + 1, w, len(classes) + 1)[1:] / w.sum()
    right, usual = cv.mean(chosen == codes), level_text(classes.tolist()[shares.argmax()])
    figures = {
        f"predicted right, on {cv.rows}": percent(right),
        f"right, by always saying “{usual}”": percent(shares.max()),
    }
    counts = np.array(
        [np.bincount(chosen[codes == k], w[codes == k], len(classes)) for k in range(len(classes))]
    )
    said = {
        f"said {level_text(c)}": column.round().astype(int)
        for c, column in zip(classes.tolist(), counts.T)
    }
    beside = [
        page.table(Grid({"truly": classes.tolist()} | said, caption=f"Counts, on {cv.rows}"))
    ] * (len(classes) <= 12)

    def wrong(model: Any, part: Sample) -> Array:
        places = np.searchsorted(classes, part.predict(model), sorter=order)
        return order[places] != part.class_codes(classes)

    def log_loss(model: Any, part: Sample) -> Array:
        probs = model.predict_proba(part.X)[np.arange(len(part)), part.class_codes(classes)]
        return -np.log(np.maximum(probs, _LEAST_PROBABILITY))

    probabilistic = hasattr(sample.model, "predict_proba")
    if probabilistic:
        guess = cv.mean(-np.log(np.maximum(shares[codes], _LEAST_PROBABILITY)))
        figures[f"log loss, against {guess:.3g} by guessing"] = (
            f"{cv.mean(cv.each_row(log_loss)):.3g}"
        )
        probs = cv.each_row(lambda model, part: model.predict_proba(part.X))
        caption = (
            f"Do its probabilities come true? On {cv.rows}, points near the dashed line say yes."
        )
        beside.insert(0, page.figure(partial(draw_calibration, probs, codes, w, classes), caption))
    answer = (
        f"On {cv.rows}, the model gets {sample.target_name} right {percent(right)} of the time. "
        f"Always saying “{usual}” gets {percent(shares.max())}."
    )
    quality = [
        page.heading("How well it predicts"),
        page.paragraph(cv.method),
        page.side_by_side(*beside),
    ]
    drivers = _drivers(
        cv, *((log_loss, "log loss") if probabilistic else (wrong, "the share wrong"))
    )
    return Account(answer, figures, quality + drivers)


def of_regression(cv: CrossValidation) -> Account:
    sample, name = cv.sample, cv.sample.target_name

    def miss(model: Any, part: Sample) -> Array:
        return np.abs(part.amounts() - part.predict(model) * part.trials)

    def checks(model: Any, part: Sample) -> Array:
        outcome, y = model.predict_dist(part.X, **part.outcome_roles), part.amounts()
        low, high = outcome.interval(0.9)
        return np.column_stack([(low <= y) & (y <= high), quantile_residuals(outcome, y)])

    y, size = (
        sample.amounts(),
        sample.roles.get("exposure", 1.0) * sample.trials * np.ones(len(sample)),
    )
    typical, usual = (
        cv.mean(cv.each_row(miss)),
        "average rate" if np.ptp(size) else "average",
    )
    guess = cv.mean(np.abs(y - size * cv.mean(y) / cv.mean(size)))
    figures = {
        f"mean miss, on {cv.rows}": shown(typical, 3),
        f"mean miss, by guessing the {usual}": shown(guess, 3),
    }
    answer = (
        f"On {cv.rows}, the model misses {name} by {shown(typical, 3)} on average. Guessing the "
        f"{usual} misses by {shown(guess, 3)}."
    )
    predicted = cv.each_row(lambda model, part: part.predict(model) * part.trials)
    caption = f"Outcomes against predictions, on {cv.rows}."
    pictures = [page.figure(partial(_draw_outcomes, predicted, y, name), caption)]
    quality = [page.heading("How well it predicts"), page.paragraph(cv.method)]
    try:
        inside, residual = cv.each_row(checks).T
    except (DataError, NotImplementedError, AttributeError):
        quality.append(page.paragraph("This fit gives no intervals for new outcomes."))
    else:
        figures["of outcomes fell in their 90 % interval"] = percent(covered := cv.mean(inside))
        if covered < 0.9 - max(0.03, 0.8 / np.sqrt(len(y))):
            answer += (
                f" Its intervals are too narrow: 90 % ones held {percent(covered)} of outcomes."
            )
        caption = (
            f"Residuals on {cv.rows}. A bend or a funnel means that the model misses something."
        )
        pictures.append(page.figure(partial(draw_residuals, predicted, residual, name), caption))
    return Account(
        answer,
        figures,
        [*quality, page.side_by_side(*pictures), *_drivers(cv, miss, "the mean miss")],
    )


def _draw_outcomes(predicted: Array, y: Array, name: str, ax: Axes) -> None:
    ax = style.prepared(ax, f"predicted {style.plain(name)}", f"actual {style.plain(name)}")
    shown_rows = np.random.default_rng(0).permutation(len(y))[:3000]
    style.dots(ax, predicted[shown_rows], y[shown_rows], color=style.BLUE, alpha=0.55)
    ends = [predicted.min(), predicted.max()]
    style.legend(ax, ax.plot(ends, ends, color=style.GREY, lw=1, ls="--"), ["exactly right"])


def _drivers(cv: CrossValidation, loss: Any, loss_name: str) -> list[str]:
    model, pictures = cv.sample.model, []
    rises = dict(list(cv.reliance(loss).items())[:_MOST_BARS])
    parts = [page.heading("What drives the predictions")]
    if leaders := [name for name, rise in rises.items() if rise > 0.1 * max(rises.values()) > 0][
        :3
    ]:
        text = f"The model relies most on {', then '.join(leaders)}."
        parts.append(page.paragraph(f"{text} These are associations, and need not be causes."))
        caption = f"How much worse the model does on {cv.rows} when one column is shuffled."
        pictures.append(
            page.figure(partial(_draw_bars, rises, loss_name), caption, _height(len(rises)))
        )
    if hasattr(model, "fit_") and (count := min(model.fit_.coefficients()[:, 1:].size, _MOST_BARS)):
        caption = "The clearest effects on the model's score, estimated from the training rows."
        pictures.append(
            page.figure(partial(plot.coefficients, model, most=count), caption, _height(count))
        )
    return [*parts, page.side_by_side(*pictures)] if pictures else []


def _height(bars: int) -> float:
    return 0.75 + 0.25 * bars


def _draw_bars(rises: dict[str, float], loss_name: str, ax: Axes) -> None:
    ax, places = style.prepared(ax, f"rise in {loss_name}"), -np.arange(len(rises))
    ax.barh(places, np.maximum(list(rises.values()), 0), 0.6, color=style.BLUE)
    ax.set_yticks(places, [style.plain(name, 32) for name in rises])
    ax.set_ylim(0.3 - len(rises), 0.7)
    ax.xaxis.label.set(fontsize=9, x=1, ha="right")
    ax.tick_params(axis="y", length=0)
    ax.locator_params("x", nbins=5)
