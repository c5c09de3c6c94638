"""Calls that were slow in the released version, timed there and here.

Each call runs in a process of its own. To add a row, write a function under `@case` that prepares
the data and returns the call to time. ROWS=loo,horseshoe runs only the rows with those words.
"""

import inspect
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayesreg as br

RELEASE = "d25cac9"
ROOT = Path(__file__).parent.parent
CASES = {}  # the name of a row: its function, and the least acceptable gain


def case(name, target, **arguments):
    """Add a row. If the timed call returns a sampler's fit, the cost is per effective draw."""

    def register(prepare):
        CASES[name] = partial(prepare, **arguments), target
        return prepare

    return register


def correlated(X):
    """Neighbouring columns have a correlation of 0.9."""
    lags = np.abs(np.subtract.outer(*[np.arange(X.shape[1])] * 2))
    return X @ np.linalg.cholesky(0.9**lags).T


def lone_dummies(X):
    """The last quarter of the columns are dummies for one row each."""
    return np.hstack([X[:, X.shape[1] // 4 :], np.eye(len(X), X.shape[1] // 4)])


def regression(n, k, signals=None, seed=0, columns=np.asarray):
    """y on x0, x1, ..., with t(5) errors and groups of about 20 rows."""
    rng = np.random.default_rng(seed)
    X, group = columns(rng.normal(size=(n, k))), rng.integers(n // 20, size=n)
    beta = rng.normal(size=k) * (np.arange(k) < (signals or k))
    data = pd.DataFrame(X).add_prefix("x").assign(y=X @ beta + rng.standard_t(5, n), group=group)
    return "y ~ " + " + ".join(data.columns[:k]), data


def _intervals(fit, new):
    fit.get_prediction(new[:20]).summary_frame()  # imports, and whatever a fit computes only once
    return lambda: fit.get_prediction(new).summary_frame()


@case("intervals for 5,000 rows, restricted", None, restrict="x0 > 0, x1 < 0")
@case("intervals for 5,000 rows, horseshoe", None, prior=br.Horseshoe())
@case("intervals for 5,000 rows, random intercepts", None, errors=br.RandomIntercept("group"))
@case("intervals for 5,000 rows, heteroskedastic", None, errors=br.Heteroskedastic("x0 + x1"))
@case("intervals for 5,000 rows, AR(12)", 50, errors=br.AR(12))
@case("intervals for 5,000 rows, Student-t", 50, errors=br.StudentT())
def intervals(restrict=None, **options):
    fit = br.bayes_ols(*regression(1000, 10), **options)
    return _intervals(fit.restrict(restrict) if restrict else fit, regression(5000, 10, seed=1)[1])


@case("intervals for 5,000 rows, bma of 30", 50, k=30)
@case("intervals for 5,000 rows, bma of 15", 50, k=15)
def averaged_intervals(k):
    return _intervals(br.bma(*regression(200, k, signals=5)), regression(5000, k, seed=1)[1])


@case("intervals for 5,000 rows, bma of the growth data", 50, dataset="growth")
@case("intervals for 5,000 rows, exact bma of 12 crime regressors", 50, dataset="crime", k=12)
@case("intervals for 5,000 rows, bma of the crime data", 50, dataset="crime")
def real_averaged_intervals(dataset, k=None):
    data = br.datasets.load(dataset).select_dtypes("number")
    data = data[["y", *data.columns.drop("y")[:k]]]
    return _intervals(br.bma("y ~ .", data), data.sample(5000, replace=True, random_state=0))


@case("loo, random intercepts, 20,000 rows", 20)
def grouped_loo():
    formula, data = regression(20_000, 10)
    data["y"] += np.sin(data["group"])
    br.bayes_ols(formula, data[:200], errors=br.RandomIntercept("group")).loo()
    return br.bayes_ols(formula, data, errors=br.RandomIntercept("group")).loo


@case("horseshoe, 200 x 2,000", 5, n=200, k=2000, prior=br.Horseshoe())
@case("horseshoe, 100 x 1,000", 5, n=100, k=1000, prior=br.Horseshoe())
@case("horseshoe, 1,000 x 300, correlated", 5, n=1000, k=300, columns=correlated, prior="horseshoe")
@case("horseshoe, 1,000 x 300", 5, n=1000, k=300, prior=br.Horseshoe())
def shrinkage(n, k, columns=np.asarray, **options):
    data = regression(n, k, signals=10, columns=columns)[1].drop(columns="group")
    return lambda: br.bayes_ols("y ~ .", data, **options)


@case("60,000 rows with a 1,500-level C(firm)", 10)
def many_dummies():
    formula, data = regression(60_000, 5)
    data["firm"] = np.random.default_rng(1).integers(1500, size=len(data))

    def call():
        fit = br.bayes_ols(formula + " + C(firm)", data)
        return fit.params, fit.bse, fit.conf_int()

    br.bayes_ols(formula, data[:200]).conf_int()  # imports
    return call


VARIANCE = br.Heteroskedastic("x0 + x1")


@case("Student-t with the horseshoe, 5,000 x 20", 5, n=5000, k=20, errors="t", prior="horseshoe")
@case("heteroskedastic errors, 50,000 x 10", 10, n=50_000, k=10, errors=VARIANCE)
@case("heteroskedastic errors, 5,000 x 100", 10, n=5000, k=100, errors=VARIANCE)
@case("Student-t errors, 50,000 x 10", 8, n=50_000, k=10, errors="t")
@case("Student-t errors, 25 lone dummies", 20, n=5000, k=100, columns=lone_dummies, errors="t")
@case("Student-t errors, lognormal columns", 20, n=5000, k=100, columns=np.exp, errors="t")
@case("Student-t errors, 5,000 x 100", 20, n=5000, k=100, errors="t")
def other_errors(n, k, columns=np.asarray, **options):
    formula, data = regression(n, k, signals=10, columns=columns)
    br.bayes_ols("y ~ x0 + x1", data[:200], errors=options["errors"]).conf_int()  # imports

    def call():
        fit = br.bayes_ols(formula, data, **options)
        fit.params, fit.bse, fit.conf_int()
        return fit

    return call


@case("AR(12) errors, 25 years of seasonal months", None)
def seasonal_errors():
    formula, data = regression(300, 3)
    data["y"] += 4 * np.tile(np.random.default_rng(1).normal(size=12), 25)
    br.bayes_ols(formula, data, errors=br.AR(2)).conf_int()  # imports
    return lambda: br.bayes_ols(formula, data, errors=br.AR(12))


def measure(name):
    """Print the seconds that a row takes, the process's peak MB, and the fewest effective draws."""
    warnings.simplefilter("ignore")
    call = CASES[name][0]()
    start = time.process_time()
    result = call()
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    sampled = inspect.ismethod(getattr(result, "diagnostics", None))
    print(seconds, peak, result.diagnostics()["ess_bulk"].min() if sampled else 0)


def _measured(name, source):
    """The best of a few runs of `measure`, with the package in `source` and on one thread."""
    env = os.environ | {"PYTHONPATH": str(source), "OPENBLAS_NUM_THREADS": "1"}
    runs = []
    while len(runs) < 3 and sum(run[0] for run in runs) < 10:
        printed = subprocess.check_output([sys.executable, "-P", __file__, name], env=env)
        runs.append([float(word) for word in printed.split()])
    return min(runs)


def _export(folder):
    """Put the released source in `folder`, and say whether git had it."""
    archive = Path(folder) / "release.tar"
    try:
        subprocess.run(
            ["git", "archive", "-o", archive, RELEASE], cwd=ROOT, check=True, capture_output=True
        )
    except (OSError, subprocess.CalledProcessError):
        return False
    shutil.unpack_archive(archive, folder, filter="data")
    return True


def run():
    from benchmarks.harness import Row  # the released source has a `benchmarks` of its own

    words = os.environ.get("ROWS", "").split(",")
    with tempfile.TemporaryDirectory() as folder:
        present = _export(folder)
        for name, (_, target) in CASES.items():
            if any(word in name for word in words):
                ours, peak, effective = _measured(name, ROOT)
                theirs, _, before = _measured(name, folder) if present else (None, 0, 0)
                work = f"{name} ({peak:,.0f} MB)"
                if effective and before:
                    work += f", for {effective:,.0f} effective draws"
                    theirs *= effective / before
                yield Row(work, ours, "released", theirs, target)


if __name__ == "__main__":
    measure(sys.argv[1])
