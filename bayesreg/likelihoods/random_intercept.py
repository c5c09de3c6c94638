"""Random intercepts: y = Xβ + the group's effect + noise, where an effect is N(0, σ²τ²).

τ is relative to the noise of a row of average weight, so the weights' units cancel. For a group of
weight W, put s = τ²W/(1 + τ²W). Given the parameters, its effect is N(s(ȳ − x̄'β), σ²s/W).
"""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.design import ExtraColumns, Rows, statistic_of
from bayesreg.distributions.base import Distribution, Stacked
from bayesreg.distributions.empirical import Empirical
from bayesreg.distributions.positive import BetaPrime
from bayesreg.distributions.student import StudentMixture
from bayesreg.exceptions import DataError, IdentificationError, PriorError
from bayesreg.inference.base import Inference, Known, Regression
from bayesreg.inference.error_quadrature import ConjugateGiven
from bayesreg.inference.mcmc.fit import sample_normal
from bayesreg.inference.spectrum import Coordinates
from bayesreg.likelihoods.error_model import PROPER_SIGMA, ErrorModel
from bayesreg.likelihoods.group_covariance import Grouped
from bayesreg.likelihoods.linear import SIGMA2, row_weights
from bayesreg.linalg.least_squares import LeastSquares, least_squares
from bayesreg.linalg.statistic import Statistic
from bayesreg.linalg.triangular import triangle
from bayesreg.posterior.base import (
    COEFFICIENTS,
    Conditional,
    LinearPredictive,
    Parameter,
    Posterior,
    Sample,
)
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.mixture import LogMixing, Mixture, mask_covariance
from bayesreg.priors.hyper import HalfCauchyDensity
from bayesreg.priors.values import number

_GROUPS_AT_ONCE = 256


@dataclass(frozen=True, eq=False, repr=False)
class RandomIntercept(ErrorModel):
    """An effect ~ N(0, σ²τ²) shared by the rows of each group, with τ half-Cauchy(0, scale).

    Parameters
    ----------
    groups : str
        The column that holds each row's group.
    scale : float, optional
        The prior median of τ, the ratio of the effects' sd to the errors'. By default 1.

    Examples
    --------
    >>> import bayesreg as br
    >>> errors = br.RandomIntercept("firm")
    >>> fit = br.bayes_ols("invest ~ value", br.datasets.load("grunfeld"), errors=errors)
    >>> len(fit.random_effects)
    11
    """

    groups: str
    scale: float | None = None
    reads_frequencies = True

    def __post_init__(self) -> None:
        if self.scale is not None:
            self._store("scale", number("scale", self.scale, above=1e-6, most=1e6))
        if not isinstance(self.groups, str) or not self.groups.strip():
            raise PriorError(
                'RandomIntercept takes the name of one column, such as "firm", not '
                f"{self.groups!r:.60}. Put the groups in a column of the data."
            )

    @property
    def columns(self) -> ExtraColumns:
        return ExtraColumns(groups=self.groups)

    @property
    def description(self) -> str:
        prior = f" (tau ~ half-Cauchy(0, {self.scale:.4g}))" if self.scale else ""
        return f"random intercepts by {self.groups}{prior}"

    @property
    def _hyper(self) -> HalfCauchyDensity:
        return HalfCauchyDensity(2 * float(np.log(self.scale or 1)))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return SIGMA2, Parameter(self._name, (0, np.inf))

    @property
    def _name(self) -> str:
        """τ's name, which gives way to a prior's own."""
        taken = self.prior.hyper is not None and self.prior.hyper.name == "tau"
        return "tau_group" if taken else "tau"

    @property
    def levels(self) -> pd.Index:
        """The groups of the fit."""
        assert self.design.levels is not None
        return self.design.levels

    def check(self) -> None:
        if len(self.levels) < 2:
            raise DataError(
                f"{self.groups} has one group, and random intercepts need at least two."
            )

    @cached_property
    def _within(self) -> Statistic:
        """The rows less their groups' means, and those means."""
        return statistic_of(
            self.xy, row_weights(self.rows), self._codes(self.rows), self.rows.counts
        )

    @cached_property
    def _totals(self) -> Array:
        """Each group's weight W. A last entry of zero serves every group that is new."""
        assert self._within.absorbed is not None
        return np.append(self._within.absorbed.weights, 0)

    @cached_property
    def _means(self) -> Array:
        """Each group's mean of [X y], with such a last entry."""
        assert self._within.absorbed is not None
        return np.pad(self._within.absorbed.means, [(0, 1), (0, 0)])

    def before_data(self) -> Self:
        unseen = copy(self)  # a group of no weight is as good as new
        vars(unseen)["_totals"] = 0 * self._totals
        return unseen

    def _codes(self, rows: Rows) -> Indices:
        """Each row's group, where all new groups share the last place."""
        assert rows.groups is not None
        return np.where(rows.groups < 0, len(self.levels), rows.groups.clip(max=len(self.levels)))

    def _tau2(self, given: Mapping[str, Array]) -> Array:
        """The variance of an effect over σ²."""
        return given[self._name][:, None] ** 2 / self.design.statistic.mean_weight

    def solve(self, regression: Regression, coords: Coordinates) -> Inference:
        flat, name = regression.prior.flat, self._name
        within = self._fit_within(regression, flat)
        # Each group that the flat columns cannot absorb gives τ one more moment.
        spread = float(1 + len(self.levels) - flat.sum() + within.rank)
        tail_index = 1.0 if self._sigma_can_vanish(regression) else spread
        split = self._within
        split = split if regression.substitution is None else split.through(regression.substitution)
        covariance = Grouped(split.through(coords), name, self._hyper)
        if regression.prior.conjugate:
            return _integrate_tau(covariance, regression, coords, tail_index)
        found = sample_normal(
            covariance, regression, coords, {name: tail_index}, covariance.density()
        )
        if spread > 2:
            return found
        draws, between = found.posterior, flat.copy()
        assert isinstance(draws, Draws)
        between[flat] = within.dependent
        return replace(found, posterior=GroupDraws(**vars(draws), name=name, between=between))

    def _fit_within(self, regression: Regression, columns: Mask) -> LeastSquares:
        kept = np.append(columns, True)
        within = triangle(regression.columns(self._within.R)[:, kept])
        return least_squares(within, regression.statistic.column_norms[kept])

    def _sigma_can_vanish(self, regression: Regression) -> bool:
        """Whether σ can fall as τ grows with no loss of fit. Refuses a gain, which is improper."""
        prior, G = regression.prior, len(self.levels)
        fit = self._fit_within(regression, prior.flat | (not regression.prior.conjugate))
        if prior.nu > 0 or fit.sse > 0:
            return False
        if fit.rank < regression.statistic.n - G:
            raise IdentificationError(
                f"The fit is perfect within the groups of {self.groups}, so sigma runs to zero and "
                f"the posterior is improper. Use {PROPER_SIGMA}."
            )
        return True

    def _conditional(self, X: Array, codes: Indices, noise: Array | float) -> Conditional:
        totals, means = self._totals[codes], self._means[codes]

        def quantities(given: Mapping[str, Array]) -> LinearPredictive:
            variance = 1 / (1 / self._tau2(given) + totals)
            share = variance * totals
            if (beta := given.get(COEFFICIENTS)) is not None:
                effects = share * (means[:, -1] - beta @ means[:, :-1].T)
                return LinearPredictive(X, effects, variance + noise)
            # With the rows last, NumPy's inner loops are long.
            A = share[:, None] * np.ascontiguousarray(means[:, :-1].T)
            np.subtract(np.ascontiguousarray(X.T), A, out=A)
            return LinearPredictive(A.mT, share * means[:, -1], variance + noise)

        return quantities

    def conditional(self, rows: Rows, part: slice, *, fitted: bool, obs: bool) -> Conditional:
        noise = obs / row_weights(rows)[part]
        return self._conditional(rows.X[part], self._codes(rows)[part], noise)

    def _effects(self, posterior: Posterior, codes: Indices, X: Array) -> list[Distribution]:
        """x'β plus the effect of these groups, in blocks. X has a row for every group."""
        blocks = np.split(codes, np.arange(_GROUPS_AT_ONCE, len(codes), _GROUPS_AT_ONCE))
        return [posterior.predictive(self._conditional(X[block], block, 0.0)) for block in blocks]

    def point_prediction(self, rows: Rows, posterior: Posterior, *, fitted: bool) -> Array:
        # The intercept and an effect can be far less certain than their sum, so find the sum: the
        # group's level at its own mean x. Errors of simulation in each would not cancel.
        codes, levels, means = self._codes(rows), np.zeros(len(self._totals)), self._means[:, :-1]
        if len(known := np.unique(codes[codes < len(self.levels)])):
            effects = self._effects(posterior, known, means)
            levels[known] = np.concatenate([_centre(part) for part in effects])
        return np.asarray((rows.X - means[codes]) @ posterior.centre() + levels[codes])

    def ssr(self, posterior: Posterior) -> float:
        residuals = self.rows.y - self.point_prediction(self.rows, posterior, fitted=True)
        return float((row_weights(self.rows) * self.rows.counts) @ residuals**2)

    def random_effects(self, posterior: Posterior) -> tuple[pd.Index, Distribution]:
        """The groups, and the marginals of their effects."""
        origin = np.zeros_like(self._means[:, :-1])
        parts = self._effects(posterior, np.arange(len(self.levels)), origin)
        if len(parts) == 1:
            return self.levels, parts[0]
        columns = np.split(np.arange(len(self.levels)), _GROUPS_AT_ONCE * np.arange(1, len(parts)))
        return self.levels, Stacked(list(zip(columns, parts, strict=True)))

    def _residual_sums(self, sample: Sample, codes: Indices) -> Array:
        """(S, m) weighted sums of the residuals in these groups."""
        means = self._means[codes]
        return np.asarray((means[:, -1] - sample.beta @ means[:, :-1].T) * self._totals[codes])

    def simulate(
        self, rows: Rows, sample: Sample, rng: np.random.Generator, *, fitted: bool
    ) -> Array:
        labels = np.asarray(rows.groups)
        _, first, member = np.unique(labels, return_index=True, return_inverse=True)
        groups, sigma = self._codes(rows)[first], np.sqrt(sample.parameters["sigma2"])[:, None]
        variance = 1 / (1 / self._tau2(sample.parameters) + self._totals[groups])
        sums = self._residual_sums(sample, groups)
        effects = rng.normal(variance * sums, sigma * np.sqrt(variance))
        mean = sample.beta @ rows.X.T + effects.take(member, axis=1)
        return np.asarray(
            mean + sigma / np.sqrt(row_weights(rows)) * rng.standard_normal(mean.shape)
        )

    def log_likelihood(self, sample: Sample, rows: Rows) -> Array:
        """(S, m) values of log p(yᵢ | the other rows of its group, parameters)."""
        # With r the row's residual, and W and r̄ the weight and mean residual of the others, the
        # error r − τ²Wr̄/(1 + τ²W) has variance σ²(1 + τ²(W + w)) / w(1 + τ²W). Each numerator
        # and denominator is linear in τ², which makes it one matrix product.
        codes, weights = self._codes(rows), row_weights(rows)
        xy, totals = np.column_stack([rows.X, rows.y]), self._totals[codes]
        others, ones = totals - weights, np.ones(len(xy))
        gaps = (totals * (others > 0))[:, None] * (xy - self._means[codes])  # give W(r − r̄)
        sigma2, tau2 = sample.parameters["sigma2"], self._tau2(sample.parameters)[:, 0]
        line = np.vstack([np.ones(len(tau2)), tau2])
        residual = np.vstack([-sample.beta.T, line[0]]) * np.sqrt(np.pi)
        errors = np.hstack([xy, gaps]) @ np.vstack([residual, residual * tau2])
        inflation = np.column_stack([ones, others]) @ line
        spread = (np.column_stack([ones, totals]) / weights[:, None]) @ (2 * np.pi * sigma2 * line)
        errors /= inflation
        heights = np.divide(inflation, spread, out=spread)  # 1 / (2π variance)
        errors *= errors
        errors *= heights
        values = np.log(heights, out=heights)
        values *= 0.5
        values -= errors
        return np.asarray(values.T)

    def joint_log_likelihood(self, sample: Sample) -> float:
        theta = 2 * np.log(sample.parameters[self._name])[:, None]
        return self.whitened_log_likelihood(Grouped(self._within, self._name).whiten(theta), sample)

    def prior_parameters(self) -> Mapping[str, Distribution]:
        density = self._hyper
        return {self._name: BetaPrime(density.tail_indices, density.log_scale, density.power)}


@dataclass(frozen=True)
class GroupMixture(Mixture):
    """The exact posterior, with the heavy tails that very few groups give to whatever grows with τ.

    τ has moments below `tail_index`. From t = `far` on, variances are level or grow as τ².
    """

    tail_index: float = np.inf
    far: float = 0.0

    def predictive(self, conditional: Conditional) -> Distribution:
        marginals = super().predictive(conditional)
        if self.tail_index > 4:
            return marginals
        assert isinstance(marginals, StudentMixture)
        t = np.array([self.far, self.far + 1])
        variance = self.given(t).project(conditional(self.mixed(t)))[1]
        heavy = variance[1] > 2 * variance[0]
        return replace(marginals, mixing_tail_index=np.where(heavy, self.tail_index, np.inf))


@dataclass(frozen=True)
class GroupDraws(Draws):
    """Draws with such tails, for the flat coefficients identified only `between` groups."""

    name: str = field(kw_only=True)
    between: Mask = field(kw_only=True)

    def _limit(self, marginals: Distribution, heavy: Mask) -> Distribution:
        limit = np.where(heavy, self.parameter_tail_indices[self.name], np.inf)
        tail_index = np.minimum(marginals.tail_index, limit)
        if isinstance(marginals, StudentMixture):
            return replace(marginals, mixing_tail_index=tail_index)
        assert isinstance(marginals, Empirical)
        return replace(marginals, tail_index=tail_index)

    def cov(self) -> Array:
        return mask_covariance(super().cov(), self.linear_tail_index(np.eye(len(self.between))))

    def linear_tail_index(self, A: Array) -> Array:
        heavy = np.any(A[:, self.between], axis=1)
        limit = np.where(heavy, self.parameter_tail_indices[self.name], np.inf)
        return np.asarray(np.minimum(super().linear_tail_index(A), limit))

    def predictive(self, conditional: Conditional) -> Distribution:
        far = {name: values[:2] for name, values in self.draws.parameters.items()}
        A, _, noise, _ = conditional(far | {self.name: np.array([1e8, 1e9])})
        spread = noise + ((A[..., self.between] * np.array([[[1e8]], [[1e9]]])) ** 2).sum(axis=2)
        return self._limit(super().predictive(conditional), spread[1] > 2 * spread[0])


def _integrate_tau(
    covariance: Grouped, regression: Regression, coords: Coordinates, tail_index: float
) -> Inference:
    """The exact posterior, by quadrature over t = log τ². τ has moments below `tail_index`."""
    given = ConjugateGiven(covariance, coords, regression, ceiling=np.inf)
    low, high = covariance.starts()[:, 0]
    low, high = min(low, covariance.hyper.log_scale), max(high, covariance.hyper.log_scale)
    scan = np.arange(low - 10, high + 50)
    span = low, max(high, scan[given.log_density(scan).argmax()])
    given = replace(given, ceiling=span[1] + 36, slope=tail_index / 2)
    given, grid = given.on_grid(span, (1.0,) if tail_index > 2 else ())
    mixing = LogMixing(covariance.name, grid, (0.5, tail_index / 2), 0.5)
    posterior = GroupMixture(given, mixing, tail_index=tail_index, far=span[1] + 16)
    return Inference(posterior, Known(grid.log_integral))


def _centre(effects: Distribution) -> Array:
    """The mean, or the median where the tails are too heavy for one."""
    mean = effects.mean()
    return mean if np.isfinite(mean).all() else effects.ppf(np.array([0.5]))
