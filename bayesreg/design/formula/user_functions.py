"""Runs a user's function, and finds the rows in which it hides a missing input.

`lambda x: x > 0` gives False for NaN, which would keep a row that should be dropped. The code
cannot be inspected, so it is run again with rows swapped, to see which outputs depend on which.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.design.data.values import Values, as_float, by_row, clean, either, is_numeric, spread
from bayesreg.design.formula.operations import Call, Column, Operand, differing, labelled, widen
from bayesreg.design.formula.overflow import run_without_overflow

_FADED = 1e-6  # a change this small beside the largest is the tail of an endless window, as in ewm


def run_as_stored(call: Call, index: pd.Index) -> Operand:
    """Call a user's function on columns as they are stored: integers stay integers."""
    missing = call.missing
    if missing is None or not any(_is_nullable(column.values) for column in call.columns):
        return _run(call, index)
    # Much code fails on pd.NA, and pandas' own map makes floats of such integers. So take the
    # first form of them that leaves the answer for the complete rows as it is.
    part = call.mapped(lambda column: Column(column.values[~missing]))
    complete = on_complete_rows(call, index)
    failure: Exception | None = None
    for kind in (None, float, object):
        try:
            value = _run(call, index, kind)
            if complete is None or not np.ndim(value):
                return value
            in_this_form = clean(_run(part, index[~missing], kind))
            if not differing(complete.values[~missing], in_this_form).any():
                return value
        except Exception as error:
            failure = failure or error
    raise failure or TypeError("missing values in its integers change its other values")


def on_complete_rows(call: Call, index: pd.Index) -> Column | None:
    """Call a user's function on the rows with no missing input; None if that does not help."""
    if call.missing is not None:
        complete = ~call.missing
        with suppress(Exception):
            part = call.mapped(lambda column: Column(clean(column.values[complete])))
            return Column(spread(widen(clean(_run(part, index[complete]))), complete))
    return None


def _run(call: Call, index: pd.Index, kind: type | None = None) -> Operand:
    """Call a function, with nullable columns turned into NumPy arrays of a `kind`, if given."""

    def convert(values: Values) -> Operand:
        if kind is not None and _is_nullable(values):
            values = values.to_numpy(dtype=kind, na_value=np.nan)
        return labelled(values.copy(), index)  # it may write to its argument

    value = run_without_overflow(call, convert)
    return clean(value) if isinstance(value, list) else value


def _is_nullable(values: Values) -> bool:
    return is_numeric(values) and not isinstance(values, np.ndarray)


def filled_rows(call: Call, result: Column, run: Callable[[Call], Column]) -> Mask | None:
    """Flag the rows of `result`, which is `run(call)`, that have a value for a missing input."""
    present = ~_missing(result)
    filled = (
        by_row(pd.Series(column.missing).shift(offset, fill_value=False).to_numpy() & present)
        for column in call.columns
        if column.missing is not None and (column.missing & present).any()
        for offset in _offsets(call, column, result, run)
    )
    return either(*filled)


def _offsets(call: Call, column: Column, result: Column, run: Callable[[Call], Column]) -> set[int]:
    """Return how many rows below an input it is used: 0 in its own row, 1 if it is lagged.

    A missing and a present value change places, which leaves means and quantiles as they are.
    The result then changes at the same distance from both.
    """
    offsets: set[int] = set()
    carried = False  # the missing value shows in another row, at whatever distance
    for pair in _pairs(column):
        with suppress(Exception):  # it may refuse the new order
            moved = run(_swapped(call, column, pair))
            changed = np.flatnonzero(differing(result.values, moved.values))
            offsets |= _distances(changed, _steps(result, moved, changed), *pair)
            carried |= bool(np.delete(_missing(result) != _missing(moved), pair).any())
    return offsets or (set() if carried else {0})


def _swapped(call: Call, column: Column, pair: list[int]) -> Call:
    rows = np.arange(len(column.values))
    rows[pair] = pair[::-1]
    return call.mapped(lambda other: Column(other.values[rows]) if other is column else other)


def _steps(before: Column, after: Column, rows: Indices) -> Array:
    """Return how far the result moved in some rows, or NaN where that has no size."""
    if before.values.ndim > 1 or not is_numeric(before.values):
        return np.full(len(rows), np.nan)
    return np.abs(as_float(after.values[rows]) - as_float(before.values[rows]))


def _distances(changed: Indices, steps: Array, first: int, second: int) -> set[int]:
    """Return the distances from both swapped rows at which the result changed."""
    common = set(np.intersect1d(changed - first, changed - second).tolist())
    sizes = steps[~np.isnan(steps)]
    fades = len(sizes) > 0 and sizes.min() < _FADED * sizes.max()
    if 2 * len(common) == len(changed) and not fades:  # a window with an end
        return common
    # Other distances may agree by chance, and a row may merely move with its group's mean.
    with_others = 0 in common and np.isclose(steps, steps[changed == first]).sum() > 2
    return set() if with_others else common & {0}


def _pairs(column: Column) -> Iterator[list[int]]:
    """Pair the first and last missing row with rows whose values are far apart."""
    missing, present = np.flatnonzero(_missing(column)), np.flatnonzero(~_missing(column))
    if not len(present):
        return
    rows = {present[len(present) // 3], present[2 * len(present) // 3]}
    if column.values.ndim == 1:
        values = column.values[present]
        ranks = as_float(values) if is_numeric(values) else pd.factorize(values)[0]
        rows.update(present[[ranks.argmin(), ranks.argmax()]])
    yield from ([end, row] for end in {missing[0], missing[-1]} for row in rows)


def _missing(column: Column) -> Mask:
    return np.zeros(len(column.values), dtype=bool) if column.missing is None else column.missing
