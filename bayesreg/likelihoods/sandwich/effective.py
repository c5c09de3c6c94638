"""The effective number of clusters, which says when statsmodels' clustered errors are too small.

If cluster g has the share γ_g of a coefficient's classical variance, that number is 1 / Σ γ_g²
(Carter, Schnepel and Steigerwald 2017, for independent errors).
"""

import numpy as np

from bayesreg._util.arrays import Array, Indices
from bayesreg.likelihoods.sandwich.sums import SumsByKey

#: With fewer effective clusters than this, a 95% interval covers about 92% of the time or less.
FEW_CLUSTERS = 15
_GROUPS = 1021  # more clusters are pooled into these, which hardly changes a number that is small
_SAMPLE_ROWS = 30_000
_SMALL_SHARE = 1e-3  # the most that a sampled row may stand for


def variance_shares(
    Q: Array, basis: Array, weights: Array, leverage: Array, keys: Indices, n: int
) -> SumsByKey:
    """Each cluster's γ for each coefficient, from some of the n rows of Q = X basis.

    No row's share exceeds its leverage, so a sample can stand for the rows that have little.
    """
    if (step := n / _SAMPLE_ROWS) > 2 and len(keys):
        large = leverage > _SMALL_SHARE / step
        sample = np.random.default_rng(0).integers(len(keys), size=int(len(keys) / step) + 1)
        rows = np.append(np.flatnonzero(large), sample[~large[sample]])
        Q, keys = Q[rows], keys[rows]
        weights = weights[rows] * np.where(large[rows], 1, len(large) / len(sample))
    lengths = np.linalg.norm(basis, axis=1, keepdims=True)
    shares = (basis / np.where(lengths > 0, lengths, 1) @ Q.T) ** 2 * weights
    return SumsByKey.of(keys % _GROUPS, shares.T)


def effective_clusters(shares: SumsByKey) -> Array:
    """That number for each coefficient; infinite for one that is fixed."""
    with np.errstate(divide="ignore"):
        return np.asarray(1 / (shares.pooled()[1] ** 2).sum(axis=0))
