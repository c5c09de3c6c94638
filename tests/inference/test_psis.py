"""Pareto smoothing of whole blocks, against arviz-stats and against the block size."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats

import bayesreg as br
from bayesreg.inference.psis import smoothed_loo
from bayesreg.posterior.base import Sample


@pytest.mark.parametrize("draws", [32, 225, 1000, 4000])
def test_smoothing_matches_arviz(draws):
    rng = np.random.default_rng(draws)
    values = -((rng.normal(size=(draws, 30)) * np.geomspace(0.01, 4, 30) + 1) ** 2) / 2
    log_weights, k = array_stats.psislw(values.T.copy())
    densities, pareto_k = smoothed_loo(values)
    assert pareto_k == pytest.approx(k, abs=1e-8)
    assert densities == pytest.approx(special.logsumexp(log_weights + values.T, axis=1), abs=1e-9)


def test_rows_without_a_tail_to_fit():
    values = np.tile([np.nan, -2.0], (100, 1))
    densities, k = smoothed_loo(values)
    assert np.isnan([densities[0], k[0]]).all()
    assert densities[1] == pytest.approx(-2)
    assert smoothed_loo(np.random.default_rng(0).normal(size=(10, 1)))[1] == np.inf


def test_loo_never_holds_every_row_at_every_draw():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=3000), "g": rng.integers(100, size=3000)})
    data["y"] = data.x + np.sin(data.g) + rng.normal(size=3000)
    fit = br.bayes_ols("y ~ x", data, errors=br.RandomIntercept("g"))
    tracemalloc.start()
    loo = fit.loo()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000 * 4000 / 4
    assert loo.elpd == pytest.approx(-3000 * np.log(2 * np.pi * np.e) / 2, rel=0.05)


def test_random_intercept_likelihood_is_the_conditional_normal():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(12, 2)), columns=["y", "x"])
    data = data.assign(g=[0, 1, 1, 2, 2, 2, 3, 3, 3, 3, 1, 4], w=rng.uniform(0.2, 5, 12))
    fit = br.bayes_ols("y ~ x", data, errors=br.RandomIntercept("g"), weights="w")
    likelihood = fit.problem.likelihood
    sample = Sample(np.array([[0.3, -1.0]]), {"sigma2": np.array([2.0]), "tau": np.array([1.5])})
    shared = np.equal.outer(*[data.g.to_numpy()] * 2) * 1.5**2 / data.w.mean()
    precision = np.linalg.inv(2 * (np.diag(1 / data.w) + shared))
    errors = precision @ (data.y - 0.3 + data.x) / np.diag(precision)
    expected = stats.norm.logpdf(errors, scale=np.diag(precision) ** -0.5)
    assert likelihood.log_likelihood(sample, likelihood.rows)[0] == pytest.approx(expected)
