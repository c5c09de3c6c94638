"""Independence Metropolis: proposals do not depend on the chain, so all are weighed at once."""

from typing import Protocol

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array
from bayesreg.inference.mcmc.driver import CHAINS, Kernel, Tick
from bayesreg.inference.mcmc.proposal import Proposal
from bayesreg.posterior.base import Estimate

_COVERED = 0.9  # the share of the posterior that rejection sampling alone draws correctly


class Weighable(Protocol):
    """A log density, and the state of a chain at each point."""

    def log_density(self, points: Array) -> Array: ...

    def evaluate(self, points: Array, rng: np.random.Generator | None) -> tuple[Array, Array]: ...


class Independence(Kernel):
    """An independence Metropolis sampler, whose proposal may be refitted to a few pilot runs."""

    most_thinning = 16

    def __init__(
        self,
        target: Weighable,
        proposal: Proposal,
        rng: np.random.Generator,
        pilot: int = 1000,
        refits: int = 4,
        batch: int = 250,  # steps of each chain that are weighed at once
    ) -> None:
        self._target, self._rng, self._batch = target, rng, batch
        self._log_bound, self._passing = -np.inf, 1.0
        for _ in range(max(refits, 1)):
            self._proposal = proposal
            self._weighed: list[Array] = []  # every log weight since
            points, log_weights, states = self._propose(pilot)
            weights = special.softmax(log_weights)
            if self.efficiency > 0.8 or not refits:
                break
            proposal = proposal.refit(points, weights)
            if self.efficiency > 0.5:
                break
        first = rng.choice(pilot, CHAINS, p=weights)
        self.states, self._log_weights = states[first], log_weights[first]
        if proposal is not self._proposal:
            self._proposal = proposal
            self.start(points[first], states[first])

    @property
    def efficiency(self) -> float:
        """The effective share of the importance weights, from the last pilot run on."""
        weights = special.softmax(np.concatenate(self._weighed))
        return float(1 / (weights @ weights) / len(weights))

    def log_integral(self) -> Estimate:
        """The log of the target's integral, which is the mean of those weights."""
        logs = np.concatenate(self._weighed)
        weights = np.exp(logs - logs.max())
        error = weights.std() / weights.mean() / np.sqrt(len(weights))
        return Estimate(float(logs.max() + np.log(weights.mean())), float(error))

    def weigh(self, size: int) -> None:
        """Weigh more proposals, for a surer `efficiency`."""
        self._propose(size)

    def add_rejection(self) -> None:
        """Pass the proposals through rejection sampling first (Tierney 1994, section 2.3.4).

        Its bound need not cover every weight, since the Metropolis step corrects for those above
        it. Few draws are then repeats, at less cost than by thinning.
        """
        logs = np.sort(np.concatenate(self._weighed))
        self._log_bound = logs[np.cumsum(special.softmax(logs)).searchsorted(_COVERED)]
        self._passing = float(np.exp(np.minimum(logs - self._log_bound, 0)).mean())

    def start(self, points: Array, states: Array) -> None:
        """Put each chain at a point, and at the state drawn there."""
        self.states = states
        self._log_weights = self._target.log_density(points) - self._proposal.log_density(points)

    def _propose(self, size: int) -> tuple[Array, Array, Array]:
        points = self._proposal.draw(size, self._rng)
        values, states = self._target.evaluate(points, self._rng)
        self._weighed.append(values - self._proposal.log_density(points))
        return points, self._weighed[-1], states

    def _candidates(self, size: int) -> tuple[Array, Array]:
        """The log weights and states of proposals that have passed any rejection step."""
        if self._log_bound == -np.inf:
            return self._propose(size)[1:]
        parts, missing = [], size
        while missing > 0:
            _, logs, states = self._propose(int(min(1.02 * missing / self._passing, 2 * size)) + 20)
            passed = logs + self._rng.standard_exponential(len(logs)) > self._log_bound
            parts.append(
                (np.maximum(logs[passed], self._log_bound), states.compress(passed, axis=0))
            )
            missing -= passed.sum()
        logs, states = map(np.concatenate, zip(*parts, strict=True))
        return logs[:size], states[:size]

    def advance(self, count: int, thin: int, tick: Tick) -> Array:
        steps, kept = max(self._batch // thin, 1), []
        for start in range(0, count, steps):
            kept.append(self._run(min(steps, count - start) * thin)[:, thin - 1 :: thin])
            tick(kept[-1].shape[1])
        return np.concatenate(kept, axis=1)

    def _run(self, steps: int) -> Array:
        log_weights, states = self._candidates(CHAINS * steps)
        bars = (log_weights + self._rng.standard_exponential(len(states))).tolist()
        heights = [*log_weights.tolist(), *np.maximum(self._log_weights, self._log_bound).tolist()]
        visited = np.empty((CHAINS, steps), dtype=np.intp)
        for chain in range(CHAINS):
            at, offered = len(states) + chain, range(chain * steps, (chain + 1) * steps)
            visited[chain] = [at := (i if bars[i] > heights[at] else at) for i in offered]
            self._log_weights[chain] = heights[at]
        chains = np.vstack([states, self.states]).take(visited, axis=0)
        self.states = chains[:, -1]
        return chains
