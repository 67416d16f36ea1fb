"""One estimator gives one answer, whether its rows are in memory, streamed, or on Dask."""

import itertools
import os
import subprocess
import sys
import tempfile
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from entries import make_table
from estimators import every
from numpy.testing import assert_allclose, assert_array_equal

import likelier as lk
from likelier.data.files.scratch import Scratch
from likelier.data.training import read_training
from likelier.engine import progress
from likelier.engine.cluster import ClusterSource

FEATURES = ["a", "b", "c", "g"]


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            silence_logs=50,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def small_blocks(monkeypatch):
    for module in ("memory", "files.file_table", "files.row_store"):
        monkeypatch.setattr(f"likelier.data.{module}.rows_per_block", lambda columns: 256)


def with_an_empty_partition(frame):
    return dd.from_map(lambda part: part, [frame[:0], frame[:333], frame[333:]], meta=frame[:0])


def assert_same(found, expected):
    assert_allclose(found, expected, rtol=1e-8, atol=1e-8)


@every()
@pytest.mark.parametrize("source", ["csv", "parquet", "dask"])
def test_every_source_gives_one_result(entry, source, tmp_path, request, small_blocks):
    entry = entry.with_few_passes()
    X, y = entry.data(700)
    frame, target = (X, None) if y is None else (X.assign(y=y), "y")
    expected = entry.output(entry.fit(frame, target), X)
    if source == "dask":
        request.getfixturevalue("client")
        table = with_an_empty_partition(frame)
    else:
        getattr(frame, f"to_{source}")(tmp_path / "table", index=False)
        table = lk.read(tmp_path / "table")
    with lk.config(memory=0):
        try:
            model = entry.fit(table, target)
        except lk.DataError as refusal:
            assert source == "dask" and "depends on the order of the rows" in str(refusal)
            assert type(entry.model).__name__ == "Perceptron"
            return
        assert_same(entry.output(model, X if source == "dask" else table), expected)


@pytest.mark.parametrize("features", [FEATURES, ["c", "a"], [], ["g"]])
def test_spilled_blocks_are_the_rows(features, tmp_path):
    frame = make_table(70_000).sort_values("binary")
    frame = frame.assign(**{f"pad{j}": j for j in range(20)}).reset_index(drop=True)
    frame.to_csv(tmp_path / "table.csv", index=False) if len(features) == 2 else None
    frame.to_parquet(tmp_path / "table.parquet", row_group_size=9_999)
    with lk.config(memory="1kB"):
        spilled, held = (
            read_training(X, {"y": "binary"}, target="labels", features=features).blocks
            for X in (min(tmp_path.iterdir()), frame)
        )
    assert held.in_memory and not spilled.in_memory
    found, expected = spilled.sample(500), held.sample(500)
    assert set(found.target) == {0, 1}
    for part in "rows", "numbers", "codes", "target":
        assert_array_equal(getattr(found, part), getattr(expected, part))


def test_a_streamed_fit_holds_no_more_than_it_may(tmp_path):
    rng = np.random.default_rng(0)
    frame = make_table(1).iloc[:0, :0].assign(**{f"x{j}": rng.random(600_000) for j in range(16)})
    frame.to_parquet(tmp_path / "table.parquet", compression=None, use_dictionary=False)
    lk.LinearRegression().fit(frame[:99], "x5")
    tracemalloc.start()
    with lk.config(memory="8MB", threads=2):
        lk.LinearRegression().fit(tmp_path / "table.parquet", "x5")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * frame.memory_usage().sum()


@pytest.fixture
def spills(tmp_path, monkeypatch):
    """The temporary files that get opened, in a folder of their own."""
    opened, make = [], tempfile.TemporaryFile
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setattr(
        tempfile, "TemporaryFile", lambda **k: opened.append(make(**k)) or opened[-1]
    )
    make_table(1000).to_csv(tmp_path / "table.csv", index=False)
    return opened


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX file modes")
def test_the_spill_is_private_and_goes_with_its_table(spills, tmp_path):
    with lk.config(memory=0):
        table = lk.read(tmp_path / "table.csv")
        model = lk.LinearRegression().fit(table, "real")
    status = os.fstat(spills[0].fileno())
    assert status.st_size > 0 and status.st_nlink == 0 and not status.st_mode & 0o077
    del table
    assert spills[0].closed and model.n_rows_ == 1000


def test_an_interrupt_frees_the_spill_at_once(spills, tmp_path, monkeypatch, small_blocks):
    calls, put = itertools.count(), Scratch.put

    def interrupted(self, data):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return put(self, data)

    monkeypatch.setattr(Scratch, "put", interrupted)
    with lk.config(memory=0):
        table = lk.read(tmp_path / "table.csv")
        with pytest.raises(KeyboardInterrupt):
            lk.LinearRegression().fit(table, "real")
        assert spills[0].closed and not any((tmp_path / "temporary").iterdir())
        assert lk.LinearRegression().fit(table, "real").n_rows_ == 1000


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_is_a_clear_error(tmp_path):
    make_table(1000).to_csv(tmp_path / "table.csv", index=False)
    script = (
        "import resource, likelier as lk; resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))\n"
        f"with lk.config(memory=0): lk.read({str(tmp_path / 'table.csv')!r}).n_rows"
    )
    run = subprocess.run([sys.executable, "-Bc", script], capture_output=True, text=True)
    last = run.stderr.splitlines()[-1]
    assert "DataError" in last and "TMPDIR" in last


@pytest.mark.parametrize(("wanted", "quiet"), [(True, 0), (False, 0), (True, 999)])
def test_progress_shows_late_and_erases_itself(
    wanted, quiet, tmp_path, monkeypatch, capsys, small_blocks
):
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet)
    monkeypatch.chdir(tmp_path)
    make_table(1000).to_csv("table.csv", index=False)
    with lk.config(progress=wanted):
        lk.LinearRegression().fit("table.csv", "real")
    out, err = capsys.readouterr()
    if wanted and not quiet:
        assert "Reading table.csv: 256 rows" in err and "Pass 2" in err
        assert "\n" not in err and err.split("\r")[-2].isspace() and not out
    else:
        assert not out + err


def test_predictions_on_dask_are_lazy(client):
    frame = make_table(700)
    model = lk.LogisticRegression().fit(frame[[*FEATURES, "binary"]], "binary")
    table = with_an_empty_partition(frame)
    for method in model.predict, model.predict_proba, model.decision_function:
        lazy = method(table)
        assert isinstance(lazy, da.Array)
        found, expected = lazy.compute(), method(frame)
        (assert_array_equal if found.dtype.kind == "U" else assert_same)(found, expected)
    assert model.score(table) == model.score(frame)
    broken = with_an_empty_partition(frame.assign(a=frame.a.mask(frame.index == 340, np.inf)))
    lazy = model.predict(broken)
    with pytest.raises(lk.DataError, match="'a' has inf in row 7 of partition 2"):
        lazy.compute()
    with pytest.raises(lk.DataError, match="'a' has inf in row 340"):
        lk.LinearRegression().fit(broken, "real")


@pytest.mark.parametrize("source", ["file", "dask"])
def test_capacity_holds_over_all_the_rows(source, tmp_path, request, small_blocks):
    frame = make_table(700)[[*FEATURES, "amount", "binary"]].sort_values("binary")
    loss = {"pass": {"yes": "9 * amount", "no": 0}, "check": 1}
    policy = lk.Policy(lk.LogisticRegression(), loss=loss, capacity={"check": 0.1})
    expected = policy.fit(frame, "binary").predict(frame)
    frame.to_csv(table := tmp_path / "table.csv", index=False)
    if source == "dask":
        request.getfixturevalue("client")
        table = with_an_empty_partition(frame)
    with lk.config(memory=0):
        found = np.asarray(policy.fit(table, "binary").predict(table))
    assert (found == "check").sum() == 70
    assert_array_equal(found, expected)


def test_predictive_distributions_on_dask(client):
    frame = make_table(700)[[*FEATURES, "count"]]
    for model in lk.LinearRegression().fit(frame, "count"), lk.GLM("poisson").fit(frame, "count"):
        found, expected = (model.predict_dist(X) for X in (dd.from_pandas(frame, 3), frame))
        assert_same(found.interval(0.8), expected.interval(0.8))


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
def test_unseen_levels_are_reported_from_the_workers():
    frame = make_table(99)
    model = lk.LinearRegression(formula="real ~ g").fit(frame)
    lazy = model.predict(dd.from_pandas(frame.assign(g="up"), npartitions=1))
    with pytest.warns(lk.DataWarning, match="'up' in 99 rows"):
        lazy.compute(scheduler="sync")


@pytest.mark.parametrize("target", ["array", "dask array", "dask series"])
def test_dask_arrays_with_a_target_beside_them(target, client):
    frame = make_table(700)
    X, y, w = frame[["a", "b", "c"]].to_numpy(), frame.binary, frame["count"].to_numpy()
    beside = {
        "array": y.to_numpy(),
        "dask array": da.from_array(y.to_numpy(str), 250),
        "dask series": dd.from_pandas(y, npartitions=2),
    }[target]
    lazy = da.from_array(X, (40, 2))
    model = lk.LogisticRegression().fit(lazy, beside, da.from_array(w, 99))
    assert_same(model.coef_, lk.LogisticRegression().fit(X, y, w).coef_)
    assert model.predict_proba(lazy).shape == (700, 2)
    with pytest.raises(lk.DataError, match=r"shape \(700,\), but the table has 600 rows"):
        lk.LogisticRegression().fit(lazy[:600], beside)


def test_a_target_stays_with_its_row_through_the_clusters_own_shuffle(client):
    frame = make_table(3000).assign(y=lambda t: 2 * t.a - t.b, key=np.arange(3000) % 97)
    lazy = dd.from_pandas(frame, 6).shuffle("key", shuffle_method="p2p")
    assert_same(lk.LinearRegression().fit(lazy[["a", "b"]], lazy.y).coef_, [2, -1])
    with pytest.raises(lk.DataError, match="did not pass through the same"):
        lk.LinearRegression().fit(lazy[["a", "b"]], frame.y)


def test_partitions_load_once_and_samples_match_memory(client, tmp_path):
    frame = make_table(700)[[*FEATURES, "real"]]

    def load(start):
        with (tmp_path / str(start)).open("a") as log:
            log.write("x")
        return frame[start : start + 350]

    table = dd.from_map(load, [0, 350], meta=frame[:0])
    lazy, held = (read_training(X, {"y": "real"}, target="numbers").blocks for X in (table, frame))
    assert_array_equal(lazy.sample(50, 3).numbers, held.sample(50, 3).numbers)
    assert list(lazy.map(len)) == [350, 350]
    assert [path.read_text() for path in tmp_path.iterdir()] == ["x", "x"]


def test_killing_a_worker_changes_no_bit(client, monkeypatch):
    table = dd.from_pandas(make_table(2000)[[*FEATURES, "binary"]], npartitions=6)
    expected = lk.LogisticRegression().fit(table, "binary")
    passes, reduce, killed = itertools.count(), ClusterSource.reduce, []

    def sabotaged(self, *arguments):
        if next(passes) == 3:
            held = client.has_what()
            victim = max(held, key=lambda worker: len(held[worker]))
            killed.append(client.run(os.getpid)[victim])
            os.kill(killed[0], 9)
        return reduce(self, *arguments)

    monkeypatch.setattr(ClusterSource, "reduce", sabotaged)
    model = lk.LogisticRegression().fit(table, "binary")
    client.wait_for_workers(2)
    assert killed[0] not in client.run(os.getpid).values()
    assert_array_equal(model.coef_, expected.coef_)


def test_imputing_a_dask_frame_gives_the_rows_of_the_pandas_one():
    frame = make_table(99)[["a", "b"]]
    frame.loc[::7, "b"] = np.nan
    model = lk.GaussianMixture(2).fit(frame)
    assert_allclose(model.impute(dd.from_pandas(frame, npartitions=2)), model.impute(frame))
