"""The CR2 sandwich of Bell and McCaffrey (2002), as Pustejovsky and Tipton (2018) extend it.

Least squares fits each cluster too well: its residuals have covariance σ²(I − H_g), where H_g is
its block of the hat matrix. CR2 undoes that, so it is unbiased if the errors are independent:

    meat = Σ a_g'e_g e_g'a_g,    a_g = (I − H_g)^(−½) Q_g.

Rows are weighted, and Q has orthonormal columns. Where H_g has an eigenvalue of 1, the cluster has
no residual in that direction, and the inverse is Moore and Penrose's.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from bayesreg._util.arrays import Array, Indices
from bayesreg.inference.satterthwaite import Batch, Satterthwaite, SharedLevels
from bayesreg.likelihoods.sandwich.cells import Cells, batches, combined
from bayesreg.likelihoods.sandwich.hat import FULL_LEVERAGE, hat_matrix
from bayesreg.linalg.triangular import triangles

_SMALL_LEVERAGE = 0.05  # under which the power series is quicker than an eigendecomposition
_LONE = 1e-6  # a smaller part of a direction in one cluster is rounding error
_ERROR = 1e-13  # of the power series and of the quadrature


class CR2(NamedTuple):
    """The meat, the directions that rest on one cluster, and the df in each way of clustering."""

    meat: Array
    lone: Array  # (q, k)
    ways: tuple[Satterthwaite, ...]


def cr2(cells: Cells) -> CR2:
    """One way of clustering, or two: the sum of their meats, less that of their intersection."""
    each = [_one_way(cells, clusters) for clusters in cells.clusters.T]
    if len(each) == 1:
        return each[0]
    first, second = each
    meat = first.meat + second.meat - _one_way(cells, combined(cells.clusters)).meat
    # The difference is negative in the lone directions, whose repair would disturb the others.
    lone = np.vstack([first.lone, second.lone])
    rest = linalg.null_space(lone, _LONE) if len(lone) else np.eye(len(meat))
    return CR2(rest @ (rest.T @ meat @ rest) @ rest.T, lone, first.ways + second.ways)


def _one_way(cells: Cells, clusters: Indices) -> CR2:
    hat, k = hat_matrix(cells, clusters), len(cells.values.T) - 1
    meat, lone, parts, shared, done = np.zeros((k, k)), [], [], [], 0
    for members in batches(hat.clusters, hat.width + 1):
        V, shares, residuals = hat.rows(members)
        a, lost = adjust(V, shares, V[..., :k])
        scores = (residuals[:, None] @ a)[:, 0]
        meat += scores.T @ scores
        lone.append(lost)
        parts.append(Batch.of(V, a))
        at = np.nonzero(shares)
        shared.append((done + at[0], hat.levels[members[at]], a[at] * np.sqrt(shares[at])[:, None]))
        done += len(members)
    levels = SharedLevels.of(*map(np.concatenate, zip(*shared, strict=True)))
    return CR2(meat, np.vstack(lone), (Satterthwaite(parts, levels),))


def adjust(V: Array, shares: Array, Q: Array) -> tuple[Array, Array]:
    """(I − H)^(−½) Q for each cluster's H = diag(shares) + VV', and Q's part where H is 1."""
    leverage = shares.max(axis=1) + np.einsum("gij,gij->g", V, V)  # at least H's top eigenvalue
    small = leverage < _SMALL_LEVERAGE
    if small.all():
        return _by_series(V, shares, Q, leverage.max()), np.zeros((0, Q.shape[2]))
    a, large = np.empty(Q.shape), ~small
    if small.any():
        a[small] = _by_series(V[small], shares[small], Q[small], leverage[small].max())
    V, shares, Q = V[large], shares[large], Q[large]
    if V.shape[2] > V.shape[1]:  # fewer columns give the same VV'
        V = triangles(V.mT).mT
    a[large], null = _by_quadrature(V, shares, Q) if shares.any() else _by_eigenvalues(V, Q)
    lost = np.concatenate(null.mT @ Q)
    return a, lost[np.linalg.norm(lost, axis=1) > _LONE]


def _by_eigenvalues(V: Array, Q: Array) -> tuple[Array, Array]:
    """With V'V = P diag(λ) P', the columns of VP are eigenvectors of H, of length √λ."""
    values, vectors = np.linalg.eigh(V.mT @ V)
    U, full = V @ vectors, values > 1 - FULL_LEVERAGE
    root = np.sqrt(np.where(full, 1, 1 - values))
    gain = np.where(full, -1, 1 / (root * (1 + root)))  # ((1 − λ)^(−½) − 1) / λ
    return Q + U @ (gain[..., None] * (U.mT @ Q)), (U * full[:, None])[..., full.any(axis=0)]


def _by_series(V: Array, shares: Array, Q: Array, leverage: float) -> Array:
    """Q + ½HQ + ⅜H²Q + …, by Horner's rule."""
    if V.shape[1] <= 2 * V.shape[2]:
        H, diagonal = V @ V.mT.copy(), np.arange(V.shape[1])
        H[:, diagonal, diagonal] += shares
    else:
        H = None
    a = Q = np.ascontiguousarray(Q)
    for j in range(int(np.log(_ERROR) / np.log(max(leverage, _ERROR))), 0, -1):
        a = V @ (V.mT @ a) + shares[..., None] * a if H is None else H @ a
        a *= 1 - 0.5 / j
        a += Q
    return a


def _by_quadrature(V: Array, shares: Array, Q: Array) -> tuple[Array, Array]:
    """x^(−½) = (2/π) ∫ dt / (t² + x), where Woodbury's identity inverts each t² + I − H.

    A cluster may share thousands of levels, so H itself is never formed.
    """
    left = (1 - shares)[..., None]
    values, vectors = np.linalg.eigh(V.mT @ (V / left))
    values, vectors = values[:, ::-1], vectors[..., ::-1]
    full = values > 1 - FULL_LEVERAGE
    some = full.any(axis=0)
    null = np.linalg.qr(V @ vectors[..., some] / left)[0] * full[:, None, some]
    Q, a = Q - null @ (null.mT @ Q), np.zeros(Q.shape)
    least = left.min() * (1 - values[~full].max(initial=0))  # of I − H's other eigenvalues
    for square, weight in zip(*_nodes(least), strict=True):
        scaled = V / (square + left)
        inner = np.linalg.solve(np.eye(V.shape[2]) - V.mT @ scaled, scaled.mT @ Q)
        a += weight * (Q / (square + left) + scaled @ inner)
    return a - null @ (null.mT @ a), null


def _nodes(least: float) -> tuple[Array, Array]:
    """The t² and weights for x in [least, 1], from Hale, Higham and Trefethen (2008), method 3."""
    count = int(np.ceil(-np.log(_ERROR) * (3 - np.log(least)) / (2 * np.pi**2))) + 1
    step = special.ellipkm1(least) / count
    sn, cn, dn, _ = special.ellipj((np.arange(count) + 0.5) * step, 1 - least)
    return least * (sn / cn) ** 2, 2 / np.pi * step * np.sqrt(least) * dn / cn**2
