"""A distribution over classes."""

from dataclasses import dataclass
from typing import Any, final

import numpy as np

from likelier.arrays import Array
from likelier.data.names import Matcher
from likelier.errors import DataError, listing


@final
@dataclass(frozen=True, eq=False)
class Categorical:
    log_probs: Array
    """One entry a class along the last axis, and before it any axes of rows."""
    classes: Array

    @property
    def probs(self) -> Array:
        return np.exp(self.log_probs)

    def mean(self) -> Array:
        """The mean of each class's indicator."""
        return self.probs

    def var(self) -> Array:
        return self.probs * -np.expm1(self.log_probs)

    def log_prob(self, y: Any) -> Array:
        labels, back = np.unique(np.asarray(y), return_inverse=True)
        places = list(map(Matcher(self.classes.tolist()).find, labels.tolist()))
        if None in places:
            strange = labels.tolist()[places.index(None)]
            raise DataError(
                f"{strange!r} is not among the classes {listing(self.classes.tolist())}."
            )
        shape = np.broadcast_shapes(np.shape(y), self.log_probs.shape[:-1])
        codes = np.broadcast_to(np.array(places)[back].reshape(np.shape(y)), shape)
        table = np.broadcast_to(self.log_probs, (*shape, len(self.classes)))
        return np.take_along_axis(table, codes[..., None], axis=-1)[..., 0][()]

    def sample(self, n: int = 1, random_state: Any = None) -> Array:
        """`n` labels along a new first axis."""
        uniform = np.random.default_rng(random_state).random((n, *self.log_probs.shape[:-1], 1))
        return self.classes[(uniform >= self.probs.cumsum(axis=-1)[..., :-1]).sum(axis=-1)]
