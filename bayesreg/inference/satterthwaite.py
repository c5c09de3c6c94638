"""Degrees of freedom for the CR2 sandwich, from its variance under independent normal errors.

On orthonormal columns, the sandwich of q quantities Z'θ is Σ u_g u_g' over the clusters. The u_g
are normal, with (q, q) covariances P_gh that depend only on the design:

    P_gg = Z'Q_g'Q_g Z,    P_gh = −t_g't_h,    t_g = U_g'a_g Z.

Here U is an orthonormal basis of all columns and absorbed effects, and a_g is CR2's adjusted Q_g.
A Wishart distribution with the same mean and total variance has the degrees of freedom

    η = q(q + 1) / Σ_gh [tr(P_gh P_gh) + tr(P_gh)²]    (Pustejovsky and Tipton 2018).

For one quantity that is Bell and McCaffrey's 1 / Σ_gh P_gh². There are too many pairs of clusters
to visit, so their sum is taken through the cross products M_ij = Σ_g t_g[i]'t_g[j] instead.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import scipy

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.tolerances import BLOCK, LARGE_BLOCK

_LARGE = 100  # a cluster with a greater |t_g|² would take digits from the cross products
_AT_ONCE = 16  # quantities in each pass over the clusters
_FEW_COLUMNS = 45  # up to which the k⁴/4 weights of the quartic form are worth keeping


class Batch(NamedTuple):
    """Some clusters' rows of U and a or, if those are many, their Q_g'Q_g and U_g'a_g."""

    U: Array  # (clusters, rows, p), whose first k columns are Q; or (clusters, k, k)
    a: Array  # (clusters, rows, k) or (clusters, p, k)
    multiplied: bool

    @classmethod
    def of(cls, U: Array, a: Array) -> "Batch":
        rows, k = a.shape[1:]
        if rows <= k:
            return cls(U, a, False)
        Q = U[..., :k]
        return cls(Q.mT @ Q.copy(), U.mT @ a, True)  # NumPy is slow to multiply an array by itself

    @property
    def width(self) -> int:
        """p, the columns of U."""
        return int(self.a.shape[1] if self.multiplied else self.U.shape[2])

    def project(self, Z: Array) -> tuple[Array, Array, Array]:
        """Two factors of each cluster's P_gg = left' right, and its t_g."""
        QZ, aZ = (
            (x.reshape(-1, x.shape[2])[:, : len(Z)] @ Z).reshape(len(x), x.shape[1], -1)
            for x in (self.U, self.a)
        )
        if self.multiplied:
            return Z[None], QZ[:, : len(Z)], aZ
        return QZ, QZ, self.U.mT @ aZ


class SharedLevels(NamedTuple):
    """Further rows of U_g'a_g, one for each absorbed level that a cluster shares with others."""

    clusters: Indices
    levels: Indices
    values: Array  # (rows, k)
    width: int  # the number of such levels

    @classmethod
    def of(cls, clusters: Indices, levels: Indices, values: Array) -> "SharedLevels":
        distinct, levels = np.unique(levels, return_inverse=True)
        return cls(clusters, levels, values, len(distinct))


class _Terms(NamedTuple):
    """(q, q) blocks P_gh, or M_ij if `crossed`, with their weights in the sum over all pairs."""

    blocks: Array
    weights: Array | float
    crossed: bool = False


@dataclass(frozen=True)
class Satterthwaite:
    """The degrees of freedom in one way of clustering, for weights on the orthonormal columns."""

    batches: list[Batch]
    shared: SharedLevels
    _quartics: dict[int, Array] = field(default_factory=dict, init=False, repr=False)

    def each(self, Z: Array) -> Array:
        """Bell and McCaffrey's df for each column of Z, none of which may be zero."""
        Z = Z[: np.flatnonzero(Z.any(axis=1)).max(initial=0) + 1]  # instruments have no weight
        (k, count), Z = Z.shape, Z / np.linalg.norm(Z, axis=0)
        if k <= _FEW_COLUMNS and count > self.batches[0].a.shape[2]:
            (i, j), K = np.triu_indices(k), self._quartic(k)
            squares = (z[i] * z[j] for z in np.array_split(Z, count * len(K) // BLOCK + 1, axis=1))
            return np.concatenate([1 / np.einsum("ij,ij->j", K @ zz, zz) for zz in squares])
        parts = np.array_split(Z, (count - 1) // _AT_ONCE + 1, axis=1)
        return np.array([df for part in parts for df in self._one_by_one(part)])

    def _one_by_one(self, Z: Array) -> Iterator[float]:
        (G, p), q = self._shape, len(Z.T)
        own, t, shared = (
            np.empty((q, G, 1, 1)),
            np.empty((q, G, p, 1)),
            self.shared.values[:, : len(Z)] @ Z,
        )
        for clusters, left, right, part in self._projections(Z):
            own[:, clusters, 0, 0] = np.einsum("gij,gij->jg", left, right)
            t[:, clusters, :, 0] = np.moveaxis(part, 2, 0)
        for j in range(q):
            terms = self._terms(own[j], t[j], shared[:, [j]])
            yield 1 / sum(np.sum(weights * P.ravel() ** 2) for P, weights, _ in terms)

    def joint(self, Z: Array) -> float:
        """Pustejovsky and Tipton's η for the independent columns of Z."""
        q, variance = Z.shape[1], 0.0
        for P, weights, crossed in self._joint_terms(np.linalg.qr(Z)[0]):
            traces = np.einsum("gij,gij->g", P, P) if crossed else np.einsum("gii->g", P) ** 2
            variance += np.sum(weights * (np.einsum("gij,gji->g", P, P) + traces))
        return float(q * (q + 1) / variance)

    def _quartic(self, k: int) -> Array:
        """K, where Σ P_gh² = w'Kw, and w has the products zᵢzⱼ for i ≤ j < k."""
        if k not in self._quartics:
            i, j = np.triu_indices(k)
            K, halves = np.zeros((len(i), len(i))), np.where(i == j, 0.5, 1)
            for blocks, weights, _ in self._joint_terms(np.eye(k)):
                for some in _pieces(np.arange(len(blocks)), k * k):
                    flat = (blocks[some] + blocks[some].mT)[:, i, j] * halves
                    K += (flat.T * np.broadcast_to(weights, len(blocks))[some]) @ flat
            self._quartics[k] = K
        return self._quartics[k]

    @property
    def _shape(self) -> tuple[int, int]:
        """The number of clusters, and the dense rows in each t_g."""
        return sum(len(batch.a) for batch in self.batches), self.batches[0].width

    def _projections(self, Z: Array) -> Iterator[tuple[slice, Array, Array, Array]]:
        end = 0
        for batch in self.batches:
            end += len(batch.a)
            yield slice(end - len(batch.a), end), *batch.project(Z)

    def _joint_terms(self, Z: Array) -> Iterator[_Terms]:
        (G, p), q = self._shape, len(Z.T)
        own, t = np.empty((G, q, q)), np.empty((G, p, q))
        for clusters, left, right, part in self._projections(Z):
            own[clusters], t[clusters] = left.mT @ right, part
        return self._terms(own, t, self.shared.values[:, : len(Z)] @ Z)

    def _terms(self, own: Array, t: Array, shared: Array) -> Iterator[_Terms]:
        """The terms of a sum over all pairs of clusters."""
        yield _Terms(own, 1.0)
        table = _table(t, self.shared._replace(values=shared))
        squares, G = table.squares(), len(own)
        paired = (np.einsum("gii->g", squares) > _LARGE) | (table.widths**2 > G * t.shape[1])
        for some in _pieces(np.flatnonzero(paired), G * own[0].size):
            g, h, blocks = table.pairs(some)
            yield _Terms(blocks, np.where(g == h, 0.0, 2.0 - paired[h]))  # P_hg is P_gh'
        if not paired.all():
            yield from (_Terms(blocks, 1.0, True) for blocks in table.cross_products(~paired))
            yield _Terms(squares, paired - 1.0)  # the cross products include g = h


def _pieces(items: Indices, numbers_each: int) -> list[Indices]:
    step = max(LARGE_BLOCK // max(numbers_each, 1), 1)
    return [items[start : start + step] for start in range(0, len(items), step)]


def _table(t: Array, shared: SharedLevels) -> "_Dense | _Sparse":
    """All of every cluster's t_g, which is sparse if each shares few of many absorbed levels."""
    (G, p, q), count = t.shape, len(shared.levels)
    if not count:
        return _Dense(t)
    if G * shared.width <= 4 * count:
        t = np.pad(t, [(0, 0), (0, shared.width), (0, 0)])
        t[shared.clusters, p + shared.levels] = shared.values
        return _Dense(t)
    rows, columns = np.divmod(np.arange(G * p), p)
    at = np.append(rows, shared.clusters), np.append(columns, p + shared.levels)
    places = scipy.sparse.csr_array((np.arange(len(at[0])), at), shape=(G, p + shared.width))
    return _Sparse(places, np.vstack([t.reshape(-1, q), shared.values]))


class _Dense(NamedTuple):
    t: Array  # (clusters, width, q)

    @property
    def widths(self) -> int:
        return int(self.t.shape[1])

    def squares(self) -> Array:
        """Each t_g't_g."""
        return np.asarray(self.t.mT @ self.t)

    def pairs(self, some: Indices) -> tuple[Indices, Indices, Array]:
        """g, h and t_g't_h, for some g and every h."""
        G = len(self.t)
        return some.repeat(G), np.arange(len(some) * G) % G, _products(self.t[some], self.t, 1)

    def cross_products(self, chosen: Mask) -> Iterator[Array]:
        """The blocks M_ij of these clusters."""
        t, (_, p, q) = self.t if chosen.all() else self.t[chosen], self.t.shape
        for some in _pieces(np.arange(p), p * q * q):
            yield _products(t[:, some[0] : some[-1] + 1], t, 0)


def _products(left: Array, right: Array, axis: int) -> Array:
    q = left.shape[2]
    return np.tensordot(left, right, (axis, axis)).swapaxes(1, 2).reshape(-1, q, q)


class _Sparse(NamedTuple):
    """The same, with only the rows of t_g that are not zero."""

    places: Any  # sparse (clusters, width) positions in `values`
    values: Array  # (entries, q)

    @property
    def widths(self) -> Indices:
        return np.asarray(np.diff(self.places.indptr), np.intp)

    def squares(self) -> Array:
        rows, starts = self.values[self.places.data], self.places.indptr[:-1]
        return np.stack([np.add.reduceat(rows * x[:, None], starts) for x in rows.T], axis=1)

    def pairs(self, some: Indices) -> tuple[Indices, Indices, Array]:
        product = self._blocks(self.places[some], 2) @ self._blocks(self.places.T, 1)
        return some.repeat(np.diff(product.indptr)), product.indices, product.data

    def cross_products(self, chosen: Mask) -> Iterator[Array]:
        places = self.places[np.flatnonzero(chosen)]
        columns, right = places.T.tocsr(), self._blocks(places, 1)
        work = int((self.widths[chosen] ** 2).sum()) * self.values.shape[1] ** 2
        for some in _pieces(np.arange(columns.shape[0]), work // columns.shape[0]):
            yield (self._blocks(columns[some], 2) @ right).data

    def _blocks(self, places: Any, axis: int) -> Any:
        """The values in these places, as blocks of one row (axis 1) or one column (axis 2)."""
        places, blocks = places.tocsr(), np.expand_dims(self.values[places.tocsr().data], axis)
        shape = tuple(np.multiply(places.shape, blocks.shape[1:]))
        return scipy.sparse.bsr_array((blocks, places.indices, places.indptr), shape=shape)
