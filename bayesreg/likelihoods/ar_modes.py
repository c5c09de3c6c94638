"""A search for the modes of a posterior under AR errors, by feasible GLS from many starts.

The errors can do the work of a regressor. A lag of y can trade its coefficient for any real root of
the AR polynomial, and a cycle whose coefficient the prior holds back can pass into the errors. Each
such trade is a mode. Where there is none, the starts meet in a round or two.
"""

import numpy as np

from bayesreg._util.arrays import Array, Indices
from bayesreg.inference.mcmc.gaussian import Gaussian
from bayesreg.inference.mcmc.target import Target
from bayesreg.likelihoods.ar_conditional import burg
from bayesreg.likelihoods.ar_covariance import Autoregression

NEGLIGIBLE = 30.0  # a difference in the log density
_STARTS, _MOST_ROUNDS, _MOST_MODES = 16, 60, 6
_CONVERGED = 0.03  # a round's move, in sds
_NO_VARIANCE = np.array([1e-100])


def rival_modes(target: Target, covariance: Autoregression) -> Array:
    """Points (θ, t) near the highest modes, or no points if all the starts meet."""
    scales, first = target.scales, target.scale_starts()[:1]
    local, sd = np.ones((1, 0)), scales.df**-0.5  # about that of a partial autocorrelation
    theta = np.random.default_rng(0).standard_normal((_STARTS, covariance.size))
    theta[0] = 0
    u = np.vstack(
        [
            _means(target.system(theta, local).at(scales.common(first))),
            _means(target.system(theta[:1], local).at(_NO_VARIANCE)),  # the prior prevails
        ]
    )
    earlier = np.full((len(u), covariance.size), np.inf)
    for left in reversed(range(_MOST_ROUNDS)):
        theta = burg(covariance.lagged_errors(u, covariance.size))
        if len(kept := _distinct(phi := np.tanh(theta), sd)) == 1:
            return np.empty((0, covariance.size + scales.size))
        system, u = target.system(theta[kept], local), u[kept]
        errors = system.data.rows[:, :, -1] - np.vecdot(system.data.rows[:, :, :-1], u[:, None])
        sigma2 = (np.vecdot(errors, errors)[:, None] + scales.squares) / scales.df
        spread = (u[:, : scales.p] ** 2).sum(axis=1, keepdims=True) / max(scales.p, 1)
        t = np.logaddexp(first, np.log(spread / sigma2)) if scales.scaled else np.log(sigma2)
        if not left or np.abs(phi - earlier)[kept].max() < _CONVERGED * sd:
            break
        u, earlier = _means(system.at(scales.common(t))), phi[kept]
    heights = target.log_density(points := np.hstack([theta[kept], t]))
    best = np.argsort(-heights)[:_MOST_MODES]
    return np.asarray(points[best[heights[best] > heights.max() - NEGLIGIBLE]])


def _means(gaussian: Gaussian) -> Array:
    zeros = np.zeros(gaussian.width)
    return np.array([gaussian.draw(j, zeros) for j in range(len(gaussian.squares))])


def _distinct(points: Array, distance: float) -> Indices:
    """The positions of the points that are not within this distance of an earlier one."""
    near = np.linalg.norm(points[:, None] - points, axis=2) < distance
    return np.flatnonzero(~np.tril(near, -1).any(axis=1))
