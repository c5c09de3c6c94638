"""The log density of Student t errors, and the prior of their degrees of freedom."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, row_sums
from bayesreg._util.tolerances import SMALL_BLOCK
from bayesreg.inference.mcmc.density import blocks, differences
from bayesreg.inference.mcmc.errors import ErrorDensity

LEAST_DF = 2.0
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
