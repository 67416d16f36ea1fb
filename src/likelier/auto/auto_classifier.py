"""A classifier that writes its own model."""

from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import special

from likelier.arrays import Array
from likelier.auto import description
from likelier.auto.additive_score import AdditiveScore
from likelier.auto.auto_model import AutoModel, ShareLayout
from likelier.auto.class_scores import ClassScores, fit_classes
from likelier.auto.features import Placed
from likelier.auto.forecast import shared_errors
from likelier.data.block import Block
from likelier.data.cells import Level, level_text
from likelier.distributions.categorical import Categorical
from likelier.engine.pool import one_blas_thread
from likelier.errors import DataError
from likelier.estimator.chunk_predictor import PredictiveSteps
from likelier.estimator.estimator import Classifier, require_two_classes
from likelier.estimator.explanation import class_place, explanation_frame
from likelier.estimator.parameters import seed_from
from likelier.estimator.summary import Summary
from likelier.inputs import ColumnLike, TableLike
from likelier.linear.class_model import PredictedClasses
from likelier.linear.prediction import snapshot

if TYPE_CHECKING:
    import pandas as pd

MOST_CLASSES = 100


class AutoClassifier(Classifier, AutoModel):
    """Class probabilities from any table, with no tuning.

    Each number gets a curve, which may have sharp steps, each category pooled effects, and each
    date a trend, weekday, season and hour. Interactions are added where the evidence supports
    them. Several classes are one softmax. `summary()` says what was chosen.

    Parameters
    ----------
    interactions : "auto" or int
        The most pairs of columns that may act together. 0 gives a purely additive model. Only
        "auto" also allows rules on three or four columns.
    categorical : list of str or int, optional
        Columns to take as categories, although they hold numbers.
    random_state : int, optional
        Picks the rows on which the terms are chosen, if the table has over 30,000.

    Attributes
    ----------
    classes_ : array
    class_prior_ : array
        Each class's share of the training rows.
    edf_ : dict
        How much of the model each column and pair takes up.
    notes_ : list of str

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> age = rng.uniform(18, 80, 2000)
    >>> claimed = rng.random(2000) < np.where(age < 25, 0.5, 0.1)
    >>> model = AutoClassifier().fit({"age": age}, claimed)
    >>> model.predict_proba({"age": [22, 50]})[:, 1].round(1)
    array([0.5, 0.1])
    """

    class_scores_: ClassScores

    def fit(self, X: TableLike, y: ColumnLike = None, sample_weight: ColumnLike = None) -> Self:
        """`y` and the weights may name columns. A weight counts a row that many times."""
        most_pairs, seed = self._most_pairs, seed_from(self.random_state)
        training = self._read(X, {"y": y, "sample_weight": sample_weight}, "labels")
        require_two_classes(schema := training.schema)
        assert training.class_weights is not None
        if (count := len(training.class_weights)) > MOST_CLASSES:
            raise DataError(
                f"The target {schema.title('y')!r} has {count:,} classes, and the limit is "
                f"{MOST_CLASSES}. Group the rare ones, or use LogisticRegression or AutoRegressor."
            )
        with one_blas_thread:
            self.class_scores_, notes = fit_classes(training, most_pairs, seed)
        self.class_prior_ = training.class_weights / training.class_weights.sum()
        self._remember(training, notes)
        return self

    @property
    def _scores(self) -> list[AdditiveScore]:
        return self.class_scores_.scores

    def _logits(self, block: Block, averaged: bool = False) -> Array:
        """rows × classes"""
        model = self.class_scores_
        return self._by_pieces(lambda rows, _: model.logits(rows, averaged=averaged).T, block)

    def _class_scores(self, design: Block) -> Array:
        return self._logits(design).T

    def _log_probs(self, block: Block, averaged: bool = False) -> Array:
        logits = self._logits(block, averaged).T
        logits = np.subtract(logits, logits.max(axis=0), order="C")
        return (logits - np.log(np.exp(logits).sum(axis=0))).T

    def _probabilities(self, design: Block) -> Array:
        return np.exp(self._log_probs(design))

    def decision_function(self, X: TableLike) -> Array:
        """For two classes, the log-odds of the second. For more, a score for each."""
        if len(self._schema.classes or ()) == 2:
            return self._apply(lambda block: self._logits(block)[:, 1], X)
        return self._apply(self._logits, X)

    def predict_proba(self, X: TableLike) -> Array:
        """Rows × `classes_`. An empty cell, a new level or a far value makes a row less sure."""
        return self._apply(self._probabilities, X)

    def predict_log_proba(self, X: TableLike) -> Array:
        """Finite however far into a tail a row lies."""
        return self._apply(self._log_probs, X)

    def predict_dist(self, X: TableLike, plug_in: bool = False) -> Categorical:
        """Class probabilities in `probs`, which are also less sure where training rows were few."""
        found = self._distribution(X := snapshot(X), plug_in)
        if plug_in:
            return found
        return PredictedClasses(found.classes, found.log_probs, partial(self._drawn, X))

    def _predictive(self, plug_in: bool) -> PredictiveSteps[Categorical]:
        return PredictiveSteps(
            partial(self._log_probs, averaged=not plug_in),
            lambda found: Categorical(classes=self.classes_, log_probs=found),
        )

    def _drawn(self, X: TableLike, rng: np.random.Generator, count: int) -> Array:
        """Draws × rows × classes of log probabilities."""
        blocks = self.schema_.blocks(X, type(self).__name__, {})
        errors = np.array([shared_errors(score, blocks, rng, count) for score in self._scores])
        moves = np.einsum("kdr,kc->drc", errors, self.class_scores_.loadings)
        # Averaging over the draws tempers the logits, which the mode's already are.
        spread = np.sqrt(1 + np.pi / 8 * np.mean([s.usual_variance for s in self._scores]))
        return special.log_softmax(spread * np.asarray(blocks.gather(self._logits)) + moves, axis=2)

    def explain(self, X: TableLike, label: Level | None = None) -> "pd.DataFrame":
        """Each row's score, as `baseline` plus a share for each column or pair of columns.

        Each share is measured from its training average. With two classes the score is the
        log-odds of `label`, by default the second. With more it is the log probability of `label`,
        by default the row's likeliest, less the mean of them all.
        """
        classes, shares = self._schema.classes or (), self._shares()
        place = (
            class_place(classes, label) if label is not None else 1 if len(classes) == 2 else None
        )
        table = self.schema_.open(X)
        explained = partial(_explained, self.class_scores_, shares, place)
        return explanation_frame(
            self._apply(partial(self._by_pieces, explained), table), shares.names, (), table
        )

    def summary(self) -> Summary:
        """What the model chose, in plain words, with the columns that matter most first."""
        shares, names = self._shares(), list(map(level_text, self._schema.classes or ()))
        contrasts, two = self.class_scores_.contrasts, len(names) == 2
        sizes = [shares.laid_out(k, score.share_sds) for k, score in enumerate(self._scores)]
        sizes = np.sqrt((contrasts**2).max(axis=1) @ np.square(sizes))
        favoured = contrasts.argmax(axis=1)
        units = [(c[k], "" if two else f"for {names[k]}") for c, k in zip(contrasts, favoured)]
        grids = description.grids(
            self._scores, self.schema_, shares.names, shares.places, sizes, units
        )
        odds = f"the log-odds of {names[1]!r}" if two else "the log-odds between classes"
        notes = [
            f"Effects are changes in {odds}. A change of 0.7 doubles the odds, and one of -0.7 "
            "halves them. A part's typical effect is the sd of its share over the training rows.",
            *description.remarks(self._scores, self.schema_, sizes, shares.names),
        ]
        if not two and len(self._scores) > len(names):
            order = " < ".join(names[k] for k in np.argsort(self.class_scores_.loadings[-1]))
            notes.append(f"The classes lie mostly along one scale, and share its terms: {order}.")
        title = f"Automatic classifier of {self.schema_.title('y')}"
        facts = {"rows": self.n_rows_, "effective_parameters": round(sum(self.edf_.values()), 1)}
        return Summary(title, facts, grids, [*notes, *self.notes_])


def _explained(
    model: ClassScores, shares: ShareLayout, place: int | None, rows: Placed, _: Block
) -> Array:
    scores = np.array([score.mean(rows.located) for score in model.scores])
    logits = model.loadings.T @ scores
    weights = model.contrasts[:, logits.argmax(axis=0) if place is None else [place]]
    weights = weights * model.tempering(rows, logits, averaged=False)
    parts = np.sum(
        [weight * shares.of(k, rows.located) for k, weight in enumerate(weights)], axis=0
    )
    return np.vstack([(weights * scores).sum(axis=0) - parts.sum(axis=0), parts]).T
