"""A likelihood, a prior and any restrictions, solved: the unlabelled core of a fit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg.arrays import Array, Mask
from bayesreg.exceptions import ComparisonError, IdentificationError
from bayesreg.inference.identification import Estimability, Normalisation, normalise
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
    def normalisation(self) -> Normalisation:
        """The stated equalities, and any more that collinear columns need."""
        design, unaided = self.likelihood.design, self.likelihood.unaided(self.prior)
        stated = reduce(self.restriction, self.prior)
        return normalise(design.statistic, unaided, stated, design.intercept)

    @property
    def reduction(self) -> Reduction | None:
        return self.normalisation.reduction

    @cached_property
    def estimability(self) -> Estimability:
        return self.likelihood.estimability(self.prior, self.normalisation)

    @cached_property
    def unanswered(self) -> tuple[Mask, Mask]:
        """The coefficients that lack an estimate, and those that lack a spread."""
        k, estimability = len(self.prior.flat), self.estimability
        if estimability.complete:
            return np.zeros(k, dtype=bool), np.zeros(k, dtype=bool)
        return estimability.lacks_estimate(np.eye(k)), estimability.lacks_spread(np.eye(k))

    def require_answer(self, text: str, A: Array) -> None:
        """Refuse a question about Aβ if some of it has no answer."""
        if self.estimability.lacks_spread(A).any():
            raise IdentificationError(
                f"{text!r} has no answer: {self.estimability.reason(A)}. Ask about coefficients "
                "that have an interval in the summary, or about contrasts that the data identify."
            )

    @cached_property
    def unrestricted(self) -> "Problem":
        if not self.restriction.texts:
            return self
        return replace(self, restriction=Restriction.none(len(self.prior.flat)))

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
            self.require_answer(self.restriction.text, self.restriction.inequalities[:, :-1])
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
        problem = replace(self.problem, restriction=restriction)
        return problem.solve(self.inference if same else None)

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
            else "this prior's spread depends on sigma, whose own prior is improper, so only "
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
        problem = self.problem
        likelihood, restriction = problem.likelihood.for_evidence(problem.restriction)
        if likelihood is not problem.likelihood:
            weighed = replace(problem, likelihood=likelihood, restriction=restriction)
            return weighed.solve().log_evidence
        before, (value, error) = self.log_prior_region, self.inference.log_evidence()
        if not problem.prior.zellner:
            value += problem.normalisation.log_jacobian
        mcse = np.linalg.norm([error, self.log_region.mcse, before.mcse])
        return Estimate(value + self.log_region.value - before.value, float(mcse))
