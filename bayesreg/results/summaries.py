"""What goes into `summary()`, `diagnostics()` and `compare_ols()`. `report` lays it out."""

import warnings
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from bayesreg._util.arrays import Array
from bayesreg.exceptions import BayesRegError, ComparisonError, listing
from bayesreg.inference.conflict import find_conflict
from bayesreg.inference.identification import independent_columns
from bayesreg.posterior.base import Sample
from bayesreg.priors.normal import Conjugate, Flat, Normal
from bayesreg.results.estimates import Estimates
from bayesreg.results.unanswered import unanswered_notes
from bayesreg.results.views import describe, describe_coefficients

if TYPE_CHECKING:
    from bayesreg.report.tables import Summary


def log_marginal_likelihood(fit: Estimates) -> tuple[float, float]:
    """log p(y) and its Monte Carlo error; NaN where the prior is improper."""
    problem = fit._solution.problem
    free = slice(None) if problem.substitution is None else problem.substitution.free
    improper = problem.prior.nu == 0 or problem.prior.flat[free].any() or fit.model.design.absorbed
    if improper or problem.likelihood.family is not None or not problem.estimability.complete:
        return np.nan, np.nan
    return fit._solution.log_evidence


def sampler_draws(fit: Estimates) -> Sample | None:
    """The stored draws behind the estimates, or None if those are exact."""
    return fit._solution.posterior.stored_draws()


def diagnostics(fit: Estimates) -> pd.DataFrame:
    if (draws := sampler_draws(fit)) is None:
        raise BayesRegError(
            "This posterior is exact: no sampler ran, so there is nothing to diagnose. "
            "fit.sample(size) gives independent draws."
        )
    from bayesreg.inference.mcmc.diagnostics import diagnose

    index = [*fit.model.design.names, *fit.posterior._labels(list(draws.parameters))]
    columns = ["r_hat", "ess_bulk", "ess_tail", "mcse"]
    table = np.column_stack(diagnose(draws))
    table[np.flatnonzero(fit._no_spread)] = np.nan
    return pd.DataFrame(table, index, columns)


def summarise(fit: Estimates, alpha: float) -> "Summary":
    from bayesreg.report.tables import build_summary

    others = ["sigma", *fit._solution.posterior.parameters[1:]]
    frames, missing_moments = estimate_tables(fit, others, alpha)
    notes = [f"Intervals are equal-tailed, with posterior probability {100 * (1 - alpha):g}%."]
    draws = sampler_draws(fit)
    if draws is not None and draws.chains:
        notes += _add_convergence(fit, *frames)
    notes += missing_moments + conflict_notes(fit)
    facts, lines = _facts(fit, draws), model_lines(fit)
    return build_summary("Bayesian Regression Results", facts, lines, frames, notes)


def estimate_tables(
    fit: Estimates, others: list[str], alpha: float
) -> tuple[list[pd.DataFrame], list[str]]:
    """The coefficients' table and the other parameters', and notes on whatever they lack."""
    problem = fit._solution.problem
    values = describe_coefficients(problem, fit._coefficients, alpha)
    rest = np.vstack([describe(fit.posterior.questions.base(name), alpha) for name in others])
    headings = ["mean", "sd", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]", "Pr(>0)"]
    coefficients = pd.DataFrame(values, list(fit.model.design.names), headings)
    frames = [coefficients, pd.DataFrame(rest[:, :4], others, headings[:4])]
    notes = unanswered_notes(problem)
    if not np.isfinite(np.append(values[~fit._no_spread, :2], rest[:, :2])).all():
        notes.append("A mean or sd of nan or inf does not exist: the tails are too heavy.")
    return frames, notes


def _add_convergence(
    fit: Estimates, coefficients: pd.DataFrame, parameters: pd.DataFrame
) -> list[str]:
    from bayesreg.inference.mcmc.diagnostics import poor

    table, k = diagnostics(fit), len(coefficients)
    # A fixed coefficient has no R-hat; every one of its draws is effective.
    rhat, ess = (
        table["r_hat"].to_numpy(),
        table["ess_bulk"].fillna(fit._solution.problem.simulation.draws),
    )
    ess.iloc[np.flatnonzero(fit._no_spread)] = 0
    for frame, rows in ((coefficients, slice(k)), (parameters, slice(k, None))):
        frame["R-hat"], frame["ESS"] = rhat[rows], ess.to_numpy()[rows].astype(int)
    warning = poor(rhat, table["ess_bulk"].to_numpy())
    return [] if warning is None else [warning]


def data_facts(fit: Estimates) -> list[tuple[str, str]]:
    """The response, and the rows used and dropped."""
    return [
        ("Dep. Variable", fit.model.design.response),
        ("No. Observations", f"{fit.nobs}"),
        ("Rows dropped (missing)", f"{fit.model.design.n_dropped}"),
    ]


def rsquared_fact(fit: Estimates) -> tuple[str, str]:
    """R², under a label that says whether it is about the mean."""
    from bayesreg.report.tables import format_number

    label = "R-squared" if fit.model.constant is not None else "R-squared (uncentered)"
    return label, f"{fit.rsquared:.3f}" if abs(fit.rsquared) < 1e3 else format_number(fit.rsquared)


def _facts(fit: Estimates, draws: Sample | None) -> list[tuple[str, str]]:
    try:
        value, error = log_marginal_likelihood(fit)
        evidence = f"{value:.2f}" + (f" +/- {error:.2g}" if error else "")
        evidence = "undefined" if np.isnan(value) else evidence
    except ComparisonError:
        evidence = "unreliable"
    return [
        *data_facts(fit),
        ("Df Residuals", f"{fit.df_resid}"),
        ("Method", "exact" if draws is None else f"{len(draws.beta):,} draws"),
        rsquared_fact(fit),
        ("Log marginal likelihood", evidence),
        ("Df Model", f"{fit.df_model}"),
    ]


def model_lines(fit: Estimates) -> list[tuple[str, str]]:
    """The prior, the errors, and any absorbed factor or restriction, in words."""
    design, problem = fit.model.design, fit._solution.problem
    errors = problem.likelihood.description + (", weighted" if design.weighted else "")
    lines = [("Prior", fit.model.prior_in_words), ("Errors", errors)]
    if design.absorbed is not None and design.levels is not None:
        absorbed = f"{design.absorbed}, {len(design.levels):,} levels"
        if singletons := len(design.statistic.singleton_weights):
            absorbed += f", of which {singletons:,} are singletons, which affect no estimate"
        lines.append(("Absorbed", absorbed))
    if problem.restriction.texts:
        lines.append(("Restriction", problem.restriction.text))
    return lines


def conflict_notes(fit: Estimates) -> list[str]:
    """A note for each part of a stated prior that the data contradict."""
    problem = fit._solution.problem
    if not isinstance(fit.model.specification, Conjugate | Normal):
        return []
    conflict = find_conflict(fit._linear.conflict_problem(problem.unrestricted.regression))
    parts = conflict.coefficients + ["sigma2"] * (
        conflict.variance and problem.likelihood.iid_normal
    )
    if not parts:
        return []
    # Given its errors' parameters a conjugate posterior is a t, which has one mode.
    modes = "" if problem.prior.scaled else ", and may have two modes"
    widen = " and sensitivity()" if not problem.prior.flat.all() else ""
    return [
        f"Prior-data conflict: the prior and the data disagree sharply about {listing(parts)}. The "
        f"posterior is a compromise that neither supports{modes}. Check the prior's units, and "
        f"see compare_ols(){widen}."
    ]


_SD_NOTE = (
    "Under the flat prior the intervals equal OLS's, but the posterior sd is the standard error "
    "times sqrt(df / (df - 2)), and the posterior mean of the variance is SSE / (df - 2)."
)


class OlsComparison(pd.DataFrame):
    """A plain frame that prints its note underneath; whatever is made from it has none."""

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n" + _SD_NOTE.replace("error times", "error\ntimes")

    def _repr_html_(self) -> str:
        return f"{self.to_html()}<p>{_SD_NOTE}</p>"


def compare_ols(fit: Estimates, alpha: float) -> pd.DataFrame:
    posterior = fit.summary_frame(alpha).drop(columns="prob_positive")
    columns = ["ols_coef", "ols_se", "ols_ci_lower", "ols_ci_upper", *posterior.columns]
    values = np.column_stack([_statsmodels_ols(fit, alpha), posterior])
    if not isinstance(fit.model.specification, Flat):
        return pd.DataFrame(values, posterior.index, columns)
    table = OlsComparison(values, posterior.index, columns)
    table.attrs["note"] = _SD_NOTE
    return table


def _statsmodels_ols(fit: Estimates, alpha: float) -> Array:
    """statsmodels' OLS on the rows of the triangular factor, which have the same X'X, X'y and y'y.

    That is as quick for a hundred million rows as for ten, and needs no dummies under `absorb`.
    """
    from statsmodels.regression.linear_model import OLS

    statistic = fit.model.design.statistic
    least = statistic.ols
    df, kept = (
        float(statistic.free_rows - least.rank),
        independent_columns(least, ~least.dependent),
    )
    X, b, se = least.R[:, :-1][:, kept], *np.full((2, len(kept)), np.nan)
    lengths = np.linalg.norm(X, axis=0)
    if kept.any():
        model = OLS(least.R[:, -1], X / lengths, hasconst=False)
        model.df_resid = df or np.nan
        with warnings.catch_warnings(action="ignore"):  # of df, which the NaNs report
            results = model.fit(method="qr")
            b[kept], se[kept] = results.params / lengths, results.bse / lengths
    if (sandwich := fit._solution.problem.likelihood.full_sandwich) is not None:
        se, df = np.linalg.norm(sandwich.root, axis=1), sandwich.df
        se[sandwich.lone_directions.hides(np.eye(len(se)))] = np.nan
    margin = se * special.stdtrit(df, 1 - alpha / 2)
    return np.where(
        least.dependent[:, None], np.nan, np.column_stack([b, se, b - margin, b + margin])
    )
