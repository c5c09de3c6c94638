"""A model's Bayes factor under a g-prior, from its q columns and u = 1 − R² (Liang et al. 2008).

With m degrees of freedom, s = g/(1+g) and the response scaled to unit length,

    Bayes factor over the empty model = (1+g)^((m−q)/2) (1+gu)^(−m/2)
    σ² | g ~ inverse gamma(m/2, S/2),  S = (1+gu)/(1+g)
    β | σ², g ~ N(s b, s σ² (X'X)⁻¹)

A mixture of g integrates these over log g. Millions of models would repeat nearly the same
integral, so it is tabulated in u for each q, as the models come to need it.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Indices
from bayesreg._util.tolerances import SMALL_BLOCK
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.grid import Grid
from bayesreg.distributions.positive import LogGrid
from bayesreg.distributions.student import log_sum_exp
from bayesreg.exceptions import IdentificationError
from bayesreg.priors.hyper import Hyperprior


class ModelMoments(NamedTuple):
    """Each model's log Bayes factor, and its posterior moments over g."""

    log_bf: Array
    mean: Array | float  # E s
    sd: Array | None  # of s; None when g is fixed
    squares: Array  # E S
    noise: Array  # E sS


@dataclass(frozen=True)
class FixedG:
    """Zellner's prior with a known g."""

    g: float
    df: int

    def log_bf(self, q: Indices, u: Array) -> Array:
        return (self.df - q) * (math.log1p(self.g) / 2) - self.df / 2 * np.log1p(self.g * u)

    def moments(self, q: Indices, u: Array) -> ModelMoments:
        s = self.g / (1 + self.g)
        squares = s * u + 1 / (1 + self.g)
        return ModelMoments(self.log_bf(q, u), s, None, squares, s * squares)

    def nodes(self, q: Indices, u: Array) -> tuple[Array, Array]:
        """Values of g, and their posterior probabilities, one row a model."""
        return np.array([self.g]), np.ones((len(q), 1))

    def draw(self, q: Indices, u: Array, models: Indices, rng: np.random.Generator) -> Array:
        """A posterior draw of g for each entry of `models`, which index `q` and `u`."""
        return np.full(len(models), self.g)


_POINTS = 9  # Chebyshev points in each panel of the table
_PANEL = (1 + np.cos(np.pi * (np.arange(_POINTS) + 0.5) / _POINTS)) / 2
_TO_POWERS = np.linalg.inv(np.vander(_PANEL - 0.5))
_NEGLIGIBLE = 25.0  # nats below the peak at which the integrand over log g is cut
_UNDERFLOW = -300.0  # log weights stop here, since exp is slow where it underflows
_LOG_G = np.arange(-150.0, 200.0)  # scanned for where that integrand lives


class MixedG:
    """A mixture of g-priors, with the methods of `FixedG`.

    The table runs over z = log(1 + mF), F = (1−u)/u. Without its factor u^(−m/2), the Bayes
    factor is smooth in z for any number of rows and any R².
    """

    def __init__(self, prior: Hyperprior, df: int, columns: int, perfect: float) -> None:
        self.prior = prior
        self.df = df
        self.perfect = perfect  # the u under which a fit is exact
        # The integral bends over a range of z that narrows as 1/√q.
        self._panels_per_unit = np.maximum(2.0, np.sqrt(np.arange(min(columns, df) + 1)) / 2)
        self._panels = int(np.log1p(df / perfect) * self._panels_per_unit[-1]) + 2
        self._slots = np.zeros(len(self._panels_per_unit) * self._panels, dtype=np.int32)
        self._table = np.zeros((_POINTS, 4, 1))  # power, function, slot; slot 0 means "not yet"

    def log_bf(self, q: Indices, u: Array) -> Array:
        u = self._checked(q, u)
        return np.asarray(self._interpolate(q, u, 1)[0] - self.df / 2 * np.log(u))

    def moments(self, q: Indices, u: Array) -> ModelMoments:
        u = self._checked(q, u)
        values = self._interpolate(q, u, 4)
        odds, sd, product = np.exp(values[1:])
        rest = 1 / (1 + odds)
        mean = odds * rest
        noise = product + (mean**2 + sd**2) * u
        return ModelMoments(values[0] - self.df / 2 * np.log(u), mean, sd, rest + mean * u, noise)

    def nodes(self, q: Indices, u: Array) -> tuple[Array, Array]:
        log_g, weights, _ = self._integrate(q, 1 / self._checked(q, u) - 1)
        return np.exp(log_g), weights

    def draw(self, q: Indices, u: Array, models: Indices, rng: np.random.Generator) -> Array:
        log_g, weights, _ = self._integrate(q, 1 / self._checked(q, u) - 1, finely=True)
        # Each model's cumulated weights fill one unit of a single ascending sequence.
        cells = np.searchsorted(weights.cumsum(), models + rng.random(len(models)))
        cells = np.clip(cells - models * len(log_g), 0, len(log_g) - 1)
        step = float(log_g[1] - log_g[0])
        return np.asarray(np.exp(log_g[cells] + step * rng.uniform(-0.5, 0.5, len(models))))

    def marginal(
        self, q: Indices, u: Array, weights: Array, forced: int, power: float
    ) -> Distribution:
        """A power of g, averaged over models. The one with only `forced` columns sets the tail."""
        F = 1 / self._checked(q, u) - 1
        log_g, _, log_totals = self._integrate(q, F)
        density = partial(self._log_density, q, F, np.log(weights) - log_totals)
        grid = Grid(density, (log_g[0], log_g[-1]), min(0.3, log_g[1] - log_g[0]))
        left, right = self.prior.tail_indices
        saturates = len(self._panels_per_unit) > self.df
        return LogGrid(grid, (left, right + (0 if saturates else forced / 2)), power)

    def _log_density(self, q: Indices, F: Array, log_weights: Array, log_g: Array) -> Array:
        """The log density of log g, where each model's weight is divided by its integral."""
        parts = np.array_split(log_g, 1 + len(log_g) * len(q) // SMALL_BLOCK)
        each = (self._log_integrand(q, F, part) for part in parts)
        return np.concatenate([log_sum_exp(part + log_weights[:, None]) for part in each])

    def _checked(self, q: Indices, u: Array) -> Array:
        # As many columns as degrees of freedom fit any response, so the data say nothing of g,
        # just as they say nothing with u = 1 and no columns. u then only needs to be positive.
        if np.any((u <= self.perfect) & (q < self.df)):
            raise IdentificationError(
                "Some of the candidate terms fit the response perfectly, so under a mixture of g "
                "the posterior is improper. Drop the terms that the response is computed from, "
                'or fix g with prior="benchmark".'
            )
        return np.clip(u, self.perfect, 1.0)

    def _interpolate(self, q: Indices, u: Array, functions: int) -> Array:
        position = np.log1p(self.df / u - self.df) * self._panels_per_unit[q]
        panel = position.astype(np.intp)
        cells = q * self._panels + panel
        slots = self._slots[cells]
        if not slots.all():
            self._tabulate(np.flatnonzero(np.bincount(cells[slots == 0])))
            slots = self._slots[cells]
        offset, slots = position - panel - 0.5, slots.astype(np.intp)
        values: Array = self._table[0, :functions].take(slots, axis=1)
        for coefficients in self._table[1:, :functions]:
            values *= offset
            values += coefficients.take(slots, axis=1)
        return values

    def _tabulate(self, cells: Indices) -> None:
        """Add panels of log(Bayes factor · u^(m/2)), logit E s, log sd(s) and log E s(1−s)."""
        q, panel = np.divmod(cells, self._panels)
        z = (panel[:, None] + _PANEL) / self._panels_per_unit[q, None]
        F = np.expm1(z.ravel()) / self.df
        log_g, weights, log_total = self._integrate(q.repeat(_POINTS), F)
        s, rest = special.expit(log_g), special.expit(-log_g)
        mean, mean_rest, product = (weights @ np.column_stack([s, rest, s * rest])).T
        variance = np.einsum("ij,ij->i", weights, (rest - mean_rest[:, None]) ** 2)
        values = np.stack([log_total, *np.log([mean / mean_rest, variance**0.5, product])])
        powers = values.reshape(4, len(cells), _POINTS) @ _TO_POWERS.T
        self._slots[cells] = self._table.shape[2] + np.arange(len(cells))
        self._table = np.concatenate([self._table, powers.transpose(2, 0, 1)], axis=2)

    def _log_integrand(self, q: Indices, F: Array, log_g: Array) -> Array:
        log_1g = np.logaddexp(0.0, log_g)
        values: Array = np.log1p(np.multiply.outer(F, np.exp(-log_1g)))
        values *= -self.df / 2
        values -= np.multiply.outer(q / 2, log_1g)
        values += self.prior.log_density(log_g)
        return values

    def _integrate(self, q: Indices, F: Array, finely: bool = False) -> tuple[Array, Array, Array]:
        """The trapezoid rule in log g: nodes, normalised weights, and log(BF · u^(m/2))."""
        # The integrand moves right with F and left with q, so the extremes bound them all.
        # The empty model's long tail matters only to g itself.
        fewest = q.min() if finely else max(q.min(), 1)
        scan = self._log_integrand(np.r_[q.max(), fewest], np.r_[F.min(), F.max()], _LOG_G)
        alive = _LOG_G[np.any(scan > scan.max(axis=1, keepdims=True) - _NEGLIGIBLE, axis=0)]
        curvature = q.max() + 2 * self.prior.tail_indices[1] + 2
        step = min(0.4, 1.1 / np.sqrt(curvature)) / (6 if finely else 1)
        log_g = np.arange(alive[0] - 1, alive[-1] + 1, step)
        weights = self._log_integrand(q, F, log_g)
        peak = weights.max(axis=1)
        weights -= peak[:, None]
        np.exp(np.maximum(weights, _UNDERFLOW, out=weights), out=weights)
        total = weights.sum(axis=1)
        weights /= total[:, None]
        # With no columns, or none to spare, the integral is the prior's own, whose tail is long.
        known = (q == 0) | (q == self.df)
        return log_g, weights, np.where(known, -q / 2 * np.log1p(F), peak + np.log(total * step))


PriorOnG: TypeAlias = FixedG | MixedG
