"""The linear functions of a row's scores that its likelihood would have run to infinity."""

from dataclasses import dataclass
from typing import Protocol, final

import numpy as np

from likelier.arrays import Array, Index, Mask


class Margins(Protocol):
    def constraints(self, eta: Array) -> Array:
        """Directions × constraints: what no separating direction may make negative.

        `eta` is directions × outputs × rows.
        """

    def unseparated(self, eta: Array) -> int:
        """How many rows would not be fitted perfectly if these scores were scaled up."""

    def pulls(self, eta: Array, first: Array) -> Array:
        """Margins × rows: how fast a row's loss, whose gradient is `first`, falls with each."""

    def tied_pairs(self, strong: Mask) -> Array:
        """Weights, by pair of outputs, whose Gram matrices sum the squares of the tied margins.

        Those are the ones with a `strong` pull, and any that must stay finite.
        """


@final
@dataclass(frozen=True, eq=False)
class Rivals:
    """A row's margin over a rival class is how far its own score is above the rival's."""

    favoured: Index
    """As `Outcome.recession_direction` gives it."""

    def _of(self, eta: Array) -> Array:
        scores = np.concatenate([np.zeros_like(eta[..., :1, :]), eta], axis=-2)
        own = scores[..., np.maximum(self.favoured, 0), np.arange(len(self.favoured))]
        return own[..., None, :] - scores

    def constraints(self, eta: Array) -> Array:
        return np.hstack([self._of(eta).reshape(len(eta), -1), eta[:, 0, self.favoured < 0]])

    def unseparated(self, eta: Array) -> int:
        return int(((self.favoured < 0) | ((self._of(eta) > 0).sum(axis=0) < len(eta))).sum())

    def pulls(self, eta: Array, first: Array) -> Array:
        return np.abs(np.vstack([first.sum(axis=0), first]))

    def tied_pairs(self, strong: Mask) -> Array:
        own = np.arange(len(strong))[:, None] == np.maximum(self.favoured, 0)
        tied = ((strong | (self.favoured < 0)) & ~own) * 1.0
        a, b = (side + 1 for side in np.triu_indices(len(strong) - 1))
        together = tied[a] + own[a] * tied.sum(axis=0)
        return np.where((a == b)[:, None], together, -(own[a] * tied[b] + own[b] * tied[a]))


@final
@dataclass(frozen=True, eq=False)
class FirstScore:
    """Only the first of several scores may recede. The others are held where they are."""

    first: Rivals
    outputs: int

    def constraints(self, eta: Array) -> Array:
        return self.first.constraints(eta[:, :1])

    def unseparated(self, eta: Array) -> int:
        return self.first.unseparated(eta[:1])

    def pulls(self, eta: Array, first: Array) -> Array:
        return self.first.pulls(eta[:1], first[:1])

    def tied_pairs(self, strong: Mask) -> Array:
        pairs = np.equal(*np.triu_indices(self.outputs))[:, None] * np.ones(strong.shape[1])
        pairs[0] = self.first.tied_pairs(strong)[0]
        return pairs
