"""Coefficients that rest on one row, and so lack the moments that its t error lacks."""

from dataclasses import dataclass, field

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.mixture import mask_covariance

_ROUNDING = 1e-8  # a relative size that is taken for zero
_FULL_LEVERAGE = 1 - 1e-12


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
