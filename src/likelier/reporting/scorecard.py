"""Predictions beside what happened, and beside the guess that uses no column.

Classes and amounts are scored alike, by squared error: a class is a row of zeros with a single 1.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.base import is_classifier

from likelier.arrays import Array, Index
from likelier.data.names import Matcher
from likelier.data.quantiles import weighted_quantiles
from likelier.decision.beliefs import target_transform
from likelier.decision.transforms import Transform
from likelier.errors import DataError
from likelier.reporting.sample import Sample
from likelier.reporting.trial import Holdout, Trial

_CLEAR = 2.0
"""Standard errors. Chance alone passes this about one time in forty."""
_SURE = 3.0
_SLIGHT = 0.05
"""As a share of the guess's loss."""
_TIERS, _LEAST_IN_A_TIER, _SLIVER = 5, 15, 0.01


class Measured(NamedTuple):
    """A mean over rows, with its standard error."""

    value: float
    error: float

    @classmethod
    def of(cls, values: Array, w: Array, units: Index | None = None) -> Self:
        """Rows of one unit are not taken to be independent."""
        mean = float(np.average(values, weights=w))
        parts = w * (values - mean)
        if units is not None:
            parts = np.bincount(pd.factorize(units)[0], parts).astype(float)
        spread, n = float(np.linalg.norm(parts) / w.sum()), len(parts)
        return cls(mean, spread * np.sqrt(n / (n - 1)) if n > 1 else np.inf)

    def __neg__(self) -> Self:
        return type(self)(-self.value, self.error)

    @property
    def is_clear(self) -> bool:
        """Whether it is above zero by more than chance."""
        return self.value > _CLEAR * self.error

    @property
    def is_sure(self) -> bool:
        """The same, for one of several that are looked at."""
        return self.value > _SURE * self.error


class Tier(NamedTuple):
    """Rows that the model rates alike. Its figures are for one unit of exposure or one trial."""

    share: float
    predicted: float
    actual: Measured
    rows: Index


def forecast(model: Any, part: Sample) -> Array:
    """Rows × classes of probabilities, or one column of means."""
    if not is_classifier(model):
        return np.reshape(part.predict(model) * part.trials, (-1, 1)).astype(float)
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(part.X), dtype=float)
    labels, back = np.unique(part.predict(model), return_inverse=True)
    places = np.array(Matcher(model.classes_.tolist()).places(labels.tolist()))
    return np.eye(len(model.classes_))[places[back]]


def outcomes(rows: Sample) -> Array:
    """What happened, laid out as `forecast` is."""
    if not is_classifier(rows.model):
        return rows.amounts()[:, None]
    classes = rows.model.classes_
    return (rows.class_codes(classes)[:, None] == np.arange(len(classes))).astype(float)


def sizes(rows: Sample) -> Array:
    """What a row's outcome is in proportion to: its exposure, its trials, or 1."""
    size = rows.roles.get("exposure", 1.0) * rows.trials * np.ones(len(rows))
    if "offset" in rows.roles and getattr(rows.model, "link_", None) == "log":
        size = size * np.exp(rows.roles["offset"].astype(float))
    return size.astype(float)


def weights(rows: Sample) -> Array:
    """As the fit weighs the rows."""
    return rows.weight * np.asarray(rows.roles.get("precision_weight", 1.0), dtype=float)


def transform_of(model: Any) -> Transform | None:
    """What the formula does to its target, if that can be undone."""
    try:
        return target_transform(model)
    except DataError:
        return None


def _guess(known: Sample, rows: Sample) -> Array:
    """The prediction for `rows` that uses no column, and has the least loss on `known`."""
    if is_classifier(rows.model):
        shares = np.average(outcomes(known), axis=0, weights=weights(known))
        said = shares if hasattr(rows.model, "predict_proba") else shares == shares.max()
        return np.tile(said / said.sum(), (len(rows), 1))

    def free(part: Sample) -> Array:
        """An offset is given, as an exposure is, so the model earns nothing by it."""
        if "offset" not in part.roles:
            return sizes(part)[:, None]
        alike = replace(known.take(np.zeros(len(part), int)), roles=part.roles)
        return np.column_stack([sizes(part), forecast(rows.model, alike)])

    root = np.sqrt(weights(known) / sizes(known))[:, None]
    return free(rows) @ np.linalg.lstsq(root * free(known), root * outcomes(known), rcond=None)[0]


@dataclass(frozen=True, eq=False)
class Scorecard:
    trial: Trial
    actual: Array
    predicted: Array
    guess: Array
    size: Array
    weight: Array

    @classmethod
    def of(cls, trial: Trial) -> Self:
        """Unless the trial is of the future, the guess is the best one in hindsight. So a model
        gets no credit for centring its predictions differently, as weights or a link may."""
        rows = trial.tested
        guess = _guess(known_rows(trial), rows)
        return cls(
            trial, outcomes(rows), trial.each_row(forecast), guess, sizes(rows), weights(rows)
        )

    def loss(self, predicted: Array) -> Array:
        return np.square(self.actual - predicted).sum(axis=1) / self.size

    def mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.weight))

    def measured(self, values: Array) -> Measured:
        return Measured.of(values, self.weight, self.trial.tested.units)

    def lead_over(self, other: Array) -> Measured:
        """How much less the loss is than that of other predictions for the same rows."""
        return self.measured(self.loss(other) - self.loss(self.predicted))

    @cached_property
    def gain(self) -> Measured:
        return self.lead_over(self.guess)

    @property
    def explained(self) -> float:
        """The share of the guess's loss that the model removes."""
        return self.gain.value / (self.mean(self.loss(self.guess)) or np.inf)

    def shortfall(self, other: Array) -> float:
        """How far it clearly trails other predictions: beside their loss, or their lead over the
        guess if that is less."""
        behind, theirs = -self.lead_over(other), self.mean(self.loss(other))
        whole = self.mean(self.loss(self.guess))
        # Between two models that are nearly perfect, no gap matters.
        scale = max(min(theirs, whole - theirs) if whole > theirs else theirs, _SLIGHT * whole)
        # A few wild misses make the gap's error as large as itself, and it is real all the same.
        is_real = behind.is_sure or behind.value > max(theirs, scale)
        return behind.value / scale if is_real and scale else 0.0

    def in_order_of(self, other: "Scorecard") -> Array:
        """These predictions, for the rows that another trial tests. Any others keep its own."""
        every = np.zeros((len(self.trial.sample), self.predicted.shape[1]))
        every[other.trial.places] = other.predicted
        every[self.trial.places] = self.predicted
        return every[other.trial.places]

    @cached_property
    def event(self) -> int:
        """Of two classes, the rarer. For an amount, its one column."""
        return rarer_class(self.trial.sample)

    @property
    def right(self) -> Array:
        """Whether each row's likeliest class was its class."""
        return self.actual[np.arange(len(self.actual)), self.predicted.argmax(axis=1)]

    @cached_property
    def tiers(self) -> list[Tier]:
        """From the lowest predictions up. Several classes are rated by how sure the model is."""
        if self.actual.shape[1] > 2:
            said, happened = self.predicted.max(axis=1), self.right
        else:
            said, happened = (v[:, self.event] / self.size for v in (self.predicted, self.actual))
        units = self.trial.tested.units
        count = int(np.clip(len(said) // _LEAST_IN_A_TIER, 2, _TIERS))
        cuts = weighted_quantiles(said, self.weight, np.arange(1, count) / count)
        # Tied predictions stay together, which must not leave a sliver between two ties.
        below = np.array([self.mean(said <= cut) for cut in cuts])
        cuts = cuts[np.minimum(np.diff(below, prepend=0), 1 - below) >= _SLIVER]
        tier, mass = np.searchsorted(cuts, said), self.weight * self.size
        transform = transform_of(self.trial.sample.model)
        order = np.unique(tier)[:: -1 if transform and not transform.rising else 1]
        return [
            Tier(
                float(self.weight[at].sum() / self.weight.sum()),
                float(np.average(said[at], weights=mass[at])),
                Measured.of(happened[at], mass[at], None if units is None else units[at]),
                at,
            )
            for at in (np.flatnonzero(tier == k) for k in order)
        ]

    @property
    def sorts(self) -> bool:
        """Whether outcomes rise with the predictions, whatever the predictions' level."""
        ranks = rankdata((self.predicted - self.guess) / self.size[:, None], axis=0)
        ranks -= np.average(ranks, axis=0, weights=self.weight * self.size)
        return self.measured((ranks * (self.actual - self.guess)).sum(axis=1)).is_sure


def known_rows(trial: Trial) -> Sample:
    """The rows that a guess or a simple rule may be chosen on."""
    is_future = trial.holdout is Holdout.LATEST
    return trial.sample.take(trial.folds[0].train) if is_future else trial.tested


def rarer_class(sample: Sample) -> int:
    totals = weights(sample) @ outcomes(sample)
    return len(totals) - 1 - int(totals[::-1].argmin())
