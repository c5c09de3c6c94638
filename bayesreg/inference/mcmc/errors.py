"""The density of independent errors, as a sum over the rows, with its gradient.

The standardised errors are (Xu − y)/σ = [X y] a, where a = [u, −1]/σ. So one matrix product gives
them at many points, and a model of the errors needs to know nothing of the prior.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from bayesreg._util.arrays import Array, single
from bayesreg.inference.mcmc.density import blocks


@dataclass(frozen=True)
class ErrorDensity(ABC):
    """log p(θ) + Σᵢ log p(εᵢ/σ | θ), without the normal's constant −½ log 2π for each row."""

    columns: Array  # (k + 1, n): [X, (y − X origin)/unit] transposed
    origin: Array | float = field(default=0.0, kw_only=True)
    unit: float = field(default=1.0, kw_only=True)
    #: Whether θ often has a long tail that is harmless, since the rest hardly change along it.
    skewed: ClassVar[bool] = False

    @property
    @abstractmethod
    def size(self) -> int:
        """How many unconstrained numbers θ holds."""

    @abstractmethod
    def log_density(self, a: Array, theta: Array) -> Array:
        """(S,) values at (S, k + 1) `multipliers` and (S, size) values of θ."""

    @abstractmethod
    def gradient(self, a: Array, theta: Array) -> tuple[Array, Array]:
        """Its derivatives with respect to a and θ."""

    def multipliers(self, u: Array, log_sigma2: Array) -> Array:
        """The a that turns the columns into standardised errors."""
        a = np.empty((len(u), len(self.columns)), order="F")
        a[:, :-1], a[:, -1] = u - self.origin, -self.unit
        return np.asarray(a * np.exp(-log_sigma2 / 2)[:, None])

    def near(self, u: Array, sigma: float) -> Self:
        """In single precision, which holds the residuals at u and the changes from them."""
        columns = single(self.columns)
        columns[-1] = (self.columns[-1] - u @ self.columns[:-1]) / sigma
        return replace(self, columns=columns, origin=u, unit=sigma)

    def errors(self, a: Array) -> Iterator[tuple[slice, slice, Array]]:
        """Yield some of the points, some of the rows, and the standardised errors there."""
        a = a.astype(self.columns.dtype, order="C")
        for which, rows in blocks(len(a), self.columns.shape[1], a.itemsize):
            yield which, rows, a[which] @ self.columns[:, rows]

    def rounding(self, a: Array) -> Array:
        """What makes up for rounding 1/σ, which shifts all n errors the same way.

        Near the mode, the sum falls by n for each unit of log(1/σ).
        """
        return np.asarray(
            self.columns.shape[1] * (a[:, -1].astype(self.columns.dtype) / a[:, -1] - 1)
        )
