"""The remainder δ of Stirling's formula, log Γ(x) = (x − ½) log x − x + log √(2π) + δ(x).

Written with δ, the probabilities of large counts are not small differences of huge numbers. See
Loader (2000), Fast and accurate computation of binomial probabilities.
"""

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array

_SERIES_FROM = 50.0  # where three terms are right to 1e-15
_POWERS, _TERMS = np.array([1, 3, 5]), np.array([1 / 12, -1 / 360, 1 / 1260])


def remainder(x: Array, order: int = 0) -> Array:
    """δ(x), or its first or second derivative."""
    a, b, c = _TERMS * special.poch(_POWERS, order) * (-1) ** order
    inverse = 1 / x
    square = inverse * inverse
    values = (a + square * (b + square * c)) * inverse ** (1 + order)
    small = x < _SERIES_FROM
    x = x[small]
    if order == 0:
        values[small] = special.gammaln(x) - (x - 0.5) * np.log(x) + x - np.log(2 * np.pi) / 2
    elif order == 1:
        values[small] = special.digamma(x) - np.log(x) + 0.5 / x
    else:
        values[small] = special.polygamma(1, x) - 1 / x - 0.5 / x**2
    return np.asarray(values)
