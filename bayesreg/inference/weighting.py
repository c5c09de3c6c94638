"""Rows [X y] under the weights exp(−z'γ), for many values of γ at once.

Weighted rows can be replaced by any with the same cross-products, so rows that share their z are
replaced by a few. Cross-products are also linear in the weights. The weights at one γ are a linear
combination of those at a few others nearby, so most γ need no cross-products of their own.
"""

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.tolerances import LARGE_BLOCK, SMALL_BLOCK
from bayesreg.inference.mcmc.gaussian import roots_of
from bayesreg.linalg.triangular import triangle, triangle_if_well_conditioned

_FEWEST = 50  # rows that are worth replacing, beyond twice the columns
_EXTREME = 6  # a standardised z whose weight could cost the other rows their digits
_TOLERANCE = 1e-8  # of each weight's relative error
_WIDEST = 1e-6  # the least ratio of two weights at which rounding allows that
_MOST_KNOWN = 48  # sets of weights


class WeightedRows:
    """(n, k + 1) rows and their (n, q) standardised z, for which `columns` and `Z` then stand."""

    def __init__(self, rows: Array, Z: Array) -> None:
        fewest = 2 * rows.shape[1] + _FEWEST
        rows, self.Z = _merged(rows, Z, fewest)
        self.columns, extreme = np.ascontiguousarray(rows.T), abs(self.Z).max(axis=1) > _EXTREME
        ordinary = np.flatnonzero(~extreme)
        self._many = len(ordinary) >= fewest
        kept = extreme if self._many else slice(None)
        self._kept, self._kept_Z = self.columns[:, kept], self.Z[kept].T
        #: How many rows a call returns.
        self.height = self._kept.shape[1] + len(self.columns) * self._many
        if self._many:
            self._ordinary = _CrossProducts(self.columns.take(ordinary, axis=1), self.Z[ordinary])

    def __call__(self, gamma: Array) -> Array:
        """(J, height, k + 1) rows with the weighted cross-products at each of J values of γ."""
        rows = (self._kept * np.exp(gamma @ self._kept_Z / -2)[:, None, :]).mT
        return np.concatenate([self._ordinary.roots(gamma), rows], axis=1) if self._many else rows


class _CrossProducts:
    """Those of some columns, from an orthonormal basis of the weights seen so far and theirs."""

    def __init__(self, columns: Array, Z: Array) -> None:
        (width, n), R = columns.shape, triangle_if_well_conditioned(columns @ columns.T)
        self._columns, self._R, self._Z = columns, np.eye(width), np.ascontiguousarray(Z.T)
        if R is None or not R.diagonal().all():  # Q has full rank even if these rows lack a dummy
            Q, self._R = np.linalg.qr(columns.T)
            self._columns = np.ascontiguousarray(Q.T)
        size = int(np.clip(2 * LARGE_BLOCK // max(n, width**2), 1, _MOST_KNOWN))
        self._basis, self._grams, self._known = np.zeros((size, n)), np.zeros((size, width**2)), 0

    def roots(self, gamma: Array) -> Array:
        """Their triangular factor at each γ."""
        width, step = len(self._columns), max(SMALL_BLOCK // self._Z.shape[1], 1)
        parts = [self._at(gamma[start : start + step]) for start in range(0, len(gamma), step)]
        roots = roots_of(
            np.concatenate(parts).reshape(-1, width, width),
            np.zeros((len(gamma), width)),
            lambda j: (self._columns * np.exp(gamma[j] @ self._Z / -2)).T,
        )
        return roots.mT @ self._R

    def _at(self, gamma: Array) -> Array:
        weights = np.exp(np.dot(-gamma, self._Z))
        near = weights.min(axis=1) > _WIDEST * weights.max(axis=1)
        grams, right = np.empty((len(gamma), len(self._columns) ** 2)), np.zeros(len(gamma), bool)
        if near.any():
            grams, right = self._combined(weights)
        for j in np.flatnonzero(~right):
            grams[j] = self._learnt(weights[j]) if near[j] else self._gram(weights[j])
        return grams

    def _learnt(self, weights: Array) -> Array:
        """The cross-products under weights that the basis may have to be extended to."""
        (gram,), (known,) = self._combined(weights[None])
        if not known:
            self._learn(weights)
            (gram,), (known,) = self._combined(weights[None])
        return np.asarray(gram) if known else self._gram(weights)

    def _combined(self, weights: Array) -> tuple[Array, Mask]:
        """The cross-products under the nearest weights that the basis gives; are those right?"""
        coefficients = weights @ (basis := self._basis[: self._known]).T
        ratios = np.divide(fitted := coefficients @ basis, weights, out=fitted)
        right = (ratios.max(axis=1) < 1 + _TOLERANCE) & (ratios.min(axis=1) > 1 - _TOLERANCE)
        return coefficients @ self._grams[: self._known], right

    def _gram(self, weights: Array) -> Array:
        return np.asarray((self._columns * weights) @ self._columns.T).ravel()

    def _learn(self, weights: Array) -> None:
        """Extend the basis to these weights. A full one is forgotten first."""
        known, rest = self._known % len(self._basis), weights
        for _ in range(2):  # Gram and Schmidt's method, twice for accuracy
            rest = rest - (self._basis[:known] @ rest) @ self._basis[:known]
        self._basis[known] = rest = rest / np.linalg.norm(rest)
        self._grams[known], self._known = self._gram(rest), known + 1


def _merged(rows: Array, Z: Array, fewest: int) -> tuple[Array, Array]:
    """Replace each set of at least `fewest` rows that share their z by its triangular factor."""
    codes = np.zeros(len(Z), dtype=np.intp)
    for z in Z.T:
        own, values = pd.factorize(z)
        if np.bincount(own).max() < fewest:
            return rows, Z
        codes = pd.factorize(codes * len(values) + own)[0]
    counts = np.bincount(codes)
    ends, order, few = np.cumsum(counts), np.argsort(codes, kind="stable"), counts[codes] < fewest
    sets = [order[ends[j] - counts[j] : ends[j]] for j in np.flatnonzero(counts >= fewest)]
    return (
        np.vstack([rows[few], *(triangle(rows[each]) for each in sets)]),
        np.vstack([Z[few], *(Z[each[: rows.shape[1]]] for each in sets)]),
    )
