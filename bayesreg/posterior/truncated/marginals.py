"""Marginals under one inequality, for quantities that move almost in step with the restricted one.

A fixed rule in T would leave such a marginal a staircase, so each integral is split at its step.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg._util.arrays import Array, Indices
from bayesreg.distributions.base import Distribution, invert
from bayesreg.distributions.grid import tanh_sinh
from bayesreg.distributions.student import StudentMixture, log_sum_exp, t_cdf
from bayesreg.distributions.tails import log_t_interval, log_t_pdf
from bayesreg.posterior.truncated.tilting import Polytope

_DISTANCES, _WEIGHTS = tanh_sinh(step=1 / 20, reach=3.1)
_SHARES, _WEIGHTS = np.append(_DISTANCES, 1 - _DISTANCES), np.tile(_WEIGHTS, 2)


def inflation(T: Array, df: float) -> Array:
    """How seeing one coordinate of a standard t scales the variance of the others."""
    return np.asarray(1 + (T**2 - 1) / (df + 1))


@dataclass(frozen=True)
class Steep(Distribution):
    """loc + slope·T + rest·W for a standard bivariate t, given lower < T < upper; J components."""

    weights: Array  # (J,)
    loc: Array  # (J, m), as are slope and rest
    slope: Array
    rest: Array
    df: float
    bounds: Array  # (2, J) of T
    reach: Array  # (2, J) the same, cut where the density of T is negligible
    support: Array  # (2, m) of the quantities
    moments: StudentMixture  # a fixed rule, which is right for these

    @property
    def tail_index(self) -> Array:  # type: ignore[override]
        return self.moments.tail_index

    @property
    def pieces(self) -> int:
        return len(self.weights) * (3 * len(_SHARES) if self.rest.any() else 16)

    def mean(self) -> Array:
        return self.moments.mean()

    def std(self) -> Array:
        return self.moments.std()

    def _mirrored(self) -> "Steep":
        moments = replace(self.moments, loc=-self.moments.loc)
        flipped = {"loc": -self.loc, "slope": -self.slope, "support": -self.support[::-1]}
        return replace(self, moments=moments, **flipped)  # type: ignore[arg-type]

    def _columns(self, which: Indices) -> "Steep":
        names = ("loc", "slope", "rest", "support")
        return replace(self, **{name: getattr(self, name)[:, which] for name in names})

    def cdf(self, x: Array) -> Array:
        gap = x[..., None, :] - self.loc
        each = self._integrated(gap) if self.rest.any() else self._truncated(gap)
        inside = np.minimum(self.weights @ each, 1)
        cases = [x <= self.support[0], x >= self.support[1], np.isnan(x)]
        return np.select(cases, [0, 1, x], inside)

    def _truncated(self, gap: Array) -> Array:
        """Pr(slope·T ≤ gap) in each component: a truncated t."""
        lower, upper = self.bounds[:, :, None]
        with np.errstate(over="ignore"):
            at, rising = np.clip(gap / self.slope, lower, upper), self.slope > 0
        below = log_t_interval(np.where(rising, lower, at), np.where(rising, at, upper), self.df)
        return np.exp(below - log_t_interval(lower, upper, self.df))

    def _integrated(self, gap: Array) -> Array:
        """Pr(slope·T + rest·W ≤ gap) in each component, split at the peak of T and at the step."""
        start, stop = np.arcsinh(self.reach)[:, :, None]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            step = np.clip(np.arcsinh(np.nan_to_num(gap / self.slope)), start, stop)
            edges = np.sort(np.broadcast_arrays(start, np.clip(0, start, stop), step, stop), axis=0)
            left, width = edges[:-1, ..., None], np.diff(edges, axis=0)[..., None]
            T = np.sinh(left + width * _SHARES)
            peak = log_t_pdf(np.clip(0, *self.reach), self.df)[:, None, None]
            masses = np.exp(log_t_pdf(T, self.df) - peak) * np.hypot(1, T) * width * _WEIGHTS
            spread = self.rest[..., None] * np.sqrt(inflation(T, self.df))
            z = np.nan_to_num((gap[..., None] - self.slope[..., None] * T) / spread)
        below = (masses * t_cdf(z, self.df + 1)).sum(axis=(0, -1))
        return np.asarray(below / masses.sum(axis=(0, -1)))

    def sf(self, x: Array) -> Array:
        return self._mirrored().cdf(-x)

    def logpdf(self, x: Array) -> Array:
        """The free density, times the region's probability given x over that before."""
        scale = np.hypot(self.slope, self.rest)
        lower, upper = self.bounds[:, :, None]
        with np.errstate(all="ignore"):
            z = (x[..., None, :] - self.loc) / scale
            centre, spread = (
                z * self.slope / scale,
                self.rest / scale * np.sqrt(inflation(z, self.df)),
            )
            given = log_t_interval(
                (lower - centre) / spread, (upper - centre) / spread, self.df + 1
            )
            given = np.where(np.isfinite(self.support).any(axis=0), 0, given)
            each = (
                log_t_pdf(z, self.df)
                - np.log(scale)
                + given
                - log_t_interval(lower, upper, self.df)
            )
        density = log_sum_exp(each + np.log(self.weights)[:, None], axis=-2)
        outside = (x < self.support[0]) | (x > self.support[1]) | np.isinf(x)
        return np.where(outside, -np.inf, density)

    def _lower_quantile(self, q: Array, columns: Indices) -> Array:
        def cdf_and_pdf(x: Array, which: Indices) -> tuple[Array, Array]:
            part = self._columns(columns[which])
            return part.cdf(x), np.exp(part.logpdf(x))

        # The fixed rule's own quantile, as if each of its nodes were a point, is a close start.
        nodes, weights = self.moments.loc, self.moments.weights
        tail_index = np.argsort(nodes, axis=0)
        ranked, shares = (
            np.take_along_axis(nodes, tail_index, axis=0),
            np.cumsum(weights[tail_index], axis=0),
        )
        start, low, high = (
            ranked[(shares[:, columns] < level).sum(axis=0), columns] for level in (q, 0.25, 0.75)
        )
        unit = high - low + (self.weights @ self.rest)[columns]
        floor, ceiling = np.clip(
            [start - 1e100 * unit, start + 1e100 * unit], *self.support[:, columns]
        )
        resolved = np.maximum(q, 1e-16) if self.rest.any() else q  # the reach of the rule
        x = invert(cdf_and_pdf, resolved, (floor, np.where(q > 0, ceiling, floor)), start, unit)
        return np.where(q > 0, x, self.support[0, columns])

    def ppf(self, q: Array) -> Array:
        q, columns = np.broadcast_arrays(q, np.arange(self.loc.shape[1]))
        x, upper = np.empty(q.shape), q > 0.5
        x[~upper] = self._lower_quantile(q[~upper], columns[~upper])
        x[upper] = 0.0 - self._mirrored()._lower_quantile(1 - q[upper], columns[upper])
        return x

    def isf(self, q: Array) -> Array:
        return 0.0 - self._mirrored().ppf(q)

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        draws, j = np.empty((size, 1)), rng.choice(len(self.weights), size, p=self.weights)
        for i in np.unique(j):
            (lower, upper), count = self.bounds[:, i], int((j == i).sum())
            T, W = Polytope([1, 0], lower, upper, self.df).sample(count, rng)[0].T
            draws[j == i, 0] = self.loc[i] + self.slope[i] * T + self.rest[i] * W
        return draws
