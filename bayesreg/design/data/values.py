"""Brings columns of every dtype to a few plain forms, without copying those already plain.

Numbers and booleans become NumPy arrays, except that integers and booleans with missing values
are nullable pandas arrays. Text, categories and dates stay what they are.
"""

import datetime
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from pandas.api.types import infer_dtype

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.exceptions import DataError

Values: TypeAlias = Any  # a NumPy array or a pandas extension array, as `clean` returns it

_LABELLED = (pd.Series, pd.Index)
_TIMES = (datetime.datetime, datetime.timedelta, np.datetime64, np.timedelta64)


def library(value: object) -> str:
    """Name the package that a value comes from, so that optional ones need no import."""
    return type(value).__module__.partition(".")[0]


def clean(values: object) -> Values:
    """Return the plain form of a column."""
    if isinstance(values, _LABELLED):
        dtype = values.dtype
        values = values.values if isinstance(dtype, np.dtype) else values.array
        if isinstance(dtype, np.dtype) and dtype.kind == "f":
            return values
    elif library(values) == "pyarrow":
        return _from_arrow(values)
    elif library(values) == "polars":
        return _from_polars(values)
    if isinstance(values, ExtensionArray):
        return _from_extension(values)
    if isinstance(values, np.ma.MaskedArray):
        return _from_masked(values)
    # Through objects, since NumPy would turn [1, "a", nan] into text.
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.dtype.kind in "Mm" and array.ndim == 1:
        return pd.array(array)
    return _from_objects(array.astype(object, copy=False)) if array.dtype.kind in "OUST" else array


def _from_masked(array: Values) -> Values:
    present = ~np.ma.getmaskarray(array)
    if present.all():
        return clean(array.data)
    if array.ndim != 1:
        return clean(np.where(present, array.data, np.nan))
    return spread(clean(array.data[present]), present)


def _from_arrow(array: Any) -> Values:
    if hasattr(array.type, "index_type"):
        return _from_dictionary(array)
    # Arrow and polars would turn incomplete integers into floats, which merges long IDs.
    whole = pd.ArrowDtype(array.type).kind in "iu"
    return clean(pd.arrays.ArrowExtensionArray(array) if whole else array.to_pandas())


def _from_dictionary(array: Any) -> Values:
    """Decode an Arrow dictionary. Unless it is ordered, its order is an accident of the rows."""
    text = "string" in str(array.type.value_type)
    values = clean(array.cast(array.type.value_type))
    if not array.type.ordered:
        return values if text else pd.Categorical(values)
    dictionaries = (clean(chunk.dictionary) for chunk in getattr(array, "chunks", [array]))
    levels = pd.Index([label for labels in dictionaries for label in labels])
    return pd.Categorical(values, levels.dropna().unique(), ordered=True)


def _from_polars(series: Any) -> Values:
    kind = type(series.dtype).__name__
    if kind in ("Int128", "UInt128"):  # NumPy has no such type
        return clean(series.to_list())
    if series.dtype.is_integer() and series.null_count():
        return pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    if kind == "Enum":
        return pd.Categorical(series.to_numpy(), series.dtype.categories.to_list(), ordered=True)
    values = clean(series.to_numpy())
    zone = series.dtype.time_zone if kind == "Datetime" else None
    return values.tz_localize("UTC").tz_convert(zone) if zone else values


def _from_extension(values: Values) -> Values:
    kind = values.dtype.kind
    if isinstance(values, pd.arrays.SparseArray | pd.arrays.NumpyExtensionArray):
        return values if isinstance(values.dtype, pd.StringDtype) else clean(np.asarray(values))
    if kind == "f":
        return values.to_numpy(dtype=values.dtype.numpy_dtype, na_value=np.nan)
    if kind in "iub":
        if not values.isna().any():
            return values.to_numpy(dtype=values.dtype.numpy_dtype)
        return values.astype({"i": "Int64", "u": "UInt64", "b": "boolean"}[kind], copy=False)
    return clean(values.__arrow_array__()) if isinstance(values.dtype, pd.ArrowDtype) else values


def _from_objects(array: Values) -> Values:
    if array.ndim > 1:
        flat = _from_objects(array.ravel())
        return as_float(flat).reshape(array.shape) if is_numeric(flat) else array
    if array.ndim == 0 or (len(array) and isinstance(array[0], str)):
        return array
    missing = np.asarray(pd.isna(array))
    present = array[~missing]
    kinds = set(map(type, present))
    if kinds and kinds <= {bool, np.bool_}:
        return clean(pd.arrays.BooleanArray(np.where(missing, False, array).astype(bool), missing))
    if kinds and all(issubclass(kind, _TIMES) for kind in kinds):
        times = pd.Series(np.where(missing, None, array)).infer_objects()
        return times.array if times.dtype.kind in "Mm" else array  # several zones stay objects
    if not all(issubclass(kind, Real | Decimal | np.bool_) for kind in kinds):
        return array
    numbers = np.full(len(array), np.nan)
    numbers[~missing] = present
    whole = kinds and all(issubclass(kind, int | np.integer) for kind in kinds)
    if kinds == {Decimal} and 2.0**53 <= np.abs(numbers[~missing]).max() < np.inf:
        whole = all(value == int(value) for value in present)  # a database's long IDs
    return _from_integers(array, numbers, missing) if whole else numbers


def _from_integers(array: Values, numbers: Array, missing: Mask) -> Values:
    """Return Python's integers in 64 bits, or as floats, or as labels if floats merge some."""
    for dtype in (np.int64, np.uint64):
        with suppress(OverflowError):
            return clean(pd.arrays.IntegerArray(np.where(missing, 0, array).astype(dtype), missing))
    return numbers if len(pd.unique(numbers[~missing])) == len(set(array[~missing])) else array


def as_times(value: Any) -> Values:
    """Turn a `datetime.date`, or a plain column of them, into pandas' times.

    `clean` leaves dates alone, since a user's `d.isin(holidays)` would find none among times.
    """
    if type(value) is datetime.date:
        return pd.Timestamp(value)
    objects = isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1
    return pd.to_datetime(value).array if objects and infer_dtype(value) == "date" else value


def without_blanks(values: Values) -> Values:
    """Make empty text missing, which is what it means in Stata and SAS files."""
    if isinstance(values, pd.Categorical):
        return values.remove_categories([""]) if "" in values.categories else values
    if values.dtype.kind != "O" or values.ndim != 1:
        return values
    if isinstance(values.dtype, pd.StringDtype) and values.dtype.na_value is not pd.NA:
        blank = values == ""  # quicker, but it cannot answer for pd.NA
    else:
        blank = pd.Index(values, dtype=values.dtype, copy=False).isin([""])
    return clean(spread(values[~blank], ~blank)) if blank.any() else values


def is_numeric(values: Values) -> bool:
    """Tell whether a plain column holds real numbers or booleans."""
    return values.dtype.kind in "fiub"


def as_float(values: Values) -> Array:
    """Return a numeric column as floats, with NaN where a value is missing."""
    if isinstance(values, np.ndarray):
        return values.astype(float, copy=False)
    floats: Array = values.to_numpy(dtype=float, na_value=np.nan)
    return floats


def by_row(flags: Mask) -> Mask | None:
    """Flag the rows that have any flag, or return None if none has."""
    if not flags.any():
        return None
    return flags if flags.ndim == 1 else np.asarray(flags.reshape(len(flags), -1).any(axis=1))


def either(*masks: Mask | None) -> Mask | None:
    """Return the union of masks, where None flags no row."""
    union = None
    for mask in masks:
        if mask is not None:
            union = mask if union is None else union | mask
    return union


def missing_in(values: Values) -> Mask | None:
    """Flag the rows that are missing."""
    if isinstance(values, np.ndarray) and is_numeric(values):
        return by_row(np.isnan(values)) if values.dtype.kind == "f" else None
    return by_row(np.asarray(pd.isna(values)))


def is_plain(values: Values) -> bool:
    """Tell whether a column is contiguous floats."""
    return isinstance(values, np.ndarray) and values.dtype == float and values.strides == (8,)


def spread(values: Values, present: Mask) -> Values:
    """Put `values` in the rows flagged `present` of a column that is missing elsewhere."""
    if values.ndim > 1 or values.dtype.kind == "f":
        floats = np.full((len(present), *values.shape[1:]), np.nan)
        floats[present] = values
        return floats
    nullable = pd.array(values) if is_numeric(values) else values
    sources = np.where(present, np.cumsum(present) - 1, -1)
    return pd.api.extensions.take(nullable, sources, allow_fill=True)


def factorize(values: Values, name: str) -> tuple[Indices, pd.Index]:
    """Return codes (-1 for missing) and the labels they stand for, which may not all occur."""
    if values.ndim > 1:
        raise DataError(f"{name} has several columns, but a factor has one label a row.")
    labels: Values
    try:
        if isinstance(values, pd.Categorical):
            codes, labels = values.codes.astype(np.intp), values.categories
        else:
            codes, labels = pd.factorize(values, size_hint=1024)
    except TypeError:
        raise DataError(
            f"{name} holds lists or other containers. Give it one number or label a row."
        ) from None
    if labels.dtype.kind in "iu" and not isinstance(labels.dtype, np.dtype):
        labels = clean(labels)
    if is_mixed(labels):
        merged, labels = pd.factorize(np.array([as_text(label) for label in labels], dtype=object))
        codes = np.append(merged, -1)[codes]
    return codes, pd.Index(labels, tupleize_cols=False)


def is_mixed(labels: Values) -> bool:
    """Tell whether some labels are text and others not, as in a partly labelled Stata column."""
    mixed = labels.dtype == object and infer_dtype(labels).startswith("mixed")
    return mixed and any(isinstance(label, str) for label in labels)


def as_text(label: object) -> str:
    """Spell a label as a file would, since pandas reads 7 as a number or as text by chunk."""
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)
