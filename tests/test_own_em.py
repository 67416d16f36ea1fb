import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.exceptions import ConvergenceWarning

import likelier as lk

rng = np.random.default_rng


class TwoCoins:
    """Each row is ten tosses of one of two coins."""

    def start(self, rows, rng):
        return {"share": np.array([0.5, 0.5]), "bias": rng.uniform(0.1, 0.9, 2)}

    def summarize(self, coins, rows):
        heads = rows["heads"][:, None]
        joint = coins["share"] * stats.binom.pmf(heads, 10, coins["bias"])
        mine = joint / joint.sum(axis=1, keepdims=True) * rows.weight[:, None]
        summary = {"rows": mine.sum(axis=0), "heads": (mine * heads).sum(axis=0)}
        return rows.weight @ np.log(joint.sum(axis=1)), summary

    def solve(self, summary):
        rows = summary["rows"]
        return {"share": rows / rows.sum(), "bias": summary["heads"] / (10 * rows)}


class FasterCoins(TwoCoins):
    def valid(self, coins):
        return all(((values > 0) & (values < 1)).all() for values in coins.values())

    def expected(self, coins, summary):
        rows, heads, bias = summary["rows"], summary["heads"], coins["bias"]
        return (
            rows @ np.log(coins["share"])
            + heads @ np.log(bias)
            + (10 * rows - heads) @ np.log1p(-bias)
        )


def tosses(rows):
    return pd.DataFrame({"heads": rng(0).binomial(10, rng(1).choice([0.4, 0.65], rows))})


def test_two_coins_reach_the_maximum_and_validity_makes_it_quicker():
    table = tosses(400)

    def loss(free):
        share, *bias = special.expit(free)
        return -np.log(stats.binom.pmf(table.to_numpy(), 10, bias) @ [share, 1 - share]).sum()

    best = optimize.minimize(loss, [0, -1, 1])
    plain, fast = lk.em(TwoCoins(), table, n_init=3), lk.em(FasterCoins(), table, n_init=3)
    for fit in plain, fast:
        assert fit.converged_
        assert_allclose(fit.log_likelihood_, -best.fun, rtol=1e-10)
        assert_allclose(np.sort(fit.parameters_["bias"]), special.expit(best.x[1:]), atol=1e-4)
    assert fast.n_iter_ < plain.n_iter_ / 3
    history = fast.history_
    assert (history.objective.shift()[1:] <= history.bound[1:]).all()
    assert (history.bound <= history.objective).all()
    assert plain.history_.bound[1:].isna().all()


def test_counts_files_and_threads_give_the_fit_of_the_rows(tmp_path):
    table = tosses(70_000)
    table.to_parquet(tmp_path / "tosses.parquet")
    counted = lk.em(FasterCoins(), table.value_counts().reset_index(), "count")
    with lk.config(threads=2, memory="100kB"):
        streamed = lk.em(FasterCoins(), tmp_path / "tosses.parquet", n_init=2)
    assert_allclose(streamed.log_likelihood_, counted.log_likelihood_, rtol=1e-11)


class CensoredNormal:
    def start(self, rows, rng):
        return rng.normal(), 1.0

    def summarize(self, parameters, rows):
        (mean, sd), x = parameters, rows.numbers[:, 0]
        cut, z = x >= 1, (x - mean) / sd
        hazard = cut * np.exp(stats.norm.logpdf(z) - stats.norm.logsf(z))
        first = np.where(cut, mean + sd * hazard, x)
        second = first**2 + cut * sd**2 * (1 + z * hazard - hazard**2)
        logs = np.where(cut, stats.norm.logsf(z), stats.norm.logpdf(x, mean, sd))
        return logs.sum(), [len(rows), first.sum(), second.sum()]

    def solve(self, summary):
        n, first, second = summary
        return first / n, np.sqrt(second / n - (first / n) ** 2)


CENSORED = np.minimum(rng(0).normal(0.5, 2, 300), 1)


def test_a_censored_normal_matches_scipy():
    expected = stats.norm.fit(stats.CensoredData.right_censored(CENSORED, CENSORED >= 1))
    assert_allclose(lk.em(CensoredNormal(), CENSORED, n_init=1).parameters_, expected, atol=1e-3)


def test_no_tolerance_runs_the_steps_asked_for():
    assert lk.em(CensoredNormal(), CENSORED, n_init=1, tol=0, max_iter=7).n_iter_ == 7


def test_the_author_is_told_of_a_step_that_lowers_the_objective():
    class Mistaken(CensoredNormal):
        def solve(self, summary):
            mean, sd = super().solve(summary)
            return mean, sd / 3

    with pytest.warns(ConvergenceWarning, match=r"Step \d+ of a run lowered the log-likelihood"):
        assert not lk.em(Mistaken(), CENSORED, n_init=2).converged_


def test_labels_and_a_models_own_merge():
    class Shares:
        def start(self, rows, rng):
            return 0.5

        def summarize(self, p, rows):
            yes, no = (rows["says"] == "yes").sum(), (rows["says"] == "no").sum()
            return yes * np.log(p) + no * np.log1p(-p), (
                yes + p * (len(rows) - yes - no)
            ) + 1j * len(rows)

        def merge(self, left, right):
            return left + right

        def solve(self, summary):
            return summary.real / summary.imag

    table = {"says": ["yes", "no", "no", "no", None] * 9000}
    assert_allclose(lk.em(Shares(), table).parameters_, 0.25)


def test_refusals_name_the_cause():
    with pytest.raises(ValueError, match=r"rows\.weight"):
        lk.em(CensoredNormal(), CENSORED, np.full(300, 2))
    with pytest.raises(TypeError, match="`start`"):
        lk.em(object(), CENSORED)
    with pytest.raises(lk.DataError, match="no column 'heads'"):
        lk.em(TwoCoins(), {"tails": [1, 2]})
    with pytest.raises(lk.DataError, match="From every start"):
        lk.em(CensoredNormal(), [0.0, np.nan])
