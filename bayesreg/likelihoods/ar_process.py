"""The stationary AR(p) process: its partial autocorrelations, its paths and its forecasts.

Each function takes J processes at once, as the rows of `rho`. Innovations have variance 1.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas

from bayesreg._util.arrays import Array, Indices

_LONGEST_GAP = 16  # between horizons that are found in one pass


def predictors(partial: Array) -> Iterator[Array]:
    """The Durbin–Levinson recursion: (J, i) coefficients on i lags, for i = 0, …, p."""
    rho = partial.T[:0]  # NumPy is slow along short rows
    yield rho.T
    for phi in partial.T[:, None]:
        rho = np.concatenate([rho - phi * rho[::-1], phi])
        yield rho.T


def coefficients(partial: Array) -> Array:
    """The AR coefficients with these partial autocorrelations."""
    *_, rho = predictors(partial)
    return rho


def partials(rho: Array) -> Array:
    """The partial autocorrelations of AR coefficients: that recursion run backwards."""
    partial = rho.T.copy()
    for i in range(len(partial) - 1, 0, -1):
        phi, earlier = partial[i], partial[:i]
        partial[:i] = (earlier + phi * earlier[::-1]) / (1 - phi**2)
    return partial.T


def stationary_variance(rho: Array) -> Array:
    """(J, 1) variances of an error when nothing is known of the others."""
    return np.asarray(1 / np.prod(1 - partials(rho) ** 2, axis=1, keepdims=True))


def early_sds(partial: Array) -> Array:
    """The sd over σ of an error given the 0, …, p − 1 before it."""
    return np.asarray(np.cumprod(1 - partial[:, ::-1] ** 2, axis=1)[:, ::-1] ** -0.5)


def ar_paths(rho: Array, shocks: Array, last: Array) -> Array:
    """(J, m) paths from shocks, after the `last` errors (latest first), if there are any."""
    p, known = rho.shape[1], last.shape[1]
    paths = np.vstack([last.T[::-1], shocks.T])
    if known < p:
        partial = partials(rho)
        sd = early_sds(partial)
        for i, earlier in zip(range(min(p, len(paths))), predictors(partial), strict=False):
            if i >= known:
                paths[i] = paths[i] * sd[:, i] + (earlier.T * paths[:i][::-1]).sum(axis=0)
    if len(paths) > max(len(rho), 2 * p):  # the processes are fewer than the periods
        return _filtered(rho, paths.T)[:, known:]
    for i in range(p, len(paths)):
        paths[i] += (rho.T[::-1] * paths[i - p : i]).sum(axis=0)
    return paths[known:].T


def _filtered(rho: Array, values: Array) -> Array:
    """Paths from p errors and then shocks. The recursion is a banded triangular system."""
    p, paths = rho.shape[1], values.copy()
    bands = np.ones((values.shape[1], p + 1))
    later = np.add.outer(np.arange(p), np.arange(1, p + 1)) >= p  # the first p are given
    for row, path in zip(-rho, paths, strict=True):
        bands[:p, 1:], bands[p:, 1:] = row * later, row
        path[:] = blas.dtbsv(p, bands.T, path, lower=1, diag=1)
    return paths


def memory(rho: Array, horizons: Indices, negligible: float) -> float:
    """A horizon from which every weight on a past error is `negligible`, or inf if past them all.

    The weights fall as the horizon's power of the largest root. Every root is below r if the
    coefficients ρᵢ / rⁱ are stationary.
    """
    horizon, lags = max(float(horizons.min()), 64), np.arange(1, rho.shape[1] + 1)
    while horizon <= horizons.max():
        with np.errstate(all="ignore"):
            if (np.abs(partials(rho / negligible ** (lags / horizon))) < 1).all():
                return horizon
        horizon *= 1.5
    return np.inf


def predict_errors(rho: Array, horizons: Indices, last: Array) -> tuple[Array, Array]:
    """The (J, m, r) forecasts at m horizons, and their (J, m) variances.

    `last` is (J, known, r): r histories of the last `known` errors, latest first. The identity
    matrix gives the weights on those errors.
    """
    (J, p), (known, r) = rho.shape, last.shape[1:]
    if known < p:  # the process is reversible, so the errors before the series follow from it
        impulses = [np.tile(impulse, (J, 1)) for impulse in np.eye(p)]
        back = np.stack([ar_paths(rho, e[:, known:], e[:, :known][:, ::-1]) for e in impulses], -1)
        earlier = np.concatenate([back[:, :, :known] @ last, back[:, :, known:]], axis=2)
        last = np.concatenate([np.pad(last, [(0, 0), (0, 0), (0, p - known)]), earlier], axis=1)
    distinct = np.unique(horizons)
    means, variances = np.empty((len(horizons), last.shape[2], J)), np.empty((len(horizons), J))
    for run in np.split(distinct, np.flatnonzero(np.diff(distinct) > _LONGEST_GAP) + 1):
        rows = np.flatnonzero((horizons >= run[0]) & (horizons <= run[-1]))
        skipped = run[0] - 1 if run[0] > 4 * p**2 else 0  # stepping is quicker than a short jump
        found = _look_ahead(rho, last, skipped, run[-1] - skipped)
        means[rows], variances[rows] = (each[horizons[rows] - skipped - 1] for each in found)
    variances += (means[:, r:] ** 2).sum(axis=1)  # of the errors before the series
    return means[:, :r].transpose(2, 0, 1), variances.T


def _look_ahead(rho: Array, last: Array, skipped: int, count: int) -> tuple[Array, Array]:
    """(count, r, J) forecasts for the horizons after those skipped, and (count, J) variances."""
    J, p = rho.shape
    state = np.concatenate([last, np.zeros((J, p, 1)) + np.eye(p, 1)], axis=2)  # and an impulse
    variance = np.zeros(J)
    if skipped:
        power, variance = _jump(rho, skipped)
        state = power @ state
    paths = np.empty((p + count, state.shape[2], J))
    paths[:p] = state[:, ::-1].transpose(1, 2, 0)
    if p == 1:
        paths[1:] = rho[:, 0]
        np.cumprod(paths, axis=0, out=paths)
    else:
        earliest_first = np.ascontiguousarray(rho.T[::-1])
        for h in range(count):
            np.einsum("pj,prj->rj", earliest_first, paths[h : h + p], out=paths[h + p])
    return paths[p:, :-1], variance + np.cumsum(paths[p - 1 : -1, -1] ** 2, axis=0)


def _jump(rho: Array, steps: int) -> tuple[Array, Array]:
    """That power of the companion matrix, and the forecast's variance, by repeated squaring."""
    J, p = rho.shape
    companion = np.zeros((J, p, p)) + np.eye(p, k=-1)
    companion[:, 0] = rho
    power, spread = np.zeros((J, p, p)) + np.eye(p), np.zeros((J, p, p))
    for bit in f"{steps:b}":
        spread, power = spread + power @ spread @ power.mT, power @ power
        if bit == "1":
            spread, power = spread + power[:, :, :1] * power.mT[:, :1], power @ companion
    return power, spread[:, 0, 0]
