"""Print the tables of docs/benchmarks.md. Words on the command line choose the rows to run."""

import os
import sys
import warnings
from importlib import import_module
from pathlib import Path

# Where these are set they slow BLAS, which would flatter us.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)
for variable in (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "POLARS_MAX_THREADS",
):
    os.environ[variable] = "2"


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def verdict(excess, tolerance):
    """`excess` is the share by which our objective lies above the peer's."""
    return "equal" if abs(excess) <= tolerance else "better" if excess < 0 else "WORSE"


def main(words):
    import harness

    import likelier as lk

    for path in sorted((Path(__file__).parent / "jobs").glob("*.py")):
        import_module(f"jobs.{path.stem}")

    def chosen(registry):
        return [
            (name, *entry)
            for name, entry in registry.items()
            if not words or any(w.lower() in f"{name} {entry[2].__module__}".lower() for w in words)
        ]

    worse = False
    with lk.config(threads=2), warnings.catch_warnings(action="ignore"):
        if jobs := chosen(harness.JOBS):
            print(
                "| Job | Input | Ours | Fastest peer | Ratio | Target | Objective |\n"
                + "|---" * 7
                + "|"
            )
        for name, workload, target, build in jobs:
            race = build()
            ours, peer, theirs, excess = harness.run(race)
            if peer is None:
                cells = name, workload, duration(ours), "none is installed", "", f"{target:g}x", ""
                print(f"| {' | '.join(cells)} |", flush=True)
                continue
            worse |= not excess <= race.tolerance
            goal = f"{target:g}x" + (" (missed)" if theirs / ours < target else "")
            cells = (
                name,
                workload,
                duration(ours),
                f"{peer} {duration(theirs)}",
                f"{theirs / ours:.1f}x",
            )
            print(
                f"| {' | '.join(cells)} | {goal} | {verdict(excess, race.tolerance)} |", flush=True
            )
        if checks := chosen(harness.CHECKS):
            print("\n| Figure | Measured | Limit |\n|---|---|---|")
        for name, unit, limit, measure in checks:
            figure = measure()
            missed = " (missed)" if figure > limit else ""
            print(f"| {name} | {figure:.3g}{unit} | {limit:g}{unit}{missed} |", flush=True)
    return int(worse)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
