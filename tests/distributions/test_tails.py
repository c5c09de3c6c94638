import mpmath as mp
import numpy as np
import pytest
from scipy import stats

from bayesreg.distributions.tails import log_t_interval, log_t_pdf, log_t_sf

DFS = [0.05, 1, 2.5, 30, 541, 20_000, np.inf]


def exact_sf(x, df):
    x = mp.mpf(x)
    if x < 0:
        return 1 - exact_sf(-x, df)
    if df == np.inf:
        return mp.ncdf(-x)
    df = mp.mpf(df)
    return mp.betainc(df / 2, 0.5, 0, df / (df + x * x), regularized=True) / 2


@pytest.mark.parametrize("df", DFS)
def test_tail_matches_mpmath(df):
    points = [-8, -0.3, 0, 1e-9, 2, 29.9, 30.1, 45, 1e3, 1e9, 1e100]
    with mp.workdps(350):
        expected = [float(mp.log(exact_sf(x, df))) for x in points]
    np.testing.assert_allclose(log_t_sf(points, df), expected, rtol=1e-11)


@pytest.mark.parametrize("df", DFS)
def test_interval_matches_mpmath(df):
    pairs = [(-1, 2), (-1e-12, 1e-12), (3, 3 + 1e-9), (1, 1.004), (1, 1.02), (-7, 9), (100, 100.01)]
    pairs += [(50, 60), (1e5, 1e5 + 1e-6), (0, 1e-200)]
    with mp.workdps(500):
        expected = [float(mp.log(exact_sf(a, df) - exact_sf(b, df))) for a, b in pairs]
    lower, upper = np.transpose(pairs)
    np.testing.assert_allclose(log_t_interval(lower, upper, df), expected, rtol=1e-10)
    np.testing.assert_allclose(log_t_interval(-upper, -lower, df), expected, rtol=1e-10)


@pytest.mark.parametrize("df", DFS)
def test_edges(df):
    inf = np.inf
    lower, upper = [-inf, 0, 1, 2, inf, -inf], [inf, inf, 1, 1, inf, -inf]
    np.testing.assert_allclose(log_t_interval(lower, upper, df), [0, np.log(0.5), *[-inf] * 4])
    np.testing.assert_array_equal(log_t_sf([-inf, inf, np.nan], df), [0, -inf, np.nan])
    np.testing.assert_allclose(log_t_pdf([-2, 0, 7], df), stats.t.logpdf([-2, 0, 7], df))


def test_huge_arguments():
    assert log_t_sf(1e300, 1) == pytest.approx(-np.log(np.pi * 1e300), rel=1e-13)
    assert log_t_sf(50, 1e18) == pytest.approx(stats.norm.logsf(50), rel=1e-13)
    assert log_t_interval(100, 100 + 1e-9, 5).shape == ()
