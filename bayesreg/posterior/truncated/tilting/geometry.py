"""Turn linear inequalities into bounds on each coordinate in terms of the earlier ones.

A t vector is x / s, with x standard normal and s the radius, so `a @ z > b` is `a @ x - b s > 0`.
Points here are y = (s, x), and each row c of `faces` says `c @ y > 0`. For the normal s is one.
"""

from typing import NamedTuple

import numpy as np

from bayesreg._util.arrays import Array, Indices
from bayesreg.exceptions import BayesRegError

_ZERO = 2e-14  # of a unit row: anything smaller is rounding
_ROUNDING = 8 * np.finfo(float).eps  # of a short sum
_SOLVER_NOISE = 1e-6  # ten times the feasibility tolerance of the linear programme
_ZOOM, _FAR = 1e-5, 1e9  # each pass shrinks its unit by _ZOOM; a face past _FAR cannot bind
_CENTRED = 1e-3  # a squared Newton step, in sds; the centre is only a starting point
_PARALLEL = 1e-8  # two faces at a smaller angle imply a third that is mostly rounding
_IMPLIED = 24  # implied faces kept for each coordinate


class Inequalities(NamedTuple):
    """The region `lower < rows @ basis @ z < upper`, with unit rows of which none are parallel."""

    rows: Array
    lower: Array
    upper: Array
    basis: Array  # orthonormal rows that span the restricted directions

    def faces(self) -> Array:
        bounds = np.concatenate([-self.lower, self.upper])
        return np.column_stack([bounds, np.vstack([self.rows, -self.rows])])[bounds < np.inf]


class Limits(NamedTuple):
    """The limits of a coordinate: above all `floors @ earlier`, below all `ceilings @ earlier`."""

    floors: Array
    ceilings: Array


def intersect_parallel(
    keys: Array, lower: Array, upper: Array, divisors: Array
) -> tuple[Indices, Array, Array]:
    """Merge inequalities that have the same row of `keys` once divided by their `divisors`.

    Returns the position of the first in each group, and the group's tightest bounds.
    """
    groups: dict[bytes, tuple[int, float, float]] = {}
    for i, divisor in enumerate(divisors):
        low, high = lower[i] / divisor, upper[i] / divisor
        if divisor < 0:
            low, high = high, low
        key = (keys[i] + 0.0).tobytes()  # adding zero turns −0.0 into 0.0
        first, floor, ceiling = groups.get(key, (i, low, high))
        groups[key] = first, max(low, floor), min(high, ceiling)
    firsts, lower, upper = np.array(list(groups.values())).reshape(-1, 3).T
    return firsts.astype(np.intp), lower, upper


def simplify(matrix: Array, lower: Array, upper: Array) -> Inequalities | None:
    """The same region without redundant rows or directions, or None if plainly empty."""
    size = np.hypot.reduce(matrix, axis=1, initial=0)
    if np.any((lower >= upper) | ((size == 0) & ((lower >= 0) | (upper <= 0)))):
        return None
    used = (size > 0) & (np.isfinite(lower) | np.isfinite(upper))
    if not used.any():
        return Inequalities(np.empty((0, 0)), np.empty(0), np.empty(0), matrix[used])
    rows = matrix[used] / size[used, None]
    _, singular, basis = np.linalg.svd(rows, full_matrices=False)
    basis = basis[singular > _ZERO]
    rows = rows @ basis.T
    sign = np.sign(rows[np.arange(len(rows)), np.abs(rows).argmax(axis=1)])
    rows *= (sign / np.linalg.norm(rows, axis=1))[:, None]
    divisors = sign * size[used]
    first, lower, upper = intersect_parallel(rows.round(14), lower[used], upper[used], divisors)
    if np.any(upper - lower <= _ROUNDING * np.minimum(np.abs(lower), np.abs(upper))):
        return None
    ranks = np.lexsort(rows[first].round(14).T[::-1])  # so that the order written does not matter
    return Inequalities(rows[first[ranks]], lower[ranks], upper[ranks], basis)


def find_inside(region: Inequalities) -> Array | None:
    """A point z strictly inside the region, or None if there is none."""
    m, d = region.rows.shape
    if m == d:
        nearest = np.clip(0, region.lower, region.upper)
        margin = np.minimum((region.upper - region.lower) / 2, 1 + np.abs(nearest) / 100)
        target: Array = np.clip(0, region.lower + margin, region.upper - margin)
        return np.linalg.solve(region.rows, target).astype(float)

    from scipy.optimize import linprog

    # The centre of the largest ball inside. The solver sees 1e-7 of its unit, so zoom in.
    faces = region.faces()
    offsets, normals = faces[:, 0], faces[:, 1:]
    system = np.column_stack([-normals, np.ones(len(normals))])
    limits = [(None, None)] * d + [(None, 1)]
    z = np.zeros(d)
    for unit in max(1, -offsets.min()) * _ZOOM ** np.arange(8):
        room = np.minimum((offsets + normals @ z) / unit, _FAR)
        ball = linprog(-np.eye(d + 1)[d], A_ub=system, b_ub=room, bounds=limits)
        if ball.x is None:
            raise BayesRegError("The inequalities are too nearly redundant to solve; drop some.")
        z = z + unit * ball.x[:d]
        noise = _ROUNDING * (np.abs(offsets) + np.abs(z).sum())
        if ball.x[d] > _SOLVER_NOISE and np.all(offsets + normals @ z > noise):
            return np.asarray(z, float)
        if ball.x[d] < -_SOLVER_NOISE or unit < noise.min():
            break
    return None


def find_centre(faces: Array, inside: Array, df: float) -> tuple[Array, Array]:
    """The analytic centre, roughly the mean of y in the region, and a root of its covariance.

    This is the maximum of the log density plus Σ log(distance to each face), which lies about one
    standard deviation inside. Primal-dual Newton steps reach it from any point of the region.
    """
    y = np.concatenate([[1.0], inside])
    precision, weights = np.ones(len(y)), np.ones(len(faces))
    free = np.eye(len(y))[:, 1:]
    if df < np.inf:
        free = np.eye(len(y))
        y /= np.hypot(1, np.hypot.reduce(inside) / np.sqrt(df))
        faces, weights, precision[0] = np.vstack([faces, free[0]]), np.append(weights, df), df
    dual = weights / (faces @ y)
    for _ in range(200):
        slack = faces @ y
        curvature = np.sqrt(dual) / np.sqrt(slack)
        root = np.vstack([faces * curvature[:, None], np.diag(np.sqrt(precision))])
        spread = free @ np.linalg.inv(np.linalg.qr(root @ free, mode="r"))
        gradient = spread.T @ (faces.T @ (weights / slack) - precision * y)
        if gradient @ gradient < _CENTRED and np.abs(dual * slack / weights - 1).max() < 0.1:
            break
        step = spread @ gradient
        closing = faces @ step / slack
        change = weights / (slack * dual) - 1 - closing
        moved = y + step / max(1, -closing.min() / 0.95)
        if not np.all(faces @ moved > 0):  # the slack is down to rounding
            break
        y, dual = moved, dual * (1 + change / max(1, -change.min() / 0.95))
    return y, spread


def find_rotation(faces: Array, centre: Array) -> Array:
    """An orthogonal map of y that keeps s first and puts the most confined directions next."""
    slack, rest = faces @ centre, faces[:, 1:].copy()
    rotation = np.eye(len(centre))
    for j in range(1, len(centre)):
        size = np.linalg.norm(rest, axis=1)
        room = np.where(size > min(_ZERO, size.max() / 2), slack / size, np.inf)
        axis = rest[room.argmin()]
        done = rotation[1:j, 1:]
        axis = axis - (done @ axis) @ done  # a second pass keeps near-parallel faces orthogonal
        rotation[j, 1:] = axis = axis / np.linalg.norm(axis)
        rest -= np.outer(rest @ axis, axis)
    return rotation


def find_limits(faces: Array, centre: Array) -> list[Limits]:
    """The limits of each coordinate in turn: a face bounds the last coordinate that it involves."""
    limits = []
    for j in range(len(centre) - 1, 0, -1):
        slope, earlier = faces[:, j], faces[:, :j]
        below, above = slope > _ZERO, slope < -_ZERO
        limit = Limits(-earlier[below] / slope[below, None], -earlier[above] / slope[above, None])
        limits.append(limit)
        faces = np.vstack([earlier[~below & ~above], _implied(limit, centre[:j])])
    return limits[::-1]


def _implied(limit: Limits, centre: Array) -> Array:
    """The nearest faces that say "each floor is below each ceiling" (Fourier and Motzkin).

    They change nothing but keep draws from dead ends: a > 0, b > 0, a + b < 1 gives a < 1.
    """
    faces = (limit.ceilings[:, None] - limit.floors).reshape(-1, len(centre))
    parts = (np.abs(limit.ceilings[:, None]) + np.abs(limit.floors)).reshape(faces.shape)
    size = np.linalg.norm(faces[:, 1:], axis=1)
    real = size > _PARALLEL * (1 + parts[:, 1:].sum(axis=1))
    faces = faces[real] / size[real, None]
    return np.asarray(faces[np.argsort(faces @ centre)[:_IMPLIED]])
