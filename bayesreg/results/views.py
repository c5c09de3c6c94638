"""A joint distribution with the coefficients' names on it, such as `fit.posterior`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesreg._util.arrays import Array
from bayesreg._util.checks import check_count, check_probability, generator
from bayesreg.distributions.base import CENTRAL, Distribution
from bayesreg.distributions.marginal import Marginal
from bayesreg.exceptions import PriorError
from bayesreg.hypotheses import Quantity, Statement
from bayesreg.hypotheses.tree import Call
from bayesreg.likelihoods.problem import Problem
from bayesreg.linalg.triangular import inverse
from bayesreg.posterior.base import Posterior, Sample
from bayesreg.posterior.mixture import Components, Mixture
from bayesreg.priors.normal import Conjugate
from bayesreg.priors.values import number
from bayesreg.report.plots.figures import read_params
from bayesreg.results.questions import Probability, Questions

COLUMNS = ["mean", "sd", "ci_lower", "ci_upper", "prob_positive"]
SPREAD_NOTE = "The spread is half the width of the central 68.3% interval, as a normal's sd is."


def columns(medians: bool) -> list[str]:
    """The columns of `describe`."""
    return ["median", "spread", *COLUMNS[2:]] if medians else COLUMNS


def locate(marginals: Distribution, medians: bool) -> tuple[Array, Array]:
    """The mean and sd; or the median and the spread, half the central 68.3% interval's width."""
    if not medians:
        return marginals.mean(), marginals.std()
    lower, median, upper = marginals.ppf(CENTRAL)
    return median, (upper - lower) / 2


def describe(
    marginals: Distribution, alpha: float, hpd: bool = False, medians: bool = False
) -> Array:
    """The mean, sd, interval and Pr(>0) of each marginal, as one row of `columns`."""
    lower, upper = (marginals.hpd if hpd else marginals.interval)(check_probability("alpha", alpha))
    positive = marginals.sf(np.zeros(1))
    return np.column_stack([*locate(marginals, medians), lower, upper, positive])


class View:
    """A joint distribution with names on it: what the prior and the posterior can both be asked."""

    joint: Posterior
    medians = False  # as in `Likelihood`

    def __init__(self, problem: Problem) -> None:
        self.problem, self._names = problem, problem.prior.names
        self._no_estimate = self._no_spread = np.zeros(len(self._names), dtype=bool)

    @cached_property
    def questions(self) -> Questions:
        return Questions(self.joint, self.problem)

    @cached_property
    def coefficients(self) -> Distribution:
        """The marginals of all the coefficients."""
        return self.joint.linear(np.eye(len(self._names)))

    @cached_property
    def located(self) -> tuple[Array, Array]:
        """The centre and the spread that are reported for each coefficient."""
        return locate(self.coefficients, self.medians)

    @property
    def reported(self) -> list[str]:
        """The other parameters as a summary shows them, with σ in place of σ²."""
        return ["sigma" if name == "sigma2" else name for name in self.questions.parameters]

    def labels(self, parameters: Iterable[str]) -> list[str]:
        """The coefficients' names and then these, marked where a coefficient has the same one."""
        return [*self._names, *(f"{p} (parameter)" if p in self._names else p for p in parameters)]

    def read_params(self, params: Any) -> list[str]:
        """A plot's `params` as a list, in which a term has become its coefficients."""
        return read_params(self.questions.names.expand(read_params(params)))

    def _require(self, asked: Quantity | Statement | None) -> None:
        """Refuse a question that has no answer; None asks about everything."""

    def marginal(self, expr: str) -> Marginal:
        """The distribution of a coefficient, another parameter, or any function of them."""
        quantity = self.questions.quantity(expr)
        self._require(quantity)
        return Marginal(expr, self.questions.marginal(quantity))

    def prob(self, expr: str) -> Probability:
        """The probability of a statement such as ``"0.05 < educ < 0.1"``."""
        statement = self.questions.statement(expr)
        self._require(statement)
        self.questions.refuse_point_hypotheses(statement)
        return self.questions.probability(statement)

    def sample(self, size: int, seed: Any = None) -> pd.DataFrame:
        """Joint draws of every parameter; NaN for a coefficient that has no answer."""
        self._require(None)
        return self.labelled(self.joint.sample(check_count("size", size), generator(seed)))

    def labelled(self, sample: Sample) -> pd.DataFrame:
        """Draws as a frame, with a column for each parameter that the model has."""
        others = {n: v for n, v in sample.parameters.items() if n in self.questions.parameters}
        values = np.column_stack([sample.beta, *others.values()])
        values[:, np.flatnonzero(self._no_spread)] = np.nan
        return pd.DataFrame(values, columns=self.labels(others))

    def summary(self, alpha: float = 0.05) -> pd.DataFrame:
        """Mean, sd, interval and Pr(>0) of each coefficient and any other parameter."""
        rest = (
            describe(self.questions.base(name), alpha, medians=self.medians)
            for name in self.reported
        )
        values = np.vstack([self.describe_coefficients(alpha), *rest])
        return pd.DataFrame(values, self.labels(self.reported), columns(self.medians))

    def describe_coefficients(self, alpha: float, hpd: bool = False) -> Array:
        """The coefficients' rows of `summary`, without labels."""
        table = describe(self.coefficients, alpha, hpd, self.medians)
        table[self._no_estimate, 0] = table[self._no_spread, 1:] = np.nan
        return table

    def _repr_html_(self) -> str:
        return self.summary().to_html()


def linear_parts(asked: Quantity | Statement, k: int) -> Array:
    """The weights of each linear combination of coefficients that appears in a question."""
    whole = [asked] if isinstance(asked, Quantity) else [c.difference for c in asked.comparisons]
    sums = [quantity.tree for quantity in whole]
    calls = [node for tree in sums for node in tree.walk() if isinstance(node, Call)]
    sums += [argument for call in calls for argument in call.arguments]
    return np.array([[tree.terms.get(j, 0.0) for j in range(k)] for tree in sums])


class PosteriorView(View):
    """The posterior. Under `Flat` and `Conjugate` it also shows `mean`, `V`, `nu` and `s2`.

    Examples
    --------
    >>> import bayesreg as br
    >>> houses = br.datasets.load("houses")
    >>> first = br.bayes_ols("price ~ lotsize", houses[:300])
    >>> first.posterior.nu
    298.0
    >>> br.bayes_ols("price ~ lotsize", houses[300:], first.posterior.as_prior()).posterior.nu
    544.0
    """

    def __init__(self, problem: Problem, posterior: Posterior) -> None:
        super().__init__(problem)
        self.joint, self.medians = posterior, problem.likelihood.medians
        self._no_estimate, self._no_spread = problem.unanswered

    def __repr__(self) -> str:
        return f"Posterior\n{self.summary()}"

    @cached_property
    def questions(self) -> Questions:
        questions, problem = Questions(self.joint, self.problem), self.problem
        questions.exponential_tail_index = problem.exponential_tail_index
        return questions

    def standardised_means(self) -> Array:
        """Each coefficient's mean over its sd; NaN if it has no sd, or a restriction pins it."""
        pinned = self.problem.restriction.pins(self.problem.substitution)
        with np.errstate(divide="ignore", invalid="ignore"):
            mean, sd = self.located
            return np.where(pinned | np.isinf(sd), np.nan, mean / sd)

    def _require(self, asked: Quantity | Statement | None) -> None:
        if asked is not None and not self.problem.estimability.complete:
            self.problem.require_answer(asked.text, linear_parts(asked, len(self._names)))

    @property
    def _closed_form(self) -> Components:
        joint, likelihood = self.joint, self.problem.likelihood
        if isinstance(joint, Mixture) and joint.mixing is None and likelihood.iid_normal:
            return joint.components
        raise PriorError(
            "mean, V, nu, s2 and as_prior() describe a normal-inverse gamma posterior, which needs "
            "the Flat, Conjugate or GPrior prior, normal errors, every coefficient identified, and "
            "no cov_type, restriction or sampler. Use fit.params and fit.cov_params()."
        )

    @property
    def mean(self) -> "pd.Series[float]":
        """The posterior mean μ₁, where β | σ², y ~ N(μ₁, σ²V₁)."""
        return pd.Series(self._closed_form.mean[0], list(self._names), copy=True)

    @property
    def V(self) -> pd.DataFrame:
        """The scale matrix V₁. The covariance of β is ν₁s₁²/(ν₁ − 2) times it."""
        basis = self._closed_form.basis
        return pd.DataFrame(basis @ basis.T, list(self._names), list(self._names))

    @property
    def nu(self) -> float:
        """The degrees of freedom, ν₁."""
        return self._closed_form.df

    @property
    def s2(self) -> float:
        """The variance scale s₁², where σ² | y ~ scaled inverse χ²(ν₁, s₁²)."""
        return float(self._closed_form.s2[0])

    def given(self, sigma2: float) -> "PosteriorView":
        """The posterior of the coefficients given σ², which is normal: N(`mean`, σ² `V`).

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.bayes_ols("price ~ lotsize", br.datasets.load("houses"))
        >>> [round(fit.posterior.given(s**2).marginal("lotsize").std(), 2) for s in (1e4, 2e4)]
        [0.2, 0.4]
        """
        problem = self.problem
        if not problem.likelihood.iid_normal or problem.prior.hyper is not None:
            raise PriorError(
                "The coefficients are normal given sigma^2 only under the Flat, Conjugate, Normal "
                "or GPrior prior, with normal errors and no cluster or cov_type. Use sample(size) "
                "for joint draws of the parameters."
            )
        prior = problem.prior.given(number("sigma2", sigma2))
        known = replace(problem, prior=prior, simulation=replace(problem.simulation, gibbs=False))
        return PosteriorView(known, known.solve().posterior)

    def as_prior(self) -> Conjugate:
        """This posterior as the prior for further data."""
        root = inverse(self._closed_form.basis)
        return Conjugate._from_posterior(self.mean, self.V, root, self.nu, self.s2)
