"""The sufficient statistic of a Gaussian regression: the triangular factor of [X y].

R'R = [X y]'W[X y]. Forming that product squares the condition number, which can lose half the
digits, so R comes from Householder reflections unless the columns prove far from collinear.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from bayesreg.arrays import Array


@dataclass(frozen=True)
class GroupMeans:
    """Weighted means of [X y] within each level of an absorbed factor."""

    weights: Array  # (G,) total weight of each level
    means: Array  # (G, k + 1)


@dataclass(frozen=True)
class Statistic:
    """All that a Gaussian fit needs to know about its rows."""

    R: Array  # (k + 1, k + 1) upper triangle; of within-group deviations when `groups` is set
    n: int
    weight_sum: float
    log_weight_sum: float
    groups: GroupMeans | None = None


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


def triangle(rows: Array) -> Array:
    """Return the square triangular factor of a matrix of any shape."""
    return add_rows(np.zeros((rows.shape[1],) * 2, order="F"), rows)
