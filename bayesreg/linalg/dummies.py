"""The dummies D of one or more factors, and least squares on them, without ever forming D.

A cell is a combination of one level of each factor. D′WD depends on the rows only through the
cells' weights. Its block for the factor with the most levels is diagonal, so that factor is
projected out by taking means, which leaves a system S in the other factors' levels.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.tolerances import LARGE_BLOCK
from bayesreg.linalg.further_factors import AsColumns, Iterated
from bayesreg.linalg.laplacian import (
    DENSE_LEVELS,
    Laplacian,
    Matrix,
    components,
    cross_table,
    dense,
    row_shares,
)

_FEW_LEVELS = 64  # each of which may cost a solve
_FEW_ROWS = 1000  # for more, factoring S is quicker than iterating for each
_FEW_STEPS = 5e7  # levels times cells, for which a solve for each level is still quick


class Dummies:
    """The dummies of F factors with `sizes` levels, G in all, each of which has some rows.

    `cells` is (F, m): each cell's level of each factor. A cell may be listed more than once. It
    has a total weight and a count of rows, which are 1 unless they are given.

    Examples
    --------
    Two workers who share a firm, and a third who shares none:

    >>> D = Dummies(np.array([[0, 0, 1, 1, 2], [0, 1, 1, 1, 2]]), [3, 3])
    >>> D.rank, len(D.singleton_weights)
    (4, 3)
    """

    def __init__(
        self,
        cells: Indices,
        sizes: Sequence[int],
        weights: Array | None = None,
        counts: Indices | None = None,
    ) -> None:
        self.cells, self.sizes = cells, tuple(sizes)
        self._weights, self._counts = weights, counts
        self.starts: Indices = np.cumsum([0, *sizes])[:-1]
        #: Where each factor's levels are among all G.
        self.spans = [slice(*ends) for ends in pairwise([*self.starts.tolist(), sum(sizes)])]

    @classmethod
    def pooled(cls, cells: Indices, sizes: Sequence[int], weights: Array, counts: Indices) -> Self:
        """The dummies, with each cell listed once."""
        numbers = cells[0]
        for codes, size in zip(cells[1:], sizes[1:], strict=True):
            numbers = pd.factorize(numbers * size + codes)[0]
        distinct = np.empty((len(cells), numbers.max() + 1), dtype=np.intp)
        distinct[:, numbers] = cells
        rows = np.bincount(numbers, counts).astype(np.intp)
        return cls(distinct, sizes, np.asarray(np.bincount(numbers, weights), float), rows)

    def __reduce__(self) -> tuple[object, ...]:
        return Dummies, (self.cells, self.sizes, self._weights, self._counts)

    @property
    def weights(self) -> Array:
        """The total weight of each cell."""
        return np.broadcast_to(1.0, self.cells.shape[1]) if self._weights is None else self._weights

    @property
    def counts(self) -> Indices:
        """The number of rows in each cell."""
        return np.broadcast_to(1, self.cells.shape[1]) if self._counts is None else self._counts

    def equals(self, other: Self) -> bool:
        """Whether both list the same cells with the same weights."""
        return np.array_equal(self.cells, other.cells) and np.array_equal(
            self.weights, other.weights
        )

    def _by_level(self, values: Array | Indices | None) -> Array:
        sums = [
            np.bincount(c, values, size) for c, size in zip(self.cells, self.sizes, strict=True)
        ]
        return np.concatenate(sums, dtype=float)

    @cached_property
    def level_weights(self) -> Array:
        """(G,) the total weight of each level."""
        return self._by_level(self._weights)

    def rows(self, codes: Indices) -> Matrix:
        """The sparse (n, G) rows of D for (n, F) levels."""
        columns, starts = (
            (codes.clip(0) + self.starts).ravel(),
            np.arange(len(codes) + 1) * len(self.sizes),
        )
        return scipy.sparse.csr_array(
            (np.ones(codes.size), columns, starts), (len(codes), sum(self.sizes))
        )

    def cross_table(self, f: int, g: int) -> Matrix:
        """The total weight of each pair of a level of factor f and one of factor g."""
        return cross_table(
            self.cells[f], self.cells[g], self._weights, (self.sizes[f], self.sizes[g])
        )

    def components(self, f: int, g: int) -> Indices:
        """The connected component of each level of factor g, where those of f link them."""
        return components(self.cross_table(f, g))

    # ---- The normal equations

    @cached_property
    def _order(self) -> list[int]:
        """The factors, largest first, less those that a larger one spans, as counties do states."""
        kept: list[int] = []
        for g in np.argsort(np.negative(self.sizes), kind="stable").tolist():
            if len(self.sizes) < 3 or not any(
                is_nested(self.cells[f], self.cells[g]) for f in kept
            ):
                kept.append(g)
        return kept

    @cached_property
    def _first(self) -> slice:
        return self.spans[self._order[0]]

    @cached_property
    def _others(self) -> Indices:
        """The levels in S."""
        levels = np.arange(sum(self.sizes))
        return np.concatenate([levels[:0], *(levels[self.spans[f]] for f in self._order[1:])])

    @cached_property
    def _totals(self) -> Array:
        return self.level_weights[self._first]

    @cached_property
    def _table(self) -> Matrix:
        """C, the cross table of the first factor with the levels in S."""
        tables = [self.cross_table(self._order[0], f) for f in self._order[1:]]
        if len(tables) == 1:
            return tables[0]
        return scipy.sparse.hstack(
            [scipy.sparse.csr_array(table) for table in tables], format="csr"
        )

    @cached_property
    def _system(self) -> Laplacian | AsColumns | Iterated | None:
        first, *others = self._order
        if len(others) < 2:
            return Laplacian(self._table, self._totals) if others else None
        E, size = self.rows(self.cells.T)[:, self._others], self.sizes[others[0]]
        parts = (
            self._table,
            self._totals,
            scipy.sparse.csr_array(E.T @ (E * self.weights[:, None])),
            size,
        )
        further = len(self._others) - size
        quick = size <= DENSE_LEVELS or further * self.cells.shape[1] <= _FEW_STEPS
        if further > _FEW_LEVELS and not (quick and further <= 2 * DENSE_LEVELS):
            lost = (
                max(self.components(f, g).max() + 1 for f in [first, *others[:j]])
                for j, g in enumerate(others)
            )
            return Iterated(*parts, len(self._others) - int(sum(lost)))
        if self._weights is None or np.array_equal(self._weights, self.counts):
            return AsColumns(*parts)
        # Weights do not change which dummies are redundant, but uneven ones could hide it.
        unweighted = Dummies(self.cells, self.sizes, self.counts.astype(float), self.counts)._system
        assert isinstance(unweighted, AsColumns)
        return AsColumns(*parts, unweighted.kept)

    @property
    def rank(self) -> int:
        """The rank of D. For two factors it is G less the number of connected components."""
        return len(self._totals) + (0 if self._system is None else self._system.rank)

    @property
    def rank_is_bound(self) -> bool:
        """Whether `rank` may be too large, as it may for three or more large factors."""
        return isinstance(self._system, Iterated)

    @cached_property
    def log_determinant(self) -> float:
        """log det D′WD, without redundant dummies."""
        rest = 0.0 if self._system is None else self._system.log_determinant
        return float(np.log(self._totals).sum()) + rest

    def solve(self, sums: Array) -> Array:
        """Effects α with D′WD α = `sums`, where both are (G, c) and the sums are some D′WA."""
        effects = np.zeros(sums.shape)
        means = np.divide(sums[self._first], self._totals[:, None], out=effects[self._first])
        if self._system is not None:
            others = self._system.solve(sums[self._others] - self._table.T @ means)
            explained = self._table @ others
            means -= np.divide(explained, self._totals[:, None], out=explained)
            effects[self._others] = others
        return effects

    def identifies(self, contrasts: Matrix) -> Mask:
        """Which rows a of a sparse matrix give an a′α that is the same for every solution α."""
        return np.asarray(np.abs(contrasts @ self._null_vectors).max(axis=1) < 1e-6)

    @cached_property
    def _null_vectors(self) -> Array:
        """Two vectors in general position among those with Dα = 0."""
        start, D = (
            np.random.default_rng(0).standard_normal((sum(self.sizes), 2)),
            self.rows(self.cells.T),
        )
        for _ in range(2):  # the second round takes out the first one's rounding
            start -= self.solve(D.T @ (D @ start * self.weights[:, None]))
        return start

    # ---- Variances

    def variances(self, contrasts: Matrix) -> Array:
        """a′(D′WD)⁻a for each row a of a sparse matrix, which the dummies must identify."""
        first, others = contrasts[:, self._first], contrasts[:, self._others]
        variances = np.asarray(first**2 @ (1 / self._totals))
        if self._system is not None:
            many = len(variances) > _FEW_ROWS and not self.rank_is_bound
            for part in _slices(len(variances), len(self._others)):
                Z = (dense(others[part]) - dense(first[part] @ self._shares)).T
                variances[part] += np.einsum("ij,ij->j", Z, self._system.solve(Z, factor=many))
        return variances

    def leverages(self, codes: Indices) -> Array:
        """d′(D′WD)⁻d for rows in these (n, F) levels: their leverage, per unit of weight."""
        if self._system is None:
            return np.asarray(1 / self._totals[codes[:, self._order[0]]])
        size = len(self._others)
        few = len(codes) <= min(size, _FEW_ROWS) and "_cell_leverages" not in vars(self)
        if few or size <= _FEW_LEVELS:
            return self.variances(self.rows(codes))
        leverages = self._cell_leverages.reindex(self._index(codes.T)).to_numpy(copy=True)
        new = np.isnan(leverages)
        leverages[new] = self.variances(self.rows(codes[new]))
        return np.asarray(leverages, float)

    def _index(self, cells: Indices) -> pd.MultiIndex:
        levels: Any = [range(size) for size in self.sizes]
        return pd.MultiIndex(levels, list(cells), verify_integrity=False)

    @cached_property
    def _shares(self) -> Matrix:
        return row_shares(self._table, self._totals)

    @cached_property
    def _cell_leverages(self) -> "pd.Series[float]":
        """1/n₁ + (e − p)′S⁻(e − p), for a cell's dummies e and its first level's shares p.

        S⁻ is found a few columns at a time, so this takes a solve a level and not one a cell.
        """
        assert self._system is not None
        distinct = ~self._index(self.cells).duplicated()
        cells, size, P = (
            self.cells[:, distinct],
            len(self._others),
            scipy.sparse.csr_array(self._shares),
        )
        first, E = cells[self._order[0]], self.rows(cells.T)[:, self._others]
        own, by_level, E_by_level = E.indices.reshape(len(first), -1), P.tocsc(), E.tocsc()
        of_levels, of_cells = 1 / self._totals, np.zeros(len(first))
        for part in _slices(size, max(size, len(self._totals) // 4)):
            V = self._system.solve(np.eye(size, part.stop - part.start, -part.start), factor=True)
            p, e = by_level[:, part].tocoo(), E_by_level[:, part].tocoo()
            near, at = np.unique(p.row, return_inverse=True)
            PV = P[near] @ V
            of_levels += np.bincount(p.row, p.data * PV[at, p.col], len(of_levels))
            cross = PV[np.searchsorted(near, first[e.row]), e.col]
            np.add.at(of_cells, e.row, V[own[e.row], e.col[:, None]].sum(axis=1) - 2 * cross)
        return pd.Series(of_levels[first] + of_cells, self._index(cells))

    def draw(self, codes: Indices, size: int, rng: np.random.Generator) -> Array:
        """(size, n) draws of d′α for rows in these levels, where α has covariance (D′WD)⁻."""
        if self._system is None:
            present, at = np.unique(codes[:, self._order[0]], return_inverse=True)
            return (rng.standard_normal((size, len(present))) / np.sqrt(self._totals[present]))[
                :, at
            ]
        root, D = self.rows(self.cells.T).T * np.sqrt(self.weights), self.rows(codes)
        counts = (part.stop - part.start for part in _slices(size, root.shape[1]))
        noises = (rng.standard_normal((root.shape[1], count)) for count in counts)
        return np.hstack([D @ self.solve(root @ noise) for noise in noises]).T

    # ---- Singletons

    @cached_property
    def _singleton_cells(self) -> Indices:
        """The cells of rows that are alone in a level, or are once such rows are removed."""
        plain = self._weights is None and self._counts is None
        rows = self.level_weights.copy() if plain else self._by_level(self._counts)
        removed, alone = [np.arange(0)], np.flatnonzero(rows == 1)
        if len(alone):  # a level with one cell left finds it as the sum of its cells' numbers
            numbers = self._by_level(np.arange(self.cells.shape[1]))
        while len(alone):
            removed.append(np.unique(numbers[alone]).astype(np.intp))
            levels = self.cells[:, removed[-1]] + self.starts[:, None]
            np.subtract.at(rows, levels.ravel(), 1)
            np.subtract.at(numbers, levels.ravel(), np.tile(removed[-1], len(levels)))
            alone = levels[rows[levels] == 1]
        return np.concatenate(removed)

    @property
    def singleton_weights(self) -> Array:
        """The weights of the singletons, which the effects fit exactly."""
        return self.weights[self._singleton_cells]

    @cached_property
    def singleton_levels(self) -> Mask:
        """(G,) the levels that have no rows but singletons."""
        rows = np.array(self.counts)
        rows[self._singleton_cells] = 0
        return np.asarray(self._by_level(rows) == 0)

    def singletons(self, codes: Indices) -> Mask:
        """Which of the fit's rows, in these (n, F) levels, are singletons."""
        if not len(self._singleton_cells):
            return np.zeros(len(codes), dtype=bool)
        return np.asarray(self.singleton_levels[codes + self.starts].any(axis=1))


class RobustVariances:
    """h′Bh, where h = (D′WD)⁻a, for a sparse meat B and each row a of a sparse matrix.

    h is u + Lz. Here u is a over the first factor's weights, and z solves S for what that leaves.
    """

    def __init__(self, dummies: Dummies, meat: Matrix) -> None:
        self._dummies, self._diagonal = dummies, meat.diagonal()[dummies._first]
        self._inverse: Array | None = None
        if (system := dummies._system) is not None:
            identity = scipy.sparse.eye_array(meat.shape[0], format="csc")
            shares = scipy.sparse.csr_array(dummies._shares)
            L = identity[:, dummies._others] - identity[:, dummies._first] @ shares
            BL = scipy.sparse.csr_array(meat @ L)
            self._cross, self._inner = BL[dummies._first], L.T @ BL
            if L.shape[1] <= DENSE_LEVELS:  # a solve for each level then serves every row
                self._inverse = system.solve(np.eye(L.shape[1]), factor=True).T.copy()
                self._inner = self._inverse @ dense(self._inner)

    def __call__(self, contrasts: Matrix) -> Array:
        D = self._dummies
        first, others = contrasts[:, D._first], contrasts[:, D._others]
        u = scipy.sparse.csr_array(first / D._totals)
        variances = np.asarray(u**2 @ self._diagonal)
        if D._system is not None:
            for part in _slices(len(variances), len(D._others)):
                left = others[part] - first[part] @ D._shares
                if self._inverse is None:
                    z = D._system.solve(dense(left).T).T
                    inner = z @ self._inner
                else:
                    z, inner = left @ self._inverse, left @ self._inner
                variances[part] += np.vecdot(z, inner + 2 * dense(u[part] @ self._cross))
        return variances


def is_nested(inner: Indices, outer: Indices) -> bool:
    """Whether all the rows in each level of `inner` have one level of `outer`."""
    level = np.zeros(inner.max(initial=0) + 1, dtype=outer.dtype)
    level[inner] = outer
    return np.array_equal(level[inner], outer)


def _slices(count: int, height: int) -> Iterator[slice]:
    """Cut `count` columns of this height into blocks of moderate size."""
    step = max(1, LARGE_BLOCK // height)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
