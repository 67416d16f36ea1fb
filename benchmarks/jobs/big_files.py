"""Files far larger than the memory budget. These need Linux, minutes, and 15 GB of disk."""

import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from harness import check
from workloads import correlated

COLUMNS, PART = 20, 250_000
ROWS_IN_4_GB, ROWS_IN_2_GB_OF_TEXT = 25_000_000, 13_500_000

# A child's `ru_maxrss` starts from its parent's, so the peak is read from /proc.
FIT = """
import re, sys, time, likelier as lk
model, start = lk.{model}, time.perf_counter()
with lk.config(threads=2):
    model.fit(sys.argv[1], {target!r})
status = open("/proc/self/status").read()
print(time.perf_counter() - start, re.search(r"VmHWM:\\s*(\\d+)", status)[1])
"""
folder = cache(tempfile.TemporaryDirectory)


def part(number, target):
    """Rows with a class, or else from four clusters."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(1 + number)
    X = correlated(PART, COLUMNS, rng)
    if not target:
        X += fixed.normal(0, 2, (4, COLUMNS))[rng.integers(4, size=PART)]
    columns = {f"x{j}": X[:, j] for j in range(COLUMNS)}
    if target:
        columns[target] = (X @ fixed.normal(0, 0.4, COLUMNS) > rng.logistic(size=PART)).astype(int)
    return columns


@cache
def written(suffix, rows, target):
    path = Path(folder().name, f"{rows}-{target}.{suffix}")
    schema = pa.table(part(0, target)).schema
    if suffix == "csv":
        writer = pyarrow.csv.CSVWriter(path, schema)
    else:
        writer = pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=False)
    with writer:
        for number in range(rows // PART):
            columns = part(number, target).items()
            writer.write(pa.table({k: v.round(4) if suffix == "csv" else v for k, v in columns}))
    return path


def fit(model, suffix, rows, target=None):
    """Seconds and peak megabytes, in a process of its own and with compiled kernels."""
    command = [sys.executable, "-c", FIT.format(model=model, target=target)]
    subprocess.run([*command, written(suffix, PART, target)], check=True, capture_output=True)
    seconds, kibibytes = subprocess.check_output([*command, written(suffix, rows, target)]).split()
    return float(seconds), int(kibibytes) * 1024 / 1e6


@check("Peak memory: logistic on a 4 GB Parquet file", " MB", 600)
def logistic():
    return fit("LogisticRegression()", "parquet", ROWS_IN_4_GB, "y")[1]


@check("Time of that fit, over one on a tenth of the rows", "x", 12)
def scaling():
    def best_of_three(rows):
        return min(fit("LogisticRegression()", "parquet", rows, "y")[0] for _ in range(3))

    return best_of_three(ROWS_IN_4_GB) / best_of_three(ROWS_IN_4_GB // 10)


@check("Peak memory: logistic on a 2 GB CSV file", " MB", 600)
def logistic_on_text():
    return fit("LogisticRegression()", "csv", ROWS_IN_2_GB_OF_TEXT, "y")[1]


@check("Peak memory: AutoClassifier on a 4 GB Parquet file", " MB", 600)
def automatic():
    return fit("AutoClassifier()", "parquet", ROWS_IN_4_GB, "y")[1]


@check("Peak memory: k-means on a 4 GB Parquet file", " MB", 600)
def kmeans():
    return fit("KMeans(4, random_state=0)", "parquet", ROWS_IN_4_GB)[1]


@check("Peak memory: a Gaussian mixture on a 4 GB Parquet file", " MB", 600)
def mixture():
    return fit("GaussianMixture(4, random_state=0)", "parquet", ROWS_IN_4_GB)[1]
