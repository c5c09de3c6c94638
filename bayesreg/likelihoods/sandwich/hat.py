"""The part of the hat matrix that absorbed effects add, which CR2 needs within each cluster.

Let S be the dummies of the factor with the most levels, and D those of any others. Then

    H = QQ' + S(S'S)⁻¹S' + EE',  where E is an orthonormal basis of D less its means by S.

A level that lies within one cluster changes nothing, since Q and the residuals are orthogonal to
it there. The others are shared. Once each cluster's rows in a shared level are split into their
mean and deviations, S's part of a cluster's block is diagonal: its share of the level's weight.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.exceptions import DataError
from bayesreg.likelihoods.sandwich.cells import Cells, Split, padded

#: A leverage this near 1 is 1.
FULL_LEVERAGE = 1e-8
_REDUNDANT = 1e-10  # what is left of dummies of unit length that the others span
_MOST_LEVELS = 3000  # of D, whose cross products are factored as a dense matrix
_MOST_NUMBERS = 2 * 10**8  # held at once


class OtherEffects(NamedTuple):
    """The columns E = (D − S means) basis, which are formed a few rows at a time."""

    D: Any  # sparse (n, m)
    S: Any  # sparse (n, levels)
    means: Any  # sparse (levels, m)
    basis: Array  # (m, rank)

    def rows(self, members: Indices) -> Array:
        at = members.ravel()
        E = (self.D[at] - self.S[at] @ self.means) @ self.basis
        E[at < 0] = 0
        return np.asarray(E.reshape(*members.shape, -1))


class Hat(NamedTuple):
    """Rows on which a cluster's block of the hat matrix is diag(shares) + VV', for V = [Q E]."""

    values: Array  # (n, k + 1) Q and the residual
    clusters: Indices
    shares: Array
    levels: Indices  # in S, where a row has a share
    others: OtherEffects | None

    @property
    def width(self) -> int:
        """The columns of V."""
        return len(self.values.T) - 1 + (0 if self.others is None else len(self.others.basis.T))

    def rows(self, members: Indices) -> tuple[Array, Array, Array]:
        """V, the shares and the residuals of a batch of clusters."""
        values = padded(self.values, members)
        V = values[..., :-1]
        if self.others is not None:
            V = np.concatenate([V, self.others.rows(members)], axis=2)
        return V, padded(self.shares, members), values[..., -1]


def hat_matrix(cells: Cells, clusters: Indices) -> Hat:
    """The hat matrix of these rows, for one way of clustering them."""
    values, roots, n = cells.values, cells.roots, len(clusters)
    factors = sorted(cells.levels.T, key=np.max, reverse=True)
    shared = [_shared(levels, clusters, roots) for levels in factors]
    if not any(rows.any() for rows in shared):
        return Hat(values, clusters, np.zeros(n), np.zeros(n, np.intp), None)
    levels, *rest = factors
    S, weights = _dummies(levels, roots), np.bincount(levels, roots**2).astype(float)
    others = _other_effects(S, weights, rest, cells, clusters) if rest else None
    if not shared[0].any():
        return Hat(values, clusters, np.zeros(n), levels, others)
    split = Split.of(np.column_stack([clusters, levels]), roots * shared[0])
    clusters, levels = clusters[split.source], levels[split.source]
    shares = split.roots**2 / weights[levels]
    shares[shares > 1 - FULL_LEVERAGE] = 0  # as good as within one cluster
    if others is not None:
        roots = np.where(shared[0][split.source], split.roots, roots[split.source])
        others = others._replace(D=split(others.D), S=_dummies(levels, roots))
    return Hat(split(values), clusters, shares, levels, others)


def _shared(levels: Indices, clusters: Indices, roots: Array) -> Mask:
    """The rows whose level is in more than one cluster."""
    one_cluster, shared = np.zeros(levels.max() + 1, np.intp), np.zeros(levels.max() + 1, bool)
    one_cluster[levels] = clusters
    shared[levels[one_cluster[levels] != clusters]] = True
    return np.asarray(shared[levels] & (roots > 0))


def _dummies(levels: Indices, roots: Array) -> Any:
    return scipy.sparse.csr_array((roots, levels, np.arange(len(roots) + 1)), copy=True)


def _other_effects(
    S: Any, weights: Array, factors: list[Indices], cells: Cells, clusters: Indices
) -> OtherEffects:
    D = scipy.sparse.hstack([_dummies(levels, cells.roots) for levels in factors], format="csr")
    m, sizes = D.shape[1], np.bincount(clusters)
    held = max(sizes.max(), np.minimum(sizes, len(cells.values.T)).sum())
    if m > _MOST_LEVELS or m * held > _MOST_NUMBERS:
        raise DataError(
            f"cluster= needs each cluster's leverage on the absorbed effects, which is too much "
            f"work with {m:,} levels beside the largest factor and {np.count_nonzero(sizes):,} "
            "clusters. Use cov_type='cluster', cov_kwds={'groups': ...}, which is accurate when "
            "many clusters of similar size carry each coefficient."
        )
    sums, products = S.T @ D, (D.T @ D).toarray()
    means = scipy.sparse.csr_array(scipy.sparse.diags_array(1 / weights) @ sums)
    lengths = np.sqrt(products.diagonal())
    left = (products - (sums.T @ means).toarray()) / np.outer(lengths, lengths)
    values, vectors = np.linalg.eigh(left)
    kept = values > _REDUNDANT
    return OtherEffects(D, S, means, vectors[:, kept] / np.sqrt(values[kept]) / lengths[:, None])
