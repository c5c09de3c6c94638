"""Least squares from the triangular factor, with the tests of rank and of a perfect fit."""

from dataclasses import dataclass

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
    rank: int
    dependent: Mask  # the columns that take part in a linear dependence
    basis: Array  # basis basis' = (X'X)⁻¹ on the directions that are identified
    R: Array  # the factor given, less any directions that are only rounding error


def least_squares(R: Array, norms: Array) -> LeastSquares:
    """Regress the last column of the triangle R on the others, given their uncentred lengths."""
    k = len(R) - 1
    lengths = np.where(norms[:k] > 0, norms[:k], 1.0)
    if (basis := inverse_if_regular(R[:k, :k], lengths)) is not None:
        b, residual, dependent = solve(R[:k, :k], R[:k, k]), abs(R[k, k]), np.zeros(k, dtype=bool)
    else:
        scaled = R[:, :k] / lengths
        used = np.linalg.norm(scaled, axis=1) > SINGULAR / 10  # with k > n most rows are empty
        U, singular, Vt = np.linalg.svd(scaled[used], full_matrices=False)
        kept, z = singular > SINGULAR, U.T @ R[used, k]
        basis = Vt[kept].T / singular[kept] / lengths[:, None]
        b, residual = basis @ z[kept], np.linalg.norm(np.append(R[~used, k], z[~kept]))
        dependent = (Vt[kept] ** 2).sum(axis=0) < 1 - 1e-12
        R = triangle(U[:, kept].T @ R[used])
        R[k, k] = residual
    perfect = residual <= PERFECT * (norms[k] + np.abs(b) @ norms[:k])
    return LeastSquares(
        b, 0.0 if perfect else float(residual**2), basis.shape[1], dependent, basis, R
    )


def ols(statistic: Statistic) -> LeastSquares:
    return least_squares(statistic.R, column_norms(statistic))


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
