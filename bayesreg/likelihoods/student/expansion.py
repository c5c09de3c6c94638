"""Σ log(1 + λ(rᵢ − xᵢ'δ)²) over many rows: in full, and without a pass over them for each point.

Over the whole posterior, a row of low leverage changes its fit xᵢ'δ so little that its term is a
short Taylor series in δ, and those series add up to one. Its coefficients are smooth in log λ, so
a few Chebyshev nodes interpolate them. The other rows are kept as they are.

Throughout, a point is a = √λ [δ, −1], and the columns are [X r] transposed.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from bayesreg._util.arrays import Array, row_sums, single
from bayesreg._util.tolerances import SMALL_BLOCK
from bayesreg.inference.mcmc.density import blocks

_FACTORS = 8  # rows that share one log
_FAR, _SLIGHT = 3, 3e-4  # a row is kept if its fit's variance is this many medians, and above this
_MOST_KEPT = 1 / 4
_REACH = 7  # sds of log λ
_ROWS_A_PAIR = 25  # with fewer rows for each pair of columns, the cubic term costs too much


@np.errstate(over="ignore")
def sum_of_logs(columns: Array, a: Array) -> Array:
    """The sum at each point."""
    total, n = np.zeros(len(a)), columns.shape[1]
    if columns.itemsize < 8:  # logs are the main cost, so take one for several rows
        points = np.ascontiguousarray(a.T, columns.dtype)
        for which, rows in blocks(len(a), n, points.itemsize, SMALL_BLOCK):
            e = columns[:, rows].T @ points[:, which]
            terms, spare = np.add(np.square(e, out=e), 1, out=e), len(e) % _FACTORS
            products = terms[spare:].reshape(_FACTORS, -1, e.shape[1]).prod(axis=0)
            products[:1] *= terms[:spare].prod(axis=0)
            total[which] += row_sums(np.log(products if len(products) else terms).T)
        if np.isfinite(total).all():  # else outliers made a product overflow
            return total
    total[:], a = 0, a.astype(columns.dtype)
    for which, rows in blocks(len(a), n, a.itemsize):
        total[which] += row_sums(np.log1p((a[which] @ columns[:, rows]) ** 2))
    return total


def sum_and_gradient(columns: Array, a: Array) -> tuple[Array, Array]:
    """The sum at each point, and its derivatives there."""
    total, gradient, a = np.zeros(len(a)), np.zeros(a.shape), a.astype(columns.dtype, order="C")
    for which, rows in blocks(len(a), columns.shape[1], a.itemsize):
        e = a[which] @ columns[:, rows]
        squares = e * e
        gradient[which] += np.divide(e, 1 + squares, out=e) @ columns[:, rows].T
        total[which] += row_sums(np.log1p(squares, out=squares))
    return total, 2 * gradient


@dataclass(frozen=True)
class Expansion:
    """That sum by the series, which is NaN at a point that it does not cover."""

    kept: Array  # (k + 1, m) columns of the rows that are summed in full
    middle: float  # of log λ
    reach: float
    forms: Array  # (nodes, k + 1, k + 1) Chebyshev coefficients of a quadratic form in [δ, −1]
    cubic: Array | None  # (k, k²) coefficients of δ ⊗ δ ⊗ δ, at the middle λ
    gram: Array  # X'X of the rows in the series
    farthest: float  # of their δ'X'Xδ

    @classmethod
    def around(cls, columns: Array, a: Array, cubic: bool) -> "Expansion | None":
        """The series for the posterior that `a` are draws from; None if too many rows move far."""
        logs, delta = np.log(a[:, -1] ** 2), a[:, :-1] / a[:, -1:]
        middle, reach, (k, n) = logs.mean(), _REACH * logs.std(), columns[:-1].shape
        variances = np.einsum("ji,ji->i", fits := a[:, :-1] @ columns[:-1], fits) / len(a)
        kept = variances > max(_FAR * np.median(variances[::8]), _SLIGHT)
        if kept.mean() > _MOST_KEPT or (cubic and n < _ROWS_A_PAIR * k**2):
            return None
        # The terms are analytic within π of the real line, which sets the rate of convergence.
        count = math.ceil(math.log(n * (1e4 if cubic else 10)) / math.asinh(math.pi / reach))
        nodes = chebyshev.chebpts1(max(count, 2))
        forms, gram = np.zeros((len(nodes), k + 1, k + 1)), np.zeros((k, k))
        precisions, thirds = np.exp(middle + reach * nodes)[:, None], np.zeros((k, k * k))
        for _, rows in blocks(1, n, 8, size=2**11):
            block = columns[:, rows] * ~kept[rows]
            X, r = block[:-1], block[-1]
            forms[:, k, k] += np.log1p(precisions * r**2).sum(axis=1)
            # Without the cubic term, average the derivatives over each row's spread.
            sds = np.sqrt(variances[rows] / math.exp(middle))
            moved = r[None, None] if cubic else np.array([[r - sds], [r + sds]])
            shares = 1 / (1 + precisions * moved**2)
            forms[:, k, :k] += precisions * (shares * moved).mean(axis=0) @ X.T
            X, curvatures = single(X), single(precisions * (shares * (2 * shares - 1)).mean(axis=0))
            if cubic:
                pairs, ratios = (X[:, None] * X).reshape(k * k, -1), math.exp(middle) * r**2
                third = 2 / 3 * math.exp(2 * middle) * r * (3 - ratios) / (1 + ratios) ** 3
                thirds += (X * single(third)) @ pairs.T
                forms[:, :k, :k] += (curvatures @ pairs.T).reshape(len(nodes), k, k)
            else:
                forms[:, :k, :k] += (X * curvatures[:, None]) @ X.T
            gram += X @ X.T
        forms[:, :k, k] = forms[:, k, :k]
        forms = np.tensordot(np.linalg.inv(chebyshev.chebvander(nodes, len(nodes) - 1)), forms, 1)
        farthest = 20 * np.vecdot(delta @ gram, delta).max()
        own = single(columns[:, kept])
        return cls(own, middle, reach, forms, thirds if cubic else None, gram, farthest)

    def _coordinates(self, a: Array) -> tuple[Array, Array]:
        """[δ, −1], and the Chebyshev argument, which is NaN at a point that is not covered."""
        x, v = (np.log(a[:, -1] ** 2) - self.middle) / self.reach, a / -a[:, -1:]
        near = np.vecdot(v[:, :-1] @ self.gram, v[:, :-1]) <= self.farthest
        return v, np.where(near & (np.abs(x) <= 1), x, np.nan)

    def __call__(self, a: Array) -> Array:
        v, x = self._coordinates(a)
        total = chebyshev.chebval(x, np.vecdot(v @ self.forms, v), tensor=False)
        if self.cubic is not None:
            delta = v[:, :-1]
            for which, _ in blocks(len(a), 1, 8, size=2**8):
                pairs = (delta[which] @ self.cubic).reshape(-1, *self.gram.shape)
                total[which] += np.vecdot((pairs @ delta[which, :, None])[..., 0], delta[which])
        return np.asarray(total + sum_of_logs(self.kept, a))

    def with_gradient(self, a: Array) -> tuple[Array, Array]:
        """The sum and its derivatives, both without the cubic term."""
        v, x = self._coordinates(a)
        halves, angle = v @ self.forms, np.arccos(x)
        orders, values = np.arange(len(self.forms))[:, None], np.vecdot(halves, v)
        weights, slopes = np.cos(orders * angle), orders * np.sin(orders * angle) / np.sin(angle)
        by_v = 2 * np.einsum("ns,nsj->sj", weights, halves)
        by_v[:, -1] = np.vecdot(by_v[:, :-1], v[:, :-1]) - 2 * (slopes * values).sum(0) / self.reach
        total, gradient = sum_and_gradient(self.kept, a)
        return total + (weights * values).sum(axis=0), gradient - by_v / a[:, -1:]
