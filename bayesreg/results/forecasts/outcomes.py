"""Dynamic forecasts of a binary, counted or censored response, whose lags enter its index x'β."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.design import Rows
from bayesreg.design.dynamics import Period
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.empirical import Empirical
from bayesreg.likelihoods.outcomes.likelihood import OutcomeLikelihood
from bayesreg.posterior.base import Sample
from bayesreg.posterior.draws import Draws
from bayesreg.results.forecasts.base import Forecast

_INNER_PATHS = 100  # for each draw, over which its expected response is averaged
_MEAN_DRAWS = 2000


@dataclass(frozen=True)
class OutcomeForecast(Forecast):
    """Each draw of the parameters gives a path of responses, and so an index for each row."""

    @property
    def _likelihood(self) -> OutcomeLikelihood:
        self.solution.problem.require("forecast")
        likelihood = self.solution.problem.likelihood
        assert isinstance(likelihood, OutcomeLikelihood)
        return likelihood

    def _given(self, sample: Sample, index: Array, at: Indices) -> tuple[Rows, Sample]:
        """Some rows as a regression on their own dummies, whose coefficients are their indices."""
        rows = replace(self.rows.take(at), X=np.eye(len(at)))
        return rows, Sample(np.nan_to_num(index), sample.parameters)

    def _paths(self, sample: Sample, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """The (S, m) indices x'β, the responses, and their predictions given the indices."""
        varying, outcome = self.dynamics.varying, self._likelihood.outcome
        index = sample.beta[:, ~varying] @ self._fixed.T
        index[:, self.weightless] = np.nan
        offset = np.zeros(len(self.rows.X)) if self.rows.offset is None else self.rows.offset
        y, others = np.empty_like(index), {k: v[:, None] for k, v in sample.parameters.items()}

        def respond(period: Period) -> Array:
            at = period.rows
            index[:, at] += np.einsum("smk,sk->sm", period.X, sample.beta[:, varying])
            drawn = outcome.draw(np.nan_to_num(index[:, at]) + offset[at], others, rng)
            y[:, at] = np.where(np.isnan(index[:, at]), np.nan, drawn)
            return y[:, at]

        self.dynamics.simulate(len(index), respond)
        with np.errstate(all="ignore"):
            return index, y, outcome.predictions[self._likelihood.which](index + offset, others)

    def _expected(self, sample: Sample, rng: np.random.Generator) -> Array:
        total = sum(self._paths(sample, rng)[2] for _ in range(_INNER_PATHS))
        return np.asarray(total / _INNER_PATHS)

    @cached_property
    def _draws(self) -> tuple[Sample, Array]:
        rng = self.solution.problem.simulation.rng("forecast")
        sample = self.solution.posterior.sample(self._size, rng)
        return sample, self._paths(sample, rng)[0]

    @cached_property
    def _means(self) -> Array:
        rng = self.solution.problem.simulation.rng("inner paths")
        return self._expected(self._draws[0].take(slice(_MEAN_DRAWS)), rng)

    @cached_property
    def complete(self) -> Mask:
        rng = np.random.default_rng(0)
        return np.asarray(~np.isnan(self._paths(self.solution.posterior.sample(1, rng), rng)[0][0]))

    def distribution(self, at: Indices, obs: bool, one_step: float) -> Distribution:
        if not obs:
            return Empirical(self._means[:, at])
        rows, sample = self._given(self._draws[0], self._draws[1][:, at], at)
        return self._likelihood.predictive(Draws(sample), rows, slice(None), fitted=False, obs=True)

    def sample(self, size: int, rng: np.random.Generator, obs: bool) -> Array:
        sample = self.solution.posterior.sample(size, rng)
        return self._paths(sample, rng)[1] if obs else self._expected(sample, rng)
