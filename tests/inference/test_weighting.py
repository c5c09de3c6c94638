"""The short cuts to the cross-products of rows under log-linear weights."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bayesreg as br
from bayesreg.inference.weighting import WeightedRows


@pytest.mark.parametrize("continuous", [0, 1, 5])
def test_the_rows_have_the_weighted_cross_products(continuous):
    rng, n = np.random.default_rng(0), 600
    dummies = np.column_stack([np.arange(n) < 3, np.arange(n) % 2])
    Z = np.column_stack([dummies, rng.normal(size=(n, continuous))])
    Z = (Z - Z.mean(axis=0)) / Z.std(axis=0)
    rows = np.column_stack([np.ones(n), dummies, rng.normal(size=(n, 2))])
    weighted = WeightedRows(rows, Z)
    assert weighted.height <= 3 + 2 * 5
    for spread in (0.03, 4, 0.03):
        gamma = rng.normal(0, spread, (80, Z.shape[1]))
        expected = np.einsum("jn,na,nb->jab", np.exp(-gamma @ Z.T), rows, rows)
        lengths, found = np.sqrt(expected.diagonal(0, 1, 2)), weighted(gamma)
        errors = (found.mT @ found - expected) / lengths[:, None] / lengths[:, :, None]
        assert np.abs(errors).max() < 2e-8


def test_the_variance_of_a_rare_level_matches_quadrature():
    rng, rare = np.random.default_rng(0), np.arange(500) < 3
    data = pd.DataFrame({"y": rng.normal(size=500) * (1 + 3 * rare), "rare": 1.0 * rare})
    fit = br.bayes_ols("y ~ rare", data, errors=br.Heteroskedastic("rare", sd=1))
    # Each level's mean integrates out in closed form, and then so does σ².
    z, gamma = (np.array([0, 1]) - rare.mean()) / rare.std(), np.linspace(-1, 2, 600)
    counts, logs = np.array([496, 2]), gamma[:, None] * z
    squares = np.exp(-logs) @ (counts * data.groupby("rare").y.var().to_numpy())
    mass = special.softmax(-(logs @ counts + counts.sum() * np.log(squares) + gamma**2) / 2)
    assert fit.marginal("gamma[rare]").cdf(gamma) == pytest.approx(
        mass.cumsum() - mass / 2, abs=0.035
    )
