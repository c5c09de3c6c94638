"""`cov_type`: a posterior about least squares that allows for errors of unknown form."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesreg.arrays import Array, Mask
from bayesreg.exceptions import BayesRegError, ComparisonError, IdentificationError, listing
from bayesreg.inference.conjugate import conjugate
from bayesreg.inference.identification import Estimability, Normalisation, normalise
from bayesreg.inference.outcome import Inference, Simulation
from bayesreg.inference.restriction import Reduction, Restriction
from bayesreg.inference.sandwich import Sandwich
from bayesreg.models.meat import estimate_sandwich
from bayesreg.models.normal_errors import NormalErrors, infer
from bayesreg.posterior.embedded import Embedded, WithIndependent
from bayesreg.posterior.protocol import Region, Sample
from bayesreg.priors.bound import BoundPrior, flat_prior
from bayesreg.results.fitted import Likelihood
from bayesreg.sufficient import Statistic


@dataclass(frozen=True)
class RobustErrors(NormalErrors):
    """The sandwich likelihood b ~ N(β, λΣ̂). Prediction is as for normal errors.

    Under equalities, b and Σ̂ are those of the restricted regression.
    """

    cov_type: str = ""
    keywords: dict[str, Any] = field(default_factory=dict)
    _sandwiches: dict[bytes, Sandwich] = field(default_factory=dict)
    iid_normal = False

    def _sandwich(self, reduction: Reduction | None) -> Sandwich:
        space = None if reduction is None else reduction.space
        key = b"" if space is None else space.origin.tobytes() + space.basis.tobytes()
        if key not in self._sandwiches:
            found = estimate_sandwich(self.design, reduction, self.cov_type, self.keywords)
            self._sandwiches[key] = found
        return self._sandwiches[key]

    @cached_property
    def _unrestricted(self) -> Normalisation:
        every = np.ones(len(self.design.names), dtype=bool)
        return normalise(self.design.statistic, every, None, self.design.intercept)

    @cached_property
    def full_sandwich(self) -> Sandwich:  # type: ignore[override]
        reduction = self._unrestricted.reduction
        sandwich = self._sandwich(reduction)
        return sandwich if reduction is None else sandwich.embedded(reduction.space)

    @property
    def description(self) -> str:  # type: ignore[override]
        return self.full_sandwich.description

    @cached_property
    def family(self) -> Hashable:  # type: ignore[override]
        sandwich = self.full_sandwich
        return sandwich.b.tobytes(), sandwich.root.tobytes(), sandwich.df

    def unaided(self, prior: BoundPrior) -> Mask:
        return np.ones_like(prior.flat)

    def estimability(self, prior: BoundPrior, normalisation: Normalisation) -> Estimability:
        spots = self._sandwich(normalisation.reduction).blind_spots
        estimability = replace(normalisation.estimability, blind_spots=spots)
        stated = np.flatnonzero(~prior.flat)
        weights = np.eye(len(prior.flat))[stated]
        if (lacking := estimability.lacks_spread(weights)).any():
            raise IdentificationError(
                f"The prior on {listing([prior.names[j] for j in stated[lacking]])} cannot be "
                f"weighed against the data: {estimability.reason(weights)}. Leave it out of the "
                "prior, or fit without cov_type."
            )
        return estimability

    def infer(
        self, prior: BoundPrior, reduction: Reduction | None, simulation: Simulation
    ) -> Inference:
        statistic = self.design.statistic
        if reduction is not None:
            statistic, prior = reduction.statistic(statistic), reduction.prior(prior)
        problem = self._sandwich(reduction).problem(prior, ~prior.flat)
        inner = infer(problem.statistic, problem.prior, None, simulation)
        flat = conjugate(statistic, flat_prior(prior.names))
        variance = {"sigma2": flat.posterior.parameter("sigma2")}
        free = WithIndependent(inner.posterior, problem.space, variance)
        return replace(
            inner, posterior=free if reduction is None else Embedded(free, reduction.space)
        )

    def for_evidence(self, restriction: Restriction) -> tuple[Likelihood, Restriction]:
        """Two sandwiches are likelihoods of different data, so hypotheses share the full one."""
        normalisation, k = self._unrestricted, len(self.design.names)
        estimability = replace(
            normalisation.estimability, blind_spots=self.full_sandwich.blind_spots
        )
        weights = np.vstack([restriction.equalities, restriction.inequalities])[:, :-1]
        if estimability.lacks_spread(weights).any():
            raise ComparisonError(
                f"{restriction.text!r} has no Bayes factor: {estimability.reason(weights)}."
            )
        if normalisation.reduction is not None:  # the sandwich has the other coefficients at zero
            kept = np.isin(np.arange(k + 1), [*normalisation.reduction.free, k])
            restriction = replace(
                restriction,
                equalities=restriction.equalities * kept,
                inequalities=restriction.inequalities * kept,
            )
        return _FullSandwich(self.design, self.full_sandwich), restriction

    def conflict_problem(
        self, prior: BoundPrior, reduction: Reduction | None
    ) -> tuple[Statistic, BoundPrior]:
        problem = self.full_sandwich.problem(prior, ~prior.flat)
        return problem.statistic, problem.prior

    def check_update(self) -> None:
        Likelihood.check_update(self)

    def exact_loo(
        self, prior: BoundPrior, reduction: Reduction | None, region: Region | None
    ) -> None:
        raise self._no_likelihood()

    def log_likelihood(self, sample: Sample) -> Array:
        raise self._no_likelihood()

    def _no_likelihood(self) -> BayesRegError:
        return BayesRegError(
            "A fit with cov_type has no likelihood for single rows, so it has no loo. Fit without "
            "cov_type, or model the errors with errors=Heteroskedastic(...) or RandomIntercept."
        )


@dataclass(frozen=True)
class _FullSandwich(NormalErrors):
    """The unrestricted fit's sandwich likelihood, with equalities imposed on β alone."""

    sandwich: Sandwich

    def unaided(self, prior: BoundPrior) -> Mask:
        return np.zeros_like(prior.flat)

    def infer(
        self, prior: BoundPrior, reduction: Reduction | None, simulation: Simulation
    ) -> Inference:
        involved = ~prior.flat if reduction is None else ~prior.flat | reduction.tied
        problem = self.sandwich.problem(prior, involved)
        inner = infer(problem.statistic, problem.prior, reduction, simulation)
        return replace(inner, posterior=Embedded(inner.posterior, problem.space))
