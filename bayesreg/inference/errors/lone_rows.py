"""A flat coefficient that one row alone identifies has that row's error, and so its t tails."""

from dataclasses import dataclass, field, replace

import numpy as np

from bayesreg.arrays import Array, Mask
from bayesreg.posterior.distribution import Distribution
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.empirical import Empirical
from bayesreg.posterior.mixture import mask_covariance

_ROUNDING = 1e-8


@dataclass(frozen=True)
class LoneRowDraws(Draws):
    """Moving β along column i of `directions` adds 1 to the fit of row i of `lone` and no other."""

    lone: Array = field(kw_only=True)  # (m, k)
    directions: Array = field(kw_only=True)  # (k, m)
    df: float = field(kw_only=True)

    def _orders(self, A: Array) -> Array:
        moved = np.abs(A @ self.directions) > _ROUNDING * np.abs(A) @ np.abs(self.directions)
        return np.where(moved.any(axis=1), self.df, np.inf)

    def centre(self) -> Array:
        centre = super().centre()
        if self.df > 1:
            return centre
        medians = np.median(self.draws.beta @ self.lone.T, axis=0)
        return np.asarray(centre + self.directions @ (medians - self.lone @ centre))

    def cov(self) -> Array:
        order = np.asarray(self.linear(np.eye(len(self.directions))).order)
        return mask_covariance(super().cov(), order)

    def linear(self, A: Array, shift: Array | float = 0.0) -> Distribution:
        marginals = super().linear(A, shift)
        assert isinstance(marginals, Empirical)
        return replace(marginals, order=np.minimum(marginals.order, self._orders(A)))


def with_lone_rows(draws: Draws, X: Array, flat: Mask, df: float) -> Draws:
    """Take the moments from order `df` on away from whatever rests on a row of leverage 1."""
    Q, R = np.linalg.qr(X[:, flat])
    lone = (Q**2).sum(axis=1) > 1 - 1e-12
    if not lone.any():
        return draws
    directions = np.zeros((len(flat), lone.sum()))
    directions[flat] = np.linalg.solve(R, Q[lone].T)
    directions[np.abs(directions) * np.linalg.norm(X, axis=0)[:, None] < _ROUNDING] = 0
    return LoneRowDraws(
        draws.draws, draws.order, draws.parameter_orders, lone=X[lone], directions=directions, df=df
    )
