"""What the functions of NumPy and pandas do with other rows, and with missing values.

The first decides whether a factor can be computed chunk by chunk or on new data. The second
decides which rows a fit drops.
"""

import enum

import numpy as np

from bayesreg.design.formula.operations import Call, log, power
from bayesreg.design.formula.transforms import raw_powers


class RowUse(enum.Enum):
    """The rows that a function reads, and what it makes of a missing input."""

    ARITHMETIC = enum.auto()  # its own row; missing stays missing, and a new NaN is an error
    ROWWISE = enum.auto()  # its own row; missing stays missing
    FILLS = enum.auto()  # its own row; it may fill a missing value, as fillna does
    TESTS_MISSING = enum.auto()  # its own row; it asks whether a value is missing, as isna does
    OTHER_ROWS = enum.auto()  # other rows; it may fill a missing value, as shift does
    RECODES = enum.auto()  # other rows, for their levels; missing stays missing
    UNKNOWN = enum.auto()  # perhaps other rows; missing stays missing
    UNKNOWN_FILLS = enum.auto()  # perhaps other rows; it may fill a missing value
    USER_DEFINED = enum.auto()  # only running it shows what it does


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ROWWISE = _words(
    "abs add astype between clip div dt eq floordiv ge gt isin le lt mod mul ne pow round str sub "
    "to_numpy truediv values"
)
_MISSING_TESTS = _words("isfinite isna isnan isnull notna notnull")
_FILLS = _words("combine_first fillna fmax fmin map nan_to_num replace")
_OTHER_ROWS = _words(
    "bfill cummax cummin cumprod cumsum diff ewm expanding factorize ffill groupby interpolate "
    "pct_change qcut rank roll rolling shift"
)
_FILL_KEYWORDS = _words("fill_value na na_value")
_KNOWN_LIBRARIES = _words("bayesreg builtins math numpy pandas patsy")


def method_use(path: list[str], call: Call) -> RowUse:
    """Classify a chain of attributes of a column, such as ["dt", "year"]."""
    applied = [arg for arg in (*call.args, *call.kwargs.values()) if callable(arg)]
    if path[0] not in _ROWWISE and any(map(is_user_defined, applied)):
        return RowUse.USER_DEFINED
    if _MISSING_TESTS.intersection([path[0], *(getattr(f, "__name__", "") for f in applied)]):
        return RowUse.TESTS_MISSING
    looks_up = path[0] in ("isin", "map", "replace") and len(call.inputs) > 1
    carries = path[0] in ("fillna", "replace") and call.kwargs.keys() & {"method", "limit"}
    if looks_up or carries or _OTHER_ROWS.intersection(path):
        return RowUse.OTHER_ROWS
    if path[-1] == "codes" or path == ["str", "get_dummies"]:
        return RowUse.RECODES
    if path[0] not in _ROWWISE and applied:
        return RowUse.UNKNOWN
    if path[0] in _FILLS or (path[0] in _ROWWISE and _FILL_KEYWORDS & call.kwargs.keys()):
        return RowUse.FILLS
    return RowUse.ROWWISE if path[0] in _ROWWISE else RowUse.UNKNOWN


def function_use(call: Call) -> RowUse:
    """Classify a function that is called on columns."""
    function = call.function
    name = getattr(function, "__name__", "")
    if any(function is known for known in (log, power, raw_powers)):
        return RowUse.ARITHMETIC
    if is_user_defined(function):
        return RowUse.USER_DEFINED
    if isinstance(function, np.ufunc) and function.signature is None:
        return method_use([name], call) if name in _FILLS | _MISSING_TESTS else RowUse.ARITHMETIC
    return RowUse.UNKNOWN_FILLS if name.startswith("nan") else method_use([name], call)


def is_user_defined(function: object) -> bool:
    """Tell whether a function is from outside the few libraries whose functions we know."""
    if isinstance(function, np.ufunc):  # np.frompyfunc makes one that takes only objects
        return all("O" in signature for signature in function.types)
    owner = getattr(function, "__objclass__", function)  # the class of str.lower
    home = getattr(owner, "__globals__", {}).get("__name__", getattr(owner, "__module__", ""))
    library = str(home).partition(".")[0]
    return library not in _KNOWN_LIBRARIES or isinstance(function, np.vectorize)
