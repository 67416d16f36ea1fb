"""Every estimator on many shapes, containers and real tables; worst first.

Both sides use default settings, with the count of clusters given, so this finds gaps; run.py is
what compares at an equal objective. Only a clustering of plain numbers has its objective compared.
Words on the command line choose the cells whose name has them all, as in `real: Auto`.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import run  # Sets the threads, before NumPy loads.

# isort: split
import numpy as np
import pandas as pd
import polars as pl
from harness import intelex
from shapes import CASES
from sklearn import cluster, discriminant_analysis, linear_model, mixture, naive_bayes, svm
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.validation import has_fit_parameter
from trees import as_categories, fitted_lightgbm

import likelier as lk

SCRATCH = tempfile.TemporaryDirectory()


class Trees:
    """LightGBM, stopped early. It takes text and gaps as they come."""

    def __init__(self, has_classes):
        self.has_classes = has_classes

    def fit(self, X, y):
        self.model = fitted_lightgbm(self._frame(X), np.asarray(y), self.has_classes, threads=2)
        return self

    def predict(self, X, **options):
        return self.model.predict(self._frame(X), **options)

    def predict_proba(self, X):
        return self.model.predict_proba(self._frame(X))

    def explain(self, X):
        return self.predict(X, pred_contrib=True)

    @staticmethod
    def _frame(X):
        return as_categories(X.to_pandas() if isinstance(X, pl.DataFrame) else pd.DataFrame(X))


def estimators(k):
    """By name: ours, what it predicts, and its peers."""
    lm, da = linear_model, discriminant_analysis
    newton = {"solver": "newton-cholesky"}
    return {
        "AutoClassifier": (lk.AutoClassifier(), "classes", [partial(Trees, True)]),
        "AutoRegressor": (lk.AutoRegressor(), "amounts", [partial(Trees, False)]),
        "LogisticRegression": (
            lk.LogisticRegression(),
            "classes",
            [
                partial(lm.LogisticRegression, C=np.inf),
                partial(lm.LogisticRegression, C=np.inf, **newton),
            ],
        ),
        "LinearRegression": (
            lk.LinearRegression(),
            "amounts",
            [lambda: intelex("linear_model", "LinearRegression")(), lm.LinearRegression],
        ),
        "GLM": (
            lk.GLM("poisson"),
            "amounts",
            [
                partial(lm.PoissonRegressor, alpha=0),
                partial(lm.PoissonRegressor, alpha=0, **newton),
            ],
        ),
        "GaussianClassifier": (
            lk.GaussianClassifier("tied"),
            "classes",
            [partial(da.LinearDiscriminantAnalysis, "lsqr")],
        ),
        "NaiveBayes": (lk.NaiveBayes(), "classes", [naive_bayes.GaussianNB]),
        "Perceptron": (lk.Perceptron(), "classes", [lm.Perceptron]),
        "LinearClassifier": (
            lk.LinearClassifier(),
            "classes",
            [partial(svm.LinearSVC, loss="hinge")],
        ),
        "KMeans": (lk.KMeans(k), None, [partial(cluster.KMeans, k, random_state=0)]),
        "GaussianMixture": (
            lk.GaussianMixture(k),
            None,
            [partial(mixture.GaussianMixture, k, random_state=0)],
        ),
        "Mixture": (
            lk.Mixture(k),
            None,
            [partial(mixture.GaussianMixture, k, covariance_type="diag", random_state=0)],
        ),
        "RegressionMixture": (lk.RegressionMixture(), "amounts", []),
        "OrdinalRegression": (lk.OrdinalRegression(), "classes", []),
        "AutoMixture": (lk.AutoMixture(k), None, []),
    }


NUMBERS_ONLY = ("GaussianClassifier", "KMeans", "GaussianMixture")
# LightGBM takes minutes to explain a whole table, and BayesianRidge to fit thousands of levels.
EXPLAINED_ROWS, MOST_DENSE_COLUMNS = 500, 1_000
# Each of these takes minutes.
TOO_SLOW = {
    ("LinearClassifier", "2M × 20"),
    ("LinearClassifier", "2M × 3, Polars"),
    ("GaussianMixture", "20k × 500"),
    ("RegressionMixture", "20k × 500"),
}


def seconds(call, warm=False):
    """The best of the runs that fit in 0.1 s, and of at least three.

    A call of over a second is made once, or twice if it must be `warm`.
    """
    times = []
    # Idle BLAS and OpenMP threads spin for a while, and would slow the next contestant.
    time.sleep(0.1)
    while sum(times) < 0.1 or len(times) < (3 if min(times) < 1 else 1 + warm):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def tidied(peer, dense):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    encoder = OneHotEncoder(drop="first", sparse_output=not dense)
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=encoder
    )
    return make_pipeline(columns, peer)


def commands(path, name, ours, peer):
    """Each side as a whole process, from the file to a fitted model."""
    verb = ["fit", "--target", "y"] if estimators(2)[name][1] else ["cluster", "--k", "4"]
    settings = [
        f"--set={k}={v}" for k, v in ours.get_params().items() if k in ("family", "covariance_type")
    ]
    script = (
        f"import polars; from numpy import inf; from {type(peer).__module__} import *; "
        f"t = polars.read_csv({str(path)!r}); {peer!r}"
        ".fit(t.drop('y', strict=False), t[:, -1])"
    )
    if isinstance(peer, Trees):
        script = (
            f"import pandas, trees; t = pandas.read_csv({str(path)!r}); y = t.pop('y').to_numpy(); "
            f"trees.fitted_lightgbm(trees.as_categories(t), y, {peer.has_classes}, threads=2)"
        )
    lines = ["-m", "likelier", *verb, str(path), "--model", name, *settings], ["-c", script]
    run_line = partial(subprocess.run, cwd=Path(__file__).parent, check=True, capture_output=True)
    return [partial(run_line, [sys.executable, *line]) for line in lines]


def peers_for(case, makers):
    for make in makers:
        try:
            peer = make()
        except ModuleNotFoundError:
            continue
        if case.weights is None or has_fit_parameter(peer, "sample_weight"):
            dense = "linear_model" not in type(peer).__module__
            yield tidied(peer, dense) if case.untidy and not isinstance(peer, Trees) else peer


def written(table, suffix):
    """The file, and how a peer reads it."""
    path = Path(SCRATCH.name, f"table.{suffix}")
    getattr(table, f"to_{suffix}")(path, index=False)
    return path, lambda: getattr(pl, f"read_{suffix}")(path).drop("y", strict=False)


class Cell(NamedTuple):
    step: str
    ours: float
    theirs: float = np.nan
    objective: str = ""


def cells(name, case):
    ours, target, makers = estimators(max(len(pd.unique(np.ravel(case.classes))), 4))[name]
    X, y = case.X, getattr(case, target) if target else None
    if case.untidy and name in NUMBERS_ONLY:
        X = X.select_dtypes("number")
        X = X.dropna() if name == "KMeans" else X
    peers, mine, theirs, column = list(peers_for(case, makers)), X, lambda: X, y
    weights = {} if case.weights is None else {"sample_weight": case.weights}
    if case.suffix:
        mine, theirs = written(X if y is None else X.assign(y=y), case.suffix)
        column = None if y is None else "y"
    if case.command:
        calls = commands(mine, name, ours, peers[-1] if peers else None)[: 1 + bool(peers)]
        yield Cell("command", *(seconds(call, warm=True) for call in calls))
        return

    def race(step, call, of_peer):
        able = [peer for peer in peers if step == "predict_dist" or hasattr(peer, step)]
        times = [seconds(partial(of_peer, peer)) for peer in able]
        return Cell(step, seconds(call, warm=True), min(times, default=np.nan))

    fit = race(
        "fit", lambda: ours.fit(mine, column, **weights), lambda p: p.fit(theirs(), y, **weights)
    )
    if y is None and peers and not case.untidy:
        reached, rival = ours.score(X), peers[0].score(X)
        fit = fit._replace(objective=run.verdict((rival - reached) / abs(rival), 1e-6))
    yield fit
    for step in filter(partial(hasattr, ours), ("predict", "predict_proba")):
        yield race(
            step, partial(getattr(ours, step), mine), lambda p, s=step: getattr(p, s)(theirs())
        )
    if hasattr(ours, "explain"):
        head = X[:EXPLAINED_ROWS]
        yield race("explain", partial(ours.explain, head), lambda p: p.explain(head))
    if name == "LinearRegression" and len(ours.coef_) <= MOST_DENSE_COLUMNS:
        # BayesianRidge cannot give a spread for a Polars frame.
        rows = theirs if isinstance(X, np.ndarray) or case.untidy else lambda: theirs().to_numpy()
        peer = linear_model.BayesianRidge()
        peers = [(tidied(peer, dense=True) if case.untidy else peer).fit(rows(), y)]
        yield race(
            "predict_dist",
            lambda: ours.predict_dist(mine),
            lambda p: p.predict(rows(), return_std=True),
        )
    elif hasattr(ours, "predict_dist"):
        yield Cell("predict_dist", seconds(lambda: ours.predict_dist(mine), warm=True))


def applies(name, case_name, target):
    return not (
        (name, case_name) in TOO_SLOW
        or (name.startswith("Auto") and case_name.startswith(("2M", "20k × 500")))
        or (case_name.endswith(", command") and not name.startswith("Auto"))
        or (target == "amounts" and case_name == "25 classes or clusters")
        or (name in NUMBERS_ONLY and case_name == "categories")
    )


def measured(name, case, target):
    """The cells, up to any step at which our model refuses the table."""
    if target and (getattr(case, target) is None or (name == "GLM" and case.amounts.min() < 0)):
        return
    try:
        yield from cells(name, case)
    except (lk.DataError, subprocess.CalledProcessError) as error:
        print(f"  Refused: {getattr(error, 'stderr', error)}", file=sys.stderr)


def main(words):
    rows = []
    with lk.config(threads=2), warnings.catch_warnings(action="ignore"):
        for case_name, make in CASES.items():
            make = cache(make)
            for name, (_, target, _) in estimators(2).items():
                title = f"{name} {case_name}"
                if applies(name, case_name, target) and all(word in title for word in words):
                    for cell in measured(name, make(target is None), target):
                        rows.append((cell.theirs / cell.ours, name, case_name, cell))
                        print(f"{title}, {cell.step}: {rows[-1][0]:.2f}x", file=sys.stderr)
    print("| Ratio | Estimator | Step | Input | Ours | Fastest peer | Objective |")
    print("|---" * 7 + "|")
    for ratio, name, case_name, cell in sorted(rows, key=lambda r: np.nan_to_num(r[0], nan=np.inf)):
        lead, theirs = (
            ("no peer", "") if np.isnan(ratio) else (f"{ratio:.2f}x", run.duration(cell.theirs))
        )
        shown = lead, name, cell.step, case_name, run.duration(cell.ours), theirs, cell.objective
        print(f"| {' | '.join(shown)} |")
    print_summary([row for row in rows if not np.isnan(row[0])])


def print_summary(rows):
    """By estimator: the median and the worst ratio of its fits, and of its other calls."""
    ratios = np.array([row[0] for row in rows])
    print(
        f"\nOf {len(rows)} cells that have a peer, the median is {np.median(ratios):.1f}x, "
        f"{(ratios >= 2).sum()} are at least 2x, and {(ratios < 1).sum()} are slower.\n\n"
        "| Estimator | Fit: median | Fit: worst | Predict: median | Predict: worst |\n"
        + "|---" * 5
        + "|"
    )
    for name in sorted({row[1] for row in rows}):
        shown = [f"`{name}`"]
        for fits in (True, False):
            own = sorted(
                (ratio, case_name.removeprefix("real: "))
                for ratio, model, case_name, cell in rows
                if model == name and (cell.step in ("fit", "command")) == fits
            ) or [(np.nan, "")]
            shown += [f"{np.median([r for r, _ in own]):.1f}x", "{:.2f}x, {}".format(*own[0])]
        print(f"| {' | '.join(shown)} |")


if __name__ == "__main__":
    main(sys.argv[1:])
