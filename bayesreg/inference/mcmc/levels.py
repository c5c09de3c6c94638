"""Gibbs sampling where the errors' variance depends on one factor, some of whose levels are rare.

The levels' log variances are ℓ = log σ² + Zγ, which is a one-to-one map. Given u, each is nearly
the log of an inverse gamma. But the coefficients may be able to fit a rare level's rows exactly.
The likelihood is then level as its variance vanishes, and its ℓ can be anywhere that the prior
allows. Such an ℓ jumps with u and σ² integrated out. If flat coefficients fit those rows whatever
their responses, as the level's own dummy does, the likelihood is level as the variance grows too.
"""

from itertools import repeat

import numpy as np
import pandas as pd
from scipy import linalg

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.exceptions import warn
from bayesreg.inference.mcmc.errors import log_prior
from bayesreg.inference.mcmc.gaussian import System
from bayesreg.inference.mcmc.proposal import Mode, RandomWalk
from bayesreg.inference.mcmc.scales import PriorVariances
from bayesreg.inference.mcmc.target import State, Target
from bayesreg.inference.whitening import ErrorCovariance, Whitened
from bayesreg.linalg.triangular import triangle

_RARE, _RARE_IF_SHRUNK = 4, 10  # rows in a level, with which the other samplers are slower
_FAR = 50  # a squared distance, in sds, at which the fit cannot reach a level's rows
_VANISHED = 1e-5  # times the variance of a mean of all the rows, which no longer differs from zero
_VAST = 1e10  # times σ², beyond which a level's own coefficient would swamp the others' digits
_SPREAD = 2.5  # the sd of a log variance that the rows of a rare level support


def rare_levels(Z: Array, sd: Array, counts: Indices, scales: PriorVariances) -> Indices | None:
    """Each row's level, if Z is one factor with rare levels and the variances' priors are weak."""
    n, dummies = counts.sum(), all(len(pd.unique(z)) == 2 for z in Z.T)
    if not dummies or (1 / sd**2).sum() > n / 10 or scales.df > n + n**0.5 + 10:
        return None
    codes = np.array(pd.DataFrame(Z).groupby([*range(Z.shape[1])]).ngroup(), np.intp)
    sizes = np.bincount(codes, counts)
    square = len(sizes) == Z.shape[1] + 1 and np.linalg.matrix_rank(Z.T @ Z) == Z.shape[1]
    rare = _RARE if scales.local is None else _RARE_IF_SHRUNK
    return codes if square and sizes.min() <= rare < sizes.max() else None


class LevelsTarget(Target):
    """That posterior, for the rows [X y] with these frequencies, and γ ~ N(0, sd²)."""

    short, walk_size = True, 0

    def __init__(
        self,
        covariance: ErrorCovariance,
        scales: PriorVariances,
        rows: Array,
        Z: Array,
        sd: Array,
        codes: Indices,
        counts: Indices,
    ) -> None:
        super().__init__(covariance, scales, rows.shape[1] - 1)
        self._sizes, self._Z = np.bincount(codes, counts), Z[np.unique(codes, return_index=True)[1]]
        self._base = int(self._sizes.argmax())
        # Row j is the change in (log σ², γ) that adds one to the log variance of level j alone.
        self._steps = np.linalg.inv(np.column_stack([np.ones(len(self._Z)), self._Z])).T
        self._prior_sds = np.linalg.norm((self._Z - self._Z[self._base]) * sd, axis=1)
        parts = [rows[codes == j] for j in range(len(self._Z))]
        parts = [triangle(part) if len(part) > self.k else part for part in parts]
        self._rows, self._heights = np.vstack(parts), np.array([*map(len, parts)])
        self._firsts = self._heights.cumsum() - self._heights
        self._grams = np.array([part.T @ part for part in parts])
        self._find_fittable(parts)
        self._find_unseen()

    def _find_fittable(self, parts: list[Array]) -> None:
        """The levels whose residuals are small beside the uncertainty of their fitted values."""
        Q, y, n = linalg.orth(self._rows[:, :-1]), self._rows[:, -1], self._sizes.sum()
        squares = (y - Q @ (y @ Q)) ** 2
        noise, heights = squares.sum() / n, self._heights
        distances = np.add.reduceat(squares / noise / (np.vecdot(Q, Q) + 1e-100), self._firsts)
        self._fittable = (heights <= self.k) & (distances < _FAR + heights * np.log(n))
        self._fittable[self._base] = False
        logs = np.log((np.add.reduceat(squares, self._firsts) + noise / n) / self._sizes / noise)
        self._likely = logs - logs[self._base]
        self._floors = np.where(self._fittable, np.log(_VANISHED / n), -np.inf)
        self._floors += logs[~self._fittable].min()
        if any(map(_collapses, parts, self._sizes, repeat(_VANISHED * noise / n))):
            warn(
                "A level in Heteroskedastic(...) has rows that agree exactly, as repeated rows do. "
                "Its variance collapses to zero, so the estimates are unreliable. Merge that level "
                "with another."
            )

    def _find_unseen(self) -> None:
        """The levels whose rows have a leverage of one under the flat columns."""
        Q = linalg.orth(self._rows[:, self.scales.p : -1])
        self._unseen = np.add.reduceat(np.vecdot(Q, Q), self._firsts) > self._sizes - 1e-8
        self._ceilings = np.where(self._unseen, np.log(_VAST), np.inf)
        if self._unseen.any():
            warn(
                "A level in Heteroskedastic(...) has so few rows that its own coefficients fit "
                "them exactly. The data then say nothing about its variance, and those "
                "coefficients' estimates mean nothing. Merge that level with another, or drop it."
            )

    def modes(self) -> list[Mode]:
        return []  # no shape at the modes would do for a proposal

    def dispersed(self, count: int, rng: np.random.Generator) -> State:
        state = super().dispersed(count, rng)
        state.theta[:] = rng.normal(0, 0.5, (count, len(self._Z))) @ self._steps[:, 1:]
        return state

    def _logs(self, theta: Array) -> Array:
        """Zγ, but no further out than matters, since weights like e³⁰⁰ would swamp other rows."""
        return np.asarray((theta @ self._Z.T).clip(self._floors, self._ceilings))

    def system(self, theta: Array, local: Array) -> System:
        logs = self._logs(theta)
        sds = np.repeat(np.exp(logs / 2), self._heights, axis=1)
        data = Whitened(self._rows / sds[:, :, None], logs @ self._sizes / -2)
        data.gram = np.tensordot(np.exp(-logs), self._grams, 1)
        return System(
            data, local if self.locals else np.ones((1, self.scales.p)), self.scales.squares
        )

    def augmented(
        self, state: State, walk: RandomWalk, reshaping: bool, rng: np.random.Generator
    ) -> System:
        self._draw_variances(state, rng)
        here = self._log_marginal(state) if self._fittable.any() else np.zeros(0)
        for level in np.flatnonzero(self._fittable).tolist():
            here = self._jump(state, level, here, rng)
        return self.system(state.theta, state.local)

    def _shifted(self, state: State, changes: Array) -> State:
        """The state with these changes to ℓ. Where it can, t keeps the prior variances of u."""
        shift, steps = np.split(changes @ self._steps, [1], axis=1)
        t = state.t + (-shift if self.scales.scaled else shift)
        return state._replace(theta=state.theta + steps, t=t, sigma2=state.sigma2 * np.exp(shift))

    def _draw_variances(self, state: State, rng: np.random.Generator) -> None:
        """Propose the other levels' variances from their residuals, and let the priors correct."""
        residuals = self._rows[:, -1] - state.u @ self._rows[:, :-1].T
        squares, own = np.add.reduceat(residuals**2, self._firsts, axis=1), self._fittable

        def log_weight(x: State) -> Array:
            logs = np.log(x.sigma2) + self._logs(x.theta)[:, own]
            rest = (self._sizes[own] * logs + squares[:, own] * np.exp(-logs)).sum(axis=1)
            rest -= self._sizes.sum() * np.log(x.sigma2[:, 0])  # which `log_prior` holds
            priors = log_prior(x, self.scales) + self.covariance.log_prior(x.theta)
            return np.asarray(priors - rest / 2)

        trials = squares / rng.chisquare(self._sizes, squares.shape)
        changes = np.log(trials / state.sigma2) - state.theta @ self._Z.T
        trial = self._shifted(state, np.where(own, 0, changes))
        _accept(state, trial, log_weight(trial) - log_weight(state), rng)

    def _log_marginal(self, state: State) -> Array:
        gaussian = self.system(state.theta, state.local).at(self.scales.common(state.t))
        return self.scales.log_marginal(gaussian, state.t) + self.covariance.log_prior(state.theta)

    def _jump(self, state: State, level: int, here: Array, rng: np.random.Generator) -> Array:
        """Propose a level's ℓ, less the base's, far below or else where it is likely."""
        wide = 0.7 * self._prior_sds[level]
        likely = (wide, wide) if self._unseen[level] else (self._likely[level] + 1, _SPREAD)
        means, sds = np.array([likely, (-wide, wide)]).T
        which = rng.integers(2, size=len(here))
        old = state.theta @ (self._Z[level] - self._Z[self._base])
        new = rng.normal(means[which], sds[which])
        z = (np.array([old, new])[:, :, None] - means) / sds
        back, forth = np.logaddexp.reduce(-(z**2) / 2 - np.log(sds), axis=2)
        trial = self._shifted(state, np.outer(new - old, np.arange(len(self._Z)) == level))
        there = self._log_marginal(trial)
        return np.where(_accept(state, trial, there - here + back - forth, rng), there, here)


def _collapses(rows: Array, size: float, least: float) -> bool:
    """Whether a level's rows [X y] can be fitted exactly, with degrees of freedom to spare."""
    Q, y = linalg.orth(rows[:, :-1]), rows[:, -1]
    return bool(size > Q.shape[1] and np.sum((y - Q @ (y @ Q)) ** 2) < least)


def _accept(state: State, trial: State, log_ratio: Array, rng: np.random.Generator) -> Mask:
    """Metropolis's rule, in place. Returns which chains moved."""
    accepted = log_ratio + rng.standard_exponential(len(log_ratio)) > 0
    for part, new in zip(state[:3], trial[:3], strict=True):
        part[accepted] = new[accepted]
    return np.asarray(accepted)
