"""The likelihood of random intercepts, as a covariance that samplers and quadrature can whiten."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.inference.mcmc.density import differences
from bayesreg.inference.mcmc.errors import ErrorDensity
from bayesreg.inference.mcmc.target import State
from bayesreg.inference.whitening import ErrorCovariance, Whitened
from bayesreg.linalg.statistic import Statistic
from bayesreg.linalg.triangular import compress
from bayesreg.priors.hyper import HalfCauchyDensity


class Grouped(ErrorCovariance):
    """The covariance of random intercepts, through θ = log τ².

    Whitening keeps the deviations within groups, and 1/√(1 + τ²W) of the mean of a group that is
    worth W rows. Groups of equal W are factored together, so a balanced panel is quick for any G.
    """

    size = 1

    def __init__(
        self, statistic: Statistic, name: str, hyper: HalfCauchyDensity | None = None
    ) -> None:
        self.hyper = hyper or HalfCauchyDensity()
        groups, within = statistic.absorbed, statistic.R
        assert groups is not None
        self.name, self._within = name, within.T
        mean_weight = statistic.weight_sum / statistic.n
        by_weight = np.argsort(groups.weights)
        self._totals, first, self._counts = np.unique(
            groups.weights[by_weight] / mean_weight, return_index=True, return_counts=True
        )
        rows = (groups.means * np.sqrt(groups.weights)[:, None])[by_weight]
        blocks = [compress(block) for block in np.split(rows, first[1:])]
        self._between = np.ascontiguousarray(np.vstack(blocks).T)  # long runs multiply faster
        self._block = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
        self.height = len(within) + len(self._block)

    def density(self) -> "GroupedDensity":
        totals = np.append(np.zeros(self._within.shape[1]), self._totals[self._block])
        return GroupedDensity(np.hstack([self._within, self._between]), self, totals)

    def log_jacobian(self, theta: Array) -> Array:
        return np.asarray(np.log1p(np.exp(theta) * self._totals) @ (self._counts / -2))

    def whiten(self, theta: Array) -> Whitened:
        inflation, (width, top) = 1 + np.exp(theta) * self._totals, self._within.shape
        columns = np.empty((len(theta), width, self.height))
        columns[:, :, :top] = self._within
        roots = np.sqrt(inflation).take(self._block, axis=1)
        np.divide(self._between, roots[:, None, :], out=columns[:, :, top:])
        return Whitened(columns.mT, self.log_jacobian(theta))

    def log_prior(self, theta: Array) -> Array:
        return self.hyper.log_density(theta[:, 0])

    def named(self, theta: Array) -> dict[str, Array]:
        return {self.name: np.exp(theta[:, 0] / 2)}

    def starts(self) -> Array:
        return np.array([[-np.log(self._totals[-1])], [4 - np.log(self._totals[0])]])


@dataclass(frozen=True)
class GroupedDensity(ErrorDensity):
    """log p(θ) − ½ log|Ω| − ½ Σ e²/(1 + τ²W), where W is zero for the deviations within groups."""

    covariance: Grouped
    totals: Array  # each row's W

    @property
    def size(self) -> int:
        return 1

    def _approximations(self, trials: State) -> Iterator[Self]:
        return iter(())  # the rows are few, so single precision would gain little

    def _rest(self, theta: Array) -> Array:
        return self.covariance.log_prior(theta) + self.covariance.log_jacobian(theta)

    def log_density(self, a: Array, theta: Array) -> Array:
        values, tau2 = self._rest(theta), np.exp(theta)
        for which, rows, e in self.errors(a):
            values[which] -= np.vecdot(e, e / (1 + tau2[which] * self.totals[rows])) / 2
        return values

    def gradient(self, a: Array, theta: Array) -> tuple[Array, Array]:
        by_a, by_theta, tau2 = np.zeros(a.shape), differences(self._rest, theta), np.exp(theta)
        for which, rows, e in self.errors(a):
            weighted = e / (1 + tau2[which] * self.totals[rows])
            by_a[which] -= weighted @ self.columns[:, rows].T
            by_theta[which, 0] += tau2[which, 0] * (weighted**2 @ self.totals[rows]) / 2
        return by_a, by_theta
