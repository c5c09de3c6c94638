"""Tells whether two designs have the same observations and columns, as a Bayes factor requires.

Each row gets a key, and a column's digest is Σ value·weight(key). That does not depend on the
order of the rows, needs no row in memory, and tolerates rounding in the last digits.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesreg.arrays import Array, Indices, Mask
from bayesreg.design.checksum import (
    TOLERANCE,
    Hashes,
    as_weights,
    label_hashes,
    number_hashes,
    scramble,
)
from bayesreg.design.design import Design
from bayesreg.design.rows import Rows
from bayesreg.design.sources import Memory
from bayesreg.design.table import Table
from bayesreg.design.values import as_float, is_numeric
from bayesreg.exceptions import DataError

_MAX_SHARED = 200  # columns compared when labels cannot identify the rows


@dataclass(frozen=True)
class _Key:
    """One way to identify a row: by these, together with its response."""

    hashes: Callable[[Rows, Table], Hashes]
    columns: tuple[str, ...] = ()  # the raw columns that it reads

    def with_response(self, block: Rows, raw: Table) -> Hashes:
        return scramble(self.hashes(block, raw) + number_hashes(block.y))


@dataclass(frozen=True)
class _Digest:
    keys: int  # the sum of the rows' keys
    sums: Array  # (columns, 2), with y first
    squares: Array
    groups: Any  # a Series of the sum of the keys in each absorbed level

    def merge(self, other: Self) -> Self:
        groups = None
        if self.groups is not None and other.groups is not None:
            groups = pd.concat([self.groups, other.groups]).groupby(level=0, sort=False).sum()
        return type(self)(
            (self.keys + other.keys) % 2**64,
            self.sums + other.sums,
            self.squares + other.squares,
            groups,
        )

    def near(self, column: int, other: Self) -> Mask:
        """Flag the other's columns that hold the same values as one of these."""
        gaps = np.abs(other.sums - self.sums[column]).max(axis=1)
        return np.asarray(gaps <= TOLERANCE * np.sqrt(self.squares[column]))


def observation_mismatch(a: Design, b: Design) -> str | None:
    """Say why two designs are not of the same observations and response, or return None.

    Examples
    --------
    >>> from bayesreg import FlatModel
    >>> data = {"y": [1.0, 3.0, 2.0], "x": [1.0, None, 3.0]}
    >>> a, b = (FlatModel.from_formula(f, data).design for f in ("y ~ 1", "y ~ x"))
    >>> observation_mismatch(a, b)
    'they use different rows (3 and 2, after dropping 0 and 1 with missing values)'
    """
    if a.totals.n != b.totals.n:
        return f"they use different rows ({a.totals.n:,} and {b.totals.n:,}{_dropped(a, b)})"
    if _matching_key(a, b) is not None:
        return None
    if a.response != b.response:
        return f"their responses differ ({a.response} and {b.response})"
    return (
        f"they use different rows, or different values of {a.response} "
        f"({a.totals.n:,} rows each{_dropped(a, b)})"
    )


def _dropped(a: Design, b: Design) -> str:
    counts = f", after dropping {a.n_dropped:,} and {b.n_dropped:,} with missing values"
    return counts if a.n_dropped or b.n_dropped else ""


def columns_match(a: Design, columns_a: Sequence[int], b: Design, columns_b: Sequence[int]) -> bool:
    """Tell whether two sets of columns, and any absorbed factors, are equal row by row.

    Examples
    --------
    >>> from bayesreg import FlatModel
    >>> data = {"y": [1.0, 3.0, 2.0], "x": [1.0, 5.0, 3.0]}
    >>> a, b = (FlatModel.from_formula(f, data).design for f in ("y ~ x", "y ~ I(1 * x)"))
    >>> columns_match(a, [0, 1], b, [1, 0]), columns_match(a, [0], b, [1])
    (True, False)
    """
    if len(columns_a) != len(columns_b) or (a.absorbed is None) != (b.absorbed is None):
        return False
    only_ones = set(columns_a) <= {a.intercept} and set(columns_b) <= {b.intercept}
    same_parts = a.parts is b.parts
    if same_parts and [a.names[j] for j in columns_a] == [b.names[j] for j in columns_b]:
        return True
    if only_ones and a.absorbed is None:
        return True
    key = _matching_key(a, b)
    if key is None:
        return False
    left, right = _digest(a, key, columns_a, True), _digest(b, key, columns_b, True)
    if a.absorbed is not None and not np.array_equal(np.sort(left.groups), np.sort(right.groups)):
        return False
    free = np.arange(1 + len(columns_b)) > 0
    for column in range(1, 1 + len(columns_a)):
        candidates = np.flatnonzero(free & left.near(column, right))
        if not len(candidates):
            return False
        free[candidates[0]] = False
    return True


def pair_rows(a: Design, b: Design) -> Indices:
    """For each of a's rows, its position among b's, which must be the same observations."""
    key = _matching_key(a, b)
    assert key is not None

    def order(design: Design) -> Indices:
        def keys(block: Rows, raw: Table) -> list[Hashes]:
            return [key.with_response(block, raw)]

        blocks: list[Hashes]
        blocks = design.fold(keys, operator.add, key.columns)
        return np.argsort(np.concatenate(blocks), kind="stable")

    return order(b)[np.argsort(order(a))]


def _matching_key(a: Design, b: Design) -> _Key | None:
    """Return a way to pair the rows of two designs under which their responses agree."""
    if a.totals.identity.matches(b.totals.identity) and _positions_suffice(a, b):
        return _Key(_by_position)
    for key in _keys(a, b):
        left, right = _digest(a, key), _digest(b, key)
        if left.keys == right.keys and left.near(0, right)[0]:
            return key
    return None


def _positions_suffice(a: Design, b: Design) -> bool:
    """Tell whether equal positions mean equal rows, or cannot be told apart without a pass."""
    sources = [part.source for part in (*a.parts, *b.parts)]
    tables = [source.table(()) for source in sources if isinstance(source, Memory)]
    if len(sources) > 2 or len(tables) < 2:
        return True
    left, right = (table.take(slice(0, None)).index for table in tables)
    return left.equals(right)


def _keys(a: Design, b: Design) -> Iterator[_Key]:
    sources = [part.source for part in (*a.parts, *b.parts)]
    if all(source.head.index.is_unique for source in sources):  # a firm's name is not a row's
        yield _Key(_by_label)
    frames = [source.head.columns for source in sources]
    shared = set(frames[0]).intersection(*frames[1:])
    for design in (a, b):
        shared -= set(design.recipe.all_factors[0].variables)
        if design.arrays is not None and not design.arrays.labelled:
            shared.clear()
    columns = tuple(sorted(shared)[:_MAX_SHARED])
    # With nothing but the response to go by, dropped rows could hide behind ties.
    if columns or not (a.n_dropped or b.n_dropped):
        yield _Key(partial(_by_columns, columns), columns)


def _by_position(block: Rows, _: Table) -> Hashes:
    return block.positions.astype(np.uint64)


def _by_label(block: Rows, _: Table) -> Hashes:
    if isinstance(block.index, pd.MultiIndex):
        return np.asarray(pd.util.hash_pandas_object(block.index, index=False))
    return label_hashes(block.index)


def _by_columns(columns: Sequence[str], _: Rows, raw: Table) -> Hashes:
    hashes = np.zeros(len(raw), dtype=np.uint64)
    gap = number_hashes(np.array([np.nan]))
    for name in columns:
        values = raw.columns[name]
        if is_numeric(values) and values.ndim == 1:
            hashes = scramble(hashes + number_hashes(as_float(values)))
            continue
        try:
            codes, labels = raw.coded(name)
        except DataError:  # lists and matrices say nothing that other columns do not
            continue
        hashes = scramble(hashes + np.append(label_hashes(labels), gap)[codes])
    return hashes


def _digest(
    design: Design, key: _Key, columns: Sequence[int] = (), groups: bool = False
) -> _Digest:
    grouped, chosen = groups and design.absorbed is not None, list(columns)

    def digest(block: Rows, raw: Table) -> _Digest:
        keys = key.with_response(block, raw)
        values = np.vstack([block.y, block.X.T[chosen]]).clip(-1e140, 1e140)
        sums = values @ np.column_stack([as_weights(keys), as_weights(scramble(keys))])
        by_level = None
        if grouped and block.codes is not None:  # few enough bits that no sum overflows
            by_level = pd.Series((keys >> 40).astype(np.int64)).groupby(block.codes).sum()
        return _Digest(int(keys.sum()), sums, (values**2).sum(axis=1), by_level)

    return design.fold(digest, _Digest.merge, key.columns)
