"""The report's account of a clustering."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from likelier.arrays import Array
from likelier.data.cells import level_text
from likelier.estimator.summary import shown
from likelier.mixtures.traits import traits
from likelier.reporting import page, plot
from likelier.reporting.cross_validation import CrossValidation
from likelier.reporting.plot.segments import memberships
from likelier.reporting.predictions import Account, percent
from likelier.reporting.sample import Sample, numbers_of

_LEAST_WEIGHT = 1e-9
"""A cluster with less weight than this on a column's observed cells has no mean to report."""


def of_clustering(sample: Sample) -> Account:
    model, shares = sample.model, memberships(sample)
    count, mass = shares.shape[1], shares * sample.weight[:, None]
    sizes, (cv, single) = mass.sum(axis=0) / mass.sum(), _trials(sample, count)
    verdict, figures = (_likelihood if hasattr(model, "score_samples") else _distances)(cv, single)
    if hasattr(model, "predict_proba"):
        sure = cv.mean(shares.max(axis=1) >= 0.9)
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
        page.paragraph(f"{verdict} {cv.method}"),
        page.heading("What sets the segments apart"),
        page.paragraph("Each segment's averages and shares, against those of all training rows."),
        page.cards(dict(zip(titles, _traits(sample, mass)))),
        page.side_by_side(*pictures),
    ]
    answer = "The rows show no distinct segments: one group describes them best."
    if count > 1:
        smallest, largest = percent(sizes.min()), percent(sizes.max())
        answer = f"The rows fall into {count} segments, each from {smallest} to {largest} of them."
    return Account(answer, {"segments": str(count)} | figures, parts)


def _trials(sample: Sample, count: int) -> tuple[CrossValidation, CrossValidation]:
    """Of the model with what it chose fixed, and of the same with a single segment."""
    model, defaults = sample.model, type(sample.model)().get_params()
    parameter = "n_clusters" if "n_clusters" in defaults else "n_components"
    chosen = {parameter: count}
    if hasattr(model, "covariance_type_"):
        chosen["covariance_type"] = model.covariance_type_
    starts = {name: defaults[name] for name in ("init", "means_init") if name in defaults}
    lone = clone(model).set_params(**chosen | starts | {parameter: 1})
    cv, single = (
        CrossValidation.of(sample, clone(model).set_params(**chosen)),
        CrossValidation.of(sample, lone),
    )
    if failure := cv.failure or single.failure:
        alone = replace(sample, model=lone.fit(sample.X, **sample.roles))
        return CrossValidation.on_training_rows(sample, failure), CrossValidation.on_training_rows(
            alone, failure
        )
    return cv, single


def _likelihood(cv: CrossValidation, single: CrossValidation) -> tuple[str, dict[str, str]]:
    scores = (t.each_row(lambda fit, part: fit.score_samples(part.X)) for t in (cv, single))
    gain = cv.mean(np.nan_to_num(np.subtract(*scores)))
    ratio = shown(np.exp(min(gain, 700)), 3)
    verdict = f"On {cv.rows}, a typical row is {ratio} times as likely as under one segment."
    return verdict, {f"as likely as under one segment, on {cv.rows}": f"{ratio}×"}


def _distances(cv: CrossValidation, single: CrossValidation) -> tuple[str, dict[str, str]]:
    def squared(fit: Any, part: Sample) -> Array:
        return fit.transform(part.X).min(axis=1) ** 2

    left, whole = (t.mean(t.each_row(squared)) for t in (cv, single))
    cut = percent(max(1 - left / (whole or 1), 0))
    verdict = f"On {cv.rows}, squared distances to a centre are {cut} less than with one centre."
    return verdict, {f"of the spread is explained, on {cv.rows}": cut}


def _traits(sample: Sample, mass: Array) -> list[list[str]]:
    """For each segment, given rows × segments of weight: where it differs most, and by how much."""
    weights = np.column_stack([mass, sample.weight])
    names, means, sds, writers = [], [], [], list[Callable[[float], str]]()
    # Numbers come first.
    for name in sorted(sample.features, key=lambda name: name not in sample.numeric):
        column = sample.table[name].dropna()
        w = weights[sample.table[name].notna().to_numpy()]
        w = w / np.where(w.sum(axis=0) > _LEAST_WEIGHT, w.sum(axis=0), np.nan)
        if name in sample.numeric:
            x = numbers_of(column).to_numpy()
            names.append(name)
            means.append((x @ w)[None])
            sds.append(np.sqrt((x - means[-1][0, -1]) ** 2 @ w[:, -1]))
            writers.append(_date if column.dtype.kind == "M" else shown)
        else:
            codes, levels = pd.factorize(column)
            names += [f"{name} is {level_text(level)}" for level in levels]
            means.append(np.array([np.bincount(codes, each) for each in w.T]).T)
            writers += [percent] * len(levels)
    *segments, usual = np.vstack(means).T
    return [
        [
            f"{text} ({writers[j](here[j])}, against {writers[j](usual[j])})"
            for j, text in traits(names, here, usual, np.array(sds)).items()
        ]
        or ["Nothing stands out."]
        for here in segments
    ]


def _date(days: float) -> str:
    return str(pd.Timestamp(days, unit="D").date())
