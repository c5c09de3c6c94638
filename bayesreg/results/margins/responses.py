"""The expected response whose changes `margins` averages, where it is not x'β itself."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayesreg._util.arrays import Array, Indices
from bayesreg.design import Rows
from bayesreg.design.regressors import log_argument
from bayesreg.exceptions import BayesRegError
from bayesreg.likelihoods.linear import LinearLikelihood, given_effects
from bayesreg.likelihoods.outcomes.family import Prediction, Values
from bayesreg.likelihoods.outcomes.likelihood import OutcomeLikelihood
from bayesreg.likelihoods.outcomes.robust import RobustOutcome
from bayesreg.likelihoods.problem import Problem
from bayesreg.posterior.base import Sample
from bayesreg.results.margins.request import Request

_MOST_NEGATIVE = 0.01  # the share of draws in which a row's expected response may be negative
_COSTS = {"count": 0.4, "binary": 1.0, "censored": 2.0}  # of a mean, in cdfs


class Change(NamedTuple):
    """A change in some columns of X. One row stands for all, if they are alike."""

    columns: list[int]
    d: Array
    base: Array | None = None  # those columns before a difference; None for a derivative

    def take(self, rows: Indices | slice) -> "Change":
        d, base = (a if a is None or len(a) == 1 else a[rows] for a in (self.d, self.base))
        return Change(self.columns, np.asarray(d), base)

    def ends(self, rows: Rows) -> tuple[Rows, Rows]:
        """The rows before and after a difference."""
        assert self.base is not None
        before = with_columns(rows, self.columns, self.base)
        return before, with_columns(rows, self.columns, self.base + self.d)


def with_columns(rows: Rows, columns: list[int], values: Array) -> Rows:
    """The same rows, with other values in some columns of X."""
    X = rows.X.copy()
    X[:, columns] = values
    return replace(rows, X=X)


class Response(NamedTuple):
    """μ as a function of the index. It and its slope are (outcomes, draws, rows) each."""

    indices: Callable[[Rows, Sample], tuple[Array, Values]]
    value: Prediction
    slope: Prediction
    outcomes: Sequence[Any] = ()  # if there are several
    cost: float = 0.0  # of either, in cdfs; zero if no polynomial may stand in for them


def logged(problem: Problem) -> str | None:
    """The y of a linear model of log(y), whose elasticities are linear in β."""
    linear = isinstance(problem.likelihood, LinearLikelihood)
    return log_argument(problem.likelihood.design.response) if linear else None


def expected_response_of(problem: Problem, request: Request) -> Response | None:
    """The function to average, or None if it is linear."""
    design = problem.likelihood.design
    if isinstance(likelihood := problem.likelihood, OutcomeLikelihood):
        family = likelihood.outcome
        cost = len(family.shares) or _COSTS[family.kind]
        cost *= not isinstance(likelihood, RobustOutcome)  # the delta method differences its draws
        response = Response(
            likelihood.indices, family.responses, family.slopes, family.shares, cost
        )
        return _in_logs(response) if request.elasticity else response
    if not request.elasticity or logged(problem):
        return None
    if absorbed := [name for name in request.at if name in design.absorbed_columns]:
        raise BayesRegError(
            f"An elasticity depends on each row's own effect of {absorbed[0]}, so at cannot set "
            f"it. Use by={absorbed[0]!r}."
        )
    indices = partial(_linear, design.statistic.absorbed)
    return _in_logs(Response(indices, lambda eta, _: eta[None], lambda *_: np.ones(())))


def _linear(absorbed: Any, rows: Rows, sample: Sample) -> tuple[Array, Values]:
    mean = given_effects(rows, absorbed)
    return (mean.A @ sample.beta.T).T + mean.shift, {}


def _in_logs(response: Response) -> Response:
    """log μ and its derivative."""

    def positive(eta: Array, values: Values) -> Array:
        mean = response.value(eta, values)
        if mean.min() <= 0 and (not mean.all() or (mean < 0).mean(axis=1).max() > _MOST_NEGATIVE):
            raise BayesRegError(
                "An elasticity divides by the expected response, which may be zero or negative in "
                "some rows. Use at= or data= to keep to rows where it is well above zero, or fit "
                "the log of the response."
            )
        return mean

    return response._replace(
        value=lambda *at: np.log(np.abs(positive(*at))),
        slope=lambda *at: response.slope(*at) / positive(*at),
    )
