"""Leave-one-out prediction: exact where the likelihood allows, else by importance sampling."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesreg.exceptions import BayesRegError, listing, warn
from bayesreg.inference.loo import smoothed_loo
from bayesreg.likelihoods.base import Pointwise
from bayesreg.likelihoods.normal import NormalErrors
from bayesreg.likelihoods.problem import Solution

_UNRELIABLE = 0.7  # Pareto's k (Vehtari, Gelman and Gabry 2017)
_MOST_NUMBERS = 200_000_000


@dataclass(frozen=True, eq=False, repr=False)
class LooResults:
    """Leave-one-out cross-validation: each row predicted from the others. Larger `elpd` is better.

    Attributes
    ----------
    pointwise : Series
        log p(yᵢ | the other rows). It is NaN for a row that is alone in its absorbed level, and
        such rows are left out of the totals.
    pareto_k : Series or None
        The reliability of each value, where they are simulated; None where they are exact.

    Examples
    --------
    >>> import bayesreg as br
    >>> loo = br.bayes_ols("rating ~ complaints", br.datasets.load("attitude")).loo()
    >>> len(loo.pointwise), loo.elpd < 0
    (30, True)
    """

    pointwise: "pd.Series[float]"
    pareto_k: "pd.Series[float] | None" = None

    @property
    def elpd(self) -> float:
        """The expected log predictive density: the sum of `pointwise`."""
        return float(self.pointwise.sum())

    @property
    def se(self) -> float:
        """The standard error of `elpd` over rows."""
        return float(np.sqrt(self.pointwise.count()) * self.pointwise.std(ddof=0))

    def __repr__(self) -> str:
        how = "exact" if self.pareto_k is None else f"PSIS, largest k {self.pareto_k.max():.2f}"
        rows = self.pointwise.count()
        return f"Leave-one-out elpd {self.elpd:.2f} (se {self.se:.2f}; {rows:,} rows; {how})"


def leave_one_out(solution: Solution) -> LooResults:
    """Each row's log density given the others: exact, or by Pareto-smoothed importance sampling."""
    problem = solution.problem
    problem.require("loo")
    likelihood = problem.likelihood
    assert isinstance(likelihood, Pointwise)
    if isinstance(likelihood, NormalErrors):
        exact = likelihood.exact_loo(problem.regression, problem.routine, problem.region)
        if exact is not None:
            return LooResults(exact)
    simulation, n = problem.simulation, problem.likelihood.design.statistic.n
    if n * simulation.draws > _MOST_NUMBERS:
        raise BayesRegError(
            f"This fit's loo needs a likelihood for each of {n:,} rows at each of "
            f"{simulation.draws:,} draws, and the limit is {_MOST_NUMBERS:,}. Use fewer draws, or "
            "hold out a test set and use get_prediction(test).logpdf(y)."
        )
    sample = solution.posterior.simulate(simulation.draws, simulation.rng("loo"))
    sample = sample.take(slice(simulation.draws))
    values = likelihood.log_likelihood(sample)
    scored = ~np.isnan(values[0])
    densities, pareto_k = np.full(n, np.nan), np.full(n, np.nan)
    densities[scored], pareto_k[scored] = smoothed_loo(values[:, scored])
    index = problem.likelihood.fitted(solution.posterior)[0]
    if len(unreliable := index[pareto_k > _UNRELIABLE]):
        warn(
            f"Leave-one-out is unreliable for rows {listing(unreliable.tolist())}, which are too "
            f"influential to reweight (Pareto k above {_UNRELIABLE}). Refit without each of them "
            "and use get_prediction(row).logpdf(y), or hold out a test set."
        )
    return LooResults(pd.Series(densities, index.view()), pd.Series(pareto_k, index.view()))
