"""Probabilities under a model average, where "x = 0" is a question about the models."""

from collections.abc import Iterable

import numpy as np

from bayesreg.arrays import Array, Indices, Mask
from bayesreg.expressions import Statement
from bayesreg.inference.averaging.posterior import AveragedPosterior
from bayesreg.results.questions import Probability, Questions


class AveragedQuestions(Questions):
    """Answers from the models themselves where a statement asks only which terms are in."""

    joint: AveragedPosterior

    def probability(self, statement: Statement) -> Probability:
        space, average = self.joint.space, self.joint.average
        if not all(_asks_if_zero(statement, space.columns)):
            answer = super().probability(statement)
            # Sampling the models adds at most the error of counting that many draws.
            unseen = self.joint.sampling_error() * np.sqrt(answer * (1 - answer))
            return Probability(answer, max(answer.mcse, unseen))

        def holds(models: Mask) -> Array:
            beta = np.zeros((len(models), self.joint.k))
            beta[:, space.columns] = models[:, space.term_of_column]
            return statement.holds(beta, {}).astype(float)

        terms = np.unique(
            space.term_of_column[np.isin(space.columns, list(statement.coefficients))]
        )
        if len(terms) == 1:
            out, inside = holds(np.array([[False], [True]]).repeat(len(space.widths), axis=1))
            value = out * average.exclusion[terms[0]] + inside * average.inclusion[terms[0]]
            return Probability(value, abs(inside - out) * average.inclusion_mcse[terms[0]])
        components = self.joint.components
        truths = holds(components.sample.models)
        error = components.atoms.error(truths[components.atoms.model, None])[0]
        return Probability(float(components.weights @ truths), error)


def _asks_if_zero(statement: Statement, slopes: Indices) -> Iterable[bool]:
    """For each comparison, whether it is `slope = 0` or `slope != 0`."""
    for comparison in statement.comparisons:
        linear = comparison.difference.linear
        if linear is None or comparison.operator not in ("=", "!=") or linear.constant != 0:
            yield False
        else:
            yield np.count_nonzero(linear.weights) == np.count_nonzero(linear.weights[slopes]) == 1
