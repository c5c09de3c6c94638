"""Expands a formula's operators into terms, by patsy's rules and in patsy's order.

patsy's own expansion is recursive and quadratic, which fails on thousands of columns, and it
lets `x**2` vanish without a word.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

from bayesreg.design.formula.tokens import DEPTH_CHANGE, Token, fault, split
from bayesreg.exceptions import FormulaError

MAX_COLUMNS = 10_000
MAX_FACTORS = 50  # in one term
_MAX_STEPS = 2_000_000  # terms formed on the way, repeats included
_MAX_DIGITS = 18  # of a power; more make no difference

Term: TypeAlias = tuple[str, ...]  # the names of its factors; the intercept has none
_Terms: TypeAlias = dict[frozenset[str], Term]

_OPERATORS = frozenset(["~", "+", "-", "*", "/", ":", "**", "^", ")", ""])


@dataclass
class _Sum:
    """A sum of terms, which is what any part of a formula expands to."""

    terms: _Terms = field(default_factory=dict)
    intercept: bool | None = None  # added, removed or not mentioned


class Parser:
    """A recursive-descent parser of one formula. From loosest to tightest: + -, * /, :, **.

    `factor` turns the tokens of one factor into its name, or into several for lag(x, [1, 2]);
    `others` gives the names that "." stands for.
    """

    def __init__(
        self,
        formula: str,
        factor: Callable[[Sequence[Token]], list[str]],
        others: Callable[[], Iterable[str]],
    ) -> None:
        self._formula = formula
        self._tokens = split(formula)
        self._factor = factor
        self._others = others
        self._at = 0
        self._steps = 0

    def response(self) -> str:
        """Read up to the "~", and return the name of the factor before it."""
        if self._next == "~" or all(token.text != "~" for token in self._tokens):
            raise self._fault('A formula needs a response and a "~", as in "y ~ x".')
        opened = 0
        while self._accept("("):
            opened += 1
        tokens = self._factor_tokens()
        if not (all(self._accept(")") for _ in range(opened)) and self._accept("~")):
            self._refuse_stray_token(unless=_OPERATORS)
            left = self._formula.partition("~")[0].strip()
            raise self._fault(
                "A model has one response. Fit each response on its own, or write "
                f"I({left}) to compute one from several columns."
            )
        name, *others = self._factor(tokens)
        if others:
            raise self._fault("A model has one response. Fit each lag or lead on its own.", 0)
        return name

    def terms(self) -> list[Term]:
        """Read the rest, and return its terms with the intercept, if any, first."""
        if self._at == 0:
            self._accept("~")
        total = self._sum()
        if self._next == "~":
            raise self._fault('A formula has only one "~".')
        self._refuse_stray_token(unless={""})
        terms = list(total.terms.values())
        return terms if total.intercept is False else [(), *terms]

    @property
    def _next(self) -> str:
        return self._tokens[self._at].text

    def _accept(self, *texts: str) -> str | None:
        text = self._next
        if text not in texts:
            return None
        self._at += 1
        return text

    def _fault(self, message: str, at: int | None = None) -> FormulaError:
        return fault(self._formula, self._tokens[self._at if at is None else at].start, message)

    def _refuse_stray_token(self, unless: Iterable[str]) -> None:
        if self._next not in unless:
            raise self._fault("An operator such as + is missing here.")

    def _text_since(self, start: int) -> str:
        text = self._formula[self._tokens[start].start : self._tokens[self._at].start].strip()
        return text if len(text) <= 80 else f"{text[:40]} ... {text[-30:]}"

    def _sum(self) -> _Sum:
        total, first = _Sum(), self._at
        while self._at == first or self._next in ("+", "-"):
            start, negative = self._at, False
            while sign := self._accept("+", "-"):
                negative ^= sign == "-"
            zero = self._next == "0"
            part = self._product()
            if negative and start == first and part.terms:
                raise self._fault("Nothing precedes this minus. Write I(-x) to negate x.", start)
            # As in patsy, a "- 1" inside later brackets stays inside them.
            if zero or part.intercept or start == first:
                total.intercept = None if part.intercept is None else part.intercept != negative
            self._count_steps(len(part.terms), start)
            for key, term in part.terms.items():
                if negative:
                    total.terms.pop(key, None)
                else:
                    total.terms.setdefault(key, term)
            self._check_size(total.terms, first)
        return total

    def _product(self) -> _Sum:
        start = self._at
        left = self._interaction()
        while operator := self._accept("*", "/"):
            right = self._interaction()
            self._check_operands(start, left, right)
            if operator == "*":
                added = [right.terms, self._cross(left.terms, right.terms, start)]
            else:
                self._count_steps(sum(map(len, left.terms)), start)
                outer = tuple(dict.fromkeys(name for term in left.terms.values() for name in term))
                added = [self._cross({frozenset(outer): outer}, right.terms, start)]
            left = _Sum(self._union([left.terms, *added], start))
        return left

    def _interaction(self) -> _Sum:
        start = self._at
        left = self._power()
        while self._accept(":"):
            right = self._power()
            self._check_operands(start, left, right)
            left = _Sum(self._cross(left.terms, right.terms, start))
        return left

    def _power(self) -> _Sum:
        start = self._at
        base = self._atom()
        while self._accept("**", "^"):
            negative, exponent = self._accept("-"), self._next
            if exponent:
                self._at += 1
            whole = exponent.isdecimal() and not negative
            degree = int(float(exponent[:_MAX_DIGITS])) if whole else 0
            if degree != 1:
                self._check_operands(start, base, base)
            if degree < 1:
                raise self._fault(
                    "Outside I(), a power is the highest order of interaction, so it must be a "
                    f"positive integer. For arithmetic write I({self._text_since(start)}).",
                    start,
                )
            terms = base.terms
            for _ in range(min(degree, len(base.terms)) - 1):
                terms = self._union([terms, self._cross(base.terms, terms, start)], start)
            base = _Sum(terms)
        return base

    def _atom(self) -> _Sum:
        if self._accept("("):
            inner = self._sum()
            self._refuse_stray_token(unless={")"})
            self._at += 1
            return inner
        tokens = self._factor_tokens()
        lone = tokens[0].text if len(tokens) == 1 else None
        if lone in ("0", "1"):
            return _Sum(intercept=lone == "1")
        if lone and tokens[0].kind == "number":
            raise self._fault(
                "Only 0 and 1 stand alone in a formula. Put arithmetic inside I(), as in "
                f"I(x / {lone}), and a column named {lone} in `backticks`.",
                self._at - 1,
            )
        return _Sum(self._dot if lone == "." else _singles(self._factor(tokens)))

    @cached_property
    def _dot(self) -> _Terms:
        return _singles(self._others())

    def _factor_tokens(self) -> list[Token]:
        """Read Python code up to the next formula operator outside brackets."""
        start, depth = self._at, 0
        while depth or self._next not in _OPERATORS:
            if self._next == "|" and not depth:
                raise self._fault(
                    'Here a formula has no "|". Write "y ~ x | firm" for fixed effects, '
                    'errors=RandomIntercept("firm") for random ones, or I(a | b) for "or".'
                )
            depth += DEPTH_CHANGE.get(self._next, 0)
            self._at += 1
        if self._at == start:
            raise self._fault("A column or a term is missing here.")
        return self._tokens[start : self._at]

    def _check_operands(self, start: int, left: _Sum, right: _Sum) -> None:
        if left.intercept or right.intercept:
            problem = "the intercept cannot interact with anything"
        elif len(left.terms) == 1 and left.terms.keys() == right.terms.keys():
            problem = "a term interacted with itself is only that term"
        else:
            return
        text = self._text_since(start)
        arithmetic = text.replace("^", "**").replace(":", "*")
        raise self._fault(f"In {text}, {problem}. For arithmetic write I({arithmetic}).", start)

    def _cross(self, left: _Terms, right: _Terms, start: int) -> _Terms:
        crossed: _Terms = {}
        for left_key, left_term in left.items():
            self._count_steps(len(right), start)
            for right_key, right_term in right.items():
                if (key := left_key | right_key) not in crossed:
                    if len(key) > MAX_FACTORS:
                        raise self._fault(f"A term may have at most {MAX_FACTORS} factors.", start)
                    crossed[key] = tuple(dict.fromkeys(left_term + right_term))
            self._check_size(crossed, start)
        return crossed

    def _union(self, parts: Iterable[_Terms], start: int) -> _Terms:
        union: _Terms = {}
        for part in parts:
            self._count_steps(len(part), start)
            for key, term in part.items():
                union.setdefault(key, term)
        self._check_size(union, start)
        return union

    def _check_size(self, terms: _Terms, start: int) -> None:
        if len(terms) > MAX_COLUMNS:
            raise too_many_columns(self._text_since(start))

    def _count_steps(self, steps: int, start: int) -> None:
        self._steps += steps
        if self._steps > _MAX_STEPS:
            raise self._fault(
                f"Expanding the formula forms over {_MAX_STEPS:,} terms, repeats included. "
                "Write it with fewer or smaller interactions.",
                start,
            )


def _singles(names: Iterable[str]) -> _Terms:
    return {frozenset([name]): (name,) for name in names}


def too_many_columns(term: str) -> FormulaError:
    """Return the error for a term that takes the design past its limit."""
    return FormulaError(
        f"{term} takes the model past the limit of {MAX_COLUMNS:,} columns. Drop it or use fewer "
        "interactions. For a factor with many levels, such as an ID, pass its name as absorb=."
    )
