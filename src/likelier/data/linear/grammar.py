"""The terms of a formula, as formulaic parses them. Parsing runs nothing."""

import math
import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from likelier.data.expressions import MAX_LENGTH
from likelier.errors import DataError

MAX_FORMULA_LENGTH = 10 * MAX_LENGTH
MAX_FORMULA_TERMS = 10_000

Factor = tuple[str, bool]
"""A factor's text, and whether that is just a column's name."""


class Sides(NamedTuple):
    response: Factor | None
    intercept: bool
    terms: list[tuple[Factor, ...]]


def split_formula(text: str, available: Sequence[str]) -> Sides:
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    if not isinstance(text, str) or len(text) > MAX_FORMULA_LENGTH:
        raise DataError(f"A formula must be text of at most {MAX_FORMULA_LENGTH:,} characters.")
    context = {"__formulaic_variables_available__": list(available)}
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = DefaultFormulaParser().get_ast(text, context=dict(context))
            _count_terms(tree, len(available))
            parsed: Any = Formula(text, _context=context)
    except DataError:
        raise
    except (FormulaicError, SyntaxError, ValueError, LookupError, TypeError, RecursionError,
            AttributeError, StopIteration, MemoryError) as error:  # fmt: skip
        reason = re.sub(r"\x1b\[[\d;]*m", "", str(error)).partition("\n")[0]
        raise DataError(f"Cannot read the formula {text!r}. {reason.rstrip('. ')}.") from None
    left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", parsed)
    targets = [_factors(term) for term in left] if isinstance(left, SimpleFormula) else []
    if not isinstance(right, SimpleFormula) or (
        left is not None and list(map(len, targets)) != [1]
    ):
        raise DataError(
            f"The formula {text!r} must have one target and one part, as in 'y ~ a + b'."
        )
    terms = [_factors(term) for term in right]
    return Sides(targets[0][0] if targets else None, () in terms, [term for term in terms if term])


def _factors(term: Any) -> tuple[Factor, ...]:
    methods = [(factor.expr, factor.eval_method.value) for factor in term.factors]
    return tuple((text, method == "lookup") for text, method in methods if (text, method) != _ONE)


_ONE = ("1", "literal")


def _count_terms(node: Any, columns: int) -> int:
    """A bound on the terms, found before expanding them: forty starred names make a trillion."""
    if not hasattr(node, "operator"):
        return 1
    symbol, counts = node.operator.symbol, [_count_terms(arg, columns) for arg in node.args]
    if symbol == ".":
        count = columns
    elif symbol in ("**", "^"):
        power = getattr(node.args[1], "token", "")
        if not hasattr(node.args[0], "operator"):
            raise DataError(
                f"In a formula, {symbol} crosses terms, and does nothing to {str(node.args[0])!r} "
                f"alone. For a power, write I({node.args[0]} ** {power or 2})."
            )
        count = max(counts[0], 2) ** min(int(power) if power.isdigit() else 1, 64)
    elif symbol in ("*", ":"):
        count = math.prod(counts) + (sum(counts) if symbol == "*" else 0)
    else:
        count = sum(counts)
    if count > MAX_FORMULA_TERMS:
        raise DataError(
            f"The formula expands to over {MAX_FORMULA_TERMS:,} terms. Write out fewer."
        )
    return count
