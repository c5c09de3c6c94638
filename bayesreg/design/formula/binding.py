"""Decides what each name in a formula stands for: a column, a function or a constant.

This is done once, when the model is built, so that every chunk and every prediction agree.
"""

import re
import unicodedata
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from types import ModuleType

import numpy as np
import pandas as pd

from bayesreg._util.text import canonical
from bayesreg.design.data.sources import Source
from bayesreg.design.formula.environment import BUILTINS, Environment, resolve
from bayesreg.design.formula.factors import UNSUPPORTED, Factor, Lag, placeholder
from bayesreg.design.formula.lag_calls import (
    OPERATORS,
    LagCall,
    arguments,
    call,
    enclosing,
    lag_calls,
)
from bayesreg.design.formula.operations import Operand
from bayesreg.design.formula.patsy_internals import spell
from bayesreg.design.formula.terms import MAX_COLUMNS, Parser, Term
from bayesreg.design.formula.tokens import Token, fault
from bayesreg.exceptions import FormulaError, suggest

MAX_FACTOR_LENGTH = 10_000
_MAX_PERIODS = 2**31  # of a lag
_MAX_DOTTED_PARTS = 50  # in a column's name
_VECTORS = (np.ndarray, pd.Series, pd.Categorical, list, range)
_KEYWORDS = frozenset(["True", "False", "None", "and", "or", "not", "in", "is", "if", "else"])

_FOREIGN_FUNCTIONS = {"ln": "log(x)", "shift": "lag(x)", "L": "lag(x)", "as.factor": "C(x)"}
_STATA_OPERATORS = {"l": "lag", "f": "lead", "s": "diff"}
#: The functions that mean the same for each of several lags as for the lags side by side.
_COLUMN_BY_COLUMN = frozenset([*OPERATORS, "I", "C", "abs", "exp", "log", "np.log", "sqrt"])


class Binder:
    """A reader of formulas on one source of data, which collects their factors and lags."""

    def __init__(self, source: Source, env: Environment) -> None:
        self.source = source  # it gains the caller's vectors that formulas use as columns
        self.factors: dict[str, Factor] = {}
        self.lags: dict[str, Lag] = {}  # the inner before the outer
        self._env = env
        self._columns = {canonical(name): name for name in source.head.columns}
        self._columns.update((name, name) for name in source.head.columns)
        self._taken = set(source.aliases.values())
        self._formula = ""

    def model(self, formula: str) -> tuple[Factor, list[Term]]:
        """Return the response and the terms of a formula."""
        parser = self._parser(formula)
        response = replace(self.factors[parser.response()], numeric=True)
        self._taken.update(response.variables, *(a.operand.variables for a in self.lags.values()))
        return response, parser.terms()

    def right_side(self, formula: str) -> list[Term]:
        """Return the terms of a formula without a response."""
        return self._parser(formula).terms()

    def reserve(self, formula: str) -> list[Term]:
        """`right_side` without an intercept, for terms whose columns a later "." leaves out."""
        terms = [term for term in self.right_side(formula) if term]
        self._taken.update(*(self.factors[name].variables for term in terms for name in term))
        return terms

    def _parser(self, formula: str) -> Parser:
        self._formula = formula
        return Parser(formula, self._factor, self._others)

    def _others(self) -> Iterator[str]:
        columns = (name for name in self.source.head.columns if name not in self._taken)
        return (self._add(Factor(name, (name,))) for name in columns)

    def _add(self, factor: Factor) -> str:
        if self.factors.setdefault(factor.name, factor) != factor:
            raise _name_clash(factor.name)
        return factor.name

    def _fault(self, token: Token, message: str) -> FormulaError:
        return fault(self._formula, token.start, message)

    def _factor(self, tokens: Sequence[Token]) -> list[str]:
        calls = [(found, self._periods(found)) for found in lag_calls(tokens, self._is_ours)]
        several = [(found, periods) for found, periods in calls if isinstance(periods, list)]
        if not several:
            return [self._add(self._bind(tokens))]
        (found, periods), *others = several
        if others or not _COLUMN_BY_COLUMN.issuperset(enclosing(found.before)):
            raise self._fault(
                found.operator,
                "A list of lags makes a term of each, which is ambiguous here. Write the lags "
                "one by one, as in lag(x, 1) and lag(x, 2).",
            )
        return [self._add(self._bind(found.with_periods(k))) for k in periods]

    def _is_ours(self, function: str) -> bool:
        return not callable(self._env.get(function))

    def _periods(self, found: LagCall) -> int | list[int]:
        """Return the k of a call, or its list of them."""
        k: Operand = None
        if found.well_formed:
            k = self._constant(found.periods) if found.periods else 1
        several = isinstance(k, list | tuple | range) or np.ndim(k) == 1
        periods = list(k) if several else [k]
        whole = all(isinstance(j, int | np.integer) and 0 <= j < _MAX_PERIODS for j in periods)
        if not (whole and 0 < len(periods) <= MAX_COLUMNS):
            name = found.operator.text
            raise self._fault(
                found.operator,
                f"Write {name}(x), {name}(x, 2) or {name}(x, [1, 2]), with whole numbers of "
                "periods that are not negative: lag looks back, and lead ahead. The time and the "
                "unit are arguments of the fit, time= and unit=.",
            )
        return list(map(int, periods)) if several else int(k)

    def _constant(self, tokens: Sequence[Token]) -> object:
        """Return the value of an expression of constants, or None if it is not one."""
        if any("__" in token.text or token.text in ("for", "lambda") for token in tokens):
            return None
        names = {token.text.partition(".")[0] for token in tokens if token.kind == "name"}
        known = ChainMap(self._env, BUILTINS)
        scope = {name: known[name] for name in names if name in known}
        try:
            return eval(spell(tokens), {"__builtins__": {}}, scope)
        except Exception:
            return None

    def _with_lags(self, tokens: Sequence[Token]) -> list[Token]:
        """Replace each call of lag, lead or diff by one token, which names a column."""
        if (found := next(lag_calls(tokens, self._is_ours), None)) is None:
            return list(tokens)
        operand = self._with_lags(found.arguments[0])
        if found.operator.text != "diff" and _is_categorical(operand):  # lag(C(g)) is C(lag(g))
            inner, *options = arguments(operand, 1)[0]
            column = call(operand[0], [[self._lag(found, inner)], *options])
        else:
            column = [self._lag(found, operand)]
        return [*found.before, *column, *self._with_lags(found.after)]

    def _lag(self, found: LagCall, operand: list[Token]) -> Token:
        operator, k = found.operator, self._periods(found)
        assert isinstance(k, int)
        name = spell(call(operator, [operand, *found.arguments[1:]]))
        if name in self._columns:
            raise _name_clash(name)
        if self.source.streamed:
            raise self._fault(
                operator,
                f"{name} reads other rows, so it cannot be computed chunk by chunk. Pass one "
                "frame in memory, or put the values in a ready-made column of the data.",
            )
        periods = -k if operator.text == "lead" else k
        self.lags.setdefault(name, Lag(name, self._bind(operand), periods, operator.text == "diff"))
        return Token("lag", name, operator.start)

    def _bind(self, tokens: Sequence[Token]) -> Factor:
        """Return the factor that some tokens spell."""
        column = self._columns.get(tokens[0].text.strip("`"))
        if len(tokens) == 1 and column is not None:
            return Factor(column, (column,))
        name = spell(tokens)
        if len(name) > MAX_FACTOR_LENGTH:
            raise self._fault(
                tokens[0],
                f"One expression may have at most {MAX_FACTOR_LENGTH:,} characters. "
                "Compute it as a column of the data.",
            )
        for token in tokens[1:]:
            if token.text in ("for", "lambda") and token.text not in self._columns:
                raise self._fault(token, UNSUPPORTED)
        variables: dict[str, str] = {}
        scope: dict[str, object] = {}
        code = " ".join(self._translate(_unquoted(self._with_lags(tokens)), variables, scope))
        if code == placeholder(0):
            bare = name if tokens[0].text == "Q" else next(iter(variables))
            return Factor(bare, tuple(variables), lagged=bare in self.lags)
        factor = Factor(name, tuple(variables), code, scope)
        try:
            _ = factor.tree
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._fault(
                tokens[0],
                f"{name[:80]} is not a valid expression. Join terms with +, and put a column "
                "whose name has spaces or symbols in `backticks`.",
            ) from None
        return factor

    def _translate(
        self, tokens: Sequence[Token], variables: dict[str, str], scope: dict[str, object]
    ) -> Iterator[str]:
        """Yield Python code for each token, noting the columns and other names that it uses."""
        texts = ["", "", *(token.text for token in tokens), ""]
        for position, token in enumerate(tokens):
            earlier, before, text, after = texts[position : position + 4]
            if token.kind == "lag":
                yield variables.setdefault(text, placeholder(len(variables)))
                continue
            if token.kind not in ("name", "quoted") or before == "." or after == "=":
                yield {"^": "**", "!": "~"}.get(text, text)
                continue
            column, rest = self._split(token, called=after == "(")
            root = text.partition(".")[0]
            lookup = before == "=" or after == "[" or earlier.endswith(("isin", "map", "replace"))
            if column is None and not lookup and self._adopt_vector(root):
                column, rest = root, text[len(root) :]
            if column is not None:
                yield variables.setdefault(column, placeholder(len(variables))) + rest
                continue
            if text not in _KEYWORDS or len(tokens) == 1:
                key = unicodedata.normalize("NFKC", root)  # as Python reads names
                scope[key] = self._outside(token, key, after == "(", len(tokens) == 1)
            yield text

    def _split(self, token: Token, called: bool) -> tuple[str | None, str]:
        """Split a name such as Sepal.Length.shift into a column and the attributes after it."""
        if token.kind == "quoted":
            name = token.text[1:-1]
            column = self._columns.get(name, self._columns.get(canonical(name)))
            if column is None and not self._adopt_vector(name):
                raise self._fault(token, self.source.head.absent(name))
            return name if column is None else column, ""
        parts = token.text.split(".")
        for count in range(min(len(parts) - called, _MAX_DOTTED_PARTS), 0, -1):
            name = ".".join(parts[:count])
            column = self._columns.get(name, self._columns.get(canonical(name)))
            if column is not None and not (name in ("np", "pd") and len(parts) > 1):
                return column, token.text[len(name) :]
        return None, ""

    def _adopt_vector(self, name: str) -> bool:
        """Treat a caller's variable as a column if it has one value for each row."""
        values = self._env.get(name)
        if self.source.streamed or not isinstance(values, _VECTORS):
            return False
        if getattr(values, "ndim", 1) == 0 or len(values) != len(self.source.head.index):
            return False
        self.source = self.source.with_column(name, values, name)
        return True

    def _outside(self, token: Token, name: str, called: bool, alone: bool) -> object:
        """Return the function or constant that a name outside the data stands for."""
        dotted = "." in token.text
        if name in self._env or name in BUILTINS:
            value = resolve(name, self._env, called and not dotted)
            if not alone or (dotted and not isinstance(value, ModuleType)):
                return value
        if (meant := _foreign(token.text, called)) is not None:
            raise self._fault(token, f"{token.text!r} is not known here. Write {meant}.")
        if called and not dotted:
            own = (key for key, value in self._env.items() if callable(value))
            known = [*BUILTINS, *OPERATORS, *own]
            raise self._fault(token, f"There is no function {name!r}.{suggest(name, known)}")
        missing = token.text.rpartition(".")[0] if called else token.text
        raise self._fault(token, self.source.head.absent(missing))


def _name_clash(name: str) -> FormulaError:
    return FormulaError(f"{name} is both a column and an expression. Rename the column.")


def _foreign(text: str, called: bool) -> str | None:
    """Translate an operator of Stata's or R's, such as L2.x, for an error message."""
    if called:
        return _FOREIGN_FUNCTIONS.get(text)
    prefix, _, name = text.partition(".")
    if not name:
        return None
    name = _foreign(name, False) or name
    if not re.fullmatch(r"[lfds]\d{0,2}|[lf]\d{0,2}d\d?", prefix := prefix.lower()):
        return {"i": f"C({name})", "c": name}.get(prefix)
    for letter, digits in reversed(re.findall(r"([lfds])(\d*)", prefix)):
        k = int(digits or 1)
        if letter == "d":  # D2 is the difference of the difference
            name = "diff(" * k + name + ")" * k
        else:
            inside = name if k == 1 else f"{name}, {k}"
            name = f"{_STATA_OPERATORS[letter]}({inside})"
    return name


def _is_categorical(tokens: Sequence[Token]) -> bool:
    called = [token.text for token in tokens[:2]] in (["C", "("], ["factor", "("])
    return called and arguments(tokens, 1)[1] == len(tokens)


def _unquoted(tokens: Sequence[Token]) -> list[Token]:
    """Replace patsy's Q("a b") by `a b`."""
    result: list[Token] = []
    for token in tokens:
        result.append(token)
        last = result[-4:]
        if [t.text if t.kind != "string" else "" for t in last] == ["Q", "(", "", ")"]:
            text = last[2].text
            name = text.lstrip("rRuU")[1:-1]
            if text[0] not in "rR":
                name = name.replace("\\'", "'").replace('\\"', '"').replace("\\n", "\n")
                name = name.replace("\\\\", "\\")
            result[-4:] = [Token("quoted", f"`{name}`", last[0].start)]
    return result
