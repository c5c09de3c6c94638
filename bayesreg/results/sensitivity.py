"""Refitting as the prior widens. Only the statistic is needed, so no row is read again."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesreg.exceptions import BayesRegError, ComparisonError, PriorError
from bayesreg.likelihoods.problem import Solution
from bayesreg.results.comparability import check_comparable
from bayesreg.results.estimates import Estimates
from bayesreg.results.views import describe_coefficients


def sensitivity(
    fit: Estimates, rival: Estimates | None, scales: Sequence[float], alpha: float
) -> pd.DataFrame:
    if fit._solution.problem.prior.flat.all():
        raise PriorError(
            "Every coefficient is flat, so there is no prior sd to scale. Fit with a prior such "
            "as prior={'x': (mean, sd)}."
        )
    if not scales:
        raise BayesRegError("scales is empty. Give numbers such as [0.5, 1, 2].")
    if rival is not None:
        check_comparable(fit, rival, "exact")
    names, rows = fit.model.design.names, []
    for scale in scales:
        solution = fit._solution.widened(scale)
        marginals = solution.posterior.linear(np.eye(len(names)))
        log_factor = _log_bayes_factor(solution, fit._solution, rival, scale)
        table = describe_coefficients(solution.problem, marginals, alpha)
        rows.append(np.append(table[:, [0, 2, 3]].T, log_factor))
    columns = [(part, name) for part in ("mean", "ci_lower", "ci_upper") for name in names]
    header = pd.MultiIndex.from_tuples([*columns, ("log_bayes_factor", "")])
    return pd.DataFrame(rows, pd.Index(scales, name="scale"), header)


def _log_bayes_factor(
    scaled: Solution, stated: Solution, rival: Estimates | None, scale: float
) -> float:
    if rival is not None:
        return scaled.log_evidence.value - rival._solution.widened(scale).log_evidence.value
    try:
        return scaled.log_evidence.value - stated.log_evidence.value
    except ComparisonError:
        return np.nan  # none was asked for, and the estimates stand without it
