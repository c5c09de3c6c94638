"""A likelihood, a prior and any restrictions, solved: the unlabelled core of a fit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg.exceptions import ComparisonError
from bayesreg.inference.outcome import Inference, Simulation
from bayesreg.inference.prior_belief import PriorBelief, prior_belief
from bayesreg.inference.restriction import Reduction, Restriction, impossible, reduce
from bayesreg.posterior.embedded import Subspace
from bayesreg.posterior.protocol import Estimate, Posterior, Region
from bayesreg.priors.bound import BoundPrior
from bayesreg.results.fitted import Likelihood
from bayesreg.threads import threads_for


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that determines a posterior."""

    likelihood: Likelihood
    prior: BoundPrior
    restriction: Restriction
    simulation: Simulation

    @cached_property
    def reduction(self) -> Reduction | None:
        return reduce(self.restriction, self.prior)

    @property
    def space(self) -> Subspace | None:
        return None if self.reduction is None else self.reduction.space

    @cached_property
    def region(self) -> Region | None:
        return self.restriction.region(self.space)

    @property
    def independent_draws(self) -> int:
        return self.simulation.independent_draws(len(self.prior.flat))

    @cached_property
    def belief(self) -> PriorBelief:
        """The prior given the equalities, before any inequalities."""
        errors = self.likelihood
        return prior_belief(
            self.prior, self.reduction, errors.prior_parameters(), errors.sample_prior
        )

    def solve(self, unbounded: Inference | None = None) -> "Solution":
        """Fit; `unbounded` is the fit under the equalities alone, if it is already known."""
        k = len(self.prior.flat)
        with threads_for(k, k):
            inference = unbounded or self.likelihood.infer(
                self.prior, self.reduction, self.simulation
            )
            return self._bounded(inference)

    def _bounded(self, inference: Inference) -> "Solution":
        region = self.region
        if region is None:
            return Solution(self, inference, inference.posterior, Estimate(0.0))
        rng = self.simulation.rng("truncate")
        posterior, log_region = inference.posterior.truncate(region, self.independent_draws, rng)
        if log_region.value == -np.inf:
            raise impossible(self.restriction.text)
        return Solution(self, inference, posterior, log_region)


@dataclass(frozen=True, eq=False)
class Solution:
    """A problem and its posterior."""

    problem: Problem
    inference: Inference  # before any inequalities
    posterior: Posterior
    log_region: Estimate  # their posterior probability

    def restricted(self, restriction: Restriction) -> "Solution":
        same = len(restriction.equalities) == len(self.problem.restriction.equalities)
        solution = replace(self.problem, restriction=restriction).solve(
            self.inference if same else None
        )
        return solution

    def widened(self, scale: float) -> "Solution":
        if scale == 1 or self.problem.prior.flat.all():
            return self
        return replace(self.problem, prior=self.problem.prior.widened(scale)).solve()

    @cached_property
    def log_prior_region(self) -> Estimate:
        """The prior probability of the inequalities."""
        problem, region = self.problem, self.problem.region
        if region is None:
            return Estimate(0.0)
        if problem.belief.measures(region):
            estimate = problem.belief.joint.log_probability(region, problem.simulation.rng("prior"))
            if estimate is not None:
                return estimate
        cause = (
            "it involves a coefficient whose prior is flat"
            if problem.belief.is_flat(region.A)
            else "this prior's spread depends on σ, whose own prior is improper, so only "
            "boundaries through the prior mean have one"
        )
        raise ComparisonError(
            f"The Bayes factor needs the prior probability of {problem.restriction.text!r}, and "
            f"there is none: {cause}. The restricted estimates are still valid. Use fit.prob(...) "
            "for the posterior probability, or state a proper prior, as in prior={'x': (mean, sd)}."
        )

    @cached_property
    def log_evidence(self) -> Estimate:
        """log p(y), with density 1 for each flat coefficient and 1/σ² for an improper σ²."""
        before, (value, error) = self.log_prior_region, self.inference.log_evidence()
        mcse = np.linalg.norm([error, self.log_region.mcse, before.mcse])
        return Estimate(value + self.log_region.value - before.value, float(mcse))
