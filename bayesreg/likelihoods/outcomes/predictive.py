"""The predictive distribution of new responses: the family's, averaged over posterior draws."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.student import log_sum_exp
from bayesreg.likelihoods.outcomes.family import Family, Values

_BISECTIONS = 24  # of a bracket some sds wide, which leaves far less than the Monte Carlo error
_MOST_DOUBLINGS = 1100  # reach any float


@dataclass(frozen=True)
class Responses(Distribution):
    """The responses of m rows, given (S, m) draws of their indices."""

    family: Family
    eta: Array
    values: Values
    log_likelihood: Callable[[Array], Array]  # (S, m) values at m possible responses

    @property
    def _counts(self) -> bool:
        return self.family.kind == "count"

    @np.errstate(all="ignore")
    def mean(self) -> Array:
        return np.asarray(self.family.mean(self.eta, self.values).mean(axis=0))

    @np.errstate(all="ignore")
    def std(self) -> Array:
        within = self.family.variance(self.eta, self.values).mean(axis=0)
        return np.asarray(np.sqrt(within + self.family.mean(self.eta, self.values).var(axis=0)))

    @np.errstate(all="ignore")
    def _each(self, function: Callable[[Array], Array], x: Array) -> Array:
        """A function of m numbers, over any leading axes of x."""
        x = np.broadcast_to(x, np.broadcast_shapes(x.shape, self.eta.shape[1:]))
        return np.where(np.isnan(x), np.nan, np.apply_along_axis(function, -1, x))

    def _cdf(self, y: Array) -> Array:
        return np.asarray(self.family.cdf(y, self.eta, self.values).mean(axis=0))

    def cdf(self, x: Array) -> Array:
        return self._each(self._cdf, x)

    def sf(self, x: Array) -> Array:
        return 1 - self.cdf(x)

    def mass(self, x: Array) -> Array:
        atoms = self._counts or self.family.levels is not None or np.isin(x, self.family.support)
        return np.where(atoms, np.exp(self.logpdf(x)), 0.0)

    def logpdf(self, x: Array) -> Array:
        """The log likelihood: of a probability, or of a density where the response has one."""

        def average(y: Array) -> Array:
            total = log_sum_exp(self.log_likelihood(y)) - np.log(len(self.eta))
            return np.where(self.family.possible(y), total, -np.inf)

        return self._each(average, x)

    def ppf(self, q: Array) -> Array:
        return self._each(self._quantile, q)

    def isf(self, q: Array) -> Array:
        return self.ppf(1 - q)

    def _quantile(self, q: Array) -> Array:
        if (levels := self.family.levels) is not None:
            return np.asarray(levels[(self.cdf(levels[:-1, None]) < q).sum(axis=0)])
        low, high = self._bracket(q)
        for _ in range(_MOST_DOUBLINGS if self._counts else _BISECTIONS):
            middle = np.floor((low + high) / 2) if self._counts else (low + high) / 2
            if not ((middle > low) & (middle < high)).any():
                break
            enough = self._cdf(middle) >= q
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        least, most = self.family.support
        at_least = self._cdf(np.full(len(q), least)) >= q
        return np.where(at_least, least, np.minimum(high, most))

    def _bracket(self, q: Array) -> tuple[Array, Array]:
        """Points whose cdf is under q, and at least q."""
        typical = {name: np.median(v, keepdims=True) for name, v in self.values.items()}
        eta = np.median(self.eta, axis=0, keepdims=True)
        centre = self.family.mean(eta, typical)[0]
        step = np.ceil(2 * np.sqrt(self.family.variance(eta, typical)[0])) + 1
        if not self._counts:
            step = 2 * np.sqrt(typical["sigma2"][0]) + 0 * centre
        ends = []
        for sign in (-1, 1):
            end, stride = np.floor(centre) if self._counts else centre, step
            open_ = np.ones(len(q), dtype=bool)
            for _ in range(_MOST_DOUBLINGS):
                end, stride = np.where(open_, end + sign * stride, end), 2 * stride
                open_ = (self._cdf(end) >= q) & (q > 0) if sign < 0 else self._cdf(end) < q
                if not open_.any():
                    break
            ends.append(end)
        return np.maximum(ends[0], self.family.support[0] - self._counts), ends[1]
