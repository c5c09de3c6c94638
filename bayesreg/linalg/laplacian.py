"""The normal equations of a second factor's effects, once the first factor's are projected out.

Call the factors workers and firms. With C the table of cell weights, and n₁ and n₂ its margins,

    L = diag(n₂) − C′ diag(1/n₁) C

is the Laplacian of the graph in which workers who move link firms. Each connected component has
one free constant, which is fixed by setting one firm's effect to zero (Abowd, Creecy and Kramarz
2002; Jochmans and Weidner 2019).
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy
from scipy import linalg
from scipy.linalg.blas import daxpy, ddot, dnrm2

from bayesreg._util.arrays import Array, Indices

Matrix: TypeAlias = Any  # a NumPy array, or a SciPy sparse one
_Factor: TypeAlias = tuple[Callable[[Array], Array], Array]  # a solver, and its pivots

DENSE_LEVELS = 1000  # up to which a dense Cholesky factor is the quickest way
_FACTOR_STEPS = 2e9  # a sparse factor is taken at once if it surely costs fewer multiplications
_FEW_LINKS = 5  # eliminating a firm with no more than these adds few links between the others
_ELIMINATIONS = 2
_MOST_ITERATIONS = 3000
_TOLERANCE = 1e-12  # of the effects; the error of the cross products is its square


def cross_table(
    rows: Indices, columns: Indices, weights: Array | None, shape: tuple[int, int]
) -> Matrix:
    """The total weight of each pair of levels. It is dense only if that takes no more memory."""
    size = shape[0] * shape[1]
    if size <= 4 * len(rows):
        totals = np.bincount(rows * shape[1] + columns, weights, size)
        return totals.astype(float, copy=False).reshape(shape)
    if weights is None:
        return _sparse_counts(rows, columns, shape)
    return scipy.sparse.csr_array(
        (weights, (rows.astype(np.int32), columns.astype(np.int32))), shape
    )


def _sparse_counts(rows: Indices, columns: Indices, shape: tuple[int, int]) -> Matrix:
    """How often each pair occurs. One sort of all the pairs is quicker than one for each row."""
    bits = shape[1].bit_length()
    pairs: Any = rows.astype(np.uint32 if shape[0] << bits < 2**32 else np.uint64)
    pairs <<= bits
    pairs |= columns.astype(pairs.dtype)
    pairs.sort()
    bounds = np.flatnonzero(np.r_[True, pairs[1:] != pairs[:-1], True])
    pairs = pairs.take(bounds[:-1])
    index = np.int32 if len(pairs) < 2**31 else np.intp
    starts = pairs.searchsorted(np.arange(shape[0] + 1, dtype=pairs.dtype) << bits).astype(index)
    pairs &= (1 << bits) - 1
    counts = np.subtract(bounds[1:], bounds[:-1], out=np.empty(len(pairs)))
    return scipy.sparse.csr_array((counts, pairs.astype(index), starts), shape)


def dense(matrix: Matrix) -> Array:
    """A matrix as a NumPy array."""
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())


def row_shares(table: Matrix, totals: Array) -> Matrix:
    """A cross table with each row divided by its total."""
    if isinstance(table, np.ndarray):
        return table / totals[:, None]
    shares = np.repeat(totals, np.diff(table.indptr))
    np.divide(table.data, shares, out=shares)
    return scipy.sparse.csr_array((shares, table.indices, table.indptr), table.shape)


def components(table: Matrix) -> Indices:
    """The connected component of each column of a cross table, whose rows link their columns."""
    table = scipy.sparse.csr_array(table)
    component = np.arange(table.shape[1])
    # A sample of the links usually joins nearly all, and leaves few others to look at.
    step = table.nnz // (12 * table.shape[1])
    for links in (table[::step], table) if step > 1 else (table,):
        right = component.astype(links.indices.dtype)[links.indices]
        left = right[links.indptr[:-1]].repeat(np.diff(links.indptr))
        new = np.flatnonzero(left != right)
        graph = scipy.sparse.csr_array(
            (np.ones(len(new)), (left[new], right[new])), component.shape * 2
        )
        component = scipy.sparse.csgraph.connected_components(graph, directed=False)[1][
            component
        ].astype(int)
        if not component.any():
            break
    return np.unique(component, return_inverse=True)[1]


def conjugate_gradients(
    multiply: Callable[[Array], Array], diagonal: Array, B: Array
) -> Array | None:
    """Solve SX = B with Jacobi's preconditioner, or return None if that takes too long.

    The columns are brought to one length and solved as one long vector. It is updated in place,
    because with a very sparse S, SciPy's temporary vectors cost as much as the products.
    """
    if not B.any():
        return np.zeros(B.shape)
    inverse = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)
    lengths = np.array([dnrm2(column) or 1.0 for column in B.T * np.sqrt(inverse)])
    inverse, residual = inverse.repeat(B.shape[1]), (B / lengths).ravel()
    x, z, direction = np.zeros(B.size), np.empty(B.size), residual * inverse
    squares = ddot(residual, direction)
    enough = _TOLERANCE**2 * squares
    for _ in range(_MOST_ITERATIONS):
        if squares <= enough:
            return np.asarray(x.reshape(B.shape) * lengths)
        product = multiply(direction.reshape(B.shape)).ravel()
        if not (curvature := ddot(direction, product)):
            break
        x = daxpy(direction, x, a=squares / curvature)
        residual = daxpy(product, residual, a=-squares / curvature)
        before, squares = squares, ddot(residual, np.multiply(residual, inverse, out=z))
        direction, z = daxpy(direction, z, a=squares / before), direction
    return None


def _dense_factor(L: Matrix) -> _Factor:
    root = linalg.cho_factor(L.toarray(order="F"), overwrite_a=True, check_finite=False)
    return lambda B: linalg.cho_solve(root, B, check_finite=False), root[0].diagonal() ** 2


def _sparse_factor(L: Matrix) -> _Factor:
    lu = scipy.sparse.linalg.splu(L.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    return lu.solve, np.abs(lu.U.diagonal())


def _from_links(links: Matrix) -> Matrix:
    """A Laplacian. Its diagonal comes from its rows' sums, which are zero, so nothing cancels."""
    links = scipy.sparse.csr_array(links)
    links = links - scipy.sparse.diags_array(links.diagonal())
    return scipy.sparse.csr_array(scipy.sparse.diags_array(links.sum(axis=1)) - links)


class _Elimination(NamedTuple):
    """Gaussian elimination of firms that have few links, and none with each other.

    Each one's effect is B/degree plus a weighted mean of its neighbours'. What is left is again a
    Laplacian, which is smaller and takes fewer iterations (Livne and Brandt 2012).
    """

    firms: Indices
    degrees: Array
    shares: Matrix  # (firms, kept)
    kept: Indices


def _eliminate(L: Matrix, anchors: Indices) -> tuple[_Elimination, Matrix]:
    """Eliminate the firms that have fewer links than their neighbours. Return what is left of L."""
    entries, degrees = np.diff(L.indptr), L.diagonal()
    order = entries + np.arange(len(entries)) / len(entries)  # without ties
    order[anchors] = np.inf
    chosen, linked = (entries <= _FEW_LINKS + 1) & (degrees > 0), np.flatnonzero(entries)
    chosen[linked] &= order[linked] == np.minimum.reduceat(order[L.indices], L.indptr[linked])
    chosen[anchors] = False
    firms, kept = np.flatnonzero(chosen), np.flatnonzero(~chosen)
    links = -L[firms][:, kept]
    shares = row_shares(links, degrees[firms])
    rest = _from_links(links.T.tocsr() @ shares - L[kept][:, kept])
    return _Elimination(firms, degrees[firms], shares, kept), rest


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
        """L."""
        return _from_links(self._table.T @ self._shares)

    @cached_property
    def _shares(self) -> Matrix:
        """diag(1/n₁) C."""
        return row_shares(self._table, self._totals)

    @cached_property
    def _diagonal(self) -> Array:
        if self._explicit:
            return np.asarray(self._matrix.diagonal())
        links = self._table.copy()
        links.data *= 1 - self._shares.data
        return np.asarray(links.sum(axis=0))

    @cached_property
    def _mover_weights(self) -> Array:
        return np.asarray(self._table.sum(axis=0))[:, None]

    def _multiply(self, X: Array) -> Array:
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

    @cached_property
    def _reduced(self) -> tuple[list[_Elimination], Matrix, Indices, Indices]:
        """Some eliminations, and the L, components and anchors of the firms that they leave."""
        steps, L, component, anchors = [], self._matrix, self._component, self._anchors
        for _ in range(_ELIMINATIONS):
            if not 0 < L.nnz <= 2 * _FEW_LINKS * L.shape[0]:
                break
            step, L = _eliminate(L, anchors)
            component, anchors = component[step.kept], step.kept.searchsorted(anchors)
            steps.append(step)
        return steps, L, component, anchors

    def _iterate(self, B: Array) -> Array | None:
        if not self._explicit:
            return _anchored(self._multiply, self._diagonal, B, self._component, self._anchors)
        (steps, L, component, anchors), own = self._reduced, []
        for step in steps:
            own.append(B[step.firms])
            B = B[step.kept] + step.shares.T @ own[-1]
        if (X := _anchored(L.dot, L.diagonal(), B, component, anchors)) is None:
            return None
        for step in reversed(steps):
            known, X = X, np.empty((len(X) + len(step.firms), B.shape[1]))
            X[step.kept] = known
            X[step.firms] = own.pop() / step.degrees[:, None] + step.shares @ known
        return X


def _anchored(
    multiply: Callable[[Array], Array],
    diagonal: Array,
    B: Array,
    component: Indices,
    anchors: Indices,
) -> Array | None:
    """Iterate to the X with LX = B that is zero at the anchors."""
    B = B.copy()  # each anchor takes up its component's total, as if its equation were dropped
    B[anchors] -= np.column_stack([np.bincount(component, column) for column in B.T])
    X = conjugate_gradients(multiply, diagonal, B)
    return None if X is None else X - X[anchors][component]
