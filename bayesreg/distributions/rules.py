"""Fixed quadrature rules on [0, 1], for integrals over a finite interval."""

import numpy as np

from bayesreg._util.arrays import Array


def gauss_legendre(points: int) -> tuple[Array, Array]:
    """The nodes and weights of the Gauss–Legendre rule."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    return (nodes + 1) / 2, weights / 2


def tanh_sinh(step: float, reach: float) -> tuple[Array, Array]:
    """Half of the symmetric tanh-sinh rule (Takahasi and Mori 1974): nodes below ½, and weights."""
    u = np.arange(step / 2, reach, step)
    distances = 1 / (1 + np.exp(np.pi * np.sinh(u)))
    return distances, step * np.pi * np.cosh(u) * distances * (1 - distances)
