"""The expected response whose changes `margins` averages, where it is not x'β itself."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.design import Rows
from bayesreg.design.regressors import log_argument
from bayesreg.exceptions import BayesRegError
from bayesreg.likelihoods.linear import LinearLikelihood, given_effects
from bayesreg.likelihoods.outcomes.likelihood import OutcomeLikelihood
from bayesreg.likelihoods.problem import Problem, Solution
from bayesreg.posterior.base import Sample
from bayesreg.results.margins.averages import Response, Slope
from bayesreg.results.margins.request import Request

_MOST_NEGATIVE = 0.01  # the share of draws in which a row's expected response may be negative


def logged(problem: Problem) -> str | None:
    """The y of a linear model of log(y), whose elasticities are linear in β."""
    linear = isinstance(problem.likelihood, LinearLikelihood)
    return log_argument(problem.likelihood.design.response) if linear else None


def expected_response_of(
    solution: Solution, request: Request
) -> tuple[Response | None, Sequence[Any]]:
    """The function to average, or None if it is linear; and its outcomes, if it has several."""
    problem, design = solution.problem, solution.problem.likelihood.design
    if isinstance(likelihood := problem.likelihood, OutcomeLikelihood):
        response = likelihood.response_and_slope
        shown = partial(_in_logs, response) if request.elasticity else response
        return shown, likelihood.outcome.shares
    if not request.elasticity or logged(problem):
        return None, ()
    if absorbed := [name for name in request.at if name in design.absorbed_columns]:
        raise BayesRegError(
            f"An elasticity depends on each row's own effect of {absorbed[0]}, so at cannot set "
            f"it. Use by={absorbed[0]!r}."
        )
    return partial(_in_logs, partial(_linear, design.statistic.absorbed)), ()


def slope_of(problem: Problem, request: Request) -> Slope | None:
    """That function's derivative, where it can be had without the function."""
    if isinstance(problem.likelihood, OutcomeLikelihood) and not request.elasticity:
        return problem.likelihood.slope
    return None


def _linear(absorbed: Any, rows: Rows, sample: Sample) -> tuple[Array, Array]:
    mean = given_effects(rows, absorbed)
    return (sample.beta @ mean.A.T + mean.shift)[None], np.ones(())


def _in_logs(response: Response, rows: Rows, sample: Sample) -> tuple[Array, Array]:
    """log μ and its derivative."""
    mean, slope = response(rows, sample)
    if ((mean <= 0).mean(axis=1) > _MOST_NEGATIVE).any():
        raise BayesRegError(
            "An elasticity divides by the expected response, which may be zero or negative in "
            "some rows. Use at= or data= to keep to rows where it is well above zero, or fit "
            "the log of the response."
        )
    return np.log(np.abs(mean)), slope / mean
