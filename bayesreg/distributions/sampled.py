"""Mixtures of t distributions whose components are a sample, such as one for each posterior draw.

Where the components differ little, as when the error of a prediction outweighs the uncertainty in
its mean, only the first moments of their locations, scales and degrees of freedom matter. A Gauss
rule with those moments then gives the same intervals from a dozen components.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import special

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.tolerances import TINY_BLOCK
from bayesreg.distributions.student import StudentMixture
from bayesreg.distributions.tabulated import tabulated_t

LEAST_ALPHA = 0.005  # further out, a few extreme components decide the tails
_LEAST_DF = 1.0  # below this a table of the cdf would be very long
_LEAST_SPREAD = 1e-7  # a relative sd of the scales that may be rounding error
# Gauss–Hermite rules for a standard normal, as pairs of a node and its weight.
_TWO_POINTS = [(-1.0, 1 / 2), (1.0, 1 / 2)]
_THREE_POINTS = [(-(3**0.5), 1 / 6), (0.0, 2 / 3), (3**0.5, 1 / 6)]


class TabulatedMixture(StudentMixture):
    """A mixture with few distinct degrees of freedom, whose quantiles come from tables of the t."""

    _tolerance = 0.02  # whose square, which Newton's last step leaves, is lost in Monte Carlo error

    def _standard(self, z: Array) -> tuple[Array, Array]:
        if np.min(self.df) < _LEAST_DF:
            return super()._standard(z)
        if isinstance(self.df, float):
            return tabulated_t(z, self.df)
        cdf, pdf = np.empty((2, *z.shape))
        for df in np.unique(self.df):
            same = self.df[:, 0] == df
            cdf[same], pdf[same] = tabulated_t(z[same], float(df))
        return cdf, pdf


@dataclass(frozen=True)
class SampledMixture(StudentMixture):
    """A mixture whose components are independent draws, so that it has Monte Carlo error."""

    proportional: bool = False  # each quantity's scales are a multiple of the first one's
    #: The sampling variance of a weighted mean of values of unit variance, if not Σ weight².
    variance: float | None = None

    def mcse(self) -> Array:
        return np.asarray(np.sqrt(self.weights**2 @ (self.loc - self._centre) ** 2))

    def interval(self, alpha: float) -> tuple[Array, Array]:
        """By the Gauss rule, for each quantity in which it adds little to the Monte Carlo error."""
        if alpha < LEAST_ALPHA or not self.scale.all():
            return super().interval(alpha)
        rule, adequate = _gauss_rule(self, alpha)
        ends = np.empty((2, len(adequate)))
        whole: StudentMixture = self
        if isinstance(self.df, float):
            whole = TabulatedMixture(self.weights, self.loc, self.scale, self.df)
        for mixture, columns in (rule, adequate), (whole, ~adequate):
            which, step = np.flatnonzero(columns), max(TINY_BLOCK // len(mixture.weights), 32)
            for part in (which[i : i + step] for i in range(0, len(which), step)):
                ends[:, part] = StudentMixture.interval(mixture.take(part), alpha)
        return ends[0], ends[1]


@np.errstate(all="ignore")
def _gauss_rule(mixture: SampledMixture, alpha: float) -> tuple[StudentMixture, Mask]:
    """A few components with the mixture's moments, and the quantities whose intervals they serve.

    They serve if the moments that they miss move an end by under half its Monte Carlo error.
    """
    weights = mixture.weights
    dfs, df_scores, df_rule = _df_rule(weights, mixture.df)
    centre, width = weights @ mixture.loc, weights @ mixture.scale
    # In units of the mean scale, a component has location a and scale 1 + b.
    own = slice(1 if mixture.proportional else None)
    a, b = mixture.loc - centre, mixture.scale[:, own] / width[own]
    a *= 1 / width
    b -= 1
    a_df, b_df = weights * df_scores @ a, weights * df_scores @ b
    ab = weights * b[:, 0] @ a if mixture.proportional else weights @ (a * b)
    (a2, a3, a4), (b2, b3, b4) = _moments(weights, a), _moments(weights, b)
    # The Cholesky factor of the covariance of (1/df, b, a).
    b_own = np.sqrt(np.maximum(b2 - b_df**2, 0))
    a_b = np.where(b_own > _LEAST_SPREAD, (ab - a_df * b_df) / b_own, 0)
    a_own = np.sqrt(np.maximum(a2 - a_df**2 - a_b**2, 0))
    nodes, shares = np.array(list(product(df_rule, _TWO_POINTS, _THREE_POINTS))).T
    rule = TabulatedMixture(
        shares.prod(axis=0),
        centre + width * (nodes.T @ [a_df, a_b, a_own]),
        width * (1 + nodes[:2].T @ [b_df, b_own]),
        dfs if isinstance(dfs, float) else dfs.repeat(len(nodes.T) // 2)[:, None],
    )
    # Cornish and Fisher's terms for the skewness, the kurtosis and the rule's sixth moment.
    z = max(-special.ndtri(alpha / 2), 2.0)
    missed = (np.abs(a3) / 6 + z * np.abs(a4 - 3 * a2**2) / 24) * (z**2 - 1) + a2**3 * z**3 / 60
    missed += z**3 * (np.abs(b3) + z * b4 + a2 * b2) / 6
    variance = weights @ weights if mixture.variance is None else mixture.variance
    return rule, missed <= np.sqrt((a2 + z**2 * b2) * variance) / 2


def _moments(weights: Array, gaps: Array) -> tuple[Array, Array, Array]:
    """The second, third and fourth moments of each column. It overwrites `gaps`."""
    squares = gaps * gaps
    second, third = weights @ squares, weights @ np.multiply(gaps, squares, out=gaps)
    return second, third, weights @ np.square(squares, out=squares)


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
