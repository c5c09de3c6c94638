"""What all model classes share: building the design, binding the prior, and `fit`."""

import numbers
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from bayesreg.arrays import LARGEST, Array
from bayesreg.design import Design, RowOptions, capture, from_arrays, from_formula
from bayesreg.exceptions import DataError, PriorError, listing, warn
from bayesreg.inference.least_squares import least_squares, ols
from bayesreg.inference.outcome import Simulation
from bayesreg.inference.restriction import Restriction
from bayesreg.models.cov_type import read_cov_type
from bayesreg.models.normal_errors import NormalErrors
from bayesreg.models.robust_errors import RobustErrors
from bayesreg.posterior.marginal import check_count, generator
from bayesreg.priors.bound import Columns, Prior
from bayesreg.priors.default import ShrinkagePrior, ZellnerPrior
from bayesreg.priors.errors import ErrorModel, read_errors
from bayesreg.priors.shorthand import read_prior
from bayesreg.priors.stated import Flat, Normal
from bayesreg.progress import Progress, check_progress
from bayesreg.results.fitted import Likelihood
from bayesreg.results.regression import BayesRegressionResults
from bayesreg.results.solution import Problem
from bayesreg.results.unanswered import refuse_plain_terms, unanswered_notes
from bayesreg.results.views import PriorView


def read_simulation(draws: Any, seed: Any, progress: Any) -> Simulation:
    """Check the settings. Any seed becomes one number, so a fit always repeats its answers."""
    check_progress(progress)
    if not (isinstance(seed, numbers.Integral) and int(seed) >= 0):
        seed = generator(seed).integers(2**63)
    return Simulation(check_count("draws", draws, 100), int(seed), progress)


def check_cov_type(kind: str, prior: Prior, errors: ErrorModel | None) -> None:
    """Refuse what a sandwich cannot be combined with."""
    if kind != "nonrobust" and errors is not None:
        raise PriorError(
            f"cov_type={kind!r} corrects for errors that are not modelled, and errors={errors!r} "
            "models them. Use one or the other."
        )
    if kind != "nonrobust" and not isinstance(prior, Flat | Normal):
        raise PriorError(
            f"cov_type={kind!r} needs the Flat or Normal prior, since {type(prior).__name__} is "
            "scaled by a single error variance. Use prior={'x': (mean, sd)}, or model the errors "
            "with errors= in place of cov_type."
        )
    if kind != "nonrobust" and isinstance(prior, Normal) and prior.nu > 0:
        raise PriorError(
            f"cov_type={kind!r} takes the errors' variance from the residuals, so the prior's nu "
            "and s2 would have no effect. Leave them out, or fit without cov_type."
        )


class BayesModel:
    """A design joined to a prior and an error model.

    Parameters
    ----------
    endog : array or Series
        The response.
    exog : array or frame
        The regressors. No constant is added.
    prior, errors, weights, subset, missing, absorb, time, unit
        As in `bayes_ols`.
    """

    #: The priors that the class takes, and the one that it takes by default.
    accepts: ClassVar[type[Prior]]
    default: ClassVar[Prior | None] = None

    def __init__(
        self,
        endog: Any,
        exog: Any,
        prior: Any = None,
        *,
        errors: Any = "normal",
        weights: Any = None,
        subset: Any = None,
        missing: str = "drop",
        absorb: Any = None,
        time: Any = None,
        unit: Any = None,
    ) -> None:
        specification, model = self._read(prior), read_errors(errors)
        options = with_errors(RowOptions(weights, subset, missing, absorb, time, unit), model)
        self._join(from_arrays(endog, exog, options), specification, model)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        prior: Any = None,
        *,
        errors: Any = "normal",
        weights: Any = None,
        subset: Any = None,
        missing: str = "drop",
        absorb: Any = None,
        time: Any = None,
        unit: Any = None,
        progress: Progress = "auto",
        eval_env: Any = 0,
    ) -> Self:
        """Build the model from a formula, with the arguments of `bayes_ols`."""
        specification, model = cls._read(prior), read_errors(errors)
        check_progress(progress)
        options = with_errors(RowOptions(weights, subset, missing, absorb, time, unit), model)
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
        prior = cls.default if given is None else read_prior(given)
        if not isinstance(prior, cls.accepts):
            kinds = [kind.__name__ for kind in cls.accepts.__subclasses__() or [cls.accepts]]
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
        self.likelihood: Likelihood = NormalErrors(design)
        if errors is not None:
            from bayesreg.models.error_models import likelihood_for

            self.likelihood = likelihood_for(errors, design)

    def _check_intercept(self) -> None:
        """These priors shrink towards zero, which must not be done to the level of y."""
        design = self.design
        if design.intercept is not None or design.absorbed is not None or self.constant is None:
            return
        if ols(design.statistic).rank < design.statistic.n:  # else they span everything
            raise PriorError(
                f"The columns add up to a constant but none is an intercept, so "
                f"{self.specification!r} would shrink the mean of the response towards zero. "
                "Write y ~ C(g) for y ~ 0 + C(g), or give arrays a column of ones."
            )

    @property
    def _columns(self) -> Columns:
        design = self.design
        return Columns(design.names, design.intercept, design.statistic, ols(design.statistic).rank)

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
        return PriorView(self._problem(self.likelihood, Simulation()), self)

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
        return np.concatenate(self.design.reduce(lambda rows: [rows.y], list.__add__))

    @property
    def exog(self) -> Array:
        """The design matrix on the rows used. It is rebuilt on each call, and never stored."""
        return self.design.rows().X

    def extended(self, new_data: Any, weights: Any, absorb: Any) -> Self:
        """The same model on its own rows and the new ones."""
        design = self.design.extend(new_data, weights=weights, absorb=absorb)
        return self.from_design(design, self.specification, self.errors)

    def _problem(self, likelihood: Likelihood, simulation: Simulation) -> Problem:
        return Problem(
            likelihood, self.bound_prior, Restriction.none(len(self.design.names)), simulation
        )

    def fit(
        self,
        cov_type: str = "nonrobust",
        cov_kwds: Any = None,
        *,
        draws: int = 4000,
        seed: Any = 0,
        progress: Progress = "auto",
    ) -> BayesRegressionResults:
        """Compute the posterior, with the arguments of `bayes_ols`. The model is not changed."""
        simulation = read_simulation(draws, seed, progress)
        kind, keywords = read_cov_type(cov_type, cov_kwds)
        check_cov_type(kind, self.specification, self.errors)
        model = self
        if kind == "cluster":
            design = self.design.with_clusters(keywords["groups"])
            model = self.from_design(design, self.specification)
        return model.solve(kind, keywords, simulation)

    def solve(
        self, kind: str, keywords: dict[str, Any], simulation: Simulation
    ) -> BayesRegressionResults:
        """`fit`, for arguments that have been checked and a design that has any clusters."""
        if kind == "HAC" and (timed := self.design.with_time()) is not self.design:
            return self.from_design(timed, self.specification).solve(kind, keywords, simulation)
        likelihood = self.likelihood
        if kind != "nonrobust":
            options = {key: value for key, value in keywords.items() if key != "groups"}
            likelihood = RobustErrors(self.design, kind, options)
        problem = self._problem(likelihood, simulation)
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


def with_errors(options: RowOptions, errors: ErrorModel | None) -> RowOptions:
    """Add the further columns that an error model reads."""
    if errors is None:
        return options
    if options.absorb is not None:
        factor = options.absorb if str(options.absorb).isidentifier() else "g"
        raise PriorError(
            f"absorb needs normal errors, not {errors!r}. Put the factor in the formula as "
            f"C({factor}), and leave absorb out."
        )
    return replace(options, groups=errors.cluster, variance=errors.variance)
