"""Cheap fingerprints of columns, to notice that rows have changed between passes or fits.

A column's fingerprint is Σ xᵢ·exp(iθ·position). It changes with any value and with their order,
does not depend on how the rows are cut into chunks, and tolerates a round trip through text.
A stream may shuffle its rows, so each of its columns is also multiplied by the response and by the
column before. Those sums change with any value, and when values move between rows that differ in
the response or a neighbouring column, but not with the order of the rows.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.design.data.table import Table
from bayesreg.design.data.values import as_float, as_text, is_numeric

Hashes: TypeAlias = NDArray[np.uint64]

TOLERANCE = 1e-11  # relative to the column's norm
_PRODUCT_TOLERANCE = 1e-13  # relative to both columns' norms
_SHIFT = np.euler_gamma  # added to the response, so that rows where it is 0 count too
_LARGEST, _LARGEST_SQUARES = 1e135, 1e280  # larger values are skipped, lest the sums overflow
_PERIOD = 2**31 - 1
_STEP = 1_327_217_885  # θ/2π is the golden ratio, so that no two near rows have near phases


def _phase(position: int | Indices) -> NDArray[np.complex128]:
    return np.asarray(np.exp(position * _STEP % _PERIOD * (2j * np.pi / _PERIOD)))


_RUN = 2048  # rows; the waves of one run stay in the cache, and BLAS starts no threads for it
_SHORT = 4 * _RUN  # a column of fewer rows is quicker as one run
_WAVES = _phase(np.arange(_SHORT)).view(float).reshape(-1, 2).T.copy()


def _sum_runs(column: Array, out: Array) -> float:
    """Write each run's sum as if it began at position 0, and return about the sum of squares.

    That only scales the tolerance, so it is not worth reading the column again: the sums show
    its noise and spikes, and each run's first value its level, which the waves cancel.
    """
    whole = len(column) // _RUN if len(column) > _SHORT else 0
    tail = column[whole * _RUN :]
    out[whole], squares = _WAVES[:, : len(tail)].dot(tail), tail.dot(tail)
    if whole:
        runs = column[: whole * _RUN].reshape(whole, _RUN)
        out[:whole, 0], out[:whole, 1] = runs @ _WAVES[0, :_RUN], runs @ _WAVES[1, :_RUN]
        squares += np.vdot(out[:whole], out[:whole]) + _RUN * (runs[:, 0] @ runs[:, 0])
    return float(squares)


def _dot(left: Array, right: Array) -> float:
    """An inner product by runs, which keeps its rounding error small."""
    end = len(left) - len(left) % _RUN
    runs = np.vecdot(left[:end].reshape(-1, _RUN), right[:end].reshape(-1, _RUN))
    return float(runs.sum() + left[end:] @ right[end:])


@dataclass(frozen=True)
class Checksum:
    """The fingerprints of several columns over a run of rows."""

    rows: int
    sums: NDArray[np.complex128]
    squares: Array
    missing: Indices  # cells that are not finite, which the sums skip
    products: Array  # of streams: Σ x·response, Σ x·(column before), Σ response where x is missing

    @classmethod
    def of(cls, columns: Sequence[Array | None], rows: int, may_shuffle: bool = False) -> Self:
        """Fingerprint columns of so many rows; None is a column of zeros."""
        starts = np.arange(0, rows + 1, _RUN)
        sums, products = np.zeros((len(columns), len(starts), 2)), np.zeros((len(columns), 3))
        squares, missing = np.zeros(len(columns)), np.zeros(len(columns), dtype=np.intp)
        response = before = None
        for j, column in enumerate(columns):
            if column is None:
                continue
            squares[j] = _sum_runs(column, sums[j])
            if not squares[j] < _LARGEST_SQUARES:
                ordinary = np.abs(column) < _LARGEST
                missing[j] = rows - np.count_nonzero(ordinary)
                column = np.where(ordinary, column, 0.0)
                squares[j] = _sum_runs(column, sums[j])
            if may_shuffle:
                if response is None or before is None:
                    response, before = column + _SHIFT, column
                at_missing = response[~ordinary].sum() if missing[j] else 0.0
                products[j] = _dot(column, response), _dot(column, before), at_missing
                before = column
        runs = sums.view(complex)[..., 0]
        waves = (runs * _phase(starts)).sum(axis=1) if len(starts) > 1 else runs[:, 0]
        return cls(rows, waves, squares, missing, products)

    def merge(self, other: Self) -> Self:
        """Return the fingerprints of these rows followed by the other's."""
        if not (self.rows and other.rows):
            return self if self.rows else other
        sums = self.sums + other.sums * _phase(self.rows)
        squares, missing = self.squares + other.squares, self.missing + other.missing
        rows, products = self.rows + other.rows, self.products + other.products
        return type(self)(rows, sums, squares, missing, products)

    def matches(self, other: Self, *, any_order: bool = False) -> bool:
        """Tell whether both saw the same rows, in the same order unless `any_order` will do."""
        if self.rows != other.rows or not np.array_equal(self.missing, other.missing):
            return False
        if any_order:
            return bool(self._same_products(other).all())
        if self.missing.any() and not self._same_products(other)[:, 2].all():
            return False  # the sums take a missing value for a zero
        return bool(np.all(abs(self.sums - other.sums) <= TOLERANCE * np.sqrt(self.squares)))

    def _same_products(self, other: Self) -> Mask:
        norms = np.sqrt(np.maximum(self.squares, other.squares))
        response, before = norms[0] + _SHIFT * self.rows**0.5, np.append(norms[0], norms[:-1])
        sizes = np.column_stack([norms * response, norms * before, self.missing**0.5 * response])
        return np.asarray(abs(self.products - other.products) <= _PRODUCT_TOLERANCE * sizes)


NO_ROWS = Checksum.of([], 0)


@np.errstate(over="ignore", invalid="ignore")
def table_checksum(table: Table, names: Sequence[str]) -> Checksum:
    """Fingerprint the raw columns of a table, and note on it those that prove complete."""
    checksum = NO_ROWS
    if not len(table):
        return checksum
    stand_ins = {
        name: np.append(as_weights(label_hashes(table.coded(name)[1])), np.nan)
        for name in names
        if not is_numeric(table.columns[name])
    }
    for rows in table.slices(computed=0):
        at, columns = table.locate(rows), []
        for name in names:
            if name in stand_ins:
                columns.append(stand_ins[name][table.coded(name)[0][at]])
            else:
                values = as_float(table.columns[name][at])
                columns.append(np.ascontiguousarray(values) if values.ndim == 1 else values.sum(1))
        size = len(range(len(table))[rows])
        checksum = checksum.merge(Checksum.of(columns, size, table.may_shuffle))
    table.complete.update(itertools.compress(names, checksum.missing == 0))
    return checksum


def scramble(bits: Hashes) -> Hashes:
    """Spread every bit of each number over all of its hash."""
    return pd.util.hash_array(bits)


def number_hashes(numbers: Array) -> Hashes:
    """Hash whole numbers exactly and others to five digits, so that rounding rarely matters."""
    numbers = np.where(np.isnan(numbers), np.nan, numbers + 0.0)  # one NaN and one zero
    bits = numbers.view(np.uint64)
    rounded = (bits + np.uint64(2**35)) & ~np.uint64(2**36 - 1)
    return scramble(np.where(numbers == np.floor(numbers), bits, rounded))


def label_hashes(labels: pd.Index) -> Hashes:
    """Hash labels by value, whatever their dtype."""
    if labels.dtype.kind in "fiub":
        return number_hashes(labels.to_numpy(dtype=float, na_value=np.nan))
    if isinstance(labels, pd.DatetimeIndex | pd.TimedeltaIndex):
        return scramble(labels.as_unit("us").to_numpy(dtype=np.int64).view(np.uint64))
    texts = labels if labels.inferred_type == "string" else map(as_text, labels)
    return pd.util.hash_array(np.fromiter(texts, dtype=object, count=len(labels)), categorize=False)


def as_weights(hashes: Hashes) -> Array:
    """Turn hashes into numbers spread over (-1, 1)."""
    return hashes.view(np.int64) / 2.0**63
