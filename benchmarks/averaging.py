"""Model averaging on the growth data, beside R's BMS and BayesFactor."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import bayesreg as br
from benchmarks.harness import Row, best_time, report, run_r

ERROR = 0.005  # the root mean square error in inclusion probabilities at which searches compare
RUNS = 8


def in_r(package, data, code):
    """Run R code with `data` as the frame `d`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        data.to_csv(path, index=False)
        return run_r(package, f'd <- read.csv("{path.as_posix()}")\n{code}')


def enumeration(growth):
    data = growth.iloc[:, :21]
    ours = best_time(lambda: report(br.bma("y ~ .", data, "g", model_prior="uniform")))
    # nmodel = 0 spares BMS its list of best models, which is its fastest setting.
    code = """
        t <- system.time(b <- bms(d, mcmc = "enumerate", g = "UIP", mprior = "uniform",
                                  nmodel = 0, user.int = FALSE))
        cat(t[["elapsed"]], format(coef(b, order.by.pip = FALSE)[, 1], digits = 12))"""
    theirs = in_r("BMS", data, code)
    if theirs:
        inclusion = br.bma("y ~ .", data, "g", model_prior="uniform").inclusion_probs
        np.testing.assert_allclose(inclusion, theirs[1:], atol=1e-6)
    return Row("enumerate 2²⁰ models, fixed g", ours, "BMS", theirs and theirs[0], 200)


def zellner_siow(growth):
    data = growth.iloc[:, :16]
    ours = best_time(lambda: report(br.bma("y ~ .", data, "zellner-siow", model_prior="uniform")))
    # BayesFactor would take minutes on all 2¹⁵ models, so it is timed on 2⁹ − 1 of them.
    code = 'cat(system.time(regressionBF(y ~ ., d, progress = FALSE))[["elapsed"]])'
    theirs = in_r("BayesFactor", data.iloc[:, :10], code)
    each = theirs and theirs[0] / 511 * 1e6
    work = "enumerate 2¹⁵ models, Zellner–Siow, time a model"
    return Row(work, ours / 2**15 * 1e6, "BayesFactor", each, 7000, "µs")


def search(growth):
    def fit(draws, seed):
        return br.bma("y ~ .", growth, model_prior="uniform", draws=draws, seed=seed)

    def cost(runs):
        """Squared error falls as 1 / time, which scales each sampler to the same error."""
        runs = np.reshape(runs, (RUNS, -1))
        return runs[:, 0].mean() * np.mean((runs[:, 1:] - reference) ** 2) / ERROR**2

    reference = fit(2_000_000, RUNS).inclusion_probs.to_numpy()
    ours = []
    for seed in range(RUNS):
        start = time.perf_counter()
        result = fit(None, seed)
        report(result)
        ours.append([time.perf_counter() - start, *result.inclusion_probs])
    code = f"""
        for (run in 1:{RUNS}) {{
            t <- system.time(b <- bms(d, burn = 5000, iter = 100000, g = "BRIC", nmodel = 0,
                                      mprior = "uniform", user.int = FALSE))
            cat(t[["elapsed"]], coef(b, order.by.pip = FALSE)[, 1], "")
        }}"""
    theirs = in_r("BMS", growth, code)
    work = f"search 2⁴¹ growth models, to an error of {ERROR} in inclusion probabilities"
    return Row(work, cost(ours), "BMS", theirs and cost(theirs), 40)


def run() -> Iterator[Row]:
    growth = br.datasets.load("growth")
    yield enumeration(growth)
    yield zellner_siow(growth)
    yield search(growth)
