"""Approximations to a posterior that are cheap to draw from: t distributions at its modes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Mask
from bayesreg.distributions.student import log_sum_exp
from bayesreg.linalg.triangular import factor

_DIFFERENCE = 3e-3  # the step of finite differences


class Mode(NamedTuple):
    """A mode, a root of its covariance, and its log mass up to a constant."""

    centre: Array
    root: Array
    log_mass: float = 0.0

    @classmethod
    def of(cls, points: Array) -> "Mode":
        """The normal with the mean and covariance of these points."""
        centre = points.mean(axis=0)
        return cls(centre, factor(points - centre).T / np.sqrt(len(points)))

    def distances(self, points: Array) -> Array:
        """Squared Mahalanobis distances from the mode."""
        z = np.linalg.inv(self.root) @ (points - self.centre).T
        return np.asarray(np.einsum("ij,ij->j", z, z))


def finite_derivatives(log_f: Callable[[Array], Array], x: Array) -> tuple[float, Array, Array]:
    """The value, gradient and Hessian at x, by finite differences in one call of `log_f`."""
    d = len(x)
    steps, (i, j) = np.eye(d) * _DIFFERENCE, np.triu_indices(d, 1)
    stencil = np.vstack([np.zeros(d), steps, -steps, steps[i] + steps[j]])
    (here,), up, down, both = np.split(log_f(x + stencil), [1, 1 + d, 1 + 2 * d])
    hessian = np.diag(up + down - 2 * here)
    hessian[i, j] = hessian[j, i] = both - up[i] - up[j] + here
    return float(here), (up - down) / (2 * _DIFFERENCE), hessian / _DIFFERENCE**2


@np.errstate(all="ignore")
def find_mode(log_f: Callable[[Array], Array], start: Array) -> Mode:
    """The mode of `log_f` by Newton's method, with finite differences and a line search."""
    x, lengths = start, 2.0 ** np.arange(2, -9, -1)
    for _ in range(40):
        here, slopes, hessian = finite_derivatives(log_f, x)
        if not np.isfinite(hessian).all():
            return Mode(x, np.eye(len(x)) * _DIFFERENCE, here)
        curvatures, directions = np.linalg.eigh(hessian)
        root = directions / np.sqrt(np.maximum(np.abs(curvatures), 0.05))
        gradient = slopes @ root
        if gradient @ gradient < 0.02:
            break
        step = root @ gradient
        trials = x + lengths[:, None] * step / max(1, np.abs(step).max() / 2)
        values = np.nan_to_num(log_f(trials), nan=-np.inf)
        if values.max() <= here:
            break
        x = trials[values.argmax()]
    return Mode(x, root, float(here + np.linalg.slogdet(root)[1]))


@dataclass(frozen=True)
class Proposal:
    """A mixture of multivariate t distributions."""

    modes: tuple[Mode, ...]
    df: float | None = None

    @classmethod
    def at(cls, modes: list[Mode]) -> "Proposal":
        """A t at each mode, leaving out repeats and those without mass."""
        first, *rest = sorted(modes, key=lambda mode: -mode.log_mass)
        kept = [first]
        for mode in rest:
            new = all(other.distances(mode.centre[None]) > 2 for other in kept)
            if new and mode.log_mass > first.log_mass - 14:
                kept.append(mode)
        return cls(tuple(kept))

    @property
    def _df(self) -> float:
        # Heavy tails waste more draws in more dimensions.
        return self.df or 3 + len(self.modes[0].centre)

    @cached_property
    def _shares(self) -> Array:
        return np.asarray(special.softmax([mode.log_mass for mode in self.modes]))

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        # NumPy is slow along short rows, so each coordinate is contiguous.
        points = np.asfortranarray(rng.standard_normal((size, len(self.modes[0].centre))))
        points /= np.sqrt(rng.chisquare(self._df, (size, 1)) / self._df)
        which = self._shares[:-1].cumsum().searchsorted(rng.random(size), "right")
        if len(self.modes) == 1:
            return np.asarray(self.modes[0].centre + (self.modes[0].root @ points.T).T)
        for j, mode in enumerate(self.modes):
            points[which == j] = mode.centre + points[which == j] @ mode.root.T
        return points

    def _log_parts(self, points: Array) -> Array:
        df, d = self._df, points.shape[1]
        constant = special.gammaln([(df + d) / 2, df / 2]) @ [1, -1] - d / 2 * np.log(df * np.pi)
        parts = [
            -(df + d) / 2 * np.log1p(mode.distances(points) / df) - np.linalg.slogdet(mode.root)[1]
            for mode in self.modes
        ]
        return np.asarray(constant + np.log(self._shares)[:, None] + parts)

    def log_density(self, points: Array) -> Array:
        parts = self._log_parts(points)
        return np.asarray(parts[0]) if len(parts) == 1 else log_sum_exp(parts)

    def refit(self, points: Array, weights: Array) -> "Proposal":
        """Move towards the moments of weighted points, as far as their number warrants."""
        modes, inertia = [], 10 + points.shape[1] ** 2 / 2
        shares = special.softmax(self._log_parts(points), axis=0) * weights + 1e-100
        for mode, own in zip(self.modes, shares, strict=True):
            scaled = own * own.sum() / (own @ own)  # sums to the effective number of points
            total = scaled.sum() + inertia
            centre = (scaled @ points + inertia * mode.centre) / total
            gaps = (points - centre) * np.sqrt(scaled)[:, None]
            root = factor(np.vstack([gaps, mode.root.T * inertia**0.5])).T / np.sqrt(total)
            modes.append(Mode(centre, root, float(np.log(own.sum() / weights.sum() + 0.02))))
        return Proposal(tuple(modes), self.df)


class RandomWalk:
    """Random-walk Metropolis, whose step is tuned during the warm-up and then fixed."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self._root, self._step, self._rng = np.eye(size), 0.5, rng
        self.tuning = 0.0
        self.steps = (size + 1) // 2  # that a Gibbs sweep takes

    def reshape(self, log_f: Callable[[Array], Array], x: Array) -> None:
        """Take the shape of a conditional density at its mode."""
        self._root, self._step = find_mode(log_f, x).root, 2.4 / np.sqrt(len(x))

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
        """Step several times. The first entry keeps its direction until a step is rejected.

        That is Gustafson's (1998) guided walk, which wastes no steps on turning back.
        """
        here, step = log_f(x), self.propose(0 * x)
        for left in reversed(range(times)):
            there = log_f(x + step)
            accepted = self.accept(there - here)
            x, here = x + step * accepted[:, None], np.where(accepted, there, here)
            if left:
                onward, step = np.where(accepted, step[:, 0], -step[:, 0]), self.propose(0 * x)
                step *= np.sign(onward * step[:, 0])[:, None]
        return x
