"""The joint posterior: that of the effects, and the controls and σ² given them.

Given β, this is the flat regression of y − Xβ on W. So α is a Student t about its least squares,
which is linear in ω = (−t, 1), and σ² = ‖y − Xβ net of W‖² / χ²(N).
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array, Indices
from bayesreg._util.tolerances import CANCELLATION, SMALL_BLOCK
from bayesreg.distributions.base import CENTRAL, Distribution, Stacked, existing_spread
from bayesreg.distributions.empirical import Empirical
from bayesreg.distributions.student import StudentMixture, t_variance
from bayesreg.instruments.marginals import Effect, GivenEffect
from bayesreg.instruments.quadrature import Angle
from bayesreg.instruments.reduced_form import ReducedForm
from bayesreg.instruments.sandwich import Covariance
from bayesreg.linalg.triangular import inverse
from bayesreg.posterior.base import Conditional, Estimate, Posterior, Region, Sample
from bayesreg.posterior.draws import Draws

_VARIANCE_DRAWS = 100_000


def _omega(t: Array) -> Array:
    return np.concatenate([-t, np.ones((*t.shape[:-1], 1))], axis=-1)


@dataclass(frozen=True, eq=False)
class GivenEffects:
    """All K coefficients given ω: mean ω + (Σ ωᵢ rootᵢ) T, where T is a standard t."""

    mean: Array  # (K, m + 1)
    root: Array  # (m + 1, K, r)
    df: float
    residual_length: float
    N: int
    effects: Indices  # their positions among the coefficients

    @classmethod
    def of(cls, form: ReducedForm, covariance: Covariance | None, t: Array) -> "GivenEffects":
        """A sandwich also lets the instruments' moments inform α, as at the typical effects `t`."""
        p, k, m = form.sizes
        mean, df = form.variates[:p], float(form.N)
        if covariance is None:
            root = np.eye((m + 1) * p).reshape(m + 1, p, (m + 1) * p) / np.sqrt(df)
        else:
            own, moments = np.split(np.tensordot(_omega(t), covariance.root, 1), [p])
            slopes = np.linalg.solve(moments @ moments.T, moments @ own.T).T
            mean, df = mean - slopes @ form.variates[p : p + k], covariance.df - covariance.step
            root = covariance.root[:, :p] - slopes @ covariance.root[:, p:]
            root, df = root * np.sqrt(covariance.df / df), max(df, 1)
        order = np.argsort(form.controls + form.endogenous)
        to_alpha = inverse(form.R[:p, :p]) * form.residual_length
        effects = np.column_stack([-form.effects.basis, form.effects.origin])
        mean = np.vstack([to_alpha @ mean, effects])[order]
        root = np.concatenate([to_alpha @ root, np.zeros((m + 1, m, root.shape[2]))], axis=1)
        return cls(
            mean, root[:, order], df, form.residual_length, form.N, np.flatnonzero(order >= p)
        )

    def on(self, df: float, factor: float) -> "GivenEffects":
        """The same with other degrees of freedom, and a factor on the variance."""
        return replace(self, df=df, root=self.root * np.sqrt(factor))

    def variance(self, t: Array, rng: np.random.Generator) -> Array:
        """A draw of σ² for each row of t."""
        squares = self.residual_length**2 * (1 + (t**2).sum(axis=1))
        return np.asarray(squares / rng.chisquare(self.N, len(t)))

    def sample(self, t: Array, rng: np.random.Generator) -> Sample:
        """A draw of everything for each row of t."""
        omega, sigma2 = _omega(t), self.variance(t, rng)
        if self.df == self.N:  # the t's scale is σ itself
            scale = np.sqrt(sigma2 * self.N / (omega**2).sum(axis=1)) / self.residual_length
        else:
            scale = np.sqrt(self.df / rng.chisquare(self.df, len(t)))
        beta, r = omega @ self.mean.T, self.root.shape[2]
        step = max(SMALL_BLOCK // max(r, 1), 256)
        for rows in (slice(start, start + step) for start in range(0, len(t), step)):
            noise = rng.standard_normal((len(t[rows]), r))
            for root, w in zip(self.root, omega[rows].T * scale[rows], strict=True):
                beta[rows] += noise @ root.T * w[:, None]
        return Sample(beta, {"sigma2": sigma2})


class SideBySide(Stacked):
    """The marginals of the coefficients. One search finds all the quantiles that a table shows."""

    @cached_property
    def _usual(self) -> Array:
        return super().ppf(np.append(CENTRAL, [0.025, 0.975])[:, None])

    def ppf(self, q: Array) -> Array:
        return self._usual[:3].copy() if np.array_equal(q, CENTRAL) else super().ppf(q)

    def interval(self, alpha: float) -> tuple[Array, Array]:
        if alpha != 0.05:
            return super().interval(alpha)
        return self._usual[3].copy(), self._usual[4].copy()


@dataclass(frozen=True, eq=False)
class OneEffect(Posterior):
    """The posterior for one endogenous regressor, whose marginals are found by quadrature."""

    angle: Angle
    given: GivenEffects
    tail_index: float  # 1 for Cauchy tails, or ∞ under a stated prior
    seed: int

    @property
    def parameters(self) -> tuple[str, ...]:
        return ("sigma2",)

    @cached_property
    def _median(self) -> Array:
        return np.tan(self.angle.quantile(np.array([0.5]), np.ones(1)))

    def centre(self) -> Array:
        """The median effect, and the controls' coefficients that go with it."""
        return np.asarray(self.given.mean @ _omega(self._median))

    def truncated(self, region: Region) -> tuple[Posterior, Estimate]:
        """The region has only lower bounds, and involves only the effect."""
        rows = region.A @ self.given.mean - np.outer(region.lower, [0, 1])
        angle, log_region = self.angle.given(rows)
        return replace(self, angle=angle), Estimate(log_region)

    def cov(self) -> Array:
        (t, weights), given = self.angle.rule, self.given
        omega = _omega(t[:, None])
        second, first = (omega.T * weights) @ omega, weights @ omega
        within = np.einsum("ij,iar,jbr->ab", second, given.root, given.root, optimize=True)
        between = given.mean @ (second - np.outer(first, first)) @ given.mean.T
        return existing_spread(between + within * t_variance(given.df), self.tail_index)

    def predictive(self, conditional: Conditional) -> Distribution:
        A, shift, noise, _ = conditional({})
        given, parts = self.given, list[tuple[np.ndarray, Distribution]]()
        slope, origin = -(A @ given.mean[:, 0]), A @ given.mean[:, 1] + shift
        # The variance is |rising t − level|² + own (1 + t²).
        rising, level = A @ given.root
        own = noise * given.residual_length**2 / given.N + np.zeros(len(A))
        growth = np.vecdot(rising, rising) + own
        noisy = growth > 0
        centre = np.vecdot(rising, level) / np.where(noisy, growth, 1)
        floor = ((rising * centre[:, None] - level) ** 2).sum(axis=1) + own * (1 + centre**2)
        floor = np.maximum(floor, CANCELLATION * growth)
        if len(at := np.flatnonzero(noisy)):
            shape = origin[at], slope[at], floor[at], growth[at], centre[at], given.df
            parts.append((at, GivenEffect(self.angle, min(self.tail_index, given.df), *shape)))
        if len(at := np.flatnonzero(~noisy & (slope != 0))):
            parts.append((at, Effect(self.angle, self.tail_index, origin[at], slope[at])))
        if len(at := np.flatnonzero(~noisy & (slope == 0))):
            point = origin[None, at]
            parts.append((at, StudentMixture(np.ones(1), point, np.zeros_like(point), np.inf)))
        return parts[0][1] if len(parts) == 1 else SideBySide(parts)

    @cached_property
    def _variance(self) -> Empirical:
        levels = (np.arange(_VARIANCE_DRAWS)[:, None] + 0.5) / _VARIANCE_DRAWS
        t = np.tan(self.angle.rough_quantile(levels))
        draws = self.given.variance(t, np.random.default_rng(self.seed))
        return Empirical(draws[:, None], 0, min(self.tail_index, self.given.N) / 2)

    def parameter(self, name: str, power: float = 1.0) -> Distribution:
        return self._variance.power(power)

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        return self.given.sample(np.tan(self.angle.rough_quantile(rng.random((size, 1)))), rng)


@dataclass(frozen=True)
class SeveralEffects(Draws):
    """The posterior for several endogenous regressors, as independent draws."""

    given: GivenEffects = field(kw_only=True)

    @classmethod
    def of(
        cls, t: Array, given: GivenEffects, tail_index: float, rng: np.random.Generator
    ) -> "SeveralEffects":
        variance = {"sigma2": min(tail_index, given.N) / 2}
        return cls(given.sample(t, rng), min(tail_index, given.df), variance, given=given)

    def centre(self) -> Array:
        """The median effects, and the controls' coefficients that go with them."""
        mean, own = self.given.mean, self.given.effects
        medians = Empirical(self.draws.beta[:, own]).ppf(np.array([0.5]))
        return np.asarray(mean @ _omega(np.linalg.solve(mean[own, :-1], mean[own, -1] - medians)))

    def predictive(self, conditional: Conditional) -> Distribution:
        """The draws' own predictions. `Draws` would move them to their mean, which is unstable."""
        A, shift, noise, _ = conditional({})
        if not np.any(noise):
            return self.linear(A, shift)
        means, sigma = self.draws.beta @ A.T + shift, np.sqrt(self.draws.parameters["sigma2"])
        errors = np.random.default_rng(0).standard_normal(len(sigma)) * sigma
        draws = means + errors[:, None] * np.sqrt(noise)
        return _NewResponses(draws, 0, self.tail_index, means=means, sigma=sigma, noise=noise)


@dataclass(frozen=True, kw_only=True)
class _NewResponses(Empirical):
    """Draws of responses that are normal given the parameters, so their density needs no kernel."""

    means: Array
    sigma: Array
    noise: Array | float

    def logpdf(self, x: Array) -> Array:
        weights, scales = np.full(len(self.sigma), 1 / len(self.sigma)), self.sigma[:, None]
        scales = np.broadcast_to(scales * np.sqrt(self.noise), self.means.shape)
        return StudentMixture(weights, self.means, scales, np.inf).logpdf(x)
