"""Deep copies of the constants and functions that a formula takes from its caller.

A fit evaluates its formula again to predict or update. Without a copy, a later edit of a global
variable would change those answers silently.
"""

import gc
import io
import pickle
import sys
import sysconfig
from abc import ABCMeta
from functools import cache, partial
from pathlib import Path
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType

import cloudpickle
import numpy as np

from bayesreg.design.formula.patsy_internals import picklable
from bayesreg.exceptions import FormulaError

_CONTAINERS = (bytes, dict, frozenset, int, list, set, str, tuple, type(None))
_IMPORT_DETAILS = ("__builtins__", "__loader__", "__name__", "__spec__")


def freeze(value: object, name: str) -> object:
    """Copy a constant, or one of the caller's functions together with everything that it reads.

    Examples
    --------
    >>> rates = {"low": 0.1}
    >>> rate = freeze(rates.get, "rate")
    >>> rates["low"] = 0.2
    >>> rate("low")
    0.1
    """
    if isinstance(value, FunctionType | ModuleType) and not _is_callers(value):
        return value
    stream = io.BytesIO()
    copier = _Copier(stream)
    try:
        copier.dump(picklable(value))
        stream.seek(0)
        return _Loader(stream, copier.shared).load()
    except Exception as error:
        raise FormulaError(
            f"{name} cannot be copied ({type(error).__name__}: {error}), so later edits could "
            "change the fit. Compute the term as a column of the data."
        ) from error


def _is_callers(code: FunctionType | ModuleType | type) -> bool:
    """Tell the caller's functions, classes and modules from those of an installed library."""
    if isinstance(code, ModuleType):
        return _is_callers_module(code.__name__, code)
    # A decorator gives a function the __module__ of the one that it wraps.
    homes = {str(code.__module__)}
    if isinstance(code, FunctionType):
        homes.add(code.__globals__.get("__name__", ""))
    return any(_is_callers_module(name, sys.modules.get(name)) for name in homes)


def _is_callers_module(name: str, module: ModuleType | None) -> bool:
    if name.partition(".")[0] == "bayesreg" or name in sys.builtin_module_names:
        return False
    details = getattr(module, "__dict__", {})
    file = details.get("__file__") or next(iter(details.get("__path__", ())), None)
    return name == "__main__" or file is None or not _is_installed(str(file))


@cache
def _is_installed(file: str) -> bool:
    path = Path(file)
    packaged = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    compiled = path.suffix in (".so", ".pyd")
    return packaged or compiled or path.is_relative_to(sysconfig.get_path("stdlib"))


_Cached = type(_is_installed)  # the class of functions under functools.cache


class _Copier(cloudpickle.Pickler):  # type: ignore[misc]
    """A pickler that stores the caller's code by value, even where an import would find it."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.shared: list[object] = []  # what the copy has in common with the original

    def persistent_id(self, value: object) -> int | None:
        if self._can_copy(value):
            return None
        self.shared.append(value)
        return len(self.shared) - 1

    def _can_copy(self, value: object) -> bool:
        if isinstance(value, type):  # the members of an Enum, say, are compared by identity
            return type(value) in (type, ABCMeta) and _is_callers(value)
        if isinstance(value, FunctionType | ModuleType):
            return _is_callers(value)
        if isinstance(value, np.ufunc):
            return _inner_function(value) is not None
        if type(value) in (*_CONTAINERS, _Cached) or type(value) in self.dispatch_table:
            return True
        try:  # A name stands for a singleton, and `is np.nan` must stay true.
            return not isinstance(value, float) and not isinstance(value.__reduce_ex__(5), str)
        except Exception:  # a connection or a lock, say, which has no value to keep
            return False

    def reducer_override(self, value: object) -> object:
        if isinstance(value, FunctionType):  # no import finds this twin
            twin = FunctionType(
                value.__code__, value.__globals__, None, value.__defaults__, value.__closure__
            )
            twin.__kwdefaults__, twin.__dict__ = value.__kwdefaults__, value.__dict__
            return super().reducer_override(twin)
        if isinstance(value, ModuleType):  # renamed, or a pickled fit would import the original
            names = {key: item for key, item in vars(value).items() if key not in _IMPORT_DETAILS}
            return ModuleType, (f"copy of {value.__name__}",), names
        if isinstance(value, type):
            return _class_by_value(value)
        if isinstance(value, np.ufunc):
            return np.frompyfunc, (_inner_function(value), value.nin, value.nout)
        return (partial, (value.__wrapped__,)) if type(value) is _Cached else NotImplemented


class _Loader(pickle.Unpickler):
    """The unpickler for `_Copier`, which puts back the objects that were not copied."""

    def __init__(self, stream: io.BytesIO, shared: list[object]) -> None:
        super().__init__(stream)
        self._shared = shared

    def persistent_load(self, position: int) -> object:
        return self._shared[position]


def _inner_function(ufunc: np.ufunc) -> FunctionType | None:
    """Return the function given to np.frompyfunc, which has no attribute for it."""
    return next((item for item in gc.get_referents(ufunc) if isinstance(item, FunctionType)), None)


def _class_by_value(kind: type) -> tuple[object, ...]:
    """Pickle a class as a new one; cloudpickle would load the original, and write to it."""
    names = {
        key: item
        for key, item in vars(kind).items()
        if not isinstance(item, GetSetDescriptorType | MemberDescriptorType) and key != "_abc_impl"
    }
    special = ("__module__", "__slots__", "__orig_bases__")
    header = {key: names[key] for key in special if key in names}
    return type(kind), (kind.__name__, kind.__bases__, header), (None, names)
