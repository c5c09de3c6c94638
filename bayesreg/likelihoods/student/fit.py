"""A mode of a posterior under Student t errors, and whether two modes fit different rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.inference.mcmc.target import State

APART = 0.3  # the `share` by which residuals differ between distinct modes


def differ(first: Array, second: Array, width: Array | float, share: float) -> Mask:
    """Which residuals differ: beside the squared `width` of the t, or for outliers by a ratio."""
    return np.asarray((first - second) ** 2 > share * (first**2 + second**2 + 2 * width))


@dataclass(frozen=True, eq=False)
class Fit:
    """A mode, with its residuals and the log of its mass by Laplace's approximation."""

    state: State
    df: float
    residuals: Array
    log_mass: float

    @cached_property
    def weights(self) -> Array:
        return (self.df + 1) / (self.df + self.residuals**2 / self.state.sigma2.item())

    @property
    def outliers(self) -> Mask:
        return self.residuals**2 > max(2 * self.df, 9) * self.state.sigma2.item()

    @property
    def width(self) -> float:
        """The squared size of a residual that starts to lose weight."""
        return float(min(self.df, 4) * self.state.sigma2.item())

    def changed(self, residuals: Array, share: float = 0.05) -> Mask:
        """The rows whose residuals are not these."""
        return differ(self.residuals, residuals, self.width, share)

    def resembles(self, residuals: Array) -> bool:
        """Whether these residuals change no row, or are those of a fit within one posterior sd."""
        if not self.changed(residuals).any():
            return True
        return bool(self.weights @ (self.residuals - residuals) ** 2 < self.state.sigma2.item())
