"""What the perceptron and the other linear classifiers share: a plane, and no probabilities."""

from collections.abc import Iterable, Sequence

import numpy as np

from likelier.arrays import Array
from likelier.data.training import Note, Training
from likelier.errors import counted
from likelier.estimator.summary import Grid, Summary
from likelier.linear.score_model import ScoreClassifier
from likelier.margins.planes import Planes, margin_stats
from likelier.terms.terms import Terms


class Discriminant(ScoreClassifier):
    history_: Array
    converged_: bool
    n_iter_: int
    margin_: float
    training_error_: float

    def summary(self) -> Summary:
        """The weights in the terms' own units, and how they do on the training rows."""
        names = ["Intercept", *self.term_names_]
        weights = np.column_stack([self.intercept_, self.coef_])
        columns: dict[str, Sequence[str] | Array] = {
            "term": names * len(weights),
            "estimate": weights.ravel(),
        }
        if len(weights) > 1:
            columns = {"class": self.classes_.repeat(len(names)), **columns}
        first, *others = self._schema.classes or ()
        which = f"{others[0]!r} against {first!r}" if len(others) == 1 else "a score for each class"
        title = f"{self._title()} for {self.schema_.title('y')}: {which}"
        return Summary(title, self._facts(), [Grid(columns, labels=len(columns) - 1)], self.notes_)

    def _title(self) -> str:
        raise NotImplementedError

    def _facts(self) -> dict[str, float]:
        facts = {"rows": self.n_rows_, "training_error": self.training_error_}
        return facts | {"margin": self.margin_, "converged": self.converged_}

    @property
    def _coefficients(self) -> Array:
        return self.planes_

    def _adopt(self, terms: Terms, coef: Array) -> None:
        """`coef` is outputs × design columns."""
        self.terms_, self.planes_, shown = terms, terms.with_averages(coef), terms.reported(coef)
        self.intercept_, self.coef_ = shown[:, 0], shown[:, 1:]

    def _conclude(
        self,
        training: Training,
        planes: Planes,
        coef: Array,
        notes: Iterable[Note],
        **fitted: object,
    ) -> None:
        """`fitted` holds the model's own attributes."""
        wrong, margin = margin_stats(planes, coef)
        fitted |= {"margin_": margin, "training_error_": wrong / planes.weight}
        self._forget_fit()
        self.__dict__.update(fitted)
        self._adopt(planes.terms, coef)
        rows = counted(training.incomplete_rows, "row")
        kept = Note(f"Kept {rows} with missing cells. Being missing is a term of its own.")
        self._remember(training, [kept, *notes] if training.incomplete_rows else list(notes))
