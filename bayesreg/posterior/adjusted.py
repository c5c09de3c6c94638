"""A sandwich posterior whose degrees of freedom depend on the question.

Few clusters may carry one coefficient and many another, so no one multivariate t suits them all.
A linear quantity has its own df. Any other question has the smallest among its coefficients'.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.distributions.base import Blockwise, Distribution, Stacked
from bayesreg.distributions.student import StudentMixture, StudentTs
from bayesreg.linalg.affine import AffineMap, exact_product
from bayesreg.posterior.base import Conditional, LinearPredictive, Posterior, Sample
from bayesreg.posterior.embedded import Embedded

# Predictions round 1/√df up to a multiple of 1/steps, so that they share refits. With fewer steps
# an interval widens by about as much as simulation moves it.
_STEPS, _STEPS_IF_DRAWN = 100, 32
_STEPS_IF_INTERPOLATED = 70 * 2**0.5  # which puts a step at 2 df, where the variance ends
_FEWEST_KEPT, _MOST_NUMBERS = 8, 30_000_000  # refits, and the numbers in their draws


class DegreesOfFreedom(Protocol):
    """The degrees of freedom of a sandwich, for the quantities Aβ."""

    @property
    def df(self) -> float:
        """The number of clusters less one."""

    def df_of(self, A: Array) -> Array:
        """Those of each quantity alone."""

    def hotelling(self, A: Array) -> tuple[float, float]:
        """Those of the quantities together, and the factor on their sandwich."""


@dataclass(frozen=True)
class Adjusted(Posterior):
    """The posteriors `given(df, factor on the sandwich)`, of which each question picks one."""

    given: Callable[[float, float], Posterior]
    sandwich: DegreesOfFreedom
    weights: Array  # (k, free) takes weights on β to weights on the sandwich's coefficients
    #: The df at which the posterior's centre is taken.
    central_df: float
    #: Whether every `given` is a t, and they differ only in their df.
    student: bool
    _kept: dict[float, Posterior] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_kept": {}}

    def at(self, df: float) -> Posterior:
        """The posterior on these degrees of freedom."""
        if (posterior := self._kept.get(df)) is None:
            posterior = free = self.given(df, 1.0)
            while isinstance(free, Embedded):  # which would transform every draw
                free = free.free
            draws = free.stored_draws()
            size = len(self.weights) ** 2 if draws is None else draws.beta.size
            if len(self._kept) >= np.clip(_MOST_NUMBERS // max(size, 1), _FEWEST_KEPT, _STEPS):
                self._kept.clear()
            self._kept[df] = posterior
        return posterior

    @cached_property
    def central(self) -> Posterior:
        return self.at(self.central_df)

    @cached_property
    def coefficient_df(self) -> Array:
        return self.sandwich.df_of(self.weights)

    def df_of(self, A: Array) -> Array:
        """The df of each row of Aβ."""
        used = A != 0
        single = used.sum(axis=1) == 1
        df = np.empty(len(A))
        if single.any():
            df[single] = self.coefficient_df[used[single].argmax(axis=1)]
        df[~single] = self.sandwich.df_of(exact_product(A[~single], self.weights))
        return df

    def least_df(self, coefficients: Mask) -> float:
        """The df of a question that involves these coefficients."""
        df = self.coefficient_df[coefficients & self.weights.any(axis=1)]
        return float(df.min()) if len(df) else self.central_df

    def jointly(self, A: Array) -> Posterior:
        """The posterior whose credible ellipsoid for Aβ is that of Hotelling's T²."""
        return self.given(*self.sandwich.hotelling(exact_product(A, self.weights)))

    def then(self, change: Callable[[Posterior], Posterior]) -> "Adjusted":
        """The same change made to every one of the posteriors."""
        return replace(self, given=partial(_changed, self.given, change))

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.central.parameters

    def parameter(self, name: str, power: float = 1.0) -> Distribution:
        return self.central.parameter(name, power)

    def centre(self) -> Array:
        return self.central.centre()

    def cov(self) -> Array:
        """The sandwich's correlations, with each coefficient's own sd."""
        cov = self.at(max(self.sandwich.df, 3.0)).cov()
        sd = self.linear(np.eye(len(cov))).std()
        with np.errstate(invalid="ignore"):
            ratios = np.divide(sd, np.sqrt(cov.diagonal()), where=sd != 0, out=np.zeros_like(sd))
            cov = cov * np.outer(ratios, ratios)
        cov[~np.isfinite(cov)] = np.nan
        np.fill_diagonal(cov, sd**2)
        return np.asarray(cov)

    def linear(self, A: Array, shift: Array | float = 0.0) -> Distribution:
        return self._marginals(LinearPredictive(A, shift), self.df_of(A))

    def many_linear(self, A: Array, shift: Array | float = 0.0) -> Distribution:
        """`linear` for many quantities: they share refits, and interpolate between two in 1/df."""
        if self.student:
            return self.linear(A, shift)
        quantities, df = LinearPredictive(A, shift), self.df_of(A)
        step = np.floor(_STEPS_IF_INTERPOLATED / np.sqrt(df)).clip(1)
        more, fewer = ((_STEPS_IF_INTERPOLATED / at) ** 2 for at in (step, step + 1))
        share = ((1 / df - 1 / more) / (1 / fewer - 1 / more)).clip(0, 1)
        return _Between(
            self._marginals(quantities, more), self._marginals(quantities, fewer), share
        )

    def predictive(self, conditional: Conditional) -> Distribution:
        """A new error has the df of the clusters, and Satterthwaite's rule joins the two."""
        quantities = conditional({})
        df = self.df_of(quantities.A)
        if np.any(quantities.noise):
            mean, whole = (
                np.subtract(*self.central.predictive(_fixed(part)).interval(0.5))
                for part in (quantities._replace(noise=0.0), quantities)
            )
            share = np.divide(mean, whole, where=whole != 0, out=np.ones(len(df))) ** 2
            df = 1 / (share**2 / df + (1 - share) ** 2 / self.sandwich.df)
        if not self.student:
            steps = _STEPS if self.central.stored_draws() is None else _STEPS_IF_DRAWN
            df = (steps / np.ceil(steps / np.sqrt(df))) ** 2
        return self._marginals(quantities, df)

    def _marginals(self, quantities: LinearPredictive, df: Array) -> Distribution:
        if self.student:
            t = self.central.predictive(_fixed(quantities))
            assert isinstance(t, StudentMixture)
            return StudentTs(t.weights, t.loc, t.scale, df[None])
        parts = []
        for value in np.unique(df).tolist():
            rows = np.flatnonzero(df == value)
            shift, noise = (np.broadcast_to(x, len(df))[rows] for x in quantities[1:3])
            part = LinearPredictive(quantities.A[rows], shift, noise)
            parts.append((rows, self.at(value).predictive(_fixed(part))))
        return parts[0][1] if len(parts) == 1 else Stacked(parts)

    @cached_property
    def _whole(self) -> Posterior:
        return self.at(self.least_df(np.ones(len(self.weights), dtype=bool)))

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        return self._whole.sample(size, rng)

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        return self._whole.simulate(size, rng)

    def stored_draws(self) -> Sample | None:
        return None if self.central.stored_draws() is None else self._whole.stored_draws()

    def sample_for_prediction(self, size: int, rng: np.random.Generator) -> Sample:
        errors = self.at(self.sandwich.df).sample_for_prediction(size, rng)
        return errors._replace(beta=self._whole.sample(size, rng).beta)

    def about(self, coefficients: Mask) -> Posterior:
        return self.at(self.least_df(coefficients))


@dataclass(frozen=True)
class _Between(Blockwise):
    """Distributions whose answers lie a `share` of the way from the first's to the second's."""

    first: Distribution
    second: Distribution
    share: Array

    def _join(self, method: Callable[[Distribution, Array], Array], x: Array) -> Array:
        a, b = method(self.first, x), method(self.second, x)
        with np.errstate(invalid="ignore"):
            return np.where((self.share == 0) | (a == b), a, (1 - self.share) * a + self.share * b)

    @property
    def tail_index(self) -> Array:  # type: ignore[override]
        return self._join(lambda part, _: np.asarray(part.tail_index), self.share)

    @property
    def pieces(self) -> int:
        return self.first.pieces

    def mean(self) -> Array:
        return self._join(lambda part, _: part.mean(), self.share)

    def std(self) -> Array:
        return self._join(lambda part, _: part.std(), self.share)


def embed(free: Posterior, space: AffineMap) -> Posterior:
    """The posterior of β = origin + basis θ, given that of θ."""
    if not isinstance(free, Adjusted):
        return Embedded(free, space)
    return replace(free.then(partial(Embedded, space=space)), weights=space.basis @ free.weights)


def _changed(
    given: Callable[[float, float], Posterior],
    change: Callable[[Posterior], Posterior],
    df: float,
    factor: float,
) -> Posterior:
    return change(given(df, factor))


def _fixed(quantities: LinearPredictive) -> Conditional:
    return lambda _: quantities
