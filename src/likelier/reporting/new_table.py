"""Whether a table is the one that a model was fitted on, and if not, how its columns differ."""

from typing import NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from likelier.decision.policy import Policy
from likelier.errors import DataError
from likelier.estimator.drift import drift_frame
from likelier.estimator.estimator import Estimator
from likelier.estimator.summary import Grid
from likelier.inputs import TableLike
from likelier.reporting import page
from likelier.reporting.account import Account, Check, Severity
from likelier.reporting.sample import Sample
from likelier.reporting.wording import joined, percent, requoted

_MOST_FAULTS, _MOST_COLUMNS = 5, 10
_STRANGE_SHARE = 0.01
"""Rounding may put a training row or two outside the training range, but not this many."""
_LARGE_SHIFT, _LARGE_MIX = 0.5, 0.2
"""Of a number's mean in standard deviations, and of the rows that have changed level."""
_SOME = 0.4
"""As a share of a large change."""


def is_another_table(sample: Sample) -> bool:
    """Whether its count of usable rows, or some of its values, cannot be those of the fit."""
    if not isinstance(model := sample.model, Estimator):
        return False
    if model.schema_.missing == "drop" and sample.is_dense:
        sample = sample.take(np.flatnonzero(sample.table[sample.features].notna().all(axis=1)))
    share, drawn = model.n_rows_ / sample.n_rows, sample.fraction * sample.n_rows
    variance = drawn * share * max(1 - share, 0) * (1 - sample.fraction)
    if share > 1 or abs(len(sample) - share * drawn) > 5 * np.sqrt(variance) + 0.5:
        return True
    strange = model.drift(sample.X)[["unseen", "outside"]] * len(sample)
    return bool((strange > max(_STRANGE_SHARE * len(sample), 2)).any(axis=None))


class Changes(NamedTuple):
    broken: list[str]
    """The columns that look like faults in the feed."""
    checks: list[Check]
    parts: list[str]

    @classmethod
    def of(cls, fitted: BaseEstimator, data: TableLike, sample: Sample) -> Self:
        # Another library's model has a record of its columns only if a policy saw them.
        is_known = isinstance(sample.model, Estimator) or (
            isinstance(fitted, Policy) and fitted._own_columns.features is not None
        )
        drifts = fitted._drifts(data) if is_known else []
        figures = drift_frame(drifts)
        if figures["shift"].isna().all() and not any(drift.faults for drift in drifts):
            return cls([], [], [])
        faults = {fault.column: fault.text for drift in drifts for fault in drift.faults}
        checks = [Check(Severity.CARE, requoted(text)) for text in faults.values()][:_MOST_FAULTS]
        if faults:
            advice = (
                f"Ask whoever supplies the table what has happened to {joined(faults)}: a change "
                "of units or spelling, or a feed that has stopped, is the usual cause. If the "
                "change is real, have the model fitted again."
            )
            headline = f"Something has changed in {joined(faults)} since the model was fitted."
            checks[0] = checks[0]._replace(advice=advice, headline=headline)
        else:
            checks = [Check(Severity.FINE, "No column has gone empty, or far out of its range.")]
        is_mix = figures.index.isin(set(sample.features).difference(sample.numeric))
        figures["moved"] = figures["shift"] / np.where(is_mix, _LARGE_MIX, _LARGE_SHIFT)
        figures["broken"] = figures.index.isin(faults)
        figures = figures[figures.broken | (figures.moved > _SOME)]
        figures = figures.sort_values(["broken", "moved"], ascending=False)[:_MOST_COLUMNS]
        if figures.empty:
            return cls([], checks, [])
        table = {
            "column": figures.index.tolist(),
            "change": [_size(moved) for moved in figures.moved],
            "empty": [percent(share) for share in figures.missing],
            "new values": [percent(v) for v in figures.unseen + figures.outside.fillna(0)],
        }
        text = (
            "These columns differ from the table that the model was fitted on. A new value is "
            "a label that it never saw, or a number outside the range that it saw."
        )
        parts = [page.heading("What has changed"), page.paragraph(text), page.table(Grid(table))]
        return cls(list(faults), checks, parts)

    def as_faults(self) -> list[Check]:
        """For when nothing shows that the model has withstood them."""
        return [c._replace(severity=Severity.STOP) if self.broken else c for c in self.checks]

    def account(self, target: str, noticed: list[Check]) -> Account:
        """For a table whose outcomes are not yet known."""
        if not self.checks:
            raise DataError(
                f"The table has no {target}, and the model has no record of its training columns "
                "to compare it with. Add the target, or fit the model again."
            )
        return Account(
            "No column of this table looks broken.",
            f"It has no {target}, so this page cannot say how well the model predicts it.",
            [f"Go on using the model, and make this report again once {target} is known."],
            {},
            [*self.as_faults(), *noticed],
            self.parts,
        )


def _size(moved: float) -> str:
    return (
        "unknown"
        if np.isnan(moved)
        else "large"
        if moved > 1
        else "some"
        if moved > _SOME
        else "little"
    )
