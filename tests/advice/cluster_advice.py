"""The advice that `cluster=` gives."""

import numpy as np
import pandas as pd
from advice import CLUSTER, RNG, case, ols

import bayesreg as br

WORKERS = pd.DataFrame(RNG.normal(size=(16_000, 2)), columns=["y", "x"]).assign(
    worker=np.arange(16_000) // 4, firm=RNG.permutation(16_000) // 5
)


def note(fit):
    raise br.BayesRegError(" ".join(fit.summary().as_text().split()))


CASES = [
    case(
        "chooses its own covariance",
        lambda: ols(cluster="firm", cov_type="cluster"),
        lambda: ols(cluster="firm"),
        lambda: ols(**CLUSTER),
    ),
    case("Use cluster= in place", lambda: note(ols(**CLUSTER)), lambda: ols(cluster="firm")),
    case("For CR2, write", lambda: ols(cov_type="CR2"), lambda: ols(cluster="firm")),
    case(
        "Too few clusters carry these",
        lambda: ols("y ~ x + z + w + e", cluster="g").f_test("x = 0 & z = 0 & w = 0 & e = 0"),
        lambda: ols("y ~ x + z + w + e", cluster="g").f_test("x = 0").pvalue,
        lambda: ols("y ~ x + z + w + e", cluster="g").f_test("x + z + w + e = 0").pvalue,
    ),
    case(
        "needs each cluster's leverage",
        lambda: ols("y ~ x | worker + firm", WORKERS, cluster="firm"),
        lambda: ols("y ~ x | worker + firm", WORKERS, **CLUSTER),
    ),
]
