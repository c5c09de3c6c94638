"""Proposals that have passed rejection sampling from a cheap density (Tierney 1994, 2.3.4).

A t distribution wastes many draws on a skewed density. If a cheap density is close to the dear one,
only the draws that it lets through need weighing by the dear one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Mask
from bayesreg.inference.mcmc.proposal import Mode, Proposal, RandomWalk

_BATCH = 2000
_MOST_ROUNDS = 16
_EVEN, _EVEN_ENOUGH = 0.3, 0.5  # effective shares of weights to refit by, and to stop at
_LEAST_INSIDE = 0.1  # the share of the draws that lie in the support
_COVERED = 0.95  # the share of the density that lies under the bound
_LEAST_PASSING = 1 / 64
_LEAST_ACCEPTED = 0.1
_EARLY = 0.2  # a rate of tuning at which a random walk still has time to take its shape


class Sampler(Protocol):
    """Independent draws from a density, and its log up to a constant."""

    def draw(self, size: int, rng: np.random.Generator) -> Array: ...

    def log_density(self, points: Array) -> Array: ...


def effective_share(log_weights: Array) -> float:
    """The effective number of importance weights, over their count."""
    weights = special.softmax(log_weights)
    return float(np.nan_to_num(1 / (weights @ weights) / len(weights)))


@dataclass(frozen=True)
class Screened:
    """The density ∝ min(f, bound × t), which is f itself where the bound holds."""

    log_f: Callable[[Array], Array]
    t: Proposal
    log_bound: float

    @classmethod
    def fitted(
        cls, log_f: Callable[[Array], Array], start: Mode, rng: np.random.Generator
    ) -> Self | None:
        """Move a t from `start` to the moments of f. None if it never finds f's support."""
        t = Proposal((start,), df=4 * len(start.centre) + 8)
        for left in reversed(range(_MOST_ROUNDS)):
            points = t.draw(_BATCH, rng)
            logs = log_f(points) - t.log_density(points)
            logs[~np.isfinite(logs)] = -np.inf
            if not left or effective_share(logs) > _EVEN_ENOUGH:
                break
            t = _refitted(t, points, logs)
        return cls(log_f, t, _log_bound(logs)) if np.isfinite(logs).mean() > _LEAST_INSIDE else None

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        passed: list[Array] = []
        while sum(map(len, passed)) < size:
            points = self.t.draw(_BATCH, rng)
            bars = self.log_bound + self.t.log_density(points) - rng.standard_exponential(_BATCH)
            passed.append(points[self.log_f(points) > bars])
        return np.vstack(passed)[:size]

    def log_density(self, points: Array) -> Array:
        """Its log, up to a constant."""
        return np.minimum(self.log_f(points), self.log_bound + self.t.log_density(points))


class IndependentSteps(RandomWalk):
    """Metropolis steps from a proposal that does not depend on the chains.

    If the warm-up accepts few of them, it turns into the usual random walk.
    """

    def __init__(self, proposal: Sampler, size: int, rng: np.random.Generator) -> None:
        super().__init__(size, rng)
        self._proposal, self._waiting = proposal, np.empty((0, size + 1))
        self._known = np.empty((0, size + 1))  # the chains' points, beside their log densities
        self._walking_steps, self.steps, self._accepted = self.steps, 1, 0.5

    @property
    def _walking(self) -> bool:
        return self._accepted < _LEAST_ACCEPTED

    def reshape(self, log_f: Callable[[Array], Array], x: Array) -> None:
        if self._walking:
            super().reshape(log_f, x)

    def propose(self, x: Array) -> Array:
        if self._walking:
            return super().propose(x)
        if len(self._waiting) < len(x):
            self._waiting = self._with_density(self._proposal.draw(_BATCH // 2, self._rng))
        if not np.array_equal(x, self._known[:, :-1]):
            self._known = self._with_density(x)
        self._trial, self._waiting = np.split(self._waiting, [len(x)])
        return self._trial[:, :-1]

    def _with_density(self, points: Array) -> Array:
        return np.column_stack([points, self._proposal.log_density(points)])

    def accept(self, log_ratio: Array) -> Mask:
        if self._walking:
            self.steps = self._walking_steps
            return super().accept(log_ratio)
        log_ratio = log_ratio + self._known[:, -1] - self._trial[:, -1]
        accepted = log_ratio + self._rng.standard_exponential(len(log_ratio)) > 0
        self._known[accepted] = self._trial[accepted]
        if self.tuning >= _EARLY:
            self._accepted += (accepted.mean() - self._accepted) / 30
        return np.asarray(accepted)


def _refitted(t: Proposal, points: Array, logs: Array) -> Proposal:
    """A step towards f, by a power of the weights that leaves enough of them effective."""
    inside = np.isfinite(logs)
    if inside.mean() < _LEAST_INSIDE:
        return Proposal(tuple(mode._replace(root=mode.root / 2) for mode in t.modes), t.df)
    logs = logs[inside] - logs.max()
    while effective_share(logs) < _EVEN:
        logs *= 0.7
    return t.refit(points[inside], special.softmax(logs))


def _log_bound(logs: Array) -> float:
    """A bound on the weights that covers most of f, but lets enough draws pass."""
    logs = np.sort(logs[np.isfinite(logs)])
    sums = np.logaddexp.accumulate(logs)
    passing = np.exp(sums - logs) + np.arange(len(logs))[::-1]  # with each weight as the bound
    covering = np.searchsorted(sums, sums[-1] + np.log(_COVERED))
    return float(logs[min(covering, np.count_nonzero(passing >= _LEAST_PASSING * _BATCH) - 1)])
