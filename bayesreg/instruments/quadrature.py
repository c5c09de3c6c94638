"""The posterior of one effect, as that of the angle θ = arctan t, by adaptive quadrature.

The angle lies between −π/2 and π/2, where Cauchy tails are smooth and finite.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from bayesreg._util.arrays import Array, Indices
from bayesreg.distributions.base import invert
from bayesreg.distributions.rules import gauss_legendre

_NODES, _WEIGHTS = gauss_legendre(16)
_NODES_AND_END = np.append(_NODES, 1)
_TO_LEGENDRE = np.linalg.inv(legendre.legvander(2 * _NODES - 1, 15)).T
_BINS = 512  # to a panel, in the table that serves draws and mixtures
_BIN_ENDS = np.arange(1, _BINS + 1) / _BINS
_TO_TABLE = _TO_LEGENDRE @ legendre.legvander(2 * _BIN_ENDS - 1, 15).T
_ROUGH = 1e-7  # a panel's last Legendre terms over the whole; the integral's error is far less
_CLOSE = 1e-4  # in a quantile's probit; Newton's last step squares it
_MOST_HALVINGS = 45
_WHOLE = np.array([-np.pi / 2, np.pi / 2])
_NEGLIGIBLE = 1e-18  # a panel's probability


@dataclass(frozen=True, eq=False)
class Angle:
    """A density of θ, with Gauss–Legendre panels that integrate it."""

    log_f: Callable[[Array], Array]  # of a column of values of t, up to a constant
    edges: Array  # (P + 1,) from −π/2 to π/2, unless inequalities narrow that
    heights: Array  # (P, 16) the density at each panel's nodes
    log_integral: float

    @classmethod
    def of(cls, log_f: Callable[[Array], Array], breaks: Array, ends: Array = _WHOLE) -> "Angle":
        """Start from panels between the `breaks`, and halve each until it is smooth."""
        edges = np.array(sorted({*ends, *breaks[(breaks > ends[0]) & (breaks < ends[1])]}))
        left, width = edges[:-1], np.diff(edges)
        logs = _on_panels(log_f, left, width)
        for _ in range(_MOST_HALVINGS):
            heights = np.exp(logs - logs.max())
            errors = np.abs(heights @ _TO_LEGENDRE[:, -2:]).sum(axis=1) * width
            if not (rough := errors > _ROUGH * (heights @ _WEIGHTS @ width)).any():
                break
            halves = np.tile(width[rough] / 2, 2)
            starts = np.append(left[rough], left[rough] + width[rough] / 2)
            logs = np.vstack([logs[~rough], _on_panels(log_f, starts, halves)])
            left, width = np.append(left[~rough], starts), np.append(width[~rough], halves)
        order, top = np.argsort(left), logs.max()
        log_integral = float(top + np.log(np.exp(logs - top) @ _WEIGHTS @ width))
        edges = np.append(left[order], ends[1])
        return cls(log_f, edges, np.exp(logs[order] - log_integral), log_integral)

    def given(self, rows: Array) -> tuple["Angle", float]:
        """The density given rows ω ≥ 0, where ω = (−t, 1), and the log probability of that."""
        points, rising = np.arctan(rows[:, 1] / rows[:, 0]), rows[:, 0] < 0
        low = points[rising].max(initial=self.edges[0])
        high = points[~rising].min(initial=self.edges[-1])
        if low >= high:
            return self, -np.inf
        inside = Angle.of(self.log_f, self.edges, np.array([low, high]))
        return inside, min(inside.log_integral - self.log_integral, 0.0)

    @property
    def support(self) -> Array:
        """The least and greatest t."""
        ends = self.edges[[0, -1]]
        return np.where(ends == _WHOLE, _WHOLE * np.inf, np.tan(ends))

    @cached_property
    def _masses(self) -> Array:
        return np.asarray(self.heights @ _WEIGHTS * np.diff(self.edges))

    @cached_property
    def rule(self) -> tuple[Array, Array]:
        """Values of t, and the weights that give expectations."""
        width = np.diff(self.edges)[:, None]
        t = np.tan(self.edges[:-1, None] + width * _NODES)
        return t.ravel(), (self.heights * _WEIGHTS * width).ravel()

    def logpdf(self, theta: Array) -> Array:
        return self.log_f(np.tan(theta).reshape(-1, 1)).reshape(theta.shape) - self.log_integral

    @cached_property
    def _beyond(self) -> tuple[Array, Array]:
        """The probability below each panel, and that above it."""
        below, above = np.zeros((2, len(self._masses)))
        below[1:], above[:-1] = self._masses[:-1].cumsum(), self._masses[:0:-1].cumsum()[::-1]
        return below, above

    def _tail_and_pdf(self, theta: Array, side: Array) -> tuple[Array, Array]:
        theta = np.minimum(np.maximum(theta, self.edges[0]), self.edges[-1])
        panel, (below, above) = self.edges[1:-1].searchsorted(theta), self._beyond
        start = self.edges[panel + (side < 0)]
        points = start[:, None] + (theta - start)[:, None] * _NODES_AND_END
        pdf = np.exp(self.logpdf(points))
        inside = pdf[:, :-1] @ _WEIGHTS * np.abs(theta - start)
        return np.minimum(np.where(side > 0, below[panel], above[panel]) + inside, 1), pdf[:, -1]

    def tail(self, theta: Array, side: Array) -> Array:
        """The probability below each θ where `side` is 1, and above it where `side` is −1."""
        return self._tail_and_pdf(theta, side)[0]

    def quantile(self, q: Array, side: Array) -> Array:
        """The inverse of `tail`."""

        def cdf_and_pdf(x: Array, which: Indices) -> tuple[Array, Array]:
            return self._tail_and_pdf(side[which] * x, side[which])

        start = side * self.rough_quantile(np.where(side > 0, q, 1 - q))
        low, high = np.sort(side * self.edges[[0, -1], None], axis=0)
        return side * invert(cdf_and_pdf, q, (low, high), start, self.width + 0 * q, _CLOSE)

    @cached_property
    def _table(self) -> tuple[Array, Array, Array]:
        """θ, its density and its cdf, at points so close that straight lines join them."""
        width = (self.edges[1:] - self.edges[:-1])[:, None]
        theta, pdf, cdf = np.zeros((3, len(width) * _BINS + 1))
        theta[0], theta[1:] = self.edges[0], (self.edges[:-1, None] + width * _BIN_ENDS).ravel()
        pdf[1:] = np.maximum(self.heights @ _TO_TABLE, 0).ravel()
        pdf[0] = pdf[1]
        cdf[1:] = ((pdf[1:] + pdf[:-1]).reshape(-1, _BINS) * width).cumsum()
        return theta, pdf, cdf / cdf[-1]

    def rough_pdf(self, theta: Array) -> Array:
        """The density, to about six digits."""
        # Bins are even within a panel, which spares a search of the whole table.
        position = np.interp(theta, self.edges, _BINS * np.arange(len(self.edges)))
        pdf = self._table[1]
        bins = np.minimum(position.astype(np.intp), len(pdf) - 2)
        return np.asarray(pdf[bins] + (position - bins) * (pdf[1:] - pdf[:-1])[bins])

    def rough_quantile(self, q: Array) -> Array:
        """Quantiles, to about five digits."""
        return np.interp(q, self._table[2], self._table[0])

    @cached_property
    def width(self) -> float:
        """The interquartile range."""
        lower, upper = self.rough_quantile(np.array([0.25, 0.75]))
        return float(upper - lower)

    @cached_property
    def body(self) -> Array:
        """The edges of the panels that hold any probability to speak of."""
        used = np.flatnonzero(self._masses > _NEGLIGIBLE)
        return self.edges[used[0] : used[-1] + 2]


def _on_panels(log_f: Callable[[Array], Array], left: Array, width: Array) -> Array:
    theta = left[:, None] + width[:, None] * _NODES
    return log_f(np.tan(theta).reshape(-1, 1)).reshape(theta.shape)


def wrapped(theta: Array) -> Array:
    """The same directions, as angles between −π/2 and π/2."""
    return np.asarray((theta + np.pi / 2) % np.pi - np.pi / 2)


def doubling(centre: float, width: float) -> Array:
    """Breaks between panels that double in width, from a peak to the opposite direction."""
    distances = 2 * width * 2.0 ** np.arange(max(np.log2(np.pi / 4 / width), 0))
    return wrapped(centre + np.concatenate([[0], distances, -distances]))
