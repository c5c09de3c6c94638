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
from bayesreg.design import Rows
from bayesreg.design.dynamics import Dynamics, Period
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.empirical import Empirical, mean_error
from bayesreg.distributions.student import StudentMixture
from bayesreg.exceptions import BayesRegError
from bayesreg.likelihoods.heteroskedastic import Heteroskedastic
from bayesreg.likelihoods.innovations import Errors, simulate_errors
from bayesreg.likelihoods.linear import LinearLikelihood, given_effects
from bayesreg.likelihoods.problem import Solution
from bayesreg.posterior.base import Sample

_QUICK_CELLS = 200_000  # paths times rows: a short forecast takes more paths than `draws`
_MOST_CELLS = 20_000_000
_INNER_PAIRS = 25  # of paths for each draw, where a nonlinear model's mean must be simulated too


class Paths(NamedTuple):
    """(S, m) simulated responses and their parts."""

    y: Array
    mean: Array  # y less its surprise
    loc: Array  # y less its innovation
    scale: Array  # of the innovation
    past: Array | float  # what a differenced response subtracts, if its levels are wanted


@dataclass(frozen=True)
class Forecast:
    """The predictive distribution of new rows that take lags from each other."""

    solution: Solution
    dynamics: Dynamics
    rows: Rows  # with no NaN among the weights
    weightless: Mask  # the rows that lacked a weight, and so have no response to pass on
    levels: bool  # whether to add to a differenced response what it subtracts

    @property
    def _likelihood(self) -> LinearLikelihood:
        likelihood = self.solution.problem.likelihood
        if not isinstance(likelihood, LinearLikelihood):
            raise BayesRegError(
                f"Lags of the response cannot be simulated forward with {likelihood.description}."
            )
        return likelihood

    @cached_property
    def _fixed(self) -> Array:
        return self.dynamics.fixed_columns()

    @cached_property
    def horizons(self) -> Indices:
        """How many simulated periods lie between each row and the data."""
        return self.dynamics.horizons()

    def _errors(self, sample: Sample, rng: np.random.Generator) -> Errors:
        return simulate_errors(self._likelihood, self.rows, sample, int(rng.integers(2**63)))

    def _paths(self, sample: Sample, errors: Errors, sign: int) -> Paths:
        """Run the model forward with these surprises, their opposites, or (at 0) none."""
        varying, likelihood = self.dynamics.varying, self._likelihood
        mean = sample.beta[:, ~varying] @ self._fixed.T + errors.expected
        sd = np.ones_like(mean)  # relative to that of the errors as drawn

        def respond(period: Period) -> Array:
            at = period.rows
            mean[:, at] += np.einsum("smk,sk->sm", period.X, sample.beta[:, varying])
            mean[:, at[self._unanswered(period)]] = np.nan
            if isinstance(likelihood, Heteroskedastic) and period.Z is not None:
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

    def _expected(self, sample: Sample, errors: Errors, rng: np.random.Generator) -> Array:
        """E(y | parameters). If y is linear in its lags, it is the path without surprises."""
        calm, pair = self._paths(sample, errors, 0), self._pair(sample, errors)
        total, centre = np.add(*(p.mean + p.past for p in pair)), calm.mean + calm.past
        if not (np.abs(total / 2 - centre) > 1e-6 * calm.scale + 1e-12 * np.abs(centre)).any():
            return np.asarray(centre)
        for _ in range(_INNER_PAIRS - 1):
            others = self._errors(sample, rng)._replace(expected=errors.expected)
            total += sum(p.mean + p.past for p in self._pair(sample, others))
        return np.asarray(total / (2 * _INNER_PAIRS))

    def sample(self, size: int, rng: np.random.Generator, obs: bool) -> Array:
        """(size, m) joint draws of the responses, or without `obs` of their expectations."""
        sample = self.solution.posterior.sample_for_prediction(size, rng)
        errors = self._errors(sample, rng)
        if not obs:
            return self._expected(sample, errors, rng)
        paths = self._paths(sample, errors, 1)
        return np.asarray(paths.y + paths.past)

    @cached_property
    def _draws(self) -> tuple[Sample, Errors]:
        """The draws behind every summary, which the fit's seed fixes."""
        simulation, count = self.solution.problem.simulation, len(self.rows.X)
        size = int(np.clip(_QUICK_CELLS // count, simulation.draws, 5 * simulation.draws))
        if size * count > _MOST_CELLS:
            raise BayesRegError(
                f"A dynamic forecast of {count:,} rows on {size:,} paths would not fit in memory. "
                f"Predict at most {_MOST_CELLS // size:,} rows a call, with all the periods of a "
                "unit together, or fit with fewer draws."
            )
        rng = simulation.rng("forecast")
        sample = self.solution.posterior.sample_for_prediction(size, rng)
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

    def distribution(self, at: Indices, obs: bool, one_step: Array | float) -> Distribution:
        """Some rows' marginals, which lack any moment that a one-step forecast's tails deny."""
        tail_index = np.minimum(self._tail_index(at), one_step)
        if not obs:
            return Empirical(np.nan_to_num(self._means[:, at]), 0, tail_index)
        loc, scale = (np.nan_to_num(values[:, at], nan=1.0) for values in self._components)
        df, weights = self._draws[1].df, np.full(len(loc), 1 / len(loc))
        df = np.vstack([df, df]) if np.ndim(df) else df
        error = mean_error(np.mean(np.split(loc, 2), axis=0), 0)
        return StudentMixture(weights, loc, scale, df, tail_index, error)

    @cached_property
    def complete(self) -> Mask:
        """The rows that have all their inputs, as do the rows whose responses they need."""
        rng = np.random.default_rng(0)
        sample = self.solution.posterior.sample_for_prediction(1, rng)
        calm = self._paths(sample, self._errors(sample, rng), 0)
        return np.asarray(~np.isnan(calm.y + calm.past)[0])
