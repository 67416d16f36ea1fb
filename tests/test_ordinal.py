import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from r_cases import cases, table_of

import likelier as lk

ORDER = ["poor", "fair", "good"]


@pytest.fixture
def ratings():
    rng = np.random.default_rng(0)
    price = rng.normal(size=300)
    codes = np.digitize(rng.logistic(size=300) - price, [-1, 1])
    return pd.DataFrame({"price": price, "rating": np.take(ORDER, codes)})


@pytest.mark.parametrize("case", cases("outcomes", "ordinal"))
def test_it_matches_clm(case):
    table, expected = table_of(case), case["expected"]
    table = table.loc[table.index.repeat(table.Freq)]
    model = lk.OrdinalRegression(case["formula"], case["levels"]).fit(table)
    assert model.summary().table.index.tolist() == model.term_names_ == list(expected["coef"])
    for ours, theirs in [
        (model.coef_, "coef"),
        (model.coef_se_, "se"),
        (model.thresholds_, "thresholds"),
        (model.thresholds_se_, "thresholds_se"),
    ]:
        assert_allclose(ours, list(expected[theirs].values()), rtol=1e-6)
    assert_allclose(model.log_likelihood_, expected["log_likelihood"])
    assert_allclose(model.predict_proba(table)[expected["rows"]], expected["probabilities"], 1e-6)


def test_two_classes_are_logistic_regression(ratings):
    X, y = ratings[["price"]], ratings.rating == "good"
    ours, logistic = lk.OrdinalRegression().fit(X, y), lk.LogisticRegression().fit(X, y)
    assert_allclose(ours.predict_dist(X).probs, logistic.predict_dist(X).probs, rtol=1e-6)


def test_an_ordered_category_gives_the_order(ratings, tmp_path):
    assert lk.OrdinalRegression().fit(ratings, "rating").classes_.tolist() == sorted(ORDER)
    table = ratings.assign(rating=pd.Categorical(ratings.rating, [*ORDER, "unused"], ordered=True))
    table.to_parquet(tmp_path / "ratings.parquet")
    enum = pl.from_pandas(ratings).cast({"rating": pl.Enum(ORDER)})
    expected = lk.OrdinalRegression(order=ORDER).fit(ratings, "rating")
    for X, y in [
        (table, "rating"),
        (table[["price"]], table.rating),
        (enum, "rating"),
        (tmp_path / "ratings.parquet", "rating"),
    ]:
        model = lk.OrdinalRegression().fit(X, y)
        assert model.classes_.tolist() == ORDER
        assert_allclose(model.coef_, expected.coef_)


def test_an_order_must_have_every_class(ratings):
    with pytest.raises(lk.DataError, match="'rating' has 'fair', which `order` lacks"):
        lk.OrdinalRegression(order=["poor", "good"]).fit(ratings, "rating")


def test_only_the_separated_terms_are_held(ratings):
    top = (ratings.rating == "good") & (ratings.index < 40)
    with pytest.warns(lk.SeparationWarning, match="for 'top':"):
        model = lk.OrdinalRegression(order=ORDER).fit(ratings.assign(top=1.0 * top), "rating")
    assert model.converged_ and 2 < model.coef_[1] < 10
    assert 0.9 < model.predict_dist({"price": [0], "top": [1]}).probs[0, 2] < 1
    with pytest.raises(lk.SeparationError):
        lk.OrdinalRegression(prior=None).fit(np.arange(9.0)[:, None], np.arange(9) // 3)


def test_wholly_separated_classes_are_predicted_rightly():
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = np.digitize(X @ [0.5, 0.3], [-1, 0, 1])
    with pytest.warns(lk.SeparationWarning):
        model = lk.OrdinalRegression().fit(X, y)
    assert model.converged_ and model.predict_dist(X).log_prob(y).mean() > -0.2


def test_it_saves_decides_and_reports_in_its_own_order(ratings, tmp_path):
    lk.save(lk.OrdinalRegression("rating ~ price", ORDER).fit(ratings), tmp_path / "model.lk")
    ratings.to_csv(tmp_path / "ratings.csv", index=False)
    model = lk.load(tmp_path / "model.lk")
    right = np.mean(model.predict(ratings) == ratings.rating)
    assert right > 0.45 and model.score(tmp_path / "ratings.csv") == pytest.approx(right)
    loss = {"stock": {"poor": 5, "fair": 1, "good": 0}, "skip": 1.5}
    risk = model.predict_dist(ratings).probs @ [5, 1, 0]
    policy = lk.Policy(model, loss).fit(ratings)
    assert ((policy.predict(ratings) == "stock") == (risk < 1.5)).all()
    lk.report(model, ratings, tmp_path / "report.html")
    assert "<img" in (tmp_path / "report.html").read_text(encoding="utf-8")
