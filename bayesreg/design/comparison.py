"""Tells whether two designs have the same observations and columns, as a Bayes factor requires.

Each row gets a key, and a column's digest is Σ value·weight(key). That does not depend on the
order of the rows, needs no row in memory, and tolerates rounding in the last digits.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.design.data import checksum
from bayesreg.design.data.checksum import Hashes, label_hashes, number_hashes, scramble
from bayesreg.design.data.sources import Memory
from bayesreg.design.data.table import Table
from bayesreg.design.data.values import Values, as_float, is_numeric
from bayesreg.design.design import Design
from bayesreg.design.rows import Rows
from bayesreg.exceptions import DataError, listing

_MAX_SHARED = 200  # columns compared when labels cannot identify the rows
_MOSTLY = 0.75  # a column that agrees in a smaller share of its rows may have been replaced
_LARGEST = 1e130  # keeps the sums of squares finite
_MISSING = number_hashes(np.array([np.nan]))


@dataclass(frozen=True)
class _Key:
    """One way to identify a row: by its position, label or columns, and by its response."""

    hashes: Callable[[Rows, Table], Hashes]
    columns: tuple[str, ...] = ()  # the raw columns that it reads
    variable: str | None = None  # the column to take for the response, if not that itself

    def on(self, variable: str | None) -> Self:
        if variable is None:
            return self
        return replace(self, columns=(*self.columns, variable), variable=variable)

    def response(self, block: Rows, raw: Table) -> Array:
        return block.y if self.variable is None else as_float(raw.columns[self.variable])

    def with_response(self, block: Rows, raw: Table) -> Hashes:
        return scramble(self.hashes(block, raw) + number_hashes(self.response(block, raw)))


@dataclass(frozen=True)
class _Digest:
    """Sums that recognise some columns, whatever the order of the rows."""

    keys: int  # the sum of the rows' keys
    sums: Array  # (columns, 2), with y first
    squares: Array
    groups: Values  # a Series of the sum of the keys in each absorbed level, or None

    def merge(self, other: Self) -> Self:
        groups: Values = None
        if self.groups is not None and other.groups is not None:
            groups = pd.concat([self.groups, other.groups]).groupby(level=0, sort=False).sum()
        keys = (self.keys + other.keys) % 2**64
        return type(self)(keys, self.sums + other.sums, self.squares + other.squares, groups)

    def near(self, column: int, other: Self) -> Mask:
        """Flag the other's columns that hold the same values as one of these."""
        distances = np.abs(other.sums - self.sums[column]).max(axis=1)
        return np.asarray(distances <= checksum.TOLERANCE * np.sqrt(self.squares[column]))


def observation_mismatch(a: Design, b: Design, variable: str | None = None) -> str | None:
    """Say why two designs are not of the same observations and response, or return None.

    Given a `variable` that both responses are made from, it is that which must agree.

    Examples
    --------
    >>> from bayesreg import FlatModel
    >>> data = {"y": [1.0, 3.0, 2.0], "x": [1.0, None, 3.0]}
    >>> a, b = (FlatModel.from_formula(f, data).design for f in ("y ~ 1", "y ~ x"))
    >>> observation_mismatch(a, b)
    'they use different rows (3 and 2, after dropping 0 and 1 with missing values of x)'
    """
    if a.totals.n != b.totals.n:
        return f"they use different rows ({a.totals.n:,} and {b.totals.n:,}{_dropped(a, b)})"
    if next(_matching_keys(a, b, variable), None) is not None:
        return None
    if a.response != b.response and variable is None:
        return f"their responses differ ({a.response} and {b.response})"
    if a.totals.fingerprint.matches(b.totals.fingerprint) and (columns := _disagreeing(a, b)):
        return (
            f"they use different rows ({a.response} agrees, but {listing(columns)} does not; if "
            "you only edited a column, keep the original and give the edited one a new name)"
        )
    return (
        f"they use different rows, or different values of {variable or a.response} "
        f"({a.totals.n:,} rows each{_dropped(a, b)})"
    )


def _dropped(a: Design, b: Design) -> str:
    if not (a.n_dropped or b.n_dropped):
        return ""
    left, right = +a.totals.missing_counts, +b.totals.missing_counts  # + leaves out counts of zero
    causes = [name for name, _ in ((left - right) + (right - left) or left).most_common()]
    named = f" of {listing(causes)}" if causes else ""
    return f", after dropping {a.n_dropped:,} and {b.n_dropped:,} with missing values{named}"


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
    if a.parts is b.parts and [a.names[j] for j in columns_a] == [b.names[j] for j in columns_b]:
        return True
    if only_ones and a.absorbed is None:
        return True
    # Positions and renumbered labels may pair the rows of a shuffling stream on one pass only.
    for key in _matching_keys(a, b):
        left, right = _digest(a, key, columns_a, True), _digest(b, key, columns_b, True)
        if left.keys == right.keys:
            return _same_columns(left, right)
    return False


def _same_columns(left: _Digest, right: _Digest) -> bool:
    if left.groups is not None and not np.array_equal(np.sort(left.groups), np.sort(right.groups)):
        return False
    free = np.arange(len(right.sums)) > 0
    for column in range(1, len(left.sums)):
        candidates = np.flatnonzero(free & left.near(column, right))
        if not len(candidates):
            return False
        free[candidates[0]] = False
    return True


def pair_rows(
    a: Design, b: Design, variable: str | None = None
) -> tuple[Indices, Indices, Indices]:
    """Pair the rows of two designs of the same observations.

    Each pair is a position among a's rows, one among b's, and the number of observations that the
    two share, which is 1 without frequency weights.
    """
    key = next(_matching_keys(a, b, variable))

    def keyed(block: Rows, raw: Table) -> list[tuple[Hashes, Indices]]:
        return [(key.with_response(block, raw), block.counts)]

    def by_key(design: Design) -> tuple[Indices, Indices]:
        blocks = design.fold(keyed, list.__add__, key.columns, expand=False)
        keys, counts = map(np.concatenate, zip(*blocks, strict=True))
        order = np.argsort(keys, kind="stable")
        return order, np.cumsum(counts[order])

    (left, left_ends), (right, right_ends) = by_key(a), by_key(b)
    ends = np.union1d(left_ends, right_ends)
    shared = np.diff(ends, prepend=0)
    return left[left_ends.searchsorted(ends)], right[right_ends.searchsorted(ends)], shared


def _matching_keys(a: Design, b: Design, variable: str | None = None) -> Iterator[_Key]:
    """Yield ways to pair the rows of two designs under which their responses agree."""
    aligned = a.totals.fingerprint.matches(b.totals.fingerprint)
    misleading = aligned and bool(_disagreeing(a, b))
    if aligned and not misleading and _positions_suffice(a, b):
        yield _Key(lambda block, _: block.positions.astype(np.uint64))
    for key in (key.on(variable) for key in _keys(a, b, labels=not misleading)):
        left, right = _digest(a, key), _digest(b, key)
        if left.keys == right.keys and left.near(0, right)[0]:
            yield key


def _frames(a: Design, b: Design) -> list[Memory]:
    """The two sources, if each design has just one and it is in memory."""
    sources = [part.source for part in (*a.parts, *b.parts)]
    frames = [source for source in sources if isinstance(source, Memory)]
    return frames if len(frames) == len(sources) == 2 else []


def _positions_suffice(a: Design, b: Design) -> bool:
    """Tell whether equal positions mean equal rows, or cannot be told apart without a pass."""
    labels = [frame.table(()).take(slice(0, None)).index for frame in _frames(a, b)]
    return not labels or labels[0].equals(labels[1])


def _disagreeing(a: Design, b: Design) -> list[str]:
    """Name the columns which show that two renumbered frames, alike in y, hold different rows.

    Where y has ties, `dropna().reset_index()` can leave the same y from different rows. Other
    columns then agree in some rows and not in the rest. A rescaled column agrees in hardly any
    row and a capped one loses distinct values, so neither is taken for that.
    """
    frames = _frames(a, b)
    if not frames or frames[0].head.index.is_(frames[1].head.index):
        return []
    if not all(frame.head.index.equals(pd.RangeIndex(len(frame.head.index))) for frame in frames):
        return []
    same, differing = [], {}
    for name in _shared_columns(a, b):
        tables = [frame.table([name]).take(slice(0, None)) for frame in frames]
        values = [table.columns[name] for table in tables]
        if all(map(is_numeric, values)) and np.array_equal(*values):
            same.append(name)
            continue
        left, right = (_hash_columns([name], table) for table in tables)
        present = (left != scramble(_MISSING)) & (right != scramble(_MISSING))
        agree = left == right
        if agree[present].all():
            same.append(name)
        elif _distinct(left[present & agree]) > 1 and (
            _distinct(left[present]) == _distinct(right[present])
        ):
            differing[name] = agree
    if not differing:
        return []
    response = a.recipe.all_factors[0].variables
    table = frames[0].table([*same, *differing, *response]).take(slice(0, None))
    y, by_same, by_differing = (_hash_columns(c, table) for c in (response, same, list(differing)))
    replaced = _distinct(y) == len(y) and max(m.mean() for m in differing.values()) < _MOSTLY
    # Believe whichever set of columns tells more of the rows apart.
    return [] if replaced or _distinct(by_same) >= _distinct(by_differing) else list(differing)


def _distinct(hashes: Hashes) -> int:
    return len(pd.unique(hashes))


def _shared_columns(a: Design, b: Design) -> tuple[str, ...]:
    """The columns, other than the response, that all the sources have."""
    shared = set.intersection(*(set(part.source.head.columns) for part in (*a.parts, *b.parts)))
    for design in (a, b):
        shared -= set(design.recipe.all_factors[0].variables)
        if design.arrays is not None and not design.arrays.labelled:
            shared.clear()
    return tuple(sorted(shared)[:_MAX_SHARED])


def _keys(a: Design, b: Design, labels: bool) -> Iterator[_Key]:
    heads = [part.source.head for part in (*a.parts, *b.parts)]
    if labels and all(head.index.is_unique for head in heads):  # a firm's name is not a row's
        yield _Key(_by_label)
    columns = _shared_columns(a, b)
    # With nothing but the response to go by, dropped rows could hide behind ties.
    if columns or not (a.n_dropped or b.n_dropped):
        yield _Key(lambda _, raw: _hash_columns(columns, raw), columns)


def _by_label(block: Rows, _: Table) -> Hashes:
    if isinstance(block.index, pd.MultiIndex):
        return np.asarray(pd.util.hash_pandas_object(block.index, index=False))
    return label_hashes(block.index)


def _hash_columns(columns: Sequence[str], raw: Table) -> Hashes:
    hashes = np.zeros(len(raw), dtype=np.uint64)
    for name in columns:
        values = raw.columns[name]
        if is_numeric(values) and values.ndim == 1:
            hashes = scramble(hashes + number_hashes(as_float(values)))
            continue
        try:
            codes, labels = raw.coded(name)
        except DataError:  # lists and matrices say nothing that other columns do not
            continue
        hashes = scramble(hashes + np.append(label_hashes(labels), _MISSING)[codes])
    return hashes


def _digest(
    design: Design, key: _Key, columns: Sequence[int] = (), groups: bool = False
) -> _Digest:
    grouped, chosen = groups and design.absorbed is not None, list(columns)

    def digest(block: Rows, raw: Table) -> _Digest:
        keys = key.with_response(block, raw)
        values = np.vstack([key.response(block, raw), block.X.T[chosen]]).clip(-_LARGEST, _LARGEST)
        counts = block.counts
        sums = (values * counts) @ checksum.as_weights(np.column_stack([keys, scramble(keys)]))
        by_level = None
        if grouped and block.absorbed is not None:  # few enough bits that no sum overflows
            F, short = block.absorbed.shape[1], (keys >> 40).astype(np.int64) * counts
            levels = block.absorbed * F + np.arange(F)
            by_level = pd.Series(short.repeat(F)).groupby(levels.ravel()).sum()
        total = int((keys * counts.astype(np.uint64)).sum())
        return _Digest(total, sums, ((values * counts) ** 2).sum(axis=1), by_level)

    return design.fold(digest, _Digest.merge, key.columns, ordered=False, expand=False)
