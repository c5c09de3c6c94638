"""The weights from which to search for other modes, and the rows that those weights single out.

Q has orthonormal rows that span X, so a row's leverage is the squared length of its column of Q.
"""

from collections.abc import Iterator

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.likelihoods.student.fit import Fit
from bayesreg.likelihoods.student.screening import Screen

HIGH_LEVERAGE = 0.15
_FITTED, _DROPPED = 1e4, 1e-9  # weights
_BACKING = 0.01  # a row's share of the information on another's fit
_SEEDS = 32  # that are worked on at once
_CUTS = 3  # one cluster can hide behind another


def exchanges(fit: Fit, screen: Screen, leverage: Array, among: Mask) -> Iterator[Array]:
    """Starts that fit an outlier or ignore a row of high leverage, and ignore its backers."""
    weights, outliers, seen = screen.weights, fit.outliers, set()
    variances = np.vecdot(screen.rows, screen.rows)
    own = variances * weights  # leverage in the weighted regression
    far = outliers | (fit.residuals**2 > (1 - own) ** 2 * fit.width / 2)
    for i in np.flatnonzero(among & (np.where(outliers, 2 * leverage, own) > HIGH_LEVERAGE)):
        # A backer holds a good share of the information on this row's fit.
        shares = (screen.rows @ screen.rows[i]) ** 2 * weights / variances[i]
        backing = np.flatnonzero(shares > _BACKING)
        backers = [int(j) for j in backing[np.argsort(-shares[backing])] if j != i]
        for rows in [[], *([j] for j in backers[:3]), backers[:2], backers]:
            if not (rows or far[i]):
                continue
            if (key := frozenset([i, *rows])) not in seen:
                seen.add(key)
                start = weights.copy()
                start[rows], start[i] = _DROPPED, _FITTED if outliers[i] else _DROPPED
                yield start


def clusters(fit: Fit, weights: Array, Q: Array, seeds: Indices) -> Iterator[Array]:
    """Starts that ignore the rows that lie with a seed, but fit any outliers that agree with it."""
    done, outliers = np.zeros(len(weights), dtype=bool), fit.outliers
    for first in range(0, len(seeds), _SEEDS):
        some = seeds[first : first + _SEEDS]
        hats = Q[:, some].T @ Q
        # A step of the power method on third moments, in which the seed itself has no say.
        hats[np.arange(len(some)), some] = 0
        for i, along in zip(some, (hats * abs(hats)) @ Q.T @ Q, strict=True):
            if done[i] or not along[i] > 0:
                continue
            members, start = abs(along) > along[i] / 2, weights.copy()
            ratios = fit.residuals * along[i] / (fit.residuals[i] * along)
            alike = members & (outliers & (abs(ratios - 1) < 0.4) if outliers[i] else ~outliers)
            done |= alike
            start[members] = _DROPPED
            start[alike] = _FITTED ** (1 / max(alike.sum(), 1)) if outliers[i] else _DROPPED
            yield start


def without_clusters(columns: Array) -> Mask:
    """Half the rows, left by cutting off in turn the long tails that far clusters give them."""
    kept, step = np.ones(columns.shape[1], dtype=bool), max(columns.shape[1] // 1000, 1)
    for _ in range(_CUTS):
        values = _most_skewed(columns[:, np.flatnonzero(kept)[::step]]) @ columns
        rank = int(np.count_nonzero(kept) * 0.5 ** (1 / _CUTS))
        kept &= values <= np.partition(values[kept], rank)[rank]
    return kept


def _most_skewed(columns: Array) -> Array:
    """The weights of the combination of the columns that has the most skew."""
    centred = columns - columns.mean(axis=1, keepdims=True)
    squares, axes = np.linalg.eigh(centred @ centred.T)
    whiten = axes / np.sqrt(squares.clip(0) + 1e-10)  # a constant combination gets no weight
    white = whiten.T @ centred
    directions = white[:, :: max(white.shape[1] // 12, 1)].T
    for _ in range(6):  # the power method, on the third moments
        directions = (directions @ white) ** 2 @ white.T
        lengths = np.sqrt(np.vecdot(directions, directions))
        directions /= lengths[:, None] + 1e-300
    return np.asarray(whiten @ directions[lengths.argmax()])
