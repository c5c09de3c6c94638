"""Stationary AR(p) errors, through θ = atanh of the partial autocorrelations φ."""

from collections.abc import Iterator

import numpy as np

from bayesreg.arrays import Array
from bayesreg.exceptions import IdentificationError
from bayesreg.inference.errors.structure import Structure, Whitened, compress
from bayesreg.inference.least_squares import least_squares
from bayesreg.sufficient import triangle

#: Beyond this θ, φ rounds to ±1. The prior leaves e^−68 out there.
EDGE = 17.0


def rho_names(order: int) -> list[str]:
    return [f"rho{lag}" for lag in range(1, order + 1)]


def _log_unexplained(theta: Array) -> Array:
    """log(1 − φ²)."""
    return np.asarray(2 * (np.log(2) - np.logaddexp(theta, -theta)))


def log_partial_prior(theta: Array) -> Array:
    """The log density of θ when that of φ is ¾(1 − φ²)."""
    return np.where(np.abs(theta) < EDGE, np.log(0.75) + 2 * _log_unexplained(theta), -np.inf)


def predictors(partial: Array) -> Iterator[Array]:
    """The Durbin–Levinson recursion: (J, i) coefficients on i lags, for i = 0, …, p."""
    rho = partial[:, :0]
    yield rho
    for phi in partial.T[:, :, None]:
        rho = np.hstack([rho - phi * rho[:, ::-1], phi])
        yield rho


def partials(rho: Array) -> Array:
    """That recursion run backwards."""
    partial = rho.copy()
    for i in range(rho.shape[1] - 1, 0, -1):
        phi, earlier = partial[:, i : i + 1], partial[:, :i]
        partial[:, :i] = (earlier + phi * earlier[:, ::-1]) / (1 - phi**2)
    return partial


def _unit_root() -> IdentificationError:
    return IdentificationError(
        "The residuals follow their own lags exactly, so the errors run to a unit root and σ to "
        "zero, and the posterior is improper. Add the intercept, trend or cycle that they follow "
        "to the formula, and give σ² a proper prior, as in prior=Conjugate(nu=1, s2=1)."
    )


class Autoregression(Structure):
    """The lags are factored once, so that whitening costs the same for any n."""

    def __init__(self, rows: Array, order: int) -> None:
        n, width = rows.shape
        lags = compress(np.hstack([rows[order - i : n - i] for i in range(order + 1)]))
        self._lags = lags.reshape(-1, order + 1, width).transpose(1, 0, 2).reshape(order + 1, -1)
        self._first, self.size, self.height = rows[:order], order, order + len(lags)

    def whiten(self, theta: Array) -> Whitened:
        p, width = self._first.shape
        *shorter, rho = predictors(np.tanh(theta))
        # Row i is predicted from the i before it, with variance σ² / Π_{j ≥ i} (1 − φⱼ²).
        log_roots = np.cumsum(_log_unexplained(theta)[:, ::-1], axis=1)[:, ::-1] / 2
        rows = np.empty((len(theta), self.height, width))
        for i, coefficients in enumerate(shorter):
            rows[:, i] = self._first[i] - coefficients @ self._first[:i][::-1]
        rows[:, :p] *= np.exp(log_roots)[:, :, None]
        rows[:, p:] = (self._lags[0] - rho @ self._lags[1:]).reshape(len(theta), -1, width)
        return Whitened(rows, log_roots.sum(axis=1))

    def log_prior(self, theta: Array) -> Array:
        return np.asarray(log_partial_prior(theta).sum(axis=1))

    def named(self, theta: Array) -> dict[str, Array]:
        *_, rho = predictors(np.tanh(theta))
        return dict(zip(rho_names(self.size), rho.T, strict=True))

    def check(self, theta: Array) -> None:
        if np.abs(theta).max() > EDGE - 4:
            raise _unit_root()

    def refuse_exact_cycle(self) -> None:
        """Under p(σ²) ∝ 1/σ², residuals that repeat exactly leave the posterior improper."""
        p, width = self._first.shape
        lags = self._lags.reshape(p + 1, -1, width)
        columns = np.hstack([*lags[:, :, :-1], lags[::-1, :, -1].T])
        if len(columns) < columns.shape[1]:
            return
        fit = least_squares(triangle(columns), 100 * np.linalg.norm(columns, axis=0))
        rho = fit.b[: -p - 1 : -1]
        if fit.sse == 0 and (np.abs(np.abs(np.roots([1, *-rho])) - 1) < 1e-5).any():
            innovations = lags[0] - np.tensordot(rho, lags[1:], 1)
            if least_squares(triangle(innovations), 1e4 * np.linalg.norm(lags[0], axis=0)).sse == 0:
                raise _unit_root()

    def starts(self) -> Array:
        starts = np.zeros((2, self.size))
        starts[1, 0] = 3.0  # near a unit root, where the errors can stand in for the intercept
        return starts


def look_ahead(rho: Array, first: int, count: int) -> tuple[Array, Array]:
    """For `count` horizons from `first`: (J, m, p) weights on the last errors, and variances."""
    J, p = rho.shape
    companion = np.zeros((J, p, p)) + np.eye(p, k=-1)
    companion[:, 0] = rho
    shock = np.zeros((p, p))
    shock[0, 0] = 1
    # Jump to the horizon before the first by repeated squaring, carrying the state's covariance.
    power, spread = np.zeros((J, p, p)) + np.eye(p), np.zeros((J, p, p))
    for bit in f"{first - 1:b}":
        spread, power = spread + power @ spread @ power.mT, power @ power
        if bit == "1":
            spread, power = spread + power @ shock @ power.mT, power @ companion
    weights = power[:, :1]
    while weights.shape[1] <= count:
        weights, companion = np.hstack([weights, weights @ companion]), companion @ companion
    variances = spread[:, 0, :1] + np.cumsum(weights[:, :count, 0] ** 2, axis=1)
    return weights[:, 1 : count + 1], variances


def colour(rho: Array, shocks: Array, last: Array | None) -> Array:
    """(J, m) paths from shocks: after the `last` errors (latest first), or stationary."""
    p = rho.shape[1]
    if last is None:
        partial = partials(rho)
        sd = np.cumprod(1 - partial[:, ::-1] ** 2, axis=1)[:, ::-1] ** -0.5
        paths = shocks.T.copy()
        for i, coefficients in zip(range(p), predictors(partial), strict=False):
            paths[i] = paths[i] * sd[:, i] + (coefficients.T * paths[:i][::-1]).sum(axis=0)
    else:
        paths = np.vstack([last.T[::-1], shocks.T])
    for i in range(p, len(paths)):
        paths[i] += (rho.T[::-1] * paths[i - p : i]).sum(axis=0)
    return paths[len(paths) - shocks.shape[1] :].T
