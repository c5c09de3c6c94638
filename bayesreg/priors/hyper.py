"""Priors on λ, the one number (g, τ² or the lasso's 1/λ²) that scales the variance of all slopes.

Each is a density of t = log λ, the variable that quadrature runs over.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import lgamma

import numpy as np

from bayesreg._util.arrays import Array


class Hyperprior(ABC):
    """The prior of λ, the factor that a mixture of normal priors puts on their variance.

    The parameter called `name` is λ**power. E(λ**c) exists for −a < c < b, the `tail_indices`.
    """

    name = "g"
    power = 1.0
    log_scale: float  # where the density of t is centred

    @property
    @abstractmethod
    def tail_indices(self) -> tuple[float, float]:
        """How fast the log density falls with t, far to the left and far to the right."""

    @abstractmethod
    def log_density(self, t: Array) -> Array:
        """The normalised log density of t = log λ."""


@dataclass(frozen=True)
class HyperGDensity(Hyperprior):
    """p(g) ∝ (1 + g / scale)^(−a/2)."""

    a: float
    log_scale: float = 0.0

    @property
    def tail_indices(self) -> tuple[float, float]:
        return 1.0, self.a / 2 - 1

    def log_density(self, t: Array) -> Array:
        u = t - self.log_scale
        return np.asarray(np.log(self.a / 2 - 1) + u - self.a / 2 * np.logaddexp(0, u))


@dataclass(frozen=True)
class InverseGammaDensity(Hyperprior):
    """g ~ inverse gamma(shape, scale). A shape of 1/2 makes the slopes Cauchy."""

    log_scale: float
    shape: float = 0.5

    @property
    def tail_indices(self) -> tuple[float, float]:
        return np.inf, self.shape

    def log_density(self, t: Array) -> Array:
        u = t - self.log_scale
        return np.asarray(-self.shape * u - np.exp(np.minimum(-u, 700)) - lgamma(self.shape))


@dataclass(frozen=True)
class HalfCauchyDensity(Hyperprior):
    """τ = √λ ~ half-Cauchy, with scale exp(log_scale / 2)."""

    name = "tau"
    power = 0.5
    tail_indices = (0.5, 0.5)
    log_scale: float = 0.0

    def log_density(self, t: Array) -> Array:
        u = t - self.log_scale
        return np.asarray(u / 2 - np.logaddexp(0, u) - np.log(np.pi))


class HalfCauchyPenalty(HalfCauchyDensity):
    """The lasso's penalty, whose reciprocal is half-Cauchy."""

    name = "lambda"
    power = -0.5


class GammaPenalty(InverseGammaDensity):
    """The lasso's penalty, whose square is gamma with rate exp(log_scale)."""

    name = "lambda"
    power = -0.5
