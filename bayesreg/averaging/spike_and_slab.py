"""Spike-and-slab marginals: a point mass, and Student t's from the models that have the term.

Unlike a `StudentMixture`, each quantity has components and weights of its own, since most models
leave most slopes out. There are thousands of them, so quantiles use a table of the t's cdf.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.tolerances import LARGE_BLOCK
from bayesreg.distributions.base import Distribution, invert
from bayesreg.distributions.student import t_cdf, t_ppf
from bayesreg.distributions.tabulated import LEAST_TABULATED, tabulated_t
from bayesreg.distributions.tails import log_t_pdf

_BELOW_ONE = 1 - 1e-16  # the largest probability whose quantile is finite


@dataclass(frozen=True)
class SpikeAndSlab(Distribution):
    """m distributions, each a spike and Σ weight · t(loc, scale², df), laid end to end."""

    spike: Array  # (m,) where the point mass is
    spike_mass: Array  # (m,)
    counts: Indices  # (m,) components of each quantity, at least one
    weights: Array
    loc: Array
    scale: Array
    df: float

    def _sum(self, values: Array) -> Array:
        """The weighted sum over each quantity's components."""
        return np.add.reduceat(values * self.weights, np.cumsum(self.counts) - self.counts, axis=-1)

    def _over_components(self, function: Callable[[Array], Array], x: Array) -> Array:
        x = np.broadcast_to(x, np.broadcast_shapes(x.shape, self.spike.shape))
        points = x.reshape(-1, len(self.spike))
        parts = np.array_split(points, 1 + len(points) * len(self.loc) // LARGE_BLOCK)
        z = ((part.repeat(self.counts, axis=1) - self.loc) / self.scale for part in parts)
        return np.concatenate([self._sum(function(part)) for part in z]).reshape(x.shape)

    def mean(self) -> Array:
        return self.spike + self._sum(self.loc - self.spike.repeat(self.counts))

    def std(self) -> Array:
        """The sd, with each t's squared scale in place of its variance."""
        mean = self.mean()
        slabs = self._sum(self.scale**2 + (self.loc - mean.repeat(self.counts)) ** 2)
        return np.sqrt(slabs + self.spike_mass * (self.spike - mean) ** 2)

    def mass(self, x: Array) -> Array:
        return np.where(x == self.spike, self.spike_mass, 0.0)

    def cdf(self, x: Array) -> Array:
        slabs = self._over_components(lambda z: t_cdf(z, self.df), x)
        return np.minimum(slabs + self.spike_mass * (x >= self.spike), 1)

    def sf(self, x: Array) -> Array:
        slabs = self._over_components(lambda z: t_cdf(-z, self.df), x)
        return np.minimum(slabs + self.spike_mass * (x < self.spike), 1)

    def logpdf(self, x: Array) -> Array:
        density = self._over_components(lambda z: np.exp(log_t_pdf(z, self.df)) / self.scale, x)
        with np.errstate(divide="ignore"):
            return np.log(density)

    @cached_property
    def _mirrored(self) -> "SpikeAndSlab":
        return replace(self, spike=-self.spike, loc=-self.loc)

    def isf(self, q: Array) -> Array:
        return 0.0 - self._mirrored.ppf(q)

    def ppf(self, q: Array) -> Array:
        q = np.broadcast_to(q, np.broadcast_shapes(q.shape, self.spike.shape))
        levels = q.reshape(-1, len(self.spike))
        x = np.full(levels.shape, np.nan)
        for row, level in zip(x, levels, strict=True):
            if (lower := level <= 0.5).any():
                row[lower] = self._take(lower)._lower_quantiles(level[lower])
            if (upper := level > 0.5).any():
                row[upper] = 0.0 - self._mirrored._take(upper)._lower_quantiles(1 - level[upper])
        return x.reshape(q.shape)

    def hpd(self, alpha: float) -> tuple[Array, Array]:
        # The shortest interval may end at the spike, where densities need not match.
        lower, upper = super().hpd(alpha)
        below, above = self.cdf(self.spike) - self.spike_mass, self.sf(self.spike)
        starting = self.spike, np.maximum(self.isf(np.maximum(alpha - below, 0)), self.spike)
        ending = np.minimum(self.ppf(np.maximum(alpha - above, 0)), self.spike), self.spike
        for a, b in starting, ending:
            shorter = b - a < upper - lower
            lower, upper = np.where(shorter, a, lower), np.where(shorter, b, upper)
        return lower, upper

    def _take(self, which: Mask) -> "SpikeAndSlab":
        if which.all():
            return self
        parts = which.repeat(self.counts)
        by_quantity = self.spike[which], self.spike_mass[which], self.counts[which]
        by_component = self.weights[parts], self.loc[parts], self.scale[parts]
        return SpikeAndSlab(*by_quantity, *by_component, self.df)

    def _slabs_at(self, x: Array, far: bool) -> tuple[Array, Array]:
        """The probability below x and the density at x, leaving the spike aside."""
        z, df = (x.repeat(self.counts) - self.loc) / self.scale, self.df
        cdf, pdf = (t_cdf(z, df), np.exp(log_t_pdf(z, df))) if far else tabulated_t(z, df)
        return self._sum(cdf), self._sum(pdf / self.scale)

    def _lower_quantiles(self, q: Array) -> Array:
        total = self._sum(np.ones(1))
        far = bool(np.any((q > 0) & (q < LEAST_TABULATED)))
        below = self._slabs_at(self.spike, far)[0] if self.spike_mass.any() else total
        settled = (q <= 0) | (self.spike_mass > 0) & (below <= q) & (q <= below + self.spike_mass)
        x = np.where((q <= 0) & (total > 0), -np.inf, self.spike)
        if settled.all():
            return x
        # What is left is a quantile of the slab alone, which lies between those of its components.
        share = np.where(q > below, q - self.spike_mass, q)[~settled]
        slabs, total = self._take(~settled), total[~settled]
        z = t_ppf(np.minimum(share / total, _BELOW_ONE), self.df)
        each = slabs.loc + slabs.scale * z.repeat(slabs.counts)
        first = np.cumsum(slabs.counts) - slabs.counts
        low, high = np.minimum.reduceat(each, first), np.maximum.reduceat(each, first)
        centre = slabs._sum(slabs.loc) / total
        deviations = slabs.loc - centre.repeat(slabs.counts)
        spread = np.sqrt(slabs._sum(slabs.scale**2 + deviations**2) / total)

        def cdf_and_pdf(at: Array, which: Indices) -> tuple[Array, Array]:
            return slabs._take(np.bincount(which, minlength=len(z)) > 0)._slabs_at(at, far)

        start = np.clip(centre + spread * z, low, high)
        x[~settled] = invert(cdf_and_pdf, share, (low, high), start, spread)
        return x
