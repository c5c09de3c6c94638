"""The likelihood of groups that each add an effect v ~ N(0, τ²) to the index of their rows:

    L_g = ∫ exp(Σᵢ f(uᵢ + v)) N(v; 0, τ²) dv

Adaptive Gauss-Hermite quadrature puts its nodes about the integrand's mode, on the scale of its
curvature there (Liu and Pierce 1994). Each f is concave in v, so there is one mode. A rule of few
nodes takes both from a parabola fitted to Σ f at one point, which saves the search for the mode.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import cast

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Indices, row_sums
from bayesreg._util.tolerances import SMALL_BLOCK
from bayesreg.inference.contributions import Contributions

_CONVERGED = 0.01  # Newton's last step, in sds
_MOST_STEPS = 100
SEARCHING = 12  # nodes, from which a rule searches for the mode
_SHOULDER = 1.4  # sds, within which the envelope for rejection sampling is flat
_ROUNDING = 1e-4  # in a log density, which changes no probability by more than that share
NEGLIGIBLE = 1e-30  # a node's share of an integral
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
    #: (d + 2, G): the parabola's slope in v is [θ 1 −v] @ this. Zeros if there is none yet.
    parabolas: Array
    nodes: int = SEARCHING

    def take(self, groups: Indices) -> "Groups":
        sizes, ends = self.sizes[groups], np.cumsum(self.sizes)[groups]
        rows = np.arange(sizes.sum()) + np.repeat(ends - np.cumsum(sizes), sizes)
        part = self.part.take(rows)  # type: ignore[arg-type]
        own = self.codes[groups], self.parabolas[:, groups]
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
        """For a few points at a time: the (J, S, n) indices, the column of τ, the modes and sds."""
        many, kind = max(SMALL_BLOCK // len(self.signs), 1), self.signs.dtype
        lifted = np.column_stack([points, np.ones(len(points))])
        for first in range(0, len(points), many):
            some, own = lifted[first : first + many], tau[first : first + many, None]
            u, variance = some.astype(kind) @ self.part.indices, 1 / (self.parabolas[-1] + own**-2)
            mode, sd = some @ self.parabolas[:-1] * variance, np.sqrt(variance)
            if self.nodes >= SEARCHING:
                mode, sd = self._modes(u, own, mode)
            few = max(3 * many // copies, 1)
            for at in (slice(start, start + few) for start in range(0, len(own), few)):
                yield u[:, at], own[at], mode[at], sd[at]

    def _moved(self, u: Array, v: Array) -> Array:
        """The indices under (K, S, G) or (S, G) effects. Any beyond the first serve for all K."""
        shift = np.repeat(v.astype(u.dtype, copy=False), self.sizes, axis=-1)
        shift *= self.signs
        shift += u[0]
        return cast(Array, [shift, *u[1:]])

    def _sums(self, values: Array) -> Array:
        """Each group's weighted sum."""
        weights, sizes = self.part.weights, self.sizes
        values = values if (weights == 1).all() else values * weights
        if (sizes == sizes[0]).all():  # several times quicker for small groups
            return row_sums(values.reshape(-1, sizes[0])).reshape(*values.shape[:-1], -1)
        return np.asarray(np.add.reduceat(values, np.cumsum(sizes) - sizes, axis=-1))

    def _heights(self, u: Array, tau: Array, v: Array) -> Array:
        """The log of the integrand, less its constants."""
        values = self._sums(self.part.values(self._moved(u, v)))
        return np.asarray(np.fmax(values - v**2 * (0.5 / tau**2).astype(v.dtype), -np.inf))

    def _modes(self, u: Array, tau: Array, v: Array) -> tuple[Array, Array]:
        """The (S, G) modes and sds, by Newton's method from v, or bisection if it overshoots."""
        low, high, reach = np.full_like(v, -np.inf), np.full_like(v, np.inf), 2.0
        for _ in range(_MOST_STEPS):
            slopes, curvatures = self.part.in_first_index(self._moved(u, v))
            slope = self._sums(slopes * self.signs) - v / tau**2
            precision = np.abs(self._sums(curvatures)) + 1 / tau**2
            low, high = np.where(slope > 0, v, low), np.where(slope > 0, high, v)
            step = np.fmax(slope / precision, -reach).clip(None, reach)
            settled = step**2 * precision < _CONVERGED**2
            inside = settled | ((v + step > low) & (v + step < high))
            v, reach = np.where(inside, v + step, (low + high) / 2), reach * 1.3
            if settled.all():
                break
        return v, precision**-0.5

    def _terms(self, u: Array, tau: Array, mode: Array, sd: Array) -> tuple[Array, Array, Array]:
        """The (K, S, G) nodes and their shares of each integral, and its (S, G) logs."""
        x, log_weights = (each.astype(u.dtype)[:, None, None] for each in _rule(self.nodes))
        v = mode.astype(u.dtype) + sd.astype(u.dtype) * x
        terms = self._heights(u, tau, v)
        terms += log_weights
        top = terms.max(axis=0)
        terms -= top
        total = np.exp(terms.clip(-80, None, out=terms), out=terms).sum(axis=0)
        terms /= total
        return v, terms, top + np.log(total * sd / tau)

    def expanded_at(self, point: Array, tau: Array) -> "Groups":
        """The same groups, with the parabolas about their modes at one point."""
        u, _, mode, _ = next(replace(self, nodes=SEARCHING)._batches(point, tau, 1))
        moved = self._moved(u, mode)
        slopes = self.part.slopes(moved)
        curvatures = self.part.curvatures(moved, slopes)[0]
        cross = sum(c * a[:-1] for c, a in zip(curvatures, self.part.indices, strict=True))
        cross, information = self._sums(cross * self.signs), np.abs(self._sums(curvatures[0]))
        constant = self._sums(slopes[0] * self.signs) + information * mode - point @ cross
        return replace(self, parabolas=np.vstack([cross, constant, information]))

    def log_integrals(self, points: Array, tau: Array) -> Array:
        """(S, G) values of log L_g, less the rows' constants."""
        return np.vstack([self._terms(*at)[2] for at in self._batches(points, tau, self.nodes)])

    def log_likelihood(self, points: Array, tau: Array) -> Array:
        """Their sum over the groups."""
        return np.asarray(self.log_integrals(points, tau).sum(axis=1))

    def gradient(self, points: Array, tau: Array) -> Array:
        """The gradient of Σ log L_g in the point and in log τ: the mean of that given v."""
        found = []
        for u, own, mode, sd in self._batches(points, tau, self.nodes):
            v, shares, _ = self._terms(u, own, mode, sd)
            weights, total = np.repeat(shares, self.sizes, axis=-1), 0.0
            pairs = zip(self.part.slopes(self._moved(u, v)), self.part.indices, strict=True)
            for slope, index in pairs:
                terms = np.where(weights > NEGLIGIBLE, slope * weights, 0)
                total = total + (terms.sum(axis=0) * self.part.weights) @ index[:-1].T
            found.append(np.column_stack([total, (shares * ((v / own) ** 2 - 1)).sum(axis=(0, 2))]))
        return np.vstack(found)

    def derivatives(self, point: Array, tau: Array) -> tuple[Array, Array]:
        """That gradient at one point, and the Hessian: its mean plus the gradient's variance."""
        groups = replace(self, nodes=max(self.nodes, SEARCHING))
        u, own, mode, sd = next(groups._batches(point, tau, 1))
        v, shares, _ = groups._terms(u, own, mode, sd)
        v = np.where(shares > NEGLIGIBLE, v, mode)  # where f may overflow
        moved, A, squares = self._moved(u, v), self.part.indices[:, :-1], (v[:, 0] / tau) ** 2
        slopes, shares = self.part.slopes(moved), shares[:, 0]
        scores = np.empty((len(point[0]) + 1, *shares.shape))
        scores[-1] = squares - 1
        for k in range(len(v)):
            scores[:-1, k] = self._sums((np.array([s[k] for s in slopes]) * A).sum(axis=0))
        means = (scores * shares).sum(axis=1, keepdims=True)
        gaps = ((scores - means) * np.sqrt(shares)).reshape(len(scores), -1)
        hessian, weights = gaps @ gaps.T, shares.repeat(self.sizes, axis=1) * self.part.weights
        hessian[-1, -1] -= 2 * (shares * squares).sum()
        for a, row in zip(A, self.part.curvatures(moved, slopes), strict=True):
            for b, curvature in zip(A, row, strict=True):
                hessian[:-1, :-1] += (a * (curvature[:, 0] * weights).sum(axis=0)) @ b.T
        return means.sum(axis=(1, 2)), hessian

    def draw(self, points: Array, tau: Array, rng: np.random.Generator) -> Array:
        """(S, G) draws of the effects given the data, one for each point."""
        some = slice(None, None, -(-len(tau) // _TRIALS))
        groups = self.in_single() if self._suits_single(points[some], tau[some]) else self
        return np.vstack([groups._draw(*at, rng) for at in groups._batches(points, tau, 1)])

    def _suits_single(self, points: Array, tau: Array) -> bool:
        """Whether single precision keeps the shape of each effect's density at these points."""
        u, tau = self.part.at(points), tau[:, None]
        mode, sd = self._modes(u, tau, np.zeros((len(tau), len(self.sizes))))
        v, quick = mode + np.array([0, -3, 3])[:, None, None] * sd, self.in_single()
        lifted = np.column_stack([points, np.ones(len(points))]).astype(np.float32)
        errors = quick._heights(lifted @ quick.part.indices, tau, v) - self._heights(u, tau, v)
        return bool(np.abs(errors[1:] - errors[0]).max() < _ROUNDING)

    def _draw(
        self, u: Array, tau: Array, mode: Array, sd: Array, rng: np.random.Generator
    ) -> Array:
        """Rejection sampling. Beyond a shoulder, a concave log density lies under its chord."""
        reach, (n, G) = _SHOULDER * sd, (u.shape[2], len(self.sizes))
        top, *ends = self._heights(u, tau, np.stack([mode, mode - reach, mode + reach]))
        cells = np.array([mode, reach, top, *np.clip(top - np.array(ends), 1e-3, 50)])
        drawn, pending = np.full(mode.size, np.nan), np.isfinite(top + sd)
        points, own = np.broadcast_to(np.arange(len(tau))[:, None], mode.shape), u
        while True:
            at = points * G + np.arange(G)
            mode, reach, top, left, right = cells.reshape(len(cells), -1).take(at, axis=1)
            x, drop = _envelope(left, right, rng)
            v = mode + x * reach
            gap = top - drop - self._heights(own, tau.take(points), v)
            accepted = pending & (rng.standard_exponential(v.shape) > gap)
            drawn[at[accepted]], pending = v[accepted], pending & ~accepted
            if not pending.any():
                return drawn.reshape(-1, G)
            # Each group goes on with its own rejected points.
            order = np.argsort(~pending, axis=0, kind="stable")[: pending.sum(axis=0).max()]
            points, pending = (np.take_along_axis(a, order, 0) for a in (points, pending))
            own = u.reshape(len(u), -1).take((points * n).repeat(self.sizes, 1) + np.arange(n), 1)


def _envelope(left: Array, right: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draws from a density that is flat on (−1, 1), and minus its log there.

    Beyond, its log is −`left` |x| or −`right` x.
    """
    below, above = np.exp(-left) / left, np.exp(-right) / right
    place = rng.random(left.shape) * (2 + below + above) - 1 - below
    beyond, negative = np.abs(place) > 1, place < 0
    fall = right + negative * (left - right)
    drop = beyond * (fall + rng.standard_exponential(left.shape))
    return np.copysign(np.maximum(drop / fall, np.abs(place) * ~beyond), place), drop
