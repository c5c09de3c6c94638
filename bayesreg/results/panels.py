"""Chooses the parameters that a plot shows, and gathers their priors and posteriors."""

import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.checks import check_probability
from bayesreg.distributions.marginal import Marginal
from bayesreg.distributions.student import StudentMixture
from bayesreg.exceptions import BayesRegError, PriorError, listing
from bayesreg.hypotheses import Quantity, parse_quantity, parse_statement
from bayesreg.report.plots.densities import Panel, Shade
from bayesreg.report.plots.figures import short
from bayesreg.results.questions import SIGMA_POWERS

if TYPE_CHECKING:
    from bayesreg.results.estimates import Estimates
    from bayesreg.results.views import PriorView, View

MOST_PANELS = 16  # by default
_MOST_NAMED = 100


def read_params(params: Any, most: float = _MOST_NAMED) -> list[str]:
    """One name or several, as a list."""
    names = [params] if isinstance(params, str) or not np.iterable(params) else list(params)
    if not names or not all(isinstance(name, str) for name in names):
        raise BayesRegError(f"params must be a name or a list of names, not {params!r}.")
    if len(names) > most:
        raise BayesRegError(
            f"{len(names):,} panels are too many for one figure. Name at most {most}, or use "
            "plot_coefficients(), which gives each a row."
        )
    return list(dict.fromkeys(names))


def clearest(fit: "Estimates", names: Sequence[str], room: int) -> tuple[list[str], str]:
    """As many of the coefficients as there is room for, and a note if that is not all."""
    answered = set(fit._index[~fit._no_spread])
    names = [name for name in names if name in answered]
    if len(names) <= room:
        return list(names), ""
    distance = fit.tvalues.abs().fillna(0)[list(names)].to_numpy()
    chosen = np.sort(np.argsort(-distance, kind="stable")[:room])
    note = f"The {room} of {len(names):,} coefficients furthest from 0 in sds; choose with params="
    return [names[j] for j in chosen], note


def chosen_params(fit: "Estimates", params: Any) -> tuple[list[str], str]:
    """The parameters asked for; by default the coefficients, σ² and the rest."""
    if params is not None:
        return read_params(params), ""
    coefficients = fit.model.design.names
    others = [name for name in fit._solution.posterior.parameters if name not in coefficients]
    others = others[: MOST_PANELS // 2]
    names, note = clearest(fit, coefficients, MOST_PANELS - len(others))
    return [*names, *others], note


def posterior_panels(
    fit: "Estimates", params: Any, shade: Any, *, prior: bool, ols: bool
) -> tuple[list[Panel], str]:
    """Posterior against prior, for each parameter."""
    names, note = chosen_params(fit, _subject(fit.posterior, shade, params))
    panels = [Panel(name, {"posterior": fit.marginal(name)}) for name in names]
    for panel in panels:
        if prior:
            try:
                panel.curves["prior"] = fit.prior.marginal(panel.name)
            except PriorError:
                panel.remarks.append("the prior is improper: no curve")
        if ols:
            panel.ols = _ols_estimate(fit, _quantity(fit.posterior, panel.name))
    _add_shade(fit.posterior, panels, shade)
    return panels, note


def prior_panels(prior: "PriorView", params: Any, shade: Any) -> tuple[list[Panel], str]:
    """The prior alone; by default, for the parameters that have one."""
    params, note = _subject(prior, shade, params), ""
    if params is None:
        every = list(dict.fromkeys([*prior._names, *prior._joint.parameters]))
        lacking = [name for name in every if name in prior.improper]
        proper = [name for name in every if name not in prior.improper]
        if not proper:
            prior._require(None)
        params = proper[:MOST_PANELS]
        if len(proper) > MOST_PANELS:
            note = f"The first {MOST_PANELS} of {len(proper):,} parameters; choose with params=. "
        if lacking:
            note += f"The prior is improper, and has no curve, for {listing(lacking, 4)}"
    panels = [Panel(name, {"prior": prior.marginal(name)}) for name in read_params(params)]
    bound = prior._problem.prior
    for panel in panels:
        # Not knowing σ² turns a conjugate coefficient's normal into a wider t.
        student = panel.curves["prior"].distribution
        if bound.scaled and isinstance(student, StudentMixture) and student.df == bound.nu:
            normal = Marginal(panel.name, replace(student, df=np.inf))
            panel.curves[f"prior if σ² were known to be {short(bound.s2)}"] = normal
    _add_shade(prior, panels, shade)
    return panels, note.strip()


def _quantity(view: "View", name: str) -> Quantity:
    return parse_quantity(name, view.questions.names)


def _ols_estimate(fit: "Estimates", quantity: Quantity) -> float:
    """The quantity at OLS's b and s²; NaN where OLS has none."""
    statistic = fit.model.design.statistic
    least = statistic.ols
    df = statistic.free_rows - least.rank
    unknown = set(quantity.parameters) - set(SIGMA_POWERS)
    if unknown or least.dependent[list(quantity.coefficients)].any():
        return np.nan
    s2 = np.array([least.sse / df if df and least.sse else np.nan])
    sigmas = {name: s2**power for name, power in SIGMA_POWERS.items()}
    return float(quantity.evaluate(least.b[None], sigmas)[0])


def _subject(view: "View", shade: Any, params: Any) -> Any:
    """A statement to shade says which parameter to draw."""
    if not isinstance(shade, str):
        return params
    statement = parse_statement(shade, view.questions.names)
    involved = [*(view._names[j] for j in statement.coefficients), *statement.parameters]
    if len(involved) != 1:
        raise BayesRegError(
            f"shade={shade!r} must be about one parameter. For a function of several, draw it and "
            "give its limits, as in plot('a - b', shade=(0, None))."
        )
    return involved if params is None else params


def _add_shade(view: "View", panels: Sequence[Panel], shade: Any) -> None:
    if isinstance(shade, str):
        subject = _quantity(view, _subject(view, shade, None)[0])
        matching = [panel for panel in panels if _is(_quantity(view, panel.name), subject)]
        if not matching:
            raise BayesRegError(f"shade={shade!r} is about {subject.text}, so add that to params.")
        matching[0].shade = _shade_statement(view, shade)
    elif shade is not None:
        for panel in panels:
            panel.shade = _shade_interval(next(iter(panel.curves.values())), shade)


def _is(a: Quantity, b: Quantity) -> bool:
    return (a.tree.terms, a.tree.constant) == (b.tree.terms, b.tree.constant)


def _shade_statement(view: "View", text: str) -> Shade:
    statement = parse_statement(text, view.questions.names)

    def holds(x: Array) -> Mask:
        beta = np.broadcast_to(x[:, None], (len(x), len(view._names)))
        return statement.holds(beta, dict.fromkeys(statement.parameters, x))

    return Shade(holds, f"Pr({text}) = {view.prob(text):.3f}")


def _shade_interval(marginal: Marginal, shade: Any) -> Shade:
    if isinstance(shade, numbers.Real):
        lower, upper = marginal.interval(check_probability("shade", shade))
        remark = f"{100 * float(shade):g}% in [{short(lower)}, {short(upper)}]"
    else:
        lower, upper = _limits(shade)
        at_lower = marginal.distribution.mass(np.array([lower]))[0]
        inside = marginal.cdf(upper) - marginal.cdf(lower) + at_lower
        ends = (("≥", lower), ("≤", upper))
        claim = " and ".join(f"{sign} {short(end)}" for sign, end in ends if np.isfinite(end))
        remark = f"Pr({claim or 'any value'}) = {inside:.3f}"
    return Shade(lambda x: (x >= lower) & (x <= upper), remark)


def _limits(shade: Any) -> tuple[float, float]:
    try:
        lower, upper = shade
        limits = (
            float(-np.inf if lower is None else lower),
            float(np.inf if upper is None else upper),
        )
    except (TypeError, ValueError):
        limits = np.nan, np.nan
    if not limits[0] < limits[1]:
        raise BayesRegError(
            "shade must be a level such as 0.95, a statement such as 'x > 0', or increasing "
            f"limits such as (0, None), not {shade!r}."
        )
    return limits
