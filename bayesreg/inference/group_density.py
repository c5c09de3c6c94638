"""The posterior of a model with random intercepts, which are integrated out group by group.

The prior is τ ~ exponential. The last coordinate is s > 0, with τ = c sinh²(s). That is log τ
where the groups clearly differ, and √τ below the noise c in a group's mean, where log τ would have
a long tail.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.exceptions import warn
from bayesreg.inference.contributions import IndexDensity
from bayesreg.inference.group_integrals import SEARCHING, Groups
from bayesreg.inference.mcmc.density import Density, covariance_root, newton, rounding_bias
from bayesreg.inference.mcmc.proposal import Mode

ROWS = 1024  # in a run of groups
_NODES = (3, 5, 8, 12, 18, 27, 40, 60, 90, 140, 210, 320, 480, 720, 1100, 1700)
_TOLERANCE = 0.01  # of the whole log likelihood, three sds from the mode
_UNSEEN = 0.2  # of a rule's error, which the next finer rule may share
_LARGEST = 200  # τ over its prior mean, beyond which the prior leaves nothing


@dataclass(frozen=True)
class GroupDensity(Density):
    """The integrals of some runs of groups, times the priors."""

    runs: Sequence[Groups]
    prior: IndexDensity  # of all coordinates but the last, with the rows' constants
    noise: float  # c
    prior_mean: float  # of τ
    bias: float = 0.0  # of the quadrature at the mode

    @property
    def terms_held(self) -> int:
        return sum(run.nodes * len(run.signs) for run in self.runs)

    def tau(self, points: Array) -> Array:
        return np.asarray(self.noise * np.sinh(points[:, -1]) ** 2)

    def _inside(self, points: Array) -> Mask:
        return np.asarray((points[:, -1] > 1e-8) & (self.tau(points) < _LARGEST * self.prior_mean))

    @np.errstate(all="ignore")
    def log_density(self, points: Array) -> Array:
        total, inside = np.full(len(points), -np.inf), self._inside(points)
        if inside.any():
            rest, s, tau = points[inside, :-1], points[inside, -1], self.tau(points[inside])
            values = np.log(self.noise * np.sinh(2 * s) / self.prior_mean) - tau / self.prior_mean
            values += sum(run.log_integrals(rest, tau).sum(axis=1) for run in self.runs)
            total[inside] = values + self.prior.log_density(rest) - self.bias
        return np.where(np.isfinite(total), total, -np.inf)

    @np.errstate(all="ignore")
    def gradient(self, points: Array) -> Array:
        total, inside = np.zeros(points.shape), self._inside(points)
        if inside.any():
            rest, s, tau = points[inside, :-1], points[inside, -1], self.tau(points[inside])
            own = np.sum([run.gradient(rest, tau) for run in self.runs], axis=0)
            own[:, :-1] += self.prior.gradient(rest)
            own[:, -1] = (own[:, -1] - tau / self.prior_mean) * 2 / np.tanh(s) + 2 / np.tanh(2 * s)
            total[inside] = own
        return total

    def derivatives(self, point: Array) -> tuple[Array, Array]:
        """The gradient is taken as zero once it is within the quadrature's error of that."""
        rest, s, tau = point[:-1], point[-1], self.tau(point[None])
        each = [run.derivatives(rest[None], tau) for run in self.runs]
        gradient, hessian = (np.sum(part, axis=0) for part in zip(*each, strict=True))
        slopes, curvatures = self.prior.derivatives(rest)
        gradient += np.append(slopes, -tau / self.prior_mean)
        hessian[:-1, :-1] += curvatures
        hessian[-1, -1] -= tau[0] / self.prior_mean
        # From log τ to s, whose prior also has the factor sinh(2s).
        chain = np.append(np.ones(len(rest)), 2 / np.tanh(s))
        hessian *= chain * chain[:, None]
        hessian[-1, -1] -= 2 * gradient[-1] / np.sinh(s) ** 2 + 4 / np.sinh(2 * s) ** 2
        gradient *= chain
        gradient[-1] += 2 / np.tanh(2 * s)
        return gradient * (np.linalg.norm(gradient @ covariance_root(hessian)) > 0.05), hessian

    def probes(self, mode: Mode) -> Array:
        return np.vstack([np.eye(len(mode.centre))[-1], np.pad(self.prior.basis, [(0, 0), (0, 1)])])

    def near(self, mode: Mode) -> Density:
        quick = replace(self, runs=[run.in_single() for run in self.runs])
        if (bias := rounding_bias(quick, self, mode)) is None:
            return self
        return replace(quick, bias=self.bias + bias)

    @np.errstate(all="ignore")
    def refined(self, groups: Groups, mode: Mode) -> tuple["GroupDensity", float]:
        """Give each group as many nodes as it needs around a mode. Also return the error left.

        An error that is the same at every point does no harm, and is subtracted.
        """
        points = _trials(mode)
        points = points[self._inside(points)]
        rest, tau, runs = points[:, :-1], self.tau(points), []
        groups, each = groups.expanded_at(rest[:1], tau[:1]), _TOLERANCE / len(groups.sizes)
        left = bias = 0.0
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
                enough = enough[np.argsort(groups.sizes[enough], kind="stable")]
                runs += replace(groups.take(enough), nodes=nodes).split(ROWS)
                left, bias = left + errors[enough].sum(), bias + gaps[0, enough].sum()
            if not len(others):
                break
            groups = groups.take(others)
        return replace(self, runs=runs, bias=bias), left

    def at_mode(self, groups: Groups, start: Array) -> tuple["GroupDensity", Mode]:
        """Find the mode and the numbers of nodes, each of which depends on the other."""
        density, mode = self, newton(self, start)
        for _ in range(5):
            density, error = self.refined(groups, mode)
            before, mode = mode, newton(density, mode.centre)
            if mode.distances(before.centre[None])[0] < 0.25:
                break
        if not error < 5 * _TOLERANCE:
            warn(
                f"The groups differ so much that their log likelihood has an error of {error:.2g}, "
                "so the upper tail of tau is unreliable."
            )
        return density, mode


def _trials(mode: Mode) -> Array:
    """The mode, three sds each way in τ, and some typical points."""
    along = mode.root[-1] / np.linalg.norm(mode.root[-1])
    z = np.random.default_rng(0).standard_normal((4, len(along)))
    return np.asarray(mode.centre + np.vstack([0 * along, 3 * along, -3 * along, z]) @ mode.root.T)
