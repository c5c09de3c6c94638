"""Picks the exact routine for normal errors from the form of the prior."""

from bayesreg.inference.conjugate import conjugate
from bayesreg.inference.one_integral import independent_normal, scale_mixture
from bayesreg.inference.outcome import Inference
from bayesreg.priors.bound import BoundPrior
from bayesreg.sufficient import Statistic


def infer_exactly(statistic: Statistic, prior: BoundPrior) -> Inference:
    """The posterior under any prior without local scales."""
    if prior.flat.all() or (prior.scaled and prior.hyper is None):
        return conjugate(statistic, prior)
    if prior.hyper is None:
        return independent_normal(statistic, prior)
    return scale_mixture(statistic, prior, prior.hyper)
