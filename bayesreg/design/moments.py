"""Builds the triangular factor of [X y] from blocks of rows, and merges those of different rows.

Columns are held less a shift near their mean, which keeps the digits that a large mean would
cost. The shift is undone once, at the end.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.linalg.blas import dnrm2

from bayesreg.arrays import Array, Indices
from bayesreg.design.levels import join
from bayesreg.sufficient import GroupMeans, add_rows, triangle


def block_rows(width: int) -> int:
    """Return how many rows to factor at a time, so that a block stays in the cache."""
    return min(8192, max(1024, 45_000 // width))


def _mean(block: Array, weights: Array | None) -> Array:
    """Return the means of a transposed block; exact for a constant column."""
    deviations = block - block[:, :1]
    if weights is None:
        return np.asarray(block[:, 0] + deviations.mean(axis=1))
    return np.asarray(block[:, 0] + (deviations * (weights / weights.sum())).sum(axis=1))


def _absorb(R: Array, block: Array, weights: Array | None) -> Array:
    if weights is not None:
        block *= np.sqrt(weights)
    return add_rows(R, block.T, overwrite=True)


@dataclass(frozen=True)
class Pooled:
    """The factor of [1 X y] less `shift`. The ones are there even if X has no intercept."""

    R: Array
    shift: Array

    @classmethod
    def of(cls, blocks: Iterator[tuple[Array, Array | None]]) -> Self:
        """Factor transposed blocks of [1 X y], with their weights. The blocks are overwritten."""
        block, weights = next(blocks)
        shift = _mean(block, weights)
        shift[0] = 0.0
        R = np.zeros((len(block), len(block)), order="F")
        while True:
            block -= shift[:, None]
            R = _absorb(R, block, weights)
            if (following := next(blocks, None)) is None:
                return cls(R, shift)
            block, weights = following

    def _less(self, shift: Array | float) -> Array:
        R = self.R.copy(order="F")
        R[0] += R[0, 0] * (self.shift - shift)
        return R

    def merge(self, other: Self) -> Self:
        """Pool with other rows, keeping the shift of the side with more weight."""
        light, heavy = sorted([self, other], key=lambda side: abs(side.R[0, 0]))
        return replace(heavy, R=add_rows(heavy.R, light._less(heavy.shift)))

    def select(self, columns: list[int]) -> Self:
        """Keep the ones, some of the columns that follow them, and y."""
        kept = [0, *(column + 1 for column in columns), -1]
        return type(self)(triangle(self.R[:, kept]), self.shift[kept])

    def factor(self, with_ones: bool) -> Array:
        """Return the factor of the columns as they were given."""
        R = self._less(0.0)
        return R if with_ones else triangle(R[:, 1:])


@dataclass(frozen=True)
class Within:
    """The factor of [X y] less its group means, and those means less `shift`."""

    R: Array
    shift: Array
    levels: pd.Index
    weights: Array  # (G,)
    means: Array  # (k + 1, G)

    @classmethod
    def of(
        cls, blocks: Callable[[], Iterable[tuple[Array, Array | None, Indices]]], labels: pd.Index
    ) -> Self:
        """Go twice through transposed blocks of [X y] with their weights and codes."""
        totals, shift = np.zeros(len(labels)), None
        for block, weights, codes in blocks():
            if shift is None:
                shift, means = _mean(block, weights), np.zeros((len(block), len(labels)))
            block -= shift[:, None]
            _add_by_group(totals, codes, np.ones(len(codes)) if weights is None else weights)
            for sums, column in zip(means, block, strict=True):
                _add_by_group(sums, codes, column if weights is None else column * weights)
        assert shift is not None
        present = totals > 0
        means /= np.where(present, totals, 1.0)
        R = np.zeros((len(shift), len(shift)), order="F")
        for block, weights, codes in blocks():
            block -= shift[:, None]
            block -= means.take(codes, axis=1)
            R = _absorb(R, block, weights)
        if present.all():
            return cls(R, shift, labels, totals, means)
        return cls(R, shift, labels[present], totals[present], means[:, present])

    def merge(self, other: Self) -> Self:
        """Pool with other rows. A group in both adds one row: the gap between its two means."""
        levels, at = join(self.levels, other.levels, "The absorbed factor")
        weights, means = np.zeros(len(levels)), np.zeros((len(self.shift), len(levels)))
        weights[: len(self.levels)], means[:, : len(self.levels)] = self.weights, self.means
        earlier = weights[at]
        weights[at] += other.weights
        share = other.weights / weights[at]
        gaps = other.means + (other.shift - self.shift)[:, None] - means.take(at, axis=1)
        means[:, at] += gaps * share
        shared = earlier > 0
        rows = gaps.compress(shared, axis=1) * np.sqrt(earlier * share)[shared]
        R, step = add_rows(self.R, other.R), block_rows(len(self.shift))
        for start in range(0, rows.shape[1], step):
            R = add_rows(R, rows[:, start : start + step].T)
        return type(self)(R, self.shift, levels, weights, means)

    def select(self, columns: list[int]) -> Self:
        """Keep some of X's columns, and y."""
        kept = [*columns, -1]
        R = triangle(self.R[:, kept])
        return replace(self, R=R, shift=self.shift[kept], means=self.means[kept])

    def groups(self, order: Indices) -> GroupMeans:
        """Return the group means of the columns as they were given."""
        return GroupMeans(self.weights[order], self.means.take(order, axis=1).T + self.shift)

    def constant_columns(self) -> Indices:
        """Return the columns of X whose variation within groups is only rounding error."""
        within = np.hypot.reduce(self.R, axis=0)
        total, roots = self.weights.sum(), np.sqrt(self.weights)
        between = np.array([dnrm2(row * roots) for row in self.means])
        noise = 1e-11 * between + 1e-14 * np.abs(self.shift) * np.sqrt(total)
        return np.flatnonzero((within <= noise)[:-1])


def _add_by_group(sums: Array, codes: Indices, values: Array) -> None:
    if len(sums) <= len(codes):
        sums += np.bincount(codes, values, len(sums))
    else:
        np.add.at(sums, codes, values)
