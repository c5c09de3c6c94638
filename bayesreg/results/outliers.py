"""The weights that Student t errors give to the rows.

A t error is a normal one whose precision is multiplied by λᵢ ~ χ²(df)/df. With zᵢ the residual over
its scale, E(λᵢ | y, parameters) = (df + 1)/(df + zᵢ²). See Geweke (1993).
"""

import numpy as np
import pandas as pd

from bayesreg._util.tolerances import BLOCK
from bayesreg.exceptions import BayesRegError
from bayesreg.likelihoods.linear import row_weights
from bayesreg.likelihoods.problem import Solution
from bayesreg.likelihoods.student.model import StudentT


def robustness_weights(solution: Solution) -> "pd.Series[float]":
    """E(λᵢ | y) for each row, averaged over the draws."""
    errors, draws = solution.problem.likelihood, solution.posterior.stored_draws()
    if not isinstance(errors, StudentT) or draws is None:
        raise BayesRegError('Only Student t errors weigh rows by their residuals. Add errors="t".')
    rows, sigma2 = errors.design.rows(expand=False), draws.parameters["sigma2"][:, None]
    df, precisions = errors.df or draws.parameters["df"][:, None], row_weights(rows)
    weights, step = np.empty(len(rows.y)), max(BLOCK // len(sigma2), 1)
    for start in range(0, len(weights), step):
        part = slice(start, start + step)
        squares = (rows.y[part] - draws.beta @ rows.X[part].T) ** 2 * precisions[part] / sigma2
        weights[part] = np.mean((df + 1) / (df + squares), axis=0)
    return pd.Series(weights, rows.index.view(), name="weight")
