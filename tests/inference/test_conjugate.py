"""The conjugate prior against published values, the n-dimensional t density, and identities."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesreg as br

FORMULA = "price ~ lotsize + bedrooms + bathrooms + stories"
MEAN, V = [0, 10, 5000, 10000, 10000], [2.4, 6e-7, 0.15, 0.6, 0.6]
KOOP = br.Conjugate.from_gamma(MEAN, V=V, tau=4e-8, nu=5)
HOUSE = {"lotsize": [5000], "bedrooms": [2], "bathrooms": [2], "stories": [1]}


def test_koops_house_prices(houses):
    # The prior of Koop (2003), chapter 3; values computed independently in closed form.
    fit = br.bayes_ols(FORMULA, houses, KOOP)
    mean = [-4035.052763922394, 5.43162353651456, 2886.812170415342, 16965.235373066393]
    sd = [3530.1609477824054, 0.3662478309355397, 1184.9250059765952, 1708.022968107653]
    assert_allclose([fit.params[:4], fit.bse[:4]], [mean, sd], rtol=1e-10)
    assert_allclose(fit.precision.mean(), 3.0479610221247357e-09, rtol=1e-10)
    assert_allclose(fit.precision.std(), 1.8363210273720283e-10, rtol=1e-10)
    assert_allclose(fit.log_marginal_likelihood, -6150.698403463894, rtol=1e-13)
    assert_allclose(fit.prob("bedrooms > 0"), 0.9925139763854237, rtol=1e-10)
    assert_allclose(fit.marginal("bedrooms").hpd(0.99), [-170.3963576811725, 5944.020698511857])
    odds = [4.1371179555080015, 2.2453617812936384e-39, 0.3941801760546201, 1.7192455997386333e-19]
    found = [1 / float(fit.bayes_factor(f"{name} = 0")) for name in fit.params.index[:4]]
    assert_allclose(found, odds, rtol=1e-9)
    prediction = fit.get_prediction(HOUSE)
    assert_allclose(prediction.predicted_mean, 70468.39418753234, rtol=1e-10)
    assert_allclose(prediction.se_obs, 18272.097890651105, rtol=1e-10)


def test_radiata_pine(reference_dir):
    # Friel and Wyse (2012) print -310.128 and -301.7046.
    pine = pd.read_csv(reference_dir / "radiata_pine.csv")
    prior = br.Conjugate.from_inverse_gamma([3000, 185], V=[1 / 0.06, 1 / 6], shape=3, scale=180000)
    fits = [
        br.bayes_ols(f"strength ~ center({x})", pine, prior) for x in ("density", "adj_density")
    ]
    expected = [-310.12828553674774, -301.70460213436616]
    assert_allclose([fit.log_marginal_likelihood for fit in fits], expected, rtol=1e-12)


@pytest.mark.parametrize("seed", range(12))
def test_equals_the_textbook_algebra(seed):
    """Includes k > n, a duplicated column, weights and a full V."""
    rng = np.random.default_rng(seed)
    n, k = rng.integers(2, 12), rng.integers(2, 9)
    X, y, w = rng.normal(size=(n, k)), rng.normal(size=n), rng.uniform(0.2, 4, n)
    X[:, 0] = X[:, 1] if seed % 3 == 0 else X[:, 0]
    m, V0, nu, s2 = rng.normal(size=k), np.cov(rng.normal(size=(k, 3 * k))), 3.5, 0.7
    fit = br.ConjugateModel(y, X, br.Conjugate(m, V=V0, nu=nu, s2=s2), weights=w).fit()
    marginal = stats.multivariate_t(X @ m, s2 * (np.diag(1 / w) + X @ V0 @ X.T), nu)
    assert_allclose(fit.log_marginal_likelihood, marginal.logpdf(y), rtol=1e-11)
    V1 = np.linalg.inv(np.linalg.inv(V0) + X.T * w @ X)
    assert_allclose(fit.posterior.V, V1, atol=1e-11)
    assert_allclose(fit.posterior.mean, V1 @ (np.linalg.solve(V0, m) + X.T * w @ y), atol=1e-11)
    assert fit.posterior.nu == nu + n


def test_every_spelling_gives_one_posterior(houses):
    names = ["Intercept", "lotsize", "bedrooms", "bathrooms", "stories"]
    mean, diagonal = pd.Series(MEAN, names)[::-1], pd.Series(V, names)[::-1]
    variance = {"nu": 5, "s2": 25e6}
    spellings = [
        br.Conjugate(mean, V=dict(diagonal), **variance),
        br.Conjugate(dict(mean[:4]), V=np.diag(V), **variance),
        br.Conjugate(MEAN, V=pd.DataFrame(np.diag(diagonal), mean.index, mean.index), **variance),
        br.Conjugate(MEAN, sd=np.sqrt(np.array(V) * 25e6 * 5 / 3), **variance),
        br.Conjugate.from_inverse_gamma(MEAN, V=V, shape=2.5, scale=2.5 * 25e6),
        br.Conjugate.from_inverse_gamma(MEAN, V=V, shape=2.5, inverse_scale=2 / (5 * 25e6)),
        br.bayes_ols(FORMULA, houses, KOOP).prior,
    ]
    for prior in spellings:
        fit = br.bayes_ols(FORMULA, houses, prior)
        assert_allclose(fit.log_marginal_likelihood, -6150.698403463894, rtol=1e-13)


def test_flat_coefficients_are_the_wide_limit_less_one_df_each(houses):
    partly = br.bayes_ols(FORMULA, houses, br.Conjugate({"lotsize": 10}, V={"lotsize": 1e-10}))
    wide = br.bayes_ols(
        FORMULA, houses, br.Conjugate([0, 10, 0, 0, 0], V=[1e14, 1e-10, *[1e14] * 3])
    )
    assert_allclose(partly.params, wide.params, rtol=1e-10)
    assert (partly.posterior.nu, wide.posterior.nu) == (546 - 4, 546)
    assert_allclose(partly.posterior.s2 * 542, wide.posterior.s2 * 546, rtol=1e-10)
    all_flat = br.bayes_ols(FORMULA, houses, br.Conjugate())
    assert_allclose(all_flat.conf_int(), br.bayes_ols(FORMULA, houses).conf_int(), rtol=1e-13)


@pytest.mark.parametrize("prior", [KOOP, "flat"])
def test_two_updates_equal_one(houses, prior):
    whole, first = (br.bayes_ols(FORMULA, rows, prior) for rows in (houses, houses[:200]))
    reordered = "price ~ stories + lotsize + bathrooms + bedrooms"
    second = br.bayes_ols(reordered, houses[200:], first.posterior.as_prior())
    assert_allclose(second.conf_int().loc[whole.params.index], whole.conf_int(), rtol=1e-10)
    chain = first.log_marginal_likelihood + second.log_marginal_likelihood
    assert_allclose(chain, whole.log_marginal_likelihood, rtol=1e-12)
    assert_allclose(first.update(houses[200:]).conf_int(), whole.conf_int(), rtol=1e-10)


def test_a_posterior_too_ill_conditioned_to_invert_is_still_a_prior():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"t": rng.uniform(1990, 2020, 100), "y": rng.normal(size=100)})
    formula = "y ~ t + I(t**2) + I(t**3)"
    second = br.bayes_ols(formula, data[50:], br.bayes_ols(formula, data[:50]).posterior.as_prior())
    assert_allclose(second.bse, br.bayes_ols(formula, data).bse, rtol=1e-6)


def test_the_prior_can_be_questioned_before_fitting(houses):
    prior = br.ConjugateModel.from_formula(FORMULA, houses, KOOP).prior
    lotsize = stats.t(5, 10, np.sqrt(25e6 * 6e-7))
    assert_allclose(prior.marginal("lotsize").interval(0.9), lotsize.interval(0.9))
    assert_allclose(prior.prob("lotsize < 0"), lotsize.cdf(0))
    assert_allclose(prior.marginal("precision").mean(), 4e-8)
    assert_allclose(prior.summary().loc["lotsize", "sd"], lotsize.std())
    assert stats.kstest(prior.sample(3000, 0)["lotsize"], lotsize.cdf).pvalue > 1e-3


def test_an_improper_prior_answers_only_what_it_can(houses):
    prior = br.bayes_ols(FORMULA, houses, {"lotsize": (10, 5)}).prior
    assert_allclose(prior.prob("lotsize > 0"), stats.norm.cdf(2))
    assert prior.summary()["sd"].notna().tolist() == [False, True, False, False, False, False]
    for ask in ("bedrooms", "lotsize + stories", "sigma"):
        with pytest.raises(br.PriorError, match="improper"):
            prior.marginal(ask)
    with pytest.raises(br.PriorError, match="improper"):
        prior.sample(5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: br.Conjugate(0, V={"lotsiz": 1}), "Did you mean 'lotsize'"),
        (lambda: br.Conjugate({"stories": 1}, V={"lotsize": 1}), "mean for stories but no V"),
        (lambda: br.Conjugate([0, 1], V=1), "2 entries but the model has 5"),
        (lambda: br.Conjugate(1), "no sd or V"),
        (lambda: br.Conjugate(0, sd=1), "needs nu > 2"),
        (lambda: br.Conjugate(0, V=1, sd=1), "not both"),
        (lambda: br.Conjugate(0, V=-1), "must be positive"),
        (lambda: br.Conjugate(0, V=1, nu=3), "needs s2"),
        (lambda: br.Conjugate(0, V=1, s2=3), "no effect"),
        (lambda: br.Conjugate(0, V=1, nu=-1, s2=3), "above 0"),
        (lambda: br.Conjugate(np.nan, V=1), "missing value"),
        (lambda: br.Conjugate(0, V=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: br.Conjugate(0, V=[[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: br.Conjugate.from_inverse_gamma(0, V=1, shape=2), "one of scale"),
        (lambda: br.Normal(0, sd=np.eye(5)), "shape"),
        (lambda: br.HyperG(2), "above 2"),
        (lambda: br.GPrior("bric"), "Did you mean 'ric'"),
        (lambda: {"lotsize": 3}, "pair"),
        (lambda: "zellner", "Did you mean 'zellner-siow'"),
        (lambda: br.Ridge, r"Ridge\(\)"),
    ],
)
def test_bad_priors_are_named(houses, make, message):
    with pytest.raises(br.PriorError, match=message):
        br.bayes_ols(FORMULA, houses, make())


def test_priors_are_frozen_values():
    mean = [1.0, 2.0]
    prior = br.Conjugate(mean, V={"a": 1, "b": 2})
    mean[0] = 9
    same = br.Conjugate([1, 2], V={"b": 2, "a": 1})
    assert prior == same == pickle.loads(pickle.dumps(prior)) != br.Normal([1, 2], sd=1)
    assert len({prior, same, br.Ridge(), br.Ridge(), br.Lasso()}) == 3
    assert eval(repr(prior), {"Conjugate": br.Conjugate}) == prior
    for value in (prior, br.Ridge()):
        with pytest.raises(AttributeError):
            value.nu = 3
    with pytest.raises(ValueError, match="read-only"):
        prior.mean[0] = 3
    with pytest.raises(TypeError):
        br.Conjugate(0, 1)
