"""Least squares from a triangular factor, with the tests of rank and of a perfect fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.tolerances import PERFECT, SINGULAR
from bayesreg.linalg.triangular import inverse_if_regular, solve, triangle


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

    def estimable(self, A: Array, tolerance: float = SINGULAR) -> Mask:
        """Which rows a give an a'β that the data identify: those in the row space of X."""
        if self.row_space is None:
            return np.ones(len(A), dtype=bool)
        scaled = A / self.lengths
        outside = np.linalg.norm(scaled - scaled @ self.row_space.T @ self.row_space, axis=1)
        # Rounding in X tilts its row space, and a row of data has rounding of its own.
        tilt = np.linalg.norm(A @ self.basis, axis=1)
        own = np.abs(scaled) @ (self.coarseness * self._null_shares)
        return np.asarray(outside <= tolerance * (tilt + 4 * own))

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
        b, residual = solve(R[:, :k], R[:k, k]), float(abs(R[k, k]))
    else:
        scaled = R[:, :k] / lengths
        used = np.linalg.norm(scaled, axis=1) > SINGULAR / 10  # with k > n most rows are empty
        U, singular, Vt = np.linalg.svd(scaled[used], full_matrices=False)
        kept, z = singular > SINGULAR, U.T @ R[used, k]
        basis = Vt[kept].T / singular[kept] / lengths[:, None]
        b, residual = basis @ z[kept], float(np.linalg.norm(np.append(R[~used, k], z[~kept])))
        row_space = Vt[kept] if kept.sum() < k else None
        R = triangle(U[:, kept].T @ R[used])
        R[k, k] = residual
    sse = 0.0 if is_perfect(residual, b, norms) else float(residual**2)
    return LeastSquares(b, sse, basis, R, lengths, coarseness, row_space)


def is_perfect(residual: float, b: Array, norms: Array) -> bool:
    """Whether the length of y − Xb is only rounding error, given the lengths of [X y]."""
    return bool(residual <= PERFECT * (norms[-1] + np.abs(b) @ norms[:-1]))
