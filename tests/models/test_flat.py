"""The flat prior against statsmodels and NIST."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import bayesreg as br

CASES = [
    ("wages", "np.log(wage) ~ educ + iq + exper + I(exper**2) + feduc", None),
    ("wages", "wage ~ educ * C(south) + bs(age, df=4) + center(tenure)", "hours"),
    ("houses", "price ~ lotsize + driveway * aircon + C(stories, Sum)", None),
    ("houses", "np.log(price) ~ 0 + C(garage) + standardize(lotsize):prefer", "bedrooms"),
    ("houses", "price ~ 0 + lotsize + bedrooms", None),
    ("grunfeld", "invest ~ value + capital + C(firm)", None),
    ("crime", "y ~ 1", None),
]


@pytest.mark.parametrize(("name", "formula", "weights"), CASES)
def test_equals_least_squares(name, formula, weights):
    data = br.datasets.load(name)
    ols = smf.wls(formula, data, weights=data[weights] if weights else 1.0).fit()
    fit = br.bayes_ols(formula, data, weights=weights)
    nu = ols.df_resid
    assert list(fit.params.index) == list(ols.params.index)
    assert (fit.nobs, fit.df_model, fit.df_resid) == (ols.nobs, ols.df_model, nu)
    assert_allclose(fit.params, ols.params, rtol=1e-8)
    assert_allclose(fit.conf_int(0.1), ols.conf_int(0.1), rtol=1e-8)
    assert_allclose(fit.conf_int(kind="hpd"), ols.conf_int(), rtol=1e-8)
    assert_allclose(fit.pvalues, ols.pvalues, rtol=1e-8)
    assert_allclose(fit.cov_params(), ols.cov_params() * nu / (nu - 2), rtol=1e-8, atol=1e-14)
    assert_allclose([fit.scale, fit.sigma2.mean()], [ols.scale, ols.ssr / (nu - 2)], rtol=1e-10)
    assert_allclose([fit.rsquared, fit.rsquared_adj], [ols.rsquared, ols.rsquared_adj], atol=1e-12)
    pd.testing.assert_series_equal(fit.resid, ols.resid, rtol=1e-7)
    ours, theirs = (result.get_prediction().summary_frame() for result in (fit, ols))
    theirs["mean_se"] *= np.sqrt(nu / (nu - 2))
    assert list(ours) == list(theirs)
    assert_allclose(ours, theirs, rtol=1e-8)
    table = fit.compare_ols()
    assert_allclose(table.iloc[:, :4], np.c_[ols.params, ols.bse, ols.conf_int()], rtol=1e-8)
    assert np.isnan(fit.log_marginal_likelihood)


def test_published_houses(houses):
    # Computed independently in closed form.
    fit = br.bayes_ols("price ~ lotsize + bedrooms + bathrooms + stories", houses)
    mean = [-4009.5499790136605, 5.429173698420085, 2824.6137895726515, 17105.174456777142]
    sd = [3609.787645788008, 0.36993425834423876, 1217.0593622968534, 1737.6490285515054]
    assert_allclose(fit.params[:4], mean, rtol=1e-10)
    assert_allclose(fit.bse[:4], sd, rtol=1e-10)


DIGITS = {"filip": 7, "pontius": 11, "longley": 12, "wampler4": 7, "wampler5": 5.5}
DIGITS |= dict.fromkeys(["norris", "noint1", "noint2", "wampler1", "wampler2", "wampler3"], 9)


@pytest.mark.parametrize("name", DIGITS)
@pytest.mark.parametrize("shuffled", [False, True])
def test_nist_digits(reference_dir, name, shuffled):
    case = json.loads((reference_dir / "nist" / "certified.json").read_text())[name]
    data = pd.read_csv(reference_dir / "nist" / f"{name}.csv")
    data = data.sample(frac=1, random_state=1) if shuffled else data
    perfect = name in ("wampler1", "wampler2")
    fit = br.bayes_ols(case["formula"], data, br.Conjugate(nu=1, s2=1) if perfect else "flat")
    tolerance = 10.0 ** (shuffled - DIGITS[name])
    assert_allclose(fit.params, np.array(case["coef"], float), rtol=tolerance)
    if perfect:
        with pytest.raises(br.IdentificationError, match="perfect fit"):
            br.bayes_ols(case["formula"], data)
    else:
        scale = np.sqrt(np.diag(fit.posterior.V) * fit.posterior.s2)
        assert_allclose(scale, np.array(case["se"], float), rtol=tolerance)
        assert_allclose(fit.compare_ols()["ols_coef"], fit.params, rtol=1e-5)


def test_variance_marginals_are_scipys(houses):
    fit = br.bayes_ols("price ~ lotsize", houses[:12])
    nu, sse = 10, fit.ssr
    for ours, theirs in [
        (fit.sigma2, stats.invgamma(nu / 2, scale=sse / 2)),
        (fit.precision, stats.gamma(nu / 2, scale=2 / sse)),
        (fit.sigma, stats.gengamma(nu / 2, -2, scale=np.sqrt(sse / 2))),
    ]:
        x = theirs.ppf([1e-9, 0.2, 0.5, 0.99])
        assert_allclose([ours.mean(), ours.std()], [theirs.mean(), theirs.std()], rtol=1e-10)
        for method in ("cdf", "sf", "pdf"):
            assert_allclose(getattr(ours, method)(x), getattr(theirs, method)(x), rtol=1e-9)
        assert_allclose(ours.interval(0.9), theirs.interval(0.9), rtol=1e-10)
        low, high = ours.hpd(0.9)
        assert_allclose(theirs.cdf(high) - theirs.cdf(low), 0.9, rtol=1e-10)
        assert_allclose(theirs.pdf(low), theirs.pdf(high), rtol=1e-8)
        assert stats.kstest(ours.rvs(4000, 1), theirs.cdf).pvalue > 1e-3
        assert (ours.cdf(-1), ours.pdf(0), ours.ppf(0), ours.ppf(1)) == (0, 0, 0, np.inf)


@pytest.mark.parametrize(("rows", "has_mean"), [(3, False), (4, True)])
def test_moments_that_do_not_exist_are_not_numbers(houses, rows, has_mean):
    fit = br.bayes_ols("price ~ lotsize", houses[:rows])
    assert np.isfinite(fit.params).all() == has_mean
    assert not np.isfinite(
        [*fit.bse, fit.sigma2.mean(), *fit.cov_params().to_numpy().ravel()]
    ).any()
    assert_allclose(fit.conf_int(), smf.ols("price ~ lotsize", houses[:rows]).fit().conf_int())
    assert "does not exist" in fit.summary().as_text()


def test_arrays_get_no_constant(houses):
    X = sm.add_constant(houses[["lotsize", "bedrooms"]], prepend=False)
    for exog in (X, X.to_numpy(), X[["lotsize"]]):
        fit, ols = br.FlatModel(houses.price, exog).fit(), sm.OLS(houses.price, exog).fit()
        assert fit.model.exog_names == ols.model.exog_names
        assert_allclose(fit.conf_int(), ols.conf_int(), rtol=1e-9)
        assert_allclose(fit.rsquared, ols.rsquared)
        assert_allclose(fit.predict(exog[:4]), ols.predict(exog[:4]))
        assert_allclose(fit.model.exog, ols.model.exog)
        assert_allclose(fit.model.endog, ols.model.endog)


@pytest.mark.parametrize(
    ("formula", "rows", "message"),
    [
        (
            "price ~ lotsize + I(2 * lotsize) + stories",
            546,
            r"terms lotsize, I\(2 \* lotsize\) are",
        ),
        ("price ~ lotsize + bedrooms", 3, "n = 3 rows for k = 3"),
        ("price ~ I(price / 3) + lotsize", 546, "perfect fit"),
        ("price ~ lotsize + I(0 * stories)", 546, "zero in every row"),
    ],
)
def test_improper_posteriors_are_refused(houses, formula, rows, message):
    with pytest.raises(br.IdentificationError, match=message):
        br.bayes_ols(formula, houses[:rows])


def test_large_origins_are_neither_singular_nor_perfect():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"start": 1.7e9 + rng.uniform(0, 1e6, 200), "year": np.arange(1820, 2020)})
    data["end"], data["y"] = data.start + rng.uniform(0, 60, 200), 1e12 + rng.normal(size=200)
    assert 0.8 < br.bayes_ols("y ~ year + I(year**2) + I(year**3)", data).sigma.mean() < 1.2
    with pytest.raises(br.IdentificationError, match="collinear"):
        br.bayes_ols("y ~ start + end + I(end - start)", data)
