"""Coordinates u in which every prior is diagonal, centred on zero and free of units."""

from dataclasses import dataclass

import numpy as np

from bayesreg.arrays import Array
from bayesreg.inference.least_squares import inverse, log_determinant, solve
from bayesreg.inference.spectrum import decompose
from bayesreg.priors.bound import BoundPrior
from bayesreg.sufficient import Statistic, triangle


@dataclass(frozen=True)
class Coordinates:
    """β = origin + basis u. Entries of u with a proper prior come first, and flat ones last."""

    origin: Array  # (k,)
    basis: Array  # (k, k)
    log_jacobian: float  # of the flat entries

    def columns(self, xy: Array) -> Array:
        """[X basis, y − X origin], from [X y] or any factor of it."""
        X = xy[:, :-1]
        return np.column_stack([X @ self.basis, xy[:, -1] - X @ self.origin])

    def coefficients(self, u: Array) -> Array:
        return np.asarray(self.origin + u @ self.basis.T)


def coordinates(statistic: Statistic, prior: BoundPrior) -> Coordinates:
    """Make the columns orthogonal too, unless each has a variance of its own."""
    if prior.local is None and not prior.flat.all():
        spectrum = decompose(statistic, prior)
        return Coordinates(spectrum.origin, spectrum.basis, -spectrum.log_flat_determinant)
    k, p = len(prior.flat), len(prior.root)
    flat, proper = np.flatnonzero(prior.flat), np.flatnonzero(~prior.flat)
    f, R = k - p, statistic.R
    if (flat != np.arange(f)).any():
        R = triangle(R[:, [*flat, *proper, k]])
    origin, basis, sd = np.zeros(k), np.zeros((k, k)), 1 / np.diag(prior.root)
    basis[proper, np.arange(p)] = sd
    basis[flat, :p] = -solve(R[:f, :f], R[:f, f:k] * sd)
    basis[flat, p:] = inverse(R[:f, :f])
    origin[flat] = solve(R[:f, :f], R[:f, k])
    return Coordinates(origin, basis, -log_determinant(R[:f, :f]))
