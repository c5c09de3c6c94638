"""Builds the triangular factor of [X y] from blocks of rows, and merges those of different rows.

Columns are held less a shift near their mean, which keeps the digits that a large mean would
cost. The shift is undone once, at the end.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy.linalg.blas import dnrm2

from bayesreg._util.arrays import Array, Indices
from bayesreg.design.formula.levels import join
from bayesreg.linalg.dummies import Dummies
from bayesreg.linalg.statistic import AbsorbedEffects
from bayesreg.linalg.triangular import (
    add_rows,
    merge_triangles,
    precondition,
    preconditioner,
    triangle,
    triangle_if_well_conditioned,
)

NO_CODES = np.arange(0)
FEW_ROWS = 4096  # below this, reflections take no time worth saving


class Block(NamedTuple):
    """Rows of [X y] in a workspace, which a reader may overwrite and the next block will."""

    columns: Array  # (width, rows), so that each column is contiguous
    weights: Array | None
    codes: Indices = NO_CODES  # each row's absorbed level


Blocks: TypeAlias = Callable[[int], Iterator[Block]]  # yields all rows, so many cells at a time

# LAPACK's reflections are fastest in the nearest cache; products want fewer, longer calls.
_REFLECTION_CELLS = 45_000
_GATHER_ROWS = 4096
PRODUCT_CELLS = 300_000
_UNTHREADED_PRODUCTS = 400_000
_UNDERFLOW = 1e-250
_MEAN_ROUNDING, _SHIFT_ROUNDING = 1e-11, 1e-14  # relative errors that demeaning leaves


def block_rows(cells: int, width: int) -> int:
    """Return the rows in a block of about so many cells."""
    return max(1024, cells // width)


def row_slices(n: int, cells: int, width: int) -> Iterator[slice]:
    """Cut `n` rows into equal blocks of about so many cells."""
    step = math.ceil(n / max(1, round(n / block_rows(cells, width))))
    return (slice(start, min(start + step, n)) for start in range(0, n, step))


def typical(block: Block) -> Array:
    """Return a value near each column's mean; the value itself for a constant column."""
    columns = block.columns
    if block.weights is None:
        sample = columns[:, :: max(1, columns.shape[1] // 128)]
        return np.asarray(sample[:, 0] + (sample - sample[:, :1]).sum(axis=1) / sample.shape[1])
    shares = block.weights / block.weights.sum()
    return np.asarray(columns[:, 0] + np.einsum("ij,j->i", columns - columns[:, :1], shares))


def first_shift(blocks: Blocks) -> Array:
    """Return a value near each column's mean in the first rows."""
    return typical(next(blocks(_REFLECTION_CELLS)))


def factor_of(blocks: Blocks, centre: Callable[[Block], None], n: int) -> Array:
    """Return the triangular factor of `n` weighted rows, which `centre` first moves in place."""

    def prepared(cells: int) -> Iterator[Array]:
        for block in blocks(cells):
            centre(block)
            if block.weights is not None:
                np.multiply(block.columns, np.sqrt(block.weights), out=block.columns)
            yield block.columns

    R = _from_products(prepared(PRODUCT_CELLS)) if n >= FEW_ROWS else None
    if R is None:
        for columns in prepared(_REFLECTION_CELLS):
            R = np.zeros((len(columns),) * 2, order="F") if R is None else R
            R = add_rows(R, columns.T, overwrite=True)
    assert R is not None
    return R


def _from_products(blocks: Iterator[Array]) -> Array | None:
    """Take the quick way to the factor, five times faster, or return None where it is not safe."""
    total, U = np.zeros((1, 1)), None
    for count, columns in enumerate(blocks):
        width, rows = columns.shape
        fair_sample = count == 0 and rows > 20 * width
        if fair_sample:
            U = preconditioner(_products(columns[:, :: max(1, rows // (256 + 8 * width))].copy()))
        if U is not None:
            precondition(columns, U)
        products = _products(columns)
        if (tiny := products.diagonal() < _UNDERFLOW).any() and columns[tiny].any():
            return None  # its squares underflow
        if fair_sample and triangle_if_well_conditioned(products) is None:
            return None  # spare the other rows the attempt
        total = total + products
    R = triangle_if_well_conditioned(total)
    return R if R is None or U is None else np.asfortranarray(R @ U)


def _products(columns: Array) -> Array:
    """Return the cross products of (width, rows) columns."""
    width, rows = columns.shape
    # Narrow products are cut too short for BLAS to start threads, which would slow them.
    step = _UNTHREADED_PRODUCTS // width**2 if width < 64 else rows + 1
    whole = rows - rows % step
    products: Array = columns[:, whole:] @ columns[:, whole:].T
    if whole:
        runs = columns[:, :whole].reshape(width, -1, step).swapaxes(0, 1)
        # BLAS works in fours, and is quicker on the columns left over if it gets them one by one.
        fours = width - width % 4
        products[:fours, :fours] += (runs[:, :fours] @ runs[:, :fours].mT).sum(axis=0)
        for j in range(fours, width):
            products[j, : j + 1] += (runs[:, : j + 1] @ runs[:, j, :, None]).sum(axis=0)[:, 0]
            products[:j, j] = products[j, :j]
    return products


@dataclass(frozen=True)
class Pooled:
    """The factor of [1 X y] less `shift`. The ones are there even if X has no intercept."""

    R: Array
    shift: Array

    @classmethod
    def of(cls, blocks: Blocks, n: int) -> Self:
        """Factor `n` rows of [1 X y]."""
        shifts: list[Array] = []

        def centre(block: Block) -> None:
            if not shifts:
                shifts.append(typical(block))
                shifts[0][0] = 0.0
            np.subtract(block.columns, shifts[0][:, None], out=block.columns)

        return cls(factor_of(blocks, centre, n), shifts[0])

    def less(self, shift: Array | float) -> Array:
        """Return the factor of the columns less another shift."""
        R = self.R.copy(order="F")
        R[0] += R[0, 0] * (self.shift - shift)
        return R

    def merge(self, other: Self) -> Self:
        """Pool with other rows, keeping the shift of the side with more weight."""
        light, heavy = sorted([self, other], key=lambda side: abs(side.R[0, 0]))
        return replace(heavy, R=merge_triangles(heavy.R, light.less(heavy.shift)))

    def select(self, columns: list[int]) -> Self:
        """Keep the ones, some of the columns that follow them, and y."""
        kept = [0, *(column + 1 for column in columns), -1]
        return type(self)(triangle(self.R[:, kept]), self.shift[kept])

    def factor(self, with_ones: bool) -> Array:
        """Return the factor of the columns as they were given."""
        R = self.less(0.0)
        return R if with_ones else triangle(R[:, 1:])


@dataclass(frozen=True)
class Demeaned(ABC):
    """The factor of [X y] less absorbed effects, which are held less `shift`."""

    R: Array
    shift: Array

    @abstractmethod
    def _explained(self) -> tuple[Array, Array]:
        """Return the (k + 1, G) effects, and the weights of their levels."""

    def varying_part(self) -> Array:
        """R, in which a column that the effects absorb is exactly zero."""
        constant = np.isin(np.arange(len(self.R)), self.constant_columns)
        return triangle(self.R * ~constant) if constant.any() else self.R

    @cached_property
    def constant_columns(self) -> Indices:
        """The columns of X of which the effects leave only rounding error."""
        (effects, weights), within = self._explained(), np.hypot.reduce(self.R, axis=0)
        total, roots = weights.sum(), np.sqrt(weights)
        between = np.array([dnrm2(row * roots) for row in effects])
        noise = _MEAN_ROUNDING * between + _SHIFT_ROUNDING * np.abs(self.shift) * np.sqrt(total)
        return np.flatnonzero((within <= noise)[:-1])


@dataclass(frozen=True)
class Within(Demeaned):
    """The factor of [X y] less its means in the levels of one factor."""

    levels: pd.Index
    counts: Indices  # (G,) rows in each level
    weights: Array  # (G,)
    means: Array  # (k + 1, G)

    @classmethod
    def of(cls, blocks: Blocks, counts: Indices, labels: pd.Index) -> Self:
        """Factor rows of [X y], going through them once for the means and again for R."""
        shift = first_shift(blocks)
        totals, means = np.zeros(len(labels)), np.zeros((len(shift), len(labels)))
        for columns, weights, codes in blocks(PRODUCT_CELLS):
            columns -= shift[:, None]
            if weights is not None:
                columns *= weights
                add_by_group(totals[None], codes, weights[None])
            add_by_group(means, codes, columns)
        present, totals = counts > 0, totals if totals.any() else counts.astype(float)
        means /= np.where(present, totals, 1.0)

        by_group = np.ascontiguousarray(means.T)  # one miss of the cache a row, not one a cell

        def centre(block: Block) -> None:
            np.subtract(block.columns, shift[:, None], out=block.columns)
            subtract_by_group(block.columns, [by_group], block.codes[None])

        R = factor_of(blocks, centre, int(counts.sum()))
        if present.all():
            return cls(R, shift, labels, counts, totals, means)
        return cls(R, shift, labels[present], counts[present], totals[present], means[:, present])

    def merge(self, other: Self) -> Self:
        """Pool with other rows. A group in both adds one row: the difference of its two means."""
        levels, at = join(self.levels, other.levels, "The absorbed factor")
        weights, means = np.zeros(len(levels)), np.zeros((len(self.shift), len(levels)))
        weights[: len(self.levels)], means[:, : len(self.levels)] = self.weights, self.means
        counts = np.pad(self.counts, (0, len(levels) - len(self.levels)))
        counts[at] += other.counts
        earlier = weights[at]
        weights[at] += other.weights
        share = other.weights / weights[at]
        differences = other.means + (other.shift - self.shift)[:, None] - means.take(at, axis=1)
        means[:, at] += differences * share
        shared = earlier > 0
        rows = differences.compress(shared, axis=1) * np.sqrt(earlier * share)[shared]
        R = merge_triangles(self.R, other.R)
        if shared.any():
            R = merge_triangles(R, factor_of(partial(_cut, rows), lambda _: None, rows.shape[1]))
        return type(self)(R, self.shift, levels, counts, weights, means)

    def select(self, columns: list[int]) -> Self:
        """Keep some of X's columns, and y."""
        kept = [*columns, -1]
        R = triangle(self.R[:, kept])
        return replace(self, R=R, shift=self.shift[kept], means=self.means[kept])

    def groups(self, order: Indices) -> AbsorbedEffects:
        """Return the group means of the columns as they were given."""
        means = self.means.take(order, axis=1).T + self.shift
        cells = np.arange(len(order))[None]
        dummies = Dummies(cells, [len(order)], self.weights[order], self.counts[order])
        return AbsorbedEffects(dummies, means, means)

    def _explained(self) -> tuple[Array, Array]:
        return self.means, self.weights


def _cut(columns: Array, cells: int) -> Iterator[Block]:
    width, n = columns.shape
    return (Block(columns[:, rows].copy(), None) for rows in row_slices(n, cells, width))


def add_by_group(sums: Array, codes: Indices, columns: Array) -> None:
    """Add each of the (width, rows) columns to its (width, G) sums by level."""
    for own, column in zip(sums, columns, strict=True):
        if len(own) <= len(codes):
            own += np.bincount(codes, column, len(own))
        else:
            np.add.at(own, codes, column)


def subtract_by_group(columns: Array, effects: list[Array], codes: Indices) -> None:
    """Subtract each factor's (G, width) effects from (width, rows) columns in (F, rows) levels."""
    for start in range(0, columns.shape[1], _GATHER_ROWS):
        rows = slice(start, start + _GATHER_ROWS)
        offsets = effects[0].take(codes[0, rows], axis=0, mode="clip")
        for own, levels in zip(effects[1:], codes[1:], strict=True):
            offsets += own.take(levels[rows], axis=0, mode="clip")
        columns[:, rows] -= offsets.T
