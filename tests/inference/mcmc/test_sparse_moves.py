"""The algebra of the horseshoe's sparse moves, against loops and dense matrices."""

import numpy as np
import pytest
from scipy import linalg, stats

from bayesreg.inference.mcmc import gaussian, horseshoe, sparse
from bayesreg.inference.mcmc.scales import HorseshoeLocal, PriorVariances
from bayesreg.inference.mcmc.target import State
from bayesreg.inference.whitening import Whitened
from bayesreg.priors.hyper import HalfCauchyDensity


def test_one_at_a_time_is_the_textbook_loop(monkeypatch):
    monkeypatch.setattr(gaussian, "_RUN", 3)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(6, 8)) + rng.normal(size=(6, 1)), rng.normal(size=6)
    u, precisions = rng.normal(size=(2, 8)), rng.exponential(size=(2, 8))
    sigma2, noise = np.array([[0.5], [3.0]]), np.random.default_rng(1).normal(size=(2, 8))
    expected = u.copy()
    for j, x in enumerate(X.T):
        expected[:, j], total = 0, x @ x + precisions[:, j]
        mean = (y - expected @ X.T) @ x / total
        expected[:, j] = mean + np.sqrt(sigma2[:, 0] / total) * noise[:, j]
    residuals = y - u @ X.T
    gaussian.OneAtATime(X.T).draw(u, residuals, precisions, sigma2, np.random.default_rng(1))
    np.testing.assert_allclose(u, expected)
    np.testing.assert_allclose(residuals, y - expected @ X.T)


@pytest.mark.parametrize("flat", [None, 0, 2])  # None is for the factoring with many rows
def test_each_jump_is_weighed_by_the_marginal_likelihood(flat):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 12)) + 5 * rng.normal(size=(20, 1))
    X[:, 1] = X[:, 0]
    y, W, sigma2 = X[:, 0] + rng.normal(size=20), rng.normal(size=(20, flat or 0)), 1.7
    sizes = np.exp(rng.uniform(-30, np.log(sparse._HUGE), (2, 12)))
    variances, trials = sizes / (X**2).sum(axis=0)
    data, changes = Whitened(np.column_stack([X, W, y])[None]), trials - variances
    if flat is None:
        products = gaussian.Tall(data, variances[None], 0.0).products(0)
    else:
        system = gaussian.System(data, variances[None], 0.0)
        products = gaussian.Wide(system, np.ones(1)).products(0, X.T)
    Q = linalg.null_space(W.T) if flat else np.eye(20)

    def cost(v):  # −2 log p(y)
        covariance = sigma2 * Q.T @ (np.eye(20) + X * v @ X.T) @ Q
        return -2 * stats.multivariate_normal(cov=covariance).logpdf(y @ Q)

    passing, bars = [0, 1, 3, 4, 7, 8, 11], np.empty(12)
    for i in range(12):
        moved = np.where(np.arange(12) == i, trials, variances)
        bars[i] = cost(moved) - cost(variances) + (1e-7 if i in passing else -1e-7)
        variances = moved if i in passing else variances
    assert sparse._accepted(products, 7, sigma2, changes, bars) == passing
    last = Q.T @ np.column_stack([X[:, 7:], y])
    exact = last.T @ np.linalg.solve(Q.T @ (np.eye(20) + X * variances @ X.T) @ Q, last)
    np.testing.assert_allclose(products[7:, 7:], exact, atol=1e-7)


@pytest.mark.parametrize("moves", [horseshoe.TallMoves, horseshoe.WideMoves])
def test_without_information_the_moves_keep_the_prior(moves):
    """τ and the λs start half-Cauchy in many chains, and the likelihood is level."""
    rng, chains, p = np.random.default_rng(0), 20_000, 12
    scales = PriorVariances(p, 10.0, 0.0, True, HalfCauchyDensity(), HorseshoeLocal())
    kernel = moves(rng.normal(size=(6, p + 1)) * rng.uniform(0.2, 2, p + 1), scales, rng)
    kernel.walks[0]._step = 2.0
    t, local = np.log(rng.standard_cauchy((chains, 1)) ** 2), rng.standard_cauchy((chains, p)) ** 2
    state, start = State(t[:, :0], t, np.ones((chains, 1)), 0 * local, local), t.copy()
    for _ in range(2):
        block = kernel._block(local)
        given = lambda _, t: (None, scales.log_prior(t))  # noqa: E731
        kernel._stretch(state, block.slopes, block.edge, kernel.walks[0], given)
        kernel._jump(state, block, [np.zeros((block.slopes.shape[1] + 1,) * 2)] * chains)
    assert np.mean(t != start) > 0.8
    for draws, power in [(np.exp(t), 1), (local, 1), (local.max(axis=1), p)]:
        uniform = stats.halfcauchy.cdf(np.sqrt(draws.ravel())) ** power
        assert stats.kstest(uniform, "uniform").pvalue > 0.001
