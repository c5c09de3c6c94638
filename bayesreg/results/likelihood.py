"""The likelihood by itself: its value at given parameters, and its curve beside a posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.exceptions import BayesRegError, IdentificationError, listing
from bayesreg.likelihoods.base import Likelihood
from bayesreg.likelihoods.normal import NormalErrors
from bayesreg.posterior.base import Sample
from bayesreg.priors.base import flat_prior
from bayesreg.report.plots.densities import LIKELIHOOD, Subplot
from bayesreg.results.questions import SIGMA_POWERS
from bayesreg.results.views import PosteriorView


def loglike(likelihood: Likelihood, params: Any, others: Mapping[str, Any]) -> float:
    """log p(y | parameters), where `params` has the coefficients and may have the rest."""
    design, labelled = likelihood.design, isinstance(params, Mapping | pd.Series)
    if not labelled and np.shape(params) != (len(design.names),):
        raise _incomplete(likelihood)
    given = dict(params if labelled else zip(design.names, params, strict=True))
    beta = [given.pop(name, np.nan) for name in design.names]
    given |= others
    # A parameter that shares a coefficient's name is marked, as in `sample`.
    given = {str(name).removesuffix(" (parameter)"): value for name, value in given.items()}
    supports = dict(likelihood.parameters)
    profiled = likelihood.iid_normal and "sigma2" not in given
    try:
        coefficients = np.array([beta], dtype=float)
        rest = {name: np.array([float(given[name])]) for name in supports if not profiled}
    except (KeyError, TypeError, ValueError):
        raise _incomplete(likelihood) from None
    if not np.isfinite([*coefficients[0], *(v[0] for v in rest.values())]).all():
        raise _incomplete(likelihood)
    if not others.keys() <= supports.keys():
        raise _incomplete(likelihood)
    if profiled:
        residuals = design.statistic.R @ np.append(coefficients, -1)
        rest["sigma2"] = np.array([residuals @ residuals / design.statistic.n])
    with np.errstate(all="ignore"):
        value = likelihood.joint_log_likelihood(Sample(coefficients, rest))
    # What no model can have, such as a negative variance, has likelihood zero.
    return -np.inf if np.isnan(value) else value


def _incomplete(likelihood: Likelihood) -> BayesRegError:
    names = [name for name, _ in likelihood.parameters]
    rest = f", and by name {listing(names, 12)}" if names else ""
    return BayesRegError(
        f"loglike takes a finite number for each of {listing(likelihood.design.names, 12)}{rest}. "
        "Give them as in a row of fit.sample(size)."
    )


def add_likelihood(subplots: Sequence[Subplot], posterior: PosteriorView) -> None:
    """Give each coefficient and σ the curve that it would have under the flat prior."""
    flat = _under_flat_prior(posterior)
    for subplot in subplots:
        if set(posterior.questions.quantity(subplot.name).parameters) - set(SIGMA_POWERS):
            continue  # a parameter such as g or ρ keeps its prior, so that curve is no likelihood
        try:
            subplot.curves[LIKELIHOOD] = flat.marginal(subplot.name)
        except IdentificationError:
            subplot.remarks.append("the likelihood is level: no curve")


def _under_flat_prior(posterior: PosteriorView) -> PosteriorView:
    problem = posterior.problem.unrestricted
    stated, likelihood = problem.prior, problem.likelihood
    prior = replace(flat_prior(stated.names), scaled=problem.has_variance)
    prior = prior.given(stated.s2) if stated.nu == np.inf else prior
    if likelihood.averaged:
        likelihood = NormalErrors(likelihood.design)
    simulation = replace(problem.simulation, gibbs=False)
    problem = replace(problem, likelihood=likelihood, prior=prior, simulation=simulation)
    try:
        return PosteriorView(problem, problem.solve().posterior)
    except IdentificationError as error:
        raise IdentificationError(
            "The likelihood cannot be scaled to a density, since these data leave the flat "
            "prior's posterior improper. Leave likelihood=True out."
        ) from error
