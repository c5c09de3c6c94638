"""One view of every kind of data in memory, so that nothing else asks which kind it has."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Indices
from bayesreg.design.data.diagnosis import absent_column, name_rows
from bayesreg.design.data.values import Values, clean, library, without_blanks
from bayesreg.exceptions import DataError

INDEX = "(index)"  # stands for a frame's index where a column is named
_TOP_ROWS = 12  # searched for a header that was read as data


def is_frame(data: object) -> bool:
    """Tell whether `Frame` can read `data`."""
    if library(data) in ("polars", "pyarrow"):
        return type(data).__name__ in ("DataFrame", "Table", "RecordBatch")
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    return isinstance(data, pd.DataFrame | Mapping)


class Frame:
    """A pandas or polars frame, an Arrow table, a record array or a dict of columns."""

    def __init__(self, data: Any) -> None:
        if not is_frame(data):
            raise DataError(
                "Expected a pandas or polars frame, a pyarrow table or a dict of columns, "
                f"not {type(data).__name__}."
            )
        index = None
        if isinstance(data, pd.DataFrame):
            # With copy-on-write, later edits of the caller's frame do not reach this one.
            data, labels, index = data.copy(deep=False), data.columns.tolist(), data.index
        elif isinstance(data, Mapping):
            data = {
                k: v.copy(deep=False) if isinstance(v, pd.Series) else v for k, v in data.items()
            }
            labels = list(data)
            index = next((v.index for v in data.values() if isinstance(v, pd.Series)), None)
        elif isinstance(data, np.ndarray):
            labels = list(data.dtype.names or ())
        elif library(data) == "polars":
            data, labels = data.clone(), data.columns
        else:
            labels = data.column_names
        self._data = data
        self._labels = {str(label): label for label in labels}
        self._counts = Counter(map(str, labels) if len(self._labels) < len(labels) else ())
        self.columns = tuple(self._labels)
        self.labelled = index is not None
        self.index: pd.Index = pd.RangeIndex(self._length()) if index is None else index

    def _length(self) -> int:
        if not isinstance(self._data, dict):
            return len(self._data)
        return max((len(v) for v in self._data.values() if _is_sequence(v)), default=1)

    def absent(self, name: str) -> str:
        """Explain that there is no column `name`."""
        head = self._data.iloc[:_TOP_ROWS, :200] if isinstance(self._data, pd.DataFrame) else None
        return absent_column(name, self.columns, head)

    def has(self, name: str) -> bool:
        """Tell whether `name` is a column or a level of the index."""
        return name in self._labels or name == INDEX or name in self.index.names

    def raw(self, name: str) -> Values:
        """Return one column, or else a level of the index, as the data hold it."""
        if not self.has(name):
            raise DataError(self.absent(name))
        if name not in self._labels:
            return self.index if name == INDEX else self.index.get_level_values(name)
        if self._counts[name] > 1:
            raise DataError(f"The data have several columns named {name!r}. Rename or drop one.")
        return self._data[self._labels[name]]

    def column(self, name: str) -> Values:
        """Return the plain form of one column."""
        values = self.raw(name)
        if not isinstance(self._data, dict):
            return without_blanks(clean(values))
        return self.align(values if _is_sequence(values) else [values] * len(self.index), name)

    def only(self, names: Collection[str]) -> "Frame":
        """Return the same rows with no columns but those among `names`."""
        labels = [label for name, label in self._labels.items() if name in names]
        data = self._data
        if isinstance(data, pd.DataFrame):
            data = data.loc[:, data.columns.isin(labels)]
        elif isinstance(data, dict | np.ndarray):
            data = {label: data[label] for label in labels}
        elif library(data) == "polars":
            data = data[labels]
        else:
            data = data.select(labels).replace_schema_metadata()  # it may list every column
        frame = Frame(data)
        frame.index, frame.labelled = self.index, self.labelled
        return frame

    def top(self) -> "Frame":
        """Return a small frame with the same columns, from which `absent` can give its reasons."""
        if isinstance(self._data, pd.DataFrame):
            return Frame(self._data.iloc[:_TOP_ROWS].copy())
        return Frame({name: [] for name in self.columns})

    def align(self, values: Any, name: str, selection: Indices | None = None) -> Values:
        """Return one value for each row: by label if both have labels, else by position."""
        if not _is_sequence(values):
            raise DataError(f"{name} must be a column name or one value a row, not {values!r}.")
        column = without_blanks(clean(values))
        by_label = self.labelled and isinstance(values, pd.Series | pd.DataFrame)
        if by_label and not values.index.equals(self.index):
            if selection is None or not values.index.equals(self.index[selection]):
                return column[match_labels(values.index, self.index, name, selection)]
        elif len(column) == len(self.index):
            return column
        elif selection is None or not len(column) == len(selection) > 0:
            raise DataError(
                f"{name} has {len(column):,} values, but the data have {len(self.index):,} rows."
            )
        # The values are those of the selected rows, and the other rows may have any.
        positions = np.zeros(len(self.index), dtype=np.intp)
        positions[selection] = np.arange(len(selection))
        return column[positions]

    def select(self, subset: Any) -> Indices:
        """Return the positions of the rows that a boolean mask or index labels pick."""
        if isinstance(subset, slice):
            return pd.Series(np.arange(len(self.index)), self.index).loc[subset].to_numpy()
        if not _is_sequence(subset):
            raise DataError(
                'subset must be a boolean mask, such as data["age"] > 25, or index labels, '
                f"not {subset!r}."
            )
        if not isinstance(subset, pd.MultiIndex) and clean(subset).dtype.kind == "b":
            return np.flatnonzero(pd.array(self.align(subset, "subset")).fillna(False))
        labels = pd.Index(subset)
        if self.index.is_unique and not labels.is_unique and labels.isin([0, 1]).all():
            raise DataError("subset holds only 0 and 1. For a mask, convert it with .astype(bool).")
        positions = self.index.get_indexer_for(labels if self.index.is_unique else labels.unique())
        if (positions < 0).any():
            unknown = name_rows(labels, ~labels.isin(self.index))
            raise DataError(f"subset names {unknown}, which the data's index lacks.")
        return positions


def match_labels(
    labels: pd.Index, index: pd.Index, name: str, selection: Indices | None = None
) -> Indices:
    """Return where each row of `index` is among a Series' `labels`; selected rows must be there."""
    by_position = f"Pass its .to_numpy() to match rows by position, as in {name}.to_numpy()."
    if not labels.is_unique:
        raise DataError(
            f"{name} cannot be aligned with the data: its index differs from theirs and "
            f"repeats labels. {by_position}"
        )
    positions, needed = labels.get_indexer(index), slice(None) if selection is None else selection
    if (lacking := positions[needed] < 0).any() or not len(labels):
        rows = name_rows(index[needed], lacking)
        raise DataError(f"{name} is aligned by index and lacks {rows}. {by_position}")
    return positions


def _is_sequence(values: object) -> bool:
    sized = hasattr(values, "__len__") and getattr(values, "ndim", 1) > 0
    return sized and not isinstance(values, str | bytes | Mapping | set)
