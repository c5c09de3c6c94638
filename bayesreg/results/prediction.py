"""Predictive distributions for many rows, computed a block of rows at a time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.checks import check_count, check_probability, generator
from bayesreg._util.tolerances import BLOCK
from bayesreg.design import Rows, match_labels
from bayesreg.distributions.base import Distribution
from bayesreg.exceptions import BayesRegError, DataError, listing
from bayesreg.likelihoods.linear import expected_response
from bayesreg.likelihoods.problem import Solution

_COLUMNS = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper", "obs_ci_lower", "obs_ci_upper"]


def _fill_missing(rows: Rows) -> tuple[Rows, Mask, Mask]:
    """The rows with missing values filled in, and those that lack a regressor or a weight."""
    missing = np.asarray(np.isnan(rows.X).any(axis=1))
    if rows.Z is not None:
        missing |= np.isnan(rows.Z).any(axis=1)
    weightless = np.zeros_like(missing) if rows.weights is None else np.isnan(rows.weights)
    if (missing | weightless).any():
        weights = None if rows.weights is None else np.nan_to_num(rows.weights, nan=1.0)
        Z = None if rows.Z is None else np.nan_to_num(rows.Z)
        rows = replace(rows, X=np.nan_to_num(rows.X), weights=weights, Z=Z)
    return rows, missing, weightless


def per_row(argument: str, given: Any, labels: pd.Index, *, positive: bool = False) -> Array:
    """One number for each row; a Series is aligned by index."""
    if isinstance(given, pd.Series) and not given.index.equals(labels):
        given = given.iloc[match_labels(given.index, labels, argument)]
    try:
        values = np.broadcast_to(np.asarray(given, dtype=float), len(labels))
    except (TypeError, ValueError):
        raise DataError(
            f"{argument} must be a number for each of the {len(labels):,} rows."
        ) from None
    if positive and (bad := (values <= 0) | (values == np.inf)).any():
        raise DataError(
            f"{argument} must be positive and finite, unlike rows {listing(labels[bad].tolist())}."
        )
    return values


class PredictionResults:
    """The posterior of the conditional mean, and the predictive of a new response, row by row.

    A row is NaN if an input is missing or the data do not identify its mean. One that lacks only
    its weight has a mean, but no new response.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"))
    >>> fit.get_prediction({"lotsize": [5000]}).summary_frame().round(-3).iloc[0].to_dict()
    {'mean': 67000.0, 'mean_se': 1000.0, 'mean_ci_lower': 65000.0, 'mean_ci_upper': 69000.0, \
'obs_ci_lower': 23000.0, 'obs_ci_upper': 112000.0}
    """

    def __init__(self, solution: Solution, rows: Rows, *, fitted: bool) -> None:
        self._posterior, self._likelihood = solution.posterior, solution.problem.likelihood
        self._rows, missing, weightless = _fill_missing(rows)
        estimability = solution.problem.estimability
        self._no_mean = self._no_spread = missing
        if not estimability.complete:
            X = expected_response(self._rows, self._likelihood.design.statistic.absorbed).A
            self._no_mean = missing | estimability.lacks_estimate(X)
            self._no_spread = missing | estimability.lacks_spread(X)
        self._no_response = self._no_spread | weightless
        self._fitted = fitted
        #: The labels of the rows.
        self.row_labels = rows.index

    def _columns(self, obs: bool, width: int, *asks: Callable[[Distribution, slice], Any]) -> Array:
        """One row a prediction, holding the `width` answers to `asks` about its distribution."""
        blocks, start, size = [], 0, 16
        count, k = self._rows.X.shape
        if count == 0:
            return np.zeros((0, width))
        while start < count:
            part = slice(start, start + size)
            distribution = self._likelihood.predictive(
                self._posterior, self._rows, part, fitted=self._fitted, obs=obs
            )
            blocks.append(np.vstack([ask(distribution, part) for ask in asks]))
            start, size = start + size, max(BLOCK // (distribution.pieces + k), 16)
        values = np.hstack(blocks).T
        values[self._no_response if obs else self._no_spread] = np.nan
        return values

    @property
    def predicted_mean(self) -> Array:
        """The posterior mean of each row's expected response."""
        mean = self._likelihood.point_prediction(self._rows, self._posterior, fitted=self._fitted)
        return np.where(self._no_mean, np.nan, mean)

    @property
    def se_mean(self) -> Array:
        """The posterior sd of each row's expected response."""
        return self._columns(False, 1, lambda d, _: d.std())[:, 0]

    @property
    def se_obs(self) -> Array:
        """The predictive sd of a new response."""
        return self._columns(True, 1, lambda d, _: d.std())[:, 0]

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        """Equal-tailed intervals for the expected response, or with `obs` for a new one."""
        alpha = check_probability("alpha", alpha)
        if not isinstance(obs, bool | np.bool_):
            raise BayesRegError(f"obs must be True or False. For a level, write alpha={obs!r}.")
        return self._columns(obs, 2, lambda d, _: d.interval(alpha))

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The mean and both intervals, in statsmodels' columns. `mean_se` is a posterior sd."""
        alpha = check_probability("alpha", alpha)
        mean = self._columns(False, 3, lambda d, _: d.std(), lambda d, _: d.interval(alpha))
        values = np.column_stack([self.predicted_mean, mean, self.conf_int(True, alpha)])
        return pd.DataFrame(values, self.row_labels.view(), _COLUMNS, copy=False)

    def sample(self, size: int, seed: Any = None) -> pd.DataFrame:
        """Joint draws of new responses: one row a draw, one column a prediction."""
        rng = generator(seed)
        parameters = self._posterior.sample_for_prediction(check_count("size", size), rng)
        draws = self._likelihood.simulate(self._rows, parameters, rng, fitted=self._fitted)
        draws[:, self._no_response] = np.nan
        return pd.DataFrame(draws, columns=self.row_labels.view(), copy=False)

    def logpdf(self, y: ArrayLike) -> "pd.Series[float]":
        """The log predictive density of each row's response; a Series is aligned by index."""
        responses = per_row("y", y, self.row_labels)
        values = self._columns(True, 1, lambda d, part: d.logpdf(responses[part]))[:, 0]
        return pd.Series(values, self.row_labels.view())

    def __repr__(self) -> str:
        return f"<Predictions for {len(self.row_labels):,} rows; see summary_frame()>"
