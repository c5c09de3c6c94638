"""Standing in for millions of models with thousands, without bias.

Keeping only the best models would be silently wrong: in a diffuse posterior they hold a sliver of
the mass. Here whatever outweighs a threshold is kept as it is, and the rest are sampled in
proportion to their weight and given the threshold's, so that every weighted sum keeps its mean.
"""

import numpy as np

from bayesreg._util.arrays import Array, Indices


class Largest:
    """The `size` models with the largest keys in a stream, in bounded memory."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.threshold = -np.inf  # the largest key that has been turned away
        self._parts: list[tuple[Array, Indices, Array]] = []
        self._held = 0

    def offer(self, keys: Array, codes: Indices, log_weights: Array) -> None:
        wanted = np.flatnonzero(keys > self.threshold)
        self._parts.append((keys[wanted], codes[wanted], log_weights[wanted]))
        self._held += len(wanted)
        if self._held > 2 * self.size:
            self.collect()

    def collect(self) -> tuple[Indices, Array]:
        """The codes and log weights of the models kept, in the order that they came."""
        keys, codes, log_weights = (np.concatenate(part) for part in zip(*self._parts, strict=True))
        if len(keys) > self.size:
            self.threshold = np.partition(keys, -self.size - 1)[-self.size - 1]
            # Ties at the threshold fill whatever room the larger keys leave.
            kept = keys > self.threshold
            kept[np.flatnonzero(keys == self.threshold)[: self.size - kept.sum()]] = True
            keys, codes, log_weights = keys[kept], codes[kept], log_weights[kept]
        self._parts, self._held = [(keys, codes, log_weights)], len(keys)
        return codes, log_weights


class PrioritySample(Largest):
    """Duffield, Lund and Thorup's sample of a weighted stream: the largest of weight / uniform."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        super().__init__(size)
        self.rng = rng

    def add(self, codes: Indices, log_weights: Array) -> None:
        minus_log_uniform = self.rng.standard_exponential(len(codes))
        self.offer(log_weights + minus_log_uniform, codes, log_weights)

    def weighted(self) -> tuple[Indices, Array, Array]:
        """The codes kept, their own log weights, and the log weights that they stand for."""
        codes, log_weights = self.collect()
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


def pooled_share(inside: Array, outside: Array) -> tuple[Array, Array]:
    """The pooled ratio inside / (inside + outside) over chains (axis 0), and its error."""
    total = (inside + outside).sum(axis=0)
    inside, outside = inside / total, outside / total
    share, rest = inside.sum(axis=0), outside.sum(axis=0)
    deviations = inside * rest - outside * share
    return share, np.sqrt((deviations**2).sum(axis=0) * len(inside) / (len(inside) - 1))
