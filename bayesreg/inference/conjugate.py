"""The closed form, shared by the flat, conjugate and fixed-g priors.

    V₁ = (V₀⁻¹ + X'X)⁻¹     μ₁ = V₁(V₀⁻¹μ₀ + X'y)     ν₁ = ν₀ + n − flat columns
    ν₁s₁² = ν₀s₀² + ‖y − Xμ₁‖² + (μ₁ − μ₀)'V₀⁻¹(μ₁ − μ₀)

All of it is least squares on the data with the prior stacked underneath as extra rows.
"""

import numpy as np
from scipy import special

from bayesreg.arrays import Array
from bayesreg.inference.least_squares import (
    PERFECT,
    column_norms,
    free_rows,
    inverse,
    log_determinant,
    log_jacobian,
    ols,
    solve,
)
from bayesreg.inference.outcome import Inference, Known
from bayesreg.inference.propriety import check_identified, perfect_fit
from bayesreg.posterior.mixture import closed_form
from bayesreg.priors.bound import BoundPrior
from bayesreg.sufficient import Statistic, add_rows


def about_prior_mean(R: Array, prior: BoundPrior) -> Array:
    """The factor of [X, y − Xμ₀]."""
    shifted = R.copy(order="F")
    shifted[:, -1] -= R[:, :-1] @ prior.mean
    return shifted


def stack_prior(R: Array, prior: BoundPrior) -> Array:
    """The factor of [X, y − Xμ₀] over the prior's rows [V₀^−½, 0]."""
    rows = np.column_stack([prior.rows(), np.zeros(len(prior.root))])
    return add_rows(about_prior_mean(R, prior), rows)


def log_constant(statistic: Statistic, prior: BoundPrior) -> float:
    """The terms of log p(y) that hold neither the data's values nor σ²."""
    rows = free_rows(statistic) - prior.flat.sum()
    constant = log_jacobian(statistic) - rows / 2 * np.log(2 * np.pi)
    if prior.nu > 0:
        constant += prior.nu / 2 * np.log(prior.nu * prior.s2 / 2) - special.gammaln(prior.nu / 2)
    return float(constant)


def log_variance_integral(nu: float, squares: Array | float) -> Array:
    """log ∫ (σ²)^(−ν/2 − 1) exp(−squares / 2σ²) dσ²."""
    return np.asarray(special.gammaln(nu / 2) - nu / 2 * np.log(squares / 2))


def log_residual_evidence(statistic: Statistic, prior: BoundPrior, sse: float) -> float:
    """`log_constant` plus `log_variance_integral`, in a form that does not cancel at huge ν₀."""
    rows, stated = free_rows(statistic) - int(prior.flat.sum()), prior.nu * prior.s2
    value = log_jacobian(statistic) - rows / 2 * np.log(np.pi * (stated + sse))
    if rows > 0:
        value += special.gammaln(rows / 2)
    if rows > 0 and prior.nu > 0:
        value -= special.betaln(prior.nu / 2, rows / 2) + prior.nu / 2 * np.log1p(sse / stated)
    return float(value)


def posterior_df(statistic: Statistic, prior: BoundPrior) -> float:
    return float(prior.nu + free_rows(statistic) - prior.flat.sum())


def conjugate(statistic: Statistic, prior: BoundPrior) -> Inference:
    """The normal–inverse gamma posterior and its evidence."""
    identified = check_identified(statistic, prior)
    # Beside a wide prior, the rounding error in a collinear column would pass for information.
    cleaned = identified.R if len(identified.R) == len(statistic.R) else ols(statistic).R
    stacked = stack_prior(cleaned, prior)
    R, residual = stacked[:-1, :-1], abs(stacked[-1, -1])
    mean = prior.mean + solve(R, stacked[:-1, -1])
    norms = column_norms(statistic)
    if prior.nu == 0 and residual <= PERFECT * (norms[-1] + np.abs(mean) @ norms[:-1]):
        raise perfect_fit(statistic, prior)
    nu, squares = posterior_df(statistic, prior), prior.nu * prior.s2 + residual**2
    log_determinants = log_determinant(prior.root) - log_determinant(R)
    log_evidence = log_determinants + log_residual_evidence(statistic, prior, residual**2)
    return Inference(closed_form(mean, inverse(R), squares / nu, nu), Known(log_evidence))
