"""A likelihood, a prior and any restrictions, and their solution: the unlabelled core of a fit."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.progress import elapsed_time
from bayesreg._util.threads import threads_for
from bayesreg.exceptions import BayesRegError, ComparisonError, IdentificationError
from bayesreg.inference.base import Inference, Regression, Routine, Simulation
from bayesreg.inference.identification import Estimability, Normalisation, normalise
from bayesreg.inference.prior_distribution import PriorDistribution, prior_distribution
from bayesreg.inference.restriction import Restriction, Substitution, impossible, solve_equalities
from bayesreg.likelihoods.base import Likelihood
from bayesreg.posterior.base import Estimate, Posterior, Region
from bayesreg.posterior.truncated.inequalities import log_probability, truncate
from bayesreg.priors.base import BoundPrior

_MANY_COLUMNS = 100  # with fewer, least squares is over sooner than a clock could be started


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that determines a posterior. A fit holds one, and refits by changing it."""

    likelihood: Likelihood
    prior: BoundPrior
    routine: Routine  # the model class's choice for this prior
    restriction: Restriction
    simulation: Simulation

    @cached_property
    def normalisation(self) -> Normalisation:
        """The stated equalities, and any more that collinear columns need."""
        design, needs_data = self.likelihood.design, self.likelihood.needs_data(self.prior)
        stated = solve_equalities(self.restriction, self.prior)
        # A g-prior has no spread for a slope that the flat columns explain, so that slope goes.
        keep = np.flatnonzero(self.prior.flat) if self.prior.zellner else design.intercept
        return normalise(design.statistic, needs_data, stated, keep)

    @property
    def substitution(self) -> Substitution | None:
        return self.normalisation.substitution

    @property
    def _whole(self) -> Regression:
        return Regression(self.likelihood.design.statistic, self.prior, self.simulation)

    @cached_property
    def regression(self) -> Regression:
        """The statistic and the prior of the coefficients that the equalities leave free."""
        return self._whole.under(self.substitution)

    @property
    def positive(self) -> set[str]:
        """The names of the parameters that cannot be negative."""
        own = {name for name, (lower, _) in self.likelihood.parameters if lower >= 0}
        return own if self.prior.hyper is None else own | {self.prior.hyper.name}

    @property
    def has_variance(self) -> bool:
        """Whether the likelihood has an error variance σ²."""
        return any(name == "sigma2" for name, _ in self.likelihood.parameters)

    @property
    def improper_variance(self) -> bool:
        """Whether there is a σ², and its prior is the improper 1/σ²."""
        return self.has_variance and self.prior.nu == 0

    @property
    def df_resid(self) -> int:
        """Rows, less the rank of the design under the equalities, absorbed effects and cuts."""
        used = self.regression.statistic.ols.rank + len(self.likelihood.flat_parameters)
        return self.likelihood.design.statistic.free_rows - used

    def exponential_tail_index(self, weights: Array) -> float:
        """The order below which exp(weights'β) has posterior moments, where β has them all."""
        return self.likelihood.exponential_tail_index(self.regression, weights)

    def require(self, call: str) -> None:
        """Refuse a call that this likelihood cannot serve."""
        if (reason := self.likelihood.refusals.get(call)) is not None:
            raise BayesRegError(reason)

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

    @cached_property
    def region(self) -> Region | None:
        return self.restriction.region(self.substitution)

    @property
    def independent_draws(self) -> int:
        return self.simulation.independent_draws(len(self.prior.flat))

    @cached_property
    def joint_prior(self) -> PriorDistribution:
        """The prior given the equalities, before any inequalities."""
        marginals, sample = self.likelihood.prior_parameters(), self.likelihood.sample_prior
        return prior_distribution(self.prior, self.substitution, marginals, sample)

    def clock(self, label: str) -> AbstractContextManager[None]:
        """Show the time that a fit or test takes, unless it is sure to be quick."""
        small = len(self.prior.flat) < _MANY_COLUMNS
        instant = self.likelihood.iid_normal and self.region is None and small
        return elapsed_time(not instant and self.simulation.progress, label)

    def solve(self, unbounded: Inference | None = None) -> "Solution":
        """Fit; `unbounded` is the fit under the equalities alone, if it is already known."""
        k = len(self.prior.flat)
        with threads_for(k, k), self.clock("Fitting"):
            self.require_answer(self.restriction.text, self.restriction.inequalities[:, :-1])
            if unbounded is None:
                free = self.likelihood.infer(self.regression, self.routine)
                unbounded = self.regression.embed(free)
            return self._bounded(unbounded)

    def _bounded(self, inference: Inference) -> "Solution":
        region = self.region
        if region is None:
            return Solution(self, inference, inference.posterior, Estimate(0.0))
        rng = self.simulation.rng("truncate")
        posterior, log_region = truncate(inference.posterior, region, self.independent_draws, rng)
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
        """The solution under a restriction that includes this one's."""
        same = len(restriction.equalities) == len(self.problem.restriction.equalities)
        problem = replace(self.problem, restriction=restriction)
        return problem.solve(self.inference if same else None)

    def widened(self, scale: float) -> "Solution":
        """The solution with every prior sd multiplied by `scale`."""
        if scale == 1 or self.problem.prior.flat.all():
            return self
        self.problem.require("sensitivity")
        return replace(self.problem, prior=self.problem.prior.widened(scale)).solve()

    @cached_property
    def log_prior_region(self) -> Estimate:
        """The prior probability of the inequalities."""
        problem, region = self.problem, self.problem.region
        if region is None:
            return Estimate(0.0)
        if problem.joint_prior.measures(region):
            rng = problem.simulation.rng("prior")
            if (estimate := log_probability(problem.joint_prior.joint, region, rng)) is not None:
                return estimate
        cause = (
            "it involves a coefficient whose prior is flat"
            if problem.joint_prior.is_flat(region.A)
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
        problem, likelihood = self.problem, self.problem.likelihood
        before = self.log_prior_region
        weighed = likelihood.evidence_fit(problem._whole, problem.routine, problem.restriction)
        with elapsed_time(problem.simulation.progress, "Integrating"):
            value, error = (weighed or self.inference).log_evidence()
        after: Estimate | None = self.log_region
        if weighed is not None and problem.region is not None:
            rng = problem.simulation.rng("truncate")
            after = log_probability(weighed.posterior, problem.region, rng)
        assert after is not None  # a sandwich's posterior is exact
        if weighed is None and not problem.prior.zellner:
            value += problem.normalisation.log_jacobian
        mcse = np.linalg.norm([error, after.mcse, before.mcse])
        return Estimate(value + after.value - before.value, float(mcse))
