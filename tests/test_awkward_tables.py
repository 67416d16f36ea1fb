"""On any small table, an estimator gives sane answers or our own error: never NaN or a crash."""

import warnings

import numpy as np
import pandas as pd
from estimators import every
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score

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
    """The predictions for the rows that count, unless a `DataError` refuses the table."""
    X, y, w = awkward(entry, seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lk.DataWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = entry.fit(X, y, sample_weight=w)
        repr(model.summary())
        check_convergence(model, lambda twin: twin.fit(X, y, sample_weight=w))
        seen = X if w is None else X[w > 0]
        predicted = model.predict(seen)
        assert len(predicted) == len(seen)
        assert predicted.dtype.kind != "f" or np.isfinite(predicted).all()
        if hasattr(model, "predict_proba"):
            probs = model.predict_proba(seen)
            assert (probs >= 0).all() and np.allclose(probs.sum(axis=1), 1)
        if hasattr(model, "predict_dist"):
            outcome = model.predict_dist(seen)
            if hasattr(outcome, "probs"):
                assert np.allclose(outcome.probs.sum(axis=1), 1)
            else:
                assert np.less_equal(*outcome.interval(0.9)).all()
        return predicted


def rows_that_count(entry, seed):
    X, y, w = awkward(entry, seed)
    w = np.ones(len(X)) if w is None else w
    return X[w > 0], None if y is None else y[w > 0], w[w > 0]


def is_ample(X, y):
    """Rows and variety enough that no estimator has a reason to refuse."""
    varied = X.nunique().max() >= 10
    return varied and (y is None or len(set(y)) > 1)


def explained(y, predicted, w):
    """R², or 0 for a constant, which must be predicted as it is."""
    if np.ptp(y) == 0:
        assert np.allclose(predicted, y, rtol=1e-3, atol=1e-6)
        return 0
    return r2_score(y, predicted, sample_weight=w)


def skill(entry, X, y, w, predicted):
    """What the predictions gain on their own rows, over one answer for all. At most 1."""
    if y is None:
        # How well the clusters account for the column that they account for best.
        ranks = X.rank(method="dense").fillna(0)
        return (ranks.groupby(predicted).transform("mean").var() / ranks.var()).max()
    if is_classifier(entry.model):
        assert set(predicted) <= set(y)
        commonest = max(np.average(y == label, weights=w) for label in set(y))
        return np.average(predicted == y, weights=w) - commonest
    return explained(y, predicted, w)


@every()
def test_a_sane_answer_or_a_clear_error(entry):
    skills, refused = [], 0
    for seed in [*range(45, 75), *FINDS.get(entry.name, ())]:
        X, y, w = rows_that_count(entry, seed)
        try:
            predicted = check(entry, seed)
        except lk.DataError as error:
            assert str(error).endswith((".", "?"))
            assert not is_ample(X, y) or seed in FINDS.get(entry.name, ()), f"seed {seed}: {error}"
            refused += len(X) > 2
        else:
            skills.append(skill(entry, X, y, w, predicted))
    assert len(skills) > refused, "Most tables of three rows or more must get an answer."
    # The columns are noise, but on so few rows any fit that reads them gains something.
    assert np.mean(skills) > 0.03
    # Fits that minimise squares or mistakes cannot do much worse than one answer for all.
    least = {"real": -1e-6, "count": -2, "amount": -2, "student": -2, "ordinal": -0.1}
    assert min(skills) > least.get(entry.name, least.get(entry.target, -0.05))
