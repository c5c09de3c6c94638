"""`PosteriorResults`: what any posterior answers, whatever the response.

Nothing here assumes an error variance or least squares; `regression.py` adds what does.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.attributes import no_attribute
from bayesreg._util.checks import check_choice, check_probability
from bayesreg._util.progress import elapsed_time
from bayesreg.distributions.marginal import Marginal
from bayesreg.exceptions import BayesRegError, ComparisonError, PriorError, warn
from bayesreg.hypotheses import parse_statement
from bayesreg.likelihoods.linear import needs_old_rows
from bayesreg.likelihoods.problem import Solution
from bayesreg.report import etable
from bayesreg.report.plots.data import plot_prediction
from bayesreg.report.plots.densities import plot_densities
from bayesreg.report.plots.estimates import plot_sensitivity
from bayesreg.report.plots.figures import Figure
from bayesreg.report.plots.joint import plot_regions
from bayesreg.results import arviz, checks, comparison, curves, labels, plotting, summaries, wald
from bayesreg.results.bayes_factor import BayesFactor
from bayesreg.results.contrasts import JointTest, SeparateTests, TermTests
from bayesreg.results.joint import joint_regions
from bayesreg.results.loo import LooResults, leave_one_out
from bayesreg.results.margins.effects import MarginalEffects, margins
from bayesreg.results.model import Model
from bayesreg.results.prediction import PredictionResults, per_row
from bayesreg.results.prior_view import PriorView
from bayesreg.results.questions import Probability
from bayesreg.results.sensitivity import SCALES, sensitivity
from bayesreg.results.shading import of_kind
from bayesreg.results.views import PosteriorView, columns

if TYPE_CHECKING:
    from bayesreg.report.tables import Summary


class PosteriorResults:
    """A fitted model: its estimates, probabilities, predictions, comparisons and plots.

    No method changes it. Everything is computed on first use, and each call returns a fresh object.
    A plot returns a matplotlib figure, and draws on `ax` if given one for each subplot.
    Its `problem` and `solution` are the likelihood, prior and posterior, without labels.
    """

    label_prefix = ""  # goes before the formula wherever the fit is named

    def __init__(self, model: Model, solution: Solution) -> None:
        self.model, self.solution, self.problem = model, solution, solution.problem
        self._no_estimate, self._no_spread = self.problem.unanswered

    def __getstate__(self) -> dict[str, Any]:
        cls = type(self)  # its attributes are the cached properties, which are left behind
        return {name: value for name, value in vars(self).items() if not hasattr(cls, name)}

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {labels.label(self)}; {self.nobs:,} rows>"

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if hasattr(type(self), name):  # a property failed, and its own error must show
                return object.__getattribute__(self, name)
            raise no_attribute("A fit", name, dir(self))

    # Estimates

    @cached_property
    def _index(self) -> pd.Index:
        return labels.index_of(self.model.design.names).copy(deep=True)

    def _series(self, values: Array, unknown: Mask) -> "pd.Series[float]":
        return pd.Series(np.where(unknown, np.nan, values), self._index.view(), copy=False)

    @cached_property
    def posterior(self) -> PosteriorView:
        """The posterior, with `marginal`, `prob`, `sample` and `summary`."""
        return PosteriorView(self.problem, self.solution.posterior)

    @cached_property
    def prior(self) -> PriorView:
        """The prior, with the same methods. ``prior=fit.prior`` uses it for another fit."""
        return PriorView(self.problem, self.model)

    @property
    def params(self) -> "pd.Series[float]":
        """Posterior means, or medians with instruments; NaN where the data do not identify one."""
        return self._series(self.posterior.located[0], self._no_estimate)

    @property
    def bse(self) -> "pd.Series[float]":
        """Posterior sds. Under `Flat` they are OLS's standard errors times √(ν/(ν − 2))."""
        etable.introduce(PosteriorResults)  # maketables reads this before it builds a table
        return self._series(self.posterior.located[1], self._no_spread)

    def cov_params(self) -> pd.DataFrame:
        """The posterior covariance of the coefficients."""
        unknown = self._no_spread | self._no_spread[:, None]
        cov = np.where(unknown, np.nan, self.solution.posterior.cov())
        return pd.DataFrame(cov, self._index.view(), self._index.view(), copy=True)

    @property
    def tvalues(self) -> "pd.Series[float]":
        """The ratios ``params / bse``; NaN where a restriction fixes or bounds the coefficient."""
        return self._series(self.posterior.standardised_means(), self._no_spread)

    @property
    def pvalues(self) -> "pd.Series[float]":
        """Tail probabilities 2 min(Pr(β ≤ 0), Pr(β ≥ 0)): under `Flat`, OLS's p-values."""
        beta, zero = self.posterior.coefficients, np.zeros(len(self._index))
        tail = np.minimum(beta.cdf(zero), beta.sf(zero) + beta.mass(zero))
        pinned = self.problem.restriction.pins(self.problem.substitution)
        return self._series(np.minimum(2 * tail, 1), pinned | self._no_spread)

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
            warn(
                f"{given} asks for a {100 * (1 - alpha):.4g}% interval. "
                f"For {100 * alpha:.4g}%, pass {meant}."
            )
        beta = self.posterior.coefficients
        table = np.column_stack(beta.hpd(alpha) if kind == "hpd" else beta.interval(alpha))
        table[self._no_spread] = np.nan
        return pd.DataFrame(table, self._index.view(), copy=False)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each coefficient's `mean`, `sd`, `ci_lower`, `ci_upper` and `prob_positive`."""
        table = self.posterior.describe_coefficients(alpha)
        return pd.DataFrame(table, self._index.view(), columns(self.posterior.medians))

    def summary(
        self, alpha: float = 0.05, *, keep: Any = None, drop: Any = None, kind: str = "equal-tailed"
    ) -> "Summary":
        """A statsmodels `Summary`, with `as_text`, `as_html`, `as_latex` and `as_csv`.

        Parameters
        ----------
        alpha : float
        keep, drop : str or list of str, optional
            The coefficients and terms to show, in order, and those to leave out.
        kind : {"equal-tailed", "hpd"}
            "hpd" gives the shortest intervals.
        """
        shown = summaries.Shown.read(self.posterior, alpha, keep, drop, kind)
        return summaries.summarise(self, self.posterior, shown, self._measures(), self._remarks())

    def _measures(self) -> list[tuple[str, str]]:
        """The measures of fit that a subclass adds to the summary's header."""
        return []

    def _remarks(self) -> list[str]:
        """The notes that a subclass adds at the summary's foot."""
        return []

    def diagnostics(self) -> pd.DataFrame:
        """`r_hat`, `ess_bulk`, `ess_tail` and `mcse` of each parameter, where draws were needed."""
        return summaries.diagnostics(self.posterior)

    @property
    def cov_type(self) -> str:
        """The kind of sandwich posterior, or "nonrobust"."""
        return self.problem.likelihood.cov_type

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self.model.design.statistic.n

    @property
    def df_resid(self) -> int:
        """Rows, less the rank of the design, absorbed effects and cut points included."""
        return self.problem.df_resid

    @property
    def df_model(self) -> int:
        """The rank of the design, less one for a constant."""
        constants = len(self.problem.likelihood.flat_parameters) or self.model.constant is not None
        return max(self.nobs - self.df_resid - constants, 0)

    # Questions about the parameters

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
        """Joint draws of the coefficients and any other parameters; fresh unless seeded."""
        return self.posterior.sample(size, seed)

    # Tests

    def f_test(self, r_matrix: Any, cov_p: Any = None, invcov: Any = None) -> JointTest:
        """The joint test of linear equalities: under `Flat`, statsmodels' F test.

        Its `pvalue` is the posterior probability outside the smallest credible ellipsoid that
        reaches the hypothesis. That is not the probability of the hypothesis: see `bayes_factor`.

        Parameters
        ----------
        r_matrix : str, list of str, dict, array or pair of arrays
            Text such as ``"a = 0, b = c"`` or ``"C(region) = 0"``, R for Rβ = 0, or a pair (R, q).
        cov_p, invcov : array, optional
            A covariance of β, or an inverse covariance of Rβ, for Wald's classical formula.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("log(price) ~ C(garage) + lotsize", br.datasets.load("houses"))
        >>> test = fit.f_test("C(garage) = 0")
        >>> round(test.statistic, 2), test.df_num, test.df_denom
        (12.22, 3, 541.0)
        """
        return self.wald_test(r_matrix, cov_p, invcov, use_f=True)

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: Any = None,
        invcov: Any = None,
        use_f: bool | None = None,
        df_constraints: int | None = None,
        scalar: bool = True,
    ) -> JointTest:
        """`f_test`, with statsmodels' further options.

        Parameters
        ----------
        use_f : bool, optional
            False gives the statistic on the scale of χ², as is the default for a model with no σ².
            If the posterior is a t, False also takes the p-value from χ², as statsmodels does.
        df_constraints : int, optional
            The number of restrictions, in place of their rank.
        scalar : bool
            False makes the statistic a 1 by 1 array.
        """
        options = cov_p, invcov, use_f, df_constraints, scalar
        return wald.wald_test(self.posterior, r_matrix, *options)

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Any = None,
        combine_terms: Any = None,
        scalar: bool = True,
    ) -> TermTests:
        """A table of `wald_test` for each term of the formula.

        Parameters
        ----------
        skip_single : bool
            Whether to leave out the terms that have one column.
        extra_constraints : list of (name, hypothesis), optional
            Further rows.
        combine_terms : list of str, optional
            Each adds a row that tests all the terms whose names contain it.
        scalar : bool
            Accepted as in statsmodels. The table always holds plain numbers.
        """
        return wald.term_tests(self.posterior, skip_single, extra_constraints, combine_terms)

    def t_test(self, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None) -> SeparateTests:
        """A test of each equality by itself, as `pvalues` tests each coefficient.

        It takes what `f_test` takes. If the posterior is a t, ``use_t=False`` replaces it by a
        normal, as statsmodels does.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("price ~ bedrooms + stories", br.datasets.load("houses"))
        >>> round(float(fit.t_test("bedrooms = stories").pvalue), 3)
        0.501
        """
        return wald.t_test(self.posterior, r_matrix, cov_p, use_t)

    # Predictions

    @cached_property
    def _fitted(self) -> tuple[pd.Index, Array, Array]:
        return self.problem.likelihood.fitted(self.solution.posterior)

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

    def predict(self, exog: Any = None) -> "pd.Series[float]":
        """The posterior mean of the expected response, on `exog`'s index.

        Parameters
        ----------
        exog : frame, dict or array, optional
            New rows; by default those of the fit. A row with a missing input gives NaN.
            Lags of the response that the data do not give are forecast from the earlier rows.
        """
        if exog is None:
            return self.fittedvalues
        prediction = self.get_prediction(exog)
        return pd.Series(prediction.predicted_mean, prediction.row_labels.view(), copy=False)

    def get_prediction(
        self, exog: Any = None, weights: Any = None, *, original_scale: bool = False
    ) -> PredictionResults:
        """Predictive distributions: intervals, draws and densities.

        Parameters
        ----------
        exog : frame, dict or array, optional
            New rows; by default those of the fit.
        weights : str or values, optional
            A new response has variance σ²/weight. A name is looked up in `exog`. By default so is
            the column that weighted the fit; without it, a row has the fit's mean weight.
        original_scale : bool
            Whether to predict `wage` where the response is such as `log(wage)` or `diff(wage)`.
        """
        design = self.model.design
        rows = (
            design.rows(ordered=False, expand=False)
            if exog is None
            else design.new_rows(exog, weights=weights)
        )
        if exog is None and weights is not None:
            rows = replace(rows, weights=per_row("weights", weights, rows.index, positive=True))
        return PredictionResults(
            self.solution, rows, fitted=exog is None, exog=exog, original_scale=original_scale
        )

    def margins(
        self,
        variables: str | Sequence[str] | Mapping[str, Any] | None = None,
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        data: Any = None,
        elasticity: bool = False,
    ) -> MarginalEffects:
        """The average over the rows of each variable's effect on the expected response.

        A number gets a derivative, through every term made from it. A factor or a 0/1 column gets
        each level's difference from the base. A weighted fit gives a weighted average.

        Parameters
        ----------
        variables : str, list of str or dict, optional
            Columns of the data; by default all that the formula reads. A dict such as
            ``{"educ": [12, 16]}`` asks for differences from the first value.
        at : dict, optional
            A value, or a list of values, to give a column in every row.
        by : str or list of str, optional
            Columns of the data whose groups each get an average of their own.
        data : frame, optional
            Rows to average over, in place of those of the fit.
        elasticity : bool
            Whether to give d log E(y) / d log x, and for a factor the difference in log E(y).
            For a response written as ``log(y)``, these are the effects on that log.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("price ~ log(lotsize) * aircon", br.datasets.load("houses"))
        >>> fit.margins().summary_frame()["mean"].round().to_dict()
        {'lotsize': 7.0, 'aircon[T.yes]': 17020.0}
        """
        with elapsed_time(self.problem.simulation.progress, "Averaging"):
            return margins(self.solution, variables, at, by, data, elasticity)

    # Restrictions and comparisons

    def update(self, new_data: Any) -> Self:
        """Refuse further rows, which only a linear fit can take without its old ones."""
        raise BayesRegError(needs_old_rows("instruments or limited responses"))

    def restrict(self, expr: str) -> Self:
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
        problem = self.problem
        problem.require("restrict")
        if problem.prior.local is not None:
            raise PriorError(
                f"restrict is not available with the {problem.prior.local} prior. Drop the term "
                'from the formula, and compare(full, smaller, method="loo") or, with AR errors, '
                "how well the two predict later rows."
            )
        statement = parse_statement(expr, self.posterior.questions.linear_names)
        restriction = problem.restriction.also(statement)
        return type(self)(self.model, self.solution.restricted(restriction))

    def _alternative(self, other: "PosteriorResults | str") -> "PosteriorResults":
        """The other side of a Bayes factor: a fit, or this one under a restriction."""
        if isinstance(other, PosteriorResults):
            return other
        if not isinstance(other, str):
            raise ComparisonError(
                f'Give another bayesreg fit or a restriction such as "x = 0", not a '
                f"{type(other).__name__}. Give other arguments by name, as in scales=[0.5, 2]."
            )
        if re.match(r"[^<>=]*[\w)`]\s*~", other):
            raise ComparisonError(
                f"{other!r} is a formula. Fit it and pass that fit, or give a "
                'restriction such as "x = 0".'
            )
        restricted = self.restrict(other)
        added = restricted.problem.restriction.equalities[:, :-1]
        if restricted.df_resid == self.df_resid and len(added):  # it may only pick a reference
            self.problem.require_answer(other, added)
        return restricted

    @property
    def log_marginal_likelihood(self) -> float:
        """The log marginal likelihood, log p(y); NaN where any part of the prior is improper."""
        return comparison.log_marginal_likelihood(self.solution).value

    @property
    def log_marginal_likelihood_mcse(self) -> float:
        """The Monte Carlo error of `log_marginal_likelihood`; 0 when exact."""
        return comparison.log_marginal_likelihood(self.solution).mcse

    def bayes_factor(self, other: "PosteriorResults | str", method: str = "exact") -> BayesFactor:
        """The Bayes factor of this fit over another, or over a restriction of it.

        Parameters
        ----------
        other : PosteriorResults or str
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
        return comparison.bayes_factor(self, self._alternative(other), method)

    def sensitivity(
        self,
        other: "PosteriorResults | str | None" = None,
        scales: Sequence[float] = SCALES,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """How the answer moves as every prior sd is multiplied by each scale (g by its square).

        Parameters
        ----------
        other : PosteriorResults or str, optional
            The alternative in the Bayes factor, whose prior is scaled too. By default, this fit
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
        self.problem.require("sensitivity")
        return sensitivity(self, None if other is None else self._alternative(other), scales, alpha)

    def loo(self) -> LooResults:
        """Leave-one-out prediction, with `elpd`, `se` and `pointwise`.

        It is exact, without refitting, for normal errors and priors that need no sampler. The
        prior stays as it is in this fit, also where it was scaled by the columns.
        """
        return leave_one_out(self.solution)

    def predictive_pvalue(
        self, statistic: Callable[..., float], *, replicates: int = 2000, seed: Any = 0
    ) -> Probability:
        """The probability that data simulated from the fit have a statistic at least the data's.

        A value near 0 or 1 says that the model does not reproduce that feature of the data. The
        result is a float, with its Monte Carlo error in `mcse`.

        Parameters
        ----------
        statistic : function
            ``statistic(y)`` gives one number for an array of responses, in the order of
            ``model.endog``. ``statistic(y, theta)`` also gets a draw of the parameters, as a
            Series with the labels of `sample`.
        replicates : int
            How many data sets to simulate.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("log(price) ~ lotsize", br.datasets.load("houses"))
        >>> fit.predictive_pvalue(min) < 0.5
        True
        >>> X = fit.model.exog
        >>> def largest_error(y, theta):
        ...     return abs(y - X @ theta[fit.params.index]).max() / theta["sigma2"] ** 0.5
        >>> 0.05 < fit.predictive_pvalue(largest_error, replicates=200) < 0.95
        True
        """
        self.problem.require("replicate")
        return checks.predictive_pvalue(self.solution, self.posterior, statistic, replicates, seed)

    # Plots and exports

    def plot(
        self,
        params: str | Sequence[str] | None = None,
        *,
        shade: Any = None,
        kind: str = "equal-tailed",
        prior: bool = True,
        likelihood: bool = False,
        ols: bool = False,
        ax: Any = None,
    ) -> Figure:
        """Prior against posterior, one subplot a parameter. A point mass is a spike.

        Parameters
        ----------
        params : str or list of str, optional
            Anything that `marginal` takes. By default every parameter, up to 16.
        shade : float, str or pair, optional
            A credible level such as 0.95, a statement such as ``"educ < 0.1"``, or limits such
            as ``(0, None)``.
        kind : {"equal-tailed", "hpd"}
            "hpd" shades the shortest interval, by default that of level 0.95.
        prior, ols : bool
            Whether to draw the prior, and to mark the OLS estimate.
        likelihood : bool
            Whether to draw the likelihood, with the other parameters integrated out and scaled to
            area 1. That is the posterior under the flat prior, with no restriction.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"), {"lotsize": (10, 5)})
        >>> fit.plot(shade="lotsize > 6", ols=True).axes[0].get_xlabel()
        'Pr(lotsize > 6) = 0.920'
        """
        against = self.prior if prior else None
        asked = params, of_kind(shade, kind), ols, likelihood
        subplots, note = plotting.density_subplots(self.posterior, against, *asked)
        return plot_densities(subplots, ax, note)

    def plot_joint(
        self, a: str, b: str, *, levels: float | Sequence[float] = (0.5, 0.95), ax: Any = None
    ) -> Figure:
        """Joint credible regions of two parameters, beside each one's own interval.

        Each region is the smallest that holds its probability. It is an exact ellipse where the
        posterior is a t, and is otherwise estimated from draws.

        Parameters
        ----------
        a, b : str
            Anything that `marginal` takes, for the horizontal and the vertical axis.
        levels : float or list of float
            The probability of each region.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("price ~ bedrooms + stories", br.datasets.load("houses"))
        >>> fit.plot_joint("bedrooms", "stories").axes[0].get_ylabel()
        'stories'
        """
        return plot_regions(joint_regions(self.posterior, a, b, levels), ax)

    def plot_coefficients(
        self,
        *others: Any,
        params: str | Sequence[str] | None = None,
        names: Sequence[str] | None = None,
        ols: bool = False,
        alpha: float = 0.05,
        orient: str = "horizontal",
        ax: Any = None,
    ) -> Figure:
        """Each coefficient's mean and interval, for this fit and any others side by side.

        Parameters
        ----------
        *others
            More fits, from bayesreg or statsmodels; or one list of them. A name counts as one of
            `params`.
        params : str or list of str, optional
            The coefficients to draw, in order. By default all but the intercept.
        names : list of str, optional
            The legend's name for this fit and for each of the others.
        ols : bool
            Whether to add OLS on the same rows, as in `compare_ols`.
        orient : {"horizontal", "vertical"}
            The direction of the intervals. One factor drawn vertically is an event-study figure:
            its levels are in order under their own labels, with the reference at zero.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("log(wage) ~ educ + exper", br.datasets.load("wages"), "g")
        >>> figure = fit.plot_coefficients(fit.restrict("exper = 0"), ols=True)
        >>> [label.get_text() for label in figure.axes[0].get_yticklabels()]
        ['educ', 'exper']
        """
        alpha = check_probability("alpha", alpha)
        listed = len(others) == 1 and isinstance(others[0], list | tuple)
        fits = [self, *(others[0] if listed else others)]
        return plotting.coefficients(fits, params, names, ols, alpha, orient, ax)

    def plot_prediction(
        self,
        x: str,
        *,
        at: Mapping[str, Any] | None = None,
        adjust: bool = True,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> Figure:
        """The fitted curve along one column, with credible and predictive bands, over the data.

        Parameters
        ----------
        x : str
            A column of the data. Every term made from it moves with it.
        at : dict, optional
            Values to hold other columns at. By default numbers are at their means, and factors
            at their commonest levels.
        adjust : bool
            Whether to move each point to where it would be at the held values (its partial
            residual), so that the bands apply to it. With one column there is nothing to move,
            and only a linear model's points are moved.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("price ~ log(lotsize) + aircon", br.datasets.load("houses"))
        >>> fit.plot_prediction("lotsize", at={"aircon": "yes"}).axes[0].get_ylabel()
        'price'
        """
        curve = curves.prediction_curve(self.solution, x, at, adjust, alpha)
        return plot_prediction(curve, alpha, ax)

    def plot_predictive_check(
        self,
        statistic: Callable[..., float] | None = None,
        *,
        replicates: int | None = None,
        seed: Any = 0,
        ax: Any = None,
    ) -> Figure:
        """The response's distribution against that of data simulated from the fit.

        Parameters
        ----------
        statistic : function, optional
            Compare this function of the responses instead, as in `predictive_pvalue`.
        replicates : int, optional
            How many data sets to simulate: 40 by default, or 500 for a statistic.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"))
        >>> fit.plot_predictive_check(min).axes[0].get_title()
        '0.0% of replicates are at least as large'
        """
        self.problem.require("replicate")
        with elapsed_time(self.problem.simulation.progress, "Simulating"):
            return checks.predictive_check(
                self.solution, self.posterior, statistic, replicates, seed, ax
            )

    def plot_sensitivity(
        self,
        other: Any = None,
        scales: Sequence[float] | None = None,
        *,
        params: str | Sequence[str] | None = None,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> Figure:
        """The table of `sensitivity`: how the answer moves as the prior widens.

        Parameters
        ----------
        other : PosteriorResults or str, optional
            Another fit or a restriction. The plot is then of the log Bayes factor over it.
        scales : list of float, optional
            Multiples of the prior sd; by default from 0.1 to 10.
        params : str or list of str, optional
            Coefficients to draw. Without `other`, by default those whose prior is not flat.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("price ~ lotsize + bedrooms", br.datasets.load("houses"), "g")
        >>> fit.plot_sensitivity("bedrooms = 0").axes[0].get_ylabel()
        'log Bayes factor'
        """
        drawn = params is not None or other is None
        names, note = plotting.sensitive_coefficients(self.posterior, params) if drawn else ([], "")
        if scales is None:  # each is a refit, so a sampler gets few
            exact = self.solution.posterior.stored_draws() is None
            scales = np.geomspace(0.1, 10, 17 if exact else 5).tolist()
        alternative = None if other is None else self._alternative(other)
        table = sensitivity(self, alternative, scales, alpha, factors=other is not None)
        if isinstance(other, PosteriorResults):
            other = labels.full_labels([self, other])[1]
        return plot_sensitivity(table, names, other, alpha, ax, note)

    def plot_trace(self, params: str | Sequence[str] | None = None, *, ax: Any = None) -> Figure:
        """Each parameter's draws, one chain after another. Converged chains form one even band.

        Raises
        ------
        BayesRegError
            If the posterior is exact, so that there are no draws.
        """
        return plotting.trace(self.posterior, params, ax)

    def to_arviz(self, *, pointwise: bool = True) -> Any:
        """The fit as an ArviZ 1.x `DataTree`. It needs Python 3.12 and the `arviz` extra.

        The groups are `posterior`, `posterior_predictive`, `observed_data`, `log_likelihood`
        unless the fit has none for single rows, and `prior` and `prior_predictive` if the prior is
        proper. A sampler gives its own chains; an exact fit gives `draws` independent draws, as
        four chains.

        Parameters
        ----------
        pointwise : bool
            False leaves out the groups that have a value for every row.
        """
        if pointwise:
            self.problem.require("replicate")
        return arviz.data_tree(self.posterior, self.prior, pointwise)
