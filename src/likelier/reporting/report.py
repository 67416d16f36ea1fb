"""A fitted model, explained on one page."""

import os
import warnings

from sklearn.base import BaseEstimator, is_classifier, is_clusterer

from likelier.decision.evaluation import CostReport
from likelier.decision.policy import Policy
from likelier.errors import DataError, counted
from likelier.estimator.estimator import Estimator
from likelier.inputs import ColumnLike, TableLike
from likelier.reporting.account import Account
from likelier.reporting.cluster_account import of_clustering
from likelier.reporting.examination import Examination
from likelier.reporting.fit_notes import analyst_section, fit_checks
from likelier.reporting.model_account import of_model
from likelier.reporting.new_table import Changes, is_another_table
from likelier.reporting.policy_account import of_policy
from likelier.reporting.sample import Sample, model_of
from likelier.reporting.target_words import TargetWords
from likelier.reporting.wording import quoted
from likelier.store.atomic import written_atomically

MOST_ROWS = 50_000
_MOST_CELLS = 5_000_000


def report(
    model: BaseEstimator,
    data: TableLike,
    path: str | os.PathLike[str],
    y: ColumnLike = None,
    **roles: ColumnLike,
) -> CostReport | None:
    """Write one HTML page that explains a fitted model or policy, and fetches nothing.

    It opens with a verdict and what to do. Its figures are from up to 50,000 rows of `data`.

    Parameters
    ----------
    model : estimator or Policy
    data : table
        The training table, on which copies of the model are cross-validated. On any other table,
        the model itself is judged.
    path : str or path
    y, **roles
        The target, weights, exposure and so on, if they were arrays and not columns of `data`.

    Returns
    -------
    CostReport or None
        For a policy whose outcomes are in `data`, the costs that the verdict rests on.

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
    most = min(MOST_ROWS, max(_MOST_CELLS // max(inner.n_features_in_, 1), 2_000))
    sample = Sample.of(model, data, {"y": y, **roles}, most)
    own = isinstance(inner, Estimator)
    lacking = inner.schema_.roles.keys() - sample.roles.keys() - {"labels"} if own else set()
    # A table that lacks the target's column is next month's, whose outcomes are not yet known.
    for role in sorted(lacking) if not ("y" in lacking and inner.schema_.roles["y"]) else ():
        raise DataError(f"The model was fitted with {role}, which `data` lacks. Pass {role}=.")
    # The copies would repeat, fold by fold, what the fit itself has noted.
    with warnings.catch_warnings(action="ignore"):
        subject, account = _account(model, data, sample, most)
        notes = model.summary().notes if isinstance(model, Policy) else []
        closing = analyst_section(inner, notes, list(account.technical))
    with written_atomically(path) as file:
        text = account.html(f"{subject} · {counted(sample.n_rows, 'row')}", closing)
        file.write(text.encode(errors="replace"))
    return account.costs


def _account(
    model: BaseEstimator, data: TableLike, sample: Sample, most: int
) -> tuple[str, Account]:
    """With what the page is about."""
    inner, noticed = sample.model, fit_checks(sample.model)
    unchanged = Changes([], [], [])
    has_target = isinstance(inner, Estimator) and "y" in inner.schema_.roles
    if has_target and not ("y" in sample.roles and len(sample)):
        name = quoted(inner.schema_.title("y"))
        return f"Predicting {name}", Changes.of(model, data, sample).account(name, noticed)
    if not len(sample):
        raise DataError("No row has both a target and a weight, so there is nothing to report.")
    if is_clusterer(inner) or (
        hasattr(inner, "score_samples") and not is_classifier(inner) and "y" not in sample.roles
    ):
        changes = Changes.of(model, data, sample) if is_another_table(sample) else unchanged
        account = of_clustering(sample, [*changes.as_faults(), *noticed])
        return "Segments", account._replace(parts=[*account.parts, *changes.parts])
    examined, name = Examination.of(sample, model, most), TargetWords.of(sample).name
    changes = Changes.of(model, data, sample) if examined.is_new_table else unchanged
    account = of_model(examined, changes, noticed)
    if isinstance(model, Policy):
        return f"Decisions that depend on {name}", of_policy(model, examined, account)
    return f"Predicting {name}", account
