"""Derivatives of a function that is known only by its values, as a term of a formula is.

No one step suits every row: log(x) needs a tiny one near 0, and log(1 + x) a large one. So each row
shrinks its own step until its difference quotients, extrapolated to a step of zero, agree (Ridders,
1982, Advances in Engineering Software 4, 75-76). The two sides are taken apart, so that no step
crosses a kink or leaves the function's domain.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from bayesreg._util.arrays import Array, Indices

#: Gives (m, c) values at m points, each in its own row of the data; NaN where there are none.
RowFunction: TypeAlias = Callable[[Array, Indices], Array]

_FIRST_STEP = 0.1 / np.e  # of the variable's scale; irrational, so in step with no period
_SHRINK = 3.7  # not a power of 2, or rounded differences could agree exactly
_ORDER = 4  # quotients in one extrapolation, which is then exact for a quartic
_SETTLED, _USABLE = 1e-9, 1e-5  # relative errors
_UNBOUNDED = 1e3  # one side's quotients over the other's
_ROUNDING = 8 * np.finfo(float).eps
_MANY, _SPACING = 10_000, 12  # among this many points, one in 12 is differenced at first
_CELLS, _ZOOMS = 8, 13  # a search for jumps narrows its intervals 8-fold, 13 times


@np.errstate(all="ignore")
def derivative(f: RowFunction, x: Array, scale: Array | float) -> Array:
    """The (n, c) derivatives of f at x; NaN in a row that has none. Steps start below `scale`.

    At a kink it is the mean of the two slopes, and at the end of f's domain the one that exists.

    Examples
    --------
    >>> x = np.array([1e-30, 2.0, 5.0])
    >>> derivative(lambda t, _: np.column_stack([np.log(t), abs(t - 2)]), x, 5.0).round(9)
    array([[ 1.e+30, -1.e+00],
           [ 5.e-01,  0.e+00],
           [ 2.e-01,  1.e+00]])
    """
    values = f(x, np.arange(len(x)))
    step = np.full(len(x), _FIRST_STEP) * scale
    left, right = _one_sided(f, x, values, -step), _one_sided(f, x, values, step)
    better = np.where(left.error < right.error, left.slope, right.slope)
    sizes = np.abs(left.slope) + np.abs(right.slope)
    kink = np.abs(left.slope - right.slope) > 10 * _USABLE * sizes
    slopes = np.where(kink, (left.slope + right.slope) / 2, better)
    # Quotients that grow without settling mark a jump or a vertical tangent.
    for side, other in ((left, right), (right, left)):
        slopes[np.isnan(side.slope) & (side.largest > _UNBOUNDED * other.largest)] = np.nan
    return slopes


@np.errstate(all="ignore")
def sorted_derivative(f: RowFunction, x: Array, scale: Array) -> Array:
    """`derivative` at increasing x, of a function that is the same in every row.

    Among many points only some are differenced. Between two of those, the cubic with their values
    and slopes gives the others', provided that it also gives their values.
    """
    if len(x) < _MANY:
        return derivative(f, x, scale)
    knots = np.append(np.arange(0, len(x) - 1, _SPACING), len(x) - 1)
    values, ends = f(x, np.arange(len(x))), derivative(f, x[knots], scale[knots])
    width, cell = np.diff(x[knots])[:, None], np.arange(len(x) - 1) // _SPACING
    chord, left, right = np.diff(values[knots], axis=0) / width, ends[:-1], ends[1:]
    allowed = _SETTLED / 10 * np.abs(chord) * width - _ROUNDING * np.abs(values[knots[1:]])
    b, c, d = left[cell], (3 * chord - 2 * left - right)[cell], (left + right - 2 * chord)[cell]
    h = (x[:-1] - x[knots[cell]])[:, None]
    t = h / width[cell]
    misfit = np.abs(values[knots[cell]] + h * (b + t * (c + t * d)) - values[:-1])
    slopes = np.vstack([b + t * (2 * c + 3 * t * d), ends[-1]])
    fits = np.logical_and.reduceat((misfit <= allowed[cell]).all(axis=1), knots[:-1])
    if len(rest := np.flatnonzero(~fits[cell])):
        slopes[rest] = derivative(f, x[rest], scale[rest])
    return slopes


class _Side(NamedTuple):
    """What the difference quotients on one side show."""

    slope: Array  # NaN if they do not settle
    error: Array  # relative
    largest: Array  # of the quotients, in size


def _one_sided(f: RowFunction, x: Array, values: Array, step: Array) -> _Side:
    """Shrink the step until the quotients settle, in each row and column."""
    side = _Side(*(np.full(values.shape, start) for start in (np.nan, np.inf, 0.0)))
    rows, unsettled = np.arange(len(x)), np.ones(values.shape, dtype=bool)
    best, least, largest = (start.copy() for start in side)  # of the rows that are left
    steps: list[Array] = []
    quotients: list[Array] = []
    shrunk = 1.0
    while len(rows):
        moved = x + step
        h, there = (moved - x)[:, None], f(moved, rows)  # the step that rounding allows
        steps = [*steps[1 - _ORDER :], h]
        quotients = [*quotients[1 - _ORDER :], (there - values) / h]
        largest = np.fmax(largest, np.abs(quotients[-1]))
        step, shrunk = step / _SHRINK, shrunk * _SHRINK
        if len(steps) < _ORDER:
            continue
        slope, change = _extrapolate(steps, quotients)
        size = np.maximum(np.abs(quotients[-1]), np.abs(quotients[-2]))
        # Where the slope is 0, as that of x^1.5 is at 0, the quotients only fade away.
        last = (np.abs(step) <= 4 * np.abs(np.spacing(x)))[:, None]
        size, rounding = np.where(last, largest, size), _ROUNDING * np.abs(there / h)
        settled = change <= _SETTLED * size + rounding
        # Equal values mean that f is flat, until the step is so small that they may be rounded.
        noise = np.where(size > 0, rounding / size, float(shrunk * _SETTLED > 1))
        error = _relative(change, size) + noise
        error = np.where(settled & (least > _USABLE), np.minimum(error, _USABLE), error)
        improved = unsettled & (error < least)
        np.copyto(best, slope, where=improved)
        np.copyto(least, error, where=improved)
        unsettled &= ~(last | settled | ((noise > least) & (least <= _USABLE)))
        if len(done := np.flatnonzero(~unsettled.any(axis=1))):
            usable, at = least[done] <= _USABLE, rows[done]
            side.slope[at] = np.where(usable, best[done], np.nan)
            side.error[at] = np.where(usable, least[done], np.inf)
            side.largest[at] = largest[done]
            going = partial(np.take, indices=np.flatnonzero(unsettled.any(axis=1)), axis=0)
            rows, x, values, unsettled = going(rows), going(x), going(values), going(unsettled)
            best, least, largest, step = going(best), going(least), going(largest), going(step)
            steps, quotients = list(map(going, steps[1:])), list(map(going, quotients[1:]))
    return side


def _extrapolate(steps: list[Array], quotients: list[Array]) -> tuple[Array, Array]:
    """The quotients' polynomial at a step of 0, by Neville's rule, and what its last term adds."""
    table = previous = quotients
    for gap in range(1, len(steps)):
        pairs = zip(table, table[1:], steps, steps[gap:], strict=False)
        previous, table = table, [b + (b - a) * (near / (far - near)) for a, b, far, near in pairs]
    return table[0], np.abs(table[0] - previous[-1])


def _relative(error: Array, size: Array) -> Array:
    """The relative error, which is infinite if it is unknown."""
    ratio = np.where(error == 0, 0, error / size)
    return np.where(np.isnan(ratio), np.inf, ratio)


@np.errstate(all="ignore")
def jumps(f: RowFunction, points: Array) -> bool:
    """Whether f jumps between some sorted points. The i-th interval is searched in row i.

    Each interval is narrowed to the part whose rise is least like the others'. A jump is a rise
    that stays the same as its interval vanishes.

    Examples
    --------
    >>> points = np.array([-1.0, 0.3, 2.0])
    >>> [jumps(lambda t, _: g(t)[:, None], points) for g in (np.abs, np.sign)]
    [False, True]
    """
    lower, upper, each = points[:-1], points[1:], np.arange(len(points) - 1)
    # No interval narrows past the spacing of floats, at which every function has steps.
    grain = np.maximum(100 * np.abs(np.spacing(upper)) / (upper - lower) * _CELLS, _USABLE)
    rises: list[Array] = []
    size, least = None, grain
    for _ in range(_ZOOMS):
        grid = np.linspace(lower, upper, _CELLS + 1, axis=1)
        values = f(grid.ravel(), each.repeat(_CELLS + 1)).reshape(*grid.shape, -1)
        size = np.nan_to_num(np.abs(values)).max(axis=(0, 1)) if size is None else size
        rise = np.diff(values, axis=1) / size
        least = grain * np.nan_to_num(np.abs(rise)).max(axis=(1, 2)) if not rises else least
        odd = np.nan_to_num(np.abs(rise - np.median(rise, axis=1, keepdims=True))).max(axis=2)
        cell = odd.argmax(axis=1)
        lower, upper = grid[each, cell], grid[each, cell + 1]
        rises.append(odd[each, cell])
    beyond_rounding = rises[-1] > np.maximum(least, _SETTLED)
    return bool((beyond_rounding & np.isclose(rises[-1], rises[-4], rtol=1e-3, atol=0)).any())
