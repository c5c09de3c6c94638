"""The values that a formula's code works on, and the operators that it applies to them.

Python's operators are wrapped where their meaning would mislead: True + True must be 2, and a
text column never equals a number.
"""

import ast
import operator
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Mask
from bayesreg.design.data.values import (
    Values,
    as_float,
    clean,
    either,
    is_numeric,
    missing_in,
    spread,
)
from bayesreg.design.formula.patsy_internals import Contrast
from bayesreg.exceptions import FormulaError

Function: TypeAlias = Callable[..., Any]  # a formula may call anything
Operand: TypeAlias = Any  # an array, a Series or a constant, whose own methods define the operators

INTEGER_LIMIT = 2**63  # 64-bit integers wrap around here
_EXACT_LIMIT = 2.0**53  # floats hold every integer below this
_ROUNDING = 1e-9  # the relative difference up to which two computed values are the same
_UNDERFLOW = 1e-300  # and the absolute one


@dataclass(frozen=True)
class Column:
    """A column of the data, or a vector or matrix computed from some, with one entry a row."""

    values: Values
    as_factor: bool = False  # it is wrapped in C(), which also gives the next two
    contrast: Contrast = None
    levels: tuple[Hashable, ...] | None = None
    stored: type | None = None  # the scalar type of a column of the data, before it was widened
    unaligned: pd.Series | pd.DataFrame | None = None  # its source, if the row order differed
    tested: Mask | None = None  # the missing rows found by a test, such as isna, that it rests on

    @cached_property
    def missing(self) -> Mask | None:
        """The rows that are missing."""
        return missing_in(self.values)


@dataclass(frozen=True)
class Pending:
    """A column that cannot be computed until a stateful transform has been fitted."""

    missing: Mask | None


@dataclass(frozen=True)
class Call:
    """A function with arguments, some of which may be columns or lists of them."""

    function: Function
    args: tuple[object, ...]
    kwargs: dict[str, object]

    @cached_property
    def inputs(self) -> list[Column | Pending]:
        """The columns among the arguments, pending or not."""
        return list(_columns_in([*self.args, *self.kwargs.values()]))

    @cached_property
    def columns(self) -> list[Column]:
        """The columns that are not pending."""
        return [column for column in self.inputs if isinstance(column, Column)]

    @cached_property
    def missing(self) -> Mask | None:
        """The rows in which any input is missing."""
        return either(*(column.missing for column in self.inputs))

    def run(self, convert: Callable[[Values], object]) -> Any:
        """Call the function with each column converted."""
        call = self.mapped(lambda column: convert(column.values))
        return call.function(*call.args, **call.kwargs)

    def mapped(self, change: Callable[[Column], object]) -> "Call":
        """Return the call with each column changed."""
        args, values = _mapped((self.args, [*self.kwargs.values()]), change)
        return Call(self.function, args, dict(zip(self.kwargs, values, strict=True)))

    def in_single_precision(self) -> "Call | None":
        """Return the call with float32 columns as the data hold them, or None if it has none."""
        narrow = (np.float32, np.float16)
        if not any(column.stored in narrow for column in self.columns):
            return None
        return self.mapped(lambda c: Column(c.values.astype(c.stored)) if c.stored in narrow else c)


def method_at(path: list[str]) -> Function:
    """Return a method such as ["str", "lower"] as a function whose first argument is the column."""
    get = operator.attrgetter(".".join(path))
    return lambda owner, /, *args, **kwargs: get(owner)(*args, **kwargs)


def differing(left: Values, right: Values) -> Mask:
    """Flag the rows in which two columns differ by more than rounding."""
    if left.shape != right.shape:
        return np.ones(len(left), dtype=bool)
    if is_numeric(left) and is_numeric(right):
        same = np.isclose(as_float(left), as_float(right), _ROUNDING, _UNDERFLOW, equal_nan=True)
    else:
        left_missing, right_missing = np.asarray(pd.isna(left)), np.asarray(pd.isna(right))
        same, both = left_missing & right_missing, ~(left_missing | right_missing)
        same[both] = np.asarray(left[both], dtype=object) == np.asarray(right[both], dtype=object)
    return np.asarray(~same.all(axis=tuple(range(1, same.ndim))))


def _columns_in(value: Operand) -> Iterator[Column | Pending]:
    if isinstance(value, Column | Pending):
        yield value
    elif type(value) in (list, tuple):
        for item in value:
            yield from _columns_in(item)


def _mapped(value: Operand, convert: Callable[[Column], object]) -> Operand:
    if isinstance(value, Column):
        return convert(value)
    if type(value) in (list, tuple):
        return type(value)(_mapped(item, convert) for item in value)
    return value


def set_missing(value: object, rows: Mask | None) -> object:
    """Make some rows of a column missing. Any other value is returned as it is."""
    if rows is None or not isinstance(value, Column):
        return value
    return Column(spread(value.values[~rows], ~rows))


def labelled(values: Values, index: pd.Index) -> pd.Series | Values:
    """Return a column as a Series, unless it is a matrix."""
    return pd.Series(values, index, copy=False) if values.ndim == 1 else values


def widen(values: Values) -> Values:
    """Return numbers as contiguous 64-bit ones, so that results do not depend on their storage."""
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "fiub":
        return values
    fits = values.dtype.kind == "i" or (values.dtype.kind == "u" and np.all(values < INTEGER_LIMIT))
    dtype = bool if values.dtype.kind == "b" else np.int64 if fits else float
    wide = np.ascontiguousarray(values, dtype=dtype).view()
    wide.flags.writeable = False  # it may be the caller's memory
    return wide


def retyped(values: Values, kind: str) -> Values:
    """Return whole numbers as integers or as floats, whichever the dtype kind `kind` is."""
    if values.ndim > 1 or {kind, values.dtype.kind} not in ({"f", "i"}, {"f", "u"}):
        return values
    floats = as_float(values)
    if np.any((np.abs(floats) >= _EXACT_LIMIT) | (floats % 1 > 0)):
        return values
    return floats if kind == "f" else clean(pd.Series(floats, dtype="Int64"))


def _is_text(value: object) -> bool:
    if isinstance(value, pd.Series):
        return pd.api.types.infer_dtype(value) in ("string", "mixed-integer")
    return isinstance(value, str | bytes | list | tuple)


def _counted(value: Operand) -> Operand:
    """Turn booleans into 0 and 1, since NumPy's True + True is True."""
    return value.astype(np.int64) if getattr(value, "dtype", None) == np.bool_ else value


def _counting(operation: Function) -> Function:
    return lambda *operands: operation(*map(_counted, operands))


def multiply(left: Operand, right: Operand) -> Operand:
    """Multiply numbers, where Python would also repeat text."""
    if _is_text(left) or _is_text(right):
        raise TypeError("text and lists cannot be multiplied")
    return left * right


def power(base: Operand, exponent: Operand) -> Operand:
    """Raise to a power, in floats where Python's unbounded integers could take for ever."""
    if all(getattr(value, "dtype", None) == np.bool_ for value in (base, exponent)):
        raise FormulaError('^ is a power. For "exclusive or" write !=.')
    if isinstance(base, int) and isinstance(exponent, int):
        result = float(base) ** exponent
        return base**exponent if exponent >= 0 and abs(result) < INTEGER_LIMIT else result
    return _counted(base) ** exponent


def log(x: Operand, base: float | None = None) -> Operand:
    """R's logarithm: NumPy's would take `base` for the array to write to."""
    return np.log(x) if base is None else np.log(x) / np.log(base)


def equal(left: Operand, right: Operand) -> Operand:
    """Compare, refusing text against a number, which is never equal and never meant."""
    for text, number in ((left, right), (right, left)):
        numeric = isinstance(number, int | float | np.ndarray)
        if numeric and _is_text(text) and not isinstance(text, list | tuple):
            raise TypeError("text is compared with a number")
    return left == right


def unequal(left: Operand, right: Operand) -> Operand:
    """The opposite of `equal`."""
    same = equal(left, right)
    return not same if isinstance(same, bool) else operator.invert(same)


def invert(value: Operand) -> Operand:
    """Take "not". Python would flip the bits of a column of 0 and 1, giving -1 and -2."""
    if getattr(value, "dtype", np.bool_) != np.bool_:
        raise FormulaError("~ and ! need True or False. Write x == 0, or ~(x > 0) with brackets.")
    return operator.invert(value)


OPERATORS: dict[type, Function] = {
    ast.Add: _counting(operator.add),
    ast.Sub: _counting(operator.sub),
    ast.Mult: multiply,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: power,
    ast.MatMult: operator.matmul,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.USub: _counting(operator.neg),
    ast.UAdd: operator.pos,
    ast.Invert: invert,
    ast.Eq: equal,
    ast.NotEq: unequal,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
