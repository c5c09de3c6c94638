"""Negative binomial regression: a count with mean μ = exp(x'β + offset) and variance μ + αμ².

With r = 1/α and the odds ψ = αμ,

    p(y) = Γ(y + r) / (Γ(r) y!) · ψʸ / (1 + ψ)^(y + r)

The likelihood levels off at the Poisson's as α → 0, so a flat prior on log α would be improper.
The prior is √α ~ exponential(1), and the working parameter is log α.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array
from bayesreg.distributions import variates
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.positive import InverseGammaMixture
from bayesreg.inference.contributions import Contributions
from bayesreg.likelihoods.outcomes.family import Observations, Values, index
from bayesreg.likelihoods.outcomes.poisson import Poisson
from bayesreg.likelihoods.outcomes.stirling import remainder
from bayesreg.posterior.base import Parameter, Sample
from bayesreg.priors.base import BoundPrior

_SMALL_TOTAL = 100  # of y + r, which multiplies the rounding error of log(1 + x)


class NegativeBinomialRows(Contributions):
    """The part of log p(y) that depends on μ. Its indices are u = log(μ/y) and log α.

    It is the change from u = 0, which keeps the digits of large counts and of a large r. For a
    zero, u is log μ and this is all of log p(y).
    """

    y: Array

    def _gaps(self, u: Array) -> tuple[Array, Array, Array]:
        """r, μ, and z = (y − μ)/(r + μ)."""
        r, mean = np.exp(-u[1]), np.maximum(self.y, 1) * np.exp(u[0])
        return r, mean, (self.y - mean) / (r + mean)

    def values(self, u: Array) -> Array:
        # The change is symmetric in (y, u) and (r, −u), so expand about the smaller of y and r.
        r, zero = np.exp(-u[1]), (self.y == 0).astype(u[0].dtype)
        v, less, total = np.copysign(1, r - self.y) * u[0], np.minimum(self.y, r), self.y + r
        # Without AVX-512, expm1 and log1p are much slower than exp and log.
        plain = self.y.max() + r.max() < _SMALL_TOTAL
        change = np.exp(v) if plain else np.expm1(v)
        change += zero - 1 if plain else zero
        change *= (less + zero) / total
        change = np.log(change + 1) if plain else np.log1p(change)
        change *= total
        v *= less
        return np.asarray(np.subtract(v, change, out=v))

    def slopes(self, u: Array) -> Sequence[Array]:
        r, mean, z = self._gaps(u)
        log_ratio = np.log1p(z.clip(-0.5))
        np.log((self.y + r) / (mean + r), out=log_ratio, where=z <= -0.5)
        return [r * z, r * (z - log_ratio)]

    def in_first_index(self, u: Array) -> tuple[Array, Array]:
        r, mean, z = self._gaps(u)
        total = r + mean
        return r * z, (self.y + r) * (mean / total) * (-r / total)

    def curvatures(self, u: Array, slopes: Sequence[Array]) -> Sequence[Sequence[Array]]:
        r, mean, _ = self._gaps(u)
        in_mean, cross = self.in_first_index(u)[1], -slopes[0] * (mean / (r + mean))
        return [[in_mean, cross], [cross, slopes[0] ** 2 / (self.y + r) - slopes[1]]]

    def signs(self) -> Array:
        return np.outer([-1.0, 0.0], self.y == 0)


class AtOwnMean(Contributions):
    """The rest: log p(y) at μ = y, for counts above zero. Its index is log α."""

    y: Array

    def _each(self, f: Callable[[Array, Array], Array], u: Array) -> Array:
        """f(y, r), which is found once for each distinct count."""
        counts, which = np.unique(self.y, return_inverse=True)
        values = f(counts.astype(float), np.exp(-u[0, :, :1].astype(float)))
        return values.astype(u.dtype).take(which, axis=1)

    def values(self, u: Array) -> Array:
        return self._each(lambda y, r: remainder(y + r) - remainder(r) - np.log1p(y / r) / 2, u)

    def slopes(self, u: Array) -> Sequence[Array]:
        def slope(y: Array, r: Array) -> Array:
            return r * (remainder(r, 1) - remainder(y + r, 1)) - y / (y + r) / 2

        return [self._each(slope, u)]

    def curvatures(self, u: Array, slopes: Sequence[Array]) -> Sequence[Sequence[Array]]:
        def bend(y: Array, r: Array) -> Array:
            return r**2 * (remainder(y + r, 2) - remainder(r, 2)) - y * (y / 2 + r) / (y + r) ** 2

        return [[self._each(bend, u) - slopes[0]]]

    def constants(self) -> Array:
        y = self.y.astype(float)
        return np.asarray(-remainder(y) - np.log(2 * np.pi * y) / 2)

    def compressed(self) -> Self:
        counts, first, which = np.unique(self.y, return_index=True, return_inverse=True)
        weights = np.bincount(which, self.weights).astype(float)
        return replace(self, indices=self.indices[:, :, first], weights=weights, y=counts)


class ExponentialRoot(Contributions):
    """The log density of u = log α when √α ~ exponential(1): u/2 − exp(u/2) − log 2."""

    def values(self, u: Array) -> Array:
        return np.asarray(u[0] / 2 - np.exp(u[0] / 2))

    def slopes(self, u: Array) -> Sequence[Array]:
        return [(1 - np.exp(u[0] / 2)) / 2]

    def curvatures(self, u: Array, slopes: Sequence[Array]) -> Sequence[Sequence[Array]]:
        return [[-np.exp(u[0] / 2) / 4]]

    def constants(self) -> float:
        return -float(np.log(2))


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Poisson counts whose means are multiplied by gamma variables with mean 1 and variance α."""

    scales = 1

    @property
    def name(self) -> str:
        return "negbin"

    def describe(self, response: str) -> str:
        return "negative binomial, with a log link and variance mu + alpha mu^2"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("alpha", (0.0, np.inf)),)

    def contributions(self, data: Observations) -> list[Contributions]:
        ones = np.ones((1, len(data.y)))
        u = index(data.X, 0 * ones, data.offset - np.log(np.maximum(data.y, 1)))
        indices, some = np.stack([u, index(0 * data.X, ones)]), np.flatnonzero(data.y)
        return [
            NegativeBinomialRows(indices, data.weights, data.y, np.arange(len(data.y))),
            AtOwnMean(indices[1:, :, some], data.weights[some], data.y[some], some),
        ]

    def start(self, data: Observations) -> Array:
        # The variance of log y is about α + 1/μ. Far above that, log α has no curvature to go by.
        beta = super().start(data)
        residuals = np.log(data.y + 0.5) - data.X @ beta - data.offset
        return np.append(beta, np.log(np.mean(residuals**2) + 1 / (1 + data.y.max())))

    def log_prior(self, prior: BoundPrior) -> tuple[list[Contributions], float]:
        parts, constant = super().log_prior(prior)
        log_alpha = index(np.zeros((1, len(prior.flat))), np.ones((1, 1)))
        return [*parts, ExponentialRoot(log_alpha[None], np.ones(1))], constant

    def natural(self, points: Array) -> Sample:
        return Sample(points[:, :-1], {"alpha": np.exp(points[:, -1])})

    def working(self, sample: Sample) -> Array:
        return np.column_stack([sample.beta, np.log(sample.parameters["alpha"])])

    def prior_parameters(self) -> Mapping[str, Distribution]:
        # An exponential is the reciprocal of an inverse gamma(1, 1).
        return {"alpha": InverseGammaMixture(np.ones(1), 1.0, np.ones(1), -2.0)}

    def describe_prior(self, linear: str) -> str:
        return f"{super().describe_prior(linear)}; sqrt(alpha) ~ exponential(1)"

    def variance(self, eta: Array, values: Values) -> Array:
        return np.asarray(np.exp(eta) + values["alpha"] * np.exp(2 * eta))

    def cdf(self, y: Array, eta: Array, values: Values) -> Array:
        p = special.expit(-eta - np.log(values["alpha"]))
        return np.where(y < 0, 0.0, special.betainc(1 / values["alpha"], np.floor(y) + 1, p))

    def draw(self, eta: Array, values: Values, rng: np.random.Generator) -> Array:
        factors = variates.gamma(1 / values["alpha"][:, 0], eta.shape[1], rng).T
        factors *= values["alpha"]
        factors *= np.exp(eta)
        return variates.poisson(factors, rng)
