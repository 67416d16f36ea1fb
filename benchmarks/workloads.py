"""Seeded synthetic inputs."""

import numpy as np
import pandas as pd
import scipy.sparse


def correlated(rows, columns, rng):
    """A first-order autoregression across columns: variance 1, and 0.6 between neighbours."""
    X = rng.standard_normal((rows, columns))
    for j in range(1, columns):
        X[:, j] = 0.6 * X[:, j - 1] + 0.8 * X[:, j]
    return X


def regression(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    X = correlated(rows, columns, rng)
    return X, X @ rng.standard_normal(columns) + rng.standard_normal(rows)


def classification(rows, columns, classes=2, seed=0):
    """Classes drawn from a softmax, by the Gumbel trick."""
    rng = np.random.default_rng(seed)
    X = correlated(rows, columns, rng)
    utility = X @ rng.standard_normal((columns, classes)) * (1.5 / columns**0.5)
    return X, np.argmax(utility + rng.gumbel(size=(rows, classes)), axis=1)


def claims(rows, levels=(4, 6, 10, 15, 25, 40, 80, 120), numbers=10, seed=0):
    """A frame of numbers and categories, its Poisson counts, and their exposure."""
    rng = np.random.default_rng(seed)
    X = correlated(rows, numbers, rng)
    columns = {f"x{j}": X[:, j] for j in range(numbers)}
    score = X @ rng.normal(0, 0.1, numbers) - 1
    for j, size in enumerate(levels):
        codes = rng.integers(size, size=rows)
        columns[f"c{j}"] = pd.Categorical.from_codes(codes, [f"l{k:03}" for k in range(size)])
        score += rng.normal(0, 0.2, size)[codes]
    exposure = rng.uniform(0.1, 1, rows)
    return pd.DataFrame(columns), rng.poisson(exposure * np.exp(score)).astype(float), exposure


def blobs(rows, columns, clusters, spread=1.0, seed=0):
    """Overlapping clusters of unequal widths, whose centres have an sd of `spread`."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(clusters, size=rows)
    shape = clusters, columns
    centres, widths = rng.normal(0, spread, shape), rng.uniform(0.6, 1.4, shape)
    return rng.standard_normal((rows, columns)) * widths[labels] + centres[labels], labels


def documents(rows, words, length=60, classes=2, seed=0):
    """Word counts with Zipf's frequencies, as a CSR matrix, and classes that depend on them."""
    rng = np.random.default_rng(seed)
    frequency = 1 / (np.arange(words) + 10)
    chosen = rng.choice(words, rows * length, p=frequency / frequency.sum()).astype(np.int32)
    starts = np.arange(rows + 1, dtype=np.int32) * length
    X = scipy.sparse.csr_array((np.ones(len(chosen)), chosen, starts), (rows, words))
    X.sum_duplicates()
    utility = X @ rng.standard_normal((words, classes)) * (1.5 / length**0.5)
    return X, np.argmax(utility + rng.gumbel(size=(rows, classes)), axis=1)
