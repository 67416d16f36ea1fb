"""The cache of compiled kernels, and the threads and memory that a machine allows."""

import importlib.util
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numba
import numpy as np
import pytest
from joblib import Parallel, cpu_count, delayed, parallel_config

import likelier as lk
from likelier.settings import thread_count


def run(code, **environment):
    done = subprocess.run(
        [sys.executable, "-B", "-c", code], env=os.environ | environment, capture_output=True
    )
    assert not done.returncode, done.stderr.decode()
    return done.stdout.decode().split()


def test_a_change_to_a_callee_in_another_file_reaches_a_cached_kernel(tmp_path):
    package = tmp_path / "likelier"
    shutil.copytree(Path(lk.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "kernels/probe.py").write_text(
        "from likelier.kernels.compile import kernel\n"
        "from likelier.kernels.simd import CACHE_LINE\n"
        "@kernel\ndef line(): return CACHE_LINE"
    )
    code = "from likelier.kernels.probe import line; print(line(), len(line.stats.cache_hits))"
    assert run(code, PYTHONPATH=str(tmp_path)) == ["64", "0"]
    assert run(code, PYTHONPATH=str(tmp_path)) == ["64", "1"]
    # An installer may keep a file's size and date.
    before = (machine := package / "kernels/simd.py").stat()
    machine.write_bytes(machine.read_bytes().replace(b"CACHE_LINE = 64", b"CACHE_LINE = 32"))
    os.utime(machine, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run(code, PYTHONPATH=str(tmp_path)) == ["32", "0"]


class Probe:
    """A kernel in a file of its own, which is imported afresh as a new process would."""

    def __init__(self, folder, monkeypatch):
        self.source, self.cache = folder / "probe.py", folder / "cache"
        self.patch = monkeypatch
        monkeypatch.setattr(numba.config, "CACHE_DIR", str(self.cache))
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        self.write("2 * x")

    def write(self, result):
        self.source.write_text(
            f"from likelier.kernels.compile import kernel\n@kernel\ndef f(x): return {result}"
        )

    def load(self):
        spec = importlib.util.spec_from_file_location("probe", self.source)
        self.patch.setitem(sys.modules, "probe", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return module.f

    def call(self, x=21):
        """The answer, and whether its code came from the cache."""
        f = self.load()
        return f(x), bool(f.stats.cache_hits)

    def files(self):
        return [path for path in self.cache.rglob("*") if path.is_file()]


@pytest.fixture
def probe(tmp_path, monkeypatch):
    probe = Probe(tmp_path, monkeypatch)
    assert probe.call() == (42, False) and probe.files()
    return probe


DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: bytes(len(data)),
    "one bit": lambda data: data[:999] + bytes(byte ^ 1 for byte in data[999:1000]) + data[1000:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_mended(probe, damage):
    for path in probe.files():
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert [probe.call(), probe.call()] == [(42, False), (42, True)]


def test_a_cache_file_that_can_be_neither_read_nor_replaced(probe):
    for path in probe.files():
        path.unlink()
        path.mkdir()
    assert probe.call() == (42, False) and not probe.files()


def test_a_cache_folder_that_is_lost_after_the_import(probe):
    first, second = probe.load(), probe.load()
    shutil.rmtree(probe.cache)
    probe.cache.touch()
    assert first(21) == 42
    probe.cache.unlink()
    assert second(21) == 42 and probe.call() == (42, True)


def test_an_upgrade_on_a_full_disk_never_runs_the_old_code(probe):
    resource = pytest.importorskip("resource")
    probe.write("100 * x")
    files, limits = probe.files(), resource.getrlimit(resource.RLIMIT_FSIZE)
    # There is room for a small file, but not for a kernel's code.
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000, limits[1]))
    try:
        cramped = probe.call()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert probe.files() == files
    assert [cramped, probe.call(), probe.call()] == [(2100, False), (2100, False), (2100, True)]


def test_code_without_bounds_checks_is_not_loaded_when_they_are_wanted(probe, monkeypatch):
    probe.write("x[2]")
    short = np.arange(3)[:2]
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 0)
    assert probe.call(short) == (2, False)
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    with pytest.raises(IndexError):
        probe.call(short)


def test_a_second_process_compiles_nothing_for_a_fit():
    code = """
import numpy as np, likelier as lk
from likelier.kernels.compile import on_first_compilation
X = np.random.default_rng(0).normal(size=(50, 2))
with on_first_compilation(lambda: print("compiled")):
    lk.Perceptron().fit(X, X[:, 0] > 0)
"""
    assert not run(code) or not run(code)


@pytest.fixture
def cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    if cpu_count() < 2:
        pytest.skip("needs two cores")
    return cpu_count()


def test_omp_num_threads_limits_the_default_only(cores, monkeypatch):
    counts = {"1": 1, " 1,4": 1, "2": 2, "9999": cores, "": cores, "0": cores, "many": cores}
    for text, expected in counts.items():
        monkeypatch.setenv("OMP_NUM_THREADS", text)
        assert thread_count() == expected
        with lk.config(threads=3):
            assert thread_count() == 3


def test_a_fit_under_omp_num_threads_stays_on_the_calling_thread(cores, monkeypatch):
    workers = set()

    class Watched:
        name, default_link, has_dispersion = "normal", "identity", True

        def variance(self, mu):
            return np.ones_like(mu)

        def deviance(self, y, mu):
            workers.add(threading.current_thread())
            return (y - mu) ** 2

        def outcome(self, mu, dispersion):
            return lk.distributions.Normal(mu, np.sqrt(dispersion))

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    x, y = np.random.default_rng(0).normal(size=(2, 300_000))
    lk.GLM(Watched()).fit(x[:, None], y + 10)
    assert workers == {threading.current_thread()}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_joblib_workers_share_the_cores(cores, backend):
    with parallel_config(backend):
        counts = Parallel(2)(delayed(thread_count)() for _ in range(2))
        assert counts == [cores // 2 if backend == "loky" else 1] * 2
        assert Parallel(1)([delayed(thread_count)()]) == [cores] == [thread_count()]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_default_follows_a_change_of_affinity(cores):
    allowed = os.sched_getaffinity(0)
    assert thread_count() == cores
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert thread_count() == 1
    finally:
        os.sched_setaffinity(0, allowed)
    assert thread_count() == cores


IN_A_CONTAINER = """
import builtins, io, os
def moved(call):
    root = os.environ["CGROUP"]
    return lambda path, *more, **options: call(
        path if isinstance(path, int) else str(path).replace("/sys/fs/cgroup", root),
        *more, **options)
builtins.open = io.open = moved(open)
os.path.exists = moved(os.path.exists)
os.cpu_count, os.sched_getaffinity = lambda: 64, lambda _: range(64)
from likelier.settings import config, current, thread_count
print(thread_count(), current().memory)
with config(threads=7, memory="1GB"):
    print(thread_count(), current().memory)
"""
V1 = "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us", "memory/memory.limit_in_bytes"
V2 = "cpu.max", "memory.max"


@pytest.mark.skipif(sys.platform != "linux", reason="needs control groups")
@pytest.mark.parametrize(
    ("names", "values", "threads", "megabytes"),
    [
        (V2, ["250000 100000", 500_000_000], 3, 80),
        (V2, ["max 100000", "max"], 64, 180),
        (V1, [50_000, 100_000, 400_000_000], 1, 10),
        (V1, [-1, 100_000, 2**63 - 4096], 64, 180),
    ],
)
def test_a_containers_limits(tmp_path, names, values, threads, megabytes):
    for name, value in zip(names, values):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    found = run(IN_A_CONTAINER, CGROUP=str(tmp_path), OMP_NUM_THREADS="")
    assert list(map(int, found)) == [threads, megabytes * 10**6, 7, 10**9]
