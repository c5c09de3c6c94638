"""Leave-one-out prediction: exact where the likelihood allows, else by importance sampling."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Indices
from bayesreg._util.progress import progress_bar
from bayesreg._util.tolerances import BLOCK
from bayesreg.exceptions import listing, warn
from bayesreg.inference.psis import smoothed_loo
from bayesreg.likelihoods.base import Pointwise
from bayesreg.likelihoods.normal import NormalErrors
from bayesreg.likelihoods.problem import Solution

_UNRELIABLE = 0.7  # Pareto's k (Vehtari, Gelman and Gabry 2017)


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
    freq_weights : Series or None
        How many times each row counts in the totals. One of its observations is left out at a time.

    Examples
    --------
    >>> import bayesreg as br
    >>> loo = br.bayes_ols("rating ~ complaints", br.datasets.load("attitude")).loo()
    >>> len(loo.pointwise), loo.elpd < 0
    (30, True)
    """

    pointwise: "pd.Series[float]"
    pareto_k: "pd.Series[float] | None" = None
    freq_weights: "pd.Series[int] | None" = None

    @property
    def _scored(self) -> tuple[Array, Indices]:
        """The values that are not NaN, and how many observations have each."""
        values, given = self.pointwise.to_numpy(float), self.freq_weights
        counts = np.ones(len(values), np.intp) if given is None else np.asarray(given, np.intp)
        return np.asarray(values[~np.isnan(values)], float), counts[~np.isnan(values)]

    @property
    def elpd(self) -> float:
        """The expected log predictive density: the sum of `pointwise` over the observations."""
        values, counts = self._scored
        return float(np.sum(values * counts))

    @property
    def se(self) -> float:
        """The standard error of `elpd` over observations."""
        return error_of_sum(*self._scored)

    def __repr__(self) -> str:
        how = "exact" if self.pareto_k is None else f"PSIS, largest k {self.pareto_k.max():.2f}"
        rows = self._scored[1].sum()
        return f"Leave-one-out elpd {self.elpd:.2f} (se {self.se:.2f}; {rows:,} rows; {how})"


def error_of_sum(values: Array, counts: Indices) -> float:
    """The standard error of a sum of independent values, each of which occurs `counts` times."""
    if not len(values):
        return np.nan
    return float(np.sqrt(counts @ (values - np.average(values, weights=counts)) ** 2))


def leave_one_out(solution: Solution) -> LooResults:
    """Each row's log density given the others: exact, or by Pareto-smoothed importance sampling."""
    problem = solution.problem
    problem.require("loo")
    likelihood = problem.likelihood
    assert isinstance(likelihood, Pointwise)
    design, frequencies = problem.likelihood.design, None
    if design.counted:
        blocks = design.fold_rows(
            lambda r: [pd.Series(r.counts, r.index)], list.__add__, expand=False
        )
        frequencies = pd.concat(blocks)
    if isinstance(likelihood, NormalErrors):
        exact = likelihood.exact_loo(problem.regression, problem.routine, problem.region)
        if exact is not None:
            return LooResults(exact, None, frequencies)
    rows, simulation = design.rows(expand=False), problem.simulation
    sample = solution.posterior.simulate(simulation.draws, simulation.rng("loo"))
    sample = sample.take(slice(simulation.draws))
    index, step = rows.index, max(BLOCK // len(sample.beta), 16)
    densities, pareto_k = np.empty((2, len(index)))
    with progress_bar(simulation.progress, "Leaving out", len(index), "row") as tick:
        for start in range(0, len(index), step):
            part = slice(start, start + step)
            values = likelihood.log_likelihood(sample, rows.take(part))
            densities[part], pareto_k[part] = smoothed_loo(values)
            tick(values.shape[1])
    if len(unreliable := index[pareto_k > _UNRELIABLE]):
        warn(
            f"Leave-one-out is unreliable for rows {listing(unreliable.tolist())}, which are too "
            f"influential to reweight (Pareto k above {_UNRELIABLE}). Refit without each of them "
            "and use get_prediction(row).logpdf(y), or hold out a test set."
        )
    return LooResults(
        pd.Series(densities, index.view()), pd.Series(pareto_k, index.view()), frequencies
    )
