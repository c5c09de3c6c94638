"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024).

Weights of 1 / p(yᵢ | parameters) turn posterior draws into draws given the other rows. The largest
weights are noisy, so they give way to the quantiles of a generalised Pareto distribution fitted to
them. The tests hold this to arviz-stats, which takes one row at a time.
"""

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array
from bayesreg.distributions.student import log_sum_exp

_FEWEST_IN_TAIL = 5
_PRIOR_SHAPE, _PRIOR_DRAWS = 0.5, 10  # the estimate of k is shrunk as if by ten such draws


@np.errstate(all="ignore")
def smoothed_loo(log_likelihood: Array) -> tuple[Array, Array]:
    """log p(yᵢ | the other rows) and Pareto's k, from (S, m) values of the log likelihood.

    Both are NaN for a row whose values are. Where no tail can be fitted, k is infinite.
    """
    S = len(log_likelihood)
    M = int(min(3 * np.sqrt(S), S / 5))
    logs = np.negative(log_likelihood.T, order="C")
    logs.partition(S - M - 1, axis=1)
    top = logs[:, S - M - 1 :].max(axis=1)
    logs -= top[:, None]
    log_tail = np.sort(logs[:, S - M :], axis=1)
    weights = np.exp(logs, out=logs)
    tail, k = np.exp(log_tail), np.full(len(top), np.inf)
    if M >= _FEWEST_IN_TAIL:
        tail, k = _smooth(tail, weights[:, S - M - 1, None])
    # A weight times its likelihood is 1, unless it was smoothed.
    changes = np.column_stack([np.full(len(top), np.log(S - M)), np.log(tail) - log_tail])
    products = log_sum_exp(changes, axis=1)
    densities = products - np.log(weights[:, : S - M].sum(axis=1) + tail.sum(axis=1)) - top
    return densities, np.where(np.isnan(densities), np.nan, k)


def _smooth(tail: Array, cutoff: Array) -> tuple[Array, Array]:
    """What replaces each row of ascending weights, the largest of which is 1, and the shape k."""
    M = tail.shape[1]
    k, scale = _fit_pareto(tail - cutoff)
    k = (M * k + _PRIOR_DRAWS * _PRIOR_SHAPE) / (M + _PRIOR_DRAWS)
    exponential = -np.log1p(-(np.arange(M) + 0.5) / M)
    quantiles = cutoff + (scale / k)[:, None] * np.expm1(k[:, None] * exponential)
    fitted = np.isfinite(k) & (scale > 0)
    return np.where(fitted[:, None], np.minimum(quantiles, 1), tail), np.where(fitted, k, np.inf)


def _fit_pareto(x: Array) -> tuple[Array, Array]:
    """Zhang and Stephens' (2009) shape and scale for each row of ascending exceedances."""
    M = x.shape[1]
    size = 30 + int(np.sqrt(M))
    steps = np.sqrt(size / (np.arange(size) + 0.5)) - 1
    grid = steps / (3 * x[:, int(M / 4 + 0.5) - 1, None]) - 1 / x[:, -1:]  # of shape / scale
    # The mean of log(1 + grid · x), from products of pairs, which halve the logarithms.
    a, b = np.pad(x, [(0, 0), (M % 2, 0)]).reshape(len(x), 2, -1).swapaxes(0, 1)
    powers = np.stack([np.ones_like(grid), grid, grid**2], axis=2)
    pairs = powers @ np.stack([np.ones_like(a), a + b, a * b], axis=1)
    shapes = np.log(pairs, out=pairs) @ np.full(a.shape[1], 1 / M)
    profile = M * (np.log(grid / shapes) - shapes)
    ratio = (grid * special.softmax(profile, axis=1)).sum(axis=1)
    shape = np.log1p(ratio[:, None] * x).mean(axis=1)
    return shape, shape / ratio
