"""Poisson regression: a count with mean and variance μ = exp(x'β + offset).

log p(y) = y log μ − μ − log y!
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Mask
from bayesreg.distributions import variates
from bayesreg.inference.contributions import Contributions
from bayesreg.likelihoods.outcomes.family import Family, Observations, Values, index
from bayesreg.likelihoods.outcomes.stirling import remainder

_LARGE = 30


class PoissonRows(Contributions):
    """Counts, whose index is u = log(μ/y), or log μ for a zero. That keeps large counts' digits."""

    y: Array

    def values(self, u: Array) -> Array:
        # expm1 takes ten times as long, and only a large count needs its digits.
        values: Array = np.expm1(u[0]) if self.y.max(initial=0) > _LARGE else np.exp(u[0]) - 1
        values *= -np.maximum(self.y, 1)
        u[0] *= self.y
        values += u[0]
        return values

    def slopes(self, u: Array) -> Sequence[Array]:
        return [self.y - np.maximum(self.y, 1) * np.exp(u[0])]

    def curvatures(self, u: Array, slopes: Sequence[Array]) -> Sequence[Sequence[Array]]:
        return [[-np.maximum(self.y, 1) * np.exp(u[0])]]

    def constants(self) -> Array:
        y = np.maximum(self.y, 1).astype(float)
        return np.asarray(-remainder(y) - np.log(2 * np.pi * y) / 2)

    def signs(self) -> Array:
        return np.where(self.y == 0, -1.0, 0.0)


@dataclass(frozen=True)
class Poisson(Family):
    """Counts whose variance equals their mean."""

    kind = "count"

    @property
    def name(self) -> str:
        return "poisson"

    def describe(self, response: str) -> str:
        return "Poisson, with a log link"

    def possible(self, y: Array) -> Mask:
        return np.asarray((y >= 0) & (y == np.floor(y)) & (y < np.inf))

    def complaint(self, response: str, found: str) -> str:
        return (
            f"A count is a whole number that is not negative, but {response} is {found}. Correct "
            "those rows. For a rate, model the count and pass its denominator as exposure=."
        )

    def contributions(self, data: Observations) -> list[Contributions]:
        n = len(data.y)
        u = index(data.X, np.zeros((0, n)), data.offset - np.log(np.maximum(data.y, 1)))
        return [PoissonRows(u[None], data.weights, data.y, np.arange(n))]

    def start(self, data: Observations) -> Array:
        return data.coefficients(np.log(data.y + 0.5))

    def mean(self, eta: Array, values: Values) -> Array:
        return np.asarray(np.exp(eta))

    def slopes(self, eta: Array, values: Values) -> Array:
        return self.responses(eta, values)

    def variance(self, eta: Array, values: Values) -> Array:
        return self.mean(eta, values)

    def cdf(self, y: Array, eta: Array, values: Values) -> Array:
        return np.where(y < 0, 0.0, special.gammaincc(np.floor(y) + 1, np.exp(eta)))

    def draw(self, eta: Array, values: Values, rng: np.random.Generator) -> Array:
        return variates.poisson(np.exp(eta), rng)
