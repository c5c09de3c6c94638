"""`cluster=` beside pyfixest's plain clustered fit, which makes neither of its corrections."""

from functools import partial

import numpy as np

import bayesreg as br
from benchmarks.fitting import simulated
from benchmarks.harness import Row, best_time, installed, report

ROWS = 10**6


def ours(formula, data, **options):
    return report(br.bayes_ols(formula, data, progress=False, **options))


def pyfixest_time(formula, data):
    if not installed("pyfixest"):
        return None
    import pyfixest

    def fit():
        result = pyfixest.feols(formula, data, vcov={"CRV1": "group"})
        return result.coef(), result.se(), result.confint()

    return best_time(fit, 3)


def run():
    data, formula = simulated(ROWS, 10)
    rng = np.random.default_rng(0)
    data["year"] = rng.integers(0, 20, ROWS)
    plain = {"cov_type": "cluster", "cov_kwds": {"groups": "group"}}
    for clusters in (50, 100_000):
        data["firm"] = data["group"] = rng.integers(0, clusters, ROWS)
        work, peer = f"1e6 × 10, {clusters:,} clusters", pyfixest_time(formula, data)
        time = best_time(partial(ours, formula, data, cluster="group"), 3)
        yield Row(f"`cluster=`, {work}", time, "pyfixest", peer, 1)
        time = best_time(partial(ours, formula, data, **plain), 3)
        yield Row(f'`cov_type="cluster"`, {work}', time, "pyfixest", peer)
