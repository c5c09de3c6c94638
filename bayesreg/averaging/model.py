"""Bayesian model averaging: `bma`, and the model that it fits."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.checks import check_choice
from bayesreg._util.progress import Progress
from bayesreg.averaging.average import ModelAverage
from bayesreg.averaging.bayes_factors import FixedG, MixedG, PriorOnG
from bayesreg.averaging.candidates import (
    lower_order,
    refuse_borrowed_margins,
    without_redundant_columns,
)
from bayesreg.averaging.enumeration import MOST_MODELS, Enumeration, estimated_seconds
from bayesreg.averaging.model_priors import ModelPrior, read_model_prior
from bayesreg.averaging.posterior import AveragedPosterior
from bayesreg.averaging.questions import AveragedPrior
from bayesreg.averaging.results import AveragedResults
from bayesreg.averaging.search.exploration import Exploration
from bayesreg.averaging.space import ModelSpace
from bayesreg.design import Design, Rows, capture
from bayesreg.exceptions import (
    BayesRegError,
    ComparisonError,
    FormulaError,
    IdentificationError,
    PriorError,
    listing,
    suggest,
    warn,
)
from bayesreg.hypotheses import Names
from bayesreg.inference.base import Inference, Regression, Routine, Simulation
from bayesreg.inference.conjugate import log_variance_integral
from bayesreg.inference.identification import Estimability, Normalisation
from bayesreg.likelihoods.error_model import ErrorModel
from bayesreg.likelihoods.linear import LinearLikelihood
from bayesreg.likelihoods.normal import NormalErrors
from bayesreg.likelihoods.sandwich.cov_type import CovType, read_cov_type
from bayesreg.models.arguments import read_errors, read_prior, read_simulation
from bayesreg.models.base import BayesModel, Routines
from bayesreg.models.families import GPriorModel
from bayesreg.posterior.base import Estimate, Sample
from bayesreg.priors.base import BoundPrior, Prior
from bayesreg.priors.g import GPrior, ZellnerPrior
from bayesreg.priors.hyper import Hyperprior
from bayesreg.results.regression import BayesRegressionResults
from bayesreg.results.unanswered import unanswered_notes

_AUTO_SECONDS = 5.0  # "auto" enumerates whatever should take less


def bma(
    formula: str,
    data: Any,
    prior: Any = "benchmark",
    *,
    model_prior: Any = "beta-binomial",
    always: str | Iterable[str] = (),
    method: str = "auto",
    weights: Any = None,
    freq_weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    absorb: Any = None,
    time: Any = None,
    unit: Any = None,
    errors: Any = "normal",
    cluster: Any = None,
    cov_type: str = "nonrobust",
    cov_kwds: Any = None,
    draws: int | None = None,
    seed: Any = 0,
    progress: Progress = "auto",
    eval_env: Any = 0,
) -> AveragedResults:
    """Average over the regressions on every subset of the formula's terms.

    Each model counts in proportion to its posterior probability. A factor's dummies enter
    together, an interaction enters only with its lower-order terms, and the intercept is always
    in. There may be more candidates than rows: rank-deficient models get probability zero.

    Parameters
    ----------
    formula : str
        The response and all candidate terms, such as ``"y ~ ."``.
    data : frame, dict, or function
        As in `bayes_ols`, chunks and Dask included.
    prior : str or prior
        The prior on each model's slopes: "benchmark", which is g = max(n, p²) for p candidate
        columns, "g", "hyper-g", "hyper-g/n", "zellner-siow", or an object such as `GPrior`.
    model_prior : {"beta-binomial", "uniform"}, BetaBinomial or Bernoulli
        The prior over models. "beta-binomial" makes every size equally probable, and "uniform"
        every model.
    always : str or sequence of str
        Terms that are in every model, with any lower-order terms that they need.
    method : {"auto", "enumerate", "mcmc"}
        "enumerate" is exact, for up to 2³⁰ models. "mcmc" searches, and reports its Monte Carlo
        error. "auto" enumerates whatever takes a few seconds, which is about 25 terms.
    weights, freq_weights, subset, missing, absorb, time, unit, seed, progress, eval_env
        As in `bayes_ols`.
    errors, cluster, cov_type, cov_kwds
        Only the defaults: averaging rests on the closed form for independent normal errors.
    draws : int, optional
        The steps that a search keeps, over all chains. By default it runs until no inclusion
        probability has an error above 0.005, or for about half a minute.

    Returns
    -------
    AveragedResults

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bma("rating ~ .", br.datasets.load("attitude"), "g", model_prior="uniform")
    >>> fit.inclusion_probs.nlargest(3).round(3).to_dict()
    {'complaints': 1.0, 'learning': 0.406, 'advance': 0.213}
    >>> fit.median_model().model.formula
    'rating ~ complaints'
    """
    # Whatever can be refused without the data is refused before they are read.
    _require_normal_errors(read_errors(errors), read_cov_type(cov_type, cov_kwds, cluster))
    settings = _read_settings(model_prior, method, draws, seed, progress)
    rows = {"weights": weights, "subset": subset, "missing": missing, "absorb": absorb}
    rows |= {"time": time, "unit": unit, "freq_weights": freq_weights}
    model = AveragedModel.from_formula(
        formula, data, prior, progress=progress, eval_env=capture(eval_env, 1), **rows
    )
    return model._average(always, settings)


class AveragedModel(BayesModel):
    """The model behind `bma`, which also takes arrays; each column is then a term.

    Examples
    --------
    >>> X = [[1, 0, 1], [1, 1, 0], [1, 2, 1], [1, 3, 1], [1, 4, 0]]
    >>> AveragedModel([0.1, 1.0, 2.1, 2.9, 4.0], X).fit().best_model().model.exog_names
    ['const', 'x1']
    """

    routines: ClassVar[Routines] = GPriorModel.routines
    default = GPrior("benchmark")

    @classmethod
    def _read(cls, given: Any) -> Prior:
        prior = cls.default if given is None else read_prior(given)
        if not isinstance(prior, ZellnerPrior):
            raise PriorError(
                f"Model averaging needs a g-prior, which gives every subset of the terms a proper "
                f'prior of its own; {prior!r} does not. Use "benchmark", "g", "hyper-g", '
                '"hyper-g/n", "zellner-siow", or an object such as GPrior(100).'
            )
        if prior.flat:
            raise PriorError(
                "An average has no flat terms. Pass always=[...] to keep terms in every model, or "
                "absorb= to give a factor flat effects, and leave flat out."
            )
        return prior

    def _join(self, design: Design, prior: Prior, errors: ErrorModel | None) -> None:
        _require_normal_errors(errors, CovType("nonrobust", {}))
        super()._join(design, prior, errors)
        #: The candidate terms, in the order of their columns.
        self.terms = tuple(term for term in design.terms if term.factors)
        if not self.terms:
            raise FormulaError('There are no terms to average over. Name some, as in "y ~ .".')

    @property
    def _g(self) -> float | Hyperprior:
        """g or its prior, where rules such as "benchmark" count all the candidate columns."""
        assert isinstance(self.specification, ZellnerPrior)
        columns = sum(len(term.columns) for term in self.terms)
        return self.specification.choose_g(self.design.statistic.informative_rows, columns)

    @property
    def prior(self) -> AveragedPrior:
        """The prior within each model. That over models is an argument of `fit`."""
        return AveragedPrior(self.problem(Simulation()), self)

    def fit(
        self,
        cov_type: str = "nonrobust",
        cov_kwds: Any = None,
        *,
        cluster: Any = None,
        model_prior: Any = "beta-binomial",
        always: str | Iterable[str] = (),
        method: str = "auto",
        draws: int | None = None,
        seed: Any = 0,
        progress: Progress = "auto",
    ) -> AveragedResults:
        """Compute the posterior, with the arguments of `bma`. The model is not changed."""
        _require_normal_errors(None, read_cov_type(cov_type, cov_kwds, cluster))
        return self._average(always, _read_settings(model_prior, method, draws, seed, progress))

    def _average(self, always: str | Iterable[str], settings: "_Settings") -> AveragedResults:
        """`fit`, for settings that have been read."""
        forced = self._forced_terms(always)
        refuse_borrowed_margins(self.design, self.terms)
        model = copy.copy(self)
        model.terms, estimability = without_redundant_columns(self.design, self.terms, forced)
        average = _weigh_models(model._space(settings.model_prior, forced), model._g, settings)
        likelihood = _Averaging(self.design, average, estimability)
        problem = replace(model.problem(settings.simulation), likelihood=likelihood)
        results = AveragedResults(model, problem.solve(), settings.model_prior)
        if notes := [*unanswered_notes(problem), *filter(None, [results.search_warning])]:
            warn(" ".join(notes))
        return results

    @property
    def prior_in_words(self) -> str:
        """The prior within each model, where a rule for g counts all the candidate columns."""
        candidates = sum(len(term.columns) for term in self.terms)
        return self.specification.describe(replace(self._columns, candidates=candidates))

    def fit_terms(self, names: Iterable[str], simulation: Simulation) -> BayesRegressionResults:
        """The ordinary fit of some of the terms, on the same rows and with the same g."""
        design, prior = self.design.select(names), self.specification
        if isinstance(g := self._g, float) and prior != GPrior("n"):
            prior = GPrior(g)  # a rule that counts columns would now give another g
        model = GPriorModel.from_design(design, prior)
        return model.fit(seed=simulation.seed, progress=simulation.progress)

    def _space(self, model_prior: ModelPrior, forced: set[str]) -> ModelSpace:
        terms, design = self.terms, self.design
        space = ModelSpace.build(
            design.statistic,
            design.intercept,
            [term.columns for term in terms],
            [lower_order(term, terms) for term in terms],
            [position for position, term in enumerate(terms) if term.name in forced],
            model_prior.log_probs,
        )
        if space.df < 1 or not space.factor[:, -1].any():
            within = f" within the levels of {design.absorbed}" if design.absorbed else ""
            raise IdentificationError(
                f"{design.response} does not vary{within} (rows used: {design.statistic.n:,}), "
                "so there is nothing for any model to explain. Check the response and `subset`."
            )
        least = np.arange(len(terms))[None] < space.forced
        if space.forced and np.isnan(space.unexplained(least)[0]):
            names = [terms[term].name for term in space.terms[: space.forced]]
            raise IdentificationError(
                f"The terms in every model ({listing(names)}) are constant, collinear, or too many "
                "for the rows, so no model has full rank. Take one of them out of `always`."
            )
        return space

    def _forced_terms(self, always: str | Iterable[str]) -> set[str]:
        """The terms named in `always`, however their factors are spaced or arranged."""
        names = [term.name for term in self.terms]
        constant = [term.name for term in self.design.terms if not term.factors]
        given = always if isinstance(always, Iterable) and not isinstance(always, str) else [always]
        known, found = Names(names), set()
        for name in given:
            if name is None or (isinstance(name, str) and name in constant):
                continue
            position = known.position(name) if isinstance(name, str) else None
            if position is None:
                raise FormulaError(
                    f"always names {name!r}, which is not a term of the formula."
                    f"{suggest(name, names)} Give a list of some of: {listing(names)}."
                )
            found.add(names[position])
        return found


@dataclass(frozen=True)
class _Averaging(LinearLikelihood):
    """The likelihood of an average: normal errors in each model, with p(M | y) already known."""

    design: Design
    average: ModelAverage
    redundant: Estimability

    description = "normal errors, averaged over models"
    averaged = True

    @property
    def refusals(self) -> dict[str, str]:
        refused = "is not available for an average over models."
        return {
            "restrict": f'A restriction {refused} inclusion_probs and prob("x = 0") already weigh '
            "each term. For other restrictions, use best_model().restrict(...).",
            "update": f"update {refused} Call bma on the old and new rows together.",
            "sensitivity": f"sensitivity {refused} Call bma with prior=GPrior(g) for each g of "
            "interest.",
            "loo": f"loo {refused} Use best_model().loo(), or hold out rows and predict them.",
        }

    def log_likelihood(self, sample: Sample, rows: Rows) -> Array:
        """Each row's normal log density at each draw, for ArviZ."""
        return NormalErrors(self.design).log_likelihood(sample, rows)

    def needs_data(self, prior: BoundPrior) -> Mask:
        return np.zeros_like(prior.flat)  # no model with collinear columns has any weight

    def estimability(self, prior: BoundPrior, normalisation: Normalisation) -> Estimability:
        return self.redundant

    def infer(self, regression: Regression, routine: Routine) -> Inference:
        space, simulation = self.average.space, regression.simulation
        empty_model = log_variance_integral(regression, space.lengths[-1] ** 2)
        empty_model -= np.log(space.weight_sum) / 2
        posterior = AveragedPosterior(self.average, int(simulation.rng("mixture").integers(2**63)))
        return Inference(posterior, partial(_log_evidence, self.average, float(empty_model)))


def _log_evidence(average: ModelAverage, empty_model: float) -> Estimate:
    """log p(y) = log Σ p(y | M) p(M), given the log marginal likelihood of the empty model."""
    total, allowed = average.log_total, average.log_prior_mass
    if np.isnan(total.value):
        raise ComparisonError(
            "The search has seen too little of the models to estimate their marginal "
            "likelihood. Fit again with more draws or a sparser model_prior, or compare "
            "best_model() instead."
        )
    value = empty_model + total.value - allowed.value
    return Estimate(value, float(np.hypot(total.mcse, allowed.mcse)))


def _require_normal_errors(errors: ErrorModel | None, covariance: CovType) -> None:
    if errors is not None or covariance.kind != "nonrobust":
        given = covariance.argument if errors is None else f"errors={errors!r}"
        raise PriorError(
            f"bma does not take {given}: it weighs models by their marginal likelihoods under "
            "independent normal errors. Average without it, then give the terms that matter to "
            "bayes_ols, which takes it."
        )


class _Settings(NamedTuple):
    model_prior: ModelPrior
    method: str
    steps: int | None  # of a search; None runs it until it is precise
    simulation: Simulation  # for simulated answers, which take the usual number of draws


def _read_settings(
    model_prior: Any, method: str, draws: Any, seed: Any, progress: Any
) -> _Settings:
    check_choice("method", method, ("auto", "enumerate", "mcmc"))
    model_prior = read_model_prior(model_prior)
    simulation = read_simulation(Simulation.draws if draws is None else draws, seed, progress)
    steps = None if draws is None else simulation.draws
    return _Settings(model_prior, method, steps, replace(simulation, draws=Simulation.draws))


def _weigh_models(space: ModelSpace, g: float | Hyperprior, settings: _Settings) -> ModelAverage:
    """The posterior over models, by enumeration or by search."""
    g_prior: PriorOnG
    if isinstance(g, Hyperprior):
        g_prior = MixedG(g, space.df, len(space.columns), space.perfect)
    else:
        g_prior = FixedG(g, space.df)
    if settings.method == "enumerate" and space.count > MOST_MODELS:
        raise BayesRegError(
            f"{space.optional:,} optional terms make too many models to enumerate: the limit is "
            f'2^30, about a billion. Use method="mcmc", or move terms to always=.'
        )
    rng, progress = settings.simulation.rng("models"), settings.simulation.progress
    quick = settings.method == "auto" and estimated_seconds(space, g_prior) <= _AUTO_SECONDS
    if quick or settings.method == "enumerate" or space.optional == 0:
        return Enumeration(space, g_prior, rng, progress)
    return Exploration(space, g_prior, rng, progress, settings.steps)
