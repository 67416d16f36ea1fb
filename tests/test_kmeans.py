from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from r_cases import r_table
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import likelier as lk
from likelier.engine.local import LocalSource
from likelier.kmeans.lloyd import Lloyd
from likelier.kmeans.points import METRICS, Points

rng = np.random.default_rng
SCIPY_NAMES = {"euclidean": "euclidean", "cosine": "cosine", "manhattan": "cityblock"}
every_metric = pytest.mark.parametrize("metric", METRICS)


def blobs(rows, columns, clusters, spread, seed=0):
    r = rng(seed)
    labels = r.integers(clusters, size=rows)
    return r.normal(size=(rows, columns)) + r.normal(0, spread, (clusters, columns))[labels], labels


@pytest.mark.parametrize("seed", range(10))
def test_iris_reaches_the_best_of_2000_starts_in_r(seed):
    # scikit-learn's copy of iris is R's.
    model = lk.KMeans(3, random_state=seed).fit(load_iris().data)
    assert_allclose(model.inertia_, 78.851441426146)
    assert_array_equal(model.cluster_sizes_, [50, 62, 38])
    centre = [5.90161290322581, 2.74838709677419, 4.39354838709678, 1.43387096774194]
    assert_allclose(model.cluster_centers_[1], centre)


def test_far_from_the_origin():
    X = 1.7e9 + np.array([0, 1, 2, 10, 11, 12, 20, 21, 22.0])[:, None]
    model = lk.KMeans(3).fit(X)
    assert_array_equal(model.cluster_centers_.ravel() - 1.7e9, [1, 11, 21])
    assert_allclose(model.inertia_, 6)
    assert_array_equal(model.labels_, np.repeat([0, 1, 2], 3))
    assert_array_equal(model.predict(np.tile(X, (20, 1))), np.tile(model.labels_, 20))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("copies", [4, 5000])
def test_fewer_distinct_rows_than_clusters(metric, copies):
    X = np.repeat([[0, 0], [0.1, 0], [0, 5.0]], copies, axis=0)
    for init in ("k-means++", rng(0).normal(size=(5, 2))):
        with pytest.raises(lk.DataError, match="3 distinct rows"):
            lk.KMeans(5, metric, init).fit(X)
    assert lk.KMeans(3, metric).fit(X).inertia_ == 0


def test_a_grid_of_49_clusters_is_found_from_every_seed():
    g = np.repeat(np.arange(49), 20)
    X = np.c_[g // 7, g % 7] + rng(18).normal(0, 0.1, (980, 2))
    fits = [lk.KMeans(49, random_state=seed).fit(X) for seed in range(50)]
    assert_allclose([fit.inertia_ for fit in fits], 18.99267745)
    assert adjusted_rand_score(g, fits[0].labels_) == 1


@pytest.mark.parametrize("steps", [1, 2, 12])
@pytest.mark.parametrize("columns", [2, 40])
def test_from_given_centres_the_steps_are_lloyds(steps, columns):
    X, w = blobs(40_000, columns, 9, 0.3)[0], rng(1).uniform(0.1, 3, 40_000)
    ours = lk.KMeans(9, init=X[:9], tol=0, max_iter=steps).fit(X, sample_weight=w)
    theirs = cluster.KMeans(9, init=X[:9], tol=0, max_iter=steps).fit(X, sample_weight=w)
    assert ours.n_iter_ == steps
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-11)
    assert_allclose(ours.inertia_, theirs.inertia_, rtol=1e-12)
    assert_array_equal(ours.labels_, theirs.labels_)


@every_metric
@pytest.mark.parametrize("rows", [400, 12_000])
def test_a_fit_is_a_fixed_point_of_its_metric(metric, rows):
    X, w = blobs(rows, 3, 4, 2)[0].round(2), rng(2).integers(1, 4, rows)
    model = lk.KMeans(5, metric, tol=0).fit(X, sample_weight=w)
    distances = cdist(X, model.cluster_centers_, SCIPY_NAMES[metric])
    assert model.converged_
    assert_allclose(model.transform(X), distances, atol=1e-12)
    assert_allclose(distances[np.arange(rows), model.labels_], distances.min(axis=1), atol=1e-12)
    assert_array_equal(model.predict(X), model.labels_)
    inertia = w @ distances.min(axis=1) ** (2 if metric == "euclidean" else 1)
    assert_allclose([model.inertia_, -model.score(X, sample_weight=w)], inertia)
    for label, centre in enumerate(model.cluster_centers_):
        own = X.repeat(w * (model.labels_ == label), axis=0)
        direction = (own / np.linalg.norm(own, axis=1, keepdims=True)).sum(axis=0)
        expected = {
            "euclidean": own.mean(axis=0),
            "cosine": direction / np.linalg.norm(direction),
            "manhattan": np.median(own, axis=0),
        }
        assert_allclose(centre, expected[metric], atol=1e-12)


@every_metric
def test_inertia_never_rises(metric):
    X = rng(3).normal(size=(10_000, 3))
    for init in ("k-means++", X[:7]):
        history = lk.KMeans(7, metric, init).fit(X).history_
        assert len(history) > 5
        assert (np.diff(history) <= 1e-13 * history[0]).all()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_tied_rows_cannot_make_it_cycle(metric):
    X = np.indices((9, 9)).reshape(2, -1).T.astype(float)
    for seed in range(10):
        model = lk.KMeans(4, metric, rng(seed).permutation(X)[:4], tol=0, max_iter=60).fit(X)
        assert model.converged_
        assert_array_equal(model.predict(X), model.labels_)
    halves = lk.KMeans(2, metric, [[2.0], [0.0]]).fit([[0.0], [2.0]])
    assert not halves.predict(np.ones((100, 1))).any()


@every_metric
def test_empty_clusters_are_refilled(metric):
    X = blobs(500, 2, 4, 8)[0]
    model = lk.KMeans(4, metric, np.full((4, 2), 1e9)).fit(X)
    assert np.bincount(model.labels_, minlength=4).all()
    assert_allclose(model.inertia_, -model.score(X))


@pytest.mark.parametrize("far", [1e6, 1e13, 1e60])
def test_a_wild_row_costs_the_others_no_digits(far):
    X, labels = blobs(6000, 2, 3, 30, seed=4)
    model = lk.KMeans(4).fit(np.r_[X, [[far, 0]]])
    inertia = sum(X[labels == c].var(axis=0).sum() * (labels == c).sum() for c in range(3))
    assert_allclose(model.inertia_, inertia, rtol=1e-11)


def test_near_ties_between_far_groups_are_settled_exactly():
    X = rng(5).normal(size=(3000, 8)) + 1e7 * rng(5).integers(3, size=(3000, 1))
    model = lk.KMeans(12, init=X[:12], tol=0, max_iter=8).fit(X)
    assert_array_equal(model.labels_, cdist(X, model.cluster_centers_).argmin(axis=1))


def test_a_few_far_rows_in_a_large_table_get_their_own_centre():
    X = blobs(200_000, 2, 3, 20, seed=4)[0]
    X[[5, 77_000, 199_999]] += 5000
    for seed in range(3):
        assert lk.KMeans(4, random_state=seed).fit(X).cluster_sizes_[-1] == 3


@every_metric
def test_lost_scratch_and_repeated_passes_change_no_bit(metric):
    class Careless(LocalSource):
        def derive(self, convert):
            return Careless(super().derive(convert)._load, self._bounds, self._budget)

        def cached(self):
            held, dice = {}, rng(6)

            def load(number):
                if number not in held or dice.random() < 0.3:
                    held[number] = self._load(number)
                return held[number]

            return Careless(load, self._bounds, self._budget)

        def reduce(self, *functions):
            super().reduce(*functions)
            return super().reduce(*functions)

    X = rng(6).normal(size=(3000, 4))
    points = Points.of(X, rng(6).random(3000))
    if metric == "cosine":
        points = replace(points, stretch=1 / np.linalg.norm(X, axis=1))
    careful = LocalSource.of(points, 700)
    one, other = (
        Lloyd(source, METRICS[metric], 6, 1500, 6000).run(X[:6], tol=0, max_iter=15)
        for source in (careful, Careless(careful._load, careful._bounds, careful._budget))
    )
    assert_array_equal(one.centres, other.centres)
    assert one.history == other.history


ONE_BLOB = {
    "round": rng(7).normal(size=(500, 2)),
    "slanted": rng(7).normal(size=(300, 3)) @ [[9, 4, 0], [0, 1, 0], [0, 2, 1]],
    "wide": rng(7).normal(size=(100, 30)),
    "uniform": rng(7).random((400, 2)),
    "rounded": rng(20).normal(50, 2, (500, 1)).round(),
    "skewed": rng(7).lognormal(size=(800, 2)),
    "tiny": rng(7).normal(size=(8, 2)),
}


@pytest.mark.parametrize("name", ONE_BLOB)
def test_one_blob_is_one_cluster(name):
    assert lk.KMeans().fit(ONE_BLOB[name]).n_clusters_ == 1


@pytest.mark.parametrize(("rows", "columns", "k"), [(300, 2, 3), (20_000, 6, 5), (600, 10, 16)])
def test_auto_counts_plain_clusters(rows, columns, k):
    X, labels = blobs(rows, columns, k, 12, seed=4)
    model = lk.KMeans().fit(X)
    assert adjusted_rand_score(labels, model.labels_) == 1
    assert_allclose(model.selection_.inertia[k], model.inertia_, rtol=0.1)
    assert "selection" in repr(model.summary())


def test_auto_sees_past_counts_at_which_a_grid_looks_uniform():
    X = np.indices((6, 6)).reshape(2, -1).T.repeat(15, axis=0) + rng(1).normal(0, 0.1, (540, 2))
    assert lk.KMeans().fit(X).n_clusters_ == 36


@every_metric
def test_a_range_limits_the_choice(metric):
    X = rng(8).normal(size=(150, 3)) + 20 * np.eye(3).repeat(50, axis=0)
    model = lk.KMeans(range(2, 6), metric).fit(X)
    assert model.n_clusters_ == 3
    assert list(model.selection_.index) == [2, 3, 4, 5]
    assert not hasattr(model.set_params(n_clusters=3).fit(X), "selection_")


def test_a_missing_number_follows_the_rest_of_its_row():
    X = rng(9).normal(size=(200, 2)) + np.repeat([[0, 0], [10, 100]], [180, 20], axis=0)
    holed = np.r_[X, [[10, np.nan]]]
    assert lk.KMeans(2).fit(X).predict(holed)[-1] == 1
    for missing in ("indicator", "drop"):
        assert lk.KMeans(2, missing=missing).fit(holed).labels_[-1] == 1


def test_a_model_file_holds_no_labels(tmp_path):
    lk.save(lk.KMeans(2).fit(blobs(50, 2, 2, 5)[0]), tmp_path / "model.lk")
    assert not hasattr(lk.load(tmp_path / "model.lk"), "labels_")


def test_bad_input_is_named():
    table = pd.DataFrame({"a": [0.0, 1, 2, 3], "b": [0.0, 5, 1, 1]})
    with pytest.raises(lk.DataError, match=r"'kind' holds text.*Mixture"):
        lk.KMeans(2).fit(table.assign(kind=list("xxyy")))
    with pytest.raises(lk.DataError, match="zero in row 0"):
        lk.KMeans(2, "cosine").fit(table)
    with pytest.raises(lk.DataError, match="sparse"):
        lk.KMeans(2).fit(scipy.sparse.csr_array(table))
    with pytest.raises(lk.DataError, match="4 rows"):
        lk.KMeans(10**9).fit(table)
    with pytest.warns(lk.DataWarning, match="'c' is constant"):
        lk.KMeans(2).fit(table.assign(c=7.0))
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        lk.KMeans(2, init=[[0], [1]], max_iter=1).fit(np.arange(100.0)[:, None])
    for wrong in ({"n_clusters": 0}, {"n_clusters": "many"}, {"init": [[1, 2, 3]]}, {"n_init": 0}):
        with pytest.raises(ValueError, match=f"{next(iter(wrong))} must"):
            lk.KMeans(**wrong).fit(table)


def test_auto_does_not_take_the_grid_lines_of_rounded_data_for_clusters():
    assert lk.KMeans().fit(r_table("datasets", "faithful")).n_clusters_ == 2
    blob = np.random.default_rng(0).normal([50, 0], [4, 0.2], (800, 2))
    assert lk.KMeans().fit(np.c_[blob[:, 0].round(), blob[:, 1]]).n_clusters_ == 1


@every_metric
def test_standardizing_is_a_fit_to_standard_scores_with_centres_in_own_units(metric):
    X = blobs(300, 3, 3, 12, seed=4)[0] * [1, 1e3, 1e-3]
    scores = (X - X.mean(axis=0)) / X.std(axis=0)
    ours, plain = lk.KMeans(3, metric, standardize=True).fit(X), lk.KMeans(3, metric).fit(scores)
    assert_allclose(ours.cluster_centers_, plain.cluster_centers_ * X.std(axis=0) + X.mean(axis=0))
    assert_allclose(ours.transform(X), plain.transform(scores), atol=1e-9)
    assert_allclose([ours.inertia_, -ours.score(X)], plain.inertia_)
    again = lk.KMeans(3, metric, ours.cluster_centers_, standardize=True, max_iter=1, tol=0).fit(X)
    assert_allclose(again.inertia_, plain.inertia_)


def test_a_gap_that_only_creeps_up_gives_a_small_count_and_says_so():
    model = lk.KMeans().fit(load_breast_cancer().data)
    assert model.n_clusters_ <= 8 and "no clear count" in model.notes_[0]
    assert not lk.KMeans().fit(blobs(300, 2, 3, 12, seed=4)[0]).notes_
