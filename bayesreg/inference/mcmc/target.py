"""The posterior as a density on unconstrained points, with u and σ² integrated out."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg._util.tolerances import BLOCK, SMALL_BLOCK
from bayesreg.inference.mcmc.gaussian import System
from bayesreg.inference.mcmc.proposal import Mode, Proposal, RandomWalk, find_mode
from bayesreg.inference.mcmc.scales import PriorVariances
from bayesreg.inference.whitening import ErrorCovariance


class State(NamedTuple):
    """J values of every parameter, (J, ·) each. Parts that a model lacks have no columns."""

    theta: Array  # of the errors
    t: Array  # sets the prior's common scale
    sigma2: Array
    u: Array
    local: Array  # local variances


class Target:
    """The log posterior density that samplers see, for normal errors under any prior.

    A point is (θ, t, log local variances). A subclass may give the errors another distribution.
    """

    #: The effective share of proposals below which Gibbs sampling does better.
    least_efficiency = 0.04
    #: That above which keeping every step does better than keeping every other.
    high_efficiency = 0.8

    def __init__(self, covariance: ErrorCovariance, scales: PriorVariances, k: int) -> None:
        self.covariance, self.scales, self.k = covariance, scales, k
        self.locals = 0 if scales.local is None else scales.p
        self.theta_size = covariance.size

    @property
    def widths(self) -> list[int]:
        """The number of columns in each part of a `State`."""
        return [self.theta_size, self.scales.size, 1, self.k, self.locals]

    @property
    def short(self) -> bool:
        """Whether its rows are so few that many chains sweep nearly as quickly as four."""
        return False

    @property
    def block(self) -> int:
        """How many points to work on at once."""
        numbers = (self.covariance.height + self.k) * (self.k + 1)
        return max(SMALL_BLOCK // numbers, min(BLOCK // numbers, 8 * self.theta_size), 1)

    @property
    def dimension(self) -> int:
        """The length of a point."""
        return sum(self.widths) - self.k

    @property
    def walk_size(self) -> int:
        """How many of the errors' parameters a Gibbs sweep moves by a random walk."""
        return self.theta_size

    def walk(self, rng: np.random.Generator) -> RandomWalk:
        """What proposes those."""
        return RandomWalk(self.walk_size, rng)

    def split(self, states: Array) -> State:
        """Views of the parts of states that lie side by side."""
        return State(*np.split(states, np.cumsum(self.widths[:-1]), axis=1))

    def dispersed(self, count: int, rng: np.random.Generator) -> State:
        """Starts far enough apart for R-hat to notice chains that do not meet."""
        state = self.split(np.ones((count, sum(self.widths))))
        state.theta[:] = self.covariance.starts()[0] + rng.normal(0, 0.2, state.theta.shape)
        state.t[:] = np.resize(self.scale_starts(), (count, 1))
        return state

    def augmented(
        self, state: State, walk: RandomWalk, reshaping: bool, rng: np.random.Generator
    ) -> System:
        """The normal regression that holds in each chain, after drawing any latent variables."""
        return self.system(state.theta, state.local)

    def system(self, theta: Array, local: Array) -> System:
        local = local if self.locals else np.ones((1, self.scales.p))
        return System(self.covariance.whiten(theta), local, self.scales.squares)

    def named(self, theta: Array) -> dict[str, Array]:
        return self.covariance.named(theta)

    def check(self, state: State) -> None:
        """Refuse, if typical states show that the posterior is improper."""
        self.covariance.check(state.theta)

    def points(self, state: State) -> Array:
        return np.hstack([state.theta, state.t, np.log(state.local)])

    def _log_local(self, logs: Array) -> Array | float:
        return 0.0 if self.scales.local is None else self.scales.local.log_density(logs).sum(1)

    def _evaluate(self, points: Array, rng: np.random.Generator | None) -> tuple[Array, Array]:
        theta, t, logs = np.split(points, np.cumsum(self.widths[:2]), axis=1)
        gaussian = self.system(theta, np.exp(logs)).at(self.scales.common(t))
        values = self.scales.log_marginal(gaussian, t)
        values = values + self.covariance.log_prior(theta) + self._log_local(logs)
        if rng is None:
            return values, points[:, :0]
        sigma2 = self.scales.draw_sigma2(gaussian.squares, t, rng)[:, None]
        noise = rng.standard_normal((len(t), gaussian.width)) * np.sqrt(sigma2)
        u = np.array([gaussian.draw(j, row) for j, row in enumerate(noise)])
        return values, np.hstack([theta, t, sigma2, u, np.exp(logs)])

    @np.errstate(all="ignore")
    def evaluate(self, points: Array, rng: np.random.Generator | None) -> tuple[Array, Array]:
        """The log density at each point and, given `rng`, a whole state drawn there."""
        starts = range(0, len(points), self.block)
        parts = [self._evaluate(points[i : i + self.block], rng) for i in starts]
        values, states = map(np.concatenate, zip(*parts, strict=True))
        return np.where(np.isfinite(values), values, -np.inf), states

    def log_density(self, points: Array) -> Array:
        return self.evaluate(points, None)[0]

    def near(self, proposal: Proposal) -> "Target":
        """The same target, in a form that is quicker to evaluate where these proposals fall."""
        return self

    def proposal(self, modes: list[Mode]) -> Proposal:
        """What proposes points for independence Metropolis, given the `modes`."""
        return Proposal.at(modes)

    def for_bridge(self, state: State) -> tuple[Callable[[Array], Array], Array]:
        """The log density and these states' points, in coordinates where it is nearest normal."""
        return self.log_density, self.points(state)

    def scale_starts(self) -> Array:
        """Values of t at which the data prevail, and at which the prior does."""
        if not self.scales.size:
            return np.zeros((1, 0))
        system = self.system(self.covariance.starts()[:1], np.ones((1, self.locals)))
        squares = np.sum(system.data.rows[0, :, : self.scales.p] ** 2, axis=0)
        if self.scales.hyper is not None:
            knee = -np.log(squares.mean()) if self.scales.p else 0
            return np.array([[knee + 5], [knee - 2]])
        scales = np.array([1e12, 1e-12]) / squares.min().clip(1e-8)
        return np.log(system.at(scales).squares / self.scales.df)[:, None]

    def modes(self) -> list[Mode]:
        """The modes, for a model without local variances."""
        scales = self.scale_starts()
        alike = scales.size and np.ptp(scales) < 0.1
        starts = product(self.covariance.starts(), scales[:1] if alike else scales)
        return [find_mode(self.log_density, np.r_[theta, t]) for theta, t in starts]
