"""Clusters beside several absorbed factors: which they nest, and what rests on one cluster."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.design import Design, Rows, statistic_of
from bayesreg.likelihoods.linear import row_weights

_SAMPLE_ROWS = 20_000
_LOST = 1e-8  # a direction with a smaller share of its squares left is not identified


@dataclass(frozen=True)
class Nesting:
    """For each factor, the cluster of each level seen so far; None once a level has had two."""

    clusters: tuple[tuple[Indices, Indices] | None, ...]

    @classmethod
    def of(cls, levels: Indices, keys: Indices) -> Self:
        """The nesting of rows with (n, F) levels in the clusters `keys`."""
        return cls(tuple(_cluster_of_each(own, keys) for own in levels.T))

    def merge(self, other: Self) -> Self:
        pairs = zip(self.clusters, other.clusters, strict=True)
        return type(self)(tuple(a and b and _cluster_of_each(*np.hstack([a, b])) for a, b in pairs))

    @property
    def nested(self) -> tuple[bool, ...]:
        """Whether each factor is nested in the clusters."""
        return tuple(own is not None for own in self.clusters)


def _cluster_of_each(levels: Indices, keys: Indices) -> tuple[Indices, Indices] | None:
    codes, distinct = pd.factorize(levels)
    clusters = np.empty(len(distinct), dtype=np.intp)
    clusters[codes] = keys
    return (distinct, clusters) if np.array_equal(clusters[codes], keys) else None


class _Panel(NamedTuple):
    """Rows of orthonormal columns, with their weights, absorbed levels and clusters."""

    Q: Array
    weights: Array
    levels: Indices
    keys: Indices

    def unidentified(self, kept: Mask, directions: Array) -> Array:
        """The combinations of some orthonormal directions that the effects absorb on these rows."""
        if not kept.any():
            return directions
        columns = np.pad(self.Q[kept] @ directions.T, [(0, 0), (0, 1)], "edge")
        R = statistic_of(columns, self.weights[kept], self.levels[kept]).R[:, :-1]
        _, singular, Vt = np.linalg.svd(R)
        return np.asarray(Vt[singular**2 < _LOST] @ directions)

    def lost(self, clusters: Indices, directions: Array) -> Iterator[Array]:
        """Yield those of the directions that are lost with any one of these clusters."""
        for half in (clusters[::2], clusters[1::2]):
            if len(left := self.unidentified(~np.isin(self.keys, half), directions)):
                yield from [left] if len(half) == 1 else self.lost(half, left)


def lost_directions(
    design: Design,
    columns: Callable[[Rows], Array],
    grouping: Callable[[Rows], Indices],
    clusters: Indices,
) -> Array:
    """The directions of orthonormal `columns` that are lost when one cluster is left out.

    What some rows identify, more rows do too. So the search leaves out half the clusters at once,
    and halves again only where something is lost. A sample of the rows usually settles it.
    """
    sizes = [len(levels) for levels in design.absorbed_levels.values()]
    largest, clusters = int(np.argmax(sizes)), np.sort(clusters)

    def gather(every: int, directions: Array | None) -> _Panel:
        def block(rows: Rows) -> list[_Panel]:
            levels, Q = np.asarray(rows.absorbed), columns(rows)
            kept = levels[:, largest] % every == 0
            Q = Q[kept] if directions is None else Q[kept] @ directions.T
            return [
                _Panel(
                    Q, (row_weights(rows) * rows.counts)[kept], levels[kept], grouping(rows)[kept]
                )
            ]

        blocks = design.fold_rows(block, operator.add, ordered=False, expand=False)
        return _Panel(*map(np.concatenate, zip(*blocks, strict=True)))

    every = min(design.statistic.n // _SAMPLE_ROWS, sizes[largest] // 20) | 1
    panel = gather(every, None)
    open_ = np.eye(panel.Q.shape[1])
    if every > 1 and len(open_):
        half = np.isin(panel.keys, np.unique(panel.keys)[::2])
        unsettled = np.vstack([panel.unidentified(kept, open_) for kept in (half, ~half)])
        _, singular, Vt = np.linalg.svd(unsettled, full_matrices=False)
        open_ = Vt[singular > 1e-6]
        panel = gather(1, open_) if len(open_) else panel
    lost = list(panel.lost(clusters, np.eye(len(open_)))) if len(open_) else []
    return np.vstack([open_[:0], *(directions @ open_ for directions in lost)])
