"""What any posterior says about linear inequalities: their probability, and itself given them."""

from dataclasses import astuple, replace
from functools import partial

import numpy as np

from bayesreg.distributions.empirical import mean_error
from bayesreg.exceptions import BayesRegError
from bayesreg.posterior.adjusted import Adjusted
from bayesreg.posterior.base import Estimate, Posterior, Region
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.embedded import Embedded
from bayesreg.posterior.mixture import Mixture
from bayesreg.posterior.truncated.region import TruncatedDraws, Truncation, merge_parallel
from bayesreg.posterior.truncated.student import TruncatedT

_LEAST_LOG_PROBABILITY = -1e9  # differences of logs this large keep only seven digits
_FEWEST_IN_REGION = 200  # fewer draws cannot place the ends of a 95% interval


def log_probability(
    posterior: Posterior, region: Region, rng: np.random.Generator
) -> Estimate | None:
    """log Pr(region), or None if counting draws is the best that can be done."""
    match posterior:
        case Adjusted():
            return log_probability(posterior.at(_df_of(posterior, region)), region, rng)
        case Embedded():
            return log_probability(posterior.free, region.through(posterior.space), rng)
        case Mixture():
            return Truncation(posterior, region, rng).log_probability
        case TruncatedT() | TruncatedDraws():
            return _log_conditional(posterior.truncation, region, rng)
    return None


def truncate(
    posterior: Posterior, region: Region, size: int, rng: np.random.Generator
) -> tuple[Posterior, Estimate]:
    """The posterior given the region, of `size` draws if need be, and log Pr(region)."""
    if (own := posterior.truncated(region)) is not None:
        return own
    if isinstance(posterior, Adjusted):
        df, seed = _df_of(posterior, region), int(rng.integers(2**63))
        central, log_region = truncate(posterior.at(df), region, size, np.random.default_rng(seed))
        each = posterior.then(partial(_truncated, region, size, seed)).with_knots(df)
        each.keep(df, central)
        return each, log_region
    if isinstance(posterior, Embedded):
        free, log_region = truncate(posterior.free, region.through(posterior.space), size, rng)
        return replace(posterior, free=free), log_region
    if isinstance(posterior, Draws):
        return _truncate_draws(posterior, region)
    assert isinstance(posterior, Mixture)
    truncation = Truncation(posterior, region, rng)
    log_probability, count = truncation.estimate(for_draws=True), len(truncation.region.A)
    if count == 0 or log_probability.value == -np.inf:
        return posterior, log_probability  # the caller refuses an empty region
    if log_probability.value < _LEAST_LOG_PROBABILITY:
        raise BayesRegError(
            "The restriction lies so far from the posterior (its probability is under e^-1e9) "
            "that rounding would swamp the answer. Check its units, or state it as an equality."
        )
    inside = TruncatedT(truncation) if count == 1 else TruncatedDraws.of(truncation, size)
    return inside, log_probability


def _df_of(posterior: Adjusted, region: Region) -> float:
    """The df of a region's one linear quantity, or else the least among its coefficients'."""
    A = merge_parallel(region).A
    if len(A) == 1:
        return float(posterior.df_of(A)[0])
    return posterior.least_df(np.asarray(A.any(axis=0)))


def _truncated(region: Region, size: int, seed: int, posterior: Posterior) -> Posterior:
    return truncate(posterior, region, size, np.random.default_rng(seed))[0]


def _truncate_draws(posterior: Draws, region: Region) -> tuple[Posterior, Estimate]:
    inside = region.holds(posterior.draws.beta)
    if inside.sum() < _FEWEST_IN_REGION:
        direct = ", or with normal errors, where regions far in the tail are sampled directly"
        raise BayesRegError(
            f"Only {inside.sum()} of the {len(inside):,} draws satisfy the restriction, and "
            f"{_FEWEST_IN_REGION} are needed. Fit again with more draws"
            f"{direct if 'sigma2' in posterior.parameters else ''}."
        )
    share = inside.mean()
    error = mean_error(inside[:, None].astype(float), posterior.draws.chains)[0]
    # What is left of the chains is still in order, but their lengths differ.
    kept = posterior.draws.take(inside)._replace(chains=min(posterior.draws.chains, 1))
    return replace(posterior, draws=kept), Estimate(float(np.log(share)), float(error / share))


def _log_conditional(given: Truncation, region: Region, rng: np.random.Generator) -> Estimate:
    """log Pr(region | the truncation's region)."""
    both = Region(
        np.vstack([given.region.A, region.A]),
        np.append(given.region.lower, region.lower),
        np.append(given.region.upper, region.upper),
    )
    joint = Truncation(given.mixture, both, rng)
    if all(map(np.array_equal, astuple(joint.region), astuple(given.region))):
        return Estimate(0.0)  # the region adds nothing to what is given
    (above, error), (below, other_error) = joint.log_probability, given.log_probability
    return Estimate(min(above - below, 0.0), float(np.hypot(error, other_error)))
