"""Least squares beside the posterior, for `compare_ols`, `llf` and the plots' `ols=True`."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.exceptions import BayesRegError
from bayesreg.hypotheses import Quantity
from bayesreg.inference.identification import independent_columns
from bayesreg.likelihoods.problem import Problem
from bayesreg.linalg.least_squares import LeastSquares
from bayesreg.results.questions import SIGMA_POWERS

SD_NOTE = (
    "Under the flat prior the intervals equal OLS's, but the posterior sd is the standard error "
    "times sqrt(df / (df - 2)), and the posterior mean of the variance is SSE / (df - 2)."
)


def _least_squares(problem: Problem) -> tuple[LeastSquares, float]:
    """Unrestricted least squares and its residual degrees of freedom."""
    if not problem.has_variance or problem.likelihood.kind != "continuous":
        raise BayesRegError("ols=True needs a linear model, whose coefficients OLS estimates.")
    statistic = problem.likelihood.design.statistic
    return statistic.ols, float(statistic.free_rows - statistic.ols.rank)


def is_least_squares(problem: Problem) -> bool:
    """Whether the fit is of one linear model by least squares, with or without a sandwich."""
    likelihood = problem.likelihood
    return likelihood.iid_normal or likelihood.full_sandwich is not None


class MaximumLikelihood(NamedTuple):
    """Least squares under a fit's equalities."""

    llf: float
    rank: int
    mse: float


def maximum_likelihood(problem: Problem, name: str) -> MaximumLikelihood:
    """The maximum of the normal likelihood, at b and σ² = SSE/n, for the attribute `name`.

    A fit that has none lacks the attribute, so that table packages leave its cell empty.
    """
    if not is_least_squares(problem) or problem.region is not None:
        cause = problem.likelihood.description if problem.region is None else "an inequality"
        raise AttributeError(
            f"{name} is that of least squares, which is not the maximum likelihood fit with "
            f"{cause}. Use bayes_factor or loo to compare fits, or "
            f"to_statsmodels(classical=True).{name} for plain OLS on the same rows."
        )
    statistic, df = problem.likelihood.design.statistic, problem.df_resid
    n, sse = statistic.n, problem.regression.statistic.ols.sse
    with np.errstate(divide="ignore"):
        llf = (statistic.log_weight_sum - n * (np.log(2 * np.pi * sse / n) + 1)) / 2
    return MaximumLikelihood(float(llf), n - df, sse / df if df else np.nan)


def ols_estimate(problem: Problem, quantity: Quantity) -> float:
    """The quantity at OLS's b and s²; NaN where OLS has none."""
    least, df = _least_squares(problem)
    unknown = set(quantity.parameters) - set(SIGMA_POWERS)
    if unknown or least.dependent[list(quantity.coefficients)].any():
        return np.nan
    s2 = np.array([least.sse / df if df and least.sse else np.nan])
    sigmas = {name: s2**power for name, power in SIGMA_POWERS.items()}
    return float(quantity.evaluate(least.b[None], sigmas)[0])


def ols_table(problem: Problem, alpha: float) -> pd.DataFrame:
    """statsmodels' OLS estimates, standard errors and intervals.

    It is given the rows of the triangular factor, which have the same X'X, X'y and y'y. That is
    as quick for a hundred million rows as for ten, and needs no dummies under `absorb`.
    """
    from statsmodels.regression.linear_model import OLS

    least, df = _least_squares(problem)
    kept = independent_columns(least, ~least.dependent)
    X, b, se = least.R[:, :-1][:, kept], *np.full((2, len(kept)), np.nan)
    lengths = np.linalg.norm(X, axis=0)
    if kept.any():
        model = OLS(least.R[:, -1], X / lengths, hasconst=False)
        model.df_resid = df or np.nan
        with warnings.catch_warnings(action="ignore"):  # of df, which the NaNs report
            results = model.fit(method="qr")
            b[kept], se[kept] = results.params / lengths, results.bse / lengths
    dfs = np.full(len(se), df)
    if (sandwich := problem.likelihood.full_sandwich) is not None:
        se, dfs = np.linalg.norm(sandwich.root, axis=1), sandwich.df_of(np.eye(len(se)))
        se[sandwich.lone_directions.hides(np.eye(len(se)))] = np.nan
    margin = se * special.stdtrit(dfs, 1 - alpha / 2)
    values = np.column_stack([b, se, b - margin, b + margin])
    values[least.dependent] = np.nan
    columns = ["ols_coef", "ols_se", "ols_ci_lower", "ols_ci_upper"]
    table = pd.DataFrame(values, list(problem.prior.names), columns)
    if sandwich is not None and sandwich.ways:
        table.insert(2, "ols_df", np.where(table["ols_se"].isna(), np.nan, dfs))
    return table
