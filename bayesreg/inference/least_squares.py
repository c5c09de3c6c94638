"""Least squares from the triangular factor, with the tests of rank and of a perfect fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from bayesreg.arrays import Array, Mask
from bayesreg.sufficient import SINGULAR as SINGULAR
from bayesreg.sufficient import Statistic, inverse_if_regular, triangle
from bayesreg.sufficient import column_norms as column_norms
from bayesreg.sufficient import inverse as inverse

#: A residual this small beside the numbers that were subtracted to get it is rounding error.
PERFECT = 3e-14


def free_rows(statistic: Statistic) -> int:
    """The rows left once any absorbed effects are integrated out."""
    return statistic.n - (0 if statistic.groups is None else len(statistic.groups.weights))


def log_jacobian(statistic: Statistic) -> float:
    """What weights and absorbed effects add to log p(y)."""
    absorbed = 0.0 if statistic.groups is None else np.log(statistic.groups.weights).sum()
    return float(statistic.log_weight_sum - absorbed) / 2


def solve(R: Array, right: Array, *, transposed: bool = False) -> Array:
    """R⁻¹ right, or R⁻ᵀ right, for a nonsingular upper triangle."""
    return np.asarray(lapack.dtrtrs(R, right, trans=int(transposed))[0]) if right.size else right


def log_determinant(R: Array) -> float:
    return float(np.log(np.abs(np.diag(R))).sum())


@dataclass(frozen=True)
class LeastSquares:
    """A least-squares solution; the shortest in scaled columns where there are many."""

    b: Array
    sse: float  # exactly 0 for a perfect fit
    basis: Array  # (k, rank); basis basis' = (X'X)⁻¹ on the directions that are identified
    R: Array  # the factor given, less any directions that are only rounding error
    lengths: Array  # what the columns were divided by to judge their rank
    coarseness: Array | float
    row_space: Array | None  # (rank, k) orthonormal, of the scaled columns; None at full rank

    @property
    def rank(self) -> int:
        return len(self.basis.T)

    def estimable(self, A: Array) -> Mask:
        """Which rows a give an a'β that the data identify: those in the row space of X."""
        if self.row_space is None:
            return np.ones(len(A), dtype=bool)
        scaled = A / self.lengths
        outside = np.linalg.norm(scaled - scaled @ self.row_space.T @ self.row_space, axis=1)
        # Rounding in X tilts its row space, and a row of data has rounding of its own.
        tilt = np.linalg.norm(A @ self.basis, axis=1)
        own = np.abs(scaled) @ (self.coarseness * self._null_shares)
        return np.asarray(outside <= SINGULAR * (tilt + 4 * own))

    @cached_property
    def _null_shares(self) -> Array:
        """How far each column's own axis lies outside the row space."""
        inside = 1.0 if self.row_space is None else (self.row_space**2).sum(axis=0)
        return np.asarray(np.sqrt(np.maximum(1 - inside, 0)) + np.zeros(len(self.b)))

    @cached_property
    def dependent(self) -> Mask:
        """The columns that take part in a linear dependence."""
        dependent = self._null_shares > 0.01
        if self.row_space is not None:
            unsure = np.flatnonzero(~dependent)
            dependent[unsure] = ~self.estimable(np.equal.outer(unsure, range(len(self.b))) * 1.0)
        return dependent


def least_squares(R: Array, norms: Array, coarseness: Array | float = 1.0) -> LeastSquares:
    """Regress the last column of the triangle R on the others.

    Rank is judged against the columns' uncentred lengths, times their `Statistic.coarseness`.
    """
    k, row_space = len(R) - 1, None
    lengths = np.where(norms[:k] > 0, norms[:k] * coarseness, 1.0)
    if (basis := inverse_if_regular(R[:k, :k], lengths)) is not None:
        b, residual = solve(R[:k, :k], R[:k, k]), abs(R[k, k])
    else:
        scaled = R[:, :k] / lengths
        used = np.linalg.norm(scaled, axis=1) > SINGULAR / 10  # with k > n most rows are empty
        U, singular, Vt = np.linalg.svd(scaled[used], full_matrices=False)
        kept, z = singular > SINGULAR, U.T @ R[used, k]
        basis = Vt[kept].T / singular[kept] / lengths[:, None]
        b, residual = basis @ z[kept], np.linalg.norm(np.append(R[~used, k], z[~kept]))
        row_space = Vt[kept] if kept.sum() < k else None
        R = triangle(U[:, kept].T @ R[used])
        R[k, k] = residual
    perfect = residual <= PERFECT * (norms[k] + np.abs(b) @ norms[:k])
    sse = 0.0 if perfect else float(residual**2)
    return LeastSquares(b, sse, basis, R, lengths, coarseness, row_space)


def ols(statistic: Statistic, columns: Mask | None = None) -> LeastSquares:
    """Least squares of y on all the columns of X, or on some."""
    if columns is None or columns.all():
        if "ols" not in vars(statistic):
            vars(statistic)["ols"] = _ols(statistic, None)
        return vars(statistic)["ols"]  # type: ignore[no-any-return]
    return _ols(statistic, columns)


def _ols(statistic: Statistic, columns: Mask | None) -> LeastSquares:
    R, norms = statistic.R, column_norms(statistic)
    coarseness = np.ones(len(R) - 1) if statistic.coarseness is None else statistic.coarseness
    if columns is None or columns.all():
        return least_squares(R, norms, coarseness)
    with_y = np.append(columns, True)
    return least_squares(triangle(R[:, with_y]), norms[with_y], coarseness[columns])


def rank_norms(statistic: Statistic) -> Array:
    """The length of each column of [X y] against which it is judged to be rounding error."""
    norms = column_norms(statistic)
    return norms if statistic.coarseness is None else norms * np.append(statistic.coarseness, 1)


def total_squares(statistic: Statistic, constant: Array | None) -> float:
    """The sum of squares of y: about its mean if X times `constant` is one, else about zero."""
    y, groups = statistic.R[:, -1], statistic.groups
    if groups is not None:
        between = groups.means[:, -1] - np.average(groups.means[:, -1], weights=groups.weights)
        return float(y @ y + groups.weights @ between**2)
    if constant is None:
        return float(y @ y)
    residual = triangle(np.column_stack([statistic.R[:, :-1] @ constant, y]))[1, 1]
    return float(residual**2) if abs(residual) > PERFECT * np.linalg.norm(y) else 0.0
