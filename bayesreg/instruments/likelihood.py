"""The model with instruments, as a likelihood that results can use like any other."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.design import Design, InstrumentedDesign
from bayesreg.inference.base import Inference, Regression, Routine, Simulation
from bayesreg.inference.identification import Estimability, LoneDirections, Normalisation
from bayesreg.instruments.degrees_of_freedom import ControlsDf
from bayesreg.instruments.density import Density, NormalDensity, SandwichDensity
from bayesreg.instruments.integration import Effects
from bayesreg.instruments.posterior import GivenEffects, OneEffect, SeveralEffects
from bayesreg.instruments.reduced_form import ReducedForm, reduced_form
from bayesreg.instruments.sandwich import Covariance, classical_covariance, sandwich_covariance
from bayesreg.likelihoods.linear import LinearLikelihood
from bayesreg.likelihoods.sandwich.cov_type import CovType
from bayesreg.linalg.triangular import inverse
from bayesreg.posterior.adjusted import Adjusted
from bayesreg.posterior.base import Posterior
from bayesreg.priors.base import BoundPrior

_REFUSALS = {
    "sensitivity": (
        "sensitivity is not available with instruments. Fit again with other sds in prior= or "
        "direct_effect=, and set the fits side by side with plot_coefficients."
    ),
    "loo": (
        "Instruments estimate an effect, and OLS predicts these rows better whether or not they "
        "are needed, so loo has no meaning here. Use endogeneity() to weigh the two."
    ),
    "compare": (
        "A fit with instruments explains the endogenous regressors as well as the response, under "
        "improper priors, so it compares with no other fit. Use its own bayes_factor('x = 0') and "
        "endogeneity()."
    ),
    "loglike": (
        "The likelihood with instruments is that of the response and the endogenous regressors "
        "together, so the coefficients alone give it no value. Use fit.plot(likelihood=True)."
    ),
    "replicate": (
        "The error of a fit with instruments is correlated with the regressors, so responses "
        "cannot be simulated from the regressors alone. Use first_stage.plot_predictive_check(), "
        "or to_arviz(pointwise=False) for the parameters."
    ),
}


class DirectEffect(NamedTuple):
    """Independent normal priors on the instruments' own coefficients in the equation of y."""

    mean: Array  # one for each column of the whole design
    sd: Array


@dataclass(frozen=True, eq=False)
class InstrumentedLikelihood(LinearLikelihood):
    """The equation of y and the first stage. It predicts y where X is set from outside."""

    columns: InstrumentedDesign
    errors: CovType
    direct: DirectEffect
    medians = True

    @property
    def design(self) -> Design:  # type: ignore[override]
        return self.columns.structural

    @property
    def cov_type(self) -> str:  # type: ignore[override]
        return self.errors.kind

    @property
    def description(self) -> str:
        return (self.covariance or classical_covariance(self.form)).description

    @property
    def refusals(self) -> dict[str, str]:
        return _REFUSALS

    @cached_property
    def observed(self) -> ReducedForm:
        """The reduced form of the data as they are."""
        return reduced_form(self.columns)

    @cached_property
    def form(self) -> ReducedForm:
        """That of y less the prior mean of any direct effect."""
        mean = self.direct.mean[self.observed.instruments]
        return self.observed.less_direct_effect(mean) if mean.any() else self.observed

    @cached_property
    def covariance(self) -> Covariance | None:
        """The covariance of the reduced form, where the exact formula does not apply."""
        form, sd = self.form, self.direct.sd[self.form.instruments]
        if self.errors.kind != "nonrobust":
            covariance = sandwich_covariance(self.columns.whole, form, self.errors.kind)
        elif sd.any():
            covariance = classical_covariance(form)
        else:
            return None
        return covariance.with_direct_effect(form, sd) if sd.any() else covariance

    @cached_property
    def density(self) -> Density:
        covariance = self.covariance
        return SandwichDensity(self.form, covariance) if covariance else NormalDensity(self.form)

    @cached_property
    def _regressors(self) -> list[int]:
        return self.columns.columns(self.columns.controls + self.columns.endogenous)

    @property
    def endogenous(self) -> list[int]:
        """The positions of the endogenous regressors among the coefficients."""
        return [self._regressors.index(j) for j in self.form.endogenous]

    def on_directions(self, A: Array, c: Array) -> Array:
        """Aβ + c as weights on ω = (−t, 1), where β has only the endogenous regressors."""
        return np.column_stack([-A @ self.form.effects.basis, A @ self.form.effects.origin + c])

    def effects(self, prior: BoundPrior, simulation: Simulation) -> Effects:
        """The distribution of the effects under a prior that is flat on the controls."""
        own = [prior.names.index(self.columns.whole.names[j]) for j in self.form.endogenous]
        rows = prior.rows()
        return Effects(
            self.density, self.on_directions(rows[:, own], -rows @ prior.mean), simulation
        )

    def infer(self, regression: Regression, routine: Routine) -> Inference:
        simulation = regression.simulation
        effects = self.effects(regression.prior, simulation)
        tail_index = np.inf if len(effects.belief) == len(self.form.endogenous) else 1.0
        if effects.single:
            t = np.tan(effects.angle.rough_quantile(np.array([[0.5]])))
        else:
            t = effects.sample(simulation.draws, simulation.rng("effects"))
        typical = t[0] if effects.single else np.median(t, axis=0)
        given = GivenEffects.of(self.form, self.covariance, typical)
        of = partial(_posterior, effects, t, given, tail_index)
        if self.covariance is None or not self.covariance.ways:
            return Inference(of(given.df, 1.0), effects.log_evidence)
        free = sorted(map(self._regressors.index, self.form.controls + self.form.endogenous))
        lone = self._lone._replace(basis=self._lone.basis[free])  # without redundant dummies
        df = ControlsDf(given.df, lone, self.covariance.ways)
        posterior = Adjusted(of, df, np.eye(len(given.mean)), given.df, student=False)
        return Inference(posterior, effects.log_evidence)

    def needs_data(self, prior: BoundPrior) -> Mask:
        return np.ones_like(prior.flat)

    def estimability(self, prior: BoundPrior, normalisation: Normalisation) -> Estimability:
        """A control that rests on one cluster has an estimate, but no interval."""
        if self.covariance is None or not len(self.covariance.lone):
            return normalisation.estimability
        return replace(normalisation.estimability, lone_directions=self._lone)

    @cached_property
    def _lone(self) -> LoneDirections:
        """The sandwich's directions that rest on one cluster, among the columns of [W Z]."""
        assert self.covariance is not None
        (p, k, _), unit = self.form.sizes, "cluster" if self.design.clusters else "row"
        basis = np.zeros((len(self.design.names), p + k))
        controls = [self._regressors.index(j) for j in self.form.controls]
        basis[controls, :p] = inverse(self.form.R[:p, :p])
        return LoneDirections(basis, self.covariance.lone.T, np.eye(p + k), unit)


def _posterior(
    effects: Effects, t: Array, given: GivenEffects, tail_index: float, df: float, factor: float
) -> Posterior:
    """The posterior whose controls have these df. With several effects, `t` holds their draws."""
    given, simulation = given.on(df, factor), effects.simulation
    if effects.single:
        return OneEffect(effects.angle, given, tail_index, simulation.seed)
    return SeveralEffects.of(t, given, tail_index, simulation.rng("controls"))
