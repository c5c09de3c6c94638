"""Prior predictions and predictive p-values, against closed forms and direct simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import bayesreg as br

RNG = np.random.default_rng(3)
DATA = pd.DataFrame({"x": RNG.normal(size=40), "g": np.repeat(np.arange(8), 5)})
DATA["y"] = 50 + DATA.x + DATA.g + RNG.normal(size=40)
NEW, ROW = {"x": [2.0], "g": [7]}, np.array([1, 2.0])
MEAN, V = np.array([1.0, -2.0]), np.array([[2.0, 0.5], [0.5, 1.0]])
CONJUGATE, NORMAL = br.Conjugate(MEAN, V=V, nu=7, s2=3), br.Normal(MEAN, cov=V, nu=7, s2=3)


def test_the_conjugate_prior_predicts_a_t_before_fitting():
    prior = br.ConjugateModel.from_formula("y ~ x", DATA, CONJUGATE).prior
    t = stats.t(7, ROW @ MEAN, np.sqrt(3 * (1 + ROW @ V @ ROW)))
    assert prior.get_prediction(NEW).conf_int(obs=True)[0] == pytest.approx(t.interval(0.95))
    assert (prior.nu, prior.s2) == (7, 3)
    np.testing.assert_allclose(prior.mean, MEAN)
    np.testing.assert_allclose(prior.V, V)


def test_the_g_priors_V_is_g_over_the_centred_squares():
    prior = br.bayes_ols("y ~ x", DATA, br.GPrior(9)).prior
    np.testing.assert_allclose(prior.V, np.diag([np.inf, 9 / (39 * DATA.x.var())]))
    np.testing.assert_array_equal(prior.mean, [np.nan, 0])


def test_the_normal_prior_predicts_a_mixture_over_sigma2():
    def given(sigma2):
        normal = stats.norm.cdf(1, ROW @ MEAN, np.sqrt(ROW @ V @ ROW + sigma2))
        return normal * stats.invgamma.pdf(sigma2, 3.5, scale=10.5)

    prediction = br.bayes_ols("y ~ x", DATA, NORMAL).prior.get_prediction(NEW)
    assert prediction.cdf(1)[0] == pytest.approx(integrate.quad(given, 0, np.inf)[0], rel=1e-7)
    assert prediction.se_obs[0] ** 2 == pytest.approx(ROW @ V @ ROW + 21 / 5)


@pytest.mark.parametrize("prior", [CONJUGATE, NORMAL])
def test_a_restricted_prior_predicts_within_its_restriction(prior):
    fit = br.bayes_ols("y ~ x", DATA, prior)
    fixed = fit.restrict("x = 0").prior.get_prediction(NEW)
    assert fixed.predicted_mean[0] == pytest.approx(1 + 0.5 * 2)
    bounded = fit.restrict("x > 0").prior.get_prediction({"x": [0, 1]}).sample(200, 0, obs=False)
    assert (bounded[1] > bounded[0]).all()


@pytest.mark.parametrize("errors", [br.AR(1), br.RandomIntercept("g"), "t"])
def test_the_prior_learns_nothing_from_the_responses(errors):
    def predictions(data):
        prior = br.ConjugateModel.from_formula("y ~ x", data, CONJUGATE, errors=errors).prior
        new = prior.get_prediction(NEW)
        return [*new.conf_int(obs=True)[0], *new.sample(3, 0)[0], new.predicted_median[0]]

    found = predictions(DATA)
    np.testing.assert_allclose(found, predictions(DATA.assign(y=-3 * DATA.y)), atol=1e-6)
    assert found[-1] == pytest.approx(ROW @ MEAN, abs=0.6)


def test_a_probits_prior_probability_has_a_closed_form():
    fit = br.bayes_probit("I(y > 53) ~ x", DATA, br.Normal(MEAN / 4, cov=V))
    expected = special.ndtr(ROW @ MEAN / 4 / np.sqrt(1 + ROW @ V @ ROW))
    assert fit.prior.get_prediction(NEW).predicted_mean[0] == pytest.approx(expected, abs=0.025)
    index = fit.prior.get_prediction(NEW, which="linear")
    assert index.se_mean[0] == pytest.approx(np.sqrt(ROW @ V @ ROW), rel=0.05)


def test_the_prior_pvalue_of_the_mean_is_a_t_tail():
    data = DATA.assign(y=DATA.y - 50)
    centre = np.array([1, data.x.mean()])
    t = stats.t(7, centre @ MEAN, np.sqrt(3 * (1 / 40 + centre @ V @ centre)))
    p = br.bayes_ols("y ~ x", data, CONJUGATE).prior.predictive_pvalue(np.mean)
    assert abs(p - t.sf(data.y.mean())) < 4 * p.mcse < 0.04


@pytest.mark.parametrize("method", ["auto", "gibbs"])
def test_the_posterior_pvalue_of_one_response_is_its_predictive_tail(method):
    ols = br.bayes_ols("y ~ x", DATA).to_statsmodels().get_prediction()
    expected = stats.t.sf(DATA.y[9], 38, ols.predicted_mean[9], ols.se_obs[9])
    p = br.bayes_ols("y ~ x", DATA, method=method).predictive_pvalue(lambda y: y[9])
    assert abs(p - expected) < 4 * p.mcse < 0.06


def test_the_chi_square_discrepancy_has_a_pvalue_of_a_half_under_the_flat_prior():
    """It is χ²(n) for the data and, independently, for the replicate."""
    fit = br.bayes_ols("y ~ x", DATA)
    x = DATA.x.to_numpy()

    def chi2(y, theta):
        return np.sum((y - theta["Intercept"] - theta["x"] * x) ** 2) / theta["sigma2"]

    p = fit.predictive_pvalue(chi2)
    assert abs(p - 0.5) < 4 * p.mcse
    assert p.mcse == pytest.approx(0.5 / np.sqrt(2000), rel=0.01)


def test_arviz_gets_prior_predictions_that_go_with_the_prior_draws():
    pytest.importorskip("arviz_base")
    tree = br.bayes_ols("y ~ x", DATA, CONJUGATE).to_arviz()
    theta, y = tree["prior"], tree["prior_predictive"]["y"].to_numpy()[0, :, 0]
    errors = (y - theta["Intercept"][0] - theta["x"][0] * DATA.x[0]) / theta["sigma"][0]
    assert stats.kstest(errors, "norm").pvalue > 0.001
    assert "prior_predictive" not in br.bayes_ols("y ~ x", DATA).to_arviz().children


@pytest.mark.parametrize("prior", ["flat", "g", "ridge", {"x": (0, 1)}, br.Normal(0, sd=1)])
def test_an_improper_prior_predicts_nothing(prior):
    with pytest.raises(br.PriorError, match="improper"):
        br.bayes_ols("y ~ x", DATA, prior).prior.get_prediction(NEW)
