"""EM for a user's own hidden-variable model."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from likelier.arrays import Array
from likelier.data.block import Block
from likelier.data.names import find_columns
from likelier.data.schema import Schema
from likelier.data.training import read_training
from likelier.engine.merge import merge_summaries
from likelier.engine.pool import one_blas_thread
from likelier.engine.source import Source
from likelier.errors import DataError, warn
from likelier.estimator.parameters import require_count, require_stopping_rule
from likelier.groups import em as driver
from likelier.groups.em import P
from likelier.groups.products import frame_of
from likelier.inputs import ColumnChoice, ColumnLike, Seed, TableLike
from likelier.mixtures.hidden_components import seed_from
from likelier.mixtures.pilot import PilotSample
from likelier.mixtures.race import OneByOne, Restart, race, ranked

if TYPE_CHECKING:
    from pandas import DataFrame

_SAMPLE = 4096
S = TypeVar("S")


class Batch:
    """Some rows of the data, as a model's `start` and `summarize` see them.

    ``rows["name"]`` is a column: floats with NaN for a missing cell, or labels with `None`.
    `numbers` is all the numeric columns as a matrix, and `weight` each row's count of repeats.
    """

    def __init__(self, schema: Schema, block: Block) -> None:
        self._schema, self._block, self.weight = schema, block, block.weight

    def __len__(self) -> int:
        return len(self._block)

    @cached_property
    def numbers(self) -> Array:
        numbers = self._block.numbers
        if not isinstance(numbers, np.ndarray):
            return numbers
        # Blocks are kept between passes, so a model must not write to one.
        view = numbers.astype(np.float64, copy=False).view()
        view.flags.writeable = False
        return view

    def __getitem__(self, name: str) -> Array:
        numeric, categorical = self._schema.numeric, self._schema.categorical
        if name not in numeric:
            (name,) = find_columns([str(name)], numeric + categorical, "the model asks for")
        if name in numeric:
            return self.numbers[:, numeric.index(name)]
        j = categorical.index(name)
        levels, codes = self._schema.levels[j], self._block.codes[:, j]
        return np.array([*levels, None] if codes.min() < 0 else levels)[codes]


class OwnModel(Protocol[P, S]):
    """What `em` needs of a model, whose parameters have type P and whose summaries have type S."""

    def start(self, rows: Batch, rng: np.random.Generator, /) -> P: ...

    def summarize(self, parameters: P, rows: Batch, /) -> tuple[float, S]: ...

    def solve(self, summary: S, /) -> P | None: ...


@dataclass(frozen=True, eq=False)
class EMFit(Generic[P]):
    """The result of `em`."""

    parameters_: P
    log_likelihood_: float
    converged_: bool
    n_iter_: int
    _history: dict[str, Array] = field(repr=False)

    @property
    def history_(self) -> "DataFrame":
        """As in `GaussianMixture`. `bound` is NaN unless the model has `expected`."""
        return frame_of(self._history)


def _leaves(value: Any) -> Iterator[Array]:
    if isinstance(value, Mapping):
        value = list(value.values())
    elif is_dataclass(value):
        value = [getattr(value, each.name) for each in fields(value)]
    if isinstance(value, list | tuple):
        for part in value:
            yield from _leaves(part)
    elif (leaf := np.asarray(value)).dtype.kind in "biuf":
        yield leaf.astype(float)
    else:
        raise TypeError(
            "Parameters must be numbers or arrays, or tuples, dicts or dataclasses of those, but "
            f"they hold {value!r}."
        )


def _rebuilt(like: Any, leaves: Iterator[Array]) -> Any:
    if isinstance(like, Mapping):
        return {name: _rebuilt(part, leaves) for name, part in like.items()}
    if is_dataclass(like):
        parts = {each.name: _rebuilt(getattr(like, each.name), leaves) for each in fields(like)}
        return replace(like, **parts)  # type: ignore[type-var]
    if isinstance(like, list | tuple):
        return getattr(like, "_make", type(like))([_rebuilt(part, leaves) for part in like])
    return next(leaves).reshape(np.shape(like))[()]


def _merged(left: Any, right: Any) -> Any:
    if isinstance(left, Mapping):
        return {name: _merged(part, right[name]) for name, part in left.items()}
    if isinstance(left, list | tuple) and not hasattr(left, "merge"):
        return getattr(left, "_make", type(left))(map(_merged, left, right))
    return merge_summaries(left, right)


@dataclass(frozen=True, eq=False)
class _Adapted:
    """A user's model as the driver wants it."""

    own: Any
    schema: Schema

    def summarize(self, parameters: Any, block: Block) -> tuple[float, Any]:
        # A start or a leap may stray where the model is not defined, and is then dropped.
        with np.errstate(all="ignore"):
            found = self.own.summarize(parameters, Batch(self.schema, block))
        if not (isinstance(found, tuple) and len(found) == 2 and np.ndim(found[0]) == 0):
            raise TypeError("summarize must return the rows' total log-likelihood, and a summary.")
        return float(found[0]), found[1]

    def _merge(self, left: tuple[float, Any], right: tuple[float, Any]) -> tuple[float, Any]:
        return left[0] + right[0], getattr(self.own, "merge", _merged)(left[1], right[1])

    def expect(self, rows: Source[Block], parameters: Any) -> tuple[float, Any]:
        return rows.reduce(partial(self.summarize, parameters), self._merge)

    def solve(self, statistics: Any, parameters: Any) -> Any:
        with np.errstate(all="ignore"):
            return self._checked(self.own.solve(statistics))

    def _checked(self, found: Any) -> Any:
        finite = found is not None and all(np.isfinite(leaf).all() for leaf in _leaves(found))
        return (
            found if finite and (not hasattr(self.own, "valid") or self.own.valid(found)) else None
        )

    def gain(self, statistics: Any, before: Any, after: Any) -> float:
        if not hasattr(self.own, "expected"):
            return math.nan
        return float(self.own.expected(after, statistics) - self.own.expected(before, statistics))

    def parameterisation(self, anchor: Any) -> driver.Parameterisation[Any]:
        """Each array is measured against its own size."""
        leaves = list(_leaves(anchor))
        unit = np.concatenate([np.full(a.size, np.abs(a).max(initial=0) or 1.0) for a in leaves])
        ends = np.cumsum([leaf.size for leaf in leaves])[:-1]

        def flatten(parameters: Any) -> Array:
            flat = np.concatenate(list(_leaves(parameters)), axis=None)
            if len(flat) != len(unit):
                raise TypeError("solve must return parameters shaped as those of start are.")
            return flat / unit

        def restore(place: Array, near: Any) -> Any:
            return self._checked(_rebuilt(near, iter(np.split(place * unit, ends))))

        return driver.Parameterisation(flatten, restore if hasattr(self.own, "valid") else None)


def em(
    model: OwnModel[P, S],
    data: TableLike,
    sample_weight: ColumnLike = None,
    *,
    n_init: int = 10,
    tol: float = driver.DEFAULT_TOL,
    max_iter: int = 10_000,
    categorical: ColumnChoice = None,
    random_state: Seed = 0,
) -> EMFit[P]:
    """Fit your own hidden-variable model, with restarts, a stopping rule, history and threads.

    Parameters
    ----------
    model : object
        It has three methods, none with side effects. `rows` is a `Batch`, and parameters are
        numbers or arrays, or tuples, dicts or dataclasses of those.

        - ``start(rows, rng)``: random parameters, given a sample.
        - ``summarize(parameters, rows)``: the E step. It returns the rows' total log-likelihood,
          and a summary of their expected statistics.
        - ``solve(summary)``: the M step. It returns parameters, or `None` to drop this start.

        Three more are optional. ``merge(left, right)`` joins two summaries, which by default are
        added entry by entry. ``valid(parameters)`` says whether they lie within the model, and
        lets EM extrapolate. ``expected(parameters, summary)`` is what `solve` maximises, and puts
        Jensen's bound in the history.
    data : table
        Any that an estimator takes, or a single column as a vector.
    sample_weight : array or str, optional
        The model must then multiply each row's terms by ``rows.weight``.
    n_init, tol, max_iter, categorical, random_state
        As in `GaussianMixture`, with distance measured against each parameter's size.

    Returns
    -------
    EMFit
        With `parameters_`, `log_likelihood_`, `converged_`, `n_iter_` and `history_`. A step that
        lowers the log-likelihood is a fault in the model, and raises a warning that says where.

    Examples
    --------
    >>> class CensoredWaits:  # Waits of 10 were cut short.
    ...     def start(self, rows, rng):
    ...         return rng.exponential()
    ...     def summarize(self, mean, rows):
    ...         wait, cut = rows["wait"], rows["wait"] == 10
    ...         log_likelihood = -(wait / mean + ~cut * np.log(mean)).sum()
    ...         return log_likelihood, ((wait + cut * mean).sum(), len(rows))
    ...     def solve(self, summary):
    ...         return summary[0] / summary[1]
    >>> print(em(CensoredWaits(), {"wait": [1, 3, 10, 10]}).parameters_.round(4))
    12.0
    """
    require_stopping_rule(tol, max_iter)
    require_count("n_init", n_init)
    for method in ("start", "summarize", "solve"):
        if not callable(getattr(model, method, None)):
            raise TypeError(f"The model needs a method `{method}`. See help(lk.em).")
    if isinstance(data, list | tuple | np.ndarray) or hasattr(data, "to_frame"):
        data = _as_table(data)
    training = read_training(
        data,
        {"sample_weight": sample_weight},
        target="none",
        categorical=categorical,
        # The user's model asks for its numbers by name, and gives weights its own meaning.
        codes="numbers",
        scale_weights=False,
    )
    adapted = _Adapted(model, training.schema)
    rows = training.blocks.cached()
    seed = seed_from(random_state)
    falls: list[str] = []
    with one_blas_thread:
        # Weights are left as they are, since a model that was given none need not use them.
        pilot = PilotSample.draw(rows, training.n_rows, 0.0, _SAMPLE, seed)
        batch, rng = Batch(training.schema, pilot.block), np.random.default_rng(seed)
        starts = [model.start(batch, rng) for _ in range(n_init)]
        if sample_weight is not None:
            _require_weights(adapted, starts[0], pilot.block)
        sample = pilot.source(1)
        restarts: list[Restart[Any]] = race(
            OneByOne(adapted, sample, starts), [0] * n_init, [0.0] * n_init
        )
        for restart in restarts:
            _note_fall(falls, restart.run)
        stop = driver.Stopping.for_table(training.n_rows, max_iter, tol)
        # Plain steps are short, so it takes many more of them to show that a peak is flat.
        stop = stop._replace(patience=stop.patience * (1 if hasattr(model, "valid") else 20))
        for restart in ranked(restarts):
            if not restart.polish(adapted, sample, 1.0):
                continue
            if pilot.whole:
                found = restart.finish(adapted, rows, stop)
            else:
                found = driver.run_em(adapted, rows, restart.latest(), stop)
            _note_fall(falls, found)
            if found.status is not driver.EMStatus.COLLAPSED:
                break
        else:
            raise DataError(
                "From every start, the log-likelihood or the parameters ceased to be finite and "
                f"valid. Check `start`, and the data for missing cells. {' '.join(falls[:1])}"
            )
    converged = found.status.settled
    if falls or (tol and not converged):
        warn(falls[0] if falls else found.ending, ConvergenceWarning)
    steps = len(found.objectives) - 1
    return EMFit(found.parameters, found.objective, converged and not falls, steps, found.history)


def _as_table(data: Any) -> Any:
    if hasattr(data, "to_frame"):
        return data.to_frame()
    return np.asarray(data)[:, None] if np.ndim(data) == 1 else data


def _note_fall(falls: list[str], found: driver.EMRun[Any]) -> None:
    if step := found.first_fall(1e3):
        before, after = found.objectives[step - 1 : step + 1]
        falls.append(
            f"Step {step} of a run lowered the log-likelihood, from {before:.10g} to "
            f"{after:.10g}, which EM never does. Check that `solve` maximises the expected "
            "log-likelihood, and that `summarize` returns that of the parameters it was given."
        )


def _require_weights(model: _Adapted, parameters: Any, block: Block) -> None:
    doubled = replace(block, roles=block.roles | {"sample_weight": 2 * block.weight})
    once, twice = (model.summarize(parameters, each)[0] for each in (block, doubled))
    if math.isfinite(once) and not math.isclose(2 * once, twice, rel_tol=1e-6):
        raise ValueError(
            "sample_weight was given, but the model's log-likelihood ignores it. Multiply each "
            "row's terms by rows.weight."
        )
