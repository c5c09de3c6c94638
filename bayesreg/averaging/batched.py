"""Linear algebra on thousands of small matrices at once.

LAPACK spends microseconds entering each matrix, which is more than the arithmetic costs. Here
the matrices lie along the *last* axis, so each step is one long vector operation.
"""

import numpy as np

from bayesreg._util.arrays import Array

_LAPACK_BATCH = 48  # up to this many matrices, a call for each is cheaper than a loop over columns
_TINY = 1e-300  # turns the reflection of a zero column into the identity


def triangularize(A: Array, band: int | None = None, slope: int = 1) -> Array:
    """Return the triangular factor of each `A[:, :, i]` by Householder reflections, using up `A`.

    If `band` is given, column j must be zero below row `band + slope * j`.
    """
    rows, columns, count = A.shape
    if count <= _LAPACK_BATCH:
        R = np.linalg.qr(A.transpose(2, 0, 1), mode="r")
        return np.ascontiguousarray(np.transpose(R, (1, 2, 0)))
    for j in range(columns):
        stop = rows if band is None else band + slope * j + 1
        x, rest = A[j:stop, j], A[j:stop, j + 1 :]
        length = np.sqrt(np.einsum("ib,ib->b", x, x))
        if rest.size:
            np.copysign(length, x[0], out=length)
            x[0] += length
            along = np.einsum("ib,ijb->jb", x, rest)
            along /= length * x[0] + _TINY
            rest -= x[:, None] * along
            np.negative(length, out=length)
        x[0] = length
        x[1:] = 0.0
    return A[:columns]


def solve_triangles(factors: Array) -> tuple[Array, Array]:
    """Return the slopes R⁻¹z, and R⁻¹, from each factor [[R, z], [0, √SSE]] of an [X y]."""
    R = factors[:-1, :-1]
    inverse = np.zeros_like(R)
    for j in reversed(range(len(R))):
        inverse[j, j] = 1 / R[j, j]
        row = np.einsum("ib,ijb->jb", R[j, j + 1 :], inverse[j + 1 :, j + 1 :])
        inverse[j, j + 1 :] = -row * inverse[j, j]
    return np.einsum("ijb,jb->ib", inverse, factors[:-1, -1]), inverse


def inverse_quadratic(K: Array, v: Array, floor: Array | float) -> tuple[Array, Array]:
    """Return v'K⁻¹v over the trailing axes, and the least pivot met; pivots stop at `floor`."""
    total, least = np.zeros(v.shape[1:]), K[0, 0]
    while True:
        least = np.minimum(least, K[0, 0])
        pivot = np.maximum(K[0, 0], floor)
        total += v[0] ** 2 / pivot
        if len(v) == 1:
            return total, least
        multiplier = np.where(least > floor, K[1:, 0] / pivot, 0.0)
        K, v = K[1:, 1:] - multiplier[:, None] * K[0, 1:], v[1:] - multiplier * v[0]
