"""Columns, calls of functions on them, and the operators of a formula."""

import ast
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Mask
from bayesreg.design.data.values import Values, as_float, clean, is_numeric, missing_in
from bayesreg.exceptions import FormulaError


@dataclass(frozen=True)
class Column:
    """A value computed from the data, with one entry a row."""

    values: Values
    as_factor: bool = False  # it is wrapped in C(), which also gives the next two
    contrast: Any = None
    levels: tuple[Any, ...] | None = None
    stored: Any = None  # the scalar type of a column of the data, before it was widened
    unaligned: Any = None  # the Series that it came from, if that had the rows in another order
    tested: Mask | None = None  # rows in which a test such as isna, which it rests on, found a gap

    @cached_property
    def missing(self) -> Mask | None:
        """The rows that are missing."""
        return missing_in(self.values)


@dataclass(frozen=True)
class Pending:
    """A column that waits for a transform to be learnt."""

    missing: Mask | None


@dataclass(frozen=True)
class Call:
    """A function with arguments, some of which may be columns or lists of them."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @cached_property
    def columns(self) -> list[Any]:
        """The columns and pending columns among the arguments."""
        return list(_columns_in([*self.args, *self.kwargs.values()]))

    def run(self, convert: Callable[[Values], Any]) -> Any:
        """Call the function with each column converted."""
        call = self.mapped(lambda column: convert(column.values))
        return call.function(*call.args, **call.kwargs)

    def mapped(self, change: Callable[[Column], Any]) -> "Call":
        """Return the call with each column changed."""
        args, values = _mapped((self.args, [*self.kwargs.values()]), change)
        return Call(self.function, args, dict(zip(self.kwargs, values, strict=True)))

    def on_rows(self, rows: Mask) -> "Call":
        """Return the call on some rows."""
        return self.mapped(lambda column: Column(clean(column.values[rows])))

    def in_single_precision(self) -> "Call | None":
        """Return the call with float32 columns as the data hold them, or None if it has none."""
        narrow = (np.float32, np.float16)
        if not any(column.stored in narrow for column in self.columns):
            return None
        return self.mapped(lambda c: Column(c.values.astype(c.stored)) if c.stored in narrow else c)


def method_at(path: list[str]) -> Callable[..., Any]:
    """Return a method such as ["str", "lower"] as a function whose first argument is the column."""
    get = operator.attrgetter(".".join(path))
    return lambda owner, /, *args, **kwargs: get(owner)(*args, **kwargs)


def differing(left: Values, right: Values) -> Mask:
    """Flag the rows in which two columns differ by more than rounding."""
    if left.shape != right.shape:
        return np.ones(len(left), dtype=bool)
    if is_numeric(left) and is_numeric(right):
        same = np.isclose(as_float(left), as_float(right), rtol=1e-9, atol=1e-300, equal_nan=True)
    else:
        gaps, other_gaps = np.asarray(pd.isna(left)), np.asarray(pd.isna(right))
        same, both = gaps & other_gaps, ~(gaps | other_gaps)
        same[both] = np.asarray(left[both], dtype=object) == np.asarray(right[both], dtype=object)
    return np.asarray(~same.all(axis=tuple(range(1, same.ndim))))


def _columns_in(value: Any) -> Iterator[Column | Pending]:
    if isinstance(value, Column | Pending):
        yield value
    elif type(value) in (list, tuple):
        for item in value:
            yield from _columns_in(item)


def _mapped(value: Any, convert: Callable[[Column], Any]) -> Any:
    if isinstance(value, Column):
        return convert(value)
    if type(value) in (list, tuple):
        return type(value)(_mapped(item, convert) for item in value)
    return value


def labelled(values: Values, index: pd.Index) -> Any:
    """Return a column as a Series, unless it is a matrix."""
    return pd.Series(values, index, copy=False) if values.ndim == 1 else values


def widen(values: Values) -> Values:
    """Return numbers as contiguous 64-bit ones, so that results do not depend on their storage."""
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "fiub":
        return values
    fits = values.dtype.kind == "i" or (values.dtype.kind == "u" and np.all(values < 2**63))
    dtype = bool if values.dtype.kind == "b" else np.int64 if fits else float
    wide = np.ascontiguousarray(values, dtype=dtype).view()
    wide.flags.writeable = False  # it may be the caller's memory
    return wide


def retyped(values: Values, kind: str) -> Values:
    """Return whole numbers as integers or as floats, whichever the dtype kind `kind` is."""
    if values.ndim > 1 or {kind, values.dtype.kind} not in ({"f", "i"}, {"f", "u"}):
        return values
    floats = as_float(values)
    if np.any((np.abs(floats) >= 2.0**53) | (floats % 1 > 0)):
        return values
    return floats if kind == "f" else clean(pd.Series(floats, dtype="Int64"))


def _is_text(value: Any) -> bool:
    if isinstance(value, pd.Series):
        return pd.api.types.infer_dtype(value) in ("string", "mixed-integer")
    return isinstance(value, str | bytes | list | tuple)


def _counted(value: Any) -> Any:
    """Turn booleans into 0 and 1, since NumPy's True + True is True."""
    return value.astype(np.int64) if getattr(value, "dtype", None) == np.bool_ else value


def add(left: Any, right: Any) -> Any:
    """Add, counting booleans."""
    return _counted(left) + _counted(right)


def subtract(left: Any, right: Any) -> Any:
    """Subtract, counting booleans."""
    return _counted(left) - _counted(right)


def negate(value: Any) -> Any:
    """Negate, counting booleans."""
    return -_counted(value)


def multiply(left: Any, right: Any) -> Any:
    """Multiply numbers, where Python would also repeat text."""
    if _is_text(left) or _is_text(right):
        raise TypeError("text and lists cannot be multiplied")
    return left * right


def power(base: Any, exponent: Any) -> Any:
    """Raise to a power, in floats where Python's unbounded integers could take for ever."""
    if all(getattr(value, "dtype", None) == np.bool_ for value in (base, exponent)):
        raise FormulaError('^ is a power. For "exclusive or" write !=.')
    if isinstance(base, int) and isinstance(exponent, int):
        result = float(base) ** exponent
        return base**exponent if exponent >= 0 and abs(result) < 2**63 else result
    return _counted(base) ** exponent


def equal(left: Any, right: Any) -> Any:
    """Compare, refusing text against a number, which is never equal and never meant."""
    for text, number in ((left, right), (right, left)):
        numeric = isinstance(number, int | float | np.ndarray)
        if numeric and _is_text(text) and not isinstance(text, list | tuple):
            raise TypeError("text is compared with a number")
    return left == right


def unequal(left: Any, right: Any) -> Any:
    """The opposite of `equal`."""
    same = equal(left, right)
    return not same if isinstance(same, bool) else operator.invert(same)


def invert(value: Any) -> Any:
    """Take "not". Python would flip the bits of a column of 0 and 1, giving -1 and -2."""
    if getattr(value, "dtype", np.bool_) != np.bool_:
        raise FormulaError("~ and ! need True or False. Write x == 0, or ~(x > 0) with brackets.")
    return operator.invert(value)


OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: add,
    ast.Sub: subtract,
    ast.Mult: multiply,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: power,
    ast.MatMult: operator.matmul,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.USub: negate,
    ast.UAdd: operator.pos,
    ast.Invert: invert,
    ast.Eq: equal,
    ast.NotEq: unequal,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
