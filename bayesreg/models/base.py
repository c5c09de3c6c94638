"""What all linear models share: building the design, binding the prior, and `fit`."""

from dataclasses import replace
from typing import Any, ClassVar, Self, TypeAlias

from bayesreg._util.progress import Progress, check_progress
from bayesreg.design import Design, RowOptions, capture, from_arrays, from_formula
from bayesreg.exceptions import PriorError, warn
from bayesreg.inference.base import Routine, Simulation
from bayesreg.inference.restriction import Restriction
from bayesreg.likelihoods.error_model import ErrorModel
from bayesreg.likelihoods.linear import LinearLikelihood
from bayesreg.likelihoods.normal import NormalErrors
from bayesreg.likelihoods.problem import Problem
from bayesreg.likelihoods.sandwich.cov_type import CovType, read_cov_type
from bayesreg.likelihoods.sandwich.likelihood import SandwichLikelihood
from bayesreg.models import arguments
from bayesreg.models.design_model import DesignModel, check_units
from bayesreg.priors.base import Prior
from bayesreg.priors.g import ZellnerPrior
from bayesreg.priors.shrinkage import ShrinkagePrior
from bayesreg.results.regression import BayesRegressionResults
from bayesreg.results.unanswered import refuse_plain_terms, unanswered_notes

Routines: TypeAlias = dict[type[Prior], Routine]


class BayesModel(DesignModel):
    """A design joined to a prior and an error model.

    Parameters
    ----------
    endog : array or Series
        The response.
    exog : array or frame
        The regressors. No constant is added.
    prior, errors, weights, freq_weights, subset, missing, absorb, time, unit
        As in `bayes_ols`.
    """

    #: The kinds of prior that the class takes, each with the routine that gives its posterior.
    routines: ClassVar[Routines]
    default: ClassVar[Prior | None] = None

    def __init__(
        self, endog: Any, exog: Any, prior: Any = None, *, errors: Any = "normal", **rows: Any
    ) -> None:
        specification, model = self._read(prior), arguments.read_errors(errors)
        options = arguments.with_errors(RowOptions(**rows), model)
        self._join(from_arrays(endog, exog, options), specification, model)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        prior: Any = None,
        *,
        errors: Any = "normal",
        progress: Progress = "auto",
        eval_env: Any = 0,
        **rows: Any,
    ) -> Self:
        """Build the model from a formula, with the arguments of `bayes_ols`."""
        specification, model = cls._read(prior), arguments.read_errors(errors)
        check_progress(progress)
        options = arguments.with_errors(RowOptions(**rows), model)
        design = from_formula(formula, data, options, capture(eval_env, 1), progress)
        return cls.from_design(design, specification, model)

    @classmethod
    def from_design(cls, design: Design, prior: Prior, errors: ErrorModel | None = None) -> Self:
        """The model of a design that is already built."""
        model = cls.__new__(cls)
        model._join(design, prior, errors)
        return model

    @classmethod
    def _read(cls, given: Any) -> Prior:
        prior = cls.default if given is None else arguments.read_prior(given)
        if prior is None or not isinstance(prior, tuple(cls.routines)):
            kinds = [kind.__name__ for kind in cls.routines]
            raise PriorError(
                f"{cls.__name__} needs a prior such as {' or '.join(kinds)}, not {prior!r}. "
                "bayes_ols(formula, data, prior) picks the model class for you. For arrays, use "
                "NormalModel with a dict or Normal, ConjugateModel with Conjugate, GPriorModel "
                "with a g-prior, and ShrinkageModel with ridge, the lasso or the horseshoe."
            )
        return prior

    def _join(self, design: Design, prior: Prior, errors: ErrorModel | None) -> None:
        self.design, self.specification, self.errors = design, prior, errors
        check_units(design)
        if errors is not None:
            arguments.refuse_known_variance(prior, f"errors={errors!r}")
        if isinstance(prior, ZellnerPrior | ShrinkagePrior):
            self._check_intercept()
        self.bound_prior = prior.bind(self._columns)
        self.likelihood: LinearLikelihood = (
            NormalErrors(design) if errors is None else errors.bind(design, self.bound_prior)
        )

    def extended(self, new_data: Any, weights: Any, absorb: Any, freq_weights: Any) -> Self:
        """The same model on its own rows and the new ones."""
        design = self.design.extend(
            new_data, weights=weights, absorb=absorb, freq_weights=freq_weights
        )
        return self.from_design(design, self.specification, self.errors)

    def problem(self, simulation: Simulation) -> Problem:
        """The likelihood and the prior with its routine, before any restriction."""
        kind = next(kind for kind in self.routines if isinstance(self.specification, kind))
        free = Restriction.none(len(self.design.names))
        return Problem(self.likelihood, self.bound_prior, self.routines[kind], free, simulation)

    def fit(
        self,
        cov_type: str = "nonrobust",
        cov_kwds: Any = None,
        *,
        cluster: Any = None,
        method: str = "auto",
        draws: int = 4000,
        seed: Any = 0,
        progress: Progress = "auto",
    ) -> BayesRegressionResults:
        """Compute the posterior, with the arguments of `bayes_ols`. The model is not changed."""
        simulation = arguments.read_simulation(draws, seed, progress)
        covariance = read_cov_type(cov_type, cov_kwds, cluster)
        arguments.check_cov_type(covariance, self.specification, self.errors)
        simulation = arguments.with_method(
            simulation, method, self.specification, self.errors, covariance
        )
        model = self
        if "groups" in covariance.keywords:
            design = self.design.with_clusters(covariance.keywords["groups"])
            model = self.from_design(design, self.specification)
        return model.solve(covariance, simulation)

    def solve(self, covariance: CovType, simulation: Simulation) -> BayesRegressionResults:
        """`fit`, for arguments that have been checked and a design that has any clusters."""
        if covariance.kind == "HAC" and (timed := self.design.with_time()) is not self.design:
            return self.from_design(timed, self.specification).solve(covariance, simulation)
        problem = self.problem(simulation)
        if covariance.kind != "nonrobust":
            covariance.keywords.pop("groups", None)  # the design has them
            problem = replace(problem, likelihood=SandwichLikelihood(self.design, covariance))
        refuse_plain_terms(problem)
        results = BayesRegressionResults(self, problem.solve())
        if notes := unanswered_notes(problem):
            warn(" ".join(notes))
        return results
