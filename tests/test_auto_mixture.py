import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from r_cases import r_table
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import likelier as lk
from likelier.cli.main import main

rng = np.random.default_rng


def spending(rows=1200, seed=0):
    """Three segments, which differ in how much they spend on what, and in whether they do."""
    r = rng(seed)
    g = r.choice(3, rows, p=[0.5, 0.3, 0.2])
    logs = np.array([[2, 4, 3, 2], [4, 2, 3, 4], [5, 5, 6, 2]])[g] + r.normal(0, 0.3, (rows, 1))
    buys = np.array([[0.9, 0.9, 0.5, 0.8], [0.9, 0.6, 0.9, 0.9], [0.8, 0.9, 0.9, 0.3]])[g]
    money = r.lognormal(logs, 0.45).round(2) * (r.random((rows, 4)) < buys)
    return pd.DataFrame(money, columns=["food", "wine", "toys", "fuel"]), g


def orders(rows=1200, seed=0):
    r = rng(seed)
    g = r.choice(3, rows)
    count = 1 + r.poisson(np.array([0.8, 5, 22])[g])
    table = {
        "days": np.ceil(r.lognormal(np.array([5, 2, 3.5])[g], 0.5)),
        "orders": count,
        "value": (count * r.lognormal(np.array([4, 5, 3])[g], 0.4)).round(2),
        "channel": np.where(r.random(rows) < np.array([0.3, 0.5, 0.7])[g], "web", "shop"),
    }
    return pd.DataFrame(table), g


def ratings(rows=900, seed=0):
    r = rng(seed)
    g = r.choice(3, rows)
    views = np.array([[4.5] * 4 + [2] * 4, [2] * 4 + [4.5] * 4, [4.5, 2] * 4])
    return pd.DataFrame(r.normal(views[g], 0.9).round().clip(1, 5)).add_prefix("q"), g


@pytest.mark.parametrize("make", [spending, orders, ratings])
@pytest.mark.parametrize("seed", range(2))
def test_it_finds_the_segments_of_customer_tables(make, seed):
    table, g = make(seed=seed)
    model = lk.AutoMixture().fit(table)
    assert model.n_components_ == 3 and adjusted_rand_score(model.labels_, g) > 0.9
    assert model.recurrence_.min() > 0.75
    assert_allclose(model.weights_, np.sort(np.bincount(g))[::-1] / len(g), atol=0.02)
    assert_array_equal(model.predict_proba(table).argmax(axis=1), model.labels_)
    assert_allclose(
        [model.bic(table), model.score(table) * len(g)], [model.bic_, model.log_likelihood_]
    )


SIZE = rng(1).normal(size=(1500, 1))
ONE_GROUP = {
    "skewed": rng(0).lognormal(3 + 0.6 * SIZE, 0.7, (1500, 4)).round(2),
    "zeros": rng(0).lognormal(3 + 0.6 * SIZE, 0.7, (1500, 3)) * (rng(2).random((1500, 3)) < 0.6),
    "gamma": rng(0).gamma(1, np.exp(0.4 * SIZE), (1500, 3)),
    "uniform": rng(0).random((1500, 2)),
    "tailed": rng(0).normal(size=(1500, 4)) / np.sqrt(rng(2).chisquare(3, (1500, 1))),
    "ratings": rng(0).normal(3.5 + 0.7 * SIZE, 0.8, (1500, 6)).round().clip(1, 5),
    "counts": rng(0).poisson(np.exp(0.6 * SIZE + [0, 1, 2])),
}


@pytest.mark.parametrize("name", ONE_GROUP)
def test_one_group_is_not_split_for_its_shape(name):
    model = lk.AutoMixture().fit(ONE_GROUP[name])
    assert model.n_components_ == 1 and "show no segments" in repr(model.summary())


@pytest.mark.parametrize("k", [1, 2, 4, 12])
def test_a_count_that_is_asked_for_is_given(k):
    model = lk.AutoMixture(k).fit(ONE_GROUP["skewed"])
    assert model.n_components_ == len(set(model.labels_)) == k
    assert any("shade into" in note for note in model.notes_) == (k > 1)


def test_refusals_name_the_cause():
    with pytest.raises(lk.DataError, match=r"cannot make 4 segments.*3 distinct rows"):
        lk.AutoMixture(4).fit({"x": [1.0, 2, 7] * 9})
    with pytest.raises(lk.DataError, match="Every column is constant"):
        lk.AutoMixture().fit({"x": [1, 1], "g": ["a", "a"]})


def test_wild_rows_make_no_segment_and_are_the_oddest():
    table, g = spending()
    table.loc[:9, "toys"] = rng(0).uniform(1e6, 1e7, 10)
    model = lk.AutoMixture().fit(table)
    assert model.n_components_ == 3 and adjusted_rand_score(model.labels_[10:], g[10:]) > 0.9
    assert 10 <= model.background_ * len(g) < 20
    oddest = model.anomalies(table).nlargest(10, "unusual")
    assert set(oddest.index) == set(range(10)) and (oddest.unusual_column == "toys").all()


def test_a_tight_clump_of_wild_rows_is_no_segment():
    table, g = spending()
    table.loc[:23] = rng(0).lognormal(12, 0.3, (24, 4))
    assert adjusted_rand_score(lk.AutoMixture().fit(table).labels_[24:], g[24:]) > 0.9


def test_a_total_is_left_out_wherever_it_stands(tmp_path):
    table, _ = spending()
    with pytest.warns(lk.DataWarning, match="Left out 'total'"):
        model = lk.AutoMixture().fit(pd.concat([table.sum(axis=1).rename("total"), table], axis=1))
    assert_array_equal(model.labels_, lk.AutoMixture().fit(table).labels_)
    lk.save(model, tmp_path / "model.lk")
    drawn = lk.load(tmp_path / "model.lk").sample(5)[0]
    assert_allclose(drawn.total, drawn[table.columns].sum(axis=1))


def test_segments_are_described_in_the_columns_own_units():
    table, g = spending()
    model = lk.AutoMixture().fit(table)
    summary, big = model.summary(), table[g == 2]
    values = summary.grids[1].frame()["2"]
    assert_allclose(
        float(values["median toys, where not 0"]), big.toys[big.toys > 0].median(), 0.03
    )
    assert_allclose(float(values["fuel is 0"][:-2]), 100 * (big.fuel == 0).mean(), atol=2)
    assert_allclose(model.means_, table.groupby(g).mean(), rtol=0.1)
    assert "high toys" in summary.table["what sets it apart"][2]
    assert model.distributions_["toys"] == "skewed, so on a log scale, with 0 as a flag"


def test_the_density_is_in_the_columns_own_units():
    x = rng(0).lognormal(3, 1, 4000) * (np.arange(4000) % 4 > 0)
    model, new = lk.AutoMixture(1).fit({"x": x}), np.array([5.0, 20, 90])
    expected = np.log(0.75) + stats.lognorm(1, 0, np.exp(3)).logpdf(new)
    assert_allclose(model.score_samples({"x": [0, *new]}), [np.log(0.25), *expected], atol=0.07)


def test_drawn_and_imputed_cells_are_values_that_the_columns_could_hold():
    table, _ = orders()
    model = lk.AutoMixture().fit(table)
    drawn, g = model.sample(5000)
    assert (drawn.orders % 1 == 0).all() and drawn.orders.min() == 1
    assert_allclose(drawn.value.median(), table.value.median(), rtol=0.1)
    assert adjusted_rand_score(model.predict(drawn), g) > 0.9
    filled = model.impute(table.assign(orders=table.orders.mask(table.index < 300)))
    assert np.corrcoef(filled.orders[:300], table.orders[:300])[0, 1] > 0.85
    assert (filled.orders[300:] == table.orders[300:]).all()


def test_real_applicants_split_into_those_with_a_card_and_those_without():
    table = r_table("AER", "CreditCard")
    model = lk.AutoMixture().fit(table)
    assert 2 <= model.n_components_ <= 5 and model.weights_.max() < 0.8
    assert model.level_probs_["card"][:, 0].max() > 0.9


@pytest.mark.parametrize("model", [lk.GaussianMixture(1), lk.Mixture(1, covariance_type="full")])
def test_how_unusual_a_row_is_follows_the_chi_squared_tail_of_its_cells(model):
    X = rng(0).normal(size=(500, 3)) @ [[1, 0.9, 0.9], [0, 0.3, 0], [0, 0, 0.3]]
    new = np.array([[1, 1, 0], [1, np.nan, 1.5], [np.nan] * 3])
    found, gaps, expected = model.fit(X).anomalies(new), new - X.mean(axis=0), []
    for gap in gaps[:2]:
        seen = ~np.isnan(gap)
        distance = gap[seen] @ np.linalg.solve(np.cov(X[:, seen].T, bias=True), gap[seen])
        expected.append(-np.log10(stats.chi2(seen.sum()).sf(distance)))
    assert_allclose(found.unusual, [*expected, np.nan], rtol=0.03)
    assert found.unusual_column[[0, 2]].tolist() == [model.schema_.numeric[2], ""]


@pytest.mark.parametrize("name", ["auto", "mixture", "kmeans"])
def test_the_command_writes_anomalies_and_the_report_lists_them(name, tmp_path):
    table = pd.DataFrame(rng(0).normal(size=(300, 2)) + np.arange(300)[:, None] % 2 * 30)
    table = table.set_axis(["a", "<b>"], axis=1)
    table.to_csv(clean := tmp_path / "clean.csv", index=False)
    table.loc[7, "<b>"] += 9
    table.to_csv(data := tmp_path / "data.csv", index=False)
    model, page, out = (str(tmp_path / name) for name in ("m.lk", "r.html", "out.csv"))
    main(["cluster", str(clean), "--model", name, "--k", "2", "-o", model])
    main(["predict", model, str(data), "-o", out])
    found = pd.read_csv(out)
    assert found.unusual.argmax() == 7 and found.unusual_column[7] == "<b>"
    lk.report(lk.load(model), data, page)
    text = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "which recur in other samples" in text and "<b>" not in text
    assert ">8</td>" in text.split("The oddest rows")[1].split("</tr>")[1]


@pytest.mark.parametrize(
    ("model", "verdict"),
    [
        (lk.AutoMixture(), "show no distinct segments"),
        (lk.AutoMixture(3), "The model cuts the rows into 3 segments"),
        (lk.GaussianMixture(1), "No fit of more was compared"),
    ],
)
def test_the_verdict_claims_only_what_was_found(model, verdict, tmp_path):
    X = ONE_GROUP["skewed"][:400]
    lk.report(model.fit(X), X, tmp_path / "r.html")
    assert verdict in (tmp_path / "r.html").read_text(encoding="utf-8").split("</h1>")[0]


def test_a_plot_logs_skewed_amounts_and_jitters_ratings():
    from matplotlib.figure import Figure

    table = spending()[0].assign(stars=np.arange(1200) % 5)
    model, ax = lk.AutoMixture(3).fit(table), Figure().subplots()
    lk.plot.clusters(model, table, columns=["toys", "stars"], ax=ax)
    assert (ax.get_xscale(), ax.get_yscale()) == ("symlog", "linear")
    stars = np.concatenate([dots.get_offsets()[:, 1] for dots in ax.collections])
    assert len(set(stars)) == 1200 and np.abs(stars - stars.round()).max() <= 0.3
