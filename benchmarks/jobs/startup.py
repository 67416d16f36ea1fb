import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import check

EXAMPLES = Path(__file__).parents[2] / "examples"
FIT = [
    *("-m", "likelier", "fit", EXAMPLES / "breast_cancer.csv", "--target", "diagnosis"),
    *("--costs", EXAMPLES / "breast_cancer_costs.toml", "-o", "model.lk"),
]
DEMO = [EXAMPLES / "breast_cancer.py"]


def runs(arguments, count):
    """The seconds that each of some runs takes, starting with no compiled kernels."""
    with tempfile.TemporaryDirectory() as folder:
        environment, times = os.environ | {"NUMBA_CACHE_DIR": folder}, []
        for _ in range(count):
            start = time.perf_counter()
            command = [sys.executable, *arguments]
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
    return times


@check("`likelier --help`", " s", 0.3)
def help_time():
    return min(runs(["-m", "likelier", "--help"], 3))


@check("The demo's first run, which compiles", " s", 15)
def first_run():
    return runs(DEMO, 1)[0]


@check("A later run of the demo, with its report", " s", 2.5)
def later_demo():
    return min(runs(DEMO, 4))


@check("A later `likelier fit --costs` on the demo's table", " s", 2.5)
def later_fit():
    return min(runs(FIT, 4))
