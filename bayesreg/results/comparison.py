"""Weighing fits against each other: by marginal likelihood, by its stand-ins, or by prediction."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from bayesreg._util.arrays import Array
from bayesreg._util.checks import check_choice
from bayesreg.design import pair_rows
from bayesreg.exceptions import BayesRegError, ComparisonError
from bayesreg.likelihoods.problem import Solution
from bayesreg.posterior.base import Estimate
from bayesreg.results.bayes_factor import BayesFactor
from bayesreg.results.comparability import check_comparable
from bayesreg.results.labels import full_labels
from bayesreg.results.loo import leave_one_out
from bayesreg.results.model import Fit

METHODS = ("exact", "bic", "fractional")


def log_marginal_likelihood(solution: Solution) -> Estimate:
    """log p(y) and its Monte Carlo error; NaN where the prior is improper."""
    problem, likelihood = solution.problem, solution.problem.likelihood
    free = slice(None) if problem.substitution is None else problem.substitution.free
    improper = (
        problem.improper_variance or problem.prior.flat[free].any() or likelihood.design.absorbed
    )
    if improper or likelihood.family is not None or not problem.estimability.complete:
        return Estimate(np.nan, np.nan)
    return solution.log_evidence


def log_evidences(fits: Sequence[Fit], method: str) -> list[Estimate]:
    """log p(y) of each fit, up to a constant that they share."""
    check_choice("method", method, METHODS)
    for fit in fits[1:]:
        check_comparable(fits[0], fit, method)
    if method == "exact":
        return [fit.solution.log_evidence for fit in fits]
    for fit in fits:
        _check_least_squares(fit, method)
    sizes, columns, _ = zip(*map(_counts, fits), strict=True)
    n, largest = sizes[0], max(columns)
    if len(set(sizes)) > 1:
        raise _different_singletons()
    if method == "fractional" and largest + 1 >= n:
        raise ComparisonError(
            f"The fractional Bayes factor trains on k + 1 = {largest + 1} of the {n} "
            'rows, which leaves none to compare on. Use fewer terms, or prior="g".'
        )
    return [Estimate(_bic(fit) if method == "bic" else _fractional(fit, largest)) for fit in fits]


def _different_singletons() -> ComparisonError:
    return ComparisonError(
        "The fits have different singletons, rows that are alone in an absorbed level and so "
        "are fitted exactly. Drop those rows from the data, and fit both again."
    )


def _check_least_squares(fit: Fit, method: str) -> None:
    problem = fit.problem
    if not problem.likelihood.iid_normal:
        cause = f"this fit has {problem.likelihood.description}"
    elif problem.region is not None:
        cause = "an inequality does not change the number of parameters that it counts"
    elif _sse(fit) == 0:
        cause = "least squares fits these rows perfectly"
    else:
        return
    raise ComparisonError(
        f'method="{method}" rests on least squares with independent normal errors, but {cause}. '
        'Use proper priors and method="exact".'
    )


def _sse(fit: Fit) -> float:
    return fit.problem.regression.statistic.ols.sse


def _counts(fit: Fit) -> tuple[int, int, float]:
    """The rows, the coefficients and Σ log weight, all without singletons and their effects."""
    statistic = fit.model.design.statistic
    n, weights = statistic.informative_rows, statistic.log_weight_sum
    weights -= np.log(statistic.singleton_weights).sum()
    return n, n - fit.problem.df_resid, weights


def _bic(fit: Fit) -> float:
    """−BIC/2."""
    n, k, weights = _counts(fit)
    return float(weights - n * np.log(_sse(fit)) - k * np.log(n)) / 2


def _fractional(fit: Fit, largest: int) -> float:
    """O'Hagan's ∫L / ∫Lᵇ under 1/σ², with b = (largest + 1)/n."""
    (n, k, weights), training = _counts(fit), largest + 1
    gammas = special.gammaln((n - k) / 2) - special.gammaln((training - k) / 2)
    per_row = weights / n - np.log(_sse(fit))
    return float(gammas + (n - training) / 2 * per_row)


def bayes_factor(fit: Fit, other: Fit, method: str) -> BayesFactor:
    (top, top_error), (bottom, bottom_error) = log_evidences([fit, other], method)
    error = float(np.hypot(top_error, bottom_error))
    if method == "exact" and fit.solution.inference is other.solution.inference:
        # An inequality shares the free fit's evidence, and so its error too.
        parts = [
            (s.log_region.mcse, s.log_prior_region.mcse) for s in (fit.solution, other.solution)
        ]
        error = float(np.linalg.norm(parts))
    first, second = full_labels([fit, other])
    return BayesFactor(top - bottom, error, first, second, method)


def by_evidence(fits: Sequence[Fit], prior_probs: object, method: str) -> pd.DataFrame:
    log_prior = _log_prior(prior_probs, len(fits))
    values, errors = np.array(log_evidences(fits, method)).T
    best = np.argmax(values)
    return pd.DataFrame(
        {
            "log_bayes_factor": values - values[best],
            "posterior_prob": special.softmax(values + log_prior),
            "mcse": np.where(np.arange(len(fits)) == best, 0, np.hypot(errors, errors[best])),
        }
    )


def _log_prior(prior_probs: object, count: int) -> Array:
    try:
        prior = np.ones(count) if prior_probs is None else np.asarray(prior_probs, dtype=float)
    except (TypeError, ValueError):
        prior = np.zeros(0)
    if prior.shape != (count,) or not (np.isfinite(prior) & (prior >= 0)).all() or not prior.any():
        raise BayesRegError(
            f"prior_probs must be {count} nonnegative numbers, one a fit, not {prior_probs!r}."
        )
    with np.errstate(divide="ignore"):
        return np.log(prior)


def by_prediction(fits: Sequence[Fit]) -> pd.DataFrame:
    for fit in fits[1:]:
        check_comparable(fits[0], fit, "loo")
    results = [leave_one_out(fit.solution) for fit in fits]
    elpd = np.array([result.elpd for result in results])
    # The fits may hold the same rows in different orders.
    pointwise = np.array(
        [
            r.pointwise.to_numpy()[pair_rows(fits[0].model.design, f.model.design)]
            for r, f in zip(results, fits, strict=True)
        ]
    )
    scored = ~np.isnan(pointwise)
    if (scored != scored[0]).any():
        raise _different_singletons()
    gaps = (pointwise - pointwise[np.argmax(elpd)])[:, scored[0]]
    return pd.DataFrame(
        {
            "elpd": elpd,
            "se": [result.se for result in results],
            "elpd_diff": elpd - elpd.max(),
            "se_diff": np.sqrt(gaps.shape[1]) * gaps.std(axis=1),
            "rank": 1 + (elpd[None] > elpd[:, None]).sum(axis=1),
        }
    )
