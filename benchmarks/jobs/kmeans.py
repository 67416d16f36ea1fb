import numpy as np
import pandas as pd
from harness import Race, added_memory, best_time, check, intelex, job
from sklearn import cluster
from sklearn.metrics import pairwise_distances_argmin_min
from workloads import blobs

import likelier as lk


def inertia(X, centres):
    """In float64, by scikit-learn, whoever found the centres."""
    X, centres = np.asarray(X, dtype=float), np.asarray(centres, dtype=float)
    return (pairwise_distances_argmin_min(X, centres)[1] ** 2).sum()


def by_faiss(X, start, steps):
    import faiss

    model = faiss.Kmeans(X.shape[1], len(start), niter=steps, max_points_per_centroid=len(X))
    model.train(X, init_centroids=start)
    return model.centroids


def from_one_start(X, k, steps=30):
    array = np.asarray(X)
    start = array[np.random.default_rng(0).choice(len(X), k, replace=False)]
    settings = {"init": start, "n_init": 1, "tol": 0, "max_iter": steps}
    peers = {
        "scikit-learn": lambda: cluster.KMeans(k, **settings).fit(X).cluster_centers_,
        "intelex": lambda: intelex("cluster", "KMeans")(k, **settings).fit(X).cluster_centers_,
    }
    if array.dtype == np.float32:
        peers["faiss"] = lambda: by_faiss(array, start, steps)
    return Race(
        lambda: lk.KMeans(k, **settings).fit(X).cluster_centers_,
        peers,
        lambda centres: inertia(X, centres),
        tolerance=1e-5 if array.dtype == np.float32 else 1e-9,
    )


def by_default(X, k):
    return Race(
        lambda: lk.KMeans(k).fit(X),
        {"scikit-learn": lambda: cluster.KMeans(k, random_state=0).fit(X)},
        lambda model: inertia(X, model.cluster_centers_),
    )


def predictions(X, k, new):
    ours = lk.KMeans(k).fit(X)
    settings = {"init": ours.cluster_centers_, "n_init": 1}
    theirs = cluster.KMeans(k, **settings).fit(X)
    return Race(
        lambda: ours.predict(new),
        {"scikit-learn": lambda: theirs.predict(new)},
        lambda labels: ((new - theirs.cluster_centers_[labels]) ** 2).sum(),
        tolerance=1e-4,
    )


@job("k-means, 30 steps, float64", "1M × 32, 64 clusters", 3)
def steps():
    return from_one_start(blobs(1_000_000, 32, 64)[0], 64)


@job("k-means, 30 steps, float32", "1M × 32, 64 clusters", 2)
def steps_in_float32():
    return from_one_start(blobs(1_000_000, 32, 64)[0].astype(np.float32), 64)


@job("k-means, 30 steps, from pandas", "500k × 20, 10 clusters", 2)
def steps_on_a_frame():
    return from_one_start(pd.DataFrame(blobs(500_000, 20, 10, 0.5)[0]).add_prefix("x"), 10)


@job("k-means, 30 steps, narrow", "1M × 3, 8 clusters", 2)
def narrow():
    return from_one_start(blobs(1_000_000, 3, 8)[0], 8)


@job("k-means, 20 steps, wide", "50k × 400, 200 clusters", 2)
def wide():
    return from_one_start(blobs(50_000, 400, 200, 0.2)[0], 200, steps=20)


@job("k-means, default settings", "200k × 32, 64 clusters", 1)
def defaults():
    return by_default(blobs(200_000, 32, 64)[0], 64)


@job("k-means, default settings, plain clusters", "200k × 2, 3 clusters", 1)
def defaults_on_plain_clusters():
    return by_default(blobs(200_000, 2, 3, 10)[0], 3)


@job("k-means, small", "200 × 5, 4 clusters", 1)
def small():
    return by_default(blobs(200, 5, 4, 2)[0], 4)


@job("k-means `predict`", "1M × 32, 64 clusters", 2)
def many_rows():
    X = blobs(1_000_000, 32, 64)[0]
    return predictions(X[:20_000], 64, X)


@job("k-means `predict`, one row", "1 × 5", 2)
def one_row():
    X = blobs(200, 5, 4, 2)[0]
    return predictions(X, 4, X[:1])


@check("Memory that k-means adds to a float32 1M × 32 array", " %", 25)
def memory():
    X = blobs(1_000_000, 32, 64)[0].astype(np.float32)
    return 100 * added_memory(lambda: lk.KMeans(64).fit(X)) / X.nbytes


@check("Time of k-means on 2M × 16, over that on 200k", "x", 12)
def scaling():
    X, fit = blobs(2_000_000, 16, 16)[0], lk.KMeans(16).fit
    return best_time(lambda: fit(X))[0] / best_time(lambda: fit(X[:200_000]))[0]
