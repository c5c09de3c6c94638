"""With very few groups τ has no variance, and nor has whatever spreads as τ grows."""

from dataclasses import dataclass, field, replace

import numpy as np

from bayesreg.arrays import Array, Mask
from bayesreg.posterior.distribution import Distribution
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.empirical import Empirical
from bayesreg.posterior.mixture import Mixture, mask_covariance
from bayesreg.posterior.protocol import Forecast
from bayesreg.posterior.student import StudentMixture


@dataclass(frozen=True)
class GroupMixture(Mixture):
    """τ has moments below `order`. From t = `far` on, variances are level or grow as τ²."""

    order: float = np.inf
    far: float = 0.0

    def predictive(self, forecast: Forecast) -> Distribution:
        marginals = super().predictive(forecast)
        if self.order > 4:
            return marginals
        assert isinstance(marginals, StudentMixture)
        t = np.array([self.far, self.far + 1])
        variance = self.given(t).project(forecast(self.mixed(t)))[1]
        heavy = variance[1] > 2 * variance[0]
        return replace(marginals, mixing_order=np.where(heavy, self.order, np.inf))


@dataclass(frozen=True)
class GroupDraws(Draws):
    """`between` marks the flat coefficients that only differences between groups identify."""

    name: str = field(kw_only=True)
    between: Mask = field(kw_only=True)

    def _limit(self, marginals: Distribution, heavy: Mask) -> Distribution:
        order = np.minimum(
            marginals.order, np.where(heavy, self.parameter_orders[self.name], np.inf)
        )
        if isinstance(marginals, StudentMixture):
            return replace(marginals, mixing_order=order)
        assert isinstance(marginals, Empirical)
        return replace(marginals, order=order)

    def cov(self) -> Array:
        order = np.asarray(self.linear(np.eye(len(self.between))).order)
        return mask_covariance(super().cov(), order)

    def linear(self, A: Array, shift: Array | float = 0.0) -> Distribution:
        return self._limit(super().linear(A, shift), np.any(A[:, self.between], axis=1))

    def predictive(self, forecast: Forecast) -> Distribution:
        far = {name: values[:2] for name, values in self.draws.parameters.items()}
        A, _, noise, _ = forecast(far | {self.name: np.array([1e8, 1e9])})
        spread = noise + ((A[..., self.between] * np.array([[[1e8]], [[1e9]]])) ** 2).sum(axis=2)
        return self._limit(super().predictive(forecast), spread[1] > 2 * spread[0])
