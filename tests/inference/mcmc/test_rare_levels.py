"""A variance that depends on a factor with a level of one row, against quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesreg as br


@pytest.mark.parametrize("gap", [0.35, 3.0])  # a line can pass through the nearer row
def test_the_log_variance_of_one_row_has_its_exact_posterior(gap):
    rng, n = np.random.default_rng(0), 300
    X, y = np.column_stack([np.ones(n), rng.normal(size=n)]), rng.normal(size=n)
    X[0, 1] = 2
    beta, (sse,), *_ = np.linalg.lstsq(X[1:], y[1:])
    y[0], leverage = X[0] @ beta + gap, X[0] @ np.linalg.solve(X[1:].T @ X[1:], X[0])
    data = pd.DataFrame({"y": y, "x": X[:, 1], "f": np.arange(n) == 0})
    fit = br.bayes_ols("y ~ x", data, "flat", errors=br.Heteroskedastic("C(f)"))

    # Given γ, the row's error of prediction from the others is Student t.
    gamma = np.linspace(-12, 12, 20_001)
    variance = np.exp(gamma / data.f.std(ddof=0)) + leverage
    weights = np.exp(-(gamma**2) / 8) / np.sqrt(variance)
    weights *= (1 + gap**2 / variance / sse) ** (-(n - 2) / 2)
    pull = np.linalg.solve(X[1:].T @ X[1:], X[0])[1] * gap / variance
    exact = {"gamma[C(f)[T.True]]": gamma, "x": beta[1] + pull}
    table = fit.diagnostics()
    assert table.ess_bulk.min() > 1000
    for name, values in exact.items():
        error = fit.marginal(name).mean() - np.average(values, weights=weights)
        assert abs(error) < 4 * table.mcse[name]
    share = weights[gamma < -0.3].sum() / weights.sum()
    assert fit.prob("gamma[C(f)[T.True]] < -0.3") == pytest.approx(share, abs=0.05)


def with_rare_level(rows):
    rng, n = np.random.default_rng(0), 200
    return pd.DataFrame({"y": rng.normal(size=n), "f": np.arange(n) < rows})


def test_a_level_that_its_own_dummy_fits_keeps_the_prior_of_its_variance():
    data = with_rare_level(1)
    with pytest.warns(br.BayesRegWarning, match="say nothing about its variance"):
        fit = br.bayes_ols("y ~ C(f)", data, "flat", errors=br.Heteroskedastic("C(f)"))
    draws, others = fit.sample(4000), data.y[1:]
    assert stats.kstest(draws["gamma[C(f)[T.True]]"] / 2, "norm").statistic < 0.05
    exact = stats.t(len(others) - 1, others.mean(), others.sem())
    assert stats.kstest(draws["Intercept"], exact.cdf).statistic < 0.04


def test_a_level_of_repeated_rows_gives_a_warning():
    data = with_rare_level(2)
    data.loc[:1, "y"] = 0.1
    with pytest.warns(br.BayesRegWarning, match="collapses to zero"):
        br.bayes_ols("y ~ 1", data, "flat", errors=br.Heteroskedastic("C(f)"))


def test_huge_units_give_no_warning():
    data = with_rare_level(2) * [1e12, 1]
    fit = br.bayes_ols("y ~ 1", data, "flat", errors=br.Heteroskedastic("C(f)"))
    assert abs(fit.params["Intercept"] - data.y.mean()) < 3 * data.y.sem()
