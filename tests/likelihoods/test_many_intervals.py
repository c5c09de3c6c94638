"""The short cuts behind predictive intervals, against the whole mixtures that they stand for."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import bayesreg as br
from bayesreg.likelihoods import autoregressive

pytestmark = pytest.mark.slow


def predictive(fit, obs):
    likelihood = fit.problem.likelihood
    rows = likelihood.design.rows()
    return likelihood.predictive(fit.solution.posterior, rows, slice(40), fitted=True, obs=obs)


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


def test_far_forecasts_lose_nothing_by_forgetting_the_past(monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=600)})
    data["y"] = data.x + signal.lfilter([1], [1, -0.5, -0.1], rng.normal(size=600))
    fit = br.bayes_ols("y ~ x", data[:300], errors=br.AR(2))
    quick = fit.get_prediction(data[300:]).conf_int(obs=True)
    monkeypatch.setattr(autoregressive, "_memory", lambda *_: np.inf)
    assert quick == pytest.approx(fit.get_prediction(data[300:]).conf_int(obs=True), abs=1e-3)
