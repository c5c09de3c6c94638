"""The posterior under normal errors with covariance σ²Ω(θ), for samplers that keep u.

Integrating u out takes a factoring at every θ, which costs k times as much as the density at one u.
Keeping u pays where the data pin θ down, so that the precision of u hardly changes with it.
"""

from dataclasses import replace

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.inference.mcmc.errors import ErrorDensity
from bayesreg.inference.mcmc.gaussian import Tall
from bayesreg.inference.mcmc.joint import Joint, SmoothTarget
from bayesreg.inference.mcmc.laplace import falls_quickly
from bayesreg.inference.mcmc.proposal import Mode, Proposal
from bayesreg.inference.mcmc.scales import PriorVariances
from bayesreg.inference.mcmc.surrogate import Surrogate, SurrogateRows
from bayesreg.inference.mcmc.target import State
from bayesreg.inference.whitening import ErrorCovariance
from bayesreg.linalg.triangular import inverse, triangle

_MOST_CHANGE = 0.15  # the summed variances of the relative changes in the precision of u


class NormalErrorsTarget(SmoothTarget):
    """That posterior, where `errors` is the density that goes with the covariance."""

    def __init__(
        self, covariance: ErrorCovariance, errors: ErrorDensity, scales: PriorVariances, k: int
    ) -> None:
        super().__init__(covariance, scales, k)
        self.errors = errors

    def smooth(self, mode: Mode) -> tuple[Joint, Mode] | None:
        theta, t = np.split(mode.centre[None], [self.theta_size], 1)
        system = self.system(theta, np.ones((1, 0)))
        joint = Joint(self.errors, self.scales, system.data.rows[0])
        if not self._steady(joint, mode):
            return None
        normal = system.at(self.scales.common(t))
        sigma2 = normal.squares[:, None] / self.scales.df if self.scales.scaled else np.exp(t)
        u = normal.draw(0, np.zeros(normal.width))[None]
        return joint, joint.mode(joint.points(State(theta, t, sigma2, u, np.ones((1, 0))))[0])

    def _steady(self, joint: Joint, mode: Mode) -> bool:
        """Whether the precision of u is nearly the same two sds from the mode of θ."""
        theta, t = np.split(mode.centre[None], [self.theta_size], 1)
        variances = np.ones((1, self.scales.p)) * self.scales.common(t)

        def root(theta: Array) -> Array:
            return Tall(self.covariance.whiten(theta), variances, 0.0).roots[0, :-1, :-1].T

        basis, steps = inverse(root(theta)), 2 * triangle(mode.root[: self.theta_size].T)
        ratios = (root(theta + step) @ basis for step in [*steps, *-steps])
        changes = sum(np.sum((ratio.T @ ratio - np.eye(self.k)) ** 2) for ratio in ratios)
        return bool(changes / 8 < _MOST_CHANGE)

    def surrogate(self) -> Surrogate | None:
        """Generalised least squares at the mode, which a ridge in place of any lasso locates."""
        ridge = type(self)(self.covariance, self.errors, replace(self.scales, local=None), self.k)
        modes = Proposal.at(ridge.modes()).modes
        found = ridge.smooth(modes[0]) if len(modes) == 1 else None
        if found is None or not falls_quickly(*found):
            return None
        joint, mode = found
        centre = joint.state(mode.centre[None])._replace(local=np.ones((1, self.locals)))
        rows = triangle(self.covariance.whiten(centre.theta).rows[0])[:-1]
        return Surrogate(joint.errors, self.scales, centre, SurrogateRows(rows, rows[:0]))
