"""Sweeps for the horseshoe with many slopes, built on the moves in `sparse`.

With more rows than slopes, the slopes outside the block hardly affect each other. They are drawn
one at a time, which spares the factoring of a large matrix. With fewer rows they can stand in for
the errors, and would hold σ² in place, so the moves integrate all the slopes out.
"""

import numpy as np
from scipy.linalg import blas

from bayesreg._util.arrays import Array
from bayesreg.inference.mcmc.gaussian import OneAtATime, System, Tall, Wide
from bayesreg.inference.mcmc.proposal import RandomWalk
from bayesreg.inference.mcmc.scales import HorseshoeLocal, PriorVariances
from bayesreg.inference.mcmc.sparse import Block, SparseMoves
from bayesreg.inference.mcmc.target import State
from bayesreg.inference.whitening import Whitened

_PASSES = 5  # of jumps in a round. Borderline slopes come and go together, which takes many
_NOISE = 4.0  # times (p/n)² x'x τ²σ² is about the variance that small slopes add to each row
_DENSE = 0.6  # the share of large variances beyond which none is held back near zero
_FEW_OTHERS = 8  # slopes in the block beside the chosen, if the columns are uncorrelated
_UNCORRELATED = 0.15  # the least eigenvalue of correlations under which slopes need a joint draw


class WideMoves(SparseMoves):
    """The moves for more slopes than rows, where y has the covariance σ²(I + XDX')."""

    _small = 0.1

    def __init__(self, rows: Array, scales: PriorVariances, rng: np.random.Generator) -> None:
        super().__init__(rows, scales, rng)
        self._noise = _NOISE * (scales.p / len(rows)) ** 2 * self._squares.mean()
        # The longer the product XDX' takes, the more rounds make use of it.
        self._rounds = int(np.clip(len(rows) * scales.p**0.5 / 900, 1, 3))

    def move(self, state: State, system: System) -> System:
        """Update τ and the λs, and return their system. σ² and u must then be drawn afresh."""
        system.local = system.local.copy()  # which is the state's own array
        for _ in range(self._rounds):
            self._round(state, system, self._block(state.local))
            system = self._changed(system, state.local.copy())
        return system

    def _round(self, state: State, system: System, block: Block) -> None:
        def given(variances: Array, t: Array) -> tuple[Wide, Array]:
            local = system.local.copy()
            np.put_along_axis(local, block.slopes, variances, 1)
            normal = Wide(self._changed(system, local), self._scales.common(t))
            return normal, self._scales.log_marginal(normal, t)

        normals = self._stretch(state, block.slopes, block.edge, self.walks[0], given)
        products = [each.products(j, self._X[block.slopes[j]]) for j, each in enumerate(normals)]
        last = slice(-self._chosen - 1, None)
        for _ in range(_PASSES):  # of which all but the first are over the chosen slopes alone
            squares = np.array([each[-1, -1] for each in products]) + self._scales.squares
            state.sigma2[:, 0] = self._scales.draw_sigma2(squares, state.t, self._rng)
            self._jump(state, block, products)
            products = [each[last, last].copy() for each in products]
            slopes = block.slopes[:, -self._chosen :]
            block = Block(slopes, self._from_prior(slopes.shape), block.edge)

    def _changed(self, system: System, local: Array) -> System:
        """The system at these λ², of which few are new. Only its kernel's lower half is right."""
        changed = System(system.data, local, system.squares)
        changed.kernel = system.kernel.copy()
        for kernel, changes in zip(changed.kernel, local - system.local, strict=True):
            for sign in (1, -1):
                if len(which := np.flatnonzero(sign * changes > 0)):
                    columns = self._X[which] * np.sqrt(sign * changes[which, None])
                    blas.dsyrk(sign, columns.T, 1, kernel.T, overwrite_c=1)
        return changed


class TallMoves(SparseMoves):
    """The moves for more rows than slopes, given the slopes outside the block."""

    _small = 2.5

    def __init__(self, rows: Array, scales: PriorVariances, rng: np.random.Generator) -> None:
        super().__init__(rows, scales, rng)
        self.walks.append(RandomWalk(1, rng))
        self._singly, self._data = OneAtATime(self._X), Whitened(rows[None])
        lengths = np.sqrt(self._squares)
        correlations = self._data.gram[0, : scales.p, : scales.p] / np.outer(lengths, lengths)
        np.fill_diagonal(correlations, 1)
        self._correlated = np.linalg.eigvalsh(correlations)[0] < _UNCORRELATED
        if not self._correlated:  # the block then gains less than a further pass does
            self._most = min(self._most, self._chosen + _FEW_OTHERS)

    def move(self, state: State) -> None:
        """Update the state in place."""
        p, (_, t, sigma2, u, local) = self._scales.p, state
        sparse = self._others < _DENSE * p
        for _ in range(2 if sparse and not self._correlated else 1):
            if self._correlated and self._others > self._most:
                normal = Tall(self._data, local * np.exp(t), self._scales.squares)
                u[:] = self._draw(normal, sigma2)
            else:
                self._draw_singly(state)
            if sparse or self._correlated:  # where it is cheap beside the joint draw
                self._stretch_all(state)
            squares = u[:, :p] ** 2 / (sigma2 * np.exp(t))
            local[:] = HorseshoeLocal().draw(local, squares, self._rng)
        residuals = self._draw_singly(state)
        if sparse:
            self._round(state, residuals, self._block(local))

    def _draw_singly(self, state: State) -> Array:
        """Draw each coefficient in turn, then move σ². Return the residuals."""
        _, t, sigma2, u, local = state
        precisions, residuals = np.zeros_like(u), self._residuals(u)
        precisions[:, : self._scales.p] = np.exp(-t) / local
        self._singly.draw(u, residuals, precisions, sigma2, self._rng)
        self._move_sigma2(state, residuals)
        return residuals

    def _stretch_all(self, state: State) -> None:
        """Move τ and all the λs, with each slope in proportion to its prior sd."""
        p, (_, t, sigma2, u, local) = self._scales.p, state
        standardised = u[:, :p] / np.sqrt(local * np.exp(t))

        def given(variances: Array, t: Array) -> tuple[None, Array]:
            u[:, :p] = standardised * np.sqrt(variances * np.exp(t))
            residuals = self._residuals(u)
            squares = np.vecdot(residuals, residuals)
            return None, self._scales.log_prior(t) - squares / (2 * sigma2[:, 0])

        self._stretch(state, np.tile(np.arange(p), (len(t), 1)), 0 * t, self.walks[1], given)
        u[:, :p] = standardised * np.sqrt(local * np.exp(t))

    def _draw(self, normal: Tall, sigma2: Array) -> Array:
        noise = self._rng.standard_normal((len(sigma2), normal.width)) * np.sqrt(sigma2)
        return np.array([normal.draw(j, row) for j, row in enumerate(noise)])

    def _move_sigma2(self, state: State, residuals: Array) -> None:
        """Move σ² with στ fixed. It is proposed from the residuals, and τ's prior corrects that."""
        scales, (_, t, sigma2, u, _) = self._scales, state
        squares = np.vecdot(residuals, residuals)[:, None] + scales.squares
        trial = squares / self._rng.chisquare(scales.df + u.shape[1] - scales.p, t.shape)
        moved = t + np.log(sigma2 / trial)
        gain = scales.log_prior(moved) - scales.log_prior(t)
        accepted = gain + self._rng.standard_exponential(len(t)) > 0
        sigma2[accepted], t[accepted] = trial[accepted], moved[accepted]

    def _round(self, state: State, residuals: Array, block: Block) -> None:
        """Move the variances, with the slopes outside the block in proportion to τ."""
        scales, (_, t, sigma2, u, local) = self._scales, state
        within, start = (np.arange(len(u))[:, None], block.slopes), t.copy()
        columns = self._X[np.hstack([block.slopes, block.slopes[:, :1]])]  # with room for y
        gram, y = columns @ columns.mT, self._y - u[:, scales.p :] @ self._X[scales.p :]
        outside = y - residuals - (u[within][:, None] @ columns[:, :-1])[:, 0]

        def given(variances: Array, t: Array) -> tuple[Tall, Array]:
            columns[:, -1] = y - np.exp((t - start) / 2) * outside
            data = Whitened(columns.mT)
            data.gram = gram.copy()
            data.gram[:, -1] = data.gram[:, :, -1] = np.vecdot(columns, columns[:, -1:])
            normal = Tall(data, variances * np.exp(t), scales.squares)
            log_likelihood = normal.log_height - normal.squares / (2 * sigma2[:, 0])
            return normal, log_likelihood + scales.log_prior(t)

        normals = self._stretch(state, block.slopes, block.edge, self.walks[0], given)
        self._jump(state, block, [normal.products(j) for j, normal in enumerate(normals)])
        u[:, : scales.p] *= np.exp((t - start) / 2)
        u[within] = self._draw(given(local[within], t)[0], sigma2)
