"""The modes of a posterior under Student t errors, by iteratively reweighted least squares.

Outliers that agree with each other make a mode of their own, in which they are fitted and other
rows are the outliers. A search from one start finds only one mode, so this one has three stages:

1. It starts from all the rows, and from halves of them that a cluster of outliers cannot capture.
2. If outliers are common, it starts from random sets of k rows (Rousseeuw and Leroy 1987).
3. It ignores rows of high leverage and fits outliers, a row or a cluster of them at a time.

The last two have many starts, so `screening` first picks those that lead somewhere new.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.exceptions import IdentificationError
from bayesreg.inference.mcmc.errors import log_prior
from bayesreg.inference.mcmc.gaussian import Gaussian, System
from bayesreg.inference.mcmc.scales import PriorVariances
from bayesreg.inference.mcmc.target import State
from bayesreg.likelihoods.student.density import LEAST_DF, StudentDensity, theta_of
from bayesreg.likelihoods.student.fit import APART, Fit, differ
from bayesreg.likelihoods.student.screening import Screen
from bayesreg.likelihoods.student.starts import HIGH_LEVERAGE, clusters, exchanges, without_clusters

_LIGHT, _MIDDLING, _HEAVY = 9.4, 4.0, 2.6  # starting values of df
_IGNORED = 1e-4  # the weight of a row that a start leaves out
_CLUSTERED = 0.03  # the leverage that a row gains from being in a far cluster of 30
_INERT = 0.002  # a leverage so low that screening leaves the row's weight as it is
_NEGLIGIBLE = 10  # a mode whose log mass is this far under the best one's is left out
_COMMON, _RIVAL = 0.15, 0.3  # the outliers' share of all rows, and of some direction's information
_SEARCHABLE = 4  # coefficients; with more, random rows seldom all come from one half of the data
_LOG_LOCALS = np.arange(0.0, 60, 0.25)
_MOST_RANDOM = 30  # coefficients; with more, so many random rows always hold outliers
_MATERIAL, _TANGLED = 7, 3  # in log mass, and directions
_STEP = 0.1  # of differences in t
_MOST_STEPS, _MOST_BASES, _MOST_RIVALS = 300, 24, 12
_GAIN = 0.3  # in log mass, that makes a mode the best one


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
            self._climb(np.ones(self._n), t[None], _LIGHT, sharp=False)
        searchable = self._k and self._n > self._k + 1
        if searchable:
            for rows in self._halves():
                share = np.count_nonzero(rows) / self._n
                self._climb(np.where(rows, 1 / share, _IGNORED), self._highest().state.t, _HEAVY)
            self._start_at_random()
        started, self.best = list(self.fits), self._highest()
        self.rivals: list[tuple[Fit, Fit]] = []
        if searchable:
            self._change_rows()
        self.tangled = self._tangled()
        for fit in sorted(started, key=lambda fit: -fit.log_mass)[:_MOST_RIVALS]:
            self._pair(fit)

    @property
    def doubtful(self) -> bool:
        """Whether modes abound, in too many dimensions for random starts to find them all."""
        if self.best.df >= LEAST_DF or self._k <= _SEARCHABLE:
            return False
        return any(a.changed(b.residuals).mean() > 0.1 for a, b in self.rivals)

    def _tangled(self) -> bool:
        """Whether modes that share rows differ along so many directions that some may be missed.

        The search is thorough along one direction, such as a dummy's, and for modes that are apart.
        """
        least = self.best.log_mass - _MATERIAL
        material = [min(a.log_mass, b.log_mass) > least for a, b in self.rivals]
        if self._k <= _SEARCHABLE or sum(material) < _TANGLED:
            return False
        changed = np.array([a.changed(b.residuals, APART) for a, b in self.rivals])
        moves = (self._moves * changed)[material]
        moves /= np.linalg.norm(moves, axis=1, keepdims=True).clip(1e-300)
        linked = np.linalg.matrix_power(abs(moves) @ abs(moves).T > 0, len(moves))
        groups = (moves[which] for which in np.unique(linked, axis=0) if which.any())
        return any(np.linalg.matrix_rank(group, tol=0.3) >= _TANGLED for group in groups)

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

    def _halves(self) -> Iterator[Mask]:
        """The rows to start from, in the first stage."""
        columns, Q = self._errors.columns, self._errors.basis
        residuals = columns[-1] - (Q @ columns[-1]) @ Q
        residuals /= np.linalg.norm(residuals)
        yield without_clusters(np.vstack([Q, residuals]))
        for values in (
            self._errors.leverage + residuals**2,
            self.fits[0].residuals,
            -self.fits[0].residuals,
        ):
            if (rows := values <= _median(values)).any():
                yield rows

    def _start_at_random(self) -> None:
        """The second stage."""
        outliers, n, k = max(fit.outliers.mean() for fit in self.fits), self._n, self._k
        if k > _MOST_RANDOM or (self.fits[0].df >= LEAST_DF and outliers <= _COMMON):
            return
        rng, best = np.random.default_rng(0), self._highest()
        picks = (rng.choice(n, k, replace=False) for _ in range(int(np.clip(2e6 / (n * k), 8, 60))))
        starts = (np.bincount(rows, minlength=n) * n / k + _IGNORED for rows in picks)
        screen = self._screen(best, _HEAVY, np.ones(n, dtype=bool))
        for residuals, sigma2 in screen.departures(starts, self._sharp_scale):
            if all(fit.changed(residuals, APART).any() for fit in self.fits):
                self._resume(best, residuals, sigma2, _HEAVY)

    def _change_rows(self) -> None:
        """The third stage: from the best mode, and then around the rows that new modes change."""
        waiting, tried = {self.best: np.ones(self._n, dtype=bool)}, [np.zeros(self._n)]
        for number in range(_MOST_BASES):
            if not waiting:
                return
            rows = waiting.pop(base := max(waiting, key=lambda fit: fit.log_mass))
            df = min(base.df, _MIDDLING)
            for ends, sigma2 in self._departures(base, rows, df):
                # In the other rows, keep what has been gained since.
                best, own = self.best, base.changed(ends) | (rows if number else False)
                ends = np.where(own, ends, best.residuals)
                known = [best.residuals + move for move in (*tried, *self._moves, *-self._moves)]
                if not all(differ(ends, each, best.width, APART).any() for each in known):
                    continue
                tried.append(ends - best.residuals)
                count, fit = len(self.fits), self._resume(best, ends, sigma2, df)
                self._pair(fit)
                if len(self.fits) > count:
                    waiting[fit] = best.changed(fit.residuals, APART)
                if fit.log_mass > best.log_mass + _GAIN:
                    self.best, tried = fit, tried[:1]

    @property
    def _moves(self) -> Array:
        """The change in the residuals between each pair of rivals."""
        return np.reshape([b.residuals - a.residuals for a, b in self.rivals], (-1, self._n))

    def _departures(self, fit: Fit, rows: Mask, df: float) -> Iterator[tuple[Array, float]]:
        """The residuals and σ² of other modes, from starts that fit or ignore these rows."""
        Q, leverage = self._errors.basis, self._errors.leverage
        suspects = np.any([each.outliers for each in self.fits], axis=0)
        if leverage.max() < HIGH_LEVERAGE / 2 and leverage @ suspects < _RIVAL:
            return
        # Suspects can sway the directions in which they hold much of the information.
        shares, directions = np.linalg.eigh((own := Q[:, suspects]) @ own.T)
        contested = directions[:, shares > _RIVAL].T @ own
        order = np.argsort(-np.vecdot(contested.T, contested.T))[: 4 * len(contested)]
        high = np.flatnonzero(leverage > max(HIGH_LEVERAGE, float(_median(leverage)) + _CLUSTERED))
        seeds = np.r_[np.flatnonzero(suspects)[order], high[np.argsort(-leverage[high])]]
        if not len(seeds) and leverage[fit.outliers].max(initial=0) < HIGH_LEVERAGE / 2:
            return
        active = leverage > min(_INERT, leverage[seeds].min(initial=1) / 10)
        screen, part = self._screen(fit, df, active), replace(fit, residuals=fit.residuals[active])
        seeds = (active.cumsum() - 1)[seeds[(rows & active)[seeds]]]
        starts = chain(
            clusters(part, screen.weights, Q[:, active], seeds),
            exchanges(part, screen, leverage[active], rows[active]),
        )
        for ends, sigma2 in screen.departures(starts):
            residuals = fit.residuals.copy()
            residuals[active] = ends
            yield residuals, sigma2

    def _screen(self, fit: Fit, df: float, active: Mask) -> Screen:
        """Screening around a fit, with this df unless df is fixed."""
        scales, state, df = self._scales, fit.state, self._errors.fixed_df or df
        sigma2 = state.sigma2.item() * ((1 + 1 / fit.df) / (1 + 1 / df)) ** 2

        def precisions(u: Array) -> Array:
            return np.asarray(
                1 / (_best_locals(state._replace(u=u), scales) * scales.common(state.t))
            )

        residuals = np.append(fit.residuals, -state.u[0, : scales.p])
        return Screen(self._errors.columns[:-1], residuals, active, sigma2, df, precisions)

    def _resume(self, fit: Fit, residuals: Array, sigma2: float, df: float) -> Fit:
        """Climb on from where screening around `fit` ended."""
        df = self._errors.fixed_df or df
        return self._climb((df + 1) / (df + residuals**2 / sigma2), fit.state.t, df, sharp=False)

    def _climb(self, weights: Array, t: Array, df: float, *, sharp: bool = True) -> Fit:
        """Reweight until a mode is reached, or until it is plain that a known one will be."""
        errors, scales, k = self._errors, self._scales, self._k
        local, log_sigma2 = np.ones((1, scales.p)), math.nan
        last: tuple[State, Array] | None = None
        df = errors.fixed_df or df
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
                log_sigma2 = math.log(self._sharp_scale(squares).item()) if sharp else plain
            sigma2 = np.exp(np.full((1, 1), log_sigma2))
            self.check(sigma2)
            t = t if scales.scaled else np.log(sigma2)
            if (known := self._known(residuals, log_sigma2, t)) is not None:
                return known
            theta = np.array([[theta_of(df - LEAST_DF)] if errors.size else []])
            state = State(theta, t, sigma2, u[None], local)
            fitted_df, ratios = df, squares / (df * sigma2.item())
            total = np.log1p(ratios).sum(keepdims=True)
            if errors.size:
                df, shift = errors.scoring_step(df, ratios, total.item())
                log_sigma2 += shift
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

    def _sharp_scale(self, squares: Array) -> Array:
        """A σ² that suits the best-fitted third of the rows, whatever the others do."""
        rank = self._k + (self._n - self._k) // 5
        least = 1e-4 * min(fit.state.sigma2.item() for fit in self.fits)  # lest residuals tie at 0
        return np.asarray(6 * np.partition(squares, rank)[..., [rank]]).clip(least)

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
        return np.ones((1, scales.p))
    squares = state.u[:, : scales.p, None] ** 2 / (state.sigma2 * np.exp(state.t))
    prior = scales.local.log_density(_LOG_LOCALS) - _LOG_LOCALS / 2
    best = (prior - squares * np.exp(-_LOG_LOCALS) / 2).argmax(axis=2)
    return np.asarray(np.exp(_LOG_LOCALS[best]))
