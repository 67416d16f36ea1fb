"""The report's account of a clustering."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from likelier.arrays import Array
from likelier.data.cells import level_text
from likelier.models.summary import shown
from likelier.reporting import page, plot
from likelier.reporting.plot.segments import memberships
from likelier.reporting.predictions import Account, percent
from likelier.reporting.sample import Sample, numbers_of
from likelier.reporting.trial import Trial


def of_clustering(sample: Sample) -> Account:
    model, shares = sample.model, memberships(sample)
    count, mass = shares.shape[1], shares * sample.weight[:, None]
    sizes, (trial, single) = mass.sum(axis=0) / mass.sum(), _trials(sample, count)
    verdict, figures = (_likelihood if hasattr(model, "score_samples") else _distances)(
        trial, single
    )
    if hasattr(model, "predict_proba"):
        sure = trial.mean(shares.max(axis=1) >= 0.9)
        figures["of training rows are 90 % sure of their segment"] = percent(sure)
    titles = [f"Segment {k} · {percent(size)} of rows" for k, size in enumerate(sizes)]
    pictures = []
    if sum(sample.table[name].nunique() > 1 for name in sample.numeric) > 1:
        caption = "Training rows, over the two columns that best tell the segments apart."
        pictures.append(page.figure(partial(plot.clusters, model, sample.X), caption))
    if len(getattr(model, "selection_", ())) > 1:
        caption = "Each count of segments that was tried, judged on the training rows."
        pictures.append(page.figure(partial(plot.selection, model), caption))
    parts = [
        page.heading("How well they hold up"),
        page.paragraph(f"{verdict} {trial.method}"),
        page.heading("What sets the segments apart"),
        page.paragraph("Each segment's averages and shares, against those of all training rows."),
        page.cards({title: _traits(sample, w) for title, w in zip(titles, mass.T)}),
        page.side_by_side(*pictures),
    ]
    answer = "The rows show no distinct segments: one group describes them best."
    if count > 1:
        smallest, largest = percent(sizes.min()), percent(sizes.max())
        answer = f"The rows fall into {count} segments, each from {smallest} to {largest} of them."
    return Account(answer, {"segments": str(count)} | figures, parts)


def _trials(sample: Sample, count: int) -> tuple[Trial, Trial]:
    """Of the model with what it chose fixed, and of the same with a single segment."""
    model, defaults = sample.model, type(sample.model)().get_params()
    parameter = "n_clusters" if "n_clusters" in defaults else "n_components"
    chosen = {parameter: count}
    if hasattr(model, "covariance_type_"):
        chosen["covariance_type"] = model.covariance_type_
    starts = {name: defaults[name] for name in ("init", "means_init") if name in defaults}
    lone = clone(model).set_params(**chosen | starts | {parameter: 1})
    trial, single = Trial.of(sample, clone(model).set_params(**chosen)), Trial.of(sample, lone)
    if failure := trial.failure or single.failure:
        alone = replace(sample, model=lone.fit(sample.X, **sample.roles))
        return Trial.on_training_rows(sample, failure), Trial.on_training_rows(alone, failure)
    return trial, single


def _likelihood(trial: Trial, single: Trial) -> tuple[str, dict[str, str]]:
    scores = (t.each_row(lambda fit, part: fit.score_samples(part.X)) for t in (trial, single))
    gain = trial.mean(np.nan_to_num(np.subtract(*scores)))
    ratio = shown(np.exp(min(gain, 700)), 3)
    verdict = f"On {trial.rows}, a typical row is {ratio} times as likely as under one segment."
    return verdict, {f"as likely as under one segment, on {trial.rows}": f"{ratio}×"}


def _distances(trial: Trial, single: Trial) -> tuple[str, dict[str, str]]:
    def squared(fit: Any, part: Sample) -> Array:
        return fit.transform(part.X).min(axis=1) ** 2

    left, whole = (t.mean(t.each_row(squared)) for t in (trial, single))
    cut = percent(max(1 - left / (whole or 1), 0))
    verdict = f"On {trial.rows}, squared distances to a centre are {cut} less than with one centre."
    return verdict, {f"of the spread is explained, on {trial.rows}": cut}


def _traits(sample: Sample, weights: Array) -> list[str]:
    """The three columns in which a segment lies furthest from the whole, in sds."""
    found: list[tuple[float, str]] = []
    for name in sample.features:
        column = sample.table[name]
        filled = column.notna().to_numpy()
        inside, overall = weights[filled], sample.weight[filled]
        if inside.sum() > 1e-9:
            describe = _number_trait if name in sample.numeric else _level_trait
            found.append(describe(column[filled], inside, overall))
    marked = [text for size, text in sorted(found, reverse=True)[:3] if size > 0.2]
    return marked or ["Nothing stands out."]


def _number_trait(column: Any, inside: Array, overall: Array) -> tuple[float, str]:
    x = numbers_of(column).to_numpy()
    here, usual = np.average(x, weights=inside), np.average(x, weights=overall)
    sd = np.sqrt(np.average((x - usual) ** 2, weights=overall)) or np.inf
    dated = column.dtype.kind == "M"
    first, second = (
        str(pd.Timestamp(v, unit="D").date()) if dated else shown(v) for v in (here, usual)
    )
    return abs(
        here - usual
    ) / sd, f"{'high' if here > usual else 'low'} {column.name} ({first}, against {second})"


def _level_trait(column: Any, inside: Array, overall: Array) -> tuple[float, str]:
    codes, levels = pd.factorize(column)
    here, usual = (np.bincount(codes, w) / w.sum() for w in (inside, overall))
    # The arcsine puts a gap between shares on about the scale of sds.
    gaps = 2 * (np.arcsin(np.sqrt(here.clip(0, 1))) - np.arcsin(np.sqrt(usual.clip(0, 1))))
    k = gaps.argmax()
    return gaps[
        k
    ], f"{column.name} is {level_text(levels[k])} ({percent(here[k])}, against {percent(usual[k])})"
