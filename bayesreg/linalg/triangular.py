"""Triangular factors: R with R'R = A'A, which stands in for the rows of A in least squares.

Forming A'A squares the condition number, which can lose half the digits. So R comes from
Householder reflections, unless the columns prove far from collinear.
"""

import numpy as np
from scipy.linalg import lapack

from bayesreg._util.arrays import Array
from bayesreg._util.tolerances import SINGULAR


def triangle(rows: Array) -> Array:
    """Return the square triangular factor of a matrix of any shape."""
    return add_rows(np.zeros((rows.shape[1],) * 2, order="F"), rows)


def add_rows(R: Array, rows: Array, *, overwrite: bool = False) -> Array:
    """Return the triangular factor of `rows` stacked under the triangle `R`.

    `overwrite` lets LAPACK use both arguments as work space.
    """
    if len(rows) == 0:
        return R
    factor: Array = lapack.dtpqrt(0, _inner_block(R), R, rows, overwrite, overwrite)[0]
    return factor


def merge_triangles(R: Array, other: Array) -> Array:
    """Return the triangular factor of two stacked triangles, skipping their zeros."""
    factor: Array = lapack.dtpqrt(len(R), _inner_block(R), R, other)[0]
    return factor


def _inner_block(R: Array) -> int:
    return min(len(R), 8 if len(R) < 128 else 32)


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


def inverse(R: Array) -> Array:
    """R⁻¹ for a nonsingular upper triangle: the root of a covariance, as R is of a precision."""
    return np.asarray(lapack.dtrtri(R)[0]) if len(R) else R


def inverse_if_regular(R: Array, lengths: Array) -> Array | None:
    """R⁻¹ if its norm proves full rank, which spares nearly every fit an SVD."""
    if (np.abs(np.diag(R)) <= SINGULAR * lengths).any():
        return None
    basis = inverse(R)
    with np.errstate(over="ignore", invalid="ignore"):
        return basis if np.linalg.norm(basis * lengths[:, None]) < 1 / SINGULAR else None


def solve(R: Array, right: Array) -> Array:
    """R⁻¹ right, for a nonsingular upper triangle."""
    return np.asarray(lapack.dtrtrs(R, right)[0]) if right.size else right


def log_determinant(R: Array) -> float:
    """log |det R|."""
    return float(np.log(np.abs(np.diag(R))).sum())


def factor(rows: Array) -> Array:
    """The triangular factor of a matrix, or of each in a stack."""
    return np.asarray(np.linalg.qr(rows, "r"))


def compress(rows: Array) -> Array:
    """Rows with the same cross-products, and no more of them than columns."""
    return rows if len(rows) <= rows.shape[1] else np.ascontiguousarray(triangle(rows))


def triangles(stack: Array) -> Array:
    """The triangular factor of each matrix in a stack."""
    return np.asarray(np.linalg.qr(stack, mode="r"))
