"""Proposals for AR errors, in which ρ comes from its posterior given some residuals."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.inference.mcmc.proposal import Mode, Proposal
from bayesreg.inference.mcmc.screening import Screened
from bayesreg.likelihoods.ar_conditional import ConditionalDensity, log_jacobian
from bayesreg.likelihoods.ar_process import coefficients, partials

_DRAWS = 800  # that give the moments of θ
_NEARLY_NORMAL = 0.3  # the variance of the log ratio to a normal density


@dataclass(frozen=True)
class ThetaProposal:
    """Draws of θ = atanh φ whose ρ nearly has this `density`."""

    density: ConditionalDensity
    rho: Screened

    @classmethod
    def fitted(
        cls, density: ConditionalDensity, start: Mode, rng: np.random.Generator
    ) -> Self | None:
        rho = Screened.fitted(density, start, rng)
        return None if rho is None else cls(density, rho)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return np.arctanh(partials(self.rho.draw(size, rng)))

    def log_density(self, points: Array) -> Array:
        phi = np.tanh(points)
        values = self.rho.log_density(coefficients(phi)) + log_jacobian(phi)
        # A draw that rounding has put on the boundary must get no weight, not an infinite one.
        return np.where(np.isfinite(values), values, np.inf)

    def towards(self, theta: Array, values: Array, rng: np.random.Generator) -> Self | None:
        """The proposal that best fits these values of a log density of θ."""
        phi = np.tanh(theta)
        density = self.density.towards(coefficients(phi), values - log_jacobian(phi))
        return self.fitted(density, self.rho.t.modes[0], rng)

    def normal(self, rng: np.random.Generator) -> tuple[Mode, bool]:
        """The normal with the same moments, and whether it is close."""
        theta = self.draw(_DRAWS, rng)
        normal = Mode.of(theta)
        gaps = self.log_density(theta) + normal.distances(theta) / 2
        noise = theta.shape[1] ** 2 / _DRAWS  # from estimating the moments
        return normal, bool(gaps.var() < _NEARLY_NORMAL + noise)


@dataclass(frozen=True, kw_only=True)
class ConditionalProposal(Proposal):
    """That proposal for θ, beside the usual one for the prior's scale t, at its `modes`."""

    theta: ThetaProposal

    def _split(self, points: Array) -> list[Array]:
        return np.hsplit(points, [len(self.theta.density.slopes)])

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return np.hstack([self.theta.draw(size, rng), super().draw(size, rng)])

    def log_density(self, points: Array) -> Array:
        theta, t = self._split(points)
        return self.theta.log_density(theta) + super().log_density(t)

    def towards(self, points: Array, values: Array, rng: np.random.Generator) -> Self | None:
        """The proposal whose part for θ best fits these values of the log posterior."""
        theta, t = self._split(points)
        moved = self.theta.towards(theta, values - super().log_density(t), rng)
        return None if moved is None else replace(self, theta=moved)

    def refit(self, points: Array, weights: Array) -> Proposal:
        return replace(self, modes=super().refit(self._split(points)[1], weights).modes)
