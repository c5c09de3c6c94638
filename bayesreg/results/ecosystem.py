"""Hands a fit to ArviZ. Table packages need nothing more than its statsmodels attributes."""

from contextlib import suppress
from typing import Any

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.exceptions import BayesRegError, PriorError
from bayesreg.likelihoods.base import Pointwise
from bayesreg.posterior.base import Sample
from bayesreg.report.arviz_tree import arviz, data_tree
from bayesreg.results.estimates import Estimates

_CHAINS = 4  # independent draws are cut into chains, since R-hat needs several
_MOST_CELLS = 10**8  # draws times rows: 0.8 GB for each of two groups


class Ecosystem(Estimates):
    """Exports of a fit."""

    def to_arviz(self, *, pointwise: bool = True) -> Any:
        """The fit as an ArviZ 1.x `DataTree`. It needs Python 3.12 and the `arviz` extra.

        The groups are `posterior`, `posterior_predictive`, `observed_data`, `log_likelihood`
        unless the fit has none for single rows, and `prior` if that is proper. A sampler gives its
        own chains; an exact fit gives `draws` independent draws, as four chains.

        Parameters
        ----------
        pointwise : bool
            False leaves out the groups that have a value for every row.
        """
        arviz()
        problem, posterior = self._solution.problem, self._solution.posterior
        rng, sample = problem.simulation.rng("arviz"), posterior.stored_draws()
        if sample is None or not sample.chains:
            size = problem.simulation.draws // _CHAINS * _CHAINS
            sample = posterior.sample(size, rng)._replace(chains=_CHAINS)
        names = [*self.model.design.names, *self.posterior._labels([*sample.parameters, "sigma"])]
        values = [*sample.beta.T, *sample.parameters.values(), sample.parameters["sigma2"] ** 0.5]
        # Copies, so that editing the tree cannot change a sampler's stored draws.
        draws = [column.reshape(sample.chains, -1).copy() for column in values]
        groups = {"posterior": dict(zip(names, draws, strict=True))}
        for name in self._index[self._no_spread]:
            del groups["posterior"][name]
        with suppress(PriorError):
            prior = self.prior.sample(len(sample.beta), rng)
            groups["prior"] = {str(name): np.array([prior[name]]) for name in prior}
            groups["prior"][names[-1]] = groups["prior"][names[len(self._index)]] ** 0.5
        if not pointwise:
            return data_tree(groups, {}, self.model.design.response, self._index[:0])
        return data_tree(
            groups, self._by_row(sample, rng), self.model.design.response, self._fitted[0]
        )

    def _by_row(self, sample: Sample, rng: np.random.Generator) -> dict[str, Array]:
        if (cells := len(sample.beta) * self.nobs) > _MOST_CELLS:
            raise BayesRegError(
                f"{len(sample.beta):,} draws for each of {self.nobs:,} rows would take "
                f"{16 * cells / 1e9:,.1f} GB. Use to_arviz(pointwise=False) for the parameters "
                "alone and fit.loo() for leave-one-out, or fit with fewer draws."
            )
        likelihood, rows = self._solution.problem.likelihood, self.model.design.rows()
        groups = {"posterior_predictive": likelihood.simulate(rows, sample, rng, fitted=True)}
        if isinstance(likelihood, Pointwise):
            values = likelihood.log_likelihood(sample)
            if not np.isnan(values).any():
                groups["log_likelihood"] = values
        shape = sample.chains, -1, self.nobs
        return {"observed_data": rows.y, **{g: v.reshape(shape) for g, v in groups.items()}}
