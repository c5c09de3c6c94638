"""The posterior under AR errors of order three or more.

Iterated feasible GLS (Cochrane and Orcutt 1949) finds the mode. The posterior of ρ given the
residuals there is cheap and close to the marginal one, so it makes a good proposal. With several
modes, or with too few rows for residuals to stand in for errors, the general methods take over.
"""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayesreg._util.arrays import Array
from bayesreg.inference.mcmc.joint import Joint
from bayesreg.inference.mcmc.normal_errors import NormalErrorsTarget
from bayesreg.inference.mcmc.proposal import Mode, Proposal, RandomWalk, find_mode
from bayesreg.inference.mcmc.screening import IndependentSteps, effective_share
from bayesreg.inference.mcmc.target import State
from bayesreg.likelihoods.ar_conditional import ConditionalDensity, burg, log_jacobian
from bayesreg.likelihoods.ar_covariance import Autoregression
from bayesreg.likelihoods.ar_process import coefficients, partials
from bayesreg.likelihoods.ar_proposal import ConditionalProposal, ThetaProposal

_STARTS = 0.0, 3.0, 10.0  # of θ₁; near a unit root, the errors can stand in for the intercept
_MOST_ROUNDS, _CONVERGED = 12, 3e-3
_NEGLIGIBLE, _ALIKE = 30.0, 2.0  # differences in a log density
_MOST_PERSISTENT = 1e12  # an error's variance over σ², beyond which ρ keeps too few digits
_PILOT, _MOST_PILOTS = 400, 4
_LEAST_EFFICIENCY, _HIGH_EFFICIENCY = 0.05, 0.7


class _Estimate(NamedTuple):
    """θ, and the posterior of the rest given it."""

    theta: Array
    t: Mode  # whose mass includes the density of θ
    u: Array
    squares: float


class AutoregressiveTarget(NormalErrorsTarget):
    """That posterior, with proposals from the residuals."""

    covariance: Autoregression

    @property
    def short(self) -> bool:
        return True  # the loop over the lags costs more than the arithmetic

    def _given(self, theta: Array, t: Array) -> _Estimate:
        system, scales = self.system(theta[None], np.ones((1, 0))), self.scales
        prior = self.covariance.log_prior(theta[None])
        mode = find_mode(lambda t: scales.log_marginal(system.at(scales.common(t)), t) + prior, t)
        normal = system.at(scales.common(mode.centre[None]))
        squares = normal.squares[0] if scales.scaled else scales.df * np.exp(mode.centre[0])
        return _Estimate(theta, mode, normal.draw(0, np.zeros(normal.width)), squares)

    def _feasible_gls(self, first: float, t: Array) -> _Estimate:
        found = self._given(first * np.eye(self.theta_size)[0], t)
        for _ in range(_MOST_ROUNDS):
            theta = burg(self.covariance.lagged_errors(found.u, self.theta_size))
            if np.abs(theta - found.theta).max() < _CONVERGED:
                break
            found = self._given(theta, found.t.centre)
        return found

    @cached_property
    def _at_mode(self) -> ConditionalProposal | None:
        """The proposal from the residuals at the mode, unless θ has another."""
        found = [self._feasible_gls(*start) for start in product(_STARTS, self.scale_starts())]
        theta, t, u, squares = max(found, key=lambda each: each.t.log_mass)
        found = [each for each in found if each.t.log_mass > t.log_mass - _NEGLIGIBLE]
        if not np.prod(np.cosh(theta) ** 2) < _MOST_PERSISTENT:
            return None
        density = ConditionalDensity.of(self.covariance, u, theta, squares, self.scales.df)
        heights = density(coefficients(np.tanh([theta, *(each.theta for each in found)])))
        if not (found and np.ptp(heights) < _ALIKE):
            return None
        proposal = ThetaProposal.fitted(density, density.start, np.random.default_rng(0))
        scales = Proposal.at([each.t for each in found]).modes
        return None if proposal is None else ConditionalProposal(scales, theta=proposal)

    @cached_property
    def _tuned(self) -> ConditionalProposal | None:
        """That proposal, moved towards the marginal posterior by pilot runs, if it comes close."""
        proposal, best, most = self._at_mode, None, _LEAST_EFFICIENCY
        rng = np.random.default_rng(0)
        for left in reversed(range(_MOST_PILOTS)):
            if proposal is None:
                break
            points = proposal.draw(_PILOT, rng)
            values = self.log_density(points)
            if (efficiency := effective_share(values - proposal.log_density(points))) > most:
                best, most = proposal, efficiency
            if efficiency > _HIGH_EFFICIENCY or not left:
                break
            proposal = proposal.towards(points, values, rng)
        return best

    @cached_property
    def _normal(self) -> tuple[Mode, bool]:
        assert self._at_mode is not None
        return self._at_mode.theta.normal(np.random.default_rng(0))

    def modes(self) -> list[Mode]:
        if self._at_mode is None:
            return super().modes()
        (centre, root, _), _ = self._normal
        return [
            Mode(np.r_[centre, t.centre], linalg.block_diag(root, t.root), t.log_mass)
            for t in self._at_mode.modes
        ]

    def smooth(self, mode: Mode) -> tuple[Joint, Mode] | None:
        return super().smooth(mode) if self._at_mode is None or self._normal[1] else None

    def proposal(self, modes: list[Mode]) -> Proposal:
        return self._tuned or Proposal.at(super().modes() if self._at_mode else modes)

    def dispersed(self, count: int, rng: np.random.Generator) -> State:
        state = super().dispersed(count, rng)
        if (proposal := self.ridge._at_mode) is not None:  # independence chains stick in far tails
            state.theta[:] = proposal.theta.draw(count, rng)
        return state

    def walk(self, rng: np.random.Generator) -> RandomWalk:
        # Without local variances, Gibbs sampling runs only after that proposal has failed.
        if not self.locals or (proposal := self.ridge._tuned) is None:
            return super().walk(rng)
        return IndependentSteps(proposal.theta, self.theta_size, rng)

    def for_bridge(self, state: State) -> tuple[Callable[[Array], Array], Array]:
        if self.ridge._at_mode is None or self.ridge._normal[1]:
            return super().for_bridge(state)
        shape = self.ridge._at_mode.theta.rho.t.modes[0]
        z: Array = (coefficients(np.tanh(state.theta)) - shape.centre) @ np.linalg.inv(shape.root).T
        return partial(self._log_density_of_rho, shape), self.points(state._replace(theta=z))

    @np.errstate(all="ignore")
    def _log_density_of_rho(self, shape: Mode, points: Array) -> Array:
        """The log density with standardised ρ in place of θ."""
        z, rest = np.hsplit(points, [self.theta_size])
        phi, values = partials(shape.centre + z @ shape.root.T), np.full(len(points), -np.inf)
        if (inside := (np.abs(phi) < 1).all(axis=1)).any():
            points = np.hstack([np.arctanh(phi[inside]), rest[inside]])
            values[inside] = self.log_density(points) - log_jacobian(phi[inside])
        return np.asarray(values + np.linalg.slogdet(shape.root)[1])
