"""What a fresh installation compiles for the penguins, gaps and all."""

import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from harness import check

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
FITS = {
    "AutoClassifier": "().fit(table, 'species')",
    "AutoRegressor": "().fit(table, 'body_mass_g')",
    "LinearRegression": "().fit(table, 'body_mass_g')",
    "LogisticRegression": "().fit(table, 'species')",
    "GLM": "('gamma', formula='body_mass_g ~ s(bill_depth_mm) + sex + (1 | island)').fit(table)",
    "OrdinalRegression": "().fit(table, 'island')",
    "GaussianClassifier": "().fit(numbers, frame['species'])",
    "NaiveBayes": "().fit(table, 'species')",
    "Perceptron": "().fit(table, 'sex')",
    "LinearClassifier": "().fit(table, 'sex')",
    "KMeans": "(3).fit(numbers)",
    "GaussianMixture": "(3).fit(numbers)",
    "Mixture": "(3).fit(table)",
    "AutoMixture": "().fit(table)",
    "RegressionMixture": "().fit(table, 'body_mass_g')",
}
SCORE = """
for model in map(lk.load, pathlib.Path(path).parent.iterdir()):
    for method in 'predict', 'predict_proba', 'predict_dist':
        if hasattr(model, method):
            getattr(model, method)(table)
"""
SCRIPT = """
import pathlib, sys, numba.core.event, pandas, likelier as lk
table, path, code = sys.argv[1:]
frame = pandas.read_csv(table)
numbers, seconds = frame.select_dtypes('number'), [0.0]
with numba.core.event.install_timer('numba:compile', seconds.append):
    exec(code)
print(sum(seconds))
"""
folder = cache(tempfile.TemporaryDirectory)


def compiling(name, code):
    """The seconds that some code spends compiling, in a process that starts with no kernels."""
    with tempfile.TemporaryDirectory() as empty:
        arguments = PENGUINS, Path(folder().name, f"{name}.lk"), code
        command = [sys.executable, "-W", "ignore", "-c", SCRIPT, *arguments]
        environment = os.environ | {"NUMBA_CACHE_DIR": empty}
        return float(subprocess.check_output(command, env=environment))


@cache
def first_fit(name):
    return compiling(name, f"lk.save(lk.{name}{FITS[name]}, path)")


for name in FITS:
    check(f"Compiling for a first fit: `{name}`", " s", 4)(lambda name=name: first_fit(name))


@check("Compiling to score with each of those models, loaded from its file", " s", 0)
def scoring():
    list(map(first_fit, FITS))
    return compiling("every", SCORE)
