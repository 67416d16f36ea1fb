import os
import subprocess
import sys
from pathlib import Path

import fuzz
import pytest

import likelier as lk


def try_seeds(target, folder):
    """Only our own errors may come out, and they may not stand in for every answer."""
    damaged = [fuzz.attempt(target, seed, folder / "case") for seed in range(60)]
    assert 3 <= sum(damaged) < 60, "Some damage is harmless, and some must be refused."
    gentle = [fuzz.attempt(target, seed, folder / "case", gentle=True) for seed in range(20)]
    assert sum(gentle) >= 16, "Nearly every swap of like for like must get an answer."


@pytest.mark.parametrize("target", [fuzz.formula, fuzz.cost, fuzz.costs_file, fuzz.table_file])
def test_a_parser_answers_or_gives_our_own_error(target, tmp_path):
    try_seeds(target, tmp_path)


def test_smooths_and_random_effects_answer_or_give_our_own_error(tmp_path):
    damaged = [fuzz.attempt(fuzz.curves_and_groups, seed, tmp_path / "case") for seed in range(40)]
    gentle = [
        fuzz.attempt(fuzz.curves_and_groups, seed, tmp_path / "case", True) for seed in range(10)
    ]
    awkward = [fuzz.attempt(fuzz.awkward_terms, seed, None) for seed in range(30)]
    assert 3 <= sum(damaged) < 40 and sum(gentle) >= 6 and sum(awkward) >= 5


@pytest.mark.filterwarnings("ignore::likelier.DataWarning")
def test_a_smooth_that_fits_rows_with_gaps_perfectly():
    X, y, _ = fuzz.awkward(fuzz.Entry("linear", None, "real"), 1262258705)
    model = lk.LinearRegression(formula="~ s(holed2)").fit(X, y)
    assert model.predict(X) == pytest.approx(y)


def test_most_awkward_tables_get_an_answer():
    assert sum(fuzz.attempt(fuzz.awkward_table, seed, None) for seed in range(60)) > 30


def test_no_model_file_takes_a_kernel_outside_its_arrays(tmp_path):
    """Bounds checks need a new process. Fitting in this one spares it most of the compiling."""
    for number in range(len(fuzz.ENTRIES)):
        fuzz.saved(number, tmp_path)
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    subprocess.run([sys.executable, __file__, tmp_path], env=checked, check=True)


if __name__ == "__main__":
    fuzz.require_bounds_checks()
    try_seeds(fuzz.model_file, Path(sys.argv[1]))
