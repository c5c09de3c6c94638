"""The exact probability of a region in two dimensions, which needs no simulation.

In the plane Pr(|z| > r) = (1 + r²/ν)^(−ν/2), so what is left is an integral over the angle.
"""

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.distributions.rules import tanh_sinh
from bayesreg.distributions.student import log_sum_exp

_MOST_FACES = 12  # the corners grow as its square, and then simulation is quicker
_AGREEMENT = 1e-9  # of two rules, in logs, for the answer to count as exact
_RULES = tanh_sinh(step=1 / 16, reach=3.2), tanh_sinh(step=1 / 24, reach=3.2)


def log_plane_probability(faces: Array, df: float) -> float | None:
    """log Pr(c₀ + c₁z₁ + c₂z₂ > 0 for each row c), or None if two rules do not agree on it."""
    if len(faces) > _MOST_FACES:
        return None
    breaks = _breaks(faces)
    start, stop = breaks[:-1, None], breaks[1:, None]
    estimates = []
    for distances, weights in _RULES:
        offsets = (stop - start) * distances
        shares = (stop - start) * weights / (2 * np.pi)
        logs = _log_along_rays(faces, np.stack([start + offsets, stop - offsets]), df)
        estimates.append(float(log_sum_exp((logs + np.log(shares)).ravel())))
    return estimates[1] if abs(estimates[0] - estimates[1]) < _AGREEMENT else None


def _breaks(faces: Array) -> Array:
    """The angles at which the integrand bends or peaks: corners, and along or across a face."""
    across = np.arctan2(faces[:, 2], faces[:, 1])[:, None] + np.arange(4) * np.pi / 2
    corners = np.cross(faces[:, None], faces).reshape(-1, 3)
    corners = corners[corners[:, 0] > 0]  # (1, z₁, z₂) times a positive number
    angles = np.append(across, np.arctan2(corners[:, 2], corners[:, 1]))
    return np.unique(np.append(angles % (2 * np.pi), [0, 2 * np.pi]))


def _log_along_rays(faces: Array, angles: Array, df: float) -> Array:
    """log Pr(the radius falls between where each ray enters and leaves the region)."""
    slopes = np.stack([np.cos(angles), np.sin(angles)], axis=-1) @ faces[:, 1:].T
    crossings = -faces[:, 0] / slopes
    enters = np.where(slopes > 0, crossings, 0).max(axis=-1, initial=0)
    leaves = np.where(slopes < 0, crossings, np.inf).min(axis=-1)
    radii = np.stack([enters, leaves])
    near, far = -(radii**2) / 2 if df == np.inf else -df / 2 * np.log1p(radii**2 / df)
    return np.where((leaves > enters) & (near > far), near + np.log(-np.expm1(far - near)), -np.inf)
