"""The names that a formula has without an import, and what is known of how functions treat rows."""

import builtins
import enum
import re
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins

from bayesreg.design import transforms
from bayesreg.design.environment import Environment, freeze, names_used
from bayesreg.design.operations import Call, power
from bayesreg.design.terms import MAX_COLUMNS


class Habit(enum.Enum):
    """How a function treats its rows."""

    ARITHMETIC = enum.auto()  # row by row; a gap stays a gap, and a new NaN is an error
    ROWWISE = enum.auto()  # row by row; a gap stays a gap
    FILLS = enum.auto()  # row by row; it decides what a gap becomes
    CROSSES = enum.auto()  # reads other rows; it decides what a gap becomes
    RECODES = enum.auto()  # reads other rows for their levels; a gap stays a gap
    UNKNOWN = enum.auto()  # may read other rows; a gap stays a gap
    UNKNOWN_FILLS = enum.auto()  # may read other rows; it decides what a gap becomes


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ROWWISE = _words(
    "abs add astype between clip div dt eq floordiv ge gt isin le lt mod mul ne pow round str sub "
    "to_numpy truediv values"
)
_GAP_TESTS = _words("isfinite isna isnan isnull notna notnull")
_FILLS = _GAP_TESTS | _words("combine_first fillna fmax fmin map nan_to_num replace")
_CROSSES = _words(
    "bfill cummax cummin cumprod cumsum diff ewm expanding factorize ffill groupby interpolate "
    "pct_change qcut rank roll rolling shift"
)
_MINDS_GAPS = _FILLS - {"map", "replace"} | _CROSSES | _words("nan NA dropna nansum nanmean")
_FILL_KEYWORDS = _words("fill_value na na_value")

_NUMPY = _words("abs exp expm1 log log10 log1p log2 sqrt sin cos tan tanh floor ceil sign round pi")
_PYTHON = _words("bool dict float int len list max min sorted str sum tuple")


def log(x: Any, base: float | None = None) -> Any:
    """R's logarithm: NumPy's would take `base` for the array to write to."""
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _range(*bounds: int) -> range:
    """Python's range, short enough to serve as levels or knots."""
    numbers = range(*bounds)
    if len(numbers) > MAX_COLUMNS:
        raise ValueError(f"a range in a formula may have at most {MAX_COLUMNS:,} numbers")
    return numbers


BUILTINS: dict[str, Any] = {
    **{name: getattr(builtins, name) for name in _PYTHON},
    **{name: getattr(np, name) for name in _NUMPY},
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__ if name != "Q"},
    "np": np,
    "numpy": np,
    "pd": pd,
    "log": log,
    "range": _range,
    "pow": power,
    "ceiling": np.ceil,
    "pmin": np.minimum,
    "pmax": np.maximum,
    "ifelse": np.where,
    "factor": patsy.builtins.C,
    "poly": transforms.poly,
    "TRUE": True,
    "FALSE": False,
}


def resolve(name: str, env: Environment, called: bool) -> Any:
    """Return a frozen copy of the caller's `name`, or else ours; KeyError if there is neither."""
    if name not in env:
        return BUILTINS[name]
    value = env[name]
    # A variable named C, or math.log, is not what C(g) or log(x) means.
    unfit = not callable(value) or getattr(value, "__module__", None) == "math"
    return BUILTINS[name] if called and unfit and name in BUILTINS else freeze(value, env)


def as_transform(function: Any) -> transforms.Transform | None:
    """Return the learnt transform that `function` stands for, if it is one."""
    if isinstance(function, transforms.Transform):
        return function
    kind = getattr(function, "__patsy_stateful_transform__", None)
    if kind is patsy.state.Center:
        return transforms.center
    if kind is patsy.state.Standardize:
        return transforms.standardize
    return None if kind is None else transforms.from_patsy(kind)


def method_habit(path: list[str], call: Call) -> Habit:
    """Classify a chain of attributes of a column, such as ["dt", "year"]."""
    looks_up = path[0] in ("isin", "map", "replace") and len(call.columns) > 1
    carries = path[0] in ("fillna", "replace") and call.kwargs.keys() & {"method", "limit"}
    if looks_up or carries or _CROSSES.intersection(path):
        return Habit.CROSSES
    if path[-1] == "codes" or path == ["str", "get_dummies"]:
        return Habit.RECODES
    if path[0] not in _ROWWISE and (applied := [arg for arg in call.args if callable(arg)]):
        return _unknown(applied[0])
    if path[0] in _FILLS or (path[0] in _ROWWISE and _FILL_KEYWORDS & call.kwargs.keys()):
        return Habit.FILLS
    return Habit.ROWWISE if path[0] in _ROWWISE else Habit.UNKNOWN


def function_habit(call: Call) -> Habit:
    """Classify a function that is called on columns."""
    function = call.function
    name = getattr(function, "__name__", "")
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    if isinstance(function, np.ufunc) and function.signature is None:
        return Habit.FILLS if name in _FILLS else Habit.ARITHMETIC
    if any(function is known for known in (log, power, transforms.raw_powers)):
        return Habit.ARITHMETIC
    if package in ("numpy", "pandas", "builtins"):
        return Habit.UNKNOWN_FILLS if name.startswith("nan") else method_habit([name], call)
    return _unknown(function)


def _unknown(function: Any) -> Habit:
    return Habit.UNKNOWN_FILLS if _minds_gaps(function, set()) else Habit.UNKNOWN


def _minds_gaps(function: Any, seen: set[int]) -> bool:
    """Tell whether a function, or a helper from its own module, deals with gaps or lags."""
    if isinstance(function, partial):
        return _minds_gaps(function.func, seen)
    if not isinstance(function, FunctionType):
        return getattr(function, "__name__", None) in _GAP_TESTS
    seen.add(id(function))
    names = names_used(function.__code__)
    helpers = (function.__globals__.get(name) for name in names)
    return bool(_MINDS_GAPS & names) or any(
        isinstance(helper, FunctionType)
        and helper.__module__ == function.__module__
        and id(helper) not in seen
        and _minds_gaps(helper, seen)
        for helper in helpers
    )


def tests_for_gaps(code: str) -> bool:
    """Tell whether an expression asks if something is missing."""
    return not _GAP_TESTS.isdisjoint(re.findall(r"\w+", code))
