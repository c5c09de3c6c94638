"""Weighted mixtures of Student t distributions: the marginals of anything linear in β.

One component is the closed form, infinite df is the normal, and zero scale is a point mass.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from bayesreg.arrays import Array, Indices
from bayesreg.posterior.distribution import Distribution, existing_mean, existing_spread, invert
from bayesreg.posterior.tails import log_t_pdf


def t_cdf(z: Array, df: float | Array) -> Array:
    if isinstance(df, float) and df == np.inf:
        return np.asarray(special.ndtr(z))
    return np.asarray(special.stdtr(df, z))


def t_ppf(q: Array, df: float | Array) -> Array:
    # stdtrit returns +inf at q = 0.
    return np.where(q == 0, -np.inf, special.stdtrit(df, q))


def t_variance(df: float | Array) -> Array:
    """df / (df − 2); 1 where that does not exist, for callers to mask."""
    return np.asarray(1 + 2 / np.where(np.greater(df, 2), np.subtract(df, 2), np.inf))


def log_sum_exp(values: Array, axis: int = 0) -> Array:
    """SciPy's logsumexp, without an overhead that would double the time of a small fit."""
    top = np.max(values, axis=axis, keepdims=True)
    top[~np.isfinite(top)] = 0
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.exp(values - top).sum(axis)) + top.squeeze(axis))


@dataclass(frozen=True)
class StudentMixture(Distribution):
    """Σⱼ weightⱼ t(locⱼ, scaleⱼ², dfⱼ), for each of m quantities."""

    weights: Array  # (J,), summing to one
    loc: Array  # (J, m)
    scale: Array  # (J, m)
    df: float | Array  # one float, or (J, 1)
    #: Where mixing makes the tails heavier than any component's: moments exist below this order.
    mixing_order: float | Array = np.inf
    error: Array | None = None  # (m,) Monte Carlo error, if the components are draws

    @cached_property
    def order(self) -> Array:  # type: ignore[override]
        tails = np.minimum(np.min(self.df), self.mixing_order)
        return np.where(self.scale.any(axis=0), tails, np.inf)

    @property
    def pieces(self) -> int:
        return len(self.weights)

    @cached_property
    def _centre(self) -> Array:
        # About one component, so that a fixed quantity comes back exactly.
        anchor = self.loc[np.argmax(self.weights)]
        return np.asarray(anchor + self.weights @ (self.loc - anchor))

    def mean(self) -> Array:
        return existing_mean(self._centre, self.order)

    def std(self) -> Array:
        variances = self.scale**2 * t_variance(self.df) + (self.loc - self._centre) ** 2
        return existing_spread(np.sqrt(self.weights @ variances), self.order)

    def mcse(self) -> Array:
        return super().mcse() if self.error is None else self.error

    def _standardise(self, x: Array) -> Array:
        """(..., J, m); a point mass at or below x counts as +inf."""
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            gap = x[..., None, :] - self.loc
            z = gap / self.scale
        return z if self.scale.all() else np.where((gap == 0) & (self.scale == 0), np.inf, z)

    def _share(self, each: Array) -> Array:
        """The weighted mean of probabilities, which is exactly 1 where they all are."""
        return np.where(each.min(axis=-2) == 1, 1.0, np.minimum(self.weights @ each, 1))

    def cdf(self, x: Array) -> Array:
        return self._share(t_cdf(self._standardise(x), self.df))

    def sf(self, x: Array) -> Array:
        return self._share(t_cdf(-self._standardise(x), self.df))

    def mass(self, x: Array) -> Array:
        return self._share(((self.scale == 0) & (self.loc == x[..., None, :])).astype(float))

    def logpdf(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            heights = np.log(self.weights)[:, None] - np.log(np.where(self.scale, self.scale, 1))
        return log_sum_exp(heights + log_t_pdf(self._standardise(x), self.df), axis=-2)

    def isf(self, q: Array) -> Array:
        return 0.0 - replace(self, loc=-self.loc).ppf(q)

    def ppf(self, q: Array) -> Array:
        if len(self.weights) == 1:
            z = t_ppf(q, float(np.max(self.df)))
            return np.asarray(self.loc[0] + self.scale[0] * np.where(self.scale[0] == 0, 0, z))
        q, columns = np.broadcast_arrays(q, np.arange(self.loc.shape[1]))
        x, upper = np.empty(q.shape), q > 0.5
        x[~upper] = self._lower_quantiles(q[~upper], columns[~upper])
        if upper.any():
            mirrored = replace(self, loc=-self.loc)
            x[upper] = 0.0 - mirrored._lower_quantiles(1 - q[upper], columns[upper])
        return x

    def _lower_quantiles(self, q: Array, columns: Indices) -> Array:
        """The q[i] quantile of quantity columns[i]."""
        smallest = np.min(q, where=q > 0, initial=1)
        kept = np.flatnonzero(self.weights > 1e-13 * smallest)
        weights, loc, scale = self.weights[kept], self.loc[kept], self.scale[kept]
        df = self.df if isinstance(self.df, float) else self.df[kept]
        loc, scale = loc[:, columns], scale[:, columns]
        levels, level_of = np.unique(q, return_inverse=True)
        z = t_ppf(levels[None], df)[:, level_of]
        # The mixture's quantile lies between its components' quantiles.
        each = loc + scale * np.where(scale == 0, 0, z)
        low, high = each.min(axis=0), np.where(q > 0, each.max(axis=0), -np.inf)
        centre = weights @ loc
        unit = np.hypot(weights @ scale, weights @ np.abs(loc - centre))
        with np.errstate(invalid="ignore"):
            spread = np.sqrt(weights @ (scale**2 + (loc - centre) ** 2))
            start = np.fmax(np.fmin(centre + spread * z[np.argmax(weights) % len(z)], high), low)

        def cdf_and_pdf(x: Array, which: Indices) -> tuple[Array, Array]:
            part = StudentMixture(weights, loc[:, which], scale[:, which], df)
            at = part._standardise(x)
            densities = np.exp(log_t_pdf(at, df)) / np.where(part.scale, part.scale, 1)
            return weights @ t_cdf(at, df), weights @ densities

        if not scale.all():  # a quantile inside a point mass's jump is that point, exactly
            whole = StudentMixture(weights, loc, scale, df)
            atom = loc[np.argmax(weights[:, None] * (scale == 0), axis=0), np.arange(len(q))]
            below, mass = whole.cdf(atom), whole.mass(atom)
            inside = (q > 0) & (below - mass <= q) & (q <= below)
            start[inside] = low[inside] = high[inside] = atom[inside]
        return np.where(np.isnan(q), q, invert(cdf_and_pdf, q, (low, high), start, unit))

    def hpd(self, alpha: float) -> tuple[Array, Array]:
        return self.interval(alpha) if len(self.weights) == 1 else super().hpd(alpha)

    def rvs(self, size: int, rng: np.random.Generator) -> Array:
        j = rng.choice(len(self.weights), size, p=self.weights)
        df = self.df if isinstance(self.df, float) else self.df[j]
        shape = (size, self.loc.shape[1])
        z = rng.standard_normal(shape) if np.all(df == np.inf) else rng.standard_t(df, shape)
        return self.loc[j] + self.scale[j] * z
