"""The joint posterior density of the coefficients, σ² and the parameters of independent errors.

A point is (θ, t, log local variances, log σ² unless t is that, z). z is u standardised by a normal
approximation given the rest, so it is nearly N(0, I) whether the data or the prior prevails.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg._util.tolerances import BLOCK, SINGULAR
from bayesreg.inference.mcmc.density import Density, differences, newton, trial_points
from bayesreg.inference.mcmc.errors import ErrorDensity
from bayesreg.inference.mcmc.gaussian import Tall
from bayesreg.inference.mcmc.proposal import Mode
from bayesreg.inference.mcmc.scales import PriorVariances
from bayesreg.inference.mcmc.surrogate import Surrogate
from bayesreg.inference.mcmc.target import State, Target
from bayesreg.inference.spectrum import graded_svd
from bayesreg.inference.whitening import Whitened
from bayesreg.linalg.triangular import (
    factor,
    inverse,
    log_determinant,
    solve,
    triangle,
    triangle_if_well_conditioned,
)

#: With more, Hamiltonian Monte Carlo is the quickest even if some tails are long.
FEW_COLUMNS = 30
_FEW_ROWS = 200
_HIGH_LEVERAGE = 0.2
_CONVERGED = 0.1  # the squared distance from the mode in sds, within which the Hessian will serve


class Joint(Density):
    """That density under a prior without local variances, on the same scale as `Target`'s.

    The approximation is the normal regression on the weighted rows `reference`. In coordinates v
    that make it diagonal, with c the prior's common scale,

        u = origin + basis v        vⱼ = mⱼ + σzⱼ/√Pⱼ
        Pⱼ = informationⱼ + 1/c     mⱼ = scoreⱼ/Pⱼ

    Flat entries come last, with P = 1 and m = 0.
    """

    def __init__(self, errors: ErrorDensity, scales: PriorVariances, reference: Array) -> None:
        self.errors, self.scales, self.k = errors, scales, reference.shape[1] - 1
        self._constant = -self.k / 2 * np.log(2 * np.pi)
        self._ends = np.cumsum([0, errors.size, scales.size, self.locals, scales.scaled]).tolist()
        self._approximate(reference)

    @property
    def locals(self) -> int:
        return 0 if self.scales.local is None else self.scales.p

    def _approximate(self, reference: Array) -> None:
        k, p = self.k, self.scales.p
        f, order = k - p, np.r_[p:k, :p, k]
        R = triangle_if_well_conditioned((reference.T @ reference)[np.ix_(order, order)])
        R = triangle(reference[:, order]) if R is None else R
        noise = SINGULAR * np.linalg.norm(R[:, f:k], axis=0)
        s, z, V, _ = graded_svd(R[f:k, f:k], R[f:k, k], noise)
        self._proper = 1.0 * (np.arange(k) < p)
        self._information, self._score = 1 - self._proper, np.zeros(k)
        self._information[: len(s)], self._score[: len(s)] = s**2, s * z
        self._origin, self._basis = np.zeros(k), np.zeros((k, k))
        self._origin[p:] = solve(R[:f, :f], R[:f, k])
        self._basis[:p, :p] = V
        self._basis[p:, :p] = -solve(R[:f, :f], R[:f, f:k] @ V)
        self._basis[p:, p:] = inverse(R[:f, :f])
        self._constant -= log_determinant(R[:f, :f])

    def _split(self, points: Array) -> tuple[Array, Array, Array, Array, Array]:
        """θ, t, the log local variances, log σ² and z."""
        a, b, c, d, e = self._ends
        theta, t, logs, own = points[:, a:b], points[:, b:c], points[:, c:d], points[:, d:e]
        return theta, t, logs, (own if self.scales.scaled else t)[:, 0], points[:, e:]

    def _precisions(self, t: Array) -> tuple[Array, Array]:
        """The prior's precision of each entry of v, and P."""
        prior = self._proper / self.scales.common(t)[:, None]
        return prior, prior + self._information

    def _coefficients(self, noise: Array, t: Array, logs: Array) -> tuple[Array, Array, Array]:
        """u at σz, its sum of squares under the prior, and the log determinants of both."""
        prior, P = self._precisions(t)
        v = self._score / P + noise / np.sqrt(P)
        determinants = np.log(prior[:, : self.scales.p]).sum(axis=1) - np.log(P).sum(axis=1)
        u = self._origin + (self._basis @ v.T).T
        return u, (v * v * prior).sum(axis=1), determinants / 2

    def _noise(self, state: State) -> Array:
        """The σz that gives each u."""
        p, (_, P) = self.scales.p, self._precisions(state.t)
        proper = state.u[:, :p] @ self._basis[:p, :p]
        rest = state.u[:, p:] - self._origin[p:] - proper @ self._basis[p:, :p].T
        v = np.hstack([proper, solve(self._basis[p:, p:], rest.T).T])
        return np.asarray((v - self._score / P) * np.sqrt(P))

    def points(self, state: State) -> Array:
        own = [np.log(state.sigma2)] * self.scales.scaled
        z = self._noise(state) / np.sqrt(state.sigma2)
        return np.hstack([state.theta, state.t, np.log(state.local), *own, z])

    def state(self, points: Array) -> State:
        theta, t, logs, log_sigma2, z = self._split(points)
        sigma2 = np.exp(log_sigma2)[:, None]
        u = self._coefficients(z * np.sqrt(sigma2), t, logs)[0]
        return State(theta, t, sigma2, u, np.exp(logs))

    @np.errstate(all="ignore")
    def log_density(self, points: Array) -> Array:
        points = np.asfortranarray(points)  # NumPy is slow along short rows
        scales, (theta, t, logs, log_sigma2, z) = self.scales, self._split(points)
        u, squares, determinants = self._coefficients(z * np.exp(log_sigma2 / 2)[:, None], t, logs)
        values = self.errors.log_density(self.errors.multipliers(u, log_sigma2), theta)
        values += scales.log_variance(log_sigma2, scales.squares + squares) + scales.log_prior(t)
        values += determinants + self._constant
        return np.where(np.isfinite(values), values, -np.inf)

    def gradient(self, points: Array) -> Array:
        scales, (theta, t, _, log_sigma2, z) = self.scales, self._split(points)
        (prior, P), sigma = self._precisions(t), np.exp(log_sigma2 / 2)[:, None]
        sd = sigma / np.sqrt(P)
        v = self._score / P + sd * z
        a = self.errors.multipliers(self._origin + v @ self._basis.T, log_sigma2)
        by_a, by_theta = self.errors.gradient(a, theta)
        by_v = (by_a[:, :-1] @ self._basis - prior * v / sigma) / sigma
        by_z = by_v * sd
        squares = np.vecdot(v * v, prior) / sigma[:, 0] ** 2
        stated = scales.squares / sigma[:, 0] ** 2
        by_log_sigma2 = (np.vecdot(by_z, z) - np.vecdot(by_a, a) + squares + stated - scales.df) / 2
        if not scales.size:
            return np.column_stack([by_theta, by_log_sigma2, by_z])
        share = prior / P  # −∂ log P/∂ log c
        by_log_c = np.vecdot(by_v * share, v - sd * z / 2)
        by_log_c += (squares + share.sum(axis=1) - scales.p) / 2
        if not scales.scaled:
            return np.column_stack([by_theta, by_log_sigma2 - by_log_c, by_z])
        by_t = by_log_c + differences(scales.log_prior, t)[:, 0]
        return np.column_stack([by_theta, by_t, by_log_sigma2, by_z])

    def mode(self, start: Array) -> Mode:
        """The mode, with Cholesky's root. Rounding would turn eigenvectors, and so the draws."""
        centre, root, log_mass = newton(self, start, _CONVERGED)
        R, slopes = factor(root.T), self.gradient(centre[None])[0] @ root
        if slopes @ slopes <= _CONVERGED:
            centre = centre + root @ slopes
        return Mode(centre, R.T * np.sign(R.diagonal()), log_mass)

    def probes(self, mode: Mode) -> Array:
        return super().probes(mode)[self.errors.size if self.errors.skewed else 0 :]

    def near(self, mode: Mode, *others: Mode) -> "Joint":
        trials, quick = np.vstack([trial_points(each) for each in (mode, *others)]), copy(self)
        quick.errors, bias = self.errors.near(self.state(trials))
        quick._constant -= bias
        return quick

    def rough(self, mode: Mode) -> "Joint":
        rough = copy(self)
        rough.errors = self.errors.rough(self.state(trial_points(mode)))
        return self if rough.errors is self.errors else rough

    def swaying(self, mode: Mode) -> Array:
        """(m, d) weights that give the fits of the rows of high leverage, up to σ."""
        rows = self.errors.columns[:-1, self.leverage() > _HIGH_LEVERAGE].T @ self._basis
        _, P = self._precisions(self._split(mode.centre[None])[1])
        return np.pad(rows / np.sqrt(P), [(0, 0), (len(mode.centre) - self.k, 0)])

    def leverage(self) -> Array:
        """Each row's x′(X′WX)⁻¹x, for the reference's weights W."""
        seen = self._information > 0
        rows = (self._basis[:, seen] / np.sqrt(self._information[seen])).T @ self.errors.columns[
            :-1
        ]
        return np.asarray(np.einsum("ji,ji->i", rows, rows))


class LocalJoint(Joint):
    """That density under the lasso or horseshoe, where each point needs a factoring of its own."""

    def _approximate(self, reference: Array) -> None:
        self._reference = Whitened(reference[None])

    def _normals(self, t: Array, local: Array) -> Iterator[tuple[slice, Tall]]:
        variances, step = local * self.scales.common(t)[:, None], max(BLOCK // (self.k + 1) ** 2, 1)
        for start in range(0, len(t), step):
            which = slice(start, start + step)
            yield which, Tall(self._reference, variances[which], self.scales.squares)

    def _coefficients(self, noise: Array, t: Array, logs: Array) -> tuple[Array, Array, Array]:
        assert self.scales.local is not None
        u, heights = np.empty_like(noise), self.scales.local.log_density(logs).sum(axis=1)
        for which, normal in self._normals(t, np.exp(logs)):
            u[which] = [normal.draw(j, row) for j, row in enumerate(noise[which])]
            heights[which] += normal.log_height
        return u, np.vecdot(u[:, : self.scales.p] ** 2, np.exp(-logs - t)), heights

    def _noise(self, state: State) -> Array:
        normals = self._normals(state.t, state.local)
        return np.vstack([normal.standardise(state.u[which]) for which, normal in normals])

    def gradient(self, points: Array) -> Array:
        return differences(self.log_density, points)


class SmoothTarget(Target, ABC):
    """A target that also has a `Joint` density, for samplers that start from a normal shape."""

    @property
    def short(self) -> bool:
        return self.covariance.height <= _FEW_ROWS

    @abstractmethod
    def smooth(self, mode: Mode) -> tuple[Joint, Mode] | None:
        """That density and its mode, given the only mode; None if a few rows could bend it."""

    @abstractmethod
    def surrogate(self) -> Surrogate | None:
        """A stand-in for the likelihood, if most rows are nearly normal in u."""
