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
from bayesreg.inference.mcmc.density import blocks, tolerable_bias
from bayesreg.inference.mcmc.scales import PriorVariances
from bayesreg.inference.mcmc.target import State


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

    def at(self, state: State) -> Array:
        """The log density in each state."""
        return self.log_density(self.multipliers(state.u, np.log(state.sigma2[:, 0])), state.theta)

    def near(self, trials: State) -> tuple[Self, float]:
        """The quickest form that is right at these states, and the mean error of its log.

        They are spread as the posterior is, and the first is at its centre.
        """
        exact = self.at(trials)
        for quick in self._approximations(trials):
            if (bias := tolerable_bias((quick.at(trials) - exact)[exact > -np.inf])) is not None:
                return quick, bias
        return self, 0.0

    def rough(self, trials: State) -> Self:
        """A much quicker form that is roughly right at these states, or else this one."""
        return self

    def _approximations(self, trials: State) -> Iterator[Self]:
        """Single precision, which holds the residuals at the centre and the changes from them."""
        u, sigma, columns = trials.u[0], np.sqrt(trials.sigma2[0, 0]), single(self.columns)
        columns[-1] = (self.columns[-1] - u @ self.columns[:-1]) / sigma
        yield replace(self, columns=columns, origin=u, unit=sigma)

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


def log_prior(state: State, scales: PriorVariances) -> Array:
    """What `ErrorDensity.at` lacks of the posterior density, with the variances in logs."""
    _, t, sigma2, u, local = state
    logs = np.log(local) if scales.local is not None else np.zeros((1, scales.p))
    variances, log_sigma2 = np.exp(logs) * scales.common(t)[:, None], np.log(sigma2[:, 0])
    squares = scales.squares + (u[:, : scales.p] ** 2 / variances).sum(axis=1)
    values = scales.log_variance(log_sigma2, squares) + scales.log_prior(t)
    values -= (u.shape[1] * log_sigma2 + np.log(variances).sum(axis=1)) / 2
    return values if scales.local is None else values + scales.local.log_density(logs).sum(axis=1)
