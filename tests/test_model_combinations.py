"""The options of the limited responses and of `bayes_iv`, in pairs, and every call on the result.

Each is coherent, or refused as documented. See test_combinations.py for the linear model.
"""

import pickle
from functools import partial

import combinations
import numpy as np
import pytest
from combinations import covering, documented, finite, name_of, refused_calls
from numpy.testing import assert_allclose

import bayesreg as br

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:This sandwich gives some combination"),
    pytest.mark.filterwarnings("ignore:Leave-one-out is unreliable"),
]

DATA = combinations.simulated()
DATA = DATA.assign(
    binary=(DATA.y > 1) * 1,
    count=np.floor(np.exp(DATA.y / 2)),
    censored=DATA.y.clip(0),
    level=np.digitize(DATA.y, [0, 2]),
    z=DATA.a + np.random.default_rng(1).normal(size=len(DATA)),
    v=DATA.b + np.random.default_rng(2).normal(size=len(DATA)),
)
NEW = DATA[["a", "b", "c", "z", "v", "w", "firm", "year"]][:3].assign(t=len(DATA) + np.arange(3))
RESPONSES = {
    "bayes_logit": "binary",
    "bayes_probit": "binary",
    "bayes_poisson": "count",
    "bayes_negbin": "count",
    "bayes_tobit": "censored",
    "bayes_ordered": "level",
}
#: The arguments that each word of a cell stands for.
ARGUMENTS = {
    "Normal": {"prior": {"a": (0, 1)}},
    "GPrior": {"prior": "g"},
    "Ridge": {"prior": "ridge"},
    "HC1": {"cov_type": "HC1"},
    "HC3": {"cov_type": "HC3"},
    "groups": {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}},
    "HAC": {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}},
    "cluster": {"cluster": "firm"},
    "two-way": {"cluster": ["firm", "year"]},
    "RandomIntercept": {"errors": br.RandomIntercept("firm")},
    "weights": {"weights": "w"},
    "freq_weights": {"freq_weights": "f"},
    "lag": {"time": "t"},
    "direct_effect": {"direct_effect": {"z": (0, 0.05)}},
}
RESTRICTIONS = {"equality": "b + c = 0.2", "inequality": "a > 0.1"}
SANDWICHES = ["", "cluster", "two-way cluster"]
SANDWICHES += [f"cov_type {kind}" for kind in ("HC1", "HC3", "groups", "HAC")]
SHARED = [
    ["Flat", "Normal", "GPrior", "Ridge"],
    SANDWICHES,
    ["", "chunks"],
    ["", "freq_weights"],
    ["", "lag"],
    ["", "absorb"],
    ["", *RESTRICTIONS],
]
LIMITED = [RESPONSES, *SHARED, ["", "RandomIntercept"]]
INSTRUMENTED = [["bayes_iv"], *SHARED, ["", "weights"], ["", "direct_effect"], ["", "several"]]

CLASHES = documented("Options that these models refuse")
refused_by = partial(refused_calls, documented("Calls that these fits refuse"))


def words_of(cell):
    """The manual calls the six models of limited responses by one word."""
    return (*cell, "limited") if cell[0] in RESPONSES else cell


def fit_cell(cell):
    model, words = cell[0], name_of(cell).split()
    if model in RESPONSES:
        response, terms, options = RESPONSES[model], "a + b + c", {"draws": 1000}
    else:
        response, options = "y", {"draws": 2000}
        terms = "[a + b ~ z + v] + c" if "several" in words else "[a ~ z] + b + c"
    for word in reversed(words):  # so that two-way overrides cluster
        options |= ARGUMENTS.get(word, {})
    terms += f" + lag({response})" * ("lag" in words) + " | firm + year" * ("absorb" in words)
    data = combinations.source(DATA, "chunks" * ("chunks" in words))
    fit = getattr(br, model)(f"{response} ~ {terms}", data, **options)
    stated = [RESTRICTIONS[word] for word in words if word in RESTRICTIONS]
    return fit.restrict(*stated) if stated else fit


def clashes(cell):
    scaled = {"bayes_tobit", "GPrior"} <= set(cell) and set(cell) & set(SANDWICHES[1:])
    return bool(scaled) or combinations.clashes(CLASHES, words_of(cell))


@pytest.mark.parametrize("axes", [LIMITED, INSTRUMENTED], ids=["limited", "instrumented"])
def test_documented_clashes_are_refused(axes):
    for cell in combinations.lone_clashes(axes, clashes):
        absent = "RandomIntercept" in cell and cell[0] in ("bayes_tobit", "bayes_ordered")
        with pytest.raises(TypeError if absent else br.BayesRegError):
            fit_cell(cell)


def check_estimates(fit, cell):
    table, draws = fit.summary_frame(0.1), fit.sample(2000, seed=1)
    assert finite(table, draws)
    assert fit.nobs == (DATA.f.sum() if "freq_weights" in cell else len(DATA) - ("lag" in cell))
    assert_allclose(table, np.c_[fit.params, fit.bse, fit.conf_int(0.1), table["prob_positive"]])
    for name in ("a", "c"):
        _, _, lower, upper, positive = table.loc[name]
        assert_allclose(fit.prob(f"{name} > 0"), positive, atol=1e-3)
        assert_allclose(draws[name].between(lower, upper).mean(), 0.9, atol=0.03)
    assert max(map(len, fit.summary().as_text().splitlines())) <= 80


def check_margins(fit, cell):
    """Against the slope of the average prediction. A sandwich's effect is to first order."""
    rows, level = DATA[1:40], {"which": 2} if "bayes_ordered" in cell else {}
    if "weights" in cell:
        rows = rows.drop(columns="w")
    up, down = (fit.predict(rows.assign(c=rows.c + h), **level).mean() for h in (1e-4, -1e-4))
    centre, spread = fit.margins("c", data=rows).summary_frame().iloc[-1, :2]
    assert_allclose(centre, (up - down) / 2e-4, atol=0.15 * spread)


def check_predictions(fit):
    """With a lag, these are forecasts."""
    prediction = pickle.loads(pickle.dumps(fit)).get_prediction(NEW)
    table, draws = prediction.summary_frame(0.2), prediction.sample(2000, seed=1)
    assert finite(table, draws)
    assert (table["mean_ci_lower"] < table["mean"]).all()
    assert (table["mean"] < table["mean_ci_upper"]).all()
    assert_allclose((draws <= 0.5).mean(), prediction.cdf(0.5), atol=0.04)
    return table


def optional_calls(fit, cell):
    return {
        "forecast" if "lag" in cell else "get_prediction": lambda: check_predictions(fit),
        "f_test": lambda: fit.f_test("a = 0.3, c = 0").pvalue,
        "bayes_factor": lambda: fit.bayes_factor("a = 0.3").log,
        "bic": lambda: fit.bayes_factor("a = 0.3", "bic").log,
        "sensitivity": lambda: fit.sensitivity(scales=[2])["mean"],
        "loo": lambda: fit.loo().pointwise,
        "llf": lambda: [fit.llf, fit.aic, fit.bic],
        "to_statsmodels": lambda: fit.to_statsmodels().bse,
        "update": lambda: fit.update(DATA).params,
    }


CELLS = [
    c for axes in (LIMITED, INSTRUMENTED) for c in covering(combinations.working(axes, clashes))
]


@pytest.mark.parametrize("cell", CELLS, ids=name_of)
def test_cell(cell):
    fit = fit_cell(cell)
    check_estimates(fit, cell)
    check_margins(fit, cell)
    refused = refused_by(words_of(cell))
    if "Flat" in cell and "bayes_iv" not in cell:
        refused |= {"bayes_factor", "sensitivity"}
    if {"several", "inequality"} <= set(cell):
        refused.add("bayes_factor")
    absent = ("llf", "to_statsmodels") if "bayes_iv" in cell else ("llf",)
    combinations.check_calls(optional_calls(fit, cell), refused, absent)
