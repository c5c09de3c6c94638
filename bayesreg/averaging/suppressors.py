"""Starts for backward elimination where the rows are too few for the full model to be one.

Columns that matter only together are nearly collinear, and the response follows what is left of
one given the others. So each column is regressed on the rest by forward selection, and the sets
that then explain the response best are the starts.
"""

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.tolerances import LARGE_BLOCK
from bayesreg.averaging.chains import Chains
from bayesreg.averaging.shrinkage import Shrinkage
from bayesreg.averaging.space import ModelSpace

_STARTS = 4
_MOST_STEPS = 40
_WORK = 2e10  # multiplications, beyond which fewer steps are taken
_SPENT = 1e-12  # the squared length of a column of which nothing is left


def suppressor_models(space: ModelSpace, shrinkage: Shrinkage, base: Chains) -> Mask:
    """The model of `base`, with each of the most promising sets of columns added to it."""
    Q, q = base.Q[0], int(base.q[0]) + base.base
    X, y = base.X - base.X @ Q.T @ Q, base.y - Q @ base.y @ Q
    live = np.flatnonzero(np.einsum("jr,jr->j", X, X) > _SPENT)
    affordable = max(int(_WORK / (X.size * len(X))), 8)
    steps = min(_MOST_STEPS, affordable, (space.df - q) // 2, len(live) - 1)
    if steps < 1:
        return base.included[:0]
    X = X[live] / np.linalg.norm(X[live], axis=1, keepdims=True)
    blocks = np.array_split(np.arange(len(X)), min(1 + X.size * steps // LARGE_BLOCK, len(X)))
    parts = [_forward_selection(X, y, block, steps) for block in blocks]
    picks, unexplained = map(np.concatenate, zip(*parts, strict=True))
    sizes = np.broadcast_to(np.arange(2, steps + 2), unexplained.shape)
    scores = shrinkage.log_bf(q + sizes.ravel(), unexplained.ravel()).reshape(sizes.shape)
    scores += space.log_prior[np.minimum(base.included.sum() + sizes, space.optional)]
    # A set is worth a try if some column lifts it, whatever the columns before that one cost.
    lifts = (scores - np.minimum.accumulate(scores, axis=1)) + np.maximum(scores - scores[:, :1], 0)
    best = np.argsort(-lifts.max(axis=1), kind="stable")[:_STARTS]
    models = np.zeros((len(best), len(space.widths)), dtype=bool)
    models[:, space.forced :] = base.included
    for model, j in zip(models, best, strict=True):
        columns = live[[j, *picks[j, : lifts[j].argmax() + 1]]]
        model[space.term_of_column[base.base + columns]] = True
    models = space.with_parents(models)
    models = models[models @ space.widths <= space.df]
    return np.asarray(models[np.isfinite(space.unexplained(models)), space.forced :])


def _forward_selection(X: Array, y: Array, targets: Indices, steps: int) -> tuple[Indices, Array]:
    """For each target row of X: the rows picked to explain it, and y's SSE on it and them."""
    count, each = len(targets), np.arange(len(targets))
    left, response = X[targets], np.tile(y, (count, 1))
    basis = np.zeros((count, steps, len(y)))
    picks, sse = np.empty((count, steps), dtype=np.intp), np.empty((count, steps))
    for step in range(steps):
        likeness = np.abs(left @ X.T)
        likeness[each, targets] = 0
        picks[:, step] = likeness.argmax(axis=1)
        new, Q = X[picks[:, step], None], basis[:, :step]
        basis[:, step] = direction = _unit((new - new @ Q.mT @ Q)[:, 0])
        left, response = _without(left, direction), _without(response, direction)
        sse[:, step] = (_without(response, _unit(left)) ** 2).sum(axis=1)
    return picks, sse


def _unit(rows: Array) -> Array:
    """Each row at length 1, or 0 if nothing is left of it."""
    squares = (rows**2).sum(axis=1, keepdims=True)
    return np.asarray(rows / np.sqrt(np.where(squares > _SPENT, squares, np.inf)))


def _without(rows: Array, directions: Array) -> Array:
    return np.asarray(rows - (rows * directions).sum(axis=1, keepdims=True) * directions)
