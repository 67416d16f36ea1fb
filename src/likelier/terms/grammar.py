"""R's algebra of terms: from a formula's text to the factors that each term multiplies."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from likelier.data.expressions import MAX_DEPTH, MAX_LENGTH, QUOTED, tidy
from likelier.data.names import Matcher
from likelier.errors import DataError

MAX_FORMULA_LENGTH = 10 * MAX_LENGTH
MAX_FORMULA_TERMS = 10_000
# Crossing long sums can take minutes and still give few distinct terms, so the work is capped too.
_MAX_FACTORS_VISITED = 50 * MAX_FORMULA_TERMS

_TOKEN = re.compile(rf"{QUOTED}|[\w.]+|%in%|\*\*|\S")
_NAME = re.compile(r"`[^`]+`|(?![\d.]+$)[\w.]+")
_NUMBER = re.compile(r"\d+\.?\d*")
_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "%in%": 3, ":": 4, "^": 6, "**": 6}
_SIGN_BINDING = 5


class Symbol(NamedTuple):
    text: str
    is_column: bool
    """Whether the text is just a column's name. Otherwise it is a call, or arithmetic."""
    groups: str = ""
    """For random effects: what follows the bar. The text is then what comes before it."""
    correlated: bool = True


Summand = tuple[Symbol, ...]


class RightSide(NamedTuple):
    intercept: bool
    terms: list[Summand]
    """Main effects, then pairs and so on, each in the order written."""
    written: list[Symbol]
    """Every factor that is spelt out, even if no term keeps it."""


class _Sum(NamedTuple):
    terms: dict[frozenset[Symbol], Summand]
    intercept: bool | None = None
    """What its last 0 or 1 asked for. As in R, that holds wherever the number stands."""


def read_response(text: str) -> Symbol | None:
    """The left side, which is arithmetic: a minus there subtracts."""
    parser = _Parser(text, ())
    if parser.at < 2:
        return None
    left = text[: parser.spans[parser.at - 1][0]].strip()
    return _factor(left[1:-1] if left[0] + left[-1] == "{}" else left)


def read_predictors(text: str, available: Sequence[str]) -> RightSide:
    """The right side, or all of a formula with no '~'. A dot stands for `available`."""
    parser = _Parser(text, available)
    right = parser.sum()
    parser.expect("")
    terms = sorted(right.terms.values(), key=len)
    return RightSide(right.intercept is not False, terms, list(parser.written))


class _Parser:
    """Precedence climbing, which loops along a sum and recurses only into brackets and signs."""

    def __init__(self, text: str, available: Sequence[str]) -> None:
        if not isinstance(text, str) or len(text) > MAX_FORMULA_LENGTH:
            raise DataError(f"A formula must be text of at most {MAX_FORMULA_LENGTH:,} characters.")
        self.text, self.available = text, available
        self.matcher = Matcher(available)
        self.spans = [found.span() for found in _TOKEN.finditer(text)]
        self.tokens = [text[start:end] for start, end in self.spans] + [""]
        self.written: dict[Symbol, None] = {}
        self.at = self.tokens.index("~") + 1 if "~" in self.tokens else 0
        self.visited = 0

    def error(self, problem: str) -> DataError:
        return DataError(f"Cannot read the formula {self.text!r}. {problem}")

    def unexpected(self) -> DataError:
        token = self.tokens[self.at]
        if not token:
            return self.error("It ends too soon: finish the last term, or close a bracket.")
        if token == "|":
            return self.error("Put each random effect in brackets of its own, as in (1 + x | g).")
        if token == "~":
            return self.error("It must have one target and one '~', as in 'y ~ a + b'.")
        return self.error(
            f"It cannot have {token!r} at character {self.spans[self.at][0] + 1:,}. Join terms "
            "with +, put arithmetic and comparisons inside I(), and put `backticks` around a "
            "name that has spaces or symbols."
        )

    def expect(self, token: str) -> None:
        if self.tokens[self.at] != token:
            raise self.unexpected()
        self.at += 1

    def sum(self, binding: int = 0, depth: int = 0) -> _Sum:
        """As far as the first operator that binds no tighter than `binding`."""
        if depth > MAX_DEPTH:
            raise self.error(f"It nests over {MAX_DEPTH} deep. Simplify it.")
        start, left = self.at, self.operand(depth)
        while _BINDING.get(operator := self.tokens[self.at], 0) > binding:
            self.at += 1
            if operator in ("^", "**"):
                left = self.power(left, dotted="." in self.tokens[start : self.at])
            else:
                left = self.join(left, operator, self.sum(_BINDING[operator], depth + 1))
        return left

    def operand(self, depth: int) -> _Sum:
        token = self.tokens[self.at]
        if token == "{":
            return self.single(self.bracketed(self.at, "{", "}")[1:-1])
        if _NAME.fullmatch(token):
            if self.tokens[self.at + 1] == "(":
                return self.single(token + self.bracketed(self.at + 1, "(", ")"))
            self.at += 1
            return self.single(token)
        if _NUMBER.fullmatch(token) and float(token) in (0, 1):
            self.at += 1
            return _Sum({}, float(token) == 1)
        if token not in ("+", "-", ".", "("):
            raise self.unexpected()
        if token == "(" and (random := self.random_effects()):
            return self.add(_Sum({}), [(random,)])
        self.at += 1
        if token == ".":
            return self.add(_Sum({}), ((Symbol(name, True),) for name in self.available))
        if token != "(":
            return self.join(_Sum({}), token, self.sum(_SIGN_BINDING, depth + 1))
        inner = self.sum(depth=depth + 1)
        self.expect(")")
        return inner

    def random_effects(self) -> Symbol | None:
        """What the bracket here holds, if that has a bar which no inner bracket encloses."""
        unclosed = 0
        for at in range(first := self.at, len(self.spans)):
            unclosed += (self.tokens[at] in ("(", "{")) - (self.tokens[at] in (")", "}"))
            if not unclosed:
                break
            if unclosed == 1 and self.tokens[at] == "|":
                self.bracketed(first, "(", ")")
                bars = 1 + (self.tokens[at + 1] == "|")
                effects = self.text[self.spans[first][1] : self.spans[at][0]].strip()
                groups = self.text[
                    self.spans[at + bars - 1][1] : self.spans[self.at - 1][0]
                ].strip()
                if not (effects and groups):
                    raise self.error("Write a random effect as (1 | g), or as (1 + x | g).")
                return Symbol(effects, False, groups, correlated=bars == 1)
        return None

    def bracketed(self, first: int, opening: str, closing: str) -> str:
        """The text from the bracket at `first` to its partner, which is then passed."""
        unclosed = 0
        for at in range(first, len(self.spans)):
            unclosed += (self.tokens[at] == opening) - (self.tokens[at] == closing)
            if not unclosed:
                self.at = at + 1
                return self.text[self.spans[first][0] : self.spans[at][1]]
        raise self.error(f"Close the {opening!r} at character {self.spans[first][0] + 1:,}.")

    def single(self, text: str) -> _Sum:
        self.written[factor := _factor(text)] = None
        return self.add(_Sum({}), [(factor,)])

    def add(self, total: _Sum, terms: Iterable[Summand]) -> _Sum:
        """Extends `total` in place, so that a long sum takes linear time."""
        for term in terms:
            total.terms.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
            self.visited += len(term)
            if len(total.terms) > MAX_FORMULA_TERMS or self.visited > _MAX_FACTORS_VISITED:
                raise DataError(
                    f"The formula expands to over {MAX_FORMULA_TERMS:,} terms. Write out fewer."
                )
        return total

    def join(self, left: _Sum, operator: str, right: _Sum) -> _Sum:
        asked = left.intercept if right.intercept is None else right.intercept ^ (operator == "-")
        if operator == "+":
            return self.add(_Sum(left.terms, asked), right.terms.values())
        if operator == "-":
            for term in right.terms.values():
                left.terms.pop(frozenset(term), None)
                left.terms.pop(frozenset(map(self.as_in_table, term)), None)
            return _Sum(left.terms, asked)
        firsts, seconds = list(left.terms.values()), list(right.terms.values())
        if not (firsts and seconds):
            raise self.error(f"Put a term on each side of {operator!r}, or arithmetic inside I().")
        if operator == "*":
            self.add(self.add(left, seconds), _products(firsts, seconds))
        elif operator == "/":
            self.add(left, _products([_all_of(firsts)], seconds))
        elif operator == "%in%":
            left = self.add(_Sum({}), _products([_all_of(seconds)], firsts))
        else:
            left = self.add(_Sum({}), _products(firsts, seconds))
        return _Sum(left.terms, asked)

    def power(self, base: _Sum, *, dotted: bool) -> _Sum:
        power, terms = self.tokens[self.at], list(base.terms.values())
        if len(_all_of(terms)) == 1 and not dotted:
            name = terms[0][0].text
            raise DataError(
                f"In a formula, a power crosses terms, and does nothing to {name!r} alone. For "
                f"arithmetic, write I({name} ** {power if _NUMBER.fullmatch(power) else 2})."
            )
        if not (power.isdecimal() and float(power) >= 1) or self.tokens[self.at + 1] in ("^", "**"):
            raise self.error("Terms are crossed to a whole power, as in '(a + b + c) ^ 2'.")
        self.at += 1
        for _ in range(int(min(float(power), len(terms))) - 1):
            base = self.add(_Sum({}, base.intercept), _products(base.terms.values(), terms))
        return base

    def as_in_table(self, factor: Symbol) -> Symbol:
        """Names forgive their letter case, so one that is removed from a dot must as well."""
        at = self.matcher.find(factor.text) if factor.is_column else None
        return factor if at is None else Symbol(self.available[at], True)


def _factor(text: str) -> Symbol:
    if _NAME.fullmatch(text) or _NAME.fullmatch(text := tidy(text)):
        return Symbol(text.strip("`"), True)
    return Symbol(text, False)


def _products(firsts: Iterable[Summand], seconds: Sequence[Summand]) -> Iterator[Summand]:
    return (first + second for first in firsts for second in seconds)


def _all_of(terms: Iterable[Summand]) -> Summand:
    return tuple(dict.fromkeys(factor for term in terms for factor in term))
