"""A normal distribution for each class or component, with missing cells integrated out."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple, Self, final

import numpy as np
from scipy.linalg import lapack

from likelier.arrays import Array, Index, Mask
from likelier.data.block import ones
from likelier.data.column_moments import ColumnMoments
from likelier.data.imputer import CELL_ENTROPY, conditional_fill, expected_moments
from likelier.data.moments import GroupMoments, Moments, diagonals
from likelier.distributions.continuous import LOG_2PI
from likelier.engine.pool import one_blas_thread
from likelier.groups.covariances import Structure
from likelier.groups.gap_patterns import GappedRows
from likelier.groups.memberships import HardAssignment, Memberships, SoftAssignment
from likelier.kernels import quadratic
from likelier.kernels.factors import invert_small
from likelier.kernels.gap_corrections import correct_for_gaps
from likelier.kernels.gram import weighted_grams
from likelier.kernels.quadratic import LINEAR, PRODUCTS, SQUARES, SQUARES_AND_HOLES

COLLINEAR = 1e-11
"""A column that has less than this share of its variance to itself repeats the others."""
_ROUNDING = 4e-15
"""A standard deviation below this share of the values' size is only their rounding."""
_SMALL = 20
"""Up to this many columns, compiled loops are faster than calls to LAPACK and BLAS."""
_MOST_IN_LANES = 128
"""With more columns, gaps are filled group by group, since eight precisions overflow the cache."""
_MOST_CANCELLED, _MOST_CANCELLED_IN_SEARCH = 3e4, 1e8
"""The factor by which the expanded form may magnify rounding."""


class Factors(NamedTuple):
    roots: Array
    """Each turns a centred row into independent standard normals. NaN for a singular one."""
    precisions: Array
    log_peaks: Array
    """The log density at the mean."""


@final
@dataclass(frozen=True, eq=False)
class Gaussians:
    means: Array  # (groups, d)
    covariances: Array
    """A stack of matrices or of diagonals: one a group, or one for all."""
    in_search: bool = False
    """Whether these are the groups of many runs, which are only to be ranked."""

    @property
    def diagonal(self) -> bool:
        return self.covariances.ndim == 2

    @property
    def variances(self) -> Array:
        return np.broadcast_to(diagonals(self.covariances), self.means.shape)

    @property
    def matrices(self) -> Array:
        """Groups × d × d."""
        count, d = self.means.shape
        stack = self.covariances[:, None] * np.eye(d) if self.diagonal else self.covariances
        return stack.repeat(count // len(stack), axis=0)

    @cached_property
    def factors(self) -> Factors:
        if self.diagonal:
            precisions = 1 / np.where(self.covariances > 1e-300, self.covariances, np.nan)
            roots = np.sqrt(precisions)
        elif self.means.shape[1] <= _SMALL:
            roots, precisions = invert_small(np.ascontiguousarray(self.covariances), self.in_search)
        else:
            roots, precisions = np.full((2, *self.covariances.shape), np.nan)
            # A fit uses one thread, and a loaded model must round as the fitted one did.
            with one_blas_thread:
                for k, covariance in enumerate(self.covariances):
                    factor, failed = lapack.dpotrf(covariance.T, 0)
                    if not failed:
                        roots[k] = (upper := lapack.dtrtri(factor, 0, overwrite_c=True)[0]).T
                        half = lapack.dlauum(upper, 0, overwrite_c=True)[0]
                        np.add(half, half.T, out=precisions[k])
                        np.fill_diagonal(precisions[k], half.diagonal())
        log_peaks = np.log(diagonals(roots)).sum(axis=1) - self.means.shape[1] / 2 * LOG_2PI
        return Factors(roots, precisions, log_peaks)

    def degenerate(self, size: Array | None = None) -> Mask:
        """Groups × columns: where what is left of a column's variance, given the others, is only
        rounding. `size` is that of the values, if it may exceed that of the means."""
        variances, precisions = self._diagonals
        with np.errstate(all="ignore"):
            rounding = _ROUNDING * (np.abs(self.means) + (0.0 if size is None else size))
            return ~(precisions * np.maximum(rounding**2, COLLINEAR * variances) < 1)

    @cached_property
    def _diagonals(self) -> tuple[Array, Array]:
        return diagonals(self.covariances).copy(), diagonals(self.factors.precisions).copy()

    def take(self, groups: Index | slice) -> Self:
        shared = len(self.covariances) == 1
        covariances = self.covariances if shared else self.covariances[groups]
        return type(self)(self.means[groups], covariances, self.in_search)

    def shaped_for(self, structure: Structure) -> Self:
        """The same distributions, stacked as the structure's estimates are."""
        stack = self.variances if structure.diagonal else self.matrices
        return type(self)(self.means, np.array(stack[:1] if structure.shared else stack))

    @cached_property
    def centre(self) -> Array:
        """The median of the means, which a group of a few wild rows cannot drag away.

        Under a shared covariance it is their mean, from which a classifier's `coef_` is measured.
        """
        if len(self.covariances) == 1:
            return self.means.sum(axis=0) / len(self.means)
        ordered, count = np.sort(self.means, axis=0), len(self.means)
        return np.asarray(ordered[count // 2] + ordered[(count - 1) // 2]) / 2

    @cached_property
    def is_compact(self) -> bool:
        """Whether the groups lie so near their centre that the expanded form keeps its digits."""
        variances, precisions = self._diagonals
        reach = np.vecdot((self.means - self.centre) ** 2 + variances, precisions)
        most = _MOST_CANCELLED_IN_SEARCH if self.in_search else _MOST_CANCELLED
        return bool(reach.max() < most)

    def _expands(self, worthwhile: bool) -> bool:
        """Writing out the products pays only if enough groups share them, and they fit in cache."""
        d = self.means.shape[1]
        worthwhile = worthwhile and d <= 48 and not (self._pools and d > 8)
        return (self.diagonal or worthwhile) and self.is_compact

    @cached_property
    def _pools(self) -> bool:
        """Whether the groups share a covariance, so that each row needs one quadratic form."""
        return not self.diagonal and len(self.covariances) < len(self.means) and self.is_compact

    @cached_property
    def planes(self) -> Array:
        """Groups × (1 + d): the part of each log density that is linear in x - `centre`."""
        offsets, precisions = self.means - self.centre, self.factors.precisions
        planes = np.empty((len(offsets), 1 + offsets.shape[1]))
        planes[:, 1:] = (
            offsets * precisions if self.diagonal else (offsets[:, None] @ precisions)[:, 0]
        )
        planes[:, 0] = -0.5 * np.vecdot(planes[:, 1:], offsets)
        return planes

    @cached_property
    def _natural(self) -> Array:
        (count, d), (_, precisions, log_peaks) = self.means.shape, self.factors
        natural = np.empty((count, quadratic.feature_count(d, self._form(True))))
        natural[:, : 1 + d] = self.planes
        natural[:, 0] += log_peaks
        if self.diagonal:
            natural[:, 1 + d :] = -0.5 * precisions
        else:
            places, factors = _triangle(d)
            natural[:, 1 + d :] = precisions.reshape(-1, d * d).take(places, 1) * factors
        return natural

    @cached_property
    def _natural_with_holes(self) -> Array:
        """A missing cell is scored as if at the centre, and its indicator subtracts that score."""
        roots, log_peaks = self._cell_factors
        at_centre = log_peaks - 0.5 * ((self.centre - self.means) * roots) ** 2
        return np.hstack([self._natural, -at_centre])

    @cached_property
    def _cell_factors(self) -> tuple[Array, Array]:
        """Groups × columns, of diagonal covariances: each cell's root, and its log peak."""
        roots = np.broadcast_to(self.factors.roots, self.means.shape).copy()
        return roots, np.log(roots) - LOG_2PI / 2

    def _form(self, complete: bool) -> int:
        return PRODUCTS if not self.diagonal else SQUARES if complete else SQUARES_AND_HOLES

    def add_planes(self, X: Array, scores: Array) -> None:
        """Under a shared covariance, add each log density less that of a group at `centre`."""
        quadratic.add_scores(X, self.centre, LINEAR, self.planes, scores)

    def add_log_density(self, X: Array, complete: bool, scores: Array) -> None:
        """Add that of each row's observed cells to `scores`, which is groups × rows."""
        count, d = self.means.shape
        if self._expands(complete and count >= 2 * d):
            natural = self._natural if complete else self._natural_with_holes
            quadratic.add_scores(X, self.centre, self._form(complete), natural, scores)
        elif self.diagonal:
            quadratic.add_cell_terms(X, self.means, *self._cell_factors, scores)
        elif complete and self._pools:
            self.add_planes(X, scores)
            common = np.full((1, len(X)), self.factors.log_peaks[0])
            quadratic.add_distances(X, self.centre[None], self.factors.roots, -0.5, common)
            scores += common
        elif complete:
            quadratic.add_distances(X, self.means, self.factors.roots, -0.5, scores)
            scores += self.factors.log_peaks[:, None]
        elif self.is_compact and d <= _MOST_IN_LANES:
            gaps = GappedRows.of(X, self.centre)
            self.add_log_density(gaps.filled, True, scores)
            self._correct(gaps, scores, np.empty((0, 0, 0)))
        else:
            squared, log_peaks = self.distances(X, False)
            scores += log_peaks - 0.5 * squared

    def _correct(self, gaps: GappedRows, out: Array, halves: Array) -> None:
        slopes = np.ascontiguousarray(self.planes[:, 1:])
        correct_for_gaps(gaps.gapped, gaps.rows, slopes, self.factors.precisions, out, halves)

    def distances(self, X: Array, complete: bool) -> tuple[Array, Array]:
        """Groups × rows, over a row's observed cells: the squared Mahalanobis distance, and the
        log density at the mean. The covariances must be matrices."""
        squared, (roots, _, log_peaks) = np.zeros((len(self.means), len(X))), self.factors
        if complete:
            quadratic.add_distances(X, self.means, roots, 1.0, squared)
            return squared, log_peaks[:, None]
        peaks = log_peaks[:, None] + np.isnan(X).sum(axis=1) * (LOG_2PI / 2) + squared
        for k in range(len(self.means)):
            filled, half_log_det = self._filled(X, k)
            root = roots[k % len(roots), None]
            quadratic.add_distances(filled, self.means[k, None], root, 1.0, squared[k, None])
            peaks[k] -= half_log_det
        return squared, peaks

    def _precision(self, k: int) -> Array:
        return self.factors.precisions[k % len(self.covariances)]

    def _filled(self, X: Array, k: int) -> tuple[Array, Array]:
        return conditional_fill(X, ones(len(X)), self.means[k], self._precision(k))[::2]

    def conditional_mean(self, X: Array, responsibilities: Array) -> Array:
        """Each cell's expected value given its row, where `responsibilities` are the row's."""
        if self.diagonal:
            return responsibilities.T @ self.means
        return np.asarray(
            sum(w[:, None] * self._filled(X, k)[0] for k, w in enumerate(responsibilities))
        )

    def moments(self, X: Array, complete: bool, members: Memberships) -> GroupMoments:
        """EM's E step: the moments that each group's rows would have, were they complete."""
        count, d = self.means.shape
        if isinstance(members, SoftAssignment) and self.is_compact:
            shares = members.responsibilities
            if not (complete or self.diagonal) and d <= _MOST_IN_LANES:
                gaps = GappedRows.of(X, self.centre)
                weight, total, squares = self._sums(gaps.filled, True, shares)
                self._correct(gaps, shares, halves := np.empty((count, d, 1 + d)))
                half = halves[:, :, 1:] if len(squares) == count else halves[:, :, 1:].sum(axis=0)
                total, squares = total + halves[:, :, 0], squares + (half + half.mT)
                return GroupMoments.from_sums(weight, total, squares, self.centre)
            # Wide groups that share few rows are quicker each on its own rows.
            if self.diagonal or (
                complete and (d <= 48 or self._pools or np.mean(shares > 0) > 0.5)
            ):
                return GroupMoments.from_sums(*self._sums(X, complete, shares), self.centre)
        if complete and not self.diagonal:
            return group_moments(X, members, pooled=False)
        return self.completed(X, members)[0]

    def completed(self, X: Array, members: Memberships) -> tuple[GroupMoments, float]:
        """`moments`, group by group; and the entropy of the missing cells given the others.

        That and the `expected_log_density` of the moments add up to the log-likelihood.
        """
        if self.diagonal:
            seen = members.spread(X)
            unseen = ColumnMoments(
                seen.absent, self.means, seen.absent * self.covariances, seen.absent
            )
            whole, entropy = seen.merge(unseen), CELL_ENTROPY - np.log(self.factors.roots)
            moments = GroupMoments(whole.weight[:, 0], whole.mean, whole.scatter)
            return moments, float((seen.absent * entropy).sum())
        (count, d), total = self.means.shape, 0.0
        weight, mean, scatter = np.zeros(count), np.zeros((count, d)), np.zeros((count, d, d))
        for k, rows, w in members.each(X):
            found, own = expected_moments(rows, w, self.means[k], self._precision(k))
            weight[k], mean[k], scatter[k] = found.weight, found.mean, found.scatter
            total += own
        return GroupMoments(weight, mean, scatter), total

    def _sums(self, X: Array, complete: bool, shares: Array) -> tuple[Array, Array, Array]:
        """Each group's weight, and its sums of z and of z z', where z is x - `centre`."""
        count, d = self.means.shape
        expands = self._expands(d <= 8 or 4 * count >= 3 * d)
        if not (expands or self._pools):
            grams = weighted_grams(X, self.centre, shares)
            return grams[:, 0, 0], grams[:, 0, 1:], grams[:, 1:, 1:]
        form = self._form(complete) if expands else LINEAR
        sums = np.zeros((count, quadratic.feature_count(d, form)))
        quadratic.add_sums(X, self.centre, form, shares, sums)
        total, squares = sums[:, 1 : 1 + d], sums[:, 1 + d :]
        if form == LINEAR:
            squares = weighted_grams(X, self.centre, shares.sum(axis=0, keepdims=True))[:, 1:, 1:]
        elif form == PRODUCTS:
            squares = squares.take(_products(d), axis=1)
        elif form == SQUARES_AND_HOLES:
            offsets, absent = self.means - self.centre, squares[:, d:]
            total = total + absent * offsets
            squares = squares[:, :d] + absent * (offsets**2 + self.covariances)
        return sums[:, 0], total, squares

    def expected_log_density(self, moments: GroupMoments) -> float:
        """The total over rows that have these moments."""
        _, precisions, log_peaks = self.factors
        misfit = (moments.about(self.means) * precisions).sum()
        return float((moments.weight * log_peaks).sum() - misfit / 2)

    def coordinates(self, anchor: Self) -> Array:
        """The parameters as one vector, in the units of another set's covariances."""
        roots, gaps = anchor.factors.roots, self.means - anchor.means
        if self.diagonal:
            return np.concatenate([gaps * roots, self.covariances * roots**2], axis=None)
        white = roots @ self.covariances @ roots.mT
        return np.concatenate([roots @ gaps[:, :, None], white], axis=None)

    def at(self, coordinates: Array) -> Self:
        """The set that has these coordinates, with this one as the anchor."""
        gaps = coordinates[: self.means.size].reshape(self.means.shape)
        white = coordinates[self.means.size :].reshape(self.covariances.shape)
        factor = self._cholesky
        if self.diagonal:
            return type(self)(self.means + gaps * factor, white * self.covariances)
        means = self.means + (factor @ gaps[:, :, None])[:, :, 0]
        # Extrapolation magnifies whatever asymmetry rounding has left.
        return type(self)(means, factor @ ((white + white.mT) / 2) @ factor.mT)

    @cached_property
    def _cholesky(self) -> Array:
        root = np.sqrt if self.diagonal else np.linalg.cholesky
        return np.asarray(root(self.covariances), np.float64)

    def draw(self, rng: np.random.Generator, groups: Index) -> Array:
        """A row from each of the groups listed."""
        noise = rng.standard_normal((len(groups), self.means.shape[1]))
        for k, factor in enumerate(self._cholesky):
            rows = slice(None) if len(self._cholesky) == 1 else groups == k
            noise[rows] = noise[rows] * factor if self.diagonal else noise[rows] @ factor.T
        return self.means[groups] + noise


def group_moments(X: Array, members: Memberships, pooled: bool) -> GroupMoments:
    """Of complete rows, with each group's scatter matrix, or only their sum."""
    if not pooled:
        count, d = members.count, X.shape[1]
        shifts, grams = np.zeros((count, d)), np.zeros((count, 1 + d, 1 + d))
        for k, rows, w in members.each(X):
            shifts[k] = rows[w.argmax()]
            grams[k] = weighted_grams(rows, shifts[k], w[None])[0]
        return GroupMoments.from_sums(grams[:, 0, 0], grams[:, 0, 1:], grams[:, 1:, 1:], shifts)
    assert isinstance(members, HardAssignment)
    spread = members.spread(X)
    residuals = spread.mean.take(members.groups, axis=0)
    within = Moments.of(np.subtract(X, residuals, out=residuals), members.w)
    return GroupMoments(members.weight, spread.mean, within.scatter[None])


@cache
def _products(d: int) -> Index:
    """Which of the products of two columns belongs at each place of a matrix."""
    (rows, columns), products = quadratic.product_pairs(d), np.empty((d, d), np.intp)
    products[rows, columns] = products[columns, rows] = np.arange(len(rows))
    return products


@cache
def _triangle(d: int) -> tuple[Index, Array]:
    """Each product's place in a flat precision matrix, and its factor in a log density."""
    rows, columns = quadratic.product_pairs(d)
    return rows * d + columns, np.where(rows == columns, -0.5, -1.0)
