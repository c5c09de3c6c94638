"""Predictive checks: the data against data sets simulated from the posterior or the prior.

A test statistic T(y), or T(y, θ), has the predictive p-value Pr(T(yʳᵉᵖ, θ) ≥ T(y, θ)). See Gelman,
Meng and Stern (1996).
"""

import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array
from bayesreg._util.checks import check_count, generator
from bayesreg._util.progress import elapsed_time
from bayesreg._util.tolerances import LARGE_BLOCK
from bayesreg.design import Rows, subsample
from bayesreg.distributions.empirical import mean_error
from bayesreg.exceptions import BayesRegError, PriorError
from bayesreg.likelihoods.error_model import ErrorModel
from bayesreg.likelihoods.problem import Solution
from bayesreg.posterior.base import Sample
from bayesreg.report.plots.checks import plot_discrepancies, plot_distributions
from bayesreg.report.plots.data import plot_replicates, plot_shares, plot_statistic
from bayesreg.report.plots.figures import Figure
from bayesreg.results.curves import outcome_labels, rows_shown
from bayesreg.results.prior_predictive import PriorSolution
from bayesreg.results.questions import Probability
from bayesreg.results.views import View

_MOST_REPLICATED = 50_000  # rows in a plot


def predictive_pvalue(
    solution: Solution, view: View, statistic: Any, replicates: int, seed: Any
) -> Probability:
    """The share of simulated data sets whose statistic is at least that of the data."""
    rng, rows = generator(seed), solution.problem.likelihood.design.rows()
    sample = _parameters(solution, check_count("replicates", replicates), rng)
    with elapsed_time(solution.problem.simulation.progress, "Simulating"):
        observed, replicated = _statistics(solution, view, statistic, rows, sample, rng)
    larger = (replicated >= observed).astype(float)
    # A share of 0 or 1 among the replicates is not certainty.
    error = max(mean_error(larger[:, None], sample.chains)[0], 1 / len(larger))
    return Probability(larger.mean(), error)


def predictive_check(
    solution: Solution, view: View, statistic: Any, replicates: int | None, seed: Any, ax: Any
) -> Figure:
    """The responses, or a statistic of them, against simulated data."""
    usual = 40 if statistic is None else 500
    count = check_count("replicates", usual if replicates is None else replicates)
    rng, likelihood = generator(seed), solution.problem.likelihood
    design, of_prior = likelihood.design, isinstance(solution, PriorSolution)
    # An error model may tie rows to each other, and a statistic may read the regressors.
    whole = isinstance(likelihood, ErrorModel) or _takes_parameters(statistic)
    rows = design.rows() if whole else subsample(design, _MOST_REPLICATED)[0]
    sample, note = _parameters(solution, count, rng), rows_shown(len(rows.y), design)
    source = "prior" if of_prior else "fit"
    if statistic is None:
        simulated = _replicates(solution, rows, sample, rng)
        if outcomes := outcome_labels(solution, rows.y):
            return plot_shares(rows.y, simulated, outcomes, design.response, ax, note, source)
        plot = plot_distributions if of_prior else plot_replicates
        return plot(rows.y, simulated, design.response, ax, note)
    observed, replicated = _statistics(solution, view, statistic, rows, sample, rng)
    name = getattr(statistic, "__name__", "statistic").replace("<lambda>", "statistic")
    if _takes_parameters(statistic):
        return plot_discrepancies(observed, replicated, name, ax)
    return plot_statistic(observed[0], replicated, f"{name} of {design.response}", ax, note, source)


def _parameters(solution: Solution, count: int, rng: np.random.Generator) -> Sample:
    """A draw for each replicate. A sampler's stay in order, so that the error allows for them."""
    stored = solution.posterior.stored_draws()
    if stored is None:
        return solution.posterior.sample(count, rng)
    chains = int(stored.chains > 0 or count > len(stored.beta))
    return stored.take(np.arange(count) * len(stored.beta) // count)._replace(chains=chains)


def _replicates(
    solution: Solution, rows: Rows, sample: Sample, rng: np.random.Generator
) -> Iterator[Array]:
    step = max(LARGE_BLOCK // len(rows.y), 1)
    for start in range(0, len(sample.beta), step):
        block = sample.take(slice(start, start + step))
        simulated = solution.problem.likelihood.simulate(rows, block, rng, fitted=True)
        if isinstance(solution, PriorSolution) and not np.isfinite(simulated).all():
            raise PriorError(
                "The prior is so wide that the responses simulated from it overflow. Give it "
                "smaller sds, in the units of each coefficient."
            )
        yield from simulated


def _statistics(
    solution: Solution,
    view: View,
    statistic: Any,
    rows: Rows,
    sample: Sample,
    rng: np.random.Generator,
) -> Array:
    """(2, S): the statistic of the data, and of the replicate, at each draw."""
    simulated = _replicates(solution, rows, sample, rng)
    if not _takes_parameters(statistic):
        observed = _apply(statistic, rows.y.copy())
        return np.array([(observed, _apply(statistic, y)) for y in simulated]).T
    draws = view.labelled(sample)
    thetas = (pd.Series(values, draws.columns) for values in draws.to_numpy())
    pairs = [
        (_apply(statistic, rows.y.copy(), theta.copy()), _apply(statistic, y, theta))
        for y, theta in zip(simulated, thetas, strict=True)
    ]
    return np.array(pairs).T


def _takes_parameters(statistic: Any) -> bool:
    """Whether the function cannot be called without a second argument."""
    try:
        arguments = inspect.signature(statistic).parameters.values()
    except (TypeError, ValueError):  # a built-in, such as min, has no signature
        return False
    return sum(a.default is a.empty and a.kind <= a.POSITIONAL_OR_KEYWORD for a in arguments) == 2


def _apply(statistic: Any, *arguments: Any) -> float:
    value = statistic(*arguments) if callable(statistic) else None
    if np.ndim(value) or np.asarray(value).dtype.kind not in "fiub" or not np.isfinite(value):  # type: ignore[arg-type]
        raise BayesRegError(
            "statistic must be a function that turns an array of responses into one finite "
            "number, such as np.min or scipy.stats.skew."
        )
    return float(value)  # type: ignore[arg-type]
