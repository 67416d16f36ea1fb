"""How much of a large fit a second thread can share."""

import time
from functools import cache, partial
from unittest.mock import patch

from harness import best_time, check
from workloads import claims, classification

import likelier as lk
from likelier.engine import local


def logistic():
    return partial(lk.LogisticRegression().fit, *classification(1_000_000, 50))


def poisson():
    X, y, exposure = claims(1_000_000)
    return partial(lk.GLM("poisson").fit, X, y, exposure=exposure)


@cache
def shares(make):
    """As percentages of the time on one thread: that on two, and that spent outside the pool."""
    fit, run_tasks, pooled = make(), local.run_tasks, []

    def timed(task, count):
        start = time.process_time()
        run_tasks(task, count)
        pooled.append(time.process_time() - start)

    two = best_time(fit)[0]
    with lk.config(threads=1):
        one, start = best_time(fit)[0], time.process_time()
        with patch.object(local, "run_tasks", timed):
            fit()
        return 100 * two / one, 100 * (1 - sum(pooled) / (time.process_time() - start))


# Two threads are 1.85 times as fast as one only if at most 8 % of the work is serial.
for name, make in ("logistic, 1M × 50", logistic), ("Poisson with 300 levels", poisson):
    check(f"Time on two threads, as a share of one's: {name}", " %", 54)(
        lambda make=make: shares(make)[0]
    )
    check(f"Serial share: {name}", " %", 8)(lambda make=make: shares(make)[1])
