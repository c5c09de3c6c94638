"""The normalising constants that a search does not visit enough models to add up.

A model's weight is its prior times its Bayes factor. Two estimators of the total weight
complement each other: one suits a posterior on few models, the other a diffuse one.
"""

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.averaging.average import WeightedModels
from bayesreg.averaging.odds import log_weights_of
from bayesreg.averaging.sampling import pooled_share, thin
from bayesreg.averaging.shrinkage import Shrinkage
from bayesreg.averaging.space import ModelSpace
from bayesreg.posterior.base import Estimate

UNKNOWN = Estimate(np.nan, np.inf)
_LEAST_WITNESSES = 4  # chains that must meet the others' models
_PRIOR_DRAWS = 2**13
_PROPOSALS = 2**11


def recapture(labels: Indices, times: Array, log_weights: Array) -> Estimate:
    """The log total weight by capture and recapture (George and McCulloch).

    The models that half of the chains found have a known total, and the other half estimate its
    share of the posterior. `labels` and `times` are (chains, steps); labels index `log_weights`.
    """
    values, errors, half = [], [], len(labels) // 2
    halves = slice(half), slice(half, None)
    for finders, judges in halves, halves[::-1]:
        found = np.zeros(len(log_weights), dtype=bool)
        found[labels[finders]] = True
        met = found[labels[judges]]
        inside, outside = (times[judges] * met).sum(axis=1), (times[judges] * ~met).sum(axis=1)
        if np.count_nonzero(inside) < _LEAST_WITNESSES:
            return UNKNOWN
        share, error = pooled_share(inside, outside)
        values.append(special.logsumexp(log_weights[found]) - np.log(share))
        errors.append(error / share)
    # The halves rest on the same meetings, so their errors do not average away.
    return Estimate(float(np.mean(values)), float(np.mean(errors)))


def bridge(
    space: ModelSpace, shrinkage: Shrinkage, sample: WeightedModels, rng: np.random.Generator
) -> Estimate:
    """The log total weight by bridge sampling (Meng and Wong), against independent terms."""
    eligible = _eligible(space, sample.models)
    rates = (sample.weights @ sample.models + 1e-3) / (sample.weights @ eligible + 2e-3)

    def log_ratio(models: Mask) -> Array:
        chances = np.log(np.where(models, rates, 1 - rates)) * _eligible(space, models)
        return np.asarray(log_weights_of(space, shrinkage, models) - chances.sum(axis=1))

    visited, proposed = log_ratio(sample.models), log_ratio(_draw(space, rates, _PROPOSALS, rng))
    value = float(np.median(visited))
    for _ in range(100):
        ours, theirs = special.expit(value - visited), special.expit(proposed - value)
        overlap = sample.weights @ ours
        if not (overlap > 0 and theirs.any()):
            return UNKNOWN
        value += np.log(theirs.mean() / overlap) / 2
    assert sample.chains is not None
    by_chain = sample.chains == np.unique(sample.chains)[:, None]
    inside, whole = by_chain @ (sample.weights * ours), by_chain @ sample.weights
    chain_error = pooled_share(inside, whole - inside)[1] / overlap
    proposal_error = (theirs / theirs.mean()).std() / np.sqrt(_PROPOSALS)
    return Estimate(float(value), float(np.hypot(chain_error, proposal_error)))


def log_prior_mass(space: ModelSpace, rng: np.random.Generator) -> Estimate:
    """The log prior probability that heredity and rank allow a model, by importance sampling."""
    if space.unconstrained:
        return Estimate(0.0)
    # Each proposal has a uniform rate of its own; higher ones give more terms than there are rows.
    top = 1.0 if any(space.parents) else min(1.0, 2 * (space.df + 10) / space.optional)
    models = _draw(space, rng.uniform(0, top, (_PRIOR_DRAWS, 1)), _PRIOR_DRAWS, rng)
    models = models[models @ space.widths <= space.df]
    sizes = models.sum(axis=1) - space.forced
    a, b = sizes + 1, _eligible(space, models).sum(axis=1) - sizes + 1
    log_proposal = special.betaln(a, b) + np.log(special.betainc(a, b, top) / top)
    log_ratios = space.log_prior[sizes] - log_proposal
    ratios = np.exp(log_ratios - log_ratios.max())
    if not space.full_rank:
        checked, ratios = thin(ratios, _PRIOR_DRAWS // 8, rng)
        ratios *= np.isfinite(space.unexplained(models[checked]))
    ratios = np.pad(ratios, (0, _PRIOR_DRAWS - len(ratios)))
    error = ratios.std() / ratios.mean() / np.sqrt(_PRIOR_DRAWS)
    return Estimate(float(log_ratios.max() + np.log(ratios.mean())), float(error))


def _draw(space: ModelSpace, rates: Array, count: int, rng: np.random.Generator) -> Mask:
    """Models in which each term whose parents are in enters at its rate."""
    models: Mask = rng.random((count, len(space.widths)), dtype=np.float32) < rates
    models[:, : space.forced] = True
    return models & space.eligible(models)


def _eligible(space: ModelSpace, models: Mask) -> Mask:
    """The optional terms whose parents are in each model."""
    return space.eligible(models) & (np.arange(len(space.widths)) >= space.forced)
