"""`cluster=` against n × n algebra."""

import pickle

import numpy as np
import pandas as pd
import pytest
from dense_cr2 import DenseCR2
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayesreg as br

pytestmark = pytest.mark.slow
SLOPES = ["treat", "x", "z"]
FORMULA = "y ~ treat + x + z"


def make_panel(n=360, states=14, seed=0):
    """Unequal states, three of them treated, with counties inside them and workers who move."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "z", "e"])
    data["state"] = (states * rng.uniform(size=n) ** 1.7).astype(int)
    data["year"], data["w"] = rng.integers(0, 6, n), rng.lognormal(size=n)
    data["county"] = 3 * data.state + rng.integers(0, 3, n)
    data["worker"] = np.where(rng.uniform(size=n) < 0.8, data.county, rng.integers(0, 60, n))
    data["family"] = rng.integers(0, n // 3, n)
    data["treat"] = 1.0 * (data.state.isin([1, 4, 6]) & (data.year > 2))
    data["y"] = data.treat + data.x + data.e + np.sin(data.state * data.year)
    return data


PANEL = make_panel()


@pytest.fixture(scope="module")
def fit():
    return br.bayes_ols(FORMULA, PANEL, cluster="state")


@pytest.fixture(scope="module")
def dense():
    return DenseCR2(FORMULA, PANEL, "state")


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cluster", ["state", "family"])
@pytest.mark.parametrize("absorb", [[], ["county"], ["year"], ["worker"], ["family"]], ids=str)
def test_intervals_equal_dense_algebra(absorb, cluster, weights):
    options = {"cluster": cluster, "weights": weights}
    fit = br.bayes_ols(FORMULA, PANEL, absorb=absorb or None, **options)
    dense = DenseCR2(FORMULA + "".join(f" + C({f})" for f in absorb), PANEL, **options)
    assert_allclose(fit.conf_int().loc[SLOPES], dense.intervals(SLOPES), rtol=1e-8)
    eta = fit.problem.likelihood.full_sandwich.hotelling(np.eye(len(fit.params))[-2:])[0] + 1
    assert_allclose(eta, dense.eta(dense.weights("x", "z")), rtol=1e-8)


def test_every_linear_quantity_has_its_own_df(fit, dense):
    treat, gap = dense.t([0, 1, 0, 0]), dense.t([0, 1, -4, 0])
    assert treat.args[0] < 3 < dense.t([0, 0, 1, 0]).args[0] / 2
    assert_allclose(fit.pvalues["treat"], 2 * treat.cdf(0))
    assert_allclose(fit.bse["treat"], treat.std())
    assert_allclose(np.diag(fit.cov_params()), fit.bse**2)
    assert_allclose(fit.marginal("treat - 4*x").interval(0.9), gap.interval(0.9))
    assert_allclose(fit.marginal("exp(treat)").interval(0.9), np.exp(treat.interval(0.9)))
    assert_allclose(fit.prob("treat - 4*x > -3"), gap.sf(-3))
    table = fit.compare_ols()
    assert_allclose(table[["ols_ci_lower", "ols_ci_upper"]], dense.intervals(dense.names))
    assert_allclose(table["ols_se"] ** 2, np.diag(dense.cov(np.eye(4))))
    assert_allclose(pickle.loads(pickle.dumps(fit)).conf_int(), fit.conf_int())


def test_predictions(fit, dense):
    new = PANEL.head(40)
    ts = [dense.t([1, *row]) for row in new[SLOPES].to_numpy()]
    prediction = fit.get_prediction(new)
    assert_allclose(prediction.conf_int(), [t.interval(0.95) for t in ts])
    df, loc, scale = np.transpose([t.args for t in ts])
    variance = scale**2 + dense.s2
    df = variance**2 / (scale**4 / df + dense.s2**2 / 13)
    assert_allclose(prediction.conf_int(obs=True).T, stats.t.interval(0.95, df, loc, variance**0.5))


def test_other_questions_have_the_least_df_of_their_coefficients(fit, dense):
    for first, second in [("x", "z"), ("treat", "x")]:
        C = dense.weights(first, second)
        df = min(dense.eta(c[None]) for c in C)
        joint = stats.multivariate_t(C @ dense.b, dense.cov(C), df, seed=0)
        a, b = joint.rvs(400_000).T
        ends = np.quantile(a * b, [0.01, 0.99])
        assert abs(fit.prob(f"{ends[0]} < {first} * {second} < {ends[1]}") - 0.98) < 0.002
        p, q = np.quantile(a, 0.02), np.quantile(b, 0.98)
        found = fit.prob(f"{first} > {p} & {second} < {q}")
        assert abs(found - np.mean((a > p) & (b < q))) < 0.0015


def test_normal_prior_times_the_coefficients_own_t(fit, dense):
    stated = br.bayes_ols(FORMULA, PANEL, {"treat": (0.2, 0.5)}, cluster="state")
    t = dense.t([0, 1, 0, 0])

    def moment(power, lower=-9):
        def f(x):
            return x**power * t.pdf(x) * stats.norm.pdf(x, 0.2, 0.5)

        return integrate.quad(f, lower, 9, epsabs=0, epsrel=1e-11)[0]

    mean, cov = moment(1) / moment(0), dense.cov(np.eye(4))[1]
    assert_allclose(stated.params, dense.b + cov / cov[1] * (mean - dense.b[1]), rtol=1e-8)
    assert_allclose(stated.bse["treat"] ** 2, moment(2) / moment(0) - mean**2, rtol=1e-8)
    assert_allclose(float(stated.bayes_factor("treat = 0")), moment(0) / t.pdf(0), rtol=1e-8)
    above = moment(0, 1) / moment(0) / stats.norm.sf(1, 0.2, 0.5)
    assert_allclose(float(stated.bayes_factor("treat > 1")), 1 / above, rtol=1e-7)
    assert_allclose(stated.get_prediction(PANEL[:5]).predicted_mean, stated.fittedvalues[:5])
    wide = br.bayes_ols(FORMULA, PANEL, {"treat": (0, 1e5), "x": (0, 1e5)}, cluster="state")
    assert_allclose(wide.conf_int(), fit.conf_int(), rtol=1e-5)
    flat = fit.get_prediction(PANEL[:30]).conf_int(obs=True)
    assert_allclose(np.diff(wide.get_prediction(PANEL[:30]).conf_int(True)), np.diff(flat), 0.01)


def test_restrictions(fit, dense):
    equal, reduced = fit.restrict("x = z"), DenseCR2("y ~ treat + I(x + z)", PANEL, "state")
    expected = reduced.intervals(["treat", "I(x + z)", "I(x + z)"])
    assert_allclose(equal.conf_int().loc[SLOPES], expected)
    assert_allclose(np.diag(equal.cov_params()), equal.bse**2)
    t = dense.t([0, 1, 0, 0])
    expected = t.isf(t.sf(1) * np.array([0.975, 0.025]))
    assert_allclose(fit.restrict("treat > 1").conf_int().loc["treat"], expected)
    assert_allclose(fit.restrict("x > -1e6").conf_int(), fit.conf_int(), rtol=1e-6)
    both = fit.restrict("x > 1 & z > 0")
    assert (both.sample(100, 0)[["x", "z"]].min() > [1, 0]).all()
    assert (both.conf_int().loc[["x", "z"], 0] > [1, 0]).all()
