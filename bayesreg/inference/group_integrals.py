"""The likelihood of groups that each add an effect v ~ N(0, τ²) to the index of their rows:

    L_g = ∫ exp(Σᵢ f(uᵢ + v)) N(v; 0, τ²) dv

Adaptive Gauss-Hermite quadrature puts its nodes about the integrand's mode, on the scale of its
curvature there (Liu and Pierce 1994). Each f is concave in v, so there is one mode.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Indices
from bayesreg._util.tolerances import SMALL_BLOCK
from bayesreg.inference.contributions import Contributions

_CONVERGED = 0.01  # Newton's last step, in sds
_MOST_STEPS = 100
_SHOULDER = 1.4  # sds, within which the envelope for rejection sampling is flat
_ROUNDING = 1e-4  # in a log density, which changes no probability by more than that share
_TRIALS = 16  # points at which single precision is tried


@cache
def _rule(count: int) -> tuple[Array, Array]:
    """Nodes x and log weights w, for which ∫ g(x) dx / √(2π) is about Σ exp(w) g(x)."""
    x, w = special.roots_hermitenorm(count)
    x, w = x[w > 0], w[w > 0]
    return x, np.log(w / np.sqrt(2 * np.pi)) + x**2 / 2


@dataclass(frozen=True)
class Groups:
    """Some groups, whose rows lie one group after another. Methods take S points and their τ."""

    part: Contributions
    signs: Array  # with which the effect enters each row's first index; it enters no other
    sizes: Indices
    codes: Indices  # the groups' places among all
    starts: Array  # where the search for each mode begins
    nodes: int = 12

    def take(self, groups: Indices) -> "Groups":
        sizes, ends = self.sizes[groups], np.cumsum(self.sizes)[groups]
        rows = np.arange(sizes.sum()) + np.repeat(ends - np.cumsum(sizes), sizes)
        part = self.part.take(rows)  # type: ignore[arg-type]
        own = self.codes[groups], self.starts[groups]
        return Groups(part, self.signs[rows], sizes, *own, self.nodes)

    def split(self, rows: int) -> list["Groups"]:
        """Runs of whole groups, of about this many rows."""
        breaks = np.flatnonzero(np.diff((np.cumsum(self.sizes) - self.sizes) // rows)) + 1
        return [self.take(run) for run in np.split(np.arange(len(self.sizes)), breaks)]

    def in_single(self) -> "Groups":
        return replace(self, part=self.part.in_single(), signs=self.signs.astype(np.float32))

    def _batches(
        self, points: Array, tau: Array, copies: int
    ) -> Iterator[tuple[Array, Array, Array, Array]]:
        """For a few points at a time: the (J, S, n) indices, the column of τ, and `_modes`."""
        many, kind = max(SMALL_BLOCK // len(self.signs), 1), self.signs.dtype
        lifted = np.column_stack([points, np.ones(len(points))]).astype(kind)
        for first in range(0, len(points), many):
            u, own = (
                lifted[first : first + many] @ self.part.indices,
                tau[first : first + many, None],
            )
            (mode, sd), few = self._modes(u, own), max(many // copies, 1)
            for at in (slice(start, start + few) for start in range(0, len(own), few)):
                yield u[:, at], own[at], mode[at], sd[at]

    def _moved(self, u: Array, v: Array) -> Array:
        """The (J, K·S, n) indices under (K, S, G) or (S, G) effects."""
        shift = np.repeat(v.astype(u.dtype), self.sizes, axis=-1).reshape(-1, *u.shape[1:])
        shift *= self.signs
        shift += u[0]
        first = shift.reshape(1, -1, u.shape[2])
        return first if len(u) == 1 else np.vstack([first, np.tile(u[1:], (1, len(shift), 1))])

    def _sums(self, values: Array) -> Array:
        first = np.cumsum(self.sizes) - self.sizes
        return np.add.reduceat(values * self.part.weights, first, axis=-1).astype(float)

    def _heights(self, u: Array, tau: Array, v: Array) -> Array:
        """The log of the integrand, less its constants."""
        values = self._sums(self.part.values(self._moved(u, v))).reshape(v.shape)
        return np.asarray(np.fmax(values - (v / tau) ** 2 / 2, -np.inf))

    def _modes(self, u: Array, tau: Array) -> tuple[Array, Array]:
        """The (S, G) modes and sds, by Newton's method, with bisection where it overshoots."""
        v = np.tile(self.starts, (len(tau), 1))
        low, high, reach = np.full_like(v, -np.inf), np.full_like(v, np.inf), 2.0
        for _ in range(_MOST_STEPS):
            slopes, curvatures = self.part.in_first_index(self._moved(u, v))
            slope = self._sums(slopes * self.signs) - v / tau**2
            precision = np.abs(self._sums(curvatures)) + 1 / tau**2
            low, high = np.where(slope > 0, v, low), np.where(slope > 0, high, v)
            step = np.nan_to_num(slope / precision, nan=-reach).clip(-reach, reach)
            settled = step**2 * precision < _CONVERGED**2
            inside = settled | ((v + step > low) & (v + step < high))
            v, reach = np.where(inside, v + step, (low + high) / 2), reach * 1.3
            if settled.all():
                break
        return v, precision**-0.5

    def _terms(self, u: Array, tau: Array, mode: Array, sd: Array) -> tuple[Array, Array, Array]:
        """The (K, S, G) nodes and their shares of each integral, and its (S, G) logs."""
        x, log_weights = _rule(self.nodes)
        v = mode + sd * x[:, None, None]
        terms = self._heights(u, tau, v) + log_weights[:, None, None]
        top = terms.max(axis=0)
        terms = np.exp(np.maximum(terms - top, -100))
        total = terms.sum(axis=0)
        return v, terms / total, top + np.log(total * sd / tau)

    def started_at(self, point: Array, tau: Array) -> "Groups":
        """The same groups, with their searches starting from their modes at one point."""
        return replace(self, starts=next(self._batches(point, tau, 1))[2][0])

    def log_integrals(self, points: Array, tau: Array) -> Array:
        """(S, G) values of log L_g, less the rows' constants."""
        return np.vstack([self._terms(*at)[2] for at in self._batches(points, tau, self.nodes)])

    def gradient(self, points: Array, tau: Array) -> Array:
        """The gradient of Σ log L_g in the point and in log τ: the mean of that given v."""
        found = []
        for u, own, mode, sd in self._batches(points, tau, self.nodes):
            v, shares, _ = self._terms(u, own, mode, sd)
            weights, total = np.repeat(shares.astype(u.dtype), self.sizes, axis=-1), 0.0
            pairs = zip(self.part.slopes(self._moved(u, v)), self.part.indices, strict=True)
            for slope, index in pairs:
                terms = np.where(weights > 1e-30, slope.reshape(weights.shape) * weights, 0)
                total = total + (terms.sum(axis=0) * self.part.weights) @ index[:-1].T
            found.append(np.column_stack([total, (shares * ((v / own) ** 2 - 1)).sum(axis=(0, 2))]))
        return np.vstack(found)

    def draw(self, points: Array, tau: Array, rng: np.random.Generator) -> Array:
        """(S, G) draws of the effects given the data, one for each point."""
        some = slice(None, None, -(-len(tau) // _TRIALS))
        groups = self.in_single() if self._suits_single(points[some], tau[some]) else self
        return np.vstack([groups._draw(*at, rng) for at in groups._batches(points, tau, 1)])

    def _suits_single(self, points: Array, tau: Array) -> bool:
        """Whether single precision keeps the shape of each effect's density at these points."""
        u, tau = self.part.at(points), tau[:, None]
        mode, sd = self._modes(u, tau)
        v, quick = mode + np.array([0, -3, 3])[:, None, None] * sd, self.in_single()
        lifted = np.column_stack([points, np.ones(len(points))]).astype(np.float32)
        errors = quick._heights(lifted @ quick.part.indices, tau, v) - self._heights(u, tau, v)
        return bool(np.abs(errors[1:] - errors[0]).max() < _ROUNDING)

    def _draw(
        self, u: Array, tau: Array, mode: Array, sd: Array, rng: np.random.Generator
    ) -> Array:
        """Rejection sampling. Beyond a shoulder, a concave log density lies under its chord."""
        reach = _SHOULDER * sd
        top, *ends = self._heights(u, tau, np.stack([mode, mode - reach, mode + reach]))
        falls = np.clip(top - np.array(ends), 1e-3, 50)
        tails, drawn = np.exp(-falls) / falls, np.full(mode.shape, np.nan)
        while len(at := np.flatnonzero((np.isnan(drawn) & np.isfinite(top + sd)).any(axis=1))):
            # The envelope's areas are 1 up to each shoulder, and `tails` beyond.
            left, right = tails[:, at]
            place = rng.random(left.shape) * (2 + left + right) - 1 - left
            fall, beyond = np.where(place < 0, *falls[:, at]), np.abs(place) > 1
            x = np.where(beyond, 1 + rng.standard_exponential(left.shape) / fall, np.abs(place))
            v = mode[at] + np.copysign(x, place) * reach[at]
            gap = top[at] - beyond * fall * x - self._heights(u[:, at], tau[at], v)
            accepted = np.isnan(drawn[at]) & (rng.standard_exponential(left.shape) > gap)
            drawn[at] = np.where(accepted, v, drawn[at])
        return drawn
