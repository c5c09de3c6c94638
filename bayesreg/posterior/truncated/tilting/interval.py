"""The truncated normal N(tilt, 1), accurate for any tilt and any interval.

Tilts reach 1e10 in a tiny region, where textbook formulas subtract two numbers near 1e20. So all is
measured from the point of the interval nearest the tilt.
"""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from bayesreg._util.arrays import Array, Mask

_LOG_ROOT_2PI = np.log(2 * np.pi) / 2
_LEAST_RATE = 1e-100  # as good as zero, but safe to divide by
# Over a shorter span the normal's formulas cancel, and the density is taken as exponential.
_SHORT, _SHORT_FOR_MEAN = 1e-4, 1e-2


class TruncatedNormal:
    """N(tilt, 1) on (lower, upper), element by element. The caller silences NumPy's warnings."""

    def __init__(self, lower: Array, upper: Array, tilt: Array | float) -> None:
        self.lower, self.upper, self.tilt = lower, upper, tilt
        self.peak: Array = np.minimum(np.maximum(tilt, lower), upper)
        self.width = upper - lower
        # Mirror, so that the density falls from the near edge towards the far one.
        self.mirror = upper - tilt < tilt - lower
        self.sign = np.where(self.mirror, -1.0, 1.0)
        near = np.maximum(lower - tilt, tilt - upper)
        far = np.maximum(upper - tilt, tilt - lower)
        self.rate = np.maximum(near, _LEAST_RATE)
        self.log_beyond = log_ndtr(-near)
        # The share of the mass beyond the near edge that lies inside.
        self.share = -np.expm1(log_ndtr(-far) - self.log_beyond)
        # The mass is relative to a density of one at the peak.
        log_inside = self.log_beyond + np.log(self.share)
        self.log_mass: Array = log_inside + self.rate**2 / 2 + _LOG_ROOT_2PI
        self.exponential = self._is_exponential(_SHORT)
        if self.exponential.any():
            share = -np.expm1(-self.rate * self.width)
            self.share = np.where(self.exponential, share, self.share)
            self.log_mass = np.where(self.exponential, np.log(share / self.rate), self.log_mass)

    def _is_exponential(self, scale: float) -> Mask:
        """Where the mass spans less than `scale`, so that curvature changes it by under scale²."""
        return (self.rate > 1 / scale) | (self.width < scale)

    def quantile(self, u: Array) -> Array:
        log_rest = np.log1p(-np.where(self.mirror, 1 - u, u) * self.share)
        x = self.tilt - self.sign * ndtri_exp(self.log_beyond + log_rest)
        if self.exponential.any():
            x = np.where(self.exponential, self._from_edge(-log_rest / self.rate), x)
        return np.asarray(np.minimum(np.maximum(x, self.lower), self.upper))

    def log_weight(self, x: Array) -> Array:
        """log of the standard normal density over this one, at x."""
        at_peak: Array = self.log_mass - _LOG_ROOT_2PI - self.peak**2 / 2
        return at_peak + self.tilt * (self.peak - x)

    def density(self, x: Array) -> Array:
        fall = (x - self.peak) * ((x + self.peak) / 2 - self.tilt)
        return np.exp(-fall - self.log_mass)

    def mean(self) -> Array:
        """The mean, to about four digits of the spread."""
        span = self.rate * self.width
        bounded = np.where(span < 700, span / np.expm1(span), 0)
        offset = np.where(span < _SHORT, self.width / 2, (1 - bounded) / self.rate)
        usual = self.tilt + self.density(self.lower) - self.density(self.upper)
        return np.where(self._is_exponential(_SHORT_FOR_MEAN), self._from_edge(offset), usual)

    def _from_edge(self, offset: Array) -> Array:
        return np.where(self.mirror, self.upper - offset, self.lower + offset)
