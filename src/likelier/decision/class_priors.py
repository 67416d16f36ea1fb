"""The class shares behind a model's probabilities, and the correction that gives the world's."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from likelier.arrays import Array
from likelier.data.cells import Level
from likelier.decision import beliefs, class_weights
from likelier.decision.beliefs import Correction
from likelier.errors import DataError


@dataclass(frozen=True, slots=True, eq=False)
class ClassPriors:
    model: Any
    states: tuple[Level, ...]
    base_rate: Array | None
    sample: Array | None
    """The training rows' shares, if the policy saw the rows of another library's model."""
    unbending: Correction | None
    """As measured on those rows, if class weights have bent the model."""

    def assumed(self) -> Array | None:
        """The shares that the model takes for granted, once any bend is undone."""
        stated = beliefs.stated_prior(self.model)
        assumed = self.sample if stated is None else stated
        if assumed is not None or self.base_rate is None:
            return assumed
        if class_weights.is_balanced_likelihood(self.model):
            return np.full(len(self.states), 1 / len(self.states))
        raise DataError(
            "A base rate needs the class shares that the model was trained on, which it does "
            "not keep. Pass the training rows to policy.fit, which leaves the model as it is."
        )

    def wanted(self) -> Array | None:
        """The shares that decisions assume."""
        assumed = self.assumed()
        return assumed if self.base_rate is None else self.base_rate

    def correction(self) -> Correction | None:
        """Class weights are undone too, or they would count again what the costs already say."""
        assumed, found = self.assumed(), self.unbending
        if assumed is None and class_weights.may_bend(self.model):
            remedy = "To check and correct them, pass the training rows to policy.fit."
            found = class_weights.unmeasured(self.model, self.states, None, remedy)
        if assumed is None or self.base_rate is None:
            return found
        tilt = self.base_rate / np.where(assumed > 0, assumed, np.inf)
        return Correction(tilt) if found is None else found._replace(tilt=found.tilt * tilt)
