"""A posterior of free parameters θ, seen as one of all coefficients β = origin + basis θ."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.positive import InverseGammaMixture
from bayesreg.linalg.affine import AffineMap
from bayesreg.posterior.base import COEFFICIENTS, Conditional, LinearPredictive, Posterior, Sample


@dataclass(frozen=True)
class Embedded(Posterior):
    """The distribution of β = origin + basis θ, given that of θ, as under equality restrictions."""

    free: Posterior
    space: AffineMap

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.free.parameters

    def centre(self) -> Array:
        return self.space(self.free.centre())

    def cov(self) -> Array:
        inner, basis = self.free.cov(), self.space.basis
        missing = ~np.isfinite(inner)
        cov = basis @ np.where(missing, 0, inner) @ basis.T
        if missing.any():
            cov[np.abs(basis) @ missing @ np.abs(basis).T > 0] = np.nan
            np.fill_diagonal(cov, self.linear(np.eye(len(cov))).std() ** 2)
        return cov

    def linear(self, A: Array, shift: Array | float = 0.0) -> Distribution:
        return self.free.linear(*self.space.restate(A, shift))

    def predictive(self, conditional: Conditional) -> Distribution:
        def restated(values: Mapping[str, Array]) -> LinearPredictive:
            if COEFFICIENTS in values:
                values = {**values, COEFFICIENTS: self.space(values[COEFFICIENTS])}
            return conditional(values).through(self.space)

        return self.free.predictive(restated)

    def parameter(self, name: str, power: float = 1.0) -> Distribution:
        return self.free.parameter(name, power)

    def about(self, coefficients: Mask) -> Posterior:
        free = self.free.about(np.asarray(self.space.basis[coefficients].any(axis=0)))
        return self if free is self.free else replace(self, free=free)

    def _embed(self, sample: Sample) -> Sample:
        return sample._replace(beta=self.space(sample.beta))

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        return self._embed(self.free.sample(size, rng))

    def sample_for_prediction(self, size: int, rng: np.random.Generator) -> Sample:
        return self._embed(self.free.sample_for_prediction(size, rng))

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        return self._embed(self.free.simulate(size, rng))

    def stored_draws(self) -> Sample | None:
        draws = self.free.stored_draws()
        return None if draws is None else self._embed(draws)


@dataclass(frozen=True)
class WithIndependent(Embedded):
    """An embedded posterior times independent `marginals`, which add or replace parameters."""

    marginals: Mapping[str, Distribution]
    #: Joint draws of any of them that depend on each other.
    joint: Callable[[int, np.random.Generator], Mapping[str, Array]] | None = None

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.free.parameters, *self.marginals]))

    def parameter(self, name: str, power: float = 1.0) -> Distribution:
        marginal = self.marginals.get(name)
        if isinstance(marginal, InverseGammaMixture):
            return marginal.power(power)
        return marginal or self.free.parameter(name, power)

    def _extend(self, sample: Sample, rng: np.random.Generator) -> Sample:
        size = len(sample.beta)
        own = {name: marginal.rvs(size, rng)[:, 0] for name, marginal in self.marginals.items()}
        joint = {} if self.joint is None else self.joint(size, rng)
        return sample._replace(parameters={**sample.parameters, **own, **joint})

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        return self._extend(super().sample(size, rng), rng)

    def sample_for_prediction(self, size: int, rng: np.random.Generator) -> Sample:
        return super().sample(size, rng)

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        return self._extend(super().simulate(size, rng), rng)
