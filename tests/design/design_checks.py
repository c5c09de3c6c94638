"""What the design tests share."""

from numpy.testing import assert_allclose

import bayesreg as br

PROPER = br.Conjugate(0, V=1, nu=3, s2=1)  # fits tiny and collinear data too


def chunked(frame, size):
    return lambda: (frame.iloc[start : start + size] for start in range(0, len(frame), size))


def assert_same(actual, expected):
    """Two fits have the same columns, number of rows and posterior."""
    assert actual.model.exog_names == expected.model.exog_names
    assert (actual.nobs, actual.df_resid) == (expected.nobs, expected.df_resid)
    assert_allclose(actual.params, expected.params, rtol=1e-9, atol=1e-11)
    assert_allclose(actual.cov_params(), expected.cov_params(), rtol=1e-9, atol=1e-11)
    assert_allclose(actual.scale, expected.scale, rtol=1e-9)
