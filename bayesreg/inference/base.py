"""What every routine takes, a `Regression`, and what it returns, an `Inference`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg._util.progress import Progress
from bayesreg.inference.restriction import Substitution
from bayesreg.linalg.statistic import Statistic
from bayesreg.posterior.adjusted import embed
from bayesreg.posterior.base import Estimate, Posterior
from bayesreg.priors.base import BoundPrior


@dataclass(frozen=True)
class Simulation:
    """The settings of any simulation that a fit needs: its size, its seed and its progress bar."""

    draws: int = 4000
    seed: int = 0
    progress: Progress = "auto"
    gibbs: bool = False  # sample by the textbook's two blocks, although the answer is exact

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each purpose, so that no answer depends on what came before."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def independent_draws(self, k: int) -> int:
        """Independent draws cost so little that small models take many more than `draws`."""
        return self.draws * min(max(500 // max(k, 1), 1), 25)


@dataclass(frozen=True)
class Known:
    """A value of log p(y) that is already known, in the form that `Inference` takes."""

    value: float
    mcse: float = 0.0

    def __call__(self) -> Estimate:
        return Estimate(self.value, self.mcse)


@dataclass(frozen=True)
class Inference:
    """A posterior, and log p(y) with density 1 for a flat coefficient and 1/σ² for `nu = 0`.

    `log_evidence` is called at most once, on first use. It must pickle, and may raise a
    ComparisonError where no reliable estimate can be made.
    """

    posterior: Posterior
    log_evidence: Callable[[], Estimate]
    method: str = ""  # where the same model may be computed in several ways


@dataclass(frozen=True)
class Regression:
    """A statistic and a prior to combine, in terms of the coefficients that are left free."""

    statistic: Statistic
    prior: BoundPrior
    simulation: Simulation = Simulation()
    substitution: Substitution | None = None  # gives all the coefficients from the free ones

    def under(self, substitution: Substitution | None) -> "Regression":
        """The same regression with equalities substituted out."""
        if substitution is None:
            return self
        statistic, prior = self.statistic.through(substitution), substitution.prior(self.prior)
        return Regression(statistic, prior, self.simulation, substitution)

    def columns(self, xy: Array) -> Array:
        """Rows of the original [X y], on the free coefficients' columns."""
        return xy if self.substitution is None else self.substitution.columns(xy)

    def embed(self, free: Inference) -> Inference:
        """A fit of the free coefficients, as one of them all."""
        if self.substitution is None:
            return free
        return replace(free, posterior=embed(free.posterior, self.substitution))

    @property
    def posterior_df(self) -> float:
        """ν₁ = ν₀ + n − flat columns."""
        return float(self.prior.nu + self.statistic.free_rows - self.prior.flat.sum())


#: The posterior and the evidence under one family of priors, for independent normal errors.
Routine: TypeAlias = Callable[[Regression], Inference]
