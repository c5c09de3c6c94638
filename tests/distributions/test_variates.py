"""The vectorised generators, against SciPy's distributions."""

import numpy as np
import pytest
from scipy import special, stats

from bayesreg.distributions import variates

N = 100_000


@pytest.mark.parametrize("df", [0.7, 4.0, np.inf])
def test_student_t(df):
    draws = variates.student_t(np.array([[df], [2.0]]), (2, N), np.random.default_rng(0))
    assert stats.kstest(draws[0], "t", (df,)).pvalue > 0.001


def test_gamma():
    shapes = np.array([0.05, 0.9, 1.0, 2.5, 1e4, 1e9, 1e14])
    draws = variates.gamma(shapes, N, np.random.default_rng(0))
    for shape, own in zip(shapes, draws.T, strict=True):
        assert stats.kstest(own, "gamma", (shape,)).pvalue > 0.001


def test_poisson_counts_of_all_sizes_at_once():
    rng = np.random.default_rng(0)
    means = np.array([1e-3, 0.7, 5.9, 6.0, 50, 1e5, 1e12])
    counts = variates.poisson(np.tile(means, (N, 1)).T, rng)
    for mean, own in zip(means, counts, strict=True):
        below, upto = stats.poisson.cdf([own - 1, own], mean)
        assert stats.kstest(rng.uniform(below, upto), "uniform").pvalue > 0.001
    extremes = np.array([0, 1e30, np.inf, np.nan])
    np.testing.assert_array_equal(variates.poisson(extremes, rng), extremes)


@pytest.mark.parametrize("mean", np.geomspace(6, 5000, 12))
def test_poisson_quantiles_are_exact_on_both_sides_of_each_step(mean):
    counts = np.arange(2 * mean + 30).round()
    z = special.ndtri(special.pdtr(counts, mean))
    counts, z = counts[(z > -8.5) & (z < 5)], z[(z > -8.5) & (z < 5)]
    for side in 0, 1:
        found = variates.poisson_quantiles(np.full(len(z), mean), z + (side - 0.5) * 1e-6)
        np.testing.assert_array_equal(found, counts + side)
