"""`bayes_iv`, and the model that it fits."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesreg._util.progress import Progress
from bayesreg.design import (
    ExtraColumns,
    InstrumentedDesign,
    RowOptions,
    capture,
    from_instrumented_formula,
)
from bayesreg.exceptions import BayesRegError, PriorError, listing, suggest, warn
from bayesreg.hypotheses.names import Names
from bayesreg.inference.base import Simulation
from bayesreg.inference.conjugate import conjugate
from bayesreg.inference.restriction import Restriction
from bayesreg.instruments.likelihood import DirectEffect, InstrumentedLikelihood
from bayesreg.instruments.results import InstrumentedResults
from bayesreg.likelihoods.problem import Problem
from bayesreg.likelihoods.sandwich.cov_type import read_cov_type
from bayesreg.models import arguments
from bayesreg.models.design_model import DesignModel, check_units
from bayesreg.models.families import FlatModel
from bayesreg.priors.normal import Flat, Normal
from bayesreg.priors.values import stated_belief
from bayesreg.results.regression import BayesRegressionResults
from bayesreg.results.unanswered import refuse_plain_terms, unanswered_notes


def bayes_iv(
    formula: str,
    data: Any,
    prior: Any = "flat",
    *,
    direct_effect: Mapping[str, tuple[float, float]] | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    absorb: Any = None,
    time: Any = None,
    unit: Any = None,
    cluster: Any = None,
    cov_type: str = "nonrobust",
    cov_kwds: Any = None,
    draws: int = 10_000,
    seed: Any = 0,
    progress: Progress = "auto",
    eval_env: Any = 0,
) -> InstrumentedResults:
    """Estimate effects by instrumental variables, with intervals that allow for weak instruments.

    Parameters
    ----------
    formula : str
        ``"y ~ w + [x ~ z]"`` as in linearmodels, or ``"y ~ w | firm | x ~ z"`` as in fixest. x is
        endogenous, z is its instrument and w is a control. There is an intercept unless removed.
    data : frame, dict, or function
        As in `bayes_ols`.
    prior : "flat", dict or Normal
        ``{name: (mean, sd)}`` for endogenous regressors. It multiplies the model's own prior,
        which is a Cauchy about OLS.
    direct_effect : dict, optional
        ``{instrument: (mean, sd)}``, a normal prior on the instrument's own effect on the response.
        By default that effect is exactly zero.
    cluster, cov_type, cov_kwds
        Clustered errors, or "HC0" to "HC3" for robust ones, as in `bayes_ols`.
    draws : int
        The number of independent draws, where there are several endogenous regressors.
    weights, freq_weights, subset, missing, absorb, time, unit, seed, progress, eval_env
        As in `bayes_ols`.

    Returns
    -------
    InstrumentedResults

    Examples
    --------
    >>> import bayesreg as br
    >>> card = br.datasets.load("card")
    >>> fit = br.bayes_iv("log(wage) ~ exper + black + south + smsa + [educ ~ nearc4]", card)
    >>> round(fit.params["educ"].item(), 2), fit.prob("educ > 0") > 0.95
    (0.13, True)
    """
    specification, covariance = _read_prior(prior), read_cov_type(cov_type, cov_kwds, cluster)
    if covariance.kind == "HAC":
        raise BayesRegError(
            "bayes_iv has no HAC covariance, since its intervals could not be trusted with weak "
            "instruments. Use cluster= with the unit of a panel, or with long blocks of time."
        )
    simulation = arguments.read_simulation(draws, seed, progress)
    clusters = ExtraColumns(covariance.keywords.pop("groups", None))
    options = RowOptions(weights, subset, missing, absorb, time, unit, clusters, freq_weights)
    design = from_instrumented_formula(formula, data, options, capture(eval_env, 1), progress)
    direct = _read_direct_effect(direct_effect, design)
    likelihood = InstrumentedLikelihood(design, covariance, direct)
    return InstrumentedModel(likelihood, specification).solve(simulation)


class InstrumentedModel(DesignModel):
    """The equation of the response, whose columns are the controls and endogenous regressors."""

    def __init__(self, likelihood: InstrumentedLikelihood, prior: Flat | Normal) -> None:
        self.design, self.specification, self.likelihood = likelihood.design, prior, likelihood
        check_units(likelihood.columns.whole)
        self.bound_prior, own = prior.bind(self._columns), likelihood.endogenous
        stated = np.flatnonzero(~self.bound_prior.flat).tolist()
        if controls := [self.design.names[j] for j in stated if j not in own]:
            raise PriorError(
                f"bayes_iv takes a prior only on the endogenous regressors, not on "
                f"{listing(controls)}. Leave the controls out of prior=."
            )

    def problem(self, simulation: Simulation) -> Problem:
        free = Restriction.none(len(self.design.names))
        return Problem(self.likelihood, self.bound_prior, conjugate, free, simulation)

    def solve(self, simulation: Simulation) -> InstrumentedResults:
        """Compute the posterior."""
        problem = self.problem(simulation)
        refuse_plain_terms(problem, takes_priors=False)
        results = InstrumentedResults(self, problem.solve())
        if notes := unanswered_notes(problem):
            warn(" ".join(notes))
        return results

    def first_stage(self, name: str) -> BayesRegressionResults:
        """The flat regression of one endogenous column on the controls and instruments."""
        model = FlatModel.from_design(self.likelihood.columns.first_stage(name), Flat())
        return model.solve(self.likelihood.errors, Simulation())

    @property
    def prior_in_words(self) -> str:
        words, (mean, sd) = "Cauchy about OLS on the effects", self.likelihood.direct
        if self.bound_prior.flat.all():
            words += "; flat on the controls"
        else:
            words += f", times {self.specification.describe(self._columns).split('; p(')[0]}"
        names, doubted = self.likelihood.columns.whole.names, np.flatnonzero(np.abs(mean) + sd)
        direct = [stated_belief(names[j], mean[j], sd[j]) for j in doubted]
        return f"{words}; direct effect of {listing(direct)}" if direct else words


def _read_prior(given: object) -> Flat | Normal:
    prior = arguments.read_prior(given)
    if isinstance(prior, Flat) or (isinstance(prior, Normal) and prior.nu == 0):
        return prior
    raise PriorError(
        f"bayes_iv cannot use {prior!r}. Leave prior out, or state a belief about an effect, as "
        "in prior={'x': (mean, sd)}."
    )


def _read_direct_effect(given: object, design: InstrumentedDesign) -> DirectEffect:
    """The mean and sd for each column of the design. A term's name stands for all its columns."""
    whole, values = design.whole, np.zeros((2, len(design.whole.names)))
    if given is None:
        return DirectEffect(*values)
    instruments, names = design.columns(design.instruments), Names(whole.names, terms=whole.terms)
    pairs = given if isinstance(given, Mapping) else {"": ()}
    for name, pair in pairs.items():
        try:
            mean, sd = np.asarray(pair, dtype=float).tolist()
            valid = np.isfinite(mean + sd) and sd >= 0
        except (TypeError, ValueError):
            valid = False
        if not valid:
            raise PriorError(
                f"direct_effect={given!r:.80} is not a prior. Give each doubtful instrument a "
                "finite mean and an sd of 0 or more, as in direct_effect={'z': (0, 0.01)}."
            )
        columns = names.columns(name)
        if not columns or not set(columns) <= set(instruments):
            known = [whole.names[j] for j in instruments]
            raise PriorError(
                f"direct_effect names {name!r}, which is not an instrument.{suggest(name, known)} "
                f"Choose among {listing(known)}."
            )
        values[:, np.array(columns)] = [[mean], [sd]]
    return DirectEffect(*values)
