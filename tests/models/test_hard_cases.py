"""Inputs at the edges of floating point, and of what the calls take."""

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayesreg as br
from bayesreg.distributions.positive import InverseGammaMixture

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(30, 4)), columns=list("abcy"))
    return frame.assign(y=frame.y + frame.a / 2, g=np.arange(30) % 4)


@pytest.mark.parametrize("prior", ["flat", "hyper-g", {"a": (0, 1)}])
@pytest.mark.parametrize("origin", [0, 3, 100, 2e4, 2e7])
def test_quantities_that_move_with_a_restricted_one(data, prior, origin):
    fit = br.bayes_ols("y ~ a", data.assign(a=data.a + origin), prior)
    intercept = fit.restrict("a > 0.6").marginal("Intercept")
    levels = np.array([0.02, 0.5, 0.97])
    x = intercept.ppf(levels)
    joint = [fit.prob(f"Intercept < {value} & a > 0.6") / fit.prob("a > 0.6") for value in x]
    assert_allclose(joint, levels, atol=1e-8)
    assert_allclose(integrate.fixed_quad(intercept.pdf, x[0], x[1], n=40)[0], 0.48, rtol=1e-8)
    shares = np.arange(1, 20) / 20
    gaps = intercept.cdf(np.quantile(intercept.rvs(5000, 0), shares)) - shares
    assert np.abs(gaps).max() < stats.kstwo.isf(1e-3, 5000)  # Kolmogorov's test, at 19 points


def test_a_restriction_across_units(houses):
    fit = br.bayes_ols("price ~ I(lotsize**2) + bedrooms", houses)
    assert_allclose(fit.restrict("bedrooms > I(lotsize**2)").conf_int(), fit.conf_int(), rtol=1e-9)


@pytest.mark.parametrize("prior", ["flat", br.Normal(0, sd=1, nu=3, s2=1)])
def test_loo_under_one_inequality_equals_refitting(data, prior):
    rows = data[:12].assign(b=data.b[:12].mask(data.index[:12] == 0, 1e5))

    def fitted(frame):
        return br.bayes_ols("y ~ a + b + c", frame, prior).restrict("c = 0.1 & a - c > 1")

    refits = [
        fitted(rows.drop(i)).get_prediction(rows.loc[[i]]).logpdf(rows.y)[i] for i in rows.index
    ]
    assert_allclose(fitted(rows).loo().pointwise, refits, rtol=1e-8)


@pytest.mark.parametrize("V", [1e12, 1e18, 1e24])
def test_duplicated_columns_share_their_effect_under_a_wide_prior(data, V):
    fit = br.bayes_ols("y ~ a + I(1 * a) + b", data, br.Conjugate(0, V=V, nu=3, s2=1))
    assert_allclose(fit.params[1:3], br.bayes_ols("y ~ a + b", data).params["a"] / 2, rtol=1e-5)


@pytest.mark.parametrize("nu", [1e10, 1e15])
def test_a_huge_nu_is_a_known_variance(data, nu):
    X = data[["a", "b"]].to_numpy()
    expected = stats.multivariate_normal(cov=np.eye(30) + X @ X.T).logpdf(data.y)
    for prior in (br.Conjugate(0, V=1, nu=nu, s2=1), br.Normal(0, sd=1, nu=nu, s2=1)):
        found = br.bayes_ols("y ~ 0 + a + b", data, prior).log_marginal_likelihood
        assert_allclose(found, expected, rtol=1e-8)


def test_the_tail_of_sigma_with_a_hundred_million_rows():
    a, x = 5e7, 1 + 5 / np.sqrt(5e7)
    marginal = br.Marginal("sigma2", InverseGammaMixture(np.ones(1), a, np.array([a])))
    with mp.workdps(30):
        points = a / x - np.sqrt(a) * np.array([9, 3, 1, 0])
        expected = float(
            mp.quad(lambda u: mp.exp((a - 1) * mp.log(u) - u - mp.loggamma(a)), points)
        )
    assert_allclose([marginal.sf(x), marginal.isf(expected)], [expected, x], rtol=1e-8)


def test_bounded_functions_have_moments(data):
    fit = br.bayes_ols("y ~ a", data, "hyper-g")
    shrinkage = fit.marginal("g / (1 + g)")
    expected = fit.params["a"] / br.bayes_ols("y ~ a", data).params["a"]
    assert_allclose(shrinkage.mean(), expected, rtol=1e-10)
    for text in ("1 / (1 + exp(-a))", "exp(-sigma)", "exp(-a**2)"):
        assert 0 < fit.marginal(text).mean() < 1
    assert 0 < fit.restrict("a > 0").marginal("exp(-a)").mean() < 1
    for text in ("g / (1 + sigma)", "1 / a**2", "g**2 / (1 + g)"):
        assert not np.isfinite(fit.marginal(text).mean())
    prior = br.bayes_ols("y ~ a", data, {"a": (0, 1)}).prior
    assert_allclose(prior.marginal("exp(5 * a)").mean(), np.exp(12.5))
    assert np.isnan(prior.marginal("exp(20 * a)").mean())  # decided beyond the quadrature's reach


def test_sandwich_draws_agree_with_intervals(data):
    fit = br.bayes_ols("y ~ a", data, cov_type="cluster", cov_kwds={"groups": "g"})
    prediction = fit.get_prediction(data[:1])
    lower, upper = prediction.conf_int(obs=True, alpha=0.1)[0]
    assert_allclose(prediction.sample(40_000, 0)[0].between(lower, upper).mean(), 0.9, atol=0.006)
    with pytest.raises(br.IdentificationError, match="single cluster"):
        br.bayes_ols(
            "y ~ C(g)", data, {"C(g)[T.1]": (0, 1)}, cov_type="cluster", cov_kwds={"groups": "g"}
        )


def test_the_one_sided_test(data):
    fit = br.bayes_ols("y ~ a + b", data, {"a": (0, 1)})
    expected = fit.bayes_factor("a = 0").log - fit.bayes_factor("a > 0").log
    assert_allclose(fit.restrict("a > 0").bayes_factor("a = 0").log, expected)
    assert fit.restrict("b = 0").bayes_factor(fit.restrict("0 = 2 * b & a = 0")) > 0
    assert fit.restrict("b > 0").prior.marginal("a").std() == 1
    with pytest.warns(br.BayesRegWarning, match="Bartlett"):
        br.bayes_ols("y ~ a", data, {"a": (0, 1e4)}).restrict("a > 0").bayes_factor("a = 0")
    wide = br.bayes_ols("y ~ a + b + c", data, {"a": (0, 1e4), "b": (0, 1e4), "c": (0, 1)})
    assert wide.restrict("a = b").bayes_factor("c = 0") > 0  # and no warning


def test_empty_things(data):
    fit = br.bayes_ols("y ~ a", data, "g", absorb="g")
    assert fit.get_prediction(data[:0]).summary_frame().shape == (0, 6)
    null = br.bayes_ols("y ~ 1", data, absorb="g")
    assert_allclose(fit.bayes_factor(null).log, fit.bayes_factor("a = 0").log)
    options = {"absorb": "g", "cov_type": "cluster", "cov_kwds": {"groups": "g"}}
    assert br.bayes_ols("y ~ 1", data, **options).params.empty


def test_a_prior_with_almost_no_degrees_of_freedom(data):
    prior = br.bayes_ols("y ~ a", data, br.Conjugate(0, V=1, nu=0.002, s2=1)).prior
    assert prior.sample(100, 0).notna().all(axis=None)
    assert_allclose(prior.prob("a * Intercept > 0"), 0.5, atol=0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d, f: br.bayes_ols("y ~ a", d.assign(y=d.y * 1e-100, a=d.a * 1e100)), "units of a"),
        (lambda d, f: br.bayes_ols("y ~ a", d.assign(y=d.y * 1e150)), "Rescale"),
        (lambda d, f: br.Normal(0, sd=1e160), "too extreme"),
        (lambda d, f: br.Normal(0, sd=1, nu=1e300, s2=1), "between"),
        (lambda d, f: br.GPrior(10**400), "between"),
        (lambda d, f: br.HyperG(1e12), "between"),
        (lambda d, f: f.restrict("a > 1e200"), "beyond"),
        (lambda d, f: f.restrict("a > 1e8"), "so far"),
        (lambda d, f: f.sigma.cdf("x"), "must be a number"),
        (lambda d, f: f.sample(1e12), "at most"),
        (lambda d, f: f.sensitivity(scales=[1, [2]]), "must be a number"),
        (lambda d, f: f.get_prediction().conf_int(0.1), "alpha=0.1"),
        (lambda d, f: br.compare(f, f, names=3), "list of 2"),
        (lambda d, f: br.compare(f, f, prior_probs=pd.Series({"x": 1, "z": 2})), "nonnegative"),
    ],
)
def test_limits_and_bad_arguments(data, call, message):
    with pytest.raises(br.BayesRegError, match=message):
        call(data, br.bayes_ols("y ~ a", data, {"a": (0, 1)}))
