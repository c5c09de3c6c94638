"""Dynamic forecasts: yₜ = xₜ'β + εₜ, where xₜ holds responses that must be forecast first.

Each draw of the parameters gives a path, and a mirror image of it whose errors have the opposite
sign. Given its path so far, a response has the distribution of a one-step forecast, so its
predictive distribution is a mixture of those.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.design.dynamics import Period
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.empirical import Empirical
from bayesreg.distributions.sampled import SampledMixture
from bayesreg.distributions.student import t_ppf
from bayesreg.likelihoods.heteroskedastic import Heteroskedastic
from bayesreg.likelihoods.innovations import Errors, simulate_errors
from bayesreg.likelihoods.linear import LinearLikelihood, given_effects
from bayesreg.posterior.base import Sample
from bayesreg.results.forecasts.base import Forecast

_TRIAL_PATHS = 256
_LEAST_PATHS = 2  # moments are unknown if the widest path holds over half of the squares
_WIDEST = 1e8  # in innovations' sds; the quantiles of a wider mixture lose their digits
_INNER_PAIRS = 25  # of paths for each draw, where a nonlinear model's mean must be simulated too


class Paths(NamedTuple):
    """(S, m) simulated responses and their parts."""

    y: Array
    mean: Array  # y less its surprise
    loc: Array  # y less its innovation
    scale: Array  # of the innovation
    past: Array | float  # what a differenced response subtracts, if its levels are wanted


@dataclass(frozen=True)
class LinearForecast(Forecast):
    """The dynamic forecast of a linear model, with any model of its errors."""

    @property
    def _likelihood(self) -> LinearLikelihood:
        likelihood = self.solution.problem.likelihood
        assert isinstance(likelihood, LinearLikelihood)
        return likelihood

    @cached_property
    def horizons(self) -> Indices:
        """How many simulated periods lie between each row and the data."""
        return self.dynamics.horizons()

    def _errors(self, sample: Sample, rng: np.random.Generator) -> Errors:
        return simulate_errors(self._likelihood, self.rows, sample, int(rng.integers(2**63)))

    def _paths(self, sample: Sample, errors: Errors, sign: int, scaled: bool = True) -> Paths:
        """Run the model forward with these surprises, their opposites, or (at 0) none.

        Unless they are `scaled`, heteroskedastic errors keep the size that they were drawn with.
        """
        varying, likelihood = self.dynamics.varying, self._likelihood
        mean = sample.beta[:, ~varying] @ self._fixed.T + errors.expected
        sd = np.ones_like(mean)  # relative to that of the errors as drawn

        def respond(period: Period) -> Array:
            at = period.rows
            mean[:, at] += np.einsum("smk,sk->sm", period.X, sample.beta[:, varying])
            mean[:, at[self._unanswered(period)]] = np.nan
            if scaled and isinstance(likelihood, Heteroskedastic) and period.Z is not None:
                sd[:, at] = likelihood.relative_sd(period.Z, sample.parameters)
            y = mean[:, at] + sign * sd[:, at] * errors.surprise[:, at]
            return np.where(self.weightless[at], np.nan, y)

        past = self.dynamics.simulate(len(mean), respond)
        y = mean + sign * sd * errors.surprise
        loc = y - sign * sd * errors.innovation
        return Paths(y, mean, loc, sd * errors.scale, past if self.levels else 0.0)

    def _unanswered(self, period: Period) -> Mask:
        """The rows that lack a group, or whose mean the data do not identify."""
        rows, varying = self.rows.take(period.rows), self.dynamics.varying
        lacking, estimability = np.zeros(len(rows.X), bool), self.solution.problem.estimability
        for codes in (rows.absorbed, rows.groups):
            if codes is not None:
                lacking |= (codes < 0).reshape(len(lacking), -1).any(axis=1)
        if not estimability.complete:
            X = np.empty_like(rows.X)
            X[:, varying], X[:, ~varying] = period.X[0], self._fixed[period.rows]
            absorbed = self._likelihood.design.statistic.absorbed
            A = given_effects(replace(rows, X=np.nan_to_num(X)), absorbed).A
            lacking |= estimability.lacks_spread(A)
        return np.asarray(lacking)

    def _pair(self, sample: Sample, errors: Errors) -> tuple[Paths, Paths]:
        return self._paths(sample, errors, 1), self._paths(sample, errors, -1)

    def _is_linear(self, sample: Sample, errors: Errors) -> bool:
        """Whether opposite surprises move the first few paths by opposite amounts."""
        few = slice(_TRIAL_PATHS)
        sample, errors = (
            sample.take(few),
            Errors._make(e[few] if np.ndim(e) else e for e in map(np.asarray, errors)),
        )
        calm, up, down = (self._paths(sample, errors, sign, scaled=False) for sign in (0, 1, -1))
        centre = calm.mean + calm.past
        bend = np.abs((up.mean + up.past + down.mean + down.past) / 2 - centre)
        return not (bend > 1e-6 * calm.scale + 1e-12 * np.abs(centre)).any()

    def _expected(self, sample: Sample, errors: Errors, rng: np.random.Generator) -> Array:
        """E(y | parameters). If y is linear in its lags, it is the path without surprises."""
        if self._is_linear(sample, errors):
            calm = self._paths(sample, errors, 0, scaled=False)
            return np.asarray(calm.mean + calm.past)
        total = np.zeros_like(errors.expected)
        for _ in range(_INNER_PAIRS):
            others = self._errors(sample, rng)._replace(expected=errors.expected)
            total += sum(p.mean + p.past for p in self._pair(sample, others))
        return total / (2 * _INNER_PAIRS)

    def sample(self, size: int, rng: np.random.Generator, obs: bool) -> Array:
        sample = self.solution.posterior.sample_for_prediction(size, rng)
        errors = self._errors(sample, rng)
        if not obs:
            return self._expected(sample, errors, rng)
        paths = self._paths(sample, errors, 1)
        return np.asarray(paths.y + paths.past)

    @cached_property
    def _draws(self) -> tuple[Sample, Errors]:
        """The draws behind every summary, which the fit's seed fixes."""
        rng = self.solution.problem.simulation.rng("forecast")
        sample = self.solution.posterior.sample_for_prediction(self._size, rng)
        return sample, self._errors(sample, rng)

    @cached_property
    def _means(self) -> Array:
        return self._expected(*self._draws, self.solution.problem.simulation.rng("inner paths"))

    @cached_property
    def _components(self) -> tuple[Array, Array]:
        pair = self._pair(*self._draws)
        return np.vstack([p.loc + p.past for p in pair]), np.vstack([p.scale for p in pair])

    def _tail_index(self, at: Indices) -> Array:
        """h periods ahead is a polynomial of degree h in β, so it has 1/h of β's moments."""
        varying = np.eye(len(self.dynamics.varying))[self.dynamics.varying]
        if not len(varying):
            return np.full(len(at), np.inf)
        return np.asarray(
            np.min(self.solution.posterior.linear(varying).tail_index) / (self.horizons[at] + 1)
        )

    def distribution(self, at: Indices, obs: bool, one_step: float) -> Distribution:
        values = self._components[0][:, at] if obs else self._means[:, at]
        deviations = np.abs(values - np.median(values, axis=0))
        largest = deviations.max(axis=0)
        with np.errstate(all="ignore"):  # one explosive path can outweigh all the others
            dominated = ((deviations / largest) ** 2).sum(axis=0) < _LEAST_PATHS
        tail_index = np.where(dominated, 0, np.minimum(self._tail_index(at), one_step))
        if not obs:
            return Empirical(values, 0, tail_index)
        scale, df = self._components[1][:, at], self._draws[1].df
        df, weights = (
            np.vstack([df, df]) if np.ndim(df) else df,
            np.full(len(scale), 1 / len(scale)),
        )
        if (largest > _WIDEST * np.median(scale, axis=0)).any():
            rng = self.solution.problem.simulation.rng("innovations")
            shocks = t_ppf(rng.random((len(scale), 1)), df)
            return Empirical(values + scale * shocks, 0, tail_index)
        return SampledMixture(weights, values, scale, df, tail_index)

    @cached_property
    def complete(self) -> Mask:
        rng = np.random.default_rng(0)
        sample = self.solution.posterior.sample_for_prediction(1, rng)
        calm = self._paths(sample, self._errors(sample, rng), 0)
        return np.asarray(~np.isnan(calm.y + calm.past)[0])
