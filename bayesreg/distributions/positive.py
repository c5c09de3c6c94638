"""Marginals of positive parameters (σ², σ, the precision, g, τ), closed under powers."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Indices
from bayesreg.distributions.base import Distribution, invert
from bayesreg.distributions.grid import Grid
from bayesreg.distributions.student import log_sum_exp

_LARGE_SHAPE = 1e5  # from here SciPy's gamma functions lose digits, and expansions take over


def _lower_gamma_tail(shape: float, x: Array) -> Array:
    """The gamma cdf. Far in the tail of a large shape it uses Temme's (1979) expansion."""
    if shape < _LARGE_SHAPE:
        return np.asarray(special.gammainc(shape, x))
    with np.errstate(all="ignore"):
        gap = x / shape - 1
        eta = -np.sqrt(2 * (gap - np.log1p(gap)))
        z = eta * np.sqrt(shape)
        correction = np.exp(-z * z / 2) / np.sqrt(2 * np.pi * shape) * (1 / gap - 1 / eta)
        far = special.ndtr(z) - correction
    return np.where(gap * np.sqrt(shape) < -4, far, special.gammainc(shape, x))


class _LogScale(Distribution):
    """A positive variable X = exp(exponent · T), where a subclass gives the distribution of T."""

    exponent: float
    tail_indices: tuple[float, float]  # E exp(cT) exists for −tail_indices[0] < c < tail_indices[1]

    @abstractmethod
    def _tail(self, t: Array, sign: int) -> Array:
        """Pr(T ≤ t) for sign 1, and Pr(T ≥ t) for sign −1."""

    @abstractmethod
    def _quantile(self, q: Array, sign: int) -> Array: ...

    @abstractmethod
    def _logpdf(self, t: Array) -> Array: ...

    @property
    @abstractmethod
    def _moments(self) -> tuple[float, float]:
        """The mean and sd of X; called only if the mean exists."""

    def power(self, exponent: float) -> Distribution:
        return replace(self, exponent=self.exponent * exponent)  # type: ignore[type-var]

    @property
    def tail_index(self) -> float:  # type: ignore[override]
        lower, upper = self.tail_indices
        return (upper if self.exponent > 0 else lower) / abs(self.exponent)

    @property
    def _sign(self) -> int:
        return 1 if self.exponent > 0 else -1

    def _log(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(np.maximum(x, 0)) / self.exponent)

    def _exp(self, t: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(self.exponent * t)

    def mean(self) -> Array:
        return np.array([self._moments[0] if self.tail_index > 1 else np.inf])

    def std(self) -> Array:
        return np.array([self._moments[1] if self.tail_index > 2 else np.inf])

    def cdf(self, x: Array) -> Array:
        return self._tail(self._log(x), self._sign)

    def sf(self, x: Array) -> Array:
        return self._tail(self._log(x), -self._sign)

    def ppf(self, q: Array) -> Array:
        return self._exp(self._quantile(q, self._sign))

    def isf(self, q: Array) -> Array:
        return self._exp(self._quantile(q, -self._sign))

    def logpdf(self, x: Array) -> Array:
        outside = (x <= 0) | (x == np.inf)
        t = self._log(np.where(outside, 1.0, x))
        density = self._logpdf(t) - self.exponent * t - np.log(abs(self.exponent))
        return np.where(outside, -np.inf, density)


@dataclass(frozen=True)
class InverseGammaMixture(_LogScale):
    """A mixture of inverse gammas, σ² ~ Σⱼ weightⱼ IG(shape, scaleⱼ), raised to `exponent`."""

    weights: Array
    shape: float
    scales: Array
    exponent: float = 1.0
    #: Limits on the moments of 1/σ² and σ² that mixing adds.
    mixing_tail_indices: tuple[float, float] = (np.inf, np.inf)

    @property
    def tail_indices(self) -> tuple[float, float]:  # type: ignore[override]
        return self.mixing_tail_indices[0], min(self.shape, self.mixing_tail_indices[1])

    def _tail(self, t: Array, sign: int) -> Array:
        tail = special.gammaincc if sign > 0 else _lower_gamma_tail
        with np.errstate(over="ignore"):
            each = tail(self.shape, np.exp(np.log(self.scales) - t[..., None]))
        return np.minimum(each @ self.weights, 1)

    def _logpdf(self, t: Array) -> Array:
        u = np.log(self.scales) - t[..., None]
        with np.errstate(over="ignore", divide="ignore"):
            each = self.shape * u - np.exp(u) - special.gammaln(self.shape) + np.log(self.weights)
        return log_sum_exp(each, axis=-1)

    def _quantile(self, q: Array, sign: int) -> Array:
        inverse = special.gammainccinv if sign > 0 else special.gammaincinv
        with np.errstate(divide="ignore"):
            offset = -np.log(inverse(self.shape, q.ravel()))
        logs = np.log(self.scales)

        def cdf_and_pdf(x: Array, _: Indices) -> tuple[Array, Array]:
            return self._tail(sign * x, sign), np.exp(self._logpdf(sign * x))

        low, high = sign * offset + np.min(sign * logs), sign * offset + np.max(sign * logs)
        if self.shape >= _LARGE_SHAPE:  # SciPy's inverse shares the error of its gammainc
            low, high = low - self.shape**-0.5, high + self.shape**-0.5
        start = sign * (offset + self.weights @ logs)
        x = invert(cdf_and_pdf, q.ravel(), (low, high), start, np.ones(q.size))
        return np.asarray(sign * x).reshape(q.shape)

    @cached_property
    def _moments(self) -> tuple[float, float]:
        c, a = self.exponent, self.shape
        means = self.scales**c * special.poch(a, -c)
        mean = float(self.weights @ means)
        if self.tail_index <= 2:
            return mean, np.inf
        # Within a component, the variance over the squared mean.
        relative = special.poch(a - c, -c) / special.poch(a, -c) - 1
        if a > _LARGE_SHAPE:  # that difference cancels, and its series in 1/a has converged
            relative = np.expm1(c * c * special.polygamma(1, a - c))
        ratios = means / mean
        relative_variance = self.weights @ (ratios**2 * relative + (ratios - 1) ** 2)
        return mean, mean * float(np.sqrt(relative_variance))

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        scales = rng.choice(self.scales, (size, 1), p=self.weights)
        with np.errstate(divide="ignore", over="ignore"):
            return np.asarray((scales / rng.standard_gamma(self.shape, (size, 1))) ** self.exponent)


@dataclass(frozen=True)
class LogGrid(_LogScale):
    """A power of exp(T), where the density of T is on a quadrature grid."""

    grid: Grid
    tail_indices: tuple[float, float]
    exponent: float = 1.0

    def _tail(self, t: Array, sign: int) -> Array:
        return self.grid.tail(t, sign)

    def _quantile(self, q: Array, sign: int) -> Array:
        return self.grid.quantile(q, sign)

    def _logpdf(self, t: Array) -> Array:
        return self.grid.logpdf(t)

    @cached_property
    def _moments(self) -> tuple[float, float]:
        highest = 2 if self.tail_index > 2 else 1
        grid = replace(self.grid, tilts=(highest * self.exponent,))
        logs = self.exponent * grid.nodes
        log_mean = self._log_expectation(grid, logs, 1)
        if highest == 1:
            return float(np.exp(log_mean)), np.inf
        with np.errstate(divide="ignore"):
            gaps = np.log(np.abs(np.expm1(np.minimum(logs - log_mean, 700))))
        log_sd = log_mean + self._log_expectation(grid, 2 * gaps, 2) / 2
        return float(np.exp(log_mean)), float(np.exp(log_sd))

    def _log_expectation(self, grid: Grid, logs: Array, moment: int) -> float:
        terms = grid.log_weights + logs
        # A moment that barely exists has a tail beyond any grid; there the terms are geometric.
        decay = (self.tail_index - moment) * abs(self.exponent) * grid.step
        terms[-1 if self.exponent > 0 else 0] -= np.log(-np.expm1(-decay))
        return float(log_sum_exp(terms))

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        return self._exp(self.grid.sample(size, rng))[:, None]


@dataclass(frozen=True)
class BetaPrime(_LogScale):
    """A beta prime variable, scale · B/(1 − B) with B ~ beta(*shapes), raised to `exponent`.

    The hyper-g prior of g is one, and so is the square of a half-Cauchy.
    """

    shapes: tuple[float, float]
    log_scale: float
    exponent: float = 1.0

    @property
    def tail_indices(self) -> tuple[float, float]:  # type: ignore[override]
        return self.shapes

    def _tail(self, t: Array, sign: int) -> Array:
        (a, b), u = self.shapes[::sign], sign * (t - self.log_scale)
        near = special.betainc(a, b, special.expit(u))
        far = special.betaincc(b, a, special.expit(-u))
        return np.where(u < 0, near, far)

    def _quantile(self, q: Array, sign: int) -> Array:
        a, b = self.shapes[::sign]
        with np.errstate(divide="ignore"):
            odds = np.log(special.betaincinv(a, b, q)) - np.log(special.betainccinv(b, a, q))
        return np.asarray(self.log_scale + sign * odds)

    def _logpdf(self, t: Array) -> Array:
        (a, b), u = self.shapes, t - self.log_scale
        return np.asarray(a * u - (a + b) * np.logaddexp(0, u) - special.betaln(a, b))

    @cached_property
    def _moments(self) -> tuple[float, float]:
        (a, b), c = self.shapes, self.exponent * np.array([1, 2])
        first, second = np.exp(c * self.log_scale) * special.poch(a, c) * special.poch(b, -c)
        return first, np.sqrt(second - first**2) if self.tail_index > 2 else np.inf
