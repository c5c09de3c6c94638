"""The mean over posterior draws of a family's cdf, from its values on a small grid.

The cdf is smooth in the index, and in the log of any α or σ². Where the draws lie close together it
is very nearly the Chebyshev polynomial through a few nodes, whose mean over the draws is a weighted
sum of the values there. The polynomial's last coefficients show its error (Trefethen 2013,
Approximation Theory and Approximation Practice, chapter 8).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial import chebyshev

from bayesreg._util.arrays import Array, Indices
from bayesreg.distributions.rules import chebyshev_rule
from bayesreg.likelihoods.outcomes.family import Family, Values


def _span(draws: Array, size: int) -> tuple[Array, Array]:
    """(size, m) nodes that span each column of draws, and the draws on the scale of −1 to 1."""
    low, high = draws.min(axis=0), draws.max(axis=0)
    centre, radius = (low + high) / 2, (high - low) / 2
    nodes = centre + radius * chebyshev_rule(size)[0][:, None]
    return nodes, (draws - centre) / np.where(radius > 0, radius, 1)


def _chebyshev(x: Array, count: int) -> Iterator[Array]:
    """The first Chebyshev polynomials at x, one at a time."""
    before, now, twice = x, np.ones_like(x), 2 * x
    for _ in range(count):
        yield now
        before, now = now, twice * now - before


@dataclass(frozen=True)
class InterpolatedCdf:
    """The predictive cdfs of m rows, from I indices each and J values of the other parameter."""

    family: Family
    eta: Array  # (I, 1, m)
    values: Values  # (J, 1)
    weights: Array  # (I, J, m)

    @classmethod
    def of(cls, family: Family, eta: Array, values: Values, sizes: tuple[int, int]) -> Self:
        """From (S, m) draws of the indices, for a family with at most one, positive, parameter."""
        (nodes, x), others, shares = _span(eta, sizes[0]), {}, np.ones((len(eta), 1))
        for name, _ in family.parameters:
            logs, z = _span(np.log(values[name]), sizes[1])
            others[name] = np.exp(logs)
            shares = chebyshev.chebvander(z[:, 0], sizes[1] - 1) @ chebyshev_rule(sizes[1])[1]
        moments = np.array([shares.T @ power for power in _chebyshev(x, sizes[0])]) / len(eta)
        return cls(
            family, nodes[:, None], others, np.tensordot(chebyshev_rule(sizes[0])[1].T, moments, 1)
        )

    def __call__(self, y: Array, rows: Indices) -> tuple[Array, Array]:
        """Some rows' cdfs, each at one point, and a bound that far exceeds their error.

        The bound is the sum of the coefficients of the two highest degrees.
        """
        at_nodes = self.family.cdf(y, self.eta[..., rows], self.values)
        first, second = (chebyshev_rule(size)[1] for size in self.weights.shape[:2])
        sizes = np.abs(second @ np.tensordot(first, at_nodes, 1))
        error = sizes[-2:].sum(axis=(0, 1)) + sizes[:-2, 1:][:, -2:].sum(axis=(0, 1))
        return (at_nodes * self.weights[..., rows]).sum(axis=(0, 1)), error
