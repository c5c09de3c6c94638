"""Marginals of ρ and df: increasing functions of a variable whose density is on a grid."""

from dataclasses import dataclass

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.grid import Grid


@dataclass(frozen=True)
class Bounded(Distribution):
    """A correlation tanh T, or with a `floor` floor + exp T, where `grid` is the density of T."""

    grid: Grid
    floor: float | None = None

    def _value(self, t: Array) -> Array:
        return np.tanh(t) if self.floor is None else self.floor + np.exp(t)

    @np.errstate(divide="ignore")
    def _variable(self, x: Array) -> Array:
        if self.floor is None:
            return np.asarray(np.arctanh(np.clip(x, -1, 1)))
        return np.asarray(np.log(np.maximum(x - self.floor, 0)))

    def mean(self) -> Array:
        return np.array([self.grid.weights @ self._value(self.grid.nodes)])

    def std(self) -> Array:
        gaps = self._value(self.grid.nodes) - self.mean()
        return np.array([np.sqrt(self.grid.weights @ gaps**2)])

    def cdf(self, x: Array) -> Array:
        return self.grid.tail(self._variable(x), 1)

    def sf(self, x: Array) -> Array:
        return self.grid.tail(self._variable(x), -1)

    def logpdf(self, x: Array) -> Array:
        slope = 1 - np.clip(x, -1, 1) ** 2 if self.floor is None else x - self.floor
        return self.grid.logpdf(self._variable(x)) - np.log(np.where(slope > 0, slope, 1))

    def ppf(self, q: Array) -> Array:
        return self._value(self.grid.quantile(q, 1))

    def isf(self, q: Array) -> Array:
        return self._value(self.grid.quantile(q, -1))

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        return self._value(self.grid.sample(size, rng))[:, None]
