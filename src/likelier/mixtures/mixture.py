"""Mixtures over tables of numbers, categories and counts."""

import scipy.sparse
from sklearn.utils import Tags

from likelier.arrays import Array
from likelier.errors import DataError
from likelier.groups import columns, em, products
from likelier.groups.argument_types import (
    ColumnKinds,
    Counts,
    CovarianceType,
    Criterion,
    MissingCells,
    Starts,
)
from likelier.inputs import ColumnChoice, ColumnLike, Seed, TableLike
from likelier.mixtures.product_mixture import ProductMixture


class Mixture(ProductMixture):
    """Segments of a mixed table. With categories alone, this is latent class analysis.

    Within a segment, the Gaussian columns are one block, and every other column is independent.
    Missing cells are integrated out. Methods and attributes are those of `GaussianMixture`, and
    `summary()` says what sets each segment apart.

    Parameters
    ----------
    distributions : str or dict, optional
        As in `NaiveBayes`. Estimates are maximum likelihood, with no smoothing.
    categorical : list of str or int, optional
        Numeric columns that hold codes.
    n_components, covariance_type, criterion, n_init, tol, max_iter, missing, random_state
        As in `GaussianMixture`.

    Attributes
    ----------
    level_probs_ : dict
        Components × sorted levels, for each categorical column.

    Examples
    --------
    >>> table = {"plan": ["free", "free", "paid", "paid"], "visits": [0, 1, 8, 12]}
    >>> model = Mixture(2, {"visits": "poisson"}).fit(table, sample_weight=[40, 20, 9, 9])
    >>> model.summary().table["what sets it apart"][0]
    'plan[paid], high visits'
    """

    _title = "Mixture"
    _remedy = (
        "If a numeric column has only a few values, mark it as categorical; if it holds counts, "
        "say so in distributions=."
    )

    def __init__(
        self,
        n_components: Counts = "auto",
        distributions: ColumnKinds = None,
        covariance_type: CovarianceType = "diag",
        criterion: Criterion = "bic",
        *,
        n_init: Starts = "auto",
        tol: float = em.DEFAULT_TOL,
        max_iter: int = 1000,
        missing: MissingCells = "integrate",
        categorical: ColumnChoice = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.distributions = distributions
        self.covariance_type = covariance_type
        self.criterion = criterion
        self.n_init = n_init
        self.tol = tol
        self.max_iter = max_iter
        self.missing = missing
        self.categorical = categorical
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.distributions is not None
        return tags

    def _read(self, X: TableLike, roles: dict[str, ColumnLike]) -> columns.ColumnChoices:
        if scipy.sparse.issparse(X) and self.distributions is None:
            raise DataError(
                "Say what the sparse matrix holds: distributions='multinomial' for word counts, "
                "'bernoulli' for flags, or 'poisson'."
            )
        return columns.read_columns(self, X, roles, "none")

    @property
    def level_probs_(self) -> dict[str, Array]:
        return products.level_probs(self._product, self.schema_)
