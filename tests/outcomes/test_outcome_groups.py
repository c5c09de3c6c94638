"""Random intercepts in binary and count models, against integration on fine grids."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesreg as br
from bayesreg.inference.mcmc.density import Density
from bayesreg.likelihoods.outcomes import grouped

pytestmark = pytest.mark.slow

BY_GROUP = br.RandomIntercept("g")
UNITS = {"logit": 2, "probit": np.sqrt(np.pi / 2), "poisson": 1}


def brute_force(model, events, size, taus):
    """log p(y), and the posterior weights of the intercept, τ, and each group's level a + v."""
    level, a = (
        np.arange(-14 * taus[-1] ** 0.75, 14 * taus[-1] ** 0.75, 0.01),
        np.linspace(-5, 5, 101),
    )
    if model == "poisson":
        each = stats.poisson.logpmf(events[:, None], np.exp(level.clip(max=30)))
    else:
        log_cdf = special.log_expit if model == "logit" else special.log_ndtr
        each = events[:, None] * log_cdf(level) + (size - events[:, None]) * log_cdf(-level)
    tops = each.max(axis=1)
    each, logs, means = np.exp(each - tops[:, None]), [], []
    for tau in taus:
        normal = np.exp(-(((level[:, None] - a) / tau) ** 2) / 2) * 0.01 / tau / np.sqrt(2 * np.pi)
        integrals = each @ normal + 1e-300
        logs.append(np.log(integrals).sum(axis=0) + stats.expon(0, UNITS[model]).logpdf(tau))
        means.append((each * level) @ normal / integrals - a)
    logs = np.array(logs) + stats.norm.logpdf(a) + np.log(0.1 * np.gradient(taus))[:, None]
    weights = special.softmax(logs)
    effects = np.einsum("tga,ta->g", np.array(means), weights)
    return (
        special.logsumexp(logs) + tops.sum(),
        weights.sum(axis=0) @ a,
        weights.sum(axis=1) @ taus,
        effects,
    )


@pytest.mark.parametrize(
    ("model", "size", "tau"),
    [
        ("logit", 5, 1.5),
        ("probit", 300, 5.0),
        ("logit", 2000, 8.0),
        ("poisson", 1, 3.0),
        ("logit", 40, 0.2),
    ],
)
def test_against_brute_force(model, size, tau):
    rng = np.random.default_rng(2)
    v, g = rng.normal(0, tau, 30), np.arange(30)
    if model == "poisson":
        events = rng.poisson(np.exp(v))
        data = pd.DataFrame({"g": g, "y": events, "n": 1})
    else:
        events = rng.binomial(size, (special.expit if model == "logit" else special.ndtr)(v))
        data = pd.DataFrame(
            {"g": np.r_[g, g], "y": np.repeat([1, 0], 30), "n": np.r_[events, size - events]}
        )
    fitter = getattr(br, f"bayes_{model}")
    fit = fitter("y ~ 1", data[data.n > 0], br.Normal(0, sd=1), errors=BY_GROUP, freq_weights="n")
    evidence, a, mean, effects = brute_force(
        model,
        events,
        size,
        np.geomspace(tau / 12, tau * 3, 40) if tau > 1 else np.linspace(0.005, 0.8, 80),
    )
    assert fit.log_marginal_likelihood == pytest.approx(evidence, abs=0.03)
    assert fit.params.iloc[0] == pytest.approx(a, abs=0.1 * fit.bse.iloc[0])
    assert fit.marginal("tau").mean() == pytest.approx(mean, abs=0.1 * fit.marginal("tau").std())
    found = fit.random_effects
    np.testing.assert_allclose((found["mean"] - effects) / found.sd, 0, atol=0.1)


@pytest.mark.parametrize("model", ["logit", "negbin"])
def test_predictions_margins_and_bayes_factors(model):
    rng = np.random.default_rng(0)
    g, x = np.arange(160) % 20, rng.normal(size=160)
    eta = 0.5 + 0.7 * x + rng.normal(0, 1.5, 20)[g]
    y = rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, 160))
    data = pd.DataFrame({"g": g, "x": x, "y": y if model == "negbin" else y > 1})
    fitter = getattr(br, f"bayes_{model}")
    fit = pickle.loads(pickle.dumps(fitter("y ~ x", data, "g", errors=BY_GROUP, draws=1000)))
    assert "adaptive quadrature" in str(fit.summary())
    assert fit.bayes_factor(fitter("y ~ x", data, "g")).log > 3
    assert fit.bayes_factor("x = 0").log > 0
    assert fit.predict().mean() == pytest.approx(data.y.mean(), rel=0.15)
    slope = (fit.predict(data.assign(x=x + 1e-4)) - fit.predict(data)).mean() / 1e-4
    assert fit.margins("x").summary_frame()["mean"].item() == pytest.approx(slope, rel=1e-3)
    new, draws = {"x": [0, 0], "g": [3, 99]}, fit.sample(1000, seed=0)
    known, unknown = fit.get_prediction(new, "linear").se_mean
    assert unknown == pytest.approx(np.sqrt(draws.Intercept.var() + (draws.tau**2).mean()), rel=0.1)
    assert known < unknown / 1.5
    prediction = fit.get_prediction(new)
    np.testing.assert_allclose(np.exp(prediction.logpdf([0, 0])), prediction.cdf([0, 0]))
    if model == "logit":
        index = draws.Intercept.to_numpy() + draws.tau.to_numpy() * rng.normal(size=(200, 1000))
        assert fit.predict(new)[1] == pytest.approx(special.expit(index).mean(), abs=0.015)


def test_the_prior_predictive_has_not_seen_the_groups_responses():
    rng = np.random.default_rng(0)
    group = np.arange(200) % 4
    y = 1 * (rng.random(200) < np.where(group > 1, 0.9, 0.1))
    data = pd.DataFrame({"y": y, "group": group})
    fit = br.bayes_logit("y ~ 1", data, {"Intercept": (0, 1)}, errors=br.RandomIntercept("group"))
    assert np.ptp(fit.predict(data[:4])) > 0.6
    # By symmetry, success has a prior probability of one half in every group.
    before = fit.prior.get_prediction(data[:4]).predicted_mean
    np.testing.assert_allclose(before, 0.5, atol=0.025)


@pytest.mark.parametrize("model", [br.bayes_probit, br.bayes_negbin])
def test_the_hessian_is_the_slope_of_the_gradient(model, monkeypatch):
    densities, sample = [], grouped.sample_density
    monkeypatch.setattr(
        grouped, "sample_density", lambda *a, **k: densities.append(a) or sample(*a, **k)
    )
    rng = np.random.default_rng(0)
    g, x = rng.integers(15, size=300), rng.normal(size=300)
    y = rng.poisson(np.exp(x / 2 + np.sin(g)) * rng.gamma(2, 0.5, 300))
    data = {"y": y if model is br.bayes_negbin else y > 0, "x": x, "g": g}
    model("y ~ x", data, {"x": (0, 1)}, errors=BY_GROUP, draws=400)
    density, (mode,), *_ = densities[0]
    density = replace(density, runs=[replace(run, nodes=40) for run in density.runs])
    point = mode.centre + mode.root.sum(axis=1)
    for found, expected in zip(
        density.derivatives(point), Density.derivatives(density, point), strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
