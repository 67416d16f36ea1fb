"""The report's account of a clustering."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from likelier.arrays import Array, Index
from likelier.data.cells import level_text
from likelier.estimator.summary import Grid, shown
from likelier.groups.anomalies import FindsAnomalies
from likelier.mixtures.auto_mixture import AutoMixture
from likelier.mixtures.segment_search import RECURS, SEPARATION, overlaps
from likelier.mixtures.traits import traits
from likelier.reporting import page, plot
from likelier.reporting.cross_validation import CrossValidation
from likelier.reporting.plot.segments import memberships
from likelier.reporting.predictions import Account, percent
from likelier.reporting.sample import Sample, numbers_of

_ODDEST = 10
_LEAST_WEIGHT = 1e-9
"""A cluster with less weight than this on a column's observed cells has no mean to report."""


def of_clustering(sample: Sample) -> Account:
    model, shares = sample.model, memberships(sample)
    count, mass = shares.shape[1], shares * sample.weight[:, None]
    sizes = mass.sum(axis=0) / mass.sum()
    if count == 1:
        return Account(_one_segment(model), {"segments": "1"}, _pictures(sample) + _oddest(sample))
    cv, single = _trials(sample, count)
    verdict, figures = (_likelihood if hasattr(model, "score_samples") else _distances)(cv, single)
    if hasattr(model, "predict_proba"):
        sure = cv.mean(shares.max(axis=1) >= 0.9)
        figures["of training rows are 90 % sure of their segment"] = percent(sure)
    titles = [f"Segment {k} · {percent(size)} of rows" for k, size in enumerate(sizes)]
    if (recurrence := _recurrence(cv, shares.argmax(axis=1), count)) is not None:
        titles = [f"{title} · recurs {percent(own)}" for title, own in zip(titles, recurrence)]
        figures["recurrence of the weakest segment"] = percent(recurrence.min())
        verdict += (
            " A segment's recurrence is its overlap with the best match in fresh fits to resampled "
            f"rows. Under {percent(RECURS)}, it may be chance."
        )
    if isinstance(model, AutoMixture):
        words = model.profiles_.described(model.scales_, model.schema_)[0]
        key = "Each segment's medians, mean ratings and shares, against those of all training rows."
    else:
        words = _traits(sample, mass)
        key = "Each segment's averages and shares, against those of all training rows."
    parts = [
        page.heading("What sets the segments apart"),
        page.paragraph(key),
        page.cards({title: own or ["Nothing stands out."] for title, own in zip(titles, words)}),
        *_pictures(sample),
        page.heading("How well they hold up"),
        page.paragraph(f"{verdict} {cv.method}"),
        *_oddest(sample),
    ]
    return Account(_answer(model, sizes, recurrence), {"segments": str(count)} | figures, parts)


def _one_segment(model: Any) -> str:
    """One segment is a finding only if it beat a fit of more."""
    table = getattr(model, "selection_", pd.DataFrame()).reset_index()
    rivals = table.dropna(subset="bic") if "bic" in table else table
    if not (rivals.filter(["n_components", "n_clusters"]) > 1).any(axis=None):
        return (
            "The model has one segment. No fit of more was compared with it, so there may be some."
        )
    if "n_components" in table:
        return "The rows show no distinct segments: one group describes them best."
    return "No count of clusters stands out, so the rows were left as one group."


def _answer(model: Any, sizes: Array, recurrence: Array | None) -> str:
    found = f"{len(sizes)} segments, each from {percent(sizes.min())} to {percent(sizes.max())}"
    if not getattr(model, "converged_", True):
        doubt = "the fit had not settled, so they may yet change"
    elif recurrence is None:
        doubt = "they could not be tried on resampled rows"
    elif weak := np.count_nonzero(recurrence < RECURS):
        doubt = f"{weak} did not recur on resampled rows, and may be chance"
    elif getattr(model, "separation_", np.inf) < SEPARATION:
        doubt = "some shade into each other, as slices of one group do"
    else:
        return f"The rows fall into {found} of them, which recur on resampled rows."
    return f"The model cuts the rows into {found} of them, but {doubt}."


def _recurrence(cv: CrossValidation, labels: Index, count: int) -> Array | None:
    """The model's own, or else each segment's mean overlap with its match in each fold's copy."""
    sample = cv.sample
    if hasattr(sample.model, "recurrence_") or cv.failure:
        return getattr(sample.model, "recurrence_", None)
    others = (sample.predict(fit).astype(np.intp) for fit, *_ in cv.fits)
    return np.asarray(np.mean([overlaps(labels, each, sample.weight, count) for each in others], 0))


def _pictures(sample: Sample) -> list[str]:
    model, pictures = sample.model, []
    if sum(sample.table[name].nunique() > 1 for name in sample.numeric) > 1:
        caption = "Training rows, over the two columns that best tell the segments apart."
        pictures.append(page.figure(partial(plot.clusters, model, sample.X), caption))
    # An AutoMixture compares counts of components, which are not its segments.
    if len(getattr(model, "selection_", ())) > 1 and not isinstance(model, AutoMixture):
        caption = "Each count of segments that was tried, judged on the training rows."
        pictures.append(page.figure(partial(plot.selection, model), caption))
    return [page.side_by_side(*pictures)]


def _oddest(sample: Sample) -> list[str]:
    if not isinstance(sample.model, FindsAnomalies) or not isinstance(sample.table, pd.DataFrame):
        return []
    found = sample.model.anomalies(sample.X).nlargest(_ODDEST, "unusual")
    found = found[found.unusual.notna()]
    cells = [sample.table[name].iloc[at] for at, name in found.unusual_column.items()]
    columns = {
        "row": (sample.table.index[found.index] + 1).tolist(),
        "unusual": found.unusual.round(1).tolist(),
        "most of all in": found.unusual_column.tolist(),
        "where it has": cells,
    }
    text = (
        "About one row in 10 to the power “unusual” lies as far from its segment, if the model is "
        f"right. Among these {len(sample):,} rows, chance alone would reach about "
        f"{np.log10(len(sample)):.1f}. Rows are counted from 1, below the header."
    )
    return [page.heading("The oddest rows"), page.paragraph(text), page.table(Grid(columns))]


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
        for here in segments
    ]


def _date(days: float) -> str:
    return str(pd.Timestamp(days, unit="D").date())
