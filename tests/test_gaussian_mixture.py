import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from r_cases import cases, r_table, table_of
from scipy import special, stats
from sklearn import mixture
from sklearn.datasets import load_digits, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import likelier as lk
from likelier.data.training import read_training
from likelier.groups.covariances import ALIASES, STRUCTURES
from likelier.groups.gaussians import Gaussians
from likelier.groups.parts import NormalPart, Product
from likelier.mixtures.mixing import ProductMixing
from likelier.mixtures.pilot import PilotSample

rng = np.random.default_rng


def clusters(rows=600, d=3, k=3, apart=2.5, seed=0):
    r, g = rng(seed), np.arange(rows) % k
    mixing = np.eye(d) + r.normal(size=(k, d, d)) / (2 * d**0.5)
    noise = np.einsum("ij,ijk->ik", r.normal(size=(rows, d)), mixing[g])
    return noise + apart * r.normal(size=(k, d))[g], g


def with_holes(X, share=0.15):
    return np.where(rng(1).random(X.shape) < share, np.nan, X)


def same_partition(found, expected):
    return adjusted_rand_score(found, expected) == 1


def log_joint(model, X):
    """By SciPy, over each row's observed cells."""
    scores = np.tile(np.log(model.weights_), (len(X), 1))
    for seen in np.unique(~np.isnan(X), axis=0):
        rows = (np.isnan(X) != seen).all(axis=1)
        for k, (mean, cov) in enumerate(zip(model.means_, model.full_covariances_)):
            if seen.any():
                normal = stats.multivariate_normal(mean[seen], cov[np.ix_(seen, seen)])
                scores[rows, k] += normal.logpdf(X[rows][:, seen])
    return scores


@pytest.mark.parametrize("case", cases("generative", "mclust"))
def test_against_mclust(case):
    X, best = table_of(case)[case["columns"]], 0
    for code, expected in case["expected"]["models"].items():
        model = lk.GaussianMixture(case["k"], code).fit(X)
        assert model.n_parameters_ == expected["n_parameters"]
        assert expected["log_likelihood_default"] - 1e-8 <= model.log_likelihood_
        assert model.log_likelihood_ <= expected["log_likelihood"] + 1e-6
        if model.log_likelihood_ > expected["log_likelihood"] - 1e-6:
            best, order = best + 1, model.means_[:, 0].argsort()
            covariances = model.full_covariances_[order]
            assert_allclose(covariances, expected["covariances"], rtol=1e-3, atol=1e-4)
    assert best >= 12


@pytest.mark.parametrize("case", cases("generative", "mvn_missing"))
def test_missing_cells_against_r(case):
    X, expected = table_of(case)[case["columns"]], case["expected"]
    model = lk.GaussianMixture(1).fit(X)
    assert_allclose(model.means_[0], expected["mean"])
    assert_allclose(model.covariances_[0], expected["covariance"], rtol=1e-6)
    assert_allclose(model.log_likelihood_, expected["log_likelihood"], rtol=1e-12)
    assert model.n_parameters_ == expected["n_parameters"]
    filled = expected["conditional_means"]
    assert_allclose(model.impute(X)[: len(filled)], filled, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize(("d", "apart"), [(3, 1), (3, 1e3), (30, 0.3)])
def test_each_step_is_scikit_learns(name, d, apart):
    X, g = clusters(d=d, apart=apart)
    units = {"full": np.tile(np.eye(d), (3, 1, 1)), "tied": np.eye(d), "diag": np.ones((3, d))}
    start = {
        "means_init": np.array([X[g == k][:5].mean(axis=0) for k in range(3)]),
        "weights_init": [0.2, 0.3, 0.5],
        "precisions_init": units.get(name, np.ones(3)),
    }
    ours = lk.GaussianMixture(3, name, tol=0, max_iter=4, **start).fit(X)
    theirs = mixture.GaussianMixture(
        3, covariance_type=name, tol=0, max_iter=4, reg_covar=0, **start
    )
    theirs.fit(X)
    assert ours.n_iter_ == 4
    for attribute in "weights_", "means_", "covariances_":
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), rtol=1e-6, atol=1e-8)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), rtol=1e-6)
    assert_allclose([ours.bic(X), ours.bic_, ours.aic(X)], [theirs.bic(X)] * 2 + [theirs.aic(X)])


@pytest.mark.parametrize("code", STRUCTURES)
def test_with_holes_the_bound_stays_under_a_rising_objective(code):
    X = with_holes(clusters(300, apart=1.5)[0])
    model = lk.GaussianMixture(3, code, n_init=1).fit(X)
    objective, bound = model.history_.objective.to_numpy(), model.history_.bound.to_numpy()
    assert model.converged_
    assert (objective[:-1] <= bound[1:]).all() and (bound <= objective).all()
    assert objective[0] < bound[1] < objective[1]
    expected = log_joint(model, X)
    assert_allclose([model.log_likelihood_, objective[-1]], special.logsumexp(expected, 1).sum())
    assert_allclose(model.predict_proba(X), special.softmax(expected, 1), atol=1e-10)
    assert_array_equal(model.labels_, expected.argmax(axis=1))


@pytest.mark.parametrize(("d", "k", "name"), [(5, 10, "full"), (5, 10, "tied"), (24, 2, "full")])
def test_rows_with_holes_are_scored_among_many_components_or_columns(d, k, name):
    X = with_holes(clusters(900, d, k)[0], 0.1)
    model = lk.GaussianMixture(k, name, tol=0, max_iter=3).fit(X)
    assert_allclose(model.score_samples(X[:60]), special.logsumexp(log_joint(model, X[:60]), 1))
    assert (np.diff(model.history_.objective) > 0).all()


def test_the_bound_is_jensens():
    X, _ = clusters(apart=1)
    first, second = (lk.GaussianMixture(means_init=X[:3], tol=0, max_iter=k).fit(X) for k in (1, 2))
    Q = first.predict_proba(X)
    expected = (Q * log_joint(second, X)).sum() + special.entr(Q).sum()
    assert_allclose(second.history_.bound[2], expected)
    assert_allclose(second.history_.objective[1], first.log_likelihood_)


@pytest.mark.parametrize("name", ["full", "diag"])
@pytest.mark.parametrize("apart", [2, 1e3])
def test_with_holes_the_fit_is_a_peak(name, apart):
    X = with_holes(clusters(200, 2, 2, apart)[0])
    model = lk.GaussianMixture(2, name).fit(X)

    def height(shift, stretch):
        moved = {"means_": model.means_ + shift, "weights_": model.weights_}
        moved["full_covariances_"] = model.full_covariances_ * stretch
        return special.logsumexp(log_joint(type("Fit", (), moved), X), 1).sum()

    for step in np.eye(4).reshape(4, 2, 2) * 1e-4:
        assert abs(height(step, 1) - height(-step, 1)) < 1e-7
    assert abs(height(0, 1 + 1e-4) - height(0, 1 - 1e-4)) < 1e-7


def test_a_vanishing_shared_variance_gives_a_step_of_k_means():
    X, _ = clusters(apart=1)
    nearest = ((X[:, None] - X[:3]) ** 2).sum(axis=2).argmin(axis=1)
    sharp = np.tile(1e9 * np.eye(3), (3, 1, 1))
    model = lk.GaussianMixture(3, "EII", means_init=X[:3], precisions_init=sharp, tol=0, max_iter=1)
    assert_allclose(model.fit(X).means_, [X[nearest == k].mean(axis=0) for k in range(3)])


@pytest.mark.parametrize("name", ALIASES)
def test_float32_keeps_its_variance(name):
    model = lk.GaussianMixture(1, name).fit((30000 + np.arange(1000) % 8 / 8).astype("f4")[:, None])
    assert_allclose([model.means_.item(), model.covariances_.item()], [30000.4375, 0.08203125])


def test_columns_in_very_different_units():
    g = np.repeat([0, 1], 100)
    X = (rng(19).normal(size=(200, 2)) + np.outer(g, [0, 6])) * [1e4, 1e-4]
    model = lk.GaussianMixture(2).fit(X)
    assert same_partition(model.predict(X), g)
    assert_allclose(model.log_likelihood_, -693.9952581, rtol=1e-9)
    assert_allclose(sorted(model.weights_), [0.499794508, 0.500205492], rtol=1e-8)


@pytest.mark.parametrize("name", ["full", "tied"])
def test_spikes_on_rounded_data_never_win(name):
    model = lk.GaussianMixture(range(1, 11), name).fit(rng(20).normal(50, 2, (500, 1)).round())
    found = [model.n_components_, model.means_.item(), model.covariances_.item(), model.bic_]
    assert_allclose(found, [1, 49.82, 4.2916, 2159.697561])
    collapsed = model.selection_.query("status in ['collapsed', 'spurious']")
    assert len(collapsed) and collapsed.bic.isna().all()


def test_a_plateau_is_crossed_in_few_steps():
    r = rng(21)
    model = lk.GaussianMixture(2).fit(np.r_[r.normal(0, 1, 800), r.normal(2, 1, 200)][:, None])
    assert_allclose(model.log_likelihood_, -1632.462108, atol=5e-7, rtol=0)
    found = [model.weights_, model.means_.ravel(), model.covariances_.ravel() ** 0.5]
    expected = [[0.866690, 0.133310], [0.135687, 2.473485], [1.003842, 0.832750]]
    assert_allclose(found, expected, atol=1e-6, rtol=0)
    assert model.n_iter_ < 200


def test_missing_values_borrow_from_the_other_column():
    X = np.c_[np.arange(1, 9.0), [2, 3, 5, 4, 7, np.nan, np.nan, np.nan]]
    model = lk.GaussianMixture(1).fit(X)
    assert_allclose(model.means_[0], [4.5, 5.85])
    assert_allclose(model.covariances_[0], [[5.25, 5.775], [5.775, 6.8925]])
    assert_allclose(model.log_likelihood_, -23.53864789)


@pytest.mark.parametrize("k", [3, 4])
def test_a_change_of_axes_changes_no_full_fit(k):
    X, _ = clusters(400, apart=1.5)
    mixing = rng(2).normal(size=(3, 3)) * [1, 100, 0.01]
    plain, mixed = lk.GaussianMixture(k).fit(X), lk.GaussianMixture(k).fit(X @ mixing)
    assert_allclose(
        mixed.log_likelihood_ + 400 * np.linalg.slogdet(mixing)[1], plain.log_likelihood_
    )
    assert same_partition(mixed.labels_, plain.labels_)


@pytest.mark.parametrize(
    ("rows", "far", "width"), [(300, 1e9, 1), (300, 50, 1e-7), (60_000, 1e3, 0.01)]
)
@pytest.mark.parametrize("name", ["full", "diag"])
def test_a_small_tight_cluster_is_kept_however_far(name, rows, far, width):
    g = np.r_[np.arange(rows) % 2, [2] * 12]
    X = rng(0).normal(size=(len(g), 2)) * np.array([1, 1, width])[g, None]
    X += np.array([0, 12, far])[g, None]
    model = lk.GaussianMixture(3, name).fit(X)
    assert same_partition(model.labels_, g)
    assert_allclose(np.diag(model.full_covariances_[2]), X[g == 2].var(axis=0), rtol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_no_component_settles_on_an_outlier_or_a_repeated_value(seed):
    X = np.vstack([clusters(300, 2, 2, 4)[0], [[40, 40]], [[1.0, 1.0]] * 8])
    model = lk.GaussianMixture(random_state=seed).fit(X)
    assert model.weights_.min() * len(X) > 3
    assert np.linalg.eigvalsh(model.covariances_).min() > 1e-4


def test_a_count_that_must_collapse_is_held_by_a_prior():
    x = np.repeat([[0.0], [10], [50]], 1000, axis=0)
    with pytest.warns(lk.DataWarning, match="a weak prior"):
        model = lk.GaussianMixture(3).fit(x)
    assert_allclose(model.means_, [[0], [10], [50]], atol=1e-9)
    # Each component has three more rows, whose sd is the step of 10 between the nearest values.
    assert_allclose(model.covariances_.ravel(), 3 * 10**2 / 1003)
    assert_allclose(model.log_likelihood_, model.score_samples(x).sum())


@pytest.mark.parametrize("code", STRUCTURES)
def test_where_zeros_collapse_every_start_the_count_and_the_structure_are_kept(code):
    X, g = clusters(apart=10)
    X[:, 1] = 20 * g
    with warnings.catch_warnings(record=True):
        warnings.simplefilter("always")
        model = lk.GaussianMixture(3, code, n_init=2).fit(X)
    assert (model.n_components_, model.covariance_type_) == (3, code) and model.converged_
    assert same_partition(model.labels_, g)
    assert any("weak prior" in note for note in model.notes_) != STRUCTURES[code].spherical
    assert (np.diff(model.history_.objective) >= 0).all()


def test_under_the_prior_columns_that_nearly_repeat_others_leave_the_clusters_whole():
    minutes, g = clusters(900, apart=10)
    X = np.c_[minutes.round(1), (0.17 * minutes.round(1)).round(2), g == 0]
    with pytest.warns(lk.DataWarning, match="a weak prior"):
        model = lk.GaussianMixture(3).fit(X)
    assert same_partition(model.labels_, g)
    # Each charge is its minutes' to the nearest cent, and the prior must not blur that.
    rate = np.array([0.17, 0, 0, -1, 0, 0, 0])
    assert (rate @ model.covariances_ @ rate).max() < 0.01**2 / 8


@pytest.mark.parametrize("name", ["full", "tied"])
def test_a_step_with_holes_takes_each_rows_conditional_moments(name):
    X = with_holes(clusters(120, 22, 2, apart=0.2)[0], 0.2)
    fit = partial(lk.GaussianMixture, 2, name, means_init=np.nan_to_num(X[:2]) / 9, tol=0)
    before, after = (fit(max_iter=steps).fit(X) for steps in (1, 2))
    Q, scatters = before.predict_proba(X), []
    for q, mean, S, found in zip(Q.T, before.means_, before.full_covariances_, after.means_):
        filled, hidden = X.copy(), np.zeros_like(S)
        for row, share in zip(filled, q):
            seen = ~np.isnan(row)
            slopes = np.linalg.solve(S[np.ix_(seen, seen)], S[seen])
            row[:] = mean + (row - mean)[seen] @ slopes
            hidden += share * (S - S[:, seen] @ slopes)
        assert_allclose(found, q @ filled / q.sum(), atol=1e-9)
        scatters.append((filled - found).T * q @ (filled - found) + hidden)
    own, shared = scatters / Q.sum(axis=0)[:, None, None], sum(scatters) / len(X)
    assert_allclose(after.covariances_, own if name == "full" else shared, atol=1e-9)


@pytest.mark.parametrize("code", STRUCTURES)
@pytest.mark.parametrize("holes", [0, 0.15])
def test_runs_that_step_together_step_as_each_would_alone(code, holes):
    X = with_holes(clusters(200, apart=1.5)[0], holes)
    block, sd = read_training(X, {}, target="none").blocks.sample(200), np.nanstd(X, axis=0)
    spread = Gaussians(np.nanmean(X, axis=0)[None], sd[None] ** 2).shaped_for(STRUCTURES[code])
    blank = Product(np.ones(1), (NormalPart(np.arange(3), spread, code, sd),))
    model, pilot = ProductMixing(blank, 200, np.zeros(3), None), PilotSample(block, True, 1.0)
    heat = model.heat(pilot, [np.arange(200) % k for k in (3, 1, 4)], (3, 1, 4))
    objectives, following = heat.step()
    for run, objective in enumerate(objectives):
        own = type("Fit", (), {"weights_": (start := heat.parameters(run)).weights})
        own.means_, own.full_covariances_ = (
            start.normal.gaussians.means,
            start.normal.gaussians.matrices,
        )
        assert_allclose(objective, special.logsumexp(log_joint(own, X), 1).sum())
        alone = model.solve(model.expect(pilot.source(1), start)[1], start).normal.gaussians
        together = following.parameters(run).normal.gaussians
        assert_allclose(together.means, alone.means, atol=1e-10)
        # Estimates that iterate take fewer sweeps in a race.
        assert_allclose(together.covariances, alone.covariances, atol=0.02)


def test_tight_clusters_of_rounded_values_are_kept_where_they_lie_apart():
    g = np.arange(600) % 2
    x = (40 * g + rng(0).normal(0, 0.3, 600)).round()[:, None]
    assert same_partition(lk.GaussianMixture(range(1, 4)).fit(x).labels_, g)


def test_spare_components_of_a_large_table_do_not_settle_on_its_oddest_rows():
    X, _ = clusters(60_000, 4, apart=5)
    model = lk.GaussianMixture(5).fit(X)
    assert model.covariance_type_ == "full"
    assert model.log_likelihood_ > lk.GaussianMixture(3).fit(X).log_likelihood_


def test_a_grid_of_clusters():
    g = np.repeat(np.arange(49), 20)
    X = np.c_[g // 7, g % 7] + rng(18).normal(0, 0.1, (980, 2))
    assert same_partition(lk.GaussianMixture(49).fit(X).labels_, g)


def test_a_few_clusters_among_many_columns():
    g = np.arange(900) % 3
    X = rng(0).normal(size=(900, 25)) + 2 * rng(1).normal(size=(3, 25))[g]
    assert same_partition(lk.GaussianMixture(3, n_init=4).fit(X).labels_, g)


@pytest.mark.parametrize(("rows", "k"), [(400, 1), (20_000, 4), (1200, 12)])
def test_bic_finds_the_count(rows, k):
    X, _ = clusters(rows, 2, k, 30)
    model = lk.GaussianMixture(n_init=3).fit(X)
    assert model.n_components_ == k
    assert model.selection_.query("chosen").bic.item() == model.selection_.bic.min() == model.bic_


def test_bic_finds_the_structure_and_icl_prefers_clusters_that_lie_apart():
    X = rng(0).normal(size=(900, 2)) * [1, 3] + np.array([[0, 0], [3, 0], [20, 20]]).repeat(300, 0)
    model = lk.GaussianMixture(range(2, 4), "auto").fit(X)
    assert (model.n_components_, model.covariance_type_) == (3, "EEI")
    apart = lk.GaussianMixture(range(2, 4), "diag", "icl").fit(X)
    assert apart.n_components_ == 2
    assert_allclose(apart.icl(X), apart.bic_ + 2 * special.entr(apart.predict_proba(X)).sum())
    assert_allclose(apart.selection_.icl[0], apart.icl(X))


def test_a_row_with_no_cell_has_no_score():
    X, _ = clusters()
    model, new = lk.GaussianMixture(3).fit(X), np.array([[np.nan] * 3, X[0], X[0] + 50])
    scores = model.score_samples(new)
    assert np.isnan(scores[0]) and scores[1] > scores[2]
    assert_allclose(model.score(new), scores[1:].mean())
    assert_allclose(model.predict_proba(new)[0], model.weights_)
    assert_allclose(model.impute(new), [X.mean(axis=0), *new[1:]])


def test_a_fit_to_samples_recovers_the_model():
    model = lk.GaussianMixture(3).fit(clusters()[0])
    X, g = model.sample(30_000)
    assert_allclose(np.bincount(g) / len(g), model.weights_, atol=0.01)
    assert_allclose(lk.GaussianMixture(3).fit(X).covariances_, model.covariances_, atol=0.1)


def test_redundant_columns_are_named_and_change_nothing():
    X, _ = clusters()
    wide = pd.DataFrame(X, columns=[*"abc"]).assign(d=X[:, 0] + X[:, 1], e=3.0).astype("f4")
    with pytest.warns(lk.DataWarning) as caught:
        model = lk.GaussianMixture(3).fit(wide)
    assert [str(w.message)[:12] for w in caught] == ["Left out 'e'", "Left out 'd'"]
    plain = lk.GaussianMixture(3).fit(wide[[*"abc"]])
    assert_allclose(model.predict_proba(wide), plain.predict_proba(wide), atol=1e-6)
    drawn = model.sample(5)[0]
    assert_allclose([drawn.d, drawn.e], [drawn.a + drawn.b, [3] * 5], atol=1e-5)


def test_known_labels_fix_their_rows_and_name_the_components():
    iris = r_table("datasets", "iris")
    few = iris.assign(Species=iris.Species.where(iris.index % 10 == 0))
    model = lk.GaussianMixture(3).fit(few, labels="Species")
    assert model.known_labels_ == ["setosa", "versicolor", "virginica"]
    X, truth = iris.drop(columns="Species"), np.arange(150) // 50
    assert (model.predict(X) == truth).mean() > 0.95
    codes, scores = np.where(iris.index % 10 == 0, truth, -1), log_joint(model, X.to_numpy())
    expected = np.where(codes < 0, special.logsumexp(scores, 1), scores[np.arange(150), codes])
    assert_allclose(model.log_likelihood_, expected.sum())
    assert_allclose(lk.GaussianMixture(3).fit(X, labels=codes).means_, model.means_)
    supervised = lk.GaussianClassifier().fit(iris, "Species")
    every = lk.GaussianMixture(3).fit(X, labels=iris.Species)
    assert_allclose(every.covariances_, supervised.covariances_)
    with pytest.raises(lk.DataError, match="labels name 3 groups"):
        lk.GaussianMixture(2).fit(X, labels=codes)


def test_rows_that_were_left_out_have_no_label():
    X, g = clusters(apart=10)
    model = lk.GaussianMixture(3).fit(X, sample_weight=np.arange(600) > 4)
    assert (model.labels_[:5] == -1).all() and same_partition(model.labels_[5:], g[5:])


def test_a_few_plain_steps_extend_one_path():
    X, _ = clusters(apart=1)
    short, long = (lk.GaussianMixture(3, tol=0, max_iter=k).fit(X) for k in (2, 5))
    assert (short.n_iter_, long.n_iter_) == (2, 5)
    pd.testing.assert_frame_equal(short.history_, long.history_[:3])


def test_running_out_of_steps_is_reported():
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        assert not lk.GaussianMixture(3, max_iter=2).fit(clusters(apart=1)[0]).converged_


def test_refusals_name_the_cause():
    with pytest.raises(lk.DataError, match="3 distinct rows"):
        lk.GaussianMixture(5).fit(np.repeat([[0, 0], [1, 0], [0, 5.0]], 4, axis=0))
    with pytest.raises(lk.DataError, match=r"'g' holds text.*Use Mixture"):
        lk.GaussianMixture().fit({"x": [1, 2], "g": ["a", "b"]})
    with pytest.raises(lk.DataError, match="no spread in some direction"):
        lk.GaussianMixture().fit(rng(0).normal(size=(5, 9)))
    with pytest.raises(ValueError, match="n_components must be"):
        lk.GaussianMixture(2.5).fit(clusters()[0])
    with pytest.raises(ValueError, match="means_init must have 3"):
        lk.GaussianMixture(means_init=[[0, 1]]).fit(clusters()[0])


def test_clusters_whose_overlap_only_a_large_table_can_resolve():
    r = rng(7)
    g, centres, widths = (
        r.integers(4, size=2_000_000),
        r.normal(0, 2, (4, 3)),
        r.uniform(0.6, 1.4, (4, 3)),
    )
    model = lk.GaussianMixture(4).fit(r.standard_normal((len(g), 3)) * widths[g] + centres[g])
    assert_allclose(model.weights_, 0.25, atol=0.01)


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("name", ["full", "diag"])
def test_pixels_that_are_nearly_always_blank_do_not_decide_the_clusters(name):
    X, digit = load_digits(return_X_y=True)
    with pytest.warns(lk.DataWarning, match="a weak prior"):
        model = lk.GaussianMixture(10, name).fit(X)
    assert adjusted_rand_score(model.labels_, digit) > 0.35


def test_if_the_few_starts_asked_for_all_collapse_more_are_tried_before_giving_up():
    X = make_blobs(30, centers=[[0, 0, 0], [1, 1, 1]], cluster_std=0.1, random_state=0)[0]
    X.ravel()[np.random.RandomState(42).choice(X.size, 10, replace=False)] = np.nan
    assert lk.GaussianMixture(3, n_init=4, random_state=0).fit(X).weights_.min() > 5 / 30
