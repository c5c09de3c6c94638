"""The predictive distribution of new responses: the family's, averaged over posterior draws."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.student import log_sum_exp
from bayesreg.likelihoods.outcomes.family import Family, Values
from bayesreg.likelihoods.outcomes.interpolated import InterpolatedCdf

_NARROW = 1e-7  # a bracket of this many sds leaves far less than the Monte Carlo error
_MOST_STEPS = 9000  # enough to double up to any float, and halve back
_GRIDS = (7, 5), (18, 7), (48, 12)  # nodes for the index and for the other parameter, tried in turn
_TAIL_ERROR = 2e-4  # the bound on a grid's relative error in a tail area, far above its true error
_MANY_ROWS = 32  # whose cdfs repay the making of a grid
_LEAST_TAIL = 1e-6  # further out, all the draws are used
#: The cdf at one point for each of some rows, and a bound on its error.
_Cdf: TypeAlias = Callable[[Array, Indices], tuple[Array, Array | float]]


@dataclass(frozen=True)
class Responses(Distribution):
    """The responses of m rows, given (S, m) draws of their indices."""

    family: Family
    eta: Array
    values: Values
    log_likelihood: Callable[[Array], Array]  # (S, m) values at m possible responses
    _grids: dict[tuple[int, int], InterpolatedCdf] = field(default_factory=dict, repr=False)

    @property
    def pieces(self) -> int:
        return len(self.eta)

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
        return self._each(self._cdf if self.eta.shape[1] < _MANY_ROWS else self._many_cdfs, x)

    def _many_cdfs(self, y: Array) -> Array:
        """From the first grid that is right for each row, or else from all the draws."""
        values, rows = np.empty(len(y)), np.arange(len(y))
        for sizes in _GRIDS[:2] if self._counts else ():  # other families' cdfs cost little
            if len(rows):
                found, error = self._grid(sizes)(y[rows], rows)
                values[rows] = found
                rows = rows[~(error < _TAIL_ERROR * np.minimum(found, 1 - found))]
        values[rows] = self._cdf(y[rows], rows)
        return values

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
        # Each search starts where a cruder one ended, so that it needs few steps.
        eta, typical, centre, sd = self._typical
        rows, tails = np.flatnonzero(~np.isnan(q + centre)), np.minimum(q, 1 - q)
        quantiles, pending = np.full(len(q), np.nan), np.zeros(len(q), dtype=bool)

        def at_typical(y: Array, at: Indices) -> tuple[Array, float]:
            return self.family.cdf(y, eta[:, at], typical)[0], 0.0

        quantiles[rows], pending[rows] = self._search(at_typical, q, rows, centre, sd)[0], True
        start = np.where(np.isfinite(quantiles), quantiles, centre)
        for sizes in _GRIDS:
            if len(rows := np.flatnonzero(pending & (tails > _LEAST_TAIL))):
                start[rows], pending[rows] = self._search(
                    self._grid(sizes), q, rows, start, sd / 64
                )
                quantiles[rows] = start[rows]
        rows = np.flatnonzero(pending)
        start = np.where(np.isfinite(start), start, centre)
        quantiles[rows] = self._search(
            lambda y, at: (self._cdf(y, at), 0.0), q, rows, start, sd / 64
        )[0]
        return quantiles

    def _grid(self, sizes: tuple[int, int]) -> InterpolatedCdf:
        if sizes not in self._grids:
            self._grids[sizes] = InterpolatedCdf.of(self.family, self.eta, self.values, sizes)
        return self._grids[sizes]

    @cached_property
    def _typical(self) -> tuple[Array, Values, Array, Array]:
        """Each row's mean index, the other parameters' medians, and a response and sd at those."""
        typical = {name: np.median(v, keepdims=True) for name, v in self.values.items()}
        eta = self.eta.mean(axis=0, keepdims=True)
        centre = self.family.mean(eta, typical)[0]
        if self._counts:
            return (
                eta,
                typical,
                np.floor(centre),
                np.sqrt(self.family.variance(eta, typical)[0]) + 1,
            )
        return eta, typical, centre, np.sqrt(typical["sigma2"][0]) + 0 * centre

    def _search(
        self, cdf: _Cdf, q: Array, rows: Indices, start: Array, stride: Array
    ) -> tuple[Array, Mask]:
        """Some rows' quantiles, and whether the cdf's error leaves each in doubt.

        The stride doubles until the quantile is bracketed. False position follows, in its Illinois
        form, and every fourth step is a bisection.
        """
        (least, most), q, y = self.family.support, q[rows], start[rows]
        stride = np.maximum(np.ceil(stride[rows]) if self._counts else stride[rows], abs(y) / 1e15)
        narrow = 0 * y if self._counts else _NARROW * self._typical[3][rows]
        ends, doubts = np.outer([-np.inf, np.inf], np.ones(len(q))), np.zeros((2, len(q)), bool)
        (low, high), at = ends, np.flatnonzero(np.isfinite(y))
        misses, last = np.ones((2, len(q))), np.full(len(q), -1)
        for step in range(_MOST_STEPS):
            if not len(at):
                break
            found, error = cdf(y[at], rows[at])
            side, harmless = 1 * (found >= q[at]), _TAIL_ERROR * np.minimum(q[at], 1 - q[at])
            ends[side, at] = y[at]
            doubts[side, at] = ~(error <= np.maximum(np.abs(found - q[at]), harmless))
            misses[1 - side, at] /= 1 + (side == last[at])
            misses[side, at], last[at] = np.abs(found - q[at]), side
            share = np.nan_to_num(misses[0] / misses.sum(axis=0)) if step % 4 < 3 else 0.5
            middle, margin = low + (high - low) * share, 1 if self._counts else narrow / 2
            middle = (np.round(middle) if self._counts else middle).clip(
                low + margin, high - margin
            )
            half = (low + high) // 2 if self._counts else (low + high) / 2
            middle = np.where((low < middle) & (middle < high), middle, half)
            y = np.where(high == np.inf, low + stride, np.maximum(high - stride, least))
            y, stride = np.where(np.isfinite(middle), middle, y), 2 * stride
            at = at[((y > low) & (y < high) & (high - low > narrow))[at]]
        return np.minimum(high, most), doubts.any(axis=0) | (high == np.inf)
