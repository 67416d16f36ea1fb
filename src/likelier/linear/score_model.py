"""Models whose prediction rests on linear scores of terms."""

from collections.abc import Mapping
from dataclasses import astuple, replace

import numpy as np
from sklearn.utils import Tags

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.column_moments import ColumnMoments
from likelier.data.names import Matcher
from likelier.data.opening import open_table
from likelier.data.schema import Schema
from likelier.data.training import Note, TargetKind, Training, read_training
from likelier.errors import DataError, counted, listing
from likelier.estimator.boundary import signed_distance
from likelier.estimator.estimator import (
    Classifier,
    Estimator,
    require_finite,
    require_target,
    require_two_classes,
)
from likelier.estimator.parameters import require_choice
from likelier.estimator.training_profile import TrainingProfile
from likelier.inputs import ColumnChoice, ColumnLike, Missing, TableLike
from likelier.terms.design import Design
from likelier.terms.formula import Formula
from likelier.terms.terms import Terms

MAX_CLASSES = 1_000


def finite_scores(design: Design, coef: Array) -> Array:
    """Outputs × rows, with any offset."""
    with np.errstate(all="ignore"):
        return require_finite(design.offset_scores(coef), design)


class ScoreModel(Estimator):
    formula: str | None
    fit_intercept: bool
    missing: Missing
    categorical: ColumnChoice
    terms_: Terms
    _chooses_variances = False
    """Whether it can fit smooths and random effects."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _scores_reveal_gaps(self) -> bool:
        return not (self.terms_.formula or self.terms_.missing_shares.any())

    def _curved_columns(self) -> tuple[str, ...]:
        curves = (v for v in self.terms_.based_variables if v.basis and v.basis.width > 1)
        if not (used := [name for variable in curves for name in variable.expression.columns]):
            return ()
        places = sorted(set(Matcher(names := self.terms_.schema.numeric).places(used)) - {-1})
        return tuple(names[at] for at in places)

    def _recovered_profile(self) -> TrainingProfile:
        terms = self.terms_
        # A column that enters only through a transform has left no moments of its own.
        at = Matcher(terms.number_names).places(self.schema_.numeric)
        spread = ColumnMoments(*(np.append(each, 0)[at] for each in astuple(terms.spread)))
        unknown = super()._recovered_profile()
        return replace(unknown, spread=spread, level_weights=terms.level_weights)

    @property
    def term_names_(self) -> list[str]:
        """The name of each entry of `coef_`."""
        self._require_fit()
        return self.terms_.names

    @property
    def _other_formulas(self) -> dict[str, str]:
        """Those of the outcome's further parameters that have terms, by name."""
        return {}

    def _read(
        self,
        X: TableLike,
        arguments: Mapping[str, ColumnLike],
        target: TargetKind,
        scale_weights: bool = True,
    ) -> tuple[Training, Terms]:
        require_choice("missing", self.missing, ("indicator", "drop", "error"))
        marked = [self.categorical] if isinstance(self.categorical, str) else self.categorical
        formula = features = None
        others: dict[str, Formula] = {}
        combined: list[str] = []
        if self.formula is not None or self._other_formulas:
            X = open_table(X)
            taken = {value for value in arguments.values() if isinstance(value, str)}
            free = [name for name in X.names if name not in taken]
            if self.formula is not None:
                formula = Formula.read(self.formula, free, X.names)
                if (formula.smooths or formula.random) and not self._chooses_variances:
                    raise DataError(
                        f"{type(self).__name__} cannot fit smooths or random effects. Write a "
                        "curve as bs(x, df=5) and groups as C(g), or use LogisticRegression or GLM."
                    )
                arguments = {**arguments, "y": _target_of(formula, arguments["y"], target, X.names)}
            y = arguments["y"] if isinstance(arguments["y"], str) else None
            for name, text in self._other_formulas.items():
                others[name] = _other_formula(name, text, [n for n in free if n != y], X.names, y)
            every = [each for each in (formula, *others.values()) if each]
            if any(each.smooths or each.random for each in every) and not self._chooses_variances:
                raise DataError(
                    f"{type(self).__name__} cannot fit smooths or random effects. Write a curve "
                    "as bs(x, df=5) and groups as C(g), or use LogisticRegression or GLM."
                )
            used = dict.fromkeys(name for each in every for name in each.columns)
            features = list(used) if formula else None
            calendars = {name for f in every for name in f.date_columns}
            combined = [name for f in every for name in f.combined - calendars]
            marked = [
                *(() if marked is None else marked),
                *(n for f in every for n in f.categorical),
            ]
        require_target(arguments["y"], self)
        training = read_training(
            X,
            arguments,
            target=target,
            features=features,
            categorical=marked,
            missing=self.missing,
            scale_weights=scale_weights,
            combined=combined,
        )
        return training, Terms.learn(training, formula, bool(self.fit_intercept), **others)


class ScoreClassifier(Classifier, ScoreModel):
    """Where there is one score fewer than the classes, the first class scores zero."""

    coef_: Array

    @property
    def _coefficients(self) -> Array:
        """Those that score new rows: outputs × design columns."""
        raise NotImplementedError

    def decision_function(self, X: TableLike) -> Array:
        """One score a class, of which the largest wins; for two, one that favours the second.

        A logistic regression's are log-odds against the first class.
        """
        if len(self._schema.classes or ()) == 2:
            return self._apply(lambda design: self._scores(design)[0], X)
        return self._apply(lambda design: self._class_scores(design).T, X)

    def signed_distance(self, X: TableLike) -> Array:
        """Each row's distance to the boundary, in the terms' units, shaped as its scores are."""
        return signed_distance(np.asarray(self.decision_function(X)), self.coef_)

    def _design(self, block: Block) -> Design:
        return self.terms_.design(block)

    def _scores(self, design: Design) -> Array:
        return finite_scores(design, self._coefficients)

    def _class_scores(self, design: Design) -> Array:
        scores = self._scores(design)
        whole = len(scores) == len(self.schema_.classes or ())
        return scores if whole else np.vstack([np.zeros(len(design)), scores])


def require_classes(schema: Schema) -> None:
    require_two_classes(schema)
    if (count := len(schema.classes or ())) > MAX_CLASSES:
        raise DataError(
            f"The target {schema.title('y')!r} has {count:,} classes, and the limit is "
            f"{MAX_CLASSES:,}. Group the rare ones, or use a regression."
        )


def _target_of(
    formula: Formula, y: ColumnLike, target: TargetKind, names: tuple[str, ...]
) -> ColumnLike:
    if formula.response is None:
        return y
    (column,) = formula.response.expression.columns
    if isinstance(y, str) and Matcher([column]).find(y) is None:
        raise DataError(f"The formula's target is {column!r}, but y is {y!r}. Give only one.")
    if target == "labels" and not formula.response.is_column:
        raise DataError(f"A classifier's target must be a column, not {formula.response.text!r}.")
    if Matcher(formula.columns).find(column) is not None:
        raise DataError(f"The formula has its target, {column!r}, among its terms. Take it out.")
    # A pipeline passes the formula's target apart from the table.
    return column if y is None or Matcher(names).find(column) is not None else y


def _other_formula(
    name: str, text: str, free: list[str], names: tuple[str, ...], target: str | None
) -> Formula:
    formula = Formula.read(text, free, names)
    if formula.response is not None:
        raise DataError(f'The formula for `{name}` takes no target. Start it with "~".')
    if not formula.intercept:
        raise DataError(f"The formula for `{name}` needs its intercept. Remove the 0 or the -1.")
    if target is not None and Matcher(formula.columns).find(target) is not None:
        raise DataError(f"The formula for `{name}` has the target, {target!r}. Take it out.")
    return formula


def missing_notes(training: Training) -> list[Note]:
    if not training.incomplete_rows:
        return []
    schema = training.schema
    numbers = [name for name, weight in zip(schema.numeric, training.spread.absent) if weight]
    labels = [
        name for name, weights in zip(schema.categorical, training.level_weights) if weights[-1]
    ]
    text = f"Kept {counted(training.incomplete_rows, 'row')} with missing cells."
    if numbers:
        text += (
            f" A missing number in {listing(numbers)} became its conditional mean, with an "
            "indicator term, so standard errors are approximate."
        )
    if labels:
        text += f" In {listing(labels)}, missing is a level of its own."
    return [Note(text)]
