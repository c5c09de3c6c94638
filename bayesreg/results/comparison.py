"""Model comparison: by marginal likelihood, by approximations to it, or by prediction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd
from scipy import special

from bayesreg._util.arrays import Array
from bayesreg._util.checks import check_choice
from bayesreg.design import Design, observation_mismatch, pair_rows
from bayesreg.design.response import Response, original_values
from bayesreg.exceptions import BayesRegError, ComparisonError
from bayesreg.likelihoods.linear import LinearLikelihood
from bayesreg.likelihoods.problem import Problem, Solution
from bayesreg.linalg.statistic import AbsorbedEffects
from bayesreg.posterior.base import Estimate
from bayesreg.results.bayes_factor import BayesFactor
from bayesreg.results.comparability import check_comparable
from bayesreg.results.labels import full_labels
from bayesreg.results.loo import error_of_sum, leave_one_out
from bayesreg.results.model import Fit
from bayesreg.results.noted import NotedFrame

METHODS = ("exact", "bic", "fractional")
_DIFFERENT_SINGLETONS = (
    "The fits have different singletons, rows that are alone in an absorbed level and so "
    "are fitted exactly. Drop those rows from the data, and fit both again."
)


def log_marginal_likelihood(solution: Solution) -> Estimate:
    """log p(y) and its Monte Carlo error; NaN where the prior is improper."""
    problem, likelihood = solution.problem, solution.problem.likelihood
    free = slice(None) if problem.substitution is None else problem.substitution.free
    flat = problem.prior.flat[free].any() or likelihood.design.absorbed
    improper = flat or problem.improper_variance or not problem.estimability.complete
    if improper or likelihood.flat_parameters or likelihood.family is not None:
        return Estimate(np.nan, np.nan)
    return solution.log_evidence


def log_evidences(fits: Sequence[Fit], method: str) -> list[Estimate]:
    """log p(y) of each fit, up to a constant that they share."""
    check_choice("method", method, METHODS)
    for fit in fits[1:]:
        check_comparable(fits[0], fit, method)
    if method == "exact":
        evidences = zip((fit.solution.log_evidence for fit in fits), _of_effects(fits), strict=True)
        return [Estimate(value + effects, error) for (value, error), effects in evidences]
    for fit in fits:
        _check_least_squares(fit, method)
    sizes = [fit.model.design.statistic.informative_rows for fit in fits]
    n = sizes[0]
    largest = n - min(fit.problem.df_resid for fit in fits)
    if len(set(sizes)) > 1:
        raise ComparisonError(_DIFFERENT_SINGLETONS)
    if method == "fractional" and largest + 1 >= n:
        raise ComparisonError(
            f"The fractional Bayes factor trains on k + 1 = {largest + 1} of the {n} "
            'rows, which leaves none to compare on. Use fewer terms, or prior="g".'
        )
    return [Estimate(_approximate(fit.problem, method, largest + 1)) for fit in fits]


def _of_effects(fits: Sequence[Fit]) -> list[float]:
    """What the same absorbed effects add to each log p(y): −½ log det D'WD, unless it cancels."""
    designs = [fit.model.design for fit in fits]
    if designs[0].absorbed is None or not any(design.weighted for design in designs):
        return [0.0] * len(fits)
    dummies = [cast(AbsorbedEffects, design.statistic.absorbed).dummies for design in designs]
    if all(dummies[0].equals(other) for other in dummies[1:]):
        return [0.0] * len(fits)
    return [-own.log_determinant / 2 for own in dummies]


def _check_least_squares(fit: Fit, method: str) -> None:
    problem = fit.problem
    if not problem.likelihood.iid_normal:
        cause = f"this fit has {problem.likelihood.description}"
    elif problem.region is not None:
        cause = "an inequality does not change the number of parameters that it counts"
    elif problem.regression.statistic.ols.sse == 0:
        cause = "least squares fits these rows perfectly"
    else:
        return
    raise ComparisonError(
        f'method="{method}" rests on least squares with independent normal errors, but {cause}. '
        'Use proper priors and method="exact".'
    )


def _approximate(problem: Problem, method: str, training: int) -> float:
    """A log evidence that needs no prior: −BIC/2, or O'Hagan's ∫L / ∫Lᵇ with b = training/n.

    Singletons and their effects are left out of the rows, the coefficients and the weights.
    """
    statistic, sse = problem.likelihood.design.statistic, problem.regression.statistic.ols.sse
    n, k = statistic.informative_rows, statistic.informative_rows - problem.df_resid
    log_weights = statistic.log_weight_sum - np.log(statistic.singleton_weights).sum()
    if method == "bic":
        return float(log_weights - n * np.log(sse) - k * np.log(n)) / 2
    gammas = special.gammaln((n - k) / 2) - special.gammaln((training - k) / 2)
    return float(gammas + (n - training) / 2 * (log_weights / n - np.log(sse)))


def bayes_factor(fit: Fit, other: Fit, method: str) -> BayesFactor:
    (top, top_error), (bottom, bottom_error) = log_evidences([fit, other], method)
    error = float(np.hypot(top_error, bottom_error))
    ours, theirs = fit.solution, other.solution
    shared = method == "exact" and ours.inference is theirs.inference
    if shared and ours.inference.log_evidence().mcse:
        # An inequality shares the free fit's evidence, and so its error too.
        parts = [(s.log_region.mcse, s.log_prior_region.mcse) for s in (ours, theirs)]
        error = float(np.linalg.norm(parts))
    first, second = full_labels([fit, other])
    return BayesFactor(top - bottom, error, first, second, method)


def by_evidence(fits: Sequence[Fit], prior_probs: object, method: str) -> pd.DataFrame:
    """Each fit's Bayes factor against the best, and its posterior probability."""
    log_prior = _log_prior(prior_probs, len(fits))
    values, errors = np.array(log_evidences(fits, method)).T
    best = np.argmax(values)
    columns = {
        "log_bayes_factor": values - values[best],
        "posterior_prob": special.softmax(values + log_prior),
        "mcse": np.where(np.arange(len(fits)) == best, 0, np.hypot(errors, errors[best])),
    }
    return pd.DataFrame(columns)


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
    """Each fit's leave-one-out score, and its distance from the best."""
    variable = _common_variable(fits)
    for fit in fits[1:]:
        check_comparable(fits[0], fit, "loo", variable)
    results = own_scale = [leave_one_out(fit.solution) for fit in fits]
    if variable is not None:
        results = [
            replace(loo, pointwise=loo.pointwise + _log_jacobian(fit.model.design, variable))
            for fit, loo in zip(fits, own_scale, strict=True)
        ]
    elpd = np.array([result.elpd for result in results])
    best, errors = int(np.argmax(elpd)), []
    for fit, result in zip(fits, results, strict=True):
        # The fits may hold the same rows in different orders.
        ours, theirs, counts = pair_rows(fit.model.design, fits[best].model.design, variable)
        own, top = result.pointwise.to_numpy()[ours], results[best].pointwise.to_numpy()[theirs]
        if ((scored := ~np.isnan(own)) == np.isnan(top)).any():
            raise ComparisonError(_DIFFERENT_SINGLETONS)
        errors.append(error_of_sum((own - top)[scored], counts[scored]))
    columns = {
        "elpd": elpd,
        "se": [result.se for result in results],
        "elpd_diff": elpd - elpd.max(),
        "se_diff": errors,
        "rank": 1 + (elpd[None] > elpd[:, None]).sum(axis=1),
    }
    if variable is None:
        return pd.DataFrame(columns)
    table = NotedFrame(columns | {"log_jacobian": elpd - [loo.elpd for loo in own_scale]})
    table.attrs["note"] = (
        f"The responses differ, so each elpd is for the density of {variable}: it includes the "
        "log Jacobian of the fit's transformation."
    )
    return table


def _common_variable(fits: Sequence[Fit]) -> str | None:
    """The column that different responses are all made from, if they are and have densities."""
    first, *others = (fit.model.design for fit in fits)
    if not all(isinstance(fit.problem.likelihood, LinearLikelihood) for fit in fits):
        return None
    if all(d.response == first.response or not observation_mismatch(first, d) for d in others):
        return None
    variables = {Response.of(design).variable for design in (first, *others)}
    return variables.pop() if len(variables) == 1 else None


def _log_jacobian(design: Design, variable: str) -> Array:
    """log |d response / d variable| in each row."""
    inverse = Response.of(design).inverse()
    terms = -inverse.log_slope(inverse.inverse(original_values(design, variable)[0]))
    if not np.isfinite(terms).all():
        raise ComparisonError(
            f"{design.response} is infinitely steep in {np.sum(~np.isfinite(terms)):,} rows, as "
            f"sqrt is at 0, so it gives {variable} no density there. Use log1p or asinh, or leave "
            "those rows out of both fits."
        )
    return terms
