"""Linear classifiers that minimise a loss of the margin."""

from collections.abc import Iterator
from typing import Literal, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from likelier.data.training import Note
from likelier.engine.pool import one_blas_thread, results_of
from likelier.errors import DataError
from likelier.estimator.parameters import require_choice, require_count, require_stopping_rule
from likelier.inputs import ColumnChoice, ColumnLike, Missing, TableLike
from likelier.linear.score_model import require_classes
from likelier.margins.discriminant import Discriminant
from likelier.margins.hinge import NARROW, fit_hinge
from likelier.margins.margin_losses import Minimiser, Plane, fit_sigmoid, fit_squared
from likelier.margins.planes import Planes

_DECREMENT = 1e-13
"""The default least gain of a step, for each row: a little above the rounding of the loss."""
_FEW_CELLS = 40_000
"""Up to this many, threads mostly wait for the interpreter's lock, and slow a fit."""


class LinearClassifier(Discriminant):
    """The plane with the least hinge, squared or sigmoid loss. More classes get one each.

    Parameters
    ----------
    loss : {"hinge", "squared", "sigmoid"}
        Of the margin m, which is the score times ±1: max(0, 1 - m), the support vector machine;
        (1 - m)², least squares; or 1 / (1 + exp(m)), a smooth count of errors.
    C : float
        The hinge and sigmoid fits minimise `|w|² / 2 + C × total loss`, with a free intercept.
    formula, fit_intercept, missing, categorical
        As in `LogisticRegression`.
    standardize : bool
        Whether `|w|` is measured on standardised numbers. `coef_` is in raw units either way.
    n_init : int
        The most starts for the sigmoid loss, which has local minima.
    tol : float or "auto"
        For hinge, the duality gap as a share of the objective: "auto" is 1e-8, or 1e-5 past 500
        terms. Otherwise, what a last step may gain, a row.
    max_iter : int
        The most passes over the rows that one search may make.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        One row for two classes, and otherwise one for each against the rest.
    objective_ : float
        Summed over those rows. `history_` has it after each of the `n_iter_` steps.
    duality_gap_ : float
        For hinge: the objective is proven to be within this share of its minimum.
    training_error_, margin_ : float
        The share of training rows that are wrong, and the least signed distance of one.

    Examples
    --------
    >>> model = LinearClassifier(C=1e6).fit([[0], [1], [5], [9]], ["a", "a", "b", "b"])
    >>> round(model.margin_, 6), model.signed_distance([[4]]).round(6)
    (2.0, array([1.]))
    """

    objective_: float

    def __init__(
        self,
        loss: Literal["hinge", "squared", "sigmoid"] = "hinge",
        C: float = 1.0,
        formula: str | None = None,
        *,
        standardize: bool = True,
        fit_intercept: bool = True,
        missing: Missing = "indicator",
        categorical: ColumnChoice = None,
        n_init: int = 9,
        tol: float | Literal["auto"] = "auto",
        max_iter: int = 1000,
    ) -> None:
        self.loss = loss
        self.C = C
        self.formula = formula
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.categorical = categorical
        self.n_init = n_init
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: TableLike, y: ColumnLike = None, sample_weight: ColumnLike = None) -> Self:
        """`y` and `sample_weight` are arrays or names of columns. A weight counts repeats."""
        self._check_parameters()
        with one_blas_thread:
            roles = {"y": y, "sample_weight": sample_weight}
            training, terms = self._read(X, roles, "labels", scale_weights=False)
            require_classes(training.schema)
            terms = terms.ready_for_gaps(training)
            designs = training.blocks.derive(terms.design).cached()
            planes = Planes.of(designs, terms, training.weight, bool(self.standardize))
            if not planes.rates.any():
                raise DataError("Every column is zero, so there is no plane. Fit an intercept.")
            found = self._solve(planes)
            steps = max(len(plane.history) for plane in found)
            history = np.sum(
                [p.history + p.history[-1:] * (steps - len(p.history)) for p in found], 0
            )
            gap = {"duality_gap_": max(p.gap for p in found)} if self.loss == "hinge" else {}
            self._conclude(
                training,
                planes,
                np.array([plane.coef for plane in found]),
                _notes(found),
                history_=history,
                objective_=float(history[-1]),
                n_iter_=max(steps - 1, 1),
                converged_=all(plane.converged for plane in found),
                **gap,
            )
        return self

    def _check_parameters(self) -> None:
        require_choice("loss", self.loss, ("hinge", "squared", "sigmoid"))
        require_stopping_rule(0 if self.tol == "auto" else self.tol, self.max_iter)
        if isinstance(self.C, str) or self.C is None or not 0 < self.C < np.inf:
            raise ValueError(f"C must be a finite number above zero, not {self.C!r}.")
        require_count("n_init", self.n_init)

    def _solve(self, planes: Planes) -> list[Plane]:
        tol = None if self.tol == "auto" else float(self.tol)
        minimiser, decrement = Minimiser(planes, float(self.C)), _DECREMENT if tol is None else tol
        if self.loss == "squared":
            return fit_squared(planes, decrement, self.max_iter)

        def fit(output: int) -> Plane:
            own = planes.positive_class(output)
            if self.loss == "hinge":
                return fit_hinge(minimiser, own, tol, self.max_iter)
            return fit_sigmoid(minimiser, own, self.n_init, decrement, self.max_iter)

        # Threads that have no blocks to share take a class each.
        designs, width = planes.designs, len(minimiser.columns)
        if designs.n_blocks == 1 and width <= NARROW and designs.n_rows * width > _FEW_CELLS:
            return results_of(fit, planes.outputs)
        return list(map(fit, range(planes.outputs)))

    def _title(self) -> str:
        return f"Linear classifier ({self.loss} loss)"

    def _facts(self) -> dict[str, float]:
        gap = {"duality_gap": self.duality_gap_} if hasattr(self, "duality_gap_") else {}
        return super()._facts() | {"objective": self.objective_} | gap


def _notes(found: list[Plane]) -> Iterator[Note]:
    if not all(plane.converged for plane in found):
        gap = max(plane.gap for plane in found)
        left = f", and may be {100 * gap:.2g}% above its least objective" if gap == gap else ""
        yield Note(
            f"The fit did not converge{left}. Raise max_iter or tol, or lower C.",
            ConvergenceWarning,
        )
