"""A fit as ArviZ's DataTree: one variable a parameter, by chain and draw."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array
from bayesreg._util.progress import Progress, progress_bar
from bayesreg._util.tolerances import BLOCK, SMALL_BLOCK
from bayesreg.design import Design, Rows
from bayesreg.exceptions import BayesRegError, PriorError
from bayesreg.likelihoods.base import Likelihood, Pointwise
from bayesreg.posterior.base import Sample
from bayesreg.results.prior_view import PriorView
from bayesreg.results.views import PosteriorView, View

_CHAINS = 4  # independent draws are cut into chains, since R-hat needs several
_MOST_CELLS = 10**8  # draws times rows: 0.8 GB for each of two groups
_FEWEST_DRAWS = 250  # in a block, since each block simulates the series of a panel one by one
_DRAWS, _ROWS = ["chain", "draw"], "observation"
_RESERVED = (*_DRAWS, "sample", _ROWS)


def data_tree(posterior: PosteriorView, prior: PriorView, pointwise: bool) -> Any:
    """The groups of parameters and, if `pointwise`, those with a value for every row."""
    arviz, problem = _arviz(), posterior.problem
    rng, sample = problem.simulation.rng("arviz"), posterior.joint.stored_draws()
    if sample is None or not sample.chains:
        size = problem.simulation.draws // _CHAINS * _CHAINS
        sample = posterior.joint.sample(size, rng)._replace(chains=_CHAINS)
    unanswered = np.array(problem.prior.names)[problem.unanswered[1]]
    draws = posterior.labelled(sample).drop(columns=unanswered)
    groups = {"posterior": _variables(posterior, draws, sample.chains)}
    before = None
    with suppress(PriorError):
        prior.sample(1, seed=0)  # refuses an improper prior
        before = prior.joint.sample(len(draws), rng)
        groups["prior"] = _variables(prior, prior.labelled(before), 1)
    tree, progress = arviz.from_dict(groups, sample_dims=_DRAWS), problem.simulation.progress
    if pointwise:
        tree.update(_by_row(problem.likelihood, sample, rng, progress))
    if pointwise and before is not None and problem.likelihood.design.absorbed is None:
        unseen = problem.likelihood.before_data()
        rows = unseen.design.rows()
        simulated = _replicates(unseen, rows, before, rng, progress)[None]
        tree.update(_row_tree(unseen.design, rows, {"prior_predictive": simulated}))
    return tree


def _variables(view: View, draws: pd.DataFrame, chains: int) -> dict[str, Array]:
    """Each parameter's draws as (chains, draws), with σ beside any σ²."""
    if view.problem.has_variance:
        *_, sigma2, sigma = view.labels(["sigma2", "sigma"])
        draws[sigma] = draws[sigma2] ** 0.5
    return {_variable(str(name)): np.array(v).reshape(chains, -1) for name, v in draws.items()}


def _by_row(
    likelihood: Likelihood, sample: Sample, rng: np.random.Generator, progress: Progress
) -> Any:
    """A tree of the observed responses, their replicates, and any log likelihood of each."""
    design, draws = likelihood.design, len(sample.beta)
    n = design.statistic.n
    if draws * n > _MOST_CELLS:
        raise BayesRegError(
            f"{draws:,} draws for each of {n:,} rows would take "
            f"{16 * draws * n / 1e9:,.1f} GB. Use to_arviz(pointwise=False) for the parameters "
            "alone and fit.loo() for leave-one-out, or fit with fewer draws."
        )
    rows, shape = design.rows(), (sample.chains, -1, n)
    replicated = _replicates(likelihood, rows, sample, rng, progress)
    groups = {"observed_data": rows.y, "posterior_predictive": replicated.reshape(shape)}
    if isinstance(likelihood, Pointwise):
        values = _in_blocks(likelihood.log_likelihood, rows, sample, progress, by_rows=True)
        if not np.isnan(values).any():
            groups["log_likelihood"] = values.reshape(shape)
    return _row_tree(design, rows, groups)


def _replicates(
    likelihood: Likelihood, rows: Rows, sample: Sample, rng: np.random.Generator, progress: Progress
) -> Array:
    simulate = partial(likelihood.simulate, rng=rng, fitted=True)
    return _in_blocks(simulate, rows, sample, progress, by_rows=likelihood.independent_rows)


def _in_blocks(
    function: Callable[..., Array], rows: Rows, sample: Sample, progress: Progress, *, by_rows: bool
) -> Array:
    """The (draws, n) values of a function, a few rows or a few draws at a time to spare memory."""
    S, n = len(sample.beta), len(rows.y)
    values = np.empty((n, S) if by_rows else (S, n))
    step = max(SMALL_BLOCK // S, 1) if by_rows else max(BLOCK // n, _FEWEST_DRAWS)
    with progress_bar(progress, "Simulating", values.size, "value") as tick:
        for at in (slice(start, start + step) for start in range(0, len(values), step)):
            if by_rows:
                values[at] = function(rows=rows.take(at), sample=sample).T
            else:
                values[at] = function(rows=rows, sample=sample.take(at))
            tick(values[at].size)
    return values.T if by_rows else values


def _row_tree(design: Design, rows: Rows, groups: dict[str, Array]) -> Any:
    response, n = _variable(design.response), len(rows.y)
    usable = rows.index.is_unique and rows.index.nlevels == 1
    data = {group: {response: values} for group, values in groups.items()}
    labels = {_ROWS: rows.index.to_numpy() if usable else range(n)}
    return _arviz().from_dict(data, sample_dims=_DRAWS, dims={response: [_ROWS]}, coords=labels)


def _variable(name: str) -> str:
    """A name that a tree accepts: "/" would be read as a path, and dimensions have their own."""
    return f"{name} (variable)" if name in _RESERVED else name.replace("/", "∕")


def _arviz() -> Any:
    """ArviZ 1.x, or the way to get it."""
    if sys.version_info < (3, 12):
        raise ImportError(
            "to_arviz needs ArviZ 1.x, which needs Python 3.12 or later. Under that Python, run "
            'pip install ".[arviz]" in a clone of bayesreg. fit.sample(size), fit.loo() and '
            "fit.diagnostics() need no ArviZ."
        )
    try:
        import arviz_base
    except ImportError as error:
        raise ImportError(
            'to_arviz needs ArviZ 1.x. Run pip install ".[arviz]" in a clone of bayesreg, or '
            'pip install "arviz>=1".'
        ) from error
    return arviz_base
