"""Exact predictive intervals, by one Newton step on the whole mixture from a close guess.

Most components have so little weight that their rounding errors in single precision cannot show.
"""

from collections.abc import Callable

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg._util.tolerances import TINY_BLOCK
from bayesreg.averaging.components import FittedModels
from bayesreg.averaging.intervals import ComponentSample
from bayesreg.distributions.sampled import StandardMixtures
from bayesreg.distributions.tabulated import tabulated_t

_LIGHT = 1e-3**2  # a sum of squared weights, which leaves an error of about 1e-6 sds at most
_LONGEST_STEP = 3e-3  # over the narrowest component's scale; the error is about the step's square
_FEWEST = 100  # rows, and light components
_SIDES = np.array([[1.0], [-1.0]])


class WholeMixture:
    """All the components, with the light ones apart. `root` gives that of the covariance."""

    def __init__(self, fitted: FittedModels, root: Callable[[], Array]) -> None:
        whole, self._fitted = fitted.fewer_components, fitted
        order = whole.weights.argsort()
        count = np.searchsorted(np.cumsum(whole.weights[order] ** 2), _LIGHT)
        light, heavy = np.split(order, [count])
        self._share, self._heavy = whole.weights[light].sum(), whole.take(heavy)
        self._light = ComponentSample(fitted, root, whole.take(light), 1.0)

    def pays(self, rows: int) -> bool:
        """Whether it is much quicker than solving in double precision."""
        light, heavy = len(self._light.components.weights), len(self._heavy.weights)
        return rows >= _FEWEST and light > 2 * heavy + _FEWEST

    @np.errstate(all="ignore")
    def mend(self, A: Array, noise: Array, ends: Array, alpha: float) -> tuple[Array, Mask]:
        """The exact (2, m) `ends` of each Aβ + σ√noise ε, and whether the guess was near enough."""
        heavy, narrowest = self._heavy_tails(A, noise, ends)
        tails, pdf = heavy + self._share * (self._light_tails(A, noise, ends) - heavy)
        steps = _SIDES * (alpha / 2 - tails) / pdf
        return ends + steps, (np.abs(steps) < _LONGEST_STEP * narrowest).all(axis=0)

    def _heavy_tails(self, A: Array, noise: Array, ends: Array) -> tuple[Array, Array]:
        """Their probability beyond each end and their density there, and their least scale."""
        heavy, df = self._heavy, self._light.df
        loc, variance = heavy.given(*self._fitted.project(A, heavy.model))
        variance += np.outer(heavy.squares, noise)
        loc, scale = loc.T.copy(), np.sqrt(variance.T.copy() / df)
        found, step = np.empty((2, *ends.shape)), max(TINY_BLOCK // (4 * loc.shape[1]), 1)
        for rows in (slice(i, i + step) for i in range(0, len(A), step)):
            gaps = _SIDES[:, None] * (ends[:, rows, None] - loc[rows])
            cdf, pdf = tabulated_t(gaps / scale[rows], df)
            found[:, :, rows] = cdf @ heavy.weights, pdf / scale[rows] @ heavy.weights
        return found, scale.min(axis=1)

    def _light_tails(self, A: Array, noise: Array, ends: Array) -> Array:
        light = self._light
        mean, gaps, variance = light.project(A, noise)
        mixtures = StandardMixtures(light.components.weights, gaps, np.sqrt(variance), light.df)
        found = mixtures.tails(((ends - mean) * _SIDES).ravel(), np.arange(ends.size))
        return found.reshape(2, *ends.shape)
