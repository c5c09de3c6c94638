"""Random intercepts, through θ = log τ². A group worth W rows keeps 1/(1 + τ²W) of its mean."""

import numpy as np

from bayesreg.arrays import Array, Indices
from bayesreg.inference.errors.structure import Structure, Whitened, compress
from bayesreg.priors.hyper import HalfCauchyDensity
from bayesreg.sufficient import GroupMeans


def split(xy: Array, weights: Array, codes: Indices) -> tuple[GroupMeans, Array]:
    """The weighted group means, and weighted deviations that are exactly 0 where none vary."""
    totals = np.bincount(codes, weights).astype(float)
    member = np.empty(len(totals), dtype=np.intp)
    member[codes] = np.arange(len(codes))
    gaps = xy - xy[member][codes]
    offsets = np.column_stack([np.bincount(codes, weights * gap) for gap in gaps.T])
    offsets = offsets / totals[:, None]
    within = (gaps - offsets[codes]) * np.sqrt(weights)[:, None]
    return GroupMeans(totals, xy[member] + offsets, np.bincount(codes) == 1), compress(within)


class Grouped(Structure):
    """Groups of equal weight are factored together, so a balanced panel is quick for any G."""

    size = 1

    def __init__(self, groups: GroupMeans, within: Array, name: str, mean_weight: float) -> None:
        self.name, self._within = name, within.T
        order = np.argsort(groups.weights)
        self._totals, first, self._counts = np.unique(
            groups.weights[order] / mean_weight, return_index=True, return_counts=True
        )
        rows = (groups.means * np.sqrt(groups.weights)[:, None])[order]
        blocks = [compress(block) for block in np.split(rows, first[1:])]
        self._between = np.ascontiguousarray(np.vstack(blocks).T)  # long runs multiply faster
        self._block = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
        self.height = len(within) + len(self._block)

    def whiten(self, theta: Array) -> Whitened:
        inflation, (width, top) = 1 + np.exp(theta) * self._totals, self._within.shape
        columns = np.empty((len(theta), width, self.height))
        columns[:, :, :top] = self._within
        roots = np.sqrt(inflation).take(self._block, axis=1)
        np.divide(self._between, roots[:, None, :], out=columns[:, :, top:])
        return Whitened(columns.mT, np.log(inflation) @ (self._counts / -2))

    def log_prior(self, theta: Array) -> Array:
        return HalfCauchyDensity().log_density(theta[:, 0])

    def named(self, theta: Array) -> dict[str, Array]:
        return {self.name: np.exp(theta[:, 0] / 2)}

    def starts(self) -> Array:
        return np.array([[-np.log(self._totals[-1])], [4 - np.log(self._totals[0])]])
