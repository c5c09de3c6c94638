"""The normal equations of two or more factors' effects, once the first factor's are projected out.

With E the dummies of those factors, C their cross table with the first, and n₁ its weights,

    S = E′WE − C′ diag(1/n₁) C.

No count of components gives the rank of S: age, period and cohort, say, share a linear trend.
"""

from functools import cached_property

import numpy as np
from scipy import linalg

from bayesreg._util.arrays import Array, Indices
from bayesreg.exceptions import DataError
from bayesreg.linalg.laplacian import (
    Laplacian,
    Matrix,
    conjugate_gradients,
    dense,
    row_shares,
)

_REDUNDANT = 1e-10  # a dummy with a smaller share of its squares left is spanned by the others
_MOST_FACTORED = 10_000  # levels, beside the first factor's, for which S is factored on demand


class AsColumns:
    """S in blocks [L U; U′ V], where L is the second factor's Laplacian and the rest is dense.

    `products` is E′WE, and `size` counts the second factor's levels. `kept` names the further
    dummies that the others do not span, if they are known.
    """

    def __init__(
        self, table: Matrix, totals: Array, products: Matrix, size: int, kept: Indices | None = None
    ) -> None:
        self._laplacian = Laplacian(table[:, :size], totals)
        border = dense(products[:, size:]) - dense(table.T @ row_shares(table, totals)[:, size:])
        self._U, self._Y = border[:size], self._laplacian.solve(border[:size])
        left = border[size:] - self._U.T @ self._Y
        if kept is None:
            lengths = np.sqrt(products.diagonal()[size:])
            scaled = left / lengths / lengths[:, None]
            _, pivots, rank, _ = linalg.lapack.dpstrf(scaled, tol=_REDUNDANT)
            # LAPACK takes its first pivot whatever the tolerance.
            kept = np.sort(pivots[: rank if scaled.max() > _REDUNDANT else 0] - 1)
        self.kept: Indices = kept
        self.rank = self._laplacian.rank + len(kept)
        self._root = np.linalg.cholesky(left[np.ix_(kept, kept)])

    @property
    def log_determinant(self) -> float:
        """log det S, without its redundant dummies."""
        return self._laplacian.log_determinant + 2 * float(np.log(self._root.diagonal()).sum())

    def solve(self, B: Array, *, factor: bool = False) -> Array:
        """The X with SX = B that is zero for the redundant dummies."""
        size = self._laplacian.size
        second, further = self._laplacian.solve(B[:size], factor=factor), np.zeros_like(B[size:])
        left = (B[size:] - self._U.T @ second)[self.kept]
        further[self.kept] = linalg.cho_solve((self._root, True), left, check_finite=False)
        return np.vstack([second - self._Y @ further, further])


class Iterated:
    """S for three or more large factors. It is solved by iteration, and `rank` is a bound."""

    def __init__(
        self, table: Matrix, totals: Array, products: Matrix, size: int, rank: int
    ) -> None:
        self._table, self._totals, self._products, self._size = table, totals, products, size
        self._shares, self.rank = row_shares(table, totals), rank

    @cached_property
    def _factored(self) -> AsColumns:
        if self._table.shape[1] > _MOST_FACTORED:
            raise DataError(
                "This needs the leverages or the determinant of the absorbed effects, which are "
                f"out of reach for three large factors: all but the largest have "
                f"{self._table.shape[1]:,} levels, and the limit is {_MOST_FACTORED:,}. "
                "Absorb fewer factors."
            )
        return AsColumns(self._table, self._totals, self._products, self._size)

    @property
    def log_determinant(self) -> float:
        """log det S, without its redundant dummies."""
        return self._factored.log_determinant

    def solve(self, B: Array, *, factor: bool = False) -> Array:
        """An X with SX = B. `factor` says that many solves follow."""
        if not factor:
            # Rounding leaves B slightly outside the range of S, and iterating on that part would
            # diverge. A ridge the size of rounding error gives the system a solution.
            weights = self._products.diagonal()
            ridge = 1e-13 * weights[:, None]

            def multiply(X: Array) -> Array:
                return np.asarray(
                    self._products @ X - self._table.T @ (self._shares @ X) + ridge * X
                )

            if (X := conjugate_gradients(multiply, weights, B)) is not None:
                return X
        return self._factored.solve(B, factor=factor)
