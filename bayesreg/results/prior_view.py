"""`fit.prior`: the joint prior, with the coefficients' names on it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from bayesreg.distributions.marginal import Marginal
from bayesreg.distributions.student import StudentMixture
from bayesreg.exceptions import PriorError, listing
from bayesreg.hypotheses import Quantity, Statement
from bayesreg.likelihoods.problem import Problem, Solution
from bayesreg.linalg.triangular import inverse
from bayesreg.posterior.base import Posterior
from bayesreg.posterior.truncated.inequalities import truncate
from bayesreg.priors.base import BoundPrior, Prior
from bayesreg.report.plots.densities import Subplot, plot_densities
from bayesreg.report.plots.figures import MOST_SUBPLOTS, Figure, short
from bayesreg.results.model import Model
from bayesreg.results.prior_predictive import before_data
from bayesreg.results.questions import SIGMA_POWERS, Probability
from bayesreg.results.shading import add_shade, shaded_parameter
from bayesreg.results.views import View


class PriorView(View):
    """The prior on this model's columns. What an improper prior cannot answer is a `PriorError`.

    Examples
    --------
    >>> import bayesreg as br
    >>> houses = br.datasets.load("houses")
    >>> model = br.NormalModel.from_formula("price ~ lotsize", houses, {"lotsize": (10, 5)})
    >>> round(model.prior.prob("lotsize > 0"), 3)
    0.977
    """

    def __init__(self, problem: Problem, model: Model) -> None:
        super().__init__(problem)
        self._model = model

    def __repr__(self) -> str:
        text = self.problem.restriction.text
        return f"Prior: {self._model.prior_in_words}" + (f"; restricted to {text}" if text else "")

    @property
    def specification(self) -> Prior:
        """The prior as it was stated, which is what ``prior=fit.prior`` passes on."""
        if text := self.problem.restriction.text:
            raise PriorError(
                f"This prior is restricted to {text!r}, which prior= cannot carry. Pass "
                f"prior=fit.model.prior, and call .restrict({text!r}) on the result."
            )
        return self._model.specification

    @cached_property
    def joint(self) -> Posterior:  # type: ignore[override]
        problem, joint = self.problem, self.problem.joint_prior.joint
        if problem.region is None or not problem.joint_prior.is_proper(problem.region.A):
            return joint
        rng = problem.simulation.rng("prior")
        return truncate(joint, problem.region, problem.independent_draws, rng)[0]

    @cached_property
    def improper(self) -> frozenset[str]:
        """The coefficients, and "sigma2", that have no prior distribution."""
        problem, joint_prior = self.problem, self.problem.joint_prior
        lacking = np.asarray(joint_prior.flat.any(axis=1) | joint_prior.unscaled.any(axis=1))
        lacking |= problem.normalisation.estimability.lacks_estimate(np.eye(len(lacking)))
        if problem.region is not None and not joint_prior.is_proper(problem.region.A):
            # Bounds on flat coefficients alone say nothing about the others; mixed ones would.
            lacking |= bool(problem.region.A[:, ~lacking].any())
        names = {name for name, lacks in zip(self._names, lacking, strict=True) if lacks}
        names |= set(problem.likelihood.flat_parameters)
        return frozenset({*names, "sigma2"} if problem.improper_variance else names)

    def _require(self, asked: Quantity | Statement | None) -> None:
        coefficients = range(len(self._names)) if asked is None else asked.coefficients
        parameters = SIGMA_POWERS if asked is None else asked.parameters
        lacking = [self._names[j] for j in coefficients if self._names[j] in self.improper]
        lacking += [
            p for p in self.problem.likelihood.flat_parameters if not asked or p in parameters
        ]
        if self.problem.improper_variance and set(parameters) & set(SIGMA_POWERS):
            lacking.append("sigma2")
        if lacking:
            raise PriorError(
                f"The prior is improper for {listing(lacking)}, so it has no probabilities or "
                f"draws there ({self!r}). Ask the posterior, or state a proper prior, such as "
                "Conjugate(mean, sd=..., nu=..., s2=...) or Normal(mean, sd=..., nu=..., s2=...). "
                "With cov_type, use Normal(mean, sd=...) and ask about the coefficients."
            )

    def _stated(self, *, scaled: bool) -> BoundPrior:
        """The prior's own numbers, where they describe it."""
        prior = self.problem.prior
        if scaled and self.problem.likelihood.averaged:
            self._require(None)
        conjugate = prior.conjugate and self.problem.has_variance
        if self.problem.restriction.texts or (scaled and not conjugate):
            raise PriorError(
                "mean describes a prior with no restriction, and V, nu and s2 one that is also "
                f"normal-inverse gamma, as Conjugate and GPrior are ({self!r}). Use summary() for "
                "this prior's means and sds."
            )
        return prior

    @property
    def mean(self) -> "pd.Series[float]":
        """The prior's centre μ₀; NaN for a flat coefficient."""
        prior = self._stated(scaled=False)
        return pd.Series(np.where(prior.flat, np.nan, prior.mean), list(self._names))

    @property
    def V(self) -> pd.DataFrame:
        """The scale matrix V₀, where β | σ² ~ N(μ₀, σ²V₀). A flat coefficient's entry is inf."""
        prior = self._stated(scaled=True)
        V, basis = np.diag(np.where(prior.flat, np.inf, 0)), inverse(prior.root)
        V[np.ix_(~prior.flat, ~prior.flat)] = basis @ basis.T
        return pd.DataFrame(V, list(self._names), list(self._names))

    @property
    def nu(self) -> float:
        """The degrees of freedom ν₀, which are 0 under p(σ²) ∝ 1/σ²."""
        return self._stated(scaled=True).nu

    @property
    def s2(self) -> float:
        """The variance scale s₀², where σ² ~ scaled inverse χ²(ν₀, s₀²)."""
        return self._stated(scaled=True).s2

    @cached_property
    def solution(self) -> Solution:
        """The prior in a posterior's place, from which to predict."""
        self.problem.require("replicate")
        if (absorbed := self._model.design.absorbed) is not None:
            raise PriorError(
                f"The absorbed effects of {absorbed} have a flat prior, so the prior predicts "
                "nothing. Put the factor in the formula as C(...), under a proper prior."
            )
        if self.problem.likelihood.flat_parameters:
            raise PriorError(
                "The cut points have a flat prior, so the prior predicts nothing. Check the prior "
                "on a bayes_probit or bayes_logit of whether the response is above one level."
            )
        self._require(None)
        return before_data(self.problem, self.joint)

    def get_prediction(self, exog: Any = None, *args: Any, **options: Any) -> Any:
        """The prior predictive distribution, with the arguments of a fit's `get_prediction`.

        It is exact for normal errors with no inequality, and otherwise simulated.

        Raises
        ------
        PriorError
            If any part of the prior is improper.

        Examples
        --------
        >>> import bayesreg as br
        >>> prior = br.Conjugate([0, 10], sd=[10_000, 5], nu=5, s2=5000**2)
        >>> houses = br.datasets.load("houses")
        >>> model = br.ConjugateModel.from_formula("price ~ lotsize", houses, prior)
        >>> model.prior.get_prediction({"lotsize": [5000]}).conf_int(obs=True).round(-3)
        array([[ -5000., 105000.]])
        """
        return self._model.results(self.solution).get_prediction(exog, *args, **options)

    def predictive_pvalue(self, statistic: Callable[..., float], **options: Any) -> Probability:
        """A fit's `predictive_pvalue`, for data simulated from the prior (Box 1980)."""
        unfitted = self._model.results(self.solution)
        return cast(Probability, unfitted.predictive_pvalue(statistic, **options))

    def plot_predictive_check(
        self, statistic: Callable[..., float] | None = None, **options: Any
    ) -> Figure:
        """The responses, or a statistic of them, against data sets simulated from the prior.

        It takes the arguments of a fit's `plot_predictive_check`.
        """
        unfitted = self._model.results(self.solution)
        return cast(Figure, unfitted.plot_predictive_check(statistic, **options))

    def summary(self, alpha: float = 0.05) -> pd.DataFrame:
        """Mean, sd, interval and Pr(>0) of each parameter; NaN where the prior is improper."""
        table = super().summary(alpha)
        lacking = [name in self.improper for name in self._names]
        flat = {
            *self.problem.likelihood.flat_parameters,
            *["sigma"] * self.problem.improper_variance,
        }
        lacking += [name in flat for name in self.reported]
        table.iloc[np.flatnonzero(lacking)] = np.nan
        return table

    def plot(
        self, params: str | Sequence[str] | None = None, *, shade: Any = None, ax: Any = None
    ) -> Figure:
        """The prior's densities, with the arguments of a fit's `plot`.

        A conjugate coefficient also gets the narrower curve that it would have if σ² were known.
        """
        shaded, note = shaded_parameter(shade, self.questions), ""
        params = shaded if params is None else params
        if params is None:
            params, note = self._proper_params()
        subplots = [
            Subplot(name, {"prior": self.marginal(name)}) for name in self.read_params(params)
        ]
        prior = self.problem.prior
        for subplot in subplots:
            # Not knowing σ² turns a conjugate coefficient's normal into a wider t.
            student = subplot.curves["prior"].distribution
            if (
                prior.scaled
                and isinstance(student, StudentMixture)
                and student.df == prior.nu < np.inf
            ):
                normal = Marginal(subplot.name, replace(student, df=np.inf))
                subplot.curves[f"prior if σ² were known to be {short(prior.s2)}"] = normal
        add_shade(subplots, shade, self.questions, self.prob)
        return plot_densities(subplots, ax, note)

    def _proper_params(self) -> tuple[list[str], str]:
        """The first parameters that have a prior density, and a note on the others."""
        every, note = dict.fromkeys([*self._names, *self.questions.parameters]), ""
        proper = [name for name in every if name not in self.improper]
        if not proper:
            self._require(None)
        if len(proper) > MOST_SUBPLOTS:
            note = f"The first {MOST_SUBPLOTS} of {len(proper):,} parameters; choose with params=. "
        if lacking := [name for name in every if name in self.improper]:
            note += f"The prior is improper, and has no curve, for {listing(lacking, 4)}"
        return proper[:MOST_SUBPLOTS], note.strip()
