"""Sandwich posteriors against statsmodels, and against a direct integral."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayesreg as br

FORMULA = "invest ~ value + capital"
KINDS = [
    *[(f"HC{i}", None) for i in range(4)],
    ("HAC", {"maxlags": 3}),
    ("hac", {"maxlags": 2, "use_correction": True, "kernel": "uniform"}),
    ("cluster", {"groups": "year"}),
    ("cluster", {"groups": "year", "use_correction": False, "df_correction": False}),
]


@pytest.fixture(scope="module")
def panel():
    data = br.datasets.load("grunfeld")
    data["firm"] = data["firm"].factorize()[0]
    data.loc[[3, 50, 51], "value"] = np.nan
    return data


def reference(formula, data, kind, keywords, weights=None):
    data, keywords = data.dropna(), dict(keywords or {})
    if "groups" in keywords:
        keywords["groups"] = data[keywords["groups"]].to_numpy()
    model = smf.wls(formula, data, weights=data[weights] if weights else 1.0)
    return model.fit(cov_type=kind.replace("hac", "HAC"), cov_kwds=keywords or None, use_t=True)


@pytest.mark.parametrize(("kind", "keywords"), KINDS)
@pytest.mark.parametrize("weights", [None, "capital"])
@pytest.mark.parametrize("absorb", [None, "firm"])
def test_intervals_equal_statsmodels(panel, kind, keywords, weights, absorb):
    options = {"weights": weights, "absorb": absorb}
    fit = br.bayes_ols(FORMULA, panel, cov_type=kind, cov_kwds=keywords, **options)
    ols = reference(FORMULA + (" + C(firm)" if absorb else ""), panel, kind, keywords, weights)
    names = fit.params.index
    assert fit.cov_type == ols.cov_type
    assert_allclose(fit.conf_int(), ols.conf_int().loc[names], rtol=1e-8)
    assert_allclose(fit.pvalues, ols.pvalues[names], rtol=1e-7)
    assert_allclose(fit.compare_ols()["ols_se"], ols.bse[names], rtol=1e-8)
    assert fit.sigma.interval() == br.bayes_ols(FORMULA, panel, **options).sigma.interval()


def test_two_way_clusters(panel):
    keywords = {"groups": ["firm", "year"]}
    fit = br.bayes_ols(FORMULA, panel, cov_type="cluster", cov_kwds=keywords)
    assert_allclose(fit.conf_int(), reference(FORMULA, panel, "cluster", keywords).conf_int(), 1e-8)


def test_fewer_clusters_than_columns(panel):
    formula, options = (
        FORMULA + " + C(year)",
        {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}},
    )
    fit = br.bayes_ols(formula, panel, **options)
    assert_allclose(fit.conf_int(), reference(formula, panel, *options.values()).conf_int(), 1e-8)
    assert fit.restrict("value = 0.1").bse["capital"] > 0
    with pytest.raises(br.IdentificationError, match="singular"):
        br.bayes_ols(formula, panel, br.Normal(0, sd=100), **options)


def test_many_blocks_give_one_answer():
    rng = np.random.default_rng(0)
    data = {name: rng.normal(size=300_000) for name in "xy"} | {
        "g": rng.integers(0, 90_000, 300_000)
    }
    model = smf.ols("y ~ x", pd.DataFrame(data))
    for kind, keywords in [("HAC", {"maxlags": 5}), ("cluster", {"groups": data["g"]})]:
        fit = br.bayes_ols("y ~ x", data, cov_type=kind, cov_kwds=keywords)
        expected = model.fit(cov_type=kind, cov_kwds=keywords, use_t=True).conf_int()
        assert_allclose(fit.conf_int(), expected, rtol=1e-9)


def test_normal_prior_times_the_t_likelihood(panel):
    keywords = {"groups": "firm"}
    fit = br.bayes_ols(
        FORMULA, panel, {"capital": (0.1, 0.05)}, cov_type="cluster", cov_kwds=keywords
    )
    ols = reference(FORMULA, panel, "cluster", keywords)
    b, cov = ols.params["capital"], ols.cov_params()["capital"]
    likelihood = stats.t(ols.df_resid_inference, b, ols.bse["capital"])

    def moment(power):
        def f(x):
            return x**power * likelihood.pdf(x) * stats.norm.pdf(x, 0.1, 0.05)

        return integrate.quad(f, -0.5, 0.7, epsabs=0, epsrel=1e-11)[0]

    mean = moment(1) / moment(0)
    assert_allclose(fit.params, ols.params + cov / cov["capital"] * (mean - b), rtol=1e-8)
    assert_allclose(fit.bse["capital"] ** 2, moment(2) / moment(0) - mean**2, rtol=1e-8)
    assert_allclose(
        float(fit.bayes_factor("capital = 0")), moment(0) / likelihood.pdf(0), rtol=1e-8
    )
    with pytest.raises(br.ComparisonError, match="own restrictions"):
        fit.bayes_factor(br.bayes_ols(FORMULA, panel, {"capital": (0.1, 0.05)}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "HC4"}, "must be one of"),
        ({"cov_type": "cluster"}, "needs groups"),
        ({"cov_type": "HAC", "cov_kwds": {"maxlag": 2}}, "takes only maxlags"),
        ({"cov_type": "HAC", "cov_kwds": {"maxlags": 10**9}}, "less than"),
        ({"cov_kwds": {"groups": "firm"}}, "takes none"),
        ({"cov_type": "cluster", "cov_kwds": {"groups": "firm"}, "subset": range(9)}, "two groups"),
        ({"cov_type": "HC1", "prior": "g"}, "Flat or Normal"),
    ],
)
def test_refusals(panel, options, message):
    with pytest.raises(br.BayesRegError, match=message):
        br.bayes_ols(FORMULA, panel, **options)


def test_clusters_by_name_replace_those_given_as_values():
    data = br.datasets.load("grunfeld")
    by_year, by_firm = {"groups": data.year.to_numpy()}, {"groups": "firm"}
    first = br.bayes_ols("invest ~ value", data, cov_type="cluster", cov_kwds=by_year)
    direct = br.bayes_ols("invest ~ value", data, cov_type="cluster", cov_kwds=by_firm)
    assert_allclose(first.model.fit(cov_type="cluster", cov_kwds=by_firm).bse, direct.bse)
