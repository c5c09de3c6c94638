"""Stationary AR(p) errors, through θ = atanh of the partial autocorrelations φ."""

from collections.abc import Iterator

import numpy as np

from bayesreg.arrays import Array, Indices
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
        "The residuals follow their own lags exactly, so the errors run to a unit root and sigma "
        "to zero, and the posterior is improper. Add the intercept, trend or cycle that they "
        "follow to the formula, and give sigma^2 a proper prior, as in prior=Conjugate(nu=1, s2=1)."
    )


class _Lagged:
    """Rows beside the `count` that precede each, factored together."""

    def __init__(self, rows: Array, at: Indices, count: int) -> None:
        lags = compress(np.hstack([rows[at - i] for i in range(count + 1)]))
        self.n, self.height = len(at), len(lags)
        self.lags = np.stack([block.ravel() for block in np.hsplit(lags, count + 1)])

    def innovations(self, coefficients: Array) -> Array:
        """(J, height × width): what is left of the rows after their predictions."""
        return np.asarray(self.lags[0] - coefficients @ self.lags[1:])


class Autoregression(Structure):
    """The lags are factored once, so that whitening costs the same for any n.

    `steps` has the periods from each row's predecessor to it, and 0 where a series starts. Only
    AR(1) may have steps above 1. By default the rows are one unbroken series.
    """

    def __init__(self, rows: Array, order: int, steps: Indices | None = None) -> None:
        at = np.arange(len(rows))
        steps = np.minimum(at, 1) if steps is None else steps
        known = np.minimum(at - np.maximum.accumulate(at * (steps == 0)), order)
        self._by_known = [
            _Lagged(rows, at[(known == i) & (steps < 2)], i) for i in range(order + 1)
        ]
        self._by_gap = {d: _Lagged(rows, at[steps == d], 1) for d in np.unique(steps[steps > 1])}
        self.size, self._width = order, rows.shape[1]
        self.height = sum(part.height for part in (*self._by_known, *self._by_gap.values()))

    def _parts(self, theta: Array) -> Iterator[tuple[_Lagged, Array, Array]]:
        """Each set of rows, its coefficients on the rows before, and −½ log(variance / σ²)."""
        phi, unexplained = np.tanh(theta), _log_unexplained(theta)
        # A row predicted from the i before it has variance σ² / Π_{j ≥ i} (1 − φⱼ²).
        log_roots = np.cumsum(unexplained[:, ::-1], axis=1)[:, ::-1].T / 2
        yield from zip(self._by_known, predictors(phi), [*log_roots, 0 * phi[:, 0]], strict=True)
        for gap, part in self._by_gap.items():  # the variance is σ²(1 − ρ²ᵈ)/(1 − ρ²)
            share = np.exp(unexplained[:, 0]).clip(1e-300, 1 - 1e-16)
            yield part, phi**gap, np.log(share / -np.expm1(gap * np.log1p(-share))) / 2

    def whiten(self, theta: Array) -> Whitened:
        blocks, log_jacobian = [], np.zeros(len(theta))
        for part, coefficients, log_root in self._parts(theta):
            blocks.append(part.innovations(coefficients) * np.exp(log_root)[:, None])
            log_jacobian += part.n * log_root
        return Whitened(np.hstack(blocks).reshape(len(theta), -1, self._width), log_jacobian)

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
        p = self.size
        lags = self._by_known[p].lags.reshape(p + 1, -1, self._width)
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


def conditional(rho: Array, horizons: Indices, known: int) -> tuple[Array, Array]:
    """`look_ahead` at any horizons, for a series of which only the last `known` errors are seen."""
    J, p = rho.shape
    if known == 0:
        variance = 1 / np.prod(1 - partials(rho) ** 2, axis=1, keepdims=True)
        return np.zeros((J, len(horizons), 0)), variance * np.ones(len(horizons))
    distinct, which = np.unique(horizons, return_inverse=True)
    runs = np.split(distinct, np.flatnonzero(np.diff(distinct) > 16) + 1)
    found = [(look_ahead(rho, run[0], run[-1] - run[0] + 1), run - run[0]) for run in runs]
    weights = np.hstack([weights[:, at] for (weights, _), at in found])[:, which]
    variances = np.hstack([variances[:, at] for (_, variances), at in found])[:, which]
    if known == p:
        return weights, variances
    # The process is reversible, so the errors before the series follow from those in it.
    impulses = [np.tile(impulse, (J, 1)) for impulse in np.eye(p)]
    earlier = np.stack([colour(rho, e[:, known:], e[:, :known][:, ::-1]) for e in impulses], -1)
    through = weights[:, :, known:] @ earlier
    variances = variances + (through[:, :, known:] ** 2).sum(axis=2)
    return weights[:, :, :known] + through[:, :, :known], variances


def colour(rho: Array, shocks: Array, last: Array) -> Array:
    """(J, m) paths from shocks, after the `last` errors (latest first), if there are any."""
    p, known = rho.shape[1], last.shape[1]
    paths = np.vstack([last.T[::-1], shocks.T])
    if known < p:
        partial = partials(rho)
        sd = np.cumprod(1 - partial[:, ::-1] ** 2, axis=1)[:, ::-1] ** -0.5
        for i, coefficients in zip(range(min(p, len(paths))), predictors(partial), strict=False):
            if i >= known:
                paths[i] = paths[i] * sd[:, i] + (coefficients.T * paths[:i][::-1]).sum(axis=0)
    for i in range(p, len(paths)):
        paths[i] += (rho.T[::-1] * paths[i - p : i]).sum(axis=0)
    return paths[len(paths) - shocks.shape[1] :].T
