"""A posterior known through draws: from a sampler, or from a truncated distribution."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.distributions.base import Distribution, existing_spread
from bayesreg.distributions.empirical import CentredDraws, Empirical, LinearEmpirical
from bayesreg.distributions.sampled import SampledMixture
from bayesreg.posterior.base import COEFFICIENTS, Conditional, Posterior, Sample

#: Each draw contributes a whole curve to a predictive density, so this many are plenty.
_PREDICTIVE_DRAWS = 1000
_MEAN_DRAWS = 4000  # without noise each contributes only a point


def apply(A: Array, beta: Array) -> Array:
    """(J, m) values of Aβ for J vectors β, with one A for all or one for each."""
    return (A @ beta.T).T if A.ndim == 2 else (A @ beta[:, :, None])[:, :, 0]


@dataclass(frozen=True)
class Draws(Posterior):
    """The empirical distribution of equally weighted draws, from a model with or without σ²."""

    draws: Sample
    #: Moments exist below these orders, which no finite sample can show: of β, and by parameter.
    tail_index: float = np.inf
    parameter_tail_indices: Mapping[str, float] = field(default_factory=dict)

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.draws.parameters)

    def centre(self) -> Array:
        return np.asarray((np.mean if self.tail_index > 1 else np.median)(self.draws.beta, axis=0))

    def cov(self) -> Array:
        return existing_spread(np.atleast_2d(np.cov(self.draws.beta.T)), self.tail_index)

    def linear_tail_index(self, A: Array) -> Array:
        """The order below which each row of Aβ has moments."""
        return np.where(A.any(axis=1), self.tail_index, np.inf)

    def linear(self, A: Array, shift: Array | float = 0.0) -> Distribution:
        values = apply(A, self.draws.beta) + shift
        return Empirical(values, self.draws.chains, self.linear_tail_index(A))

    def _thinned(self, enough: int) -> Sample:
        step = len(self.draws.beta) // enough
        return self.draws if step < 2 else self.draws.take(slice(None, None, step))

    @cached_property
    def _for_means(self) -> CentredDraws:
        thinned = self._thinned(_MEAN_DRAWS)
        return CentredDraws(thinned.beta, thinned.chains)

    @cached_property
    def _for_predictions(self) -> Sample:
        """Fewer draws, with β moved to the mean of them all unless its tails make that erratic."""
        thinned = self._thinned(_PREDICTIVE_DRAWS)
        if (self.linear_tail_index(np.ones_like(thinned.beta[:1])) <= 2).any():
            return thinned
        return thinned._replace(beta=thinned.beta + (self.centre() - thinned.beta.mean(axis=0)))

    def predictive(self, conditional: Conditional) -> Distribution:
        thinned = self._for_predictions
        A, shift, noise, df = conditional({**thinned.parameters, COEFFICIENTS: thinned.beta})
        noisy = np.any(noise)
        if A.ndim == 2 and np.ndim(shift) < 2 and not noisy:
            return LinearEmpirical(self._for_means, A, shift, self.linear_tail_index(A))
        loc = apply(A, thinned.beta)
        if np.any(shift):
            loc += shift
        if not noisy:
            return Empirical(loc, tail_index=self.tail_index)
        sigma = np.sqrt(thinned.parameters.get("sigma2", np.ones(len(loc))))
        if np.ndim(noise) == 1 and np.ptp(noise) == 0:
            noise = np.max(noise)
        scale = np.broadcast_to(sigma[:, None] * np.sqrt(noise), loc.shape)
        tail_index = min(self.tail_index, 2 * self.parameter_tail_indices.get("sigma2", np.inf))
        weights = np.full(len(loc), 1 / len(loc))
        return SampledMixture(
            weights,
            loc,
            scale,
            df,
            tail_index,
            proportional=np.ndim(noise) < 2 or np.shape(noise)[1] == 1,
        )

    def parameter(self, name: str, power: float = 1.0) -> Distribution:
        tail_index = self.parameter_tail_indices.get(name, np.inf)
        marginal = Empirical(self.draws.parameters[name][:, None], self.draws.chains, tail_index)
        return marginal if power == 1 else marginal.power(power)

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        count = len(self.draws.beta)
        return self.draws.take(rng.choice(count, size, replace=size > count))

    def stored_draws(self) -> Sample:
        return self.draws
