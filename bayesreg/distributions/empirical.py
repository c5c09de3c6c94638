"""Marginals known only through draws, with their Monte Carlo error."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bayesreg._util.arrays import Array, single
from bayesreg._util.tolerances import SMALL_BLOCK
from bayesreg.distributions.base import Blockwise, Distribution, existing_mean, existing_spread
from bayesreg.distributions.student import StudentMixture

_MOST_KERNELS = 2000  # evenly spaced order statistics draw the same curve as all the draws


def mean_error(draws: Array, chains: int) -> Array:
    """The Monte Carlo error of each column's mean. `chains = 0` marks independent draws."""
    sd = draws.std(axis=0)
    size = np.full(len(sd), float(len(draws)))
    if chains and sd.any():
        from arviz_stats.base import array_stats

        varying = (draws[:, sd > 0] / sd[sd > 0]).T.reshape(-1, chains, len(draws) // chains)
        size[sd > 0] = array_stats.ess(varying, method="mean")
    return np.asarray(sd / np.sqrt(size))


def silverman_bandwidth(spread: float, n: int) -> float:
    """Silverman's (1986, section 3.4.2) bandwidth for n values with a robust sd of `spread`."""
    return float(0.9 * spread * n**-0.2)


def log_kernel_density(ordered: Array, x: Array, bandwidth: float | None = None) -> Array:
    """The log of a Gaussian kernel density estimate at x, from a sorted sample."""
    n, count = len(ordered), min(len(ordered), _MOST_KERNELS)
    if bandwidth is None:
        bandwidth = silverman_bandwidth(np.ptp(np.quantile(ordered, [0.25, 0.75])) / 1.34, n)
    centres = ordered[((np.arange(count) + 0.5) * n / count).astype(int), None]
    weights, scales = np.full(count, 1 / count), np.full_like(centres, bandwidth)
    return StudentMixture(weights, centres, scales, np.inf).logpdf(x[..., None])[..., 0]


def _log_continuous_density(ordered: Array, x: Array) -> Array:
    """The log density of sorted draws, less their point masses: values that 1% of them share."""
    values, counts = np.unique(ordered, return_counts=True)
    rest = ordered[~np.isin(ordered, values[counts > max(len(ordered) / 100, 30)])]
    if len(rest) < 2:
        return np.full(x.shape, -np.inf)
    density = log_kernel_density(rest, x) + np.log(len(rest) / len(ordered))
    return np.where((x < rest[0]) | (x > rest[-1]), -np.inf, density)


@dataclass(frozen=True)
class Empirical(Distribution):
    """The empirical distribution of each column of `draws`, which holds one chain after another."""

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
            sd = (self.draws - self.draws[0]).std(axis=0, ddof=1)
        return existing_spread(sd, self.tail_index)

    def mcse(self) -> Array:
        if np.all(np.greater(self.tail_index, 2)):
            return mean_error(self.draws - self.draws[0], self.chains)
        error = mean_error((self.draws <= self.ppf(np.array([0.5]))).astype(float), self.chains)
        lower, upper = self.ppf(np.clip([0.5 - 2 * error, 0.5 + 2 * error], 0, 1))
        return np.asarray((upper - lower) / 4)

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
        columns = [_log_continuous_density(row, x[..., j]) for j, row in enumerate(self._sorted)]
        return np.stack(columns, axis=-1)

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        return self.draws[rng.integers(len(self.draws), size=size)]


class CentredDraws:
    """(S, k) draws of a vector, with what all its linear functions share."""

    def __init__(self, draws: Array, chains: int) -> None:
        self.draws, self.chains, self.median = draws, chains, np.median(draws, axis=0)

    @cached_property
    def root(self) -> Array:
        """F, where the covariance is F'F."""
        deviations = (self.draws - self.draws.mean(axis=0)) / np.sqrt(len(self.draws) - 1)
        return np.asarray(np.linalg.qr(deviations, mode="r"))

    @cached_property
    def factors(self) -> tuple[Array, Array]:
        """Q' and R, where the draws are median + QR. Q is orthonormal, and in single precision."""
        Q, R = np.linalg.qr(self.draws - self.median)
        return single(np.ascontiguousarray(Q.T)), R


@dataclass(frozen=True)
class LinearEmpirical(Blockwise):
    """The empirical distributions of many quantities Aβ + shift, from draws of β.

    Their sds and intervals are found without holding every quantity at every draw.
    """

    beta: CentredDraws
    A: Array  # (m, k)
    shift: Array | float
    tail_index: float | Array = np.inf

    @property
    def pieces(self) -> int:
        return len(self.beta.draws) // 4

    @cached_property
    def _whole(self) -> Empirical:
        values = self.beta.draws @ self.A.T + self.shift
        return Empirical(values, self.beta.chains, self.tail_index)

    def _join(self, method: Callable[[Distribution, Array], Array], x: Array) -> Array:
        return method(self._whole, x)

    def mean(self) -> Array:
        return existing_mean(self.A @ self.beta.draws.mean(axis=0) + self.shift, self.tail_index)

    @cached_property
    def _sd(self) -> Array:
        return np.asarray(np.linalg.norm(self.A @ self.beta.root.T, axis=1))

    def std(self) -> Array:
        return existing_spread(self._sd, self.tail_index)

    def mcse(self) -> Array:
        return self._whole.mcse()

    def hpd(self, alpha: float) -> tuple[Array, Array]:
        return self._whole.hpd(alpha)

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        return self._whole.rvs(size, rng)

    def interval(self, alpha: float) -> tuple[Array, Array]:
        # Single precision is quicker. With orthonormal factors nothing cancels, so it keeps six
        # digits of a distance from the centre.
        Q, R = self.beta.factors
        A, S = self.A @ R.T, Q.shape[1]
        unit = np.linalg.norm(A, axis=1)
        A = single(A / np.where(unit > 0, unit, 1)[:, None])
        low, high = np.ceil(np.array([alpha / 2, 1 - alpha / 2]) * S).astype(int).clip(1) - 1
        ends, step = np.empty((2, len(A)), np.int32), max(SMALL_BLOCK // S, 8)
        for start in range(0, len(A), step):
            values = _reorder((A[start : start + step] @ Q).view(np.int32))
            values.partition(high, axis=1)
            ends[1, start : start + step] = values[:, high]
            values[:, : high + 1].partition(low, axis=1)
            ends[0, start : start + step] = values[:, low]
        lower, upper = (
            self.A @ self.beta.median + self.shift + unit * _reorder(ends).view(np.float32)
        )
        return lower, upper


def _reorder(bits: NDArray[np.int32]) -> NDArray[np.int32]:
    """Floats' bits as integers in the floats' order, which sort twice as fast; and back again."""
    flips = bits >> 31
    flips &= 0x7FFFFFFF
    bits ^= flips
    return bits
