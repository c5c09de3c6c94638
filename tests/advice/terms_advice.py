"""Advice about terms, joint tests and statsmodels' own fits."""

import numpy as np
import pandas as pd
from advice import case, having, ols

import bayesreg as br

TWO = having(h=["p", "q", "r", "s"])
LEVELS = ["g[T.b]", "g[T.c]"]

CASES = [
    case(
        "Name one of them",
        lambda: ols("y ~ g").marginal("g"),
        lambda: ols("y ~ g").marginal("g[T.b]").mean(),
    ),
    case(
        "Compare each by itself",
        lambda: ols("y ~ g + h", TWO).restrict("g = h = 0"),
        lambda: ols("y ~ g + h", TWO).restrict("g = 0 & h = 0"),
    ),
    case(
        "its own row and column",
        lambda: ols("y ~ g", prior=br.Normal(cov=pd.DataFrame([[1]], ["g"], ["g"]))),
        lambda: ols("y ~ g", prior=br.Normal(cov=pd.DataFrame(np.eye(2), LEVELS, LEVELS))),
    ),
]
