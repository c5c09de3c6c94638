"""Metropolis moves for the horseshoe's variances, with a block of the slopes integrated out.

A slope and its own variance hold each other back, and so do τ and all the variances. Most are too
small to matter, so each round takes a block of those that are large or may become so. Then τ moves
while the largest variances stay, and each variance in the block may jump to a new value. Each move
leaves the posterior exactly as it is.

The size of a slope's variance is always judged against the variance of its estimate.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.linalg import blas

from bayesreg._util.arrays import Array, Indices
from bayesreg.inference.mcmc.proposal import RandomWalk
from bayesreg.inference.mcmc.scales import HorseshoeLocal, PriorVariances
from bayesreg.inference.mcmc.target import State

_CHOSEN = 32  # slopes that are in the block whatever their variances
_CLEAR = 14.0  # a squared z-score beyond which a slope is no likelier to be chosen
_KEEN = 1.5  # the power of its score to which a slope's chance of being chosen is proportional
_SLAB_MEAN, _SLAB_SD = 2.8, 1.6  # of the log size that a chosen slope may jump to
_LARGE = 9.0  # the size from which a variance no longer moves with τ
_SLACK = 1.2  # the least ratio of a large λ‖x‖ to the edge, which leaves room for those between
_HUGE = 1e4  # the size beyond which the algebra of a jump would lose its digits

T = TypeVar("T")


class Block(NamedTuple):
    """The slopes of one round, (J, m) with the chosen last, and prior draws of their λ²."""

    slopes: Indices
    trials: Array
    edge: Array  # (J, 1): no λ‖x‖ outside the block is larger


class SparseMoves:
    """Those moves, for the regression with these fixed rows of [X y]."""

    #: The size under which a variance needs no place in the block.
    _small: float
    #: The small slopes add about this times τ²σ² to the variance of the errors.
    _noise = 0.0

    def __init__(self, rows: Array, scales: PriorVariances, rng: np.random.Generator) -> None:
        self._X, self._y = np.ascontiguousarray(rows[:, :-1].T), rows[:, -1].copy()
        self._scales, self._rng, p = scales, rng, scales.p
        self.walks = [RandomWalk(1, rng)]
        squares = np.vecdot(self._X[:p], self._X[:p])
        self._squares = np.where(squares > 0, squares, squares.mean() or 1)
        self._chosen = min(_CHOSEN, p // 4)
        self._most = min(max(len(rows), 2 * _CHOSEN), p // 2)
        self._scores, self._others = np.ones(p), self._most / 4

    def learn(self, state: State) -> None:
        """Note which slopes have lately had large z-scores, and how many have large variances."""
        p, (_, t, sigma2, u, local) = self._scales.p, state
        pulls = self._residuals(u) @ self._X[:p].T + self._squares * u[:, :p]
        z2 = np.fmin(pulls**2 / (self._squares * sigma2), _CLEAR)
        self._scores = 0.995 * self._scores + np.exp(z2 / 2).sum(axis=0)
        needed = local * self._squares > self._small * self._unit(t)
        self._others += (needed.sum(axis=1).mean() - self._others) / 20

    def _residuals(self, u: Array) -> Array:
        # For so few chains, separate products are up to twice as quick as one.
        return np.asarray(self._y - (u[:, None] @ self._X)[:, 0])

    def _unit(self, t: Array) -> Array:
        """The λ²x'x of a variance whose size is one."""
        return np.asarray(np.exp(-t) + self._noise)

    def _block(self, local: Array) -> Block:
        """Slopes chosen by their scores, and those with the largest present or trial variances.

        So the block would be the same if any present and trial variances changed places.
        """
        rng, count = self._rng, min(round(self._others), self._most - self._chosen)
        waits = rng.standard_exponential(len(self._scores)) / self._scores**_KEEN
        chosen, trials = np.argsort(waits)[: self._chosen], self._from_prior(local.shape)
        sizes = np.maximum(local, trials) * self._squares
        sizes[:, chosen] = 0
        order, chains = np.argpartition(-sizes, count), np.arange(len(local))[:, None]
        slopes = np.hstack([np.sort(order[:, :count]), np.tile(chosen, (len(local), 1))])
        return Block(slopes, trials[chains, slopes], np.sqrt(sizes[chains, order[:, [count]]]))

    def _from_prior(self, shape: tuple[int, ...]) -> Array:
        return np.asarray(np.tan(np.pi / 2 * self._rng.random(shape)) ** 2)

    def _stretch(
        self,
        state: State,
        slopes: Indices,
        edge: Array,
        walk: RandomWalk,
        given: Callable[[Array, Array], tuple[T, Array]],
    ) -> list[T]:
        """Move τ. Small λs stay, so that their slopes follow it, and large ones make up for it.

        Each w = 1/(λ‖x‖) is nearly uniform under the prior. It is mapped linearly on each side of
        a knee that moves with τ, and 0 and 1/edge stay in place. `given(λ², t)` returns anything
        that is worth keeping, and log p(y, t). The result is what holds in each chain.
        """
        before, tried = np.take_along_axis(state.local, slopes, 1), []

        def knee(t: Array) -> Array:
            return np.asarray(1 / (np.sqrt(_LARGE * self._unit(t)) + _SLACK * edge))

        w, start = 1 / np.sqrt(before * self._squares[slopes]), knee(state.t)
        shares = np.minimum(w / start, (1 - w * edge) / (1 - start * edge)).clip(0) / w
        large = (w < start).sum(axis=1, keepdims=True)
        middle = (shares > 0).sum(axis=1, keepdims=True) - large

        def log_f(t: Array) -> Array:
            end = knee(t)
            local = before / (1 + (end - start) * shares) ** 2
            kept, values = given(local, t)
            tried.append((t, local, kept))
            log_jacobian = large * np.log(end) + middle * np.log1p(-end * edge)
            return np.asarray(values + log_jacobian[:, 0] - np.log1p(1 / local).sum(axis=1))

        results = []
        for j, moved in enumerate(walk.move(log_f, state.t.copy(), 2).ravel().tolist()):
            t, local, kept = next(each for each in tried if each[0].item(j) == moved)
            state.t[j], state.local[j, slopes[j]] = t[j], local[j]
            results.append(kept)
        return results

    def _jump(self, state: State, block: Block, products: list[Array]) -> None:
        """Propose each variance in turn from its prior or, for half of the chosen, from a slab.

        `products` holds [X y]'V⁻¹[X y] for each chain's block, where y has the covariance σ²V.
        The part for the chosen slopes and y is kept up to date.
        """
        rng, (_, t, sigma2, _, local), shape = self._rng, state, block.slopes.shape
        unit = self._unit(t) / self._squares[block.slopes]
        chosen = np.arange(shape[1]) >= (first := shape[1] - self._chosen)
        slab = unit * rng.lognormal(_SLAB_MEAN, _SLAB_SD, shape)
        trials = np.where(chosen & (rng.random(shape) < 0.5), slab, block.trials)
        both = np.array([np.take_along_axis(local, block.slopes, 1), trials])
        z = (np.log(both / unit) - _SLAB_MEAN) / _SLAB_SD
        log_ratio = -(z**2) / 2 - HorseshoeLocal().log_density(np.log(both))
        # The proposal's density over the prior's, at the present and at the trial variance.
        ratios = 1 + chosen * np.exp(log_ratio) / (_SLAB_SD * math.sqrt(2 * math.pi))
        bars = 2 * (np.log(ratios[0] / ratios[1]) + rng.standard_exponential(shape))
        bars[both.max(axis=0) > _HUGE * unit] = -np.inf
        for j, changes in enumerate((both[1] - both[0]) * np.exp(t)):
            moved = _accepted(products[j], first, sigma2.item(j), changes, bars[j])
            local[j, block.slopes[j, moved]] = trials[j, moved]


def _accepted(products: Array, first: int, sigma2: float, changes: Array, bars: Array) -> list[int]:
    """Which changes to the slopes' prior variances pass, when each is tried in turn.

    With s = x'V⁻¹x and q = x'V⁻¹y, a change of dσ² adds log(1 + ds) − dq²/(1 + ds)σ² to −2 log p(y)
    (Tipping and Faul 2003), which must stay under its bar. Sherman and Morrison's formula then
    updates the rows of `products` that are yet to be tried, and all those from the `first` on.
    """
    moved = []
    for i, (change, bar) in enumerate(zip(changes.tolist(), bars.tolist(), strict=True)):
        growth, q = 1 + change * products.item(i, i), products.item(i, -1)  # floats, for speed
        if growth > 0 and math.log(growth) - change * q * q / (growth * sigma2) < bar:
            row, start = products[i].copy(), i if i < first else first
            blas.dger(-change / growth, row, row[start:], 1, 1, products[start:].T, 1, 1, 1)
            moved.append(i)
    return moved
