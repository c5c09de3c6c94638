"""`flat=` leaves terms unshrunk, which is the same as projecting them out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesreg as br

HOUSES = br.datasets.load("houses").head(120)
FORMULA = "log(price) ~ lotsize + bedrooms + bathrooms"
SLOPES = ["lotsize", "bedrooms", "bathrooms"]
G_PRIORS = [br.GPrior, lambda **k: br.GPrior("ric", **k), br.HyperG, br.HyperGN, br.ZellnerSiow]


@pytest.mark.parametrize("prior", G_PRIORS)
def test_a_flat_factor_under_a_g_prior_is_an_absorbed_one(prior):
    fit = br.bayes_ols(f"{FORMULA} + C(garage)", HOUSES, prior(flat="C(garage)"))
    absorbed = br.bayes_ols(FORMULA, HOUSES, prior(), absorb="garage")
    assert_allclose(fit.summary_frame().loc[SLOPES], absorbed.summary_frame(), rtol=1e-8)
    assert_allclose(*(f.bayes_factor("bedrooms = 0").log for f in (fit, absorbed)), rtol=1e-8)
    assert "flat on C(garage)" in repr(fit.prior)


@pytest.mark.parametrize("flat", [["C(garage)", "C(copy)"], ["C(garage)"]])
def test_redundant_columns_change_nothing(flat):
    data = HOUSES.assign(copy=HOUSES.garage > 0)
    with pytest.warns(br.BayesRegWarning, match="no answer"):
        fit = br.bayes_ols(f"{FORMULA} + C(copy) + C(garage)", data, br.HyperG(flat=flat))
    absorbed = br.bayes_ols(FORMULA, data, "hyper-g", absorb="garage")
    assert_allclose(fit.summary_frame().loc[SLOPES], absorbed.summary_frame(), rtol=1e-7)


def test_the_ridge_is_a_sum_over_tau_of_penalised_least_squares():
    fit = br.bayes_ols(FORMULA, HOUSES, br.Ridge(flat=["bedrooms"]))
    X, y = fit.model.exog, fit.model.endog
    penalty, means, logs = np.diag(X.var(axis=0) * [0, 1, 0, 1]), [], []
    for tau in np.geomspace(1e-7, 1e5, 600):
        precision = X.T @ X + penalty / tau**2
        means.append(np.linalg.solve(precision, X.T @ y))
        squares = y @ y - y @ X @ means[-1]
        evidence = -2 * np.log(tau) - np.linalg.slogdet(precision)[1] / 2 - 59 * np.log(squares)
        logs.append(evidence + np.log(tau / (1 + 2 * tau**2)))  # half-Cauchy(0, 1/√2), in log τ
    weights = np.exp(np.array(logs) - max(logs))
    assert_allclose(fit.params, np.average(means, axis=0, weights=weights), rtol=1e-6)


@pytest.mark.parametrize("prior", [br.Lasso, br.Horseshoe])
def test_a_flat_coefficient_moves_one_for_one_with_the_response(prior):
    data = HOUSES.assign(y=np.log(HOUSES.price))
    fits = [
        br.bayes_ols("y ~ lotsize + bedrooms + bathrooms", d, prior(flat="bedrooms"), draws=1000)
        for d in (data, data.assign(y=data.y + 50 * data.bedrooms))
    ]
    gap = fits[1].params - fits[0].params - pd.Series([0, 0, 50, 0], fits[0].params.index)
    assert (gap.abs() < 0.25 * fits[0].bse).all()


def test_flat_is_checked_and_shown():
    assert repr(br.Ridge(2, flat="x")) == "Ridge(scale=2, flat=['x'])"
    assert br.Ridge(flat=[]) == br.Ridge() != br.Ridge(flat="x")
    with pytest.raises(br.PriorError, match="must be a list"):
        br.HyperG(flat=True)
    with pytest.raises(br.PriorError, match="Did you mean 'bedrooms'"):
        br.bayes_ols(FORMULA, HOUSES, br.Lasso(flat="bedroom"))
    everything = br.bayes_ols(FORMULA, HOUSES, br.Horseshoe(flat=SLOPES))
    assert_allclose(everything.conf_int(), br.bayes_ols(FORMULA, HOUSES).conf_int())
