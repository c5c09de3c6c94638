"""The calls that grow with the data, on every kind of fit, with their time and peak memory.

The usual size is 5,000 rows, 20 columns, 100 groups and 500 predicted rows. SCALE=rows, columns,
groups or predicted makes one of those ten times as large. Each kind runs in a process of its own,
whose peak memory includes Python and the libraries. Times are the processor's.
"""

import multiprocessing
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import bayesreg as br
from benchmarks.harness import report

USUAL = {"rows": 5000, "columns": 20, "groups": 100, "predicted": 500}
SIZE = {name: size * (10 if name == os.environ.get("SCALE") else 1) for name, size in USUAL.items()}
TERMS = " + ".join(f"x{j}" for j in range(SIZE["columns"]))
STATED = {"x0": (0, 1), "x1": (0, 1)}


def linear(prior=STATED, **options):
    return lambda data: br.bayes_ols(f"y ~ {TERMS}", data, prior, **options)


def limited(function, response, **options):
    return lambda data: function(f"{response} ~ {TERMS}", data, STATED, **options)


KINDS = {
    "`Normal` prior": linear(),
    "lasso": linear("lasso"),
    "horseshoe": linear("horseshoe"),
    "two absorbed factors": linear(absorb=["group", "year"]),
    "`cluster=`": linear(cluster="group"),
    "Student-t errors": linear(errors="t"),
    "heteroskedastic errors": linear(errors=br.Heteroskedastic("x0")),
    "AR(1) errors": linear(errors=br.AR(1)),
    "random intercepts": linear(errors=br.RandomIntercept("group")),
    "`bma`": lambda data: br.bma(f"y ~ {TERMS}", data),
    "logit": limited(br.bayes_logit, "binary"),
    "logit, random intercepts": limited(
        br.bayes_logit, "binary", errors=br.RandomIntercept("group")
    ),
    "negative binomial": limited(br.bayes_negbin, "count"),
    "tobit": limited(br.bayes_tobit, "censored"),
    "ordered probit": limited(br.bayes_ordered, "level"),
    "`bayes_iv`": lambda data: br.bayes_iv(f"y ~ {TERMS} + [e ~ z]", data),
}
CALLS = {
    "summary": lambda fit, new: fit.summary().as_text(),
    "intervals": lambda fit, new: fit.get_prediction(new).summary_frame(),
    "own intervals": lambda fit, new: fit.get_prediction().summary_frame(),
    "restrict": lambda fit, new: fit.restrict("x0 > 0, x1 > x2").summary().as_text(),
    "margins": lambda fit, new: fit.margins().summary_frame(),
    "`f_test`": lambda fit, new: fit.f_test("x0 = 0, x1 = 0").pvalue,
    "Bayes factor": lambda fit, new: fit.bayes_factor("x1 = 0"),
    "sensitivity": lambda fit, new: fit.sensitivity(),
    "`loo`": lambda fit, new: fit.loo(),
}
HEADER = ["seconds", "fit", *CALLS, "peak MB"]


def simulated(n, rng):
    X = rng.normal(size=(n, SIZE["columns"]))
    data = pd.DataFrame(X).add_prefix("x")
    data["group"], data["year"] = rng.integers(SIZE["groups"], size=n), rng.integers(10, size=n)
    index = X[:, :5].sum(axis=1) / 4 + np.sin(data["group"]) / 2
    y, z = index + rng.standard_t(6, n), rng.normal(size=n)
    count = rng.poisson(np.exp(index) * rng.gamma(2, 0.5, n))
    coarse = {"binary": 1 * (y > 0), "censored": y.clip(0), "level": np.digitize(y, [-1, 0, 1])}
    return data.assign(y=y, z=z, e=z + rng.normal(size=n), count=count, **coarse)


def timed(call, *arguments):
    """What a call returns and its seconds, or a dash if this kind of fit refuses it."""
    start = time.process_time()
    try:
        result = call(*arguments)
    except br.BayesRegError:
        return None, "–"
    return result, f"{time.process_time() - start:.2f}"


def fitted(kind, data):
    fit = kind(data)
    report(fit)
    return fit


def measure(name):
    """The row of one kind of fit."""
    rng = np.random.default_rng(0)
    data, new = simulated(SIZE["rows"], rng), simulated(SIZE["predicted"], rng)
    CALLS["`f_test`"](linear()(new), new)  # imports
    fit, first = timed(fitted, KINDS[name], data)
    cells = [timed(call, fit, new)[1] for call in CALLS.values()]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"| {' | '.join([name, first, *cells])} | {peak:.0f} |"


def run():
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        yield from pool.map(measure, KINDS)
