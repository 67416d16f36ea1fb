"""What `AutoClassifier` and `AutoRegressor` share."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal

import numpy as np

from likelier.arrays import Array
from likelier.auto.additive_score import AdditiveScore
from likelier.auto.attribution import Attribution, Owner
from likelier.auto.description import degrees_of_freedom
from likelier.auto.features import Features, Located, Placed
from likelier.data.block import Block
from likelier.data.opening import open_table
from likelier.data.pieces import by_pieces
from likelier.data.training import TargetKind, Training, read_training
from likelier.errors import DataError
from likelier.estimator.estimator import Estimator, require_target
from likelier.estimator.parameters import is_count
from likelier.inputs import ColumnChoice, ColumnLike, Seed, TableLike

_PIECE_WIDTH = 128
"""Gives pieces of a thousand rows, whose design stays in the processor's cache."""


class ShareLayout:
    """The shares of several scores, laid out alike: each column, and then each pair."""

    def __init__(self, columns: Sequence[str], scores: Sequence[AdditiveScore]) -> None:
        self._each = [Attribution.of(score) for score in scores]
        order = {name: at for at, name in enumerate(columns)}
        pairs = {owner for each in self._each for owner in each.owners if len(owner) > 1}
        owners: list[Owner] = [(name,) for name in columns]
        owners += sorted(pairs, key=lambda pair: sorted(map(order.__getitem__, pair)))
        self.names = [":".join(sorted(owner, key=order.__getitem__)) for owner in owners]
        self.places = {owner: at for at, owner in enumerate(owners)}

    def laid_out(self, score: int, values: Array) -> Array:
        """`values` has an entry for each of that score's own shares."""
        found = np.zeros((len(self.names), *values.shape[1:]))
        found[[self.places[owner] for owner in self._each[score].owners]] = values
        return found

    def of(self, score: int, rows: Located) -> Array:
        """names × rows"""
        return self.laid_out(score, self._each[score].shares(rows))


class AutoModel(Estimator):
    def __init__(
        self,
        interactions: Literal["auto"] | int = "auto",
        *,
        categorical: ColumnChoice = None,
        random_state: Seed = 0,
    ) -> None:
        self.interactions = interactions
        self.categorical = categorical
        self.random_state = random_state

    @property
    def _scores(self) -> list[AdditiveScore]:
        """The first has the features that they all read."""
        raise NotImplementedError

    @property
    def _features(self) -> Features:
        return self._scores[0].features

    @property
    def _most_pairs(self) -> float:
        asked = self.interactions
        if isinstance(asked, str) and asked == "auto":
            return np.inf
        if isinstance(asked, str | bool) or not is_count(asked + 1 if asked is not None else None):
            raise ValueError(
                f"interactions must be 'auto' or a number of pairs, such as 0 or 10, not {asked!r}."
            )
        return float(asked)

    def _read(self, X: TableLike, roles: Mapping[str, ColumnLike], target: TargetKind) -> Training:
        require_target(roles["y"], self)
        if open_table(X).sparse:
            raise DataError(
                f"{type(self).__name__} does not take a sparse matrix. Pass it dense or, if it is "
                "too wide for that, use a linear model with prior='evidence'."
            )
        return read_training(X, roles, target=target, categorical=self.categorical, text_dates=True)

    def _by_pieces(self, function: Callable[[Placed, Block], Array], block: Block) -> Array:
        """`function` gives an entry for each row."""
        return by_pieces(partial(_of_piece, function, self._features), _PIECE_WIDTH, block)

    def _shares(self) -> ShareLayout:
        schema = self._schema
        used = {*schema.numeric, *schema.categorical}
        return ShareLayout([name for name in schema.features if name in used], self._scores)

    @property
    def edf_(self) -> dict[str, float]:
        """The effective degrees of freedom of each column, and of each pair, as "a:b".

        A straight line has about 1, and a column that plays no part has 0.
        """
        shares = self._shares()
        return dict(
            zip(shares.names, degrees_of_freedom(self._mean_scores, shares.places).tolist())
        )

    @property
    def _mean_scores(self) -> list[AdditiveScore]:
        """Those that say where the outcome lies, and not how far it strays."""
        return self._scores


def _of_piece(
    function: Callable[[Placed, Block], Array], features: Features, block: Block
) -> Array:
    return function(features.place(block), block)
