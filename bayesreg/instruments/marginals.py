"""The marginals of linear combinations of the coefficients, for one endogenous regressor.

Given the effect, as t = tan θ, any of them is

    origin + slope t + √(floor + growth (t − centre)²) T,        T ~ Student t(df).

For the effect itself the last term is absent.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Indices
from bayesreg._util.tolerances import BLOCK
from bayesreg.distributions.base import (
    TwoSided,
    existing_mean,
    existing_spread,
    invert,
)
from bayesreg.distributions.rules import gauss_legendre
from bayesreg.distributions.student import t_cdf, t_ppf, t_variance
from bayesreg.distributions.tabulated import LEAST_TABULATED, tabulated_t
from bayesreg.distributions.tails import log_t_pdf
from bayesreg.instruments.quadrature import Angle, wrapped

_NODES, _WEIGHTS = gauss_legendre(7)
_CLOSE = 3e-3  # in a quantile's probit; Newton's last step squares it
_REACH = 0.25  # in units of T: how far a point may move from the one that its nodes were cut for
_SPACED = (np.arange(15) + 0.5) / 15  # levels of the effect that stand in for its distribution
_MANY = 50  # quantiles, which repay a table of the t
_NEARLY_NORMAL = 100  # degrees of freedom
_STEPS = np.array([-1.5, 1.5, -5.5, 5.5])  # values of T at which panels break
_FAR_STEPS = np.array([0, -3, 3, -15, 15, -50, 50])  # and more, for heavy tails


@dataclass(frozen=True, eq=False)
class _OverAngle(TwoSided):
    """What the two kinds share. Their own methods take flat arrays, and the column of each."""

    angle: Angle
    tail_index: float | Array = field()  # with no default, unlike the base's
    origin: Array
    slope: Array

    @abstractmethod
    def _tail(self, x: Array, side: Array, columns: Indices) -> Array: ...

    @abstractmethod
    def _quantile(self, q: Array, side: Array, columns: Indices) -> Array: ...

    @abstractmethod
    def _logpdf(self, x: Array, side: Array, columns: Indices) -> Array: ...

    def _noise_variance(self) -> Array:
        return np.zeros(1)

    def _each(self, method: str, x: Array, side: Array | float, ends: tuple[float, float]) -> Array:
        """A method at finite x, in blocks, and the `ends` where side · x is −∞ and ∞."""
        zeros = np.zeros(np.broadcast(x, side, self.origin).shape, dtype=np.intp)
        x, sides, columns = x + zeros, np.add(side, zeros), np.arange(len(self.origin)) + zeros
        if 0 < x.size * self.pieces <= BLOCK and np.isfinite(x).all():
            found = getattr(self, method)(x.ravel(), sides.ravel(), columns.ravel())
            return np.asarray(found.reshape(x.shape))
        values = np.where(np.isnan(x), np.nan, np.where(sides * x < 0, *ends))
        finite, step = np.flatnonzero(np.isfinite(x)), max(BLOCK // self.pieces, 1)
        for start in range(0, len(finite), step):
            at = finite[start : start + step]
            values.flat[at] = getattr(self, method)(x.flat[at], sides.flat[at], columns.flat[at])
        return values

    @property
    def pieces(self) -> int:
        return 300

    def cdf(self, x: Array) -> Array:
        return self._each("_tail", x, 1.0, (0.0, 1.0))

    def sf(self, x: Array) -> Array:
        return self._each("_tail", x, -1.0, (0.0, 1.0))

    def logpdf(self, x: Array) -> Array:
        return self._each("_logpdf", x, 1.0, (-np.inf, -np.inf))

    def _quantiles(self, q: Array, side: Array | float) -> Array:
        """Solve in the nearer tail, where probabilities keep their digits."""
        q, side = np.minimum(q, 1 - q), np.where(q > 0.5, -side, side)
        found = self._each("_quantile", np.where(q == 0, np.nan, q), side, (0.0, 0.0))
        return (
            np.where(q == 0, np.where(side > 0, *self._support()), found) if not q.all() else found
        )

    def _support(self) -> Array:
        return np.array([-np.inf, np.inf])

    def mean(self) -> Array:
        t, weights = self.angle.rule
        return existing_mean(self.origin + self.slope * (weights @ t), self.tail_index)

    def std(self) -> Array:
        t, weights = self.angle.rule
        variance = self.slope**2 * (weights @ (t - weights @ t) ** 2) + self._noise_variance()
        return existing_spread(np.sqrt(variance), self.tail_index)


@dataclass(frozen=True, eq=False)
class Effect(_OverAngle):
    """origin + slope t."""

    def _support(self) -> Array:
        return np.sort(self.origin + self.slope * self.angle.support[:, None], axis=0)

    def _t(self, x: Array, columns: Indices) -> Array:
        return np.asarray((x - self.origin[columns]) / self.slope[columns])

    def _tail(self, x: Array, side: Array, columns: Indices) -> Array:
        return self.angle.tail(np.arctan(self._t(x, columns)), side * np.sign(self.slope[columns]))

    def _quantile(self, q: Array, side: Array, columns: Indices) -> Array:
        theta = self.angle.quantile(q, side * np.sign(self.slope[columns]))
        return np.asarray(self.origin[columns] + self.slope[columns] * np.tan(theta))

    def _logpdf(self, x: Array, side: Array, columns: Indices) -> Array:
        t = self._t(x, columns)
        jacobian = 2 * np.log(np.hypot(1, t)) + np.log(np.abs(self.slope[columns]))
        low, high = self._support()[:, columns]
        return np.where((x < low) | (x > high), -np.inf, self.angle.logpdf(np.arctan(t)) - jacobian)

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        return self.origin + self.slope * np.tan(self.angle.rough_quantile(rng.random((size, 1))))


@dataclass(frozen=True, eq=False)
class GivenEffect(_OverAngle):
    """The whole expression, whose cdf is that of T averaged over θ.

    In a large sample T's cdf is nearly a step in θ, which no fixed nodes would resolve. So each
    point gets the panels of θ's own density, cut again where its step is.
    """

    floor: Array
    growth: Array
    centre: Array
    df: float

    def _scale(self, t: Array, columns: Indices) -> Array:
        return np.sqrt(self.floor[columns] + self.growth[columns] * (t - self.centre[columns]) ** 2)

    def _noise_variance(self) -> Array:
        t, weights = self.angle.rule
        scales = self._scale(t[:, None], np.arange(len(self.origin)))
        return np.asarray(weights @ scales**2 * t_variance(self.df))

    @property
    def _steps(self) -> Array:
        return _STEPS if self.df >= _NEARLY_NORMAL else np.append(_STEPS, _FAR_STEPS)

    def _breaks(self, x: Array, columns: Indices) -> Array:
        """The angles at which T must take each of some round values, for the quantity to be x."""
        at, steps = columns[:, None], self._steps
        unit = np.sqrt(self.floor[at] / self.growth[at])
        # With t = centre + unit tan φ, solve gap cos φ − rise sin φ = √floor T.
        gap = x[:, None] - self.origin[at] - self.slope[at] * self.centre[at]
        rise = self.slope[at] * unit
        sines = np.sqrt(self.floor[at]) * steps / np.maximum(np.hypot(gap, rise), 1e-150)
        phi = wrapped(np.arctan2(gap, rise) - np.arcsin(sines.clip(-1, 1)))
        return np.asarray(np.arctan(self.centre[at] + unit * np.tan(phi)))

    def _mixture(self, x: Array, columns: Indices) -> Array:
        """Weights, means less the origin, and inverse scales, at nodes of θ that suit each x."""
        body, at = self.angle.body, columns[:, None]
        edges = np.empty((len(x), len(body) + len(self._steps)))
        edges[:, : len(body)], edges[:, len(body) :] = body, self._breaks(x, columns)
        edges = np.sort(np.minimum(np.maximum(edges, body[0]), body[-1]))[:, :, None]
        width = edges[:, 1:] - edges[:, :-1]
        theta = (edges[:, :-1] + width * _NODES).reshape(len(x), -1)
        weights = self.angle.rough_pdf(theta) * (width * _WEIGHTS).reshape(len(x), -1)
        t = np.tan(theta)
        weights /= weights.sum(axis=1, keepdims=True)
        return np.array([weights, self.slope[at] * t, 1 / self._scale(t, at)])

    def _tail_and_pdf(
        self,
        x: Array,
        side: Array,
        columns: Indices,
        mixture: Array | None = None,
        t: Callable[[Array, float], tuple[Array, Array]] | None = None,
    ) -> tuple[Array, Array]:
        weights, means, inverse = self._mixture(x, columns) if mixture is None else mixture
        z = ((x - self.origin[columns])[:, None] - means) * inverse * side[:, None]
        cdf, pdf = (t or _t_cdf_and_pdf)(z, self.df)
        return np.vecdot(weights, cdf), np.vecdot(weights, pdf * inverse)

    def _tail(self, x: Array, side: Array, columns: Indices) -> Array:
        return np.minimum(self._tail_and_pdf(x, side, columns)[0], 1)

    def _logpdf(self, x: Array, side: Array, columns: Indices) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self._tail_and_pdf(x, side, columns)[1])

    def _quantile(self, q: Array, side: Array, columns: Indices) -> Array:
        start, unit = self._guess(q, side, columns)
        suited = side * start
        mixture, reach = self._mixture(suited, columns), _REACH * np.sqrt(self.floor[columns])
        table = len(q) > _MANY and 1 <= self.df < _NEARLY_NORMAL and q.min() > LEAST_TABULATED
        t = tabulated_t if table else None

        def cdf_and_pdf(x: Array, which: Indices) -> tuple[Array, Array]:
            x = side[which] * x
            if (far := np.abs(x - suited[which]) > reach[which]).any():
                at = which[far]
                suited[at], mixture[:, at] = x[far], self._mixture(x[far], columns[at])
            return self._tail_and_pdf(x, side[which], columns[which], mixture[:, which], t)

        bracket = start - 1e18 * unit, start + 1e18 * unit
        return side * invert(cdf_and_pdf, q, bracket, start, unit, _CLOSE)

    def _guess(self, q: Array, side: Array, columns: Indices) -> tuple[Array, Array]:
        """Roughly each quantile of side times the quantity, and the quantity's width."""
        slope = self.slope[columns]
        levels = np.where(side * slope > 0, q, 1 - q).clip(1e-9, 1 - 1e-9)
        t = np.tan(self.angle.rough_quantile(np.concatenate([levels, _SPACED])))
        own, spaced = t[: len(q)], t[len(q) :]
        middle = spaced[len(spaced) // 2]
        scale = self._scale(spaced[:, None], columns).mean(axis=0)
        median = side * (self.origin[columns] + slope * middle)
        noise = t_ppf(q, self.df) if self.df < _NEARLY_NORMAL else special.ndtri(q)
        start = median - np.hypot(slope * (own - middle), scale * noise)
        return start, np.hypot(slope * (spaced[-4] - spaced[3]), scale)

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        t = np.tan(self.angle.rough_quantile(rng.random((size, 1))))
        noise = self._scale(t, np.arange(len(self.origin))) * rng.standard_t(self.df, (size, 1))
        return np.asarray(self.origin + self.slope * t + noise)


def _t_cdf_and_pdf(z: Array, df: float) -> tuple[Array, Array]:
    """For large df the cdf is by Hill's (1970) normalising series, which is ten times quicker."""
    if df < _NEARLY_NORMAL:
        return t_cdf(z, df), np.exp(log_t_pdf(z, df))
    y, b = (df - 0.5) * np.log1p(z * z / df), 48 * (df - 0.5) ** 2
    top = special.poch(df / 2, 0.5) / np.sqrt(df * np.pi)
    pdf = top * np.exp(-(df + 1) / (2 * df - 1) * y)
    return special.ndtr(np.copysign(np.sqrt(y), z) * (y / b + (1 + 3 / b))), pdf
