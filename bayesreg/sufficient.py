"""The sufficient statistic of a Gaussian regression: the triangular factor of [X y].

R'R = [X y]'W[X y], but the product is never formed: squaring would lose half the digits.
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
    width = R.shape[1]
    inner_block = min(width, 8 if width < 128 else 32)
    factor: Array = lapack.dtpqrt(0, inner_block, R, rows, overwrite, overwrite)[0]
    return factor


def triangle(rows: Array) -> Array:
    """Return the square triangular factor of a matrix of any shape."""
    return add_rows(np.zeros((rows.shape[1],) * 2, order="F"), rows)
