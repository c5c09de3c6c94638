"""Further moves for the horseshoe with many slopes, none of which factors a matrix.

A slope and its own variance hold each other back, so Gibbs sampling takes hundreds of sweeps to
carry a borderline slope between zero and its estimate. Here the two jump together. The slopes that
get such jumps are chosen in the warm-up; all the others move in step with the common scale.
"""

import numpy as np
from scipy.linalg import blas

from bayesreg._util.arrays import Array, Indices
from bayesreg.inference.mcmc.proposal import RandomWalk
from bayesreg.inference.mcmc.scales import HorseshoeLocal, PriorVariances
from bayesreg.inference.mcmc.target import State

_MOST_CHOSEN = 40
# A jump from zero proposes a log variance, over that of the slope's estimate, from this normal.
_SLAB_MEAN, _SLAB_SD = 2.0, 1.5
_CLEAR = 12.0  # a squared z-score beyond which a slope is no likelier to be chosen


class SparseMoves:
    """Metropolis moves for the regression with these fixed rows of [X y]."""

    def __init__(self, rows: Array, scales: PriorVariances, rng: np.random.Generator) -> None:
        self._X, self._y = np.ascontiguousarray(rows[:, :-1].T), rows[:, -1]
        self._scales, self._rng, self.walk = scales, rng, RandomWalk(1, rng)
        self._squares = (self._X[: scales.p] ** 2).sum(axis=1)
        self._scores = np.zeros(scales.p)
        self._choose()
        #: How many times to move in a sweep: more where its factoring takes longer.
        self.rounds = int(np.clip(min(len(rows), scales.p) * np.sqrt(scales.p) / 1500, 1, 6))

    def _choose(self) -> None:
        count = min(_MOST_CHOSEN, self._scales.p // 2)
        best = np.argsort(-self._scores)[:count]
        self._chosen: Indices = best[self._squares[best] > 0]
        self._columns = self._X[self._chosen]
        self._gram = self._columns @ self._columns.T

    def learn(self, state: State) -> None:
        """Choose the slopes that have lately had the largest z-scores, given the others."""
        p = self._scales.p
        pulls = (self._y - state.u @ self._X) @ self._X[:p].T + self._squares * state.u[:, :p]
        z2 = np.nan_to_num(pulls**2 / (self._squares * state.sigma2))
        self._scores = 0.99 * self._scores + (np.minimum(z2, _CLEAR) ** 2).sum(axis=0)
        self._choose()

    def move(self, state: State, first: bool) -> None:
        """Update the state in place. `first` marks the first round of a sweep."""
        small = np.zeros_like(state.u)
        small[:, : self._scales.p] = state.u[:, : self._scales.p]
        small[:, self._chosen] = 0
        fit, whole = np.split(np.vstack([small, state.u]) @ self._X, 2)
        rest = self._y - whole + fit
        stretch = self._stretch(state, (fit * fit).sum(axis=1), (fit * rest).sum(axis=1))
        state.u[:] += (stretch - 1) * small
        if first or len(self._y) < self._scales.p:  # slopes compete where they outnumber the rows
            residuals = rest - stretch * fit
            self._draw_sigma2(state, residuals)
            self._jump(state, residuals @ self._columns.T)

    def _draw_sigma2(self, state: State, residuals: Array) -> None:
        """Draw σ² given all the rest, since a slope that enters or leaves changes it."""
        scales, (_, t, sigma2, u, local) = self._scales, state
        standardised = u[:, : scales.p] ** 2 / (local * np.exp(t))
        total = (residuals**2).sum(axis=1) + standardised.sum(axis=1) + scales.squares
        sigma2[:, 0] = total / self._rng.chisquare(scales.df + u.shape[1], len(t))

    def _stretch(self, state: State, squares: Array, products: Array) -> Array:
        """Move τ, with the chosen slopes' variances fixed and the others in proportion to it."""
        _, t, sigma2, _, local = state
        logs = np.log(local[:, self._chosen]) + t

        def log_f(x: Array) -> Array:
            c = np.exp((x - t)[:, 0] / 2)
            prior = self._scales.log_prior(x) + HorseshoeLocal().log_density(logs - x).sum(axis=1)
            return np.asarray(prior + c * (products - c * squares / 2) / sigma2[:, 0])

        moved = self.walk.move(log_f, t, 2)
        stretch = np.exp((moved - t) / 2)
        local[:, self._chosen] /= stretch**2
        t[:] = moved
        return np.asarray(stretch)

    def _jump(self, state: State, pulls: Array) -> None:
        """Propose each chosen slope's variance, and the slope given it. `pulls` is X'(y − Xu)."""
        _, t, sigma2, u, local = state
        rng, chosen, squares = self._rng, self._chosen, self._squares[self._chosen]
        shape, slab = pulls.shape, _SLAB_MEAN - np.log(squares) - t
        from_slab = slab + _SLAB_SD * rng.standard_normal(shape)
        trial = np.where(
            rng.random(shape) < 0.5, from_slab, np.log(rng.standard_cauchy(shape) ** 2)
        )
        logs = np.array([np.log(local[:, chosen]), trial])
        # For the present and the proposed variance: the slope's own, over σ², and the log of
        # prior × determinant / proposal.
        variance = 1 / (np.exp(-logs - t) + squares)
        log_slab = -(((logs - slab) / _SLAB_SD) ** 2 + np.log(2 * np.pi * _SLAB_SD**2)) / 2
        height = (np.log(variance) - logs) / 2
        height -= np.logaddexp(0, log_slab - HorseshoeLocal().log_density(logs))
        threshold = height[0] - height[1] - rng.standard_exponential(shape)
        gain = (variance[1] - variance[0]) / (2 * sigma2)
        noise = np.sqrt(variance[1] * sigma2) * rng.standard_normal(shape)
        terms = np.stack([u[:, chosen], gain, threshold, variance[1], noise], axis=2).tolist()
        gram, diagonal = list(self._gram), squares.tolist()
        for chain, own in enumerate(terms):
            pull = pulls[chain].copy()
            moved, slopes = [], []
            for j, (old, slope, least, spread, error) in enumerate(own):  # floats, for speed
                total = pull.item(j) + diagonal[j] * old
                if slope * total * total > least:
                    moved.append(j)
                    slopes.append(spread * total + error)
                    blas.daxpy(gram[j], pull, len(pull), old - slopes[-1])
            u[chain, chosen[moved]], local[chain, chosen[moved]] = (
                slopes,
                np.exp(trial[chain, moved]),
            )
