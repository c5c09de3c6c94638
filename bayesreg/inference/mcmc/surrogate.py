"""The lasso or horseshoe with many rows, by Liu's (2001, section 9.4.3) surrogate transitions.

Where the likelihood is nearly normal, a normal regression on k rows stands in for it. That
regression's Gibbs step proposes t, σ² and u. The step is reversible, so the proposal is accepted
with probability min(1, w′/w), where w = true likelihood / surrogate. The draws are then exact, and
each costs one pass over the rows.
"""

from dataclasses import replace

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.inference.mcmc.driver import Tick, end_to_end
from bayesreg.inference.mcmc.gibbs import Gibbs
from bayesreg.inference.mcmc.joint import Joint
from bayesreg.inference.mcmc.proposal import Mode, Proposal
from bayesreg.inference.mcmc.scales import PriorVariances
from bayesreg.inference.mcmc.target import State, Target
from bayesreg.inference.whitening import Independent
from bayesreg.linalg.triangular import factor, inverse, solve

_PILOT = 25  # sweeps, in which the copies of a chain also part
_DF = 8  # of the t distribution that proposes θ


class Surrogate:
    """A normal regression for u and σ², and a t for θ given them, that match a likelihood.

    `mode` approximates `flat`, the posterior under a flat prior. `scales` is the true prior.
    """

    def __init__(self, flat: Joint, mode: Mode, scales: PriorVariances) -> None:
        self._errors, self._scales, k = flat.errors, scales, flat.k
        theta, _, sigma2, u, _ = flat.state(mode.centre + np.vstack([0 * mode.centre, mode.root.T]))
        values = np.hstack([u, np.log(sigma2), theta])
        self._centre, R = values[0], factor(values[1:] - values[0])  # R'R is their covariance
        self._slopes = solve(R[: k + 1, : k + 1], R[: k + 1, k + 1 :])
        self._noise = Proposal((Mode(np.zeros(theta.shape[1]), R[k + 1 :, k + 1 :].T),), _DF)
        self._root = np.sqrt(sigma2[0]) * inverse(R[:k, :k]).T
        df = 2 / float(R[:, k] @ R[:, k])  # at which log χ² has the variance of log σ²
        rows = Independent(np.column_stack([self._root, self._root @ u[0]]))
        self.target = Target(rows, replace(scales, df=df + scales.p, squares=df * sigma2[0, 0]), k)

    def _mean_theta(self, state: State) -> Array:
        gaps = np.hstack([state.u, np.log(state.sigma2)]) - self._centre[: len(self._slopes)]
        return np.asarray(self._centre[len(self._slopes) :] + gaps @ self._slopes)

    def draw_theta(self, state: State, rng: np.random.Generator) -> Array:
        return self._mean_theta(state) + self._noise.draw(len(state.u), rng)

    def log_weights(self, state: State, theta: Array) -> Array:
        """log w, up to a constant."""
        true, own, log_sigma2 = self._scales, self.target.scales, np.log(state.sigma2[:, 0])
        gaps = (state.u - self._centre[: self.target.k]) @ self._root.T
        return np.asarray(
            self._errors.log_density(self._errors.multipliers(state.u, log_sigma2), theta)
            + true.log_variance(log_sigma2, np.full(len(gaps), true.squares))
            - own.log_variance(log_sigma2, own.squares + np.vecdot(gaps, gaps))
            - self._noise.log_density(theta - self._mean_theta(state))
        )


class SurrogateGibbs(Gibbs):
    """The surrogate's Gibbs sampler, corrected from the time that `start` is called."""

    most_thinning = 64

    def __init__(self, surrogate: Surrogate, state: State, rng: np.random.Generator) -> None:
        super().__init__(surrogate.target, state, rng)
        self._surrogate = surrogate

    def start(self, state: State) -> None:
        """Put the chains at states of the true model."""
        self.theta, self.state = state.theta, state._replace(theta=state.theta[:, :0])
        self._log_weights = self._surrogate.log_weights(state, state.theta)

    def pilot(self) -> float:
        """Multiply the warmed-up chains, run them a while, and return the share accepted."""
        self._copy_chains()
        self.start(self.state._replace(theta=self._surrogate.draw_theta(self.state, self._rng)))
        return float(np.mean([self.move() for _ in range(2 * _PILOT)][_PILOT:]))

    def move(self) -> float:
        """One corrected sweep. Return the share of the chains that accepted."""
        state, local = self.state, self.target.scales.local
        before = [part.copy() for part in state]
        self._draw_coefficients(self._move_globals(self.target.system(state.theta, state.local)))
        theta = self._surrogate.draw_theta(state, self._rng)
        log_weights = self._surrogate.log_weights(state, theta)
        accepted = log_weights + self._rng.standard_exponential(len(theta)) > self._log_weights
        self.theta[accepted], self._log_weights[accepted] = theta[accepted], log_weights[accepted]
        for part, old in zip(state, before, strict=True):
            part[~accepted] = old[~accepted]
        assert local is not None
        self._draw_locals(local)  # which the likelihood does not enter
        return float(accepted.mean())

    def advance(self, count: int, thin: int, tick: Tick) -> Array:
        def step() -> Array:
            for _ in range(thin):
                self.move()
            return np.hstack([self.theta, *self.state])

        return end_to_end(step, count, tick)
