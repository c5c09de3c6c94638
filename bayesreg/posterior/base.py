"""What every joint distribution offers, so that results never ask which prior made a fit."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.distributions.base import Distribution
from bayesreg.linalg.affine import AffineMap


class Estimate(NamedTuple):
    """A number and its Monte Carlo error, which is 0 when it is exact."""

    value: float
    mcse: float = 0.0


class Parameter(NamedTuple):
    """A scalar parameter beside the coefficients, and the interval in which it lies."""

    name: str
    support: tuple[float, float] = (-np.inf, np.inf)


class Sample(NamedTuple):
    """Joint draws. Markov chains lie one after another; `chains = 0` marks independent draws."""

    beta: Array  # (S, k)
    parameters: Mapping[str, Array]  # (S,) each; "sigma2" first, if the model has it
    chains: int = 0

    def take(self, which: Mask | Indices | slice) -> "Sample":
        return Sample(self.beta[which], {n: v[which] for n, v in self.parameters.items()})


class LinearPredictive(NamedTuple):
    """The predictive distribution of m quantities, A β + shift + σ √noise ε with ε ~ t(df).

    A field that depends on other parameters has a leading axis of length J. Without σ², σ is 1.
    """

    A: Array  # (m, k) or (J, m, k)
    shift: Array | float = 0.0  # (m,) or (J, m)
    noise: Array | float = 0.0  # (m,) or (J, m)
    df: Array | float = np.inf  # or (J, 1)

    def through(self, coefficients: AffineMap) -> "LinearPredictive":
        """The same quantities in terms of θ, where β = origin + basis θ."""
        A, shift = coefficients.restate(self.A, self.shift)
        return self._replace(A=A, shift=shift)


#: Gives the predictive distribution at J values of the parameters other than β and σ².
Conditional: TypeAlias = Callable[[Mapping[str, Array]], LinearPredictive]
#: A posterior of draws also gives it the (J, k) draws of β, under this key. Where A would differ
#: from draw to draw, it is quicker to put that part of Aβ into the shift.
COEFFICIENTS = "(coefficients)"


@dataclass(frozen=True)
class Region:
    """The polyhedron of coefficients with lower < A β < upper."""

    A: Array  # (m, k)
    lower: Array
    upper: Array

    def through(self, coefficients: AffineMap) -> "Region":
        """The same region in terms of θ, where β = origin + basis θ."""
        A, shift = coefficients.restate(self.A)
        return Region(A, self.lower - shift, self.upper - shift)

    def holds(self, beta: Array) -> Mask:
        values = beta @ self.A.T
        return np.asarray(((values > self.lower) & (values < self.upper)).all(axis=1))


class Posterior(ABC):
    """A joint distribution of k coefficients β and any scalar parameters, such as σ²."""

    @property
    @abstractmethod
    def parameters(self) -> tuple[str, ...]:
        """The names of the parameters besides β, with "sigma2" first if there is one."""

    @abstractmethod
    def cov(self) -> Array:
        """The covariance of β; NaN or inf where it does not exist."""

    @abstractmethod
    def centre(self) -> Array:
        """The mean of β; its centre of symmetry where the tails are too heavy for a mean."""

    @abstractmethod
    def predictive(self, conditional: Conditional) -> Distribution:
        """The marginals of the quantities that `conditional` describes."""

    @abstractmethod
    def parameter(self, name: str, power: float = 1.0) -> Distribution:
        """The marginal of a parameter, or of a power of "sigma2"."""

    @abstractmethod
    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        """Exactly `size` joint draws."""

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        """The draws behind simulated answers: `size` fresh ones, or all that a sampler kept."""
        return self.stored_draws() or self.sample(size, rng)

    def sample_for_prediction(self, size: int, rng: np.random.Generator) -> Sample:
        """Joint draws of the parameters as `predictive` uses them, before any is replaced."""
        return self.sample(size, rng)

    def stored_draws(self) -> Sample | None:
        """The draws behind the estimates, or None if those are exact."""
        return None

    def truncated(self, region: Region) -> "tuple[Posterior, Estimate] | None":
        """Itself given the region, and log Pr(region), if it has a way of its own to find them."""
        return None

    def about(self, coefficients: Mask) -> "Posterior":
        """The posterior whose draws answer a question that involves these coefficients."""
        return self

    def linear(self, A: Array, shift: Array | float = 0.0) -> Distribution:
        """The marginals of A β + shift."""
        return self.predictive(lambda _: LinearPredictive(A, shift))
