"""Every option of a linear model with every other, and every call on the result.

Each is coherent, or refused as documented. The default run takes a set of cells in which each pair
of options meets at least once; EVERY_CELL=1 takes all of them, which needs hours.
"""

import pickle
from functools import cache, partial

import combinations
import matplotlib.pyplot as plt
import numpy as np
import pytest
from combinations import covering, documented, finite, name_of, traits
from numpy.testing import assert_allclose

import bayesreg as br

pytestmark = pytest.mark.slow

DATA = combinations.simulated()
DATA = DATA.assign(Y=np.exp(DATA.y))
SHRINKING = {
    "GPrior": br.GPrior,
    "HyperG": br.HyperG,
    "HyperGN": br.HyperGN,
    "ZellnerSiow": br.ZellnerSiow,
    "Ridge": br.Ridge,
    "Lasso": br.Lasso,
    "Horseshoe": br.Horseshoe,
    "bma": br.HyperG,
}
STATED = {
    "Flat": "flat",
    "Conjugate": br.Conjugate(0, V=4, nu=4, s2=1),
    "Normal": {"a": (0, 1), "b": (0, 1), "c": (0, 1)},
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
    "cov_type groups": {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}},
    "cov_type HAC": {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}},
    "cluster": {"cluster": "firm"},
    "cluster two-way": {"cluster": ["firm", "year"]},
}
ABSORBED = {"": None, "absorb": "firm", "absorb two": ["firm", "year"]}
RESTRICTIONS = {
    "": None,
    "equality": "a + b = 0.5",
    "inequality": "b > 0",
    "equality inequality both": "a + b = 0.5 & a > b & c > 0",
}
SOURCES = ["", "polars", "chunks", "chunks Dask"]
SWITCHES = [["", name] for name in ("weights", "freq_weights", "lag", "flat=")]
AXES = [STATED | SHRINKING, ERRORS, COVARIANCES, ABSORBED, RESTRICTIONS, SOURCES, *SWITCHES]

CLASHES = documented("Options that do not combine")
refused_calls = partial(combinations.refused_calls, documented("Calls that a fit refuses"))


def impossible(cell):
    words = traits(cell)
    if "flat=" in words and cell[0] in STATED:  # they have no such argument
        return True
    restricted = words & {"equality", "inequality"}
    return combinations.clashes(CLASHES, cell) or (restricted and "restrict" in refused_calls(cell))


def in_turn(cells, axis, alike):
    """Keep one of some options that share their code for each setting of another axis."""
    where = next(i for i, options in enumerate(AXES) if alike[0] in options)
    turn = {option: alike[i % len(alike)] for i, option in enumerate(AXES[axis])}
    return [c for c in cells if c[where] not in alike or not c[axis] or c[where] == turn[c[axis]]]


def chosen_cells():
    """A sampler's cell costs ten exact ones, so near relations share the error models."""
    cells = combinations.working(AXES, impossible)
    cells = in_turn(cells, 1, ["HyperG", "HyperGN", "ZellnerSiow"])
    cells = in_turn(cells, 1, ["Lasso", "Horseshoe"])
    return covering(in_turn(cells, 0, ["errors AR", "errors AR order2"]))


def fit_cell(cell, terms="a + b + c"):
    prior, errors, covariance, absorb, restriction, kind, weights, counts, lag, flat = cell
    options = {"errors": ERRORS[errors], "absorb": ABSORBED[absorb], **COVARIANCES[covariance]}
    options |= {"weights": "w" if weights else None, "freq_weights": "f" if counts else None}
    options |= {"time": "t"} if lag else {}
    formula = f"log(Y) ~ {terms}" + " + lag(log(Y))" * bool(lag)
    stated = STATED.get(prior) or SHRINKING[prior](flat=["w"] if flat else [])
    function = br.bma if prior == "bma" else partial(br.bayes_ols, draws=1000)
    fit = function(
        formula + " + w" * bool(flat), combinations.source(DATA, kind), stated, **options
    )
    return fit.restrict(RESTRICTIONS[restriction]) if restriction else fit


def test_documented_clashes_are_refused():
    for cell in combinations.lone_clashes(AXES, partial(combinations.clashes, CLASHES)):
        with pytest.raises(br.BayesRegError):
            fit_cell(cell)


def check_estimates(fit, cell):
    table, draws = fit.summary_frame(0.1), fit.sample(4000, seed=1)
    assert finite(table, draws, fit.cov_params(), fit.rsquared_adj)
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
    proper = "Conjugate" in cell and "absorb" not in traits(cell)
    assert finite(fit.log_marginal_likelihood) == proper


def check_margins(fit, cell):
    """c enters alone, so its effect is its coefficient, and its elasticity that times its mean."""
    rows = DATA.loc[fit.resid.index]
    weights = rows.w ** ("weights" in cell) * rows.f ** ("freq_weights" in cell)
    row = fit.summary_frame().loc["c"]
    assert_allclose(fit.margins("c").summary_frame().loc["c"], row, rtol=1e-6, atol=1e-9)
    elasticity = fit.margins("c", elasticity=True).marginal("c").mean()
    assert_allclose(elasticity, row["mean"] * np.average(rows.c, weights=weights), rtol=1e-6)


def check_predictions(fit, cell):
    """With a lag, these are forecasts."""
    new = DATA[:3].drop(columns=["y", "Y"]).assign(t=len(DATA) + np.arange(3))
    prediction = fit.get_prediction(new)
    table, draws = prediction.summary_frame(0.2), prediction.sample(4000, seed=1)
    assert finite(table, prediction.logpdf(DATA.y))
    assert_allclose(table["mean"], fit.predict(new))
    assert (table["mean_ci_lower"] < table["mean"]).all()
    assert (table["mean"] < table["mean_ci_upper"]).all()
    assert_allclose((draws < table["obs_ci_lower"]).mean(), 0.1, atol=0.025)
    assert_allclose((draws > table["obs_ci_upper"]).mean(), 0.1, atol=0.025)
    assert_allclose(prediction.cdf(table["obs_ci_upper"]), 0.9, atol=1e-3)
    # Quantiles of draws are solved for only as far as their simulation error warrants.
    assert_allclose(prediction.marginal(-1).interval(0.8), table.iloc[-1, -2:], atol=0.005)
    assert finite(fit.get_prediction().marginal(5).interval(0.9))
    assert_allclose(fit.fittedvalues + fit.resid, DATA.y[fit.resid.index])
    levels = pickle.loads(pickle.dumps(fit)).get_prediction(new, original_scale=True)
    assert_allclose(np.log(levels.conf_int(True, 0.2)), table.iloc[:, -2:], atol=0.005)


def rival(fit, cell):
    """The fit without c: by restriction, or by a refit where that is not possible."""
    if "restrict" in refused_calls(cell):
        return fit_cell(cell, "a + b")
    return fit.restrict("c = 0" if "both" not in traits(cell) else "c > 0 & b > 0")


def optional_calls(fit, cell):
    other, later = cache(lambda: rival(fit, cell)), DATA[:12].assign(t=DATA.t + len(DATA))
    calls = {
        "restrict": lambda: fit.restrict(f"c > {fit.params['c'] - fit.bse['c'] / 2}").params,
        "bayes_factor": lambda: fit.bayes_factor(other()).log,
        "bic": lambda: fit.bayes_factor(other(), "bic").log,
        "fractional": lambda: br.compare(fit, other(), method="fractional"),
        "sensitivity": lambda: fit.sensitivity(scales=[2])["mean"],
        "loo": lambda: fit.loo().pointwise,
        "update": lambda: fit.update(later).params,
        "as_prior": lambda: fit.posterior.as_prior().V,
        "f_test": lambda: fit.f_test("a = 0.4, c = 0.2").pvalue,
        "llf": lambda: [fit.llf, fit.aic, fit.bic],
        "to_statsmodels": lambda: fit.to_statsmodels().bse[["a", "b", "c"]],
    }
    if "absorb" in traits(cell):
        assert finite(fit.fixed_effects["firm"], fit.rsquared_within)
        calls["fixed_effects_frame"] = lambda: fit.fixed_effects_frame("firm")
    return calls


PLOTS = {
    "plot": lambda fit: fit.plot(),
    "plot_coefficients": lambda fit: fit.plot_coefficients(),
    "plot_prediction": lambda fit: fit.plot_prediction("a"),
    "plot_predictive_check": lambda fit: fit.plot_predictive_check(),
    "plot_sensitivity": lambda fit: fit.plot_sensitivity(scales=[1, 2]),
}


def check_calls(fit, cell):
    refused = refused_calls(cell)
    if "both" in traits(cell) and cell[0] not in ("Conjugate", "Normal"):
        refused.add("bayes_factor")  # under 1/σ², a > b is off the restricted prior's mean
    combinations.check_calls(optional_calls(fit, cell), refused)
    if "exact" in fit.summary().tables[0].as_text() or cell[0] == "bma":
        for call in (fit.diagnostics, fit.plot_trace):
            with pytest.raises(br.BayesRegError):
                call()
    else:
        assert finite(fit.diagnostics())
    if "RandomIntercept" in traits(cell):
        assert finite(fit.random_effects)


CELLS = chosen_cells()


@pytest.mark.filterwarnings("ignore:This sandwich gives some combination")
@pytest.mark.filterwarnings("ignore:Leave-one-out is unreliable")
@pytest.mark.parametrize("cell", CELLS, ids=name_of)
def test_cell(cell):
    fit = fit_cell(cell)
    check_estimates(fit, cell)
    check_margins(fit, cell)
    check_predictions(fit, cell)
    check_calls(fit, cell)
    turn, rest = divmod(CELLS.index(cell), 4)  # these are slow, so they take turns
    if not rest:
        assert finite(fit.conf_int(kind="hpd"))
        plt.switch_backend("Agg")
        name = list(PLOTS)[turn % len(PLOTS)]
        combinations.check_calls({name: lambda: len(PLOTS[name](fit).axes)}, refused_calls(cell))
        plt.close("all")
