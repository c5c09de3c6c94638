"""The integrals of small groups at many points, with the same nodes for all the points.

A small group's integrand is far from normal, so it needs many nodes. But a row's index moves little
between posterior draws, and at each node its f is a low polynomial in that move. The log integrand
at every node and draw is then one matrix product for each group. Ordinary quadrature checks the
result at the most extreme points, and takes over if the two differ.
"""

from dataclasses import dataclass, fields, replace
from typing import Self, cast

import numpy as np
from numpy.polynomial import polynomial

from bayesreg._util.arrays import Array, Indices, single
from bayesreg._util.tolerances import SMALL_BLOCK
from bayesreg.distributions.rules import power_rule
from bayesreg.inference.group_integrals import TRAPEZOID, Groups

_FEWEST = 24  # points that repay the polynomials
_SPANS = 0.35, 0.8  # of log τ, and of any second index, among points that share their nodes
_SECOND_KNOTS = 5
_LARGEST_MOVE = 4.0  # of an index, beyond which its polynomial would need too high a degree
_REFINEMENTS = 1.0, 1.4, 2.0  # of the numbers of nodes and knots, tried in turn


@dataclass(frozen=True)
class SmallGroups(Groups):
    """Groups of about the same size. Any second index, such as log α, is the same in all rows."""

    tolerance: float = 0.0  # in the log likelihood, for each group

    @classmethod
    def of(cls, groups: Groups, tolerance: float) -> Self:
        return cls(*(getattr(groups, field.name) for field in fields(Groups)), tolerance)  # type: ignore[call-arg]

    def log_likelihood(self, points: Array, tau: Array) -> Array:
        scales = np.vstack([np.log(tau), self.part.indices[1:, :-1, 0] @ points.T])
        totals, (few, *sets) = np.empty(len(tau)), _neighbours(scales, np.arange(len(tau)))
        if len(few):
            totals[few] = super().log_likelihood(points[few], tau[few])
        for at in sets:
            extremes = np.unique([scales[:, at].argmin(axis=1), scales[:, at].argmax(axis=1)])
            totals[at] = self._among_neighbours(points[at], tau[at], extremes)
        return totals

    def _among_neighbours(self, points: Array, tau: Array, extremes: Indices) -> Array:
        moves = _Moves(self, points, tau)
        wide = np.bincount(self.members, ~(moves.radii < _LARGEST_MOVE)) > 0
        if wide.any():
            totals = Groups.log_likelihood(self.take(np.flatnonzero(wide)), points, tau)
            if not wide.all():
                totals += self.take(np.flatnonzero(~wide))._among_neighbours(points, tau, extremes)
            return totals
        at = np.append(extremes, np.vecdot(moves.gaps, moves.gaps).argmax())
        nodes, knots = max(1.1 * self.nodes, TRAPEZOID), 3.7 + 2 * moves.radii.max()
        exact = replace(self, nodes=round(1.5 * nodes)).log_integrals(points[at], tau[at])
        for finer in _REFINEMENTS:
            series = _Series(moves, round(nodes * finer), round(knots * finer))
            errors = series(moves.gaps[at], tau[at]) - exact.sum(axis=1, dtype=float)
            precise = np.abs(errors).max() < self.tolerance * len(self.sizes)
            if precise and np.isfinite(totals := series(moves.gaps, tau)).all():
                return totals
        return super().log_likelihood(points, tau)


def _neighbours(scales: Array, at: Indices) -> list[Indices]:
    """The points that have too few neighbours, and then the sets that are close in every scale."""
    if len(at) < _FEWEST:
        return [at]
    spans = np.ptp(scales[:, at], axis=1) / _SPANS[: len(scales)]
    if spans.max() <= 1:
        return [at[:0], at]
    widest = scales[spans.argmax(), at]
    bins = np.digitize(widest, np.linspace(widest.min(), widest.max(), int(spans.max()) + 2)[1:-1])
    found = [_neighbours(scales, at[bins == own]) for own in np.unique(bins)]
    return [np.concatenate([own[0] for own in found]), *(s for own in found for s in own[1:])]


class _Moves:
    """How some points move the indices from their centre, when the nodes move with the modes."""

    def __init__(self, groups: Groups, points: Array, tau: Array) -> None:
        self.centre, self.tau = points.mean(axis=0, keepdims=True), tau.max(keepdims=True)
        self.groups = groups.expanded_at(self.centre, self.tau)
        self.gaps = single(points - self.centre)
        *slopes, _, information = self.groups.parabolas
        self.of_modes = single(np.array(slopes) / (information + self.tau**-2)).T  # (G, d)
        first, *self.of_second = groups.part.indices[:, :-1].mT
        self.of_rows = single(first + groups.signs[:, None] * self.of_modes[groups.members])
        blocks = np.array_split(self.of_rows, len(first) * len(tau) // SMALL_BLOCK + 1)
        self.radii = np.concatenate([np.abs(a @ self.gaps.T).max(axis=1) for a in blocks]) + 1e-3


class _Series:
    """The groups' log likelihood, from each row's polynomial at each node."""

    def __init__(self, moves: _Moves, nodes: int, count: int) -> None:
        groups = replace(moves.groups, nodes=nodes)
        u, tau, mode, sd = next(replace(groups, nodes=1).batches(moves.centre, moves.tau, 1))
        v, log_weights, width = groups.rule(u, tau, mode, sd)
        (knots, to_powers), at = power_rule(count), list(groups.moved(u, v))
        at[0] = (at[0] + single(knots[:, None] * moves.radii))[:, :, None]  # (K, knots, 1, n)
        self._second = np.zeros(moves.gaps.shape[1])
        for index in moves.of_second:
            radius = np.abs(moves.gaps @ index[0]).max() + 1e-3
            knots, second_powers = power_rule(_SECOND_KNOTS)
            at[1], self._second = at[1] + single(radius * knots[:, None]), index[0] / radius
            to_powers = np.asarray(np.kron(to_powers, second_powers), float)
        values = groups.part.values(cast(Array, at)).reshape(nodes, len(to_powers), -1)
        # Each large constant is kept out of single precision.
        level, v = values[:, 0].astype(float), v[:, 0].astype(float)
        values -= values[:, :1].copy()
        series = single(to_powers.astype(u.dtype) @ values * groups.part.weights)
        level = groups.sums(level) + log_weights[:, 0]
        top = (level - (v / tau) ** 2 / 2).max(axis=0)
        self._constant = np.sum(top + np.log(width[0]))
        normal = single(np.stack([level - top, -(v**2) / 2, -v, np.full_like(v, -0.5)])).T
        # A smaller group is padded with rows whose coefficients are zero.
        real = np.arange(groups.sizes.max()) < groups.sizes[:, None]
        rows = (real.cumsum().reshape(real.shape) - 1) * real
        series = (series[:, :, rows] * real).transpose(2, 0, 1, 3).reshape(len(rows), nodes, -1)
        self._coefficients = np.concatenate([series, normal], axis=2)  # (G, K, terms)
        self._of_rows, self._of_modes = (moves.of_rows / moves.radii[:, None])[rows], moves.of_modes
        self._shape = count, len(to_powers) // count, rows.shape[1]

    def __call__(self, gaps: Array, tau: Array) -> Array:
        (G, K, size), S, (count, second, m) = self._coefficients.shape, len(tau), self._shape
        step = min(max(SMALL_BLOCK // (S * max(K, size // 2)), 1), G)
        totals = self._constant - G * np.log(tau)
        # The terms are each row's powers, then 1, 1/τ², m/τ² and m²/τ² for the mode's move m.
        terms, ones = np.ones((step, size, S), np.float32), np.ones(K, np.float32)
        powers, terms[:, -3] = terms[:, :-4].reshape(step, count, second, m, S), tau**-2
        powers[:, 0] = polynomial.polyvander(gaps @ self._second, second - 1).T[:, None]
        columns = np.ascontiguousarray(gaps.T)
        for at in (slice(start, start + step) for start in range(0, G, step)):
            g = len(shift := self._of_modes[at] @ columns)
            x = (self._of_rows[at].reshape(g * m, -1) @ columns).reshape(g, 1, m, S)
            for a in range(1, count):
                np.multiply(powers[:g, a - 1], x, out=powers[:g, a])
            np.multiply(shift, np.multiply(shift, terms[0, -3], terms[:g, -2]), terms[:g, -1])
            heights = self._coefficients[at] @ terms[:g]
            totals += np.log(ones @ np.exp(heights, out=heights)).sum(axis=0, dtype=float)
        return np.asarray(totals)
