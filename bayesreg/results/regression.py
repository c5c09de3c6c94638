"""`BayesRegressionResults`: what a fit of y = Xβ + ε adds to any posterior's answers."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol, Self, cast

import numpy as np
import pandas as pd

from bayesreg._util.progress import elapsed_time
from bayesreg.distributions.marginal import Marginal
from bayesreg.exceptions import BayesRegError, listing
from bayesreg.inference.base import Simulation
from bayesreg.inference.conflict import find_conflict
from bayesreg.likelihoods.linear import LinearLikelihood
from bayesreg.likelihoods.problem import Problem
from bayesreg.likelihoods.random_intercept import RandomIntercept
from bayesreg.priors.normal import Conjugate, Flat, Normal
from bayesreg.results import wald
from bayesreg.results.base import PosteriorResults
from bayesreg.results.fixed_effects import effect_means, effect_table
from bayesreg.results.model import Model
from bayesreg.results.noted import NotedFrame
from bayesreg.results.ols import SD_NOTE, maximum_likelihood, ols_table
from bayesreg.results.outliers import robustness_weights
from bayesreg.results.statsmodels_fit import to_statsmodels
from bayesreg.results.views import COLUMNS, describe


class LinearModel(Model, Protocol):
    """A model that can take further rows, as `update` needs."""

    def problem(self, simulation: Simulation) -> Problem: ...

    def extended(self, new_data: Any, weights: Any, absorb: Any, freq_weights: Any) -> Self: ...


class BayesRegressionResults(PosteriorResults):
    """A fitted linear regression, whatever its prior and error model.

    To the answers of `PosteriorResults` it adds σ², R², the comparison with OLS, and `update`.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("price ~ lotsize + bedrooms", br.datasets.load("houses"))
    >>> fit.credible_interval(0.9).loc["lotsize"].round(1).to_dict()
    {'lower': 5.4, 'upper': 6.8}
    """

    model: LinearModel

    @property
    def _linear(self) -> LinearLikelihood:
        return cast(LinearLikelihood, self.problem.likelihood)

    @property
    def sigma2(self) -> Marginal:
        """The marginal of the error variance σ²."""
        return Marginal("sigma2", self.posterior.questions.base("sigma2"))

    @property
    def sigma(self) -> Marginal:
        """The marginal of σ."""
        return Marginal("sigma", self.posterior.questions.base("sigma"))

    @property
    def precision(self) -> Marginal:
        """The marginal of h = 1/σ²."""
        return Marginal("precision", self.posterior.questions.base("precision"))

    @property
    def scale(self) -> float:
        """The error variance as 1/E(1/σ²), which under `Flat` is OLS's SSE/ν."""
        return 1 / self.precision.mean()

    @property
    def ssr(self) -> float:
        """The weighted sum of squares of `resid`."""
        return self._linear.ssr(self.solution.posterior)

    @cached_property
    def rsquared(self) -> float:
        """R² at the posterior mean; uncentred without a constant, as in statsmodels."""
        total = self.model.design.statistic.total_squares(self.model.constant)
        return 1 - self.ssr / total if total > 0 else np.nan

    @property
    def rsquared_adj(self) -> float:
        """R², adjusted for degrees of freedom."""
        df_total = self.nobs - (self.model.constant is not None)
        return 1 - (1 - self.rsquared) * df_total / self.df_resid if self.df_resid > 0 else np.nan

    @property
    def rsquared_within(self) -> float:
        """R² of what the absorbed effects leave of the response; NaN if none are absorbed."""
        statistic = self.model.design.statistic
        total = float(statistic.R[:, -1] @ statistic.R[:, -1])
        return 1 - self.ssr / total if statistic.absorbed is not None and total > 0 else np.nan

    @cached_property
    def _all_slopes(self) -> tuple[float, float]:
        return wald.all_slopes(self.posterior, self.model.constant)

    @property
    def fvalue(self) -> float:
        """The statistic of `f_test` that every slope is 0; NaN if that cannot be tested."""
        return self._all_slopes[0]

    @property
    def f_pvalue(self) -> float:
        """The p-value of that test."""
        return self._all_slopes[1]

    @property
    def llf(self) -> float:
        """The log likelihood at its maximum, which is least squares whatever the prior."""
        return maximum_likelihood(self.problem, "llf").llf

    @property
    def aic(self) -> float:
        """−2 `llf` + 2k, for k coefficients and absorbed effects. As in statsmodels, σ² is free."""
        fit = maximum_likelihood(self.problem, "aic")
        return -2 * fit.llf + 2 * fit.rank

    @property
    def bic(self) -> float:
        """−2 `llf` + k log n."""
        fit = maximum_likelihood(self.problem, "bic")
        return float(-2 * fit.llf + np.log(self.nobs) * fit.rank)

    @property
    def mse_resid(self) -> float:
        """Least squares' sum of squared residuals over `df_resid`, whatever the prior."""
        return maximum_likelihood(self.problem, "mse_resid").mse

    def _measures(self) -> list[tuple[str, str]]:
        """R², under a label that says whether it is about the mean."""
        from bayesreg.report.tables import format_number

        label = "R-squared" if self.model.constant is not None else "R-squared (uncentered)"
        values = {label: self.rsquared}
        if len(self.model.design.absorbed_levels):
            values["R-squared (within)"] = self.rsquared_within
        return [
            (name, f"{v:.3f}" if abs(v) < 1e3 else format_number(v)) for name, v in values.items()
        ]

    def _remarks(self) -> list[str]:
        """A note on the parts of a stated prior that the data contradict, if there are any."""
        problem = self.problem
        if not isinstance(self.model.specification, Conjugate | Normal):
            return []
        conflict = find_conflict(self._linear.conflict_problem(problem.unrestricted.regression))
        parts = list(conflict.coefficients)
        if conflict.variance and problem.likelihood.iid_normal:
            parts.append("sigma2")
        if not parts:
            return []
        # Given its errors' parameters a conjugate posterior is a t, which has one mode.
        modes = "" if problem.prior.scaled else ", and may have two modes"
        widen = "" if problem.prior.flat.all() else " and sensitivity()"
        return [
            f"Prior-data conflict: the prior and the data disagree sharply about {listing(parts)}. "
            f"The posterior is a compromise that neither supports{modes}. Check the prior's units, "
            f"and see compare_ols(){widen}."
        ]

    def compare_ols(self, alpha: float = 0.05) -> pd.DataFrame:
        """statsmodels' OLS estimates, errors and intervals beside the posterior's.

        OLS has the same rows, weights, absorbed effects and `cov_type`, but no restriction. Under
        `Flat` the intervals are equal, while the posterior sd is the standard error times
        √(ν/(ν − 2)): the error is the scale of a t on ν degrees of freedom, not its sd.
        OLS's columns are NaN where the data alone do not identify a coefficient.
        """
        posterior = self.summary_frame(alpha).drop(columns="prob_positive")
        table = pd.concat([ols_table(self.problem, alpha), posterior], axis=1)
        if isinstance(self.model.specification, Flat):
            table = NotedFrame(table)
            table.attrs["note"] = SD_NOTE
        return table

    def to_statsmodels(self, *, classical: bool = False) -> Any:
        """statsmodels' own OLS or WLS fit to the same rows, columns, weights and covariance.

        It has no prior. Absorbed effects become dummies, and terms restricted to zero are left out.

        Parameters
        ----------
        classical : bool
            True gives unrestricted least squares with classical standard errors, whatever
            covariance, restriction or model of the errors this fit has.

        Raises
        ------
        BayesRegError
            If no statsmodels fit is the same.

        Examples
        --------
        >>> import bayesreg as br
        >>> from statsmodels.stats.diagnostic import linear_reset
        >>> fit = br.bayes_ols("log(price) ~ log(lotsize)", br.datasets.load("houses"))
        >>> bool(linear_reset(fit.to_statsmodels()).pvalue < 0.01)
        True
        """
        with elapsed_time(self.problem.simulation.progress, "Fitting"):
            return to_statsmodels(self.problem, classical)

    @property
    def robustness_weights(self) -> "pd.Series[float]":
        """Each row's weight under Student t errors: about 1 on average, and near 0 for an outlier.

        It is the posterior mean of the factor λᵢ ~ χ²(df)/df on the precision of the row's error.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"), errors="t")
        >>> bool(fit.robustness_weights.idxmin() == fit.resid.abs().idxmax())
        True
        """
        return robustness_weights(self.solution)

    @property
    def random_effects(self) -> pd.DataFrame:
        """Each group's effect under `RandomIntercept`, in the columns of `summary_frame`."""
        if not isinstance(self._linear, RandomIntercept):
            raise BayesRegError(
                'This fit has no random effects. Add errors=RandomIntercept("group").'
            )
        groups, effects = self._linear.random_effects(self.solution.posterior)
        return pd.DataFrame(describe(effects, 0.05), groups, COLUMNS)

    @property
    def fixed_effects(self) -> "dict[str, pd.Series[float]]":
        """The posterior means of the absorbed effects: for each factor, a Series by level.

        As with dummies, each factor after the first has its first level at zero.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("price ~ lotsize | stories + bedrooms", br.datasets.load("houses"))
        >>> float(fit.fixed_effects["bedrooms"][1])
        0.0
        """
        return effect_means(self.solution)

    def fixed_effects_frame(self, factor: str, alpha: float = 0.05) -> pd.DataFrame:
        """The `fixed_effects` of one factor, in the columns of `summary_frame`."""
        return effect_table(self.solution, factor, alpha)

    def update(
        self, new_data: Any, *, weights: Any = None, freq_weights: Any = None, absorb: Any = None
    ) -> Self:
        """The fit to the old and new rows together, without reading the old ones.

        Levels and learnt transforms stay; g and standardisation are recomputed. `weights`,
        `freq_weights` and `absorb` are needed only if the first fit had them as values, not names.

        Examples
        --------
        >>> import bayesreg as br
        >>> houses = br.datasets.load("houses")
        >>> br.bayes_ols("price ~ lotsize", houses[:300]).update(houses[300:]).nobs
        546
        """
        self.problem.require("update")
        model = self.model.extended(new_data, weights, absorb, freq_weights)
        free = model.problem(self.problem.simulation)
        return type(self)(model, replace(free, restriction=self.problem.restriction).solve())
