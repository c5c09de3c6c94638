"""Maximum likelihood beside the posterior of a binary, count, censored or ordered response."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from bayesreg._util.arrays import Array, Mask
from bayesreg.design import Rows
from bayesreg.likelihoods.outcomes.large import Maximum
from bayesreg.likelihoods.outcomes.likelihood import OutcomeLikelihood
from bayesreg.likelihoods.outcomes.robust import RobustOutcome
from bayesreg.likelihoods.problem import Problem
from bayesreg.priors.base import flat_prior

_STEP = 1e-5  # of the delta method's differences, in standard errors
_AT_ZERO = 1e-3  # in standard errors, of an α that Newton's method was taking to zero
_RUNAWAY = 1e3  # a standard error in orthonormal coordinates that only separation gives


class MaximumLikelihood:
    """The maximum of a problem's likelihood under its equalities, whatever its prior."""

    def __init__(self, problem: Problem, likelihood: OutcomeLikelihood) -> None:
        self._problem = replace(problem, prior=flat_prior(problem.prior.names))
        self._likelihood = likelihood
        self._data, self._maximum = likelihood.highest(self._problem.substitution)

    @property
    def separated(self) -> list[str]:
        """The coefficients that separate the rows."""
        if self._maximum is not None:
            flags = self._maximum.separated
        else:
            parts = self._likelihood.outcome.contributions(self._data)
            flags = self._likelihood.separating(self._data, parts)
        return [self._problem.regression.prior.names[j] for j in np.flatnonzero(flags)]

    @property
    def size(self) -> int:
        """The number of free parameters."""
        return int(self._data.X.shape[1]) + len(self._likelihood.parameters)

    @property
    def llf(self) -> float:
        """The log likelihood at the maximum; NaN if there is no maximum."""
        self._problem.require("mle")
        if self._maximum is None or self._maximum.separated.any():
            return np.nan
        point = self._maximum.mode.centre[None] @ self._maximum.density.basis.T
        sample, substitution = self._likelihood.outcome.natural(point), self._problem.substitution
        sample = sample if substitution is None else sample._replace(beta=substitution(sample.beta))

        def total(rows: Rows) -> float:
            return float(self._likelihood.log_likelihood(sample, rows)[0] @ rows.counts)

        return self._likelihood.design.fold_rows(total, float.__add__, ordered=False, expand=False)

    def _reported(self, points: Array) -> Array:
        """All the coefficients and the other parameters, with σ in place of σ²."""
        beta, others, _ = self._likelihood.outcome.natural(points)
        beta = beta if self._problem.substitution is None else self._problem.substitution(beta)
        return np.column_stack([beta, *(v**0.5 if n == "sigma2" else v for n, v in others.items())])

    @np.errstate(all="ignore")
    def _estimates(self, maximum: Maximum) -> tuple[Array, Array, Mask]:
        """The estimates, their errors from the observed information, and which ones diverge."""
        (centre, root, _), basis = maximum.mode, maximum.density.basis
        axes, sds, _ = np.linalg.svd(root)
        steps = (axes * np.minimum(sds, 1)).T * _STEP
        up, down = (self._reported((centre + sign * steps) @ basis.T) for sign in (1, -1))
        loadings = (up - down) / (2 * _STEP) * np.maximum(sds, 1)[:, None]
        runaway = (sds > _RUNAWAY) & maximum.separated.any()
        errors = np.linalg.norm(loadings[~runaway], axis=0)
        diverges = np.linalg.norm(loadings[runaway], axis=0) > errors
        return self._reported(centre[None] @ basis.T)[0], errors, diverges

    def table(self, labels: pd.Index, alpha: float) -> pd.DataFrame:
        """Estimates, standard errors and Wald intervals; NaN where there is no estimate."""
        self._problem.require("mle")
        values = np.full((len(labels), 4), np.nan)
        if self._maximum is not None:
            b, se, diverges = self._estimates(self._maximum)
            if isinstance(self._likelihood, RobustOutcome):
                se = self._likelihood.standard_errors(self._problem.substitution)
            margin = se * special.ndtri(1 - alpha / 2)
            values[~diverges] = np.column_stack([b, se, b - margin, b + margin])[~diverges]
            if "alpha" in dict(self._likelihood.parameters) and b[-1] < _AT_ZERO * se[-1]:
                values[-1] = 0, np.nan, np.nan, np.nan  # the Poisson, where Wald's theory fails
            values[np.flatnonzero(self._problem.unanswered[0])] = np.nan
        return pd.DataFrame(values, labels, ["mle_coef", "mle_se", "mle_ci_lower", "mle_ci_upper"])
