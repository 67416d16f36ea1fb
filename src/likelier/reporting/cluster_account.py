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
from likelier.reporting.account import Account, Check, Severity
from likelier.reporting.plot.segments import memberships
from likelier.reporting.sample import Sample, numbers_of
from likelier.reporting.trial import Trial
from likelier.reporting.wording import amount, cell_text, percent

_ODDEST = 10
_LEAST_WEIGHT = 1e-9
"""A cluster with less weight than this on a column's observed cells has no mean to report."""


def of_clustering(sample: Sample, checks: list[Check]) -> Account:
    model, shares = sample.model, memberships(sample)
    count, mass = shares.shape[1], shares * sample.weight[:, None]
    sizes = mass.sum(axis=0) / mass.sum()
    if count == 1:
        verdict, step = _one_segment(model)
        parts = _picture(sample) + _oddest(sample)
        return Account(verdict, "", [step], {}, checks, parts, _selection(model))
    cv, single = _trials(sample, count)
    fits = (_likelihood if hasattr(model, "score_samples") else _distances)(cv, single)
    figures = {"segments": str(count)}
    if hasattr(model, "predict_proba"):
        sure = float(np.average(shares.max(axis=1) >= 0.9, weights=sample.weight))
        figures["of rows clearly belong to one segment"] = percent(sure)
    titles = [f"Segment {k} · {percent(size)} of rows" for k, size in enumerate(sizes)]
    if (recurrence := _recurrence(cv, shares.argmax(axis=1), count)) is not None:
        titles = [f"{title} · recurs {percent(own)}" for title, own in zip(titles, recurrence)]
        figures["match when the weakest segment is sought again"] = percent(recurrence.min())
        fits += (
            " The search was also repeated on other samples of the rows. A segment recurs as far "
            f"as it matches one that was found then. Under {percent(RECURS)}, it may be chance."
        )
    if isinstance(model, AutoMixture):
        words = model.profiles_.described(model.scales_, model.schema_)[0]
        key = "Each segment's typical values, against those of all the rows that it was fitted on."
    else:
        words = _traits(sample, mass)
        key = "Each segment's averages and shares, against those of all the rows."
    parts = [
        page.heading("What sets the segments apart"),
        page.paragraph(key),
        page.cards({title: own or ["Nothing stands out."] for title, own in zip(titles, words)}),
        *_picture(sample),
        page.heading("How well they hold up"),
        page.paragraph(fits),
        page.small_print(cv.method),
        *_oddest(sample),
    ]
    verdict, check = _verdict(model, sizes, recurrence)
    advice = [
        "Give each segment a name from what sets it apart, below, and decide how to treat it."
    ]
    return Account(verdict, "", advice, figures, [*checks, check], parts, _selection(model))


def _one_segment(model: Any) -> tuple[str, str]:
    """The verdict and the advice. One segment is a finding only if it beat a fit of more."""
    table = getattr(model, "selection_", pd.DataFrame()).reset_index()
    rivals = table.dropna(subset="bic") if "bic" in table else table
    if not (rivals.filter(["n_components", "n_clusters"]) > 1).any(axis=None):
        return (
            "The model has one segment. No fit of more was compared with it, so there may be some.",
            "To look for segments, have the model fitted again with a choice of counts.",
        )
    advice = "Treat the rows as one group. If you need groups, draw them by a rule of your own."
    if "n_components" in table:
        return "The rows show no distinct segments: one group describes them best.", advice
    return "No count of clusters stands out, so the rows were left as one group.", advice


def _verdict(model: Any, sizes: Array, recurrence: Array | None) -> tuple[str, Check]:
    found = f"{len(sizes)} segments, each from {percent(sizes.min())} to {percent(sizes.max())}"
    if recurrence is None:
        doubt = "they could not be sought again in other samples"
    elif weak := np.count_nonzero(recurrence < RECURS):
        doubt = f"{weak} did not recur in other samples, and may be chance"
    elif getattr(model, "separation_", np.inf) < SEPARATION:
        doubt = "some shade into each other, as slices of one group do"
    else:
        check = Check(Severity.FINE, "Every segment was found again in other samples of the rows.")
        return f"The rows fall into {found} of them, which recur in other samples.", check
    advice = "Treat the segments as a handy way to cut the table, and not as kinds that exist."
    check = Check(Severity.CARE, f"The segments are in doubt: {doubt}.", advice)
    return f"The model cuts the rows into {found} of them, but {doubt}.", check


def _recurrence(cv: Trial, labels: Index, count: int) -> Array | None:
    """The model's own, or else each segment's mean overlap with its match in each fold's copy."""
    sample = cv.sample
    if hasattr(sample.model, "recurrence_") or cv.failure:
        return getattr(sample.model, "recurrence_", None)
    others = (sample.predict(fit).astype(np.intp) for fit, *_ in cv.folds)
    return np.asarray(np.mean([overlaps(labels, each, sample.weight, count) for each in others], 0))


def _picture(sample: Sample) -> list[str]:
    if not sample.is_dense or sum(sample.table[name].nunique() > 1 for name in sample.numeric) < 2:
        return []
    caption = "Each dot is a row, placed by the two columns that best tell the segments apart."
    return [page.side_by_side(page.figure(partial(plot.clusters, sample.model, sample.X), caption))]


def _selection(model: Any) -> list[str]:
    # An AutoMixture compares counts of components, which are not its segments.
    if len(getattr(model, "selection_", ())) < 2 or isinstance(model, AutoMixture):
        return []
    caption = "Each count of segments that was tried, judged on the training rows."
    return [page.figure(partial(plot.selection, model), caption, 3.6)]


def _oddest(sample: Sample) -> list[str]:
    if not isinstance(sample.model, FindsAnomalies) or not isinstance(sample.table, pd.DataFrame):
        return []
    found = sample.model.anomalies(sample.X).nlargest(_ODDEST, "unusual")
    found = found[found.unusual.notna()]
    cells = [sample.table[name].iloc[at] for at, name in found.unusual_column.items()]
    columns = {
        "row": (sample.table.index[found.index] + 1).tolist(),
        "as odd as": [_one_in(power) for power in found.unusual],
        "most of all in": found.unusual_column.tolist(),
        "where it has": [cell_text(cell) for cell in cells],
    }
    text = (
        "These rows lie furthest from their segments. Check for mistakes any that are much rarer "
        f"than 1 in {len(sample):,}, which chance alone would give here. Rows are counted from 1, "
        "below the header."
    )
    return [page.heading("The oddest rows"), page.paragraph(text), page.table(Grid(columns))]


def _one_in(power: float) -> str:
    return f"1 in {amount(10**power, 2)}" if power < 6 else "under 1 in a million"


def _trials(sample: Sample, count: int) -> tuple[Trial, Trial]:
    """Of the model with what it chose fixed, and of the same with a single segment."""
    model, defaults = sample.model, type(sample.model)().get_params()
    parameter = "n_clusters" if "n_clusters" in defaults else "n_components"
    chosen = {parameter: count}
    if hasattr(model, "covariance_type_"):
        chosen["covariance_type"] = model.covariance_type_
    starts = {name: defaults[name] for name in ("init", "means_init") if name in defaults}
    lone = clone(model).set_params(**chosen | starts | {parameter: 1})
    cv = Trial.shuffled(sample, clone(model).set_params(**chosen))
    single = Trial.shuffled(sample, lone)
    if failure := cv.failure or single.failure:
        alone = replace(sample, model=lone.fit(sample.X, **sample.roles))
        return Trial.as_it_stands(sample, model, failure), Trial.as_it_stands(alone, lone, failure)
    return cv, single


def _likelihood(cv: Trial, single: Trial) -> str:
    scores = (t.each_row(lambda fit, part: fit.score_samples(part.X)) for t in (cv, single))
    gain = cv.mean(np.nan_to_num(np.subtract(*scores)))
    if gain <= 0:
        return f"On {cv.rows}, the segments describe the table no better than one group does."
    ratio = amount(np.exp(gain), 2) if gain < np.log(1e6) else "over a million"
    return (
        f"On {cv.rows}, the segments make a typical row {ratio} times as likely as one group does."
    )


def _distances(cv: Trial, single: Trial) -> str:
    def squared(fit: Any, part: Sample) -> Array:
        return fit.transform(part.X).min(axis=1) ** 2

    left, whole = (t.mean(t.each_row(squared)) for t in (cv, single))
    cut = percent(max(1 - left / (whole or 1), 0))
    return f"On {cv.rows}, the segments account for {cut} of the differences between rows."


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
