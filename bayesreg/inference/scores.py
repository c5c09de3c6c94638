"""The meat of a sandwich, Σ score score', gathered block by block from any source."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arrays import Array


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
        total = kernel[0] * scores.T @ scores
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
        tail = np.vstack([self.tail, later.tail])
        return LaggedMeat(
            self.kernel,
            self.total + later.total + cross + cross.T,
            np.vstack([self.head, later.head])[:lags],
            tail[max(len(tail) - lags, 0) :],
        )


@dataclass(frozen=True)
class ClusterSums:
    """Scores summed within clusters. Pieces are pooled only once they outgrow the last pooling."""

    labels: tuple[pd.Index, ...]
    sums: tuple[Array, ...]

    @classmethod
    def of(cls, labels: Any, scores: Array) -> "ClusterSums":
        codes, distinct = labels.factorize()
        sums = [np.bincount(codes, column, len(distinct)) for column in scores.T]
        return cls((distinct,), (np.array(sums, dtype=float).reshape(-1, len(distinct)).T,))

    def pooled(self) -> "ClusterSums":
        if len(self.sums) == 1:
            return self
        return self.of(self.labels[0].append(list(self.labels[1:])), np.concatenate(self.sums))

    def merge(self, later: "ClusterSums") -> "ClusterSums":
        both = ClusterSums(self.labels + later.labels, self.sums + later.sums)
        waiting = sum(map(len, both.sums[1:]))
        return both.pooled() if waiting > max(2 * len(both.sums[0]), 100_000) else both
