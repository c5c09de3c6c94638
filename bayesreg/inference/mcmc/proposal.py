"""Approximations to a posterior that are cheap to draw from: t distributions at its modes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Mask
from bayesreg.distributions.student import log_sum_exp
from bayesreg.linalg.triangular import factor

_NUDGE = 3e-3  # for finite differences


class Peak(NamedTuple):
    """A mode, a root of its covariance, and its log mass up to a constant."""

    centre: Array
    root: Array
    log_mass: float = 0.0

    def distances(self, points: Array) -> Array:
        """Squared, in standard deviations."""
        return np.asarray((((points - self.centre) @ np.linalg.inv(self.root).T) ** 2).sum(axis=1))


@np.errstate(all="ignore")
def climb(log_f: Callable[[Array], Array], start: Array) -> Peak:
    """Newton's method, with all the differences and all the step lengths in one call each."""
    d, x = len(start), start
    steps, (i, j) = np.eye(d) * _NUDGE, np.triu_indices(d, 1)
    stencil = np.vstack([np.zeros(d), steps, -steps, steps[i] + steps[j]])
    lengths = 2.0 ** np.arange(2, -9, -1)
    for _ in range(40):
        (here,), up, down, both = np.split(log_f(x + stencil), [1, 1 + d, 1 + 2 * d])
        hessian = np.diag(up + down - 2 * here)
        hessian[i, j] = hessian[j, i] = both - up[i] - up[j] + here
        if not np.isfinite(hessian).all():
            return Peak(x, np.eye(d) * _NUDGE, float(here))
        curvatures, directions = np.linalg.eigh(hessian / _NUDGE**2)
        root = directions / np.sqrt(np.maximum(np.abs(curvatures), 0.05))
        gradient = (up - down) @ root / (2 * _NUDGE)
        if gradient @ gradient < 0.02:
            break
        step = root @ gradient
        trials = x + lengths[:, None] * step / max(1, np.abs(step).max() / 2)
        values = np.nan_to_num(log_f(trials), nan=-np.inf)
        if values.max() <= here:
            break
        x = trials[values.argmax()]
    return Peak(x, root, float(here + np.linalg.slogdet(root)[1]))


@dataclass(frozen=True)
class Proposal:
    """A mixture of multivariate t distributions."""

    peaks: tuple[Peak, ...]

    @classmethod
    def at(cls, peaks: list[Peak]) -> "Proposal":
        """Leave out repeats, and modes without mass."""
        first, *rest = sorted(peaks, key=lambda peak: -peak.log_mass)
        kept = [first]
        for peak in rest:
            new = all(other.distances(peak.centre[None]) > 2 for other in kept)
            if new and peak.log_mass > first.log_mass - 14:
                kept.append(peak)
        return cls(tuple(kept))

    @property
    def _df(self) -> float:
        return 3 + len(self.peaks[0].centre)  # heavy tails waste more draws in more dimensions

    @property
    def _shares(self) -> Array:
        return np.asarray(special.softmax([peak.log_mass for peak in self.peaks]))

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        points = rng.standard_normal((size, len(self.peaks[0].centre)))
        points /= np.sqrt(rng.chisquare(self._df, (size, 1)) / self._df)
        which = rng.choice(len(self.peaks), size, p=self._shares)
        for j, peak in enumerate(self.peaks):
            points[which == j] = peak.centre + points[which == j] @ peak.root.T
        return points

    def _log_parts(self, points: Array) -> Array:
        df, d = self._df, points.shape[1]
        constant = special.gammaln([(df + d) / 2, df / 2]) @ [1, -1] - d / 2 * np.log(df * np.pi)
        parts = [
            -(df + d) / 2 * np.log1p(peak.distances(points) / df) - np.linalg.slogdet(peak.root)[1]
            for peak in self.peaks
        ]
        return np.asarray(constant + np.log(self._shares)[:, None] + parts)

    def log_density(self, points: Array) -> Array:
        return log_sum_exp(self._log_parts(points))

    def refit(self, points: Array, weights: Array) -> "Proposal":
        """Move towards the moments of weighted points, as far as their number warrants."""
        peaks, inertia = [], 10 + points.shape[1] ** 2 / 2
        shares = special.softmax(self._log_parts(points), axis=0) * weights + 1e-100
        for peak, own in zip(self.peaks, shares, strict=True):
            scaled = own * own.sum() / (own @ own)  # sums to the effective number of points
            total = scaled.sum() + inertia
            centre = (scaled @ points + inertia * peak.centre) / total
            gaps = np.vstack(
                [(points - centre) * np.sqrt(scaled)[:, None], peak.root.T * inertia**0.5]
            )
            root = factor(gaps).T / np.sqrt(total)
            peaks.append(Peak(centre, root, float(np.log(own.sum() / weights.sum() + 0.02))))
        return Proposal(tuple(peaks))


class Walk:
    """Random-walk Metropolis, whose step is tuned during the warm-up and then fixed."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self._root, self._step, self._rng = np.eye(size), 0.5, rng
        self.tuning = 0.0

    def reshape(self, log_f: Callable[[Array], Array], x: Array) -> Array:
        """Take the shape of a conditional density, and return its mode."""
        peak = climb(log_f, x)
        self._root, self._step = peak.root, 2.4 / np.sqrt(len(x))
        return peak.centre

    def propose(self, x: Array) -> Array:
        # Steps near zero are wasted, so the size of each is kept near one (a Bactrian kernel).
        z = self._rng.standard_normal(x.shape)
        z = np.copysign(0.95, z) + 0.31 * self._rng.standard_normal(x.shape)
        return np.asarray(x + self._step * z @ self._root.T)

    def accept(self, log_ratio: Array) -> Mask:
        accepted = log_ratio + self._rng.standard_exponential(len(log_ratio)) > 0
        if self.tuning:
            self._step *= np.exp(self.tuning * (accepted.mean() - 0.3))
        return np.asarray(accepted)

    def move(self, log_f: Callable[[Array], Array], x: Array, times: int) -> Array:
        here = log_f(x)
        for _ in range(times):
            trial = self.propose(x)
            there = log_f(trial)
            accepted = self.accept(there - here)
            x, here = np.where(accepted[:, None], trial, x), np.where(accepted, there, here)
        return x
