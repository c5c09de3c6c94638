"""Marginals on any degrees of freedom, interpolated between those on a few, the knots.

Each quantile is an average of those at the two nearest knots. The weights are the ones that make
a t's 95% interval exact. With knots 1/8 apart in 1/df, its 50% interval is then right to 0.2%,
and its 99% interval to about 1%.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesreg._util.arrays import Array, Indices
from bayesreg.distributions.base import Blockwise, Distribution, existing_spread
from bayesreg.distributions.empirical import Empirical
from bayesreg.distributions.student import t_ppf


class _Knot(NamedTuple):
    """The marginals at one knot, of the quantities that lie next to it."""

    columns: Indices
    marginals: Distribution
    weights: Array  # on its quantiles
    shares: Array  # the weights of linear interpolation in 1/df


@dataclass(frozen=True)
class BetweenKnots(Blockwise):
    """m distributions, each an average of those at two knots."""

    knots: list[_Knot]
    m: int

    @classmethod
    def of(
        cls, knots: Array, df: Array, at: Callable[[float, Indices], Distribution]
    ) -> "BetweenKnots":
        """`knots` are in rising order, and `at(knot, columns)` gives some marginals at one."""
        df = df.clip(knots[0], knots[-1])
        upper = knots.searchsorted(df).clip(1)
        three = np.array([knots[upper - 1], df, knots[upper]])
        fewer, own, more = np.stack([t_ppf(np.array(0.975), three), 1 / three], axis=1)
        both, found = ((own - fewer) / np.where(more == fewer, 1, more - fewer)).clip(0, 1), []
        for j in np.union1d(upper - 1, upper):
            own, share = np.where(upper == j, both, (upper - 1 == j) * (1 - both))
            if len(columns := np.flatnonzero(own)):
                found.append(
                    _Knot(columns, at(knots[j].item(), columns), own[columns], share[columns])
                )
        return cls(found, len(df))

    def _average(self, answer: Callable[[_Knot], Array], in_inverse_df: bool = False) -> Array:
        total = None
        for knot in self.knots:
            values = answer(knot)
            if total is None:
                total, weight = np.zeros((*values.shape[:-1], self.m)), np.zeros(self.m)
            own = np.maximum(knot.shares if in_inverse_df else knot.weights, np.finfo(float).tiny)
            weight[knot.columns] += own
            step, before = own / weight[knot.columns], total[..., knot.columns]
            with np.errstate(invalid="ignore"):  # a value that the knots agree on stays exact
                moved = np.where(before == values, values, (1 - step) * before + step * values)
            total[..., knot.columns] = moved
        return np.asarray(total)

    def _join(self, method: Callable[[Distribution, Array], Array], x: Array) -> Array:
        x = np.broadcast_to(x, (*x.shape[:-1], self.m))
        return self._average(lambda knot: method(knot.marginals, x[..., knot.columns]))

    def _harmonic(self, answer: Callable[[Distribution], Array | float]) -> Array:
        """For a t's tail index and variance, whose reciprocals are linear in 1/df."""
        with np.errstate(divide="ignore"):
            return 1 / self._average(lambda knot: 1 / np.atleast_1d(answer(knot.marginals)), True)

    @property
    def tail_index(self) -> Array:  # type: ignore[override]
        return self._harmonic(lambda part: part.tail_index)

    @property
    def pieces(self) -> int:
        return max(knot.marginals.pieces for knot in self.knots)

    def mean(self) -> Array:
        return self._average(lambda knot: knot.marginals.mean())

    def std(self) -> Array:
        sd = np.sqrt(self._harmonic(lambda part: part.std() ** 2))
        return existing_spread(sd, self.tail_index)

    def mcse(self) -> Array:
        return self._average(lambda knot: knot.marginals.mcse())

    def interval(self, alpha: float) -> tuple[Array, Array]:
        lower, upper = self._average(lambda knot: np.array(knot.marginals.interval(alpha)))
        return lower, upper

    def as_draws(self) -> Empirical:
        """Where each knot has as many independent draws: the averages of their order statistics."""
        averages, seen = None, np.zeros(self.m, dtype=bool)
        for columns, marginals, weights, _ in self.knots:
            assert isinstance(marginals, Empirical)
            if averages is None:
                averages = np.empty((self.m, len(marginals.draws)))
            for j, draws, weight in zip(columns, marginals.draws.T, weights, strict=True):
                ordered = np.sort(draws)
                averages[j] = averages[j] + weight * (ordered - averages[j]) if seen[j] else ordered
            seen[columns] = True
        return Empirical(np.asarray(averages).T, 0, self.tail_index)
