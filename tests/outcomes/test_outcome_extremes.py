"""Huge counts, counts without overdispersion, mistaken limits, and degrees of freedom."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import special

import bayesreg as br

MROZ = br.datasets.load("mroz")[::3]


def counts(mean, alpha, n=40):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    factors = rng.gamma(1 / alpha, alpha, n) if alpha else 1
    return pd.DataFrame({"x": x, "y": rng.poisson(mean * np.exp(0.3 * x) * factors)})


@mpmath.workdps(60)
def log_likelihood(data, intercept, slope, alpha=0):
    total, gamma = 0, mpmath.loggamma
    for x, y in zip(data.x.tolist(), data.y.tolist(), strict=True):
        mu = mpmath.exp(intercept + mpmath.mpf(slope) * x)
        if alpha:
            r = 1 / mpmath.mpf(alpha)
            total += gamma(y + r) - gamma(r) + r * mpmath.log(r) - (y + r) * mpmath.log(r + mu)
        else:
            total -= mu
        total += y * mpmath.log(mu) - gamma(y + 1)
    return total


@pytest.mark.parametrize("mean", [3, 60, 1e9, 1e13])
def test_count_likelihoods_keep_their_digits(mean):
    data = counts(mean, 0)
    fit = br.bayes_poisson("y ~ x", data)
    exact = log_likelihood(data, *fit.compare_mle().mle_coef)
    assert fit.llf == pytest.approx(float(exact), abs=1e-6)

    data = counts(mean, 1.0)
    fit = br.bayes_negbin("y ~ x", data)
    mle = fit.compare_mle()
    assert fit.llf == pytest.approx(float(log_likelihood(data, *mle.mle_coef)), abs=1e-9)

    def change(step):
        return log_likelihood(data, *(mle.mle_coef + step)) - log_likelihood(data, *mle.mle_coef)

    steps = 1e-5 * np.eye(3)
    hessian = [[float(change(a + b) - change(a) - change(b)) / 1e-10 for a in steps] for b in steps]
    np.testing.assert_allclose(mle.mle_se**2, -np.linalg.inv(hessian).diagonal(), rtol=1e-3)


@pytest.mark.parametrize("mean", [10, 1e4, 1e9])
def test_negative_binomial_without_overdispersion_peaks_at_the_poisson(mean):
    data = counts(mean, 0)
    expected = mean * np.exp(0.3 * data.x)
    data["y"] = (expected + (data.y - expected) / 2).round()
    fit, poisson = br.bayes_negbin("y ~ x", data), br.bayes_poisson("y ~ x", data)
    mle, columns = fit.compare_mle(), ["mle_coef", "mle_se"]
    assert mle.mle_coef["alpha"] == 0
    assert np.isnan(mle.mle_se["alpha"])
    np.testing.assert_allclose(mle[columns][:2], poisson.compare_mle()[columns], rtol=1e-5)
    assert fit.llf == pytest.approx(poisson.llf, abs=1e-6)
    np.testing.assert_allclose(fit.bse, poisson.bse, rtol=0.1)


@pytest.mark.parametrize(
    ("y", "limits", "advice"),
    [
        (MROZ.hours + 5, {}, "pass left=5.0"),
        (MROZ.hours.clip(0.1).astype("float32"), {"left": 0.1}, "pass left=0.10000000149"),
        (MROZ.hours.clip(upper=2000), {"right": 2080}, "pass right=2000.0"),
    ],
)
def test_tobit_warns_of_rows_that_pile_up_short_of_a_limit(y, limits, advice):
    with pytest.warns(br.BayesRegWarning, match=advice):
        br.bayes_tobit("y ~ educ", MROZ.assign(y=y), **limits)


def test_tobit_refuses_a_limit_for_each_row():
    with pytest.raises(br.BayesRegError, match="from row to row"):
        br.bayes_tobit("hours ~ educ", MROZ, left=MROZ.age)


@pytest.mark.parametrize("shift", [0, 1e8])
def test_a_dummy_that_separates_a_tobit_is_not_taken_for_a_perfect_fit(shift):
    data, formula = MROZ.assign(y=MROZ.hours + shift), "y ~ age + inlf"
    with pytest.raises(br.IdentificationError, match="separated by inlf"):
        br.bayes_tobit(formula, data, left=shift)
    fit = br.bayes_tobit(formula, data, {"inlf": (0, 2500)}, left=shift)
    sigma = br.bayes_ols("hours ~ age", data[data.inlf == 1]).marginal("sigma")
    assert fit.marginal("sigma").mean() == pytest.approx(sigma.mean(), rel=0.02)


def test_cut_points_use_degrees_of_freedom():
    fit = br.bayes_ordered("kidsge6 ~ educ + age", MROZ)
    theirs = fit.to_statsmodels()
    assert (fit.df_resid, fit.df_model) == (theirs.df_resid, theirs.df_model)


def test_logit_predicts_far_into_both_tails():
    fit = br.bayes_logit("inlf ~ 0 + educ", MROZ, {"educ": (1, 1e-3)})
    educ, slopes = np.array([-1e4, -300, 0, 30, 1e4]), fit.sample(4000)["educ"]
    expected = special.expit(np.outer(slopes, educ)).mean(axis=0)
    np.testing.assert_allclose(fit.predict({"educ": educ}), expected, rtol=1e-10, atol=1e-300)
