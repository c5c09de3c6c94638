"""`OutcomeResults`: what a fit of a binary, count, censored or ordered response adds."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array
from bayesreg._util.checks import check_probability
from bayesreg._util.progress import elapsed_time
from bayesreg.design import Rows
from bayesreg.exceptions import BayesRegError, DataError, listing
from bayesreg.likelihoods.outcomes.grouped import GroupedOutcome
from bayesreg.likelihoods.outcomes.likelihood import OutcomeLikelihood
from bayesreg.report.plots.figures import Figure
from bayesreg.report.plots.predictions import plot_rows
from bayesreg.results.base import PosteriorResults
from bayesreg.results.mle import MaximumLikelihood
from bayesreg.results.prediction import PREDICTION_COLUMNS, PredictionResults, per_row
from bayesreg.results.statsmodels_fit import discrete_fit
from bayesreg.results.views import COLUMNS, describe


class OutcomePredictions(PredictionResults):
    """Predictions of one quantity, `which`, and the predictive distribution of new responses."""

    @property
    def _which(self) -> Hashable:
        return cast(OutcomeLikelihood, self._likelihood).which

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The quantity's mean, sd and interval. Beside an expected response is a new one's."""
        alpha = check_probability("alpha", alpha)
        asks = self._spread, lambda d, _: d.interval(alpha)
        if type(self._likelihood) is OutcomeLikelihood and self._forecast is None:
            parts = [self._columns(False, 4, lambda d, _: d.mean(), *asks)]  # in one pass
        else:
            parts = [self.predicted_mean, self._columns(False, 3, *asks)]
        if self._which == "mean":
            parts.append(self.conf_int(True, alpha))
        values = np.column_stack(parts)
        return pd.DataFrame(values, self.row_labels.view(), PREDICTION_COLUMNS[: values.shape[1]])

    def _shares(self) -> Array | None:
        """The probabilities of all the levels at once, unless some rows are forecast."""
        if self._forecast is not None:
            return None
        shares = cast(OutcomeLikelihood, self._likelihood).shares(self._rows, self._posterior)
        return np.where(self._no_mean, np.nan, shares)

    def plot(self, *, alpha: float = 0.05, ax: Any = None) -> Figure:
        """The new responses, as for any prediction; or each row's interval for `which`."""
        if self._which == "mean":
            return super().plot(alpha=alpha, ax=ax)
        return plot_rows(self.summary_frame(alpha), f"{self._name}: {self._which}", alpha, ax)


class OutcomeResults(PosteriorResults):
    """A fitted logit, probit, count, tobit or ordered model.

    To the answers of `PosteriorResults` it adds several kinds of prediction, and the comparison
    with maximum likelihood.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_logit("aircon ~ log(price)", br.datasets.load("houses"))
    >>> fit.predict({"price": [50_000, 100_000]}).round(1).tolist()
    [0.1, 0.6]
    """

    @property
    def _outcome(self) -> OutcomeLikelihood:
        return cast(OutcomeLikelihood, self.problem.likelihood)

    @cached_property
    def _mle(self) -> MaximumLikelihood:
        return MaximumLikelihood(self.problem, self._outcome)

    def _remarks(self) -> list[str]:
        """The method, and any coefficients whose size the data cannot bound."""
        method = self.solution.inference.method
        notes = [f"The posterior was computed by {method}."] if method else []
        if not self.problem.prior.flat.all() and (separated := self._mle.separated):
            notes.append(
                f"The rows are separated by {listing(separated)}: some responses are predicted "
                "perfectly. The data bound such a coefficient on one side only, so its size comes "
                "from the prior. See sensitivity()."
            )
        return notes

    @property
    def random_effects(self) -> pd.DataFrame:
        """Each group's effect on the index under `RandomIntercept`, as in `summary_frame`."""
        if not isinstance(likelihood := self._outcome, GroupedOutcome):
            raise BayesRegError(
                'This fit has no random effects. Add errors=RandomIntercept("group"), which binary '
                "and count models take."
            )
        parts = [
            describe(part, 0.05) for part in likelihood.random_effects(self.solution.posterior)
        ]
        return pd.DataFrame(np.vstack(parts), likelihood.levels, COLUMNS)

    def compare_mle(self, alpha: float = 0.05) -> pd.DataFrame:
        """Maximum likelihood's estimates, errors and intervals beside the posterior's.

        It has the same rows and offsets, but no prior and no restriction. Its errors come from the
        observed information, as statsmodels' do. Its columns are NaN where there is no estimate,
        as for a coefficient that separates the rows. Without overdispersion, a negative binomial's
        alpha is estimated at 0, and has no standard error.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_probit("aircon ~ stories", br.datasets.load("houses"))
        >>> fit.compare_mle().loc["stories", ["mle_coef", "mean"]].round(1).tolist()
        [0.4, 0.4]
        """
        posterior = self.posterior.summary(alpha).drop(columns="prob_positive")
        mle = self._mle
        if self.problem.restriction.texts:
            mle = MaximumLikelihood(self.problem.unrestricted, self._outcome)
        return pd.concat([mle.table(posterior.index, alpha), posterior], axis=1)

    @cached_property
    def llf(self) -> float:
        """The log likelihood at its maximum, whatever the prior.

        It is NaN if separation leaves no maximum. A fit with an inequality or random intercepts
        lacks the attribute, as a linear one does, so that table packages leave its cell empty.
        """
        if self.problem.region is not None or "mle" in self._outcome.refusals:
            raise AttributeError(
                "With an inequality or random intercepts there is no llf, aic or bic, since the "
                "likelihood is not maximised. bayes_factor and loo compare such fits."
            )
        return self._mle.llf

    @property
    def aic(self) -> float:
        """−2 `llf` + 2k, for k coefficients and other parameters."""
        return -2 * self.llf + 2 * self._mle.size

    @property
    def bic(self) -> float:
        """−2 `llf` + k log n."""
        return float(-2 * self.llf + np.log(self.nobs) * self._mle.size)

    def to_statsmodels(self) -> Any:
        """statsmodels' own maximum likelihood fit to the same rows, columns and offsets.

        Raises
        ------
        BayesRegError
            For a tobit, which statsmodels lacks, and for a restriction that does more than set
            whole terms to zero.
        """
        with elapsed_time(self.problem.simulation.progress, "Fitting"):
            return discrete_fit(self.problem, self._outcome)

    def predict(  # type: ignore[override]
        self,
        exog: Any = None,
        which: Hashable = None,
        *,
        offset: Any = None,
        exposure: Any = None,
    ) -> "pd.Series[float] | pd.DataFrame":
        """The posterior mean of the expected response, or of each ordered level's probability.

        Parameters
        ----------
        exog : frame or dict, optional
            New rows; by default those of the fit. A row with a missing input gives NaN.
        which : str, optional
            "mean" is the expected response, which for a logit or probit is the probability of
            success, and "linear" is the index x'β. A tobit also has "prob", the probability of
            being uncensored, and "conditional", the expected response given that. An ordered
            model takes a level, and by default gives a frame with a column for each.
        offset, exposure : number or values, optional
            For counts. By default the fit's columns are looked up in `exog`.
        """
        rows = self._rows(exog, offset, exposure)
        prediction = self._prediction(rows, "mean" if which is None else which, exog)
        if which is not None or not (levels := list(self._outcome.outcome.shares)):
            return pd.Series(prediction.predicted_mean, rows.index.view(), copy=False)
        if (shares := prediction._shares()) is None:
            shares = np.array([self._prediction(rows, j, exog).predicted_mean for j in levels])
        return pd.DataFrame(shares.T, rows.index.view(), levels)

    def get_prediction(  # type: ignore[override]
        self,
        exog: Any = None,
        which: Hashable = "mean",
        *,
        offset: Any = None,
        exposure: Any = None,
    ) -> PredictionResults:
        """Posterior intervals for `which`, and the predictive distribution of new responses.

        The arguments are those of `predict`. Ordered labels count as 0, 1, 2, ... here.
        """
        return self._prediction(self._rows(exog, offset, exposure), which, exog)

    def _prediction(self, rows: Rows, which: Hashable, exog: Any) -> OutcomePredictions:
        known = list(self._outcome.outcome.predictions)
        if which not in known:
            raise BayesRegError(
                f"which must be one of {listing(list(map(repr, known)), 12)}, not {which!r}."
            )
        problem = replace(self.problem, likelihood=self._outcome.predicting(which))
        solution = replace(self.solution, problem=problem)
        return OutcomePredictions(solution, rows, fitted=exog is None, exog=exog)

    def _rows(self, exog: Any, offset: Any, exposure: Any) -> Rows:
        design, given = self.model.design, {"offset": offset, "exposure": exposure}
        for argument, values in given.items():
            if values is not None and (argument not in design.recipe.offsets or exog is None):
                raise DataError(f"{argument}= needs new rows, and a fit that had {argument}=.")
        if exog is None:
            return design.rows(expand=False)
        source = design.new_source(exog)
        for argument, factor in design.recipe.offsets.items():
            (column,) = factor.variables
            if given[argument] is not None:
                values = per_row(argument, given[argument], source.head.index)
                source = source.with_values(column, values)
            elif column == f"({argument})":
                raise DataError(
                    f"The fit was given {argument} as values, so pass {argument}= for the new "
                    "rows too, or fit with the name of a column."
                )
        return design.rows_of(source)
