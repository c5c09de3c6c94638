"""The sufficient statistic of a Gaussian regression: the triangular factor of [X y].

R'R = [X y]'W[X y]. Forming that product squares the condition number, which can lose half the
digits, so R comes from Householder reflections unless the columns prove far from collinear.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from bayesreg.arrays import Array, Mask

#: Columns of unit length are dependent below this singular value. Dummy traps and rounded sums
#: give at most 2e-14, and NIST's Filip, which is solvable, 6e-10.
SINGULAR = 1e-13


@dataclass(frozen=True)
class GroupMeans:
    """Weighted means of [X y] within each level of an absorbed factor."""

    weights: Array  # (G,) total weight of each level
    means: Array  # (G, k + 1)
    singletons: Mask  # (G,) the levels that have one row


@dataclass(frozen=True)
class Statistic:
    """All that a Gaussian fit needs to know about its rows."""

    R: Array  # (k + 1, k + 1) upper triangle; of within-group deviations when `groups` is set
    n: int
    weight_sum: float
    log_weight_sum: float
    groups: GroupMeans | None = None
    #: (k,) how many times coarser than double precision each column of X was stored, if any was.
    coarseness: Array | None = None

    @property
    def singletons(self) -> int:
        """The rows that are alone in their absorbed level, and so say nothing of β or σ²."""
        return 0 if self.groups is None else int(np.count_nonzero(self.groups.singletons))

    @property
    def informative_rows(self) -> int:
        """The sample size for whatever is scaled by it, such as g = n: the rows less singletons."""
        return self.n - self.singletons

    @property
    def mean_weight(self) -> float:
        """The average weight of those rows."""
        alone = 0.0 if self.groups is None else self.groups.weights[self.groups.singletons].sum()
        return float(self.weight_sum - alone) / max(self.informative_rows, 1)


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


def column_norms(statistic: Statistic) -> Array:
    """The length of each column of [X y], before any demeaning."""
    squares = np.einsum("ij,ij->j", statistic.R, statistic.R)
    if statistic.groups is not None:
        means = statistic.groups.means
        squares += np.einsum("g,gj,gj->j", statistic.groups.weights, means, means)
    return np.asarray(np.sqrt(squares))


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
