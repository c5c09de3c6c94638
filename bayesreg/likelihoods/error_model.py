"""The base of `errors=`: models for errors that are not independent and normal.

An error model is one class in one file. Users make it with their options, as in `StudentT(df=4)`,
and `bind` gives a copy that knows the design and serves as its likelihood. Such a model keeps all
its rows in memory, and is fitted in the coordinates that make the prior diagonal.
"""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array
from bayesreg.design import Design, ExtraColumns, Rows
from bayesreg.distributions.tails import log_t_pdf
from bayesreg.distributions.variates import student_t
from bayesreg.exceptions import BayesRegError
from bayesreg.inference.base import Inference, Regression, Routine
from bayesreg.inference.propriety import check_proper
from bayesreg.inference.spectrum import Coordinates, coordinates
from bayesreg.inference.whitening import Whitened
from bayesreg.likelihoods.linear import (
    LinearLikelihood,
    infer_normal,
    needs_old_rows,
    normal_log_likelihood,
    row_weights,
)
from bayesreg.posterior.base import Posterior, Sample
from bayesreg.priors.base import BoundPrior
from bayesreg.priors.values import Value

PROPER_SIGMA = "prior=Conjugate(nu=1, s2=1) with s2 your guess of the error variance"


class ErrorModel(Value, LinearLikelihood):
    """A distribution of the errors with a prior for its own parameters, as a frozen dataclass."""

    prior: BoundPrior  # this and `design` are set by `bind`
    #: Whether it reads `Rows.frequencies`. If not, it is given each row that many times.
    reads_frequencies = False

    @property
    def columns(self) -> ExtraColumns:
        """The columns of the data that it needs beside the formula's."""
        return ExtraColumns()

    def bind(self, design: Design, prior: BoundPrior) -> Self:
        """A copy that is the likelihood of this design."""
        bound = replace(self)  # type: ignore[type-var]
        vars(bound).update(design=design, prior=prior)
        if design.streamed:
            raise BayesRegError(
                f"Chunks and Dask are not available with {bound.description}, which need all "
                'the rows in memory. Pass one frame, or use errors="normal".'
            )
        bound.check()
        return bound

    def check(self) -> None:
        """Refuse a design that does not suit the model."""

    @cached_property
    def rows(self) -> Rows:
        """All the rows of the fit."""
        return self.design.rows(expand=not self.reads_frequencies)

    @property
    def xy(self) -> Array:
        """Their [X y]."""
        return np.column_stack([self.rows.X, self.rows.y])

    @property
    def refusals(self) -> dict[str, str]:
        return {"update": needs_old_rows(self.description)}

    def infer(self, regression: Regression, routine: Routine) -> Inference:
        # What is improper under normal errors is improper under all the others.
        if regression.prior.local is None:
            infer_normal(regression, routine)
        else:
            check_proper(regression.statistic, regression.prior)
        return self.solve(regression, coordinates(regression.statistic, regression.prior))

    @abstractmethod
    def solve(self, regression: Regression, coords: Coordinates) -> Inference:
        """The posterior, usually from `sample_normal` on the `weighted_columns`."""

    def weighted_columns(self, regression: Regression, coords: Coordinates) -> Array:
        """√w [X y], on the free coefficients and in the prior's coordinates."""
        xy = coords.columns(regression.columns(self.xy))
        return np.asarray(xy * np.sqrt(row_weights(self.rows) * self.rows.counts)[:, None])

    def whitened_log_likelihood(self, whitened: Whitened, sample: Sample) -> float:
        """`joint_log_likelihood`, for normal errors with covariance σ²Ω."""
        value = normal_log_likelihood(self.design.statistic, whitened.rows[0], sample)
        return value + float(np.sum(whitened.log_jacobian))

    def fitted(self, posterior: Posterior) -> tuple[pd.Index, Array, Array]:
        rows = self.design.rows(expand=False) if self.design.counted else self.rows
        return rows.index, rows.y, self.point_prediction(rows, posterior, fitted=True)


class IndependentErrors(ErrorModel):
    """An error model whose rows are independent, so that `conditional` describes them fully."""

    independent_rows = True

    def simulate(
        self, rows: Rows, sample: Sample, rng: np.random.Generator, *, fitted: bool
    ) -> Array:
        loc, scale, df = self._given(rows, sample, fitted)
        return loc + scale * student_t(df, loc.shape, rng)

    def log_likelihood(self, sample: Sample, rows: Rows) -> Array:
        """(S, m) values of log p(yᵢ | parameters)."""
        loc, scale, df = self._given(rows, sample, True)
        return np.asarray(log_t_pdf((rows.y - loc) / scale, df) - np.log(scale))

    def _given(
        self, rows: Rows, sample: Sample, fitted: bool
    ) -> tuple[Array, Array, Array | float]:
        """Each row's location, scale and degrees of freedom at each draw."""
        response = self.conditional(rows, slice(None), fitted=fitted, obs=True)(sample.parameters)
        scale = np.sqrt(sample.parameters["sigma2"][:, None] * response.noise)
        return sample.beta @ rows.X.T, scale, response.df
