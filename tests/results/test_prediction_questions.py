"""Questions about a prediction, and predictions on the original scale of the response."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayesreg as br

WAGES = br.datasets.load("wages")[:150].assign(wage=lambda d: 100 * d.wage)
GRUNFELD = br.datasets.load("grunfeld")
NEW = pd.DataFrame({"educ": [9, 16, None]}, index=list("abc"))


def student(formula, data=WAGES, obs=True):
    """The predictive t of the first two new rows, from statsmodels."""
    ols = smf.ols(formula, data).fit()
    p = ols.get_prediction(NEW[:2])
    return stats.t(ols.df_resid, p.predicted_mean, p.se_obs if obs else p.se_mean)


def test_marginal_and_cdf_are_the_predictive_t():
    prediction = br.bayes_ols("wage ~ educ", WAGES).get_prediction(NEW)
    assert_allclose(prediction.cdf(900), [*student("wage ~ educ").cdf(900), np.nan])
    y = pd.Series({"c": 1.0, "b": 1200, "a": 500})
    assert_allclose(prediction.cdf(y)[:2], student("wage ~ educ").cdf([500, 1200]))
    for obs in (True, False):
        expected = student("wage ~ educ", obs=obs).ppf(0.9)[1]
        assert_allclose(prediction.marginal(-2, obs=obs).ppf(0.9), expected)


@pytest.mark.parametrize(
    "options",
    [
        {"absorb": "firm", "weights": "capital"},
        {"errors": br.RandomIntercept("firm")},
        {"errors": br.AR(1), "unit": "firm", "time": "year"},
        {"errors": "t"},
        {"cov_type": "HC1"},
        {"call": br.bma},
    ],
)
@pytest.mark.filterwarnings("ignore::bayesreg.BayesRegWarning")
def test_draws_of_the_expected_response_match_its_marginals(options):
    options = dict(options)
    fit = options.pop("call", br.bayes_ols)("invest ~ value", GRUNFELD, draws=1000, **options)
    prediction = fit.get_prediction({"value": [900, 900], "firm": "IBM", "year": 1956})
    draws, marginal = prediction.sample(8000, 0, obs=False), prediction.marginal(0, obs=False)
    assert_allclose(draws[0], draws[1])  # the rows share every parameter and effect
    assert_allclose(marginal.cdf(draws[0].quantile([0.1, 0.5, 0.9])), [0.1, 0.5, 0.9], atol=0.025)


RESPONSES = {
    "log(wage)": np.log,
    "np.log(wage/1000)": lambda w: np.log(w / 1000),
    "log10(wage)": np.log10,
    "log(wage, 2)": np.log2,
    "log1p(wage)": np.log1p,
    "sqrt(wage)": np.sqrt,
    "asinh(wage)": np.arcsinh,
    "I(3 - 100*log(wage + 5))": lambda w: 3 - 100 * np.log(w + 5),
    "I((wage**(1/3) - 1) * 3)": lambda w: (w ** (1 / 3) - 1) * 3,
    "I(wage/100)": lambda w: w / 100,
}


@pytest.mark.parametrize("response", RESPONSES)
def test_original_scale(response):
    f, fit = RESPONSES[response], br.bayes_ols(f"{response} ~ educ", WAGES)
    data, prediction = WAGES.assign(z=f(WAGES.wage)), fit.get_prediction(NEW, original_scale=True)
    t, mean, table = (
        student("z ~ educ", data),
        student("z ~ educ", data, False),
        prediction.summary_frame(),
    )
    q = np.array([[0.025], [0.975]])[:: 1 if f(2) > f(1) else -1]
    assert_allclose(f(table[:2]).T, [t.median(), *mean.ppf(q), *t.ppf(q)])
    assert table.loc["c"].isna().all()
    assert_allclose(prediction.cdf(table.obs_ci_upper)[:2], 0.975)
    slope = abs(f(900.01) - f(899.99)) / 0.02
    assert_allclose(prediction.logpdf(900)[:2], t.logpdf(f(900)) + np.log(slope), 1e-7)
    assert_allclose(
        f(prediction.sample(5, 1, obs=False)), fit.get_prediction(NEW).sample(5, 1, obs=False)
    )
    assert np.isnan(prediction.predicted_mean[0]) == ("log" in response or "asinh" in response)


def test_a_negative_root_is_a_zero():
    data = WAGES.assign(wage=(WAGES.wage - 800).clip(0))
    prediction = br.bayes_ols("sqrt(wage) ~ educ", data).get_prediction(NEW, original_scale=True)
    t, first = student("np.sqrt(wage) ~ educ", data), prediction.marginal(0)
    assert_allclose(first.cdf([-1, 0]), [0, t.cdf(0)[0]])
    assert first.interval()[0] == 0
    means = [integrate.quad(lambda z, i=i: z * z * t.pdf(z)[i], 0, 500)[0] for i in (0, 1)]
    assert_allclose(prediction.predicted_mean[:2], means, 1e-4)


@pytest.mark.parametrize(
    "response",
    ["I(wage**2)", "I(1/wage)", "abs(wage)", "log(wage/iq)", "center(wage)", "log10(wage)"],
)
def test_other_responses_are_refused_by_name(response):
    fit = br.bayes_ols(f"{response} ~ educ", WAGES, eval_env={"log10": lambda x: np.sin(x)})
    with pytest.raises(br.FormulaError, match="way back from"):
        fit.get_prediction(NEW, original_scale=True)


def test_loo_adds_the_jacobian():
    level = br.bayes_ols("wage ~ educ", WAGES)
    logged = br.bayes_ols("log(wage/1000) ~ educ", WAGES.sample(frac=1, random_state=0))
    scores = logged.loo().pointwise - np.log(WAGES.wage)
    table = br.compare(level, logged, method="loo")
    assert_allclose(table.elpd, [level.loo().elpd, scores.sum()])
    assert_allclose(table.se_diff.max(), (scores - level.loo().pointwise).std(ddof=0) * 150**0.5)
    assert "Jacobian" in repr(table)
    cents = br.bayes_ols("I(100 * wage) ~ educ", [WAGES[:70], WAGES[70:]])
    assert_allclose(br.compare(level, cents, method="loo").elpd_diff, 0, atol=1e-8)
    with pytest.raises(br.ComparisonError, match="different values of wage"):
        br.compare(
            logged, br.bayes_ols("wage ~ educ", WAGES.assign(wage=WAGES.wage + 1)), method="loo"
        )


def test_plots_show_the_intervals():
    plt.switch_backend("Agg")
    fit = br.bayes_ols("log(wage) ~ educ", WAGES)
    prediction = fit.get_prediction(NEW[:2], original_scale=True)
    wide = prediction.plot().axes[0].collections[0].get_segments()
    assert_allclose(np.array(wide)[:, :, 0], prediction.conf_int(obs=True))
    one = fit.get_prediction(NEW[:1])
    x, density = one.plot().axes[0].lines[0].get_data()
    assert_allclose(density, one.marginal(0).pdf(x))
    assert_allclose(
        fit.get_prediction().plot().axes[0].lines[0].get_xdata(), np.sort(fit.predict())
    )
    plt.close("all")
