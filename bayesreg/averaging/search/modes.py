"""The modes of the posterior over models that a chain cannot reach one term at a time.

Terms that matter only together, such as a total and its parts, form a mode behind a valley of
improbable models. Forward selection never crosses it, but backward elimination from any model that
holds all of those terms arrives there.
"""

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.tolerances import LARGE_BLOCK
from bayesreg.averaging.bayes_factors import PriorOnG
from bayesreg.averaging.search.chains import Chains, ScoredChains
from bayesreg.averaging.space import ModelSpace
from bayesreg.linalg.least_squares import least_squares

_MOST_MODES = 8  # each pair of them is a jump, and each jump is tried less often
_NEGLIGIBLE = 20.0  # log odds against a mode, beyond which it is ignored
_DEEP = 4.0  # log odds against a valley, beyond which chains seldom cross it
_ONE_BY_ONE = 200  # larger models lose a twentieth of their terms at a step
_GAIN = 1e-6  # log odds of a flip that counts as an improvement
_STARTS, _MOST_STEPS = 4, 40  # sets of suppressors, and columns in one; each costs an elimination
_WORK = 2e10  # multiplications, beyond which fewer steps are taken
_SPENT = 1e-12  # the squared length of a column of which nothing is left


def separate_modes(space: ModelSpace, g_prior: PriorOnG) -> Mask:
    """The model that stepwise selection finds, then the probable modes that are cut off from it."""

    def at(models: Mask) -> ScoredChains:
        return ScoredChains(space, g_prior, np.array(models, ndmin=2))

    stepwise = at(np.zeros(space.optional, dtype=bool))
    level, modes = _climb(stepwise)[0], [stepwise.included[0]]
    peaks = [modes[0]]
    if len(space.columns) <= space.df:
        peaks += _eliminate(_fill(at(_independent_terms(space))))
    if 2 * len(space.columns) > space.df:
        for start in suppressor_models(space, g_prior, stepwise):
            peaks += _eliminate(at(start), floor=level - _NEGLIGIBLE)
    found = at(np.unique(peaks, axis=0))
    levels = _climb(found)
    for i in np.argsort(-levels, kind="stable"):
        mode = found.included[i]
        if len(modes) == _MOST_MODES or levels[i] < levels.max() - _NEGLIGIBLE:
            break
        if all(_valley(at(mode), other) > _DEEP for other in modes):
            modes.append(mode)
    return np.array(modes)


def _independent_terms(space: ModelSpace) -> Mask:
    """The optional terms that take no part in any exact dependence, and whose parents take none."""
    terms = np.ones(len(space.widths), dtype=bool)
    if not space.full_rank:
        terms[space.term_of_column[least_squares(space.factor, space.rounding).dependent]] = False
    return np.asarray((terms & space.eligible(terms[None])[0])[space.forced :])


def _fill(chain: ScoredChains) -> ScoredChains:
    """Add terms, the best first, until rank allows no more."""
    while (entering := np.where(chain.included, -np.inf, chain.odds()[1])).max() > -np.inf:
        chain.flip(np.array([0]), entering.argmax(axis=1))
    return chain


def _eliminate(chain: ScoredChains, floor: float = -np.inf) -> list[Mask]:
    """Drop terms, the least useful first, and return the best models that are peaks on the way."""
    inside, peaks, rising = chain.included[0], [], True
    while size := int(inside.sum()):
        levels, log_odds = chain.odds()
        leaving = np.where(inside, log_odds[0], -np.inf)
        if rising and leaving.max() <= 0 and levels[0] > floor:
            peaks.append((levels[0], inside.copy()))
        rising = leaving.max() > 0
        if leaving.max() == -np.inf:  # rank is in doubt even without a term
            break
        if size > _ONE_BY_ONE and rising:
            weakest = np.argsort(-leaving)[: size // 20]
            inside[weakest[leaving[weakest] > 0]] = False
            chain.rebuild()
        else:
            chain.flip(np.array([0]), leaving.argmax(axis=0, keepdims=True))
    return [model for _, model in sorted(peaks, key=lambda peak: -peak[0])[:_MOST_MODES]]


def _climb(chains: ScoredChains) -> Array:
    """Make the best flip for as long as one helps, and return the log weights reached."""
    for _ in range(2 * chains.space.optional + 1):
        levels, log_odds = chains.odds()
        if not len(moving := np.flatnonzero(log_odds.max(axis=1) > _GAIN)):
            break
        chains.flip(moving, log_odds[moving].argmax(axis=1))
    return levels


def _valley(chain: ScoredChains, goal: Mask) -> float:
    """How far the log weight falls below that of both ends, on a greedy path to `goal`."""
    levels = []
    while True:
        level, log_odds = chain.odds()
        levels.append(level[0])
        if not (differing := chain.included != goal).any():
            return float(min(levels[0], levels[-1]) - min(levels))
        if (towards := np.where(differing, log_odds, -np.inf)).max() == -np.inf:
            return np.inf
        chain.flip(np.array([0]), towards.argmax(axis=1))


def suppressor_models(space: ModelSpace, g_prior: PriorOnG, base: Chains) -> Mask:
    """Starts for backward elimination, where the full model is too large: `base` plus a set each.

    Suppressor variables are nearly collinear, and y follows what is left of one given the others.
    So each column is regressed on the rest, and the sets that then explain y best are taken.
    """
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
    scores = g_prior.log_bf(q + sizes.ravel(), unexplained.ravel()).reshape(sizes.shape)
    scores += space.log_prior[np.minimum(base.included.sum() + sizes, space.optional)]
    # A set is worth a try if some column lifts it, whatever the columns before that one cost.
    lifts = (scores - np.minimum.accumulate(scores, axis=1)) + np.maximum(scores - scores[:, :1], 0)
    best = np.argsort(-lifts.max(axis=1), kind="stable")[:_STARTS]
    models = space.with_forced(base.included.repeat(len(best), axis=0))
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
        similarity = np.abs(left @ X.T)
        similarity[each, targets] = 0
        picks[:, step] = similarity.argmax(axis=1)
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
