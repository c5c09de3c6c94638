"""What every model has, whatever its response: a design and a prior on its columns."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg._util.tolerances import LARGEST
from bayesreg.design import Design
from bayesreg.exceptions import DataError, PriorError, listing
from bayesreg.inference.base import Simulation
from bayesreg.likelihoods.problem import Problem, Solution
from bayesreg.linalg.least_squares import least_squares
from bayesreg.priors.base import Columns, Prior
from bayesreg.results.base import PosteriorResults
from bayesreg.results.likelihood import loglike
from bayesreg.results.prior_view import PriorView


class DesignModel(ABC):
    """A design joined to a prior."""

    design: Design
    specification: Prior

    @abstractmethod
    def problem(self, simulation: Simulation) -> Problem:
        """The likelihood and the prior with its routine, before any restriction."""

    def results(self, solution: Solution) -> PosteriorResults:
        """A solution with labels on it."""
        return PosteriorResults(self, solution)

    def _check_intercept(self) -> None:
        """These priors shrink towards zero, which must not be done to the level of y."""
        design = self.design
        if design.intercept is not None or design.absorbed is not None or self.constant is None:
            return
        if design.statistic.ols.rank < design.statistic.n:  # else they span everything
            raise PriorError(
                f"The columns add up to a constant but none is an intercept, so "
                f"{self.specification!r} would shrink the mean of the response towards zero. "
                "Write y ~ C(g) for y ~ 0 + C(g), or give arrays a column of ones."
            )

    @property
    def _columns(self) -> Columns:
        design = self.design
        return Columns(design.names, design.intercept, design.statistic, terms=design.terms)

    @cached_property
    def constant(self) -> Array | None:
        """The c with Xc = 1, if the columns span a constant; zeros under absorbed effects."""
        design = self.design
        if design.intercept is not None or design.absorbed is not None:
            return np.asarray(np.arange(len(design.names)) == design.intercept, dtype=float)
        R = design.ones_on_columns()
        fit = least_squares(R, np.linalg.norm(R, axis=0))
        return fit.b if fit.sse == 0 else None

    @property
    def prior_in_words(self) -> str:
        """The prior as the summary describes it."""
        return self.specification.describe(self._columns)

    @property
    def prior(self) -> PriorView:
        """The prior on this model's columns, which can be questioned before fitting."""
        return PriorView(self.problem(Simulation()), self)

    def loglike(self, params: Any, scale: float | None = None, **others: float) -> float:
        """The log likelihood, log p(y | parameters), whatever the prior.

        Absorbed effects are at their least squares given β, and random intercepts are integrated
        out.

        Parameters
        ----------
        params : sequence, dict or Series
            The coefficients. A dict or Series may hold the other parameters too, as a row of a
            fit's `sample` does.
        scale : float, optional
            σ². With normal errors the default is the value that is likeliest given β, as in
            statsmodels.
        **others : float
            The other parameters by name, such as `sigma2`, `df`, `rho1` or `alpha`.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"))
        >>> round(fit.model.loglike(fit.params) - fit.llf, 6) == 0
        True
        """
        problem = self.problem(Simulation())
        problem.require("loglike")
        given = others if scale is None else {"sigma2": scale, **others}
        return loglike(problem.likelihood, params, given)

    @property
    def formula(self) -> str | None:
        """The formula, or None for arrays."""
        return self.design.formula

    @property
    def endog_names(self) -> str:
        """The name of the response."""
        return self.design.response

    @property
    def exog_names(self) -> list[str]:
        """The names of the columns."""
        return list(self.design.names)

    @property
    def endog(self) -> Array:
        """The response on the rows used."""
        return np.concatenate(self.design.fold_rows(lambda rows: [rows.y], list.__add__))

    @property
    def exog(self) -> Array:
        """The design matrix on the rows used. It is rebuilt on each call, and never stored."""
        return self.design.rows().X

    def __repr__(self) -> str:
        subject = self.design.formula or self.design.response
        return f"<{type(self).__name__} of {subject}: {self.specification!r}>"


def check_units(design: Design) -> None:
    """Refuse units in which a variance, of a column or of a coefficient, would overflow."""
    sizes = np.abs(design.statistic.R).max(axis=0)
    logs = np.log(sizes, where=sizes > 0, out=np.full(len(sizes), np.nan))
    extreme = np.fmax(np.abs(logs), np.abs(logs - logs[-1])) > np.log(LARGEST)
    if extreme.any():
        names = np.array([*design.names, design.response])[extreme].tolist()
        raise DataError(
            f"The units of {listing(names)}, or those of the response per unit of it, are beyond "
            f"{LARGEST:g} or under its reciprocal, where variances overflow. Rescale the data."
        )
