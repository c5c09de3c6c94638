"""The names that a formula has without an import, and what is known of how functions treat rows."""

import ast
import builtins
import enum
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins

from bayesreg.design.formula import transforms
from bayesreg.design.formula.environment import Environment, freeze
from bayesreg.design.formula.operations import Call, power
from bayesreg.design.formula.terms import MAX_COLUMNS


class Habit(enum.Enum):
    """How a function treats its rows."""

    ARITHMETIC = enum.auto()  # row by row; a gap stays a gap, and a new NaN is an error
    ROWWISE = enum.auto()  # row by row; a gap stays a gap
    FILLS = enum.auto()  # row by row; it decides what a gap becomes
    TESTS = enum.auto()  # row by row; it asks whether there is a gap
    CROSSES = enum.auto()  # reads other rows; it decides what a gap becomes
    RECODES = enum.auto()  # reads other rows for their levels; a gap stays a gap
    UNKNOWN = enum.auto()  # may read other rows; a gap stays a gap
    UNKNOWN_FILLS = enum.auto()  # may read other rows; it decides what a gap becomes
    USERS = enum.auto()  # the caller's own: only running it shows what it does


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ROWWISE = _words(
    "abs add astype between clip div dt eq floordiv ge gt isin le lt mod mul ne pow round str sub "
    "to_numpy truediv values"
)
_GAP_TESTS = _words("isfinite isna isnan isnull notna notnull")
_FILLS = _words("combine_first fillna fmax fmin map nan_to_num replace")
_CROSSES = _words(
    "bfill cummax cummin cumprod cumsum diff ewm expanding factorize ffill groupby interpolate "
    "pct_change qcut rank roll rolling shift"
)
_FILL_KEYWORDS = _words("fill_value na na_value")

_NUMPY = _words(
    "abs acos acosh arccos arccosh arcsin arcsinh arctan arctanh asin asinh atan atanh ceil cos "
    "cosh exp expm1 floor log10 log1p log2 pi round sign sin sinh sqrt tan tanh"
)
_PYTHON = _words("bool dict float int len list max min sorted str sum tuple")


def log(x: Any, base: float | None = None) -> Any:
    """R's logarithm: NumPy's would take `base` for the array to write to."""
    return np.log(x) if base is None else np.log(x) / np.log(base)


def keep_missing(term: Any) -> Any:
    """Mark a term in which the value that a user's function gives for a missing input counts."""
    return term


def drop_missing(term: Any) -> Any:
    """Mark a term that is missing wherever the input of a user's function is."""
    return term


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
    "ns": transforms.ns,
    "keep_missing": keep_missing,
    "drop_missing": drop_missing,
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
    return BUILTINS[name] if called and unfit and name in BUILTINS else freeze(value, name)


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
    applied = [arg for arg in (*call.args, *call.kwargs.values()) if callable(arg)]
    if path[0] not in _ROWWISE and any(map(is_users, applied)):
        return Habit.USERS
    if _GAP_TESTS.intersection([path[0], *(getattr(f, "__name__", "") for f in applied)]):
        return Habit.TESTS
    looks_up = path[0] in ("isin", "map", "replace") and len(call.columns) > 1
    carries = path[0] in ("fillna", "replace") and call.kwargs.keys() & {"method", "limit"}
    if looks_up or carries or _CROSSES.intersection(path):
        return Habit.CROSSES
    if path[-1] == "codes" or path == ["str", "get_dummies"]:
        return Habit.RECODES
    if path[0] not in _ROWWISE and applied:
        return Habit.UNKNOWN
    if path[0] in _FILLS or (path[0] in _ROWWISE and _FILL_KEYWORDS & call.kwargs.keys()):
        return Habit.FILLS
    return Habit.ROWWISE if path[0] in _ROWWISE else Habit.UNKNOWN


def function_habit(call: Call) -> Habit:
    """Classify a function that is called on columns."""
    function = call.function
    name = getattr(function, "__name__", "")
    if any(function is known for known in (log, power, transforms.raw_powers)):
        return Habit.ARITHMETIC
    if is_users(function):
        return Habit.USERS
    if isinstance(function, np.ufunc) and function.signature is None:
        return method_habit([name], call) if name in _FILLS | _GAP_TESTS else Habit.ARITHMETIC
    return Habit.UNKNOWN_FILLS if name.startswith("nan") else method_habit([name], call)


def may_see_types(tree: ast.expr, scope: dict[str, Any]) -> bool:
    """Tell whether code calls a method or a user's function, to which 1 and 1.0 may differ."""
    methods = any(isinstance(node, ast.Attribute) for node in ast.walk(tree))
    return methods or any(map(is_users, filter(callable, scope.values())))


def is_users(function: object) -> bool:
    """Tell whether a function is from outside the few libraries whose functions we know."""
    if isinstance(function, np.ufunc):  # np.frompyfunc makes one that takes only objects
        return all("O" in signature for signature in function.types)
    owner = getattr(function, "__objclass__", function)  # the class of str.lower
    home = getattr(owner, "__globals__", {}).get("__name__", getattr(owner, "__module__", ""))
    known = str(home).partition(".")[0] in (
        "bayesreg",
        "builtins",
        "math",
        "numpy",
        "pandas",
        "patsy",
    )
    return not known or isinstance(function, np.vectorize)
