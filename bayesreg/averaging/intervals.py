"""Predictive intervals by the thousand, from as few of the mixture's components as will do.

The mean and variance of a prediction are known. A sample of the components that is moved and
stretched to match them has much less error than its size suggests, so a smaller one serves.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array, Mask, single
from bayesreg.averaging.components import Components, FittedModels
from bayesreg.distributions.sampled import StandardMixtures
from bayesreg.distributions.student import t_variance

_MATCHING_GAIN = 4  # matching divides the sampling variance of a quantile by about this
_NEGLIGIBLE_VARIANCE = 4e-8  # an error of 0.0002 sds
_MOST_MOVED, _MOST_STRETCHED = 0.1, 0.05  # in sds; a sample further off has the wrong shape too
_LEAST_VARIANCE = 1e-5  # of a component, over the mixture's; a narrower one may be a spike
_FEWEST, _MOST_VARIANCE = 100, 1 / 250  # components, and the sampling variance of their mean
_SHARES = 0.1, 0.3, 1.0  # of a prediction's variance that the slopes cause
_MOST_DENSE, _FEWEST_ROWS = 45, 64  # slopes and rows for which products of pairs are quickest


class ComponentSample:
    """Some components, and the intervals that they give. `root` gives that of the covariance."""

    def __init__(
        self,
        fitted: FittedModels,
        root: Callable[[], Array],
        components: Components,
        most_share: float,
    ) -> None:
        self._root = root
        self.fitted, self.components, self.df = fitted, components, float(fitted.space.df)
        #: It serves where the slopes cause at most this share of the variance, and noise the rest.
        self.most_share = most_share

    @np.errstate(divide="ignore")  # a quantity that is constant is not trusted
    def intervals(self, A: Array, noise: Array, centre: Array, alpha: float) -> tuple[Array, Mask]:
        """The ends about the `centre` of each Aβ + σ√noise ε, and whether they can be trusted.

        Each of those quantities has variance 1.
        """
        weights = single(self.components.weights)
        moved, loc, variance = self.project(A, noise)
        stretch = (np.square(loc) @ weights + variance @ weights * t_variance(self.df)) ** -0.5
        trusted = (np.abs(moved - centre) < _MOST_MOVED) & (np.abs(stretch - 1) < _MOST_STRETCHED)
        trusted &= variance.min(axis=1) > _LEAST_VARIANCE
        if not trusted.all():
            loc, variance = loc[trusted], variance[trusted]
        scale = np.sqrt(variance, out=variance)
        mixtures = StandardMixtures(self.components.weights, loc, scale, self.df)
        return stretch[trusted] * mixtures.interval(alpha, self.components.variance), trusted

    def project(self, A: Array, noise: Array) -> tuple[Array, Array, Array]:
        """The mean of Aβ, and in single precision each component's gap and squared scale."""
        mean, gaps, variance = self._project(A)
        variance += np.outer(single(noise), single(self.components.squares / self.df))
        return mean, gaps, variance

    def _project(self, A: Array) -> tuple[Array, Array, Array]:
        if len(A) < _FEWEST_ROWS or A.shape[1] > _MOST_DENSE:
            loc, variance = self.components.given(*self.fitted.project(A, self.components.model))
            mean = self.components.weights @ loc
            return mean, single((loc - mean).T), single(variance.T / self.df)
        mean, gaps, products = self._dense
        whitened, (i, j) = single(self._root() @ A.T), np.triu_indices(len(self._root()))
        return A @ mean, whitened.T @ gaps, (whitened[i] * whitened[j]).T @ products

    @cached_property
    def _dense(self) -> tuple[Array, Array, Array]:
        """The components' means and the triangles of their scale matrices, side by side.

        They are those of whitened slopes, so that little cancels in single precision.
        """
        slopes, roots = self.fitted.dense(self.components.model)
        slopes, s2 = self.components.given(slopes, np.ones((len(slopes), 1)))
        mean, whiten = self.components.weights @ slopes, np.linalg.pinv(self._root())
        roots = single(roots.reshape(-1, len(whiten)) @ whiten).reshape(*roots.shape[:2], -1)
        i, j = np.triu_indices(len(self._root()))
        products = (roots.mT @ roots.copy())[:, i, j] * single(s2 / self.df)
        products[:, i != j] *= 2
        return mean, single(((slopes - mean) @ whiten).T), products.T


def samples_to_try(
    fitted: FittedModels, root: Callable[[], Array], rng: np.random.Generator
) -> list[ComponentSample]:
    """Ever larger samples, each as precise as the largest where its `most_share` holds."""
    largest = fitted.fewer_components
    allowed = _MATCHING_GAIN * (largest.variance + _NEGLIGIBLE_VARIANCE)
    samples, size, seed = {}, _FEWEST, rng.integers(2**63)
    for share in _SHARES:
        while size < len(largest.weights):
            sample = largest.thinned(size, np.random.default_rng(seed))
            if sample.variance <= min(allowed / share**2, _MOST_VARIANCE):
                most = np.sqrt(allowed / sample.variance) if sample.variance else 1.0
                samples[size] = ComponentSample(fitted, root, fitted.raked(sample), most)
                break
            size += size // 8
    return [*samples.values(), ComponentSample(fitted, root, largest, 1.0)]
