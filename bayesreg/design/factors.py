"""Binds the names in a formula to columns, functions and constants, once and for all."""

import ast
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design.environment import Environment
from bayesreg.design.functions import BUILTINS, resolve
from bayesreg.design.sources import Source
from bayesreg.design.terms import Parser, Term
from bayesreg.design.tokens import Token, canonical, fault, quote, spell
from bayesreg.exceptions import FormulaError, suggest

MAX_FACTOR_LENGTH = 10_000
_KEYWORDS = frozenset(["True", "False", "None", "and", "or", "not", "in", "is", "if", "else"])
UNSUPPORTED = (
    "A formula has arithmetic, comparisons and calls. Write & | ~ for and, or, not; "
    "x.isin([...]) for in; np.where for if; and define a function in place of a lambda."
)

_FOREIGN_FUNCTIONS = {
    "ln": "log(x)",
    "lag": "x.shift(1)",
    "lead": "x.shift(-1)",
    "diff": "x.diff()",
    "as.factor": "C(x)",
    "ifelse": "np.where(condition, a, b)",
}


def placeholder(position: int) -> str:
    """Name a factor's variable in its code, where a column's own name may not be valid Python."""
    return f"_column{position}_"


@dataclass(frozen=True)
class Factor:
    """One column, or one Python expression of columns."""

    name: str
    variables: tuple[str, ...]
    code: str | None = None  # None for a bare column
    scope: dict[str, Any] = field(default_factory=dict, compare=False)
    numeric: bool = field(default=False, compare=False)  # it may not become dummies

    @property
    def text(self) -> str:
        """The factor as a formula must write it."""
        return (
            quote(self.name) if self.code is None and self.variables == (self.name,) else self.name
        )

    @cached_property
    def tree(self) -> ast.expr:
        """The parsed code."""
        return ast.parse(str(self.code), mode="eval").body

    def __getstate__(self) -> dict[str, Any]:
        # A long sum is a tree too deep for pickle.
        return {key: value for key, value in vars(self).items() if key != "tree"}


class Binder:
    """Reads formulas against one source, and collects their factors."""

    def __init__(self, source: Source, env: Environment) -> None:
        self.source = source  # it gains the caller's vectors that formulas use as columns
        self.factors: dict[str, Factor] = {}
        self._env = env
        self._columns = {canonical(name): name for name in source.head.columns}
        self._columns.update((name, name) for name in source.head.columns)
        self._taken = set(source.aliases.values())
        self._formula = ""

    def model(self, formula: str) -> tuple[Factor, list[Term]]:
        """Return the response and the terms of a formula."""
        parser = self._parser(formula)
        response = replace(self.factors[parser.response()], numeric=True)
        self._taken.update(response.variables)
        return response, parser.terms()

    def right_side(self, formula: str) -> list[Term]:
        """Return the terms of a formula without a response."""
        return self._parser(formula).terms()

    def _parser(self, formula: str) -> Parser:
        self._formula = formula
        return Parser(formula, self._factor, self._others)

    def _others(self) -> Iterator[str]:
        columns = (name for name in self.source.head.columns if name not in self._taken)
        return (self._add(Factor(name, (name,))) for name in columns)

    def _add(self, factor: Factor) -> str:
        if self.factors.setdefault(factor.name, factor) != factor:
            raise FormulaError(
                f"{factor.name} is both a column and an expression. Rename the column."
            )
        return factor.name

    def _fault(self, token: Token, message: str) -> FormulaError:
        return fault(self._formula, token.start, message)

    def _factor(self, tokens: Sequence[Token]) -> str:
        if (
            len(tokens) == 1
            and (column := self._columns.get(tokens[0].text.strip("`"))) is not None
        ):
            return self._add(Factor(column, (column,)))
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
        scope: dict[str, Any] = {}
        code = " ".join(self._translate(_unquoted(tokens), variables, scope))
        if code == placeholder(0):
            bare = name if tokens[0].text == "Q" else next(iter(variables))
            return self._add(Factor(bare, tuple(variables)))
        factor = Factor(name, tuple(variables), code, scope)
        try:
            _ = factor.tree
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._fault(
                tokens[0],
                f"{name[:80]} is not a valid expression. Join terms with +, and put a column "
                "whose name has spaces or symbols in `backticks`.",
            ) from None
        return self._add(factor)

    def _translate(
        self, tokens: Sequence[Token], variables: dict[str, str], scope: dict[str, Any]
    ) -> Iterator[str]:
        """Yield Python code for each token, noting the columns and other names that it uses."""
        texts = ["", "", *(token.text for token in tokens), ""]
        for position, token in enumerate(tokens):
            earlier, before, text, after = texts[position : position + 4]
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
        for count in range(min(len(parts) - called, 50), 0, -1):
            name = ".".join(parts[:count])
            column = self._columns.get(name, self._columns.get(canonical(name)))
            if column is not None and not (name in ("np", "pd") and len(parts) > 1):
                return column, token.text[len(name) :]
        return None, ""

    def _adopt_vector(self, name: str) -> bool:
        """Treat a caller's variable as a column if it has one value for each row."""
        value = self._env.get(name)
        vector = isinstance(value, np.ndarray | pd.Series | pd.Categorical | list | range)
        if self.source.streamed or not vector or getattr(value, "ndim", 1) == 0:
            return False
        values: Any = value
        if len(values) != len(self.source.head.index):
            return False
        self.source = self.source.with_column(name, values, name)
        return True

    def _outside(self, token: Token, name: str, called: bool, alone: bool) -> Any:
        """Return the function or constant that a name outside the data stands for."""
        dotted = "." in token.text
        if name in self._env or name in BUILTINS:
            value = resolve(name, self._env, called and not dotted)
            if not alone or (dotted and not isinstance(value, ModuleType)):
                return value
        if (meant := _foreign(token.text, called)) is not None:
            raise self._fault(token, f"{token.text!r} is not known here. Write {meant}.")
        if called and not dotted:
            known = [*BUILTINS, *(key for key, value in self._env.items() if callable(value))]
            raise self._fault(token, f"There is no function {name!r}.{suggest(name, known)}")
        missing = token.text.rpartition(".")[0] if called else token.text
        raise self._fault(token, self.source.head.absent(missing))


def _foreign(text: str, called: bool) -> str | None:
    """Our spelling of an operator of Stata's or R's, which the nearest name would get wrong."""
    if called:
        return _FOREIGN_FUNCTIONS.get(text)
    prefix, _, name = text.partition(".")
    spellings = {"i": f"C({name})", "c": name, "l": f"{name}.shift(1)", "d": f"{name}.diff()"}
    return spellings.get(prefix.lower()) if name else None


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
