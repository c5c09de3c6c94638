"""The posterior over models, p(M | y), and weighted samples that stand for it without bias.

The best models alone may hold a sliver of the mass. So those that outweigh a threshold are kept as
they are, and the rest are sampled in proportion to their weight and given the threshold's.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.averaging.bayes_factors import PriorOnG
from bayesreg.averaging.space import ModelSpace
from bayesreg.posterior.base import Estimate


class Moments(NamedTuple):
    """The averaged posterior's moments, for the space's columns and in its units."""

    mean: Array  # of the slopes
    root: Array  # F, where their covariance is F'F
    squares: float  # E S, which is (m − 2) E σ²


@dataclass(frozen=True)
class WeightedSample:
    """A sample whose weighted sums estimate posterior means. Each field has a row a member."""

    weights: Array
    own: Array  # the share of each weight that is the member's own; 1 unless it was sampled
    chains: Indices | None  # where a search met each; None if they are independent

    @property
    def exact(self) -> bool:
        return bool(np.all(self.own == 1))

    @property
    def variance(self) -> float:
        """The sampling variance of a weighted mean of independent values of unit variance."""
        return float(self.weights**2 @ (1 - self.own))

    def thinned(self, size: int, rng: np.random.Generator) -> Self:
        kept, weights = thin(self.weights, size, rng)
        some = self.take(kept)
        own = some.own * (self.weights[kept] / weights)
        return replace(some, weights=weights / weights.sum(), own=own)

    def take(self, kept: Indices) -> Self:
        """Some of the members, whose weights sum to 1."""
        fields = {name: rows[kept] for name, rows in vars(self).items() if rows is not None}
        fields["weights"] /= fields["weights"].sum()
        return replace(self, **fields)

    def error(self, values: Array) -> Array:
        """The Monte Carlo error of the weighted mean of `values`, (members, m)."""
        deviations = values - self.weights @ values
        if self.chains is None:
            return np.asarray(np.sqrt((self.weights**2 * (1 - self.own)) @ deviations**2))
        by_chain = (self.chains == np.unique(self.chains)[:, None]) * self.weights @ deviations
        return np.asarray(np.linalg.norm(by_chain, axis=0))


@dataclass(frozen=True)
class WeightedModels(WeightedSample):
    models: Mask  # (members, terms)


class ModelAverage(Protocol):
    """The posterior over the models of `space`: an `Enumeration` or an `Exploration`."""

    space: ModelSpace
    g_prior: PriorOnG
    inclusion: Array  # probability of each term
    exclusion: Array  # 1 − inclusion, with all its digits when small
    inclusion_mcse: Array
    size_probs: Array  # of 0, 1, 2, ... optional terms
    moments: Moments | None  # where they are known exactly

    @property
    def log_total(self) -> Estimate:
        """log Σ exp(log weight), where a model's weight is prior × Bayes factor."""

    @property
    def log_prior_mass(self) -> Estimate:
        """The log prior probability of the models that heredity and rank allow."""

    def best(self, count: int) -> tuple[Mask, Array]:
        """The `count` most probable models, best first, and their log weights."""

    def representatives(self, rng: np.random.Generator) -> WeightedModels:
        """All the models, or a sample that stands for them."""


class PrioritySample:
    """The `size` models of a stream with the largest weight / uniform (Duffield et al. 2007).

    Without `rng` the uniforms are 1, which keeps the most probable models.
    """

    def __init__(self, size: int, rng: np.random.Generator | None = None) -> None:
        self.size, self.rng = size, rng
        self.threshold = -np.inf  # the largest log priority that has been turned away
        self._parts: list[tuple[Array, Indices, Array]] = []
        self._held = 0

    def add(self, codes: Indices, log_weights: Array) -> None:
        keys = log_weights
        if self.rng is not None:
            keys = keys + self.rng.standard_exponential(len(codes))  # −log uniform
        wanted = np.flatnonzero(keys > self.threshold)
        self._parts.append((keys[wanted], codes[wanted], log_weights[wanted]))
        self._held += len(wanted)
        if self._held > 2 * self.size:
            self.weighted()

    def weighted(self) -> tuple[Indices, Array, Array]:
        """Drop all but `size`; return their codes, own log weights, and those they stand for."""
        keys, codes, log_weights = (np.concatenate(part) for part in zip(*self._parts, strict=True))
        if len(keys) > self.size:
            self.threshold = np.partition(keys, -self.size - 1)[-self.size - 1]
            # Ties at the threshold fill whatever room the larger keys leave.
            kept = keys > self.threshold
            kept[np.flatnonzero(keys == self.threshold)[: self.size - kept.sum()]] = True
            keys, codes, log_weights = keys[kept], codes[kept], log_weights[kept]
        self._parts, self._held = [(keys, codes, log_weights)], len(keys)
        return codes, log_weights, np.maximum(log_weights, self.threshold)


def thin(weights: Array, size: int, rng: np.random.Generator) -> tuple[Indices, Array]:
    """Choose `size` of the weights by Fearnhead and Clifford's resampling, and reweight them."""
    if np.count_nonzero(weights) <= size:
        kept = np.flatnonzero(weights)
        return kept, weights[kept]
    # The threshold is where Σ min(1, weight / threshold) = size.
    ordered = np.partition(weights, -size)
    top = np.sort(ordered[-size:])
    thresholds = (ordered[:-size].sum() + top.cumsum()) / np.arange(1, size + 1)
    threshold = thresholds.min()
    heavy = weights >= threshold
    light = np.where(heavy, 0.0, weights).cumsum()
    marks = np.arange(threshold * (1 - rng.random()), light[-1], threshold)
    heavy[np.searchsorted(light, marks)] = True
    kept = np.flatnonzero(heavy)
    return kept, np.maximum(weights[kept], threshold)
