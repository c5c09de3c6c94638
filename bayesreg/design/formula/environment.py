"""The names that a formula may use beside its columns: the caller's own, and the built-in ones.

As in R, `log(x)` and `poly(x, 2)` need no import. As in patsy, the caller's names come first.
"""

import builtins
import sys
from collections import ChainMap
from collections.abc import Mapping
from numbers import Integral
from typing import TypeAlias

import numpy as np
import pandas as pd
import patsy.builtins

from bayesreg.design.data.values import Values
from bayesreg.design.formula import transforms
from bayesreg.design.formula.freezing import freeze
from bayesreg.design.formula.operations import log, power
from bayesreg.design.formula.patsy_internals import namespaces
from bayesreg.design.formula.terms import MAX_COLUMNS
from bayesreg.exceptions import FormulaError

Environment: TypeAlias = ChainMap[str, object]

_NUMPY = (
    "abs acos acosh arccos arccosh arcsin arcsinh arctan arctanh asin asinh atan atanh ceil cos "
    "cosh exp expm1 floor log10 log1p log2 pi round sign sin sinh sqrt tan tanh"
)
_PYTHON = "bool dict float int len list max min sorted str sum tuple"


def capture(eval_env: object, depth: int) -> Environment:
    """Return the namespaces in which a formula's functions and constants are looked up.

    Parameters
    ----------
    eval_env : int, mapping or patsy.EvalEnvironment
        An integer counts further frames up the call stack, as in patsy. With -1 the formula
        sees none of the caller's names, as in statsmodels.
    depth : int
        Frames above the function that calls `capture`; 1 is its caller.

    Examples
    --------
    >>> capture({"rate": 0.05}, 1)["rate"]
    0.05
    """
    if isinstance(eval_env, patsy.EvalEnvironment):
        return namespaces(eval_env)
    if isinstance(eval_env, Mapping):
        return ChainMap(dict(eval_env))
    if not isinstance(eval_env, Integral) or int(eval_env) < -1:
        raise FormulaError(
            "eval_env must be a number of call frames, a dict of names or a patsy "
            f"EvalEnvironment, not {eval_env!r}."
        )
    if int(eval_env) == -1:
        return ChainMap()
    try:
        frame = sys._getframe(1 + depth + int(eval_env))
    except (ValueError, OverflowError):
        raise FormulaError(f"eval_env={eval_env} is deeper than the call stack. Try 0.") from None
    return ChainMap(frame.f_locals, frame.f_globals)


def keep_missing(term: Values) -> Values:
    """Mark a term in which the value that a user's function gives for a missing input counts."""
    return term


def drop_missing(term: Values) -> Values:
    """Mark a term that is missing wherever the input of a user's function is."""
    return term


def _range(*bounds: int) -> range:
    """Python's range, short enough to serve as levels or knots."""
    numbers = range(*bounds)
    if len(numbers) > MAX_COLUMNS:
        raise ValueError(f"a range in a formula may have at most {MAX_COLUMNS:,} numbers")
    return numbers


BUILTINS: dict[str, object] = {
    **{name: getattr(builtins, name) for name in _PYTHON.split()},
    **{name: getattr(np, name) for name in _NUMPY.split()},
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


def resolve(name: str, env: Environment, called: bool) -> object:
    """Return a frozen copy of the caller's `name`, or else ours; KeyError if there is neither."""
    if name not in env:
        return BUILTINS[name]
    value = env[name]
    # A variable named C, or math.log, is not what C(g) or log(x) means.
    unfit = not callable(value) or getattr(value, "__module__", None) == "math"
    return BUILTINS[name] if called and unfit and name in BUILTINS else freeze(value, name)
