"""A model file that a release saved opens, whole, in every later one.

Never rewrite a file in `released/`. Running this module adds those that the current format lacks,
with the values that the code which saved them gives. Do so when a format is released.
"""

import json
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from entries import Entry, moments, probabilities
from estimators import ESTIMATORS, distances, memberships
from numpy.testing import assert_allclose
from sklearn.base import clone

import likelier as lk
from likelier.store.archive import FORMAT_VERSION

RELEASED = Path(__file__).parent / "released"
LOSS = {"go": {"yes": 0, "no": "9 + abs(a)"}, "check": 2, "stop": {"yes": 6, "no": 0}}
FORMULA = "~ bs(a, df=4) + poly(b, 2) * g + scale(c)"
SMOOTHS = "~ g + s(a, by=g, k=5) + te(b, c, k=4)"
SEASONS = "~ weekday(day) + s(yearday(day), cyclic=[0.5, 366.5], k=6) + (1 | g:month(day))"
FAMILIES = {"n": "poisson", "size": "gamma", "wait": "exponential", "flag": "bernoulli"}


@dataclass(frozen=True)
class Variant(Entry):
    """A model of a table that is made from the usual one, or that is fitted in another way."""

    table: Callable = lambda X: X
    train: Callable = lambda model, X, y: model.fit(X, y)

    def fit(self, X, y=None):
        with warnings.catch_warnings(action="ignore", category=lk.DataWarning):
            return self.train(clone(self.model), self.table(X), y)


def table_for(entry, X):
    return entry.table(X) if isinstance(entry, Variant) else X


def output(entry, model, X):
    return np.asarray(entry.output(model, table_for(entry, X)))


def risks(policy, X):
    return np.c_[policy.risk(X), policy.predict(X) == "check"]


def redundant(X):
    return X.assign(constant=3.0, total=X.a + 2 * X.b)


def dated(X):
    return X.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta((X.a**2).round(), "D"))


def counts(X):
    b, c = X.b.astype(float), X.c.astype(float)
    return X.assign(n=b.abs().round(), size=np.exp(c / 4), wait=c**2, flag=1 * (X.a > 2))


def words(X):
    return scipy.sparse.csr_array(np.floor(np.c_[X.clip(0), (-X).clip(0)]))


def in_two_batches(model, X, y):
    return model.partial_fit(X[:100], y[:100] == "yes").partial_fit(X[100:], y[100:] == "yes")


def with_known_labels(model, X, _):
    return model.fit(X, labels=np.select([X.a > 7, X.b > 8], [20, 10], -1))


NUMBERS = {"categories": False, "missing": False}
ENTRIES = [
    *ESTIMATORS,
    Entry(
        "formula", lk.GLM(lk.Tweedie(1.5), prior=lk.ElasticNetPrior(), formula=FORMULA), "amount"
    ),
    Entry(
        "policy",
        lk.Policy(lk.LogisticRegression(), LOSS, {"no": 0.3, "yes": 0.7}, {"check": 2}),
        "binary",
        risks,
    ),
    Entry("smooths", lk.GLM("gamma", formula=SMOOTHS), "amount", moments),
    Entry("random-effects", lk.LinearRegression(formula="~ a + c + (1 + a | g)"), "real", moments),
    Entry("zeros", lk.GLM("negative_binomial", dispersion="~ a", zeros="~ 1"), "count", moments),
    Variant(
        "seasons", lk.LogisticRegression(formula=SEASONS), "classes", probabilities, table=dated
    ),
    Variant("auto-dates", lk.AutoClassifier(), "classes", probabilities, table=dated),
    Variant(
        "auto-zeros",
        lk.AutoRegressor(),
        "amount",
        moments,
        train=lambda model, X, y: model.fit(X, y * (y > 1)),
    ),
    Variant(
        "auto-extremes",
        lk.AutoRegressor(),
        "real",
        moments,
        train=lambda model, X, y: model.fit(X, y + 40 * (np.arange(len(y)) % 12 == 0)),
    ),
    Entry("auto-counts", lk.AutoRegressor(), "count", moments),
    Entry("amounts", lk.Policy(lk.LinearRegression(), lk.AsymmetricLoss(3, 1)), "real"),
    Variant(
        "gaussian-batches",
        lk.GaussianClassifier("tied"),
        "binary",
        probabilities,
        table=redundant,
        train=in_two_batches,
        **NUMBERS,
    ),
    Variant(
        "gaussian-dates",
        lk.GaussianClassifier(["diag", "EVI"], {0: 0.2, 1: 0.3, 2: 0.5}, 0.1),
        "classes",
        probabilities,
        table=dated,
        **NUMBERS,
    ),
    Variant("naive-bayes-counts", lk.NaiveBayes(FAMILIES), "binary", probabilities, table=counts),
    Variant("naive-bayes-sparse", lk.NaiveBayes(), "binary", probabilities, table=words, **NUMBERS),
    Variant(
        "gaussian-mixture-labels",
        lk.GaussianMixture(covariance_type="tied", n_init=2),
        None,
        memberships,
        table=redundant,
        train=with_known_labels,
        **NUMBERS,
    ),
    Entry(
        "k-means-cosine",
        lk.KMeans(range(2, 5), "cosine").set_output(transform="pandas"),
        None,
        distances,
        **NUMBERS,
    ),
    Variant(
        "policy-prefit",
        lk.NaiveBayes(),
        "binary",
        risks,
        train=lambda model, X, y: lk.Policy(model.fit(X, y), LOSS, abstain=1.5, prefit=True),
    ),
]
BY_NAME = {entry.name: entry for entry in ENTRIES}
every_file = pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("*/*.lk")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)


def parameters(model):
    inner = getattr(model, "model_", model)
    names = "coef_", "intercept_", "means_", "weights_", "cluster_centers_"
    return {
        name: np.asarray(getattr(inner, name)).tolist() for name in names if hasattr(inner, name)
    }


def plain(value):
    """As JSON would give it back. A `TypeError` if it is one of the package's inner objects."""

    def listed(part):
        if isinstance(part, np.ndarray | np.generic):
            return part.tolist()
        if isinstance(part, pd.DataFrame):
            return part.to_dict("list")
        raise TypeError

    return json.loads(json.dumps(value, default=listed))


def attributes(model):
    inner, found = getattr(model, "model_", model), {}
    for name in dir(inner):
        if name.endswith("_") and name[0] != "_" and name not in ("labels_", "gaps_"):
            with suppress(TypeError):
                if not isinstance(value := getattr(inner, name), tuple):
                    found[name] = plain(value)
    return found


def assert_same(now, then, name):
    if isinstance(then, dict):
        for key in then:
            assert_same(now[key], then[key], f"{name} {key}")
    elif np.asarray(then).dtype.kind == "f":
        # Processors round differently.
        assert_allclose(now, then, rtol=1e-7, atol=1e-9, strict=True, err_msg=name)
    else:
        assert now == then, name


def figures(text):
    return set(re.findall(r"-?\d[\d,]*\.?\d*", text))


def recorded(path, suffix):
    return json.loads(path.with_suffix(suffix).read_text())


def updated(entry, model, X, y):
    """The output after one more batch."""
    with warnings.catch_warnings(action="ignore"):
        model.partial_fit(table_for(entry, X), y)
    return output(entry, model, X)


@every_file
def test_a_released_file_has_the_same_parameters_and_predictions(path):
    model, then = lk.load(path), recorded(path, ".json")
    now = parameters(model)
    assert now.keys() == then["parameters"].keys()
    for name, values in then["parameters"].items():
        # A Gaussian classifier's planes are not stored, but worked out from its covariance.
        derived = isinstance(model, lk.GaussianClassifier) and name in ("coef_", "intercept_")
        assert_allclose(now[name], values, rtol=0, atol=1e-14 * derived, strict=True)
    found = output(BY_NAME[path.stem], model, pd.DataFrame(then["rows"]))
    assert_allclose(found, then["output"], atol=1e-9)


@every_file
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_released_file_opens_whole_and_can_be_updated(path, saved_again, tmp_path):
    model, then = lk.load(path), recorded(path, ".fitted.json")
    if saved_again:
        lk.save(model, tmp_path / "again.lk")
        model = lk.load(tmp_path / "again.lk")
    assert_same(attributes(model), then["attributes"], "model")
    # A summary may be reworded or gain figures, but must lose none.
    assert figures(str(model.summary())) >= figures(then["summary"])
    if batch := then["batch"]:
        found = updated(BY_NAME[path.stem], model, pd.DataFrame(batch["rows"]), batch["y"])
        assert_allclose(found, batch["output"], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", BY_NAME)
def test_a_released_file_has_a_report_with_plots(name, tmp_path, plain_margins):
    # The oldest file lacks the most keys, and is migrated to pass through every later reader.
    path = min(RELEASED.glob(f"*/{name}.lk"))
    entry, model = BY_NAME[path.stem], lk.load(path)
    X, y = rows_for(entry, model, 120)
    with warnings.catch_warnings(action="ignore", category=lk.DataWarning):
        lk.report(model, table_for(entry, X), tmp_path / "report.html", y)
    assert "<img" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("entry", ENTRIES, ids=BY_NAME)
def test_the_current_format_gives_back_the_same_bits(entry, tmp_path):
    X, y = entry.data(120)
    lk.save(model := entry.fit(X, y), tmp_path / "first.lk")
    lk.save(loaded := lk.load(tmp_path / "first.lk"), tmp_path / "second.lk")
    assert (tmp_path / "first.lk").read_bytes() == (tmp_path / "second.lk").read_bytes()
    assert output(entry, loaded, X).tobytes() == output(entry, model, X).tobytes()
    assert json.dumps(attributes(loaded)) == json.dumps(attributes(model))
    assert repr(loaded) == repr(model) and str(loaded.summary()) == str(model.summary())


def test_every_estimator_has_a_released_file():
    assert {path.stem for path in RELEASED.glob("*/*.lk")} == set(BY_NAME)


def rows_for(entry, model, count):
    X, y = entry.data(count, seed=1, complete=True)
    of_truth = y is not None and isinstance(entry, Variant) and entry.train is in_two_batches
    return X, y == "yes" if of_truth else y


def record(entry, path):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        X, y = entry.data()
        lk.save(model := entry.fit(X, y), path)
        rows = X[:8].astype(object).where(X[:8].notna(), None)
        then = {
            "parameters": parameters(model),
            "rows": rows,
            "output": output(entry, model, X[:8]),
        }
        path.with_suffix(".json").write_text(json.dumps(plain(then)) + "\n")
    if not path.with_suffix(".fitted.json").exists():
        model = lk.load(path)
        then = {"attributes": attributes(model), "summary": str(model.summary()), "batch": None}
        if hasattr(model, "partial_fit"):
            X, y = rows_for(entry, model, 12)
            # Some fits cannot be resumed, such as one that had missing cells.
            with suppress(ValueError):
                then["batch"] = {"rows": X, "y": y, "output": updated(entry, model, X, y)}
        path.with_suffix(".fitted.json").write_text(json.dumps(plain(then)) + "\n")


if __name__ == "__main__":
    for entry in ENTRIES:
        record(entry, RELEASED / f"v{FORMAT_VERSION}" / f"{entry.name}.lk")
