"""A fitted model, explained on one page."""

import os
import warnings
from typing import Any

from sklearn.base import BaseEstimator, is_classifier, is_clusterer

from likelier.decision.policy import Policy
from likelier.errors import DataError, counted
from likelier.estimator.estimator import Estimator
from likelier.inputs import ColumnLike, TableLike
from likelier.reporting import page
from likelier.reporting.cluster_account import of_clustering
from likelier.reporting.cross_validation import CrossValidation
from likelier.reporting.policy_account import of_policy
from likelier.reporting.predictions import Account, of_classifier, of_regression
from likelier.reporting.sample import Sample, model_of
from likelier.store.atomic import written_atomically

MOST_ROWS = 50_000
_MOST_CELLS = 5_000_000


def report(
    model: BaseEstimator,
    data: TableLike,
    path: str | os.PathLike[str],
    y: ColumnLike = None,
    **roles: ColumnLike,
) -> None:
    """Write one HTML page that explains a fitted model or policy, and fetches nothing.

    Held-out figures come from copies of the model, cross-validated on up to 50,000 rows of `data`.

    Parameters
    ----------
    model : estimator or Policy
    data : table
        The training table.
    path : str or path
    y, **roles
        The target, weights, exposure and so on, if they were arrays and not columns of `data`.

    Examples
    --------
    >>> import likelier as lk
    >>> table = {"x": list(range(20)), "y": [k + k % 3 for k in range(20)]}
    >>> report(lk.LinearRegression().fit(table, "y"), table, getfixture("tmp_path") / "line.html")
    """
    inner = model_of(model)
    if isinstance(data, str | os.PathLike) and os.path.realpath(data) == os.path.realpath(path):
        raise DataError(
            f"The report would replace its own data, {os.fspath(path)!r}. Choose another name."
        )
    most = min(MOST_ROWS, max(_MOST_CELLS // inner.n_features_in_, 2_000))
    sample = Sample.of(model, data, {"y": y, **roles}, most)
    own = isinstance(inner, Estimator)
    for role in inner.schema_.roles.keys() - sample.roles.keys() - {"labels"} if own else ():
        raise DataError(f"The model was fitted with {role}, which `data` lacks. Pass {role}=.")
    # The copies would repeat, fold by fold, what the fit itself has noted.
    with warnings.catch_warnings(action="ignore"):
        account = _account(model, sample)
    parts = [page.tiles(account.figures), *account.parts]
    kind = f"{type(inner).__name__}, on {counted(getattr(inner, 'n_rows_', sample.n_rows), 'row')}"
    if own:
        summary = inner.summary()
        noticed = (
            page.bullets(summary.notes) if summary.notes else page.paragraph("Nothing unusual.")
        )
        details = page.paragraph(" · ".join(summary.figures())), *map(page.table, summary.grids)
        parts += [page.heading("What the fit noticed about the data"), noticed]
        parts.append(page.folded("The fitted model in full, from the training rows", *details))
        kind = f"{summary.title} · {counted(inner.n_rows_, 'row')}"
    with written_atomically(path) as file:
        file.write(page.document(kind, account.answer, parts).encode(errors="replace"))


def _account(model: Any, sample: Sample) -> Account:
    inner = sample.model
    if is_clusterer(inner) or (
        hasattr(inner, "score_samples") and not is_classifier(inner) and "y" not in sample.roles
    ):
        return of_clustering(sample)
    cv = CrossValidation.of(sample, inner)
    account = of_classifier(cv) if is_classifier(inner) else of_regression(cv)
    return of_policy(model, cv, account) if isinstance(model, Policy) else account
