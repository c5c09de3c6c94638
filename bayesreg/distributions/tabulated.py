"""Tables of Student's t, for mixtures whose quantiles need its cdf at millions of points."""

from functools import lru_cache
from typing import cast

import numpy as np

from bayesreg._util.arrays import Array, single
from bayesreg.distributions.student import t_cdf, t_ppf
from bayesreg.distributions.tails import log_t_pdf

LEAST_TABULATED = 1e-9  # quantiles further out than this need SciPy's cdf
_STEP = 1 / 256  # of the table, in asinh z; its error is about 1e-11
_TABLE_FLOOR = 1e-19  # the smallest tail area in the table
_ROUGH_CELLS = 2**15  # on each side of zero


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


@lru_cache(maxsize=4)
def _rough_table(dfs: tuple[float, ...]) -> tuple[Array, Array]:
    """Each t's cdf, and density times (1 + |z|)/cells, amid even cells of z / (1 + |z|)."""
    rest = 1 - (np.arange(_ROUGH_CELLS) + 0.5) / _ROUGH_CELLS
    cdf, pdf = table = np.empty((2, len(dfs), 2, _ROUGH_CELLS + 1), np.float32)
    for j, df in enumerate(dfs):
        heights = np.exp(log_t_pdf(1 / rest - 1, df)) / (rest * _ROUGH_CELLS)
        masses = heights / rest
        cdf[j, 1, :-1], pdf[j, 1, :-1] = np.minimum(0.5 + masses.cumsum() - masses / 2, 1), heights
    table[..., 1, -1] = table[..., 1, -2]  # for z = inf
    cdf[:, 0], pdf[:, 0] = 1 - cdf[:, 1, ::-1], pdf[:, 1, ::-1]
    return cast(Array, cdf.ravel()), cast(Array, pdf.ravel())


class RoughT:
    """The t's cdf and density in single precision, at a point within 1.4e-4 of z = 2.

    `df` has one value, or one for each column of z.
    """

    def __init__(self, df: Array) -> None:
        distinct, which = np.unique(df, return_inverse=True)
        self._cdf, self._pdf = _rough_table(tuple(distinct.tolist()))
        self._zero = single((2.0 * which + 1) * (_ROUGH_CELLS + 1))

    def __call__(self, gaps: Array, scale: Array) -> tuple[Array, Array]:
        """Those of t's with this `scale`, at `gaps` from their centres, which it overwrites."""
        cells_a_gap = np.abs(gaps)
        cells_a_gap += scale
        np.divide(_ROUGH_CELLS, cells_a_gap, out=cells_a_gap)
        gaps *= cells_a_gap
        gaps += self._zero
        cell = gaps.astype(np.intp)
        cells_a_gap *= self._pdf.take(cell, mode="clip")
        return self._cdf.take(cell, mode="clip"), cells_a_gap
