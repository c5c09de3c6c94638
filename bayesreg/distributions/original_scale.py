"""Predictions of log(wage) or sqrt(wage) as distributions of wage."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.rules import tanh_sinh
from bayesreg.distributions.student import StudentMixture, t_ppf
from bayesreg.distributions.transformed import Transformed
from bayesreg.hypotheses import Monotone

_MANY = 500  # components


@dataclass(frozen=True)
class OriginalScale(Transformed):
    """f(X), where what X puts beyond the edge of f's domain becomes a point mass at that edge.

    So a negative prediction of sqrt(wage) is a wage of zero.
    """

    @classmethod
    def of(cls, base: Distribution, f: Monotone) -> "OriginalScale":
        """A p-th power has 1/p of the moments, and the exponential of a t has none."""
        if any(step.function in ("exp", "expm1", "sinh") for step in f.steps):
            return cls(base, f, 0.0)
        return cls(base, f, base.tail_index / np.prod([step.exponent for step in f.steps]))

    @property
    def pieces(self) -> int:
        return self.base.pieces

    @property
    def _range(self) -> Array:
        return np.sort(self.f.forward([[-np.inf], [np.inf]]), axis=0)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """A large mixture's quantiles are slow, so its components are integrated one by one."""
        base = self.base
        if not (isinstance(base, StudentMixture) and len(base.weights) > _MANY):
            return super()._moments
        if np.all(np.less_equal(self.tail_index, 1)):
            return np.zeros(1), np.zeros(1)
        centre = self.f.forward(base.weights @ base.loc)
        first, second = np.zeros((2, len(centre)))
        for tail, weight in zip(*tanh_sinh(step=1 / 8, reach=3), strict=True):
            reach = base.scale * t_ppf(np.array(tail), base.df)
            for x in (base.loc + reach, base.loc - reach):
                deviations = self.f.forward(x) - centre
                first += weight * base.weights @ deviations
                second += weight * base.weights @ deviations**2
        return centre + first, np.sqrt(second - first**2)

    def cdf(self, x: Array) -> Array:
        low, high = self._range
        return np.where(x < low, 0.0, np.where(x >= high, 1.0, super().cdf(x)))

    def sf(self, x: Array) -> Array:
        low, high = self._range
        return np.where(x < low, 1.0, np.where(x >= high, 0.0, super().sf(x)))

    def mass(self, x: Array) -> Array:
        low, high = self._range
        inside = np.where((low < x) & (x < high), super().mass(x), 0.0)
        return np.where(x == low, super().cdf(x), np.where(x == high, super().sf(x), inside))

    def logpdf(self, x: Array) -> Array:
        low, high = self._range
        return np.where((x <= low) | (x >= high), -np.inf, super().logpdf(x))
