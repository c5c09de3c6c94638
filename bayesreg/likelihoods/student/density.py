"""The log density of Student t errors, and the prior of their degrees of freedom."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, special

from bayesreg._util.arrays import Array, row_sums
from bayesreg._util.tolerances import SMALL_BLOCK
from bayesreg.inference.mcmc.density import blocks, differences
from bayesreg.inference.mcmc.errors import ErrorDensity
from bayesreg.inference.mcmc.target import State
from bayesreg.inference.whitening import Whitened
from bayesreg.likelihoods.student.expansion import Expansion, rows_to_keep
from bayesreg.linalg.triangular import inverse, triangle_if_well_conditioned

LEAST_DF = 2.0
_NULL = 1e-10  # a column with no more of its length left is explained by the others
_FACTORS = 8  # rows that share one log


class DfPrior(NamedTuple):
    """The prior df − 2 ~ gamma(shape, rate)."""

    shape: float
    rate: float

    def log_density(self, theta: Array) -> Array:
        """That of θ = log(df − 2)."""
        kernel = self.shape * (theta + np.log(self.rate)) - self.rate * np.exp(theta)
        return np.asarray(kernel - special.gammaln(self.shape))


USUAL = DfPrior(2.0, 0.1)


@dataclass(frozen=True)
class StudentDensity(ErrorDensity):
    """log p(θ) + Σ [c(df) − ½(df + 1) log(1 + eᵢ²/df)], with θ = log(df − 2) unless df is fixed."""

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
            return np.asarray(LEAST_DF + np.exp(theta))
        return np.full((len(theta), 1), self.fixed_df)

    def log_prior(self, theta: Array) -> Array:
        return np.asarray(self.df_prior.log_density(theta).sum(axis=1))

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
        if (kept := rows_to_keep(self.leverage)) is not None:
            residuals = (self.columns[-1] - quick.origin @ self.columns[:-1]) / quick.unit
            a = quick.multipliers(trials.u, np.log(trials.sigma2[:, 0]))
            columns, a = np.vstack([self.columns[:-1], residuals]), a / self.df(trials.theta) ** 0.5
            yield replace(quick, expansion=Expansion.around(columns, kept, a))
        yield quick

    def _sum_of_logs(self, a: Array) -> Array:
        """Σ log(1 + e²) at each point."""
        total, n = np.zeros(len(a)), self.columns.shape[1]
        if self.columns.itemsize < 8:  # logs are the main cost, so take one for several rows
            points = np.ascontiguousarray(a.T, self.columns.dtype)
            for which, rows in blocks(len(a), n, points.itemsize, SMALL_BLOCK):
                e = self.columns[:, rows].T @ points[:, which]
                terms, spare = np.add(np.square(e, out=e), 1, out=e), len(e) % _FACTORS
                products = terms[spare:].reshape(_FACTORS, -1, e.shape[1]).prod(axis=0)
                products[:1] *= terms[:spare].prod(axis=0)
                logs = np.log(products if len(products) else terms)
                total[which] += row_sums(logs.T)
            if np.isfinite(total).all():  # else outliers made a product overflow
                return total
        total[:] = 0
        for which, _, e in self.errors(a):
            total[which] += row_sums(np.log1p(np.square(e, out=e), out=e))
        return total

    def from_logs(self, total: Array, theta: Array) -> Array:
        """The log density, given Σ log(1 + e²/df)."""
        df = self.df(theta)[:, 0]
        constant = self.columns.shape[1] * np.log(special.poch(df / 2, 0.5) / np.sqrt(df / 2))
        return np.asarray(constant - (df + 1) / 2 * total + self.log_prior(theta))

    def log_density(self, a: Array, theta: Array) -> Array:
        df = self.df(theta)
        a = a / np.sqrt(df)
        if self.expansion is None:
            return self.from_logs(self._sum_of_logs(a), theta) + self.rounding(a)
        total = self.expansion(a)
        if (far := np.isnan(total)).any():
            total[far] = self._sum_of_logs(a[far]) - 2 * self.rounding(a[far]) / (df[far, 0] + 1)
        return self.from_logs(total, theta)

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

    def scoring_step(self, theta: float, ratios: Array, total: float) -> tuple[float, float]:
        """Fisher's scoring step: the next θ, and the change of log σ² that goes with it.

        `ratios` are e²/df, and `total` is Σ log(1 + those).
        """
        n, excess, (shape, rate) = len(ratios), math.exp(theta), self.df_prior
        df = LEAST_DF + excess
        by_log_sigma2 = ((df + 1) * np.sum(ratios / (1 + ratios)) - n) / 2
        by_df = (n * (special.digamma((df + 1) / 2) - special.digamma(df / 2)) - total) / 2
        slope = 2 / (df * (df + 1))  # of the best log σ² against df
        score = excess * (by_df + by_log_sigma2 * (1 / df + slope) - rate)
        information = 3 / 8 * n * (excess * slope) ** 2 + max(-score, shape)
        theta += min(max((score + shape) / information, -1), 1)
        return theta, 2 * math.log((1 + 1 / df) / (1 + 1 / (LEAST_DF + math.exp(theta))))


def orthonormal(columns: Array, lengths: Array) -> tuple[Array, Array]:
    """Q with orthonormal rows, and R with columns = R'Q. The rank is judged beside `lengths`."""
    R = triangle_if_well_conditioned(columns @ columns.T)
    if R is not None and (R.diagonal() > _NULL * lengths).all():
        return inverse(R).T @ columns, R
    lengths = np.where(lengths > 0, lengths, 1)
    Q, pivoted, order = linalg.qr(columns.T / lengths, mode="economic", pivoting=True)
    rank = np.count_nonzero(np.abs(pivoted.diagonal()) > _NULL)
    return np.asarray(Q.T[:rank], float), pivoted[:rank, np.argsort(order)] * lengths
