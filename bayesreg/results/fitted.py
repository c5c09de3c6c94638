"""What results need from a model. Models implement these protocols, so imports point one way."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from bayesreg.arrays import Array, Mask
from bayesreg.design import Design, Rows
from bayesreg.exceptions import BayesRegError
from bayesreg.inference.identification import Estimability, Normalisation
from bayesreg.inference.outcome import Inference, Simulation
from bayesreg.inference.restriction import Reduction, Restriction
from bayesreg.inference.sandwich import Sandwich
from bayesreg.posterior.distribution import Distribution
from bayesreg.posterior.protocol import Forecast, Posterior, Region, Sample
from bayesreg.priors.bound import BoundPrior, Prior
from bayesreg.priors.errors import ErrorModel
from bayesreg.sufficient import Statistic


class Likelihood(ABC):
    """How the rows bear on the parameters: iid normal errors, a sandwich, or an error model."""

    #: The errors in words, for the summary.
    description: str
    #: Fits compare only within one family. None is every fit with a true likelihood of the rows.
    family: Hashable = None
    #: Whether least squares is the maximum likelihood fit, as "bic" and "fractional" assume.
    iid_normal = False
    cov_type = "nonrobust"
    #: Under `cov_type`, unrestricted least squares with its sandwich covariance.
    full_sandwich: Sandwich | None = None
    design: Design

    @abstractmethod
    def infer(
        self, prior: BoundPrior, reduction: Reduction | None, simulation: Simulation
    ) -> Inference:
        """The posterior of all k coefficients, under the equalities in `reduction` if any."""

    @abstractmethod
    def forecast(self, rows: Rows, part: slice, *, fitted: bool, obs: bool) -> Forecast:
        """The conditional mean, or with `obs` the response, of `rows[part]`.

        `fitted` says that these are the rows of the fit, not new ones.
        """

    @abstractmethod
    def point_prediction(self, rows: Rows, posterior: Posterior, *, fitted: bool) -> Array:
        """The posterior mean of `forecast`, for all the rows, as quickly as can be."""

    @abstractmethod
    def simulate(
        self, rows: Rows, sample: Sample, rng: np.random.Generator, *, fitted: bool
    ) -> Array:
        """(S, m) joint draws of the response, one for each draw of the parameters."""

    @abstractmethod
    def log_likelihood(self, sample: Sample) -> Array:
        """(S, n) values of log p(yᵢ | other rows, parameters); a BayesRegError if there is none."""

    def fitted(self, design: Design, posterior: Posterior) -> tuple[pd.Index, Array, Array]:
        """The labels, responses and point predictions of the rows of the fit."""
        rows = design.rows()
        return rows.index, rows.y, self.point_prediction(rows, posterior, fitted=True)

    def ssr(self, posterior: Posterior) -> float:
        """The weighted sum of the squares of the response less its point prediction."""
        residuals = self.design.statistic.R @ np.append(posterior.centre(), -1)
        return float(residuals @ residuals)

    def unaided(self, prior: BoundPrior) -> Mask:
        """The coefficients that the data must identify; a g-prior borrows its shape from them."""
        return prior.flat | prior.zellner

    def estimability(self, prior: BoundPrior, normalisation: Normalisation) -> Estimability:
        """What a fit under these equalities cannot answer."""
        return normalisation.estimability

    def for_evidence(self, restriction: Restriction) -> tuple["Likelihood", Restriction]:
        """The likelihood under which a restriction is weighed against others, and that restated."""
        return self, restriction

    def conflict_problem(
        self, prior: BoundPrior, reduction: Reduction | None
    ) -> tuple[Statistic, BoundPrior]:
        """The Gaussian regression on which to judge whether prior and data disagree."""
        if reduction is None:
            return self.design.statistic, prior
        return reduction.statistic(self.design.statistic), reduction.prior(prior)

    def exact_loo(
        self, prior: BoundPrior, reduction: Reduction | None, region: Region | None
    ) -> "pd.Series[float] | None":
        """log p(yᵢ | other rows), or None where that needs importance sampling."""
        return None

    def prior_parameters(self) -> Mapping[str, Distribution]:
        """The prior marginal of each parameter of the errors besides σ²."""
        return {}

    def sample_prior(self, size: int, rng: np.random.Generator) -> Mapping[str, Array]:
        """Joint prior draws of those parameters."""
        return {name: d.rvs(size, rng)[:, 0] for name, d in self.prior_parameters().items()}

    def check_update(self) -> None:
        """Refuse, unless new rows can be merged in without reading the old."""
        raise BayesRegError(
            f"update is not available with {self.description}, which need the old rows. "
            "Join the old and new data, and fit again."
        )

    def random_effects(self, posterior: Posterior) -> tuple[pd.Index, Distribution]:
        """The groups, and the marginals of their effects."""
        raise BayesRegError('This fit has no random effects. Add errors=RandomIntercept("group").')


class Model(Protocol):
    """A design joined to a prior."""

    design: Design
    specification: Prior
    bound_prior: BoundPrior
    likelihood: Likelihood
    errors: ErrorModel | None

    @property
    def prior_in_words(self) -> str: ...

    @property
    def constant(self) -> Array | None:
        """The c with Xc = 1, if the columns span a constant; zeros under absorbed effects."""

    @property
    def endog(self) -> Array: ...

    @property
    def exog(self) -> Array: ...

    @property
    def endog_names(self) -> str: ...

    @property
    def exog_names(self) -> list[str]: ...

    def extended(self, new_data: Any, weights: Any, absorb: Any) -> Self:
        """The same model on its own rows and the new ones."""
