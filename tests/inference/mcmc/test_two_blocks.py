"""The textbook Gibbs sampler, against the exact posterior."""

import numpy as np
import pytest

import bayesreg as br

CRIME = br.datasets.load("crime").head(14)
PRIORS = [
    "flat",
    br.GPrior(2),
    br.Conjugate(0, V=0.5, nu=4, s2=0.1),
    br.Normal({"Ed": 1}, sd={"Ed": 0.01}, nu=3, s2=1),
]


def assert_agree(sampled, exact):
    errors = sampled.diagnostics()["mcse"]
    assert (abs(sampled.params - exact.params) <= 4 * errors.iloc[:-1] + 1e-12).all()
    assert abs(sampled.sigma2.mean() - exact.sigma2.mean()) < 4 * errors["sigma2"]
    np.testing.assert_allclose(sampled.bse, exact.bse, rtol=0.07)


@pytest.mark.parametrize("prior", PRIORS, ids=str)
@pytest.mark.parametrize("formula", ["y ~ Ed + Po1", "y ~ Ed + Po1 | So"])
def test_the_chains_reach_the_exact_posterior(formula, prior):
    exact, sampled = (br.bayes_ols(formula, CRIME, prior, method=m) for m in ("auto", "gibbs"))
    assert_agree(sampled, exact)
    assert_agree(sampled.restrict("Po1 = 0"), exact.restrict("Po1 = 0"))


def test_the_autocorrelation_of_sigma2_is_the_two_block_samplers():
    """E(next σ² | σ²) = (squares + kσ²)/(n + p − 2) is linear in σ², for k = 16 and p = 15."""
    data = br.datasets.load("crime")
    fit = br.GPriorModel.from_formula("y ~ .", data, br.GPrior(1e12)).fit(method="gibbs")
    chains = fit.solution.posterior.stored_draws().parameters["sigma2"].reshape(4, -1)
    found = np.corrcoef(chains[:, 1:].ravel(), chains[:, :-1].ravel())[0, 1]
    assert found == pytest.approx(16 / (47 + 15 - 2), abs=0.06)
