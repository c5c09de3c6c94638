"""Moves for the horseshoe with many slopes, which spare the factoring of a large matrix.

Most slopes have prior variances so small that they hardly affect each other, so they are drawn one
at a time. The few others are drawn as a block. A slope and its own variance hold each other back,
so the variances of borderline slopes jump with the whole block integrated out. Last, τ moves with
the small slopes in proportion to it. Each move leaves the posterior exactly as it is.

The size of a slope's variance is always judged against σ²/x'x, the variance of its estimate.
"""

import math

import numpy as np
from scipy.linalg import blas, lapack

from bayesreg._util.arrays import Array, Indices
from bayesreg.inference.mcmc.gaussian import OneAtATime, Tall
from bayesreg.inference.mcmc.proposal import RandomWalk
from bayesreg.inference.mcmc.scales import HorseshoeLocal, PriorVariances
from bayesreg.inference.mcmc.target import State
from bayesreg.inference.whitening import Whitened

_MOST_CHOSEN = 32  # slopes whose variances jump
_CLEAR = 12.0  # a squared z-score beyond which a slope is no likelier to be chosen
_SLAB_MEAN, _SLAB_SD = 2.0, 1.5  # of the log variance that a jump from zero proposes
_JUMPING = -16.0, 9.0  # log variances between which the algebra of a jump keeps its digits
_LARGE_VARIANCE = 2.0  # beyond which a slope needs the block, if the columns are correlated
_UNCORRELATED = 0.15  # if no eigenvalue of their correlations is below this, none needs it
_LARGE_SD = 2.5  # from which a slope no longer moves with τ


class SparseMoves:
    """Gibbs and Metropolis moves for the regression with these fixed rows of [X y]."""

    def __init__(self, rows: Array, scales: PriorVariances, rng: np.random.Generator) -> None:
        self._X, self._y = np.ascontiguousarray(rows[:, :-1].T), rows[:, -1].copy()
        self._scales, self._rng, self.walk = scales, rng, RandomWalk(1, rng)
        self._singly, p = OneAtATime(self._X), scales.p
        self._squares = self._singly.squares[:p]
        self._data = Whitened(rows[None])
        #: Whether the moves mix well without a joint draw of τ and all the slopes. With few rows,
        #: they are slow to leave values of τ at which the slopes can fit any response.
        self.suffice = bool(scales.df >= 2 * p)
        #: How many times to move in a sweep: more where such a draw takes longer.
        self.rounds = 1 if self.suffice else int(np.clip(len(rows) * p**0.5 / 1500, 1, 6))
        self._correlated = not self.suffice or _least_eigenvalue(self._X[:p]) < _UNCORRELATED
        self._most_others = min(len(rows), p) // 4  # in the block, beside the chosen slopes
        self._scores, self._others = np.zeros(p), float(self._most_others)
        self._choose()

    def _choose(self) -> None:
        best = np.argsort(-self._scores)[: min(_MOST_CHOSEN, self._scales.p // 2)]
        self._chosen: Indices = best[self._squares[best] > 0]

    def learn(self, state: State) -> None:
        """Choose the slopes that have lately had the largest z-scores, and size the block."""
        p, (_, t, sigma2, u, local) = self._scales.p, state
        pulls = (self._y - _times(u, self._X)) @ self._X[:p].T + self._squares * u[:, :p]
        z2 = np.nan_to_num(pulls**2 / (self._squares * sigma2))
        self._scores = 0.99 * self._scores + (np.minimum(z2, _CLEAR) ** 2).sum(axis=0)
        self._choose()
        sizes = np.delete(local * np.exp(t) * self._squares, self._chosen, axis=1)
        needed = (sizes > _LARGE_VARIANCE).sum(axis=1).max() if self._correlated else 0
        self._others += (needed - self._others) / 30

    def move(self, state: State) -> None:
        """Update the state in place."""
        p, (_, t, sigma2, u, local) = self._scales.p, state
        if self.suffice and self._others > self._most_others:  # a block would save little
            u[:] = self._draw(self._data, local * np.exp(t), sigma2)
            self._move_sigma2(state, self._y - _times(u, self._X))
        else:
            precisions = np.zeros_like(u)
            precisions[:, :p] = np.exp(-t) / local
            residuals = self._y - _times(u, self._X)
            self._singly.draw(u, residuals, precisions, sigma2, self._rng)
            self._move_sigma2(state, residuals)
            self._draw_block(state, residuals)
        local[:] = HorseshoeLocal().draw(local, u[:, :p] ** 2 / (sigma2 * np.exp(t)), self._rng)
        self._stretch(state)

    def _factored(self, data: Whitened, variances: Array) -> Tall:
        # The sum of squares is not used, and padding it keeps the last pivot from vanishing.
        return Tall(data, variances, float(self._y @ self._y))

    def _draw(self, data: Whitened, variances: Array, sigma2: Array) -> Array:
        """The coefficients of these columns, given their prior variances."""
        gaussian = self._factored(data, variances)
        noise = self._rng.standard_normal((len(sigma2), gaussian.width)) * np.sqrt(sigma2)
        return np.array([gaussian.draw(j, row) for j, row in enumerate(noise)])

    def _move_sigma2(self, state: State, residuals: Array) -> None:
        """Move σ² with στ fixed. It is proposed from the residuals, and τ's prior corrects that."""
        scales, (_, t, sigma2, u, _) = self._scales, state
        squares = np.vecdot(residuals, residuals)[:, None] + scales.squares
        trial = squares / self._rng.chisquare(scales.df + u.shape[1] - scales.p, t.shape)
        moved = t + np.log(sigma2 / trial)
        gain = scales.log_prior(moved) - scales.log_prior(t)
        accepted = gain + self._rng.standard_exponential(len(t)) > 0
        sigma2[accepted], t[accepted] = trial[accepted], moved[accepted]

    def _block(self, local: Array) -> Indices:
        """Each chain's slopes with the largest variances, apart from the chosen, and then those."""
        sizes, count = local * self._squares, min(round(self._others), self._most_others)
        sizes[:, self._chosen] = -1  # so that their jumps cannot change the block
        others = np.argpartition(-sizes, count, axis=1)[:, :count]
        return np.hstack([others, np.tile(self._chosen, (len(local), 1))])

    def _draw_block(self, state: State, residuals: Array) -> None:
        """Let the chosen variances jump, and then draw the block's slopes given all the others."""
        _, t, sigma2, u, local = state
        block = self._block(local)
        within = np.arange(len(u))[:, None], block
        columns = self._X[np.hstack([block, block[:, :1]])]  # with room for a response
        columns[:, -1] = residuals + (u[within][:, None] @ columns[:, :-1])[:, 0]
        data = Whitened(columns.mT)
        self._jump(state, self._factored(data, local[within] * np.exp(t)).roots)
        u[within] = self._draw(data, local[within] * np.exp(t), sigma2)

    def _jump(self, state: State, roots: Array) -> None:
        """Propose each chosen slope's variance in turn, from its prior or from a slab."""
        _, t, sigma2, _, local = state
        rng, chosen, shape = self._rng, self._chosen, (len(t), len(self._chosen))
        unit = -np.log(self._squares[chosen]) - t
        from_slab = unit + rng.normal(_SLAB_MEAN, _SLAB_SD, shape)
        from_prior = np.log(rng.standard_cauchy(shape) ** 2)
        trial = np.where(rng.random(shape) < 0.5, from_slab, from_prior)
        logs = np.array([np.log(local[:, chosen]), trial])
        sizes = logs - unit
        log_slab = -(((sizes - _SLAB_MEAN) / _SLAB_SD) ** 2 + np.log(2 * np.pi * _SLAB_SD**2)) / 2
        # −2 log(prior / proposal / sd), at the present and at the proposed variance.
        costs = logs + 2 * np.logaddexp(0, log_slab - HorseshoeLocal().log_density(logs))
        bars = costs[0] - costs[1] + 2 * rng.standard_exponential(shape)
        bars[(sizes.min(axis=0) < _JUMPING[0]) | (sizes.max(axis=0) > _JUMPING[1])] = -np.inf
        changes = np.exp(-logs[1] - t) - np.exp(-logs[0] - t)
        corners = roots[:, -shape[1] - 1 :, -shape[1] - 1 : -1].copy()
        corners[:, -1] /= np.sqrt(sigma2)
        for j, corner in enumerate(corners):
            moved = _accepted(corner, changes[j], bars[j])
            local[j, chosen[moved]] = np.exp(trial[j, moved])

    def _stretch(self, state: State) -> None:
        """Multiply τ by c. Tiny slopes and their sds follow it, large ones stay, others go between.

        For a slope that is not large, 1/sd − 1/(a large sd) is divided by c. Those maps form a
        group, so a Metropolis step in log c needs only their Jacobian.
        """
        p, (_, t, sigma2, u, local) = self._scales.p, state
        held = np.minimum(np.sqrt(local * np.exp(t) * self._squares) / _LARGE_SD, 1)
        large, rest = (held == 1).sum(axis=1), self._y - u[:, p:] @ self._X[p:]

        def log_f(x: Array) -> Array:
            log_c = (x - t) / 2
            shrink = 1 + np.expm1(log_c) * held  # which divides λ
            residuals = rest - np.exp(log_c) * _times(u[:, :p] / shrink, self._X[:p])
            # Each 1/λ is half-Cauchy. It is multiplied by c if large, and otherwise only shifted.
            prior = large * log_c[:, 0] - np.log(1 + shrink**2 / local).sum(axis=1)
            fit = np.vecdot(residuals, residuals) / (2 * sigma2[:, 0])
            return np.asarray(self._scales.log_prior(x) + prior - fit)

        moved = self.walk.move(log_f, t, 3)
        c = np.exp((moved - t) / 2)
        shrink = 1 + (c - 1) * held
        u[:, :p] *= c / shrink
        local /= shrink**2
        t[:] = moved


def _times(u: Array, columns: Array) -> Array:
    """Xu in each chain. For so few, separate products are up to twice as quick as one."""
    return np.asarray((u[:, None] @ columns)[:, 0])


def _least_eigenvalue(columns: Array) -> float:
    """That of the columns' correlation matrix."""
    lengths = np.linalg.norm(columns, axis=1)
    scaled = columns[lengths > 0] / lengths[lengths > 0, None]
    return float(np.linalg.eigvalsh(scaled @ scaled.T).min(initial=1))


def _accepted(root: Array, changes: Array, bars: Array) -> list[int]:
    """Which changes to the slopes' prior precisions pass, when each is tried in turn.

    `root` is the lower root L of their posterior precision, above the row mean'L. With posterior
    mean m and variance v, a change d adds log(1 + dv) + dm²/(1 + dv) to −2 log p(y), which must
    stay under its bar. Sherman and Morrison's formula then updates the mean and covariance.
    """
    inverse = lapack.dtrtri(root[:-1], 1)[0]
    moments = np.vstack([inverse.T, root[-1]]) @ inverse  # the covariance, above the mean
    columns, moved = moments.T, []
    for i, (change, bar) in enumerate(zip(changes.tolist(), bars.tolist(), strict=True)):
        growth = 1 + change * moments.item(i, i)  # floats, for speed
        if growth > 0 and math.log(growth) + change * moments.item(-1, i) ** 2 / growth < bar:
            column = columns[i].copy()
            blas.dger(-change / growth, column[:-1], column, 1, 1, columns, 1, 1, 1)
            moved.append(i)
    return moved
