"""Mixtures of normal distributions."""

from collections.abc import Sized
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.training import Note
from likelier.errors import DataWarning
from likelier.groups import columns, em
from likelier.groups.argument_types import Counts, CovarianceType, Criterion, MissingCells, Starts
from likelier.groups.gaussians import Gaussians
from likelier.groups.memberships import HardAssignment
from likelier.groups.parts import NormalPart, Product, select
from likelier.groups.redundancy import ColumnBasis
from likelier.inputs import ColumnChoice, ColumnLike, Seed, TableLike
from likelier.mixtures.mixing import ProductMixing
from likelier.mixtures.partitions import View, centred, standardized, whitened
from likelier.mixtures.pilot import PilotSample
from likelier.mixtures.product_mixture import ProductMixture
from likelier.mixtures.selection import Candidate, Selection


class GaussianMixture(ProductMixture):
    """Clusters, or a density, as a mixture of normals. Missing cells are integrated out.

    Estimates are maximum likelihood, with no floor under any variance. Only if every start
    collapses does a weak prior hold the covariances, with a warning. Components come out sorted by
    their means, or in the order of `means_init`.

    Parameters
    ----------
    n_components : int, range or "auto"
        "auto" tries 1 to 9, and then more until three in a row are no better, up to 64.
    covariance_type : str or list of str
        As in `GaussianClassifier`.
    criterion : {"bic", "icl"}
        What chooses among counts and structures.
    means_init, weights_init, precisions_init : array, optional
        One start in place of the search, shaped as in scikit-learn. Weights default to equal, and
        covariances to that of the rows about the groups that the means make.
    n_init : int or "auto"
        The starts to race. "auto" is up to 48, and fewer if the first few agree, if the table is
        large, or if there are many candidates.
    tol : float
        EM ends once its estimated distance from the peak is this small, in the components' own
        standard deviations. Where the peak is flat, it ends once ten steps gain next to nothing,
        and `notes_` says so. Zero runs exactly `max_iter` plain steps, and if those are under
        100, from one start with no race before them.
    max_iter : int
    missing : {"integrate", "drop", "error"}
    random_state : int, Generator or None

    Attributes
    ----------
    weights_, means_ : ndarray
    covariances_ : ndarray
        As in scikit-learn for "full", "tied", "diag" and "spherical", and otherwise as
        `full_covariances_`, which is always components × d × d.
    n_components_, covariance_type_, n_parameters_
    log_likelihood_, bic_ : float
        Over all the training rows.
    selection_, history_ : pandas.DataFrame
    labels_ : ndarray
        Each training row's component, if the table was in memory. A model file does not hold it.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal([5, 5, 15], 1, (100, 3)).reshape(-1, 1)
    >>> model = GaussianMixture().fit(x)
    >>> model.n_components_, model.weights_.round(2), model.means_.round(1).ravel()
    (2, array([0.67, 0.33]), array([ 5., 15.]))
    """

    _title = "Gaussian mixture"
    _remedy = "AutoMixture allows for zeros, ties and columns of a few values."

    def __init__(
        self,
        n_components: Counts = "auto",
        covariance_type: CovarianceType = "full",
        criterion: Criterion = "bic",
        means_init: ArrayLike | None = None,
        *,
        weights_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        n_init: Starts = "auto",
        tol: float = em.DEFAULT_TOL,
        max_iter: int = 1000,
        missing: MissingCells = "integrate",
        categorical: ColumnChoice = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.criterion = criterion
        self.means_init = means_init
        self.weights_init = weights_init
        self.precisions_init = precisions_init
        self.n_init = n_init
        self.tol = tol
        self.max_iter = max_iter
        self.missing = missing
        self.categorical = categorical
        self.random_state = random_state

    def _read(self, X: TableLike, roles: dict[str, ColumnLike]) -> columns.ColumnChoices:
        return columns.read_numbers(self, X, roles, "none", "Mixture")

    def _counts(self, least: int = 1) -> list[int]:
        counts = super()._counts(least)
        if self.means_init is None:
            if self.weights_init is not None or self.precisions_init is not None:
                raise ValueError("weights_init and precisions_init need means_init as well.")
            return counts
        k = len(cast(Sized, self.means_init))
        if k < least or not (self.n_components == "auto" or k in counts):
            raise ValueError(
                f"means_init has {k:,} rows, but there must be one for each component."
            )
        return [k]

    def _from_given_start(
        self, selection: Selection, models: list[ProductMixing], basis: ColumnBasis
    ) -> tuple[Candidate | None, list[Note]]:
        if self.means_init is None:
            return None, []
        means = np.array(self.means_init, dtype=float)
        means = means[:, None] if means.ndim == 1 else means
        if means.shape[1:] != basis.centre.shape or not np.isfinite(means).all():
            raise ValueError(f"means_init must have {len(basis.centre):,} finite numbers a row.")
        k, search = len(means), selection.search
        weights = (
            np.ones(k) / k if self.weights_init is None else np.array(self.weights_init, float)
        )
        if weights.shape != (k,) or not (weights > 0).all() or abs(weights.sum() - 1) > 1e-6:
            raise ValueError(f"weights_init must be {k:,} shares above zero that sum to 1.")
        starts = []
        for model in models:
            normal = model.blank.normal
            if self.precisions_init is None:
                size = max(4096, model.rows_needed(k))
                sample = PilotSample.draw(
                    search.rows, search.n_rows, search.weight, size, search.seed
                )
                covariances = _within_groups(normal, means[:, basis.kept], sample.block)
            else:
                covariances = self._given_covariances(normal, means.shape)
            found = normal.nearest(Gaussians(means[:, basis.kept], covariances), weights)
            starts.append(found and Product(weights, (found,)))
        if chosen := selection.from_starts(models, starts, k):
            return chosen, []
        return None, [
            Note("A component collapsed from means_init, so other starts were tried.", DataWarning)
        ]

    def _given_covariances(self, normal: NormalPart, shape: tuple[int, ...]) -> Array:
        (k, d), given, kept = shape, np.array(self.precisions_init, float), normal.columns
        shapes = {"tied": (d, d), "diag": (k, d), "spherical": (k,)}
        wanted = shapes.get(str(self.covariance_type), (k, d, d))
        if given.shape != wanted:
            raise ValueError(f"precisions_init must have the shape {wanted}, not {given.shape}.")
        if self.covariance_type in ("diag", "spherical"):
            given = given.reshape(k, 1, -1) * np.eye(d)
        if not (np.isfinite(given).all() and (np.linalg.eigvalsh(given) > 0).all()):
            raise ValueError("precisions_init must be positive definite.")
        matrices = np.linalg.inv(given.reshape(-1, d, d))[:, kept[:, None], kept]
        return np.einsum("kii->ki", matrices) if normal.structure.diagonal else matrices


def _within_groups(normal: NormalPart, means: Array, sample: Block) -> Array:
    """The pooled covariance of the groups of rows that are nearest each mean."""
    structure, X, w = normal.structure, select(sample.numbers, normal.columns), sample.weight
    rescale = centred if structure.spherical else whitened if structure.affine else standardized
    weights = np.concatenate([w, np.zeros(len(means))])
    view = View(np.vstack([X, means]), np.empty((len(weights), 0)), weights, rescale)
    members = HardAssignment(view.nearest(view.points[len(w) :])[: len(w)], w, len(means))
    blank = Gaussians(means, normal.gaussians.covariances)
    pooled = blank.moments(X, sample.complete, members).scatter.sum(axis=0, keepdims=True) / w.sum()
    return blank.covariances if Gaussians(means, pooled).degenerate().any() else pooled
