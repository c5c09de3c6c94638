"""A sandwich posterior whose degrees of freedom depend on the question.

Few clusters may carry one coefficient and many another, so no one multivariate t suits them all.
A linear quantity has its own df. Any other question has the smallest among its coefficients'.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Protocol

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.distributions.base import Distribution, Stacked
from bayesreg.distributions.knots import BetweenKnots
from bayesreg.distributions.student import StudentMixture, StudentTs, t_ppf
from bayesreg.linalg.affine import AffineMap, exact_product
from bayesreg.posterior.base import Conditional, LinearPredictive, Posterior, Sample
from bayesreg.posterior.embedded import Embedded

_STEPS = 100  # predictions round 1/√df up to a multiple of 1/_STEPS, so that they share refits
_FINE_KNOTS = 9800 / np.arange(99.0, 0, -1) ** 2  # one is at 2 df, where the variance ends
_WIDEST_GAP = 1 / 8  # in 1/df, between the knots of a posterior that is costly to refit
_UNSEEN_GAP = 0.002  # in 1/df; it moves an interval by less than the Monte Carlo error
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
    #: Where a refit is costly: the few df, in rising order, between which marginals interpolate.
    knots: Array | None = None
    _kept: dict[float, Posterior] = field(default_factory=dict, init=False, repr=False)
    _samples: dict[tuple[float, int], Sample] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_kept": {}, "_samples": {}}

    def at(self, df: float) -> Posterior:
        """The posterior on these degrees of freedom."""
        if df not in self._kept:
            self.keep(df, self.given(df, 1.0))
        return self._kept[df]

    def keep(self, df: float, posterior: Posterior) -> None:
        """Store the posterior on these degrees of freedom, as far as memory allows."""
        draws = _free_draws(posterior)
        size = len(self.weights) ** 2 if draws is None else draws.beta.size
        if len(self._kept) >= np.clip(_MOST_NUMBERS // max(size, 1), _FEWEST_KEPT, _STEPS):
            self._kept.clear()
        self._kept[df] = posterior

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
        return replace(self, given=partial(_changed, self, change))

    def with_knots(self, central_df: float) -> "Adjusted":
        """The same, for posteriors that are no t's and are costly to refit.

        The knots include the df that such a fit needs anyway, which often serve every coefficient.
        """
        least = self.least_df(np.ones(len(self.weights), dtype=bool))
        knots = np.unique([1, 2, central_df, self.sandwich.df, least])
        for fewer, more in pairwise(1 / knots):
            count = math.ceil((fewer - more) / _WIDEST_GAP)
            knots = np.union1d(knots, 1 / np.linspace(fewer, more, count + 1)[1:-1])
        return replace(self, central_df=central_df, student=False, knots=knots)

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
        if self.knots is None or not self._drawn:
            return self._marginals(LinearPredictive(A, shift), self.df_of(A))
        if len(A) > 2 * self.weights.shape[1]:
            return self.many_linear(A, shift)
        return self._between(LinearPredictive(A, shift), self.df_of(A), _linear).as_draws()

    def many_linear(self, A: Array, shift: Array | float = 0.0) -> Distribution:
        """`linear` for many quantities, which share refits and interpolate between two."""
        if self.student:
            return self.linear(A, shift)
        return self._between(LinearPredictive(A, shift), self.df_of(A), _predictive)

    def predictive(self, conditional: Conditional) -> Distribution:
        """A new error has the df of the clusters, and `_joined_df` adds it to the mean."""
        quantities = conditional({})
        df = self.df_of(quantities.A)
        if np.any(quantities.noise):
            mean = _squared_width(self.central, quantities._replace(noise=0.0))
            whole = mean + quantities.noise * self._error_width
            share = np.divide(mean, whole, where=whole != 0, out=np.ones(len(df)))
            df = _joined_df(df, self.sandwich.df, share)
        if self.knots is not None:
            return self._between(quantities, df, _predictive)
        rounded = (_STEPS / np.ceil(_STEPS / np.sqrt(df))) ** 2
        return self._marginals(quantities, df if self.student else rounded)

    @cached_property
    def _error_width(self) -> Array:
        error = LinearPredictive(np.zeros((1, len(self.weights))), noise=1.0)
        return _squared_width(self.central, error)

    @cached_property
    def _drawn(self) -> bool:
        return _free_draws(self.central) is not None

    def _snapped(self, df: Array | float) -> Array:
        """The central df in place of any that draws could not tell from it."""
        close = np.abs(1 / df - 1 / self.central_df) < _UNSEEN_GAP
        return np.where(close & np.greater(df, 3) & self._drawn, self.central_df, df)

    def _marginals(self, quantities: LinearPredictive, df: Array) -> Distribution:
        if self.student:
            t = _predictive(self.central, quantities)
            assert isinstance(t, StudentMixture)
            return StudentTs(t.weights, t.loc, t.scale, df[None])
        groups = ((value, np.flatnonzero(df == value)) for value in np.unique(df).tolist())
        parts = [(at, _predictive(self.at(own), _take(quantities, at))) for own, at in groups]
        return parts[0][1] if len(parts) == 1 else Stacked(parts)

    def _between(
        self,
        quantities: LinearPredictive,
        df: Array,
        marginals: Callable[[Posterior, LinearPredictive], Distribution],
    ) -> BetweenKnots:
        knots = _FINE_KNOTS if self.knots is None else self.knots
        return BetweenKnots.of(
            knots,
            self._snapped(df),
            lambda knot, rows: marginals(self.at(knot), _take(quantities, rows)),
        )

    @cached_property
    def _whole(self) -> Posterior:
        return self.about(np.ones(len(self.weights), dtype=bool))

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        return self._whole.sample(size, rng)

    def fixed_sample(self, df: float, size: int) -> Sample:
        """The same draws on these df at every call. Between knots, a share comes from each."""
        if self.knots is None:
            return self._sample_at(df, size)
        df = float(self._snapped(df).clip(self.knots[0], self.knots[-1]))
        j = max(int(self.knots.searchsorted(df)), 1)
        fewer, more = self.knots[j - 1 : j + 1].tolist()
        cut = round(size * (1 / df - 1 / more) / (1 / fewer - 1 / more))
        if cut in (0, size):
            return self._sample_at(fewer if cut else more, size)
        a, b = self._sample_at(fewer, size), self._sample_at(more, size)
        named = {name: np.r_[x[:cut], b.parameters[name][cut:]] for name, x in a.parameters.items()}
        return Sample(np.r_[a.beta[:cut], b.beta[cut:]], named)

    def _sample_at(self, df: float, size: int) -> Sample:
        if (df, size) not in self._samples:
            self._samples[df, size] = self.at(df).sample(size, np.random.default_rng(0))
        return self._samples[df, size]

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        return self._whole.simulate(size, rng)

    def stored_draws(self) -> Sample | None:
        return self._whole.stored_draws() if self._drawn else None

    def sample_for_prediction(self, size: int, rng: np.random.Generator) -> Sample:
        errors = self.at(self.sandwich.df).sample_for_prediction(size, rng)
        return errors._replace(beta=self._whole.sample(size, rng).beta)

    def about(self, coefficients: Mask) -> Posterior:
        return self.at(float(self._snapped(self.least_df(coefficients))))


def embed(free: Posterior, space: AffineMap) -> Posterior:
    """The posterior of β = origin + basis θ, given that of θ."""
    if not isinstance(free, Adjusted):
        return Embedded(free, space)
    return replace(free.then(partial(Embedded, space=space)), weights=space.basis @ free.weights)


def _changed(
    adjusted: Adjusted, change: Callable[[Posterior], Posterior], df: float, factor: float
) -> Posterior:
    return change(adjusted.at(df) if factor == 1 else adjusted.given(df, factor))


def _free_draws(posterior: Posterior) -> Sample | None:
    """The stored draws before any embedding, which would transform every one of them."""
    while isinstance(posterior, Embedded):
        posterior = posterior.free
    return posterior.stored_draws()


def _take(quantities: LinearPredictive, rows: Indices) -> LinearPredictive:
    shift, noise = (np.broadcast_to(x, len(quantities.A))[rows] for x in quantities[1:3])
    return LinearPredictive(quantities.A[rows], shift, noise)


def _linear(posterior: Posterior, quantities: LinearPredictive) -> Distribution:
    return posterior.linear(quantities.A, quantities.shift)


def _predictive(posterior: Posterior, quantities: LinearPredictive) -> Distribution:
    return posterior.predictive(lambda _: quantities)


def _joined_df(df: Array, other: float, share: Array) -> Array:
    """The df of the sum of two t's, of which the first has this share of the squared scale.

    The squared widths of their 95% intervals add, so the sum's holds each of them. Satterthwaite's
    rule can make it the narrower, where the df are few.
    """
    first, second = (t_ppf(np.array(0.975), own) for own in (df, other))
    quantiles = np.sqrt(share * first**2 + (1 - share) * second**2)
    joined = special.stdtridf(0.975, quantiles)
    return np.asarray(joined.clip(np.minimum(df, other), np.maximum(df, other)))


def _squared_width(posterior: Posterior, quantities: LinearPredictive) -> Array:
    """The square of each interquartile range, which stands in for a variance that may not exist."""
    return np.asarray(np.subtract(*_predictive(posterior, quantities).interval(0.5)) ** 2)
