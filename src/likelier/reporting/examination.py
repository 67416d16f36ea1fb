"""Which trials a model is put to, and which of them the verdict rests on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier

from likelier.data.text_dates import ISO_DATE
from likelier.reporting.coverage import Coverage
from likelier.reporting.new_table import is_another_table
from likelier.reporting.sample import Sample, as_dates
from likelier.reporting.scorecard import Measured, Scorecard, forecast, outcomes
from likelier.reporting.trial import Holdout, Trial

NOTABLE_SHORTFALL = 0.1
_LATEST_SHARE = 0.2
_FEWEST_DATES, _FEWEST_LATEST = 3, 10
_FEWEST_UNITS, _MOST_FEATURES = 20, 100


@dataclass(frozen=True, eq=False)
class Examination:
    main: Scorecard
    """The verdict rests on this."""
    copies: Scorecard
    """Of cross-validation."""
    latest: Scorecard | None = None
    dates: pd.Series | None = None
    """The column that says which rows are the latest."""
    is_worse_ahead: bool = False

    @classmethod
    def of(cls, sample: Sample, fitted: BaseEstimator, most: int) -> Self:
        is_new, sample = is_another_table(sample), _written_out(sample, most)
        sample = replace(sample, unit=_unit(sample))
        copies = Scorecard.of(Trial.shuffled(sample, fitted))
        saved = Scorecard.of(Trial.as_it_stands(sample, fitted))
        # On its own training rows, a model never trails copies that have not seen them.
        if is_new or (-saved.lead_over(copies.in_order_of(saved))).is_clear:
            return cls(saved, copies)
        if copies.trial.failure or (dates := _dates(sample)) is None:
            return cls(copies, copies)
        earlier = (dates < _start_of_latest(dates)).to_numpy()
        pair = np.flatnonzero(earlier), np.flatnonzero(~earlier & dates.notna().to_numpy())
        pair = pair[0], pair[1][dates.iloc[pair[1]].to_numpy().argsort(kind="stable")]
        if min(map(len, pair)) < _FEWEST_LATEST:
            return cls(copies, copies)
        trial = Trial.of_copies(sample, fitted, Holdout.LATEST, [pair])
        if trial.failure:
            return cls(copies, copies, None, dates)
        latest = Scorecard.of(trial)
        is_worse = _is_worse(latest, copies)
        is_forecast = dates.name in sample.features and not is_classifier(sample.model)
        main = latest if is_worse or (is_forecast and latest.gain.is_clear) else copies
        return cls(main, copies, latest, dates, is_worse)

    @property
    def sample(self) -> Sample:
        return self.main.trial.sample

    @property
    def is_new_table(self) -> bool:
        return self.main.trial.holdout is Holdout.NEW_TABLE


def _written_out(sample: Sample, most: int) -> Sample:
    """A table of counts, with a row for each case.

    To hold out a cell's row for one class, and fit on its row for another, would teach the reverse
    of the truth.
    """
    w = sample.weight
    if not (is_classifier(sample.model) and sample.is_dense and w.max() > 1) or (w % 1).any():
        return sample
    cells = sample.table[sample.features].reset_index(drop=True)
    if (
        cells.duplicated().mean() < 0.25
        or cells.set_index(sample.y).reset_index(allow_duplicates=True).duplicated().any()
    ):
        return sample
    share = min(most / w.sum(), 1)
    rows = np.repeat(np.arange(len(w)), np.random.default_rng(0).binomial(w.astype(int), share))
    cases = sample.take(rows)
    roles = {role: values for role, values in cases.roles.items() if role != "sample_weight"}
    return replace(cases, roles=roles, fraction=sample.fraction * share)


def _unit(sample: Sample) -> str | None:
    """A column outside the model that names a customer, a patient or the like, with several rows.

    It is known by fixing one of the model's columns, as a patient does an age, and by the model's
    errors being alike within it.
    """
    if not sample.is_dense or len(features := sample.features) > _MOST_FEATURES:
        return None
    table, found = sample.table, []
    for name, column in table.drop(columns=features).items():
        codes, levels = pd.factorize(column)
        is_label = column.dtype.kind != "M" and not (
            column.dtype.kind == "f" and (levels % 1).any()
        )
        if not (is_label and codes.min() >= 0 and _FEWEST_UNITS <= len(levels) <= len(codes) / 1.5):
            continue
        varied = table[features].groupby(codes).nunique().max()
        if any(varied[each] == 1 < table[each].nunique() < len(levels) for each in features):
            errors = (outcomes(sample) - forecast(sample.model, sample))[:, -1]
            errors -= errors.mean()
            alike = np.bincount(codes, errors) ** 2 - np.bincount(codes, errors**2)
            if Measured.of(alike.astype(float), np.ones(len(alike))).is_sure:
                found.append((len(levels), name))
    return max(found)[1] if found else None


def _dates(sample: Sample) -> pd.Series | None:
    """Of several columns of dates, one that the model uses, and then the one with most dates."""
    if not sample.is_dense:
        return None
    found, features = [], set(sample.features)
    for name, column in sample.table.items():
        if column.dtype.kind == "O" and column.dropna()[:5].astype(str).str.match(ISO_DATE).any():
            column = as_dates(column)
        if column.dtype.kind == "M" and column.notna().mean() > 0.9:
            found.append((name in features, column.nunique(), column))
    found = [each for each in found if each[1] >= _FEWEST_DATES]
    return max(found, key=lambda each: each[:2])[2] if found else None


def _start_of_latest(dates: pd.Series) -> pd.Timestamp:
    return dates.quantile(1 - _LATEST_SHARE, interpolation="higher")


def _is_worse(latest: Scorecard, copies: Scorecard) -> bool:
    if latest.shortfall(copies.in_order_of(latest)) > NOTABLE_SHORTFALL:
        return True
    ahead = Coverage.of(latest)
    if ahead is None or not ahead.is_too_narrow:
        return False
    shuffled = Coverage.of(copies)
    return shuffled is not None and not shuffled.is_too_narrow
