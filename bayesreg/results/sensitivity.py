"""Prior sensitivity: the fit as every prior sd is multiplied by each of several scales."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import repeat

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesreg._util.checks import as_numbers, check_probability
from bayesreg._util.progress import progress_bar
from bayesreg.exceptions import BayesRegError, ComparisonError, PriorError
from bayesreg.inference.base import Inference
from bayesreg.inference.mcmc.laplace import INDEPENDENCE
from bayesreg.inference.reweighting import Source, pools
from bayesreg.likelihoods.problem import Problem, Solution
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.embedded import Embedded
from bayesreg.priors.values import number
from bayesreg.results.comparability import check_comparable
from bayesreg.results.model import Fit
from bayesreg.results.views import PosteriorView

SCALES = (0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 10.0)
_FEWEST_DRAWS = 1000  # in a run, so that its mixing can be judged


def sensitivity(
    fit: Fit, other: Fit | None, given: ArrayLike, alpha: float, *, factors: bool = True
) -> pd.DataFrame:
    """The means, intervals and log Bayes factor at each scale; by default over the stated prior.

    Without `factors`, which can take as long as the fits, the last are NaN.
    """
    scales = [number("Each scale", scale) for scale in as_numbers("scales", given).ravel().tolist()]
    alpha = check_probability("alpha", alpha)
    if fit.problem.prior.flat.all():
        raise PriorError(
            "Every coefficient is flat, so there is no prior sd to scale. Fit with a prior such "
            "as prior={'x': (mean, sd)}."
        )
    if not scales:
        raise BayesRegError("scales is empty. Give numbers such as [0.5, 1, 2].")
    if other is not None:
        check_comparable(fit, other, "exact")
    names, rows = fit.model.design.names, {}
    # The furthest scales come first, since draws can serve those that lie between two fits.
    inward = sorted(set(scales), key=lambda scale: (-max(scale, 1 / scale), -scale))
    against = repeat(fit.solution) if other is None else _widened(other.solution, inward)
    with progress_bar(fit.problem.simulation.progress, "Refitting", len(inward), "fit") as tick:
        for scale, scaled in zip(inward, _widened(fit.solution, inward), strict=True):
            table = PosteriorView(scaled.problem, scaled.posterior).describe_coefficients(alpha)
            factor = _log_factor(scaled, next(against), other is not None) if factors else np.nan
            rows[scale] = np.append(table[:, [0, 2, 3]].T, factor)
            tick(1)
    columns = [(part, name) for part in ("mean", "ci_lower", "ci_upper") for name in names]
    header = pd.MultiIndex.from_tuples([*columns, ("log_bayes_factor", "")])
    return pd.DataFrame([rows[scale] for scale in scales], pd.Index(scales, name="scale"), header)


def _widened(stated: Solution, scales: list[float]) -> Iterator[Solution]:
    """The solution at each scale. A sampler runs again only where the draws so far cannot serve."""
    sources, problem = _as_sources(stated, 1.0), stated.problem
    for scale in scales:
        if scale == 1 or not sources:
            yield stated.widened(scale)
            continue
        problem.require("sensitivity")
        scaled = replace(problem, prior=problem.prior.widened(scale))
        free = _resampled(sources, scale, problem)
        if not free and (draws := _few_more(sources, scale, stated)):
            sources += _as_sources(_refit(scaled, draws, len(sources)), scale)
            free = _resampled(sources, scale, problem)
        if free:
            yield scaled.solve(scaled.regression.embed(free))
        else:
            yield (solution := _refit(scaled, problem.simulation.draws, len(sources)))
            sources += _as_sources(solution, scale)


def _resampled(sources: list[Source], scale: float, problem: Problem) -> Inference | None:
    # An inequality counts the draws that it keeps, and so must not be given more of the same.
    found = (pool.resample(scale, more=problem.region is None) for pool in pools(sources))
    return next(filter(None, found), None)


def _few_more(sources: list[Source], scale: float, stated: Solution) -> int:
    """The draws that the others fall short by, or 0 if a run of so many would save little."""
    if stated.problem.region is not None or not stated.inference.method.startswith(INDEPENDENCE):
        return 0  # other samplers must still warm up, and then thin a short run more
    lacking = 1.05 - max(pool.effective(scale) for pool in pools(sources))
    draws = stated.problem.simulation.draws
    few = max(lacking * draws, draws / 4, _FEWEST_DRAWS)
    return int(few) if few < 0.6 * draws else 0


def _refit(problem: Problem, draws: int, run: int) -> Solution:
    """Runs from one seed would draw nearly the same points, and pooling would gain nothing."""
    simulation = replace(problem.simulation, draws=draws, seed=problem.simulation.seed + run)
    return replace(problem, simulation=simulation).solve()


def _as_sources(solution: Solution, scale: float) -> list[Source]:
    """The solution's draws, unless it is exact or they are not plain draws of its coefficients."""
    problem, free = solution.problem, solution.inference.posterior
    if isinstance(free, Embedded) and free.space is problem.substitution:
        free = free.free
    if not isinstance(free, Draws) or problem.simulation.gibbs or problem.prior.flat.all():
        return []
    return [Source(scale, problem.regression.prior, free, cache(solution.inference.log_evidence))]


def _log_factor(scaled: Solution, against: Solution, compared: bool) -> float:
    try:
        base = against.log_evidence.value  # first, since its refusal spares all the others
        return scaled.log_evidence.value - base
    except ComparisonError:
        if compared:
            raise
        return np.nan  # none was asked for, and the estimates stand without it
