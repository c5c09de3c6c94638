"""A search for the modes of a posterior under AR errors, by feasible GLS from many starts.

The errors can do the work of a regressor. A lag of y can trade its coefficient for any real root of
the AR polynomial, and a cycle whose coefficient the prior holds back can pass into the errors. Each
such trade is a mode. Where there is none, the starts meet in a round or two.
"""

import numpy as np

from bayesreg._util.arrays import Array, Indices
from bayesreg.inference.mcmc.target import Target
from bayesreg.likelihoods.ar_conditional import burg
from bayesreg.likelihoods.ar_covariance import Autoregression

NEGLIGIBLE = 30.0  # a difference in the log density
_FEWEST_STARTS, _MOST_STARTS, _WORK = 12, 64, 2e7  # the work is starts × rows × columns²
_MOST_ROUNDS, _MOST_MODES = 60, 6
_CONVERGED = 0.03  # a round's move, in sds
_FAR = 30  # times the gap between two estimates
_NO_VARIANCE = np.array([1e-100])


def rival_modes(target: Target, covariance: Autoregression) -> Array:
    """Points (θ, t) near the highest modes, or no points if all the starts meet."""
    p, scales, loose = covariance.size, target.scales, target.scale_starts()[:1]
    count = np.clip(_WORK // (covariance.height * target.k**2 + 1), _FEWEST_STARTS, _MOST_STARTS)
    theta = np.random.default_rng(0).standard_normal((int(count), p))
    theta[0] = 0
    u = _gls(target, theta, scales.common(loose))
    # The errors take over a regressor where its coefficient is far off, or the prior prevails.
    far = u[0] + _FAR * (u[1:5] - u[0])
    u = np.vstack([u, far, _gls(target, theta[:1], _NO_VARIANCE)])
    earlier, sd = np.full((len(u), p), np.inf), scales.df**-0.5  # that of a φ, roughly
    for left in reversed(range(_MOST_ROUNDS)):
        theta = burg(covariance.lagged_errors(u, p))
        if len(kept := _distinct(np.tanh(theta), sd)) == 1:
            return np.empty((0, p + scales.size))
        theta, u, earlier = theta[kept], u[kept], earlier[kept]
        sigma2 = (covariance.squares(theta, u)[:, None] + scales.squares) / scales.df
        spread = (u[:, : scales.p] ** 2).sum(axis=1, keepdims=True) / max(scales.p, 1)
        t = np.logaddexp(loose, np.log(spread / sigma2)) if scales.scaled else np.log(sigma2)
        if not left or np.abs(np.tanh(theta) - earlier).max() < _CONVERGED * sd:
            break
        u, earlier = _gls(target, theta, scales.common(t)), np.tanh(theta)
    heights = target.log_density(points := np.hstack([theta, t]))
    best = np.argsort(-heights)[:_MOST_MODES]
    return np.asarray(points[best[heights[best] > heights.max() - NEGLIGIBLE]])


def _gls(target: Target, theta: Array, variances: Array) -> Array:
    """The mean of u given each θ and prior variance."""
    means, variances = [], np.broadcast_to(variances, len(theta))
    for some in (slice(i, i + target.block) for i in range(0, len(theta), target.block)):
        normal = target.system(theta[some], np.ones((1, 0))).at(variances[some])
        means += [normal.draw(j, np.zeros(normal.width)) for j in range(len(normal.squares))]
    return np.array(means)


def _distinct(points: Array, distance: float) -> Indices:
    """The positions of the points that are not within this distance of an earlier one."""
    near = np.linalg.norm(points[:, None] - points, axis=2) < distance
    return np.flatnonzero(~np.tril(near, -1).any(axis=1))
