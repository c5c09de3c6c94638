"""Ordinary fits beside statsmodels and pyfixest, with memory and import time."""

import compileall
import subprocess
import sys
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import bayesreg as br
from benchmarks.harness import Row, best_time, installed, report


def simulated(n, k, levels=0):
    """A frame of correlated regressors with unequal means and scales, and its formula."""
    rng = np.random.default_rng(n + k)
    X = (rng.normal(size=(n, k)) + rng.normal(size=(n, 1)) / 2) * rng.lognormal(size=k)
    data = pd.DataFrame(X + rng.normal(0, 20, k)).add_prefix("x")
    if levels:
        data["state"] = np.array([f"state {i}" for i in range(levels)])[rng.integers(0, levels, n)]
    formula = "y ~ " + " + ".join(data)
    return data.assign(y=X @ rng.normal(0, 0.2, k) + rng.normal(size=n)), formula


def ours(formula, data, prior="flat"):
    return report(br.bayes_ols(formula, data, prior))


def statsmodels(formula, data):
    return report(smf.ols(formula, data).fit())


def pyfixest_time(formula, data, repeats):
    if not installed("pyfixest"):
        return None
    import pyfixest

    def fit():
        result = pyfixest.feols(formula, data)
        return result.coef(), result.se(), result.confint()

    return best_time(fit, repeats)


def small():
    data, formula = simulated(546, 10)
    peer = best_time(partial(statsmodels, formula, data), 50)
    priors = {"flat": "flat", "conjugate": br.Conjugate(0, V=4, nu=5, s2=1)}
    priors |= {name: name for name in ("g", "hyper-g", "hyper-g/n", "zellner-siow", "ridge")}
    for name, prior in priors.items():
        time = best_time(partial(ours, formula, data, prior), 50)
        yield Row(f"546 × 10, {name}", time, "statsmodels", peer, None if name == "ridge" else 5)
    time = best_time(partial(ours, formula, data), 50)
    yield Row("546 × 10, flat", time, "pyfixest", pyfixest_time(formula, data, 20))
    yield Row(
        "546 × 10 with `summary()` as text",
        best_time(lambda: br.bayes_ols(formula, data).summary().as_text(), 50),
        "statsmodels",
        best_time(lambda: smf.ols(formula, data).fit().summary().as_text(), 20),
        3,
    )


def large():
    for work, (data, formula), targets in [
        ("1e6 × 20", simulated(10**6, 20), (8, 4)),
        ("1e6 × 10 and a 50-level text factor", simulated(10**6, 10, 50), (80, None)),
    ]:
        time = best_time(partial(ours, formula, data))
        yield Row(
            work, time, "statsmodels", best_time(partial(statsmodels, formula, data), 2), targets[0]
        )
        yield Row(work, time, "pyfixest", pyfixest_time(formula, data, 2), targets[1])
    data, formula = simulated(10**6, 19)
    data["year"] = np.random.default_rng(0).integers(1980, 2020, len(data))
    formula += " + year + I(year**2)"
    peer = best_time(partial(statsmodels, formula, data), 2)
    yield Row(
        "1e6 × 21, ill-conditioned",
        best_time(partial(ours, formula, data)),
        "statsmodels",
        peer,
        10,
    )


def memory():
    data, formula = simulated(10**6, 20)
    tracemalloc.start()
    ours(formula, data)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    frame = data.memory_usage().sum() / 1e6
    yield Row("peak memory above the frame, 1e6 × 20", peak, "the frame", frame, 4, "MB")


def import_time(statement):
    code = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(7))


def run():
    yield from small()
    yield from large()
    yield from memory()
    compileall.compile_dir(br.__path__[0], quiet=1)  # as pip does on installing
    peer = import_time("import statsmodels.formula.api")
    # The bare import defers its work, so the second row shows the cost of a first use.
    for statement in ("import bayesreg", "from bayesreg import bayes_ols"):
        yield Row(f"`{statement}`", import_time(statement), "statsmodels.formula.api", peer, 2)
