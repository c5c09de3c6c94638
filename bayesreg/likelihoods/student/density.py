"""The log density of Student t errors, and the prior of their degrees of freedom."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, special

from bayesreg._util.arrays import Array
from bayesreg.inference.mcmc.errors import ErrorDensity
from bayesreg.inference.mcmc.target import State
from bayesreg.inference.whitening import Whitened
from bayesreg.likelihoods.student.expansion import Expansion, sum_and_gradient, sum_of_logs
from bayesreg.linalg.triangular import inverse, triangle_if_well_conditioned

LEAST_DF = 2.0
_NULL = 1e-10  # a column with no more of its length left is explained by the others
_FEWEST_ROWS = 2000  # for an expansion
_ROUGH = 0.6  # the largest sd of the error in a log density that only steers


class DfPrior(NamedTuple):
    """The prior df − 2 ~ gamma(shape, rate)."""

    shape: float
    rate: float

    def log_density(self, logs: Array) -> Array:
        """That of log(df − 2)."""
        constant = self.shape * math.log(self.rate) - math.lgamma(self.shape)
        return np.asarray(self.shape * logs - self.rate * np.exp(logs) + constant)


USUAL = DfPrior(2.0, 0.1)


def theta_of(excess: float) -> float:
    """The θ at which df − 2 is this."""
    return 2 * math.asinh(2 * math.sqrt(excess))


def excess_of(theta: Array) -> Array:
    """df − 2."""
    return np.asarray(np.sinh(theta / 2) ** 2 / 4)


@dataclass(frozen=True)
class StudentDensity(ErrorDensity):
    """log p(θ) + Σ [c(df) − ½(df + 1) log(1 + eᵢ²/df)].

    Unless df is fixed, df − 2 = sinh²(θ/2)/4 with θ > 0. So θ is a log of a large df, and a square
    root near 2, where a log would give the posterior a long tail.
    """

    fixed_df: float | None
    df_prior: DfPrior = USUAL
    expansion: Expansion | None = None
    skewed = True  # towards df = 2

    @property
    def size(self) -> int:
        return int(self.fixed_df is None)

    def df(self, theta: Array) -> Array:
        """(J, 1) degrees of freedom."""
        if self.fixed_df is None:
            return LEAST_DF + excess_of(theta)
        return np.full((len(theta), 1), self.fixed_df)

    def log_prior(self, theta: Array) -> Array | float:
        if self.fixed_df is not None:
            return 0.0
        logs = self.df_prior.log_density(np.log(excess_of(own := theta[:, 0])))
        return np.where(own > 0, logs - np.log(np.tanh(abs(own) / 2)), -np.inf)

    def weighted(self, weights: Array) -> Whitened:
        """The rows under each of (J, n) sets of weights."""
        return Whitened((self.columns * np.sqrt(weights)[:, None, :]).mT)

    @cached_property
    def basis(self) -> Array:
        """(rank, n) orthonormal columns that span X."""
        X = self.columns[:-1]
        return orthonormal(X, np.sqrt(np.vecdot(X, X)))[0]

    @cached_property
    def leverage(self) -> Array:
        return np.asarray(np.einsum("ji,ji->i", self.basis, self.basis))

    def _approximations(self, trials: State) -> Iterator[Self]:
        (quick,) = super()._approximations(trials)
        if len(self.columns.T) >= _FEWEST_ROWS:
            residuals = (self.columns[-1] - quick.origin @ self.columns[:-1]) / quick.unit
            columns = np.vstack([self.columns[:-1], residuals])
            if expansion := Expansion.around(columns, quick._points(trials), cubic=True):
                yield replace(quick, expansion=expansion)
        yield quick

    def rough(self, trials: State) -> Self:
        if self.expansion or self.columns.itemsize == 8 or len(self.columns.T) < _FEWEST_ROWS:
            return self
        expansion = Expansion.around(self.columns.astype(float), self._points(trials), cubic=False)
        rough = replace(self, expansion=expansion)
        return (
            rough if expansion and np.nanstd(rough.at(trials) - self.at(trials)) < _ROUGH else self
        )

    def _points(self, state: State) -> Array:
        """The multipliers that give e/√df."""
        return self.multipliers(state.u, np.log(state.sigma2 * self.df(state.theta))[:, 0])

    def from_logs(self, total: Array, theta: Array) -> Array:
        """The log density, given Σ log(1 + e²/df)."""
        df = self.fixed_df or self.df(theta)[:, 0]
        constant = self.columns.shape[1] * np.log(special.poch(df / 2, 0.5) / np.sqrt(df / 2))
        return np.asarray(constant - (df + 1) / 2 * total + self.log_prior(theta))

    def log_density(self, a: Array, theta: Array) -> Array:
        df = self.df(theta)
        a = a / np.sqrt(df)
        if self.expansion is None:
            return self.from_logs(sum_of_logs(self.columns, a), theta) + self.rounding(a)
        total = self.expansion(a)
        if (far := np.isnan(total)).any():
            correction = 2 * self.rounding(a[far]) / (df[far, 0] + 1)
            total[far] = sum_of_logs(self.columns, a[far]) - correction
        return self.from_logs(total, theta)

    def gradient(self, a: Array, theta: Array) -> tuple[Array, Array]:
        df = self.df(theta)
        points, total, by_a = a / np.sqrt(df), np.full(len(a), np.nan), np.empty(a.shape)
        if self.expansion:
            total, by_a = self.expansion.with_gradient(points)
        if (far := np.isnan(total)).any():
            total[far], by_a[far] = sum_and_gradient(self.columns, points[far])
        total, by_a = total[:, None], by_a * -(df + 1) / 2 / np.sqrt(df)
        constant = special.digamma((df + 1) / 2) - special.digamma(df / 2) - 1 / df
        by_df = (self.columns.shape[1] * constant - total - np.vecdot(by_a, a)[:, None] / df) / 2
        excess, (shape, rate) = excess_of(theta), self.df_prior
        by_log_excess = shape + (by_df - rate) * excess
        return by_a, by_log_excess / np.tanh(theta / 2) - 1 / np.sinh(theta)

    def scoring_step(self, df: float, ratios: Array, total: float) -> tuple[float, float]:
        """Fisher's scoring step in log(df − 2): the next df, and the change of log σ² with it.

        `ratios` are e²/df, and `total` is Σ log(1 + those).
        """
        n, excess, (shape, rate) = len(ratios), df - LEAST_DF, self.df_prior
        by_log_sigma2 = ((df + 1) * np.sum(ratios / (1 + ratios)) - n) / 2
        by_df = (n * (special.digamma((df + 1) / 2) - special.digamma(df / 2)) - total) / 2
        slope = 2 / (df * (df + 1))  # of the best log σ² against df
        score = excess * (by_df + by_log_sigma2 * (1 / df + slope) - rate)
        information = 3 / 8 * n * (excess * slope) ** 2 + max(-score, shape)
        information = max(information, rate * excess)
        new = LEAST_DF + excess * math.exp(min(max((score + shape) / information, -1), 1))
        return new, 2 * math.log((1 + 1 / df) / (1 + 1 / new))


def orthonormal(columns: Array, lengths: Array) -> tuple[Array, Array]:
    """Q with orthonormal rows, and R with columns = R'Q. The rank is judged beside `lengths`."""
    R = triangle_if_well_conditioned(columns @ columns.T)
    if R is not None and (R.diagonal() > _NULL * lengths).all():
        return inverse(R).T @ columns, R
    lengths = np.where(lengths > 0, lengths, 1)
    Q, pivoted, order = linalg.qr(columns.T / lengths, mode="economic", pivoting=True)
    rank = np.count_nonzero(np.abs(pivoted.diagonal()) > _NULL)
    return np.asarray(Q.T[:rank], float), pivoted[:rank, np.argsort(order)] * lengths
