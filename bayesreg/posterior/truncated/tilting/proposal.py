"""The proposal: each coordinate is a shifted normal, cut to the bounds that earlier ones set.

The log weight ψ(y) of a draw is concave in y. For any anchor inside the region there are tilts
that make the anchor its maximum over x, found from the last coordinate back. So the bound that
rejection needs is exact wherever the search stops; the minimax anchor only makes it tight.

The radius is proposed from a gamma of shape df, not Botev and L'Ecuyer's normal. That keeps the
ratio of densities concave for df < 1 too, and its spread right at any distance into the tail.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from bayesreg._util.arrays import Array
from bayesreg.posterior.truncated.tilting.geometry import Limits
from bayesreg.posterior.truncated.tilting.interval import TruncatedNormal

_STEPS = np.append(0.5 ** np.arange(12), 0)  # the line search tries these all at once
_DELTA = 1e-3  # for finite differences, in units of the spread
_RCOND = 1e-14  # weaker directions of the Jacobian are rounding
_STIRLING = 1e3  # above this shape the exact gamma constant cancels, and Stirling's has converged
_CONVERGED = 1e-3  # a squared miss, in sds; a closer anchor would accept no more draws


class _Tangent(NamedTuple):
    """A tangent plane at each anchor (a column): ψ(y) ≤ height + slope · (s − the anchor's s)."""

    tilts: Array
    height: Array
    slope: Array
    cost: Array  # the log of the bound on whole weights, up to a constant: least is best
    miss: Array  # proposal mean less anchor (for s, in reciprocals): zero at the minimax anchor


@dataclass(frozen=True)
class Proposal:
    """The tilted importance density, with the `_Tangent` that bounds its weights."""

    limits: list[Limits]
    df: float
    radius: float  # at the anchor
    tilts: Array
    height: float
    slope: float

    def extend(self, radius: Array, uniforms: Array) -> tuple[Array, Array]:
        """Points y, one a column, from their radii and a uniform for each coordinate; and ψ(y)."""
        y = np.empty((len(self.limits) + 1, len(radius)))
        y[0], psi = radius, np.zeros(len(radius))
        for j, limit in enumerate(self.limits, start=1):
            lower = (limit.floors @ y[:j]).max(axis=0, initial=-np.inf)
            upper = (limit.ceilings @ y[:j]).min(axis=0, initial=np.inf)
            normal = TruncatedNormal(lower, upper, self.tilts[j])
            y[j] = normal.quantile(uniforms[j - 1])
            psi = np.where(lower < upper, psi + normal.log_weight(y[j]), -np.inf)
        return y, psi

    def log_weights(self, uniforms: Array) -> Array:
        """Importance weights, whose mean over the unit cube is the region's probability."""
        if self.df == np.inf:
            return self.extend(np.ones(uniforms.shape[1]), uniforms)[1]
        # A logistic for log s: it inverts at once, and its tails cover those of the target.
        u, scale = uniforms[0], max(0.6 / np.sqrt(self.df), 1.2 / self.df)
        log_s = np.log(self.radius) + scale * np.log(u / (1 - u))
        psi = self.extend(np.exp(np.clip(log_s, -700, 100)), uniforms[1:])[1]
        return np.asarray(psi + _log_radius_density(log_s, self.df) + np.log(scale / (u * (1 - u))))

    def accepted(self, count: int, rng: np.random.Generator) -> Array:
        """Those of `count` proposals that survive rejection: exact draws of y, one a column."""
        radius, ceiling = np.ones(count), np.full(count, self.height)
        if self.df < np.inf:
            rate = self.df * self.radius - self.slope
            radius = np.maximum(rng.standard_gamma(self.df, count) / rate, np.finfo(float).tiny)
            change = radius - self.radius
            ceiling += change * (self.slope + self.df * change / 2)
        y, psi = self.extend(radius, rng.random((len(self.limits), count)))
        return y[:, rng.standard_exponential(count) > ceiling - psi]


def find_proposal(limits: list[Limits], df: float, anchor: Array, spread: Array) -> Proposal | None:
    """Move the anchor by Newton's method to where the proposal's mean meets it."""
    whiten = np.linalg.pinv(spread, rcond=1e-300)  # keep every direction, however thin
    whiten[:, 0] *= anchor[0] ** 2  # a miss in 1/s, as a miss in s
    best, least = None, np.inf
    for _ in range(50):
        near = _tangent(limits, df, anchor[:, None] + np.insert(_DELTA * spread, 0, 0, axis=1))
        if near.cost[0] < least:
            least = near.cost[0]
            best = Proposal(limits, df, anchor[0], near.tilts[:, 0], near.height[0], near.slope[0])
        miss = whiten @ near.miss
        if not np.isfinite(miss).all() or (best and miss[:, 0] @ miss[:, 0] < _CONVERGED):
            break
        jacobian = (miss[:, 1:] - miss[:, :1]) / _DELTA
        step = spread @ np.linalg.lstsq(jacobian, -miss[:, 0], rcond=_RCOND)[0]
        trials = anchor[:, None] + np.outer(step, _STEPS)
        distance = np.linalg.norm(whiten @ _tangent(limits, df, trials).miss, axis=0)
        chosen = np.where(np.isfinite(distance) & (trials[0] > 0), distance, np.inf).argmin()
        if _STEPS[chosen] == 0:
            break
        anchor = trials[:, chosen]
    return best


def _tangent(limits: list[Limits], df: float, anchors: Array) -> _Tangent:
    gradient, miss = np.zeros_like(anchors), np.zeros_like(anchors)
    height = np.zeros(anchors.shape[1])
    for j in range(len(limits), 0, -1):
        lower, floor = _blend(limits[j - 1].floors, anchors[: j + 1], -np.inf)
        upper, ceiling = _blend(limits[j - 1].ceilings, anchors[: j + 1], np.inf)
        # A tilt equal to the pull of the later coordinates makes ∂ψ/∂xⱼ zero.
        normal = TruncatedNormal(lower, upper, gradient[j])
        height += normal.log_weight(anchors[j])
        miss[j] = normal.mean() - anchors[j]
        gradient[:j] += normal.density(upper) * ceiling - normal.density(lower) * floor
    miss[:, ~np.isfinite(height)] = np.nan
    cost, radius, slope = height, anchors[0], gradient[0]
    if df < np.inf:
        rate = radius - slope / df  # the gamma's, over df
        miss[0] = 1 / radius - rate
        cost = height - slope * radius + df * ((radius - 1) * (radius + 1) / 2 - np.log(rate))
    return _Tangent(gradient, height, slope, np.where(np.isfinite(cost), cost, np.inf), miss)


def _blend(bounds: Array, anchors: Array, absent: float) -> tuple[Array, Array | float]:
    """One linear bound in place of several, and its coefficients.

    Any average of floors lies under the highest, so ψ stays bounded. Weighting by nearness
    rounds the corners where two floors cross, on which Newton's method would stall.
    """
    if len(bounds) == 0:
        return np.full(anchors.shape[1], absent), 0.0
    values = bounds @ anchors[:-1]
    if len(bounds) == 1:
        return values[0], bounds.T
    distance = np.abs(anchors[-1] - values)
    weights = (distance.min(axis=0) / distance) ** 6
    weights /= weights.sum(axis=0)
    return (weights * values).sum(axis=0), bounds.T @ weights


def _log_radius_density(log_s: Array, df: float) -> Array:
    """The log density of log s, where df·s² is χ² with df degrees of freedom."""
    a = df / 2
    stirling = np.log(a / (2 * np.pi)) / 2 - 1 / (12 * a)
    constant = stirling if a > _STIRLING else a * np.log(a) - a - gammaln(a)
    return np.asarray(np.log(2) + constant - a * (np.expm1(2 * log_s) - 2 * log_s))
