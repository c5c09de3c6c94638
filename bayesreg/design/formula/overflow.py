"""Protection against integer overflow, which NumPy does not report.

`I(population**3)` wraps around at 2^63. Floats would avoid that, but they merge long IDs and break
integer-only code. So integers stay integers, and a call is redone in floats only if it overflows.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design.data.values import Values, as_float, clean, is_numeric
from bayesreg.design.formula.operations import INTEGER_LIMIT, Call, Operand, differing
from bayesreg.exceptions import FormulaError

_GROWING = (np.add, np.subtract, np.multiply, np.power, np.square, np.matmul)


def run_without_overflow(
    call: Call, convert: Callable[[Values], object], elementwise: bool = False
) -> Operand:
    """Call a function with each column converted; in floats if its integers would wrap around.

    Another answer in floats is a reason to look, but no proof: digits, for one, differ too.
    An `elementwise` function is a single operation on each row, and is quicker to check.
    """
    if not any(column.values.dtype.kind in "iu" for column in call.columns):
        return call.run(convert)

    def run(cast: Callable[[Values], Values]) -> Operand:
        return call.run(lambda v: convert(cast(v) if v.dtype.kind in "iu" else v))

    try:
        exact = call.run(convert)
    except (ValueError, OverflowError) as error:
        if isinstance(error, OverflowError) or "negative integer powers" in str(error):
            return run(as_float)
        raise
    if not isinstance(exact, np.ndarray | pd.Series | pd.DataFrame | list) or not np.ndim(exact):
        return exact
    if elementwise and not is_numeric(clean(exact)):
        return exact
    rounded = None
    with suppress(Exception):  # it may need integers, as an index or a bitwise operator does
        rounded = run(as_float)
        if np.array_equal(exact, rounded) or not differing(clean(exact), clean(rounded)).any():
            return exact
    if not _overflows(run, arrays_only=elementwise and isinstance(exact, np.ndarray)):
        return exact
    if rounded is None:
        raise FormulaError("Its integers pass 2^63. Compute it as a column of floats.")
    return rounded


def _overflows(run: Callable[[Callable[[Values], Values]], object], arrays_only: bool) -> bool:
    """Tell whether a call overflows, by running it on integers that check their own size."""
    # np.asarray undoes the first kind; the second is slow, and np.log fails on it.
    for cast in (_watched_array,) if arrays_only else (_watched_array, _watched_numbers):
        try:
            run(cast)
        except _Overflow:
            return True
        except Exception:
            continue
    return False


class _Overflow(BaseException):
    """An integer passed 2^63. No `except Exception` in pandas or a user's code may swallow it."""


def _watched_array(values: Values) -> Values:
    if isinstance(values, np.ndarray):
        return values.view(_WatchedArray)
    numbers = values.to_numpy(dtype=np.int64, na_value=0).view(_WatchedArray)
    return pd.arrays.IntegerArray(numbers, values.isna())


class _WatchedArray(np.ndarray[Any, Any]):
    """An array of integers whose arithmetic raises `_Overflow` in place of wrapping around."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: object, **kwargs: Any) -> object:
        inputs = tuple(np.asarray(v) if isinstance(v, _WatchedArray) else v for v in args)
        if "out" in kwargs:
            kwargs["out"] = tuple(map(np.asarray, kwargs["out"]))
        apply = getattr(ufunc, method)
        if ufunc in _GROWING and all(np.asarray(v).dtype.kind in "ib" for v in inputs):
            floats = (np.asarray(v, dtype=float) for v in inputs)
            if np.any(np.abs(apply(*floats)) >= float(INTEGER_LIMIT)):
                raise _Overflow
        result = apply(*inputs, **kwargs)
        whole = isinstance(result, np.ndarray) and result.dtype.kind == "i"
        return result.view(_WatchedArray) if whole else result


def _watched_numbers(values: Values) -> Values:
    return np.frompyfunc(_watched, 1, 1)(np.asarray(values.astype(object)))


def _watched(number: object) -> object:
    if not isinstance(number, int):
        return np.nan if number is pd.NA else number
    if not -INTEGER_LIMIT <= number < INTEGER_LIMIT:
        raise _Overflow
    return _WatchedInt(number)


class _WatchedInt(int):
    """An integer whose arithmetic raises `_Overflow` past 64 bits."""


def _watch(method: str) -> None:
    operation = getattr(int, method)
    setattr(_WatchedInt, method, lambda self, other: _watched(operation(self, other)))


for _name in ("add", "sub", "mul", "floordiv", "mod", "pow", "lshift"):
    _watch(f"__{_name}__")
    _watch(f"__r{_name}__")
