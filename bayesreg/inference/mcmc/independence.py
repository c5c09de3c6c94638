"""Independence Metropolis: proposals do not depend on the chain, so all are weighed at once."""

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array
from bayesreg.inference.mcmc.driver import CHAINS, Kernel, Tick
from bayesreg.inference.mcmc.proposal import Proposal
from bayesreg.inference.mcmc.target import Target

_PILOT = 1000


class Independence(Kernel):
    """An independence Metropolis sampler, whose proposal is refitted to a few pilot runs.

    `efficiency` is the effective share of the last pilot's importance weights.
    """

    most_thinning = 16

    def __init__(self, target: Target, proposal: Proposal, rng: np.random.Generator) -> None:
        self._target, self._rng = target, rng
        for _ in range(4):
            self._proposal = proposal
            points, log_weights, states = self._propose(_PILOT)
            weights = special.softmax(log_weights)
            self.efficiency = float(1 / (weights @ weights) / _PILOT)
            if self.efficiency > 0.8:
                break
            proposal = proposal.refit(points, weights)
            if self.efficiency > 0.5:
                break
        first = rng.choice(_PILOT, CHAINS, p=weights)
        self._proposal = proposal
        self.start(points[first], states[first])

    def start(self, points: Array, states: Array) -> None:
        """Put each chain at a point, and at the state drawn there."""
        self.states = states
        self._log_weights = self._target.log_density(points) - self._proposal.log_density(points)

    def _propose(self, size: int) -> tuple[Array, Array, Array]:
        points = self._proposal.draw(size, self._rng)
        values, states = self._target.evaluate(points, self._rng)
        return points, values - self._proposal.log_density(points), states

    def advance(self, count: int, thin: int, tick: Tick) -> Array:
        steps, kept = max(250 // thin, 1), []
        for start in range(0, count, steps):
            kept.append(self._run(min(steps, count - start) * thin)[:, thin - 1 :: thin])
            tick(kept[-1].shape[1])
        return np.concatenate(kept, axis=1)

    def _run(self, steps: int) -> Array:
        _, log_weights, states = self._propose(CHAINS * steps)
        bars = (log_weights + self._rng.standard_exponential(len(states))).tolist()
        heights = [*log_weights.tolist(), *self._log_weights.tolist()]
        visited = []
        for chain in range(CHAINS):
            at = len(states) + chain
            for i in range(chain * steps, (chain + 1) * steps):
                if bars[i] > heights[at]:
                    at = i
                visited.append(at)
            self._log_weights[chain] = heights[at]
        chains = np.vstack([states, self.states])[visited].reshape(CHAINS, steps, -1)
        self.states = chains[:, -1]
        return chains
