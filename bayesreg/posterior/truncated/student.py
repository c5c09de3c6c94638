"""The exact posterior under one inequality, lower < a'β < upper.

Write T for a'β standardised. Given T the residual of β is Student t again, on one more degree of
freedom, so the restricted posterior is one integral over T of closed forms.
"""

from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.distributions.base import Distribution, Stacked
from bayesreg.distributions.positive import InverseGammaMixture
from bayesreg.distributions.rules import gauss_legendre
from bayesreg.distributions.student import StudentMixture, log_sum_exp, t_variance
from bayesreg.distributions.tails import log_t_pdf
from bayesreg.posterior.base import Conditional, LinearPredictive, Posterior, Sample
from bayesreg.posterior.draws import apply
from bayesreg.posterior.mixture import Components, mask_covariance
from bayesreg.posterior.truncated.marginals import FixedRule, SelectionT, variance_factor
from bayesreg.posterior.truncated.region import Truncation

_NODES, _WEIGHTS = gauss_legendre(16)
_MOST_PANELS = 16  # a quantity that would need more is a `SelectionT`
_MANY = 48  # quantities, from which it pays to look for a few nodes that serve them all
_CANCELS = 0.01  # a smaller share of a variance loses digits if it is found by subtraction
_LEAST_WEIGHT = 1e-15  # a lighter component is lost in rounding
_DEPTH = 80  # twice the fall in log density, e^−40, past which T is lost in rounding
_PARALLEL = 1e-14  # rows that are proportional to this relative error are multiples


class TruncatedT(Posterior):
    """A mixture of t distributions, truncated in one direction."""

    def __init__(self, truncation: Truncation) -> None:
        self.truncation, mixture, region = truncation, truncation.tilted, truncation.region
        self._kept = np.flatnonzero(mixture.weights > _LEAST_WEIGHT)
        self._weights = mixture.weights[self._kept] / mixture.weights[self._kept].sum()
        self._parts: Components = mixture.components.take(self._kept)
        loadings = self._parts.loadings(region.A)[:, 0]
        scale = np.linalg.norm(loadings, axis=1)
        self._direction = loadings / scale[:, None]  # T = direction · z
        loc = self._parts.mean @ region.A[0]
        self._lower, self._upper = (region.lower - loc) / scale, (region.upper - loc) / scale
        bounded = np.isfinite([region.lower, region.upper]).all()
        self._tail_index = np.inf if bounded else self._parts.df  # of T

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.truncation.mixture.parameters

    @cached_property
    def _reach(self) -> Array:
        """(2, J) limits of T beyond which its density is negligible."""
        df, peak = self._parts.df, np.clip(0, self._lower, self._upper)
        if df == np.inf:
            reach = np.sqrt(peak**2 + _DEPTH)
        else:  # far enough for the highest moment in use, the fourth, or the last that exists
            decay = df - min(4, np.ceil(df) - 1)
            reach = np.sqrt(peak**2 + (df + peak**2) * np.expm1(min(_DEPTH / decay, 300)))
        return np.array([np.maximum(self._lower, -reach), np.minimum(self._upper, reach)])

    def _rule(self, least_panels: float = 0.0) -> tuple[Array, Array]:
        """(J, N) nodes T and their weights: Gauss panels in asinh T, which tames heavy tails."""
        start, stop = np.arcsinh(self._reach)[:, :, None]
        panels = int(max(3, (stop - start).max(), least_panels)) + 1
        x = start + (stop - start) * ((np.arange(panels)[:, None] + _NODES) / panels).ravel()
        T, jacobian = np.sinh(x), np.cosh(x)
        logs = log_t_pdf(T, self._parts.df) + np.log(jacobian * np.tile(_WEIGHTS, panels))
        return T, np.exp(logs - log_sum_exp(logs, axis=1)[:, None]) * self._weights[:, None]

    def _panels_needed(self, slope: Array, residual: Array) -> Array:
        """For each quantity, enough panels that its curves at neighbouring nodes overlap."""
        start, stop = np.arcsinh(self._reach)
        stretch = np.clip(np.abs(np.clip(0, *self._reach)), 1, np.sqrt(self._parts.df + 1))
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            ratios = np.where(slope == 0, 0, np.abs(slope / residual))
        return np.asarray((ratios * ((stop - start) * stretch)[:, None]).max(axis=0) / 2)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        (T, weights), parts = self._rule(), self._parts
        mean_T = (weights * T).sum(axis=1) / weights.sum(axis=1)
        squares = (weights * (T - mean_T[:, None]) ** 2).sum(axis=1)
        inflated = (weights * variance_factor(T, parts.df)).sum(axis=1) * t_variance(parts.df + 1)
        means, cov = parts.mean.copy(), np.zeros((parts.mean.shape[1],) * 2)
        for j, direction in enumerate(self._direction):
            factor = (parts.basis if parts.basis.ndim == 2 else parts.basis[j]) * parts.scales[j]
            slope = factor @ direction
            free = factor - np.outer(slope, direction)
            means[j] += mean_T[j] * slope
            cov += squares[j] * np.outer(slope, slope) + inflated[j] * free @ free.T
        mean = weights.sum(axis=1) @ means
        return mean, cov + (means - mean).T * weights.sum(axis=1) @ (means - mean)

    def centre(self) -> Array:
        return self._moments[0]

    def cov(self) -> Array:
        mean, cov = self._moments
        return mask_covariance(cov, self.linear(np.eye(len(mean))).tail_index)

    def predictive(self, conditional: Conditional) -> Distribution:
        mixture, parts = self.truncation.tilted, self._parts
        quantities = conditional(mixture.mixed(mixture.nodes[self._kept]))
        loc, slope, residual = self._given_T(quantities)
        support = self._support(quantities)
        residual[:, np.isfinite(support).any(axis=0)] = 0
        panels = self._panels_needed(slope, residual)
        steep = panels > _MOST_PANELS
        T, weights = self._rule(panels[~steep].max(initial=0))
        tail_index = np.minimum(mixture.mixing_tail_index(quantities), self._tail_index)
        tail_index = np.where(np.isfinite(support).all(axis=0), np.inf, tail_index)

        def terms(columns: Mask) -> tuple[Array, Array, Array, Array, float, Array, Array]:
            own = loc[:, columns], slope[:, columns], residual[:, columns]
            bounds = np.array([self._lower, self._upper])
            return self._weights, *own, parts.df, bounds, support[:, columns]

        def rule(columns: Mask) -> FixedRule:
            return FixedRule(*terms(columns), T, weights, tail_index[columns])

        def whole(columns: Mask) -> StudentMixture:
            return rule(columns).mixture(slice(None))

        def selection(columns: Mask) -> SelectionT:
            return SelectionT(*terms(columns), self._reach, whole(columns))

        many = ~steep & residual.all(axis=0)
        many &= many.sum() >= _MANY
        multiples = steep & ~residual.any(axis=0)  # apart from the others, since they cost far less
        kinds = [(many, rule), (~steep & ~many, whole)]
        kinds += [(multiples, selection), (steep & ~multiples, selection)]
        pieces = [(np.flatnonzero(which), kind(which)) for which, kind in kinds if which.any()]
        return pieces[0][1] if len(pieces) == 1 else Stacked(pieces)

    def _given_T(self, quantities: LinearPredictive) -> tuple[Array, Array, Array]:
        """Each quantity is loc + slope·T + residual·W, with W uncorrelated with T."""
        parts, A = self._parts, quantities.A
        loc, variance = parts.project(quantities._replace(noise=0.0))
        slope = apply(A, apply(parts.basis, parts.scales * self._direction))
        left = variance - slope**2
        if (close := (left < _CANCELS * variance).any(axis=0)).any():
            along = slope[:, close, None] * self._direction[:, None, :]
            left[:, close] = ((parts.loadings(A[..., close, :]) - along) ** 2).sum(axis=2)
        return loc, slope, np.sqrt(left + parts.s2[:, None] * quantities.noise)

    def _support(self, quantities: LinearPredictive) -> Array:
        """(2, m) limits of each quantity, which only a multiple of the restricted one has."""
        A, shift, noise, _ = quantities
        region, unbounded = self.truncation.region, np.array([[-np.inf], [np.inf]])
        if A.ndim > 2 or np.ndim(shift) > 1 or np.ndim(noise) > 1:
            return np.repeat(unbounded, A.shape[-2], axis=1)
        lead = np.flatnonzero(region.A[0])[0]
        factor = A[:, lead] / region.A[0, lead]
        multiple = (np.abs(A - factor[:, None] * region.A) <= _PARALLEL * np.abs(A)).all(axis=1)
        multiple &= (factor != 0) & np.equal(noise, 0)
        ends = np.array([region.lower, region.upper]) * np.where(multiple, factor, 1) + shift
        return np.where(multiple, np.sort(ends, axis=0), unbounded)

    def parameter(self, name: str, power: float = 1.0) -> Distribution:
        mixture, parts = self.truncation.tilted, self._parts
        known = mixture.mixing is None and parts.df == np.inf
        if known or (mixture.mixing is not None and name == mixture.mixing.name):
            return mixture.parameter(name, power)
        T, weights = self._rule()
        scales = (parts.s2[:, None] * (parts.df + T**2) / 2).ravel()
        limits = mixture.precision_tail_index, self._tail_index / 2
        return InverseGammaMixture(weights.ravel(), (parts.df + 1) / 2, scales, power, limits)

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        return self.truncation.sample(size, rng)
