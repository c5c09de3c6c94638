"""Changes of variables that bring a posterior nearer to normal along a few directions.

Along each, the distance from the mode in sds is written as a rising function of a new variable s,
which is about standard normal.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from bayesreg._util.arrays import Array, Indices
from bayesreg.inference.mcmc.density import Density
from bayesreg.inference.mcmc.proposal import Mode

_RATES = np.array([1e-6, 0.2, 0.35, 0.5, 0.6, 0.7])
_LONG = 0.5  # the least rate that is worth using
_PROBE = 3.0  # the s at which the density is to have fallen as a normal's does
_APART = 0.6  # the least part of a direction that is at right angles to the earlier ones


def distinct_directions(rows: Array) -> tuple[Array, Indices]:
    """An orthonormal basis for the longest rows that point well apart, and which rows they are."""
    Q, R, order = linalg.qr(rows.T, mode="economic", pivoting=True)
    order = order[: len(R)]
    apart = abs(R.diagonal()) > _APART * np.linalg.norm(rows[order], axis=1)
    return np.asarray(Q[:, apart].T, dtype=float), order[apart]


@dataclass(frozen=True)
class Transformed(Density):
    """The `density` in such variables, which have about the same `mode`."""

    density: Density
    mode: Mode
    weights: Array  # (r, d) that give each s
    directions: Array  # (r, d) along which one s changes by 1

    @abstractmethod
    def _distances(self, s: Array) -> tuple[Array, Array, Array]:
        """The distances, their derivatives, and the derivatives of those ones' logs."""

    def _map(self, points: Array) -> tuple[Array, Array, Array]:
        s = (points - self.mode.centre) @ self.weights.T
        distances, slopes, jacobian = self._distances(s)
        return points + (distances - s) @ self.directions, slopes, jacobian

    def original(self, points: Array) -> Array:
        return self._map(points)[0]

    def log_density(self, points: Array) -> Array:
        original, slopes, _ = self._map(points)
        return np.asarray(self.density.log_density(original) + np.log(slopes).sum(axis=1))

    def gradient(self, points: Array) -> Array:
        original, *derivatives = self._map(points)
        return self._chain_rule(self.density.gradient(original), *derivatives)

    def log_density_and_gradient(self, points: Array) -> tuple[Array, Array]:
        original, slopes, jacobian = self._map(points)
        values, gradient = self.density.log_density_and_gradient(original)
        return values + np.log(slopes).sum(axis=1), self._chain_rule(gradient, slopes, jacobian)

    def _chain_rule(self, gradient: Array, slopes: Array, jacobian: Array) -> Array:
        by_s = gradient @ self.directions.T * (slopes - 1) + jacobian
        return np.asarray(gradient + by_s @ self.weights)

    @property
    def latent(self) -> int:
        return self.density.latent

    def augmented(self, mode: Mode) -> Density:
        density = self.density.augmented(mode)
        centre, weights, directions = (
            np.concatenate([x, np.zeros((*x.shape[:-1], density.latent))], axis=-1)
            for x in (self.mode.centre, self.weights, self.directions)
        )
        wider = self.mode._replace(centre=centre)
        return replace(self, density=density, mode=wider, weights=weights, directions=directions)

    def near(self, mode: Mode) -> Density:
        return replace(self, density=self.density.near(mode))

    def rough(self, mode: Mode) -> Density:
        rough = self.density.rough(mode)
        return self if rough is self.density else replace(self, density=rough)

    def probes(self, mode: Mode) -> Array:
        return np.vstack([self.density.probes(mode), self.weights])


@dataclass(frozen=True)
class Stretched(Transformed):
    """For a coefficient that rests on a few rows, and so has the long tails of their errors.

    The distance is c sinh(bs)/b (Jones and Pewsey 2009). The rate b is chosen on each side, and c
    keeps the curvature at the mode.
    """

    rates: Array  # (2, r) below and above the mode

    @classmethod
    def along(cls, density: Density, mode: Mode, combinations: Array) -> Self | None:
        """Stretched along those of (m, d) combinations of the parameters that have long tails."""
        if not len(rows := combinations @ mode.root):
            return None
        Q = distinct_directions(rows)[0]
        distances = np.outer([-1, 1], np.hypot(1, _RATES) * np.sinh(_RATES * _PROBE) / _RATES)
        steps = (distances[:, 1:, None, None] * (Q @ mode.root.T)).reshape(-1, len(mode.centre))
        values = density.near(mode).log_density(mode.centre + np.vstack([0 * steps[0], steps]))
        falls = values[0] - values[1:].reshape(2, -1, len(Q))
        too_little = falls - np.log(np.cosh(_RATES[1:, None] * _PROBE)) < _PROBE**2 / 2
        rates = _RATES[too_little.sum(axis=1)]
        if not (long := rates.max(axis=0) >= _LONG).any():
            return None
        Q, rates = Q[long], rates[:, long]
        return cls(density, mode, Q @ np.linalg.inv(mode.root), Q @ mode.root.T, rates)

    def _distances(self, s: Array) -> tuple[Array, Array, Array]:
        b, c = np.where(s < 0, *self.rates), np.sqrt(1 + (self.rates**2).mean(axis=0))
        sinh, cosh = np.sinh(b * s), np.cosh(b * s)
        return c * sinh / b, c * cosh, b * sinh / cosh
