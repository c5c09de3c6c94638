"""Marginals under one inequality, as integrals over the restricted quantity T.

A fixed rule in T serves most quantities. It would make a staircase of one that moves almost in
step with T, so there each integral is split at its step.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array, Indices
from bayesreg._util.tolerances import SMALL_BLOCK
from bayesreg.distributions.base import (
    Blockwise,
    Distribution,
    existing_mean,
    existing_spread,
    invert,
)
from bayesreg.distributions.rules import gauss_rules, tanh_sinh
from bayesreg.distributions.student import StudentMixture, log_sum_exp, t_cdf, t_variance
from bayesreg.distributions.tails import log_t_interval, log_t_pdf
from bayesreg.posterior.truncated.tilting import Polytope

_DISTANCES, _WEIGHTS = tanh_sinh(step=1 / 20, reach=3.1)
_NODES, _WEIGHTS = np.append(_DISTANCES, 1 - _DISTANCES), np.tile(_WEIGHTS, 2)
_GAUSS_NODES = (2, 4, 7, 12, 20)
_PROBES = np.array([0.1, 0.3, 0.5, 0.7, 0.85, 0.94, 0.98, 1])  # shares of the quantities
_MATCH = 2e-8  # of two rules' quantiles, in scales; solving the whole rule is little closer
_LEAST_TAIL = 1e-16  # the rule resolves no smaller probability
_WIDEST = 1e100  # a bracket of this many widths holds any quantile, and its square is finite


def variance_factor(T: Array, df: float) -> Array:
    """(df + T²) / (df + 1): the squared scale of a standard t's other coordinates, given T."""
    return np.asarray(1 + (T**2 - 1) / (df + 1))


@dataclass(frozen=True)
class _Selection(Distribution):
    """A mixture of J selection-t distributions (Arellano-Valle, Branco and Genton 2006).

    Each is loc + slope·T + residual·W for a standard bivariate t, given lower < T < upper.
    """

    weights: Array  # (J,)
    loc: Array  # (J, m), as are slope and residual
    slope: Array
    residual: Array
    df: float
    bounds: Array  # (2, J) of T
    support: Array  # (2, m) of the quantities

    def logpdf(self, x: Array) -> Array:
        """The log density by Bayes' rule: p(x) Pr(region | x) / Pr(region)."""
        scale = np.hypot(self.slope, self.residual)
        lower, upper = self.bounds[:, :, None]
        with np.errstate(all="ignore"):
            z = (x[..., None, :] - self.loc) / scale
            centre = z * self.slope / scale
            spread = self.residual / scale * np.sqrt(variance_factor(z, self.df))
            low, high = (lower - centre) / spread, (upper - centre) / spread
            bounded = np.isfinite(self.support).any(axis=0)
            given = np.where(bounded, 0, log_t_interval(low, high, self.df + 1))
            untruncated = log_t_pdf(z, self.df) - np.log(scale)
            each = untruncated + given - log_t_interval(lower, upper, self.df)
        density = log_sum_exp(each + np.log(self.weights)[:, None], axis=-2)
        outside = (x < self.support[0]) | (x > self.support[1]) | np.isinf(x)
        return np.where(outside, -np.inf, density)


@dataclass(frozen=True)
class FixedRule(_Selection, Blockwise):
    """By a fixed rule in T. Its J N components are never held for many quantities at once."""

    T: Array  # (J, N)
    masses: Array  # (J, N), summing to one
    limit: Array  # (m,) moments exist below this order, if they do given T

    def mixture(self, columns: Indices | slice) -> StudentMixture:
        """Some of the quantities, with a t for each node."""
        loc, slope, residual = (x[:, None, columns] for x in (self.loc, self.slope, self.residual))
        T, shape = self.T[:, :, None], (self.T.size, -1)
        centres, scales = loc + T * slope, np.sqrt(variance_factor(T, self.df)) * residual
        terms = self.masses.ravel(), centres.reshape(shape), scales.reshape(shape)
        return StudentMixture(*terms, self.df + 1, self.limit[columns], smooth=True)

    def _blocks(self, columns: Indices) -> Iterator[tuple[Indices, StudentMixture]]:
        step = max(SMALL_BLOCK // self.T.size, 8)
        for start in range(0, len(columns), step):
            yield columns[start : start + step], self.mixture(columns[start : start + step])

    def _join(self, method: Callable[[Distribution, Array], Array], x: Array) -> Array:
        x = np.broadcast_to(x, (*x.shape[:-1], len(self.limit)))
        blocks = self._blocks(np.arange(len(self.limit)))
        return np.concatenate([method(part, x[..., at]) for at, part in blocks], axis=-1)

    @property
    def tail_index(self) -> Array:  # type: ignore[override]
        return np.minimum(self.df + 1, self.limit)

    @property
    def pieces(self) -> int:
        return len(self.weights)

    @cached_property
    def _moments(self) -> tuple[Array, Array, Array, Array]:
        """The mean, and the parts of the variance: between components, along T, and the rest."""
        mean_T = (self.masses * self.T).sum(axis=1, keepdims=True) / self.weights[:, None]
        means = self.loc + mean_T * self.slope
        between = self.weights @ (means - self.weights @ means) ** 2
        along = (self.masses * (self.T - mean_T) ** 2).sum(axis=1) @ self.slope**2
        rest = (self.masses * variance_factor(self.T, self.df)).sum(axis=1) @ self.residual**2
        return self.weights @ means, between, along, rest

    def mean(self) -> Array:
        return existing_mean(self._moments[0], self.tail_index)

    def std(self) -> Array:
        _, between, along, rest = self._moments
        variance = between + along + rest * t_variance(self.df + 1)
        return existing_spread(np.sqrt(variance), self.tail_index)

    def _by_fewest_nodes(self, quantiles: Callable[[StudentMixture], Array]) -> Array:
        """The less that a quantity moves with T, the shorter the Gauss rule that it needs.

        A rule serves the quantities up to the last of some probes on which it matches the whole.
        """
        _, _, along, rest = self._moments
        order, done = np.argsort(along / rest), 0
        ranks = np.unique(((len(order) - 1) * _PROBES).astype(np.intp))
        probes = self.mixture(order[ranks])
        exact, unit = quantiles(probes), probes.weights @ probes.scale
        found = np.empty((*exact.shape[:-1], len(order)))
        for T, masses in [*gauss_rules(self.T, self.masses, _GAUSS_NODES), (self.T, self.masses)]:
            rule, end = replace(self, T=T, masses=masses), len(order)
            if T is not self.T:
                right = np.abs(quantiles(rule.mixture(order[ranks])) - exact) < _MATCH * unit
                passed = np.logical_and.accumulate(np.atleast_2d(right).all(axis=0))
                end = ranks[passed].max(initial=done - 1) + 1
            for at, part in rule._blocks(order[done:end]):
                found[..., at] = quantiles(part)
            if (done := end) == len(order):
                break
        return found

    def ppf(self, q: Array) -> Array:
        if q.shape[-1] > 1 or q.ndim > 2 or not ((q > 0) & (q < 1)).all():
            return super().ppf(q)
        return self._by_fewest_nodes(lambda part: part.ppf(q))

    def interval(self, alpha: float) -> tuple[Array, Array]:
        lower, upper = self._by_fewest_nodes(lambda part: np.array(part.interval(alpha)))
        return lower, upper


@dataclass(frozen=True)
class SelectionT(_Selection):
    """By integrals that are split at each quantity's step."""

    reach: Array  # (2, J) the bounds of T, cut where its density is negligible
    moments: StudentMixture  # a fixed rule, which is right for these

    @property
    def tail_index(self) -> Array:  # type: ignore[override]
        return self.moments.tail_index

    @property
    def pieces(self) -> int:
        return len(self.weights) * (3 * len(_NODES) if self.residual.any() else 16)

    def mean(self) -> Array:
        return self.moments.mean()

    def std(self) -> Array:
        return self.moments.std()

    def _mirrored(self) -> "SelectionT":
        moments = replace(self.moments, loc=-self.moments.loc)
        flipped = {"loc": -self.loc, "slope": -self.slope, "support": -self.support[::-1]}
        return replace(self, moments=moments, **flipped)  # type: ignore[arg-type]

    def _columns(self, which: Indices) -> "SelectionT":
        names = ("loc", "slope", "residual", "support")
        return replace(self, **{name: getattr(self, name)[:, which] for name in names})

    def cdf(self, x: Array) -> Array:
        gap = x[..., None, :] - self.loc
        each = self._integrated(gap) if self.residual.any() else self._truncated(gap)
        inside = np.minimum(self.weights @ each, 1)
        cases = [x <= self.support[0], x >= self.support[1], np.isnan(x)]
        return np.select(cases, [0, 1, x], inside)

    def _truncated(self, gap: Array) -> Array:
        """Pr(slope·T ≤ gap) in each component: a truncated t."""
        lower, upper = self.bounds[:, :, None]
        with np.errstate(over="ignore"):
            at, rising = np.clip(gap / self.slope, lower, upper), self.slope > 0
        below = log_t_interval(np.where(rising, lower, at), np.where(rising, at, upper), self.df)
        return np.exp(below - log_t_interval(lower, upper, self.df))

    def _integrated(self, gap: Array) -> Array:
        """Pr(slope·T + residual·W ≤ gap) in each component, split at T's peak and at the step."""
        start, stop = np.arcsinh(self.reach)[:, :, None]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            step = np.clip(np.arcsinh(np.nan_to_num(gap / self.slope)), start, stop)
            edges = np.sort(np.broadcast_arrays(start, np.clip(0, start, stop), step, stop), axis=0)
            left, width = edges[:-1, ..., None], np.diff(edges, axis=0)[..., None]
            T = np.sinh(left + width * _NODES)
            peak = log_t_pdf(np.clip(0, *self.reach), self.df)[:, None, None]
            masses = np.exp(log_t_pdf(T, self.df) - peak) * np.hypot(1, T) * width * _WEIGHTS
            spread = self.residual[..., None] * np.sqrt(variance_factor(T, self.df))
            z = np.nan_to_num((gap[..., None] - self.slope[..., None] * T) / spread)
        below = (masses * t_cdf(z, self.df + 1)).sum(axis=(0, -1))
        return np.asarray(below / masses.sum(axis=(0, -1)))

    def sf(self, x: Array) -> Array:
        return self._mirrored().cdf(-x)

    def _lower_quantile(self, q: Array, columns: Indices) -> Array:
        def cdf_and_pdf(x: Array, which: Indices) -> tuple[Array, Array]:
            part = self._columns(columns[which])
            return part.cdf(x), np.exp(part.logpdf(x))

        # The fixed rule's own quantile, as if each of its nodes were a point, is a close start.
        ranks = np.argsort(self.moments.loc, axis=0)
        nodes = np.take_along_axis(self.moments.loc, ranks, axis=0)
        cdf = np.cumsum(self.moments.weights[ranks], axis=0)[:, columns]
        start, low, high = (nodes[(cdf < level).sum(axis=0), columns] for level in (q, 0.25, 0.75))
        unit = high - low + (self.weights @ self.residual)[columns]
        far = _WIDEST * unit
        floor, ceiling = np.clip([start - far, start + far], *self.support[:, columns])
        resolved = np.maximum(q, _LEAST_TAIL) if self.residual.any() else q
        x = invert(cdf_and_pdf, resolved, (floor, np.where(q > 0, ceiling, floor)), start, unit)
        return np.where(q > 0, x, self.support[0, columns])

    def ppf(self, q: Array) -> Array:
        q, columns = np.broadcast_arrays(q, np.arange(self.loc.shape[1]))
        x, upper = np.empty(q.shape), q > 0.5
        x[~upper] = self._lower_quantile(q[~upper], columns[~upper])
        x[upper] = 0.0 - self._mirrored()._lower_quantile(1 - q[upper], columns[upper])
        return x

    def isf(self, q: Array) -> Array:
        return 0.0 - self._mirrored().ppf(q)

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        draws, j = np.empty((size, 1)), rng.choice(len(self.weights), size, p=self.weights)
        for i in np.unique(j):
            (lower, upper), count = self.bounds[:, i], int((j == i).sum())
            T, W = Polytope([1, 0], lower, upper, self.df).sample(count, rng)[0].T
            draws[j == i, 0] = self.loc[i] + self.slope[i] * T + self.residual[i] * W
        return draws
