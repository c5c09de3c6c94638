"""What the design tests share."""

import numpy as np
from numpy.testing import assert_allclose

from bayesreg.design import RowOptions, capture, from_formula


def build(formula, data, cluster=None, progress="auto", **options):
    options = RowOptions(groups=cluster, **options)
    return from_formula(formula, data, options, capture(0, 1), progress)


def chunked(frame, size):
    return lambda: (frame.iloc[start : start + size] for start in range(0, len(frame), size))


def assert_factor_of(R, columns):
    """R is upper triangular and has the cross products of `columns`."""
    gram = columns.T @ columns
    scale = np.sqrt(np.outer(gram.diagonal(), gram.diagonal())) + 1e-300
    assert not np.tril(R, -1).any()
    assert_allclose(R.T @ R / scale, gram / scale, atol=1e-11)


def assert_same(actual, expected):
    assert actual.names == expected.names
    assert (actual.statistic.n, actual.n_dropped) == (expected.statistic.n, expected.n_dropped)
    assert_factor_of(actual.statistic.R, expected.statistic.R)
    assert_allclose(actual.statistic.log_weight_sum, expected.statistic.log_weight_sum)
    assert_allclose(actual.statistic.weight_sum, expected.statistic.weight_sum)
    if expected.absorbed:
        assert list(actual.levels) == list(expected.levels)
        assert_allclose(actual.statistic.groups.means, expected.statistic.groups.means, atol=1e-11)
        assert_allclose(actual.statistic.groups.weights, expected.statistic.groups.weights)
