"""Picks the likelihood that an `errors=` argument stands for."""

from bayesreg.design import Design
from bayesreg.models.errors.autoregressive import Autoregressive
from bayesreg.models.errors.heteroskedastic import UnequalVariance
from bayesreg.models.errors.random_intercept import RandomEffects
from bayesreg.models.errors.student import HeavyTailed
from bayesreg.priors.errors import AR, ErrorModel, Heteroskedastic, RandomIntercept, StudentT
from bayesreg.results.fitted import Likelihood


def likelihood_for(errors: ErrorModel, design: Design) -> Likelihood:
    """The likelihood of the design's rows under an error model."""
    if isinstance(errors, StudentT):
        return HeavyTailed(design, errors.df)
    if isinstance(errors, AR):
        return Autoregressive(design, errors.order)
    if isinstance(errors, RandomIntercept):
        return RandomEffects(design, errors.groups)
    assert isinstance(errors, Heteroskedastic)
    return UnequalVariance(design, errors.sd)
