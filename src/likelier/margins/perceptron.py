"""The perceptron and its relatives."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, Self, get_args

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from likelier.data.imputer import Imputer
from likelier.data.opening import open_table
from likelier.data.schema import Schema
from likelier.data.training import Note, Training, read_more
from likelier.engine.pool import one_blas_thread
from likelier.errors import DataError, counted, listing
from likelier.estimator.estimator import require_target
from likelier.estimator.parameters import require_choice, require_count
from likelier.inputs import ColumnChoice, ColumnLike, Missing, Seed, TableLike
from likelier.linear import incremental
from likelier.linear.score_model import require_classes
from likelier.margins.discriminant import Discriminant
from likelier.margins.learner import Checkpoint, Learner, Method, usual_passes
from likelier.margins.planes import Planes
from likelier.terms.terms import Terms


class Perceptron(Discriminant):
    """A linear classifier that learns from its mistakes, until a pass over the rows makes none.

    Parameters
    ----------
    method : {"averaged", "online", "pocket", "batch"}
        "online" corrects each mistake as it comes, and "batch" all of a pass's at once. "averaged"
        returns the mean of the online weights over time, and "pocket" those that it scored best.
    shuffle : bool
        Whether each pass takes the rows in a new random order.
    standardize : bool
        Whether the rule sees numbers centred and scaled. `coef_` is in raw units either way.
        Without this and `shuffle`, the rule is the textbook's: from zero, with a step of 1.
    formula, fit_intercept, missing, categorical
        As in `LogisticRegression`.
    max_iter : int or "auto"
        The most passes. "auto" is 1,000 on a small table, and falls to 10 on a large one. It also
        ends the averaged method early, on proof that no plane separates the classes.
    random_state : int, Generator or None

    Attributes
    ----------
    coef_, intercept_ : ndarray
        One row for two classes, and otherwise one for each.
    converged_ : bool
        Whether the last pass was clean. If so, the weights make no training error.
    history_ : ndarray
        The mistakes in each of the `n_iter_` passes.
    training_error_, margin_ : float
        The share of training rows that are wrong, and the least signed distance of one.

    Examples
    --------
    >>> table = {"x": range(1, 21), "late": [x > 14 for x in range(1, 21)]}
    >>> model = Perceptron("online", shuffle=False, standardize=False).fit(table, "late")
    >>> model.intercept_, model.coef_, model.n_iter_
    (array([-57.]), array([[4.]]), 29)
    """

    progress_: Checkpoint

    def __init__(
        self,
        method: Method = "averaged",
        shuffle: bool = True,
        standardize: bool = True,
        formula: str | None = None,
        *,
        fit_intercept: bool = True,
        missing: Missing = "indicator",
        categorical: ColumnChoice = None,
        max_iter: int | Literal["auto"] = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.method = method
        self.shuffle = shuffle
        self.standardize = standardize
        self.formula = formula
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.categorical = categorical
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: TableLike, y: ColumnLike = None, sample_weight: ColumnLike = None) -> Self:
        """`y` and `sample_weight` are arrays or names of columns.

        A row of weight w is shown w times running, and a fraction makes that part of a step.
        """
        require_count("max_iter", self.max_iter, or_auto=True)
        with one_blas_thread:
            roles = {"y": y, "sample_weight": sample_weight}
            training, terms = self._read(X, roles, "labels", scale_weights=False)
            self._learn(training, terms.ready_for_gaps(training), batch=False)
        return self

    def partial_fit(
        self,
        X: TableLike,
        y: ColumnLike = None,
        classes: ColumnLike = None,
        sample_weight: ColumnLike = None,
    ) -> Self:
        """Make one pass over more rows. Give `classes` unless the first batch has them all.

        Columns are standardised by all the rows so far. New levels become new terms.
        """
        roles, name = {"y": y, "sample_weight": sample_weight}, type(self).__name__
        with one_blas_thread:
            if self.__sklearn_is_fitted__():
                earlier, schema = self.terms_, self.schema_
                roles["y"] = schema.roles["y"] if y is None else y
                require_target(roles["y"], self)
                known = (*earlier.level_weights, np.ones(len(self.classes_)))
                training = _with_same_classes(schema, read_more(schema, known, X, roles, name))
                terms = incremental.extended(earlier, training)
                terms = terms.with_imputer(_carried_over(earlier, terms))
            else:
                training, terms = self._read(
                    X := open_table(X), roles, "labels", scale_weights=False
                )
                if classes is not None:
                    roles["y"] = training.schema.roles["y"] or y
                    training = _with_classes(training, classes, X, roles, name)
                terms = replace(terms, schema=training.schema).ready_for_gaps(training)
            self._learn(training, terms, batch=True)
        return self

    def _learn(self, training: Training, terms: Terms, *, batch: bool) -> None:
        resume = batch and self.__sklearn_is_fitted__()
        require_choice("method", self.method, get_args(Method))
        require_classes(training.schema)
        if not self.standardize:
            terms = replace(terms, spread=replace(terms.spread, mean=np.zeros(terms.n_numbers)))
        blocks = training.blocks.cached()
        designs = blocks.derive(terms.design).cached()
        planes = Planes.of(designs, terms, training.weight, bool(self.standardize))
        start = Checkpoint(np.zeros((3, planes.outputs, terms.width)), 0.0)
        history = self.history_.tolist() if resume else []
        rng = np.random.default_rng(self.random_state)
        if resume:
            start = _restated(self.progress_, self.terms_, terms)
            rng = np.random.default_rng([int(rng.integers(2**62)), len(history)])
        learner = Learner(planes, blocks, self.method, start, rng if self.shuffle else None)
        if self.max_iter == "auto" and not batch:
            coef = learner.run_unless_inseparable(usual_passes(planes, self.method))
        else:
            coef = learner.run(1 if batch else int(self.max_iter))
        history += learner.mistakes
        self._conclude(
            replace(training, n_rows=training.n_rows + (self.n_rows_ if resume else 0)),
            planes,
            coef,
            _notes(learner, warn=not batch),
            progress_=learner.checkpoint,
            history_=np.array(history),
            n_iter_=len(history),
            converged_=learner.clean,
        )

    def _title(self) -> str:
        return f"Perceptron ({self.method})"

    def _facts(self) -> dict[str, float]:
        return super()._facts() | {"passes": self.n_iter_}


def _notes(learner: Learner, warn: bool) -> Iterator[Note]:
    passes, missed = len(learner.mistakes), counted(np.ceil(learner.mistakes[-1]), "mistake")
    if learner.clean:
        yield Note(f"Stopped at pass {passes:,}, which made no mistakes.")
    elif learner.inseparable:
        yield Note(
            f"Stopped with {missed} in pass {passes:,}: no plane separates the classes, so no pass "
            "can be clean. The averaged weights still serve.",
            ConvergenceWarning,
        )
    elif warn:
        yield Note(
            f"Stopped at max_iter, with {missed} in pass {passes:,}. If a plane can separate the "
            "classes, raise max_iter. If none can, the averaged and pocket methods still serve.",
            ConvergenceWarning,
        )


def _with_classes(
    training: Training, classes: ColumnLike, X: TableLike, roles: dict[str, ColumnLike], model: str
) -> Training:
    declared = np.unique(np.asarray(classes)).tolist()
    schema = replace(training.schema, classes=tuple(declared))
    known = (*(0 * weights for weights in training.level_weights), np.ones(len(declared)))
    return replace(
        _with_same_classes(schema, read_more(schema, known, X, roles, model)), notes=training.notes
    )


def _with_same_classes(schema: Schema, training: Training) -> Training:
    known = schema.classes or ()
    if new := [label for label in training.schema.classes or () if label not in known]:
        raise DataError(
            f"The target {schema.title('y')!r} has {listing(new)}, which is not among the classes "
            f"{listing(known)}. Give the first partial_fit them all, as classes=."
        )
    return training


def _carried_over(earlier: Terms, terms: Terms) -> Imputer:
    """The first batch's imputer. Its effects no longer line up once a level is added."""
    imputer = earlier.imputer
    assert imputer
    if earlier.width == terms.width or imputer.effects is None:
        return imputer
    return Imputer(imputer.weight, terms.spread.mean, imputer.covariance)


def _restated(checkpoint: Checkpoint, earlier: Terms, terms: Terms) -> Checkpoint:
    """The same planes, about the new centre. New terms, and a displaced baseline, get 0."""
    old = checkpoint.coefs[..., earlier.columns]
    places, coefs = terms.columns, np.zeros((*old.shape[:2], terms.width))
    if earlier.width != terms.width:
        place = dict(zip(map(frozenset, [(), *terms.keys]), terms.columns))
        places = np.array([place[frozenset(key)] for key in [(), *earlier.keys]])
    coefs[..., places] = old
    coefs[..., 0] += old @ (terms.centre[places] - earlier.centre[earlier.columns])
    return Checkpoint(coefs, checkpoint.time)
