"""Linear and quadratic discriminant analysis, and every covariance structure between them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.column_stats import CheckLevel
from likelier.data.moments import GroupMoments, diagonals
from likelier.data.names import Matcher
from likelier.data.opening import open_table
from likelier.data.training import Note, Training, check_scales, read_more
from likelier.engine.pool import one_blas_thread
from likelier.errors import DataError, listing
from likelier.estimator.boundary import signed_distance
from likelier.estimator.estimator import require_target, require_two_classes
from likelier.estimator.parameters import require_stopping_rule
from likelier.estimator.summary import Grid, Summary
from likelier.generative import bayes_rule
from likelier.generative import gaussian_classes as solver
from likelier.groups import columns, em, products
from likelier.groups.argument_types import CovarianceType, MissingCells, Priors, Shrinkage
from likelier.groups.covariances import Structure, distinct, name_chosen, structures_named
from likelier.groups.gaussians import Gaussians
from likelier.groups.parts import NormalPart, Product, select
from likelier.groups.products import frame_of
from likelier.groups.redundancy import ColumnBasis
from likelier.inputs import ColumnChoice, ColumnLike, TableLike

if TYPE_CHECKING:
    from pandas import DataFrame


class GaussianClassifier(bayes_rule.GenerativeClassifier):
    """Bayes' rule, with a normal distribution for each class. Missing cells are integrated out.

    Parameters
    ----------
    covariance_type : str or list of str
        "full" (a matrix a class), "tied" (one for all), "diag", "spherical", "tied-diag",
        "tied-spherical", or one of mclust's fourteen codes. BIC chooses among a list, or for
        "auto" among them all. Estimates are maximum likelihood, with divisor n.
    priors : array or dict, optional
        Each class's probability. The default is its share of the rows.
    shrinkage : "auto", float or None
        "auto" acts only on a covariance that is singular or nearly so, and warns. A number from 0
        to 1 moves every covariance that far towards the pooled variances. `None` never shrinks.
    missing : {"integrate", "drop", "error"}
    tol, max_iter
        Of EM, which runs only where cells are missing. See `GaussianMixture`.

    Attributes
    ----------
    class_prior_, class_count_, means_ : ndarray
    covariances_ : ndarray
        Shaped as in `GaussianMixture`. `full_covariances_` is always classes × d × d.
    coef_, intercept_ : ndarray
        Where the covariance is shared, so that the boundaries are planes.
    shrinkage_ : ndarray
        For each class: the share of its covariance that came from shrinkage.

    Examples
    --------
    >>> table = {"x": [0, 1, 2, 4, 5, 6], "kind": list("aaabbb")}
    >>> model = GaussianClassifier("tied").fit(table, "kind")
    >>> model.coef_, model.intercept_
    (array([[6.]]), array([-18.]))
    >>> model.predict_dist({"x": [4]}).probs.round(2)
    array([[0.11, 0.89]])
    """

    _fitted_type: str | Sequence[str]

    def __init__(
        self,
        covariance_type: CovarianceType = "full",
        priors: Priors = None,
        shrinkage: Shrinkage = "auto",
        *,
        missing: MissingCells = "integrate",
        categorical: ColumnChoice = None,
        tol: float = em.DEFAULT_TOL,
        max_iter: int = 1000,
    ) -> None:
        self.covariance_type = covariance_type
        self.priors = priors
        self.shrinkage = shrinkage
        self.missing = missing
        self.categorical = categorical
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: TableLike, y: ColumnLike = None, sample_weight: ColumnLike = None) -> Self:
        """`y` and `sample_weight` are arrays or names of columns. A weight counts repeats."""
        require_target(y, self)
        with one_blas_thread:
            X, roles = open_table(X), {"y": y, "sample_weight": sample_weight}
            # Complete rows need one pass, since the classes' moments give the columns' spread.
            training = self._read(X, roles, CheckLevel.TRUST)
            require_two_classes(training.schema)
            with np.errstate(all="ignore"):
                moments = self._moments(training)
            if moments and np.isfinite(moments.scatter).all():
                check_scales(spread := moments.overall(), training.schema.numeric)
                return self._solve(replace(training, spread=spread), moments)
            training = self._read(X, roles, CheckLevel.MEASURE)
            return self._solve(training, self._moments(training))

    def partial_fit(
        self,
        X: TableLike,
        y: ColumnLike = None,
        classes: ArrayLike | None = None,
        sample_weight: ColumnLike = None,
    ) -> Self:
        """Add complete rows. The result is that of one fit on all the rows so far.

        A class joins `classes_` with its first row, so `classes` is not needed.
        """
        fitted = self.__sklearn_is_fitted__()
        y = self.schema_.roles["y"] if fitted and y is None else y
        require_target(y, self)
        roles = {"y": y, "sample_weight": sample_weight}
        with one_blas_thread:
            if fitted:
                training = read_more(
                    self.schema_, [self.class_count_], X, roles, type(self).__name__
                )
            else:
                training = self._read(X, roles, CheckLevel.MEASURE)
            if training.spread.absent.any() or (fitted and self._spread.absent.any()):
                raise DataError(
                    "partial_fit needs complete rows, since EM for missing cells (NaN) needs all "
                    "the rows at once. Use fit, or missing='drop'."
                )
            moments = self._moments(training)
            assert moments is not None
            if fitted:
                training, moments = self._with_earlier(training, moments)
            return self._solve(training, moments)

    def _read(self, X: TableLike, roles: dict[str, ColumnLike], look: CheckLevel) -> Training:
        """Weights stay as given until `_solve`, since a later batch can change their scale."""
        return columns.read_numbers(
            self, X, roles, "labels", "NaiveBayes", look=look, scale_weights=False
        ).training

    def _with_earlier(
        self, batch: Training, moments: GroupMoments
    ) -> tuple[Training, GroupMoments]:
        earlier, places = self._moments_so_far, Matcher(batch.schema.classes or ())
        if earlier is None or self._fitted_type != self.covariance_type:
            raise ValueError("covariance_type has changed since the last batch. Use fit.")
        at: Any = [places.find(level) for level in self.schema_.classes or ()]
        weight, mean, scatter = map(np.zeros_like, (moments.weight, moments.mean, moments.scatter))
        weight[at], mean[at] = earlier.weight, earlier.mean
        scatter[at if len(scatter) == len(weight) else 0] = earlier.scatter
        whole = GroupMoments(weight, mean, scatter).merge(moments)
        rows, spread = self.n_rows_ + batch.n_rows, self._spread.merge(batch.spread)
        # A model with no record of its squared weights treated each weight as a count.
        squares = self._squared_weight + batch.squared_weight
        batch = replace(batch, n_rows=rows, spread=spread, squared_weight=squares)
        return replace(batch, weight=whole.weight.sum()), whole

    def _moments(self, training: Training) -> GroupMoments | None:
        """Of the complete rows."""
        shrinkage, structures = self.shrinkage, structures_named(self.covariance_type)
        share = isinstance(shrinkage, Real) and 0 <= float(shrinkage) <= 1
        if not (share or shrinkage in ("auto", None)):
            raise ValueError(f"shrinkage must be 'auto', None or from 0 to 1, not {shrinkage!r}.")
        require_stopping_rule(self.tol, self.max_iter)
        schema, holes = training.schema, training.spread.absent.any()
        count = len(schema.classes or ())
        matrices = columns.matrix_count(structures, count)
        matrices = count if matrices and holes else matrices
        columns.require_room(schema, len(schema.numeric), count, matrices)
        if holes and not matrices:
            return None
        blocks = training.blocks.derive(solver.complete_rows) if holes else training.blocks
        return solver.class_moments(blocks, count, structures)

    def _solve(self, given: Training, given_moments: GroupMoments | None) -> Self:
        training = given.at_effective_size()
        moments = given_moments and given_moments.times(training.weight_scale)
        schema, spread, weight = training.schema, training.spread, training.class_weights
        assert weight is not None
        priors, structures = self._class_priors(training), structures_named(self.covariance_type)
        basis = ColumnBasis.varying(spread, np.arange(len(schema.numeric)))
        basis = solver.without_combinations(basis, moments)
        kept, sd = basis.kept, spread.sd[basis.kept]
        if not len(kept):
            raise DataError(
                f"Every column is constant or empty ({listing(schema.numeric)}), over "
                f"{training.n_rows:,} sample(s), so nothing tells the classes apart."
            )
        structures = distinct(structures, len(kept))
        notes = columns.reading_notes(training, basis)
        if spread.absent.any():
            seen = training.blocks.reduce(
                lambda b: solver.classes_of(b, len(weight)).spread(select(b.numbers, kept))
            )
            cells, scatter = seen.weight, seen.scatter + (seen.weight == 0)
            stop = em.Stopping.for_table(training.n_rows, self.max_iter, self.tol)
            fits = [
                solver.fit_incomplete(training, seen, kept, each, self.shrinkage, stop)
                for each in structures
            ]
            notes += bayes_rule.unobserved_notes(schema, kept, cells)
        else:
            assert moments is not None
            cells = weight[:, None].repeat(len(kept), 1)
            scatter = diagonals(moments.scatter)[:, kept]
            fits = [solver.fit_complete(moments, kept, sd, s, self.shrinkage) for s in structures]

        selection = _compared(structures, fits, float(weight @ np.log(priors)), weight)
        shrunk = [fit.estimate.singular is not None for fit in fits]
        best = min(range(len(fits)), key=lambda at: (shrunk[at], selection["bic"][at]))
        estimate, run, code = fits[best].estimate, fits[best].run, structures[best].code
        if estimate.singular or selection["bic"][best] == np.inf:
            why = bayes_rule.singular_reasons(schema, kept, weight, scatter, estimate)
            if selection["bic"][best] == np.inf:
                remedy = (
                    "covariance_type='tied'" if self.shrinkage == "auto" else "shrinkage='auto'"
                )
                raise DataError(
                    columns.unit_advice(structures, sd)
                    or f"Some variances cannot be estimated: {why}. Use {remedy}."
                )
            notes.append(bayes_rule.shrinkage_note(why))
        converged = run is None or run.status.settled
        if run and not converged and self.tol:
            notes.append(Note(run.ending, ConvergenceWarning))

        product = Product(priors, (NormalPart(kept, estimate.gaussians, code, sd),))
        self._adopt(training, product, basis, estimate.intensity, cells)
        self._moments_so_far, self._spread = given_moments, given.spread
        self._squared_weight, self._fitted_type = given.squared_weight, self.covariance_type
        self.covariance_type_ = name_chosen(self.covariance_type, code)
        self._selection, self.converged_ = selection, converged
        self.n_iter_ = len(run.objectives) - 1 if run else 1
        self.log_likelihood_, self.n_parameters_, self.bic_ = (
            selection[name][best] for name in ("log_likelihood", "n_parameters", "bic")
        )
        self._remember(training, notes)
        return self

    @property
    def selection_(self) -> "DataFrame":
        """The structures that were tried, as a pandas frame."""
        self._require_fit()
        return frame_of(self._selection)

    @property
    def covariances_(self) -> Array:
        gaussians = products.gaussians_of(self._product, self.basis_)
        return products.shaped_covariances(gaussians, self.covariance_type_)

    @property
    def full_covariances_(self) -> Array:
        return products.gaussians_of(self._product, self.basis_).matrices

    def _planes(self) -> tuple[Array, Array]:
        normal = self._product.normal
        if not normal.structure.shared:
            raise AttributeError(
                f"With covariance_type={self.covariance_type_!r} the boundaries are curved. They "
                "are planes for 'tied', 'tied-diag' and 'tied-spherical'."
            )
        planes = normal.gaussians.planes.copy()
        planes[:, 0] += np.log(self.class_prior_) - planes[:, 1:] @ normal.gaussians.centre
        planes = np.diff(planes, axis=0) if len(planes) == 2 else planes
        coef = np.zeros((len(planes), len(self.schema_.numeric)))
        coef[:, normal.columns] = planes[:, 1:]
        return planes[:, 0], coef

    @property
    def intercept_(self) -> Array:
        return self._planes()[0]

    @property
    def coef_(self) -> Array:
        return self._planes()[1]

    @property
    def term_names_(self) -> list[str]:
        return list(self._schema.numeric)

    def signed_distance(self, X: TableLike) -> Array:
        """Each row's distance to the boundary, where that is a plane, shaped as its scores are."""
        coef = self.coef_
        return signed_distance(self.decision_function(X), coef)

    def _log_joint(self, block: Block) -> Array:
        normal = self.product_.normal
        if normal.structure.shared and block.complete and normal.gaussians.is_compact:
            return self._discriminants(block)
        return self.product_.log_joint(block)

    def _discriminants(self, block: Block) -> Array:
        """Under a shared covariance, less the term that is the same for every class."""
        normal = self.product_.normal
        X, gaussians = select(block.numbers, normal.columns), normal.gaussians
        if normal.structure.shared and block.complete:
            gaussians.add_planes(X, scores := self.product_.log_priors(len(block)))
            return scores
        common = np.zeros((1, len(block)))
        if normal.structure.shared:
            Gaussians(gaussians.centre[None], gaussians.covariances).add_log_density(
                X, False, common
            )
        return self.product_.log_joint(block) - common

    def summary(self) -> Summary:
        """Each class's means and prior, and any structures that were compared."""
        self._require_fit()
        facts = {"covariance": self.covariance_type_, "log_likelihood": self.log_likelihood_}
        tried = [Grid(self._selection, caption="selection")] * (len(self._selection["bic"]) > 1)
        return self._summary("Gaussian classifier", facts | {"BIC": self.bic_}, *tried)


def _compared(
    structures: list[Structure], fits: list[solver.ClassFit], of_classes: float, weight: Array
) -> dict[str, list[Any]]:
    """Likelihoods are of the rows and their classes together."""
    shape = fits[0].estimate.gaussians.means.shape
    counts = [each.n_parameters(*shape) + len(weight) - 1 for each in structures]
    totals = [
        -np.inf if fit.estimate.gaussians.degenerate().any() else fit.log_likelihood + of_classes
        for fit in fits
    ]
    return {
        "covariance_type": [each.code for each in structures],
        "log_likelihood": totals,
        "n_parameters": counts,
        "bic": [count * math.log(weight.sum()) - 2 * total for count, total in zip(counts, totals)],
        "shrunk": [bool(fit.estimate.intensity.any()) for fit in fits],
    }
