"""The `shade=` argument of a density plot: a credible level, a statement, or two limits."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.checks import check_choice, check_probability
from bayesreg.distributions.marginal import Marginal
from bayesreg.exceptions import BayesRegError
from bayesreg.report.plots.densities import Shade, Subplot
from bayesreg.report.plots.figures import short
from bayesreg.results.questions import Questions


class Shortest(NamedTuple):
    """The level of a highest posterior density interval."""

    level: float


def of_kind(shade: Any, kind: str) -> Any:
    """`shade`, marked if it asks for the shortest interval."""
    check_choice("kind", kind, ("equal-tailed", "hpd"))
    if kind != "hpd":
        return shade
    if not isinstance(shade, numbers.Real | None):
        raise BayesRegError(
            'kind="hpd" shades the shortest interval. Give its level as shade=0.95.'
        )
    return Shortest(check_probability("shade", 0.95 if shade is None else shade))


def shaded_parameter(shade: Any, questions: Questions) -> str | None:
    """The one parameter that `shade` is about, if it is a statement."""
    if not isinstance(shade, str):
        return None
    statement, names = questions.statement(shade), questions.names.coefficients
    involved = [*(names[j] for j in statement.coefficients), *statement.parameters]
    if len(involved) != 1:
        raise BayesRegError(
            f"shade={shade!r} must be about one parameter. For a function of several, draw it and "
            "give its limits, as in plot('a - b', shade=(0, None))."
        )
    return involved[0]


def add_shade(
    subplots: Sequence[Subplot], shade: Any, questions: Questions, prob: Callable[[str], float]
) -> None:
    """Shade a statement in its parameter's subplot, or an interval in every subplot."""
    if (name := shaded_parameter(shade, questions)) is None:
        for subplot in subplots if shade is not None else ():
            subplot.shade = _shade_interval(next(iter(subplot.curves.values())), shade)
        return
    statement, subject = questions.statement(shade), questions.quantity(name).tree

    def holds(x: Array) -> Mask:
        beta = np.broadcast_to(x[:, None], (len(x), len(questions.names.coefficients)))
        return statement.holds(beta, dict.fromkeys(statement.parameters, x))

    for subplot in subplots:
        drawn = questions.quantity(subplot.name).tree
        if (drawn.terms, drawn.constant) == (subject.terms, subject.constant):
            subplot.shade = Shade(holds, f"Pr({shade}) = {prob(shade):.3f}")
            return
    raise BayesRegError(f"shade={shade!r} is about {name}, so add that to params.")


def _shade_interval(marginal: Marginal, shade: Any) -> Shade:
    if isinstance(shade, Shortest):
        lower, upper = marginal.hpd(shade.level)
        remark = f"{100 * shade.level:g}% HPD [{short(lower)}, {short(upper)}]"
    elif isinstance(shade, numbers.Real):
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
        lower = float(-np.inf if lower is None else lower)
        upper = float(np.inf if upper is None else upper)
    except (TypeError, ValueError):
        lower = upper = np.nan
    if not lower < upper:
        raise BayesRegError(
            "shade must be a level such as 0.95, a statement such as 'x > 0', or increasing "
            f"limits such as (0, None), not {shade!r}."
        )
    return lower, upper
