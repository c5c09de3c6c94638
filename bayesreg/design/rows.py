"""Gives the rows back, for what the triangular factor cannot answer: residuals and the like."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from bayesreg.arrays import Array, Indices
from bayesreg.design.checksum import NO_ROWS, Checksum, table_checksum
from bayesreg.design.layout import Layout
from bayesreg.design.levels import locate
from bayesreg.design.passes import Part
from bayesreg.design.recipe import Piece, Pieces, Recipe
from bayesreg.design.sources import merge_all
from bayesreg.design.table import GROUP, Table
from bayesreg.exceptions import DataError
from bayesreg.progress import Progress

T = TypeVar("T")

_BLOCK_CELLS = 2**18


@dataclass(frozen=True)
class Rows:
    """Rows of a design, neither weighted nor demeaned."""

    X: Array  # (n, k)
    y: Any  # (n,), or None for new rows
    weights: Array | None
    index: pd.Index
    positions: Indices  # row numbers in the input, after `subset`
    codes: Indices | None = None  # levels of the absorbed or cluster factor
    Z: Array | None = None  # columns of the variance formula
    groups: list[Any] | None = None  # the label arrays that `reduce` was asked for


def stack(blocks: Sequence[Rows]) -> Rows:
    """Join blocks of rows."""
    if len(blocks) == 1:
        return blocks[0]

    def joined(name: str) -> Any:
        arrays = [getattr(block, name) for block in blocks]
        return None if arrays[0] is None else np.concatenate(arrays)

    index = blocks[0].index.append([block.index for block in blocks[1:]])
    arrays = {name: joined(name) for name in ("X", "y", "weights", "positions", "codes", "Z")}
    return Rows(index=index, **arrays)


def matrix(layout: Layout, values: Mapping[str, Any], rows: slice, n: int) -> Array:
    """Return `n` rows of a layout's columns."""
    transposed = np.empty((len(layout.names), n))
    layout.fill(values, rows, transposed)
    return transposed.T


@dataclass(frozen=True)
class Reader:
    """Turns tables into blocks of rows."""

    recipe: Recipe
    layout: Layout
    variance: Layout | None
    levels: pd.Index | None

    @property
    def factors(self) -> tuple[str, ...]:
        """The factors of X and Z."""
        return (*self.layout.factors, *(self.variance.factors if self.variance else ()))

    def blocks(self, table: Table, offset: int) -> Iterator[tuple[Rows, Table]]:
        """Yield the kept rows in blocks, each with its raw columns."""
        known = None
        if self.levels is not None and len(table):
            known = locate(self.levels, table.coded(GROUP)[1])
        with np.errstate(all="ignore"):
            pieces = iter(Pieces(self.recipe, table))
        while True:
            with np.errstate(all="ignore"):
                piece = next(pieces, None)
            if piece is None:
                return
            if piece.n:
                yield from self._cut(piece, known, offset)

    def _cut(
        self, piece: Piece, known: Indices | None, offset: int
    ) -> Iterator[tuple[Rows, Table]]:
        values, y = piece.encode(self.recipe.codings, self.factors), piece.response()
        kept = piece.kept(np.arange(len(piece.table)))
        step = max(512, _BLOCK_CELLS // max(1, len(self.layout.names)))
        for start in range(0, piece.n, step):
            rows = slice(start, start + step)
            n, raw = len(kept[rows]), piece.table.take(rows if piece.keep is None else kept[rows])
            codes = None if known is None else known[raw.coded(GROUP)[0]]
            if codes is not None and codes.min() < 0:
                raise DataError(
                    f"The source yielded new levels of {self.recipe.group} on a later pass."
                )
            block = Rows(
                matrix(self.layout, values, rows, n),
                y[rows].copy(),
                None if piece.weights is None else piece.weights[rows].copy(),
                raw.index,
                offset + piece.table.start + kept[rows],
                codes,
                None if self.variance is None else matrix(self.variance, values, rows, n),
            )
            yield block, raw

    def fold(
        self,
        parts: Sequence[Part],
        function: Callable[[Rows, Table], T],
        merge: Callable[[T, T], T],
        keys: Sequence[str] = (),
        progress: Progress = "auto",
    ) -> T:
        """Merge `function` over all blocks, whose tables also have the columns `keys`."""
        results, offset = [], 0
        for part in parts:
            job = _Reread(self, function, merge, offset, None if part.source.streamed else part)
            wanted = tuple(dict.fromkeys([*self.recipe.keys, *keys]))
            outcome = part.source.fold(wanted, job.visit, job.combine, progress, part.sizes)
            result, checksum = outcome or (None, NO_ROWS)
            part.verify(checksum)
            results.append(result)
            offset += sum(part.sizes)
        merged = merge_all(results, merge)
        if merged is None:
            raise DataError("The formula no longer keeps any row of the data. Fit again.")
        return merged


@dataclass(frozen=True)
class _Reread(Generic[T]):
    """One more pass, which fingerprints the rows as it goes. With Dask it runs on the workers."""

    reader: Reader
    function: Callable[[Rows, Table], T]
    merge: Callable[[T, T], T]
    offset: int
    whole: Part | None  # data in memory, which can be checked before they are used

    def visit(self, table: Table) -> tuple[T | None, Checksum]:
        checksum = table_checksum(table, self.reader.recipe.keys)
        if self.whole is not None:
            self.whole.verify(checksum)

        def results() -> Iterator[T]:
            for block, raw in self.reader.blocks(table, self.offset):
                yield self.function(block, raw)
                if table.advance:
                    table.advance(len(raw))

        return merge_all(results(), self.merge), checksum

    def combine(
        self, left: tuple[T | None, Checksum], right: tuple[T | None, Checksum]
    ) -> tuple[T | None, Checksum]:
        return merge_all([left[0], right[0]], self.merge), left[1].merge(right[1])
