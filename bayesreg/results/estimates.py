"""The part of a fit that reads like statsmodels: estimates, intervals and measures of fit."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.checks import check_choice, check_probability
from bayesreg.distributions.base import Distribution
from bayesreg.distributions.marginal import Marginal
from bayesreg.exceptions import warn
from bayesreg.likelihoods.linear import LinearLikelihood
from bayesreg.likelihoods.problem import Solution
from bayesreg.linalg.least_squares import LeastSquares
from bayesreg.results.model import Model
from bayesreg.results.questions import Probability
from bayesreg.results.views import COLUMNS, PosteriorView, PriorView, describe_coefficients


class Estimates:
    """Everything is computed on first use, and each call returns a fresh object."""

    def __init__(self, model: Model, solution: Solution) -> None:
        #: The model that was fitted.
        self.model = model
        self._solution = solution

    def __getstate__(self) -> dict[str, Any]:
        return {"model": self.model, "_solution": self._solution}  # and nothing cached

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.model.design.names)

    @property
    def _label(self) -> str:
        design, text = self.model.design, self._solution.problem.restriction.text
        formula = design.formula or f"{design.response} ~ {' + '.join(design.names)}"
        return f"{formula} with {text}" if text else formula

    def _series(self, values: Array, unknown: Mask) -> "pd.Series[float]":
        return pd.Series(np.where(unknown, np.nan, values), self._index.view(), copy=False)

    @property
    def _no_spread(self) -> Mask:
        return self._solution.problem.unanswered[1]

    @cached_property
    def _coefficients(self) -> Distribution:
        return self._solution.posterior.linear(np.eye(len(self._index)))

    @cached_property
    def _pinned(self) -> Mask:
        problem = self._solution.problem
        return problem.restriction.pins(problem.substitution)

    @cached_property
    def posterior(self) -> PosteriorView:
        """The posterior, with `marginal`, `prob`, `sample` and `summary`."""
        return PosteriorView(self._solution.problem, self._solution.posterior)

    @cached_property
    def prior(self) -> PriorView:
        """The prior, with the same methods. ``prior=fit.prior`` uses it for another fit."""
        return PriorView(self._solution.problem, self.model)

    @property
    def params(self) -> "pd.Series[float]":
        """Posterior means; NaN where the data do not identify the coefficient."""
        return self._series(self._coefficients.mean(), self._solution.problem.unanswered[0])

    @property
    def bse(self) -> "pd.Series[float]":
        """Posterior sds. Under `Flat` they are OLS's standard errors times √(ν/(ν − 2))."""
        return self._series(self._coefficients.std(), self._no_spread)

    def cov_params(self) -> pd.DataFrame:
        """The posterior covariance of the coefficients."""
        unknown = self._no_spread | self._no_spread[:, None]
        cov = np.where(unknown, np.nan, self._solution.posterior.cov())
        return pd.DataFrame(cov, self._index.view(), self._index.view(), copy=True)

    @property
    def tvalues(self) -> "pd.Series[float]":
        """``params / bse``; NaN where a restriction fixes or bounds the coefficient."""
        return (self.params / self.bse).mask(self._pinned)

    @property
    def pvalues(self) -> "pd.Series[float]":
        """2 min(Pr(β ≤ 0), Pr(β ≥ 0)), which under `Flat` is OLS's p-value; NaN as in `tvalues`."""
        beta, zero = self._coefficients, np.zeros(len(self._index))
        tail = np.minimum(beta.cdf(zero), beta.sf(zero) + beta.mass(zero))
        return self._series(np.minimum(2 * tail, 1), self._pinned | self._no_spread)

    def conf_int(self, alpha: float = 0.05, kind: str = "equal-tailed") -> pd.DataFrame:
        """Credible intervals that leave out probability `alpha`, in columns 0 and 1.

        Parameters
        ----------
        alpha : float
        kind : {"equal-tailed", "hpd"}
            "hpd" is the shortest interval.
        """
        alpha = check_probability("alpha", alpha)
        return self._intervals(alpha, kind, f"alpha={alpha:g}", f"alpha={1 - alpha:g}")

    def credible_interval(self, level: float = 0.95, kind: str = "equal-tailed") -> pd.DataFrame:
        """Credible intervals that hold probability `level`, in columns `lower` and `upper`.

        `kind` is "equal-tailed", or "hpd" for the shortest interval.
        """
        level = check_probability("level", level)
        table = self._intervals(1 - level, kind, f"level={level:g}", f"level={1 - level:g}")
        return table.set_axis(["lower", "upper"], axis=1)

    def _intervals(self, alpha: float, kind: str, given: str, meant: str) -> pd.DataFrame:
        check_choice("kind", kind, ("equal-tailed", "hpd"))
        if alpha > 0.5:
            message = (
                f"{given} asks for a {100 * (1 - alpha):.4g}% interval. "
                f"For {100 * alpha:.4g}%, pass {meant}."
            )
            warn(message)
        ends = (self._coefficients.hpd if kind == "hpd" else self._coefficients.interval)(alpha)
        table = np.column_stack(ends)
        table[self._no_spread] = np.nan
        return pd.DataFrame(table, self._index.view(), copy=False)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each coefficient's `mean`, `sd`, `ci_lower`, `ci_upper` and `prob_positive`."""
        table = describe_coefficients(self._solution.problem, self._coefficients, alpha)
        return pd.DataFrame(table, self._index.view(), COLUMNS)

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
        """1/E(1/σ²), which under `Flat` is OLS's SSE/ν. The mean of σ² is ``sigma2.mean()``."""
        return 1 / self.precision.mean()

    def marginal(self, expr: str) -> Marginal:
        """The posterior of a coefficient, another parameter, or any function of them.

        Linear combinations and their monotone functions are exact wherever the fit is. The rest
        is simulated, with its error in `mcse`.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("log(price) ~ bedrooms", br.datasets.load("houses"))
        >>> round(fit.marginal("100 * (exp(bedrooms) - 1)").median(), 1)
        20.5
        """
        return self.posterior.marginal(expr)

    def prob(self, expr: str) -> Probability:
        """The posterior probability of a statement: a float, with its Monte Carlo error in `mcse`.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("price ~ lotsize + bedrooms", br.datasets.load("houses"))
        >>> round(fit.prob("5 < lotsize < 7 & bedrooms > 0"), 2)
        0.98
        """
        return self.posterior.prob(expr)

    def sample(self, size: int, seed: Any = None) -> pd.DataFrame:
        """Joint draws of the coefficients, `sigma2` and other parameters; fresh unless seeded."""
        return self.posterior.sample(size, seed)

    @property
    def cov_type(self) -> str:
        """The kind of sandwich posterior, or "nonrobust"."""
        return self._solution.problem.likelihood.cov_type

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self.model.design.statistic.n

    @cached_property
    def _least_squares(self) -> LeastSquares:
        """Least squares under the equalities, if there are any."""
        return self._solution.problem.regression.statistic.ols

    @property
    def df_resid(self) -> int:
        """Rows, less the rank of the design, absorbed effects included."""
        return self.model.design.statistic.free_rows - self._least_squares.rank

    @property
    def df_model(self) -> int:
        """The rank of the design, less one for a constant."""
        return max(self.nobs - self.df_resid - (self.model.constant is not None), 0)

    @property
    def _linear(self) -> LinearLikelihood:
        likelihood = self._solution.problem.likelihood
        assert isinstance(likelihood, LinearLikelihood)
        return likelihood

    @property
    def ssr(self) -> float:
        """The weighted sum of squares of `resid`."""
        return self._linear.ssr(self._solution.posterior)

    @cached_property
    def rsquared(self) -> float:
        """R² at the posterior mean; uncentred without a constant, as in statsmodels."""
        design = self.model.design
        total = design.statistic.total_squares(self.model.constant)
        return 1 - self.ssr / total if total > 0 else np.nan

    @property
    def rsquared_adj(self) -> float:
        """R², adjusted for degrees of freedom."""
        if self.df_resid <= 0:
            return np.nan
        return (
            1
            - (1 - self.rsquared) * (self.nobs - (self.model.constant is not None)) / self.df_resid
        )

    @cached_property
    def _fitted(self) -> tuple[pd.Index, Array, Array]:
        return self._solution.problem.likelihood.fitted(self._solution.posterior)

    @property
    def fittedvalues(self) -> "pd.Series[float]":
        """Predictions for the rows used, at the posterior mean."""
        index, _, fitted = self._fitted
        return pd.Series(fitted, index.view(), copy=True)

    @property
    def resid(self) -> "pd.Series[float]":
        """The response less `fittedvalues`."""
        index, y, fitted = self._fitted
        return pd.Series(y - fitted, index.view(), copy=False)
