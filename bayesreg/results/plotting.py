"""A fit's plot methods. They check arguments and gather numbers; `report` draws them."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array
from bayesreg._util.checks import check_count, check_probability, generator
from bayesreg.exceptions import BayesRegError, FormulaError, suggest
from bayesreg.hypotheses import parse_quantity
from bayesreg.report.plots import data as data_plots
from bayesreg.report.plots import estimates as estimate_plots
from bayesreg.report.plots.densities import plot_densities
from bayesreg.results import curves, panels
from bayesreg.results.comparison import labels
from bayesreg.results.estimates import Estimates
from bayesreg.results.summaries import compare_ols

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = ["centre", "lower", "upper"]


class Plots(Estimates):
    """Each method returns a matplotlib figure, and draws on `ax` if given one for each panel."""

    sensitivity: Callable[..., pd.DataFrame]

    def plot(
        self,
        params: str | Sequence[str] | None = None,
        *,
        shade: Any = None,
        prior: bool = True,
        ols: bool = False,
        ax: Any = None,
    ) -> "Figure":
        """Prior against posterior, one panel a parameter. A point mass is drawn as a spike.

        Parameters
        ----------
        params : str or list of str, optional
            Anything that `marginal` takes. By default the coefficients, `sigma2` and any other
            parameter, up to 16 panels.
        shade : float, str or pair, optional
            A credible level such as 0.95, a statement such as ``"educ < 0.1"``, or limits such
            as ``(0, None)``.
        prior, ols : bool
            Whether to draw the prior, and to mark the OLS estimate.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"), {"lotsize": (10, 5)})
        >>> fit.plot(shade="lotsize > 6", ols=True).axes[0].get_xlabel()
        'Pr(lotsize > 6) = 0.920'
        """
        chosen, note = panels.posterior_panels(self, params, shade, prior=prior, ols=ols)
        return plot_densities(chosen, ax, note)

    def plot_coefficients(
        self,
        *others: Any,
        params: str | Sequence[str] | None = None,
        names: Sequence[str] | None = None,
        ols: bool = False,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> "Figure":
        """Each coefficient's mean and interval, for this fit and any others side by side.

        Parameters
        ----------
        *others
            More fits, from bayesreg or statsmodels; or one list of them.
        params : str or list of str, optional
            The coefficients to draw, in order. By default all but the intercept.
        names : list of str, optional
            The legend's name for this fit and for each of the others.
        ols : bool
            Whether to add OLS on the same rows, as in `compare_ols`.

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
        estimates = [_intervals(fit, alpha) for fit in fits]
        estimates = [table.rename(index=self._own_spelling) for table in estimates]
        legend = _names(fits, names)
        if ols:
            table = compare_ols(self, alpha)[["ols_coef", "ols_ci_lower", "ols_ci_upper"]]
            estimates, legend = [*estimates, table.set_axis(_COLUMNS, axis=1)], [*legend, "OLS"]
        if len(set(legend)) < len(legend):
            legend = [f"({i}) {name}" for i, name in enumerate(legend, start=1)]
        tables = dict(zip(legend, estimates, strict=True))
        xlabel = f"estimate and {_percent(alpha)} interval"
        return estimate_plots.plot_intervals(tables, self._rows(tables, params), xlabel, ax)

    def _own_spelling(self, name: str) -> str:
        """Another fit's np.log(x) or I(x ** 2) shares a row with this one's log(x) or I(x ^ 2)."""
        position = self.posterior.questions.names.position(name)
        return name if position is None else self.model.design.names[position]

    def _rows(self, tables: Mapping[str, pd.DataFrame], params: Any) -> list[str]:
        known = list(dict.fromkeys(name for table in tables.values() for name in table.index))
        if params is not None:
            return [self._coefficient(name, known) for name in panels.read_params(params, np.inf)]
        design = self.model.design
        own = [] if design.intercept is None else [design.names[design.intercept]]
        return [name for name in known if name not in ("Intercept", "const", *own)] or known

    def _coefficient(self, name: str, known: Sequence[str]) -> str:
        """A coefficient's name as in `params`, however it was spaced."""
        if name in known:
            return name
        tree = parse_quantity(name, self.posterior.questions.names).tree
        for j, exact in enumerate(self.model.design.names):
            if tree.terms == {j: 1} and tree.constant == 0:
                return exact
        raise FormulaError(
            f"This plot draws coefficients, and {name!r} is not one.{suggest(name, known)} "
            f"plot({name!r}) draws any quantity."
        )

    def plot_prediction(
        self,
        x: str,
        *,
        at: Mapping[str, Any] | None = None,
        adjust: bool = True,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> "Figure":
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
            residual), so that the bands apply to it. With one column there is nothing to move.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("price ~ log(lotsize) + aircon", br.datasets.load("houses"))
        >>> fit.plot_prediction("lotsize", at={"aircon": "yes"}).axes[0].get_ylabel()
        'price'
        """
        curve = curves.prediction_curve(self, x, at, adjust, alpha)
        return data_plots.plot_prediction(curve, _percent(alpha), ax)

    def plot_predictive_check(
        self,
        statistic: Callable[[Array], float] | None = None,
        *,
        replicates: int | None = None,
        seed: Any = 0,
        ax: Any = None,
    ) -> "Figure":
        """The response's distribution against that of data simulated from the fit.

        Parameters
        ----------
        statistic : function, optional
            Compare this function of the responses instead, such as ``np.min``.
        replicates : int, optional
            How many data sets to simulate: 40 by default, or 500 for a statistic.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"))
        >>> fit.plot_predictive_check(min).axes[0].get_title()
        '0.0% of replicates are at least as large'
        """
        usual = 40 if statistic is None else 500
        count = check_count("replicates", usual if replicates is None else replicates)
        y, simulated, note = curves.replicates(self, count, generator(seed))
        response = self.model.design.response
        if statistic is None:
            smooth = data_plots.Smoother(y)
            densities = np.array([smooth.density(values) for values in simulated])
            observed = smooth.density(y)
            return data_plots.plot_replicates(smooth.grid, observed, densities, response, ax, note)
        value, values = _apply(statistic, y), np.array([_apply(statistic, r) for r in simulated])
        name = getattr(statistic, "__name__", "statistic").replace("<lambda>", "statistic")
        return data_plots.plot_statistic(value, values, f"{name} of {response}", ax, note)

    def plot_sensitivity(
        self,
        other: Any = None,
        scales: Sequence[float] | None = None,
        *,
        params: str | Sequence[str] | None = None,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> "Figure":
        """The table of `sensitivity`: how the answer moves as the prior widens.

        Parameters
        ----------
        other : BayesRegressionResults or str, optional
            A rival fit or a restriction. The plot is then of the log Bayes factor over it.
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
        every, note = self.model.design.names, ""
        if params is not None:
            names = [self._coefficient(name, every) for name in panels.read_params(params)]
        elif other is None:
            informed = [every[j] for j in np.flatnonzero(~self._solution.problem.prior.flat)]
            names, note = panels.clearest(self, informed, panels.MOST_PANELS)
        else:
            names = []
        if scales is None:  # each is a refit, so a sampler gets few
            exact = self._solution.posterior.stored_draws() is None
            scales = np.geomspace(0.1, 10, 17 if exact else 5).tolist()
        table = self.sensitivity(other, scales, alpha).sort_index()
        table = table[~table.index.duplicated()]
        rival = other if other is None or isinstance(other, str) else labels([self, other])[1]
        return estimate_plots.plot_sensitivity(table, names, rival, _percent(alpha), ax, note)

    def plot_trace(self, params: str | Sequence[str] | None = None, *, ax: Any = None) -> "Figure":
        """Each parameter's draws, chain by chain. Chains that have converged overlap like noise.

        Raises
        ------
        BayesRegError
            If the posterior is exact, so that there are no draws.
        """
        if self._solution.posterior.stored_draws() is None:
            raise BayesRegError(
                "No sampler drew this fit's parameters, so there is no trace: they are exact, or "
                "exact within each model of an average, whose search diagnostics() checks. "
                "fit.plot() draws the posterior, and fit.sample(size) gives independent draws."
            )
        names, note = panels.chosen_params(self, params)
        questions = self.posterior.questions
        beta, parameters, chains = questions.draws
        values = (
            parse_quantity(name, questions.names).evaluate(beta, parameters) for name in names
        )
        traces = {n: v.reshape(max(chains, 1), -1) for n, v in zip(names, values, strict=True)}
        return estimate_plots.plot_trace(traces, ax, note)


def _percent(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}%"


def _apply(statistic: Any, y: Array) -> float:
    value = statistic(y) if callable(statistic) else None
    if np.ndim(value) or np.asarray(value).dtype.kind not in "fiub" or not np.isfinite(value):  # type: ignore[arg-type]
        raise BayesRegError(
            "statistic must be a function that turns an array of responses into one finite "
            "number, such as np.min or scipy.stats.skew."
        )
    return float(value)  # type: ignore[arg-type]


def _intervals(fit: Any, alpha: float) -> pd.DataFrame:
    """The estimate and interval of each coefficient of a bayesreg or statsmodels fit."""
    if isinstance(fit, Estimates):
        centre = fit._solution.posterior.centre()  # there even where a mean is not
        centre = np.where(fit._solution.problem.unanswered[0], np.nan, centre)
    elif hasattr(fit, "params") and hasattr(fit, "conf_int"):
        centre = fit.params
    else:
        raise BayesRegError(
            f"plot_coefficients sets bayesreg and statsmodels fits side by side, not a "
            f"{type(fit).__name__}. To choose coefficients, pass params=[...]."
        )
    values = np.column_stack([centre, fit.conf_int(alpha)])
    return pd.DataFrame(values, list(map(str, fit.model.exog_names)), _COLUMNS)


def _names(fits: Sequence[Any], given: Any) -> list[str]:
    if given is not None:
        names = [given] if isinstance(given, str) or not np.iterable(given) else list(given)
        if len(names) != len(fits):
            raise BayesRegError(
                f"names must have one name for each of the {len(fits)} fits, this one first."
            )
        return list(map(str, names))
    ours = [fit for fit in fits if isinstance(fit, Estimates)]
    described = iter(_differences(ours))
    return [
        next(described) if isinstance(fit, Estimates) else type(fit.model).__name__ for fit in fits
    ]


def _prior_name(prior: object) -> str:
    return repr(prior) if len(repr(prior)) <= 60 else type(prior).__name__


def _differences(fits: Sequence[Estimates]) -> list[str]:
    """What sets each fit apart, leaving out the formula where they share it."""
    if len(fits) == 1:
        return ["posterior"]
    problems = [fit._solution.problem for fit in fits]
    aspects = (
        [fit.model.design.formula or ", ".join(fit.model.design.names) for fit in fits],
        [_prior_name(fit.model.specification) for fit in fits],
        [problem.likelihood.description for problem in problems],
        [f"{fit.model.design.absorbed or 'no'} effects" for fit in fits],
        [problem.restriction.text or "unrestricted" for problem in problems],
    )
    varying = [aspect for aspect in aspects if len(set(aspect)) > 1]
    return ["; ".join(parts) for parts in zip(*varying, strict=True)] or ["posterior"] * len(fits)
