"""The posterior under normal errors with covariance σ²Ω(θ), for samplers that keep u.

Integrating u out takes a factoring at every θ, which costs k times as much as the density at one u.
Keeping u pays where the data pin θ down, so that the precision of u hardly changes with it.
"""

from dataclasses import replace
from functools import cached_property
from typing import Self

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

_SLIGHT = 0.25  # a coupling under which the tails need no probing


class NormalErrorsTarget(SmoothTarget):
    """That posterior, where `errors` is the density that goes with the covariance."""

    coupling: float  # set by `smooth`
    most_coupling = 0.15

    def __init__(
        self, covariance: ErrorCovariance, errors: ErrorDensity, scales: PriorVariances, k: int
    ) -> None:
        super().__init__(covariance, scales, k)
        self.errors = errors

    @cached_property
    def ridge(self) -> Self:
        """The posterior with a ridge in place of any lasso, which has modes."""
        scales = replace(self.scales, local=None)
        return type(self)(self.covariance, self.errors, scales, self.k) if self.locals else self

    def smooth(self, mode: Mode) -> tuple[Joint, Mode] | None:
        theta, t = np.split(mode.centre[None], [self.theta_size], 1)
        system = self.system(theta, np.ones((1, 0)))
        joint = Joint(self.errors, self.scales, system.data.rows[0])
        self.coupling = self._coupling(joint, mode)
        if not self.coupling < self.most_coupling:
            return None
        normal = system.at(self.scales.common(t))
        sigma2 = normal.squares[:, None] / self.scales.df if self.scales.scaled else np.exp(t)
        u = normal.draw(0, np.zeros(normal.width))[None]
        return joint, joint.mode(joint.points(State(theta, t, sigma2, u, np.ones((1, 0))))[0])

    def _coupling(self, joint: Joint, mode: Mode) -> float:
        """The summed variances of the relative changes that θ makes in the precision of u."""
        theta, t = np.split(mode.centre[None], [self.theta_size], 1)
        variances = np.ones((1, self.scales.p)) * self.scales.common(t)

        def root(theta: Array) -> Array:
            return Tall(self.covariance.whiten(theta), variances, 0.0).roots[0, :-1, :-1].T

        basis, steps = inverse(root(theta)), 2 * triangle(mode.root[: self.theta_size].T)
        ratios = (root(theta + step) @ basis for step in [*steps, *-steps])
        changes = sum(np.sum((ratio.T @ ratio - np.eye(self.k)) ** 2) for ratio in ratios)
        return float(changes / 8)  # for two steps of two sds

    def surrogate(self) -> Surrogate | None:
        """Generalised least squares at the mode of the `ridge`."""
        ridge = self.ridge
        modes = Proposal.at(ridge.modes()).modes
        found = ridge.smooth(modes[0]) if len(modes) == 1 else None
        # A coefficient whose precision depends much on θ has tails that the surrogate would miss.
        if found is None or not (ridge.coupling < _SLIGHT or falls_quickly(*found)):
            return None
        joint, mode = found
        centre = joint.state(mode.centre[None])._replace(local=np.ones((1, self.locals)))
        rows = triangle(self.covariance.whiten(centre.theta).rows[0])[:-1]
        return Surrogate(joint.errors, self.scales, centre, SurrogateRows(rows, rows[:0]))
