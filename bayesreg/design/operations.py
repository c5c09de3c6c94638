"""Applies one function to columns so that gaps stay gaps and integers do not wrap around."""

import ast
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arrays import Mask
from bayesreg.design.values import Values, as_float, clean, gaps_in, is_numeric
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

    @cached_property
    def gaps(self) -> Mask | None:
        """The rows that are missing."""
        return gaps_in(self.values)


@dataclass(frozen=True)
class Pending:
    """A column that waits for a transform to be learnt."""

    gaps: Mask | None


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
        kwargs = {key: _converted(value, convert) for key, value in self.kwargs.items()}
        return self.function(*_converted(self.args, convert), **kwargs)

    def in_single_precision(self) -> "Call | None":
        """Return the call with float32 columns as the data hold them, or None if it has none."""
        narrow = [isinstance(a, Column) and a.stored in (np.float32, np.float16) for a in self.args]
        if not any(narrow):
            return None
        pairs = zip(self.args, narrow, strict=True)
        args = tuple(Column(a.values.astype(a.stored)) if short else a for a, short in pairs)
        return Call(self.function, args, self.kwargs)

    def run_without_wrapping(self, convert: Callable[[Values], Any]) -> Any:
        """Call the function, in floats if that changes the answer: integers wrap silently."""
        if not any(column.values.dtype.kind in "iu" for column in self.columns):
            return self.run(convert)
        try:
            rounded = self.run(lambda v: convert(as_float(v) if v.dtype.kind in "iu" else v))
        except Exception:  # it needs integers, as an index or a bitwise operator does
            return self.run(convert)
        try:
            exact = self.run(convert)
        except (ValueError, OverflowError):  # a negative power, say
            return rounded
        return rounded if _wrapped(exact, rounded) else exact


def _wrapped(exact: Any, rounded: Any) -> bool:
    if not all(isinstance(result, np.ndarray | pd.Series) for result in (exact, rounded)):
        return False
    exact, rounded = clean(exact), clean(rounded)
    if not (is_numeric(exact) and rounded.dtype.kind == "f" and exact.shape == rounded.shape):
        return False
    if exact.dtype.kind in "iu" and np.all(np.abs(rounded) < 2.0**63):
        # A small gap is the rounding of a long integer, and then the integer is right.
        return bool(np.any(np.abs(as_float(exact) - rounded) > 2.0**12))
    return not np.allclose(as_float(exact), rounded, rtol=1e-6, atol=0, equal_nan=True)


def _columns_in(value: Any) -> Iterator[Column | Pending]:
    if isinstance(value, Column | Pending):
        yield value
    elif type(value) in (list, tuple):
        for item in value:
            yield from _columns_in(item)


def _converted(value: Any, convert: Callable[[Values], Any]) -> Any:
    if isinstance(value, Column):
        return convert(value.values)
    if type(value) in (list, tuple):
        return type(value)(_converted(item, convert) for item in value)
    return value


def widen(values: Values) -> Values:
    """Return numbers as contiguous 64-bit ones, so that results do not depend on their storage."""
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "fiub":
        return values
    fits = values.dtype.kind == "i" or (values.dtype.kind == "u" and np.all(values < 2**63))
    dtype = bool if values.dtype.kind == "b" else np.int64 if fits else float
    wide = np.ascontiguousarray(values, dtype=dtype).view()
    wide.flags.writeable = False  # it may be the caller's memory
    return wide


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
