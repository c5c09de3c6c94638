"""The Gibbs sampler for any prior with any errors. All chains move as one array.

A sweep moves t and θ with u and σ² integrated out, draws σ² and u, and then whatever is latent:
the local variances of the prior, and the row weights of Student t errors.
"""

from collections.abc import Callable

import numpy as np

from bayesreg.arrays import Array, Mask
from bayesreg.inference.sampling.driver import Kernel, Tick
from bayesreg.inference.sampling.gaussian import Gaussian, System
from bayesreg.inference.sampling.proposal import climb
from bayesreg.inference.sampling.scales import Local
from bayesreg.inference.sampling.student import StudentTarget
from bayesreg.inference.sampling.target import State, Target

WARM_UP = 400
_RESHAPE_AT = (10, 120)


class Walk:
    """Random-walk Metropolis, whose step is tuned during the warm-up and then fixed."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self._root, self._step, self._rng = np.eye(size), 0.5, rng
        self.tuning = 0.0

    def reshape(self, log_f: Callable[[Array], Array], x: Array) -> Array:
        """Take the shape of a conditional density, and return its mode."""
        peak = climb(log_f, x)
        self._root, self._step = peak.root, 2.4 / np.sqrt(len(x))
        return peak.centre

    def propose(self, x: Array) -> Array:
        # Steps near zero are wasted, so the size of each is kept near one (a Bactrian kernel).
        z = self._rng.standard_normal(x.shape)
        z = np.copysign(0.95, z) + 0.31 * self._rng.standard_normal(x.shape)
        return np.asarray(x + self._step * z @ self._root.T)

    def accept(self, log_ratio: Array) -> Mask:
        accepted = log_ratio + self._rng.standard_exponential(len(log_ratio)) > 0
        if self.tuning:
            self._step *= np.exp(self.tuning * (accepted.mean() - 0.3))
        return np.asarray(accepted)

    def move(self, log_f: Callable[[Array], Array], x: Array, times: int) -> Array:
        here = log_f(x)
        for _ in range(times):
            trial = self.propose(x)
            there = log_f(trial)
            accepted = self.accept(there - here)
            x, here = np.where(accepted[:, None], trial, x), np.where(accepted, there, here)
        return x


class Gibbs(Kernel):
    """Starts from `state`, which it then owns."""

    most_thinning = 48

    def __init__(self, target: Target, state: State, rng: np.random.Generator) -> None:
        self.target, self.state, self._rng = target, state, rng
        self._reshaping = False
        self._scale, self._rescale = Walk(1, rng), Walk(1, rng)
        self._errors = Walk(target.errors + isinstance(target, StudentTarget), rng)

    @np.errstate(all="ignore")
    def warm_up(self, tick: Tick) -> None:
        for i in range(WARM_UP + 1):
            self._reshaping = i in _RESHAPE_AT
            for walk in (self._scale, self._rescale, self._errors):
                walk.tuning = min(0.5, 20 / (i + 1)) if i < WARM_UP else 0.0
            self.sweep()
            tick(1)

    @np.errstate(all="ignore")
    def advance(self, count: int, thin: int, tick: Tick) -> Array:
        kept = np.empty((len(self.state.u), count, sum(self.target.widths)))
        for i in range(count):
            for _ in range(thin):
                self.sweep()
            np.concatenate(self.state, axis=1, out=kept[:, i])
            tick(1)
        return kept

    def sweep(self) -> None:
        target = self.target
        system = target.system(self.state.theta, self.state.local)
        if isinstance(target, StudentTarget):
            system.data = target.weighted(self._draw_weights(target))
        self._draw_coefficients(self._move_globals(system))
        if target.scales.local is not None:
            self._draw_locals(target.scales.local)

    def _move_globals(self, system: System) -> list[Gaussian]:
        """Move t, then θ; return the normal update that holds in each chain."""
        scales, structure = self.target.scales, self.target.structure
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
        if structure.size and self._reshaping:
            self._errors.reshape(lambda x: self._given(x, t[:1], local[:1])[1], theta[0])
        for _ in range((structure.size + 1) // 2):
            trial = self._errors.propose(theta)
            gaussian, there = self._given(trial, t, local)
            accepted = self._errors.accept(there - here - structure.log_prior(theta))
            holders = keep(accepted, gaussian)
            theta[accepted] = trial[accepted]
            here[accepted] = (there - structure.log_prior(trial))[accepted]
        return holders

    def _given(self, theta: Array, t: Array, local: Array) -> tuple[Gaussian, Array]:
        scales = self.target.scales
        gaussian = self.target.system(theta, local).at(scales.common(t))
        return gaussian, scales.log_marginal(gaussian, t) + self.target.structure.log_prior(theta)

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

    def _draw_weights(self, target: StudentTarget) -> Array:
        """Move σ² and df with the weights integrated out, then draw the weights."""
        scales, (theta, t, sigma2, u, local) = target.scales, self.state
        residuals = target.squared_residuals(u)
        df, squares = scales.df + target.k - scales.p, np.full(len(u), scales.squares)
        if scales.scaled:
            variances = (local if target.locals else 1) * scales.common(t)[:, None]
            df, squares = df + scales.p, squares + (u[:, : scales.p] ** 2 / variances).sum(axis=1)

        def log_f(x: Array, chains: slice = slice(None)) -> Array:
            errors = target.log_errors(u[chains], x[:, 1:], x[:, 0])
            return np.asarray(errors - (df * x[:, 0] + squares[chains] * np.exp(-x[:, 0])) / 2)

        x = np.hstack([np.log(sigma2), theta])
        if self._reshaping:
            self._errors.reshape(lambda x: log_f(x, slice(1)), x[0])
        x = self._errors.move(log_f, x, 3)
        sigma2[:], theta[:] = np.exp(x[:, :1]), x[:, 1:]
        if not scales.scaled:
            t[:] = x[:, :1]
        nu = target.df(theta)
        return np.asarray(self._rng.chisquare(nu + 1, residuals.shape) / (nu + residuals / sigma2))
