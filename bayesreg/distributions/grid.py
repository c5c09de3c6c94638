"""Integration over the one scalar t that has no closed form, such as log σ² or log g.

For a smooth integrand on the whole line the trapezoid rule converges faster than any power of the
step, and an even grid finds every mode with no optimiser.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from bayesreg._util.arrays import Array, Indices
from bayesreg.distributions.base import invert
from bayesreg.distributions.rules import gauss_legendre
from bayesreg.distributions.student import log_sum_exp

LogDensity: TypeAlias = Callable[[Array], Array]

_DEPTH = 700.0  # nodes further below the peak than this would underflow as weights
_NEGLIGIBLE = 40.0  # e^−40 is under the rounding error
_REMOTE = 1e-8  # only tail areas under this need the many cells far from the peak
_NEAR = 1e-11 * _REMOTE  # lighter cells change no larger area by more than 1e-11 of itself
_DRAWN = 1e-13  # no sample is large enough to reach a lighter cell
_COARSE_STEP = 0.3  # of the first pass, which only locates the modes
_BINS = 64  # to a cell, for drawing
_REACH = 600.0  # beyond this distance exp(t) nears overflow
_CELL_NODES, _CELL_WEIGHTS = gauss_legendre(16)


@dataclass(frozen=True)
class Grid:
    """A density of t, known up to a constant, and the nodes that integrate it."""

    log_f: LogDensity  # of a flat array
    span: tuple[float, float]  # holds every mode
    step: float  # at most about 0.7 of the narrowest mode's sd
    #: The grid also integrates f(t) exp(c t) for each c here, as moments need.
    tilts: tuple[float, ...] = ()

    @cached_property
    def _evaluated(self) -> tuple[Array, Array]:
        halvings = max(0, int(np.ceil(np.log2(_COARSE_STEP / self.step) - 1)))
        spacing = self.step * 2**halvings
        t, values = self._cover(spacing)
        for _ in range(halvings):
            # Between nodes, a mode can rise above them by at most its curvature times spacing².
            t = t[self._relevant(t, values, slack=(spacing / self.step) ** 2)]
            spacing /= 2
            steps = np.rint((t - self.span[0]) / spacing)[:, None] + [-1, 0, 1]
            t = self.span[0] + np.unique(steps) * spacing
            values = self.log_f(t)
        kept = self._relevant(t, values)
        return t[kept], values[kept]

    def _tilted(self, t: Array, values: Array) -> Array:
        return values + np.multiply.outer((0.0, *self.tilts), t)

    def _relevant(self, t: Array, values: Array, slack: float = 0.0) -> Indices:
        tilted = self._tilted(t, values)
        depth = tilted.max(axis=1, keepdims=True) - tilted
        return np.flatnonzero((depth < _DEPTH + slack).any(axis=0))

    def _cover(self, spacing: float) -> tuple[Array, Array]:
        """Coarse nodes over the span, widened on each side until what lies beyond is negligible."""
        inside = int(np.ceil((self.span[1] - self.span[0]) / spacing))
        left, right = int(22 / spacing), int(6 / spacing)  # the usual need, to save passes
        while True:
            t = self.span[0] + spacing * np.arange(-left, inside + right + 1)
            values = self.log_f(t)
            tilted = self._tilted(t, values)
            lower, upper = tilted[:, : left + 1], tilted[:, : -right - 2 : -1]
            # Beside the peak for the integral, and beside the span's end for remote tail areas.
            floor = tilted.max(axis=1) - _NEGLIGIBLE
            open_left, open_right = (
                (side[:, 0] > np.minimum(floor, side.max(axis=1) - _NEGLIGIBLE / 2)).any()
                and side.shape[1] * spacing < _REACH / 2
                for side in (lower, upper)
            )
            if not (open_left or open_right):
                return t, values
            left *= 2 if open_left else 1
            right *= 2 if open_right else 1

    @property
    def nodes(self) -> Array:
        return self._evaluated[0]

    @cached_property
    def log_integral(self) -> float:
        return float(log_sum_exp(self._evaluated[1]) + np.log(self.step))

    @cached_property
    def log_weights(self) -> Array:
        shifted = self._evaluated[1] - self._evaluated[1].max()
        return np.asarray(shifted - log_sum_exp(shifted))

    @cached_property
    def weights(self) -> Array:
        return np.exp(self.log_weights)

    def logpdf(self, t: Array) -> Array:
        inside = np.abs(t - self.span[0]) < self.span[1] - self.span[0] + _REACH
        values = np.where(np.isnan(t), t, -np.inf)
        values[inside] = self.log_f(t[inside]) - self.log_integral
        return values

    # Cumulated node weights are not the cdf, so each cell round a node is integrated in full.

    def _between(self, a: Array, b: Array) -> Array:
        t = a[..., None] + (b - a)[..., None] * _CELL_NODES
        return np.asarray(np.exp(self.logpdf(t)) @ _CELL_WEIGHTS * np.abs(b - a))

    def _cells(self, least_weight: float) -> Array:
        cells, kept = np.zeros(len(self.nodes)), self.weights >= least_weight
        nodes = self.nodes[kept]
        cells[kept] = self._between(nodes - self.step / 2, nodes + self.step / 2)
        return cells

    @cached_property
    def _near_cells(self) -> Array:
        return self._cells(_NEAR)

    @cached_property
    def _all_cells(self) -> Array:
        return self._cells(0.0)

    def _from_end(self, sign: int, remote: bool) -> tuple[Array, Array]:
        """Cell edges in the variable sign·t, ascending, and the probability before each."""
        cells = self._all_cells if remote else self._near_cells
        edges = (sign * self.nodes - self.step / 2)[::sign]
        return edges, np.concatenate([[0], np.cumsum(cells[::sign])])

    def tail(self, t: Array, sign: int, remote: bool = False) -> Array:
        """Pr(T ≤ t) for sign 1, and Pr(T ≥ t) for sign −1."""
        edges, before = self._from_end(sign, remote)
        cell = np.maximum(np.searchsorted(edges, sign * t, side="right") - 1, 0)
        stop = np.clip(sign * t, edges[cell], edges[cell] + self.step)
        area = (before[cell] + self._between(sign * edges[cell], sign * stop)) / before[-1]
        if not remote and ((area < _REMOTE) & (cell > 0)).any():
            return self.tail(t, sign, remote=True)
        return np.asarray(np.minimum(area, 1))

    def quantile(self, q: Array, sign: int) -> Array:
        """The inverse of `tail`."""
        edges, before = self._from_end(sign, bool(((q > 0) & (q < _REMOTE)).any()))
        levels = q.ravel()
        cell = np.clip(np.searchsorted(before, levels * before[-1]) - 1, 0, len(edges) - 1)

        def cdf_and_pdf(x: Array, _: Indices) -> tuple[Array, Array]:
            return self.tail(sign * x, sign), np.exp(self.logpdf(sign * x))

        low, width = edges[cell], np.full(len(levels), self.step)
        x = invert(cdf_and_pdf, levels, (low, low + width * (levels > 0)), low + width / 2, width)
        x = np.select([levels == 0, levels == 1, np.isnan(levels)], [-np.inf, np.inf, np.nan], x)
        return np.asarray(sign * x).reshape(q.shape)

    @cached_property
    def _histogram(self) -> tuple[Array, Array]:
        body = self.nodes[self.weights > _DRAWN]
        t = (body[:, None] + self.step * ((np.arange(_BINS) + 0.5) / _BINS - 0.5)).ravel()
        density = np.exp(self.logpdf(t))
        return t, density / density.sum()

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """Continuous draws of t, from a histogram whose bins are a hundredth of an sd wide."""
        t, probabilities = self._histogram
        within = rng.uniform(-0.5, 0.5, size) * self.step / _BINS
        return np.asarray(rng.choice(t, size, p=probabilities) + within)
