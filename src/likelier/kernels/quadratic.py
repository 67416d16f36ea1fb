"""Scores and sums for many normal distributions at once, a tile of rows at a time.

A normal's log density is linear in the features (1, z, zz'), where z is a row less one common
centre. So all the scores are one matrix product, and all the sums another. That form cancels for a
group that lies far from the centre for its width, where `add_distances` and, for diagonal
covariances, `add_cell_terms` keep every digit.
"""

from functools import cache

import numpy as np

from likelier.arrays import Array, Index
from likelier.kernels.compile import inlined_kernel, kernel
from likelier.kernels.loading import aligned_zeros, load_tile
from likelier.kernels.simd import WIDTH, load, plus_times, repeated, store
from likelier.kernels.small import unless_small

TILE = 128
"""Rows at a time, so that their features are still in cache for the matrix product."""

# The features that follow 1 and z: none; z²; z² and a flag for each missing cell; each z_a z_b.
LINEAR, SQUARES, SQUARES_AND_HOLES, PRODUCTS = range(4)


def feature_count(columns: int, form: int) -> int:
    return 1 + columns + (columns * (columns + 1) // 2 if form == PRODUCTS else form * columns)


@cache
def product_pairs(columns: int) -> tuple[Index, Index]:
    """The two columns of each feature that is a product."""
    return np.tril_indices(columns)


def _few_features(X: Array, centre: Array, form: int) -> Array:
    d = X.shape[1]
    features = np.ones((feature_count(d, form), len(X)))
    z = np.subtract(X.T, centre[:, None], out=features[1 : 1 + d])
    if form == SQUARES_AND_HOLES:
        features[1 + 2 * d :] = holes = np.isnan(z)
        z[holes] = 0
    if form == PRODUCTS:
        a, b = product_pairs(d)
        np.multiply(z.take(a, 0), z.take(b, 0), out=features[1 + d :])
    elif form != LINEAR:
        np.square(z, out=features[1 + d : 1 + 2 * d])
    return features


@inlined_kernel
def _expand(features: Array, d: int, form: int) -> None:
    for i in range(TILE):
        features[0, i] = 1.0
    at = 1 + d
    for a in range(1, 1 + d if form != LINEAR else 0):
        left = features[a]
        if form == SQUARES_AND_HOLES:
            flag = features[a + 2 * d]
            for i in range(TILE):
                z = left[i]
                flag[i] = 0.0 if z == z else 1.0
                left[i] = z if z == z else 0.0
        for b in range(1 if form == PRODUCTS else a, a + 1):
            right, product = features[b], features[at]
            for i in range(TILE):
                product[i] = left[i] * right[i]
            at += 1


def _score_few(X: Array, centre: Array, form: int, natural: Array, scores: Array) -> None:
    scores += natural @ _few_features(X, centre, form)


@unless_small(_score_few)
@kernel
def add_scores(X: Array, centre: Array, form: int, natural: Array, scores: Array) -> None:
    """Add `natural` (groups × features) times each row's features to `scores` (groups × rows)."""
    features, product = aligned_zeros(natural.shape[1], TILE), aligned_zeros(len(natural), TILE)
    for start in range(0, len(X), TILE):
        load_tile(X[start : start + TILE], centre, features[1:])
        _expand(features, X.shape[1], form)
        np.dot(natural, features, product)
        for k in range(len(natural)):
            target, source = scores[k, start : start + TILE], product[k]
            for i in range(len(target)):
                target[i] += source[i]


def _sum_few(X: Array, centre: Array, form: int, responsibilities: Array, sums: Array) -> None:
    sums += responsibilities @ _few_features(X, centre, form).T


@unless_small(_sum_few)
@kernel
def add_sums(X: Array, centre: Array, form: int, responsibilities: Array, sums: Array) -> None:
    """Add `responsibilities` (groups × rows) times the rows' features to `sums`."""
    features, weights = aligned_zeros(sums.shape[1], TILE), aligned_zeros(len(sums), TILE)
    product = np.empty(sums.shape)
    for start in range(0, len(X), TILE):
        load_tile(X[start : start + TILE], centre, features[1:])
        _expand(features, X.shape[1], form)
        for k in range(len(sums)):
            target, source = weights[k], responsibilities[k, start : start + TILE]
            for i in range(len(source)):
                target[i] = source[i]
            for i in range(len(source), TILE):
                target[i] = 0.0
        np.dot(weights, features.T, product)
        for k in range(len(sums)):
            for f in range(sums.shape[1]):
                sums[k, f] += product[k, f]


def _measure_few(X: Array, means: Array, roots: Array, factor: float, scores: Array) -> None:
    white = roots @ np.subtract(X.T, means[..., None], order="C")
    scores += factor * np.einsum("kji,kji->ki", white, white)


@unless_small(_measure_few)
@kernel
def add_distances(X: Array, means: Array, roots: Array, factor: float, scores: Array) -> None:
    """Add `factor` times |root (x - mean)|² to each group's scores.

    The roots must be lower triangular, and groups may share one.
    """
    d, zero, minus = X.shape[1], repeated(0.0), repeated(-1.0)
    tile, centred = aligned_zeros(d, TILE), aligned_zeros(d, WIDTH)
    squared, origin = aligned_zeros(1, TILE), np.zeros(d)
    for start in range(0, len(X), TILE):
        load_tile(X[start : start + TILE], origin, tile)
        for k in range(len(means)):
            root, mean, target = roots[k % len(roots)], means[k], scores[k, start : start + TILE]
            for i in range(0, len(target), WIDTH):
                for j in range(d):
                    store(centred, j, 0, plus_times(load(tile, j, i), minus, repeated(mean[j])))
                total = zero
                # Four rows of the root share each load. The first few, and shortest, go singly.
                for a in range(d % 4):
                    one = zero
                    for j in range(a + 1):
                        one = plus_times(one, repeated(root[a, j]), load(centred, j, 0))
                    total = plus_times(total, one, one)
                for a in range(d % 4, d, 4):
                    rows, one, two, three, four = root[a : a + 4], zero, zero, zero, zero
                    for j in range(a + 4):
                        z = load(centred, j, 0)
                        one = plus_times(one, repeated(rows[0, j]), z)
                        two = plus_times(two, repeated(rows[1, j]), z)
                        three = plus_times(three, repeated(rows[2, j]), z)
                        four = plus_times(four, repeated(rows[3, j]), z)
                    total = plus_times(plus_times(total, one, one), two, two)
                    total = plus_times(plus_times(total, three, three), four, four)
                store(squared, 0, i, total)
            for i in range(len(target)):
                target[i] += factor * squared[0, i]


def _score_few_cells(X: Array, means: Array, roots: Array, log_peaks: Array, scores: Array) -> None:
    z = np.subtract(X.T, means[..., None], order="C") * roots[..., None]
    scores += np.nansum(log_peaks[..., None] - 0.5 * z * z, axis=1)


@unless_small(_score_few_cells)
@kernel
def add_cell_terms(X: Array, means: Array, roots: Array, log_peaks: Array, scores: Array) -> None:
    """Add each observed cell's log peak less (root (x - mean))² / 2. All are groups × columns."""
    d = X.shape[1]
    tile, zero = aligned_zeros(d, TILE), np.zeros(d)
    for start in range(0, len(X), TILE):
        load_tile(X[start : start + TILE], zero, tile)
        for k in range(len(means)):
            target = scores[k, start : start + TILE]
            for j in range(d):
                source, middle, root, peak = tile[j], means[k, j], roots[k, j], log_peaks[k, j]
                for i in range(len(target)):
                    z = (source[i] - middle) * root
                    target[i] += peak - 0.5 * z * z if z == z else 0.0
