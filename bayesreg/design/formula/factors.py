"""The factors of a formula: the columns and Python expressions that its terms multiply."""

import ast
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from bayesreg._util.text import quote

UNSUPPORTED = (
    "A formula has arithmetic, comparisons and calls. Write & | ~ for and, or, not; "
    "x.isin([...]) for in; np.where for if; and define a function in place of a lambda."
)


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
    lagged: bool = False  # it is a bare call of lag, lead or diff

    @property
    def text(self) -> str:
        """The factor as a formula must write it."""
        column = self.code is None and self.variables == (self.name,) and not self.lagged
        return quote(self.name) if column else self.name

    @cached_property
    def tree(self) -> ast.expr:
        """The parsed code."""
        return ast.parse(str(self.code), mode="eval").body

    def __getstate__(self) -> dict[str, Any]:
        # A long sum is a tree too deep for pickle.
        return {key: value for key, value in vars(self).items() if key != "tree"}


@dataclass(frozen=True)
class Lag:
    """A call of lag, lead or diff. Factors read its values as a column named as it is written."""

    name: str
    operand: Factor
    periods: int  # negative for a lead
    difference: bool
