"""What every estimator shares: the schema, the notes, and scikit-learn's protocol."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from likelier.arrays import Array
from likelier.data.block import Block, Observations
from likelier.data.names import Matcher
from likelier.data.schema import Schema, Unseen, warn_of_unseen
from likelier.data.training import Note, Training
from likelier.engine.source import Source
from likelier.errors import DataError, listing, warn
from likelier.kernels.responsibilities import largest


class Estimator(BaseEstimator):
    """A fit sets its attributes only once it has succeeded, so a failure changes nothing."""

    schema_: Schema

    def __sklearn_is_fitted__(self) -> bool:
        return "schema_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = getattr(self, "missing", None) != "error"
        return tags

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call `fit` first.")

    @property
    def _schema(self) -> Schema:
        self._require_fit()
        return self.schema_

    @property
    def n_features_in_(self) -> int:
        return len(self._schema.features)

    @property
    def feature_names_in_(self) -> Array:
        if not self._schema.named:
            raise AttributeError("The model was fitted on columns that have no names.")
        return np.array(self.schema_.features, dtype=object)

    def _forget_fit(self) -> None:
        """Drop what an earlier fit set, where this one may not set it again."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)

    def _remember(self, training: Training, notes: Iterable[Note] = ()) -> None:
        """The last step of a fit. Notes that have a category are raised as warnings."""
        every = [*training.notes, *notes]
        self.schema_, self.n_rows_ = training.schema, training.n_rows
        self.notes_ = [note.text for note in every]
        for text, category in every:
            if category:
                warn(text, category)

    def _apply(self, function: Callable[[Block], Array], X: Any, **roles: Any) -> Array:
        return self._schema.apply(function, X, type(self).__name__, roles, self._scores_reveal_gaps)

    @property
    def _scores_reveal_gaps(self) -> bool:
        """Whether each prediction raises a `DataError` if a block that claims to be complete has
        a number that is not finite. The cells then need no pass of their own."""
        return False

    def _roles(
        self, X: Any, given: Mapping[str, Any], needed: tuple[str, ...] = ()
    ) -> dict[str, Any]:
        """Each role as it was given, or else as the column that held it at the fit.

        One that the fit used and that is `needed` must be found.
        """
        roles, fitted = dict(given), self._schema.roles
        for role, value in given.items():
            if value is None and role in fitted:
                column = fitted[role]
                if (
                    column is not None
                    and Matcher(self.schema_.open(X).names).find(column) is not None
                ):
                    roles[role] = column
                elif role in needed:
                    where = f"Add the column {column!r}, or pass" if column else "Pass"
                    rates = " For rates, pass exposure=1." if role == "exposure" else ""
                    raise DataError(
                        f"The model was fitted with {role}, so it needs {role} for these rows too. "
                        f"{where} {role}=.{rates}"
                    )
        return roles

    def _observed(
        self, X: Any, y: Any, unseen: Unseen | None = None, **roles: Any
    ) -> Source[Block]:
        """New rows with their target, which by default is the column that it was at the fit."""
        y = self._schema.roles.get("y") if y is None else y
        require_target(y, self)
        return self._schema.blocks(X, type(self).__name__, {"y": y, **roles}, unseen)

    def _total(self, summarize: Callable[[Block], Any], X: Any, y: Any, **roles: Any) -> Any:
        unseen: Unseen = []
        total = self._observed(X, y, unseen, **roles).reduce(summarize)
        warn_of_unseen(unseen)
        if total is None:
            raise DataError("No row has both a target and a weight, so there is nothing to score.")
        return total


class Classifier(ClassifierMixin, Estimator):
    """A subclass says how a block's rows score for each class. The largest score wins."""

    def _class_scores(self, block: Block) -> Array:
        """classes × rows"""
        raise NotImplementedError

    @property
    def classes_(self) -> Array:
        return np.array(self._schema.classes)

    def _winners(self, block: Block) -> Array:
        scores = self._class_scores(block)
        return (scores[1] > scores[0]).view(np.int8) if len(scores) == 2 else largest(scores)

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row."""
        classes = self.classes_
        return self._apply(lambda block: classes.take(self._winners(block)), X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted. `y` and the weights may name columns."""

        def count(block: Block) -> tuple[float, float]:
            return block.weight @ (self._winners(block) == block.target), block.weight.sum()

        right, weight = self._total(count, X, y, sample_weight=sample_weight)
        return float(right / weight)


def require_finite(scores: Array, rows: Observations, *, best_only: bool = False) -> Array:
    """`scores` is outputs × rows. With `best_only`, a row may have others of minus infinity."""
    if not np.isfinite(scores).all():
        finite = np.isfinite(scores.max(axis=0)) if best_only else np.isfinite(scores).all(axis=0)
        if not finite.all():
            raise DataError(
                f"The numbers in {rows.where(int(finite.argmin()))} lie too far from the training "
                "rows for a prediction to be computed. Check their units."
            )
    return scores


def require_target(y: Any, model: object) -> None:
    if y is None:
        raise DataError(
            f"{type(model).__name__} requires y to be passed, but the target y is None. Give an "
            "array, or the name of a column."
        )


def require_two_classes(schema: Schema) -> None:
    if schema.classes is not None and len(schema.classes) < 2:
        raise DataError(
            f"The target {schema.title('y')!r} has one class, {listing(schema.classes)}, among the "
            "rows that count. A classifier needs at least two."
        )
