"""Refusing improper posteriors, with a message that shows a prior that would work."""

import numpy as np

from bayesreg.exceptions import IdentificationError, listing
from bayesreg.linalg.least_squares import LeastSquares
from bayesreg.linalg.statistic import Statistic
from bayesreg.priors.base import BoundPrior

_PROPER = "prior=Conjugate(0, V=1, nu=3, s2=1), with numbers that suit your units"


def _counts(statistic: Statistic, k: int, what: str) -> str:
    absorbed = statistic.n - statistic.free_rows
    effects = f" and {absorbed:,} absorbed effects" if absorbed else ""
    return f"n = {statistic.n:,} rows for k = {k:,} {what}{effects}"


def check_identified(statistic: Statistic, prior: BoundPrior) -> LeastSquares:
    """Refuse unless the data pin down the columns that the prior does not; return their fit.

    A g-prior borrows its shape from the data, so it identifies nothing that they leave open.
    """
    needed = np.flatnonzero(prior.flat | prior.zellner)
    what = "coefficients" if len(needed) == len(prior.flat) else "flat coefficients"
    rows = statistic.free_rows
    if rows < len(needed) or rows + prior.nu <= prior.flat.sum():
        raise IdentificationError(
            f"Too few rows: {_counts(statistic, len(needed), what)} leave the posterior improper. "
            f'Use fewer terms or, with no cov_type, prior="ridge" or a proper prior such as '
            f"{_PROPER}."
        )
    fit = statistic.ols_on(prior.flat | prior.zellner)
    if fit.rank < len(needed):
        names = [prior.names[j] for j in needed[fit.dependent]]
        raise IdentificationError(
            f"Too few rows: {_counts(statistic, len(needed), what)} cannot tell "
            f"{listing(names)} apart. Use fewer terms or, with no cov_type, a proper prior such "
            f"as {_PROPER}."
        )
    return fit


def _shrinks(prior: BoundPrior) -> bool:
    return prior.scaled and not prior.zellner and not prior.flat.all()


def perfect_fit(statistic: Statistic, prior: BoundPrior) -> IdentificationError:
    """The error for residuals of zero under p(σ²) ∝ 1/σ²."""
    k = len(prior.flat)
    if statistic.ols.rank >= statistic.free_rows and not _shrinks(prior):
        hint = 'Use fewer terms or, with no cov_type, use prior="ridge" or'
    elif statistic.free_rows <= k:
        hint = "Check that the response varies and that no rows are repeated or, with no cov_type,"
    else:
        hint = (
            "Check that the response varies and is not among the regressors or, with no cov_type,"
        )
    stated = "Normal(..., nu=1, s2=1)" if not prior.scaled else "Conjugate(nu=1, s2=1)"
    if prior.scaled and statistic.free_rows < k:
        stated = "Conjugate(0, V=1, nu=1, s2=1)"
    return IdentificationError(
        f"The model is a perfect fit ({_counts(statistic, k, 'coefficients')}, and every residual "
        f"is zero), so without a prior on sigma^2 the posterior is improper. {hint} give "
        f"sigma^2 a prior, as in prior={stated} with s2 your guess of the error variance."
    )


def check_proper(statistic: Statistic, prior: BoundPrior) -> None:
    """Refuse an improper posterior under a prior that is not conjugate.

    A perfect fit is one, but shrinkage priors stay proper when the columns could fit any response.
    """
    check_identified(statistic, prior)
    if prior.nu > 0 or statistic.ols.sse > 0:
        return
    saturated = _shrinks(prior) and statistic.ols.rank >= statistic.free_rows
    if not saturated or statistic.ols_on(prior.flat).sse == 0:
        raise perfect_fit(statistic, prior)
