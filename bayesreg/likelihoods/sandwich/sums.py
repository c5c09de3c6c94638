"""The meat of a sandwich, Σ score score', gathered block by block from any source."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices


@dataclass(frozen=True)
class LaggedMeat:
    """Σ kernel[|s − t|] scoreₛ scoreₜ' over a run of rows, with the ends that a neighbour needs."""

    kernel: Array  # weights of lags 0, 1, …; just [1] without autocorrelation
    total: Array
    head: Array
    tail: Array

    @classmethod
    def of(cls, scores: Array, kernel: Array) -> "LaggedMeat":
        lags = len(kernel) - 1
        total = kernel[0] * (scores.T @ scores)
        if lags:
            past = np.zeros_like(scores)
            for lag in range(1, min(lags + 1, len(scores))):
                past[lag:] += kernel[lag] * scores[:-lag]
            cross = scores.T @ past
            total += cross + cross.T
        return cls(kernel, total, scores[:lags].copy(), scores[max(len(scores) - lags, 0) :].copy())

    def merge(self, later: "LaggedMeat") -> "LaggedMeat":
        lags = len(self.kernel) - 1
        distance = np.add.outer(np.arange(len(self.tail), 0, -1), np.arange(len(later.head)))
        weights = np.where(distance <= lags, self.kernel[np.minimum(distance, lags)], 0)
        cross = self.tail.T @ weights @ later.head
        total = self.total + later.total + cross + cross.T
        head, tail = np.vstack([self.head, later.head]), np.vstack([self.tail, later.tail])
        return LaggedMeat(self.kernel, total, head[:lags], tail[max(len(tail) - lags, 0) :])


def lagged_meat(periods: Indices, scores: Array, kernel: Array) -> Array:
    """The same sum for one score a period, where the periods may have gaps and any order."""
    index, total = pd.Index(periods), kernel[0] * scores.T @ scores
    for lag in range(1, len(kernel)):
        earlier = index.get_indexer(pd.Index(periods - lag))
        cross = kernel[lag] * scores[earlier >= 0].T @ scores[earlier[earlier >= 0]]
        total += cross + cross.T
    return np.asarray(total)


@dataclass(frozen=True)
class SumsByKey:
    """Rows summed by an integer key. Pieces are pooled only once they outgrow the last pooling."""

    keys: tuple[Indices, ...]
    sums: tuple[Array, ...]

    @classmethod
    def of(cls, keys: Indices, values: Array) -> "SumsByKey":
        """Sum these rows now if they surely share keys, and otherwise leave them to `pooled`."""
        if len(keys) and 4 * np.ptp(keys) < len(keys):
            keys, values = _sum_by_key(keys, [values])
        return cls((keys,), (values,))

    def pooled(self) -> tuple[Indices, Array]:
        """The distinct keys, and the sum for each."""
        return _sum_by_key(np.concatenate(self.keys), self.sums)

    def merge(self, later: "SumsByKey") -> "SumsByKey":
        both = SumsByKey(self.keys + later.keys, self.sums + later.sums)
        if sum(map(len, both.sums[1:])) <= max(4 * len(both.sums[0]), 100_000):
            return both
        keys, sums = both.pooled()
        return SumsByKey((keys,), (sums,))


def _sum_by_key(keys: Indices, pieces: Sequence[Array]) -> tuple[Indices, Array]:
    if len(keys) and np.ptp(keys) < 2 * len(keys):  # close enough together to need no hashing
        codes = keys - keys.min()
        present = np.flatnonzero(np.bincount(codes))
        distinct = present + keys.min()
    else:
        codes, distinct = pd.factorize(keys)
        present = np.arange(len(distinct))
    sums = np.empty((pieces[0].shape[1], len(distinct)))
    for j, total in enumerate(sums):
        column = pieces[0][:, j] if len(pieces) == 1 else np.concatenate([p[:, j] for p in pieces])
        total[:] = np.bincount(codes, column)[present]
    return distinct, sums.T
