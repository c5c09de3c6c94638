"""Prior and posterior probabilities under an average, where "x = 0" asks about the models."""

from functools import cached_property
from itertools import product

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg.averaging.average import ModelAverage
from bayesreg.averaging.bayes_factors import FixedG
from bayesreg.averaging.enumeration import Enumeration
from bayesreg.averaging.model_priors import ModelPrior
from bayesreg.averaging.posterior import AveragedPosterior
from bayesreg.averaging.space import ModelSpace
from bayesreg.exceptions import BayesRegError, PriorError
from bayesreg.hypotheses import Quantity, Statement
from bayesreg.likelihoods.problem import Problem
from bayesreg.results.model import Model
from bayesreg.results.prior_view import PriorView
from bayesreg.results.questions import Probability, Questions

_MOST_LISTED = 12  # terms whose every pattern of in and out is listed to answer a question


class AveragedQuestions(Questions):
    """Posterior probabilities, summed over models where a statement asks which terms are in."""

    joint: AveragedPosterior

    def has_mass(self, difference: Quantity) -> bool:
        space = self.joint.space
        optional = space.columns[space.forced_columns :]
        if difference.linear is None or difference.linear.constant != 0:
            return super().has_mass(difference)
        return set(difference.coefficients) <= set(optional.tolist())

    def refuse_point_masses(self, text: str, R: Array) -> None:
        space = self.joint.space
        if R[:, space.columns[space.forced_columns :]].any():
            raise BayesRegError(
                f"{text!r} has no F test in an average, where a slope is exactly 0 in some models "
                'and no ellipsoid describes the posterior. Ask prob("a = 0 & b = 0") for the '
                "probability of the hypothesis itself, or see inclusion_probs."
            )

    def probability(self, statement: Statement) -> Probability:
        space, average = self.joint.space, self.joint.average
        if not _asks_if_zero(statement, space.columns):
            answer = super().probability(statement)
            # Sampling the models adds at most the error of counting that many draws.
            unseen = self.joint.sampling_error() * np.sqrt(answer * (1 - answer))
            return Probability(answer, max(answer.mcse, unseen))

        terms = _terms(statement, space)
        if len(terms) == 1:
            empty_and_full = np.array([[False], [True]]).repeat(len(space.widths), axis=1)
            out, inside = _holds(statement, space, empty_and_full)
            value = out * average.exclusion[terms[0]] + inside * average.inclusion[terms[0]]
            return Probability(value, abs(inside - out) * average.inclusion_mcse[terms[0]])
        fitted = self.joint.fitted
        truths = _holds(statement, space, fitted.sample.models)
        error = fitted.components.error(truths[fitted.components.model, None])[0]
        return Probability(float(fitted.weights @ truths), error)


class AveragedPrior(PriorView):
    """The prior of an average, which says how probable it is that terms are in.

    `models` is the prior over models, and the average that was computed under it.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.bma("rating ~ .", br.datasets.load("attitude"), model_prior=br.Bernoulli(0.2))
    >>> round(fit.prior.prob("learning != 0 & raises = 0"), 6)
    0.16
    """

    def __init__(
        self, problem: Problem, model: Model, models: tuple[ModelPrior, ModelAverage] | None = None
    ) -> None:
        super().__init__(problem, model)
        self._models = models

    def __repr__(self) -> str:
        over = f"\nPrior over models: {self._models[0].describe()}" if self._models else ""
        return f"Prior within each model: {self._model.prior_in_words}{over}"

    def _require(self, asked: Quantity | Statement | None) -> None:
        if asked is None or asked.coefficients or set(asked.parameters) - {"g"}:
            raise PriorError(
                "Under a model average a slope is 0, or is spread by a sigma whose prior is "
                "improper, so the coefficients and sigma have no prior distribution. Ask the "
                "posterior, or ask a fit how probable it is that a term is in: "
                'fit.prior.prob("x != 0").'
            )

    def prob(self, expr: str) -> Probability:
        """The prior probability of a statement about which slopes are 0, or about g."""
        statement = self.questions.statement(expr)
        if self._models is None or not _asks_if_zero(statement, self._models[1].space.columns):
            return super().prob(expr)
        model_prior, average = self._models
        space = average.space
        terms = np.setdiff1d(_terms(statement, space), np.arange(space.forced))
        if space.unconstrained and len(terms) <= _MOST_LISTED:
            # Among any few terms, the prior is what it would be were they the only candidates.
            patterns = np.array(list(product([0, 1], repeat=len(terms))), dtype=np.intp)
            models = np.ones((len(patterns), len(space.widths)), dtype=bool)
            models[:, terms] = patterns
            probs = np.exp(model_prior.log_probs(len(terms))[patterns.sum(axis=1)])
            return Probability(float(probs @ _holds(statement, space, models)))
        if not isinstance(average, Enumeration):
            raise PriorError(
                f"The prior probability of {expr!r} needs every model that heredity and rank "
                'allow to be listed, which a search does not do. Fit with method="enumerate".'
            )
        return self._without_data.probability(statement)

    @cached_property
    def _without_data(self) -> AveragedQuestions:
        """With g = 0 every Bayes factor is 1, so the posterior over models is their prior."""
        assert self._models is not None
        space, simulation = self._models[1].space, self.problem.simulation
        rng = simulation.rng("prior")
        average = Enumeration(space, FixedG(0.0, space.df), rng, simulation.progress)
        joint = AveragedPosterior(average, int(rng.integers(2**63)))
        return AveragedQuestions(joint, self.problem)


def _terms(statement: Statement, space: ModelSpace) -> Indices:
    """The terms whose slopes the statement names."""
    return np.unique(space.term_of_column[np.isin(space.columns, list(statement.coefficients))])


def _holds(statement: Statement, space: ModelSpace, models: Mask) -> Array:
    """1 for each model in which the statement is true."""
    beta = np.zeros((len(models), space.k))
    beta[:, space.columns] = models[:, space.term_of_column]
    return statement.holds(beta, {}).astype(float)


def _asks_if_zero(statement: Statement, slopes: Indices) -> bool:
    """Whether every comparison is `slope = 0` or `slope != 0`."""
    for comparison in statement.comparisons:
        linear = comparison.difference.linear
        if linear is None or comparison.operator not in ("=", "!=") or linear.constant != 0:
            return False
        if np.count_nonzero(linear.weights) != 1 or not linear.weights[slopes].any():
            return False
    return True
