"""The two distributions F of a latent error: normal for the probit, and logistic for the logit."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array
from bayesreg._util.tolerances import TINY_BLOCK
from bayesreg.inference.contributions import Contributions

_LOG_ROOT_2PI = float(np.log(2 * np.pi) / 2)
_LARGEST_EXPONENT = 709.0
_LOWEST, _HIGHEST, _PER_UNIT = -40, 8, 256  # the table of log Φ, whose error is about 1e-6
_KNOTS = 2048  # in each unit of the table of Φ, whose error is under 1e-12
_MANY = 4096  # values, from which that table is quicker than SciPy
_UNDERFLOW = -37.0  # below this Φ loses digits


class Link(ABC):
    """A symmetric distribution F with density f. Its logs keep the precision of their argument."""

    name: str
    #: √(F(1 − F))/f at the median: the sd of an index that one row's information gives.
    unit: float

    @abstractmethod
    def cdf(self, u: Array) -> Array: ...

    @abstractmethod
    def quantile(self, p: Array) -> Array: ...

    @abstractmethod
    def log_cdf(self, u: Array) -> Array: ...

    @abstractmethod
    def log_pdf(self, u: Array) -> Array: ...

    @abstractmethod
    def log_pdf_slope(self, u: Array) -> Array:
        """f′/f."""

    def pdf(self, u: Array) -> Array:
        logs = self.log_pdf(u)
        return np.asarray(np.exp(logs, out=logs))

    def log_cdf_slope(self, u: Array) -> Array:
        """f/F."""
        return np.asarray(np.exp(self.log_pdf(u) - self.log_cdf(u)))

    def between(self, u: Array, v: Array) -> Array:
        """F(u) − F(−v), from the tail in which the difference keeps its digits."""
        return self.cdf(np.minimum(u, v)) - self.cdf(-np.maximum(u, v))

    def log_between(self, u: Array, v: Array) -> Array:
        """The log of that, even where it would underflow."""
        upper, lower = self.log_cdf(np.minimum(u, v)), self.log_cdf(-np.maximum(u, v))
        return np.asarray(upper + np.log(-np.expm1(lower - upper)))


@cache
def _chords() -> tuple[Array, Array]:
    """The intercept and slope of log Φ in each short interval. Looking up is ten times quicker."""
    knots = np.arange(_LOWEST * _PER_UNIT, _HIGHEST * _PER_UNIT + 1) / _PER_UNIT
    slopes = np.diff(special.log_ndtr(knots)) * _PER_UNIT
    middles = knots[1:] - 0.5 / _PER_UNIT
    intercepts = special.log_ndtr(middles) - slopes * middles
    return np.append(intercepts, 0).astype(np.float32), np.append(slopes, 0).astype(np.float32)


@cache
def _normal_table() -> tuple[Array, Array]:
    """Φ at each knot, and φ times the distance between knots."""
    knots = np.arange(_LOWEST * _KNOTS, (_HIGHEST + 1) * _KNOTS + 1) / _KNOTS
    cdf = special.ndtr(knots)
    return cdf, np.where(knots > _UNDERFLOW, PROBIT.pdf(knots) / _KNOTS, 0)


@np.errstate(invalid="ignore")
def _tabulated_normal(u: Array) -> Array:
    """Φ(k + h) = Φ(k) + φ(k) h (1 − kh/2), from the nearest knot k. Tails keep seven digits."""
    (cdf, rises), values = _normal_table(), u.clip(_LOWEST, _HIGHEST + 1)
    flat = values.ravel("K")
    for start in range(0, len(flat), TINY_BLOCK):
        h = flat[start : start + TINY_BLOCK]
        h *= _KNOTS
        k = np.rint(h)
        h -= k
        at = k.astype(np.intp)
        at -= _LOWEST * _KNOTS
        k *= h
        k *= -0.5 / _KNOTS**2
        k += 1
        h *= k
        h *= rises.take(at, mode="clip", out=k)
        h += cdf.take(at, mode="clip", out=k)
    return values


class Probit(Link):
    """The standard normal, Φ."""

    name, unit = "probit", float(np.sqrt(np.pi / 2))

    def cdf(self, u: Array) -> Array:
        return _tabulated_normal(u) if u.size >= _MANY else np.asarray(special.ndtr(u))

    def quantile(self, p: Array) -> Array:
        return np.asarray(special.ndtri(p))

    def log_cdf(self, u: Array) -> Array:
        if u.itemsize == 8:
            if u.size >= _MANY and u.min() > _UNDERFLOW:
                return np.asarray(np.log(self.cdf(u)))
            return np.asarray(special.log_ndtr(u))
        (intercepts, slopes), place = _chords(), u - _LOWEST
        place *= _PER_UNIT
        at = place.astype(np.intp)
        values = slopes.take(at, mode="clip", out=place)
        values *= u
        values += intercepts.take(at, mode="clip")
        return values

    def log_pdf(self, u: Array) -> Array:
        logs = -0.5 * u
        logs *= u
        logs -= _LOG_ROOT_2PI
        return logs

    def log_pdf_slope(self, u: Array) -> Array:
        return -u


def _odds_against(u: Array) -> Array:
    """e⁻ᵘ, kept finite. NumPy's exp is several times quicker than SciPy's expit."""
    odds = np.asarray(np.negative(u, dtype=float))
    return np.asarray(np.exp(odds.clip(None, _LARGEST_EXPONENT, out=odds), out=odds))


class Logit(Link):
    """The logistic, 1/(1 + e⁻ᵘ)."""

    name, unit = "logit", 2.0

    def cdf(self, u: Array) -> Array:
        odds = _odds_against(u)
        odds += 1
        return np.reciprocal(odds, out=odds)

    def pdf(self, u: Array) -> Array:
        odds = _odds_against(u)
        total = 1 + odds
        odds /= total
        odds /= total
        return odds

    def quantile(self, p: Array) -> Array:
        return np.asarray(special.logit(p))

    def log_cdf(self, u: Array) -> Array:
        if u.itemsize == 8:
            return np.asarray(np.minimum(u, 0) - np.log1p(np.exp(-np.abs(u))))
        values: Array = np.negative(u)
        np.exp(values, out=values)
        values += 1
        return np.negative(np.log(values, out=values), out=values)

    def log_pdf(self, u: Array) -> Array:
        return 2 * self.log_cdf(np.abs(u)) - np.abs(u)

    def log_pdf_slope(self, u: Array) -> Array:
        return -np.tanh(u / 2)

    def log_cdf_slope(self, u: Array) -> Array:
        values: Array = np.exp(u)
        values += 1
        return np.divide(1, values, out=values)


PROBIT, LOGIT = Probit(), Logit()


@dataclass(frozen=True)
class Tail(Contributions):
    """Rows whose latent error is known only to lie below u: log F(u)."""

    link: Link = PROBIT

    def values(self, u: Array) -> Array:
        return self.link.log_cdf(u[0])

    def slopes(self, u: Array) -> Sequence[Array]:
        return [self.link.log_cdf_slope(u[0])]

    def curvatures(self, u: Array, slopes: Sequence[Array]) -> Sequence[Sequence[Array]]:
        return [[slopes[0] * (self.link.log_pdf_slope(u[0]) - slopes[0])]]

    def signs(self) -> float:
        return 1.0
