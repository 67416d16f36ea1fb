"""Whether outcomes fall in the ranges that a model gives for them."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier

from likelier.arrays import Array
from likelier.errors import DataError
from likelier.reporting.account import Check, Severity
from likelier.reporting.sample import Sample
from likelier.reporting.scorecard import Scorecard
from likelier.reporting.wording import percent

LEVEL = 0.9
_NOTABLE_OVERALL, _NOTABLE_IN_A_TIER = 0.03, 0.08
_TOO_WIDE = 0.97


def _ranges(model: Any, part: Sample) -> Array:
    return np.column_stack(model.predict_dist(part.X, **part.outcome_roles).interval(LEVEL))


def _falls_short(held: Array, w: Array, notable: float) -> bool:
    chance = np.sqrt(LEVEL * (1 - LEVEL) * (w @ w)) / w.sum()
    return bool(np.average(held, weights=w) < LEVEL - max(notable, 2.7 * chance))


class Coverage(NamedTuple):
    card: Scorecard
    low: Array
    high: Array

    @classmethod
    def of(cls, card: Scorecard) -> Self | None:
        """Nothing, if the model gives no ranges."""
        model = card.trial.sample.model
        if is_classifier(model) or not hasattr(model, "predict_dist"):
            return None
        try:
            return cls(card, *card.trial.each_row(_ranges).T)
        except (DataError, NotImplementedError):
            return None

    @property
    def held(self) -> Array:
        y = self.card.actual[:, 0]
        # An exact fit has ranges of no width, which rounding alone would miss.
        slack = 1e-9 * np.abs(y).max()
        return (self.low - slack <= y) & (y <= self.high + slack)

    @property
    def share(self) -> float:
        return self.card.trial.mean(self.held)

    @property
    def is_too_narrow(self) -> bool:
        return _falls_short(self.held, self.card.trial.tested.weight, _NOTABLE_OVERALL)

    def check(self) -> Check:
        held, w, tiers = self.held, self.card.trial.tested.weight, self.card.tiers
        said = "The model gives each row a range that should hold 9 outcomes in 10."
        said += f" On {self.card.trial.rows}, the ranges held {percent(self.share)}"
        advice = (
            "Do not plan on the model's ranges: surprises will come more often than they say. Ask "
            "the analyst for a model that allows for more spread."
        )
        if self.is_too_narrow:
            headline = (
                f"The model's ranges are too narrow: they should hold {percent(LEVEL)} of "
                f"outcomes, and held {percent(self.share)}."
            )
            return Check(Severity.CARE, f"{said}, so they are too narrow.", advice, headline)
        for end, tier in (("highest", tiers[-1]), ("lowest", tiers[0])):
            if _falls_short(held[tier.rows], w[tier.rows], _NOTABLE_IN_A_TIER):
                only = percent(float(np.average(held[tier.rows], weights=w[tier.rows])))
                where = f"the {percent(tier.share)} of rows that it rates {end}"
                headline = f"The model's ranges are too narrow for {where}."
                return Check(
                    Severity.CARE, f"{said}, but only {only} for {where}.", advice, headline
                )
        if self.share <= _TOO_WIDE:
            return Check(Severity.FINE, f"{said}.")
        if not np.any(np.r_[self.low, self.high] % 1):
            return Check(Severity.FINE, f"{said}. Ranges of whole numbers often hold more.")
        return Check(Severity.FINE, f"{said}, so they err on the wide side.")
