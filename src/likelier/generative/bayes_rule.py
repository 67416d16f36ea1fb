"""What the classifiers that work by Bayes' rule share: likelihood × prior, over the evidence."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from likelier.arrays import Array, Index
from likelier.data.block import Block
from likelier.data.cells import level_text
from likelier.data.moments import diagonals
from likelier.data.names import Matcher
from likelier.data.pieces import by_pieces
from likelier.data.schema import Schema
from likelier.data.training import Note, Training
from likelier.distributions.categorical import Categorical
from likelier.errors import DataWarning, counted, listing
from likelier.estimator.chunk_predictor import PredictiveSteps
from likelier.estimator.estimator import Classifier, require_finite
from likelier.estimator.summary import Grid, Summary
from likelier.generative.t_predictive import TPredictive
from likelier.groups import columns, products
from likelier.groups.argument_types import Priors
from likelier.groups.parts import NormalPart, Product, posterior
from likelier.groups.redundancy import ColumnBasis
from likelier.groups.shrinkage import ClassEstimate
from likelier.inputs import Seed, TableLike
from likelier.kernels.responsibilities import largest

if TYPE_CHECKING:
    from pandas import DataFrame


class GenerativeClassifier(Classifier):
    priors: Priors
    product_: Product
    basis_: ColumnBasis
    class_count_: Array
    shrinkage_: Array
    _cells_seen: Array

    def _class_priors(self, training: Training) -> Array:
        given, classes = self.priors, training.schema.classes or ()
        assert training.class_weights is not None
        if given is None:
            return training.class_weights / training.class_weights.sum()
        if hasattr(given, "items"):
            by_class = dict(given.items())
            places = list(map(Matcher(by_class).find, classes))
            shares = list(by_class.values())
            matches = None not in places and len(shares) == len(classes)
            given = [shares[at] for at in places if at is not None] if matches else []
        priors = np.asarray(given, dtype=float)
        if (
            priors.shape != (len(classes),)
            or not (priors > 0).all()
            or abs(priors.sum() - 1) > 1e-6
        ):
            raise ValueError(
                f"priors must give each of the classes {listing(classes)} a share above zero, and "
                f"sum to 1, but it is {self.priors!r}."
            )
        return priors / priors.sum()

    def _adopt(
        self,
        training: Training,
        product: Product,
        basis: ColumnBasis,
        intensity: Array,
        seen: Array,
    ) -> None:
        assert training.class_weights is not None
        self._forget_fit()
        self.product_, self.basis_ = product, basis
        self.class_count_ = training.class_weights / training.weight_scale
        self.class_prior_, self.shrinkage_, self._cells_seen = product.weights, intensity, seen

    @property
    def _product(self) -> Product:
        self._require_fit()
        return self.product_

    @property
    def means_(self) -> Array:
        """Classes × Gaussian columns."""
        return products.gaussians_of(self._product, self.basis_).means

    @property
    def _scores_reveal_gaps(self) -> bool:
        return len(self.basis_.kept) == len(self.schema_.numeric)

    def _class_scores(self, block: Block) -> Array:
        return require_finite(self._log_joint(block), block, best_only=True)

    def _log_joint(self, block: Block) -> Array:
        """Classes × rows, less any term that is the same for every class."""
        columns.check_values(self.product_.parts, self.schema_, block)
        return self.product_.log_joint(block)

    def _in_pieces(self, function: Callable[[Block], Array], X: TableLike) -> Array:
        width = len(self._product.weights)
        return self._apply(partial(by_pieces, function, width), X)

    def _winners(self, block: Block) -> Index:
        width = len(self.product_.weights)
        return by_pieces(lambda piece: largest(self._class_scores(piece)), width, block)

    def decision_function(self, X: TableLike) -> Array:
        """The log-odds of the second class; with more classes, a score each, of which the
        differences are log-odds."""
        if len(self._product.weights) != 2:
            return self._in_pieces(
                lambda block: require_finite(self._discriminants(block), block, best_only=True).T, X
            )
        return self._in_pieces(lambda block: np.diff(self._class_scores(block), axis=0)[0], X)

    def _discriminants(self, block: Block) -> Array:
        return self._log_joint(block)

    def predict_proba(self, X: TableLike) -> Array:
        """Rows × `classes_`, at the point estimate. A missing cell carries no evidence."""
        return self._apply(self._probabilities, X)

    def _probabilities(self, block: Block) -> Array:
        def of_piece(piece: Block) -> Array:
            posterior(scores := self._log_joint(piece), piece)
            return scores.T

        return by_pieces(of_piece, len(self.product_.weights), block)

    def _log_probs(self, block: Block) -> Array:
        width = len(self.product_.weights)
        return by_pieces(lambda piece: _normalised(self._log_joint(piece), piece), width, block)

    def predict_log_proba(self, X: TableLike) -> Array:
        """Finite however far into a tail a row lies."""
        return self._apply(self._log_probs, X)

    def predict_dist(self, X: TableLike, plug_in: bool = False) -> Categorical:
        """Class probabilities that allow for the uncertainty of the Gaussians, in `probs`.

        Each becomes a Student-t, which matters where a class has few rows for its columns.
        """
        return self._distribution(X, plug_in)

    def _predictive(self, plug_in: bool) -> PredictiveSteps[Categorical]:
        def distribution(log_probs: Array) -> Categorical:
            return Categorical(classes=self.classes_, log_probs=log_probs)

        normal = self._product.find(NormalPart)
        if plug_in or normal is None:
            return PredictiveSteps(self._log_probs, distribution)
        predictive = TPredictive.of(normal, self._cells_seen, self.shrinkage_ > 0)
        others = Product(self.product_.weights, self.product_.parts[1:])

        def log_probs(block: Block) -> Array:
            columns.check_values(others.parts, self.schema_, block)
            predictive.add_log_density(block, scores := others.log_joint(block))
            return _normalised(scores, block)

        width = max(len(others.weights), 4 * len(normal.columns))
        return PredictiveSteps(partial(by_pieces, log_probs, width), distribution)

    def sample(self, n: int = 1, random_state: Seed = None) -> tuple["DataFrame | Array", Array]:
        """`n` new rows and their classes. The rows are a frame, if the columns have names."""
        rows, groups = products.draw_rows(self._product, self.basis_, self.schema_, n, random_state)
        return rows, self.classes_[groups]

    def _summary(self, title: str, facts: dict[str, Any], *more: Grid) -> Summary:
        names, values = products.profile(self._product, self.basis_, self.schema_)
        classes = [level_text(level) for level in self.schema_.classes or ()]
        means = Grid({"term": names} | dict(zip(classes, values)), caption="means by class")
        sizes = {"class": classes, "weight": self.class_count_, "prior": self.class_prior_}
        sizes |= {"shrinkage": self.shrinkage_} if self.shrinkage_.any() else {}
        grids = [means, Grid(sizes, caption="classes"), *more]
        title = f"{title} of {self.schema_.title('y')}"
        return Summary(title, {"rows": self.n_rows_} | facts, grids, self.notes_)


def _normalised(scores: Array, block: Block) -> Array:
    """Rows × classes of log-probabilities."""
    with np.errstate(invalid="ignore"):
        scores -= scores.max(axis=0)
    scores -= posterior(scores.copy(), block)
    return scores.T


def singular_reasons(
    schema: Schema, kept: Index, weight: Array, scatter: Array, estimate: ClassEstimate
) -> str:
    """Why some covariances cannot be estimated. `scatter` is groups × kept columns, or pooled."""
    classes, flat = schema.classes or (), diagonals(scatter) <= 0
    if flat.all(axis=0).any() or len(flat) < len(weight):
        names = [schema.numeric[j] for j in kept[flat.all(axis=0)]]
        if names and weight.max() > 1:
            return f"column {listing(names)} is constant within every class"
    singular = estimate.singular.own if estimate.singular else estimate.gaussians.degenerate()
    if len(estimate.gaussians.covariances) < len(weight) or len(flat) < len(weight):
        return f"{counted(weight.sum(), 'row')} do not span {counted(len(kept), 'column')}"
    reasons = []
    for k in np.flatnonzero(singular.any(axis=1)):
        names, why = [schema.numeric[j] for j in kept[flat[k]]], "has collinear columns"
        if weight[k] <= 1:
            why = "has one row"
        elif names:
            why = f"is constant in column {listing(names, 3)}"
        elif weight[k] <= 2 * len(kept):
            why = f"has only {counted(weight[k], 'row')} for {counted(len(kept), 'column')}"
        reasons.append(f"class {classes[k]!r} {why}")
    more = f"; and {len(reasons) - 5:,} more classes likewise" if len(reasons) > 5 else ""
    return "; ".join(reasons[:5]) + more


def shrinkage_note(reasons: str) -> Note:
    return Note(
        f"Some variances cannot be estimated: {reasons}. They were shrunk towards the columns' "
        "pooled spread; see `shrinkage_`.",
        DataWarning,
    )


def unobserved_notes(schema: Schema, kept: Index, seen: Array) -> list[Note]:
    classes = schema.classes or ()
    cases = [f"{schema.numeric[kept[j]]} in class {classes[k]}" for k, j in np.argwhere(seen == 0)]
    text = f"No value was observed for {listing(cases)}, so the whole table's stand in there."
    return [Note(text, DataWarning)] if cases else []
