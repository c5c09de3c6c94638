"""Normal scores, for directions in which a posterior is far from symmetric.

A dummy whose rows have no events leaves the likelihood level on one side and steep on the other. A
wide prior then makes the posterior half a normal, whose edge needs tiny steps from a sampler. The
normal score Φ⁻¹(F(x)) has no such edge, where F is the cdf along a line through the mode.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Mask
from bayesreg.inference.mcmc.density import Density
from bayesreg.inference.mcmc.proposal import Mode
from bayesreg.inference.mcmc.stretching import Transformed, distinct_directions

_PROBE, _STEEP = 2.0, 8.0  # two sds out, a normal's log density has fallen by 2
_SCORES, _STEP = np.linspace(-4, 4, 33, retstep=True)
#: The distances at which a line is first tried. The gentle side may be far wider than an sd.
_OUTWARDS = 2.0 ** np.r_[-5:7, 8:40:2]
_MOST = 0.75  # of the directions, that must still be one-sided when the others are held fixed
_ROUNDS, _PIECES = 3, 16
_LOWEST = -100.0  # a log density, beside the mode's


@dataclass(frozen=True)
class NormalScores(Transformed):
    """The density of those scores. Between `_SCORES`, each log derivative is a straight line."""

    distances: Array  # (scores, r)
    log_slopes: Array  # (scores, r)

    @classmethod
    def of(cls, density: Density, mode: Mode, combinations: Array) -> Self | None:
        """For those that are one-sided, if any, of the d parameters and then any indices."""
        sds = np.linalg.norm(combinations @ mode.root, axis=1, keepdims=True)
        weights = combinations / sds
        rows = weights @ mode.root
        steep = np.flatnonzero(_one_sided(density, mode, rows @ mode.root.T))
        if not len(steep):
            return None
        # A parameter may only share in an edge that belongs to a row's index, so it comes last.
        sds[: len(mode.centre)] *= 1e-3 * sds.min() / sds.max()
        chosen = steep[distinct_directions((rows * sds)[steep])[1]]
        # An edge must lie along one variable, so these are not turned to be at right angles.
        directions = np.linalg.pinv(rows[chosen]).T @ mode.root.T
        if _one_sided(density, mode, directions).mean() < _MOST:
            return None  # edges meet at angles, as when the columns can fit any response
        return cls(density, mode, weights[chosen], directions, *_tables(density, mode, directions))

    def _distances(self, s: Array) -> tuple[Array, Array, Array]:
        inside = np.nan_to_num(s).clip(_SCORES[0], _SCORES[-1])
        cell = np.minimum((inside - _SCORES[0]) // _STEP, len(_SCORES) - 2).astype(int)
        which, gap = np.arange(s.shape[1]), inside - _SCORES[cell]
        first = self.log_slopes[cell, which]
        rate = (self.log_slopes[cell + 1, which] - first) / _STEP
        slopes = np.exp(first + rate * gap)
        distances = self.distances[cell, which] + np.exp(first) * gap * special.exprel(rate * gap)
        return distances + slopes * (s - inside), slopes, rate * (s == inside)


def _one_sided(density: Density, mode: Mode, directions: Array) -> Mask:
    """The directions in which the density is steep on one side, and gentle on the other."""
    falls = -_on_lines(density, mode, directions, _PROBE * np.array([[-1], [1]]))
    return np.asarray((falls.max(axis=0) > _STEEP) & (falls.min(axis=0) < _PROBE**2 / 2))


def _on_lines(density: Density, mode: Mode, directions: Array, distances: Array) -> Array:
    """The log density beside the mode's, at (K, r) distances along r directions."""
    steps = (distances[:, :, None] * directions).reshape(-1, len(mode.centre))
    values = density.log_density(mode.centre + np.vstack([0 * mode.centre, steps]))
    return np.asarray(np.fmax(values[1:] - values[0], _LOWEST).reshape(len(distances), -1))


def _tables(density: Density, mode: Mode, directions: Array) -> tuple[Array, Array]:
    """Each line's quantiles at the scores, and the logs of their derivatives φ(s)/f(x)."""
    x = np.tile(np.r_[-_OUTWARDS, 0, _OUTWARDS][:, None], len(directions))
    logs = _on_lines(density, mode, directions, x)
    for _ in range(_ROUNDS):
        quantiles = np.array([_quantiles(*line) for line in zip(x.T, logs.T, strict=True)]).T
        x = np.vstack([x, quantiles])
        logs = np.vstack([logs, _on_lines(density, mode, directions, quantiles)])
    quantiles = np.array([_quantiles(*line) for line in zip(x.T, logs.T, strict=True)]).T
    log_slopes = np.log(np.gradient(quantiles, _STEP, axis=0).clip(1e-12))
    # Differences overstate a derivative that grows quickly, by about this much.
    log_slopes -= np.log(np.sinh(a := abs(np.gradient(log_slopes, axis=0)) + 1e-8) / a)
    rises = _STEP * np.exp(log_slopes[:-1]) * special.exprel(np.diff(log_slopes, axis=0))
    distances = np.pad(rises.cumsum(axis=0), [(1, 0), (0, 0)])
    edge = log_slopes.argmin(axis=0), np.arange(len(directions))  # where an error would matter most
    return distances + quantiles[edge] - distances[edge], log_slopes


def _quantiles(x: Array, logs: Array) -> Array:
    """The quantiles at the scores, if the log density is straight between these points."""
    order = np.argsort(x)
    places = np.arange((len(x) - 1) * _PIECES + 1) / _PIECES
    x, logs = (np.interp(places, np.arange(len(x)), each[order]) for each in (x, logs))
    cdf = np.append(0, np.cumsum(np.diff(x) * np.exp(logs[:-1]) * special.exprel(np.diff(logs))))
    return np.asarray(np.interp(special.ndtr(_SCORES) * cdf[-1], cdf, x))
