"""The Gibbs sampler for any prior with any errors. All chains move as one array.

A sweep moves t and θ with u and σ² integrated out, draws σ² and u, and then whatever is latent:
the local variances of the prior, and any that the target adds to the rows. A horseshoe with many
slopes gets the moves in `horseshoe` as well. With more rows than slopes, they replace the rest.
"""

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.inference.mcmc.driver import CHAINS, COPIES, Kernel, Tick, end_to_end
from bayesreg.inference.mcmc.gaussian import Gaussian, System
from bayesreg.inference.mcmc.horseshoe import TallMoves, WideMoves
from bayesreg.inference.mcmc.proposal import RandomWalk
from bayesreg.inference.mcmc.scales import HorseshoeLocal, Local
from bayesreg.inference.mcmc.target import State, Target

WARM_UP = 400
_RESHAPE_AT = (10, 120)
_ARRIVAL = 40  # sweeps that bring the chains from their starts, which `TallMoves` does slowly
_MANY_SLOPES = 120  # with fewer, the sparse moves cost more than they gain
_FEW_COLUMNS = 32  # with more, arithmetic outweighs the interpreter, and copies gain little
_PARTING = 100  # sweeps in which the copies of a chain forget their common start


class Gibbs(Kernel):
    """A Gibbs sampler with Metropolis steps. It starts from `state`, which it then owns."""

    most_thinning = 48

    def __init__(self, target: Target, state: State, rng: np.random.Generator) -> None:
        self.target, self.state, self._rng = target, state, rng
        self._reshaping = self._arriving = False
        self._scale, self._rescale = RandomWalk(1, rng), RandomWalk(1, rng)
        self._sparse: TallMoves | WideMoves | None = None
        self._errors = target.walk(rng)
        self._fixed_rows = type(target) is Target and not target.theta_size
        sparse = isinstance(target.scales.local, HorseshoeLocal) and target.locals >= _MANY_SLOPES
        if self._fixed_rows and sparse:
            rows = target.covariance.whiten(state.theta[:1]).rows[0]
            moves = WideMoves if target.locals > len(rows) else TallMoves
            self._sparse = moves(rows, target.scales, rng)

    @np.errstate(all="ignore")
    def warm_up(self, tick: Tick) -> None:
        walks = [self._scale, self._rescale, self._errors]
        walks += self._sparse.walks if self._sparse else []
        worth = 2 if self._sparse else 1  # in plain sweeps, and far more in their mixing
        for i in range(0, WARM_UP + 1, worth):
            self._reshaping, self._arriving = i in _RESHAPE_AT, i < _ARRIVAL
            for walk in walks:
                walk.tuning = min(0.5, 20 / (i + 1)) if i < WARM_UP else 0.0
            self.sweep()
            if self._sparse:
                self._sparse.learn(self.state)
            tick(min(worth, WARM_UP + 1 - i))

    @np.errstate(all="ignore")
    def multiply(self) -> None:
        """Copy the warmed-up chains of a small model, whose sweeps then cost less."""
        small = self.target.short or (self._fixed_rows and self.target.locals)
        if small and self.target.k <= _FEW_COLUMNS:
            self._copy_chains()
            for _ in range(_PARTING):
                self.sweep()

    def _copy_chains(self) -> None:
        self.state = State(*(np.repeat(part, COPIES, axis=0) for part in self.state))

    @np.errstate(all="ignore")
    def advance(self, count: int, thin: int, tick: Tick) -> Array:
        def step() -> Array:
            for _ in range(thin):
                self.sweep()
            return np.hstack(self.state)

        if len(self.state.u) == CHAINS * COPIES:
            return end_to_end(step, count, tick)
        kept = np.empty((len(self.state.u), count, sum(self.target.widths)))
        for i in range(count):
            kept[:, i] = step()
            tick(1)
        return kept

    def sweep(self) -> None:
        target, sparse = self.target, self._sparse
        if not isinstance(sparse, TallMoves) or self._arriving:
            system = target.augmented(self.state, self._errors, self._reshaping, self._rng)
            if isinstance(sparse, WideMoves):
                system = sparse.move(self.state, system)
            self._draw_coefficients(self._move_globals(system))
        if isinstance(sparse, TallMoves):
            sparse.move(self.state)
        if target.scales.local is not None:
            self._draw_locals(target.scales.local)

    def _move_globals(self, system: System) -> list[Gaussian]:
        """Move t, then θ; return the normal update that holds in each chain."""
        scales, covariance = self.target.scales, self.target.covariance
        theta, t, _, _, local = self.state
        gaussian = system.at(scales.common(t))
        holders, here = [gaussian] * len(t), scales.log_marginal(gaussian, t)

        def keep(accepted: Mask, new: Gaussian) -> list[Gaussian]:
            return [new if yes else old for yes, old in zip(accepted, holders, strict=True)]

        if scales.size:
            trial = self._scale.propose(t)
            gaussian = system.at(scales.common(trial))
            there = scales.log_marginal(gaussian, trial)
            accepted = self._scale.accept(there - here)
            holders = keep(accepted, gaussian)
            t[accepted], here[accepted] = trial[accepted], there[accepted]
        walking = covariance.size and self.target.walk_size
        if walking and self._reshaping:
            self._errors.reshape(lambda x: self._given(x, t[:1], local[:1])[1], theta[0])
        for _ in range(self._errors.steps if walking else 0):
            trial = self._errors.propose(theta)
            gaussian, there = self._given(trial, t, local)
            accepted = self._errors.accept(there - here - covariance.log_prior(theta))
            holders = keep(accepted, gaussian)
            theta[accepted] = trial[accepted]
            here[accepted] = (there - covariance.log_prior(trial))[accepted]
        return holders

    def _given(self, theta: Array, t: Array, local: Array) -> tuple[Gaussian, Array]:
        scales = self.target.scales
        gaussian = self.target.system(theta, local).at(scales.common(t))
        return gaussian, scales.log_marginal(gaussian, t) + self.target.covariance.log_prior(theta)

    def _draw_coefficients(self, holders: list[Gaussian]) -> None:
        _, t, sigma2, u, _ = self.state
        squares = np.array([gaussian.squares[j] for j, gaussian in enumerate(holders)])
        sigma2[:, 0] = self.target.scales.draw_sigma2(squares, t, self._rng)
        noise = self._rng.standard_normal((len(t), holders[0].width)) * np.sqrt(sigma2)
        for j, gaussian in enumerate(holders):
            u[j] = gaussian.draw(j, noise[j])

    def _draw_locals(self, prior: Local) -> None:
        scales, (_, t, sigma2, u, local) = self.target.scales, self.state
        local[:] = prior.draw(local, u[:, : scales.p] ** 2 / (sigma2 * np.exp(t)), self._rng)
        # Trading the common scale against all the local ones leaves the likelihood as it is.
        logs = np.log(local) + t

        def log_f(x: Array) -> Array:
            return np.asarray(scales.log_prior(x) + prior.log_density(logs - x).sum(axis=1))

        moved = self._rescale.move(log_f, t, 1)
        local *= np.exp(t - moved)
        t[:] = moved
