"""Mixtures of t distributions whose components are a sample, such as one for each posterior draw.

Where the components differ little, as when the error of a prediction outweighs the uncertainty in
its mean, only the first moments of their locations, scales and degrees of freedom matter. A Gauss
rule with those moments then gives the same intervals from a dozen components.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import cast

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Indices, Mask, single
from bayesreg._util.tolerances import TINY_BLOCK
from bayesreg.distributions.base import invert
from bayesreg.distributions.student import StudentMixture, t_ppf
from bayesreg.distributions.tabulated import RoughT

LEAST_ALPHA = 0.005  # further out, a few extreme components decide the tails
_LEAST_DF = 1.0  # below this the ends lie beyond the fine part of the table
_MOST_DFS = 16  # tables for one mixture; draws of df are rounded to the means of so many groups
_LEAST_SPREAD = 1e-6  # a relative sd of the scales that may be rounding error
_NARROWEST = 1e-3  # a scale over the widest, below which a component may be a spike
_TOLERANCE = 0.02  # in probits; Newton's last step leaves about its square
_SMOOTH = 5.0  # a spread of the mixture, where its components are about 1 wide
_SIDES = np.array([[1.0], [-1.0]])
# Gauss–Hermite rules for a standard normal, as pairs of a node and its weight.
_TWO_POINTS = [(-1.0, 1 / 2), (1.0, 1 / 2)]
_THREE_POINTS = [(-(3**0.5), 1 / 6), (0.0, 2 / 3), (3**0.5, 1 / 6)]


@dataclass(frozen=True)
class SampledMixture(StudentMixture):
    """A mixture whose components are independent draws, so that it has Monte Carlo error."""

    proportional: bool = False  # each quantity's scales are a multiple of the first one's

    def mcse(self) -> Array:
        return np.asarray(np.sqrt(self.weights**2 @ (self.loc - self._centre) ** 2))

    def interval(self, alpha: float) -> tuple[Array, Array]:
        if alpha < LEAST_ALPHA or np.min(self.df) < _LEAST_DF:
            return super().interval(alpha)
        own = self.scale[:, :1] if self.proportional else self.scale
        even = (own.min(axis=0) > _NARROWEST * own.max(axis=0)) & (self.scale[0] > 0)
        if even.all():
            return self._quick_interval(alpha)
        ends, uneven = np.empty((2, len(even))), np.flatnonzero(~even)
        ends[:, uneven] = StudentMixture.interval(self.take(uneven), alpha)
        if even.any():
            ends[:, even] = self.take(np.flatnonzero(even))._quick_interval(alpha)
        return ends[0], ends[1]

    def _quick_interval(self, alpha: float) -> tuple[Array, Array]:
        own = self.scale[:, :1] if self.proportional else self.scale
        centre, relative = self.weights @ self.loc, own / (self.weights @ own)
        width = self.scale[0] / relative[0]
        loc = cast(Array, np.empty(self.loc.T.shape, np.float32))
        np.divide(self.loc.T - centre[:, None], width[:, None], out=loc)
        standard = StandardMixtures(self.weights, loc, single(relative.T), self.df)
        lower, upper = centre + width * standard.interval(alpha, float(self.weights @ self.weights))
        return lower, upper


@dataclass(frozen=True)
class StandardMixtures:
    """m mixtures of t's about zero, in units that make a component about 1 wide.

    Single precision is then ample, and several times quicker than double.
    """

    weights: Array  # (J,)
    loc: Array  # (m, J)
    scale: Array  # (m, J), or (1, J) if all share it
    df: float | Array  # one float, or (J, 1)

    def interval(self, alpha: float, variance: float) -> Array:
        """The (2, m) ends, where a weighted mean of unit variates has this sampling `variance`."""
        rule, adequate, third = _gauss_rule(self, alpha, variance)
        z = t_ppf(np.array(alpha / 2), float(np.median(self.df)))
        spread = np.sqrt((rule.loc**2 + rule.scale**2) @ rule.weights)
        ends = rule._solve(alpha, z * _SIDES * spread, _TOLERANCE)
        if len(rest := np.flatnonzero(~adequate)):
            whole = self if len(rest) == len(adequate) else self.take(rest)
            tolerance = max(_TOLERANCE, variance**0.25 / 3)  # its square is a ninth of that error
            if spread[rest].max() > _SMOOTH:  # narrow components make a staircase of the cdf
                tolerance = _TOLERANCE**2
            skewness = np.clip(third[rest] / spread[rest] ** 3, -1, 1)
            start = (
                ends[:, rest] + spread[rest] * skewness * (special.ndtri(alpha / 2) ** 2 - 1) / 6
            )
            ends[:, rest] = whole._solve(alpha, start, tolerance)
        return ends

    def take(self, rows: Indices) -> "StandardMixtures":
        """A copy of some of the mixtures."""
        scale = self.scale if len(self.scale) == 1 else self.scale.take(rows, axis=0)
        return StandardMixtures(self.weights, self.loc.take(rows, axis=0), scale, self.df)

    @cached_property
    def _t(self) -> RoughT:
        return RoughT(_grouped(self.weights, self.df))

    def tails(self, x: Array, which: Indices) -> Array:
        """The cdf and density at each x. From m on, `which` counts the mixtures' mirror images."""
        weights, step = single(self.weights), max(TINY_BLOCK // len(self.weights), 1)
        found, (upper, rows) = np.empty((2, len(x))), np.divmod(which, len(self.loc))
        at = single(np.where(upper, -x, x))[:, None]
        for part in (slice(i, i + step) for i in range(0, len(x), step)):
            some = self.take(rows[part])
            cdf, pdf = self._t(np.subtract(at[part], some.loc, out=some.loc), some.scale)
            found[:, part] = cdf @ weights, pdf @ weights
        found[0] = np.where(upper, 1 - found[0], found[0])
        return found

    def _solve(self, alpha: float, start: Array, tolerance: float) -> Array:
        """The ends by Newton's method. The upper end is minus the mirror image's lower end."""
        m = len(self.loc)

        def tail_and_pdf(x: Array, which: Indices) -> tuple[Array, Array]:
            tail, pdf = self.tails(x, which)
            return tail, pdf

        # A mixture's quantile lies between those of its components.
        z = t_ppf(np.array(alpha / 2), float(np.min(self.df)))
        reach = np.tile(np.abs(self.loc).max(axis=1) - z * self.scale.max(axis=1), 2)
        q, unit = np.full(2 * m, alpha / 2), np.ones(2 * m)
        x = invert(tail_and_pdf, q, (-reach, reach), (start * _SIDES).ravel(), unit, tolerance)
        return np.asarray(x.reshape(2, m) * _SIDES)


def _grouped(weights: Array, df: float | Array) -> Array:
    """Each component's df, rounded to the harmonic mean of the components with a like df."""
    each = np.ravel(df)
    if len(np.unique(each)) <= _MOST_DFS:
        return each
    group = each.argsort().argsort() * _MOST_DFS // len(each)
    return np.asarray((np.bincount(group, weights) / np.bincount(group, weights / each))[group])


@np.errstate(all="ignore")
def _gauss_rule(
    mixtures: StandardMixtures, alpha: float, variance: float
) -> tuple[StandardMixtures, Mask, Array]:
    """A few components with the mixtures' moments, and the mixtures whose intervals they serve.

    They serve if the moments that they miss move an end by under half its Monte Carlo error.
    The chief of those, the locations' third moment, comes last.
    """
    dfs, df_scores, df_rule = _df_rule(mixtures.weights, mixtures.df)
    weights, by_df = single(mixtures.weights), single(mixtures.weights * df_scores)
    # A component has location a and scale width + b.
    width = mixtures.scale @ weights
    a, b = mixtures.loc, mixtures.scale - width[:, None]
    a_df, b_df = a @ by_df, b @ by_df
    ab = a @ (weights * b[0]) if len(b) == 1 else (a * b) @ weights
    (a2, a3, a4), (b2, b3, b4) = _moments(weights, a), _moments(weights, b)
    # The Cholesky factor of the covariance of (1/df, b, a).
    b_own = np.sqrt(np.maximum(b2 - b_df**2, 0))
    a_b = np.where(b_own > _LEAST_SPREAD, (ab - a_df * b_df) / b_own, 0)
    a_own = np.sqrt(np.maximum(a2 - a_df**2 - a_b**2, 0))
    nodes, shares = np.array(list(product(df_rule, _TWO_POINTS, _THREE_POINTS))).T
    scale = width[:, None] + np.column_stack([b_df, b_own]) @ nodes[:2]
    rule = StandardMixtures(
        shares.prod(axis=0),
        single(np.column_stack([a_df, a_b, a_own]) @ nodes),
        single(np.maximum(scale, width[:, None] / 10)),
        dfs if isinstance(dfs, float) else dfs.repeat(len(nodes.T) // 2)[:, None],
    )
    # Cornish and Fisher's terms for the skewness, the kurtosis and the rule's sixth moment.
    z, w2 = max(-special.ndtri(alpha / 2), 2.0), width**2
    a2, a3, a4, b2, b3, b4 = a2 / w2, a3 / w2**1.5, a4 / w2**2, b2 / w2, b3 / w2**1.5, b4 / w2**2
    missed = (np.abs(a3) / 6 + z * np.abs(a4 - 3 * a2**2) / 24) * (z**2 - 1) + a2**3 * z**3 / 60
    missed += z**3 * (np.abs(b3) + z * b4 + a2 * b2) / 6
    return rule, missed <= np.sqrt((a2 + z**2 * b2) * variance) / 2, a3 * w2**1.5


def _moments(weights: Array, gaps: Array) -> Array:
    """The second, third and fourth moments of each row."""
    moments, step = np.empty((3, len(gaps))), max(TINY_BLOCK // len(weights), 1)
    for part in (slice(i, i + step) for i in range(0, len(gaps), step)):
        squares = gaps[part] * gaps[part]
        moments[:2, part] = squares @ weights, (squares * gaps[part]) @ weights
        moments[2, part] = np.square(squares, out=squares) @ weights
    return moments


def _df_rule(
    weights: Array, df: float | Array
) -> tuple[float | Array, Array, list[tuple[float, float]]]:
    """Two df with the first three moments of 1/df, the z-scores of 1/df, and their Gauss rule."""
    if np.all(df == np.max(df)):
        return float(np.max(df)), np.zeros(len(weights)), [(0.0, 1.0)]
    inverse = 1 / np.ravel(df)
    mean = weights @ inverse
    sd = np.sqrt(weights @ (inverse - mean) ** 2)
    scores = (inverse - mean) / sd
    skew = weights @ scores**3
    nodes = (skew + np.array([-1, 1]) * np.sqrt(skew**2 + 4)) / 2
    shares = np.abs(nodes[::-1]) / np.ptp(nodes)
    return 1 / (mean + sd * nodes), scores, list(zip(nodes, shares, strict=True))
