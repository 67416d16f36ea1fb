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


def with_targets(frame, score, rng):
    """With a number `y` and a 0/1 `hit` that both follow the score."""
    y = score + rng.normal(size=len(frame))
    return frame.assign(y=y, hit=(rng.logistic(size=len(frame)) < score).astype(int))


def curves(rows, columns=8, seed=0):
    """Columns x0, x1, ..., each of which acts through a sine wave of its own."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, columns))
    frequencies, phases = rng.uniform(1, 7, columns), rng.uniform(0, 6, columns)
    score = np.sin(X * frequencies + phases) @ rng.uniform(0, 1, columns)
    return with_targets(pd.DataFrame(X).add_prefix("x"), score, rng)


def visits(rows, customers=50_000, shops=300, seed=0):
    """Five numbers, and two crossed categories whose levels are of very unequal sizes."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 5))
    frame, score = pd.DataFrame(X).add_prefix("x"), X @ rng.normal(0, 0.3, 5)
    for name, levels, sd in ("customer", customers, 0.8), ("shop", shops, 0.4):
        codes = rng.choice(levels, rows, p=rng.dirichlet(np.ones(levels)))
        frame[name] = pd.Categorical(codes)
        score += rng.normal(0, sd, levels)[codes]
    return with_targets(frame, score, rng)


def members(levels, each=5, seed=0):
    """A number `x`, and a category `g` that has about `each` rows a level."""
    rng = np.random.default_rng(seed)
    codes, x = rng.integers(levels, size=levels * each), rng.normal(size=levels * each)
    frame = pd.DataFrame({"g": pd.Categorical(codes), "x": x})
    return with_targets(frame, x + rng.normal(size=levels)[codes], rng)
