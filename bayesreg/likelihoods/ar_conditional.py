"""The posterior of the AR coefficients ρ given the errors (Chib and Greenberg 1994).

The sum of squared innovations S(ρ) is quadratic in ρ, even with the first errors of each series. So
with σ² integrated out, and φ for the partial autocorrelations,

    p(ρ | ε) ∝ S(ρ)^(−df/2) Πⱼ (1 + φⱼ)^aⱼ (1 − φⱼ)^bⱼ        where ρ is stationary.

The powers come from the prior, from |Ω| and from the Jacobian of φ. With seasonal roots this is far
nearer to normal in ρ than in φ, where it lies along a thin, curved ridge.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from bayesreg._util.arrays import Array
from bayesreg.inference.mcmc.proposal import Mode
from bayesreg.likelihoods.ar_covariance import EDGE, Autoregression
from bayesreg.likelihoods.ar_process import coefficients, partials
from bayesreg.linalg.triangular import inverse, triangle

_PRIOR_SD = 0.5  # roughly, of a coefficient
_MARGIN = 0.25  # taken off each power
_RIDGE = 0.01  # in a regression on the terms, which are nearly collinear


def _jacobian_powers(order: int) -> Array:
    """The powers of each 1 + φ and 1 − φ in |∂ρ/∂φ| (Jones 1987)."""
    lags = np.arange(1, order + 1)
    return np.array([(lags - 1) // 2, lags // 2])


def _log_product(phi: Array, powers: Array) -> Array:
    return np.asarray(np.log1p(phi) @ powers[0] + np.log1p(-phi) @ powers[1])


def log_jacobian(phi: Array) -> Array:
    """log |∂ρ/∂θ|, where θ = atanh φ."""
    return _log_product(phi, _jacobian_powers(phi.shape[1]) + 1)


def burg(lagged: Array) -> Array:
    """Burg's estimate of θ, which is always stationary, from (1 + p, ..., height) lagged errors."""
    forward, backward, theta = lagged, lagged, []
    while len(forward) > 1:
        forward, backward = forward[:-1], backward[1:]
        sums, gaps = (np.vecdot(e, e).sum(axis=0) for e in (forward + backward, forward - backward))
        theta.append(np.nan_to_num(np.log(sums / gaps) / 2).clip(1 - EDGE, EDGE - 1))
        phi = np.tanh(theta[-1])[..., None]
        forward, backward = forward - phi * backward, backward - phi * forward
    return np.stack(theta, axis=-1)


def _squares(lagged: Array, first: Array) -> Array:
    """D in S(ρ) = c'Dc, for c = (1, −ρ). `first` has the first p errors of each series.

    Their inverse covariance is a difference of Toeplitz products, by the Gohberg–Semencul formula.
    """
    D, p = lagged @ lagged.T, len(first)
    stacked = np.vstack([linalg.toeplitz(errors, np.zeros(p)) for errors in first.T])
    D[:p, :p] += stacked.T @ stacked
    D[:0:-1, :0:-1] -= stacked.T @ stacked
    return np.asarray(D)


@dataclass(frozen=True)
class ConditionalDensity:
    """That density, with S(ρ)/S(ρ₀) = 1 − 2 slopes'δ + δ' curvature δ at ρ = ρ₀ + δ.

    Its log is a weighted sum of `_terms`, so a regression on them can bring it nearer another.
    """

    start: Mode  # ρ₀, and a rough covariance
    slopes: Array
    curvature: Array
    weights: Array

    @classmethod
    def of(cls, covariance: Autoregression, u: Array, theta: Array, S: float, df: float) -> Self:
        """The density given the errors y − Xu, whose sum of squares at θ is S."""
        p, rho = len(theta), coefficients(np.tanh(theta[None]))[0]
        lagged = covariance.lagged_errors(u, p)
        D = _squares(lagged, covariance.lagged_errors(u, p - 1)) / S
        R = triangle(np.vstack([lagged[1:].T * np.sqrt(df / S), np.eye(p) / _PRIOR_SD]))
        powers = covariance.powers() - (_jacobian_powers(p) + 1)
        weights = np.r_[-df / 2, powers.ravel(), np.zeros(p)]
        return cls(Mode(rho, inverse(R)), D[1:] @ np.r_[1, -rho], D[1:, 1:], weights)

    def _terms(self, rho: Array) -> Array:
        """log S, each log(1 + φ) and log(1 − φ), and δ, a row each."""
        delta, phi = rho - self.start.centre, partials(rho).T
        growth = np.vecdot(delta, delta @ self.curvature - 2 * self.slopes)
        return np.vstack([np.log1p(growth), np.log(1 + phi), np.log(1 - phi), delta.T])

    def __call__(self, rho: Array) -> Array:
        """Its log, up to a constant."""
        terms = self._terms(rho)
        # Lower powers give longer tails, as a flat intercept does near a unit root.
        values = self.weights @ terms - _MARGIN * terms[1 : 1 + 2 * rho.shape[1]].sum(axis=0)
        return np.where(np.isfinite(values), values, -np.inf)

    def towards(self, rho: Array, log_density: Array) -> Self:
        """The density that best fits these values (Richard and Zhang 2007)."""
        terms = self._terms(rho)
        gaps = log_density - self.weights @ terms
        terms -= terms.mean(axis=1, keepdims=True)
        sizes = np.linalg.norm(terms, axis=1)
        X = terms / sizes[:, None]
        step = np.linalg.solve(X @ X.T + _RIDGE * np.eye(len(X)), X @ gaps) / sizes
        return replace(self, weights=self.weights + step)
