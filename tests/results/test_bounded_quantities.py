"""A bounded quantity has its moments, and an unbounded one is not given any that it lacks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import bayesreg as br


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(12, 4)), columns=["a", "b", "z", "y"])
    return frame.assign(g=np.arange(12) % 3, y=frame.y + np.arange(12) % 3, tiny=frame.z / 2000)


@pytest.fixture(scope="module")
def grouped(data):
    return br.bayes_ols("y ~ a + b + z", data, errors=br.RandomIntercept("g"))


def test_the_share_of_variance_between_three_groups_is_exact(grouped):
    tau, share = grouped.marginal("tau"), grouped.marginal("tau^2/(1+tau^2)")
    first, second = (
        integrate.quad(lambda t, k=k: (t * t / (1 + t * t)) ** k * tau.pdf(t), 0, np.inf)[0]
        for k in (1, 2)
    )
    assert_allclose([share.mean(), share.var()], [first, second - first**2], rtol=1e-6)
    assert share.mcse == grouped.prob("tau^2/(1+tau^2) > 0.5").mcse == 0
    assert_allclose(share.sf(0.5), tau.sf(1))


@pytest.mark.parametrize(
    "text", ["exp(z)/(1+exp(z))", "1/(1+exp(-z))", "(3*exp(z)+1)/(2*exp(z)+2) - 0.5"]
)
def test_the_logistic_of_a_t_is_exact(data, text):
    fit = br.bayes_ols("y ~ z", data)
    z, found = stats.t(10, fit.params["z"], fit.bse["z"] * 0.8**0.5), fit.marginal(text)
    mean, square = z.expect(special.expit), z.expect(lambda x: special.expit(x) ** 2)
    assert_allclose([found.mean(), found.var()], [mean, square - mean**2], rtol=1e-6)
    assert_allclose(found.ppf([1e-20, 0.3]), special.expit(z.ppf([1e-20, 0.3])), 1e-6, 1e-15)
    assert_allclose(found.pdf(0.5), 4 * z.pdf(0))


def test_the_share_of_a_simulated_tau(data):
    fit = br.bayes_ols("y ~ a", data, "ridge", errors=br.RandomIntercept("g"))
    tau, share = fit.sample(4000, seed=0)["tau_group"], fit.marginal("tau_group/(1+tau_group)")
    values = tau / (1 + tau)
    assert_allclose([share.mean(), share.std()], [values.mean(), values.std()], atol=0.01)


@pytest.mark.parametrize(
    "text",
    [
        "a**2/(a**2+b**2)",
        "a*b/(a**2+b**2)",
        "(a+b)**2/(a**2+2*b**2)",
        "(a-b)**2/((a-b)**2+z**2)",
        "a/sqrt(a**2+b**2)",
        "abs(a)/(abs(a)+abs(b))",
        "a/(1+abs(a))",
        "sigma2*tau**2/(sigma2*tau**2+sigma2)",
        "sigma2/(sigma2*(1+tau**2))",
        "a**2/(a**2+sigma2*(1+tau**2))",
        "(a/b)**2/(1+(a/b)**2)",
        "exp(a)/(exp(a)+exp(b)+1)",
        "(exp(a)-exp(-a))/(exp(a)+exp(-a))",
        "exp(a+b)/(1+exp(a)*exp(b))",
        "exp(a)/(1+exp(a))**2",
        "exp(a+b)/(1+exp(a+b)) - exp(a)/(1+exp(a))",
        "1/(2 - a**2/(a**2+b**2))",
        "exp(-(a/b)**2)",
        "min(max(a/b,0),1)",
        "a*z*tau**2/(1+tau**2)/(1+z**2)/(1+a**2)",
    ],
)
def test_bounded_quantities_have_the_moments_of_their_draws(grouped, text):
    functions = {"exp": np.exp, "sqrt": np.sqrt, "min": np.minimum, "max": np.maximum}
    values = eval(text, functions, grouped.sample(20_000, seed=1))
    found = grouped.marginal(text)
    assert abs(found.mean() - values.mean()) < 4 * values.std() / 100
    assert_allclose(found.std(), values.std(), rtol=0.04)


@pytest.mark.parametrize(
    "text",
    [
        *["a/b", "a/(1+a)", "a^2/(a^2-b^2)", "a/(a^2+b^2)", "a^2/(a^2+b)", "a^2/(a+b)^2"],
        *["exp(2*z)/(1+exp(z))", "exp(z)/(1-exp(z))", "exp(a)/(1+exp(b))", "tau/(1-tau)"],
        *["max(a/b,0)", "min(a/b,1)", "tau^6/(1+tau^2)", "1/(a^2/(a^2+b^2))", "a^2/(1+b^2)/z^2"],
        "1/(1 - a^2/(a^2+b^2))",
        "1/(3 - (a+b)^2/(a^2+b^2) - 1)",
    ],
)
def test_unbounded_quantities_have_no_sd(grouped, text):
    assert not np.isfinite(grouped.marginal(text).std())


@pytest.mark.parametrize(
    "text",
    [
        "exp(tiny)/(1+exp(tiny))",
        "exp(tiny)/(exp(a)+exp(tiny))",
        "exp(tiny)^2/(exp(-tiny)+exp(tiny))^2",
        "exp(tiny)/sqrt(1+exp(2*tiny))",
    ],
)
def test_overflow_does_no_harm(data, text):
    """The coefficient is in the hundreds, so each quantity is nearly the indicator of its sign."""
    fit = br.bayes_ols("y ~ a + tiny", data)
    assert fit.prob("abs(tiny) > 710") > 0.2
    assert_allclose(fit.marginal(text).mean(), fit.prob("tiny > 0"), atol=0.015)
