"""Every public call on every kind of fit, with its time and the peak memory.

The usual size is 5,000 rows, 20 columns, 100 groups and 500 predicted rows. SCALE=rows, columns,
groups or predicted makes one of those ten times as large. Each kind runs in a process of its own,
whose peak memory includes Python and the libraries. KINDS=logit,AR runs only the kinds with those
words, and CALLS=loo,other only the calls with those.
"""

import multiprocessing
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import matplotlib.pyplot as plt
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
    "hyper-g": linear("hyper-g"),
    "lasso": linear("lasso"),
    "horseshoe": linear("horseshoe"),
    "two absorbed factors": linear(absorb=["group", "year"]),
    "`cluster=`": linear(cluster="group"),
    "Student-t errors": linear(errors="t"),
    "heteroskedastic errors": linear(errors=br.Heteroskedastic("x0")),
    "AR(1) errors": linear(errors=br.AR(1)),
    "AR(12) errors": linear(errors=br.AR(12)),
    "random intercepts": linear(errors=br.RandomIntercept("group")),
    "Student-t errors, lasso": linear("lasso", errors="t"),
    "heteroskedastic errors, lasso": linear("lasso", errors=br.Heteroskedastic("x0")),
    "AR(12) errors, lasso": linear("lasso", errors=br.AR(12)),
    "random intercepts, lasso": linear("lasso", errors=br.RandomIntercept("group")),
    "`bma`": lambda data: br.bma(f"y ~ {TERMS}", data),
    "logit": limited(br.bayes_logit, "binary"),
    "logit, random intercepts": limited(
        br.bayes_logit, "binary", errors=br.RandomIntercept("group")
    ),
    "probit, `cluster=`": limited(br.bayes_probit, "binary", cluster="group"),
    "Poisson": limited(br.bayes_poisson, "count"),
    "negative binomial": limited(br.bayes_negbin, "count"),
    "negative binomial, random intercepts": limited(
        br.bayes_negbin, "count", errors=br.RandomIntercept("group")
    ),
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
OTHERS = {  # the table names the slowest of these; each is an attribute or a method's arguments
    **dict.fromkeys(["resid", "rsquared", "random_effects", "robustness_weights", "llf"]),
    **dict.fromkeys(["log_marginal_likelihood", "pvalues", "inclusion_probs", "first_stage"]),
    **dict.fromkeys(["predict", "cov_params", "diagnostics", "wald_test_terms", "to_arviz"], ()),
    **dict.fromkeys(["compare_ols", "compare_mle", "to_statsmodels", "endogeneity"], ()),
    **dict.fromkeys(["best_model", "top_models"], ()),
    **dict.fromkeys(["plot", "plot_coefficients", "plot_trace", "plot_predictive_check"], ()),
    **dict.fromkeys(["plot_inclusion", "plot_models"], ()),
    "conf_int": (0.05, "hpd"),
    "prob": ("x0 > 0 & x1 > x2 & x5 > 0 & x6 < x7",),
    "marginal": ("x0 / x1",),
    "sample": (4000,),
    "fixed_effects_frame": ("group",),
    "t_test": ("x0 = x1",),
    "predictive_pvalue": (np.std,),
    "plot_joint": ("x0", "x1"),
    "plot_prediction": ("x0",),
    "plot_sensitivity": (),
}
HEADER = ["seconds", "fit", *CALLS, "slowest other call", "peak MB"]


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
    start = time.perf_counter()
    try:
        result = call(*arguments)
    except br.BayesRegError:
        return None, "–"
    return result, f"{time.perf_counter() - start:.2f}"


def fitted(kind, data):
    fit = kind(data)
    report(fit)
    return fit


def ask(fit, name):
    found = getattr(fit, name, None)
    if found is not None and OTHERS[name] is not None:
        found = found(*OTHERS[name])
    if hasattr(found, "canvas"):
        found.canvas.draw()
        plt.close(found)


def slowest_other(fit):
    cells = {name: timed(ask, fit, name)[1] for name in OTHERS}
    name = max((name for name in cells if cells[name] != "–"), key=lambda name: float(cells[name]))
    return f"`{name}` {cells[name]}"


def import_libraries(data):
    """Make the calls that import something, on a small fit."""
    fit = br.bayes_ols("y ~ x0", data[:100], errors="t", draws=1000)
    fit.summary().as_text(), fit.f_test("x0 = 0"), fit.restrict("x0 > 0")
    for name in "plot", "diagnostics", "to_arviz":
        timed(ask, fit, name)


def chosen(variable, name):
    return any(word in name for word in os.environ.get(variable, "").split(","))


def measure(name):
    """The row of one kind of fit."""
    rng = np.random.default_rng(0)
    data, new = simulated(SIZE["rows"], rng), simulated(SIZE["predicted"], rng)
    import_libraries(new)
    fit, first = timed(fitted, KINDS[name], data)
    cells = [timed(CALLS[call], fit, new)[1] if chosen("CALLS", call) else "" for call in CALLS]
    cells.append(slowest_other(fit) if chosen("CALLS", "other") else "")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"| {' | '.join([name, first, *cells])} | {peak:.0f} |"


def run():
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        yield from pool.map(measure, [kind for kind in KINDS if chosen("KINDS", kind)])
