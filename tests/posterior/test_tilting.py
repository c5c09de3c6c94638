import math

import numpy as np
import pytest
from scipy import integrate, special, stats

from bayesreg.exceptions import BayesRegError
from bayesreg.posterior.truncated.tilting import Polytope

INF = np.inf
DFS = [INF, 1e14, 541, 3, 0.5]
TRIANGLE = [[1, 0], [0, 1], [1, 1]]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def equicorrelated(d, rho):
    return np.linalg.cholesky(np.full((d, d), rho) + (1 - rho) * np.eye(d))


def assert_probability(polytope, expected, rng):
    log_p, error = polytope.log_probability(rng)
    assert error < 1.5e-3
    assert abs(log_p - expected) < 5 * error + 1e-6


def brute_force(matrix, lower, upper, df, rng, size=400_000):
    radius = np.ones(size) if df == INF else np.sqrt(rng.chisquare(df, size) / df)
    z = rng.standard_normal((size, matrix.shape[1])) / radius[:, None]
    inside = ((z @ matrix.T > lower) & (z @ matrix.T < upper)).all(axis=1)
    return z[inside], radius[inside], inside.mean()


@pytest.mark.parametrize("df", DFS)
def test_cones_with_known_probabilities(df, rng):
    assert_probability(Polytope(equicorrelated(5, 0.5), 0, INF, df), -np.log(6), rng)
    ordered = np.diff(np.eye(8), axis=0)
    assert_probability(Polytope(ordered, 0, INF, df), -np.log(math.factorial(8)), rng)
    every_pair = [np.eye(5)[j] - np.eye(5)[i] for j in range(5) for i in range(j)]
    assert_probability(Polytope(every_pair, 0, INF, df), -np.log(120), rng)
    wedge = [[1e-200, 1e-206], [-1e200, 1e194]]
    assert_probability(Polytope(wedge, 0, INF, df), np.log(1e-6 / np.pi), rng)


@pytest.mark.parametrize("df", DFS)
@pytest.mark.parametrize("side", [1e-4, 1e-12])
def test_a_tiny_triangle_is_its_area_times_the_density(df, side, rng):
    triangle = Polytope(TRIANGLE, [0, 0, -INF], [INF, INF, side], df)
    assert_probability(triangle, np.log(side**2 / 2 / (2 * np.pi)), rng)
    z, _ = triangle.sample(3000, rng)
    for share in [z[:, 0] / side, z[:, 1] / side, 1 - z.sum(axis=1) / side]:
        assert stats.kstest(share, stats.beta(1, 2).cdf).pvalue > 1e-4


@pytest.mark.parametrize("bound", [70, 1e5])
def test_a_remote_normal_corner(bound, rng):
    corner = Polytope(np.eye(2), [bound, -INF], [INF, -bound], INF)
    assert corner.log_probability(rng)[0] == pytest.approx(2 * special.log_ndtr(-bound), rel=1e-12)
    z, radius = corner.sample(3000, rng)
    uniform = np.exp(special.log_ndtr(-z[:, 0]) - special.log_ndtr(-bound))
    assert stats.kstest(uniform, "uniform").pvalue > 1e-4
    assert (radius == 1).all()


@pytest.mark.parametrize(("df", "bound"), [(0.5, 1e6), (3, 50), (541, 1e4), (1e5, 60)])
def test_a_remote_t_corner_against_quadrature_over_the_radius(df, bound, rng):
    log_s = np.linspace(-60, 40, 40_001) / np.sqrt(df + 1) - np.log1p(3 * bound**2 / df) / 2
    s = np.exp(log_s)
    log_joint = stats.chi.logpdf(s * df**0.5, df) + np.log(df) / 2 + log_s
    log_joint += 3 * special.log_ndtr(-bound * s)
    corner = Polytope(np.eye(3), bound, INF, df)
    assert_probability(corner, special.logsumexp(log_joint) + np.log(log_s[1] - log_s[0]), rng)
    z, radius = corner.sample(5000, rng)
    cdf = integrate.cumulative_trapezoid(np.exp(log_joint - log_joint.max()), initial=0)
    assert stats.kstest(np.interp(radius, s, cdf / cdf[-1]), "uniform").pvalue > 1e-4
    assert (z > bound).all()


@pytest.mark.parametrize("seed", range(16))
def test_random_regions_against_brute_force(seed):
    rng = np.random.default_rng(seed)
    m, rank, df = rng.integers(1, 7), rng.integers(1, 4), [INF, 20, 3, 0.7][seed % 4]
    matrix = rng.normal(size=(m, rank)) @ rng.normal(size=(rank, 4))
    middle, reach = matrix @ rng.normal(size=4) / 2, np.linalg.norm(matrix, axis=1)
    lower = middle - reach * rng.uniform(0.1, 1, m)
    upper = np.where(rng.random(m) < 0.5, middle + reach * rng.uniform(0.1, 1, m), INF)
    expected, expected_radius, p = brute_force(matrix, lower, upper, df, rng)
    polytope = Polytope(matrix, lower, upper, df)
    log_p, error = polytope.log_probability(rng)
    assert abs(log_p - np.log(p)) < 4 * np.hypot(error, np.sqrt((1 - p) / len(expected)))
    z, radius = polytope.sample(10_000, rng)
    assert ((z @ matrix.T > lower) & (z @ matrix.T < upper)).all()
    for ours, theirs in zip([*z.T, radius], [*expected.T, expected_radius], strict=True):
        assert stats.ks_2samp(ours, theirs, method="asymp").pvalue > 1e-4


@pytest.mark.parametrize("df", DFS)
def test_thirty_inequalities_can_be_sampled(df, rng):
    matrix = equicorrelated(30, 0.5)
    z, _ = Polytope(matrix, 1, INF, df).sample(500, rng)
    assert (z @ matrix.T > 1).all()


def test_thirty_inequalities_against_their_common_factor(rng):
    s, common = np.linspace(0.002, 5, 600)[:, None], np.linspace(-8, 9, 400)
    joint = stats.chi.pdf(s, 3, scale=3**-0.5) * stats.norm.pdf(common)
    joint *= special.ndtr(common - s * 2**0.5) ** 30
    expected = np.log(np.trapezoid(np.trapezoid(joint, common), s[:, 0]))
    assert_probability(Polytope(equicorrelated(30, 0.5), 1, INF, 3), expected, rng)


def test_the_stated_error_is_the_real_one(rng):
    polytope = Polytope(equicorrelated(4, 0.5), 0, INF, 5)
    log_p, error = np.transpose([polytope.log_probability(rng) for _ in range(100)])
    assert 0.7 < np.sqrt(np.mean((log_p + np.log(5)) ** 2) / np.mean(error**2)) < 1.4


def test_rank_one_is_exact(rng):
    polytope = Polytope([[3, 4], [-6, -8], [0, 0]], [5, -20, -1], [INF, INF, 1], 7)
    expected = np.log(stats.t.cdf(2, 7) - stats.t.cdf(1, 7))
    assert polytope.log_probability(rng) == (pytest.approx(expected, rel=1e-12), 0)


def test_no_restriction(rng):
    everything = Polytope(np.eye(2), -INF, INF, 4)
    assert everything.log_probability(rng) == (0, 0)
    assert stats.kstest(everything.sample(3000, rng)[0][:, 1], stats.t(4).cdf).pvalue > 1e-4
    assert everything.sample(0, rng)[0].shape == (0, 2)


@pytest.mark.parametrize(
    ("matrix", "lower", "upper"),
    [
        ([[1, 0]], 1, 1),
        ([[0, 0]], 0, 1),
        ([[1, 2], [3, 6]], [1, -INF], [INF, 3]),
        (TRIANGLE, [0, 0, -INF], [INF, INF, 0]),
        (TRIANGLE, [0, 0, -INF], [INF, INF, -1e-12]),
        (TRIANGLE, [0.1, 0.2, -INF], [INF, INF, 0.1 + 0.2]),
        (TRIANGLE, [5, 5, -INF], [INF, INF, 1]),
    ],
)
def test_empty_regions(matrix, lower, upper, rng):
    polytope = Polytope(matrix, lower, upper, 5)
    assert polytope.log_probability(rng) == (-INF, 0)
    with pytest.raises(BayesRegError, match="No value satisfies"):
        polytope.sample(1, rng)


def test_hopeless_and_invalid_regions_are_refused(rng):
    with pytest.raises(BayesRegError, match="too thin or too remote"):
        Polytope(rng.normal(size=(200, 30)), -1e-3, INF, 0.5).sample(10_000, rng)
    with pytest.raises(BayesRegError, match="finite weights"):
        Polytope([[np.nan]], 0, 1, 5)


@pytest.mark.parametrize("ratio", [1e4, 1e8, 1e12])
def test_a_triangle_on_coefficients_of_very_different_scale(ratio, rng):
    share, _ = integrate.quad(lambda b: (1 - b) * stats.norm.pdf(b), 0, 1)
    triangle = Polytope(np.multiply(TRIANGLE, [ratio, 1]), [0, 0, -INF], [INF, INF, 1], INF)
    assert_probability(triangle, np.log(share * stats.norm.pdf(0) / ratio), rng)


@pytest.mark.parametrize("seed", range(5))
def test_rounding_in_dependent_rows_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(300, 7)))[0].T
    every_pair = [axes[j] - axes[i] for j in range(7) for i in range(j)]
    assert_probability(Polytope(every_pair, 0, INF, 9), -np.log(5040), rng)
    cycle = axes - np.roll(axes, 1, axis=0)
    assert Polytope(cycle, 0, INF, 9).log_probability(rng) == (-INF, 0)
    one = Polytope(np.outer([0.1, -7, 3], every_pair[0]), -1, 1, 9)
    assert one.log_probability(rng)[1] == 0
