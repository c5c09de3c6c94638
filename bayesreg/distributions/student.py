"""Weighted mixtures of Student t distributions: the marginals of anything linear in β.

One component is the closed form, infinite df is the normal, and zero scale is a point mass.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Indices
from bayesreg._util.tolerances import SINGULAR
from bayesreg.distributions.base import (
    TwoSided,
    existing_mean,
    existing_spread,
    invert,
)
from bayesreg.distributions.tails import log_t_pdf

_STDTRIT_LIMIT = 1e150  # SciPy's quantile stops near 1e153, though a tiny df takes it further
_TAIL_ERROR = 1e-10  # the relative error in a tail area that dropping components may cause
_MANY_QUANTITIES = 400  # with fewer, compressing the mixture costs more than it saves


def t_cdf(z: Array, df: float | Array) -> Array:
    if isinstance(df, float) and df == np.inf:
        return np.asarray(special.ndtr(z))
    return np.asarray(special.stdtr(df, z))


def t_ppf(q: Array, df: float | Array) -> Array:
    z = special.stdtrit(df, q)  # which is +inf at q = 0
    return np.where((q == 0) | (np.abs(z) > _STDTRIT_LIMIT), np.copysign(np.inf, q - 0.5), z)


def t_variance(df: float | Array) -> Array:
    """The variance of the standard t, df / (df − 2); 1 where it has none, for callers to mask."""
    return np.asarray(1 + 2 / np.where(np.greater(df, 2), np.subtract(df, 2), np.inf))


def log_sum_exp(values: Array, axis: int = 0) -> Array:
    """log Σ exp(values). SciPy's has an overhead that would double the time of a small fit."""
    top = np.max(values, axis=axis, keepdims=True)
    top[~np.isfinite(top)] = 0
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.exp(values - top).sum(axis)) + top.squeeze(axis))


@dataclass(frozen=True)
class StudentMixture(TwoSided):
    """A mixture of Student t's, Σⱼ weightⱼ t(locⱼ, scaleⱼ², dfⱼ), for each of m quantities."""

    weights: Array  # (J,), summing to one
    loc: Array  # (J, m)
    scale: Array  # (J, m)
    df: float | Array  # one float, or (J, 1)
    #: Where mixing makes the tails heavier than any component's: moments exist below this order.
    mixing_tail_index: float | Array = np.inf
    smooth: bool = False  # the components are the nodes of a quadrature rule

    @cached_property
    def tail_index(self) -> Array:  # type: ignore[override]
        tails = np.minimum(np.min(self.df), self.mixing_tail_index)
        spread = self.scale.any(axis=0)
        varies = spread if spread.all() else spread | (self.loc != self.loc[0]).any(axis=0)
        return np.where(spread, tails, np.where(varies, self.mixing_tail_index, np.inf))

    @property
    def pieces(self) -> int:
        return min(len(self.weights), 800) if self.smooth else len(self.weights)

    @cached_property
    def _centre(self) -> Array:
        # About one component, so that a fixed quantity comes back exactly.
        anchor = self.loc[np.argmax(self.weights)]
        return np.asarray(anchor + self.weights @ (self.loc - anchor))

    def mean(self) -> Array:
        return existing_mean(self._centre, self.tail_index)

    def std(self) -> Array:
        variances = self.scale**2 * t_variance(self.df) + (self.loc - self._centre) ** 2
        return existing_spread(np.sqrt(self.weights @ variances), self.tail_index)

    def _standardise(self, x: Array) -> Array:
        """The (..., J, m) z-scores of x; a point mass at or below x counts as +inf."""
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            gap = x[..., None, :] - self.loc
            z = gap / self.scale
        return z if self.scale.all() else np.where((gap == 0) & (self.scale == 0), np.inf, z)

    def _average(self, each: Array) -> Array:
        """The weighted mean of probabilities, which is exactly 1 where they all are."""
        return np.where(each.min(axis=-2) == 1, 1.0, np.minimum(self.weights @ each, 1))

    def cdf(self, x: Array) -> Array:
        return self._average(t_cdf(self._standardise(x), self.df))

    def sf(self, x: Array) -> Array:
        return self._average(t_cdf(-self._standardise(x), self.df))

    def mass(self, x: Array) -> Array:
        return self._average(((self.scale == 0) & (self.loc == x[..., None, :])).astype(float))

    def logpdf(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            heights = np.log(self.weights)[:, None] - np.log(np.where(self.scale, self.scale, 1))
        return log_sum_exp(heights + log_t_pdf(self._standardise(x), self.df), axis=-2)

    def _quantiles(self, q: Array, side: Array | float) -> Array:
        if len(self.weights) == 1:
            z = side * t_ppf(q, float(np.max(self.df)))
            return np.asarray(self.loc[0] + self.scale[0] * np.where(self.scale[0] == 0, 0, z))
        # Solve in the nearer tail, where probabilities keep their digits.
        q, side = np.minimum(q, 1 - q), np.where(q > 0.5, -side, side)
        negligible = _TAIL_ERROR * np.min(q, where=q > 0, initial=1)
        part = self._reweighted(np.where(self.weights > negligible, self.weights, 0))._compressed(q)
        q, side, columns = np.broadcast_arrays(q, side, np.arange(self.loc.shape[1]))
        loc, scale = part.loc[:, columns.ravel()] * side.ravel(), part.scale[:, columns.ravel()]
        x = StudentMixture(part.weights, loc, scale, part.df)._solve(q.ravel())
        return np.asarray(side * x.reshape(q.shape) + 0.0)

    def take(self, columns: Indices) -> Self:
        """Some of the quantities, for their quantiles alone."""
        return replace(self, loc=self.loc[:, columns], scale=self.scale[:, columns])

    def _reweighted(self, weights: Array) -> "StudentMixture":
        """The same components under other weights, less those of weight zero."""
        kept = np.flatnonzero(weights)
        df = self.df if isinstance(self.df, float) else self.df[kept]
        loc, scale = self.loc[kept], self.scale[kept]
        return StudentMixture(weights[kept], loc, scale, df, smooth=self.smooth)

    def _compressed(self, q: Array) -> "StudentMixture":
        """A few components that give the same tail areas near q, where such a few exist.

        Components along a quadrature grid vary smoothly, so a handful, reweighted, do the work of
        all. They are chosen on the least regular quantities, and kept only if right on others.
        """
        count, m = self.loc.shape
        worthwhile = m >= _MANY_QUANTITIES and count > 8 and q.size <= 2
        if not (worthwhile and self.smooth and q.all() and self.scale.all()):
            return self
        from scipy.optimize import nnls

        centre, width = self.weights @ self.loc, self.weights @ self.scale
        irregular = np.argsort(-(self.weights @ np.abs(self.loc - centre)) / width)
        probes = irregular[np.append(np.arange(16), np.linspace(16, m - 1, 32).astype(int))]
        z = t_ppf(np.unique(q), float(np.max(self.df)))[:, None, None]
        points = centre[probes] + width[probes] * z * np.array([[0.9], [1.1], [-0.9], [-1.1]])
        gaps = (points.reshape(-1, 1, len(probes)) - self.loc[:, probes]) / self.scale[:, probes]
        tails = t_cdf(gaps * np.tile([1, 1, -1, -1], len(z))[:, None, None], self.df).transpose(
            1, 0, 2
        )
        tails /= np.maximum(np.tensordot(self.weights, tails, 1), np.finfo(float).tiny)
        root = np.sqrt(self.weights)
        features = np.column_stack([np.ones(count), tails[:, :, ::2].reshape(count, -1)])
        U, singular, _ = np.linalg.svd(features * root[:, None], full_matrices=False)
        basis = U[:, singular > SINGULAR * singular[0]].T
        if len(basis) > count / 2:
            return self
        weights = nnls(basis, basis @ root, maxiter=100 * count)[0] * root
        right = np.abs(np.tensordot(weights, tails, 1) - 1).max() < _TAIL_ERROR
        return self._reweighted(weights) if right else self

    def _solve(self, q: Array) -> Array:
        """The q[i] quantile of quantity i."""
        weights, loc, scale, df = self.weights, self.loc, self.scale, self.df
        same = (q == q[0]).all()  # the usual case, which needs no sort
        levels, level_of = (q[:1], [0]) if same else np.unique(q, return_inverse=True)
        z = t_ppf(levels[None], df)[:, level_of]
        # The mixture's quantile lies between its components' quantiles.
        each = loc + scale * np.where(scale == 0, 0, z)
        low, high = each.min(axis=0), np.where(q > 0, each.max(axis=0), -np.inf)
        centre = weights @ loc
        unit = np.hypot(weights @ scale, weights @ np.abs(loc - centre))
        with np.errstate(invalid="ignore"):
            spread = np.sqrt(weights @ (scale**2 + (loc - centre) ** 2))
            start = np.fmax(np.fmin(centre + spread * z[np.argmax(weights) % len(z)], high), low)
        continuous = scale.all()

        def cdf_and_pdf(x: Array, which: Indices) -> tuple[Array, Array]:
            part = self
            if len(which) < len(q):
                part = replace(self, loc=loc[:, which], scale=scale[:, which])
            z = part._standardise(x)
            widths = part.scale if continuous else np.where(part.scale, part.scale, 1)
            return weights @ t_cdf(z, df), weights @ (np.exp(log_t_pdf(z, df)) / widths)

        if not continuous:  # a quantile inside a point mass's jump is that point, exactly
            atom = loc[np.argmax(weights[:, None] * (scale == 0), axis=0), np.arange(len(q))]
            below, mass = self.cdf(atom), self.mass(atom)
            inside = (q > 0) & (below - mass <= q) & (q <= below)
            start[inside] = low[inside] = high[inside] = atom[inside]
        x = invert(cdf_and_pdf, q, (low, high), start, unit)
        return np.where(np.isnan(q), q, x)

    def hpd(self, alpha: float) -> tuple[Array, Array]:
        return self.interval(alpha) if len(self.weights) == 1 else super().hpd(alpha)

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        j = rng.choice(len(self.weights), size, p=self.weights)
        df = self.df if isinstance(self.df, float) else self.df[j]
        shape = (size, self.loc.shape[1])
        z = rng.standard_normal(shape) if np.all(df == np.inf) else rng.standard_t(df, shape)
        return self.loc[j] + self.scale[j] * z


class StudentTs(StudentMixture):
    """One t for each of m quantities, each with its own df, which has shape (1, m).

    The mean is the centre of symmetry, also at one df, where the integral does not converge.
    """

    @cached_property
    def tail_index(self) -> Array:  # type: ignore[override]
        return np.asarray(np.where(self.scale > 0, self.df, np.inf)[0])

    def mean(self) -> Array:
        return np.asarray(self.loc[0])

    def std(self) -> Array:
        return np.where(self.tail_index > 2, (self.scale * np.sqrt(t_variance(self.df)))[0], np.inf)

    def _quantiles(self, q: Array, side: Array | float) -> Array:
        z = side * t_ppf(q, np.ravel(self.df))
        return np.asarray(self.loc[0] + self.scale[0] * np.where(self.scale[0] == 0, 0, z))
