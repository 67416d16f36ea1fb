"""Dask arrays that two worker processes already hold."""

import atexit
from functools import cache

import dask.array as da
import numpy as np
from distributed import Client, wait
from harness import Race, job
from sklearn.metrics import log_loss, pairwise_distances_argmin_min
from workloads import blobs, classification

import likelier as lk


@cache
def client():
    started = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    atexit.register(started.close)
    return started


def spread(array, partitions=8):
    """Sent ahead, so that no contestant's graphs carry the rows."""
    parts = np.array_split(array, partitions)
    lazy = [
        da.from_delayed(sent, part.shape, part.dtype)
        for sent, part in zip(client().scatter(parts, hash=False), parts)
    ]
    held = da.concatenate(lazy).persist()
    wait(held)
    return held


@job("Logistic on Dask", "1M × 20, two workers", 2)
def logistic():
    X, y = classification(1_000_000, 20)
    rows, target = spread(X), spread(y)

    def peer(solver):
        from dask_ml.linear_model import LogisticRegression

        return LogisticRegression(solver=solver, C=1e12).fit(rows, target)

    return Race(
        lambda: lk.LogisticRegression().fit(rows, target),
        {f"dask-ml ({solver})": lambda s=solver: peer(s) for solver in ("lbfgs", "newton")},
        lambda model: log_loss(y, model.predict_proba(X)),
    )


@job("k-means on Dask", "1M × 16, 16 clusters, 20 steps, two workers", 2)
def kmeans():
    X, _ = blobs(1_000_000, 16, 16)
    rows, start = spread(X), X[:16].copy()

    def peer():
        from dask_ml.cluster import KMeans

        return KMeans(16, init=start, max_iter=20, tol=0).fit(rows)

    return Race(
        lambda: lk.KMeans(16, init=start, max_iter=20, tol=0).fit(rows),
        {"dask-ml": peer},
        lambda model: (pairwise_distances_argmin_min(X, model.cluster_centers_)[1] ** 2).sum(),
    )
