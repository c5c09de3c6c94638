"""Σ log(1 + λ(rᵢ − xᵢ'δ)²) over very many rows, without a pass over them for each point.

Over the whole posterior, a row of low leverage changes its fit xᵢ'δ so little that its term is a
parabola in δ, and the parabolas add up to one. Its coefficients are smooth in log λ, so a few
Chebyshev nodes interpolate them. The other rows are kept as they are.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from bayesreg._util.arrays import Array, Mask
from bayesreg.inference.mcmc.density import blocks

#: A parabola misses a row's third derivative, and the sd of all that is about √(Σ leverage³) / 2.
_CUBES = 3e-5
_FEWEST_ROWS, _MOST_KEPT = 2000, 1 / 8
_REACH = 7  # sds of log λ


def rows_to_keep(leverage: Array) -> Mask | None:
    """The rows whose parabolas would be too rough, or None if too few others would be left."""
    if len(leverage) < _FEWEST_ROWS:
        return None
    ordered = np.sort(leverage)
    count = np.cumsum(ordered * ordered**2).searchsorted(_CUBES)
    return leverage > ordered[count - 1] if count > (1 - _MOST_KEPT) * len(leverage) else None


@dataclass(frozen=True)
class Expansion:
    """That sum, at points a = √λ [δ, −1] on the columns [X r]."""

    kept: Array  # (k + 1, m) columns of the rows that are summed exactly
    middle: float  # of log λ
    reach: float
    forms: Array  # (nodes, k + 1, k + 1) Chebyshev coefficients of a quadratic form in [δ, −1]
    gram: Array  # X'X of the other rows
    farthest: float  # of their δ'X'Xδ

    @classmethod
    def around(cls, columns: Array, kept: Mask, a: Array) -> "Expansion":
        """The expansion that covers the posterior, of which `a` holds some draws."""
        logs, delta = np.log(a[:, -1] ** 2), a[:, :-1] / a[:, -1:]
        middle, reach = logs.mean(), _REACH * logs.std()
        # The terms are analytic within π of the real line, which sets the rate of convergence.
        count = math.ceil(math.log(1e4 * len(kept)) / math.asinh(math.pi / reach))
        nodes, k = chebyshev.chebpts1(max(count, 2)), len(columns) - 1
        forms, gram = np.zeros((len(nodes), k + 1, k + 1)), np.zeros((k, k))
        precisions = np.exp(middle + reach * nodes)[:, None]
        for _, rows in blocks(1, len(kept), 8, size=2**12):
            block = columns[:, rows] * ~kept[rows]
            X, r = block[:-1], block[-1]
            ratios = precisions * r**2
            weights = precisions / (1 + ratios)
            forms[:, k, k] += np.log1p(ratios).sum(axis=1)
            forms[:, k, :k] += 2 * (weights * r) @ X.T
            for form, curvatures in zip(forms, weights * (1 - ratios) / (1 + ratios), strict=True):
                form[:k, :k] += (X * curvatures) @ X.T
            gram += X @ X.T
        forms = np.tensordot(np.linalg.inv(chebyshev.chebvander(nodes, len(nodes) - 1)), forms, 1)
        farthest = 20 * np.vecdot(delta @ gram, delta).max()
        return cls(columns[:, kept], middle, reach, forms, gram, farthest)

    def __call__(self, a: Array) -> Array:
        """The sum at each point, or NaN at one that the expansion does not cover."""
        x, v = (np.log(a[:, -1] ** 2) - self.middle) / self.reach, a / -a[:, -1:]
        total = chebyshev.chebval(x, np.vecdot(v @ self.forms, v), tensor=False)
        for which, rows in blocks(len(a), self.kept.shape[1], 8):
            total[which] += np.log1p((a[which] @ self.kept[:, rows]) ** 2).sum(axis=1)
        near = np.vecdot(v[:, :-1] @ self.gram, v[:, :-1]) <= self.farthest
        return np.where(near & (np.abs(x) <= 1), total, np.nan)
