"""Restrictions against refits, rejection sampling and one-dimensional integrals."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayesreg as br

FORMULA = "price ~ lotsize + bedrooms + bathrooms + stories"
MEAN = {"lotsize": 10, "bedrooms": 5000, "bathrooms": 1e4, "stories": 1e4}
V = {"Intercept": 2.4, "lotsize": 6e-7, "bedrooms": 0.15, "bathrooms": 0.6, "stories": 0.6}
SD = {"Intercept": 1e4, "lotsize": 5, "bedrooms": 2500, "bathrooms": 5000, "stories": 5000}
KOOP = br.Conjugate(MEAN, V=V, nu=5, s2=25e6)
NORMAL = br.Normal(MEAN, sd=SD, nu=5, s2=25e6)


def without(values):
    return {name: value for name, value in values.items() if name != "bedrooms"}


@pytest.mark.parametrize(
    ("full", "smaller"),
    [
        (KOOP, br.Conjugate(without(MEAN), V=without(V), nu=5, s2=25e6)),
        (NORMAL, br.Normal(without(MEAN), sd=without(SD), nu=5, s2=25e6)),
        ({"bedrooms": (0, 3000)}, "flat"),
        *[(p, p) for p in ("g", br.GPrior(9), "hyper-g", "hyper-g/n", "zellner-siow")],
        ("ridge", br.Ridge(scale=0.5)),
        (br.GPrior("ric"), br.GPrior(16)),
    ],
)
@pytest.mark.parametrize("weights", [None, "stories"])
def test_zero_restriction_equals_the_refit(houses, full, smaller, weights):
    fit = br.bayes_ols(FORMULA, houses, full, weights=weights)
    refit = br.bayes_ols(FORMULA + " - bedrooms", houses, smaller, weights=weights)
    restricted = fit.restrict("bedrooms = 0")
    assert_allclose(fit.bayes_factor("bedrooms = 0").log, fit.bayes_factor(refit).log, atol=1e-9)
    assert_allclose(restricted.summary_frame().drop("bedrooms"), refit.summary_frame(), rtol=1e-9)
    assert_allclose(restricted.loo().pointwise, refit.loo().pointwise, rtol=1e-9)
    assert restricted.df_resid == refit.df_resid
    assert restricted.summary_frame().loc["bedrooms"].tolist() == [0, 0, 0, 0, 0]
    assert restricted.pvalues.isna().tolist() == [False, False, True, False, False]
    assert (restricted.prob("bedrooms = 0"), restricted.prob("bedrooms >= 0 & 1 > 0")) == (1, 1)


def test_constant_returns_equals_substitution():
    panel = br.datasets.load("grunfeld")
    fit = br.bayes_ols("invest ~ value + capital", panel).restrict("value + capital = 0.3")
    ols = smf.ols("I(invest - 0.3 * capital) ~ I(value - capital)", panel).fit()
    assert_allclose(fit.conf_int()[:2], ols.conf_int(), rtol=1e-9)
    assert_allclose(fit.resid, ols.resid, atol=1e-9)
    total = fit.marginal("value + capital")
    assert (total.mean(), total.std(), fit.prob("3 * value + 3 * capital = 0.9")) == (0.3, 0, 1)


def test_equality_conditions_a_correlated_prior_given_sigma():
    rng = np.random.default_rng(0)
    X, y, m = rng.normal(size=(9, 3)), rng.normal(size=9), rng.normal(size=3)
    V0, a = np.cov(rng.normal(size=(3, 8))), np.array([1, -2, 0.5])
    fit = br.ConjugateModel(y, X, br.Conjugate(m, V=V0, nu=4, s2=2)).fit()
    gain = V0 @ a / (a @ V0 @ a)
    mean, cov = m + gain * (1 - a @ m), V0 - np.outer(gain, a @ V0)
    expected = stats.multivariate_t(X @ mean, 2 * (np.eye(9) + X @ cov @ X.T), 4).logpdf(y)
    restricted = fit.restrict("x1 - 2*x2 + x3/2 = 1")
    assert_allclose(restricted.log_marginal_likelihood, expected, rtol=1e-11)
    assert_allclose(restricted.prior.summary()["mean"][:3], mean)
    fixed = restricted.restrict("x1 = 1 & x2 = 0 & 2*x2 = 0")
    expected = stats.multivariate_t(X[:, 0], 2 * np.eye(9), 4).logpdf(y)
    assert_allclose(fixed.log_marginal_likelihood, expected, rtol=1e-11)
    assert fixed.params.tolist() == [1, 0, 0]
    assert "x1 = 1" in fixed.summary().as_text()


def test_koops_inequalities(houses):
    # From 500,000 draws made independently, with an error of 0.002 sd; ours have 0.003.
    fit = br.bayes_ols(FORMULA, houses, KOOP)
    region = "lotsize > 5 & bedrooms > 2500 & bathrooms > 5000 & stories > 5000"
    mean = [-5682.231974144129, 5.499964055679095, 3583.44369104816, 16622.98190167601, 7459.03]
    sd = [3016.3952605194195, 0.2983838015103789, 777.6740700035465, 1666.6451412006506, 945.473]
    restricted = fit.restrict(region)
    assert_allclose(restricted.params / sd, np.divide(mean, sd), atol=0.012)
    assert_allclose(restricted.bse, sd, rtol=0.01)
    assert_allclose(fit.prob(region), 0.544314, atol=0.002)
    factor = fit.bayes_factor(region)
    assert_allclose(float(factor), fit.prior.prob(region) / fit.prob(region), rtol=2e-3)
    assert 0 < factor.mcse < 2e-3
    assert restricted.prob(region) == 1
    assert restricted.pvalues.isna().tolist() == [False, True, True, True, True]


@pytest.mark.parametrize("prior", ["flat", KOOP, NORMAL, "hyper-g", "ridge"])
@pytest.mark.parametrize(
    "region", ["lotsize > 3", "0 < stories - bedrooms < 9000", "lotsize > 1 & stories > bedrooms"]
)
@pytest.mark.slow
def test_inequalities_equal_rejection(houses, prior, region):
    fit = br.bayes_ols(FORMULA, houses[:25], prior)
    draws = fit.sample(200_000, 1)
    kept = draws.query(region.replace("&", "and"))
    share = len(kept) / len(draws)
    assert abs(fit.prob(region) - share) < 4.5 * np.sqrt(share * (1 - share) / len(draws))
    assert fit.prob(region).mcse == 0
    restricted = fit.restrict(region)
    error = 4.5 * np.sqrt(1 / len(kept) + 1e-5)
    beta = kept[fit.params.index]
    assert_allclose((restricted.params - beta.mean()) / beta.std(), 0, atol=error)
    assert_allclose(
        restricted.cov_params() / np.outer(beta.std(), beta.std()), beta.corr(), atol=2 * error
    )
    assert_allclose(restricted.bse, beta.std(), rtol=error)
    fresh = restricted.sample(3000, 2)
    for name in kept:
        marginal, quantiles = restricted.marginal(name), kept[name].quantile([0.05, 0.5, 0.9])
        assert_allclose(marginal.cdf(quantiles), [0.05, 0.5, 0.9], atol=error / 2)
        assert stats.ks_2samp(fresh[name], kept[name]).pvalue > 1e-4


@pytest.mark.parametrize("bound", [5.5, 9, 30])
def test_one_inequality_is_exact_far_into_the_tail(houses, bound):
    fit = br.bayes_ols(FORMULA, houses, KOOP)
    free, restricted = fit.marginal("lotsize"), fit.restrict(f"lotsize > {bound}")

    def moment(power):
        def f(x):
            return (x - bound) ** power * np.exp(free.logpdf(x) - free.logpdf(bound))

        return integrate.quad(f, bound, bound + 10, points=[bound + 0.1], epsabs=0, epsrel=1e-11)[0]

    mean = bound + moment(1) / moment(0)
    sd = np.sqrt(moment(2) / moment(0) - (mean - bound) ** 2)
    lotsize = restricted.marginal("lotsize")
    assert_allclose([lotsize.mean(), lotsize.std(), lotsize.mcse], [mean, sd, 0], rtol=1e-9)
    assert_allclose(lotsize.cdf(lotsize.ppf([1e-3, 0.5, 0.99])), [1e-3, 0.5, 0.99], rtol=1e-8)
    assert_allclose(lotsize.hpd(0.9)[0], bound)
    slope = fit.cov_params()["lotsize"] / free.var()
    assert_allclose(restricted.params, fit.params + slope * (mean - free.mean()), rtol=1e-9)
    expected = np.log(fit.prior.prob(f"lotsize > {bound}") / moment(0)) - free.logpdf(bound)
    assert_allclose(fit.bayes_factor(f"lotsize > {bound}").log, expected, rtol=1e-9)


def test_a_remote_region_moves_sigma(houses):
    """The region's probability is about e^-1500, far beyond the free fit's grid."""
    fit = br.bayes_ols(FORMULA, houses, {"lotsize": (0, 500)})
    remote, pinned = fit.restrict("lotsize > 150"), fit.restrict("lotsize = 150.27")
    assert_allclose(remote.sigma.mean(), pinned.sigma.mean(), rtol=1e-3)
    both = fit.restrict("lotsize > 150 & bedrooms < 1e9")
    assert_allclose(both.params, remote.params, atol=0.02 * remote.bse.max())
    assert_allclose(both.sigma.std(), remote.sigma.std(), rtol=0.02)


def test_two_inequalities_are_exact(houses):
    fit = br.bayes_ols(FORMULA, houses[:20])
    a, b = fit.params[["lotsize", "bedrooms"]].tolist()
    cov = fit.cov_params()
    rho = cov.loc["lotsize", "bedrooms"] / (fit.bse["lotsize"] * fit.bse["bedrooms"])
    quadrant = 0.25 + np.arcsin(rho) / (2 * np.pi)  # Sheppard's formula
    assert_allclose(fit.prob(f"lotsize > {a} & bedrooms > {b}"), quadrant, rtol=1e-10)
    assert_allclose(fit.prob(f"lotsize > {a} | bedrooms > {b}"), 1 - quadrant, rtol=1e-10)


def test_which_inequalities_have_a_bayes_factor(houses):
    fit = br.bayes_ols(FORMULA, houses, "zellner-siow")
    assert_allclose(float(fit.bayes_factor("bedrooms > 0")), 0.5 / fit.prob("bedrooms > 0"))
    for region, cause in [("bedrooms > 1", "through the prior mean"), ("Intercept > 0", "flat")]:
        assert np.isfinite(fit.restrict(region).params).all()
        with pytest.raises(br.ComparisonError, match=cause):
            fit.bayes_factor(region)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lotsize = 1 & lotsize = 2", "contradict"),
        ("lotsize > 2 & lotsize < 1", "contradict"),
        ("lotsize = 1 & lotsize > 2", "contradict"),
        ("lotsize = 1 & lotsize > 1", "contradict"),
        ("bedrooms > stories & stories > 0 & bedrooms < 0", "contradict"),
        ("lotsize * stories = 1", "linear"),
        ("lotsize > 0 | stories > 0", "joined by &"),
        ("sigma > 1", "only coefficients can be restricted"),
        ("lotsize != 0", "cannot be imposed"),
    ],
)
def test_bad_restrictions(houses, text, message):
    with pytest.raises(br.FormulaError, match=message):
        br.bayes_ols(FORMULA, houses, NORMAL).restrict(text)
