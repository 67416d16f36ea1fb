"""On any small table, an estimator gives finite answers or our own error: never NaN or a crash."""

import warnings

import numpy as np
import pandas as pd
from estimators import every
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import likelier as lk

COLUMNS = {
    "plain": lambda rng, n, _: rng.normal(size=n),
    "constant": lambda rng, n, _: np.full(n, 0.1),
    "duplicate": lambda rng, n, first: 3 * first + 1,
    "empty": lambda rng, n, _: np.full(n, np.nan),
    "holed": lambda rng, n, _: np.where(rng.random(n) < 0.5, np.nan, rng.normal(size=n)),
    "huge": lambda rng, n, _: rng.normal(size=n) * 1e60,
    "tiny": lambda rng, n, _: rng.normal(size=n) * 1e-60,
    "far": lambda rng, n, _: rng.normal(size=n) + 1e10,
    "heavy": lambda rng, n, _: rng.standard_cauchy(n) ** 3,
    "rare": lambda rng, n, _: 1.0 * (np.arange(n) == 0),
    "levels": lambda rng, n, _: rng.choice(["p", "q", "r", None], n),
}
# The seeds of tables that once broke an estimator.
FINDS = {
    "gamma": [181, 1381951416, 2934427744],
    "gaussian-mixture": [110],
    "gaussian-VEI": [276, 2219093636],
    "lasso": [537],
    "mixture": [76839803],
    "regression-mixture": [101, 199, 4041367050],
}


def awkward(entry, seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([1, 2, 3, 5, 12, 40, 40]))
    kinds = [k for k in COLUMNS if (entry.categories or k != "levels")]
    first = rng.normal(size=n)
    chosen = enumerate(rng.choice(kinds, rng.integers(1, 5)))
    X = pd.DataFrame({f"{kind}{j}": COLUMNS[kind](rng, n, first) for j, kind in chosen})
    y = entry.data(n, seed)[1]
    if y is not None and rng.random() < 0.15:
        y = np.repeat(y[:1], n)
    weights = [
        None,
        None,
        rng.integers(1, 3, n) * (rng.random(n) < 0.3),
        rng.exponential(size=n) ** 4,
    ]
    return X, y, weights[rng.integers(4)]


def check_convergence(model, fit):
    """A fit that says it converged never lost ground, and gains nothing from stricter rules."""
    if hasattr(history := getattr(model, "history_", None), "objective") and model.converged_:
        assert (np.diff(history.objective) >= -1e-6 * (1 + abs(history.objective[1:]))).all()
    objective = next((name for name in ("deviance_", "objective_") if hasattr(model, name)), None)
    if objective and model.converged_:
        strict = fit(clone(model).set_params(tol=1e-15, max_iter=2000))
        reached, best = getattr(model, objective), getattr(strict, objective)
        assert reached <= best + 1e-4 * (1 + abs(best)) or strict.notes_ != model.notes_


def check(entry, seed):
    X, y, w = awkward(entry, seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lk.DataWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        try:
            model = entry.fit(X, y, sample_weight=w)
            repr(model.summary())
            check_convergence(model, lambda twin: twin.fit(X, y, sample_weight=w))
            seen = X if w is None else X[w > 0]
            predicted = model.predict(seen)
            assert predicted.dtype.kind != "f" or np.isfinite(predicted).all()
            if hasattr(model, "predict_proba"):
                assert np.allclose(model.predict_proba(seen).sum(axis=1), 1)
            if hasattr(model, "predict_dist"):
                outcome = model.predict_dist(seen)
                assert not np.isnan(
                    outcome.probs if hasattr(outcome, "probs") else outcome.interval(0.9)
                ).any()
        except lk.DataError as error:
            assert str(error).endswith((".", "?"))


@every()
def test_a_finite_answer_or_a_clear_error(entry):
    for seed in [*range(45, 75), *FINDS.get(entry.name, ())]:
        check(entry, seed)
