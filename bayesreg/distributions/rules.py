"""Fixed rules for integrals and interpolation over a finite interval, which is usually [0, 1]."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from bayesreg._util.arrays import Array


def gauss_legendre(points: int) -> tuple[Array, Array]:
    """The nodes and weights of the Gauss–Legendre rule."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    return (nodes + 1) / 2, weights / 2


@cache
def chebyshev_rule(size: int) -> tuple[Array, Array]:
    """Nodes in (−1, 1), and the matrix that takes values there to a polynomial's coefficients."""
    nodes = chebyshev.chebpts1(size)
    return nodes, np.asarray(np.linalg.inv(chebyshev.chebvander(nodes, size - 1)), float)


@cache
def power_rule(count: int) -> tuple[Array, Array]:
    """The same nodes, and the matrix that takes values there to the coefficients of the powers."""
    nodes = chebyshev_rule(count)[0]
    return nodes, np.asarray(np.linalg.inv(np.vander(nodes, increasing=True)), float)


def tanh_sinh(step: float, reach: float) -> tuple[Array, Array]:
    """Half of the symmetric tanh-sinh rule (Takahasi and Mori 1974): nodes below ½, and weights."""
    u = np.arange(step / 2, reach, step)
    distances = 1 / (1 + np.exp(np.pi * np.sinh(u)))
    return distances, step * np.pi * np.cosh(u) * distances * (1 - distances)


def gauss_rules(x: Array, masses: Array, counts: Sequence[int]) -> list[tuple[Array, Array]]:
    """The Gauss rules with these counts of nodes, for each row's discrete distribution.

    Lanczos's process gives the Jacobi matrix, whose eigenvalues are the nodes (Golub and Welsch).
    """
    total = masses.sum(axis=1, keepdims=True)
    centre = (masses * x).sum(axis=1, keepdims=True) / total
    basis = np.sqrt(masses / total)[:, None]
    for _ in range(max(counts) - 1):
        new = basis[:, -1:] * (x - centre)[:, None]
        for _ in range(2):  # a second pass restores what rounding takes from orthogonality
            new -= new @ basis.mT @ basis
        basis = np.hstack([basis, new / np.linalg.norm(new, axis=2, keepdims=True).clip(1e-150)])
    jacobi = basis * (x - centre)[:, None] @ basis.mT
    spectra = (np.linalg.eigh(jacobi[:, :count, :count]) for count in counts)
    return [(centre + values, total * vectors[:, 0] ** 2) for values, vectors in spectra]
