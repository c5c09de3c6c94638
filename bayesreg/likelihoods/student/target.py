"""The posterior under Student t errors, as the samplers see it.

A t error is a normal one whose precision is multiplied by a χ²(df)/df weight (Geweke 1993). The
Gibbs sampler draws those weights, and the other samplers use the t density itself.
"""

from copy import copy
from functools import cached_property
from itertools import chain

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.tolerances import BLOCK
from bayesreg.inference.mcmc.gaussian import System
from bayesreg.inference.mcmc.joint import FEW_COLUMNS, Joint, LocalJoint, SmoothTarget
from bayesreg.inference.mcmc.jumps import Jump, Peak, jump
from bayesreg.inference.mcmc.proposal import Mode, Proposal, RandomWalk, find_mode
from bayesreg.inference.mcmc.scales import PriorVariances
from bayesreg.inference.mcmc.surrogate import Surrogate, SurrogateRows
from bayesreg.inference.mcmc.target import State
from bayesreg.inference.whitening import Independent
from bayesreg.likelihoods.student.density import (
    LEAST_DF,
    USUAL,
    DfPrior,
    StudentDensity,
    orthonormal,
)
from bayesreg.likelihoods.student.fit import Fit
from bayesreg.likelihoods.student.modes import Modes
from bayesreg.linalg.triangular import triangle

#: Where each row has less, several must agree to give a coefficient a long tail or a second mode.
_LOW_LEVERAGE = 0.2
_KEPT_LEVERAGE = 0.11  # above the mean
_MOST_SQUARE = 0.02  # of a residual in the surrogate, as a share of all the rows' squares
_BEND = 0.3  # how far, in sds, an axis of a mode may curve within one sd
_MAIN = 5  # the most by which a main mode's log mass is under the best one's


class StudentTarget(SmoothTarget):
    """The posterior under Student t errors. Its points are those of its `joint` density."""

    least_efficiency, high_efficiency = 0.25, 0.95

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

    def squared_residuals(self, u: Array) -> Array:
        residuals = np.hstack([u, -np.ones((len(u), 1))]) @ self.columns
        return np.asarray(np.square(residuals, out=residuals))

    def points(self, state: State) -> Array:
        return self.joint.points(state)

    def _evaluate(self, points: Array, rng: np.random.Generator | None) -> tuple[Array, Array]:
        states = points[:, :0] if rng is None else np.hstack(self.joint.state(points))
        return self.joint.log_density(points), states

    def near(self, proposal: Proposal) -> "StudentTarget":
        quick = copy(self)
        quick.joint = self.joint.near(*proposal.modes)
        return quick

    def augmented(
        self, state: State, walk: RandomWalk, reshaping: bool, rng: np.random.Generator
    ) -> System:
        """Move σ² and df with the weights integrated out, then draw each row's weight."""
        scales, (theta, t, sigma2, u, local) = self.scales, state
        if self.jumps:
            jump(state, self.jumps, self.errors, scales, rng)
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
        system.data = self.errors.weighted(weights)
        return system

    @cached_property
    def search(self) -> Modes:
        """The modes, by reweighting."""
        return Modes(self.errors, self.scales, self.scale_starts())

    @cached_property
    def jumps(self) -> list[tuple[Jump, Jump]]:
        """The jumps to and fro between rival modes."""
        pairs = [(self._peak(a), self._peak(b)) for a, b in self.search.rivals]
        return [(Jump.between(a, b), Jump.between(b, a)) for a, b in pairs]

    def _peak(self, fit: Fit) -> Peak:
        (_, t, sigma2, _, local), p = fit.state, self.scales.p
        variances = (local if self.locals else np.ones((1, p))) * self.scales.common(t)
        prior = np.eye(p, self.k) / np.sqrt(variances).T
        rows = np.vstack([self.errors.weighted(fit.weights[None]).rows[0, :, :-1], prior])
        R = triangle(rows) / np.sqrt(sigma2)
        return Peak(fit.state, R * np.sign(R.diagonal())[:, None])

    def dispersed(self, count: int, rng: np.random.Generator) -> State:
        """Starts at the main modes, so that R-hat notices chains that cannot pass between them."""
        fits = sorted(self.search.fits, key=lambda fit: -fit.log_mass)
        main = [np.hstack(fit.state) for fit in fits if fit.log_mass > fits[0].log_mass - _MAIN]
        return self.split(np.resize(main, (count, sum(self.widths))))

    def check(self, state: State) -> None:
        self.search.check(state.sigma2)

    def modes(self) -> list[Mode]:
        """The modes, or none if t distributions there could not propose the draws."""
        best, rivals = self.search.best, self.search.rivals
        self.joint = self._joint_at(best)
        if not rivals and self._low_leverage:
            return [self.joint.mode(self.points(best.state)[0])]
        # With df of 2 or less, a coefficient that rests on a few rows may have no variance.
        if best.df <= LEAST_DF or len(rivals) > (self.k <= FEW_COLUMNS):
            return []
        modes = [self._mode(fit) for fit in dict.fromkeys([best, *chain(*rivals)])]
        return [] if not all(modes) else [mode for mode in modes if mode]

    def _joint_at(self, fit: Fit) -> Joint:
        return Joint(self.errors, self.scales, self.errors.weighted(fit.weights[None]).rows[0])

    def _mode(self, fit: Fit) -> Mode | None:
        """The mode near a fit, in the best fit's coordinates; None if those bend it too much.

        A few rows could distort the Hessian, so the spread of z comes from the weights.
        """
        own = self._joint_at(fit)
        start = own.points(fit.state)[0]
        few = len(start) - self.k
        mode = find_mode(lambda x: own.log_density(np.pad(x, [(0, 0), (0, self.k)])), start[:few])
        root = np.eye(len(start)) * np.sqrt((fit.df + 3) / (fit.df + 1))  # which they understate
        root[:few, :few] = mode.root
        steps = np.vstack([0 * start, root.T, -root.T])
        points = self.points(own.state(np.r_[mode.centre, np.zeros(self.k)] + steps))
        (centre,), up, down = np.split(points, [1, 1 + len(start)])
        moved = Mode(centre, (up - down).T / 2, mode.log_mass)
        return moved if moved.distances((up + down) / 2).sum() < _BEND**2 else None

    @cached_property
    def _low_leverage(self) -> bool:
        return bool(self.joint.leverage().max() < _LOW_LEVERAGE)

    def smooth(self, mode: Mode) -> tuple[Joint, Mode] | None:
        smooth = not self.search.rivals and (self._low_leverage or self.k > FEW_COLUMNS)
        return (self.joint, mode) if smooth else None

    def surrogate(self) -> Surrogate | None:
        """The rows of high leverage, and those that modes dispute, keep their t errors."""
        best = self.search.best
        leverage = self._variances * np.sqrt(best.weights)  # an outlier may come to count for more
        kept = leverage > leverage.mean() + _KEPT_LEVERAGE
        for a, b in self.search.rivals:
            kept |= a.changed(b.residuals)
        if kept.mean() > 1 / 2:
            return None
        rows = SurrogateRows(self._parabola(best, ~kept), self.columns[:, kept].T, best.df)
        return Surrogate(self.errors, self.scales, best.state, rows, self.jumps)

    def _parabola(self, fit: Fit, rows: Mask) -> Array:
        """A normal regression whose log likelihood has these rows' slope and curvature in u.

        Both are averaged over the posterior's spread, by moving each residual one sd either way.
        """
        X, df, sigma2 = self.columns[:-1], fit.df, fit.state.sigma2.item()
        roots = np.sqrt(fit.weights[rows])
        Q, R = orthonormal(X[:, rows] * roots, np.linalg.norm(X, axis=1))
        sds = np.sqrt(self._variances[rows] * sigma2 * (df + 3) / (df + 1))
        residuals = fit.residuals[rows] + np.array([-sds, sds])
        weights = (df + 1) / (df + residuals**2 / sigma2)
        slopes = (weights * residuals).mean(axis=0)
        own = (weights * (2 * weights * df / (df + 1) - 1)).mean(axis=0)  # negative for an outlier
        curvatures, axes = np.linalg.eigh(Q * (own / roots**2) @ Q.T)
        # A steep slope with little curvature needs a large residual, whose square would pin σ².
        pulls = Q @ (slopes / roots) @ axes
        least = pulls**2 / sigma2 / (_MOST_SQUARE * len(rows))
        lengths = np.sqrt(np.maximum(curvatures, least).clip(0.05))
        X = (axes * lengths).T @ R
        return np.column_stack([X, X @ fit.state.u[0] + pulls / lengths])

    @cached_property
    def _variances(self) -> Array:
        """Each row's x′(X′WX)⁻¹x, for the best fit's weights W."""
        return self._joint_at(self.search.best).leverage()
