"""What every classifier with linear scores shares."""

from typing import Any

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.schema import Schema
from likelier.errors import DataError
from likelier.models.base import Classifier, require_two_classes
from likelier.models.linear.scored import ScoreModel, Scorer
from likelier.models.planes import signed_distance

MAX_CLASSES = 1_000


class ScoreClassifier(Classifier, ScoreModel):
    """Where there is one score fewer than the classes, the first class scores zero."""

    coef_: Array
    _point: Scorer

    def decision_function(self, X: Any) -> Array:
        """One score a class, of which the largest wins; for two, one that favours the second.

        A logistic regression's are log-odds against the first class.
        """
        if len(self._schema.classes or ()) == 2:
            return self._apply(lambda block: self._scores(block)[0], X)
        return self._apply(lambda block: self._class_scores(block).T, X)

    def signed_distance(self, X: Any) -> Array:
        """Each row's distance to the boundary, in the terms' units, shaped as its scores are."""
        return signed_distance(np.asarray(self.decision_function(X)), self.coef_)

    def _scores(self, block: Block) -> Array:
        return self._point(self.terms_.design(block))

    def _class_scores(self, block: Block) -> Array:
        scores = self._scores(block)
        whole = len(scores) == len(self.schema_.classes or ())
        return scores if whole else np.vstack([np.zeros(len(block)), scores])


def require_classes(schema: Schema) -> None:
    require_two_classes(schema)
    if (count := len(schema.classes or ())) > MAX_CLASSES:
        raise DataError(
            f"The target {schema.title('y')!r} has {count:,} classes, and the limit is "
            f"{MAX_CLASSES:,}. Group the rare ones, or use a regression."
        )
