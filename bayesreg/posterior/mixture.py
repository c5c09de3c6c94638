"""Exact posteriors of the normal linear model: normal–inverse gamma, given at most one scalar."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.tolerances import LARGE_BLOCK
from bayesreg.distributions.base import Distribution, existing_spread
from bayesreg.distributions.bounded import Bounded
from bayesreg.distributions.grid import Grid
from bayesreg.distributions.positive import InverseGammaMixture, LogGrid
from bayesreg.distributions.student import StudentMixture, t_variance
from bayesreg.posterior.base import Conditional, LinearPredictive, Posterior, Sample
from bayesreg.posterior.draws import apply

_ORTHOGONAL = 1e-12  # a loading this small beside its terms is rounding error
_LEAST_CHI2 = 1e-200  # with df near zero a χ² underflows, and the draw would be infinite


class Components(NamedTuple):
    """J normal–inverse gamma distributions; with infinite df, σ² is known to be s2.

    σ² ~ scaled inverse χ²(df, s2), and β | σ² = mean + (σ/s) basis (scales · z), z standard normal.
    """

    mean: Array  # (J, k)
    basis: Array  # (k, r), or (J, k, r)
    scales: Array  # (J, r)
    s2: Array  # (J,)
    df: float

    def take(self, which: Indices | slice) -> "Components":
        basis = self.basis if self.basis.ndim == 2 else self.basis[which]
        return Components(self.mean[which], basis, self.scales[which], self.s2[which], self.df)

    def loadings(self, A: Array) -> Array:
        """(J, m, r): how each row of Aβ moves with z."""
        return (A @ self.basis) * self.scales[:, None, :]

    def project(self, quantities: LinearPredictive) -> tuple[Array, Array]:
        """The location and squared scale, (J, m) each, of the quantities."""
        directions, squares = self._directions(quantities.A), self.scales**2
        if directions is self.basis and directions.ndim == 2 and len(squares) == 1:
            variance = np.einsum("mr,mr,jr->jm", directions, directions, squares)  # with no copy
        else:
            spare = None if directions is self.basis else directions
            variance = apply(np.square(directions, out=spare), squares)
        loc = apply(quantities.A, self.mean) + quantities.shift
        return loc, variance + self.s2[:, None] * quantities.noise

    def _directions(self, A: Array) -> Array:
        """A basis, sparing a wide model the k³ product when A only asks for each coefficient."""
        k = A.shape[1]
        identity = len(A) == k > 100 and (A.diagonal() == 1).all() and np.count_nonzero(A) == k
        return self.basis if identity else A @ self.basis

    def draw(self, z: Array, radius: Array) -> tuple[Array, Array]:
        """β and σ² from standard t draws z = normal / radius; one component, or one a draw."""
        return self.mean + apply(self.basis, self.scales * z), self.s2 / radius**2


@dataclass(frozen=True)
class Mixing(ABC):
    """The mixing parameter, such as g or ρ: a function of the t whose density is `grid`."""

    name: str
    grid: Grid

    @abstractmethod
    def values(self, t: Array) -> Array: ...

    @abstractmethod
    def marginal(self, power: float) -> Distribution: ...


@dataclass(frozen=True)
class LogMixing(Mixing):
    """A positive parameter exp(exponent · t)."""

    tail_indices: tuple[float, float]  # E exp(ct) exists for −tail_indices[0] < c < tail_indices[1]
    exponent: float = 1.0

    def values(self, t: Array) -> Array:
        return np.exp(self.exponent * t)

    def marginal(self, power: float) -> Distribution:
        return LogGrid(self.grid, self.tail_indices, self.exponent * power)


class CorrelationMixing(Mixing):
    """A correlation tanh t."""

    def values(self, t: Array) -> Array:
        return np.tanh(t)

    def marginal(self, power: float) -> Distribution:
        return Bounded(self.grid)


class HeavyTails(NamedTuple):
    """The directions in which a scale mixture has moments only below `tail_index`."""

    tail_index: float
    directions: Mask
    noise: bool


@dataclass(frozen=True)
class Mixture(Posterior):
    """The mixture ∫ given(t) p(t) dt of normal–inverse gammas; without `mixing`, given(0)."""

    given: Callable[[Array], Components]
    mixing: Mixing | None = None
    heavy: HeavyTails | None = None
    #: 1/σ² has moments only below this order, where mixing lets s2 approach zero.
    precision_tail_index: float = np.inf
    #: Whether t is only a device, as is the scale that makes a sandwich's t a mixture of normals.
    latent: bool = False

    @property
    def nodes(self) -> Array:
        return np.zeros(1) if self.mixing is None else self.mixing.grid.nodes

    @property
    def weights(self) -> Array:
        return np.ones(1) if self.mixing is None else self.mixing.grid.weights

    @cached_property
    def components(self) -> Components:
        return self.given(self.nodes)

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(["sigma2", *self.mixed(self.nodes[:1])]))

    def mixed(self, t: Array) -> Mapping[str, Array]:
        return {} if self.mixing is None else {self.mixing.name: self.mixing.values(t)}

    def centre(self) -> Array:
        return self.weights @ self.components.mean

    def cov(self) -> Array:
        parts, k = self.components, self.components.mean.shape[1]
        between = (parts.mean - self.centre()) * np.sqrt(self.weights)[:, None]
        if parts.basis.ndim == 2:
            within = (parts.basis * np.sqrt(self.weights @ parts.scales**2)).T
        else:
            factors = parts.basis * (parts.scales * np.sqrt(self.weights)[:, None])[:, None, :]
            within = factors.transpose(0, 2, 1).reshape(-1, k)
        cov = within.T @ within * t_variance(parts.df) + between.T @ between
        return mask_covariance(cov, self.linear(np.eye(k)).tail_index)

    def mixing_tail_index(self, quantities: LinearPredictive) -> float | Array:
        if self.heavy is None:
            return np.inf
        basis = self.components.basis[:, self.heavy.directions]
        loaded = np.abs(quantities.A @ basis) > _ORTHOGONAL * (np.abs(quantities.A) @ np.abs(basis))
        heavy = loaded.any(axis=1) | (self.heavy.noise & np.greater(quantities.noise, 0))
        return np.where(heavy, self.heavy.tail_index, np.inf)

    def predictive(self, conditional: Conditional) -> Distribution:
        quantities = conditional(self.mixed(self.nodes))
        loc, variance = self.components.project(quantities)
        tail_index, df = self.mixing_tail_index(quantities), self.components.df
        return StudentMixture(self.weights, loc, np.sqrt(variance), df, tail_index, smooth=True)

    def parameter(self, name: str, power: float = 1.0) -> Distribution:
        if self.mixing is not None and name == self.mixing.name:
            return self.mixing.marginal(power)
        shape = self.components.df / 2
        if shape == np.inf:  # σ² is known
            value = self.components.s2[:, None] ** power
            return StudentMixture(self.weights, value, 0 * value, np.inf)
        limits = (self.precision_tail_index, np.inf)
        return InverseGammaMixture(self.weights, shape, shape * self.components.s2, power, limits)

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        k, r = self.components.basis.shape[-2:]
        df = self.components.df
        t = np.zeros(size) if self.mixing is None else self.mixing.grid.sample(size, rng)
        beta, sigma2 = np.empty((size, k)), np.empty(size)
        numbers_a_draw = max(k, 1) * (max(r, 1) if self.components.basis.ndim == 3 else 1)
        block = max(LARGE_BLOCK // numbers_a_draw, 1)
        for start in range(0, size, block):
            rows = slice(start, start + block)
            count = len(t[rows])
            parts = self.components if self.mixing is None else self.given(t[rows])
            squares = np.ones(count) if df == np.inf else rng.chisquare(df, count) / df
            radius = np.sqrt(np.maximum(squares, _LEAST_CHI2))
            z = rng.standard_normal((count, r)) / radius[:, None]
            beta[rows], sigma2[rows] = parts.draw(z, radius)
        return Sample(beta, {"sigma2": sigma2, **self.mixed(t)})


def mask_covariance(cov: Array, tail_index: float | Array) -> Array:
    """The covariance, with NaN or inf for the entries that the tails are too heavy for."""
    tail_index = np.broadcast_to(tail_index, len(cov))
    with np.errstate(divide="ignore"):
        undefined = 1 / tail_index + 1 / tail_index[:, None] >= 1
    fixed = np.diag(cov) == 0
    masked = np.where(undefined & ~fixed & ~fixed[:, None], np.nan, cov)
    np.fill_diagonal(masked, existing_spread(np.diag(cov), tail_index))
    return masked


def _constant(component: Components, t: Array) -> Components:
    return component


def closed_form(mean: Array, basis: Array, s2: float, df: float) -> Mixture:
    """The normal–inverse gamma β | σ² ~ N(mean, σ² basis basis'), σ² ~ scaled inv-χ²(df, s2)."""
    scales = np.full((1, basis.shape[1]), np.sqrt(s2))
    component = Components(mean[None], basis, scales, np.array([s2]), float(df))
    return Mixture(partial(_constant, component))  # a lambda could not be pickled
