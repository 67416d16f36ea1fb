"""What every estimator shares: the schema, the notes, and scikit-learn's protocol."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from likelier.arrays import Array, Index
from likelier.data.block import Block, Observations
from likelier.data.cells import Cells
from likelier.data.names import Matcher
from likelier.data.remarks import Remarks
from likelier.data.schema import Schema
from likelier.data.table import Chunk
from likelier.data.training import Note, Training
from likelier.engine.source import Source
from likelier.errors import DataError, listing, warn
from likelier.estimator.chunk_predictor import Answer, ChunkPredictor, ModelInput, PredictiveSteps
from likelier.estimator.drift import Drift, drift_frame, measure_drift
from likelier.estimator.feed_faults import FeedWatch
from likelier.estimator.training_profile import TrainingProfile
from likelier.inputs import ColumnLike, TableLike
from likelier.kernels.responsibilities import largest

if TYPE_CHECKING:
    import pandas as pd


class Estimator(BaseEstimator):
    """A fit sets its attributes only once it has succeeded, so a failure changes nothing.

    A subclass predicts for one block: `_design` builds its input once, and `_predictions`,
    `_probabilities` and `_predictive` answer from that. Public methods, policies and the command
    all reach these through `_predictor`.
    """

    schema_: Schema
    _training_profile: TrainingProfile

    def __sklearn_is_fitted__(self) -> bool:
        return "schema_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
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
        profile = TrainingProfile.of(training, vars(self).get("_training_profile"))
        self._training_profile = profile.with_curves(self._curved_columns())
        self.schema_, self.n_rows_ = training.schema, training.n_rows
        self.notes_ = [note.text for note in every]
        for text, category in every:
            if category:
                warn(text, category)

    def _curved_columns(self) -> tuple[str, ...]:
        """Those on which predictions go astray soon after the training range."""
        return ()

    def _recovered_profile(self) -> TrainingProfile:
        """What the fit itself shows of the training columns, for a file that has no profile."""
        return TrainingProfile.unknown(self.schema_, self.n_rows_)

    def drift(self, X: TableLike) -> "pd.DataFrame":
        """How each column of new rows differs from training. It needs no target.

        `missing`, `unseen` and `outside` are the shares of rows whose cell is empty, is a new
        level, or lies outside the training range. For a number, `shift` is how far its mean has
        moved, in training standard deviations. For a category, it is the share of rows that would
        have to change level to give the training mix. What cannot be measured is NaN.
        """
        return drift_frame(self._drifts(X))

    def _drifts(self, X: TableLike) -> list[Drift]:
        self._require_fit()
        return [measure_drift(self._training_profile, X, type(self).__name__)]

    def _design(self, block: Block) -> ModelInput:
        return block

    def _remark(self, block: Block, design: ModelInput, remarks: Remarks) -> None:
        """Add what the user should know about the predictions for these rows."""

    def _predictions(self, design: ModelInput) -> NDArray[Any]:
        """A mean, a class or a cluster for each row."""
        raise NotImplementedError

    def _probabilities(self, design: ModelInput) -> Array:
        """Rows × classes or components, at the point estimate."""
        raise NotImplementedError

    def _predictive(self, plug_in: bool) -> PredictiveSteps[Any]:
        raise NotImplementedError

    def _predictive_roles(
        self, X: TableLike, given: Mapping[str, ColumnLike]
    ) -> tuple[TableLike, dict[str, ColumnLike]]:
        """`X`, and the exposure and the like that the predictive distribution of its rows uses."""
        require_roles(given, ())
        return X, {}

    def _predictor(
        self,
        X: TableLike,
        roles: Mapping[str, ColumnLike],
        remarks: Remarks,
        columns: Iterable[str] = (),
        beside: Mapping[str, Cells] = {},
    ) -> tuple[ChunkPredictor, Source[Chunk]]:
        """With the table's chunks, which also hold the caller's `columns` and arrays `beside`."""
        schema = self._schema
        table, layout, given = schema.locate(X, type(self).__name__, roles)
        others = [*layout.categorical, *filter(None, layout.roles.values())]
        others += [name for name in columns if name not in others and name not in layout.numeric]
        chunks = table.chunks(layout.numeric, others, {**given, **beside})
        must_check = schema.sparse or table.sparse or schema.missing == "error"
        watch = FeedWatch(self._training_profile, layout.roles.get("exposure"))
        remarks.watches.append(watch)
        unchecked = self._scores_reveal_gaps and not must_check
        predictor = ChunkPredictor(self, layout, remarks, unchecked, watch)
        return predictor, chunks.remarking(remarks.texts)

    def _apply(
        self, function: Callable[[ModelInput], NDArray[Any]], X: TableLike, **roles: ColumnLike
    ) -> NDArray[Any]:
        """A result for every row of a new table."""
        with Remarks() as remarks:
            predictor, chunks = self._predictor(X, roles, remarks)
            return chunks.gather(partial(predictor, function))

    def _distribution(self, X: TableLike, plug_in: bool, **given: ColumnLike) -> Any:
        """The predictive distribution of every row of a new table."""
        self._require_fit()
        X, roles = self._predictive_roles(X, given)
        parameters, distribution = self._predictive(plug_in)
        return distribution(np.asarray(self._apply(parameters, X, **roles)))

    @property
    def _scores_reveal_gaps(self) -> bool:
        """Whether each prediction raises a `DataError` if a block that claims to be complete has
        a number that is not finite. The cells then need no pass of their own."""
        return False

    def _roles(
        self, X: TableLike, given: Mapping[str, ColumnLike], needed: tuple[str, ...] = ()
    ) -> dict[str, ColumnLike]:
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
        self, X: TableLike, y: ColumnLike, remarks: Remarks | None = None, **roles: ColumnLike
    ) -> Source[Block]:
        """New rows with their target, which by default is the column that it was at the fit."""
        y = self._schema.roles.get("y") if y is None else y
        require_target(y, self)
        return self._schema.blocks(X, type(self).__name__, {"y": y, **roles}, remarks)

    def _total(
        self, summarize: Callable[[Block], Answer], X: TableLike, y: ColumnLike, **roles: ColumnLike
    ) -> Answer:
        with Remarks() as remarks:
            total = self._observed(X, y, remarks, **roles).reduce(summarize)
        if total is None:
            raise DataError("No row has both a target and a weight, so there is nothing to score.")
        return total


class Classifier(ClassifierMixin, Estimator):
    """A subclass says how a block's rows score for each class. The largest score wins."""

    def _class_scores(self, design: ModelInput) -> Array:
        """classes × rows"""
        raise NotImplementedError

    @property
    def classes_(self) -> Array:
        return np.array(self._schema.classes)

    def _winners(self, design: ModelInput) -> Index:
        scores = self._class_scores(design)
        return (scores[1] > scores[0]).view(np.int8) if len(scores) == 2 else largest(scores)

    def _predictions(self, design: ModelInput) -> Array:
        return self.classes_.take(self._winners(design))

    def predict(self, X: TableLike) -> Array:
        """The likeliest class of each row."""
        return self._apply(self._predictions, X)

    def score(self, X: TableLike, y: ColumnLike = None, sample_weight: ColumnLike = None) -> float:
        """The share of rows whose class is predicted. `y` and the weights may name columns."""

        def count(block: Block) -> tuple[float, float]:
            right = self._winners(self._design(block)) == block.target
            return float(block.weight @ right), float(block.weight.sum())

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


def require_roles(given: Iterable[str], allowed: Iterable[str]) -> None:
    if strange := set(given).difference(allowed):
        raise TypeError(f"Unexpected keyword argument {listing(sorted(strange))}.")


def require_target(y: object, model: object) -> None:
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
