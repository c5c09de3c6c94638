"""The prior as samplers see it: u ~ N(0, σ² · common scale · local variances), and σ²'s own.

At most one number t sets the common scale. It is log λ under a hyperprior. Under `Normal` it is
log σ², and the scale is 1/σ².
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array
from bayesreg.inference.mcmc.gaussian import Gaussian
from bayesreg.priors.base import BoundPrior
from bayesreg.priors.hyper import Hyperprior


class Local(ABC):
    """The prior of each coefficient's own variance."""

    @abstractmethod
    def log_density(self, logs: Array) -> Array:
        """The density of the variance's log."""

    @abstractmethod
    def draw(self, variances: Array, squares: Array, rng: np.random.Generator) -> Array:
        """New variances, given the squares of normal numbers that have them."""


class HorseshoeLocal(Local):
    """The horseshoe's local variances, whose square roots are half-Cauchy."""

    def log_density(self, logs: Array) -> Array:
        return np.asarray(-np.log(2 * np.pi * np.cosh(logs / 2)))

    def draw(self, variances: Array, squares: Array, rng: np.random.Generator) -> Array:
        # The precision has density ∝ exp(−η squares/2) / (1 + η), and 1/(1 + η) = ∫ e^(−v(1 + η)).
        precisions, rate = 1 / variances, squares / 2
        for first, second in rng.standard_exponential((2, 2, *squares.shape)):
            precisions = second / (rate + first / (1 + precisions))
        return np.asarray(1 / precisions)


class LassoLocal(Local):
    """The lasso's local variances: exponential with mean 2, which makes a coefficient Laplace."""

    def log_density(self, logs: Array) -> Array:
        return np.asarray(logs - np.exp(logs) / 2 - np.log(2))

    def draw(self, variances: Array, squares: Array, rng: np.random.Generator) -> Array:
        # The reciprocal of an inverse Gaussian, in a form that cannot cancel near zero.
        size, half = np.sqrt(squares), rng.standard_normal(squares.shape) ** 2 / 2
        root = size + half + np.sqrt(half * (half + 2 * size))
        first = rng.random(squares.shape) * (root + size) < root
        return np.asarray(np.where(first, root, squares / root))


_LOCALS = {"lasso": LassoLocal(), "horseshoe": HorseshoeLocal()}


@dataclass(frozen=True)
class PriorVariances:
    """The variances of the prior: σ², a common scale and any local ones. t is (J, size)."""

    p: int
    df: float  # of σ², once u is integrated out
    squares: float  # ν₀s₀²
    scaled: bool
    hyper: Hyperprior | None
    local: Local | None

    @classmethod
    def of(cls, prior: BoundPrior, df: float) -> "PriorVariances":
        p, hyper = len(prior.root), prior.hyper
        local = _LOCALS[prior.local] if prior.local and p else None
        return cls(p, df, prior.nu * prior.s2, prior.scaled or not p, hyper, local)

    @property
    def size(self) -> int:
        return int(self.hyper is not None or not self.scaled)

    def common(self, t: Array) -> Array:
        return np.exp(t[:, 0] if self.scaled else -t[:, 0]) if self.size else np.ones(1)

    def log_prior(self, t: Array) -> Array | float:
        return 0.0 if self.hyper is None else self.hyper.log_density(t[:, 0])

    def log_variance(self, log_sigma2: Array, squares: Array) -> Array:
        """The terms of the joint density that hold σ²."""
        return np.asarray(-(self.df * log_sigma2 + squares * np.exp(-log_sigma2)) / 2)

    def log_marginal(self, gaussian: Gaussian, t: Array) -> Array:
        """log p(y, t), with u integrated out, and σ² too where t is not its log."""
        if not self.scaled:
            return gaussian.log_height + self.log_variance(t[:, 0], gaussian.squares)
        return gaussian.log_height + self.log_integral(gaussian.squares) + self.log_prior(t)

    def log_integral(self, squares: Array | float) -> Array:
        """The log integral of those terms over log σ²."""
        return np.asarray(special.gammaln(self.df / 2) - self.df / 2 * np.log(squares / 2))

    def draw_sigma2(self, squares: Array, t: Array, rng: np.random.Generator) -> Array:
        return squares / rng.chisquare(self.df, len(t)) if self.scaled else np.exp(t[:, 0])

    def named(self, t: Array) -> dict[str, Array]:
        return {} if self.hyper is None else {self.hyper.name: np.exp(self.hyper.power * t[:, 0])}
