"""The exact posterior under one inequality, lower < a'β < upper.

Write T for a'β standardised. Given T the rest of β is Student t again, on one more degree of
freedom, so the restricted posterior is one integral over T of closed forms.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg.arrays import Array, Indices
from bayesreg.posterior.distribution import Distribution, invert
from bayesreg.posterior.mixture import Components, mask_covariance
from bayesreg.posterior.positive import InverseGammaMixture
from bayesreg.posterior.protocol import Estimate, Forecast, Outlook, Posterior, Region, Sample
from bayesreg.posterior.quadrature import gauss_legendre
from bayesreg.posterior.student import StudentMixture, log_sum_exp, t_variance
from bayesreg.posterior.tails import log_t_interval, log_t_pdf
from bayesreg.posterior.truncation import Truncation, log_conditional

_NODES, _WEIGHTS = gauss_legendre(16)
_PARALLEL = 1e-7  # a quantity whose own spread is this small beside T's effect is a function of T
_MOST_NUMBERS = 2**21


class Slab(Posterior):
    """A mixture of t distributions, truncated in one direction."""

    def __init__(self, truncation: Truncation) -> None:
        self._truncation, mixture, region = truncation, truncation.tilted, truncation.region
        self._kept = np.flatnonzero(mixture.weights > 1e-15)
        self._weights = mixture.weights[self._kept]
        self._parts: Components = mixture.components.take(self._kept)
        loadings = self._parts.loadings(region.A)[:, 0]
        scale = np.linalg.norm(loadings, axis=1)
        self._direction = loadings / scale[:, None]  # T = direction · z
        loc = self._parts.mean @ region.A[0]
        self._lower, self._upper = (region.lower - loc) / scale, (region.upper - loc) / scale
        self._bounded = bool(np.isfinite([region.lower, region.upper]).all())

    @property
    def parameters(self) -> tuple[str, ...]:
        return self._truncation.mixture.parameters

    def _rule(self, sharpness: float = 0.0, budget: int = 0) -> tuple[Array, Array]:
        """(J, N) nodes T and their weights: Gauss panels in asinh T, which tames heavy tails."""
        df, peak = self._parts.df, np.clip(0, self._lower, self._upper)
        if df == np.inf:
            reach = np.sqrt(peak**2 + 80)
        else:  # far enough for the highest moment in use, the fourth, or the last that exists
            decay = df - min(4, np.ceil(df) - 1)
            reach = np.sqrt(peak**2 + (df + peak**2) * np.expm1(min(80 / decay, 300)))
        start = np.arcsinh(np.maximum(self._lower, -reach))[:, None]
        length = np.arcsinh(np.minimum(self._upper, reach))[:, None] - start
        fine = min(length.max() * sharpness / 3, budget / len(_NODES) / len(start))
        panels = int(max(4, 1.5 * length.max(), fine)) + 1
        x = start + length * ((np.arange(panels)[:, None] + _NODES) / panels).ravel()
        logs = log_t_pdf(np.sinh(x), df) + np.log(np.cosh(x) * np.tile(_WEIGHTS, panels))
        within = np.exp(logs - log_sum_exp(logs, axis=1)[:, None])
        return np.sinh(x), within * self._weights[:, None] / self._weights.sum()

    def _inflation(self, T: Array) -> Array:
        """How seeing T scales the variance of everything else."""
        return np.asarray(1 + (T**2 - 1) / (self._parts.df + 1))

    def _split(self, A: Array) -> tuple[Array, Array]:
        """How Aβ moves with T, (J, m), and its loadings on what T leaves free, (J, m, r)."""
        loadings = self._parts.loadings(A)
        slope = np.einsum("jmr,jr->jm", loadings, self._direction)
        return slope, loadings - slope[:, :, None] * self._direction[:, None, :]

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        (T, weights), parts = self._rule(), self._parts
        mean_T = (weights * T).sum(axis=1) / weights.sum(axis=1)
        squares = (weights * (T - mean_T[:, None]) ** 2).sum(axis=1)
        inflation = (weights * self._inflation(T)).sum(axis=1) * t_variance(parts.df + 1)
        means, cov = parts.mean.copy(), np.zeros((parts.mean.shape[1],) * 2)
        for j, direction in enumerate(self._direction):
            factor = (parts.basis if parts.basis.ndim == 2 else parts.basis[j]) * parts.scales[j]
            slope = factor @ direction
            free = factor - np.outer(slope, direction)
            means[j] += mean_T[j] * slope
            cov += squares[j] * np.outer(slope, slope) + inflation[j] * free @ free.T
        mean = weights.sum(axis=1) @ means
        return mean, cov + (means - mean).T * weights.sum(axis=1) @ (means - mean)

    def centre(self) -> Array:
        return self._moments[0]

    def cov(self) -> Array:
        k = len(self.centre())
        return mask_covariance(self._moments[1], np.broadcast_to(self.linear(np.eye(k)).order, k))

    def predictive(self, forecast: Forecast) -> Distribution:
        mixture, parts = self._truncation.tilted, self._parts
        outlook = forecast(mixture.mixed(mixture.nodes[self._kept]))
        loc = parts.project(outlook)[0]
        slope, free = self._split(outlook.A)
        rest = np.sqrt((free**2).sum(axis=2) + parts.s2[:, None] * outlook.noise)
        parallel = (rest < _PARALLEL * np.abs(slope)).all(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.nan_to_num(np.abs(slope / rest)[:, ~parallel])
        T, weights = self._rule(ratios.max(initial=0), _MOST_NUMBERS // loc.shape[1])
        limit = np.inf if self._bounded else parts.df
        order = np.minimum(mixture.mixing_order(outlook), limit) + np.zeros(loc.shape[1])

        def given_T(columns: Indices) -> StudentMixture:
            centres = loc[:, None, columns] + T[:, :, None] * slope[:, None, columns]
            scales = np.sqrt(self._inflation(T))[:, :, None] * rest[:, None, columns]
            shape = (T.size, len(columns))
            return StudentMixture(
                weights.ravel(),
                centres.reshape(shape),
                scales.reshape(shape),
                parts.df + 1,
                order[columns],
            )

        others = np.flatnonzero(~parallel)
        pieces: list[tuple[Indices, Distribution]] = [(others, given_T(others))] * bool(len(others))
        for column in np.flatnonzero(parallel)[:, None]:
            nodes = given_T(column)
            tails = np.inf if self._bounded else float(order[column[0]])
            nodes = replace(nodes, scale=np.abs(nodes.loc) * 1e-300, df=np.inf, mixing_order=tails)
            whole = StudentMixture(self._weights, loc[:, column], slope[:, column], parts.df)
            pieces.append((column, self._restricted(whole, nodes, outlook, int(column[0]))))
        return pieces[0][1] if len(pieces) == 1 else _Stacked(pieces)

    def _restricted(
        self, whole: StudentMixture, nodes: StudentMixture, outlook: Outlook, column: int
    ) -> Distribution:
        """The marginal of a multiple of the restricted quantity, given signed scales."""
        region, row = (
            self._truncation.region,
            outlook.A[..., column, :].reshape(-1, len(self.centre()))[0],
        )
        lead = np.flatnonzero(region.A[0])[0]
        shift = np.broadcast_to(outlook.shift, (len(self._weights), outlook.A.shape[-2]))[0, column]
        ends = np.array([region.lower[0], region.upper[0]]) * row[lead] / region.A[0, lead] + shift
        return _TruncatedStudent(
            replace(whole, scale=np.abs(whole.scale)), ends.min(), ends.max(), nodes
        )

    def parameter(self, name: str, power: float = 1.0) -> Distribution:
        mixture, parts = self._truncation.tilted, self._parts
        if mixture.mixing is not None and name == mixture.mixing.name:
            return mixture.parameter(name, power)
        T, weights = self._rule()
        scales = (parts.s2[:, None] * (parts.df + T**2) / 2).ravel()
        limits = mixture.precision_order, np.inf if self._bounded else parts.df / 2
        return InverseGammaMixture(weights.ravel(), (parts.df + 1) / 2, scales, power, limits)

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        return self._truncation.sample(size, rng)

    def log_probability(self, region: Region, rng: np.random.Generator) -> Estimate:
        return log_conditional(self._truncation, region, rng)


@dataclass(frozen=True)
class _TruncatedStudent(Distribution):
    """One quantity: each component of `whole` cut to (lower, upper), keeping its weight."""

    whole: StudentMixture
    lower: float
    upper: float
    nodes: StudentMixture  # a quadrature rule for its moments

    @property
    def order(self) -> Array:  # type: ignore[override]
        return self.nodes.order

    def mean(self) -> Array:
        return self.nodes.mean()

    def std(self) -> Array:
        return self.nodes.std()

    def _log_between(self, lower: Array | float, upper: Array | float) -> Array:
        loc, scale = self.whole.loc[:, 0], self.whole.scale[:, 0]
        return log_t_interval((lower - loc) / scale, (upper - loc) / scale, self.whole.df)

    @cached_property
    def _log_heights(self) -> Array:
        weights = self.whole.weights / self.whole.weights.sum()
        return np.asarray(np.log(weights) - self._log_between(self.lower, self.upper))

    def _between(self, lower: Array | float, upper: Array | float) -> Array:
        logs = self._log_between(lower, upper) + self._log_heights
        return np.asarray(np.minimum(np.exp(logs).sum(axis=-1, keepdims=True), 1))

    def cdf(self, x: Array) -> Array:
        return np.where(x >= self.upper, 1.0, self._between(self.lower, x))

    def sf(self, x: Array) -> Array:
        return np.where(x <= self.lower, 1.0, self._between(x, self.upper))

    def logpdf(self, x: Array) -> Array:
        loc, scale = self.whole.loc[:, 0], self.whole.scale[:, 0]
        each = log_t_pdf((x - loc) / scale, self.whole.df) - np.log(scale) + self._log_heights
        outside = (x < self.lower) | (x > self.upper)
        return np.where(outside, -np.inf, log_sum_exp(each, axis=-1)[..., None])

    def ppf(self, q: Array) -> Array:
        def cdf_and_pdf(x: Array, _: Indices) -> tuple[Array, Array]:
            return self.cdf(x[:, None])[:, 0], np.exp(self.logpdf(x[:, None]))[:, 0]

        centre = float(self.nodes.weights @ self.nodes.loc[:, 0])
        unit = float(self.nodes.weights @ np.abs(self.nodes.loc[:, 0] - centre))
        if not self.order > 1:
            centre = float(np.clip(self.whole.loc[0, 0], self.lower, self.upper))
            unit = float(self.whole.scale.max())
        low, high = max(self.lower, centre - 1e100 * unit), min(self.upper, centre + 1e100 * unit)
        low_, high_, start, units = (np.full(q.size, value) for value in (low, high, centre, unit))
        x = invert(cdf_and_pdf, q.ravel(), (low_, high_), start, units).reshape(q.shape)
        return np.select([q == 0, q == 1, np.isnan(q)], [self.lower, self.upper, np.nan], x)

    def isf(self, q: Array) -> Array:
        whole, nodes = (replace(part, loc=-part.loc) for part in (self.whole, self.nodes))
        return 0.0 - _TruncatedStudent(whole, -self.upper, -self.lower, nodes).ppf(q)


@dataclass(frozen=True)
class _Stacked(Distribution):
    """Distributions of different kinds, side by side in the given columns."""

    parts: Sequence[tuple[Indices, Distribution]]

    def _join(
        self, method: Callable[[Distribution, Array], Array], x: Array | None = None
    ) -> Array:
        m = sum(len(columns) for columns, _ in self.parts)
        x = np.zeros(m) if x is None else np.broadcast_to(x, (*x.shape[:-1], m))
        joined = np.empty(x.shape)
        for columns, part in self.parts:
            joined[..., columns] = method(part, x[..., columns])
        return joined

    @property
    def order(self) -> Array:  # type: ignore[override]
        return self._join(lambda part, _: np.asarray(part.order))

    def mean(self) -> Array:
        return self._join(lambda part, _: part.mean())

    def std(self) -> Array:
        return self._join(lambda part, _: part.std())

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
