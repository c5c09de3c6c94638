"""Reads the rows together with group labels, as cluster-robust covariances need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from bayesreg.design.diagnosis import name_rows, refuse_padding
from bayesreg.design.passes import Part
from bayesreg.design.rows import Reader, Rows
from bayesreg.design.sources import Memory
from bayesreg.design.table import Table
from bayesreg.design.values import as_text, factorize
from bayesreg.exceptions import DataError
from bayesreg.progress import Progress

T = TypeVar("T")

_Kinds = frozenset[tuple[str, bool]]  # for each key, whether a block's labels were text


def fold_with_groups(
    reader: Reader,
    parts: Sequence[Part],
    function: Callable[[Rows], T],
    merge: Callable[[T, T], T],
    groups: Any,
    progress: Progress,
) -> T:
    """Merge `function` over blocks that carry the labels of one or two groupings."""
    columns = {f"(groups {i})": column for i, column in enumerate(_columns(groups))}
    if len(parts) > 1 and not all(isinstance(column, str) for column in columns.values()):
        raise DataError("After an update, groups must be the name of a column.")
    parts = [_with_columns(part, columns, as_codes=len(parts) == 1) for part in parts]
    job = _Job(function, merge, tuple(columns), frozenset())
    result, kinds = reader.fold(parts, job.visit, job.combine, job.keys, progress)
    if mixed := frozenset(key for key, text in kinds if (key, not text) in kinds):
        job = replace(job, as_text=mixed)  # 7 in one chunk is "7" in another
        result, _ = reader.fold(parts, job.visit, job.combine, job.keys, progress)
    return result


def _columns(groups: Any) -> list[Any]:
    if isinstance(groups, pd.DataFrame):
        return [groups.iloc[:, j] for j in range(groups.shape[1])]
    if isinstance(groups, np.ndarray) and groups.ndim == 2:
        return list(groups.T)
    if isinstance(groups, list | tuple) and 0 < len(groups) <= 2:
        return list(groups) if all(isinstance(g, str) or np.ndim(g) for g in groups) else [groups]
    return [groups]


def _with_columns(part: Part, columns: dict[str, Any], as_codes: bool) -> Part:
    source = part.source
    for key, column in columns.items():
        source = source.with_column(key, column, "groups")
        if as_codes and isinstance(source, Memory):
            codes, labels = factorize(source.table([key]).columns[key], "groups")
            refuse_padding("groups", labels)
            source.attached = {**source.attached, key: pd.arrays.IntegerArray(codes, codes < 0)}
    return replace(part, source=source)


@dataclass(frozen=True)
class _Job(Generic[T]):
    function: Callable[[Rows], T]
    merge: Callable[[T, T], T]
    keys: tuple[str, ...]
    as_text: frozenset[str]

    def visit(self, block: Rows, raw: Table) -> tuple[T, _Kinds]:
        labels = {key: self._labels(raw, key) for key in self.keys}
        kinds = frozenset((key, array.dtype == object) for key, array in labels.items())
        return self.function(replace(block, groups=list(labels.values()))), kinds

    def _labels(self, raw: Table, key: str) -> Any:
        values = raw.columns[key]
        if values.ndim > 1:
            raise DataError("groups must hold one label a row, in one or two columns.")
        if (gaps := np.asarray(pd.isna(values))).any():
            raise DataError(
                f"groups is missing in {name_rows(raw.index, gaps)}, which the fit uses. "
                "Drop those rows, or give them a group."
            )
        if values.dtype.kind in "fiub" and key not in self.as_text:
            return np.asarray(values)
        codes, labels = raw.coded(key)
        return (labels.map(as_text) if key in self.as_text else labels).to_numpy()[codes]

    def combine(self, left: tuple[T, _Kinds], right: tuple[T, _Kinds]) -> tuple[T, _Kinds]:
        return self.merge(left[0], right[0]), left[1] | right[1]
