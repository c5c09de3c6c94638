"""The triangular factor of [X y] less the effects of several factors.

The rows are gone through twice: for their sums by level, which give the effects, and to factor
what the effects leave. No cross products are subtracted, so no digits cancel.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices
from bayesreg._util.tolerances import SINGULAR
from bayesreg.design.formula.levels import join
from bayesreg.design.moments import (
    PRODUCT_CELLS,
    Block,
    Blocks,
    Demeaned,
    Within,
    add_by_group,
    block_rows,
    factor_of,
    first_shift,
    subtract_by_group,
)
from bayesreg.linalg.dummies import Dummies
from bayesreg.linalg.statistic import AbsorbedEffects, Statistic
from bayesreg.linalg.triangular import inverse_if_regular, merge_triangles, triangle

_NEARLY_SPANNED = 1e-5  # a column with less of its length left is projected a second time
_LONG_RUN = 5  # rows


@dataclass(frozen=True)
class Crossed(Demeaned):
    """The factor of [X y] less several factors' effects, and those effects less `shift`."""

    labels: tuple[pd.Index, ...]  # of each factor's levels
    dummies: Dummies
    sums: Array  # (k + 1, G) D′W([X y] − shift)
    effects: Array  # (k + 1, G)

    @classmethod
    def of(
        cls,
        blocks: Blocks,
        cells: Indices,
        labels: Sequence[pd.Index],
        weights: Array | None,
        counts: Indices | None,
    ) -> Self:
        """Factor rows of [X y], whose (F, n) `cells` are positions among each factor's labels."""
        dummies, present = Dummies(cells, list(map(len, labels)), weights, counts), list(labels)
        if not (used := dummies.level_weights > 0).all():
            for f, span in enumerate(dummies.spans):
                cells[f], present[f] = (np.cumsum(used[span]) - 1)[cells[f]], labels[f][used[span]]
            dummies = Dummies(cells, list(map(len, present)), weights, counts)
        shift = first_shift(blocks)
        R, sums, effects = _project(blocks, cells, dummies, shift)
        return cls(R, shift, tuple(present), dummies, sums, effects)

    def merge(self, other: Self) -> Self:
        """Pool with other rows.

        Each side's residuals are orthogonal to its dummies. So the pooled squares are the sum of
        both sides' and of what the pooled effects leave of their fitted values, one row a cell.
        """
        pairs = zip(self.labels, other.labels, strict=True)
        labels, places = zip(*(join(*pair, "The absorbed factor") for pair in pairs), strict=True)
        ours, theirs = self.dummies, other.dummies
        moved = [at[codes] for at, codes in zip(places, theirs.cells, strict=True)]
        cells = np.hstack([ours.cells, moved])
        weights, counts = np.r_[ours.weights, theirs.weights], np.r_[ours.counts, theirs.counts]
        dummies = Dummies.pooled(cells, list(map(len, labels)), weights, counts)

        def fitted(size: int) -> Iterator[Block]:
            yield from self._fitted(self.shift, size)
            yield from other._fitted(self.shift, size)

        R, sums, effects = _project(fitted, cells, dummies, np.zeros_like(self.shift))
        R = merge_triangles(merge_triangles(self.R, other.R), R)
        return type(self)(R, self.shift, labels, dummies, sums, effects)

    def _fitted(self, shift: Array, size: int) -> Iterator[Block]:
        """Yield each cell's fitted values less `shift`, in blocks of this size."""
        dummies, step = self.dummies, block_rows(size, len(shift))
        by_level = np.ascontiguousarray(self.effects.T)
        for start in range(0, len(dummies.weights), step):
            part = slice(start, start + step)
            fitted = dummies.rows(dummies.cells[:, part].T) @ by_level + (self.shift - shift)
            yield Block(np.ascontiguousarray(fitted.T), dummies.weights[part])

    def select(self, columns: list[int]) -> Self:
        """Keep some of X's columns, and y."""
        kept = [*columns, -1]
        R, sums, effects = triangle(self.R[:, kept]), self.sums[kept], self.effects[kept]
        return replace(self, R=R, shift=self.shift[kept], sums=sums, effects=effects)

    def absorbed(self) -> AbsorbedEffects:
        """Return the effects of the columns as they were given."""
        means = (self.sums / self.dummies.level_weights).T + self.shift
        effects = self.effects.T.copy()
        effects[self.dummies.spans[0]] += self.shift
        return AbsorbedEffects(self.dummies, means, effects)

    def _explained(self) -> tuple[Array, Array]:
        return self.effects, self.dummies.level_weights


def _project(
    blocks: Blocks, cells: Indices, dummies: Dummies, shift: Array
) -> tuple[Array, Array, Array]:
    """Return the factor of what the dummies leave of the columns, and their sums and effects."""
    located = partial(_with_levels, blocks, cells)

    def centre(effects: Array | None, block: Block) -> None:
        np.subtract(block.columns, shift[:, None], out=block.columns)
        if effects is not None:
            subtract_by_group(block.columns, [effects[span] for span in dummies.spans], block.codes)

    def sums_less(effects: Array | None) -> Array:
        sums = np.zeros((len(shift), sum(dummies.sizes)))
        for block in located(PRODUCT_CELLS):
            centre(effects, block)
            if block.weights is not None:
                np.multiply(block.columns, block.weights, out=block.columns)
            levels, columns = _sum_runs(block.codes, block.columns)
            for span, codes in zip(dummies.spans, levels, strict=True):
                add_by_group(sums[:, span], codes, columns)
        return sums

    sums = sums_less(None)
    effects = dummies.solve(sums.T)
    R = factor_of(located, partial(centre, effects), cells.shape[1])
    lengths = np.sqrt(dummies.level_weights @ effects**2)
    if inverse_if_regular(R, lengths * _NEARLY_SPANNED / SINGULAR) is None:
        # The test of rank must not take the solver's rounding error for variation.
        effects += dummies.solve(sums_less(effects).T)
        R = factor_of(located, partial(centre, effects), cells.shape[1])
    return R, sums, effects.T


def _sum_runs(cells: Indices, columns: Array) -> tuple[Indices, Array]:
    """Add up adjacent rows in one cell, if most are so, as a worker's years at a firm are."""
    first = np.r_[True, (cells[:, 1:] != cells[:, :-1]).any(axis=0)]
    if _LONG_RUN * np.count_nonzero(first) > len(first):
        return cells, columns
    starts = np.flatnonzero(first)
    return cells.take(starts, axis=1), np.add.reduceat(columns, starts, axis=1)


def _with_levels(blocks: Blocks, cells: Indices, size: int) -> Iterator[Block]:
    """Yield the blocks with their rows' levels of all the factors."""
    stop = 0
    for block in blocks(size):
        start, stop = stop, stop + block.columns.shape[1]
        yield block._replace(codes=cells[:, start:stop])


def statistic_of(
    xy: Array, weights: Array, codes: Indices | None, frequencies: Indices | None = None
) -> Statistic:
    """The statistic of rows of [X y] that are held whole, less any effects of (n, F) levels."""
    each = np.ones(len(xy), np.intp) if frequencies is None else frequencies
    sums = int(each.sum()), (each * weights).sum(), (each * np.log(weights)).sum()
    weights = each * weights
    if codes is None:
        return Statistic(triangle(xy * np.sqrt(weights)[:, None]), *sums)
    codes = codes.reshape(len(xy), -1)
    cells, labels = np.array(codes.T, order="C"), [pd.RangeIndex(top + 1) for top in codes.max(0)]

    def whole(_: int) -> Iterator[Block]:
        yield Block(xy.T.copy(), weights, codes[:, 0])

    if len(cells) > 1:
        crossed = Crossed.of(whole, cells, labels, weights, each)
        return Statistic(crossed.varying_part(), *sums, crossed.absorbed())
    within = Within.of(whole, np.bincount(cells[0], each).astype(np.intp), labels[0])
    return Statistic(within.varying_part(), *sums, within.groups(np.arange(len(within.levels))))
