"""The exact likelihood of AR errors, as a covariance that samplers and quadrature can whiten.

They work with θ = atanh φ, where φ are the partial autocorrelations, since the process is
stationary for any θ.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Indices
from bayesreg._util.tolerances import BLOCK
from bayesreg.exceptions import IdentificationError
from bayesreg.inference.mcmc.errors import ErrorDensity
from bayesreg.inference.mcmc.target import State
from bayesreg.inference.whitening import ErrorCovariance, Whitened
from bayesreg.likelihoods.ar_process import coefficients, predictors
from bayesreg.linalg.least_squares import least_squares
from bayesreg.linalg.triangular import compress, triangle

#: The default shapes of the beta prior on each (1 + φ)/2.
SHAPES = 2.0, 2.0
#: Beyond this θ, φ rounds to ±1. The prior leaves e^−68 out there.
EDGE = 17.0
_STEP = 1e-4  # of differences in θ
_CLEAR_PIVOT = 1e-4  # over the length of its column; far above any rounding error
_FEWEST_POINTS = 64  # at once, or a product with many columns waits on memory


def rho_names(order: int) -> list[str]:
    return [f"rho{lag}" for lag in range(1, order + 1)]


def _log_unexplained(theta: Array) -> Array:
    """log(1 − φ²)."""
    return np.asarray(2 * (np.log(2) - np.logaddexp(theta, -theta)))


def log_partial_prior(theta: Array, a: float, b: float) -> Array:
    """The log density of θ when (1 + φ)/2, which is expit 2θ, is beta(a, b)."""
    kernel = a * special.log_expit(2 * theta) + b * special.log_expit(-2 * theta)
    return np.where(np.abs(theta) < EDGE, kernel + np.log(2) - special.betaln(a, b), -np.inf)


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


class Autoregression(ErrorCovariance):
    """The covariance of AR errors. Whitening leaves each row's innovation.

    The lags are factored once, so that whitening costs the same for any n.
    `steps` has the periods from each row's predecessor to it, and 0 where a series starts. Only
    AR(1) may have steps above 1. By default the rows are one unbroken series.
    """

    def __init__(
        self,
        rows: Array,
        order: int,
        steps: Indices | None = None,
        shapes: tuple[float, float] = SHAPES,
    ) -> None:
        self._shapes = shapes
        at = np.arange(len(rows))
        steps = np.minimum(at, 1) if steps is None else steps
        known = np.minimum(at - np.maximum.accumulate(at * (steps == 0)), order)
        unbroken = steps < 2
        self._by_known = [_Lagged(rows, at[(known == i) & unbroken], i) for i in range(order + 1)]
        self._gaps = np.unique(steps[steps > 1])
        self.parts = [*self._by_known, *(_Lagged(rows, at[steps == d], 1) for d in self._gaps)]
        self.size, self._width = order, rows.shape[1]
        self.height = sum(part.height for part in self.parts)

    def filters(self, theta: Array) -> tuple[list[Array], Array]:
        """Each part's (J, 1 + lags) weights c that give its innovations, and −½ log|Ω|."""
        phi, unexplained, p = np.tanh(theta), _log_unexplained(theta), self.size
        # A row predicted from the i before it has variance σ² / Π_{j ≥ i} (1 − φⱼ²).
        log_roots = np.zeros((len(self.parts), len(theta)))
        log_roots[:p] = np.cumsum(unexplained[:, ::-1], axis=1)[:, ::-1].T / 2
        for log_root, gap in zip(log_roots[p + 1 :], self._gaps, strict=True):
            share = np.exp(unexplained[:, 0]).clip(1e-300, 1 - 1e-16)
            log_root[:] = (
                np.log(share / -np.expm1(gap * np.log1p(-share))) / 2
            )  # (1 − ρ²)/(1 − ρ²ᵈ)
        each = zip(
            [*predictors(phi), *(phi**d for d in self._gaps)], np.exp(log_roots), strict=True
        )
        filters = [np.concatenate([root[None], rho.T * -root]).T for rho, root in each]
        return filters, np.array([part.n for part in self.parts]) @ log_roots

    def density(self) -> "AutoregressiveDensity":
        lags = np.vstack([part.lags.reshape(-1, self._width) for part in self.parts])
        return AutoregressiveDensity(np.ascontiguousarray(lags.T), self)

    def whiten(self, theta: Array) -> Whitened:
        filters, log_jacobian = self.filters(theta)
        rows, end = np.empty((len(theta), self.height * self._width)), 0
        for c, part in zip(filters, self.parts, strict=True):
            np.matmul(c, part.lags, out=rows[:, end : (end := end + part.lags.shape[1])])
        return Whitened(rows.reshape(len(theta), -1, self._width), log_jacobian)

    def log_prior(self, theta: Array) -> Array:
        return np.asarray(log_partial_prior(theta, *self._shapes).sum(axis=1))

    def powers(self) -> Array:
        """The powers of each 1 + φ and 1 − φ in p(θ)/√|Ω|, for unbroken series."""
        early = np.cumsum([part.n for part in self._by_known[:-1]])
        return np.asarray(np.array(self._shapes)[:, None] + early / 2)

    def lagged_errors(self, u: Array, count: int) -> Array:
        """y − Xu and its lags, a row each, where `count` lags are known. They are compressed."""
        lags = self._by_known[count].lags.reshape(count + 1, -1, self._width)
        return np.asarray(np.concatenate([-u, np.ones((*u.shape[:-1], 1))], axis=-1) @ lags.mT)

    def squares(self, theta: Array, u: Array) -> Array:
        """The sum of the squared innovations of y − Xu, for each row of θ and u."""
        a, total = np.column_stack([-u, np.ones(len(u))]), np.zeros(len(u))
        for c, part in zip(self.filters(theta)[0], self.parts, strict=True):
            errors = a @ part.lags.reshape(len(part.lags), -1, self._width).mT
            total += (np.einsum("jl,ljh->jh", c, errors) ** 2).sum(axis=1)
        return total

    def named(self, theta: Array) -> dict[str, Array]:
        return dict(zip(rho_names(self.size), coefficients(np.tanh(theta)).T, strict=True))

    def check(self, theta: Array) -> None:
        if np.abs(theta).max() > EDGE - 4:
            raise _unit_root()

    def refuse_exact_cycle(self) -> None:
        """Under p(σ²) ∝ 1/σ², residuals that repeat exactly leave the posterior improper."""
        p = self.size
        lags = self._by_known[p].lags.reshape(p + 1, -1, self._width)
        if self._by_known[p].n < (p + 1) * self._width:
            return
        # The lags are one triangle, in which an exact fit would leave some lag of y no pivot.
        pivots = lags[:, self._width - 1 :: self._width, -1].diagonal()
        clear = np.abs(pivots) > _CLEAR_PIVOT * np.linalg.norm(lags[0, :, -1])
        if clear.all() and self._by_known[p].n > len(lags[0]):
            return
        columns = np.hstack([*lags[:, :, :-1], lags[::-1, :, -1].T])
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


@dataclass(frozen=True)
class AutoregressiveDensity(ErrorDensity):
    """log p(θ) − ½ log|Ω| − ½ Σ uₜ². An innovation u is a filter c times the lagged errors."""

    covariance: Autoregression  # whose parts' rows lie side by side in the columns

    @property
    def size(self) -> int:
        return self.covariance.size

    def _approximations(self, trials: State) -> Iterator[Self]:
        return iter(())  # the lags have few rows, so single precision would gain little

    def _lagged_errors(self, a: Array) -> list[Array]:
        """Each part's (S, 1 + lags, height) errors."""
        shapes = [(len(a), len(part.lags), part.height) for part in self.covariance.parts]
        errors = np.split(a @ self.columns, np.cumsum([L * h for _, L, h in shapes]), axis=1)
        return [e.reshape(shape) for e, shape in zip(errors, shapes, strict=False)]

    def _filters(self, theta: Array) -> tuple[list[Array], Array]:
        """Each part's c, and the terms of the log density that do not hold the errors."""
        filters, log_jacobian = self.covariance.filters(theta)
        return filters, log_jacobian + self.covariance.log_prior(theta)

    def _blocks(self, count: int) -> list[slice]:
        step = max(BLOCK // self.columns.shape[1], _FEWEST_POINTS)
        return [slice(start, start + step) for start in range(0, count, step)]

    def log_density(self, a: Array, theta: Array) -> Array:
        filters, values = self._filters(theta)
        for some in self._blocks(len(a)):
            for c, e in zip(filters, self._lagged_errors(a[some]), strict=True):
                innovations = (c[some, None] @ e)[:, 0]
                values[some] -= np.vecdot(innovations, innovations) / 2
        return values

    def gradient(self, a: Array, theta: Array) -> tuple[Array, Array]:
        filters, by_a = self._filters(theta)[0], np.empty(a.shape)
        slopes = [np.empty(c.shape) for c in filters]  # of half the squares, in c
        for some in self._blocks(len(a)):
            by_errors = []
            for c, e, slope in zip(filters, self._lagged_errors(a[some]), slopes, strict=True):
                innovations = c[some, None] @ e
                slope[some] = (e @ innovations.mT)[:, :, 0]
                by_errors.append((c[some, :, None] * innovations).reshape(len(e), -1))
            by_a[some] = -np.hstack(by_errors) @ self.columns.T
        # The chain rule, with central differences of c and the rest in each θ.
        steps = _STEP * np.vstack([np.eye(self.size), -np.eye(self.size)])
        moved, values = self._filters((theta + steps[:, None]).reshape(-1, self.size))
        values = values.reshape(len(steps), len(a))
        for c, slope in zip(moved, slopes, strict=True):
            values -= np.vecdot(c.reshape(len(steps), *slope.shape), slope)
        return by_a, (values[: self.size] - values[self.size :]).T / (2 * _STEP)
