"""The modes of a posterior under Student t errors, by iteratively reweighted least squares.

Outliers that agree with each other make a mode of their own, in which they are fitted and other
rows are the outliers. A search from one start finds only one mode, so this one has three stages:

1. It starts from all the rows, and from halves of them that a cluster of outliers cannot capture.
2. If outliers are common, it starts from random sets of k rows (Rousseeuw and Leroy 1987).
3. Where outliers hold much of the information on some coefficients, it fits each in turn.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.exceptions import IdentificationError
from bayesreg.inference.mcmc.errors import log_prior
from bayesreg.inference.mcmc.gaussian import Gaussian, System
from bayesreg.inference.mcmc.scales import PriorVariances
from bayesreg.inference.mcmc.target import State
from bayesreg.likelihoods.student.density import LEAST_DF, StudentDensity

_LIGHT, _HEAVY = 2.0, -0.5  # starting values of θ = log(df − 2)
_IGNORED = 1e-4  # the weight of a row that a start leaves out
_NEGLIGIBLE = 10  # a mode whose log mass is this far under the best one's is left out
_COMMON, _RIVAL = 0.15, 0.3  # the outliers' share of all rows, and of some direction's information
_SEARCHABLE = 4  # coefficients; with more, random rows seldom all come from one half of the data
_LOG_LOCALS = np.arange(0.0, 60, 0.25)
_CUTS = 3  # one cluster can hide behind another
_STEP = 0.1  # of differences in t
_MOST_STEPS, _MOST_RIVALS = 300, 12


@dataclass(frozen=True, eq=False)
class Fit:
    """A mode, with its residuals and the log of its mass by Laplace's approximation."""

    state: State
    df: float
    residuals: Array
    log_mass: float

    @cached_property
    def weights(self) -> Array:
        return (self.df + 1) / (self.df + self.residuals**2 / self.state.sigma2.item())

    @property
    def outliers(self) -> Mask:
        return self.residuals**2 > max(2 * self.df, 9) * self.state.sigma2.item()

    def changed(self, residuals: Array) -> Mask:
        """The rows whose residuals are not these: by a difference, or for outliers by a ratio."""
        squares = self.residuals**2 + residuals**2 + 2 * min(self.df, 4) * self.state.sigma2.item()
        return np.asarray((self.residuals - residuals) ** 2 > 0.05 * squares)

    def resembles(self, residuals: Array) -> bool:
        """Whether these residuals change no row, or are those of a fit within one posterior sd."""
        if not self.changed(residuals).any():
            return True
        return bool(self.weights @ (self.residuals - residuals) ** 2 < self.state.sigma2.item())


class Modes:
    """The `best` fit, and the pairs of `rivals` that lead from it to the others that matter.

    `starts` are the values of t to start from. L pairs that concern different rows stand for all
    their 2ᴸ combinations.
    """

    def __init__(self, errors: StudentDensity, scales: PriorVariances, starts: Array) -> None:
        self._errors, self._scales = errors, scales
        self._k, self._n = len(errors.columns) - 1, errors.columns.shape[1]
        # Masses are rougher where local variances are maximised out.
        self._negligible = _NEGLIGIBLE * (1 if scales.local is None else 2)
        # Below this, residuals are rounding error.
        self._least_sigma2 = 0.0 if scales.squares else 1e-26 * _median(errors.columns[-1] ** 2)
        self.fits: list[Fit] = []
        for t in starts:
            self._climb(np.ones(self._n), t[None], _LIGHT)
        if self._n > self._k + 1:
            for rows in self._subsets():
                share = np.count_nonzero(rows) / self._n
                self._climb(np.where(rows, 1 / share, _IGNORED), self._highest().state.t, _HEAVY)
        started, self.best = list(self.fits), self._highest()
        self.rivals: list[tuple[Fit, Fit]] = []
        if self._n > self._k + 1:
            self._fit_outliers(np.any([fit.outliers for fit in started], axis=0))
        for fit in sorted(started, key=lambda fit: -fit.log_mass)[:_MOST_RIVALS]:
            self._pair(fit)

    @property
    def doubtful(self) -> bool:
        """Whether modes abound, in too many dimensions for random starts to find them all."""
        if self.best.df >= LEAST_DF or self._k <= _SEARCHABLE:
            return False
        return any(a.changed(b.residuals).mean() > 0.1 for a, b in self.rivals)

    def check(self, sigma2: Array) -> None:
        """Refuse a σ² that shows the posterior to be improper."""
        if not sigma2.min() > self._least_sigma2:
            raise IdentificationError(
                "So many rows lie exactly on one line that under Student t errors sigma runs to "
                "zero, and the posterior is improper. Give sigma^2 a proper prior, as in "
                "prior=Conjugate(nu=1, s2=1) with s2 your guess of the error variance."
            )

    def _highest(self) -> Fit:
        return max(self.fits, key=lambda fit: fit.log_mass)

    def _pair(self, fit: Fit) -> None:
        known = fit is self.best or {(fit, self.best), (self.best, fit)} & set(self.rivals)
        if not known and abs(fit.log_mass - self.best.log_mass) < self._negligible:
            self.rivals.append((self.best, fit))

    def _subsets(self) -> Iterator[Mask]:
        """The rows to start from, in the first two stages."""
        columns, Q, n, k = self._errors.columns, self._errors.basis, self._n, self._k
        residuals = columns[-1] - (Q @ columns[-1]) @ Q
        residuals /= np.linalg.norm(residuals)
        yield _without_clusters(np.vstack([Q, residuals]))
        for values in (
            self._errors.leverage + residuals**2,
            self.fits[0].residuals,
            -self.fits[0].residuals,
        ):
            if (rows := values <= _median(values)).any():
                yield rows
        outliers = max(fit.outliers.mean() for fit in self.fits)
        if k and (self.fits[0].df < LEAST_DF or outliers > _COMMON):
            rng = np.random.default_rng(0)
            for _ in range(int(np.clip(2e6 / (n * k), 8, 60))):
                yield np.bincount(rng.choice(n, k, replace=False), minlength=n) > 0

    def _fit_outliers(self, suspects: Mask) -> None:
        """The third stage. Fit each suspect that the best fit ignores, and ignore the others."""
        tried, count = np.zeros(self._n, dtype=bool), 0
        Q = self._contested(suspects)
        while count < 4 * len(Q) + 4:
            best, leverage = self.best, np.where(suspects & ~tried, np.vecdot(Q.T, Q.T), 0)
            if leverage.sum() < _RIVAL / 2:
                return
            i, weights = leverage.argmax(), best.weights.copy()
            weights[np.abs(Q[:, i] @ Q) > leverage[i] / 2] *= _IGNORED
            weights[i] = 100 if best.outliers[i] else 0
            fit = self._climb(weights, best.state.t, min(best.state.theta.sum(), _LIGHT))
            tried[i], count = True, count + 1
            tried |= fit.outliers != best.outliers
            self._pair(fit)
            if fit.log_mass > best.log_mass:
                self.best, suspects = fit, suspects | fit.outliers
                Q = self._contested(suspects)
                if best.changed(fit.residuals).mean() > 1 / 2:  # all that was learnt is out of date
                    tried[:] = False

    def _contested(self, outliers: Mask) -> Array:
        """The rows' coordinates along the directions in which outliers hold much information."""
        Q = self._errors.basis
        shares, directions = np.linalg.eigh((own := Q[:, outliers]) @ own.T)
        return np.asarray(directions[:, shares > _RIVAL].T @ Q)

    def _climb(self, weights: Array, t: Array, theta: float) -> Fit:
        """Reweight until a mode is reached, or until it is plain that a known one will be."""
        errors, scales, k = self._errors, self._scales, self._k
        local, log_sigma2 = np.ones((1, scales.p)), math.nan
        last: tuple[State, Array] | None = None
        df, sharp = errors.fixed_df or LEAST_DF + math.exp(theta), weights.min() < 1
        for step in range(_MOST_STEPS):
            system = System(errors.weighted(weights[None]), local, scales.squares)
            gaussian, better = _scale_step(system, scales, t)
            u = gaussian.draw(0, np.zeros(gaussian.width))
            residuals = errors.columns[-1] - u @ errors.columns[:-1]
            squares = residuals**2
            plain = np.log(gaussian.squares[0] / scales.df) if scales.scaled else better.item()
            if step:  # EM's step is too short for heavy tails
                log_sigma2 += (plain - log_sigma2) * min(1 + 3 / df, 1.7)
            else:
                log_sigma2 = self._sharp_scale(squares) if sharp else plain
            sigma2 = np.exp(np.full((1, 1), log_sigma2))
            self.check(sigma2)
            t = t if scales.scaled else np.log(sigma2)
            if (known := self._known(residuals, log_sigma2, t)) is not None:
                return known
            state = State(np.full((1, errors.size), theta), t, sigma2, u[None], local)
            fitted_df, ratios = df, squares / (df * sigma2.item())
            total = np.log1p(ratios).sum(keepdims=True)
            if errors.size:
                theta, shift = errors.scoring_step(theta, ratios, total.item())
                df, log_sigma2 = LEAST_DF + math.exp(theta), log_sigma2 + shift
            earlier, weights = weights, (df + 1) / (df + squares * np.exp(-log_sigma2))
            move = max(np.abs(weights - earlier).max(), np.abs(better - t).sum())
            # The height is dear, and is needed only as the climb ends.
            before, last = last, (state, total)
            if move < 0.04 and before and abs(self._height(*last) - self._height(*before)) < 0.04:
                break
            local = _best_locals(state, scales)
            t = better if scales.scaled else np.full((1, 1), log_sigma2)
        log_variances = np.log(state.local * scales.common(state.t)[:, None]).sum()
        level = self._height(state, total)
        level += gaussian.log_height[0] + (log_variances + k * log_sigma2) / 2
        state = state._replace(local=state.local[:, : 0 if scales.local is None else None])
        self.fits.append(Fit(state, fitted_df, residuals, level))
        return self.fits[-1]

    def _height(self, state: State, total: Array) -> float:
        """The log posterior density, given Σ log(1 + e²/df)."""
        return float(
            (self._errors.from_logs(total, state.theta) + log_prior(state, self._scales))[0]
        )

    def _sharp_scale(self, squares: Array) -> float:
        """A log σ² that suits the best-fitted third of the rows, whatever the others do."""
        rank = self._k + (self._n - self._k) // 5
        least = 1e-4 * min(fit.state.sigma2.item() for fit in self.fits)  # lest residuals tie at 0
        return math.log(max(6 * np.partition(squares, rank)[rank], least))

    def _known(self, residuals: Array, log_sigma2: float, t: Array) -> Fit | None:
        for fit in self.fits:
            gaps = math.log(fit.state.sigma2.item()) - log_sigma2, (fit.state.t - t).sum() / 2
            if max(map(abs, gaps)) < 0.6 and fit.resembles(residuals):
                return fit
        return None


def _median(values: Array) -> Array:
    """The upper median along the last axis, which is quicker than `np.median`."""
    middle = values.shape[-1] // 2
    return np.partition(values, middle)[..., middle]


def _without_clusters(columns: Array) -> Mask:
    """Half the rows, left by cutting off in turn the long tails that far clusters give them."""
    kept, step = np.ones(columns.shape[1], dtype=bool), max(columns.shape[1] // 1000, 1)
    for _ in range(_CUTS):
        values = _most_skewed(columns[:, np.flatnonzero(kept)[::step]]) @ columns
        rank = int(np.count_nonzero(kept) * 0.5 ** (1 / _CUTS))
        kept &= values <= np.partition(values[kept], rank)[rank]
    return kept


def _most_skewed(columns: Array) -> Array:
    """The weights of the combination of the columns that has the most skew."""
    centred = columns - columns.mean(axis=1, keepdims=True)
    squares, axes = np.linalg.eigh(centred @ centred.T)
    whiten = axes / np.sqrt(squares.clip(0) + 1e-10)  # a constant combination gets no weight
    white = whiten.T @ centred
    directions = white[:, :: max(white.shape[1] // 12, 1)].T
    for _ in range(6):  # the power method, on the third moments
        directions = (directions @ white) ** 2 @ white.T
        lengths = np.sqrt(np.vecdot(directions, directions))
        directions /= lengths[:, None] + 1e-300
    return np.asarray(whiten @ directions[lengths.argmax()])


def _scale_step(system: System, scales: PriorVariances, t: Array) -> tuple[Gaussian, Array]:
    """The normal posterior of u at t, and t after Newton's step towards its mode."""
    if not scales.size:
        return system.at(scales.common(t)), t
    points = t + _STEP * np.array([[0], [-1], [1]])
    gaussian = system.at(scales.common(points))
    here, down, up = scales.log_marginal(gaussian, points)
    slope, curvature = (up - down) / (2 * _STEP), (2 * here - up - down) / _STEP**2
    return gaussian, t + slope / max(curvature, abs(slope) / 3, 0.1)


def _best_locals(state: State, scales: PriorVariances) -> Array:
    """The likeliest local variances given u, but at least 1, since zero is a trap."""
    if scales.local is None:
        return state.local
    squares = state.u[0, : scales.p, None] ** 2 / (state.sigma2 * np.exp(state.t))
    prior = scales.local.log_density(_LOG_LOCALS) - _LOG_LOCALS / 2
    best = (prior - squares * np.exp(-_LOG_LOCALS) / 2).argmax(axis=1)
    return np.asarray(np.exp(_LOG_LOCALS[best]))[None]
