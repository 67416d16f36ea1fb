"""Naive Bayes over numbers, categories and counts."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.pieces import piecewise
from likelier.engine.pool import one_blas_thread
from likelier.errors import DataError, listing
from likelier.estimator.estimator import require_target, require_two_classes
from likelier.estimator.summary import Summary
from likelier.generative import bayes_rule
from likelier.generative.gaussian_classes import classes_of
from likelier.groups import columns, products
from likelier.groups.argument_types import ColumnKinds, MissingCells, Priors
from likelier.groups.covariances import STRUCTURES
from likelier.groups.family_part import FamilyPart
from likelier.groups.parts import NormalPart, Product, select
from likelier.groups.redundancy import ColumnBasis
from likelier.groups.shrinkage import estimate_classes, from_observed
from likelier.inputs import ColumnChoice, ColumnLike, TableLike


class NaiveBayes(bayes_rule.GenerativeClassifier):
    """Bayes' rule, with columns that are independent within each class.

    A missing cell or an unseen level carries no evidence.

    Parameters
    ----------
    distributions : str or dict, optional
        "gaussian", "categorical", "poisson", "bernoulli", "multinomial", "exponential" or "gamma":
        one for all the numeric columns, or a dict by column. By default numbers are Gaussian,
        categories categorical, and a sparse matrix multinomial.
    priors : array or dict, optional
        Each class's probability. The default is its share of the rows.
    smoothing : float
        The strength of a conjugate prior: that many rows of each level, word or flag value, and
        for a rate that many rows at the table's mean. Gaussian columns are maximum likelihood.
    missing : {"integrate", "drop", "error"}
    categorical : list of str or int, optional
        Numeric columns that hold codes.

    Attributes
    ----------
    class_prior_, class_count_ : ndarray
    means_, var_ : ndarray
        Classes × Gaussian columns. `theta_` is scikit-learn's name for `means_`.
    level_probs_ : dict
        Classes × sorted levels, for each categorical column.

    Examples
    --------
    >>> table = {"sky": ["sun", "sun", "fog", "fog"], "wind": [3, 5, 20, 30], "sail": [*"yynn"]}
    >>> NaiveBayes().fit(table, "sail").predict_proba({"sky": ["sun"], "wind": [None]})
    array([[0.25, 0.75]])
    """

    def __init__(
        self,
        distributions: ColumnKinds = None,
        priors: Priors = None,
        smoothing: float = 1.0,
        *,
        missing: MissingCells = "integrate",
        categorical: ColumnChoice = None,
    ) -> None:
        self.distributions = distributions
        self.priors = priors
        self.smoothing = smoothing
        self.missing = missing
        self.categorical = categorical

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: TableLike, y: ColumnLike = None, sample_weight: ColumnLike = None) -> Self:
        """`y` and `sample_weight` are arrays or names of columns. A weight counts repeats."""
        if not (isinstance(self.smoothing, Real) and 0 <= float(self.smoothing) < np.inf):
            raise ValueError(f"smoothing must be a number, zero or more, not {self.smoothing!r}.")
        require_target(y, self)
        roles = {"y": y, "sample_weight": sample_weight}
        with one_blas_thread:
            training, gaussian, others, _ = columns.read_columns(self, X, roles, "labels")
            schema, weight = training.schema, training.class_weights
            assert weight is not None
            require_two_classes(schema)
            columns.require_room(schema, 0, len(weight), 0)
            priors = self._class_priors(training)
            basis = ColumnBasis.varying(training.spread, gaussian)
            kept = basis.kept

            def summarize(block: Block) -> tuple[Any, ...]:
                columns.check_values(others, schema, block)
                members = classes_of(block, len(weight))
                spread = members.spread(select(block.numbers, kept)) if len(kept) else None
                return spread, *(part.summarize(block, members) for part in others)

            copied = 1 if schema.sparse or len(kept) == len(schema.numeric) else len(schema.numeric)
            seen, *sums = training.blocks.reduce(lambda b: piecewise(summarize, copied, b))
        parts = [self._solved(part, total, schema.numeric) for part, total in zip(others, sums)]
        notes = columns.reading_notes(training, basis)
        intensity, cells = np.zeros(len(weight)), np.empty((len(weight), 0))
        if seen is not None:
            sd, cells = training.spread.sd[kept], seen.weight
            moments = from_observed(seen, weight, training.spread.mean[kept], sd)
            found = estimate_classes(moments, STRUCTURES["VVI"], "auto", sd)
            parts = [NormalPart(kept, found.gaussians, "VVI", sd), *parts]
            intensity = found.intensity
            notes += bayes_rule.unobserved_notes(schema, kept, cells)
            if found.singular:
                why = bayes_rule.singular_reasons(schema, kept, weight, moments.scatter, found)
                notes.append(bayes_rule.shrinkage_note(why))
        self._adopt(training, Product(priors, tuple(parts)), basis, intensity, cells)
        self._remember(training, notes)
        return self

    def _solved(self, part: FamilyPart, summary: Any, names: tuple[str, ...]) -> FamilyPart:
        found = part.solve(summary, float(self.smoothing))
        if found is None:
            raise DataError(
                f"One of the {part.name} columns {listing(names[j] for j in part.columns)} has no "
                "spread within a class. Drop it if it is constant, or give smoothing above zero."
            )
        return found

    @property
    def theta_(self) -> Array:
        return self.means_

    @property
    def var_(self) -> Array:
        return products.gaussians_of(self._product, self.basis_).variances.copy()

    @property
    def level_probs_(self) -> dict[str, Array]:
        return products.level_probs(self._product, self.schema_)

    def summary(self) -> Summary:
        """Each number's mean and each level's probability, by class."""
        return self._summary("Naive Bayes classifier", {"smoothing": self.smoothing})
