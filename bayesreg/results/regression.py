"""The one results class: estimates, and all that can be done next with a fit."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesreg._util.attributes import no_attribute
from bayesreg._util.checks import as_numbers, check_probability
from bayesreg.exceptions import BayesRegError, ComparisonError, PriorError
from bayesreg.hypotheses import parse_statement
from bayesreg.likelihoods.random_intercept import RandomIntercept
from bayesreg.priors.values import number
from bayesreg.results import comparison, summaries
from bayesreg.results.bayes_factor import BayesFactor
from bayesreg.results.ecosystem import Ecosystem
from bayesreg.results.loo import LooResults, leave_one_out
from bayesreg.results.plotting import Plots
from bayesreg.results.prediction import PredictionResults, per_row
from bayesreg.results.sensitivity import sensitivity
from bayesreg.results.views import COLUMNS, describe

if TYPE_CHECKING:
    from bayesreg.report.tables import Summary

SCALES = (0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 10.0)


class BayesRegressionResults(Plots, Ecosystem):
    """A fitted Bayesian regression, whatever its prior and error model. No method changes it.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_ols("price ~ lotsize + bedrooms", br.datasets.load("houses"))
    >>> fit.credible_interval(0.9).loc["lotsize"].round(1).to_dict()
    {'lower': 5.4, 'upper': 6.8}
    """

    def summary(self, alpha: float = 0.05) -> "Summary":
        """A statsmodels `Summary`, with `as_text`, `as_html`, `as_latex` and `as_csv`."""
        return summaries.summarise(self, alpha)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._label}; {self.nobs:,} rows>"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if hasattr(type(self), name):  # a property failed, and its own error must show
                return object.__getattribute__(self, name)
            raise no_attribute("A fit", name, dir(self))

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def compare_ols(self, alpha: float = 0.05) -> pd.DataFrame:
        """statsmodels' OLS estimates, errors and intervals beside the posterior's.

        OLS has the same rows, weights, absorbed effects and `cov_type`, but no restriction. Under
        `Flat` the intervals are equal, while the posterior sd is the standard error times
        √(ν/(ν − 2)): the error is the scale of a t on ν degrees of freedom, not its sd.
        OLS's columns are NaN where the data alone do not identify a coefficient.
        """
        return summaries.compare_ols(self, alpha)

    def diagnostics(self) -> pd.DataFrame:
        """`r_hat`, `ess_bulk`, `ess_tail` and `mcse` of each parameter, where draws were needed."""
        return summaries.diagnostics(self)

    @property
    def random_effects(self) -> pd.DataFrame:
        """Each group's effect under `RandomIntercept`, in the columns of `summary_frame`."""
        likelihood = self._solution.problem.likelihood
        if not isinstance(likelihood, RandomIntercept):
            raise BayesRegError(
                'This fit has no random effects. Add errors=RandomIntercept("group").'
            )
        groups, effects = likelihood.random_effects(self._solution.posterior)
        return pd.DataFrame(describe(effects, 0.05), groups, COLUMNS)

    def predict(self, exog: Any = None) -> "pd.Series[float]":
        """The posterior mean of the expected response, on `exog`'s index.

        Parameters
        ----------
        exog : frame, dict or array, optional
            New rows; by default those of the fit. A row with a missing input gives NaN.
        """
        if exog is None:
            return self.fittedvalues
        prediction = self.get_prediction(exog)
        return pd.Series(prediction.predicted_mean, prediction.row_labels.view(), copy=False)

    def get_prediction(self, exog: Any = None, weights: Any = None) -> PredictionResults:
        """Predictive distributions: intervals, draws and densities.

        Parameters
        ----------
        exog : frame, dict or array, optional
            New rows; by default those of the fit.
        weights : str or values, optional
            A new response has variance σ²/weight. A name is looked up in `exog`. By default so is
            the column that weighted the fit; without it, a row has the fit's mean weight.
        """
        design = self.model.design
        rows = (
            design.rows(ordered=False) if exog is None else design.new_rows(exog, weights=weights)
        )
        if exog is None and weights is not None:
            rows = replace(rows, weights=per_row("weights", weights, rows.index, positive=True))
        return PredictionResults(self._solution, rows, fitted=exog is None)

    @property
    def log_marginal_likelihood(self) -> float:
        """log p(y) with every constant; NaN where any part of the prior is improper."""
        return summaries.log_marginal_likelihood(self)[0]

    @property
    def log_marginal_likelihood_mcse(self) -> float:
        """Its Monte Carlo error; 0 when exact."""
        return summaries.log_marginal_likelihood(self)[1]

    def restrict(self, expr: str) -> "BayesRegressionResults":
        """The fit under linear equalities and inequalities, on the same rows.

        Equalities condition the coefficients' prior, and inequalities truncate it.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("price ~ bedrooms + stories", br.datasets.load("houses"))
        >>> equal = fit.restrict("bedrooms = stories & stories > 0").params
        >>> bool(equal["bedrooms"] == equal["stories"])
        True
        """
        problem = self._solution.problem
        problem.require("restrict")
        if problem.prior.local is not None:
            raise PriorError(
                f"restrict is not available with the {problem.prior.local} prior. Drop the term "
                'from the formula, and compare(full, smaller, method="loo") or, with AR errors, '
                "how well the two predict later rows."
            )
        restriction = problem.restriction.also(
            parse_statement(expr, self.posterior.questions.names)
        )
        return BayesRegressionResults(self.model, self._solution.restricted(restriction))

    def _rival(self, other: "BayesRegressionResults | str") -> "BayesRegressionResults":
        if isinstance(other, str) and re.match(r"[^<>=]*[\w)`]\s*~", other):
            raise ComparisonError(
                f"{other!r} is a formula. Fit it with bayes_ols and pass that fit, or give a "
                'restriction such as "x = 0".'
            )
        if isinstance(other, str):
            rival, problem = self.restrict(other), self._solution.problem
            added = rival._solution.problem.restriction.equalities[:, :-1]
            if rival.df_resid == self.df_resid and len(added):  # it may only pick a reference
                problem.require_answer(other, added)
            return rival
        if not isinstance(other, BayesRegressionResults):
            raise ComparisonError(
                f'Give another bayesreg fit or a restriction such as "x = 0", not a '
                f"{type(other).__name__}. Give other arguments by name, as in scales=[0.5, 2]."
            )
        return other

    def bayes_factor(
        self, other: "BayesRegressionResults | str", method: str = "exact"
    ) -> BayesFactor:
        """The Bayes factor of this fit over another, or over a restriction of it.

        Parameters
        ----------
        other : BayesRegressionResults or str
            A fit to the same rows, or a restriction such as ``"x = 0"``.
        method : {"exact", "bic", "fractional"}
            The last two ignore the priors, and so also work for flat ones.

        Raises
        ------
        ComparisonError
            If the rows differ, or the improper parts of the priors do not cancel.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("price ~ lotsize + bedrooms", br.datasets.load("houses"), "g")
        >>> fit.bayes_factor("bedrooms = 0").evidence()
        'very strong'
        """
        return comparison.bayes_factor(self, self._rival(other), method)

    def sensitivity(
        self,
        other: "BayesRegressionResults | str | None" = None,
        scales: Sequence[float] = SCALES,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """How the answer moves as every prior sd is multiplied by each scale (g by its square).

        Parameters
        ----------
        other : BayesRegressionResults or str, optional
            The rival in the Bayes factor, whose prior is scaled too. By default it is this fit
            with its prior as stated.

        Returns
        -------
        DataFrame
            One row a scale. ``table["mean"]``, ``table["ci_lower"]`` and ``table["ci_upper"]``
            have a column for each coefficient, and ``table["log_bayes_factor"]`` is a Series.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"), {"lotsize": (0, 1)})
        >>> fit.sensitivity(scales=[0.1, 1, 10])["mean"]["lotsize"].round(1).tolist()
        [0.2, 5.5, 6.6]
        """
        self._solution.problem.require("sensitivity")
        factors = [
            number("Each scale", scale) for scale in as_numbers("scales", scales).ravel().tolist()
        ]
        rival = None if other is None else self._rival(other)
        return sensitivity(self, rival, factors, check_probability("alpha", alpha))

    def loo(self) -> LooResults:
        """Leave-one-out prediction, with `elpd`, `se` and `pointwise`.

        It is exact, without refitting, for normal errors and priors that need no sampler. The
        prior stays as it is in this fit, also where it was scaled by the columns.
        """
        return leave_one_out(self)

    def update(
        self, new_data: Any, *, weights: Any = None, absorb: Any = None
    ) -> "BayesRegressionResults":
        """The fit to the old and new rows together, without reading the old ones.

        Levels and learnt transforms stay; g and standardisation are recomputed. `weights` and
        `absorb` are needed only if the first fit had them as values, not as column names.

        Examples
        --------
        >>> import bayesreg as br
        >>> houses = br.datasets.load("houses")
        >>> br.bayes_ols("price ~ lotsize", houses[:300]).update(houses[300:]).nobs
        546
        """
        old = self._solution.problem
        old.require("update")
        model = self.model.extended(new_data, weights, absorb)
        problem = replace(model.problem(old.simulation), restriction=old.restriction)
        return BayesRegressionResults(model, problem.solve())
