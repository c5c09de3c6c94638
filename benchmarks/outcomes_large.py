"""The logit and the probit on a million rows, beside statsmodels' maximum likelihood."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import bayesreg as br
from benchmarks.harness import Row, best_time, report

N, K = 1_000_000, 20


def case(model):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((N, K))
    errors = rng.logistic(size=N) if model == "logit" else rng.standard_normal(N)
    data = pd.DataFrame(X).add_prefix("x")
    return "y ~ " + " + ".join(data), data.assign(y=(X @ rng.normal(0, 0.2, K) + errors > 0) * 1)


def compare(model):
    formula, data = case(model)
    fit, maximise = getattr(br, f"bayes_{model}"), getattr(smf, model)
    ours = best_time(lambda: report(fit(formula, data, progress=False)), 3)
    theirs = best_time(lambda: report(maximise(formula, data).fit(disp=False)), 3)
    return Row(f"{model}, n = {N:,}, k = {K}", ours, "statsmodels", theirs, 2)


def run() -> Iterator[Row]:
    yield from map(compare, ("logit", "probit"))
