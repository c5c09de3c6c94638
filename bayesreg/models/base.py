"""What all model classes share: building the design, binding the prior, and `fit`."""

from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg._util.progress import Progress, check_progress
from bayesreg._util.tolerances import LARGEST
from bayesreg.design import Design, RowOptions, capture, from_arrays, from_formula
from bayesreg.exceptions import DataError, PriorError, listing, warn
from bayesreg.inference.base import Routine, Simulation
from bayesreg.inference.restriction import Restriction
from bayesreg.likelihoods.error_model import ErrorModel
from bayesreg.likelihoods.linear import LinearLikelihood
from bayesreg.likelihoods.normal import NormalErrors
from bayesreg.likelihoods.problem import Problem
from bayesreg.likelihoods.sandwich.cov_type import CovType, read_cov_type
from bayesreg.likelihoods.sandwich.likelihood import SandwichLikelihood
from bayesreg.linalg.least_squares import least_squares
from bayesreg.models import arguments
from bayesreg.priors.base import Columns, Prior
from bayesreg.priors.g import ZellnerPrior
from bayesreg.priors.shrinkage import ShrinkagePrior
from bayesreg.results.regression import BayesRegressionResults
from bayesreg.results.unanswered import refuse_plain_terms, unanswered_notes
from bayesreg.results.views import PriorView

Routines: TypeAlias = dict[type[Prior], Routine]


class BayesModel:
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
        _check_units(design)
        if isinstance(prior, ZellnerPrior | ShrinkagePrior):
            self._check_intercept()
        self.bound_prior = prior.bind(self._columns)
        self.likelihood: LinearLikelihood = (
            NormalErrors(design) if errors is None else errors.bind(design, self.bound_prior)
        )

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
        draws: int = 4000,
        seed: Any = 0,
        progress: Progress = "auto",
    ) -> BayesRegressionResults:
        """Compute the posterior, with the arguments of `bayes_ols`. The model is not changed."""
        simulation = arguments.read_simulation(draws, seed, progress)
        covariance = read_cov_type(cov_type, cov_kwds, cluster)
        arguments.check_cov_type(covariance, self.specification, self.errors)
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

    def __repr__(self) -> str:
        subject = self.design.formula or self.design.response
        return f"<{type(self).__name__} of {subject}: {self.specification!r}>"


def _check_units(design: Design) -> None:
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
