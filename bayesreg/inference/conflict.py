"""Whether a stated prior and the data sharply disagree, by how surprising the data were."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayesreg.inference.base import Regression
from bayesreg.inference.conjugate import stack_prior
from bayesreg.linalg.triangular import inverse

_SURPRISE = 1e-3  # a prior predictive tail area
_CERTAIN = 1e9  # degrees of freedom at which an F is the χ² of a known σ², for these tails


@dataclass(frozen=True)
class Conflict:
    """The parts of a prior that the data contradict."""

    coefficients: list[str]  # furthest from their prior first; empty if they agree
    variance: bool


def find_conflict(regression: Regression) -> Conflict:
    """Two F tests of the prior predictive: of the residual variance, and of b against the mean."""
    statistic, prior = regression.statistic, regression.prior
    fit = statistic.ols
    df = statistic.free_rows - fit.rank
    prior = replace(prior, nu=min(prior.nu, _CERTAIN))
    variance = False
    if prior.nu > 0 and df > 0:
        tail = special.fdtr(df, prior.nu, fit.sse / df / prior.s2)
        variance = bool(min(tail, 1 - tail) < _SURPRISE / 2)
    squares, seen = prior.nu * prior.s2 + fit.sse, fit.rank - int(prior.flat.sum())
    if seen <= 0 or squares == 0:
        return Conflict([], variance)
    s2 = squares / (prior.nu + df)
    if not prior.scaled:
        prior = replace(prior, root=prior.root * np.sqrt(s2))
    gap = max(stack_prior(statistic.R, prior)[-1, -1] ** 2 - fit.sse, 0)
    jointly = special.fdtrc(seen, prior.nu + df, gap / seen / s2) < _SURPRISE
    stated = np.flatnonzero(~prior.flat)
    spreads = (inverse(prior.root) ** 2).sum(axis=1) + (fit.basis[stated] ** 2).sum(axis=1)
    distances = np.abs(fit.b - prior.mean)[stated] / np.sqrt(s2 * spreads)
    distances[fit.dependent[stated]] = 0
    # One wild coefficient among many would be lost in the joint test.
    far = 2 * special.stdtr(prior.nu + df, -distances) < _SURPRISE / len(stated)
    if jointly and not far.any():
        far = distances >= distances.max() / 2
    return Conflict([prior.names[stated[j]] for j in np.argsort(-distances) if far[j]], variance)
