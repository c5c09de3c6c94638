"""Log probabilities of Student's t that stay right where SciPy's underflow.

A Bayes factor for an inequality is a ratio of tail areas, and either may be e^-5000.
Everything here broadcasts, and `df=inf` is the normal distribution.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesreg._util.arrays import Array
from bayesreg.distributions.rules import gauss_legendre

_FAR = 30.0  # beyond this, nine terms of the tail's series reach double precision
_NARROW = 0.01  # where the log density changes less, three Gauss nodes integrate it exactly
_NODES, _WEIGHTS = gauss_legendre(3)


def log_t_pdf(x: ArrayLike, df: ArrayLike) -> Array:
    """The log density of the standard t."""
    x, df = np.asarray(x, float), np.asarray(df, float)
    with np.errstate(all="ignore"):
        if df.ndim == 0 and df == np.inf:
            return np.asarray(-(x * x + np.log(2 * np.pi)) / 2)
        # poch is Γ((ν+1)/2) / Γ(ν/2) without the cancellation of two log-gammas.
        constant = np.log(special.poch(df / 2, 0.5) / np.sqrt(df * np.pi))
        student = constant - (df + 1) / 2 * _log1p_square(x, df)
        normal = np.isinf(df)
    return np.where(normal, log_t_pdf(x, np.inf), student) if normal.any() else np.asarray(student)


def log_t_sf(x: ArrayLike, df: ArrayLike) -> Array:
    """log Pr(T > x).

    Examples
    --------
    >>> log_t_sf([0, 200], 1e6).round(3).tolist()
    [-0.693, -19616.554]
    """
    x, df = np.broadcast_arrays(np.asarray(x, float), np.asarray(df, float))
    tail = special.stdtr(df, -np.abs(x))
    with np.errstate(divide="ignore"):
        result: Array = np.where(x < 0, np.log1p(-tail), np.log(tail))
    central = (df == 1) & (np.abs(x) < 1)  # here SciPy's Cauchy loses up to half its digits
    result[central] = np.log(0.5 - np.arctan(x[central]) / np.pi)
    far = (x > _FAR) & (x < np.inf)
    if far.any():
        result[far] = _log_far_tail(x[far], df[far])
    return result


def log_t_interval(lower: ArrayLike, upper: ArrayLike, df: ArrayLike) -> Array:
    """log Pr(lower < T < upper), which is -inf for an empty interval.

    Examples
    --------
    >>> float(np.exp(log_t_interval(-1, 1, df=1)).round(12))
    0.5
    """
    lower, upper, df = np.broadcast_arrays(*(np.asarray(v, float) for v in (lower, upper, df)))
    # By symmetry work on the right, where the two tail areas are small.
    mirror = upper < -lower
    near, far = np.where(mirror, -upper, lower), np.where(mirror, -lower, upper)
    with np.errstate(all="ignore"):
        beyond_near = log_t_sf(near, df)
        gap = log_t_sf(far, df) - beyond_near
        between = np.where(gap < -1, np.log1p(-np.exp(gap)), np.log(-np.expm1(gap)))
        empty = (near >= far) | (beyond_near == -np.inf)
        result: Array = np.where(empty, -np.inf, beyond_near + between)
        # Over a narrow interval the areas cancel, but the density barely moves: integrate it.
        width, size = far - near, np.abs(far) + 1
        steepness = (1 + 1 / df) / (1 / size + (near / size) * near / df)
        narrow = ~empty & (width * steepness < _NARROW)
    if narrow.any():
        density = log_t_pdf(near[narrow, None] + width[narrow, None] * _NODES, df[narrow, None])
        result[narrow] = np.log(width[narrow]) + special.logsumexp(density, b=_WEIGHTS, axis=1)
    return result


def _log1p_square(x: Array, df: Array) -> Array:
    """log(1 + x²/ν), also where x² overflows."""
    ratio = x * x / df
    if not np.isinf(ratio).any():
        return np.asarray(np.log1p(ratio))
    return np.where(np.isinf(ratio), 2 * np.log(np.abs(x)) - np.log(df), np.log1p(ratio))


def _log_far_tail(x: Array, df: Array) -> Array:
    """Pr(T > x) = density · (1 + x²/ν) / x · ₂F₁(1, ½; ν/2 + 1; −ν/x²)."""
    with np.errstate(all="ignore"):
        series = np.ones_like(x)
        for k in range(8, -1, -1):
            series = 1 - series * (2 * k + 1) / (x * x * (1 + (2 * k + 2) / df))
        return log_t_pdf(x, df) + np.log(1 / x + x / df) + np.log(series)
