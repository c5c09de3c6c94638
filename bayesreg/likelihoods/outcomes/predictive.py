"""The predictive distribution of new responses: the family's, averaged over posterior draws."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np

from bayesreg._util.arrays import Array, Indices
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.student import log_sum_exp
from bayesreg.likelihoods.outcomes.family import Family, Values
from bayesreg.likelihoods.outcomes.interpolated import InterpolatedCdf

_BISECTIONS = 24  # of a bracket some sds wide, which leaves far less than the Monte Carlo error
_MOST_DOUBLINGS = 1100  # reach any float
_GRIDS = (8, 6), (18, 9)  # nodes for the index and for the other parameter, tried in turn
_TAIL_ERROR = 2e-4  # the bound on a grid's relative error in a tail area, far above its true error
_LEAST_TAIL = 1e-6  # further out, all the draws are used
_Cdf: TypeAlias = Callable[[Array, Indices], Array]  # at one point for each of some rows


@dataclass(frozen=True)
class Responses(Distribution):
    """The responses of m rows, given (S, m) draws of their indices."""

    family: Family
    eta: Array
    values: Values
    log_likelihood: Callable[[Array], Array]  # (S, m) values at m possible responses
    _grids: dict[tuple[int, int], InterpolatedCdf] = field(default_factory=dict, repr=False)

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

    def _cdf(self, y: Array, rows: Indices | slice = slice(None)) -> Array:
        return np.asarray(self.family.cdf(y, self.eta[:, rows], self.values).mean(axis=0))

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
        quantiles, pending = np.full(len(q), np.nan), ~np.isnan(q)
        tails = np.minimum(q, 1 - q)
        for sizes in _GRIDS:
            if len(rows := np.flatnonzero(pending & (tails > _LEAST_TAIL))):
                grid = self._grid(sizes)
                below, quantiles[rows] = self._search(grid, q[rows], rows)
                error = np.maximum(grid.error(below, rows), grid.error(quantiles[rows], rows))
                pending[rows] = ~(error < _TAIL_ERROR * tails[rows])
        if len(rows := np.flatnonzero(pending)):
            quantiles[rows] = self._search(self._cdf, q[rows], rows)[1]
        return quantiles

    def _grid(self, sizes: tuple[int, int]) -> InterpolatedCdf:
        if sizes not in self._grids:
            self._grids[sizes] = InterpolatedCdf.of(self.family, self.eta, self.values, sizes)
        return self._grids[sizes]

    def _search(self, cdf: _Cdf, q: Array, rows: Indices) -> tuple[Array, Array]:
        """By bisection, a point just under each of these rows' quantiles, and the quantile."""
        low, high = self._bracket(cdf, q, rows)
        for _ in range(_MOST_DOUBLINGS if self._counts else _BISECTIONS):
            middle = np.floor((low + high) / 2) if self._counts else (low + high) / 2
            if not len(at := np.flatnonzero((middle > low) & (middle < high))):
                break
            enough = cdf(middle[at], rows[at]) >= q[at]
            low[at[~enough]], high[at[enough]] = middle[at[~enough]], middle[at[enough]]
        least, most = self.family.support
        at_least = cdf(np.full(len(q), least), rows) >= q
        return low, np.where(at_least, least, np.minimum(high, most))

    @cached_property
    def _body(self) -> tuple[Array, Array]:
        """A typical response of each row, and about two sds."""
        typical = {name: np.median(v, keepdims=True) for name, v in self.values.items()}
        eta = np.median(self.eta, axis=0, keepdims=True)
        centre = self.family.mean(eta, typical)[0]
        if not self._counts:
            return centre, 2 * np.sqrt(typical["sigma2"][0]) + 0 * centre
        return np.floor(centre), np.ceil(2 * np.sqrt(self.family.variance(eta, typical)[0])) + 1

    def _bracket(self, cdf: _Cdf, q: Array, rows: Indices) -> tuple[Array, Array]:
        """Points whose cdf is under q, and at least q."""
        ends = []
        for sign in (-1, 1):
            (end, stride), at = (part[rows] for part in self._body), np.arange(len(q))
            for _ in range(_MOST_DOUBLINGS):
                end[at], stride = end[at] + sign * stride[at], 2 * stride
                found = cdf(end[at], rows[at])
                at = at[(found >= q[at]) & (q[at] > 0) if sign < 0 else found < q[at]]
                if not len(at):
                    break
            ends.append(end)
        return np.maximum(ends[0], self.family.support[0] - self._counts), ends[1]
