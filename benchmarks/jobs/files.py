"""From a file to a fitted model."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from harness import Race, job
from sklearn import linear_model
from sklearn.metrics import log_loss
from workloads import classification

import likelier as lk

folder = cache(tempfile.TemporaryDirectory)


def race(frame, path, read):
    """The peer takes dummies of the text columns, as scikit-learn needs."""
    text = [name for name, kind in frame.schema.items() if kind == pl.String]

    def design(table):
        features = table.drop("y")
        if text:
            levels = {name: sorted(features[name].unique())[1:] for name in text}
            flags = [(pl.col(n) == level).alias(n + level) for n in text for level in levels[n]]
            features = features.with_columns(flags).drop(text)
        return features.to_numpy()

    def peer():
        table = read(path)
        return linear_model.LogisticRegression(C=np.inf).fit(design(table), table["y"].to_numpy())

    return Race(
        lambda: lk.LogisticRegression().fit(path, "y"),
        {"Polars + scikit-learn": peer},
        lambda model: log_loss(frame["y"], model.predict_proba(frame)),
        peer_objective=lambda model: log_loss(frame["y"], model.predict_proba(design(frame))),
    )


@job("CSV to fitted logistic", "1M × 20, 150 MB", 1.5)
def clean_csv():
    X, y = classification(1_000_000, 20)
    frame, path = pl.DataFrame(X.round(4)).with_columns(y=y), Path(folder().name, "clean.csv")
    frame.write_csv(path)
    return race(frame, path, pl.read_csv)


def plain_csv(rows, columns):
    X, y = classification(rows, columns)
    frame, path = pl.DataFrame(X).with_columns(y=y), Path(folder().name, f"{rows}.csv")
    frame.write_csv(path)
    return race(frame, path, pl.read_csv)


job("Short CSV to fitted logistic, small", "200 × 7", 1)(lambda: plain_csv(200, 7))
job("Short CSV to fitted logistic", "20k × 20, 8 MB", 1)(lambda: plain_csv(20_000, 20))


@job("Mixed CSV to fitted logistic", "500k × 18: decimal commas, counts and text", 1.5)
def mixed_csv():
    X, y = classification(500_000, 18, seed=1)
    sizes = ["tiny", "small", "medium", "large", "très grand"]
    columns = {f"x{j}": X[:, j].round(3) for j in range(8)}
    columns |= {f"n{j}": (2 * X[:, j]).astype(int) for j in range(8, 14)}
    columns |= {f"t{j}": np.array(sizes)[pd.qcut(X[:, j], 5, labels=False)] for j in range(14, 18)}
    frame, path = pl.DataFrame(columns).with_columns(y=y), Path(folder().name, "mixed.csv")
    frame.write_csv(path, separator=";", decimal_comma=True)
    return race(frame, path, lambda path: pl.read_csv(path, separator=";", decimal_comma=True))


@job("Parquet to fitted logistic", "1M × 20", 1.5)
def parquet():
    X, y = classification(1_000_000, 20)
    frame, path = pl.DataFrame(X).with_columns(y=y), Path(folder().name, "table.parquet")
    frame.write_parquet(path)
    return race(frame, path, pl.read_parquet)
