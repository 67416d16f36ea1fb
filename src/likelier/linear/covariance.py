"""The covariance of a linear model's coefficients, at dispersion 1, and of its rows' scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias, final

import numpy as np
import scipy.linalg
import scipy.sparse

from likelier.arrays import Array, Index, Mask, Sparse
from likelier.errors import DataError
from likelier.kernels.sparse_design import add_loaded_quadratic
from likelier.linear.coordinates import Coordinates
from likelier.optimize.arrowhead import InverseFactors, row_quadratics, row_squares
from likelier.optimize.curvature import MOST_DENSE, Curvature
from likelier.outcomes.outcome import output_pairs
from likelier.terms.design import Design
from likelier.terms.terms import Terms

_SCORES_AT_ONCE = 2**18
"""Up to this many, scoring every direction of the root costs less than a call's overhead."""


@final
@dataclass(frozen=True, eq=False)
class DenseCovariance:
    root: Array
    """directions × outputs × design columns. Independent standard normals weight the directions."""

    def dense(self) -> Self:
        return self

    def mapped(self, linear: Callable[[Array], Array]) -> Self:
        """Of a linear function of the coefficients, which acts along the last axis."""
        return type(self)(linear(self.root))

    def with_averages(self, terms: Terms) -> Self:
        return self.mapped(terms.with_averages)

    def widened(self, directions: Sparse, root: Array) -> Self:
        """With each output also uncertain along `root` @ `directions`."""
        outputs, added = self.root.shape[1], root @ directions
        each = np.eye(outputs)[:, None, :, None] * added[:, None]
        return type(self)(np.concatenate([self.root, each.reshape(-1, *self.root.shape[1:])]))

    def reported_variances(self, terms: Terms, columns: Index) -> Array:
        """outputs × `columns`, with the intercept at zero."""
        root = terms.reported(self.root, columns)
        return np.einsum("rmk,rmk->mk", root, root)

    def variances_of(self, combinations: Array) -> Array:
        """Of each row's combination of the flattened coefficients."""
        return np.square(combinations @ self.root.reshape(len(self.root), -1).T).sum(axis=1)

    def of_intercepts(self, terms: Terms) -> Array:
        """outputs × outputs, at zero."""
        return self.matrix(lambda coef: terms.reported(coef, np.zeros(1, int)))

    def matrix(self, linear: Callable[[Array], Array] = np.asarray) -> Array:
        """Of the coefficients, flattened, or of a linear function of them."""
        flat = linear(self.root).reshape(len(self.root), -1)
        return flat.T @ flat

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """count × outputs × columns, about a mean of zero."""
        return np.tensordot(rng.standard_normal((len(self.root), count)), self.root, (0, 0))

    @cached_property
    def _by_pair(self) -> Array:
        (_, outputs, width), (first, second) = self.root.shape, output_pairs(self.root.shape[1])
        blocks = self.matrix().reshape(outputs, width, outputs, width)[first, :, second]
        return (blocks + blocks.transpose(0, 2, 1)) / 2

    def of_scores(self, design: Design) -> Array:
        """rows × outputs × outputs"""
        rank, outputs, width = self.root.shape
        # The root keeps every digit, and the covariance is cheaper where there are many levels.
        mostly_dense = outputs == 1 and width < 2 * len(design.centre) + 8
        if not (mostly_dense or len(design) * outputs * rank <= _SCORES_AT_ONCE):
            return pair_matrices(design.quadratics(self._by_pair), outputs)
        spread = design.scores(self.root.reshape(-1, width))
        if outputs == 1:
            return np.einsum("ri,ri->i", spread, spread)[:, None, None]
        spread = np.ascontiguousarray(spread.T).reshape(len(design), rank, outputs)
        return spread.transpose(0, 2, 1) @ spread


class _OneScore(NamedTuple):
    """What one score's variance needs, for the design's leading columns and for its sparse ones."""

    leading: Array
    """The root, for the leading columns."""
    cross: Array
    local: Sparse
    loading: Sparse
    core: Array
    own: Array


@final
@dataclass(frozen=True, eq=False)
class SparseCovariance:
    """For many levels, each of which has an error of its own and shares a few with other terms."""

    factors: InverseFactors
    """Their rows are the design's columns, output by output."""
    outputs: int

    @property
    def width(self) -> int:
        return self.factors.local.shape[0] // self.outputs

    def dense(self) -> DenseCovariance:
        if self.factors.local.shape[0] > 2 * MOST_DENSE:
            raise DataError(
                f"This needs the whole covariance, which is formed only up to {2 * MOST_DENSE:,} "
                "coefficients. Standard errors, predict_dist and posterior_.sample need none."
            )
        return DenseCovariance(self.factors.dense_root().reshape(-1, self.outputs, self.width))

    def _each(self, matrix: Sparse) -> Sparse:
        return (
            scipy.sparse.block_diag([matrix] * self.outputs, "csr") if self.outputs > 1 else matrix
        )

    def times(self, matrix: Sparse) -> Self:
        """Of `matrix` @ each output's coefficients."""
        return replace(self, factors=self.factors.mapped(self._each(matrix)))

    def with_averages(self, terms: Terms) -> Self:
        # Sums follow the order of the entries, which must be the same in a model that was loaded.
        for part in self.factors[:2]:
            part.sort_indices()
        # The average of many levels' own errors is as good as unrelated to any row's other terms.
        averaged, unknown = (
            self.times(terms.averages()),
            np.tile(~terms.mask(terms.named_columns), self.outputs),
        )
        fresh = scipy.sparse.diags_array(np.sqrt(row_squares(averaged.factors.local)), format="csc")
        local = scipy.sparse.hstack(
            [self.factors.local, fresh[:, np.flatnonzero(unknown)].tocsr()], "csr"
        )
        return replace(self, factors=averaged.factors._replace(local=local))

    def widened(self, directions: Sparse, root: Array) -> Self:
        local, loading, own = self.factors
        loading = scipy.sparse.hstack([loading, self._each(directions.T.tocsr())], "csr")
        root = scipy.linalg.block_diag(own, *[root] * self.outputs)
        return replace(self, factors=InverseFactors(local, loading, root))

    @cached_property
    def _core(self) -> Array:
        return self.factors.root.T @ self.factors.root

    def _output(self, at: int) -> InverseFactors:
        return (
            self.factors.rows(slice(at * self.width, (at + 1) * self.width))
            if self.outputs > 1
            else self.factors
        )

    def reported_variances(self, terms: Terms, columns: Index) -> Array:
        variances = np.empty((self.outputs, len(columns)))
        for at, found in enumerate(variances):
            local, loading, _ = self._output(at)
            found[:] = row_squares(local[columns]) + row_quadratics(loading[columns], self._core)
        variances[:, 0] = self.of_intercepts(terms).diagonal()
        return variances

    def variances_of(self, combinations: Array) -> Array:
        local, loading, root = self.factors
        parts = combinations @ local, combinations @ loading @ root.T
        return np.square(np.hstack(parts)).sum(axis=1)

    def of_intercepts(self, terms: Terms) -> Array:
        origin = np.append(1, -terms.centre[1 : 1 + terms.n_dense])
        loadings = [origin @ self._output(at).loading[: len(origin)] for at in range(self.outputs)]
        return np.array(loadings) @ self._core @ np.transpose(loadings)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        local, loading, root = self.factors
        shared = loading @ (root.T @ rng.standard_normal((len(root), count)))
        return (shared + local @ rng.standard_normal((local.shape[1], count))).T.reshape(
            count, self.outputs, -1
        )

    @cached_property
    def _scores(self) -> dict[tuple[int, int, int], _OneScore]:
        return {}

    def _score(self, first: int, second: int, split: int) -> _OneScore:
        """Of one output's score, or of the sum of two."""
        if (key := (first, second, split)) not in self._scores:
            local, loading, root = self._output(first)
            if first != second:
                local, loading = (
                    local + self._output(second).local,
                    loading + self._output(second).loading,
                )
            leading, rest = loading[:split].toarray(), loading[split:]
            cross, local = rest @ (self._core @ leading.T), local[split:]
            rest, core = _with_own_axes(rest, self._core, np.diff(local.indptr) == 0)
            own = row_quadratics(rest, core)
            self._scores[key] = _OneScore(root @ leading.T, cross, local, rest, core, own)
        return self._scores[key]

    def of_scores(self, design: Design) -> Array:
        (first, second), Z, S = output_pairs(self.outputs), design.leading(), design.sparse
        assert S is not None
        forms = np.empty((len(first), len(design)))
        for form, pair in zip(forms, zip(first.tolist(), second.tolist())):
            leading, cross, local, F, core, own = self._score(*pair, Z.shape[1])
            np.einsum("ij,ij->i", Z @ (leading.T @ leading) + 2 * (S @ cross), Z, out=form)
            form += row_squares(S @ local)
            add_loaded_quadratic(
                S.indptr, S.indices, S.data, F.indptr, F.indices, F.data, own, core, form
            )
        own, apart = forms[first == second], first != second
        forms[apart] = (forms[apart] - own[first[apart]] - own[second[apart]]) / 2
        return pair_matrices(forms, self.outputs)


def _with_own_axes(loading: Sparse, core: Array, shared: Mask) -> tuple[Sparse, Array]:
    """The same loading core loading', with an axis for each `shared` row that loads on several.

    A smooth's columns load on all its axes, and a row has only a few of those columns.
    """
    picked = np.flatnonzero(shared & (np.diff(loading.indptr) > 1))
    if not 0 < len(picked) <= MOST_DENSE:
        return loading, core
    across = loading[picked] @ core
    core = np.block([[core, across.T], [across, loading[picked] @ across.T]])
    kept, count = np.ones(loading.shape[0]), len(picked)
    kept[picked] = 0
    units = scipy.sparse.csr_array((np.ones(count), (picked, np.arange(count))), (len(kept), count))
    return scipy.sparse.hstack([scipy.sparse.diags_array(kept) @ loading, units], "csr"), core


Covariance: TypeAlias = DenseCovariance | SparseCovariance


def covariance_of(curvature: Curvature, coordinates: Coordinates) -> Covariance:
    if curvature.factors is None:
        return DenseCovariance(coordinates.coef(curvature.root))
    return SparseCovariance(curvature.factors.mapped(coordinates.matrix), coordinates.outputs)


def pair_matrices(pairs: Array, outputs: int) -> Array:
    """rows × outputs × outputs, from pairs × rows."""
    (first, second), matrices = output_pairs(outputs), np.empty((pairs.shape[1], outputs, outputs))
    matrices[:, first, second] = matrices[:, second, first] = pairs.T
    return matrices
