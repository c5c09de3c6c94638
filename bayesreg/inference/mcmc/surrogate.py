"""Gibbs sampling with many rows, by Liu's (2001, section 9.4.3) surrogate transitions.

A normal regression on k rows stands in for all the rows whose likelihood is nearly normal, and any
others keep Student t errors. That small model's Gibbs step proposes t, σ² and u. The step is
reversible, so the proposal is accepted with probability min(1, w′/w), where w = true likelihood /
surrogate. The draws are then exact, and each costs one pass over the rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.inference.mcmc.density import TRIALS
from bayesreg.inference.mcmc.driver import Tick, end_to_end
from bayesreg.inference.mcmc.errors import ErrorDensity, log_prior
from bayesreg.inference.mcmc.gaussian import System
from bayesreg.inference.mcmc.gibbs import Gibbs
from bayesreg.inference.mcmc.jumps import Jump, jump
from bayesreg.inference.mcmc.proposal import Mode, Proposal, RandomWalk, find_mode
from bayesreg.inference.mcmc.scales import PriorVariances
from bayesreg.inference.mcmc.target import State, Target
from bayesreg.inference.whitening import Independent, Whitened
from bayesreg.linalg.triangular import factor

_PILOT = 20  # sweeps, in which the copies of a chain also part
_DF, _FEW_DF = 8, 2  # of the t distribution that proposes θ, and of that for a long tail
_PROBE, _LEAST_FALL = 6, 5  # six sds out, the log density of the usual t has fallen by 7.7
_TYPICAL = 4  # values of u, over which the likelihood of σ² and θ is averaged
_STEP = 0.01  # of differences in log σ²


class SurrogateRows(NamedTuple):
    """The surrogate's [X y]: rows with normal errors, and rows with t errors and their df."""

    normal: Array
    student: Array
    df: float = 1.0

    def ratios(self, state: State) -> Array:
        """Each t row's e²/df."""
        return _residuals(self.student, state.u) ** 2 / (self.df * state.sigma2)

    def log_kernel(self, state: State) -> Array:
        """Their log likelihood, without the powers of σ."""
        squares = (_residuals(self.normal, state.u) ** 2).sum(axis=1) / state.sigma2[:, 0]
        return np.asarray(-(squares + (self.df + 1) * np.log1p(self.ratios(state)).sum(axis=1)) / 2)


def _residuals(rows: Array, u: Array) -> Array:
    return np.asarray(rows[:, -1] - u @ rows[:, :-1].T)


class Surrogate(Target):
    """Those rows, a prior for σ² and a t for θ given σ², which together match a likelihood.

    `centre` is a state near the posterior's mode, and `scales` is the true prior.
    """

    def __init__(
        self,
        errors: ErrorDensity,
        scales: PriorVariances,
        centre: State,
        rows: SurrogateRows,
        jumps: Sequence[tuple[Jump, Jump]] = (),
    ) -> None:
        rough = replace(scales, squares=scales.df * centre.sigma2.item())
        super().__init__(Independent(rows.normal), rough, centre.u.shape[1])
        self.true_scales, self.jumps, self._rows = scales, jumps, rows
        self._normal_gram = rows.normal.T @ rows.normal
        trials = self._around(centre)
        self._match_variance(errors, State(*(part[1 : 1 + _TYPICAL] for part in trials)))
        sigma2 = trials.sigma2 * np.exp(self._sd * np.linspace(-2, 2, TRIALS))[:, None]
        trials = trials._replace(sigma2=sigma2)
        trials = trials._replace(theta=self.draw_theta(trials, np.random.default_rng(0)))
        visited = [trials, *(there(trials, np.zeros(1)) for there, _ in jumps)]
        self.errors = errors.near(State(*map(np.vstack, zip(*visited, strict=True))))[0]

    def _around(self, centre: State) -> State:
        """The centre, and pairs of states on either side of it whose u is as far as a draw's."""
        state = State(*(np.repeat(part, TRIALS, axis=0) for part in centre))
        weights = (1 + 1 / self._rows.df) / (1 + self._rows.ratios(centre))
        normal = self._weighted(weights, centre.local).at(self.scales.common(centre.t))
        noise = np.random.default_rng(0).standard_normal((TRIALS, normal.width))
        noise *= np.sqrt(normal.width * centre.sigma2 / np.vecdot(noise, noise)[:, None])
        noise[0], noise[2::2] = 0, -noise[1:-1:2]
        return state._replace(u=np.array([normal.draw(0, row) for row in noise]))

    def _match_variance(self, errors: ErrorDensity, typical: State) -> None:
        """Give log σ² and θ the mode and curvature that the true likelihood gives them."""
        true = self.true_scales

        def mean(x: Array, likelihood: Callable[[State], Array], scales: PriorVariances) -> Array:
            """The mean log posterior over the typical u, at each x = (log σ², θ)."""
            _, t, _, u, local = (np.tile(part, (len(x), 1)) for part in typical)
            x = np.repeat(x, _TYPICAL, axis=0)
            state = State(x[:, 1:], t if true.scaled else x[:, :1], np.exp(x[:, :1]), u, local)
            values = likelihood(state) + log_prior(state, scales)
            return np.asarray(values.reshape(-1, _TYPICAL).mean(axis=1))

        def log_f(x: Array) -> Array:
            return mean(x, errors.at, true)

        self._centre, root, _ = find_mode(log_f, np.r_[np.log(typical.sigma2[0]), typical.theta[0]])
        R = factor(root.T)  # R'R is their covariance
        self._sd, self._slopes = abs(R[0, 0]), R[0, 1:] / R[0, 0]
        steps = np.vstack([0 * self._centre, _PROBE * R[1:], -_PROBE * R[1:]])
        top, *tails = log_f(self._centre + steps)
        long = top - max(tails, default=-np.inf) < _LEAST_FALL  # as when τ may be zero
        self._noise = Proposal(
            (Mode(np.zeros(errors.size), R[1:, 1:].T),), _FEW_DF if long else _DF
        )
        x = self._centre[0] + _STEP * np.array([[-1.0], [0], [1]])
        down, here, up = mean(x, self._rows.log_kernel, replace(true, df=0, squares=0))
        squares = max(2 / self._sd**2 + 2 * (up + down - 2 * here) / _STEP**2, 1)
        df = max(squares + (up - down) / _STEP, 1)
        self.scales = replace(true, df=df, squares=squares * np.exp(self._centre[0]))

    def _weighted(self, weights: Array, local: Array) -> System:
        normal, student, _ = self._rows
        data = self.covariance.whiten(local[:, :0])
        if len(student):
            rows = np.empty((len(weights), len(normal) + len(student), self.k + 1))
            rows[:, : len(normal)] = normal
            own = np.multiply(student, np.sqrt(weights)[:, :, None], out=rows[:, len(normal) :])
            data, gram = Whitened(rows), own.mT @ own
            data.gram = np.add(gram, self._normal_gram, out=gram)
        local = local if self.locals else np.ones((len(local), self.scales.p))
        return System(data, local, self.scales.squares)

    def augmented(
        self, state: State, walk: RandomWalk, reshaping: bool, rng: np.random.Generator
    ) -> System:
        df, ratios = self._rows.df, self._rows.ratios(state)
        return self._weighted(rng.chisquare(df + 1, ratios.shape) / (df + df * ratios), state.local)

    def _mean_theta(self, state: State) -> Array:
        return np.asarray(
            self._centre[1:] + (np.log(state.sigma2) - self._centre[0]) * self._slopes
        )

    def draw_theta(self, state: State, rng: np.random.Generator) -> Array:
        return self._mean_theta(state) + self._noise.draw(len(state.u), rng)

    def log_weights(self, state: State, theta: Array) -> Array:
        """log w, up to a constant."""
        true, own, log_sigma2 = self.true_scales, self.scales, np.log(state.sigma2[:, 0])
        return np.asarray(
            self.errors.at(state._replace(theta=theta))
            + true.log_variance(log_sigma2, np.full(len(theta), true.squares))
            - own.log_variance(log_sigma2, np.full(len(theta), own.squares))
            - self._rows.log_kernel(state)
            - self._noise.log_density(theta - self._mean_theta(state))
        )


class SurrogateGibbs(Gibbs):
    """The surrogate's Gibbs sampler, corrected from the time that `start` is called."""

    most_thinning = 64

    def __init__(self, surrogate: Surrogate, state: State, rng: np.random.Generator) -> None:
        super().__init__(surrogate, state._replace(theta=state.theta[:, :0]), rng)
        self._surrogate = surrogate

    def start(self, state: State) -> None:
        """Put the chains at states of the true model."""
        self.theta, self.state = state.theta, state._replace(theta=state.theta[:, :0])
        self._log_weights = self._surrogate.log_weights(state, state.theta)

    def pilot(self) -> float:
        """Multiply the chains, run them a while, and return the share accepted."""
        self._copy_chains()
        self.start(self.state._replace(theta=self._surrogate.draw_theta(self.state, self._rng)))
        self._scale.tuning = 1.0
        self._moves(_PILOT)
        self._scale.tuning = 0.0
        return self._moves(_PILOT)

    def _moves(self, count: int) -> float:
        """Sweep, with jumps after every other sweep. Return the share of the sweeps accepted."""
        surrogate, accepted = self._surrogate, 0.0
        for i in range(count):
            accepted += self.move()
            if surrogate.jumps and i % 2 == 0:
                state = self.state._replace(theta=self.theta)
                jump(state, surrogate.jumps, surrogate.errors, surrogate.true_scales, self._rng)
                self.start(state)
        return accepted / count

    def move(self) -> float:
        """One corrected sweep. Return the share of the chains that accepted."""
        state, local = self.state, self.target.scales.local
        before = [part.copy() for part in state]
        system = self.target.augmented(state, self._errors, False, self._rng)
        self._draw_coefficients(self._move_globals(system))
        theta = self._surrogate.draw_theta(state, self._rng)
        log_weights = self._surrogate.log_weights(state, theta)
        accepted = log_weights + self._rng.standard_exponential(len(theta)) > self._log_weights
        self.theta[accepted], self._log_weights[accepted] = theta[accepted], log_weights[accepted]
        for part, old in zip(state, before, strict=True):
            part[~accepted] = old[~accepted]
        if local is not None:
            self._draw_locals(local)  # which the likelihood does not enter
        return float(accepted.mean())

    def advance(self, count: int, thin: int, tick: Tick) -> Array:
        def step() -> Array:
            self._moves(thin)
            return np.hstack([self.theta, *self.state])

        return end_to_end(step, count, tick)
