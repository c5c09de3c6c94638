"""The prior as a distribution with the posterior's protocol, and the parts that it lacks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg._util.tolerances import CANCELLATION
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.positive import BetaPrime, InverseGammaMixture
from bayesreg.inference.restriction import Substitution
from bayesreg.linalg.affine import exact_product, identity_map
from bayesreg.linalg.triangular import inverse
from bayesreg.posterior.base import Posterior, Region
from bayesreg.posterior.embedded import WithIndependent
from bayesreg.posterior.mixture import closed_form
from bayesreg.priors.base import BoundPrior
from bayesreg.priors.hyper import InverseGammaDensity


@dataclass(frozen=True)
class PriorDistribution:
    """A prior as a joint distribution, together with the directions in which it is improper.

    In `joint`, flat coefficients are 0, and β is drawn as if an improper σ were 1.
    """

    joint: Posterior
    flat: Array  # (k, f) directions of β along which the prior is flat
    unscaled: Array  # (k, p) directions whose spread is a multiple of an improper σ

    def is_flat(self, A: Array) -> bool:
        return bool(exact_product(A, self.flat).any())

    def is_proper(self, A: Array) -> bool:
        """Whether Aβ has a prior distribution."""
        return not self.is_flat(A) and not exact_product(A, self.unscaled).any()

    def measures(self, region: Region) -> bool:
        """Whether the region has a prior probability.

        Boundaries through the prior mean have one whatever σ is, even where β has no distribution.
        """
        if self.is_flat(region.A):
            return False
        if self.is_proper(region.A):
            return True
        centre = self.joint.centre()
        gaps = np.abs(region.A @ centre - region.lower)
        spreads = np.sqrt(np.einsum("ij,jk,ik->i", region.A, self.joint.cov(), region.A))
        through = gaps <= 10 * CANCELLATION * (np.abs(region.A) @ np.abs(centre) + spreads)
        return bool(through.all())


def _inverse_gamma(shape: float, scale: float, power: float = 1.0) -> Distribution:
    return InverseGammaMixture(np.ones(1), shape, np.array([scale]), power)


def _own_parameters(prior: BoundPrior) -> dict[str, Distribution]:
    marginals = {}
    if prior.nu == 0:  # a placeholder, which nobody is allowed to ask about
        marginals["sigma2"] = _inverse_gamma(3.0, 1.0)
    elif not prior.scaled:
        marginals["sigma2"] = _inverse_gamma(prior.nu / 2, prior.nu * prior.s2 / 2)
    if isinstance(hyper := prior.hyper, InverseGammaDensity):
        marginals[hyper.name] = _inverse_gamma(hyper.shape, np.exp(hyper.log_scale), hyper.power)
    elif hyper is not None:
        marginals[hyper.name] = BetaPrime(hyper.tail_indices, hyper.log_scale, hyper.power)
    return marginals


def prior_distribution(
    prior: BoundPrior,
    substitution: Substitution | None,
    error_parameters: Mapping[str, Distribution],
    sample_errors: Callable[[int, np.random.Generator], Mapping[str, Array]],
) -> PriorDistribution:
    """The prior of all k coefficients, conditioned on any equalities."""
    k = len(prior.flat)
    space = identity_map(k) if substitution is None else substitution
    free = prior if substitution is None else substitution.prior(prior)
    basis = np.zeros((len(free.flat), len(free.root)))
    basis[~free.flat] = inverse(free.root)
    student = free.scaled and free.nu > 0
    inner = closed_form(free.mean, basis, *((free.s2, free.nu) if student else (1.0, np.inf)))
    marginals = _own_parameters(free)
    joint = WithIndependent(inner, space, {**marginals, **error_parameters}, sample_errors)
    unscaled = ~free.flat & (free.scaled and free.nu == 0)
    return PriorDistribution(joint, space.basis[:, free.flat], space.basis[:, unscaled])
