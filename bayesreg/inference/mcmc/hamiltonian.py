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
_NEARLY_NORMAL = 0.1  # the mean square of the remainder's slopes, beside the normal part's 1


def _stein_moments(z: Array, remainders: Array) -> Mode | None:
    """The mean and covariance of draws z that are nearly N(0, I); None if they are not.

    With r = ∇log p + z, Stein's identity gives E z = E r and Cov z = I + Cov(z, r). Since r is
    small, these are far less noisy than the moments of z itself (Mira, Solgi and Imparato 2013).
    """
    (count, d), noise = z.shape, np.mean(remainders**2)
    if not noise < _NEARLY_NORMAL:
        return None
    mean = remainders.mean(axis=0)
    excess = z.T @ (remainders - mean) / count
    excess = (excess + excess.T) / 2
    # Its diagonal's mean is precise. Shrink the rest by the share that is noise (James and Stein).
    common = np.trace(excess) / d * np.eye(d)
    error = d**2 * noise / count / 2
    kept = 1 - error / max(np.sum((excess - common) ** 2), error, np.finfo(float).tiny)
    try:
        return Mode(mean, np.linalg.cholesky(np.eye(d) + common + kept * (excess - common)))
    except np.linalg.LinAlgError:
        return None


def _times(x: Array, matrix: Array) -> Array:
    """x @ matrix, leaving any further columns of x, which are latent coordinates, as they are."""
    d = len(matrix)
    return x @ matrix if x.shape[1] == d else np.hstack([x[:, :d] @ matrix, x[:, d:]])


class Hamiltonian(Kernel):
    """HMC on 32 chains at once. The warm-up tunes the step and the normal part, `mode`.

    If the density has a rough form, the chains move under that. The density itself then accepts or
    rejects each move, as in Liu's (2001) surrogate transitions, so the draws are exact.
    """

    most_thinning = 32

    def __init__(
        self, density: Density, mode: Mode, starts: Array, rng: np.random.Generator
    ) -> None:
        self.mode, self._rng, self._step = mode, rng, _PATH / 3
        density = density.augmented(mode)
        self._exact, self._density = density, density.rough(mode)
        self._points = np.pad(starts, [(0, 0), (0, density.latent)]).repeat(COPIES, axis=0)
        self._values, gradients = self._density.log_density_and_gradient(self._points)
        self._whiten(gradients)
        for number in range(1, _MOST_ROUNDS + 1):
            if self._refit(*self._tune()) < _SETTLED and number >= _FEWEST_ROUNDS:
                break
        self._tune()
        if self._density is not density:
            self._step = min(self._step, _PATH / 2)  # its steps are cheap beside the correction
            self._log_weights = density.log_density(self._points) - self._values
            for _ in range(_ROUND):
                self._corrected_move()

    def _whiten(self, gradients: Array) -> None:
        """Express the chains' state in the coordinates of the normal part."""
        self._whitener = np.asarray(np.linalg.inv(self.mode.root).T, float)
        self._centre = np.pad(self.mode.centre, (0, self._density.latent))
        self._z = _times(self._points - self._centre, self._whitener)
        self._remainder = _times(gradients, self.mode.root) + self._z

    def _tune(self) -> tuple[Array, Array]:
        """Run one round that adapts the step. Return the z visited, and the remainder's slopes."""
        visited, remainders, d = [], [], len(self.mode.centre)
        for _ in range(_ROUND):
            change = math.exp(1.5 * (self._move() - _ACCEPTANCE))
            self._step = min(max(self._step * change, _PATH / _MOST_STEPS), _PATH)
            visited.append(self._z[:, :d])
            remainders.append(self._remainder[:, :d])
        return np.vstack(visited), np.vstack(remainders)

    def _refit(self, z: Array, remainders: Array) -> float:
        """Move the normal part towards the points' moments, and return the largest change of sd."""
        centre, root, _ = self.mode
        if (moments := _stein_moments(z, remainders)) is not None:
            self.mode = Mode(centre + root @ moments.centre, root @ moments.root)
        else:
            (self.mode,) = Proposal((self.mode,)).refit(centre + z @ root.T, np.ones(len(z))).modes
        ratios = np.linalg.svd(self.mode.root.T @ self._whitener, compute_uv=False)
        self._whiten(_times(self._remainder - self._z, self._whitener.T))
        return float(max(ratios[0], 1 / ratios[-1]))

    def _move(self) -> float:
        """One iteration of every chain. Return the mean probability of acceptance."""
        centre, root = self._centre, self.mode.root
        z, remainder = self._z, self._remainder
        momentum: Array = self._rng.standard_normal(self._points.shape)
        steps = math.ceil(_PATH / self._step - 0.3)
        # An occasional short step frees a chain from a steep place.
        jitter = self._rng.uniform(0.8, 1.2, (len(z), 1))
        step = _PATH / steps * np.where(self._rng.random((len(z), 1)) < 0.05, jitter / 5, jitter)
        cos, sin = np.cos(step), np.sin(step)
        before = self._values - np.einsum("ij,ij->i", momentum, momentum) / 2
        momentum += step / 2 * remainder
        for left in reversed(range(steps)):
            z, momentum = cos * z + sin * momentum, cos * momentum - sin * z
            points = centre + _times(z, root.T)
            if left:
                gradients = self._density.gradient(points)
            else:
                values, gradients = self._density.log_density_and_gradient(points)
            remainder = _times(gradients, root) + z
            momentum += (step if left else step / 2) * remainder
        gain = values - np.einsum("ij,ij->i", momentum, momentum) / 2 - before
        probability = np.where(np.isnan(gain), 0, np.exp(np.minimum(gain, 0)))
        stay = np.flatnonzero(self._rng.random(len(z)) >= probability)
        values[stay], points[stay] = self._values[stay], self._points[stay]
        z[stay], remainder[stay] = self._z[stay], self._remainder[stay]
        self._values, self._points, self._z, self._remainder = values, points, z, remainder
        return float(probability.mean())

    def _corrected_move(self) -> None:
        before = self._values, self._points, self._z, self._remainder
        self._move()
        log_weights = self._exact.log_density(self._points) - self._values
        accepted = log_weights + self._rng.standard_exponential(len(self._z)) > self._log_weights
        self._log_weights[accepted] = log_weights[accepted]
        after = self._values, self._points, self._z, self._remainder
        for new, old in zip(after, before, strict=True):
            new[~accepted] = old[~accepted]

    def advance(self, count: int, thin: int, tick: Tick) -> Array:
        def step() -> Array:
            for _ in range(thin):
                self._move() if self._density is self._exact else self._corrected_move()
            return self._points[:, : len(self.mode.centre)]

        return end_to_end(step, count, tick)
