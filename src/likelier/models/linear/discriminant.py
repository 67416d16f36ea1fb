"""What the perceptron and the other linear classifiers share: a plane, and no probabilities."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.filling import MAX_COLUMNS
from likelier.data.linear.terms import Terms
from likelier.data.training import Note, Training
from likelier.errors import counted
from likelier.kernels.gram import weighted_grams
from likelier.models.linear.classes import ScoreClassifier
from likelier.models.linear.inference import raw_coefficients
from likelier.models.linear.scored import Scorer
from likelier.models.summary import Grid, Summary
from likelier.solvers.linear.estimate import Coefficients
from likelier.solvers.margins.planes import Planes, standing

_FILLER_ROWS = 4096


class Discriminant(ScoreClassifier):
    history_: Array
    converged_: bool
    n_iter_: int

    def summary(self) -> Summary:
        """The weights in the terms' own units, and how they do on the training rows."""
        names = ["Intercept", *self.term_names_]
        weights = np.column_stack([self.intercept_, self.coef_])
        columns: dict[str, Any] = {"term": names * len(weights), "estimate": weights.ravel()}
        if len(weights) > 1:
            columns = {"class": self.classes_.repeat(len(names)), **columns}
        first, *others = self._schema.classes or ()
        which = f"{others[0]!r} against {first!r}" if len(others) == 1 else "a score for each class"
        title = f"{self._title()} for {self.schema_.title('y')}: {which}"
        return Summary(title, self._facts(), [Grid(columns, labels=len(columns) - 1)], self.notes_)

    def _title(self) -> str:
        raise NotImplementedError

    def _facts(self) -> dict[str, Any]:
        facts = {"rows": self.n_rows_, "training_error": self.training_error_}
        return facts | {"margin": self.margin_, "converged": self.converged_}

    def _adopt(
        self, training: Training, planes: Planes, coef: Array, notes: Iterable[Note], **fitted: Any
    ) -> None:
        """`coef` is outputs × design columns, and `fitted` holds the model's own attributes."""
        terms, (wrong, margin) = planes.terms, standing(planes, coef)
        self._forget_fit()
        for name, value in fitted.items():
            setattr(self, name, value)
        self.terms_, self.margin_, self.training_error_ = terms, margin, wrong / planes.weight
        self._point = Scorer(terms, Coefficients(coef[:, terms.columns], None))
        raw = raw_coefficients(self._point.coef.mean, terms)
        self.intercept_, self.coef_ = raw[:, 0], raw[:, 1:]
        self._remember(training, [*_missing_notes(training), *notes])


def _missing_notes(training: Training) -> list[Note]:
    rows = counted(training.incomplete_rows, "row")
    text = f"Kept {rows} with missing cells. Being missing is a term of its own."
    return [Note(text)] if training.incomplete_rows else []


def ready_for_missing(terms: Terms, training: Training) -> Terms:
    """Where training had no missing number, a sample says how the numbers vary together."""
    blocks, gram = training.blocks, None
    if terms.filler is None and 1 < terms.n_dense <= MAX_COLUMNS:

        def gram_of(block: Block) -> Array:
            design = terms.design(block)
            return weighted_grams(design.dense, design.centre, design.weight[None])[0]

        if blocks.n_rows <= 4 * _FILLER_ROWS:
            gram = blocks.reduce(gram_of)
        elif sample := blocks.sample(_FILLER_ROWS):
            gram = gram_of(sample)
    return terms.with_filler(gram, training.weight)
