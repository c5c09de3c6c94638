"""Makes a source of whatever a caller passes as data, as arrays, or as rows to predict."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bayesreg.design.data.partitions import Partitions
from bayesreg.design.data.roles import CLUSTERS, Role
from bayesreg.design.data.sources import Chunks, Memory, Source
from bayesreg.design.data.table import Frame, is_frame
from bayesreg.design.data.values import Values, as_float, clean, is_numeric, library
from bayesreg.exceptions import DataError

S = TypeVar("S", bound=Source)


def open_source(data: Any, subset: Any = None) -> Source:
    """Return the source for a frame, a Dask frame, or frames in chunks."""
    if is_frame(data):
        return Memory(data, subset)
    if isinstance(data, list) and data and _is_record(data[0]):
        return Memory(pd.DataFrame(data), subset)
    single = isinstance(data, str | bytes | np.ndarray | pd.Series) or hasattr(data, "__fspath__")
    if single or not (callable(data) or isinstance(data, Iterable)):
        raise DataError(
            "data must be a pandas, polars or Dask frame, a pyarrow table, a dict of columns, or "
            f"a function that returns an iterator of frames, not {type(data).__name__}. Read a "
            "file with pandas first, and collect a lazy frame or yield its batches."
        )
    if subset is not None:
        raise DataError("subset needs data in memory. Filter each chunk, or the Dask frame.")
    return Partitions(data) if library(data).startswith("dask") else Chunks(data)


def _is_record(item: Any) -> bool:
    return isinstance(item, Mapping) and all(np.ndim(value) == 0 for value in item.values())


def with_weights(source: S, weights: object) -> S:
    """Add the weights, if any: a column's name, its values, or one number for all rows."""
    if weights is None:
        return source
    scalar = isinstance(weights, float | int) and str(weights) not in source.head.columns
    if scalar and not source.streamed:
        weights = np.full(len(source.head.index), weights)
    return source.with_column(Role.WEIGHTS, weights, "weights")


def with_grouping(source: S, role: Role, group: object, argument: str) -> S:
    """Add the absorbed factor or the groups of random intercepts, if any, by name or values."""
    if group is None:
        return source
    label = getattr(group, "name", None) or "group"
    if isinstance(group, str) and "+" in group and group not in source.head.columns:
        names = [name.strip() for name in group.split("+")]
        group = names if set(names) <= set(source.head.columns) else group
    if isinstance(group, list | tuple) and all(isinstance(name, str) for name in group[:3]):
        if len(group) == 1 and group[0] in source.head.columns:
            group = group[0]
        elif len(group) < 10 and set(group) <= set(source.head.columns):
            raise DataError(
                f"{argument} takes one factor. Name the one with the most levels, and put the "
                "others in the formula, as in + C(year)."
            )
    source = source.with_column(role, group, argument)
    return source.with_roles(source.roles | {role: str(source.aliases.get(role, label))})


def with_clusters(source: S, groups: object) -> S:
    """Give the source one or two ways of clustering, or none, in place of any that it has."""
    ways = [] if groups is None else _ways(groups, source)
    if len(ways) > len(CLUSTERS):
        raise DataError(f"Clusters can run one way or two, not {len(ways)}. Give fewer columns.")
    names = {role: name for role, name in source.roles.items() if role not in CLUSTERS}
    for role, way in zip(CLUSTERS, ways, strict=False):
        source = source.with_column(role, way, "groups")
        names[role] = str(way if isinstance(way, str) else getattr(way, "name", None) or "groups")
    return source.with_roles(names)


def _ways(groups: Any, source: Source) -> list[Any]:
    if isinstance(groups, pd.DataFrame):
        return [groups.iloc[:, j] for j in range(groups.shape[1])]
    if isinstance(groups, np.ndarray) and groups.ndim == 2:
        return list(groups.T)
    if isinstance(groups, list | tuple) and 0 < len(groups) <= 2:
        return list(groups) if all(isinstance(g, str) or np.ndim(g) for g in groups) else [groups]
    if isinstance(groups, list | tuple) and 0 < len(groups) <= len(source.head.columns):
        named = all(isinstance(g, str) and source.head.has(g) for g in groups)
        return list(groups) if named and len(set(groups)) == len(groups) else [groups]
    return [groups]


def column_name(source: Source, given: Any) -> str | None:
    """The column of the data that an argument is, whether given by name or as `data["w"]`."""
    name = getattr(given, "name", None)
    if isinstance(source, Memory) and isinstance(name, str) and source.head.has(name):
        values, own = source.head.align(given, name, source.selection), source.head.column(name)
        return name if pd.Series(values).equals(pd.Series(own)) else None
    return given if isinstance(given, str) else None


def is_constant_one(column: Any) -> bool:
    """Tell whether a column is 1 wherever it is not missing."""
    values = clean(column)
    if not (is_numeric(values) and len(values)) or abs(as_float(values[:1])[0] - 1) > 0:
        return False
    numbers = as_float(values)
    return bool(np.all((numbers == 1) | np.isnan(numbers)) and np.any(numbers == 1))


def is_labelled(exog: Any) -> bool:
    """Tell whether regressors come with names."""
    return is_frame(exog) or (isinstance(exog, pd.Series) and exog.name is not None)


def exog_columns(exog: Any, names: Sequence[str] | None = None) -> dict[str, Any]:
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


def _matrix(exog: Any) -> Values:
    array = clean(exog.toarray() if hasattr(exog, "toarray") else exog)
    if array.ndim not in (1, 2):
        raise DataError("exog must be a matrix with one row an observation, or a frame.")
    return (
        array
        if array.ndim == 2
        else np.asarray(as_float(array) if is_numeric(array) else array)[:, None]
    )


def _default_names(columns: Sequence[Values]) -> list[str]:
    constant = next((j for j, column in enumerate(columns) if is_constant_one(column)), None)
    names = [f"x{j + 1}" for j in range(len(columns) - (constant is not None))]
    return names if constant is None else [*names[:constant], "const", *names[constant:]]


def endog_column(endog: Any) -> tuple[str, Any]:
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
