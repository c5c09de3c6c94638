"""Turn linear inequalities into bounds on each coordinate in terms of the earlier ones.

A t vector is x / s, with x standard normal and s the radius, so `a @ z > b` is `a @ x - b s > 0`.
Points here are y = (s, x), and each row c of `walls` says `c @ y > 0`. For the normal s is one.
"""

from typing import NamedTuple

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.exceptions import BayesRegError

_ZERO = 2e-14  # of a unit row: anything smaller is rounding
_ROUNDING = 8 * np.finfo(float).eps
_IMPLIED = 24  # implied walls kept for each coordinate


class Slabs(NamedTuple):
    """The region `lower < rows @ basis @ z < upper`, with unit rows of which none are parallel."""

    rows: Array
    lower: Array
    upper: Array
    basis: Array  # orthonormal rows that span the restricted directions

    def walls(self) -> Array:
        bounds = np.concatenate([-self.lower, self.upper])
        return np.column_stack([bounds, np.vstack([self.rows, -self.rows])])[bounds < np.inf]


class Stage(NamedTuple):
    """One coordinate is above each of `floors @ earlier` and below each of `ceilings @ earlier`."""

    floors: Array
    ceilings: Array


def simplify(matrix: Array, lower: Array, upper: Array) -> Slabs | None:
    """The same region without idle rows or directions, or None if it is plainly empty."""
    size = np.hypot.reduce(matrix, axis=1, initial=0)
    if np.any((lower >= upper) | ((size == 0) & ((lower >= 0) | (upper <= 0)))):
        return None
    used = (size > 0) & (np.isfinite(lower) | np.isfinite(upper))
    if not used.any():
        return Slabs(np.empty((0, 0)), np.empty(0), np.empty(0), matrix[used])
    rows = matrix[used] / size[used, None]
    _, singular, basis = np.linalg.svd(rows, full_matrices=False)
    basis = basis[singular > _ZERO]
    rows = rows @ basis.T
    sign = np.sign(rows[np.arange(len(rows)), np.abs(rows).argmax(axis=1)])
    rows *= (sign / np.linalg.norm(rows, axis=1))[:, None]
    ends = np.sort(np.array([lower[used], upper[used]]) * sign / size[used], axis=0)
    _, first, group = np.unique(rows.round(14), axis=0, return_index=True, return_inverse=True)
    lower, upper = np.full(len(first), -np.inf), np.full(len(first), np.inf)
    np.maximum.at(lower, group.ravel(), ends[0])
    np.minimum.at(upper, group.ravel(), ends[1])
    if np.any(upper - lower <= _ROUNDING * np.minimum(np.abs(lower), np.abs(upper))):
        return None
    return Slabs(rows[first], lower, upper, basis)


def find_inside(slabs: Slabs) -> Array | None:
    """A point z strictly inside the region, or None if there is none."""
    m, d = slabs.rows.shape
    if m == d:
        nearest = np.clip(0, slabs.lower, slabs.upper)
        margin = np.minimum((slabs.upper - slabs.lower) / 2, 1 + np.abs(nearest) / 100)
        target: Array = np.clip(0, slabs.lower + margin, slabs.upper - margin)
        return np.linalg.solve(slabs.rows, target).astype(float)

    from scipy.optimize import linprog

    # The centre of the largest ball inside. The solver sees 1e-7 of its unit, so zoom in.
    walls = slabs.walls()
    offsets, normals = walls[:, 0], walls[:, 1:]
    system = np.column_stack([-normals, np.ones(len(normals))])
    limits = [(None, None)] * d + [(None, 1)]
    z = np.zeros(d)
    for unit in max(1, -offsets.min()) * 1e-5 ** np.arange(8):
        room = np.minimum((offsets + normals @ z) / unit, 1e9)
        ball = linprog(-np.eye(d + 1)[d], A_ub=system, b_ub=room, bounds=limits)
        if ball.x is None:
            raise BayesRegError("The inequalities are too nearly redundant to solve; drop some.")
        z = z + unit * ball.x[:d]
        noise = _ROUNDING * (np.abs(offsets) + np.abs(z).sum())
        if ball.x[d] > 1e-6 and np.all(offsets + normals @ z > noise):
            return np.asarray(z, float)
        if ball.x[d] < -1e-6 or unit < noise.min():
            break
    return None


def find_centre(walls: Array, inside: Array, df: float) -> tuple[Array, Array]:
    """Roughly the mean of y in the region, and columns that span its spread.

    This is the maximum of the log density plus Σ log(distance to each wall), which lies about one
    standard deviation inside. Primal-dual Newton steps reach it from any point of the region.
    """
    y = np.concatenate([[1.0], inside])
    precision, weights = np.ones(len(y)), np.ones(len(walls))
    free = np.eye(len(y))[:, 1:]
    if df < np.inf:
        free = np.eye(len(y))
        y /= np.hypot(1, np.hypot.reduce(inside) / np.sqrt(df))
        walls, weights, precision[0] = np.vstack([walls, free[0]]), np.append(weights, df), df
    push = weights / (walls @ y)
    for _ in range(200):
        gap = walls @ y
        stiff = np.sqrt(push) / np.sqrt(gap)
        root = np.vstack([walls * stiff[:, None], np.diag(np.sqrt(precision))])
        spread = free @ np.linalg.inv(np.linalg.qr(root @ free, mode="r"))
        pull = spread.T @ (walls.T @ (weights / gap) - precision * y)
        if pull @ pull < 1e-3 and np.abs(push * gap / weights - 1).max() < 0.1:
            break
        step = spread @ pull
        closing = walls @ step / gap
        change = weights / (gap * push) - 1 - closing
        moved = y + step / max(1, -closing.min() / 0.95)
        if not np.all(walls @ moved > 0):  # the gap is down to rounding
            break
        y, push = moved, push * (1 + change / max(1, -change.min() / 0.95))
    return y, spread


def find_rotation(walls: Array, centre: Array) -> Array:
    """An orthogonal map of y that keeps s first and puts the most confined directions next."""
    gap, rest = walls @ centre, walls[:, 1:].copy()
    rotation = np.eye(len(centre))
    for j in range(1, len(centre)):
        size = np.linalg.norm(rest, axis=1)
        room = np.where(size > min(_ZERO, size.max() / 2), gap / size, np.inf)
        axis = rest[room.argmin()]
        done = rotation[1:j, 1:]
        axis = axis - (done @ axis) @ done  # a second pass keeps near-parallel walls orthogonal
        rotation[j, 1:] = axis = axis / np.linalg.norm(axis)
        rest -= np.outer(rest @ axis, axis)
    return rotation


def find_stages(walls: Array, centre: Array) -> list[Stage]:
    """Give each wall to the last coordinate that it involves."""
    stages = []
    for j in range(len(centre) - 1, 0, -1):
        slope, earlier = walls[:, j], walls[:, :j]
        below, above = slope > _ZERO, slope < -_ZERO
        stage = Stage(-earlier[below] / slope[below, None], -earlier[above] / slope[above, None])
        stages.append(stage)
        walls = np.vstack([earlier[~below & ~above], _implied(stage, centre[:j])])
    return stages[::-1]


def _implied(stage: Stage, centre: Array) -> Array:
    """The nearest walls that say "each floor is below each ceiling" (Fourier and Motzkin).

    They change nothing but keep draws from dead ends: a > 0, b > 0, a + b < 1 gives a < 1.
    """
    walls = (stage.ceilings[:, None] - stage.floors).reshape(-1, len(centre))
    parts = (np.abs(stage.ceilings[:, None]) + np.abs(stage.floors)).reshape(walls.shape)
    size = np.linalg.norm(walls[:, 1:], axis=1)
    real = size > 1e-8 * (1 + parts[:, 1:].sum(axis=1))
    walls = walls[real] / size[real, None]
    nearest: Array = walls[np.argsort(walls @ centre)[:_IMPLIED]]
    return nearest
