"""`to_statsmodels` is the fit that statsmodels' own formula gives, and opens its tools."""

import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats import diagnostic
from statsmodels.stats.anova import anova_lm

import bayesreg as br

pytestmark = pytest.mark.slow

WAGES = br.datasets.load("wages").assign(kids=lambda d: d.sibs.clip(0, 3), w=lambda d: d.hours / 40)
FORMULA = "wage ~ meduc + bs(iq, df=3, lower_bound=40, upper_bound=150) + C(kids, Sum) * educ"
PANEL = br.datasets.load("grunfeld").assign(w=lambda d: 1 + d.index % 3)
INVEST = "invest ~ value + capital"
CLUSTER = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
HAC = {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}, "time": "year"}


@pytest.mark.filterwarnings("ignore:acorr_breusch_godfrey currently returns")
@pytest.mark.parametrize("weights", [None, "w"])
def test_it_is_statsmodels_own_fit_whatever_the_prior(weights):
    ours = br.bayes_ols(FORMULA, WAGES, "ridge", weights=weights).to_statsmodels()
    model = smf.wls(FORMULA, WAGES, weights=WAGES.w) if weights else smf.ols(FORMULA, WAGES)
    theirs = model.fit()
    assert type(ours.model) is type(theirs.model)
    pd.testing.assert_series_equal(ours.resid, theirs.resid)
    for kind in (1, 2, 3):
        pd.testing.assert_frame_equal(anova_lm(ours, typ=kind), anova_lm(theirs, typ=kind))
    new = WAGES.head(12)
    pd.testing.assert_series_equal(ours.predict(new), theirs.predict(new))
    tools = [
        lambda fit: diagnostic.linear_reset(fit, use_f=True).pvalue,
        lambda fit: diagnostic.acorr_breusch_godfrey(fit, 2)[:2],
        lambda fit: fit.t_test_pairwise("C(kids, Sum)").result_frame["t"],
        lambda fit: fit.ssr if weights else fit.get_influence().cooks_distance[0],
    ]
    for tool in tools:
        assert_allclose(tool(ours), tool(theirs), rtol=1e-5)


SETTINGS = {
    "HC3": {"cov_type": "HC3", "weights": "w"},
    "cluster": CLUSTER,
    "two-way": {"cov_type": "cluster", "cov_kwds": {"groups": ["firm", "year"]}},
    "absorb": {"absorb": "firm", "weights": "w"},
    "absorb HC2": {"absorb": "firm", "cov_type": "HC2"},
    "two factors": {"absorb": ["firm", "year"]} | CLUSTER,
    "pairs": {"absorb": "firm:w", "cov_type": "HC1"},
    "nested": {"absorb": "firm"} | CLUSTER,
    "shuffled series": {"data": PANEL.head(20).sample(frac=1, random_state=0)} | HAC,
    "Driscoll-Kraay": {"unit": "firm"} | HAC,
    "chunks": {"data": lambda: (PANEL[i : i + 50] for i in range(0, 220, 50))} | CLUSTER,
    "frequencies": {"freq_weights": "w", "cov_type": "HC1"},
}


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("restricted", [False, True])
def test_its_intervals_are_the_flat_fit_s(setting, restricted):
    fit = br.bayes_ols(INVEST, **{"data": PANEL} | SETTINGS[setting])
    fit = fit.restrict("capital = 0") if restricted else fit
    names, theirs = fit.params.index[fit.params != 0], fit.to_statsmodels()
    assert_allclose(theirs.conf_int().loc[names], fit.conf_int().loc[names], rtol=1e-7)
    assert_allclose(theirs.predict(PANEL[5:8]), fit.predict(PANEL[5:8]), rtol=1e-7)
    for name in ("nobs", "df_resid", "llf", "aic", "bic", "mse_resid", "rsquared"):
        assert getattr(fit, name) == pytest.approx(getattr(theirs, name))


@pytest.mark.parametrize(
    ("ours", "theirs", "response", "options"),
    [
        (br.bayes_logit, smf.logit, "urban", {}),
        (br.bayes_probit, smf.probit, "urban", {}),
        (br.bayes_poisson, smf.poisson, "sibs", {"exposure": WAGES.w}),
        (br.bayes_negbin, smf.negativebinomial, "sibs", {"exposure": WAGES.w}),
    ],
)
def test_binary_and_count_fits_are_statsmodels_own(ours, theirs, response, options):
    formula = f"{response} ~ educ + C(married) + south"
    fit = ours(f"{formula} + C(black)", WAGES, draws=1000, **options).restrict("C(black) = 0")
    expected = theirs(formula, WAGES, **options).fit(disp=False, method="newton")
    converted = fit.to_statsmodels()
    assert type(converted.model) is type(expected.model)
    pd.testing.assert_series_equal(converted.params, expected.params, rtol=1e-4)
    assert_allclose(converted.predict(WAGES[5:8]), expected.predict(WAGES[5:8]), rtol=1e-5)
    assert_allclose([fit.llf, fit.aic, fit.bic], [expected.llf, expected.aic, expected.bic])
    wald = expected.wald_test("educ, south", scalar=True).statistic
    assert fit.wald_test("educ, south").statistic == pytest.approx(wald, rel=0.2)


def test_an_ordered_fit_is_statsmodels_own():
    fit = br.bayes_ordered("kids ~ educ + south", WAGES, draws=1000)
    converted = fit.to_statsmodels()
    assert_allclose(converted.bse[:2], fit.compare_mle().mle_se[:2], rtol=1e-3)
    assert_allclose([fit.llf, fit.aic, fit.bic], [converted.llf, converted.aic, converted.bic])


def test_arrays_keep_their_names():
    X = PANEL[["value", "capital"]].assign(const=1.0)
    fit = br.FlatModel(PANEL.invest, X).fit()
    pd.testing.assert_series_equal(fit.to_statsmodels().params, fit.params)


@pytest.mark.parametrize(
    "make",
    [
        lambda: br.bayes_ols(INVEST, PANEL, errors=br.RandomIntercept("firm")),
        lambda: br.bma(INVEST, PANEL),
        lambda: br.bayes_ols(INVEST, PANEL, cluster="firm"),
        *(
            lambda text=text: br.bayes_ols(INVEST, PANEL).restrict(text)
            for text in ("value > 0", "value = 0.1", "value = capital", "Intercept = 0")
        ),
    ],
)
def test_other_fits_are_refused_unless_plain_ols_is_asked_for(make):
    fit = make()
    with pytest.raises(br.BayesRegError, match="No statsmodels least-squares fit is the same"):
        fit.to_statsmodels()
    assert_allclose(fit.to_statsmodels(classical=True).bse, smf.ols(INVEST, PANEL).fit().bse)
