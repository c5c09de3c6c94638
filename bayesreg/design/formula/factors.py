"""The factors of a formula: the columns and Python expressions that its terms multiply."""

import ast
from dataclasses import dataclass, field
from functools import cached_property

from bayesreg._util.text import quote
from bayesreg.design.data.values import Values
from bayesreg.design.formula.operations import retyped
from bayesreg.design.formula.row_use import is_user_defined

UNSUPPORTED = (
    "A formula has arithmetic, comparisons and calls. Write & | ~ for and, or, not; "
    "x.isin([...]) for in; np.where for if; and define a function in place of a lambda."
)


def placeholder(position: int) -> str:
    """Name a factor's variable in its code, where a column's own name may not be valid Python."""
    return f"_column{position}_"


@dataclass(frozen=True)
class Factor:
    """A factor of a formula: one column, or one Python expression of columns."""

    name: str
    variables: tuple[str, ...]  # the columns that it reads
    code: str | None = None  # None for a bare column
    scope: dict[str, object] = field(default_factory=dict, compare=False)  # its other names
    numeric: bool = field(default=False, compare=False)  # it may not become dummies
    lagged: bool = False  # it is a bare call of lag, lead or diff
    dtype_kinds: list[str] = field(default_factory=list, compare=False)  # of the first rows read

    @property
    def text(self) -> str:
        """The factor as a formula must write it."""
        column = self.code is None and self.variables == (self.name,) and not self.lagged
        return quote(self.name) if column else self.name

    @cached_property
    def tree(self) -> ast.expr:
        """The parsed code."""
        return ast.parse(str(self.code), mode="eval").body

    def as_first_read(self, columns: list[Values]) -> list[Values]:
        """Give columns the types of the first rows read, if the code could tell 33 from 33.0."""
        kinds = [values.dtype.kind for values in columns]
        if not self.dtype_kinds:
            self.dtype_kinds[:] = kinds
        if kinds == self.dtype_kinds:
            return columns
        methods = any(isinstance(node, ast.Attribute) for node in ast.walk(self.tree))
        sees_types = methods or any(map(is_user_defined, filter(callable, self.scope.values())))
        return list(map(retyped, columns, self.dtype_kinds)) if sees_types else columns

    def __getstate__(self) -> dict[str, object]:
        # A long sum is a tree too deep for pickle.
        return {key: value for key, value in vars(self).items() if key != "tree"}


@dataclass(frozen=True)
class Lag:
    """A call of lag, lead or diff. Factors read its values as a column named as it is written."""

    name: str
    operand: Factor
    periods: int  # negative for a lead
    difference: bool
