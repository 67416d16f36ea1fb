"""Class probabilities whose `sample` draws whole tables that share their coefficients."""

from collections.abc import Callable
from typing import final

import numpy as np
from numpy.typing import NDArray

from likelier.arrays import Array
from likelier.distributions.categorical import Categorical
from likelier.inputs import Seed
from likelier.linear.fit import Fit
from likelier.linear.prediction import NewRows, SharedScores


@final
class PredictedClasses(Categorical):
    _scores: SharedScores
    _given_scores: Callable[[Array], Array]

    def __init__(
        self,
        classes: NDArray[np.generic],
        log_probs: Array,
        scores: SharedScores,
        given_scores: Callable[[Array], Array],
    ) -> None:
        """`given_scores` turns outputs × ... into classes × ... of log probabilities."""
        super().__init__(classes=classes, log_probs=log_probs)
        vars(self).update(_scores=scores, _given_scores=given_scores)

    def sample(self, n: int = 1, random_state: Seed = None) -> NDArray[np.generic]:
        """`n` whole tables along a new first axis. A table's rows share their coefficients."""
        rng = np.random.default_rng(random_state)
        log_probs = np.moveaxis(self._given_scores(self._scores.drawn(rng, n)), 0, -1)
        return Categorical(classes=self.classes, log_probs=log_probs).sample(1, rng)[0]


def class_distribution(
    fit: Fit, rows: NewRows | None, given_scores: Callable[[Array], Array], log_probs: Array
) -> Categorical:
    classes = np.array(fit.terms.schema.classes)
    if rows is None:
        return Categorical(classes=classes, log_probs=log_probs)
    return PredictedClasses(classes, log_probs, SharedScores(fit, rows), given_scores)
