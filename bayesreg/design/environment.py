"""The caller's names that a formula may use, and copies of them that later edits cannot reach."""

import copy
import inspect
from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from numbers import Integral
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, TypeAlias

from patsy import EvalEnvironment
from patsy.util import no_pickling

from bayesreg.exceptions import FormulaError

Environment: TypeAlias = ChainMap[str, Any]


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
    if isinstance(eval_env, EvalEnvironment):
        return ChainMap(*eval_env._namespaces)
    if isinstance(eval_env, Mapping):
        return ChainMap(dict(eval_env))
    if not isinstance(eval_env, Integral) or int(eval_env) < -1:
        raise FormulaError(
            "eval_env must be a number of call frames, a dict of names or a patsy "
            f"EvalEnvironment, not {eval_env!r}."
        )
    if int(eval_env) == -1:
        return ChainMap()
    frame = inspect.currentframe()
    for _ in range(1 + depth + int(eval_env)):
        frame = frame and frame.f_back
        if frame is None:
            raise FormulaError(f"eval_env={eval_env} is deeper than the call stack. Try 0.")
    assert frame is not None
    return ChainMap(frame.f_locals, frame.f_globals)


def names_used(code: CodeType) -> set[str]:
    """Return the global and attribute names in a function's code, inner functions included."""
    inner = (names_used(const) for const in code.co_consts if isinstance(const, CodeType))
    return set(code.co_names).union(*inner)


def freeze(value: Any, env: Environment, copies: dict[int, Any] | None = None) -> Any:
    """Copy a constant, or one of the caller's functions together with the constants it reads."""
    copies = {} if copies is None else copies
    if id(value) in copies:
        return copies[id(value)]
    if isinstance(value, FunctionType):
        own = "<" in value.__qualname__ or any(value.__globals__ is names for names in env.maps)
        return _freeze_function(value, env, copies) if own else value
    if isinstance(value, ModuleType):
        return value
    try:
        return copy.deepcopy(portable(value))
    except Exception:  # a connection or a lock, say, which has no value to keep
        return value


def portable(value: Any) -> Any:
    """Replace an object that patsy forbids pickling, such as a contrast, by its factory."""
    if getattr(type(value), "__getstate__", None) is no_pickling:
        return partial(rebuild, type(value), vars(value))
    return value


def rebuild(kind: type, state: dict[str, Any]) -> Any:
    """Return an object of a class from its attributes."""
    instance: Any = object.__new__(kind)
    vars(instance).update(state)
    return instance


def _freeze_function(function: FunctionType, env: Environment, copies: dict[int, Any]) -> Any:
    scope: dict[str, Any] = {"__name__": function.__module__}
    originals = function.__closure__ or ()
    cells = tuple(CellType() for _ in originals)
    frozen = FunctionType(function.__code__, scope, function.__name__, None, cells)
    copies[id(function)] = frozen  # before its contents, since it may call itself
    frozen.__dict__.update(function.__dict__)
    frozen.__defaults__ = freeze(function.__defaults__, env, copies)
    frozen.__kwdefaults__ = freeze(function.__kwdefaults__, env, copies)
    for name in names_used(function.__code__) & function.__globals__.keys():
        scope[name] = freeze(function.__globals__[name], env, copies)
    for cell, original in zip(cells, originals, strict=True):
        with suppress(ValueError):  # an empty cell is a name not yet assigned
            cell.cell_contents = freeze(original.cell_contents, env, copies)
    return frozen
