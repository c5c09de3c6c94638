"""The normal equations of a second factor's effects, once the first factor's are projected out.

Call the factors workers and firms. With C the table of cell weights, and n₁ and n₂ its margins,

    L = diag(n₂) − C′ diag(1/n₁) C

is the Laplacian of the graph in which workers who move link firms. Each connected component has
one free constant, which is fixed by setting one firm's effect to zero (Abowd, Creecy and Kramarz
2002; Jochmans and Weidner 2019).
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import scipy
from scipy import linalg
from scipy.linalg.blas import dnrm2

from bayesreg._util.arrays import Array, Indices

Matrix: TypeAlias = Any  # a NumPy array, or a SciPy sparse one
_Factor: TypeAlias = tuple[Callable[[Array], Array], Array]  # a solver, and its pivots

DENSE_LEVELS = 1000  # up to which a dense Cholesky factor is the quickest way
_FACTOR_STEPS = 2e9  # a sparse factor is taken at once if it surely costs fewer multiplications
_MOST_ITERATIONS = 3000
_TOLERANCE = 1e-12  # of the effects; the error of the cross products is its square


def cross_table(
    rows: Indices, columns: Indices, weights: Array | None, shape: tuple[int, int]
) -> Matrix:
    """The total weight of each pair of levels. It is dense only if that takes no more memory."""
    size, weights = shape[0] * shape[1], np.ones(len(rows)) if weights is None else weights
    if size <= 4 * len(rows):
        return np.bincount(rows * shape[1] + columns, weights, size).reshape(shape)
    return scipy.sparse.csr_array(
        (weights, (rows.astype(np.int32), columns.astype(np.int32))), shape
    )


def dense(matrix: Matrix) -> Array:
    """A matrix as a NumPy array."""
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())


def row_shares(table: Matrix, totals: Array) -> Matrix:
    """A cross table with each row divided by its total."""
    if isinstance(table, np.ndarray):
        return table / totals[:, None]
    shares = table.data / np.repeat(totals, np.diff(table.indptr))
    return scipy.sparse.csr_array((shares, table.indices, table.indptr), table.shape)


def components(table: Matrix) -> Indices:
    """The connected component of each column of a cross table, whose rows link their columns."""
    table = scipy.sparse.csr_array(table)
    firsts = table.indices[table.indptr[:-1]].repeat(np.diff(table.indptr))
    component = np.arange(table.shape[1])
    # A sample of the links usually joins nearly all, and leaves few others to look at.
    for step in (max(1, table.nnz // (10 * table.shape[1])), 1):
        left, right = component.take(firsts[::step]), component.take(table.indices[::step])
        new = np.flatnonzero(left != right)
        graph = scipy.sparse.csr_array(
            (np.ones(len(new)), (left[new], right[new])), component.shape * 2
        )
        component = scipy.sparse.csgraph.connected_components(graph, directed=False)[1][
            component
        ].astype(int)
    return np.unique(component, return_inverse=True)[1]


def conjugate_gradients(
    multiply: Callable[[Array], Array], diagonal: Array, B: Array
) -> Array | None:
    """Solve SX = B with Jacobi's preconditioner, or return None if that takes too long.

    The columns are brought to one length and solved as one long vector.
    """
    scales = np.divide(1, np.sqrt(diagonal), out=np.zeros_like(diagonal), where=diagonal > 0)
    scales = scales[:, None].repeat(B.shape[1], axis=1)
    lengths = np.array([dnrm2(column) or 1.0 for column in (B * scales).T])

    def scaled(x: Array) -> Array:
        product = multiply(x.reshape(B.shape) * scales)
        product *= scales
        return product.ravel()

    S = scipy.sparse.linalg.LinearOperator((B.size, B.size), scaled, dtype=float)
    x, failed = scipy.sparse.linalg.cg(
        S, (B * scales / lengths).ravel(), rtol=_TOLERANCE, maxiter=_MOST_ITERATIONS
    )
    return None if failed else np.asarray(x.reshape(B.shape) * scales * lengths)


def _dense_factor(L: Matrix) -> _Factor:
    root = linalg.cho_factor(L.toarray(order="F"), overwrite_a=True, check_finite=False)
    return lambda B: linalg.cho_solve(root, B, check_finite=False), root[0].diagonal() ** 2


def _sparse_factor(L: Matrix) -> _Factor:
    lu = scipy.sparse.linalg.splu(L.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    return lu.solve, np.abs(lu.U.diagonal())


class Laplacian:
    """L, with its rank, its determinant and a way to solve LX = B that suits the graph."""

    def __init__(self, table: Matrix, totals: Array) -> None:
        self.size: int = table.shape[1]
        self._explicit = True  # whether L is cheap to form
        if not isinstance(table, np.ndarray):
            firms = np.diff(table.indptr).astype(float)
            if not (moves := firms > 1).all():
                table, totals, firms = table[moves], totals[moves], firms[moves]
            self._explicit = self.size <= DENSE_LEVELS or firms @ firms <= 4 * table.nnz
        self._table, self._totals = table, totals
        self._component = components(table)
        # The firm with the most links anchors its component, which keeps the rest well conditioned.
        heaviest = np.argsort(-self._diagonal, kind="stable")
        self._anchors = heaviest[np.unique(self._component[heaviest], return_index=True)[1]]
        self._free = np.delete(np.arange(self.size), self._anchors)
        self.rank = len(self._free)
        self._direct = self.rank <= DENSE_LEVELS or (self._explicit and self._narrow())

    @cached_property
    def _matrix(self) -> Matrix:
        """L. Its diagonal comes from the sums of its rows, which are zero, so nothing cancels."""
        links = scipy.sparse.csr_array(self._table.T @ self._shares)
        links = links - scipy.sparse.diags_array(links.diagonal())
        return scipy.sparse.csr_array(scipy.sparse.diags_array(links.sum(axis=1)) - links)

    @cached_property
    def _shares(self) -> Matrix:
        """diag(1/n₁) C."""
        return row_shares(self._table, self._totals)

    @cached_property
    def _diagonal(self) -> Array:
        if self._explicit:
            return np.asarray(self._matrix.diagonal())
        table = self._table
        return np.asarray(
            np.bincount(table.indices, table.data * (1 - self._shares.data), self.size), float
        )

    @cached_property
    def _mover_weights(self) -> Array:
        return np.asarray(self._table.sum(axis=0))[:, None]

    def _multiply(self, X: Array) -> Array:
        if self._explicit:
            return np.asarray(self._matrix @ X)
        return np.asarray(self._mover_weights * X - self._table.T @ (self._shares @ X))

    def _narrow(self) -> bool:
        """Whether moves are local, as on a ring: then a factor is sparse, and iterating is slow."""
        L = self._matrix
        place = np.argsort(scipy.sparse.csgraph.reverse_cuthill_mckee(L, symmetric_mode=True))
        linked = np.flatnonzero(np.diff(L.indptr))
        widths = place[linked] - np.minimum.reduceat(place[L.indices], L.indptr[linked])
        return bool(np.square(widths, dtype=float).sum() <= _FACTOR_STEPS)

    @cached_property
    def _factor(self) -> _Factor:
        """The factor of L without its anchors."""
        L = self._matrix[self._free][:, self._free]
        fills_in = self.rank**2 <= 1000 * L.nnz and not self._narrow()
        factor = _dense_factor if self.rank <= DENSE_LEVELS or fills_in else _sparse_factor
        try:
            return factor(L)
        except (linalg.LinAlgError, RuntimeError):  # some link is lighter than rounding error
            return factor(L + scipy.sparse.diags_array(_TOLERANCE * L.diagonal()))

    @property
    def log_determinant(self) -> float:
        """log det L without its anchors. By the matrix-tree theorem, any anchors give the same."""
        return float(np.log(self._factor[1]).sum()) if self.rank else 0.0

    def solve(self, B: Array, *, factor: bool = False) -> Array:
        """The X with LX = B that is zero at the anchors. `factor` says that many solves follow."""
        if not self.rank:
            return np.zeros_like(B)
        X = None if self._direct or factor or "_factor" in vars(self) else self._iterate(B)
        if X is None:
            X = np.zeros_like(B)
            X[self._free] = self._factor[0](B[self._free])
        return X

    def _iterate(self, B: Array) -> Array | None:
        component = self._component
        B = B.copy()  # each anchor takes up its component's total, as if its equation were dropped
        B[self._anchors] -= np.column_stack([np.bincount(component, column) for column in B.T])
        X = conjugate_gradients(self._multiply, self._diagonal, B)
        return None if X is None else X - X[self._anchors][component]
