"""`bayes_iv` takes what `bayes_ols` takes, and its results answer the usual questions."""

import pickle

import dask.dataframe as dd
import maketables
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.iolib.summary2 import summary_col

import bayesreg as br

pytestmark = pytest.mark.slow

CARD = br.datasets.load("card").assign(
    y=lambda d: np.log(d["wage"]), w=lambda d: 1 + d.index % 3, g=lambda d: d.index % 60
)
ONE = "y ~ black + south + [educ ~ nearc4 + motheduc]"
TWO = "y ~ black + [educ + smsa ~ nearc4 + motheduc + smsa66]"
FIT = br.bayes_iv(ONE, CARD)


def numbers(fit):
    return pd.concat([fit.params, fit.bse, fit.conf_int()], axis=1)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ black + south | educ ~ nearc4 + motheduc",
        "y ~ [educ ~ nearc4 + motheduc] + black + south",
        "y ~ 1 + black + (educ ~ nearc4 + motheduc) + south",
        "y ~ . + [educ ~ nearc4 + motheduc]",
    ],
)
def test_spellings(formula):
    fit = br.bayes_iv(formula, CARD[["y", "black", "south", "educ", "nearc4", "motheduc"]])
    assert_allclose(numbers(fit).loc[FIT.params.index], numbers(FIT), rtol=1e-7)
    with pytest.raises(br.FormulaError, match="bayes_iv"):
        br.bayes_ols(formula, CARD)


def test_fixed_effects_in_the_formula():
    dummies = br.bayes_iv(ONE + " + C(region) + C(age)", CARD, cluster="g")
    for formula in (
        "y ~ black + south | region + age | educ ~ nearc4 + motheduc",
        ONE + " | region + age",
    ):
        fit = br.bayes_iv(formula, CARD, cluster="g")
        assert_allclose(numbers(fit), numbers(dummies).loc[fit.params.index], rtol=1e-6)
        assert_allclose(fit.compare_ols(), dummies.compare_ols().loc[fit.params.index], rtol=1e-6)
        assert fit.first_stage.params["nearc4"] == pytest.approx(
            dummies.first_stage.params["nearc4"]
        )


def test_a_tilde_may_still_mean_not():
    fit = br.bayes_iv("y ~ I(~(black == 1)) + south + [educ ~ nearc4 + motheduc]", CARD)
    assert fit.params["educ"] == pytest.approx(FIT.params["educ"])
    assert list(br.bayes_iv("y ~ [educ ~ nearc4] - 1", CARD).params.index) == ["educ"]


@pytest.mark.parametrize("formula", [ONE, TWO])
@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}, {"cluster": "g", "absorb": "region"}])
def test_units_order_and_chunks_change_nothing(formula, options):
    def fit(data):
        return br.bayes_iv(formula, data, weights="w", draws=300, **options)

    plain = fit(CARD)
    shuffled = CARD.sample(frac=1, random_state=0)
    sources = shuffled, lambda: (CARD[i : i + 700] for i in range(0, 3010, 700))
    for other in map(fit, [*sources, dd.from_pandas(CARD, npartitions=2)]):
        assert_allclose(numbers(other), numbers(plain), rtol=1e-5, atol=1e-7)
    scaled = fit(
        CARD.eval("y = y * 1e6").eval("educ = educ * 1e-5").eval("nearc4 = 7 * nearc4 + 90")
    )
    factors = np.where(plain.params.index == "educ", 1e11, 1e6)[:, None]
    assert_allclose(numbers(scaled) / factors, numbers(plain), rtol=1e-5, atol=1e-7)
    assert scaled.endogeneity().log == pytest.approx(plain.endogeneity().log, abs=1e-6)


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC2"}, {"cluster": "g"}])
def test_absorbing_equals_dummies(options):
    absorbed = br.bayes_iv(ONE, CARD, absorb="region", weights="w", **options)
    dummies = br.bayes_iv(ONE + " + C(region)", CARD, weights="w", **options)
    assert_allclose(numbers(absorbed), numbers(dummies).loc[absorbed.params.index], rtol=1e-6)
    if not options:  # a sandwich lets surplus instruments inform dummies, but not absorbed effects
        assert_allclose(absorbed.predict(CARD[:5]), dummies.predict(CARD[:5]), rtol=1e-8)


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}, {"cluster": "g"}])
def test_frequency_weights_repeat_rows(options):
    counted = br.bayes_iv(ONE, CARD, freq_weights="w", **options)
    repeated = br.bayes_iv(ONE, CARD.loc[CARD.index.repeat(CARD["w"])], **options)
    assert_allclose(numbers(counted), numbers(repeated), rtol=1e-6)


def test_the_first_stage_is_an_ordinary_fit_to_the_same_rows():
    data = CARD.assign(
        y=CARD["y"].mask(CARD["iq"].isna()), city=np.where(CARD["smsa"], "yes", "no")
    )
    options = {"cluster": "g", "weights": "w", "absorb": "region"}
    fit = br.bayes_iv("y ~ black + [educ + city ~ nearc4 + smsa66]", data, draws=100, **options)
    assert set(fit.first_stage) == {"educ", "city[T.yes]"}
    for name, response in (("educ", "educ"), ("city[T.yes]", "smsa")):
        own = br.bayes_ols(
            f"{response} ~ black + nearc4 + smsa66", data.dropna(subset="y"), **options
        )
        assert_allclose(fit.first_stage[name].conf_int(), own.conf_int(), rtol=1e-8)
        assert_allclose(fit.first_stage[name].resid, own.resid, atol=1e-9)


def test_redundant_dummies_are_harmless():
    formula = "y ~ C(region) + [educ ~ C(nearc4):C(black)]"
    data = CARD[(CARD["nearc4"] == 1) | (CARD["black"] == 0)].assign(
        both=lambda d: d["region"] // 2
    )
    plain = br.bayes_iv("y ~ C(region) + [educ ~ nearc4 + black]", data)
    with pytest.warns(br.BayesRegWarning, match="no answer"):
        fit = br.bayes_iv(formula + " + C(both)", data)
    assert_allclose(numbers(fit).loc["educ"], numbers(plain).loc["educ"], rtol=1e-7)
    assert fit.compare_ols().loc["educ"].notna().all()


def test_a_control_that_rests_on_one_cluster_has_no_interval():
    with pytest.warns(br.BayesRegWarning, match="single cluster"):
        fit = br.bayes_iv(ONE + " + I(g == 3)", CARD, cluster="g")
    assert fit.bse.isna().tolist() == [name.startswith("I(") for name in fit.bse.index]


@pytest.mark.parametrize("formula", [ONE, TWO])
def test_the_usual_questions(formula):
    fit = pickle.loads(pickle.dumps(br.bayes_iv(formula, CARD, draws=2000)))
    educ, new = fit.marginal("educ"), CARD.dropna()[:3]
    assert fit.params["educ"] == pytest.approx(educ.median())
    assert fit.bse["educ"] == pytest.approx(np.ptp(educ.interval(0.682689492)) / 2, rel=1e-3)
    assert np.isnan(educ.mean())
    assert list(fit.summary_frame().columns[:2]) == ["median", "spread"]
    assert fit.prob("educ > 0 & black < 0") > 0.9
    assert fit.marginal("exp(educ)").median() == pytest.approx(np.exp(fit.params["educ"]), rel=1e-3)
    table = fit.get_prediction(new).summary_frame()
    assert_allclose(table["mean"], fit.predict(new))
    assert (table["obs_ci_lower"] < table["mean_ci_lower"]).all()
    assert fit.resid.mean() == pytest.approx(0, abs=1e-10)
    assert fit.margins("educ").summary_frame()["median"].item() == pytest.approx(
        educ.median(), rel=0.01
    )
    assert fit.t_test("educ = 0.09").pvalue == pytest.approx(2 * min(educ.cdf(0.09), educ.sf(0.09)))
    at_centre = f"educ = {fit.params['educ']}, black = {fit.params['black']}"
    assert fit.f_test(at_centre).pvalue > 0.95
    assert fit.f_test("educ = 0, black = 0").pvalue < 0.01
    assert f"({fit.bse['educ']:.4f})" in summary_col([fit], stars=True).as_text()
    assert f"{fit.params['educ']:.3f}" in maketables.ETable([fit]).df.to_string()
    plt.switch_backend("Agg")
    marks = [line.get_xdata()[0] for line in fit.plot("educ").axes[0].lines[1:]]
    assert_allclose(marks, fit.compare_ols().loc["educ", ["ols_coef", "tsls_coef"]])
    assert fit.plot_coefficients(ols=True).axes
    assert fit.plot_prediction("educ").axes
    plt.close("all")
