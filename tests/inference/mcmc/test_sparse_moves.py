"""The algebra of the horseshoe's sparse moves, against loops and dense matrices."""

import numpy as np
from scipy import stats

from bayesreg.inference.mcmc import gaussian, sparse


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


def test_each_jump_is_weighed_by_the_marginal_likelihood():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 12)) + 5 * rng.normal(size=(20, 1))
    X[:, 1] = X[:, 0]
    y = X[:, 0] + rng.normal(size=20)
    variances, trials = np.exp(rng.uniform(*sparse._JUMPING, (2, 12))) / (X**2).sum(axis=0)
    root = np.linalg.cholesky(X.T @ X + np.diag(1 / variances))
    root, changes = np.vstack([root, np.linalg.solve(root, X.T @ y)]), 1 / trials - 1 / variances

    def cost(v):  # −2 log p(y), less the prior's determinant, which the bars hold
        normal = stats.multivariate_normal(cov=np.eye(20) + X * v @ X.T)
        return -2 * normal.logpdf(y) - np.log(v).sum()

    passing, bars = [0, 1, 3, 4, 7, 8, 11], np.empty(12)
    for i in range(12):
        moved = np.where(np.arange(12) == i, trials, variances)
        bars[i] = cost(moved) - cost(variances) + (1e-5 if i in passing else -1e-5)
        variances = moved if i in passing else variances
    assert sparse._accepted(root, changes, bars) == passing
