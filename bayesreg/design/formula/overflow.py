"""Calls a function on integers as integers, unless they are seen to wrap around at 2^63."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.design.data.values import Values, as_float, clean, is_numeric
from bayesreg.design.formula.operations import Call, differing
from bayesreg.exceptions import FormulaError

_GROWING = (np.add, np.subtract, np.multiply, np.power, np.square, np.matmul)


def run_without_wrapping(call: Call, convert: Callable[[Values], Any], known: bool = False) -> Any:
    """Call a function with each column converted; in floats if its integers would wrap around.

    Another answer in floats is a reason to look, but no proof: digits, for one, differ too.
    A `known` function is a single operation on each row, which takes less looking.
    """
    if not any(column.values.dtype.kind in "iu" for column in call.columns):
        return call.run(convert)

    def run(cast: Callable[[Values], Values]) -> Any:
        return call.run(lambda v: convert(cast(v) if v.dtype.kind in "iu" else v))

    try:
        exact = call.run(convert)
    except (ValueError, OverflowError) as error:
        if isinstance(error, OverflowError) or "negative integer powers" in str(error):
            return run(as_float)
        raise
    if not isinstance(exact, np.ndarray | pd.Series | pd.DataFrame | list) or not np.ndim(exact):
        return exact
    if known and not is_numeric(clean(exact)):
        return exact
    rounded = None
    with suppress(Exception):  # it may need integers, as an index or a bitwise operator does
        rounded = run(as_float)
        if _alike(exact, rounded):
            return exact
    if not _overflows(run, plain=known and isinstance(exact, np.ndarray)):
        return exact
    if rounded is None:
        raise FormulaError("Its integers pass 2^63. Compute it as a column of floats.")
    return rounded


def _alike(exact: Any, rounded: Any) -> bool:
    return np.array_equal(exact, rounded) or not differing(clean(exact), clean(rounded)).any()


def _overflows(run: Callable[[Callable[[Values], Values]], Any], plain: bool) -> bool:
    """Run on integers that watch their own size."""
    # np.asarray undoes the first kind; the second is slow, and np.log fails on it.
    for cast in (_watched_array,) if plain else (_watched_array, _watched_numbers):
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
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        inputs = tuple(np.asarray(v) if isinstance(v, _WatchedArray) else v for v in inputs)
        if "out" in kwargs:
            kwargs["out"] = tuple(map(np.asarray, kwargs["out"]))
        apply = getattr(ufunc, method)
        if ufunc in _GROWING and all(np.asarray(v).dtype.kind in "ib" for v in inputs):
            floats = (np.asarray(v, dtype=float) for v in inputs)
            if np.any(np.abs(apply(*floats)) >= 2.0**63):
                raise _Overflow
        result = apply(*inputs, **kwargs)
        whole = isinstance(result, np.ndarray) and result.dtype.kind == "i"
        return result.view(_WatchedArray) if whole else result


def _watched_numbers(values: Values) -> Values:
    return np.frompyfunc(_watched, 1, 1)(np.asarray(values.astype(object)))


def _watched(number: object) -> object:
    if not isinstance(number, int):
        return np.nan if number is pd.NA else number
    if not -(2**63) <= number < 2**63:
        raise _Overflow
    return _WatchedInt(number)


class _WatchedInt(int):
    """An integer whose arithmetic gives watched integers."""


def _watch(method: str) -> None:
    operation = getattr(int, method)
    setattr(_WatchedInt, method, lambda self, other: _watched(operation(self, other)))


for _name in ("add", "sub", "mul", "floordiv", "mod", "pow", "lshift"):
    _watch(f"__{_name}__")
    _watch(f"__r{_name}__")
