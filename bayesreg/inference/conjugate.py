"""The closed form, shared by the flat, conjugate and fixed-g priors.

    V₁ = (V₀⁻¹ + X'X)⁻¹     μ₁ = V₁(V₀⁻¹μ₀ + X'y)     ν₁ = ν₀ + n − flat columns
    ν₁s₁² = ν₀s₀² + ‖y − Xμ₁‖² + (μ₁ − μ₀)'V₀⁻¹(μ₁ − μ₀)

All of it is least squares on the data with the prior stacked underneath as extra rows.
"""

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array
from bayesreg.inference.base import Inference, Known, Regression
from bayesreg.inference.propriety import check_identified, perfect_fit
from bayesreg.linalg.least_squares import is_perfect
from bayesreg.linalg.triangular import add_rows, inverse, log_determinant, solve
from bayesreg.posterior.mixture import closed_form
from bayesreg.priors.base import BoundPrior


def conjugate(regression: Regression) -> Inference:
    """The normal–inverse gamma posterior and its evidence."""
    statistic, prior = regression.statistic, regression.prior
    check_identified(statistic, prior)
    # Beside a wide prior, the rounding error in a collinear column would pass for information.
    stacked = stack_prior(statistic.ols.R, prior)
    R, residual = stacked[:-1, :-1], abs(stacked[-1, -1])  # R'R = V₁⁻¹
    mean = prior.mean + solve(stacked[:, :-1], stacked[:-1, -1])  # μ₁
    if prior.nu == 0 and is_perfect(residual, mean, statistic.column_norms):
        raise perfect_fit(statistic, prior)
    nu = regression.posterior_df  # ν₁
    s2 = prior.s2 if nu == np.inf else (prior.nu * prior.s2 + residual**2) / nu  # s₁²
    log_determinants = log_determinant(prior.root) - log_determinant(R)
    log_evidence = log_determinants + float(log_variance_integral(regression, residual**2))
    return Inference(closed_form(mean, inverse(R), s2, nu), Known(log_evidence))


def stack_prior(R: Array, prior: BoundPrior) -> Array:
    """The factor of [X, y − Xμ₀] over the prior's rows [V₀^−½, 0]."""
    rows = np.column_stack([prior.rows(), np.zeros(len(prior.root))])
    return add_rows(about_prior_mean(R, prior), rows)


def about_prior_mean(R: Array, prior: BoundPrior) -> Array:
    """The factor of [X, y − Xμ₀]."""
    shifted = R.copy(order="F")
    shifted[:, -1] -= R[:, :-1] @ prior.mean
    return shifted


def log_variance_integral(regression: Regression, sse: Array | float) -> Array:
    """log ∫ (2πσ²)^(−m/2) exp(−sse/2σ²) p(σ²) dσ², for the m rows that flat columns leave.

    It includes the Jacobian of any weights, and is in a form that does not cancel at huge ν₀.
    """
    statistic, prior = regression.statistic, regression.prior
    m, stated = statistic.free_rows - int(prior.flat.sum()), prior.nu * prior.s2
    if prior.nu == np.inf:  # σ² is known
        kernel = m * np.log(2 * np.pi * prior.s2) + sse / prior.s2
        return np.asarray(statistic.log_jacobian - kernel / 2)
    value = statistic.log_jacobian - m / 2 * np.log(np.pi * (stated + sse))
    if m > 0:
        value += special.gammaln(m / 2)
    if m > 0 and prior.nu > 0:
        value -= special.betaln(prior.nu / 2, m / 2) + prior.nu / 2 * np.log1p(sse / stated)
    return np.asarray(value)
