"""Sums over the rows of the form Σ w g(η + c), at each draw, of which every effect is made.

Many sums share their indices η, and differ only in the weights or in a shift c that is the same in
every row: the levels of a factor, the two ends of each dummy, and the settings of `at`. Over the
range of the indices g is a polynomial to about seven digits. So the rows hand their weights to its
Chebyshev knots, once, and each sum then runs over the knots. Its last coefficients show any error.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from bayesreg._util.arrays import Array, Indices
from bayesreg._util.tolerances import LARGE_BLOCK, SMALL_BLOCK
from bayesreg.design import Rows
from bayesreg.distributions.rules import chebyshev_rule, power_rule
from bayesreg.likelihoods.outcomes.family import Prediction, Values
from bayesreg.posterior.base import Sample
from bayesreg.results.margins.responses import Change, Response

_KNOTS = 8, 10, 12, 15, 18, 22  # tried in turn
_TOLERANCE = 1e-6  # of the last two coefficients, beside g; the error is far smaller
_LEAST_COST, _LEAST_ROWS = 2.5, 60  # that repay the knots; a cost of 1 is a cdf in every row
_TRIALS = 50  # draws that choose the number of knots, with a margin for the rest
_TILE = 192  # rows and draws at a time, which stay in the cache


class _Sum(NamedTuple):
    """g at an index after a change in X: `move` in every row, and any `own` in each."""

    g: Prediction
    move: Array
    own: Change | None
    weights: list[int]  # places among the index's
    answers: list[tuple[int, float]]  # for each of those, the place and sign of its sum


@dataclass
class _Index:
    """Some rows, whose constant columns are zero, and the sums over their indices."""

    rows: Rows
    weights: dict[bytes, int] = field(default_factory=dict)
    sums: dict[Hashable, _Sum] = field(default_factory=dict)

    def add(
        self,
        g: Prediction,
        answer: tuple[int, float],
        move: Array,
        w: Array,
        own: Change | None = None,
    ) -> None:
        if w.any():
            key = g, (move + 0.0).tobytes(), own and (*own.columns, own.d.tobytes())
            found = self.sums.setdefault(key, _Sum(g, move, own, [], []))
            found.weights.append(self.weights.setdefault(w.tobytes(), len(self.weights)))
            found.answers.append(answer)


class EffectSums:
    """The sums that some changes need, at one or more settings of the same rows."""

    def __init__(self, response: Response, w: Array) -> None:
        self._response, self._w, self._count = response, w.astype(float), 0
        self._indices: dict[bytes, _Index] = {}
        self._places: list[list[slice]] = []

    def add(self, rows: Rows, changes: Iterable[Change]) -> None:
        """Ask for Σ w Δg, Σ w g′ d, or Σ w g′ if d is constant, at one more setting."""
        (index, move), places, shared = self._index(rows, rows.X), [], None
        factors: dict[tuple[int, ...], tuple[_Index, Array]] = {}
        value, slope, w = self._response.value, self._response.slope, self._w

        def add_value(answer: tuple[int, float], columns: list[int], end: Array) -> None:
            if len(end) == 1 and len(columns) > 1:  # a factor's levels share the other columns
                if (key := tuple(columns)) not in factors:
                    factors[key] = self._index(rows, _put(rows.X, columns, 0.0))
                return factors[key][0].add(value, answer, _put(factors[key][1], columns, end[0]), w)
            gaps = end - rows.X[:, columns]
            moved = gaps.any(axis=1)
            index.add(value, answer, move, w * ~moved)
            if (gaps[moved] == (gap := gaps[moved.argmax()])).all():  # as for a dummy
                return index.add(value, answer, move + _put(0 * move, columns, gap), w * moved)
            if self._response.cost < _LEAST_COST:
                return index.add(value, answer, move, w * moved, Change(columns, gaps))
            other, shift = self._index(rows, _put(rows.X, columns, end))
            return other.add(value, answer, shift, w * moved)

        for columns, d, base in changes:
            if base is not None:
                places.append(at := self._new(1))
                add_value((at.start, 1), columns, base + d)
                add_value((at.start, -1), columns, base)
            elif len(d) > 1:
                places.append(at := self._new(d.shape[1]))
                for place, column in enumerate(d.T, at.start):
                    index.add(slope, (place, 1), move, w * column)
            else:
                if shared is None:
                    index.add(slope, ((shared := self._new(1)).start, 1), move, w)
                places.append(shared)
        self._places.append(places)

    def _new(self, count: int) -> slice:
        self._count += count
        return slice(self._count - count, self._count)

    def _index(self, rows: Rows, X: Array) -> tuple[_Index, Array]:
        """The index of the columns that vary, and the values of the others."""
        move = X[0] * (X[0] == X).all(axis=0)
        X = X - move
        return self._indices.setdefault(X.tobytes(), _Index(replace(rows, X=X))), move

    def at(self, sample: Sample, tick: Callable[[float], object] = float) -> list[list[Array]]:
        """For each setting and change, its (·, outcomes, draws) sums. `tick` counts rows."""
        beta, indices = sample.beta, [index for index in self._indices.values() if index.sums]
        totals = np.zeros((self._count, len(self._response.outcomes) or 1, len(beta)))
        for index in indices:
            W, sums = np.array([np.frombuffer(w) for w in index.weights]), [*index.sums.values()]
            shifts = [beta @ each.move[:, None] for each in sums]
            passes = sum(W[each.weights].any(axis=0).mean() for each in sums if each.own is None)
            smooth = self._response.cost * passes >= _LEAST_COST
            order = np.flatnonzero(W.any(axis=0))
            if smooth and index.rows.groups is None:  # so that each block has a short range
                order = order[np.argsort((index.rows.X @ beta.mean(axis=0))[order])]
            blocks = len(order) * len(beta) // (4 * LARGE_BLOCK if smooth else SMALL_BLOCK)
            for at in np.array_split(order, min(blocks, len(order) // 8) + 1):
                eta, others = self._response.indices(index.rows.take(at), sample)
                block = _Block(at, eta.T, W[:, at], beta, others)
                found = (block.at_knots if smooth else block.row_by_row)(
                    [*zip(sums, shifts, strict=True)]
                )
                for each, values in zip(sums, found, strict=True):
                    for (place, sign), own in zip(each.answers, values, strict=True):
                        totals[place] += sign * own
                tick(len(at) / len(order) * len(self._w) / len(indices))
        views = {at.start: totals[at] for places in self._places for at in places}
        return [[views[at.start] for at in places] for places in self._places]


def _put(X: Array, columns: list[int], values: Array | float) -> Array:
    X = X.copy()
    X[..., columns] = values
    return X


class _Block(NamedTuple):
    """Some rows. Methods take sums with their (S, 1) shifts, and give (weights, outcomes, S)."""

    rows: Indices
    eta: Array  # (m, S)
    W: Array  # (c, m)
    beta: Array
    others: Values

    def row_by_row(self, sums: list[tuple[_Sum, Array]]) -> list[Array]:
        found, step = [], max(2 * SMALL_BLOCK // len(self.beta), 16)
        for (g, _, own, weights, _), shift in sums:
            W, total = self.W[weights], np.zeros((1, len(weights), 1))
            used = np.flatnonzero(W.any(axis=0))
            for at in (used[start : start + step] for start in range(0, len(used), step)):
                eta = self.eta[at]
                if shift.any():
                    eta += shift.T
                if own is not None:
                    eta += own.d[self.rows[at]] @ self.beta.T[own.columns]
                total = total + W[:, at] @ g(eta.T, self.others).mT
            found.append(total.swapaxes(0, 1))
        return found

    def at_knots(
        self, sums: list[tuple[_Sum, Array]], knots: Sequence[int] = _KNOTS
    ) -> list[Array]:
        """By polynomials. If the range is too wide for them, the rows go in two halves."""
        if len(self.rows) < _LEAST_ROWS:
            return self.row_by_row(sums)
        low, high, step = self.eta.min(axis=0), self.eta.max(axis=0), len(self.beta) // _TRIALS + 1
        centre, radius = (low + high) / 2, np.where(high > low, high - low, 1e-9) / 2

        def values(each: _Sum, shift: Array, count: int, step: int) -> Array | None:
            """(outcomes, knots, S) values of g at every so many draws, if the knots are enough."""
            nodes, to_chebyshev = chebyshev_rule(count)
            at = (centre[::step] + radius[::step] * nodes[:, None]).T + shift[::step]
            found = each.g(at, {name: v[::step] for name, v in self.others.items()}).mT
            errors = np.abs(to_chebyshev[-2:] @ found).sum(axis=1) * (5 if step > 1 else 1)
            return found if (errors <= _TOLERANCE * np.abs(found).max(axis=1)).all() else None

        alike = [pair for pair in sums if pair[0].own is None]
        for count in knots:
            if all(values(*pair, count, step) is not None for pair in alike):
                break
        else:
            halves = np.array_split(np.argsort(self.eta[:, ::step].mean(axis=1)), 2)
            method = _Block.at_knots if len(self.rows) > 8 * _LEAST_ROWS else _Block.row_by_row
            blocks = (
                self._replace(rows=self.rows[at], eta=self.eta[at], W=self.W[:, at])
                for at in halves
            )
            return list(map(np.add, *(method(block, sums) for block in blocks)))
        weights = power_rule(count)[1].T @ self._power_sums(centre, radius, count)
        found: dict[int, Array] = {}
        for j, (each, shift) in enumerate(sums):
            if each.own is not None:
                (found[j],) = self.row_by_row([(each, shift)])
            elif (g := values(each, shift, count, 1)) is not None:
                found[j] = np.array([np.einsum("oks,ks->os", g, weights[c]) for c in each.weights])
        if left := [j for j in range(len(sums)) if j not in found]:  # an extreme draw needs more
            again = self.at_knots([sums[j] for j in left], [more for more in knots if more > count])
            found.update(zip(left, again, strict=True))
        return [found[j] for j in range(len(sums))]

    def _power_sums(self, centre: Array, radius: Array, count: int) -> Array:
        """(c, count, S) weighted sums of the indices' powers, on the scale of the knots."""
        sums = np.zeros((count, len(self.W), len(centre)))
        sums[0] = self.W.sum(axis=1, keepdims=True)
        for i, j in product(range(0, len(self.rows), _TILE), range(0, len(centre), _TILE)):
            rows, at = slice(i, i + _TILE), slice(j, j + _TILE)
            x = (self.eta[rows, at] - centre[at]) / radius[at]
            power = x.copy()
            for own in sums[1:]:
                own[:, at] += self.W[:, rows] @ power
                power *= x
        return sums.swapaxes(0, 1)
