"""The singular value decomposition after which prior and data meet one direction at a time.

In coordinates u, where the prior is N(0, λσ²I), the data say zᵢ ~ N(sᵢuᵢ, σ²). So for any λ

    uᵢ | y ~ N(λsᵢzᵢ / (1 + λsᵢ²), σ²λ / (1 + λsᵢ²)),

and each node of a quadrature over λ costs O(k).
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from bayesreg._util.arrays import Array
from bayesreg._util.tolerances import SINGULAR
from bayesreg.inference.conjugate import about_prior_mean
from bayesreg.linalg.affine import AffineMap, exact_product
from bayesreg.linalg.statistic import Statistic
from bayesreg.linalg.triangular import inverse, log_determinant, solve, triangle
from bayesreg.posterior.mixture import Components
from bayesreg.priors.base import BoundPrior


@dataclass(frozen=True)
class Coordinates(AffineMap):
    """β = origin + basis u, where the prior of u is diagonal, centred on zero and free of units.

    Entries of u with a proper prior come first, and flat ones last.
    """

    log_jacobian: float  # of the flat entries


@dataclass(frozen=True)
class Spectrum(Coordinates):
    """Coordinates in which the likelihood is diagonal too.

    First come the r directions that the data see, then those they do not, then the flat ones.
    """

    s: Array  # (r,)
    z: Array  # (r,)
    unseen: int
    sse: float

    @property
    def _distinct(self) -> Array:
        """s, or its one value where all directions are alike, as under a g-prior."""
        return self.s[:1] if len(self.s) and self.s[0] == self.s[-1] else self.s

    def penalty(self, log_lambda: Array) -> tuple[Array, Array]:
        """Σ log(1 + λsᵢ²) and Σ zᵢ²/(1 + λsᵢ²) at each λ."""
        s, z2, repeats = self._distinct, self.z**2, 1
        if len(s) < len(z2):
            z2, repeats = z2.sum(keepdims=True), len(z2)
        logs = np.logaddexp(0, log_lambda[:, None] + 2 * np.log(s))
        return repeats * logs.sum(axis=1), np.exp(-logs) @ z2

    def components(self, log_lambda: Array, s2: Array, df: float) -> Components:
        """The posterior at each λ, given the scale and degrees of freedom of σ²."""
        r = len(self.s)
        log_variance = np.zeros((len(log_lambda), self.basis.shape[1]))
        log_variance[:, :r] = -np.logaddexp(-log_lambda[:, None], 2 * np.log(self._distinct))
        log_variance[:, r : r + self.unseen] = log_lambda[:, None]
        u = np.exp(log_variance[:, :r]) * (self.s * self.z)
        scales = np.exp((log_variance + np.log(s2)[:, None]) / 2)
        return Components(self.origin + u @ self.basis[:, :r].T, self.basis, scales, s2, df)


def decompose(statistic: Statistic, prior: BoundPrior) -> Spectrum:
    """Eliminate the flat columns, then diagonalise the rest against the prior."""
    k, f = len(prior.flat), int(prior.flat.sum())
    order = np.argsort(~prior.flat, kind="stable")
    R = about_prior_mean(statistic.R, prior)
    if (order != np.arange(k)).any():
        R = triangle(R[:, np.append(order, k)])
    prior_sd = inverse(prior.root)
    if prior.zellner:
        ratio = np.linalg.norm(R[f:k, f]) / np.linalg.norm(prior.root[:, 0])
        s, z, slopes = np.full(k - f, ratio), R[f:k, k], inverse(R[f:k, f:k]) * ratio
        leftover = 0.0
    else:
        noise = SINGULAR * (statistic.rank_norms[order[f:]] @ np.abs(prior_sd))
        s, z, V, leftover = graded_svd(R[f:k, f:k] @ prior_sd, R[f:k, k], noise)
        slopes = prior_sd @ V
    loadings, unseen = R[:f, f:k] @ slopes, slopes[:, len(s) :]
    loadings[:, len(s) :] = exact_product(R[:f, f:k], unseen)
    basis, origin = np.zeros((k, k)), prior.mean.copy()
    basis[order[f:], : k - f] = slopes
    basis[order[:f], : k - f] = -solve(R[:f, :f], loadings)
    basis[order[:f], k - f :] = inverse(R[:f, :f])
    origin[order[:f]] = solve(R[:f, :f], R[:f, k])
    sse = float(R[k, k] ** 2 + leftover)
    return Spectrum(origin, basis, -log_determinant(R[:f, :f]), s, z, k - f - len(s), sse)


def spectrum_of(statistic: Statistic, prior: BoundPrior) -> Spectrum:
    """`decompose`, also for a prior that leaves every coefficient flat."""
    if not prior.flat.all():
        return decompose(statistic, prior)
    flat, none = coordinates(statistic, prior), np.zeros(0)
    sse = float(statistic.R[-1, -1] ** 2)
    return Spectrum(flat.origin, flat.basis, flat.log_jacobian, none, none, 0, sse)


def graded_svd(M: Array, y: Array, noise: Array) -> tuple[Array, Array, Array, float]:
    """The positive singular values of M, U'y, all of V, and the squares of y that U misses.

    Prior sds can differ by 1e12, and a plain SVD then loses the small singular values. Pivoted QR
    grades the matrix first; whatever is left of a column under its `noise` is rounding error.
    """
    filled = (np.abs(M) > noise / 10).any(axis=1)  # with k > n most rows are empty
    if not filled.any():
        return np.zeros(0), np.zeros(0), np.eye(M.shape[1]), float(y @ y)
    z, T, pivots = linalg.qr_multiply(M[filled], y[filled], mode="right", pivoting=True)
    remainder = np.sqrt(np.cumsum(T[::-1] ** 2, axis=0))[::-1]
    T[remainder <= noise[pivots]] = 0
    used, missed = T.any(axis=1), float(y[~filled] @ y[~filled])
    if not (used.any() and np.diag(T)[used].all()):  # rounding error was a pivot; it is gone now
        s, seen, V, more = graded_svd(np.asarray(T, float), np.asarray(z, float), noise[pivots])
        return s, seen, V[np.argsort(pivots)], missed + more
    lengths = remainder[0][remainder[0] > 0]
    graded = lengths.max() > 1e3 * lengths.min()
    U, s, Vt = linalg.svd(T[used], lapack_driver="gesvd" if graded else "gesdd")
    return s, z[used] @ U, Vt.T[np.argsort(pivots)], missed + float(z[~used] @ z[~used])


def coordinates(statistic: Statistic, prior: BoundPrior) -> Coordinates:
    """The prior's coordinates, with orthogonal columns unless each has a variance of its own."""
    if prior.local is None and not prior.flat.all():
        return decompose(statistic, prior)
    k, p = len(prior.flat), len(prior.root)
    flat, proper = np.flatnonzero(prior.flat), np.flatnonzero(~prior.flat)
    f, R = k - p, statistic.R
    if (flat != np.arange(f)).any():
        R = triangle(R[:, [*flat, *proper, k]])
    origin, basis, sd = np.zeros(k), np.zeros((k, k)), 1 / np.diag(prior.root)
    basis[proper, np.arange(p)] = sd
    basis[flat, :p] = -solve(R[:f, :f], R[:f, f:k] * sd)
    basis[flat, p:] = inverse(R[:f, :f])
    origin[flat] = solve(R[:f, :f], R[:f, k])
    return Coordinates(origin, basis, -log_determinant(R[:f, :f]))
