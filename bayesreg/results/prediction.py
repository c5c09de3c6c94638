"""Predictive distributions for many rows, computed a block of rows at a time."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.checks import check_count, check_probability, generator
from bayesreg._util.progress import progress_bar
from bayesreg._util.tolerances import BLOCK
from bayesreg.design import Rows, match_labels
from bayesreg.design.dynamics import Dynamics
from bayesreg.design.response import Response, original_values
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.marginal import Marginal
from bayesreg.distributions.original_scale import OriginalScale
from bayesreg.exceptions import BayesRegError, DataError, listing
from bayesreg.likelihoods.linear import given_effects
from bayesreg.likelihoods.outcomes.likelihood import OutcomeLikelihood
from bayesreg.likelihoods.problem import Solution
from bayesreg.report.plots.densities import Shade, Subplot, plot_densities
from bayesreg.report.plots.figures import Figure, percent, short
from bayesreg.report.plots.predictions import plot_fans, plot_probabilities, plot_rows
from bayesreg.results.forecasts.base import Forecast
from bayesreg.results.forecasts.fans import fans
from bayesreg.results.forecasts.linear import LinearForecast
from bayesreg.results.forecasts.outcomes import OutcomeForecast
from bayesreg.results.views import locate

_FIRST_ROWS, _LEAST_ROWS = 144, 16  # in a block; the first shows how many more will fit
PREDICTION_COLUMNS = [
    "mean",
    "mean_se",
    "mean_ci_lower",
    "mean_ci_upper",
    "obs_ci_lower",
    "obs_ci_upper",
]
_MEDIAN_COLUMNS = ["median", "median_ci_lower", "median_ci_upper", *PREDICTION_COLUMNS[-2:]]
_Ask: TypeAlias = Callable[[Distribution, slice | Indices], Any]


def _fill_missing(rows: Rows) -> tuple[Rows, Mask, Mask]:
    """The rows with missing values filled in, and those that lack a regressor or a weight."""
    missing = np.asarray(np.isnan(rows.X).any(axis=1))
    if rows.absorbed is not None:
        missing |= (rows.absorbed < 0).any(axis=1)
    if rows.Z is not None:
        missing |= np.isnan(rows.Z).any(axis=1)
    weightless = np.zeros_like(missing) if rows.weights is None else np.isnan(rows.weights)
    if (missing | weightless).any():
        weights = None if rows.weights is None else np.nan_to_num(rows.weights, nan=1.0)
        Z = None if rows.Z is None else np.nan_to_num(rows.Z)
        offset = None if rows.offset is None else np.nan_to_num(rows.offset)
        rows = replace(rows, X=np.nan_to_num(rows.X), weights=weights, Z=Z, offset=offset)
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

    Where a method takes `obs`, True asks about a new response and False about the expected one.
    On the original scale, the expected response is transformed back, which makes it the median.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"))
    >>> fit.get_prediction({"lotsize": [5000]}).summary_frame().round(-3).iloc[0].to_dict()
    {'mean': 67000.0, 'mean_se': 1000.0, 'mean_ci_lower': 65000.0, 'mean_ci_upper': 69000.0, \
'obs_ci_lower': 23000.0, 'obs_ci_upper': 112000.0}
    """

    def __init__(
        self,
        solution: Solution,
        rows: Rows,
        *,
        fitted: bool,
        exog: object = None,
        original_scale: bool = False,
    ) -> None:
        self._posterior, self._likelihood = solution.posterior, solution.problem.likelihood
        self._progress = solution.problem.simulation.progress
        design, self._fitted = self._likelihood.design, fitted
        self._rows, missing, weightless = _fill_missing(rows)
        #: The labels of the rows.
        self.row_labels = rows.index
        self._response, self._variable = None, None
        if _flag("original_scale", original_scale):
            response = Response.of(design)
            variable = response.require_variable("original_scale=True")
            if variable != design.response:
                self._response, self._variable = response, variable
        levels = self._response is not None and bool(self._response.differences)
        dynamics = None
        if exog is not None and len(missing) and (levels or missing.any()):
            dynamics = Dynamics.of(design, exog, levels)
        self._past = self._subtracted(dynamics) if levels else np.zeros(len(missing))
        missing = missing | np.isnan(self._past)
        self._forecast: Forecast | None = None
        self._simulated = np.zeros_like(missing)
        if dynamics is not None and dynamics.horizons()[missing].any():
            limited = isinstance(self._likelihood, OutcomeLikelihood)
            lacking = weightless if rows.offset is None else weightless | np.isnan(rows.offset)
            kind = OutcomeForecast if limited else LinearForecast
            self._forecast = kind(solution, dynamics, self._rows, lacking, levels)
            self._linked = at, linked = self._forecast.linked()
            self._simulated[at] = missing[at] & linked.complete
        estimability = solution.problem.estimability
        self._no_mean = self._no_spread = missing
        if not estimability.complete:
            X = given_effects(self._rows, design.statistic.absorbed).A
            self._no_mean = missing | estimability.lacks_estimate(X)
            self._no_spread = missing | estimability.lacks_spread(X)
        self._no_spread = self._no_spread & ~self._simulated
        self._no_response = self._no_spread | weightless

    def _subtracted(self, dynamics: Dynamics | None) -> Array:
        """What a differenced response subtracts in each row, where the data say."""
        if not self._fitted:
            return np.zeros(len(self.row_labels)) + (0 if dynamics is None else dynamics.past)
        assert self._response is not None
        values, y = original_values(self._likelihood.design, self._name)
        return self._response.inverse().inverse(values) - y

    @property
    def _name(self) -> str:
        return self._variable or self._likelihood.design.response

    def _distribution(self, part: slice | Indices, obs: bool) -> Distribution:
        """The marginals of a slice of the rows given their lags, or of some simulated rows."""
        past: Array | float = 0.0  # a path has its own
        if isinstance(part, slice):
            found, past = self._one_step(part, obs), np.nan_to_num(self._past[part])
        else:
            at, forecast = self._linked
            tails = self._one_step(slice(part[0], part[0] + 1), True).tail_index
            found = forecast.distribution(
                at.searchsorted(part), obs, float(np.min(tails)) if obs else np.inf
            )
        if self._response is None:
            return found
        return OriginalScale.of(found, self._response.inverse(past))

    def _one_step(self, part: slice, obs: bool) -> Distribution:
        return self._likelihood.predictive(
            self._posterior, self._rows, part, fitted=self._fitted, obs=obs
        )

    def _spread(self, distribution: Distribution, part: slice | Indices) -> Array:
        """The sd or, for a fit that reports medians, the spread that `bse` has."""
        return locate(distribution, True)[1] if self._likelihood.medians else distribution.std()

    def _columns(self, obs: bool, width: int, *asks: _Ask, simulated_only: bool = False) -> Array:
        """One row a prediction, holding the `width` answers to `asks` about its distribution."""
        count, k = self._rows.X.shape
        values, simulated = np.full((count, width), np.nan), np.flatnonzero(self._simulated)
        for among, total in ((None, 0 if simulated_only else count), (simulated, len(simulated))):
            start, size = 0, _FIRST_ROWS
            with progress_bar(
                total > _LEAST_ROWS and self._progress, "Predicting", total, "row"
            ) as tick:
                while start < total:
                    part = (
                        slice(start, start + size) if among is None else among[start : start + size]
                    )
                    distribution = self._distribution(part, obs)
                    values[part] = np.vstack([ask(distribution, part) for ask in asks]).T
                    tick(min(size, total - start))
                    start, size = start + size, max(BLOCK // (distribution.pieces + k), _LEAST_ROWS)
        values[self._no_response if obs else self._no_spread] = np.nan
        return values

    @property
    def predicted_mean(self) -> Array:
        """The posterior mean of each row's expected response.

        On the original scale it is the mean of a new response, and so NaN for a log model: the
        exponential of a Student t has no mean.
        """
        if self._response is not None:
            return self._columns(True, 1, lambda d, _: d.mean())[:, 0]
        mean = self._likelihood.point_prediction(self._rows, self._posterior, fitted=self._fitted)
        mean = np.where(self._no_mean, np.nan, mean)
        if self._forecast is None:
            return mean
        simulated = self._columns(False, 1, lambda d, _: _centre(d), simulated_only=True)
        return np.where(self._simulated, simulated[:, 0], mean)

    @property
    def predicted_median(self) -> Array:
        """The median of each row's new response."""
        return self._columns(True, 1, lambda d, _: d.ppf(np.array([0.5])))[:, 0]

    @property
    def se_mean(self) -> Array:
        """The posterior sd of each row's expected response."""
        return self._columns(False, 1, self._spread)[:, 0]

    @property
    def se_obs(self) -> Array:
        """The predictive sd of a new response."""
        return self._columns(True, 1, self._spread)[:, 0]

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        """Equal-tailed intervals for the expected response, or with `obs` for a new one."""
        alpha = check_probability("alpha", alpha)
        if not isinstance(obs, bool | np.bool_):
            raise BayesRegError(f"obs must be True or False. For a level, write alpha={obs!r}.")
        return self._columns(obs, 2, lambda d, _: d.interval(alpha))

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The mean and both intervals, in statsmodels' columns. `mean_se` is a posterior sd.

        On the original scale the columns are `median`, `median_ci_lower`, `median_ci_upper`,
        `obs_ci_lower` and `obs_ci_upper`.
        """
        alpha = check_probability("alpha", alpha)
        if self._response is None:
            spread = self._columns(False, 3, self._spread, lambda d, _: d.interval(alpha))
            parts, columns = [self.predicted_mean, spread], PREDICTION_COLUMNS
        else:
            parts, columns = [self.predicted_median, self.conf_int(False, alpha)], _MEDIAN_COLUMNS
        values = np.column_stack([*parts, self.conf_int(True, alpha)])
        return pd.DataFrame(values, self.row_labels.view(), columns, copy=False)

    def marginal(self, i: int, obs: bool = True) -> Marginal:
        """The distribution of the i-th row's response, counting from 0, or of its expected value.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"))
        >>> round(fit.get_prediction({"lotsize": [5000]}).marginal(0).sf(100_000), 2)
        0.07
        """
        count, obs = len(self.row_labels), _flag("obs", obs)
        if isinstance(i, bool) or not (isinstance(i, Integral) and -count <= i < count):
            raise BayesRegError(
                f"i must be a position among the {count:,} rows, counting from 0, not {i!r}. For a "
                "label, use prediction.row_labels.get_loc(label)."
            )
        i = int(i) % count
        if (self._no_response if obs else self._no_spread)[i]:
            raise DataError(
                f"Row {self.row_labels[i]} has no prediction: an input is missing, or the data do "
                "not identify it. Ask about a row that has an interval in summary_frame()."
            )
        part = np.array([i]) if self._simulated[i] else slice(i, i + 1)
        centre = "" if obs else "expected " if self._response is None else "median "
        name = f"{centre}{self._name} in row {self.row_labels[i]}"
        return Marginal(name, self._distribution(part, obs))

    def sample(self, size: int, seed: Any = None, *, obs: bool = True) -> pd.DataFrame:
        """Joint draws of new responses, or of expected ones: one row a draw, one column a row."""
        size, rng, obs = check_count("size", size), generator(seed), _flag("obs", obs)
        if self._forecast is None:
            parameters = self._posterior.sample_for_prediction(size, rng)
            simulate = self._likelihood.simulate if obs else self._likelihood.simulate_mean
            draws = simulate(self._rows, parameters, rng, fitted=self._fitted)
            draws = draws + self._past if self._past.any() else draws
        else:
            draws = self._forecast.sample(size, rng, obs)
        draws = draws if self._response is None else self._response.inverse().forward(draws)
        if (lacking := self._no_response if obs else self._no_spread).any():
            draws = np.where(lacking, np.nan, draws)
        return pd.DataFrame(draws, columns=self.row_labels.view(), copy=False)

    def _at(self, method: str, y: ArrayLike) -> "pd.Series[float]":
        responses = per_row("y", y, self.row_labels)
        values = self._columns(True, 1, lambda d, part: getattr(d, method)(responses[part]))
        return pd.Series(values[:, 0], self.row_labels.view())

    def logpdf(self, y: ArrayLike) -> "pd.Series[float]":
        """The log predictive density of each row's response; a Series is aligned by index."""
        return self._at("logpdf", y)

    def cdf(self, y: ArrayLike) -> "pd.Series[float]":
        """Pr(a row's response ≤ y), for one y or one a row; a Series is aligned by index."""
        return self._at("cdf", y)

    def plot(self, *, alpha: float = 0.05, ax: Any = None) -> Figure:
        """One row's predictive density, a fan chart of several periods, or each row's intervals.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("log(price) ~ lotsize", br.datasets.load("houses"))
        >>> new = {"lotsize": [3000, 6000]}
        >>> fit.get_prediction(new, original_scale=True).plot().axes[0].get_xlabel()
        'price'
        """
        alpha = check_probability("alpha", alpha)
        if len(self.row_labels) == 1:
            marginal = self.marginal(0)
            likelihood = self._likelihood
            if isinstance(likelihood, OutcomeLikelihood) and not likelihood.outcome.has_variance:
                return plot_probabilities(marginal, self._name, ax)
            low, high = marginal.ppf([alpha / 2, 1 - alpha / 2])
            remark = f"{percent(alpha)} between {short(low)} and {short(high)}"
            shade = Shade(lambda y: (low <= y) & (y <= high), remark)
            return plot_densities(
                [Subplot(self._name, {"predictive": marginal}, [], shade)], ax, ""
            )
        table = self.summary_frame(alpha)
        series, note = fans(self._likelihood.design, self._rows, table, self._variable)
        if series:
            return plot_fans(series, self._name, alpha, ax, note)
        return plot_rows(table, self._name, alpha, ax)

    def __repr__(self) -> str:
        return f"<Predictions for {len(self.row_labels):,} rows; see summary_frame()>"


def _flag(argument: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise BayesRegError(f"{argument} must be True or False, not {value!r}.")
    return bool(value)


def _centre(distribution: Distribution) -> Array:
    """The mean, or the median where the tails are too heavy for paths to average to it."""
    light = np.greater(distribution.tail_index, 2)
    mean = distribution.mean()
    return mean if light.all() else np.where(light, mean, distribution.ppf(np.array([0.5])))
