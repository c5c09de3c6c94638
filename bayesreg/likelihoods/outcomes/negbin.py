"""Negative binomial regression: a count with mean μ = exp(x'β + offset) and variance μ + αμ².

With r = 1/α and the odds ψ = αμ,

    p(y) = Γ(y + r) / (Γ(r) y!) · ψʸ / (1 + ψ)^(y + r)

The likelihood levels off at the Poisson's as α → 0, so a flat prior on log α would be improper.
The prior is √α ~ exponential(1), and the working parameter is log α.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Indices
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.positive import InverseGammaMixture
from bayesreg.inference.contributions import Contributions
from bayesreg.likelihoods.outcomes.family import Observations, Values, index
from bayesreg.likelihoods.outcomes.poisson import Poisson
from bayesreg.likelihoods.outcomes.stirling import remainder
from bayesreg.posterior.base import Parameter, Sample
from bayesreg.priors.base import BoundPrior


class NegativeBinomialRows(Contributions):
    """Counts, whose indices are u = log(μ/y), or log μ for a zero, and log α.

    A row's value is that at u = 0, taken once for each distinct count, plus the change from there.
    That keeps the digits of large counts, and of a large r.
    """

    y: Array

    def _distinct(self, u: Array) -> tuple[Array, Array, Indices]:
        """r as a column, the distinct counts, and which of them each row has."""
        counts, which = np.unique(self.y, return_inverse=True)
        return np.exp(-u[1, :, :1].astype(float)), counts.astype(float), which

    def _gaps(self, u: Array, r: Array) -> tuple[Array, Array]:
        """μ, and z = (y − μ)/(r + μ)."""
        mean = np.maximum(self.y, 1) * np.exp(u[0])
        return mean, (self.y - mean) / (r + mean)

    def values(self, u: Array) -> Array:
        r, y, which = self._distinct(u)
        positive = np.maximum(y, 1)
        at_zero = remainder(y + r) - remainder(r) - remainder(positive)
        at_zero -= np.log(2 * np.pi * positive * (1 + y / r)) / 2
        at_zero = np.where(y > 0, at_zero, -r * np.log1p(1 / r)).astype(u.dtype)
        # The change is symmetric in (y, u) and (r, −u), so expand about the smaller of y and r.
        r, size = r.astype(u.dtype), np.maximum(self.y, 1)
        v, less = np.copysign(1, r - size) * u[0], np.minimum(size, r)
        change = np.where(r >= size, self.y, r) * v
        change -= (self.y + r) * np.log1p(less / (size + r) * np.expm1(v))
        return np.asarray(at_zero.take(which, axis=1) + change)

    def slopes(self, u: Array) -> Sequence[Array]:
        r, y, which = self._distinct(u)
        ways = (r * (remainder(r, 1) - remainder(y + r, 1)) - y / (y + r) / 2).astype(u.dtype)
        r = r.astype(u.dtype)
        mean, z = self._gaps(u, r)
        log_ratio = np.where(z > -0.5, np.log1p(z.clip(-0.5)), np.log((self.y + r) / (mean + r)))
        return [r * z, ways.take(which, axis=1) + r * (z - log_ratio)]

    def in_first_index(self, u: Array) -> tuple[Array, Array]:
        r = np.exp(-u[1, :, :1])
        mean, z = self._gaps(u, r)
        total = r + mean
        return r * z, (self.y + r) * (mean / total) * (-r / total)

    def curvatures(self, u: Array, slopes: Sequence[Array]) -> Sequence[Sequence[Array]]:
        r, y, which = self._distinct(u)
        ways = r**2 * (remainder(y + r, 2) - remainder(r, 2)) - y * (y / 2 + r) / (y + r) ** 2
        mean = self._gaps(u, r)[0]
        in_mean, cross = self.in_first_index(u)[1], -slopes[0] * (mean / (r + mean))
        in_alpha = ways.take(which, axis=1) + slopes[0] ** 2 / (self.y + r) - slopes[1]
        return [[in_mean, cross], [cross, in_alpha]]

    def signs(self) -> Array:
        return np.outer([-1.0, 0.0], self.y == 0)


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
        indices = np.stack([u, index(0 * data.X, ones)])
        return [NegativeBinomialRows(indices, data.weights, data.y, np.arange(len(data.y)))]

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
        factors = rng.gamma(1 / values["alpha"], values["alpha"], eta.shape)
        return super().draw(eta + np.log(factors), values, rng)
