"""Samplers beside Bambi and PyMC with nutpie, in seconds for 1,000 of the fewest effective draws.

The peers get the same priors, and their compile time is left out. Needs Python 3.12 or later.
"""

import time
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

import bayesreg as br
from benchmarks.harness import Row, best_time, installed, report

UNIT = "s / 1,000 effective draws"
HOUSES = "price ~ lotsize + bedrooms + bathrooms + stories"


def sparse_data(n, k):
    """Ten slopes from 0.25 to 2.5 in size, the rest zero, and unit noise."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, k))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    y = X[:, :10] @ (np.linspace(0.25, 2.5, 10) * (-1) ** np.arange(10)) + rng.standard_normal(n)
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def summarise(draws, seconds):
    """From (chains, draws, columns): the cost, the means, their errors, and the least ESS."""
    from arviz_stats.base import array_stats

    columns = np.moveaxis(draws, 2, 0)
    fewest = array_stats.ess(columns, method="bulk").min()
    errors = array_stats.mcse(columns, method="mean")
    return 1000 * seconds / fewest, columns.mean(axis=(1, 2)), errors, fewest


def ours(formula, data, **options):
    br.bayes_ols(formula, data, **options, draws=100, progress=False)  # warms the imports
    start = time.perf_counter()
    fit = br.bayes_ols(formula, data, **options, progress=False)
    report(fit)
    seconds = time.perf_counter() - start
    if seconds < 0.1:  # one run of so short a call mostly measures the processor's caches
        seconds = best_time(lambda: report(br.bayes_ols(formula, data, **options, progress=False)))
    sample = fit.to_arviz().posterior
    own = "df" if "df" in sample else "tau"
    columns = [sample[name] for name in fit.params.index[1:]]
    return summarise(
        np.dstack([*columns, np.log(sample["sigma2"]) / 2, np.log(sample[own])]), seconds
    )


def nuts(model, columns, stored=None, **options):
    import nutpie

    compiled = nutpie.compile_pymc_model(model, var_names=stored)
    start = time.perf_counter()
    trace = nutpie.sample(compiled, chains=4, seed=0, progress_bar=False, **options)
    seconds = time.perf_counter() - start
    return summarise(np.dstack(columns(trace.posterior)), seconds)


def bambi_student(houses):
    import bambi

    slopes = HOUSES.split(" ~ ")[1].split(" + ")

    # Bambi takes a distribution by name, so df's shift by 2 goes into a function.
    def shifted(name, dims=None):
        import pymc

        return pymc.Deterministic(name, 2 + pymc.Gamma("excess", alpha=2, beta=0.1))

    priors = {"nu": bambi.Prior("ShiftedGamma", dist=shifted)}
    model = bambi.Model(HOUSES, houses, family="t", priors=priors)
    model.build()
    return nuts(
        model.backend.model,
        lambda s: [*(s[name] for name in slopes), np.log(s["sigma"]), np.log(s["nu"])],
    )


def pymc_horseshoe(data):
    import pymc

    X, y = data.drop(columns="y").to_numpy(), data["y"].to_numpy()
    with pymc.Model() as model:
        log_sigma, tau = pymc.Flat("log_sigma"), pymc.HalfCauchy("tau", 1)
        local, z = pymc.HalfCauchy("local", 1, shape=len(X.T)), pymc.Normal("z", shape=len(X.T))
        beta = pymc.Deterministic("beta", np.exp(log_sigma) * tau * local * z)
        pymc.Normal("y", pymc.Flat("alpha") + X @ beta, np.exp(log_sigma), observed=y)
    # With more columns than rows, the default step size leaves the chains stuck.
    options = {"target_accept": 0.99} if len(X.T) > len(X) else {}
    return nuts(model, lambda s: [s["beta"], s["log_sigma"], np.log(s["tau"])], **options)


def best_of(measure, repeats=3):
    return min((measure() for _ in range(repeats)), key=lambda result: result[0])


def compare(work, mine, peer, theirs, target):
    if theirs is None:
        return Row(work, mine[0], peer, None, target, UNIT)
    gap = np.abs((mine[1] - theirs[1]) / np.hypot(mine[2], theirs[2])).max()
    verdict = "agree" if gap < 5 else "**disagree**"
    work += f" (means {verdict}: within {gap:.1f} Monte Carlo errors; "
    work += f"effective draws {mine[3]:,.0f} and {theirs[3]:,.0f})"
    return Row(work, mine[0], peer, theirs[0], target, UNIT)


def run() -> Iterator[Row]:
    if not installed("arviz"):
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        houses = br.datasets.load("houses")
        present = installed("bambi") and installed("nutpie")
        theirs = best_of(lambda: bambi_student(houses)) if present else None
        mine = best_of(lambda: ours(HOUSES, houses, errors="t"))
        yield compare("Student t, house data", mine, "Bambi with nutpie", theirs, 20)
        for n, k in ((500, 100), (100, 1000)):
            data = sparse_data(n, k)
            theirs = pymc_horseshoe(data) if installed("pymc") and installed("nutpie") else None
            mine = ours("y ~ .", data, prior=br.Horseshoe(scale=1))
            yield compare(f"horseshoe, n = {n}, k = {k:,}", mine, "PyMC with nutpie", theirs, 5)
