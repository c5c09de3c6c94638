"""Hamiltonian Monte Carlo, split into a normal part and a remainder (Shahbaba et al. 2014).

In coordinates where the posterior is nearly N(0, I), that normal's motion is an exact rotation.
Only the remainder needs leapfrog kicks, so a few long steps do, even in a hundred dimensions.
"""

import math

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.inference.mcmc.density import Density
from bayesreg.inference.mcmc.driver import COPIES, Kernel, Tick, end_to_end
from bayesreg.inference.mcmc.proposal import Mode, Proposal

_PATH = 1.8  # a normal forgets its start in a quarter turn, and heavier tails take a little longer
_MOST_STEPS = 32
_ACCEPTANCE = 0.9
_ROUND = 10  # iterations of the warm-up between changes of coordinates
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 12
_SETTLED = 1.3  # the largest change of an sd between rounds


class Hamiltonian(Kernel):
    """HMC on 32 chains at once. The warm-up tunes the step and the normal part, `mode`."""

    most_thinning = 32

    def __init__(
        self, density: Density, mode: Mode, starts: Array, rng: np.random.Generator
    ) -> None:
        self._density, self.mode, self._rng, self._step = density, mode, rng, _PATH / 3
        self._points = np.repeat(starts, COPIES, axis=0)
        self._values = density.log_density(self._points)
        self._gradients = density.gradient(self._points)
        self._whitener = np.linalg.inv(mode.root).T
        for number in range(1, _MOST_ROUNDS + 1):
            if self._refit(self._tune()) < _SETTLED and number >= _FEWEST_ROUNDS:
                break
        self._tune()

    def _tune(self) -> Array:
        """Run one round that adapts the step, and return the points visited."""
        visited = []
        for _ in range(_ROUND):
            change = math.exp(1.5 * (self._move() - _ACCEPTANCE))
            self._step = min(max(self._step * change, _PATH / _MOST_STEPS), _PATH)
            visited.append(self._points)
        return np.vstack(visited)

    def _refit(self, points: Array) -> float:
        """Move the normal part towards the points' moments, and return the largest change of sd."""
        (self.mode,) = Proposal((self.mode,)).refit(points, np.ones(len(points))).modes
        ratios = np.linalg.svd(self.mode.root.T @ self._whitener, compute_uv=False)
        self._whitener = np.linalg.inv(self.mode.root).T
        return float(max(ratios[0], 1 / ratios[-1]))

    def _move(self) -> float:
        """One iteration of every chain. Return the mean probability of acceptance."""
        centre, root, _ = self.mode
        z = (self._points - centre) @ self._whitener
        momentum: Array = self._rng.standard_normal(self._points.shape)
        steps = math.ceil(_PATH / self._step - 0.3)
        # An occasional short step frees a chain from a steep place.
        jitter = self._rng.uniform(0.8, 1.2, (len(z), 1))
        step = _PATH / steps * np.where(self._rng.random((len(z), 1)) < 0.05, jitter / 5, jitter)
        cos, sin = np.cos(step), np.sin(step)
        before = self._values - (momentum**2).sum(axis=1) / 2
        remainder = self._gradients @ root + z
        for _ in range(steps):
            momentum = momentum + step / 2 * remainder
            z, momentum = cos * z + sin * momentum, cos * momentum - sin * z
            points = centre + z @ root.T
            gradients = self._density.gradient(points)
            remainder = gradients @ root + z
            momentum = momentum + step / 2 * remainder
        values = self._density.log_density(points)
        gain = values - (momentum**2).sum(axis=1) / 2 - before
        probability = np.where(np.isnan(gain), 0, np.exp(np.minimum(gain, 0)))
        accepted = self._rng.random(len(z)) < probability
        self._values = np.where(accepted, values, self._values)
        self._points = np.where(accepted[:, None], points, self._points)
        self._gradients = np.where(accepted[:, None], gradients, self._gradients)
        return float(probability.mean())

    def advance(self, count: int, thin: int, tick: Tick) -> Array:
        def step() -> Array:
            for _ in range(thin):
                self._move()
            return self._points

        return end_to_end(step, count, tick)
