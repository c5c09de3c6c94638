"""Finds probable models that a chain cannot reach one term at a time.

Terms that matter only together, such as a total and its parts, form a mode behind a valley of
improbable models. Forward moves never cross it, but backward elimination from any model that holds
all of those terms arrives there.
"""

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.averaging.odds import ScoredChains
from bayesreg.averaging.shrinkage import Shrinkage
from bayesreg.averaging.space import ModelSpace
from bayesreg.averaging.suppressors import suppressor_models
from bayesreg.linalg.least_squares import least_squares

_MOST_MODES = 8
_NEGLIGIBLE = 20.0  # log odds against a mode, beyond which it is ignored
_DEEP = 4.0  # log odds against a valley, beyond which chains seldom cross it
_ONE_BY_ONE = 200  # larger models lose a twentieth of their terms at a step
_GAIN = 1e-6  # log odds of a flip that counts as an improvement


def separate_modes(space: ModelSpace, shrinkage: Shrinkage) -> Mask:
    """The model that stepwise selection finds, then the probable modes that are cut off from it."""

    def at(models: Mask) -> ScoredChains:
        return ScoredChains(space, shrinkage, np.array(models, ndmin=2))

    stepwise = at(np.zeros(space.optional, dtype=bool))
    level, modes = _climb(stepwise)[0], [stepwise.included[0]]
    peaks = [modes[0]]
    if len(space.columns) <= space.df:
        peaks += _eliminate(_fill(at(_independent_terms(space))))
    if 2 * len(space.columns) > space.df:
        for start in suppressor_models(space, shrinkage, stepwise):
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
