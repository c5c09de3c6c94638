"""The triangular factor of a design with many dummies, from group means and not dense columns.

A cell is a combination of the levels of some factors. As in the analysis of variance, the cross
products of the columns are those within cells plus those between them:

    A'WA = Σᵢ wᵢ (aᵢ − ā_c)(aᵢ − ā_c)' + Σ_c w_c ā_c ā_c'.

The factors' own columns are constant in a cell, so they need one row a cell, whatever their
contrasts. The two parts are added and nothing is subtracted, so no digits cancel.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from bayesreg._util.arrays import Array, Indices
from bayesreg.design.data.values import Values
from bayesreg.design.formula.layout import Layout
from bayesreg.design.formula.levels import Coding, Levels
from bayesreg.design.moments import FEW_ROWS, Block, Blocks, Pooled, factor_of, row_slices, typical
from bayesreg.linalg.triangular import add_rows, merge_triangles, triangle_if_sparse

_STRETCH = 2**14
_WIDE = 200  # with fewer columns, the zeros among the dummies are not worth skipping


@dataclass(frozen=True)
class Cells:
    """The cells of some factors, which part a layout into constant and varying columns."""

    layout: Layout
    sizes: dict[str, int]  # each factor's number of levels

    @classmethod
    def quickest(cls, layout: Layout, codings: Mapping[str, Coding], n: int) -> Self | None:
        """Choose one term's factors or all of them, or None if dense columns are as quick."""
        if n < FEW_ROWS:
            return None
        sizes = {name: len(c.labels) for name, c in codings.items() if isinstance(c, Levels)}
        terms = [term for term in layout.columns if term and sizes.keys() >= set(term)]
        choices = [*terms, [name for term in terms for name in term]] if terms else []
        options = [cls(layout, {name: sizes[name] for name in names}) for names in choices]
        dense = n * _row_cost(len(layout.names) + 1)
        repaying = [cells for cells in options if cells.count < n and cells._cost(n) < dense]
        return min(repaying, key=lambda cells: cells._cost(n), default=None)

    def _cost(self, n: int) -> float:
        """Rough nanoseconds to sort, demean and factor `n` rows, and then to factor the cells."""
        varying = len(self.varying.names) + 1
        return n * (10 + 2 * varying + _row_cost(varying)) + 3 * self.count * _row_cost(self.width)

    @property
    def count(self) -> int:
        """The number of cells, some of which may be empty."""
        return math.prod(self.sizes.values())

    @property
    def width(self) -> int:
        """The number of columns of [1 X y]."""
        return len(self.layout.names) + (1 if self.layout.has_intercept else 2)

    def positions(self, part: Layout) -> list[int]:
        """Return where the columns of some terms are in [1 X y]."""
        lead = int(not self.layout.has_intercept)
        return [lead + column for term in part.columns for column in self.layout.columns[term]]

    @cached_property
    def constant(self) -> Layout:
        """The terms that are constant in each cell."""
        return self.layout.only({t for t in self.layout.columns if self.sizes.keys() >= set(t)})

    @cached_property
    def varying(self) -> Layout:
        """The other terms."""
        return self.layout.only(self.layout.columns.keys() - self.constant.columns.keys())

    def codes(self, values: Mapping[str, Values]) -> Indices:
        """Return each row's cell, in the shortest integers, which sort fastest."""
        codes = 0
        for name, size in self.sizes.items():
            codes = codes * size + values[name]
        return np.asarray(codes, np.min_scalar_type(self.count))

    def order(self, codes: Indices) -> Indices:
        """Return the rows sorted by cell within stretches short enough to stay in the cache."""
        step = max(_STRETCH, 2 * self.count**2)  # many cells are dear to repeat
        starts = range(0, len(codes), step)
        return np.concatenate([i + codes[i : i + step].argsort(kind="stable") for i in starts])

    def levels(self, codes: Indices) -> dict[str, Indices]:
        """Return the level of each factor in these cells."""
        positions = np.unravel_index(codes, tuple(self.sizes.values()))
        return dict(zip(self.sizes, positions, strict=True))


def _row_cost(width: int) -> float:
    """Rough nanoseconds to fill a row and add it to the cross products."""
    return width + width**2 / 30


@dataclass(frozen=True)
class ByCell:
    """The factor of the varying columns and y within cells, and their means less `shift`."""

    cells: Cells
    R: Array
    shift: Array
    means: Block  # a row for each cell, or more if its rows came in several runs

    @classmethod
    def of(cls, cells: Cells, blocks: Blocks, n: int) -> Self:
        """Factor `n` rows of the varying columns and y, which come in runs of one cell."""
        shifts: list[Array] = []

        def shifted(size: int) -> Iterator[Block]:
            for block in blocks(size):
                if not shifts:
                    shifts.append(typical(block))
                np.subtract(block.columns, shifts[0][:, None], out=block.columns)
                yield block

        R, means = _within_and_between(shifted, n)
        return cls(cells, R, shifts[0], means)

    def merge(self, other: Self) -> Self:
        """Pool with other rows. Both sides' means are weighted rows, and are parted as rows are."""
        light, heavy = sorted([self, other], key=lambda side: np.asarray(side.means.weights).sum())
        moved = light.means.columns + (light.shift - heavy.shift)[:, None]
        both = _joined([heavy.means, light.means._replace(columns=moved)])
        order = np.argsort(both.codes, kind="stable")
        R, means = _within_and_between(partial(_in_order, both, order), len(order))
        R = merge_triangles(merge_triangles(self.R, other.R), R)
        return type(self)(self.cells, R, heavy.shift, means)

    def pooled(self) -> Pooled:
        """Return the factor of [1 X y]: the rows between cells, over the factor within them."""
        between, varying = self._between(), [*self.cells.positions(self.cells.varying), -1]
        within, shift = np.zeros((len(varying), self.cells.width)), between.shift.copy()
        within[:, varying], shift[varying] = self.R, 0.0
        R = add_rows(between.less(shift), within, overwrite=True)
        shift[varying] = self.shift  # and not the sum of two shifts, which would be rounded
        return Pooled(R, shift)

    def _between(self) -> Pooled:
        """Return the factor of the cells' weighted means."""
        n, width = len(self.means.codes), self.cells.width
        if width >= _WIDE and n <= 2 * width:
            columns = self._rows(self.means).columns
            columns *= np.sqrt(np.asarray(self.means.weights))
            if (R := triangle_if_sparse(columns.T)) is not None:
                return Pooled(R, np.zeros(width))
        blocks = partial(_in_order, self.means, np.arange(n), width=width)
        return Pooled.of(lambda size: map(self._rows, blocks(size)), n)

    def _rows(self, means: Block) -> Block:
        """Return the rows of [1 X y] for some cells' means."""
        cells, levels = self.cells, self.cells.levels(means.codes)
        columns = np.empty((cells.width, len(means.codes)))
        columns[0], X = 1.0, columns[-len(cells.layout.names) - 1 : -1]
        for product, span in zip(cells.layout.products, cells.layout.spans, strict=True):
            if product.names and product.term in cells.constant.columns:
                product.fill(levels, slice(None), X[span])
        columns[[*cells.positions(cells.varying), -1]] = means.columns
        return Block(columns, means.weights)


def _within_and_between(blocks: Blocks, n: int) -> tuple[Array, Block]:
    """Return the factor of sorted rows less their cells' means, and those means."""
    means: list[Block] = []

    def afresh(size: int) -> Iterator[Block]:
        means.clear()  # the rows may be gone through again, in other blocks
        return blocks(size)

    R = factor_of(afresh, lambda block: means.append(_demean(block)), n)
    return R, _joined(means)


def _demean(block: Block) -> Block:
    """Subtract the mean of each run of rows in one cell, and return the means.

    NumPy adds a run pairwise. A running sum would leave enough rounding error in a column that is
    constant in each cell to hide a dummy trap.
    """
    columns, weights, codes = block
    starts = np.append(0, np.flatnonzero(codes[1:] != codes[:-1]) + 1)
    counts = np.diff(starts, append=len(codes))
    totals = counts.astype(float) if weights is None else np.add.reduceat(weights, starts)
    means = np.add.reduceat(columns if weights is None else columns * weights, starts, 1) / totals
    for column, own in zip(columns, means, strict=True):
        column -= own.repeat(counts)
    return Block(means, totals, codes[starts])


def _joined(blocks: list[Block]) -> Block:
    return Block(*(np.concatenate(parts, axis=-1) for parts in zip(*blocks, strict=True)))


def _in_order(block: Block, order: Indices, size: int, width: int = 0) -> Iterator[Block]:
    """Yield copies of a block's weighted rows, cut as if they had at least this `width`."""
    for rows in row_slices(len(order), size, max(width, len(block.columns))):
        yield Block(*(np.take(np.asarray(part), order[rows], axis=-1) for part in block))
