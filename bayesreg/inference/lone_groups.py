"""Groups of one binary response, whose integrals are all one smooth function of the index.

Given τ, that function is found by quadrature at a few Chebyshev knots, and the polynomial through
them gives it for every row. Where its last coefficients are not negligible, each row is integrated.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.polynomial import polynomial

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.tolerances import TINY_BLOCK
from bayesreg.distributions.rules import chebyshev_rule, power_rule
from bayesreg.inference.group_integrals import Groups
from bayesreg.inference.small_groups import SmallGroups

_KNOTS, _TO_POWERS = power_rule(19)
_TOLERANCE = 1e-6  # in a row's log likelihood
_STEP = 0.002  # of differences in log τ
_ALIKE = 300  # points of about the same τ, which share a number of nodes
_FEWEST, _MOST = 100, 2600  # rows that share a polynomial


def split_off_lone(groups: Groups, point: Array) -> tuple[list[Groups], Groups]:
    """Runs of lone rows, in order of their indices at a point, and the other groups."""
    part, firsts = groups.part, np.cumsum(groups.sizes) - groups.sizes
    lone = np.flatnonzero((groups.sizes == 1) & (part.weights[firsts] == 1))
    if part.y is not None or len(lone) < _FEWEST:
        return [], groups
    order = lone[np.argsort(part.at(point)[0, 0, firsts[lone]])]
    runs = np.array_split(order, len(lone) // _MOST + 1)
    others = groups.take(np.delete(np.arange(len(firsts)), lone))
    return [LoneGroups.of(groups.take(run), _TOLERANCE) for run in runs], others


@dataclass(frozen=True)
class LoneGroups(SmallGroups):
    """Groups of one row each, whose terms differ only in their index."""

    def in_single(self) -> Self:
        return self

    def _each_row(self, tau: Array) -> SmallGroups:
        """The rows as any other groups, with nodes enough for these τ."""
        return SmallGroups.of(replace(self, nodes=_nodes(tau)), self.tolerance)

    def _at_knots(self, points: Array, tau: Array) -> tuple[Array, Array, Array, Mask]:
        """The centres and radii of the indices, log L at the knots, and where those are too few."""
        ends = [(u.min(axis=1), u.max(axis=1)) for _, u in self._indices(points)]
        low, high = (np.concatenate(each)[:, None] for each in zip(*ends, strict=True))
        centre, radius = (low + high) / 2, (high - low) / 2 + 1e-3
        # A point that holds the knots is the index of rows that each pick one.
        few = self._each_row(tau).take(np.arange(len(_KNOTS)))
        picks = replace(few.part, indices=np.eye(len(_KNOTS) + 1, len(_KNOTS))[None])
        few = replace(few, part=picks, parabolas=np.zeros((len(_KNOTS) + 2, len(_KNOTS))))
        knots, values = centre + radius * _KNOTS, np.empty((len(tau), len(_KNOTS)))
        for at in np.array_split(np.argsort(tau), len(tau) // _ALIKE + 1):
            values[at] = replace(few, nodes=_nodes(tau[at])).log_integrals(knots[at], tau[at])
        errors = np.abs(values @ chebyshev_rule(len(_KNOTS))[1][-2:].T).sum(axis=1)
        return centre, radius, values, ~(errors < _TOLERANCE)

    def _indices(self, points: Array) -> Iterator[tuple[slice, Array]]:
        step = max(TINY_BLOCK // len(self.sizes), 1)
        for at in (slice(start, start + step) for start in range(0, len(points), step)):
            yield at, self.part.at(points[at])[0]

    def log_likelihood(self, points: Array, tau: Array) -> Array:
        centre, radius, values, rough = self._at_knots(points, tau)
        series, totals = values @ _TO_POWERS.T, np.empty(len(tau))
        for at, u in self._indices(points):
            totals[at] = np.vecdot(series[at], _power_sums((u - centre[at]) / radius[at]))
        if rough.any():
            totals[rough] = self._each_row(tau[rough]).log_likelihood(points[rough], tau[rough])
        return totals

    def _slopes(self, points: Array, tau: Array, orders: list[tuple[int, int]]) -> Array | None:
        """Each row's (S, n) derivatives of these orders in the index and in log τ, if precise."""
        taus = np.outer(np.exp([-_STEP, 0, _STEP]), tau).ravel()
        centre, radius, values, rough = self._at_knots(np.tile(points, (3, 1)), taus)
        if rough.any():
            return None
        (down, here, up), S = values.reshape(3, len(tau), -1).mT, len(tau)
        in_tau = _TO_POWERS @ [here, (up - down) / (2 * _STEP), (up + down - 2 * here) / _STEP**2]
        x = (self.part.at(points)[0] - centre[:S]) / radius[:S]
        each = (polynomial.polyder(in_tau[j], i)[..., None] / radius[:S] ** i for i, j in orders)
        return np.array([polynomial.polyval(x, own, tensor=False) for own in each])

    def gradient(self, points: Array, tau: Array) -> Array:
        if (slopes := self._slopes(points, tau, [(1, 0), (0, 1)])) is None:
            return self._each_row(tau).gradient(points, tau)
        return np.column_stack([slopes[0] @ self.part.indices[0, :-1].T, slopes[1].sum(axis=1)])

    def derivatives(self, point: Array, tau: Array) -> tuple[Array, Array]:
        if (slopes := self._slopes(point, tau, [(1, 0), (0, 1), (2, 0), (1, 1), (0, 2)])) is None:
            return self._each_row(tau).derivatives(point, tau)
        (u, t, uu, ut, tt), A = slopes[:, 0], self.part.indices[0, :-1]
        hessian = np.block([[(A * uu) @ A.T, (A @ ut)[:, None]], [A @ ut, tt.sum()]])
        return np.append(A @ u, t.sum()), hessian


def _nodes(tau: Array) -> int:
    return 18 + int(7 * tau.max())


def _power_sums(x: Array) -> Array:
    """Each row's sums of 1, x, x², and so on, as products of the lower half of the powers."""
    powers = [np.ones_like(x), x]
    while len(powers) <= len(_KNOTS) // 2:
        powers.append(powers[-1] * x)
    return np.column_stack(
        [np.vecdot(powers[j // 2], powers[j - j // 2]) for j in range(len(_KNOTS))]
    )
