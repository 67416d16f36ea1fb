"""Boosted trees, set up as a careful user would."""

import warnings

import numpy as np


def as_categories(X):
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


def fitted_lightgbm(X, y, has_classes, threads=1, **loss):
    """It stops early, on a fifth of the rows. Text must already be categories."""
    import lightgbm

    shuffled = np.random.default_rng(0).permutation(len(y))
    fit, check = shuffled[: len(y) * 4 // 5], shuffled[len(y) * 4 // 5 :]
    # It cannot be stopped on a class that it has not seen.
    check = check[np.isin(y[check], y[fit])] if has_classes else check
    kind = lightgbm.LGBMClassifier if has_classes else lightgbm.LGBMRegressor
    model = kind(
        learning_rate=0.03, n_estimators=3000, n_jobs=threads, verbose=-1, random_state=0, **loss
    )
    stopping = [lightgbm.early_stopping(50, verbose=False)]
    with warnings.catch_warnings(action="ignore"):
        return model.fit(
            X.iloc[fit], y[fit], eval_set=[(X.iloc[check], y[check])], callbacks=stopping
        )


def lightgbm_answers(X, y, new, has_classes):
    """For an amount, two more models give the ends of its 90 % interval."""
    X, new = as_categories(X), as_categories(new)
    model = fitted_lightgbm(X, y, has_classes)
    if has_classes:
        return model.classes_, model.predict_proba(new)
    ends = [
        fitted_lightgbm(X, y, False, objective="quantile", alpha=q).predict(new)
        for q in (0.05, 0.95)
    ]
    return model.predict(new), *np.sort(ends, axis=0)


def catboost_answers(X, y, new, has_classes):
    import catboost

    text = list(X.select_dtypes(exclude="number"))
    X, new = (
        t.assign(**{c: t[c].astype(object).fillna("?").astype(str) for c in text}) for t in (X, new)
    )
    kind = catboost.CatBoostClassifier if has_classes else catboost.CatBoostRegressor
    model = kind(cat_features=text, thread_count=1, verbose=False, allow_writing_files=False).fit(
        X, y
    )
    return (model.classes_, model.predict_proba(new)) if has_classes else (model.predict(new),)
