"""The rows of a regression, reduced to as few as have the same cross products in every cluster.

A cell is the rows that share their clusters and absorbed levels. Each cell keeps one row for its
mean. The deviations from those means have no part in the absorbed effects, so a triangular factor
stands for all of them in a cluster. Memory then grows with the cells, however many rows there are.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from bayesreg._util.arrays import Array, Indices
from bayesreg._util.tolerances import BLOCK, SMALL_BLOCK
from bayesreg.design import Design, Rows
from bayesreg.likelihoods.linear import given_effects, row_weights
from bayesreg.linalg.statistic import AbsorbedEffects
from bayesreg.linalg.triangular import triangles


class Cells(NamedTuple):
    """Rows that have been multiplied by the roots of their weights."""

    values: Array  # (n, k + 1) the orthonormal columns Q, and the residual
    roots: Array  # (n,) each row's entry in the dummies of its levels; 0 for a deviation
    clusters: Indices  # (n, ways)
    levels: Indices  # (n, absorbed factors)

    def take(self, which: Indices) -> "Cells":
        return Cells._make(part.take(which, axis=0) for part in self)


def read_cells(design: Design, b: Array, basis: Array) -> Cells:
    """One pass over the rows of the fit b, whose columns are made orthonormal by `basis`."""
    block = partial(_block, b, basis, design.statistic.absorbed)
    return gather_cells(design, block, len(basis.T) + 1)


def gather_cells(design: Design, block: Callable[[Rows], list[Cells]], width: int) -> Cells:
    """One pass that reduces the cells, of `width` values, which each block of rows gives."""
    clusters = max((len(labels) for _, labels in design.clusters), default=0)
    merge = partial(_merge, max(BLOCK // width, 2 * clusters * width))
    return _stacked(design.fold_rows(block, merge, ordered=False, expand=False))


def _block(b: Array, basis: Array, absorbed: AbsorbedEffects | None, rows: Rows) -> list[Cells]:
    mean, n = given_effects(rows, absorbed), len(rows.y)
    values = mean.A @ np.column_stack([basis, -b])
    values[:, -1] += rows.y - mean.shift
    roots = np.ones(n)
    if rows.weights is not None or rows.frequencies is not None:
        roots = np.sqrt(row_weights(rows) * rows.counts)  # a row's copies are in its cluster
        values *= roots[:, None]
    levels = np.zeros((n, 0), np.intp) if rows.absorbed is None else rows.absorbed.reshape(n, -1)
    return [Cells(values, roots, np.asarray(rows.clusters), levels)]


def _merge(enough: int, earlier: list[Cells], later: list[Cells]) -> list[Cells]:
    """Reduce the pieces only once they outgrow the last reduction, so that the work is linear."""
    first, *rest = earlier + later
    if sum(len(piece.roots) for piece in rest) <= max(len(first.roots), enough):
        return [first, *rest]
    return [_reduced(_stacked([first, *rest]))]


def _stacked(pieces: Sequence[Cells]) -> Cells:
    return Cells(*map(np.concatenate, zip(*pieces, strict=True)))


def _reduced(cells: Cells) -> Cells:
    keys, width, pieces = combined(cells.clusters), cells.values.shape[1], []
    if cells.levels.size:
        split = Split.of(np.column_stack([keys, cells.levels]), cells.roots)
        cells = cells.take(split.source)._replace(values=split(cells.values), roots=split.roots)
        pieces.append(cells.take(np.flatnonzero(cells.roots)))
        deviations = np.flatnonzero(cells.roots == 0)
        cells, keys = cells.take(deviations), keys[split.source][deviations]
    for members in batches(keys, width):
        values = padded(cells.values, members)
        if members.shape[1] > width:
            values, members = triangles(values), members[:, :width]
        rows = members[members >= 0]
        labels = cells.clusters[rows], cells.levels[rows]
        pieces.append(Cells(values[members >= 0], np.zeros(len(rows)), *labels))
    return _stacked(pieces)


def combined(codes: Indices) -> Indices:
    """One code, from 0 up, for each distinct row of an (n, columns) table of codes."""
    keys = codes[:, 0]
    for column in codes.T[1:]:
        keys = pd.factorize(keys * (column.max(initial=0) + 1) + column)[0]
    return keys


class Split(NamedTuple):
    """New rows with the same cross products: deviations from cell means, then the means."""

    means: Any  # sparse (cells, n), with orthonormal rows
    kept: Indices  # the rows that have a deviation, as one that is alone in its cell does not
    source: Indices  # for each new row, an old one with the same labels
    roots: Array  # of the new rows

    @classmethod
    def of(cls, labels: Indices, roots: Array) -> "Split":
        """Split the rows that have the same labels. Those whose root is 0 stay as they are."""
        rows = np.flatnonzero(roots)
        cell = pd.factorize(combined(labels[rows]))[0]
        sizes = np.sqrt(np.bincount(cell, roots[rows] ** 2))
        means = scipy.sparse.csr_array(
            (roots[rows] / sizes[cell], (cell, rows)), shape=(len(sizes), len(roots))
        )
        first, alone = means.indices[means.indptr[:-1]], np.diff(means.indptr) == 1
        kept = np.delete(np.arange(len(roots)), first[alone])
        return cls(means, kept, np.append(kept, first), np.append(np.zeros(len(kept)), sizes))

    def __call__(self, columns: Any) -> Any:
        """Dense or sparse columns on the new rows."""
        means = self.means @ columns
        parts = [columns[self.kept] - self.means.T.tocsr()[self.kept] @ means, means]
        return (
            scipy.sparse.vstack(parts, format="csr")
            if scipy.sparse.issparse(columns)
            else np.vstack(parts)
        )


def batches(keys: Indices, width: int) -> Iterator[Indices]:
    """The rows of clusters of similar size, as (clusters, rows) tables that are padded with −1."""
    if not len(keys):
        return
    table = scipy.sparse.csr_array((np.ones(len(keys), bool), (keys, np.arange(len(keys)))))
    sizes = np.diff(table.indptr)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    while len(order):
        largest = int(sizes[order[0]])
        chosen, order = np.split(order, [max(SMALL_BLOCK // (largest * width), 1)])
        place = np.arange(largest)
        members = table.indices.take(table.indptr[chosen, None] + place, mode="clip")
        yield np.where(place < sizes[chosen, None], members, -1)


def padded(values: Array, members: Indices) -> Array:
    """The values of a batch's rows, with zeros for its padding."""
    taken = values.take(members, axis=0)
    taken[members < 0] = 0
    return taken
