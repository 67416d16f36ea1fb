"""A fit's smooths and random effects, as the tables that users read."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import scipy.linalg

from likelier.arrays import Array
from likelier.estimator.summary import Grid
from likelier.linear.fit import Fit
from likelier.linear.term_tests import p_values
from likelier.terms.term import RandomTerm

if TYPE_CHECKING:
    import pandas as pd


def _groupings(fit: Fit) -> Iterator[tuple[str, list[RandomTerm], list[str], Array]]:
    """Each one's name, terms, effects and covariance. Other parameters' effects have a prefix."""
    covariances = dict(zip(fit.terms.random, fit.group_covariances))
    named: dict[str, list[RandomTerm]] = {}
    for parameter, predictor in zip(
        ["", *fit.terms.others], fit.terms.plan.predictors if covariances else ()
    ):
        for term in predictor.random:
            name = f"{parameter}: {term.groups.name}" if parameter else term.groups.name
            named.setdefault(name, []).append(term)
    for name, terms in named.items():
        effects = [effect for term in terms for effect in term.effects]
        yield name, terms, effects, scipy.linalg.block_diag(*map(covariances.get, terms))


def _correlation(covariance: Array) -> Array:
    sd = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(*[np.where(sd > 0, sd, 1)] * 2)
    np.fill_diagonal(correlation, 1)
    return correlation


def sds(fit: Fit) -> "dict[str, pd.Series]":
    import pandas as pd

    return {
        name: pd.Series(np.sqrt(S.diagonal()), names, name=name)
        for name, _, names, S in _groupings(fit)
    }


def correlations(fit: Fit) -> "dict[str, pd.DataFrame]":
    import pandas as pd

    return {
        name: pd.DataFrame(_correlation(S), names, names) for name, _, names, S in _groupings(fit)
    }


def effects(fit: Fit) -> "dict[str, pd.DataFrame]":
    import pandas as pd

    found, classes = {}, (fit.terms.schema.classes or ())[1:]
    for name, terms, names, _ in _groupings(fit):
        values = fit.mode.mean[:, np.hstack([term.grid for term in terms])]
        if len(classes) > 1 and fit.outcome.has_terms().all():
            names = [f"{label}:{effect}" for label in classes for effect in names]
        else:
            values = values[[np.abs(values).max(axis=(1, 2)).argmax()]]
        levels = pd.Index(terms[0].groups.levels, name=terms[0].groups.name)
        found[name] = pd.DataFrame(np.hstack(list(values)), levels, names)
    return found


def grids(fit: Fit) -> Iterator[Grid]:
    if fit.smooths:
        names, edf, statistic, df = map(np.array, zip(*fit.smooths))
        left = fit.statistics.df_residual if fit.statistics.df < np.inf else np.inf
        columns = {
            "smooth": names.tolist(),
            "edf": edf,
            "chi_square": statistic,
            "df": df,
            "p_value": p_values(statistic, df, left),
        }
        yield Grid(columns, caption="smooths")
    rows = [
        (
            name,
            effect,
            len(terms[0].groups.states),
            S[at, at] ** 0.5,
            _correlation(S)[at, 0] if at else np.nan,
        )
        for name, terms, effects, S in _groupings(fit)
        for at, effect in enumerate(effects)
    ]
    if rows:
        columns = dict(
            zip(("group", "effect", "levels", "sd", "correlation"), map(list, zip(*rows)))
        )
        if np.isnan(columns["correlation"]).all():
            del columns["correlation"]
        yield Grid(columns, labels=2, caption="random effects")
