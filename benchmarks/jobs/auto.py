"""The automatic models on large tables. `quality.py` times them on small ones."""

import sys
from functools import cache, partial

import numpy as np
import pandas as pd
from harness import Race, job
from real_tables import MAIN, load
from trees import as_categories, fitted_lightgbm

import likelier as lk


def simulated(rows, has_classes):
    """Twenty columns, with a wave over two, a curve, a line, a rule and levels of two sizes."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(size=(rows, 18)), columns=[f"x{j}" for j in range(18)])
    few, many = rng.integers(30, size=rows), rng.integers(1000, size=rows)
    score = 2 * np.sin(np.pi * X.x0 * X.x1) + 4 * (X.x2 - 0.5) ** 2 + X.x3 - 2
    score += (X.x4 > 0.7) * (X.x5 < 0.4) + rng.normal(0, 0.4, 30)[few] * (1 + X.x6)
    score += rng.normal(0, 0.3, 1000)[many]
    y = 1 * (score > rng.logistic(size=rows)) if has_classes else score + rng.normal(size=rows)
    return X.assign(few=pd.Categorical(few), many=pd.Categorical(many)), y.to_numpy()


@cache
def split(name, has_classes):
    """The training rows, and an eleventh that is held out."""
    if name == "flights":
        X, y = load(MAIN["flights"], most_rows=10**6)
        X, y = as_categories(X), 1 * (y > 15) if has_classes else y
    else:
        X, y = simulated(1_100_000, has_classes)
    held = np.random.default_rng(1).permutation(len(y)) < len(y) // 11
    return X[~held], y[~held], X[held], y[held]


FITTED = {}


def fitted(peer, name, has_classes):
    X, y, _, _ = split(name, has_classes)
    ours = lk.AutoClassifier if has_classes else lk.AutoRegressor
    model = fitted_lightgbm(X, y, has_classes, threads=2) if peer else ours().fit(X, y)
    FITTED[peer, name, has_classes] = model
    return model


def answers(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


def fit(name, has_classes):
    *_, X, y = split(name, has_classes)

    def held_out_loss(model):
        said = answers(model, X)
        loss = (
            -np.log(said[np.arange(len(y)), y]).mean()
            if has_classes
            else np.sqrt(np.mean((said - y) ** 2))
        )
        print(f"{name}, {type(model).__name__}: held-out loss {loss:.5g}", file=sys.stderr)
        return loss

    ours, peer = (partial(fitted, is_peer, name, has_classes) for is_peer in (False, True))
    return Race(ours, {"LightGBM": peer}, held_out_loss, tolerance=0.002, patience=3.0)


def predict(rows):
    """The classifiers of the simulated rows, which are the quickest for LightGBM to score."""
    X, keys = split("simulated", True)[0][:rows], [(p, "simulated", True) for p in (False, True)]
    ours, peer = (partial(answers, FITTED.get(key) or fitted(*key), X) for key in keys)
    return Race(ours, {"LightGBM": peer}, lambda _: 0.0, patience=3.0)


for table, rows in ("flights", "298k × 14, real"), ("simulated", "1M × 20, simulated"):
    job(f"AutoRegressor, {table}", rows, 2)(partial(fit, table, False))
    job(f"AutoClassifier, {table}", rows, 2)(partial(fit, table, True))
job("AutoClassifier, predict", "1M × 20", 1)(partial(predict, 1_000_000))
job("AutoClassifier, predict one row", "1 × 20", 1)(partial(predict, 1))
