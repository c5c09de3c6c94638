"""Every option with every other, and every call on the result: coherent, or refused as documented.

Every refused combination is tried. Of the rest, the default run takes a set in which each pair of
options meets at least once; EVERY_CELL=1 takes all of them, which needs most of an hour.
"""

import itertools
import os
import pickle
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesreg as br

pytestmark = pytest.mark.slow

FORMULA = "y ~ a + b + c"
PRIORS = {
    "Flat": "flat",
    "Conjugate": br.Conjugate(0, V=4, nu=4, s2=1),
    "Normal": {"a": (0, 1), "b": (0, 1), "c": (0, 1)},
    "GPrior": "g",
    "HyperG": "hyper-g",
    "HyperGN": "hyper-g/n",
    "ZellnerSiow": "zellner-siow",
    "Ridge": "ridge",
    "Lasso": "lasso",
    "Horseshoe": "horseshoe",
    "bma": "hyper-g",
}
ERRORS = {
    "": "normal",
    "errors StudentT": "t",
    "errors AR": br.AR(1),
    "errors AR order2": br.AR(2),
    "errors Heteroskedastic": br.Heteroskedastic("w"),
    "errors RandomIntercept": br.RandomIntercept("firm"),
}
COVARIANCES = {
    "": {},
    "cov_type HC3": {"cov_type": "HC3"},
    "cov_type cluster": {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}},
    "cov_type HAC": {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}},
}
RESTRICTIONS = {
    "": None,
    "equality": "a + b = 0.5",
    "inequality": "b > 0",
    "equality inequality both": "a + b = 0.5 & a > b & c > 0",
}
SOURCES = ["", "polars", "chunks", "chunks Dask"]
AXES = [PRIORS, ERRORS, ["", "weights"], ["", "absorb"], COVARIANCES, RESTRICTIONS, SOURCES]


def simulated(n=72):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    data = data.assign(w=rng.uniform(0.5, 2, n), firm=np.arange(n) % 12)
    noise = rng.normal(size=n) + 0.5 * rng.normal(size=12)[data.firm]
    return data.assign(y=1 + 0.4 * data.a + 0.1 * data.b + 0.2 * data.c + noise)


DATA = simulated()


def documented(heading):
    """The rows of a table in the manual, as sets of the words in backticks."""
    page = (Path(__file__).parents[1] / "docs" / "support.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`.*?) \| (.*?) \|", page.split(heading)[1].split("\n## ")[0], re.M)
    return [[set(re.findall("`(.*?)`", cell)) for cell in row] for row in rows]


CLASHES, REFUSALS = documented("do not combine"), documented("a fit refuses")


def traits(cell):
    return set(" ".join(cell).split())


def clashes(cell):
    return any(traits(cell) & first and traits(cell) & second for first, second in CLASHES)


def refused_calls(cell):
    return set().union(*(calls for having, calls in REFUSALS if traits(cell) & having))


def covering(cells):
    """Greedily, few cells in which every pair of options that can meet does."""
    pairs = {cell: set(itertools.combinations(enumerate(cell), 2)) for cell in cells}
    unmet, chosen = set().union(*pairs.values()), []
    while unmet:
        chosen.append(max(cells, key=lambda cell: len(pairs[cell] & unmet)))
        unmet -= pairs[chosen[-1]]
    return chosen


CELLS = list(itertools.product(*AXES))
WORKING = [c for c in CELLS if not clashes(c) and not (c[5] and "restrict" in refused_calls(c))]


def source(kind):
    if kind == "polars":
        import polars

        return polars.DataFrame(DATA.to_dict("list"))
    if kind == "chunks Dask":
        import dask.dataframe

        return dask.dataframe.from_pandas(DATA, npartitions=2)
    return (lambda: iter([DATA[:30], DATA[30:]])) if kind else DATA


def fit_cell(cell, formula=FORMULA):
    prior, errors, weights, absorb, covariance, restriction, kind = cell
    options = {"weights": "w" if weights else None, "absorb": "firm" if absorb else None}
    options |= {"errors": ERRORS[errors], **COVARIANCES[covariance]}
    fit = (br.bma if prior == "bma" else br.bayes_ols)(
        formula, source(kind), PRIORS[prior], **options
    )
    return fit.restrict(RESTRICTIONS[restriction]) if restriction else fit


def test_documented_clashes_are_refused():
    for cell in CELLS:
        if clashes(cell) and not cell[5] and cell[6] in ("", "chunks"):
            with pytest.raises(br.BayesRegError):
                fit_cell(cell)


def finite(*values):
    return all(np.isfinite(np.asarray(value, dtype=float)).all() for value in values)


def check_estimates(fit, cell):
    table, draws = fit.summary_frame(0.1), fit.sample(4000, seed=1)
    assert finite(table, draws, fit.cov_params(), fit.conf_int(kind="hpd"), fit.rsquared_adj)
    assert finite(fit.scale, fit.precision.hpd(0.9), fit.compare_ols(), fit.df_model)
    assert finite(fit.pvalues, fit.tvalues) == ("inequality" not in traits(cell))
    assert_allclose(table, np.c_[fit.params, fit.bse, fit.conf_int(0.1), table["prob_positive"]])
    assert_allclose(np.diag(fit.cov_params()), fit.bse**2, rtol=1e-7)
    assert_allclose((draws[table.index].mean() - fit.params) / fit.bse, 0, atol=0.08)
    assert_allclose(draws[["a", "c"]].std(), fit.bse[["a", "c"]], rtol=0.1)
    assert_allclose(draws["sigma2"].median(), fit.sigma.median() ** 2, rtol=0.03)
    _, _, lower, upper, positive = table.loc["c"]
    assert_allclose(fit.prob("c > 0"), positive, atol=1e-9)
    assert (
        fit.prob(f"{lower} < c < {upper}") - 0.001
        < 0.9
        < fit.prob(f"{lower} <= c <= {upper}") + 0.001
    )
    assert np.diff(fit.marginal("c").hpd(0.9)) <= (upper - lower) * 1.002
    assert_allclose(
        fit.prob("a > 0.3 | c > 0.3"), draws.eval("a > 0.3 or c > 0.3").mean(), atol=0.035
    )
    assert_allclose(fit.marginal("a * c").mean(), (draws.a * draws.c).mean(), atol=0.01)
    assert all(finite(fit.marginal(name).interval(0.9)) for name in draws)
    summary = fit.summary(0.1)
    shown = [[float(cell) for cell in row[1:5]] for row in summary.tables[1].data[1:]]
    assert_allclose(shown, table.iloc[:, :4], rtol=1e-3)
    assert max(map(len, summary.as_text().splitlines())) <= 80
    assert all(
        [summary.as_html(), summary.as_latex(), summary.as_csv(), repr(fit), repr(fit.prior)]
    )
    assert len(fit.prior.summary()) == len(fit.posterior.summary())
    proper = "Conjugate" in cell and "absorb" not in cell
    assert finite(fit.log_marginal_likelihood) == proper


def check_predictions(fit):
    new = DATA[:3].drop(columns="y")
    prediction = fit.get_prediction(new)
    table, draws = prediction.summary_frame(0.2), prediction.sample(4000, seed=1)
    assert finite(table, prediction.logpdf(DATA.y), fit.get_prediction().summary_frame())
    assert_allclose(table["mean"], fit.predict(new))
    assert (table["mean_ci_lower"] < table["mean"]).all()
    assert (table["mean"] < table["mean_ci_upper"]).all()
    assert_allclose((draws < table["obs_ci_lower"]).mean(), 0.1, atol=0.025)
    assert_allclose((draws > table["obs_ci_upper"]).mean(), 0.1, atol=0.025)
    assert_allclose(fit.fittedvalues + fit.resid, DATA.y)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(new), table["mean"], rtol=1e-13)


def rival(fit, cell):
    """The fit without c: by restriction, or by a refit where that is not possible."""
    if "restrict" in refused_calls(cell):
        return fit_cell(cell, "y ~ a + b")
    return fit.restrict("c = 0" if "both" not in traits(cell) else "c > 0 & b > 0")


def optional_calls(fit, cell):
    return {
        "restrict": lambda: fit.restrict("c > 0.1").params,
        "bayes_factor": lambda: fit.bayes_factor(rival(fit, cell)).log,
        "bic": lambda: fit.bayes_factor(rival(fit, cell), "bic").log,
        "fractional": lambda: br.compare(fit, rival(fit, cell), method="fractional"),
        "sensitivity": lambda: fit.sensitivity(scales=[1, 2])["mean"],
        "loo": lambda: fit.loo().pointwise,
        "update": lambda: fit.update(DATA[:12]).params,
        "as_prior": lambda: fit.posterior.as_prior().V,
    }


PLOTS = {
    "plot": lambda fit: fit.plot(),
    "plot_coefficients": lambda fit: fit.plot_coefficients(),
    "plot_prediction": lambda fit: fit.plot_prediction("a"),
    "plot_predictive_check": lambda fit: fit.plot_predictive_check(),
    "plot_sensitivity": lambda fit: fit.plot_sensitivity(scales=[1, 2]).axes,
}


def check_calls(fit, cell):
    refused = refused_calls(cell)
    if "both" in traits(cell) and cell[0] not in ("Conjugate", "Normal"):
        refused.add("bayes_factor")  # under 1/σ², a > b is off the restricted prior's mean
    for name, call in optional_calls(fit, cell).items():
        if name in refused:
            with pytest.raises(br.BayesRegError):
                call()
        else:
            assert finite(call()), name
    if "exact" in fit.summary().tables[0].as_text() or cell[0] == "bma":
        for call in (fit.diagnostics, fit.plot_trace):
            with pytest.raises(br.BayesRegError):
                call()
    else:
        assert finite(fit.diagnostics())
    if "RandomIntercept" in traits(cell):
        assert finite(fit.random_effects)


@pytest.mark.filterwarnings("ignore:Leave-one-out is unreliable")
@pytest.mark.parametrize(
    "cell",
    WORKING if os.environ.get("EVERY_CELL") else covering(WORKING),
    ids=lambda c: " ".join(filter(None, c)),
)
def test_cell(cell):
    fit = fit_cell(cell)
    check_estimates(fit, cell)
    check_predictions(fit)
    check_calls(fit, cell)
    plt.switch_backend("Agg")
    name = list(PLOTS)[WORKING.index(cell) % len(PLOTS)]  # plots are slow, so they take turns
    if name in refused_calls(cell):
        with pytest.raises(br.BayesRegError):
            PLOTS[name](fit)
    else:
        assert PLOTS[name](fit)
    plt.close("all")
