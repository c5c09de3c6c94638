"""The model of a binary, count, censored or ordered response: a family, a design and a prior."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg._util.tolerances import SMALL_BLOCK
from bayesreg.design import Design, Rows
from bayesreg.design.data.diagnosis import name_rows, samples
from bayesreg.exceptions import DataError, PriorError, warn
from bayesreg.inference.base import Simulation
from bayesreg.inference.restriction import Restriction
from bayesreg.likelihoods.outcomes.family import Family
from bayesreg.likelihoods.outcomes.likelihood import OutcomeLikelihood
from bayesreg.likelihoods.problem import Problem, Solution
from bayesreg.models.arguments import read_prior, refuse_known_variance
from bayesreg.models.design_model import DesignModel, check_units
from bayesreg.priors.base import Columns, Prior
from bayesreg.priors.g import GPrior
from bayesreg.priors.normal import Flat, Normal
from bayesreg.results.outcomes import OutcomeResults
from bayesreg.results.unanswered import refuse_plain_terms, unanswered_notes


def read_outcome_prior(given: Any, family: Family) -> Prior:
    """The prior that a `prior=` argument stands for, if this family takes it."""
    prior = read_prior(given)
    refuse_known_variance(prior, f"bayes_{family.name}")
    if not isinstance(prior, Flat | Normal | GPrior):
        raise PriorError(
            f'bayes_{family.name} takes prior="flat", "g", a dict such as {{"x": (mean, sd)}}, or '
            f"Normal(mean, sd=...), and not {type(prior).__name__}."
        )
    if isinstance(prior, Normal) and prior.nu and not family.has_variance:
        raise PriorError(
            f"nu and s2 describe an error variance, and bayes_{family.name} has none. "
            "Leave them out."
        )
    return prior


class OutcomeModel(DesignModel):
    """A family of responses on a design's rows, with a flat, normal or g-prior.

    The g-prior is slopes ~ N(0, g c (X̃'X̃)⁻¹) on centred columns, where 1/c is the information in
    one row: c = 4 for the logit, π/2 for the probit, and 1 for counts and for the tobit's β/σ.
    """

    def __init__(self, design: Design, family: Family, prior: Prior) -> None:
        check_units(design)
        few = not design.streamed and design.statistic.n * (len(design.names) + 1) <= SMALL_BLOCK
        kept = design.rows(expand=False) if few else None
        self.design, self.specification = design, prior
        self.family = family.for_design(design, kept)
        self._check_responses(kept)
        if isinstance(prior, GPrior) and not family.cut_points:
            self._check_intercept()
        bound = prior.bind(self._columns)
        if isinstance(prior, GPrior):
            bound = bound.widened(family.unit)
        self.bound_prior = bound if family.has_variance else replace(bound, scaled=False)
        self.likelihood = OutcomeLikelihood(design, self.family, kept=kept)

    @property
    def _columns(self) -> Columns:
        columns = super()._columns
        if not self.family.cut_points:
            return columns
        # The cut points are a flat intercept, so a g-prior sees the columns centred.
        statistic = self.design.with_ones()
        return replace(columns, statistic=replace(statistic, R=statistic.R[1:, 1:]))

    @property
    def prior_in_words(self) -> str:
        """The prior as the summary describes it."""
        return self.family.describe_prior(super().prior_in_words)

    def _check_responses(self, kept: Rows | None) -> None:
        """Refuse responses that the family cannot produce, and name their rows."""

        def impossible(rows: Rows) -> "list[pd.Series[float]]":
            flagged = ~self.family.possible(rows.y)
            return [pd.Series(rows.y[flagged], rows.index[flagged])] if flagged.any() else []

        if kept:
            blocks = impossible(kept)
        else:
            blocks = self.design.fold_rows(impossible, list.__add__, ordered=False, expand=False)
        if blocks:
            found, levels = pd.concat(blocks), self.design.response_levels
            values = [int(v) if v.is_integer() else v for v in found.unique()[:4].tolist()]
            shown = samples(values if levels is None else [levels.labels[v] for v in values])
            where = name_rows(found.index, np.ones(len(found), dtype=bool))
            raise DataError(self.family.complaint(self.design.response, f"{shown} in {where}"))

    def problem(self, simulation: Simulation) -> Problem:
        """The likelihood and the prior with its routine, before any restriction."""
        free = Restriction.none(len(self.design.names))
        return Problem(self.likelihood, self.bound_prior, self.likelihood.sample, free, simulation)

    def results(self, solution: Solution) -> OutcomeResults:
        return OutcomeResults(self, solution)

    def solve(self, simulation: Simulation) -> OutcomeResults:
        """Compute the posterior."""
        problem = self.problem(simulation)
        refuse_plain_terms(problem)
        results = self.results(problem.solve())
        if notes := unanswered_notes(problem):
            warn(" ".join(notes))
        return results
