"""Sums of effects that move every row's index alike, as a factor without interactions does.

Such a sum is Σ w g(η + c), for one c at each level and setting. Between the points of a fine grid,
g is a cubic to about seven digits. So each row hands its weight to the four nearest points, once
for each draw, and every sum then runs over the grid in place of the rows.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg._util.tolerances import TINY_BLOCK
from bayesreg.design import Rows
from bayesreg.likelihoods.outcomes.family import Prediction, Values
from bayesreg.posterior.base import Sample
from bayesreg.results.margins.responses import Change, Response

_LEAST_SETTINGS, _LEAST_DIFFERENCES = 4, 8  # that repay a grid, of derivatives and of a factor
_ROWS_PER_POINT = 3  # with fewer, a grid saves little
_MOST_POINTS = 600  # in a grid, which is held for every draw
#: Takes the sums of w, wt, wt² and wt³ in an interval to the weights at t = −1, 0, 1 and 2.
_LAGRANGE = np.linalg.inv(np.vander(np.arange(-1, 3), increasing=True)).T


class _Grid(NamedTuple):
    points: Array  # (K,)
    weights: Array  # (K, S)
    others: Values

    def total(self, g: Prediction, shift: Array) -> Array:
        """(outcomes, S) values of Σ w g(η + shift)."""
        step, total = max(TINY_BLOCK // len(shift), 1), np.zeros(())
        for at in (slice(start, start + step) for start in range(0, len(self.points), step)):
            values = g((self.points[at, None] + shift).T, self.others)
            total = total + np.einsum("osk,ks->os", values, self.weights[at])
        return total


def binned_sums(
    response: Response, sample: Sample, settings: Iterable[tuple[Rows, list[Change]]], w: Array
) -> dict[int, Array]:
    """(settings, outcomes, draws) sums of the effects for which a grid is right and quicker."""
    rows, beta, found = None, sample.beta, dict[int, Array]()
    moves: list[Array] = []  # of a row of X, from the first setting to each
    constant: dict[int, list[Change]] = defaultdict(list)
    for here, changes in settings:
        rows = rows or here
        if np.ptp(here.X - rows.X, axis=0).any():
            return found
        moves.append(here.X[0] - rows.X[0])
        for e, change in enumerate(changes):
            if len(change.d) == 1 and (change.base is None or len(change.base) == 1):
                constant[e].append(change)
    assert rows is not None
    for columns, effects in _sharing_a_grid(constant, len(moves)):
        X, shifts = rows.X.copy(), np.array(moves)
        X[:, columns] = shifts[:, columns] = 0
        if (grid := _grid(response, sample, replace(rows, X=X), w)) is None:
            continue
        sums = []
        for s, shift in enumerate(shifts @ beta.T):
            own = [constant[e][s] for e in effects]
            sizes = [beta[:, change.columns] @ change.d[0] for change in own]
            if (base := own[0].base) is None:
                sums.append(grid.total(response.slope, shift) * np.array(sizes)[:, None])
            else:
                start = shift + beta[:, columns] @ base[0]
                before, *after = (grid.total(response.value, start + c) for c in [0, *sizes])
                sums.append(np.array(after) - before)
        found.update(zip(effects, np.stack(sums, axis=1), strict=True))
    return found


def _sharing_a_grid(
    constant: dict[int, list[Change]], settings: int
) -> Iterator[tuple[list[int], list[int]]]:
    """The derivatives, and each factor's differences, with the columns that their grid omits."""
    sets: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for e, own in constant.items():
        if len(own) == settings:
            sets[() if own[0].base is None else tuple(own[0].columns)].append(e)
    for columns, effects in sets.items():
        many = len(effects) > 1 and len(effects) * settings >= _LEAST_DIFFERENCES
        if many if columns else settings >= _LEAST_SETTINGS:
            yield list(columns), effects


def _grid(response: Response, sample: Sample, rows: Rows, w: Array) -> _Grid | None:
    """The grid that stands for these rows; None if their indices span too many points."""
    S, first, most = len(sample.beta), 0.0, min(len(w) / _ROWS_PER_POINT, _MOST_POINTS)
    moments, step, draws = np.zeros((4, 0, S)), max(2 * TINY_BLOCK // S, 1), np.arange(S)
    for part in (slice(start, start + step) for start in range(0, len(w), step)):
        eta, others = response.indices(rows.take(part), sample)
        t = np.divide(eta.T, response.spacing, order="C")
        t -= (k := np.floor(t))
        first = first if moments.size else k.min()
        below, above = max(first - k.min(), 0), max(k.max() + 1 - first - moments.shape[1], 0)
        if not moments.shape[1] + below + above < most:
            return None
        if below or above:
            moments, first = (
                np.pad(moments, [(0, 0), (int(below), int(above)), (0, 0)]),
                first - below,
            )
        at, power = (k * S + (draws - first * S)).astype(np.intp).ravel(), w[part].repeat(S)
        for moment in moments:
            np.add.at(moment.ravel(), at, power)
            power *= t.ravel()
    weights = np.zeros((moments.shape[1] + 3, S))
    for j, shares in enumerate(np.tensordot(_LAGRANGE, moments, 1)):
        weights[j : j + len(shares)] += shares
    return _Grid(
        (first - 1 + np.arange(len(weights), dtype=float)) * response.spacing, weights, others
    )
