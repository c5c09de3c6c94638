"""The robust variance of absorbed effects, which predictions need under HC0 to HC3.

Given β, the effects d'α of a row are off by h'D'Wε, where h = (D'WD)⁻d. With Ω the squares of the
weighted residuals, that has the variance h'(D'ΩD)h, and the covariance h'D'ΩQ with the slopes'
scores. Those are the parts of the sandwich that a dummy for each level would add.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy

from bayesreg._util.arrays import Array, Indices
from bayesreg.likelihoods.sandwich.sums import SumsByKey
from bayesreg.linalg.dummies import Dummies, RobustVariances

_NO_VARIANCE = 1e-12  # an eigenvalue of the slopes' meat, beside its largest


class EffectSums(NamedTuple):
    """Sums of Ω [1 Q] in each level, and of Ω in each pair of levels of different factors."""

    levels: list[SumsByKey]  # one for each factor
    pairs: SumsByKey

    @classmethod
    def of(cls, dummies: Dummies, codes: Indices, omega: Array, Q: Array) -> "EffectSums":
        levels, values = (codes + dummies.starts).T, np.vstack([omega, Q.T * omega]).T
        keys = [a * sum(dummies.sizes) + b for a, b in combinations(levels, 2)]
        pairs = np.array(keys, np.intp).ravel(), np.tile(omega, len(keys))[:, None]
        return cls([SumsByKey.of(own, values) for own in levels], SumsByKey.of(*pairs))

    def merge(self, later: "EffectSums") -> "EffectSums":
        levels = list(map(SumsByKey.merge, self.levels, later.levels))
        return EffectSums(levels, self.pairs.merge(later.pairs))


@dataclass(frozen=True, eq=False)
class RobustEffects:
    """The effects' part of the meat, beside the slopes' own."""

    dummies: Dummies
    sums: EffectSums
    meat: Array  # Q'ΩQ
    correction: float  # the factor on the whole sandwich

    @cached_property
    def _by_level(self) -> Array:
        table = np.zeros((sum(self.dummies.sizes), len(self.meat) + 1))
        for levels, sums in map(SumsByKey.pooled, self.sums.levels):
            table[levels] = sums
        return table

    @cached_property
    def _variances(self) -> RobustVariances:
        (pairs, sums), G = self.sums.pairs.pooled(), len(self._by_level)
        upper = scipy.sparse.csr_array((sums[:, 0], np.divmod(pairs, G)), (G, G))
        meat = upper + upper.T + scipy.sparse.diags_array(self._by_level[:, 0])
        return RobustVariances(self.dummies, scipy.sparse.csr_array(meat))

    @cached_property
    def _covariances(self) -> Array:
        return self.dummies.solve(self._by_level[:, 1:])

    def given_scores(self, codes: Indices) -> tuple[Array, Array]:
        """The slopes of these rows' errors on the scores, and their variances given those."""
        rows = self.dummies.rows(codes)
        covariances = rows @ self._covariances
        slopes = covariances @ np.linalg.pinv(self.meat, _NO_VARIANCE, hermitian=True)
        left = self._variances(rows) - np.vecdot(slopes, covariances)
        return slopes, self.correction * left.clip(0)
