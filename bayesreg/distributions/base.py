"""The interface of scalar distributions, and the root finder behind their quantiles."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Indices

#: The levels of a normal's mean, and of one sd to each side of it.
CENTRAL: Array = special.ndtr(np.array([[-1.0], [0.0], [1.0]]))
_HPD_CELLS = 16  # a scan this fine tells two modes apart
_EQUAL_DENSITY = 1e-9  # in logs; the width of an interval is flat at its minimum
PROBIT_TOLERANCE = 1e-6  # Newton's last step squares this error
_COLLAPSED = 1e-17  # a bracket this narrow beside the distribution's width is one float


class Distribution(ABC):
    """m scalar distributions. Arguments broadcast against a last axis of length m.

    A moment that does not exist is NaN or inf.
    """

    #: Moments exist below this order; one number, or one a distribution.
    tail_index: float | Array = np.inf

    @property
    def pieces(self) -> int:
        """Roughly how many numbers each distribution holds, for callers that work in blocks."""
        return 4000

    @abstractmethod
    def mean(self) -> Array: ...

    @abstractmethod
    def std(self) -> Array: ...

    @abstractmethod
    def cdf(self, x: Array) -> Array:
        """Pr(X ≤ x)."""

    @abstractmethod
    def sf(self, x: Array) -> Array:
        """Pr(X > x), accurate where it is tiny."""

    @abstractmethod
    def logpdf(self, x: Array) -> Array:
        """The log density of the continuous part."""

    @abstractmethod
    def ppf(self, q: Array) -> Array:
        """The least x with cdf(x) ≥ q."""

    @abstractmethod
    def isf(self, q: Array) -> Array:
        """ppf(1 − q), accurate where q is tiny."""

    def mass(self, x: Array) -> Array:
        """Pr(X = x)."""
        return np.zeros_like(x, dtype=float)

    def mcse(self) -> Array:
        """The Monte Carlo error of the mean, or of the median where there is no variance."""
        return np.zeros(1)

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        """Draws, (size, 1), from a single distribution."""
        return self.ppf(rng.random((size, 1)))

    def interval(self, alpha: float) -> tuple[Array, Array]:
        """The interval that leaves alpha/2 in each tail."""
        tail = np.array([alpha / 2])
        return self.ppf(tail), self.isf(tail)

    def hpd(self, alpha: float) -> tuple[Array, Array]:
        """The highest posterior density interval: the shortest that leaves out alpha."""
        # Scan for the best share of alpha to leave on the left, since there may be two modes.
        shares = np.linspace(0, alpha, _HPD_CELLS + 1)[:, None]
        lower, upper = self.ppf(shares), self.isf(alpha - shares)
        best = np.argmin(upper - lower, axis=0)
        scanned = lower[best, np.arange(len(best))], upper[best, np.arange(len(best))]
        left, right = shares[np.clip([best - 1, best + 1], 0, _HPD_CELLS), 0]
        share, before, gap_before = (left + right) / 2, left, np.full(len(best), np.nan)
        with np.errstate(all="ignore"):  # an interval that is densest at a bound stays there
            slant = self.logpdf(scanned[0]) - self.logpdf(scanned[1])
        at_bound = np.where(best == 0, slant > 0, (best == _HPD_CELLS) & (slant < 0))
        for _ in range(40):  # then find equal density at the two ends, by secant or bisection
            lower, upper = self.ppf(share), self.isf(alpha - share)
            with np.errstate(all="ignore"):
                gap = np.nan_to_num(self.logpdf(lower) - self.logpdf(upper))
                secant = share - gap * (share - before) / (gap - gap_before)
            left, right = np.where(gap < 0, share, left), np.where(gap < 0, right, share)
            done = at_bound | (np.abs(gap) < _EQUAL_DENSITY)
            if done.all():
                break
            guess = np.where((secant > left) & (secant < right), secant, (left + right) / 2)
            share, before, gap_before = np.where(done, share, guess), share, gap
        better = upper - lower <= scanned[1] - scanned[0]
        return np.where(better, lower, scanned[0]), np.where(better, upper, scanned[1])


def existing_mean(mean: Array, tail_index: float | Array) -> Array:
    """The mean, or NaN where the tails are too heavy for one."""
    return np.where(np.greater(tail_index, 1), mean, np.nan)


def existing_spread(spread: Array, tail_index: float | Array) -> Array:
    """A variance or sd: inf where the tails are too heavy for it, NaN where even for a mean."""
    return existing_mean(np.where(np.greater(tail_index, 2), spread, np.inf), tail_index)


class TwoSided(Distribution):
    """A distribution that finds quantiles from either tail, and an interval in one solve."""

    @abstractmethod
    def _quantiles(self, q: Array, side: Array | float) -> Array:
        """The points with probability q to their left (side 1) or their right (side −1)."""

    def ppf(self, q: Array) -> Array:
        return self._quantiles(q, 1.0)

    def isf(self, q: Array) -> Array:
        return self._quantiles(q, -1.0)

    def interval(self, alpha: float) -> tuple[Array, Array]:
        lower, upper = self._quantiles(np.array([alpha / 2]), np.array([[1.0], [-1.0]]))
        return lower, upper


def invert(
    cdf_and_pdf: Callable[[Array, Indices], tuple[Array, Array]],
    q: Array,
    bracket: tuple[Array, Array],
    start: Array,
    unit: Array,
    tolerance: float = PROBIT_TOLERANCE,
) -> Array:
    """Solve cdf(x) = q for flat arrays, by Newton's method inside a bracket.

    It works on the probit of the cdf, which for a bell-shaped density is nearly a straight line.
    `cdf_and_pdf(x, which)` evaluates only the problems that are still open. `unit` is the width
    of the body of each distribution, which lets bisection cross heavy tails in a few steps.
    """
    x, (low, high) = start.copy(), (bracket[0].copy(), bracket[1].copy())
    which, target = np.flatnonzero(low < high), special.ndtri(q)
    for attempt in range(200):
        if not len(which):
            break
        at, centre, width = x[which], start[which], unit[which]
        cdf, pdf = cdf_and_pdf(at, which)
        with np.errstate(all="ignore"):
            z = special.ndtri(np.clip(cdf, 0, 1))  # rounding can take a sum outside
            gap = z - target[which]
            newton = at - gap * np.exp(-z * z / 2) / (np.sqrt(2 * np.pi) * pdf)
            a = low[which] = np.where(gap < 0, at, low[which])
            b = high[which] = np.where(gap < 0, high[which], at)
            close, inside = np.abs(gap) < tolerance, (newton >= a) & (newton <= b)
            if close.any():  # the last step is not checked, so refuse the long one from a plateau
                inside &= ~close | (np.abs(newton - at) < tolerance**0.5 * (width + np.abs(at)))
            if close.all():
                x[which] = np.where(inside, newton, at)
                break
            middle = (np.arcsinh((a - centre) / width) + np.arcsinh((b - centre) / width)) / 2
            halfway = centre + width * np.sinh(middle)
        trusted = inside & (close | (attempt < 6) | (attempt % 2 == 0))
        x[which] = np.where(trusted, newton, np.where(close, at, halfway))
        which = which[~close & (halfway > a) & (halfway < b) & (b - a > _COLLAPSED * width)]
    return x


class Blockwise(Distribution):
    """Distributions that are held in blocks, each of which answers for its own columns."""

    @abstractmethod
    def _join(self, method: Callable[[Distribution, Array], Array], x: Array) -> Array:
        """`method` of each block at its columns of x, side by side."""

    def cdf(self, x: Array) -> Array:
        return self._join(lambda part, at: part.cdf(at), x)

    def sf(self, x: Array) -> Array:
        return self._join(lambda part, at: part.sf(at), x)

    def mass(self, x: Array) -> Array:
        return self._join(lambda part, at: part.mass(at), x)

    def logpdf(self, x: Array) -> Array:
        return self._join(lambda part, at: part.logpdf(at), x)

    def ppf(self, q: Array) -> Array:
        return self._join(lambda part, at: part.ppf(at), q)

    def isf(self, q: Array) -> Array:
        return self._join(lambda part, at: part.isf(at), q)


@dataclass(frozen=True)
class Stacked(Blockwise):
    """Distributions of different kinds, side by side in the given columns."""

    parts: Sequence[tuple[Indices, Distribution]]

    def _join(self, method: Callable[[Distribution, Array], Array], x: Array) -> Array:
        m = sum(len(columns) for columns, _ in self.parts)
        x = np.broadcast_to(x, (*x.shape[:-1], m))
        joined = np.empty(x.shape)
        for columns, part in self.parts:
            joined[..., columns] = method(part, x[..., columns])
        return joined

    @property
    def tail_index(self) -> Array:  # type: ignore[override]
        return self._join(lambda part, _: np.asarray(part.tail_index), np.zeros(1))

    @property
    def pieces(self) -> int:
        return max(part.pieces for _, part in self.parts)

    def mean(self) -> Array:
        return self._join(lambda part, _: part.mean(), np.zeros(1))

    def std(self) -> Array:
        return self._join(lambda part, _: part.std(), np.zeros(1))

    def mcse(self) -> Array:
        return self._join(lambda part, _: part.mcse(), np.zeros(1))

    def interval(self, alpha: float) -> tuple[Array, Array]:
        lower, upper = self._join(lambda part, _: np.array(part.interval(alpha)), np.zeros((2, 1)))
        return lower, upper

    def hpd(self, alpha: float) -> tuple[Array, Array]:
        lower, upper = self._join(lambda part, _: np.array(part.hpd(alpha)), np.zeros((2, 1)))
        return lower, upper
