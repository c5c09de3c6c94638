"""Plots of a posterior's parameters: this chooses them and gathers numbers, and `report` draws."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Mask
from bayesreg._util.checks import check_choice
from bayesreg.exceptions import BayesRegError, FormulaError, PriorError, listing, suggest
from bayesreg.hypotheses import parse_quantity
from bayesreg.report.plots.densities import Subplot
from bayesreg.report.plots.estimates import plot_intervals, plot_trace
from bayesreg.report.plots.figures import MOST_SUBPLOTS, Figure, read_params
from bayesreg.results.event_study import full_name, levels_of
from bayesreg.results.labels import legend_labels
from bayesreg.results.likelihood import add_likelihood
from bayesreg.results.model import Fit
from bayesreg.results.ols import ols_estimate, ols_table
from bayesreg.results.prior_view import PriorView
from bayesreg.results.questions import Questions
from bayesreg.results.shading import add_shade, shaded_parameter
from bayesreg.results.views import PosteriorView


def density_subplots(
    posterior: PosteriorView,
    prior: PriorView | None,
    params: Any,
    shade: Any,
    ols: bool,
    likelihood: bool,
) -> tuple[list[Subplot], str]:
    """Each parameter's posterior, and any prior and likelihood; and a note on those left out."""
    shaded = shaded_parameter(shade, posterior.questions)
    names, note = _chosen_params(posterior, shaded if params is None else params)
    subplots = [Subplot(name, {"posterior": posterior.marginal(name)}) for name in names]
    improper = []
    for subplot in subplots:
        if prior is not None:
            try:
                subplot.curves["prior"] = prior.marginal(subplot.name)
            except PriorError:
                improper.append(subplot.name)
        if ols:
            quantity = posterior.questions.quantity(subplot.name)
            subplot.marks["OLS estimate"] = ols_estimate(posterior.problem, quantity)
    if likelihood:
        add_likelihood(subplots, posterior)
    add_shade(subplots, shade, posterior.questions, posterior.prob)
    if improper:
        which = "" if len(improper) == len(subplots) else f" of {listing(improper, 3)}"
        note = f"{note}{'. ' * bool(note)}The prior{which} is improper, so it is not drawn"
    return subplots, note


def trace(posterior: PosteriorView, params: Any, ax: Any) -> Figure:
    """Each parameter's draws, chain by chain."""
    if posterior.joint.stored_draws() is None:
        raise BayesRegError(
            "No sampler drew this fit's parameters, so there is no trace: they are exact, or "
            "exact within each model of an average, whose search diagnostics() checks. "
            "fit.plot() draws the posterior, and fit.sample(size) gives independent draws."
        )
    names, note = _chosen_params(posterior, params)
    beta, parameters, chains = posterior.questions.draws
    values = {name: posterior.questions.quantity(name).evaluate(beta, parameters) for name in names}
    return plot_trace({name: v.reshape(chains or 1, -1) for name, v in values.items()}, ax, note)


def _chosen_params(posterior: PosteriorView, params: Any) -> tuple[list[str], str]:
    """The parameters asked for, or by default all that fit, and a note on any left out."""
    if params is not None:
        return posterior.read_params(params), ""
    coefficients = posterior.problem.prior.names
    others = [name for name in posterior.questions.parameters if name not in coefficients]
    others = others[: MOST_SUBPLOTS // 2]
    names, note = _furthest_from_zero(posterior, True, MOST_SUBPLOTS - len(others))
    return [*names, *others], note


def _furthest_from_zero(
    posterior: PosteriorView, among: Mask | bool, room: int
) -> tuple[list[str], str]:
    """As many of these coefficients as there is room for, and a note if that is not all."""
    problem, note = posterior.problem, ""
    chosen = np.flatnonzero(among & ~problem.unanswered[1])
    if (count := len(chosen)) > room:
        distance = np.nan_to_num(np.abs(posterior.standardised_means()[chosen]))
        chosen = np.sort(chosen[np.argsort(-distance, kind="stable")[:room]])
        note = f"The {room} of {count:,} coefficients furthest from 0 in sds; choose with params="
    return [problem.prior.names[j] for j in chosen], note


def sensitive_coefficients(posterior: PosteriorView, params: Any) -> tuple[list[str], str]:
    """The coefficients asked for, or by default those whose prior is not flat."""
    prior = posterior.problem.prior
    if params is None:
        return _furthest_from_zero(posterior, ~prior.flat, MOST_SUBPLOTS)
    names = posterior.read_params(params)
    return [_coefficient(name, prior.names, posterior.questions) for name in names], ""


def _coefficient(name: str, known: Sequence[str], questions: Questions) -> str:
    """A coefficient's name as in `params`, however it was spaced."""
    if name in known:
        return name
    tree = parse_quantity(name, questions.linear_names).tree
    for j, exact in enumerate(questions.names.coefficients):
        if tree.terms == {j: 1} and tree.constant == 0:
            return exact
    raise FormulaError(
        f"This plot draws coefficients, and {name!r} is not one.{suggest(name, known)} "
        f"plot({name!r}) draws any quantity."
    )


def coefficients(
    fits: Sequence[Any], params: Any, names: Any, ols: bool, alpha: float, orient: str, ax: Any
) -> Figure:
    """Several fits' estimates and intervals side by side. The first fit is one of ours."""
    check_choice("orient", orient, ("horizontal", "vertical"))
    if chosen := [fit for fit in fits if isinstance(fit, str)]:
        fits = [fit for fit in fits if not isinstance(fit, str)]
        params = chosen + ([] if params is None else read_params(params, np.inf))
    questions, design = fits[0].posterior.questions, fits[0].model.design

    def own_spelling(name: str) -> str:
        """Another fit's np.log(x) shares a row with this one's log(x)."""
        position = questions.names.position(name)
        return name if position is None else questions.names.coefficients[position]

    tables = [_intervals(fit, alpha).rename(index=own_spelling) for fit in fits]
    legend = _legend(fits, names)
    if ols:
        tables.append(
            ols_table(fits[0].problem, alpha)[["ols_coef", "ols_ci_lower", "ols_ci_upper"]]
        )
        legend.append("OLS")
    if len(set(legend)) < len(legend):
        legend = [f"({i}) {name}" for i, name in enumerate(legend, start=1)]
    known = list(dict.fromkeys(name for table in tables for name in table.index))
    spelling, levels = questions.linear_names, None
    if params is None:
        own = [] if design.intercept is None else [design.names[design.intercept]]
        rows = [name for name in known if name not in ("Intercept", "const", *own)] or known
    else:
        asked = spelling.expand(full_name(design, spelling, n) for n in read_params(params, np.inf))
        rows = [_coefficient(name, known, questions) for name in dict.fromkeys(asked)]
    columns = tuple(-1 if (j := spelling.position(row)) is None else j for row in rows)
    factor = levels_of(design, columns)
    if factor is not None and orient == "vertical":
        rows, levels = factor
    return plot_intervals(
        dict(zip(legend, tables, strict=True)),
        rows,
        alpha,
        ax,
        levels=levels,
        vertical=orient == "vertical",
        same_units=factor is not None,
    )


def _intervals(fit: Any, alpha: float) -> pd.DataFrame:
    """The estimate and interval of each coefficient of a bayesreg or statsmodels fit."""
    if not (hasattr(fit, "params") and hasattr(fit, "conf_int")):
        raise BayesRegError(
            f"plot_coefficients sets bayesreg and statsmodels fits side by side, not a "
            f"{type(fit).__name__}. To choose coefficients, pass params=[...]."
        )
    intervals, names, centre = fit.conf_int(alpha), fit.model.exog_names, fit.params
    if isinstance(fit, Fit):  # a centre exists even where a mean does not
        missing = np.isnan(centre) & ~fit.problem.unanswered[0]
        centre = np.where(missing, fit.solution.posterior.centre(), centre)
    return pd.DataFrame(np.column_stack([centre, intervals]), list(map(str, names)))


def _legend(fits: Sequence[Any], given: Any) -> list[str]:
    if given is None:
        ours = iter(legend_labels([fit for fit in fits if isinstance(fit, Fit)]))
        return [next(ours) if isinstance(fit, Fit) else type(fit.model).__name__ for fit in fits]
    names = [given] if isinstance(given, str) or not np.iterable(given) else list(given)
    if len(names) != len(fits):
        raise BayesRegError(
            f"names must have one name for each of the {len(fits)} fits, this one first."
        )
    return list(map(str, names))
