"""What the suites that run over every estimator need to know of each."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.base import clone

import likelier as lk


@dataclass(frozen=True)
class Entry:
    name: str
    model: object
    target: str | None
    """A column of `make_table`, or `None` for a clustering."""
    output: Callable = lambda model, X: model.predict(X)
    categories: bool = True
    missing: bool = True
    unit_free: bool = True
    weights_are_repeats: bool = True
    tolerance: float = 1e-7
    expected_failures: dict = field(default_factory=dict)
    """Of scikit-learn's checks, with the reason."""

    def fit(self, X, y=None, **roles):
        return clone(self.model).fit(X, y, **roles)

    def with_few_passes(self):
        """A perceptron's passes all read the rows alike, so five test as much as a thousand."""
        if not isinstance(self.model, lk.Perceptron):
            return self
        return replace(self, model=clone(self.model).set_params(max_iter=5))

    @cached_property
    def usual_output(self):
        """Of a fit on `data()`. Many tests compare theirs with it."""
        X, y = self.data()
        return self.output(self.fit(X, y), X)

    def data(self, rows=300, seed=0, *, numbers_only=False, complete=False):
        table = make_table(rows, seed)
        X = table[["a", "b", "c", "g"] if self.categories and not numbers_only else ["a", "b", "c"]]
        if self.missing and not complete:
            holes = np.random.default_rng(seed).random(X.shape) < 0.08
            X = X.mask(holes & (X.columns != "a"))
        return X, None if self.target is None else table[self.target].to_numpy()


def make_table(rows, seed=0):
    rng = np.random.default_rng(seed)
    segment = rng.integers(3, size=rows)
    X = rng.normal(size=(rows, 3)) @ [[1, 0.5, 0], [0, 1, 0.3], [0, 0, 1]]
    X += np.array([[0, 0, 0], [6, 0, 3], [0, 7, -3]])[segment]
    g = rng.integers(4, size=rows)
    score = X @ [0.3, -0.2, 0.25] + 0.4 * (g - 1.5)
    noisy = np.column_stack([0 * score, score, -0.5 * score]) + rng.gumbel(size=(rows, 3))
    return pd.DataFrame(X, columns=["a", "b", "c"]).assign(
        g=np.array(["north", "east", "south", "west"])[g],
        binary=np.where(noisy[:, 1] > noisy[:, 0], "yes", "no"),
        classes=noisy.argmax(axis=1),
        real=score + rng.normal(size=rows),
        count=rng.negative_binomial(3, 3 / (3 + np.exp(0.4 * score + 1))),
        amount=rng.gamma(4, np.exp(0.3 * score) / 4),
    )


def probabilities(model, X):
    return np.hstack([model.predict_proba(X), model.predict_dist(X).probs])


def moments(model, X):
    # One table serves every family, so some of them fail on it, and say so.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*too narrow")
        outcome = model.predict_dist(X)
    return np.column_stack([model.predict(X), outcome.mean(), outcome.var()])
