"""The posterior of a model with random intercepts, which are integrated out group by group.

The prior is τ ~ exponential. The last coordinate is s > 0, with τ = c sinh²(s). That is log τ
where the groups clearly differ, and √τ below the noise c in a group's mean, where log τ would have
a long tail.

Small groups of binary responses say little about τ, and much about β/√(1 + τ²/κ²), where κ is the
sd of a row's latent error. Those population-averaged coefficients are then the other coordinates.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.exceptions import warn
from bayesreg.inference.contributions import IndexDensity
from bayesreg.inference.group_effects import GivenEffects
from bayesreg.inference.group_integrals import SEARCHING, SMALL, TRAPEZOID, Groups
from bayesreg.inference.lone_groups import LoneGroups, split_off_lone
from bayesreg.inference.mcmc.density import Density, covariance_root, newton, rounding_bias
from bayesreg.inference.mcmc.proposal import Mode
from bayesreg.inference.small_groups import SmallGroups

ROWS = 1024  # in a run of groups
_NODES = (3, 5, 8, 12, 18, 24, 33, 45, 64, 90, 140, 210, 320, 480, 720)
_TOLERANCE = 0.01  # of the whole log likelihood, three sds from the mode
_UNSEEN = 0.2  # of a rule's error, which the next finer rule may share
_MARGIN, _FINER = 1.15, 3  # beyond that many times the τ tried, a rule has so many times the nodes
_ALIKE = 1.45  # the most by which the sizes in a run of small groups differ
_MANY_ROWS, _MANY_NODES = 150, 8  # from which such a run is worth making
_CONVERGED = 1e-3  # the squared length of Newton's last step, in sds
_STEEP = 1.25  # τ over its prior mean, from which an effect has too sharp an edge for a path
_LARGEST = 200  # τ over its prior mean, beyond which the prior leaves nothing


@dataclass(frozen=True)
class GroupDensity(Density):
    """The integrals of some runs of groups, times the priors."""

    runs: Sequence[Groups]
    prior: IndexDensity  # of all coordinates but the last, with the rows' constants
    noise: float  # c
    prior_mean: float  # of τ
    latent_sd: float = np.inf  # κ
    bias: float = 0.0  # of single precision
    checked: float = np.inf  # the largest τ at which the runs' rules were tried

    @property
    def terms_held(self) -> int:
        return sum(min(run.nodes, _MANY_NODES) * len(run.signs) for run in self.runs)

    def tau(self, points: Array) -> Array:
        return np.asarray(self.noise * np.sinh(points[:, -1]) ** 2)

    def _growth(self, points: Array) -> Array:
        return np.asarray(np.hypot(1, self.tau(points) / self.latent_sd))

    def coefficients(self, points: Array) -> Array:
        """The parameters other than τ, given the effects."""
        return np.asarray(points[:, :-1] * self._growth(points)[:, None])

    def _split(self, points: Array) -> tuple[Array, Array, Array]:
        return self.coefficients(points), points[:, -1], self.tau(points)

    def _inside(self, points: Array) -> Mask:
        return np.asarray((points[:, -1] > 1e-8) & (self.tau(points) < _LARGEST * self.prior_mean))

    @np.errstate(all="ignore")
    def log_density(self, points: Array) -> Array:
        total, inside = np.full(len(points), -np.inf), self._inside(points)
        if inside.any():
            rest, s, tau = self._split(points[inside])
            values = np.log(self.noise * np.sinh(2 * s) / self.prior_mean) - tau / self.prior_mean
            values += rest.shape[1] * np.log(self._growth(points[inside]))
            total[inside] = values + self.prior.log_density(rest) + self._log_likelihood(rest, tau)
        return np.where(np.isfinite(total), total, -np.inf)

    def _log_likelihood(self, rest: Array, tau: Array) -> Array:
        """A rule's error grows quickly with τ, so the few points far out get finer rules."""
        values, far = np.empty(len(tau)), tau > self.checked
        if not far.all():
            values[~far] = sum(run.log_likelihood(rest[~far], tau[~far]) for run in self.runs)
        if far.any():
            finer = (
                replace(run, nodes=max(_FINER * run.nodes, TRAPEZOID), biases=0 * run.biases)
                for run in self.runs
            )
            values[far] = sum(run.log_likelihood(rest[far], tau[far]) for run in finer)
        return values - self.bias

    @np.errstate(all="ignore")
    def gradient(self, points: Array, more: Array | None = None) -> Array:
        """`more` is the gradient of any further terms, in the coefficients and log τ."""
        total, inside = np.zeros(points.shape), self._inside(points)
        if inside.any():
            rest, s, tau = self._split(points[inside])
            own = (total if more is None else more)[inside]
            own += sum(run.gradient(rest, tau) for run in self.runs)
            own[:, :-1] += self.prior.gradient(rest)
            growth = self._growth(points[inside])
            own[:, -1] += (1 - growth**-2) * (np.vecdot(own[:, :-1], rest) + rest.shape[1])
            own[:, :-1] *= growth[:, None]
            own[:, -1] = (own[:, -1] - tau / self.prior_mean) * 2 / np.tanh(s) + 2 / np.tanh(2 * s)
            total[inside] = own
        return total

    def derivatives(self, point: Array) -> tuple[Array, Array]:
        """The gradient is taken as zero once it is within the quadrature's error of that."""
        (rest,), (s,), tau = self._split(point[None])
        each = [run.derivatives(rest[None], tau) for run in self.runs]
        gradient, hessian = (np.sum(part, axis=0) for part in zip(*each, strict=True))
        slopes, curvatures = self.prior.derivatives(rest)
        gradient += np.append(slopes, -tau / self.prior_mean)
        hessian[:-1, :-1] += curvatures
        hessian[-1, -1] -= tau[0] / self.prior_mean
        gradient, hessian = _population_averaged(
            gradient, hessian, rest, self._growth(point[None])[0]
        )
        # From log τ to s, whose prior also has the factor sinh(2s).
        chain = np.append(np.ones(len(rest)), 2 / np.tanh(s))
        hessian *= chain * chain[:, None]
        hessian[-1, -1] -= 2 * gradient[-1] / np.sinh(s) ** 2 + 4 / np.sinh(2 * s) ** 2
        gradient *= chain
        gradient[-1] += 2 / np.tanh(2 * s)
        return gradient * (np.linalg.norm(gradient @ covariance_root(hessian)) > 0.05), hessian

    def probes(self, mode: Mode) -> Array:
        return np.vstack([np.eye(len(mode.centre))[-1], np.pad(self.prior.basis, [(0, 0), (0, 1)])])

    def edges(self, mode: Mode) -> Array:
        pooled = replace(self.prior, parts=[run.part for run in self.runs])
        rows = pooled.probes(Mode(self.coefficients(mode.centre[None])[0], mode.root[:-1]))
        return np.vstack([self.probes(mode), np.pad(rows[len(pooled.basis) :], [(0, 0), (0, 1)])])

    def near(self, mode: Mode) -> Density:
        quick = replace(self, runs=[run.in_single() for run in self.runs])
        if (bias := rounding_bias(quick, self, mode)) is None:
            return self
        return replace(quick, bias=bias)

    def augmented(self, mode: Mode) -> Density:
        lone = [run for run in self.runs if isinstance(run, LoneGroups)]
        others = [run for run in self.runs if not isinstance(run, LoneGroups)]
        if not others or self.tau(mode.centre[None])[0] > _STEEP * self.prior_mean:
            return self
        return WithEffects(replace(self, runs=lone), others)

    @np.errstate(all="ignore")
    def refined(self, groups: Groups, mode: Mode, each: float) -> tuple["GroupDensity", float]:
        """Give each group as many nodes as it needs around a mode. Also return the error left.

        `each` is a group's allowance. An error that is the same at every point is subtracted.
        """
        points = _trials(mode)
        points = points[self._inside(points)]
        rest, tau, runs = self.coefficients(points), self.tau(points), []
        groups, left = groups.expanded_at(rest[:1], tau[:1]), 0.0
        for nodes, more in pairwise(_NODES):
            values, finer = (
                replace(groups, nodes=count).log_integrals(rest, tau)
                for count in (nodes, max(more, SEARCHING))
            )
            gaps = values - finer
            errors = np.maximum(np.abs(gaps - gaps[0]).max(axis=0), _UNSEEN * np.abs(gaps[0]))
            # Take as many groups as keep their mean error within the allowance.
            order = np.argsort(errors)
            within = np.cumsum(errors[order]) < each * np.arange(1, len(order) + 1)
            enough, others = np.split(order, [len(order) if more == _NODES[-1] else within.sum()])
            if len(enough):
                runs += _in_runs(
                    replace(groups, nodes=nodes, biases=gaps[0]).take(np.sort(enough)), each
                )
                left += errors[enough].sum()
            if not len(others):
                break
            groups = groups.take(others)
        return replace(self, runs=runs, checked=tau.max() * _MARGIN), left

    def at_mode(self, groups: Groups, start: Array) -> tuple["GroupDensity", Mode]:
        """Find the mode and the numbers of nodes, each of which depends on the other."""
        each = _TOLERANCE / len(groups.sizes)
        lone, groups = split_off_lone(groups, start[None, :-1])
        density = replace(self, runs=[*lone, *groups.split(ROWS)])
        mode = newton(density, start, _CONVERGED)
        for _ in range(5):
            density, error = self.refined(groups, mode, each)
            density = replace(density, runs=[*lone, *density.runs])
            before, mode = mode, newton(density, mode.centre, _CONVERGED)
            if mode.distances(before.centre[None])[0] < 0.25:
                break
        if not error < 5 * _TOLERANCE:
            warn(
                f"The groups differ so much that their log likelihood has an error of {error:.2g}, "
                "so the upper tail of tau is unreliable."
            )
        return density, mode


@dataclass(frozen=True)
class WithEffects(Density):
    """The joint density of the parameters and the effects of some groups, whose z's come last."""

    others: GroupDensity  # the priors, and any groups that stay integrated out
    runs: Sequence[Groups]

    @property
    def latent(self) -> int:
        return sum(len(run.sizes) for run in self.runs)

    def _terms(self, points: Array) -> tuple[Array, list[GivenEffects]]:
        starts = np.cumsum([points.shape[1] - self.latent, *(len(run.sizes) for run in self.runs)])
        x, *scores = np.split(points, starts[:-1], axis=1)
        lifted = np.column_stack([self.others.coefficients(x), np.ones(len(x))])
        tau, pairs = self.others.tau(x)[:, None], zip(self.runs, scores, strict=True)
        return x, [GivenEffects(run, lifted, tau, z) for run, z in pairs]

    def _value(self, x: Array, terms: list[GivenEffects]) -> Array:
        total = self.others.log_density(x) + sum(term.value() for term in terms)
        return np.where(np.isfinite(total), total, -np.inf)

    def _gradient(self, x: Array, terms: list[GivenEffects]) -> Array:
        by_x, by_z = zip(*(term.gradient() for term in terms), strict=True)
        return np.hstack([self.others.gradient(x, np.sum(by_x, axis=0)), *by_z])

    def log_density(self, points: Array) -> Array:
        return self._value(*self._terms(points))

    def gradient(self, points: Array) -> Array:
        return self._gradient(*self._terms(points))

    def log_density_and_gradient(self, points: Array) -> tuple[Array, Array]:
        gradient = self._gradient(*(terms := self._terms(points)))
        return self._value(*terms), gradient


def _in_runs(groups: Groups, tolerance: float) -> list[Groups]:
    """Runs of groups of like size, which keep their nodes from point to point where that pays."""
    groups = groups.take(np.argsort(groups.sizes, kind="stable"))
    classes = np.ceil(np.log(groups.sizes) / np.log(_ALIKE)).astype(int)
    shared = groups.nodes >= _MANY_NODES
    apart = np.bincount(classes, groups.sizes)[classes] >= _MANY_ROWS
    apart &= shared | (groups.sizes <= SMALL)
    runs = [] if apart.all() else groups.take(np.flatnonzero(~apart)).split(ROWS)
    for own in (groups.take(np.flatnonzero(classes == c)) for c in np.unique(classes[apart])):
        runs += SmallGroups.of(own, tolerance).split(2 * ROWS) if shared else own.split(ROWS)
    return runs


def _population_averaged(
    gradient: Array, hessian: Array, beta: Array, growth: float
) -> tuple[Array, Array]:
    """The chain rule from (β, log τ) to (β/growth, log τ), with that change's log Jacobian."""
    share = 1 - growth**-2  # d log growth / d log τ
    pull, J = gradient[:-1] @ beta, np.diag([*np.full(len(beta), growth), 1])
    J[:-1, -1] = share * beta
    hessian = J.T @ hessian @ J
    hessian[-1, :-1] = hessian[:-1, -1] = hessian[-1, :-1] + share * growth * gradient[:-1]
    hessian[-1, -1] += share**2 * pull + 2 * share * (1 - share) * (pull + len(beta))
    return gradient @ J + np.append(0 * beta, share * len(beta)), hessian


def _trials(mode: Mode) -> Array:
    """The mode, three sds each way in τ, and some typical points."""
    along = mode.root[-1] / np.linalg.norm(mode.root[-1])
    z = np.random.default_rng(0).standard_normal((4, len(along)))
    return np.asarray(mode.centre + np.vstack([0 * along, 3 * along, -3 * along, z]) @ mode.root.T)
