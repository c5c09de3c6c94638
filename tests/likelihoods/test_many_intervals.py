"""The short cuts behind predictive intervals, against the whole mixtures that they stand for."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import bayesreg as br
from bayesreg.likelihoods import autoregressive

pytestmark = pytest.mark.slow


def predictive(fit, obs, count=40):
    likelihood = fit.problem.likelihood
    rows = likelihood.design.rows()
    return likelihood.predictive(fit.solution.posterior, rows, slice(count), fitted=True, obs=obs)


@pytest.mark.parametrize("errors", [br.StudentT(), br.Heteroskedastic("lotsize")])
@pytest.mark.parametrize("n", [30, 546])
def test_intervals_from_draws(errors, n):
    data = br.datasets.load("houses").sample(n, random_state=0)
    fit = br.bayes_ols("price ~ lotsize + bedrooms", data, errors=errors)
    new, mean = predictive(fit, True), predictive(fit, False)
    lower, upper = new.interval(0.05)
    assert np.r_[new.cdf(lower), new.sf(upper)] == pytest.approx(0.025, abs=1e-4)
    values = fit.solution.posterior.draws.beta @ fit.problem.likelihood.rows.X[:40].T
    expected = np.quantile(values, [0.025, 0.975], axis=0, method="inverted_cdf")
    assert np.array(mean.interval(0.05)) == pytest.approx(expected, rel=1e-6)
    assert mean.std() == pytest.approx(values.std(axis=0, ddof=1))


@pytest.mark.parametrize("obs", [False, True])
def test_averaged_intervals_leave_the_right_tails(obs):
    marginals = predictive(br.bma("y ~ .", br.datasets.load("crime")), obs)
    lower, upper = marginals.interval(0.05)
    assert np.r_[marginals.cdf(lower), marginals.sf(upper)] == pytest.approx(0.025, abs=1e-4)


@pytest.mark.parametrize("obs", [False, True])
@pytest.mark.parametrize("prior", ["g", "hyper-g"])
def test_many_averaged_intervals_survive_collinear_columns(prior, obs):
    rng = np.random.default_rng(1)
    X = 1000 + rng.normal(size=(100, 1)) + 1e-4 * rng.normal(size=(100, 13))
    data = pd.DataFrame(X * np.logspace(-6, 6, 13)).add_prefix("x")
    data["y"] = 1e4 * (X[:, 0] - X[:, 1]) + X[:, 2] + rng.normal(size=100)
    marginals = predictive(br.bma("y ~ .", data, prior), obs, 100)
    lower, upper = marginals.interval(0.05)
    assert np.r_[marginals.cdf(lower), marginals.sf(upper)] == pytest.approx(0.025, abs=1e-3)


@pytest.mark.parametrize("alpha", [0.005, 0.5])
@pytest.mark.parametrize("df", [None, 1, 3])
def test_intervals_far_from_a_small_sample(df, alpha):
    data = br.datasets.load("houses").sample(12, random_state=1)
    fit = br.bayes_ols("price ~ lotsize", data, errors=br.StudentT(df))
    prediction = fit.get_prediction({"lotsize": [5000, 1e5, -1e8]})
    lower, upper = prediction.conf_int(obs=True, alpha=alpha).T
    tails = np.r_[prediction.cdf(lower), 1 - prediction.cdf(upper)]
    assert tails == pytest.approx(alpha / 2, rel=0.02)


@pytest.mark.parametrize("units", [2, 6])
def test_units_are_forecast_together_as_they_are_alone(units):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"unit": np.repeat(range(units), 45), "t": np.tile(range(45), units)})
    data["y"] = signal.lfilter([1], [1, -0.5, -0.3], rng.normal(size=len(data)))
    fit = br.bayes_ols("y ~ 1", data[data.t < 40], errors=br.AR(3), unit="unit", time="t")
    future = data[data.t >= 40]
    alone = pd.concat([fit.get_prediction(g).summary_frame() for _, g in future.groupby("unit")])
    pd.testing.assert_frame_equal(fit.get_prediction(future).summary_frame(), alone, atol=1e-3)


def test_far_forecasts_lose_nothing_by_forgetting_the_past(monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=600)})
    data["y"] = data.x + signal.lfilter([1], [1, -0.5, -0.1], rng.normal(size=600))
    fit = br.bayes_ols("y ~ x", data[:300], errors=br.AR(2))
    quick = fit.get_prediction(data[300:]).conf_int(obs=True)
    monkeypatch.setattr(autoregressive, "memory", lambda *_: np.inf)
    assert quick == pytest.approx(fit.get_prediction(data[300:]).conf_int(obs=True), abs=1e-3)


@pytest.mark.parametrize("obs", [False, True])
@pytest.mark.parametrize("alpha", [0.005, 0.05])
def test_many_intervals_of_an_exact_average_are_exact(alpha, obs):
    data = br.datasets.load("crime").select_dtypes("number")
    fit = br.bma("y ~ .", data.drop(columns=data.columns.drop("y")[11:]))
    new = data.sample(120, replace=True, random_state=0).mul(np.linspace(1, 1.05, 120), axis=0)
    many = fit.get_prediction(new).conf_int(obs=obs, alpha=alpha)
    few = fit.get_prediction(new[::6]).conf_int(obs=obs, alpha=alpha)
    assert (np.abs(many[::6] - few) < 1e-6 * np.diff(few)).all()


@pytest.mark.filterwarnings("error")
def test_a_row_with_no_spread_among_many_exact_intervals():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 12))).add_prefix("x")
    new = data.mul(np.arange(120) > 0, axis=0)
    ends = br.bma("x0 ~ . - 1", data.assign(x0=data.x0 + data.x1)).get_prediction(new).conf_int()
    assert (ends[0] == 0).all()
