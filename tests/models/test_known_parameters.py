"""A known σ², `loglike`, t weights and users' hyperpriors, against dense algebra and SciPy."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.genmod.families import NegativeBinomial

import bayesreg as br

RNG = np.random.default_rng(5)
DATA = pd.DataFrame({"x": RNG.normal(size=24), "g": np.repeat(np.arange(6), 4)})
DATA = DATA.assign(y=lambda d: 1 + d.x + np.sin(d.g) + RNG.normal(size=24), w=1 + DATA.g % 3)
DATA["n"] = RNG.poisson(2, 24)
X, Y, EYE = np.column_stack([np.ones(24), DATA.x]), DATA.y.to_numpy(), np.eye(24)
MEAN, C, BETA = np.array([0.5, -1.0]), np.array([[2.0, 0.5], [0.5, 1.0]]), np.array([0.8, 1.1])
LAGS = np.abs(np.subtract.outer(np.arange(24), np.arange(24)))
SAME = np.equal.outer(DATA.g.to_numpy(), DATA.g.to_numpy())


def given(sigma2, cov):
    """The textbook's mean and covariance of β given σ²."""
    after = np.linalg.inv(np.linalg.inv(cov) + X.T @ X / sigma2)
    return after @ (np.linalg.solve(cov, MEAN) + X.T @ Y / sigma2), after


@pytest.mark.parametrize(
    "prior", [br.Normal(MEAN, cov=C, sigma2=3), br.Conjugate(MEAN, V=C / 3, sigma2=3)]
)
def test_a_known_variance_gives_the_normal_posterior(prior):
    fit = pickle.loads(pickle.dumps(br.bayes_ols("y ~ x", DATA, prior)))
    (mean, cov), marginal = given(3, C), 3 * EYE + X @ C @ X.T
    np.testing.assert_allclose(fit.cov_params(), cov)
    interval = stats.norm.interval(0.95, mean[1], cov[1, 1] ** 0.5)
    np.testing.assert_allclose(fit.conf_int().loc["x"], interval)
    evidence = stats.multivariate_normal.logpdf(Y, X @ MEAN, marginal)
    assert fit.log_marginal_likelihood == pytest.approx(evidence)
    rest = stats.multivariate_normal.logpdf(Y[1:], X[1:] @ MEAN, marginal[1:, 1:])
    assert fit.loo().pointwise.iloc[0] == pytest.approx(evidence - rest)
    assert (fit.sigma2.mean(), fit.sigma2.std(), fit.prior.marginal("sigma2").mean()) == (3, 0, 3)
    assert fit.prior.get_prediction().se_obs[0] ** 2 == pytest.approx(marginal[0, 0])
    assert "sigma^2 = 3, known" in " ".join(fit.summary().as_text().split())
    first = br.bayes_ols("y ~ x", DATA[:9], prior).posterior.as_prior()
    np.testing.assert_allclose(br.bayes_ols("y ~ x", DATA[9:], first).params, mean)


def test_a_known_variance_and_a_bound_give_a_truncated_normal():
    fit = br.bayes_ols("y ~ x", DATA, br.Normal(MEAN, cov=C, sigma2=3)).restrict("x > 1")
    mean, cov = given(3, C)
    exact = stats.truncnorm((1 - mean[1]) / cov[1, 1] ** 0.5, np.inf, mean[1], cov[1, 1] ** 0.5)
    assert (fit.params["x"], fit.bse["x"]) == pytest.approx((exact.mean(), exact.std()))
    for bounded in (fit, fit.restrict("Intercept > 1")):
        assert bounded.posterior.summary().loc["sigma", "mean"] == pytest.approx(3**0.5)


def test_the_conditional_given_sigma2():
    for prior, cov in [(br.Normal(MEAN, cov=C), C), (br.Conjugate(MEAN, V=C, nu=3, s2=1), 4 * C)]:
        conditional = br.bayes_ols("y ~ x", DATA, prior).posterior.given(sigma2=4)
        np.testing.assert_allclose(conditional.mean, given(4, cov)[0])
        np.testing.assert_allclose(4 * conditional.V, given(4, cov)[1])


def test_loglike_is_statsmodels():
    ours, theirs = (
        br.bayes_ols("y ~ x", DATA, weights="w").model,
        smf.wls("y ~ x", DATA, weights=DATA.w),
    )
    assert ours.loglike(BETA) == pytest.approx(theirs.loglike(BETA))
    ours, theirs = (
        br.bayes_ols("y ~ x | g", DATA).model,
        smf.ols("y ~ x + g", DATA.astype({"g": str})).fit(),
    )
    assert ours.loglike(theirs.params[["x"]]) == pytest.approx(theirs.llf)
    theirs = smf.glm("n ~ x", DATA, family=NegativeBinomial(alpha=0.4))
    ours = br.bayes_negbin("n ~ x", DATA).model
    assert ours.loglike(BETA, alpha=0.4) == pytest.approx(theirs.loglike(BETA))


@pytest.mark.parametrize(
    ("options", "others", "omega"),
    [
        ({}, {}, EYE),
        ({"errors": br.AR(1)}, {"rho1": 0.6}, 0.6**LAGS / 0.64),
        (
            {"errors": br.RandomIntercept("g"), "weights": "w"},
            {"tau": 0.5},
            np.diag(1 / DATA.w) + 0.25 * SAME / DATA.w.mean(),
        ),
        (
            {"errors": br.Heteroskedastic("x")},
            {"gamma[x]": 0.3},
            np.diag(np.exp(0.3 * stats.zscore(DATA.x))),
        ),
    ],
)
def test_loglike_is_the_multivariate_normal(options, others, omega):
    model = br.FlatModel.from_formula("y ~ x", DATA, **options)
    expected = stats.multivariate_normal.logpdf(Y, X @ BETA, 2 * omega)
    assert model.loglike(BETA, 2, **others) == pytest.approx(expected)
    assert model.loglike(BETA, -2, **others) == -np.inf


def test_t_weights_are_those_of_a_posterior_on_a_grid():
    y = np.append(Y[:11], 15)
    fit = br.bayes_ols("y ~ 1", {"y": y}, errors=br.StudentT(4))
    mu, sigma = np.meshgrid(np.linspace(-3, 6, 120), np.geomspace(0.1, 20, 120))
    z = (y[:, None, None] - mu) / sigma
    density = np.prod(stats.t.pdf(z, 4) / sigma, axis=0)
    expected = (5 / (4 + z**2) * density).sum(axis=(1, 2)) / density.sum()
    np.testing.assert_allclose(fit.robustness_weights, expected, atol=0.025)
    assert fit.model.loglike([1], 4) == pytest.approx(stats.t.logpdf(y, 4, 1, 2).sum())


@pytest.mark.parametrize(
    ("errors", "name", "prior", "omega"),
    [
        (br.AR(1, a=30, b=5), "rho1", stats.beta(30, 5, -1, 2), lambda r: r**LAGS / (1 - r**2)),
        (
            br.RandomIntercept("g", 0.1),
            "tau",
            stats.halfcauchy(0, 0.1),
            lambda t: EYE + t**2 * SAME,
        ),
    ],
)
def test_a_stated_hyperprior_is_the_one_that_is_integrated(errors, name, prior, omega):
    fit = br.bayes_ols("y ~ x", DATA, br.Conjugate(MEAN, V=C, nu=5, s2=1), errors=errors)
    nodes, weights = np.polynomial.legendre.leggauss(150)
    values = prior.ppf((nodes + 1) / 2)
    shapes = (omega(value) + X @ C @ X.T for value in values)
    weights = weights / 2 * [stats.multivariate_t.pdf(Y, X @ MEAN, s, 5) for s in shapes]
    assert fit.log_marginal_likelihood == pytest.approx(np.log(weights.sum()), abs=1e-3)
    assert fit.marginal(name).mean() == pytest.approx(weights @ values / weights.sum(), abs=1e-3)
    assert fit.prior.marginal(name).ppf(0.3) == pytest.approx(prior.ppf(0.3))
    assert stats.kstest(fit.prior.sample(500, 0)[name], prior.cdf).pvalue > 0.001


@pytest.mark.parametrize(("shape", "rate"), [(1, 0.5), (400, 10)])
def test_a_stated_prior_on_df_gives_the_posterior_on_a_grid(shape, rate):
    y, prior = np.append(Y[:11], 9), stats.gamma(shape, 2, 1 / rate)
    errors = br.StudentT(shape=shape, rate=rate)
    fit = br.bayes_ols("y ~ 1", {"y": y}, br.Normal(0, sd=2, nu=6, s2=2), errors=errors)
    middles = (np.arange(50) + 0.5) / 50
    mu, t = np.linspace(-3, 5, 40), np.linspace(-3, 4, 40)  # t is log σ²
    M, T, df = np.meshgrid(mu, t, prior.ppf(middles))
    density = stats.t.pdf(y[:, None, None, None], df, M, np.exp(T / 2)).prod(axis=0)
    density *= stats.norm.pdf(M, 0, 2) * stats.invgamma.pdf(np.exp(T), 3, scale=6) * np.exp(T)
    evidence = np.log(density.sum() * (mu[1] - mu[0]) * (t[1] - t[0]) / 50)
    assert abs(fit.log_marginal_likelihood - evidence) < 4 * fit.log_marginal_likelihood_mcse + 2e-3
    found = fit.marginal("df")
    assert abs(found.mean() - np.average(df, weights=density)) < 4 * found.mcse
    assert fit.prior.marginal("df").ppf(0.3) == pytest.approx(prior.ppf(0.3))
