"""A table of Student's t, for mixtures whose quantiles need its cdf at millions of points."""

from functools import lru_cache

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg.distributions.student import t_cdf, t_ppf
from bayesreg.distributions.tails import log_t_pdf

LEAST_TABULATED = 1e-9  # quantiles further out than this need SciPy's cdf
_STEP = 1 / 256  # of the table, in asinh z; its error is about 1e-11
_TABLE_FLOOR = 1e-19  # the smallest tail area in the table


@lru_cache(maxsize=8)
def _t_table(df: float) -> tuple[Array, ...]:
    """The coefficients of the t's cdf as a cubic Hermite spline in asinh z, lowest power first."""
    half = int(np.arcsinh(-t_ppf(np.array(_TABLE_FLOOR), df)) / _STEP) + 1
    v = np.arange(-half, half + 1) * _STEP
    lower = t_cdf(np.sinh(v[: half + 1]), df)
    cdf = np.concatenate([lower, 1 - lower[-2::-1]])
    slope = np.exp(log_t_pdf(np.sinh(v), df)) * np.cosh(v) * _STEP
    rise = np.concatenate([np.diff(lower), np.diff(lower)[::-1]])
    left, right = slope[:-1], slope[1:]
    return cdf[:-1], left, 3 * rise - 2 * left - right, left + right - 2 * rise


def tabulated_t(z: Array, df: float) -> tuple[Array, Array]:
    """The t's cdf and density from the table, many times faster than SciPy's."""
    table = _t_table(df)
    cells = len(table[0])
    position = np.clip(np.arcsinh(z) / _STEP + cells // 2, 0, cells - 1)
    cell = position.astype(np.intp)
    x = position - cell
    a, b, c, d = (power.take(cell) for power in table)
    d *= x
    c += d
    slope = b + x * (2 * c + d)
    return a + x * (b + x * c), slope / (np.sqrt(1 + z * z) * _STEP)
