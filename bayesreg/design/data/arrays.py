"""Names the columns of `endog` and `exog`, so that arrays can be read as a frame is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesreg.design.data.frame import Frame, is_frame
from bayesreg.design.data.values import Values, as_float, clean, is_numeric
from bayesreg.exceptions import DataError


@dataclass(frozen=True)
class Arrays:
    """The columns of a model that was given as arrays, by which later arrays are read."""

    names: tuple[str, ...]  # every column of exog, in order
    labelled: bool  # the names are the caller's
    constant: str | None  # the column of ones

    @classmethod
    def of(cls, exog: object, columns: dict[str, Values]) -> "Arrays":
        """Describe `exog`, whose `columns` come from `exog_columns`."""
        labelled = is_frame(exog) or (isinstance(exog, pd.Series) and exog.name is not None)
        constant = next((name for name in columns if _is_constant_one(columns[name])), None)
        return cls(tuple(columns), labelled, constant)

    def to_predict(self, exog: object, used: tuple[str, ...]) -> tuple[object, tuple[str, ...]]:
        """Return new rows and names for their columns: all of these, or just those `used` in X."""
        names = used if getattr(exog, "shape", (0,))[-1:] == (len(used),) else self.names
        if is_frame(exog) and not (self.labelled or set(used) <= set(Frame(exog).columns)):
            exog = exog_columns(exog, names)
        return exog, names

    def to_update(self, new_data: object, response: str) -> dict[str, Values]:
        """Return the columns of a further (endog, exog), with endog named `response`."""
        if not (isinstance(new_data, tuple | list) and len(new_data) == 2):
            raise DataError("The model was given arrays, so new data must be (endog, exog).")
        endog, exog = new_data
        if is_frame(exog) and self.labelled:
            exog = {name: Frame(exog).raw(name) for name in self.names}
        columns, constant = exog_columns(exog, self.names), self.constant
        if constant and len(columns[constant]) and not _is_constant_one(columns[constant]):
            raise DataError(f"{constant} is the column of ones, but is not 1 in the new rows.")
        return {response: endog_column(endog)[1], **columns}


def _is_constant_one(column: object) -> bool:
    """Tell whether a column is 1 wherever it is not missing."""
    values = clean(column)
    if not (is_numeric(values) and len(values)) or abs(as_float(values[:1])[0] - 1) > 0:
        return False
    numbers = as_float(values)
    return bool(np.all((numbers == 1) | np.isnan(numbers)) and np.any(numbers == 1))


def exog_columns(exog: object, names: Sequence[str] | None = None) -> dict[str, Values]:
    """Return regressors by name: their own, `names` in order, or statsmodels' const, x1, ..."""
    if is_frame(exog):
        frame = Frame(exog)
        by_name = names is not None and set(names) <= set(frame.columns)
        columns = [frame.raw(name) for name in (names if names and by_name else frame.columns)]
        names = names or frame.columns
    elif isinstance(exog, pd.Series):
        columns, names = [exog], names or ["x1" if exog.name is None else str(exog.name)]
    else:
        columns = list(_matrix(exog).T)
        names = names or _default_names(columns)
    if len(columns) != len(names):
        raise DataError(f"exog has {len(columns)} columns, but the model has {len(names)}.")
    return dict(zip(names, columns, strict=True))


def _matrix(exog: object) -> Values:
    array = clean(exog.toarray() if hasattr(exog, "toarray") else exog)
    if array.ndim not in (1, 2):
        raise DataError("exog must be a matrix with one row an observation, or a frame.")
    if array.ndim == 2:
        return array
    return np.asarray(as_float(array) if is_numeric(array) else array)[:, None]


def _default_names(columns: Sequence[Values]) -> list[str]:
    constant = next((j for j, column in enumerate(columns) if _is_constant_one(column)), None)
    names = [f"x{j + 1}" for j in range(len(columns) - (constant is not None))]
    return names if constant is None else [*names[:constant], "const", *names[constant:]]


def endog_column(endog: object) -> tuple[str, Values]:
    """Return the response's name and values."""
    if is_frame(endog):
        columns = exog_columns(endog)
        if len(columns) != 1:
            raise DataError(f"endog has {len(columns)} columns. A model has one response.")
        return next(iter(columns.items()))
    if isinstance(endog, str) or not hasattr(endog, "__len__"):
        raise DataError("endog must be the response's values. For a formula, use from_formula.")
    name = getattr(endog, "name", None)
    return "y" if name in (None, "") else str(name), endog
