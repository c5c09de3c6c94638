"""Student t errors: εᵢ = σ tᵢ/√wᵢ, where tᵢ has `df` degrees of freedom.

A t error is a normal one whose precision is multiplied by a χ²(df)/df weight (Geweke 1993). The
Gibbs sampler draws those weights, and the other samplers use the t density itself.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Mask, row_sums
from bayesreg._util.tolerances import BLOCK, SMALL_BLOCK
from bayesreg.design import Rows
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.bounded import Bounded
from bayesreg.distributions.grid import Grid
from bayesreg.exceptions import IdentificationError, PriorError
from bayesreg.inference.base import Inference, Regression
from bayesreg.inference.mcmc.density import blocks, differences
from bayesreg.inference.mcmc.errors import ErrorDensity
from bayesreg.inference.mcmc.fit import sample_posterior
from bayesreg.inference.mcmc.gaussian import System
from bayesreg.inference.mcmc.joint import Joint, LocalJoint, SmoothTarget
from bayesreg.inference.mcmc.proposal import Mode, Proposal, RandomWalk, find_mode
from bayesreg.inference.mcmc.scales import PriorVariances
from bayesreg.inference.mcmc.target import State
from bayesreg.inference.spectrum import Coordinates
from bayesreg.inference.whitening import Independent, Whitened
from bayesreg.likelihoods.error_model import PROPER_SIGMA, IndependentErrors
from bayesreg.likelihoods.linear import SIGMA2, row_weights
from bayesreg.linalg.least_squares import least_squares
from bayesreg.linalg.triangular import inverse, triangle, triangle_if_well_conditioned
from bayesreg.posterior.base import Conditional, LinearPredictive, Parameter
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.mixture import mask_covariance
from bayesreg.priors.values import number

#: Responses this many interquartile ranges out would cost the others digits.
_GROSS = 1e4
LEAST_DF = 2.0
_ROUNDING = 1e-8  # a relative size that is taken for zero
_FULL_LEVERAGE = 1 - 1e-12
#: Where each row has less, several must agree to give a coefficient a long tail or a second mode.
_LOW_LEVERAGE = 0.2
_FACTORS = 8  # rows that share one log
_STEP = 0.01  # of differences, in sds


class DfPrior(NamedTuple):
    """The prior df − 2 ~ gamma(shape, rate)."""

    shape: float
    rate: float

    def log_density(self, theta: Array) -> Array:
        """That of θ = log(df − 2)."""
        kernel = self.shape * (theta + np.log(self.rate)) - self.rate * np.exp(theta)
        return np.asarray(kernel - special.gammaln(self.shape))


_USUAL = DfPrior(2.0, 0.1)


@dataclass(frozen=True, eq=False, repr=False)
class StudentT(IndependentErrors):
    """Heavy-tailed errors with scale σ, so that outliers lose their pull.

    Parameters
    ----------
    df : float, optional
        The degrees of freedom. Left out, they are learnt under the prior 2 + gamma(shape, rate).
    shape, rate : float, optional
        Those of that prior, whose mean is 2 + shape/rate. By default they are 2 and 0.1. A shape of
        1, which is the least, makes it exponential.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"), errors=br.StudentT())
    >>> fit.prob("df < 10") > 0.9
    True
    """

    df: float | None = None
    _: KW_ONLY
    shape: float | None = None
    rate: float | None = None

    def __post_init__(self) -> None:
        for name, value in self._arguments().items():
            self._store(name, number(name, value))
        if self.df is not None and (self.shape or self.rate):
            raise PriorError(
                "df fixes the degrees of freedom, and shape and rate give them a prior. Write "
                "StudentT(df=4), or StudentT(shape=1, rate=0.1)."
            )
        if self._df_prior.shape < 1:
            raise PriorError(
                "A shape under 1 gives df an infinite density at 2. For a belief in heavy tails, "
                "use StudentT(shape=1, rate=0.5)."
            )

    @property
    def _df_prior(self) -> DfPrior:
        return DfPrior(self.shape or _USUAL.shape, self.rate or _USUAL.rate)

    @property
    def description(self) -> str:
        if self.shape or self.rate:
            return "Student t errors (df ~ 2 + gamma({:g}, rate {:g}))".format(*self._df_prior)
        return f"Student t errors (df {'learnt' if self.df is None else f'= {self.df:g}'})"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (SIGMA2,) if self.df is not None else (SIGMA2, Parameter("df", (LEAST_DF, np.inf)))

    def solve(self, regression: Regression, coords: Coordinates) -> Inference:
        self._check_ties(regression)
        coords, flat = self._recentred(regression, coords), regression.prior.flat
        rows = Independent(self.weighted_columns(regression, coords))
        scales = PriorVariances.of(regression.prior, regression.posterior_df)
        target = StudentTarget(rows, scales, len(flat), self.df, self._df_prior)
        found = sample_posterior(target, regression, coords)
        if self.df is None or self.df > 2:
            return found
        assert isinstance(found.posterior, Draws)
        X = regression.columns(self.xy)[:, :-1]
        return replace(found, posterior=with_lone_rows(found.posterior, X, flat, self.df))

    def _recentred(self, regression: Regression, coords: Coordinates) -> Coordinates:
        """Move the flat coefficients' origin back from where a gross outlier dragged it."""
        xy, flat = regression.columns(self.xy), regression.prior.flat
        origin = np.where(flat, 0, coords.origin)
        y = xy[:, -1] - xy[:, :-1] @ origin
        low, high = np.quantile(y, [0.25, 0.75])
        tamed = y.clip(low - _GROSS * (high - low), high + _GROSS * (high - low))
        if low == high or not flat.any() or (tamed == y).all():
            return coords
        rows = np.column_stack([xy[:, :-1][:, flat], tamed])
        origin[flat] = least_squares(triangle(rows), np.linalg.norm(rows, axis=0)).b
        return replace(coords, origin=origin)

    def _check_ties(self, regression: Regression) -> None:
        """Refuse so many tied responses that the posterior is improper.

        As σ falls, s rows that r coefficients fit exactly gain σ^(r − s); each other loses σ^df.
        """
        prior, xy = regression.prior, regression.columns(self.xy)
        if prior.nu > 0:
            return
        # A prior that shrinks with σ holds its coefficients at their means.
        free = np.append(prior.flat | (not prior.scaled), True)
        xy[:, -1] -= xy[:, :-1] @ np.where(free[:-1], 0, prior.mean)
        values, counts = np.unique(xy[:, -1], return_counts=True)
        tied = xy[xy[:, -1] == values[counts.argmax()]][:, free]
        s, n, df = len(tied), len(xy), self.df or LEAST_DF
        if s < df * (n - s):
            return
        fit = least_squares(triangle(tied), np.linalg.norm(tied, axis=0))
        if fit.sse == 0 and s - fit.rank >= df * (n - s):
            raise IdentificationError(
                f"{s:,} of the {n:,} responses tie, so under Student t errors with df as low as "
                f"{df:g}, sigma runs to zero and the posterior is improper. Give sigma^2 a prior, "
                f'as in {PROPER_SIGMA}, or use errors="normal".'
            )

    def conditional(self, rows: Rows, part: slice, *, fitted: bool, obs: bool) -> Conditional:
        X, noise = rows.X[part], 1 / row_weights(rows)[part]
        if not obs:
            return lambda _: LinearPredictive(X)
        return lambda given: LinearPredictive(X, 0.0, noise, self.df or given["df"][:, None])

    def prior_parameters(self) -> Mapping[str, Distribution]:
        if self.df is not None:
            return {}
        prior = self._df_prior
        mode, step = float(np.log(prior.shape / prior.rate)), min(0.2, prior.shape**-0.5 / 2)
        return {"df": Bounded(Grid(prior.log_density, (mode, mode), step), LEAST_DF)}


@dataclass(frozen=True)
class StudentDensity(ErrorDensity):
    """log p(θ) + Σ [c(df) − ½(df + 1) log(1 + eᵢ²/df)], with θ = log(df − 2) unless df is fixed."""

    fixed_df: float | None
    df_prior: DfPrior = _USUAL
    skewed = True  # towards df = 2

    @property
    def size(self) -> int:
        return int(self.fixed_df is None)

    def df(self, theta: Array) -> Array:
        """(J, 1) degrees of freedom."""
        if self.fixed_df is None:
            return np.asarray(LEAST_DF + np.exp(theta))
        return np.full((len(theta), 1), self.fixed_df)

    def log_prior(self, theta: Array) -> Array:
        return np.asarray(self.df_prior.log_density(theta).sum(axis=1))

    def _sum_of_logs(self, a: Array) -> Array:
        """Σ log(1 + e²) at each point."""
        total, n = np.zeros(len(a)), self.columns.shape[1]
        if self.columns.itemsize < 8:  # logs are the main cost, so take one for several rows
            points = np.ascontiguousarray(a.T, self.columns.dtype)
            for which, rows in blocks(len(a), n, points.itemsize, SMALL_BLOCK):
                e = self.columns[:, rows].T @ points[:, which]
                terms, spare = np.add(np.square(e, out=e), 1, out=e), len(e) % _FACTORS
                products = terms[spare:].reshape(_FACTORS, -1, e.shape[1]).prod(axis=0)
                total[which] += row_sums(np.log(np.vstack([terms[:spare], products])).T)
            if np.isfinite(total).all():  # else outliers made a product overflow
                return total
        total[:] = 0
        for which, _, e in self.errors(a):
            total[which] += row_sums(np.log1p(np.square(e, out=e), out=e))
        return total

    def log_density(self, a: Array, theta: Array) -> Array:
        df = self.df(theta)[:, 0]
        scaled = a / np.sqrt(df)[:, None]
        total = self._sum_of_logs(scaled)
        constant = self.columns.shape[1] * np.log(special.poch(df / 2, 0.5) / np.sqrt(df / 2))
        prior = self.log_prior(theta)
        return np.asarray(constant - (df + 1) / 2 * total + prior + self.rounding(scaled))

    def gradient(self, a: Array, theta: Array) -> tuple[Array, Array]:
        df, total, by_a = self.df(theta), np.zeros((len(a), 1)), np.zeros(a.shape)
        for which, rows, e in self.errors(a / np.sqrt(df)):
            squares = e * e
            by_a[which] += np.divide(e, 1 + squares, out=e) @ self.columns[:, rows].T
            total[which, 0] += row_sums(np.log1p(squares, out=squares))
        by_a *= -(df + 1) / np.sqrt(df)
        constant = special.digamma((df + 1) / 2) - special.digamma(df / 2) - 1 / df
        by_df = (self.columns.shape[1] * constant - total - np.vecdot(by_a, a)[:, None] / df) / 2
        return by_a, by_df * np.exp(theta) + differences(self.log_prior, theta)


class StudentTarget(SmoothTarget):
    """The posterior under Student t errors. Its points are those of its `joint` density."""

    least_efficiency = 0.25

    def __init__(
        self,
        covariance: Independent,
        scales: PriorVariances,
        k: int,
        df: float | None,
        df_prior: DfPrior = _USUAL,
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


@dataclass(frozen=True)
class LoneRowDraws(Draws):
    """Draws in which a flat coefficient that one row alone identifies has that row's t tails.

    Moving β along column i of `directions` adds 1 to the fit of row i of `lone` and no other.
    """

    lone: Array = field(kw_only=True)  # (m, k)
    directions: Array = field(kw_only=True)  # (k, m)
    df: float = field(kw_only=True)

    def centre(self) -> Array:
        centre = super().centre()
        if self.df > 1:
            return centre
        medians = np.median(self.draws.beta @ self.lone.T, axis=0)
        return np.asarray(centre + self.directions @ (medians - self.lone @ centre))

    def cov(self) -> Array:
        return mask_covariance(super().cov(), self.linear_tail_index(np.eye(len(self.directions))))

    def linear_tail_index(self, A: Array) -> Array:
        moved = np.abs(A @ self.directions) > _ROUNDING * np.abs(A) @ np.abs(self.directions)
        limit = np.where(moved.any(axis=1), self.df, np.inf)
        return np.asarray(np.minimum(super().linear_tail_index(A), limit))


def with_lone_rows(draws: Draws, X: Array, flat: Mask, df: float) -> Draws:
    """Take the moments from order `df` on away from whatever rests on a row of leverage 1."""
    Q, R = np.linalg.qr(X[:, flat])
    lone = (Q**2).sum(axis=1) > _FULL_LEVERAGE
    if not lone.any():
        return draws
    directions = np.zeros((len(flat), lone.sum()))
    directions[flat] = np.linalg.solve(R, Q[lone].T)
    directions[np.abs(directions) * np.linalg.norm(X, axis=0)[:, None] < _ROUNDING] = 0
    return LoneRowDraws(**vars(draws), lone=X[lone], directions=directions, df=df)
