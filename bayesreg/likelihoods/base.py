"""What a likelihood must provide, whatever the response.

A likelihood fits the posterior of the free coefficients, and owns the distribution of new rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Mask
from bayesreg.design import Design, Rows
from bayesreg.distributions.base import Distribution
from bayesreg.inference.base import Inference, Regression, Routine
from bayesreg.inference.identification import Estimability, Normalisation
from bayesreg.inference.restriction import Restriction, Substitution
from bayesreg.inference.sandwich import Sandwich
from bayesreg.posterior.base import Parameter, Posterior, Sample
from bayesreg.priors.base import BoundPrior


class Likelihood(ABC):
    """The distribution of a design's responses, given the coefficients and other parameters."""

    design: Design
    #: Fits compare only within one family. None is every fit with a true likelihood of the rows.
    family: Hashable = None
    #: Whether least squares is the maximum likelihood fit, as "bic" and "fractional" assume.
    iid_normal = False
    #: Whether results report medians, since the tails may be too heavy for a mean.
    medians = False
    #: Whether it stands for an average over subsets of the design's columns.
    averaged = False
    #: Whether a draw of the parameters settles all that rows share, so each is simulated alone.
    independent_rows = False
    cov_type = "nonrobust"
    #: Under `cov_type`, unrestricted least squares with its sandwich covariance.
    full_sandwich: Sandwich | None = None

    @property
    @abstractmethod
    def description(self) -> str:
        """The model in words, for the summary."""

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The parameters beside the coefficients."""
        return ()

    @property
    def flat_parameters(self) -> tuple[str, ...]:
        """Those of them whose prior is flat."""
        return ()

    @property
    def function(self) -> str:
        """The public function that fits it, for messages."""
        return "bayes_ols"

    @property
    def kind(self) -> str:
        """The kind of response. Flat coefficients mean the same only within a kind."""
        return "continuous"

    @property
    def measure(self) -> Hashable:
        """What its values are, in words. Only likelihoods that agree in this can be compared."""
        return "densities"

    @property
    def index_unit(self) -> float:
        """Without σ, the sd of an index x'β that one row's information gives."""
        return 1.0

    @property
    def refusals(self) -> dict[str, str]:
        """Why it cannot serve a call, by a name such as "restrict", "replicate" or "loo"."""
        return {}

    def cautions(self, substitution: Substitution | None, shown: Mask) -> list[str]:
        """Notes for the summary on why the intervals of the `shown` coefficients may mislead."""
        return []

    @abstractmethod
    def infer(self, regression: Regression, routine: Routine) -> Inference:
        """The posterior of the free coefficients. `routine` is the prior's, for normal errors."""

    @abstractmethod
    def predictive(
        self, posterior: Posterior, rows: Rows, part: slice, *, fitted: bool, obs: bool
    ) -> Distribution:
        """The expected response of `rows[part]`, or with `obs` the response itself.

        `fitted` says that these are the rows of the fit, not new ones.
        """

    @abstractmethod
    def point_prediction(self, rows: Rows, posterior: Posterior, *, fitted: bool) -> Array:
        """The posterior mean of each row's expected response, as quickly as can be."""

    @abstractmethod
    def simulate(
        self, rows: Rows, sample: Sample, rng: np.random.Generator, *, fitted: bool
    ) -> Array:
        """(S, m) joint draws of the response, one for each draw of the parameters."""

    @abstractmethod
    def simulate_mean(
        self, rows: Rows, sample: Sample, rng: np.random.Generator, *, fitted: bool
    ) -> Array:
        """(S, m) joint draws of the expected response."""

    def fitted(self, posterior: Posterior) -> tuple[pd.Index, Array, Array]:
        """The labels, responses and point predictions of the rows of the fit."""
        rows = self.design.rows(expand=False)
        return rows.index, rows.y, self.point_prediction(rows, posterior, fitted=True)

    def prior_parameters(self) -> Mapping[str, Distribution]:
        """The prior marginal of each of `parameters` but σ², which has the prior's."""
        return {}

    def sample_prior(self, size: int, rng: np.random.Generator) -> Mapping[str, Array]:
        """Joint prior draws of those parameters."""
        return {name: d.rvs(size, rng)[:, 0] for name, d in self.prior_parameters().items()}

    def exponential_tail_index(self, regression: Regression, weights: Array) -> float:
        """The order below which exp(weights'β) has moments, where β itself has them all."""
        return np.inf

    def joint_log_likelihood(self, sample: Sample) -> float:
        """log p(y | parameters) at one draw. This is the sum over independent rows."""
        assert isinstance(self, Pointwise)
        rows = self.design.rows(expand=False)
        return float(self.log_likelihood(sample, rows)[0] @ rows.counts)

    def before_data(self) -> Self:
        """The likelihood whose predictions learn nothing from the observed responses."""
        return self

    def needs_data(self, prior: BoundPrior) -> Mask:
        """The coefficients that the data must identify; a g-prior borrows its shape from them."""
        return prior.flat | prior.zellner

    def estimability(self, prior: BoundPrior, normalisation: Normalisation) -> Estimability:
        """What a fit under these equalities cannot answer."""
        return normalisation.estimability

    def evidence_fit(
        self, regression: Regression, routine: Routine, restriction: Restriction
    ) -> Inference | None:
        """A fit that gives the equalities' evidence, if that is not the posterior's own."""
        return None


@runtime_checkable
class Pointwise(Protocol):
    """A likelihood that scores single rows, as leave-one-out prediction needs."""

    def log_likelihood(self, sample: Sample, rows: Rows) -> Array:
        """(S, m) values of log p(yᵢ | the other rows, parameters), for some rows of the fit."""
