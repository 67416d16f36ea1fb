import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import likelier as lk
from likelier.data.column_moments import ColumnMoments
from likelier.data.moments import Moments
from likelier.engine.merge import MergeTree
from likelier.engine.pool import interruptible_slices, one_blas_thread, run_tasks
from likelier.kernels.gram import weighted_grams


@given(order=st.permutations(range(7)))
def test_the_merge_tree_ignores_the_order_of_arrival(order):
    tree = MergeTree(7, lambda left, right: f"({left}{right})")
    for number in order:
        tree.add(number, None if number == 2 else str(number))
    assert tree.root == "(((01)3)((45)6))"


@given(seed=st.integers(0), cut=st.integers(1, 39), shift=st.floats(0, 1e8))
def test_any_split_gives_the_whole_covariance(seed, cut, shift):
    rng = np.random.default_rng(seed)
    X, w = rng.normal(size=(40, 9)), rng.integers(1, 4, size=40)
    expected = np.cov(X.T, fweights=w, bias=True)
    parts = [(X[rows] + shift, w[rows] * 1.0) for rows in (slice(cut), slice(cut, None))]
    # Adding 1e8 rounds each value by about 1e-8.
    assert_allclose(
        Moments.of(*parts[0]).merge(Moments.of(*parts[1])).covariance, expected, atol=1e-6
    )
    assert_allclose(
        ColumnMoments.of(*parts[0]).merge(ColumnMoments.of(*parts[1])).sd ** 2,
        expected.diagonal(),
        atol=1e-6,
    )


@given(rows=st.integers(1, 400), columns=st.integers(0, 13), order=st.sampled_from("CF"))
def test_gram_matrices_of_any_shape(rows, columns, order):
    rng = np.random.default_rng(0)
    X, weights = (
        np.asarray(rng.normal(size=(rows, columns)), order=order),
        rng.normal(size=(2, rows)),
    )
    Z = np.c_[np.ones(rows), X - 3]
    expected = np.einsum("ki,ia,ib->kab", weights, Z, Z)
    assert_allclose(weighted_grams(X, np.full(columns, 3.0), weights), expected, atol=1e-9)


def fit_several_blocks(_=None):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70_000, 3))
    with lk.config(threads=2):
        return lk.LogisticRegression().fit(X, X[:, 0] > rng.logistic(size=len(X))).coef_


def test_fits_from_several_threads_leave_blas_as_it_was():
    expected, before = fit_several_blocks(), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(fit_several_blocks, range(8))), [expected] * 8)
    assert threadpool_info() == before


def test_blas_is_limited_and_restored_whichever_thread_comes_first_or_leaves_last():
    def counts():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    fit_several_blocks()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        before = counts()
        other.submit(one_blas_thread.__enter__).result()
        with one_blas_thread:
            other.submit(one_blas_thread.__exit__).result()
            assert counts() == {1}
        assert counts() == before
        with one_blas_thread:
            other.submit(one_blas_thread.__enter__).result()
        other.submit(one_blas_thread.__exit__).result()
        assert counts() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fit_after_a_fork():
    expected = fit_several_blocks()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit_several_blocks).get(60), expected)


def test_a_fit_in_joblib_workers():
    X = np.random.default_rng(0).normal(size=(70_000, 2))
    fits = Parallel(2)(delayed(lk.LinearRegression().fit)(X, X[:, j]) for j in range(2))
    assert_allclose([model.coef_ for model in fits], np.eye(2), atol=1e-12)


def test_kernels_compile_where_no_cache_can_be_written():
    code = """
from likelier.kernels.compile import kernel
exec("def double(x): return 2 * x")  # A function with no file has nowhere to cache.
assert kernel(double)(2) == 4
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_importing_the_package_loads_no_numerical_library():
    code = "import sys, likelier.cli.main; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("shape", [(1, 1), (7, 9), (8, 8), (171, 3), (333, 21)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_every_layout_loads_the_same_tiles(shape, dtype):
    X = np.random.default_rng(0).normal(size=shape).astype(dtype)
    centre, w = np.linspace(-1, 1, shape[1]), np.arange(1.0, len(X) + 1)
    Z = np.c_[np.ones(len(X)), X - centre]
    spaced = X.repeat(2, axis=1)[:, ::2]
    for stored in X, np.asfortranarray(X), spaced, X[::-1].copy()[::-1], np.c_[X, X][:, : shape[1]]:
        gram = weighted_grams(stored, centre, w[None])[0]
        np.testing.assert_allclose(gram, Z.T * w @ Z, rtol=1e-12, atol=1e-9)


def test_an_interrupt_reaches_the_threads_that_help():
    helping, stopped = threading.Event(), []

    def task(_number):
        if threading.current_thread() is threading.main_thread():
            assert helping.wait(60)
            raise KeyboardInterrupt
        helping.set()
        try:
            for _ in interruptible_slices(60_000, work=1e12):
                time.sleep(0.001)
        except KeyboardInterrupt:
            stopped.append(True)

    with lk.config(threads=2), pytest.raises(KeyboardInterrupt):
        run_tasks(task, 2)
    assert stopped


@pytest.mark.parametrize("model", [lk.KMeans(5), lk.Perceptron(shuffle=False, max_iter=7)], ids=str)
@pytest.mark.filterwarnings("ignore:Stopped at max_iter")
def test_kernels_that_pause_for_an_interrupt_lose_nothing(model, monkeypatch):
    X = np.random.default_rng(0).normal(size=(300, 4))
    whole = model.fit(X, np.arange(300) % 2).history_
    monkeypatch.setattr("likelier.engine.pool._WORK_BETWEEN_CHECKS", 1)
    assert_allclose(model.fit(X, np.arange(300) % 2).history_, whole)
