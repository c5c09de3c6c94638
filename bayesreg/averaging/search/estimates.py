"""What a search estimates, with Monte Carlo errors from the spread between its chains.

These are the inclusion probabilities, and the normalising constant Σ prior × Bayes factor. For
that, capture-recapture suits a posterior on few models, and bridge sampling a diffuse one.
"""

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.averaging.average import WeightedModels, thin
from bayesreg.averaging.bayes_factors import PriorOnG
from bayesreg.averaging.search.chains import log_weights_of
from bayesreg.averaging.space import ModelSpace
from bayesreg.inference.mcmc.bridge import solve_bridge
from bayesreg.posterior.base import Estimate

_DAMPING = 50  # flips added to each term's count, so that a term that hardly moves corrects nothing
_EXCURSION = 64  # steps that a visit to a minor mode may last
UNKNOWN = Estimate(np.nan, np.inf)
_LEAST_RECAPTURES = 4  # chains that must meet the others' models
_PRIOR_DRAWS, _PROPOSALS = 2**13, 2**11  # enough for errors of a few per cent
_PSEUDOCOUNT = 1e-3  # keeps the proposal's inclusion rates off 0 and 1
_VARIANCE_FLOOR = 1e-3  # keeps the R-hat of a term that is all but certain near 1


class InclusionTotals:
    """Rao-Blackwellised inclusion probabilities, each state weighted by its holding time.

    At equilibrium a term enters as often as it leaves, so expected entries less exits, `drift`,
    has mean zero and serves as a control variate (Dellaportas and Kontoyiannis 2012).
    """

    def __init__(self, chains: int, terms: int) -> None:
        # Leaving out is totalled apart from taking in, so that small values keep their digits.
        self.inside, self.outside, self.drift = np.zeros((3, chains, terms))
        self.flips = np.zeros(terms)
        self.steps = 0
        # Sums of products of (1, indicators) and (1, probabilities), over every few steps.
        self.products = np.zeros((terms + 1, terms + 1))
        self._stride = 1 + terms // 16

    def add(self, inside: Mask, odds: Array, rates: Array, times: Array, chosen: Indices) -> None:
        """Count one step, in which each term would flip with these `odds` and at these `rates`."""
        staying = times[:, None] / (1 + odds)
        flipping = staying * odds
        included = np.where(inside, staying, flipping)
        self.inside += included
        self.outside += np.where(inside, flipping, staying)
        self.drift += times[:, None] * np.where(inside, -rates, rates)
        self.flips += np.bincount(chosen, minlength=len(self.flips))
        if self.steps % self._stride == 0:
            indicators = np.column_stack([np.ones(len(times)), inside])
            self.products += indicators.T @ np.column_stack([times, included])
        self.steps += 1

    def probabilities(self) -> tuple[Array, Array, Array]:
        """Each term's probability of being in, of being out, and the error of either."""
        inclusion, error = pooled_share(self.inside, self.outside)
        exclusion = pooled_share(self.outside, self.inside)[0]
        means = self.products / self.products[0, 0]
        cov = means[1:, 1:] - np.outer(means[1:, 0], means[0, 1:])
        total = (self.inside + self.outside)[:, 0].sum()
        correction = (self.drift * (2 / (self.flips + _DAMPING))) @ cov * total
        corrected, smaller = pooled_share(self.inside + correction, self.outside - correction)
        shift = corrected - inclusion
        # The correction is linear, so it is trusted only where it helps and is modest.
        rarer = np.minimum(inclusion, exclusion)
        helps = (smaller < error) & (np.abs(shift) < rarer / 2)
        shift, error = np.where(helps, shift, 0.0), np.where(helps, smaller, error)
        # Chains agree about what none of them met, so allow for one excursion that all missed.
        step = 1 / (self.steps * len(self.inside))
        missed = np.clip(rarer / 2, step, _EXCURSION * step)
        return inclusion + shift, exclusion - shift, np.hypot(error, missed)

    def rhat(self) -> Array:
        """Gelman and Rubin's ratio, √(total / within-chain variance), for each term."""
        shares = self.inside / (self.inside + self.outside)
        within = (shares * (1 - shares)).mean(axis=0)
        return np.asarray(np.sqrt(1 + shares.var(axis=0, ddof=1) / (within + _VARIANCE_FLOOR)))


def recapture(labels: Indices, times: Array, log_weights: Array) -> Estimate:
    """The log total weight by capture and recapture (George and McCulloch).

    The models that half of the chains found have a known total, and the other half estimate its
    share of the posterior. `labels` and `times` are (chains, steps); labels index `log_weights`.
    """
    values, errors, half = [], [], len(labels) // 2
    halves = slice(half), slice(half, None)
    for first, second in halves, halves[::-1]:
        found = np.zeros(len(log_weights), dtype=bool)
        found[labels[first]] = True
        met = found[labels[second]]
        inside, outside = (times[second] * met).sum(axis=1), (times[second] * ~met).sum(axis=1)
        if np.count_nonzero(inside) < _LEAST_RECAPTURES:
            return UNKNOWN
        share, error = pooled_share(inside, outside)
        values.append(special.logsumexp(log_weights[found]) - np.log(share))
        errors.append(error / share)
    # The halves rest on the same meetings, so their errors do not average away.
    return Estimate(float(np.mean(values)), float(np.mean(errors)))


def bridge(
    space: ModelSpace, g_prior: PriorOnG, sample: WeightedModels, rng: np.random.Generator
) -> Estimate:
    """The log total weight by bridge sampling (Meng and Wong), against independent terms."""
    eligible = sample.weights @ _eligible(space, sample.models)
    rates = (sample.weights @ sample.models + _PSEUDOCOUNT) / (eligible + 2 * _PSEUDOCOUNT)

    def log_ratio(models: Mask) -> Array:
        chances = np.log(np.where(models, rates, 1 - rates)) * _eligible(space, models)
        return np.asarray(log_weights_of(space, g_prior, models) - chances.sum(axis=1))

    visited, proposed = log_ratio(sample.models), log_ratio(_draw(space, rates, _PROPOSALS, rng))
    solution = solve_bridge(visited, sample.weights * _PROPOSALS, proposed)
    if solution is None:
        return UNKNOWN
    value, at_proposed, at_visited = solution
    assert sample.chains is not None
    by_chain = sample.chains == np.unique(sample.chains)[:, None]
    inside, whole = by_chain @ (sample.weights * at_visited), by_chain @ sample.weights
    chain_error = pooled_share(inside, whole - inside)[1] / inside.sum()
    proposal_error = at_proposed.std() / at_proposed.mean() / np.sqrt(_PROPOSALS)
    return Estimate(value, float(np.hypot(chain_error, proposal_error)))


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


def pooled_share(inside: Array, outside: Array) -> tuple[Array, Array]:
    """The pooled ratio inside / (inside + outside) over chains (axis 0), and its error."""
    total = (inside + outside).sum(axis=0)
    inside, outside = inside / total, outside / total
    share, rest = inside.sum(axis=0), outside.sum(axis=0)
    deviations = inside * rest - outside * share
    return share, np.sqrt((deviations**2).sum(axis=0) * len(inside) / (len(inside) - 1))
