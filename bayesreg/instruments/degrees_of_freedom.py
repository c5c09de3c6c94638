"""The degrees of freedom of the controls' coefficients, given the effects, under clustering.

Far fewer clusters may carry a control than carry the instruments, as when it is a dummy for two
states. It then gets its own df, by Bell and McCaffrey's rule, as in `bayes_ols`.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayesreg._util.arrays import Array
from bayesreg.inference.identification import LoneDirections
from bayesreg.inference.sandwich import carried_df, hotelling
from bayesreg.inference.satterthwaite import Satterthwaite

_STEPS = 100  # 1/√df rounds up to a multiple of 1/_STEPS, so that coefficients share their work


class ControlsDf(NamedTuple):
    """The df of quantities Aβ, of which only the controls' part counts."""

    df: float  # the most, which is what the instruments leave
    lone: LoneDirections  # its basis takes weights on β to the orthonormal columns of [W Z]
    ways: tuple[Satterthwaite, ...]

    def df_of(self, A: Array) -> Array:
        own = carried_df(self.ways, self.lone, A @ self.lone.basis, self.df)
        rounded = (_STEPS / np.ceil(_STEPS / np.sqrt(own))) ** 2
        return np.where(own < self.df, rounded, self.df)

    def hotelling(self, A: Array) -> tuple[float, float]:
        Z = A @ self.lone.basis
        if not len(Z := Z[Z.any(axis=1)]):
            return self.df, 1.0
        directions = linalg.orth((Z / np.linalg.norm(Z, axis=1, keepdims=True)).T)
        df, factor = hotelling(self.ways, directions.T)
        return min(df, self.df), factor
