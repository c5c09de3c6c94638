"""Marginals known only through draws, with their Monte Carlo error."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.distributions.base import Distribution, existing_mean, existing_spread
from bayesreg.distributions.student import StudentMixture


def mean_error(draws: Array, chains: int) -> Array:
    """The Monte Carlo error of each column's mean. `chains = 0` marks independent draws."""
    sd = draws.std(axis=0)
    size = np.full(len(sd), float(len(draws)))
    if chains and sd.any():
        from arviz_stats.base import array_stats

        varying = (draws[:, sd > 0] / sd[sd > 0]).T.reshape(-1, chains, len(draws) // chains)
        size[sd > 0] = array_stats.ess(varying, method="mean")
    return np.asarray(sd / np.sqrt(size))


def _log_kernel_density(ordered: Array, x: Array) -> Array:
    """Silverman's rule on sorted draws, leaving out any value that 1% of them share."""
    values, counts = np.unique(ordered, return_counts=True)
    spread = ordered[~np.isin(ordered, values[counts > max(len(ordered) / 100, 30)])]
    if len(spread) < 2:
        return np.full(x.shape, -np.inf)
    count = min(len(spread), 2000)
    centres = spread[((np.arange(count) + 0.5) * len(spread) / count).astype(int), None]
    width = 0.9 * np.diff(np.quantile(spread, [0.25, 0.75])) / 1.34 * len(spread) ** -0.2
    kernels = StudentMixture(
        np.full(count, 1 / count), centres, np.full_like(centres, width), np.inf
    )
    density = kernels.logpdf(x[..., None])[..., 0] + np.log(len(spread) / len(ordered))
    return np.where((x < spread[0]) | (x > spread[-1]), -np.inf, density)


@dataclass(frozen=True)
class Empirical(Distribution):
    """The distribution of each column of `draws`, which holds one chain after another."""

    draws: Array  # (S, m)
    chains: int = 0
    tail_index: float | Array = np.inf

    @cached_property
    def _sorted(self) -> Array:
        return np.sort(self.draws.T, axis=1)

    def power(self, exponent: float) -> Distribution:
        tail_index = self.tail_index / exponent if exponent > 0 else np.inf
        return replace(self, draws=self.draws**exponent, tail_index=tail_index)

    def mean(self) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            mean = self.draws[0] + (self.draws - self.draws[0]).mean(axis=0)
        return existing_mean(mean, self.tail_index)

    def std(self) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            return existing_spread(
                (self.draws - self.draws[0]).std(axis=0, ddof=1), self.tail_index
            )

    def mcse(self) -> Array:
        if np.all(np.greater(self.tail_index, 2)):
            return mean_error(self.draws - self.draws[0], self.chains)
        error = mean_error((self.draws <= self.ppf(np.array([0.5]))).astype(float), self.chains)
        return (
            self.ppf(np.minimum(0.5 + 2 * error, 1)) - self.ppf(np.maximum(0.5 - 2 * error, 0))
        ) / 4

    def _share_below(self, x: Array, side: str) -> Array:
        x = np.broadcast_to(x, np.broadcast_shapes(x.shape, self.draws.shape[1:]))
        counts = [np.searchsorted(row, x[..., j], side) for j, row in enumerate(self._sorted)]  # type: ignore[call-overload]
        return np.where(np.isnan(x), x, np.stack(counts, axis=-1) / len(self.draws))

    def cdf(self, x: Array) -> Array:
        return self._share_below(x, "right")

    def sf(self, x: Array) -> Array:
        return 1 - self.cdf(x)

    def mass(self, x: Array) -> Array:
        return self.cdf(x) - self._share_below(x, "left")

    def ppf(self, q: Array) -> Array:
        rank = np.ceil(np.nan_to_num(q) * len(self.draws)).astype(np.intp) - 1
        return np.where(np.isnan(q), q, self._sorted[np.arange(len(self._sorted)), rank.clip(0)])

    def isf(self, q: Array) -> Array:
        return self.ppf(1 - q)

    def hpd(self, alpha: float) -> tuple[Array, Array]:
        outside = int(alpha * len(self.draws))
        lower, upper = self._sorted[:, : outside + 1], self._sorted[:, -outside - 1 :]
        best = np.arange(len(lower)), np.argmin(upper - lower, axis=1)
        return lower[best], upper[best]

    def logpdf(self, x: Array) -> Array:
        """A kernel estimate, for plots; no probability or evidence is ever taken from it."""
        x = np.broadcast_to(x, np.broadcast_shapes(x.shape, self.draws.shape[1:]))
        columns = [_log_kernel_density(row, x[..., j]) for j, row in enumerate(self._sorted)]
        return np.stack(columns, axis=-1)

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        return self.draws[rng.integers(len(self.draws), size=size)]
