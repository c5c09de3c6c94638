"""The terms of some groups given their effects, which Hamiltonian paths then move as well.

A path needs many gradients, and quadrature would pass over the rows once for each node. With the
effects as coordinates, one pass does. An effect is v = m + sz, where m and s are its mean and sd
under the parabola of `Groups`. That makes z about standard normal whatever τ is, both in groups
that pin their effect down and in groups that say nothing about it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.inference.group_integrals import Groups


@dataclass
class GivenEffects:
    """Σ f(uᵢ + v) + Σ log N(v; 0, τ²) + Σ log s, at S points."""

    groups: Groups
    points: Array  # (S, d + 1), ending in a one
    tau: Array  # (S, 1)
    z: Array  # (S, G)

    def __post_init__(self) -> None:
        parabolas = self.groups.parabolas
        self._variance = 1 / (parabolas[-1] + self.tau**-2)
        self._mean = self.points @ parabolas[:-1] * self._variance
        self._v = self._mean + np.sqrt(self._variance) * self.z
        self._share = self._variance / self.tau**2  # of the prior in an effect's precision

    @cached_property
    def _indices(self) -> Array:
        groups = self.groups
        return groups.moved(self.points.astype(groups.signs.dtype) @ groups.part.indices, self._v)

    def gradient(self) -> tuple[Array, Array]:
        """The gradient in the point and log τ, and that in z."""
        groups, part, v, share = self.groups, self.groups.part, self._v, self._share
        slopes = part.slopes(self._indices)
        by_v = groups.sums(slopes[0] * groups.signs) - v / self.tau**2
        by_point = by_v * self._variance @ groups.parabolas[:-2].T
        for slope, index in zip(slopes, part.indices, strict=True):
            by_point += slope * part.weights @ index[:-1].T
        by_tau = by_v * share * (self._mean + v) + (v / self.tau) ** 2 + share - 1
        return np.column_stack([by_point, by_tau.sum(axis=1)]), by_v * np.sqrt(self._variance)

    def value(self) -> Array:
        """The sum itself, less constants. This overwrites the indices, so it comes last."""
        rows = self.groups.sums(self.groups.part.values(self._indices))
        priors = (np.log(self._share) - (self._v / self.tau) ** 2) / 2
        return np.asarray((rows + priors).sum(axis=1))
