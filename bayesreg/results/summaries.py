"""What goes into `summary()` and `diagnostics()`. `report` lays it out."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bayesreg._util.checks import check_choice, check_probability
from bayesreg.design import Design
from bayesreg.exceptions import BayesRegError, ComparisonError, listing
from bayesreg.likelihoods.problem import Problem, Solution
from bayesreg.posterior.adjusted import Adjusted
from bayesreg.results.comparison import log_marginal_likelihood
from bayesreg.results.model import Fit, Model
from bayesreg.results.unanswered import unanswered_notes
from bayesreg.results.views import SPREAD_NOTE, PosteriorView, columns, describe

if TYPE_CHECKING:
    from bayesreg.report.tables import Summary

_FEW_DF = 4  # at which a t's sd is √2 times its scale
_UNDEFINED_NOTE = '"undefined": a flat or other improper prior has no marginal likelihood.'


class Shown(NamedTuple):
    """What a summary shows: which intervals, and which of the k coefficients."""

    alpha: float
    hpd: bool
    rows: list[int]
    k: int

    @classmethod
    def read(
        cls, posterior: PosteriorView, alpha: float, keep: Any, drop: Any, kind: str
    ) -> "Shown":
        check_choice("kind", kind, ("equal-tailed", "hpd"))
        names = posterior.questions.linear_names
        k = len(names.coefficients)
        kept = range(k) if keep is None else names.select("keep", keep)
        dropped = set(names.select("drop", () if drop is None else drop))
        if not (rows := [j for j in kept if j not in dropped]) and k:
            raise BayesRegError("No coefficient is left by keep and drop.")
        return cls(check_probability("alpha", alpha), kind == "hpd", rows, k)

    @property
    def intervals(self) -> str:
        return "the shortest (HPD)" if self.hpd else "equal-tailed"

    @property
    def notes(self) -> list[str]:
        whole = len(self.rows) == self.k
        return [] if whole else [f"The table shows {len(self.rows):,} of {self.k:,} coefficients."]


def summarise(
    fit: Fit,
    posterior: PosteriorView,
    shown: Shown,
    measures: list[tuple[str, str]],
    remarks: list[str],
) -> "Summary":
    """The summary of any fit, with its own `measures` in the header and `remarks` at the foot."""
    from bayesreg.report.tables import build_summary

    model, problem, draws = fit.model, fit.problem, posterior.joint.stored_draws()
    frames, missing_moments = estimate_tables(posterior, posterior.reported, shown)
    level = f"{100 * (1 - shown.alpha):g}%"
    notes = [f"Intervals are {shown.intervals}, with posterior probability {level}."]
    if draws is not None and draws.chains:
        notes += _add_convergence(posterior, *frames)
    frames[0] = frames[0].iloc[shown.rows]
    evidence = _evidence(fit.solution)
    facts = [
        *data_facts(model.design),
        ("Df Residuals", f"{problem.df_resid}"),
        ("Method", "exact" if draws is None else f"{len(draws.beta):,} draws"),
        *measures,
        ("Log marginal likelihood", evidence),
        ("Df Model", f"{fit.df_model}"),
    ]
    lines, notes = model_lines(model, problem), [*notes, *missing_moments, *remarks]
    if evidence == "undefined":
        notes.append(_UNDEFINED_NOTE)
    return build_summary("Bayesian Regression Results", facts, lines, frames, notes)


def diagnostics(posterior: PosteriorView) -> pd.DataFrame:
    """The convergence diagnostics of each parameter's draws."""
    if (draws := posterior.joint.stored_draws()) is None:
        raise BayesRegError(
            "This posterior is exact: no sampler ran, so there is nothing to diagnose. "
            "fit.sample(size) gives independent draws."
        )
    from bayesreg.inference.mcmc.diagnostics import diagnose

    table = np.column_stack(diagnose(draws))
    table[np.flatnonzero(posterior.problem.unanswered[1])] = np.nan
    columns = ["r_hat", "ess_bulk", "ess_tail", "mcse"]
    return pd.DataFrame(table, posterior.labels(draws.parameters), columns)


def estimate_tables(
    posterior: PosteriorView, others: list[str], shown: Shown
) -> tuple[list[pd.DataFrame], list[str]]:
    """The coefficients' table, any other parameters', and notes on whatever they lack."""
    alpha, hpd = shown.alpha, shown.hpd
    problem, values = posterior.problem, posterior.describe_coefficients(alpha, hpd)
    ends = ["[HPD", "HPD]"] if hpd else [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    headings = [*columns(posterior.medians)[:2], *ends, "Pr(>0)"]
    frames = [pd.DataFrame(values, list(problem.prior.names), headings)]
    moments = values[~problem.unanswered[1], :2]
    if others:
        rest = np.vstack(
            [
                describe(posterior.questions.base(name), alpha, hpd, posterior.medians)
                for name in others
            ]
        )
        frames.append(pd.DataFrame(rest[:, :4], others, headings[:4]))
        moments = np.append(moments, rest[:, :2])
    notes = shown.notes + unanswered_notes(problem)
    if posterior.medians:
        notes.append(SPREAD_NOTE)
    notes += problem.likelihood.cautions(problem.substitution, ~problem.unanswered[1])
    if isinstance(posterior.joint, Adjusted) and not posterior.medians:  # those are no t's
        no_df = problem.unanswered[1] | (values[:, 1] == 0)
        frames[0]["df"] = df = np.where(no_df, np.nan, posterior.joint.coefficient_df)
        notes += _few_df(frames[0].index[df <= _FEW_DF].tolist())
    if not np.isfinite(moments).all():
        notes.append("A mean or sd of nan or inf does not exist: the tails are too heavy.")
    return frames, notes


def _few_df(names: list[str]) -> list[str]:
    """A note on the coefficients whose sd says little about their interval, if there are any."""
    note = (
        f"Few clusters carry {listing(names, 5)}, as the df show. The sd is then far above the "
        "standard error, and infinite at 2 df or fewer, but the interval holds. compare_ols() "
        "has the CR2 standard errors."
    )
    return [note] if names else []


def _add_convergence(posterior: PosteriorView, *frames: pd.DataFrame) -> list[str]:
    """Give the tables their R-hat and ESS columns, and return any warning about those."""
    from bayesreg.inference.mcmc.diagnostics import poor

    table, problem, k = diagnostics(posterior), posterior.problem, len(frames[0])
    rhat, bulk = table["r_hat"].to_numpy(), table["ess_bulk"].to_numpy()
    # A fixed coefficient has no R-hat; every one of its draws is effective.
    ess = np.where(np.isnan(bulk), problem.simulation.draws, bulk).astype(int)
    ess[np.flatnonzero(problem.unanswered[1])] = 0
    for frame, rows in zip(frames, (slice(k), slice(k, None)), strict=False):
        frame["R-hat"], frame["ESS"] = rhat[rows], ess[rows]
    warning = poor(rhat, bulk)
    return [] if warning is None else [warning]


def data_facts(design: Design) -> list[tuple[str, str]]:
    """The response, and the rows used and dropped."""
    return [
        ("Dep. Variable", design.response),
        ("No. Observations", f"{design.statistic.n}"),
        ("Rows dropped (missing)", f"{design.n_dropped}"),
    ]


def _evidence(solution: Solution) -> str:
    try:
        value, error = log_marginal_likelihood(solution)
    except ComparisonError:
        return "unreliable"
    if np.isnan(value):
        return "undefined"
    return f"{value:.2f} +/- {error:.2g}" if error else f"{value:.2f}"


def _absorbed_in_words(design: Design) -> str:
    statistic, factors = design.statistic, design.absorbed_levels
    words = "; ".join(f"{name}, {len(levels):,} levels" for name, levels in factors.items())
    if singletons := len(statistic.singleton_weights):
        counted = f", of which {singletons:,}" if len(factors) == 1 else f"; {singletons:,} rows"
        words += f"{counted} are singletons, which affect no estimate"
    if statistic.absorbed is not None and statistic.absorbed.dummies.rank_is_bound:
        words += "; their rank is an upper bound, so Df Residuals may be slightly too small"
    return words


def model_lines(model: Model, problem: Problem) -> list[tuple[str, str]]:
    """The prior, the likelihood, and any absorbed factor or restriction, in words."""
    design, heading = model.design, "Errors" if problem.has_variance else "Likelihood"
    likelihood = problem.likelihood.description + (", weighted" if design.weighted else "")
    likelihood += ", with frequency weights" if design.counted else ""
    lines = [("Prior", model.prior_in_words), (heading, likelihood)]
    if design.absorbed is not None:
        lines.append(("Absorbed", _absorbed_in_words(design)))
    if problem.restriction.texts:
        lines.append(("Restriction", problem.restriction.text))
    return lines
