"""The posterior under AR errors of order three or more, or with several modes.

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
from bayesreg.inference.mcmc import ridges
from bayesreg.inference.mcmc.joint import Joint
from bayesreg.inference.mcmc.normal_errors import NormalErrorsTarget
from bayesreg.inference.mcmc.proposal import Mode, Proposal, RandomWalk, find_mode
from bayesreg.inference.mcmc.screening import IndependentSteps, effective_share
from bayesreg.inference.mcmc.target import State
from bayesreg.likelihoods.ar_conditional import ConditionalDensity, burg, log_jacobian
from bayesreg.likelihoods.ar_covariance import Autoregression
from bayesreg.likelihoods.ar_modes import NEGLIGIBLE, rival_modes
from bayesreg.likelihoods.ar_process import coefficients, partials
from bayesreg.likelihoods.ar_proposal import ConditionalProposal, ThetaProposal
from bayesreg.linalg.triangular import triangle

LOW_ORDER = 2  # up to which the general methods are as quick
_STARTS = 0.0, 3.0, 10.0  # of θ₁; near a unit root, the errors can stand in for the intercept
_MOST_ROUNDS, _CONVERGED = 12, 3e-3
_ALIKE = 2.0  # a difference in the log density
_MOST_PERSISTENT = 1e12  # an error's variance over σ², beyond which ρ keeps too few digits
_PILOT, _MOST_PILOTS = 400, 4
_LEAST_EFFICIENCY, _HIGH_EFFICIENCY = 0.05, 0.7


def _persistence(theta: Array) -> float:
    """The largest variance of an error over σ² that these θ give."""
    return float(np.prod(np.cosh(theta) ** 2, axis=-1).max())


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

    @cached_property
    @np.errstate(all="ignore")
    def rivals(self) -> Array:
        """Points near the highest modes, if there are several."""
        return rival_modes(self, self.covariance)

    def _feasible_gls(self, start: Array) -> _Estimate:
        found = self._given(*np.split(start, [self.theta_size]))
        for _ in range(_MOST_ROUNDS):
            theta = burg(self.covariance.lagged_errors(found.u, self.theta_size))
            if np.abs(theta - found.theta).max() < _CONVERGED:
                break
            found = self._given(theta, found.t.centre)
        return found

    @cached_property
    def _at_mode(self) -> ConditionalProposal | None:
        """The proposal from the residuals at the mode, unless θ has another."""
        if self.theta_size <= LOW_ORDER:
            return None
        usual = product(np.outer(_STARTS, np.eye(self.theta_size)[0]), self.scale_starts())
        found = [self._feasible_gls(start) for start in [*map(np.hstack, usual), *self.rivals]]
        theta, t, u, squares = max(found, key=lambda each: each.t.log_mass)
        found = [each for each in found if each.t.log_mass > t.log_mass - NEGLIGIBLE]
        if not _persistence(theta) < _MOST_PERSISTENT:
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

    @cached_property
    def _by_newton(self) -> list[Mode]:
        return [*super().modes(), *(find_mode(self.log_density, start) for start in self.rivals)]

    def modes(self) -> list[Mode]:
        if self._at_mode is None:
            return self._by_newton
        (centre, root, _), _ = self._normal
        return [
            Mode(np.r_[centre, t.centre], linalg.block_diag(root, t.root), t.log_mass)
            for t in self._at_mode.modes
        ]

    def smooth(self, mode: Mode) -> tuple[Joint, Mode] | None:
        return super().smooth(mode) if self._at_mode is None or self._normal[1] else None

    def proposal(self, modes: list[Mode]) -> Proposal:
        return self._tuned or self._along_ridges

    @cached_property
    def _along_ridges(self) -> Proposal:
        """Rival modes often lie on one ridge, which is thin and bent."""
        peaks = Proposal.at(self._by_newton)
        if not len(self.rivals):
            return peaks
        parts = ridges.through(self.log_density, peaks.modes, self.theta_size)
        return Proposal(parts, df=2 * self.dimension + 4)

    def dispersed(self, count: int, rng: np.random.Generator) -> State:
        state = super().dispersed(count, rng)
        if (proposal := self.ridge._at_mode) is not None:  # independence chains stick in far tails
            state.theta[:] = proposal.theta.draw(count, rng)
        elif (mixture := self.ridge._mixture) is not None:  # R-hat is to notice a chain that stays
            centres = [mode.centre for mode in mixture.modes]
            state.theta[:] = np.resize(centres, state.theta.shape)
        return state

    @cached_property
    def _mixture(self) -> Proposal | None:
        """A proposal for θ alone that covers the `rivals`, if there are any."""
        if self._at_mode is not None or not len(self.rivals):
            return None
        p, modes = self.theta_size, Proposal.at(self._by_newton).modes
        return Proposal(
            tuple(Mode(m.centre[:p], triangle(m.root[:p].T).T, m.log_mass / 2) for m in modes)
        )

    def walk(self, rng: np.random.Generator) -> RandomWalk:
        # Without local variances, Gibbs sampling runs only after that proposal has failed.
        if self.locals and (proposal := self.ridge._tuned) is not None:
            return IndependentSteps(proposal.theta, self.theta_size, rng)
        if self.locals and (mixture := self.ridge._mixture) is not None and len(mixture.modes) > 1:
            return IndependentSteps(mixture, self.theta_size, rng)
        return super().walk(rng)

    def for_bridge(self, state: State) -> tuple[Callable[[Array], Array], Array]:
        rho = coefficients(phi := np.tanh(state.theta))
        shape, rival = Mode.of(rho), Mode.of(state.theta)
        # Of ρ and θ, take the one whose fitted normal gives the draws the higher density.
        gain = np.linalg.slogdet(rival.root)[1] - np.linalg.slogdet(shape.root)[1]
        if not gain + log_jacobian(phi).mean() > 0 or _persistence(state.theta) > _MOST_PERSISTENT:
            return super().for_bridge(state)
        z: Array = (rho - shape.centre) @ np.linalg.inv(shape.root).T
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
