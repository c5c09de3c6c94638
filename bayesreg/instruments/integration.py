"""The density of the effects times any stated prior, integrated over all or some of them.

Every integral is an average over the directions ω, so it takes the Cauchy prior that the model
implies. A stated prior multiplies that. Evidence is divided by the same average without the
likelihood, and so it is exactly what the instruments add.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from bayesreg._util.arrays import Array
from bayesreg.inference.base import Simulation
from bayesreg.instruments.density import Density
from bayesreg.instruments.quadrature import Angle, doubling
from bayesreg.instruments.sampler import Sphere
from bayesreg.posterior.base import Estimate

_PRIOR_BREAKS = np.array([-32, -16, -8, -4, 0, 4, 8, 16, 32])  # in sds


@dataclass(frozen=True, eq=False)
class Effects:
    """The distribution of t. The stated prior is exp(−‖belief ω‖²/2), with ω = (−t, 1)."""

    density: Density
    belief: Array  # (stated, m + 1)
    simulation: Simulation
    instrumented: bool = True  # False leaves out the likelihood, which gives the prior

    def log_f(self, t: Array) -> Array:
        prior = -((self.belief[:, -1] - t @ self.belief[:, :-1].T) ** 2).sum(axis=1) / 2
        return np.asarray(prior + self.density(t) if self.instrumented else prior)

    @property
    def single(self) -> bool:
        """Whether there is one endogenous regressor."""
        return len(self.belief.T) == 2

    @cached_property
    def without_instruments(self) -> "Effects":
        return Effects(self.density, self.belief, self.simulation, instrumented=False)

    @property
    def _curvature(self) -> Array:
        """K, weakest row first, where the log likelihood is about −‖Kω‖²/2 near LIML."""
        (left, axes), N = self.density.form.roots, self.density.form.N
        return np.asarray(
            np.sqrt(N * (1 - left[1:, None] / left[0])) * axes[1:] * self.instrumented
        )

    @cached_property
    def angle(self) -> Angle:
        """The quadrature for one effect."""
        ((sine, cosine),) = self._curvature
        peak = np.arctan2(cosine, sine)
        breaks = [doubling(float(peak), 1 / np.sqrt(1 + sine**2 + cosine**2))]
        breaks += [np.arctan((at + _PRIOR_BREAKS) / slope) for slope, at in self.belief]
        return Angle.of(self.log_f, np.concatenate(breaks))

    def _sphere(self, space: Array, rng: np.random.Generator) -> Sphere:
        """The density on the directions that the orthonormal columns of `space` span."""
        K = self._curvature
        guesses = [np.vstack([self.belief, K[j:]]) @ space for j in range(len(K) + 1)]
        return Sphere.of(lambda v: self.log_f(effects_of(v @ space.T)), guesses, rng)

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """Independent draws of t."""
        if self.single:
            return np.tan(self.angle.rough_quantile(rng.random((size, 1))))
        return effects_of(self._sphere(np.eye(self.belief.shape[1]), rng).sample(size, rng))

    def _log_average(self, space: Array) -> Estimate:
        if not (self.instrumented or len(self.belief)):
            return Estimate(0.0)
        if self.single:
            return Estimate(self.angle.log_integral - np.log(np.pi))
        rng = self.simulation.rng("evidence")
        return self._sphere(space, rng).log_average(2 * self.simulation.draws, rng)

    def log_evidence(self, equalities: Array | None = None) -> Estimate:
        """The evidence of the model in which `equalities` ω = 0, over irrelevant instruments."""
        space = np.eye(self.belief.shape[1])
        if equalities is not None:
            space = linalg.null_space(equalities / np.linalg.norm(equalities, axis=1)[:, None])
        if space.shape[1] == 1:
            return Estimate(self.density.log_fixed(effects_of(space.T)[0]))
        top, bottom = self._log_average(space), self.without_instruments._log_average(space)
        return Estimate(top.value - bottom.value, float(np.hypot(top.mcse, bottom.mcse)))


def effects_of(directions: Array) -> Array:
    """t for each row ω, of any length."""
    return np.asarray(-directions[:, :-1] / directions[:, -1:])
