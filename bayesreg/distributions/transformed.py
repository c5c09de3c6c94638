"""The exact marginal of a monotone function of one quantity, such as exp(β) − 1."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.distributions.base import Distribution, existing_mean, existing_spread
from bayesreg.distributions.rules import tanh_sinh
from bayesreg.hypotheses import Monotone

_CONVERGED = 1e-12  # a moment is known if the outermost nodes hold less of it than this


@dataclass(frozen=True)
class Transformed(Distribution):
    """The distribution of f(X), for an X with no probability to speak of outside f's domain."""

    base: Distribution
    f: Monotone
    tail_index: float | Array = np.inf

    def _forward(self, x: Array) -> Array:
        return self.f.forward(np.clip(x, self.f.lower, self.f.upper))

    def cdf(self, x: Array) -> Array:
        at = self.f.inverse(x)
        return self.base.cdf(at) if self.f.increasing else self.base.sf(at) + self.base.mass(at)

    def sf(self, x: Array) -> Array:
        at = self.f.inverse(x)
        return self.base.sf(at) if self.f.increasing else self.base.cdf(at) - self.base.mass(at)

    def mass(self, x: Array) -> Array:
        return self.base.mass(self.f.inverse(x))

    def logpdf(self, x: Array) -> Array:
        at = self.f.inverse(x)
        outside = (at <= self.f.lower) | (at >= self.f.upper)
        with np.errstate(invalid="ignore"):
            return np.where(outside, -np.inf, self.base.logpdf(at) - self.f.log_slope(at))

    def ppf(self, q: Array) -> Array:
        return self._forward(self.base.ppf(q) if self.f.increasing else self.base.isf(q))

    def isf(self, q: Array) -> Array:
        return self._forward(self.base.isf(q) if self.f.increasing else self.base.ppf(q))

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        return self._forward(self.base.rvs(size, rng))

    def mcse(self) -> Array:
        slope = np.exp(self.f.log_slope(self.base.ppf(np.array([0.5]))))
        return self.base.mcse() * slope if self.base.mcse().any() else super().mcse()

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """The mean and sd, as integrals of the quantile function."""
        if np.all(np.less_equal(self.tail_index, 1)):
            return np.zeros(1), np.zeros(1)
        tails, rule = tanh_sinh(step=1 / 32, reach=4.5)
        values = np.concatenate([self.ppf(tails[:, None]), self.isf(tails[:, None])])
        finite = np.isfinite(values)  # at the very edge of the domain, log is −inf
        values, weights = np.where(finite, values, 0), np.tile(rule, 2)[:, None] * finite
        mean = (weights * values).sum(axis=0)
        with np.errstate(over="ignore"):
            squares = weights * (values - mean) ** 2
        last = weights == weights.min(axis=0, where=finite, initial=np.inf)
        sizes = weights * np.abs(values)
        mean_known = sizes.sum(axis=0, where=last) <= _CONVERGED * sizes.sum(axis=0)
        sd_known = squares.sum(axis=0, where=last) <= _CONVERGED * squares.sum(axis=0)
        return np.where(mean_known, mean, np.nan), np.where(
            sd_known, squares.sum(axis=0), np.nan
        ) ** 0.5

    def mean(self) -> Array:
        return existing_mean(self._moments[0], self.tail_index)

    def std(self) -> Array:
        return existing_spread(self._moments[1], self.tail_index)
