"""The likelihood of groups that each add an effect v ~ N(0, τ²) to the index of their rows:

    L_g = ∫ exp(Σᵢ f(uᵢ + v)) N(v; 0, τ²) dv

Adaptive Gauss-Hermite quadrature puts its nodes about the integrand's mode, on the scale of its
curvature there (Liu and Pierce 1994). Each f is concave in v, so there is one mode. A rule of few
nodes takes both from a parabola fitted to Σ f at one point, which saves the search for the mode.

A group of all successes, or all zeros, has an integrand with a cliff on one side, for which that
rule needs about τ² nodes. A rule of many nodes is therefore the trapezoid rule, between the points
where the integrand vanishes, with its nodes closer together on the steeper side.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from typing import Self, cast

import numpy as np
import scipy
from scipy import special

from bayesreg._util.arrays import Array, Indices, Mask, row_sums
from bayesreg._util.tolerances import SMALL_BLOCK
from bayesreg.inference.contributions import Contributions

_CONVERGED = 0.01  # Newton's last step, in sds
_MOST_STEPS = 100
SEARCHING = 12  # nodes, from which a rule searches for the mode
TRAPEZOID = 18  # nodes, from which the rule is the trapezoid
_STEPS = 1.2, 0.6, 0.3, 0.15, 0.07  # the most by which each correction moves the log of its reach
_GUESSES, _MOST_ROUNDS = 4, 500  # of rejection sampling: before the search for a mode, and in all
_ROUNDING = 1e-4  # in a log density, which changes no probability by more than that share
_NEGLIGIBLE = 1e-30  # a node's share of an integral
SMALL = 4  # rows in a group, which are added one by one
_TRIALS = 16  # points at which single precision is tried


@cache
def _gauss_hermite(count: int) -> tuple[Array, Array]:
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
    biases: Array  # of the rule, in each log L_g, which `log_likelihood` subtracts
    nodes: int = SEARCHING

    @cached_property
    def members(self) -> Indices:
        """Each row's group."""
        return np.arange(len(self.sizes)).repeat(self.sizes)

    @cached_property
    def _size(self) -> int:
        """The number of rows in every group, or 0 if they differ."""
        return int(self.sizes[0]) * (not np.ptp(self.sizes))

    def _rows(self, groups: Indices) -> Indices:
        if self._size == 1:
            return groups
        sizes, ends = self.sizes[groups], np.cumsum(self.sizes)[groups]
        return np.asarray(np.arange(sizes.sum()) + np.repeat(ends - np.cumsum(sizes), sizes))

    def take(self, groups: Indices) -> Self:
        sizes, rows = self.sizes[groups], self._rows(groups)
        part = self.part.take(rows)  # type: ignore[arg-type]
        own = {name: getattr(self, name)[..., groups] for name in ("codes", "parabolas", "biases")}
        return replace(self, part=part, signs=self.signs[rows], sizes=sizes, **own)

    def split(self, rows: int) -> list[Self]:
        """Runs of whole groups, of about this many rows."""
        breaks = np.flatnonzero(np.diff((np.cumsum(self.sizes) - self.sizes) // rows)) + 1
        return [self.take(run) for run in np.split(np.arange(len(self.sizes)), breaks)]

    def in_single(self) -> Self:
        return replace(self, part=self.part.in_single(), signs=self.signs.astype(np.float32))

    def batches(
        self, points: Array, tau: Array, copies: int
    ) -> Iterator[tuple[Array, Array, Array, Array]]:
        """For a few points at a time: the (J, S, n) indices, the column of τ, the modes and sds."""
        many, kind = max(SMALL_BLOCK // len(self.signs), 1), self.signs.dtype
        lifted = np.column_stack([points, np.ones(len(points))])
        for first in range(0, len(points), many):
            some, own = lifted[first : first + many], tau[first : first + many, None]
            some, own, parabolas = (each.astype(kind) for each in (some, own, self.parabolas))
            u, variance = some @ self.part.indices, 1 / (parabolas[-1] + own**-2)
            mode, sd = some @ parabolas[:-1] * variance, np.sqrt(variance)
            if self.nodes >= SEARCHING:
                mode, sd = self._modes(u, own, mode)
            few = max(3 * many // copies, 1)
            for at in (slice(start, start + few) for start in range(0, len(own), few)):
                yield u[:, at], own[at], mode[at], sd[at]

    def _by_row(self, values: Array) -> Array:
        """Each group's value in each of its rows, in the quickest way."""
        if len(self.signs) > 2 * SMALL * len(self.sizes):
            return values.repeat(self.sizes, axis=-1)
        return values if self._size == 1 else values.take(self.members, axis=-1, mode="clip")

    def moved(self, u: Array, v: Array) -> Array:
        """The indices under (K, S, G) or (S, G) effects. Any beyond the first serve for all K."""
        shift = self.signs * self._by_row(v.astype(u.dtype, copy=False))
        shift += u[0]
        return cast(Array, [shift, *u[1:]])

    def sums(self, values: Array) -> Array:
        """Each group's weighted sum."""
        weights, sizes = self.part.weights, self.sizes
        values = values if (weights == 1).all() else values * weights
        if 0 < (size := self._size) <= SMALL:  # several times quicker for small groups
            return np.asarray(reduce(np.add, (values[..., j::size] for j in range(size))))
        if size:
            return row_sums(values.reshape(-1, size)).reshape(*values.shape[:-1], -1)
        return np.asarray(np.add.reduceat(values, np.cumsum(sizes) - sizes, axis=-1))

    def _heights(self, u: Array, tau: Array, v: Array) -> Array:
        """The log of the integrand, less its constants."""
        values = self.sums(self.part.values(self.moved(u, v)))
        squares = v * v
        squares *= 0.5 / tau**2
        values -= squares
        return np.asarray(np.fmax(values, -np.inf, out=values))

    def _modes(self, u: Array, tau: Array, v: Array) -> tuple[Array, Array]:
        """The (S, G) modes and sds, by Newton's method from v, or bisection if it overshoots."""
        low, high, reach = np.full_like(v, -np.inf), np.full_like(v, np.inf), 2.0
        for _ in range(_MOST_STEPS):
            slopes, curvatures = self.part.in_first_index(self.moved(u, v))
            slope = self.sums(slopes * self.signs) - v / tau**2
            precision = np.abs(self.sums(curvatures)) + 1 / tau**2
            low, high = np.where(slope > 0, v, low), np.where(slope > 0, high, v)
            step = np.fmax(slope / precision, -reach).clip(None, reach)
            settled = step**2 * precision < _CONVERGED**2
            inside = settled | ((v + step > low) & (v + step < high))
            v, reach = np.where(inside, v + step, (low + high) / 2), reach * 1.3
            if settled.all():
                break
        return v, precision**-0.5

    def rule(self, u: Array, tau: Array, mode: Array, sd: Array) -> tuple[Array, Array, Array]:
        """(K, S, G) nodes, and their weights as a log and an (S, G) factor."""
        if self.nodes < TRAPEZOID:
            x, log_weights = (
                each.astype(u.dtype)[:, None, None] for each in _gauss_hermite(self.nodes)
            )
            return mode + sd * x, log_weights, sd
        # v = mode + a (exp(κx) − 1) at even x from −1 to 1, with a and κ to meet both ends.
        left, right = self._reach(u, tau, mode, sd)
        kappa = np.log(right / left) + 1e-20
        x = np.linspace(-1, 1, self.nodes, dtype=u.dtype)[:, None, None] * kappa
        a = right / np.expm1(kappa)
        return mode + a * np.expm1(x), x, a * kappa * ((2 / np.pi) ** 0.5 / (self.nodes - 1))

    def _reach(self, u: Array, tau: Array, mode: Array, sd: Array) -> Array:
        """How far the integrand reaches on each side of its mode. More nodes go further."""
        fall, sides = min(7 + self.nodes / 4, 30), np.array([-1, 1], u.dtype)[:, None, None]
        top, reach = self._heights(u, tau, mode), sd * (2 * fall) ** 0.5
        for most in _STEPS:  # each would be exact for a normal
            fallen = np.fmax(top - self._heights(u, tau, mode + sides * reach), 1e-3)
            reach = reach * np.sqrt(fall / fallen).clip(math.exp(-most), math.exp(most))
        return np.asarray(reach * math.exp(_STEPS[-1]))

    def _terms(self, u: Array, tau: Array, mode: Array, sd: Array) -> tuple[Array, Array, Array]:
        """The (K, S, G) nodes, their relative shares of each integral, and its (S, G) logs."""
        v, log_weights, width = self.rule(u, tau, mode, sd)
        terms = self._heights(u, tau, v)
        terms += log_weights
        top = terms.max(axis=0)
        terms -= top
        total = np.exp(terms.clip(-80, None, out=terms), out=terms).sum(axis=0)
        return v, terms, top + np.log(total * width / tau)

    def _posterior(self, u: Array, tau: Array, mode: Array, sd: Array) -> tuple[Array, Array]:
        """The nodes and their probabilities. Those where f may overflow are moved to the mode."""
        v, shares, _ = self._terms(u, tau, mode, sd)
        shares /= shares.sum(axis=0)
        return np.where(shares > _NEGLIGIBLE, v, mode), shares

    def expanded_at(self, point: Array, tau: Array) -> "Groups":
        """The same groups, with the parabolas about their modes at one point."""
        u, _, mode, _ = next(replace(self, nodes=SEARCHING).batches(point, tau, 1))
        moved = self.moved(u, mode)
        slopes = self.part.slopes(moved)
        curvatures = self.part.curvatures(moved, slopes)[0]
        cross = sum(c * a[:-1] for c, a in zip(curvatures, self.part.indices, strict=True))
        cross, information = self.sums(cross * self.signs), np.abs(self.sums(curvatures[0]))
        constant = self.sums(slopes[0] * self.signs) + information * mode - point @ cross
        return replace(self, parabolas=np.vstack([cross, constant, information]))

    def log_integrals(self, points: Array, tau: Array) -> Array:
        """(S, G) values of log L_g, less the rows' constants."""
        return np.vstack([self._terms(*at)[2] for at in self.batches(points, tau, self.nodes)])

    def log_likelihood(self, points: Array, tau: Array) -> Array:
        """Their sum over the groups."""
        return np.asarray(
            self.log_integrals(points, tau).sum(axis=1, dtype=float) - self.biases.sum()
        )

    def gradient(self, points: Array, tau: Array) -> Array:
        """The gradient of Σ log L_g in the point and in log τ: the mean of that given v."""
        found = []
        for u, own, mode, sd in self.batches(points, tau, self.nodes):
            v, shares = self._posterior(u, own, mode, sd)
            weights, total = self._by_row(shares), 0.0
            pairs = zip(self.part.slopes(self.moved(u, v)), self.part.indices, strict=True)
            for slope, index in pairs:
                total = total + ((slope * weights).sum(axis=0) * self.part.weights) @ index[:-1].T
            found.append(np.column_stack([total, (shares * ((v / own) ** 2 - 1)).sum(axis=(0, 2))]))
        return np.vstack(found)

    def derivatives(self, point: Array, tau: Array) -> tuple[Array, Array]:
        """That gradient at one point, and the Hessian: its mean plus the gradient's variance."""
        groups = replace(self, nodes=max(self.nodes, SEARCHING))
        u, own, mode, sd = next(groups.batches(point, tau, 1))
        v, shares = groups._posterior(u, own, mode, sd)
        moved, A, squares = self.moved(u, v), self.part.indices[:, :-1], (v[:, 0] / own) ** 2
        slopes, shares = self.part.slopes(moved), shares[:, 0]
        # A group's score at a node is a sum over its rows, so all are one sparse product.
        (G, K), J, n = shares.T.shape, len(A), len(self.signs)
        places = self.members.repeat(J)[:, None] * K + np.arange(K)
        entries = (np.array(slopes)[:, :, 0] * self.part.weights).transpose(2, 0, 1)
        sums = scipy.sparse.csc_array(
            (entries.ravel(), places.ravel(), np.arange(n * J + 1) * K), (G * K, n * J)
        )
        rows = np.pad(A.transpose(2, 0, 1).reshape(n * J, -1), [(0, 0), (0, 1)])
        scores = np.asarray(sums @ rows).reshape(G, K, -1)
        scores[..., -1] = squares.T - 1
        means = shares.T[:, None] @ scores
        scores -= means
        scores *= np.sqrt(shares.T)[..., None]
        gaps = scores.reshape(G * K, -1)
        hessian, weights = gaps.T @ gaps, self._by_row(shares) * self.part.weights
        hessian[-1, -1] -= 2 * (shares * squares).sum()
        for a, row in zip(A, self.part.curvatures(moved, slopes), strict=True):
            for b, curvature in zip(A, row, strict=True):
                hessian[:-1, :-1] += (a * (curvature[:, 0] * weights).sum(axis=0)) @ b.T
        return means.sum(axis=(0, 1)), hessian

    def draw(self, points: Array, tau: Array, rng: np.random.Generator) -> Array:
        """(S, G) draws of the effects given the data, one for each point."""
        classes = np.minimum(self.sizes, SMALL + 1)
        if np.ptp(classes):  # the sums are quicker where small groups are of one size
            alike = [np.flatnonzero(classes == size) for size in np.unique(classes)]
            drawn = np.hstack([self.take(own).draw(points, tau, rng) for own in alike])
            return drawn.take(np.argsort(np.concatenate(alike)), axis=1)
        some = slice(None, None, -(-len(tau) // _TRIALS))
        groups = self.in_single() if self._suits_single(points[some], tau[some]) else self
        batches = replace(groups, nodes=1).batches(points, tau, 1)
        return np.vstack([groups._draw(*at, rng) for at in batches])

    def _suits_single(self, points: Array, tau: Array) -> bool:
        """Whether single precision keeps the shape of each effect's density at these points."""
        u, tau = self.part.at(points), tau[:, None]
        mode, sd = self._modes(u, tau, np.zeros((len(tau), len(self.sizes))))
        v, quick = mode + np.array([0, -3, 3])[:, None, None] * sd, self.in_single()
        lifted = np.column_stack([points, np.ones(len(points))]).astype(np.float32)
        heights = self._heights(u, tau, v)
        errors = quick._heights(lifted @ quick.part.indices, tau, v) - heights
        return bool(np.abs(errors - errors[0])[heights > heights[0] - 16].max() < _ROUNDING)

    def _draw(
        self, u: Array, tau: Array, mode: Array, sd: Array, rng: np.random.Generator
    ) -> Array:
        """Rejection sampling. Each rejected pair of a point and a group goes on as a group."""
        envelope = self._envelope(u, tau, mode, sd, exact=False)
        drawn, accepted = self._propose(u, tau, envelope, rng)
        pending, envelope = np.flatnonzero(~accepted), envelope.reshape(len(envelope), 1, -1)
        bare = replace(self.part, indices=self.part.indices[:0])
        for attempt in range(1, _MOST_ROUNDS):
            if not len(pending):
                break
            points = pending // len(self.sizes)
            which = pending - points * len(self.sizes)
            sizes, rows = self.sizes.take(which), self._rows(which)
            some = replace(self, part=bare.take(rows), signs=self.signs.take(rows), sizes=sizes)  # type: ignore[arg-type]
            places = pending if self._size == 1 else points.repeat(sizes) * u.shape[2] + rows
            own = u.reshape(len(u), 1, -1).take(places, axis=2), tau.take(points)
            if attempt == _GUESSES:
                found = some._modes(*own, mode.take(pending)[None])
                envelope[..., pending] = some._envelope(*own, *found, exact=True)
            (v,), (accepted,) = some._propose(*own, envelope.take(pending, axis=2), rng)
            drawn.put(pending, v)
            pending = pending.compress(~accepted)
        drawn.put(pending, np.nan)
        return drawn

    def _envelope(self, u: Array, tau: Array, mode: Array, sd: Array, *, exact: bool) -> Array:
        """Tangents, which lie above a concave log density (Gilks and Wild 1992).

        There is one on each side of the mode, and a flat one if the mode is `exact`. Give the top's
        height, start and width, and the areas of the two tails. A bad guess gives a height of NaN.
        """
        ends = np.stack([mode - sd, mode + sd])
        slopes = self.sums(self.part.in_first_index(self.moved(u, ends))[0] * self.signs)
        slopes -= ends * tau**-2
        (left, right), (rise, fall) = self._heights(u, tau, ends), slopes
        top = (rise * right - fall * (left + 2 * sd * rise)) / (rise - fall)
        if exact:
            top = np.minimum(top, self._heights(u, tau, mode))
        top[~((rise > 0) & (fall < 0))] = np.nan
        start = ends[0] + (top - left) / rise
        return np.stack([top, start, ends[1] + (top - right) / fall - start, 1 / rise, -1 / fall])

    def _propose(
        self, u: Array, tau: Array, envelope: Array, rng: np.random.Generator
    ) -> tuple[Array, Mask]:
        """Draws from under the envelope, and which of them to keep."""
        top, start, width, below, above = envelope
        share, bar = rng.random((2, *top.shape), np.float32)
        place = share * (below + width + above) - below
        left, right = place < 0, place > width
        drop = rng.standard_exponential(top.shape).astype(u.dtype) * (left | right)
        v = start + np.minimum(place * ~left, width) + drop * (above * right - below * left)
        drop += self._heights(u, tau, v)
        drop -= top
        return v, bar < np.exp(drop, out=drop)
