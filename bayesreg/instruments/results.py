"""`InstrumentedResults`: what a fit with instruments adds to any posterior's answers."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol, Self, cast

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array
from bayesreg.distributions.marginal import Marginal
from bayesreg.exceptions import BayesRegError, listing, warn
from bayesreg.hypotheses import parse_statement
from bayesreg.instruments import classical, evidence
from bayesreg.instruments.likelihood import InstrumentedLikelihood
from bayesreg.report.plots.densities import plot_densities
from bayesreg.report.plots.figures import Figure
from bayesreg.results import labels, plotting
from bayesreg.results.base import PosteriorResults
from bayesreg.results.bayes_factor import BayesFactor
from bayesreg.results.model import Model
from bayesreg.results.prediction import PredictionResults
from bayesreg.results.regression import BayesRegressionResults
from bayesreg.results.shading import of_kind, shaded_parameter

_WEAK = 10  # Staiger and Stock's rule of thumb for the first-stage F
_PREFIXES = {"OLS": "ols", "2SLS": "tsls", "LIML": "liml"}


class HasFirstStage(Model, Protocol):
    """A model that can fit its first stages."""

    def first_stage(self, name: str) -> BayesRegressionResults: ...


class InstrumentedResults(PosteriorResults):
    """A fit with instruments. Its posterior has Cauchy tails, and so no mean or sd.

    `params` are medians, and `bse`, the *spread*, is half the width of the central 68.3% interval,
    which for a normal posterior is its sd. Predictions are for regressors that are set from
    outside, and point predictions are at the median effects.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bayes_iv("log(wage) ~ exper + [educ ~ sibs]", br.datasets.load("wages"))
    >>> fit.prob("educ > 0") > 0.99
    True
    """

    @property
    def _likelihood(self) -> InstrumentedLikelihood:
        return cast(InstrumentedLikelihood, self.problem.likelihood)

    @property
    def _endogenous(self) -> list[str]:
        return [self.model.design.names[j] for j in self._likelihood.endogenous]

    @property
    def sigma(self) -> Marginal:
        """The marginal of σ, the sd of the error in the equation of the response."""
        return Marginal("sigma", self.posterior.questions.base("sigma"))

    @property
    def sigma2(self) -> Marginal:
        """The marginal of σ²."""
        return Marginal("sigma2", self.posterior.questions.base("sigma2"))

    def cov_params(self) -> pd.DataFrame:
        """The posterior covariance, which exists only under a stated prior on every effect."""
        if self.problem.prior.flat[self._likelihood.endogenous].any():
            raise BayesRegError(
                "This posterior has Cauchy tails, and so no covariance. Use marginal('a + b') for "
                "a combination, f_test for a joint test, or sample(size) for draws."
            )
        return super().cov_params()

    @cached_property
    def _first_stages(self) -> dict[str, BayesRegressionResults]:
        model = cast(HasFirstStage, self.model)
        return {name: model.first_stage(name) for name in self._endogenous}

    @property
    def first_stage(self) -> BayesRegressionResults | dict[str, BayesRegressionResults]:
        """The flat regression of the endogenous regressor on the controls and instruments.

        It has the same rows, weights, absorbed effects and clusters. For several endogenous
        regressors it is a dict of such fits, by name.
        """
        stages = dict(self._first_stages)
        return stages if len(stages) > 1 else stages.popitem()[1]

    def restrict(self, expr: str) -> Self:
        """The fit given linear inequalities in the effects, which truncate the posterior.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_iv("log(wage) ~ exper + [educ ~ sibs]", br.datasets.load("wages"))
        >>> fit.restrict("educ > 0.15").conf_int().loc["educ", 0].item() > 0.15
        True
        """
        statement = parse_statement(expr, self.posterior.questions.linear_names)
        stated, own = self.problem.restriction.also(statement), self._likelihood.endogenous
        if len(stated.equalities) or np.delete(stated.inequalities[:, :-1], own, axis=1).any():
            raise BayesRegError(
                f"With instruments, restrict takes only inequalities in the effects, such as "
                f"'x > 0', and not {expr!r}. Use f_test for an equality, or prob for a control."
            )
        return super().restrict(expr)

    def _warn_of_direct_effect(self) -> None:
        names, mean = self._likelihood.columns.whole.names, self._likelihood.direct.mean
        if direct := [names[j] for j in np.flatnonzero(mean)]:
            warn(
                f"Predictions leave out the direct effect, so they are for {listing(direct)} at 0, "
                "and residuals include it."
            )

    @cached_property
    def _fitted(self) -> tuple[pd.Index, Array, Array]:
        self._warn_of_direct_effect()
        return super()._fitted

    def get_prediction(
        self, exog: Any = None, weights: Any = None, *, original_scale: bool = False
    ) -> PredictionResults:
        """Predictive distributions for regressors that are set from outside; see `bayes_ols`."""
        self._warn_of_direct_effect()
        return super().get_prediction(exog, weights, original_scale=original_scale)

    def bayes_factor(self, other: PosteriorResults | str, method: str = "exact") -> BayesFactor:
        """The Bayes factor of this fit over a restriction on the effects, such as ``"x = 0"``.

        It needs no stated prior, since the model implies a Cauchy prior about OLS. It measures
        only what the instruments add, so it is near 1 if they are irrelevant.
        """
        if not isinstance(other, str) or method != "exact":
            self.problem.require("compare")
        statement = parse_statement(cast(str, other), self.posterior.questions.linear_names)
        log = evidence.over_restriction(self.problem, statement)
        return BayesFactor(*log, labels.label(self), f"{labels.label(self)} with {other}")

    def endogeneity(self) -> BayesFactor:
        """The Bayes factor of this model over one in which the regressors are all exogenous.

        Both models take the instruments to be valid. Values above 1 speak against OLS.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_iv("log(wage) ~ exper + [educ ~ sibs]", br.datasets.load("wages"))
        >>> fit.endogeneity().other
        'the same with educ exogenous'
        """
        other = f"the same with {listing(self._endogenous)} exogenous"
        return BayesFactor(*evidence.over_exogenous(self.problem), labels.label(self), other)

    def _placed(self, values: Array) -> Array:
        """Values for the controls and then the endogenous regressors, in the order of `params`."""
        form, names = self._likelihood.observed, self._likelihood.columns.whole.names
        own = pd.Series(values, [names[j] for j in form.controls + form.endogenous])
        return np.asarray(own.reindex(self._index, fill_value=0.0))

    def compare_ols(self, alpha: float = 0.05) -> pd.DataFrame:
        """OLS, 2SLS (`tsls`) and LIML with their standard errors, beside the posterior.

        They have the same rows, weights, absorbed effects and kind of covariance, but know nothing
        of `prior` or `direct_effect`.
        """
        columns = {}
        for name, estimator in classical.KClass.three(self._likelihood.observed).items():
            b, se = estimator.estimates(), estimator.standard_errors(self._likelihood)
            columns[f"{_PREFIXES[name]}_coef"] = self._series(self._placed(b), self._no_estimate)
            columns[f"{_PREFIXES[name]}_se"] = self._series(self._placed(se), self._no_spread)
        posterior = self.summary_frame(alpha).drop(columns="prob_positive")
        return pd.concat([pd.DataFrame(columns), posterior], axis=1)

    def plot(
        self,
        params: str | Sequence[str] | None = None,
        *,
        shade: Any = None,
        kind: str = "equal-tailed",
        prior: bool = True,
        likelihood: bool = False,
        ols: bool = True,
        ax: Any = None,
    ) -> Figure:
        """The posterior of the effects, or of `params`. With `ols`, OLS and 2SLS are marked."""
        questions = self.posterior.questions
        if params is None and shaded_parameter(shade, questions) is None:
            params = self._endogenous
        against = self.prior if prior and not self.problem.prior.flat.all() else None
        asked = params, of_kind(shade, kind), ols, likelihood
        subplots, note = plotting.density_subplots(self.posterior, against, *asked)
        tsls = self._placed(classical.KClass(self._likelihood.observed, 1.0).estimates())
        for subplot in subplots if ols else ():
            if not (quantity := questions.quantity(subplot.name)).parameters:
                subplot.marks["2SLS estimate"] = float(quantity.evaluate(tsls[None], {})[0])
        return plot_densities(subplots, ax, note)

    def to_arviz(self, *, pointwise: bool = False) -> Any:
        """The parameters' draws as an ArviZ 1.x `DataTree`. There are no groups for single rows."""
        return super().to_arviz(pointwise=pointwise)

    def _measures(self) -> list[tuple[str, str]]:
        from bayesreg.report.tables import format_number

        likelihood = self._likelihood
        _, k, m = likelihood.form.sizes
        if m == 1:
            facts = [("First-stage F", format_number(classical.first_stage_f(likelihood)[0]))]
        else:
            facts = [("Cragg-Donald F", format_number(classical.cragg_donald_f(likelihood.form)))]
        facts.append(("No. Instruments", f"{k}"))
        if k > m:
            facts.append(("Overidentification p", f"{self._overidentification[1]:.3g}"))
        return facts

    @cached_property
    def _overidentification(self) -> tuple[float, float]:
        rng = self.problem.simulation.rng("start")
        draws = self.solution.inference.posterior.sample(200, rng).beta
        return classical.overidentification(self._likelihood, draws[:, self._likelihood.endogenous])

    def _remarks(self) -> list[str]:
        form, F = self._likelihood.form, classical.first_stage_f(self._likelihood)
        (_, k, m), names = form.sizes, self._likelihood.columns.whole.names
        instruments = listing([names[j] for j in form.instruments])
        notes = [f"Endogenous: {listing(self._endogenous)}. Instruments: {instruments}."]
        if m > 1:
            each = listing([f"{f:.4g} for {n}" for n, f in zip(self._endogenous, F, strict=True)])
            notes.append(
                f"The first-stage F is {each}. With several endogenous regressors the posterior "
                "is an approximation, since the data rank their combinations by strength."
            )
        if min(F.min(), classical.cragg_donald_f(form)) < _WEAK:
            notes.append(
                "The instruments are weak. The intervals allow for that, unlike those of 2SLS, "
                "but they lean on the prior, which is centred on OLS."
            )
        if k > m and self._overidentification[1] < 0.05:
            notes.append(
                "The instruments disagree about the effect, so some may affect the response "
                "directly, or the effect may vary. The intervals do not allow for that."
            )
        return notes
