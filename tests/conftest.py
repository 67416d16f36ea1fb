import gc
import os

import pytest

# Idle BLAS and OpenMP threads would otherwise spin, and take the cores from the other test workers.
# The libraries read these as they load.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("MPLBACKEND", "Agg")

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def plain_margins(monkeypatch):
    """For tests of many reports. Fitting a plot's margins to its labels doubles its cost."""
    monkeypatch.setattr("matplotlib.figure.Figure.get_layout_engine", lambda _: None)


def pytest_collection_finish():
    """Spare the garbage collector the modules and tests, which live until the end."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)
