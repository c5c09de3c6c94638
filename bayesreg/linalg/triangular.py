"""Triangular factors: R with R'R = A'A, which stands in for the rows of A in least squares.

Forming A'A squares the condition number, which can lose half the digits. So R comes from
Householder reflections, unless the columns prove far from collinear, as they are or once a
preconditioner has made them so.
"""

import math

import numpy as np
from scipy.linalg import blas, lapack

from bayesreg._util.arrays import Array
from bayesreg._util.tolerances import SINGULAR

_COLLINEAR = 0.05  # a column with less of its squares left by those before it is preconditioned
_RIDGE = 1e-14  # lets the Cholesky factor of a singular sample exist


def triangle(rows: Array) -> Array:
    """Return the square triangular factor of a matrix of any shape."""
    return add_rows(np.zeros((rows.shape[1],) * 2, order="F"), rows)


def add_rows(R: Array, rows: Array, *, overwrite: bool = False) -> Array:
    """Return the triangular factor of `rows` stacked under the triangle `R`.

    `overwrite` lets LAPACK use both arguments as work space.
    """
    if rows.size == 0:
        return R
    factor: Array = lapack.dtpqrt(0, _inner_block(R), R, rows, overwrite, overwrite)[0]
    return factor


def merge_triangles(R: Array, other: Array) -> Array:
    """Return the triangular factor of two stacked triangles, skipping their zeros."""
    factor: Array = lapack.dtpqrt(len(R), _inner_block(R), R, other)[0]
    return factor


def _inner_block(R: Array) -> int:
    return min(len(R), 8 if len(R) < 128 else 32)


def triangle_if_sparse(rows: Array) -> Array | None:
    """Return the triangular factor of rows such as [1 I X], or None if many full columns lead.

    Each row is placed so that its first entry in a sparse column is on the diagonal. Only the full
    columns then reach below it, and Givens rotations clear each of those in O(k²).
    """
    width, nonzero = rows.shape[1], rows != 0
    full = np.count_nonzero(nonzero, axis=0) > len(rows) / 4
    nonzero[:, full] = False
    able = np.flatnonzero(nonzero.any(axis=1))
    places, first = np.unique(nonzero.argmax(axis=1)[able], return_index=True)
    leading = np.flatnonzero(full[: places.max(initial=0)])
    if len(places) < width / 2 or len(leading) > width / 100:
        return None
    R = np.zeros((width, width))
    for place, row in zip(places, able[first], strict=True):
        R[place] = rows[row]
    for j in leading:  # row j starts empty and fills from the right, so the others keep their zeros
        for i in j + 1 + np.flatnonzero(R[j + 1 :, j])[::-1]:
            length = math.hypot(R[j, j], R[i, j])
            R[j], R[i] = blas.drot(R[j], R[i], R[j, j] / length, R[i, j] / length)
            R[i, j] = 0.0
    return add_rows(R, np.delete(rows, able[first], axis=0), overwrite=True)


def triangle_if_well_conditioned(products: Array) -> Array | None:
    """Return the triangular factor from cross products, or None if it could keep under 12 digits.

    Its relative error is about the rounding unit times the sum of the variance inflation factors.
    """
    norms = np.sqrt(products.diagonal())
    used = np.ix_(norms > 0, norms > 0)
    R, norms = np.zeros_like(products, order="F"), norms[norms > 0]
    if not len(norms):
        return R
    unit, failed = lapack.dpotrf(products[used] / norms / norms[:, None])
    if failed or not np.sum(lapack.dtrtri(unit)[0] ** 2) <= 1000 + 4 * len(norms):
        return None
    R[used] = unit * norms
    return R


def preconditioner(products: Array) -> Array | None:
    """Return a unit triangle U that should leave Z = AU⁻¹ well conditioned, or None if A seems so.

    `products` are those of a sample of A's rows. Z differs from A only in the columns that earlier
    ones nearly explain, which become residuals. If Z then proves well conditioned, its factor
    times U is a factor of A as accurate as Householder's, however poor the sample. This is
    CholeskyQR2 (Yamamoto et al. 2015) with its first step taken on the sample.
    """
    norms = np.sqrt(products.diagonal())
    norms[norms == 0] = 1.0
    correlations = products / norms / norms[:, None]
    np.fill_diagonal(correlations, 1 + _RIDGE * len(norms))
    R, failed = lapack.dpotrf(correlations)
    collinear = R.diagonal() ** 2 < _COLLINEAR
    if failed or not collinear.any() or not np.isfinite(R).all():
        return None
    # In the sample Z has the factor S, in which a residual is orthogonal to the columns before it.
    S = np.where(collinear, np.diag(R.diagonal()), R)
    U = np.where(collinear, solve(S, R), np.eye(len(R)))
    return np.asarray(U * norms / norms[:, None])


def precondition(columns: Array, U: Array) -> None:
    """Turn A into AU⁻¹ in place, by substitution. `columns` is A', of shape (width, rows)."""
    changed = np.flatnonzero(np.count_nonzero(U, axis=0) > 1)
    if len(changed) > 6:
        columns[:] = blas.dtrsm(1.0, U, columns.T, side=1, diag=1, overwrite_b=1).T
        return
    for j in changed:
        columns[j] -= U[:j, j] @ columns[:j]


def inverse(R: Array) -> Array:
    """R⁻¹ for a nonsingular upper triangle: the root of a covariance, as R is of a precision."""
    return np.asarray(lapack.dtrtri(R)[0]) if len(R) else R


def inverse_if_regular(R: Array, lengths: Array) -> Array | None:
    """R⁻¹ if its norm proves full rank, which spares nearly every fit an SVD."""
    if (np.abs(R.diagonal()) <= SINGULAR * lengths).any():
        return None
    basis = inverse(R)
    with np.errstate(over="ignore", invalid="ignore"):
        row_norms = np.sqrt(np.einsum("ij,ij->i", basis, basis))
        return basis if np.linalg.norm(row_norms * lengths) < 1 / SINGULAR else None


def solve(R: Array, right: Array) -> Array:
    """R⁻¹ right, for a nonsingular upper triangle. Any rows under it are ignored."""
    return np.asarray(lapack.dtrtrs(R, right)[0]) if right.size else right


def log_determinant(R: Array) -> float:
    """log |det R|."""
    return float(np.log(np.abs(R.diagonal())).sum())


def factor(rows: Array) -> Array:
    """The triangular factor of a matrix, or of each in a stack."""
    return np.asarray(np.linalg.qr(rows, "r"))


def compress(rows: Array) -> Array:
    """Rows with the same cross-products, and no more of them than columns."""
    return rows if len(rows) <= rows.shape[1] else np.ascontiguousarray(triangle(rows))


def triangles(stack: Array) -> Array:
    """The triangular factor of each matrix in a stack."""
    return np.asarray(np.linalg.qr(stack, mode="r"))
