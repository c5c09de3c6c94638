"""Predictions of log(wage) or sqrt(wage) as distributions of wage."""

from dataclasses import dataclass

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.transformed import Transformed
from bayesreg.hypotheses import Monotone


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
