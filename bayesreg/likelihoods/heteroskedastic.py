"""Heteroskedastic errors: εᵢ ~ N(0, σ² exp(zᵢ'γ)/wᵢ), Harvey's (1976) multiplicative model.

z is standardised, so σ² is the variance where z is at its mean.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesreg._util.arrays import Array, Indices, single
from bayesreg._util.tolerances import CANCELLATION
from bayesreg.design import Design, ExtraColumns, Rows
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.student import StudentMixture
from bayesreg.exceptions import DataError, FormulaError, PriorError, listing
from bayesreg.inference.base import Inference, Regression
from bayesreg.inference.mcmc.density import differences
from bayesreg.inference.mcmc.errors import ErrorDensity
from bayesreg.inference.mcmc.fit import sample_posterior
from bayesreg.inference.mcmc.joint import Joint
from bayesreg.inference.mcmc.levels import LevelsTarget, rare_levels
from bayesreg.inference.mcmc.normal_errors import NormalErrorsTarget
from bayesreg.inference.mcmc.proposal import Mode
from bayesreg.inference.mcmc.scales import PriorVariances
from bayesreg.inference.mcmc.target import State
from bayesreg.inference.spectrum import Coordinates
from bayesreg.inference.weighting import WeightedRows
from bayesreg.inference.whitening import ErrorCovariance, Whitened
from bayesreg.likelihoods.error_model import IndependentErrors
from bayesreg.likelihoods.linear import SIGMA2, row_weights
from bayesreg.posterior.base import Conditional, LinearPredictive, Parameter
from bayesreg.priors.values import number


@dataclass(frozen=True, eq=False, repr=False)
class Heteroskedastic(IndependentErrors):
    """Normal errors with variance σ² exp(z′γ), for standardised z and γ ~ N(0, sd²).

    Parameters
    ----------
    terms : str
        The right-hand side of a formula for z. σ² stands in for its intercept.
    sd : float, optional
        The prior sd of each γ. The default is twice the ratio of z's sd to its robust sd (from the
        median absolute deviation), kept between 2 and 10. So it is wider for a skewed z.

    Examples
    --------
    >>> import bayesreg as br
    >>> errors = br.Heteroskedastic("lotsize")
    >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"), errors=errors)
    >>> fit.prob("gamma[lotsize] > 0") > 0.99
    True
    """

    terms: str
    sd: float | None = None
    reads_frequencies = True

    def __post_init__(self) -> None:
        if self.sd is not None:
            self._store("sd", number("sd", self.sd))
        if not isinstance(self.terms, str) or not self.terms.strip().removeprefix("~").strip():
            raise PriorError(
                "Heteroskedastic takes the terms that the variance depends on as one string, "
                f'such as "z1 + log(z2)", not {self.terms!r:.60}.'
            )

    @property
    def columns(self) -> ExtraColumns:
        return ExtraColumns(variance=self.terms.strip().removeprefix("~").strip())

    @property
    def description(self) -> str:
        words = f"heteroskedastic errors (variance by {listing(self.design.variance_names, 4)})"
        if self.design.streamed:  # only to say that it is refused
            return words
        sds = [f"{sd:.3g}" for sd in self._prior_sd[:4]] + ["..."] * (len(self._names) > 4)
        return f"{words}, gamma normal with prior sd {', '.join(sds)}"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (SIGMA2, *map(Parameter, self._names))

    @property
    def _names(self) -> tuple[str, ...]:
        return tuple(f"gamma[{term}]" for term in self.design.variance_names)

    @cached_property
    def _mean_and_sd(self) -> tuple[Array, Array]:
        Z, weights = np.asarray(self.rows.Z), row_weights(self.rows) * self.rows.counts
        mean = np.average(Z, axis=0, weights=weights)
        return mean, np.sqrt(np.average((Z - mean) ** 2, axis=0, weights=weights))

    def _standardised(self, rows: Rows, part: slice = slice(None)) -> Array:
        mean, sd = self._mean_and_sd
        return np.asarray((np.asarray(rows.Z)[part] - mean) / sd)

    @cached_property
    def _prior_sd(self) -> Array:
        Z, counts = self._standardised(self.rows), self.rows.counts
        return np.array([self.sd or _default_prior_sd(z, counts) for z in Z.T])

    def check(self) -> None:
        _refuse_response(self.design)
        terms, (mean, sd) = self.design.variance_names, self._mean_and_sd
        if (constant := sd <= CANCELLATION * np.abs(mean)).any():
            raise DataError(
                f"{listing(np.array(terms)[constant].tolist())} does not vary, so the variance "
                "cannot depend on it. Drop it from Heteroskedastic(...)."
            )

    def solve(self, regression: Regression, coords: Coordinates) -> Inference:
        xy, Z = self.weighted_columns(regression, coords), self._standardised(self.rows)
        covariance = LogLinear(xy, Z, self._names, self._prior_sd, self.rows.frequencies)
        scales = PriorVariances.of(regression.prior, regression.posterior_df)
        sd, counts = self._prior_sd, self.rows.counts
        if (codes := rare_levels(Z, sd, counts, scales)) is not None:
            levels = LevelsTarget(covariance, scales, xy, Z, sd, codes, counts)
            return sample_posterior(levels, regression, coords)
        target = HeteroskedasticTarget(
            covariance, covariance.density(), scales, len(regression.prior.flat)
        )
        return sample_posterior(target, regression, coords)

    def conditional(self, rows: Rows, part: slice, *, fitted: bool, obs: bool) -> Conditional:
        X, Z, weights = rows.X[part], self._standardised(rows, part), row_weights(rows)[part]

        def quantities(given: Mapping[str, Array]) -> LinearPredictive:
            if not obs:
                return LinearPredictive(X)
            logs = np.column_stack([given[name] for name in self._names]) @ Z.T
            return LinearPredictive(X, 0.0, np.exp(logs.clip(-300, 300)) / weights)

        return quantities

    def at_mean(self, rows: Rows) -> Rows:
        """The rows with z at its mean, where the variance is σ²/w."""
        return replace(rows, Z=np.tile(self._mean_and_sd[0], (len(rows.X), 1)))

    def relative_sd(self, Z: Array, given: Mapping[str, Array]) -> Array:
        """(S, m) values of exp(z′γ/2), where each of S draws has (m, q) values of z of its own."""
        mean, sd = self._mean_and_sd
        gamma = np.column_stack([given[name] for name in self._names])
        return np.asarray(
            np.exp(np.einsum("smq,sq->sm", (Z - mean) / sd, gamma).clip(-300, 300) / 2)
        )

    def prior_parameters(self) -> Mapping[str, Distribution]:
        return {
            name: StudentMixture(np.ones(1), np.zeros((1, 1)), np.full((1, 1), sd), np.inf)
            for name, sd in zip(self._names, self._prior_sd, strict=True)
        }


class LogLinear(ErrorCovariance):
    """Ω = diag(exp(Zγ)), with independent γ ~ N(0, sd²)."""

    def __init__(
        self,
        rows: Array,
        Z: Array,
        names: tuple[str, ...],
        sd: Array,
        counts: Indices | None = None,
    ) -> None:
        self.total = Z.sum(axis=0) if counts is None else counts @ Z
        self.rows, self._names, self._sd = WeightedRows(rows, Z), names, sd
        self.size, self.height = len(names), self.rows.height

    def density(self) -> "LogLinearDensity":
        return LogLinearDensity(self.rows.columns, self, np.ascontiguousarray(self.rows.Z.T))

    def whiten(self, theta: Array) -> Whitened:
        return Whitened(self.rows(theta), theta @ self.total / -2)

    def log_prior(self, theta: Array) -> Array:
        return np.asarray(-((theta / self._sd) ** 2 + np.log(2 * np.pi * self._sd**2)).sum(1) / 2)

    def named(self, theta: Array) -> dict[str, Array]:
        return dict(zip(self._names, theta.T, strict=True))


@dataclass(frozen=True)
class LogLinearDensity(ErrorDensity):
    """log p(γ) − ½ Σ [zᵢ'γ + eᵢ² exp(−zᵢ'γ)]."""

    covariance: LogLinear
    Z: Array  # (q, n), in the precision of the columns

    @property
    def size(self) -> int:
        return len(self.Z)

    def _approximations(self, trials: State) -> Iterator[Self]:
        (quick,) = super()._approximations(trials)
        yield replace(quick, Z=single(self.Z))

    def _weighted(self, a: Array, theta: Array) -> Iterator[tuple[slice, slice, Array, Array]]:
        """`errors`, and those times exp(−z'γ)."""
        negated = -theta.astype(self.Z.dtype)
        for which, rows, e in self.errors(a):
            logs = np.dot(negated[which], self.Z[:, rows])  # `@` is slow for a single z
            yield which, rows, e, np.multiply(np.exp(logs, out=logs), e, out=logs)

    def log_density(self, a: Array, theta: Array) -> Array:
        total = theta @ self.covariance.total
        for which, _, e, weighted in self._weighted(a, theta):
            total[which] += np.vecdot(e, weighted)
        return np.asarray(self.covariance.log_prior(theta) - total / 2 + self.rounding(a))

    def gradient(self, a: Array, theta: Array) -> tuple[Array, Array]:
        by_a = np.zeros(a.shape)
        by_theta = differences(self.covariance.log_prior, theta) - self.covariance.total / 2
        for which, rows, e, weighted in self._weighted(a, theta):
            by_a[which] -= weighted @ self.columns[:, rows].T
            by_theta[which] += np.multiply(e, weighted, out=e) @ self.Z[:, rows].T / 2
        return by_a, by_theta


class HeteroskedasticTarget(NormalErrorsTarget):
    """The posterior under these errors, where the rows' leverages give a bound on the coupling."""

    covariance: LogLinear
    most_coupling = 1.0  # more than usual, since here each factoring takes a pass over the rows

    def _coupling(self, joint: Joint, mode: Mode) -> float:
        gamma, Z = mode.centre[: self.theta_size], self.covariance.rows.Z
        variances = ((mode.root[: self.theta_size].T @ Z.T) ** 2).sum(axis=0)
        return float((joint.leverage() * np.exp(-Z @ gamma)) @ variances)


def _refuse_response(design: Design) -> None:
    """Refuse a variance that depends on its own row's response, which gives no density."""
    recipe = design.recipe
    assert recipe.response is not None
    names = {name for term in recipe.variance or () for name in term}.difference(design.nonlocals)
    lags = () if design.lags is None else design.lags.calls
    response = set(recipe.response.variables)
    for factor in recipe.factors:
        current = set(factor.variables)
        for call in reversed(lags):  # a difference holds the current value
            if call.difference and call.name in current:
                current.update(call.operand.variables)
        if factor.name in names and response <= current:
            raise FormulaError(
                f"The variance cannot depend on the response, as {factor.name} makes it. Name "
                "regressors or other columns in Heteroskedastic(...)."
            )


def _median(values: Array, counts: Indices) -> float:
    """The median of values that each occur `counts` times."""
    order = np.argsort(values)
    ends = np.cumsum(counts[order])
    return float(values[order[ends.searchsorted([ends[-1] / 2, (ends[-1] + 1) / 2])]].mean())


def _default_prior_sd(z: Array, counts: Indices) -> float:
    """The prior sd of γ: 2 for each robust sd of z, but from 2 to 10 for each ordinary one.

    A few large values inflate the ordinary sd, so that most rows lie within a fraction of it and
    γ must be large to tell them apart. The median absolute deviation is not inflated. The upper
    limit already allows variance ratios of e⁵⁰, and more would only tilt Bayes factors.
    """
    deviations = np.abs(z - _median(z, counts))
    apart = deviations > 1e-6  # ties at the median are left out
    robust_sd = 1.4826 * _median(deviations[apart], counts[apart])
    return float(np.clip(2 / robust_sd, 2, 10))
