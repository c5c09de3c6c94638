"""Groups of one binary response, whose integrals are all one smooth function of the index.

Given τ, that function is found by quadrature at a few Chebyshev nodes, and the polynomial through
them gives it for every row. Where its last coefficients are not negligible, each row is integrated.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial

from bayesreg._util.arrays import Array
from bayesreg._util.tolerances import TINY_BLOCK
from bayesreg.distributions.rules import chebyshev_rule
from bayesreg.inference.group_integrals import NEGLIGIBLE, SEARCHING, Groups

_KNOTS, _TO_CHEBYSHEV = chebyshev_rule(14)
_TO_POWERS = np.linalg.inv(polynomial.polyvander(_KNOTS, len(_KNOTS) - 1))
_TOLERANCE = 1e-6  # in a row's log likelihood
_FEWEST = 100  # rows that repay a polynomial


def in_runs(groups: Groups, point: Array, rows: int) -> list[Groups]:
    """Runs of about this many rows. Lone rows go together, in order of their indices at a point."""
    part, firsts = groups.part, np.cumsum(groups.sizes) - groups.sizes
    lone = np.flatnonzero((groups.sizes == 1) & (part.weights[firsts] == 1))
    if part.y is not None or groups.nodes < SEARCHING or len(lone) < _FEWEST:
        return groups.split(rows)
    runs = groups.take(lone[np.argsort(part.at(point)[0, 0, firsts[lone]])]).split(rows)
    others = np.delete(np.arange(len(firsts)), lone)
    rest = groups.take(others).split(rows) if len(others) else []
    return [*(LoneGroups(**vars(run)) if len(run.sizes) >= _FEWEST else run for run in runs), *rest]


@dataclass(frozen=True)
class LoneGroups(Groups):
    """Groups of one row each, whose terms differ only in their index."""

    def in_single(self) -> Groups:
        return self

    def log_likelihood(self, points: Array, tau: Array) -> Array:
        few, step = self.take(np.arange(len(_KNOTS))), max(TINY_BLOCK // len(self.sizes), 1)
        totals, errors = np.empty((2, len(points)))
        for at in (slice(start, start + step) for start in range(0, len(points), step)):
            u, own = self.part.at(points[at])[0], tau[at, None]
            low, high = u.min(axis=1, keepdims=True), u.max(axis=1, keepdims=True)
            centre, radius = (low + high) / 2, (high - low) / 2 + _TOLERANCE
            knots = (centre + radius * _KNOTS)[None]
            values = few._terms(knots, own, *few._modes(knots, own, 0 * knots[0]))[2]
            totals[at] = np.vecdot(values @ _TO_POWERS.T, _power_sums((u - centre) / radius))
            errors[at] = np.abs(values @ _TO_CHEBYSHEV[-2:].T).sum(axis=1)
        if (rough := ~(errors < _TOLERANCE)).any():
            totals[rough] = super().log_likelihood(points[rough], tau[rough])
        return totals

    def derivatives(self, point: Array, tau: Array) -> tuple[Array, Array]:
        """As for any groups, but taken in each row's index before the chain rule."""
        u, own, mode, sd = next(self._batches(point, tau, 1))
        v, shares, _ = self._terms(u, own, mode, sd)
        v = np.where(shares > NEGLIGIBLE, v, mode)
        slopes, curvatures = self.part.in_first_index(self._moved(u, v))
        A, squares = self.part.indices[0, :-1], (v / tau) ** 2

        def mean(values: Array) -> Array:
            return np.asarray(np.einsum("ksn,ksn->n", shares, values))

        slope, square = mean(slopes), mean(squares)
        slopes, squares = slopes - slope, squares - square
        cross, corner = A @ mean(slopes * squares), np.sum(mean(squares**2) - 2 * square)
        inner = (A * mean(curvatures + slopes**2)) @ A.T
        hessian = np.block([[inner, cross[:, None]], [cross, corner]])
        return np.append(A @ slope, np.sum(square - 1)), hessian


def _power_sums(x: Array) -> Array:
    """Each row's sums of 1, x, x², and so on."""
    power, ones, sums = np.ones_like(x), np.ones(x.shape[1]), []
    for _ in _KNOTS:
        sums.append(power @ ones)
        power *= x
    return np.column_stack(sums)
