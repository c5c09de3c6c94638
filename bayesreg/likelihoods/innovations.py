"""The errors of new rows, drawn jointly and split into the parts that a forecast needs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.design import Rows
from bayesreg.likelihoods.autoregressive import AR
from bayesreg.likelihoods.error_model import IndependentErrors
from bayesreg.likelihoods.heteroskedastic import Heteroskedastic
from bayesreg.likelihoods.linear import LinearLikelihood, row_weights
from bayesreg.posterior.base import Sample


class Errors(NamedTuple):
    """y − x'β = `expected` + `surprise`, each (S, m) for S draws of the parameters.

    The innovation is the part of the surprise that earlier periods do not foretell. It is `scale`
    times a t on `df` degrees of freedom.
    """

    expected: Array  # a group's effect, and the AR errors carried over from the sample
    surprise: Array
    innovation: Array
    scale: Array
    df: Array | float


def simulate_errors(likelihood: LinearLikelihood, rows: Rows, sample: Sample, seed: int) -> Errors:
    """Draw the errors of new rows. Heteroskedastic ones are as where z is at its mean."""
    rows = replace(rows, X=np.zeros_like(rows.X))
    if isinstance(likelihood, Heteroskedastic):
        rows = likelihood.at_mean(rows)
    # One seed gives both calls the same effects, so that their difference is the rest.
    expected = likelihood.simulate_mean(rows, sample, np.random.default_rng(seed), fitted=False)
    surprise = likelihood.simulate(rows, sample, np.random.default_rng(seed), fitted=False)
    surprise -= expected
    if isinstance(likelihood, AR):
        innovation, scale = likelihood.innovations(rows, sample, np.random.default_rng(seed))
        return Errors(expected, surprise, innovation, scale, np.inf)
    df: Array | float = np.inf
    if isinstance(likelihood, IndependentErrors):
        df = likelihood.conditional(rows, slice(1), fitted=False, obs=True)(sample.parameters).df
    scale = np.sqrt(sample.parameters["sigma2"][:, None] / row_weights(rows))
    return Errors(expected, surprise, surprise, scale, df)
