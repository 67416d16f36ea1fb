from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from r_cases import cases, table_of
from scipy import special, stats
from sklearn.metrics import adjusted_rand_score

import likelier as lk

rng = np.random.default_rng
PENGUINS = pd.read_csv(Path(__file__).parent.parent / "examples" / "penguins.csv")
MEASURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]


@pytest.mark.parametrize("case", cases("generative", "latent_class"))
@pytest.mark.parametrize("kind", ["categorical", "bernoulli"])
def test_latent_classes_against_r_as_rows_and_as_counts(case, kind):
    table, expected = table_of(case)[case["columns"]], case["expected"]
    counts = table.value_counts().reset_index()
    rows = lk.Mixture(2, kind).fit(table)
    counted = lk.Mixture(2, kind).fit(counts, sample_weight="count")
    for model in rows, counted:
        assert_allclose(model.log_likelihood_, expected["log_likelihood"], rtol=1e-11)
        assert model.n_parameters_ == expected["n_parameters"]
        assert_allclose(sorted(model.weights_), expected["weights"], atol=1e-4)
    assert_allclose([counted.bic_, counted.bic(counts), rows.bic(table)], rows.bic_)
    assert_allclose(counted.predict_proba(table), rows.predict_proba(table), atol=1e-5)


def test_penguin_segments_match_the_best_known_bic():
    model = lk.Mixture(range(2, 7)).fit(PENGUINS[[*MEASURES, "sex"]])
    best = [11506.93, 11182.84, 10908.11, 10854.39, 10842.84]
    assert (model.selection_.bic <= np.add(best, 0.005)).all()
    assert np.isnan(model.score_samples(PENGUINS)).nonzero()[0].tolist() == [3, 271]
    traits = model.summary().table["what sets it apart"]
    assert "high body_mass_g" in traits[model.means_[:, 3].argmax()]
    assert traits.str.contains(r"sex\[female\]").sum() >= 2


def test_penguin_species_with_the_empty_rows_left_in():
    model = lk.Mixture(covariance_type="full").fit(PENGUINS[MEASURES])
    measured = PENGUINS.dropna(subset=MEASURES)
    assert model.n_components_ == 3
    assert adjusted_rand_score(model.predict(measured), measured.species) >= 0.95


KINDS = {"visits": "poisson", "wait": "exponential", "spend": "gamma"}


def mixed(rows=600, holes=0.1):
    r, g = rng(0), np.arange(rows) % 2
    columns = {
        "size": r.normal(2 * g, 1 + g),
        "visits": r.poisson(2 + 4 * g),
        "wait": r.exponential(1 + 2 * g),
        "spend": r.gamma(2 + 5 * g),
        "town": np.where(r.random(rows) < 0.2 + 0.6 * g, "a", "b"),
    }
    return pd.DataFrame(columns).mask(r.random((rows, 5)) < holes), g


def test_the_likelihood_of_a_mixed_table_is_scipys_and_at_a_fixed_point():
    table, _ = mixed()
    kinds = {"visits": "poisson", "wait": "exponential"}
    table = table.drop(columns="spend")
    model = lk.Mixture(2, kinds).fit(table)
    shares, scores = model.predict_proba(table), []
    for w in shares.T:

        def average(values, w=w):
            return np.nansum(w * values) / w[~np.isnan(values)].sum()

        size, town = table["size"], table.town.map({"a": 1.0, "b": 0.0})
        terms = [
            stats.norm(average(size), average((size - average(size)) ** 2) ** 0.5).logpdf(size),
            stats.poisson(average(table.visits)).logpmf(table.visits),
            stats.expon(0, average(table.wait)).logpdf(table.wait),
            stats.bernoulli(average(town)).logpmf(town),
        ]
        scores.append(np.log(w.mean()) + np.nansum(terms, axis=0))
    assert_allclose(model.log_likelihood_, special.logsumexp(scores, 0).sum(), rtol=1e-12)
    assert_allclose(np.nansum(model.score_samples(table)), model.log_likelihood_)
    assert model.n_parameters_ == 1 + 2 * (2 + 1 + 1 + 1)


def test_bic_finds_the_segments_of_a_mixed_table():
    table, g = mixed()
    model = lk.Mixture(range(1, 4), KINDS).fit(table)
    assert model.n_components_ == 2
    assert adjusted_rand_score(model.labels_, g) > 0.8
    history = model.history_
    assert (history.objective.shift()[1:] <= history.bound[1:]).all()
    assert (history.bound <= history.objective).all()


def test_a_fit_to_samples_recovers_the_model():
    model = lk.Mixture(2, KINDS).fit(mixed()[0])
    again = lk.Mixture(2, KINDS).fit(model.sample(20_000)[0])
    means = [each.summary().grids[1].frame() for each in (model, again)]
    assert_allclose(*means, atol=0.1)


def test_impute_fills_the_holes_and_nothing_else():
    table, _ = mixed()
    model = lk.Mixture(2, KINDS).fit(table)
    given = table.assign(note="kept", visits=table.visits.astype("Int64")).set_axis(table.index + 7)
    filled, shares = model.impute(given), model.predict_proba(table)
    assert not filled.isna().any().any() and given.isna().any().any()
    pd.testing.assert_frame_equal(filled.mask(given.isna()), given, check_dtype=False)
    absent = table["size"].isna().to_numpy()
    assert_allclose(filled["size"][absent], shares[absent] @ model.means_[:, 0])
    absent = table.town.isna().to_numpy()
    likelier = np.array(["a", "b"])[(shares[absent] @ model.level_probs_["town"]).argmax(axis=1)]
    assert filled.town[absent].tolist() == likelier.tolist()
    assert model.impute(table.to_dict("list")).town.tolist() == filled.town.tolist()


def test_known_labels_in_a_mixed_table():
    table, g = mixed()
    known = np.where(np.arange(len(g)) < 20, np.array(["regular", "big"])[g], None)
    model = lk.Mixture(2, KINDS).fit(table.assign(kind=known), labels="kind")
    assert model.summary().table.label.tolist() == ["big", "regular"]
    assert (model.predict(table) == 1 - g).mean() > 0.9
    assert model.feature_names_in_.tolist() == table.columns.tolist()


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
def test_topics_of_word_counts(store):
    r, g = rng(0), np.arange(300) % 3
    topics = r.dirichlet(np.full(200, 0.3), 3)
    X = np.array([r.multinomial(40, topics[k]) for k in g])
    model = lk.Mixture(3, "multinomial").fit(store(X))
    assert adjusted_rand_score(model.labels_, g) == 1
    fitted = [X[g == k].sum(axis=0) / X[g == k].sum() for k in range(3)]
    expected = sum(stats.multinomial(40, fitted[k]).logpmf(X[g == k]).sum() for k in range(3))
    assert_allclose(model.log_likelihood_, expected - 300 * np.log(3))
