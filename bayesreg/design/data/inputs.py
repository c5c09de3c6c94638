"""Makes a source of what a caller passes as data, and adds its weights, groups and clusters."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

import numpy as np
import pandas as pd

from bayesreg.design.data.frame import is_frame
from bayesreg.design.data.partitions import Partitions
from bayesreg.design.data.sources import Chunks, Memory, Source
from bayesreg.design.data.table import CLUSTERS, Role
from bayesreg.design.data.values import library
from bayesreg.exceptions import DataError

S = TypeVar("S", bound=Source)


def open_source(data: object, subset: object = None) -> Source:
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


def _is_record(item: object) -> bool:
    return isinstance(item, Mapping) and all(np.ndim(value) == 0 for value in item.values())


def with_weights(source: S, weights: object, role: Role = Role.WEIGHTS) -> S:
    """Add the weights, if any: a column's name, its values, or one number for all rows."""
    if weights is None:
        return source
    scalar = isinstance(weights, float | int) and str(weights) not in source.head.columns
    if scalar and not source.streamed:
        weights = np.full(len(source.head.index), weights)
    return source.with_column(role, weights, "weights" if role is Role.WEIGHTS else "freq_weights")


def with_grouping(source: S, role: Role, group: object, argument: str) -> S:
    """Add an absorbed column or the groups of random intercepts, if any, by name or values."""
    if group is None:
        return source
    label = getattr(group, "name", None) or "group"
    source = source.with_column(role, group, argument)
    return source.with_roles(source.roles | {role: str(source.aliases.get(role, label))})


def with_clusters(source: S, groups: object) -> S:
    """Give the source one or two ways of clustering, or none, in place of any that it has."""
    ways = [] if groups is None else _ways(groups, source)
    if len(ways) > len(CLUSTERS):
        raise DataError(f"Clusters can run one way or two, not {len(ways)}. Give fewer columns.")
    names = {role: name for role, name in source.roles.items() if role not in CLUSTERS}
    for role, way in zip(CLUSTERS, ways, strict=False):
        source = source.with_column(role, way, "cluster")
        names[role] = str(way if isinstance(way, str) else getattr(way, "name", None) or "groups")
    return source.with_roles(names)


def _ways(groups: object, source: Source) -> list[object]:
    """Split `groups` into one column, or its name, for each way of clustering."""
    if isinstance(groups, pd.DataFrame):
        return [groups.iloc[:, j] for j in range(groups.shape[1])]
    if isinstance(groups, np.ndarray) and groups.ndim == 2:
        return list(groups.T)
    if not (isinstance(groups, list | tuple) and groups):
        return [groups]
    if len(groups) <= len(CLUSTERS):
        several = all(isinstance(way, str) or np.ndim(way) for way in groups)
    else:  # too many ways, unless these are the labels of the rows
        named = all(isinstance(way, str) and source.head.has(way) for way in groups)
        several = named and len(set(groups)) == len(groups) <= len(source.head.columns)
    return list(groups) if several else [groups]


def column_name(source: Source, given: object) -> str | None:
    """The column of the data that an argument is, whether given by name or as `data["w"]`."""
    name = getattr(given, "name", None)
    if isinstance(source, Memory) and isinstance(name, str) and source.head.has(name):
        values, own = source.head.align(given, name, source.selection), source.head.column(name)
        return name if pd.Series(values).equals(pd.Series(own)) else None
    return given if isinstance(given, str) else None
