"""Leave-one-out predictive densities without refitting.

Given the mixing parameter t, leverage gives p(yᵢ | the rest, t) in closed form, and then

    1 / p(yᵢ | the rest) = E[1 / p(yᵢ | the rest, t) | all rows].
"""

from dataclasses import dataclass

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.distributions.student import log_sum_exp
from bayesreg.distributions.tails import log_t_interval, log_t_pdf
from bayesreg.posterior.base import LinearPredictive, Region
from bayesreg.posterior.draws import apply
from bayesreg.posterior.mixture import Components, Mixture
from bayesreg.posterior.truncated.region import log_interval_probabilities

_LEAST_WEIGHT = 1e-22  # leaving out an ordinary row cannot lift a lighter node to matter
_SAFE, _RISKY = 1e-6, 1e-8  # differences from 1 that keep ten digits, and eight


@dataclass(frozen=True)
class LeaveOneOut:
    """Exact leave-one-out prediction, from the nodes of a posterior that carry any weight."""

    parts: Components
    log_weights: Array
    at_edge: Mask  # nodes beyond which the grid stops
    region: Region | None  # one inequality; the weights are then those given it

    @classmethod
    def of(cls, posterior: Mixture, region: Region | None) -> "LeaveOneOut":
        kept = np.flatnonzero(posterior.weights > _LEAST_WEIGHT)
        edge = np.zeros(len(kept), dtype=bool)
        if posterior.mixing is not None:
            gaps = np.diff(posterior.nodes[kept]) > 1.5 * posterior.mixing.grid.step
            edge = np.append(gaps, True) | np.append(True, gaps)
        return cls(posterior.components.take(kept), np.log(posterior.weights[kept]), edge, region)

    def log_densities(self, mean: LinearPredictive, y: Array, weights: Array | float) -> Array:
        """log p(yᵢ | the rest), or NaN for a row so influential that it must be refitted."""
        loc, variance = self.parts.project(mean)
        s2, df = self.parts.s2[:, None], self.parts.df
        left = 1 - weights * variance / s2  # one minus the leverage
        with np.errstate(all="ignore"):
            z2 = weights * (y - loc) ** 2 / (s2 * left)
            unexplained = 1 - z2 / df  # the share of the squares that the other rows hold
            shrink = unexplained / np.float64(1 - 1 / df)
            scale2 = s2 * shrink / (weights * left)
            each = log_t_pdf(np.sqrt(z2 / shrink), df - 1) - np.log(scale2) / 2
            if self.region is not None:
                pulls = weights / (s2 * left)
                each += self._log_region_ratio(self.region, mean.A, pulls, y - loc, shrink)
            digits = np.where(np.isfinite(each), np.minimum(left, unexplained), 0)
        if digits.min() > _SAFE:
            return self._average(each)
        # Both differences can cancel. Trust a row only if it matters little where we stop.
        bold, cautious = (self._average(_held(each, digits > floor)) for floor in (_RISKY, _SAFE))
        return np.where(np.abs(bold - cautious) < _RISKY, bold, np.nan)

    def _log_region_ratio(
        self, region: Region, A: Array, pulls: Array, residuals: Array, shrink: Array
    ) -> Array:
        """log Pr(region | all rows, t) − log Pr(region | the rest, t)."""
        parts = self.parts
        loc, variance = parts.project(LinearPredictive(region.A))
        shared = apply(A @ parts.basis, parts.loadings(region.A)[:, 0] * parts.scales)
        moved = loc - shared * pulls * residuals
        scale = np.sqrt((variance + shared**2 * pulls) * shrink)
        ends = (region.lower - moved) / scale, (region.upper - moved) / scale
        return log_interval_probabilities(parts, region) - log_t_interval(*ends, parts.df - 1)

    def _average(self, each: Array) -> Array:
        terms = self.log_weights[:, None] - each
        total = log_sum_exp(terms)
        off_grid = (terms[self.at_edge] > total - 22).any(axis=0)
        return np.where(off_grid, np.nan, -total)


def _held(values: Array, trusted: Mask) -> Array:
    """Each column with its untrusted entries held at the last trusted one, or else the first."""
    rows = np.where(trusted, np.arange(len(values))[:, None], trusted.argmax(axis=0))
    held = np.take_along_axis(values, np.maximum.accumulate(rows, axis=0), axis=0)
    return np.where(trusted.any(axis=0), held, np.nan)
