"""The posterior under Student t errors, as the samplers see it.

A t error is a normal one whose precision is multiplied by a χ²(df)/df weight (Geweke 1993). The
Gibbs sampler draws those weights, and the other samplers use the t density itself.
"""

from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg._util.tolerances import BLOCK
from bayesreg.exceptions import IdentificationError
from bayesreg.inference.mcmc.gaussian import System
from bayesreg.inference.mcmc.joint import Joint, LocalJoint, SmoothTarget
from bayesreg.inference.mcmc.proposal import Mode, Proposal, RandomWalk, find_mode
from bayesreg.inference.mcmc.scales import PriorVariances
from bayesreg.inference.mcmc.target import State
from bayesreg.inference.whitening import Independent, Whitened
from bayesreg.likelihoods.student.density import USUAL, DfPrior, StudentDensity
from bayesreg.linalg.triangular import inverse, triangle_if_well_conditioned

#: Where each row has less, several must agree to give a coefficient a long tail or a second mode.
_LOW_LEVERAGE = 0.2
_STEP = 0.01  # of differences, in sds


class StudentTarget(SmoothTarget):
    """The posterior under Student t errors. Its points are those of its `joint` density."""

    least_efficiency = 0.25

    def __init__(
        self,
        covariance: Independent,
        scales: PriorVariances,
        k: int,
        df: float | None,
        df_prior: DfPrior = USUAL,
    ) -> None:
        super().__init__(covariance, scales, k)
        self.columns = np.ascontiguousarray(covariance.rows.T)
        self.errors = StudentDensity(self.columns, df, df_prior)
        self.theta_size = self.errors.size
        # Below this, residuals are rounding error.
        self._least_sigma2 = 0.0 if scales.squares else 1e-26 * np.median(self.columns[-1] ** 2)

    @cached_property
    def joint(self) -> Joint:
        """The density, standardised as if the errors were normal until `modes` finds weights."""
        return (LocalJoint if self.locals else Joint)(self.errors, self.scales, self.columns.T)

    @property
    def block(self) -> int:
        return max(BLOCK // self.dimension, 1)

    @property
    def dimension(self) -> int:
        return sum(self.widths)

    @property
    def walk_size(self) -> int:
        return self.theta_size + 1  # and log σ²

    def named(self, theta: Array) -> dict[str, Array]:
        return {"df": self.errors.df(theta)[:, 0]} if self.theta_size else {}

    def weighted(self, weights: Array) -> Whitened:
        return Whitened((self.columns * np.sqrt(weights)[:, None, :]).mT)

    def squared_residuals(self, u: Array) -> Array:
        residuals = np.hstack([u, -np.ones((len(u), 1))]) @ self.columns
        return np.asarray(np.square(residuals, out=residuals))

    def points(self, state: State) -> Array:
        return self.joint.points(state)

    def _evaluate(self, points: Array, rng: np.random.Generator | None) -> tuple[Array, Array]:
        states = points[:, :0] if rng is None else np.hstack(self.joint.state(points))
        return self.joint.log_density(points), states

    def under(self, scales: PriorVariances) -> SmoothTarget:
        rows, errors = Independent(self.columns.T), self.errors
        return StudentTarget(rows, scales, self.k, errors.fixed_df, errors.df_prior)

    def smooth(self, mode: Mode) -> tuple[Joint, Mode] | None:
        return (self.joint, mode) if self.joint.leverage().max() < _LOW_LEVERAGE else None

    def augmented(
        self, state: State, walk: RandomWalk, reshaping: bool, rng: np.random.Generator
    ) -> System:
        """Move σ² and df with the weights integrated out, then draw each row's weight."""
        scales, (theta, t, sigma2, u, local) = self.scales, state
        residuals = self.squared_residuals(u)
        df, squares = scales.df + self.k - scales.p, np.full(len(u), scales.squares)
        if scales.scaled:
            variances = (local if self.locals else 1) * scales.common(t)[:, None]
            df, squares = df + scales.p, squares + (u[:, : scales.p] ** 2 / variances).sum(axis=1)

        def log_f(x: Array, chains: slice = slice(None)) -> Array:
            errors = self.errors.log_density(self.errors.multipliers(u[chains], x[:, 0]), x[:, 1:])
            return np.asarray(errors - (df * x[:, 0] + squares[chains] * np.exp(-x[:, 0])) / 2)

        x = np.hstack([np.log(sigma2), theta])
        if reshaping:
            walk.reshape(lambda x: log_f(x, slice(1)), x[0])
        x = walk.move(log_f, x, 3)
        sigma2[:], theta[:] = np.exp(x[:, :1]), x[:, 1:]
        if not scales.scaled:
            t[:] = x[:, :1]
        nu = self.errors.df(theta)
        system = self.system(theta, local)
        weights = rng.chisquare(nu + 1, residuals.shape) / (nu + residuals / sigma2)
        system.data = self.weighted(weights)
        return system

    def dispersed(self, count: int, rng: np.random.Generator) -> State:
        modes = [np.hstack(mode) for mode, _ in self.reweighted_fits(self._weight_starts())]
        state = self.split(np.resize(modes, (count, sum(self.widths))))
        state.t[:] = np.resize(self.scale_starts(), (count, 1))
        return state

    def _weight_starts(self) -> list[Array]:
        """Starting weights: all rows, and the central half, which outliers cannot capture."""
        n = self.covariance.height
        if n < 4 * (self.k + 1):
            return [np.ones((1, n))]
        R = triangle_if_well_conditioned(self.columns @ self.columns.T)
        if R is not None and R.diagonal().all():
            Q = self.columns.T @ inverse(R)
        else:
            Q = np.linalg.qr(self.columns.T)[0]
        leverage = np.einsum("ij,ij->i", Q, Q)
        return [np.ones((1, n)), np.where(leverage <= np.median(leverage), 1.0, 1e-3)[None]]

    def check(self, state: State) -> None:
        if not state.sigma2.min() > self._least_sigma2:
            raise IdentificationError(
                "So many rows lie exactly on one line that under Student t errors sigma runs to "
                "zero, and the posterior is improper. Give sigma^2 a proper prior, as in "
                "prior=Conjugate(nu=1, s2=1) with s2 your guess of the error variance."
            )

    def _reweight(self, weights: Array, t: Array) -> tuple[State, Array]:
        """Iterate weighted least squares towards a mode; return it and its weights."""
        scales, local = self.scales, np.ones((1, self.scales.p))
        theta, before = np.zeros((1, self.theta_size)), np.zeros((1, 1))
        df = self.errors.df(theta)
        for _ in range(300):
            gaussian = System(self.weighted(weights), local, scales.squares).at(scales.common(t))
            u = gaussian.draw(0, np.zeros(gaussian.width))[None]
            squares = self.squared_residuals(u)
            if scales.scaled:
                sigma2 = gaussian.squares[:, None] / scales.df
            else:
                sigma2 = (scales.squares + weights @ squares.T) / (scales.df + self.k - scales.p)
                t = np.log(sigma2)
            state = State(theta, t, sigma2, u, local[:, : self.locals])
            self.check(state)
            earlier, weights = weights, (df + 1) / (df + squares / sigma2)
            if np.abs(weights - earlier).max() < 0.02 and abs(before / sigma2 - 1).item() < 0.02:
                break
            before = sigma2
        return state, weights

    def reweighted_fits(self, starts: list[Array]) -> list[tuple[State, Array]]:
        """The distinct fits that reweighting reaches from every start."""
        modes: list[tuple[State, Array]] = []
        for t in self.scale_starts():
            for start in starts:
                state, weights = self._reweight(start, t[None])
                if all(
                    np.abs(weights - other).max() > 0.2
                    or abs(np.log(state.sigma2 / seen.sigma2)) > 0.3
                    for seen, other in modes
                ):
                    modes.append((state, weights))
        return modes

    def modes(self) -> list[Mode]:
        modes = self._modes_near(self.reweighted_fits(self._weight_starts()))
        if len(modes) > 1:
            return modes
        rivals = self._rival_fits(self.joint.state(modes[0].centre[None]))
        return self._modes_near(rivals) if len(rivals) > 1 else modes

    def _modes_near(self, fits: list[tuple[State, Array]]) -> list[Mode]:
        if len(fits) == 1:
            return [self._only_mode(*fits[0])]
        found = [(self._mode(state, weights), weights) for state, weights in fits]
        best, weights = max(found, key=lambda each: each[0].log_mass)
        others = []
        for mode, own in found:
            if mode is not best and mode.log_mass > best.log_mass - 20:
                self._refer_to(own)
                around = mode.centre + np.vstack([0 * mode.centre, _STEP * mode.root.T])
                others.append((mode, self.joint.state(around)))
        self._refer_to(weights)
        moved = []
        for mode, states in others:  # into the best one's coordinates
            points = self.points(states)
            moved.append(Mode(points[0], (points[1:] - points[0]).T / _STEP, mode.log_mass))
        if self.smooth(best) is not None:  # fits that differ in their weights may share a mode
            distinct = Proposal.at([self.joint.mode(mode.centre) for mode in (best, *moved)]).modes
            if len(distinct) == 1:
                return list(distinct)
        return [best, *moved]

    def _refer_to(self, weights: Array) -> None:
        """Base the normal approximation on the weights at a mode."""
        self.joint = Joint(self.errors, self.scales, self.weighted(weights).rows[0])

    def _rival_fits(self, state: State) -> list[tuple[State, Array]]:
        """Where a third of the rows are outliers, the fits from them and from the rest."""
        kept = self.squared_residuals(state.u) < 9 * self.errors.df(state.theta) * state.sigma2
        if kept.mean() > 2 / 3:
            return []
        return self.reweighted_fits([np.where(rows, 1.0, 1e-3) for rows in (kept, ~kept)])

    def _only_mode(self, state: State, weights: Array) -> Mode:
        """The mode by Newton's method, whose Hessian serves unless a few rows could bend it."""
        self._refer_to(weights)
        mode = self.joint.mode(self.points(state)[0])
        if self.smooth(mode) is not None:
            return mode
        return self._mode(state, weights)._replace(centre=mode.centre)

    def _mode(self, state: State, weights: Array) -> Mode:
        """The mode near a reweighted fit. Only the few numbers besides z need a search."""
        self._refer_to(weights)
        start = self.points(state)[0]
        few = len(start) - self.k
        mode = find_mode(lambda x: self.log_density(np.pad(x, [(0, 0), (0, self.k)])), start[:few])
        df = self.errors.df(mode.centre[None, : self.theta_size]).item()
        root = np.eye(len(start)) * np.sqrt((df + 3) / (df + 1))  # weights overstate information
        root[:few, :few] = mode.root
        return Mode(np.r_[mode.centre, np.zeros(self.k)], root, mode.log_mass)
