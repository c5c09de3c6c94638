"""The sufficient statistic of a regression with normal errors: the triangular factor of [X y].

R'R = [X y]'W[X y], so R and a few sums hold all that the likelihood needs from the rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.tolerances import PERFECT
from bayesreg.linalg.affine import AffineMap
from bayesreg.linalg.dummies import Dummies
from bayesreg.linalg.least_squares import LeastSquares, least_squares
from bayesreg.linalg.triangular import triangle


@dataclass(frozen=True)
class AbsorbedEffects:
    """Flat effects, one for each level of one or more factors, projected out of [X y].

    Rows give their levels as (n, F) codes. The G levels are listed one factor after another.
    """

    dummies: Dummies
    means: Array  # (G, k + 1) each level's weighted mean of [X y]
    effects: Array  # (G, k + 1) coefficients of [X y] on the dummies; for one factor, the means

    @property
    def weights(self) -> Array:
        """(G,) the total weight of each level."""
        return self.dummies.level_weights

    @property
    def rank(self) -> int:
        """The rank of the dummies."""
        return self.dummies.rank

    def offsets(self, codes: Indices) -> Array:
        """The part of [X y] that the effects explain, for rows in these levels."""
        first, *others = (codes + self.dummies.starts).T
        offsets: Array = self.effects.take(first, axis=0)
        for levels in others:
            offsets += self.effects.take(levels, axis=0)
        return offsets

    def leverages(self, codes: Indices) -> Array:
        """d'(D'WD)⁻d for rows in these levels. With several factors it is slow to compute."""
        return self.dummies.leverages(codes)

    def explained_squares(self) -> Array:
        """The weighted sum of the squares of each column's offsets."""
        return np.asarray(np.einsum("g,gj,gj->j", self.weights, self.means, self.effects)).clip(0)

    def between_squares(self) -> float:
        """The weighted sum of the squares of y's offsets about their mean."""
        means, effects = self.means[:, -1], self.effects[:, -1].copy()
        mean = np.average(means, weights=self.weights)
        effects[self.dummies.spans[0]] -= mean
        return float(self.weights @ ((means - mean) * effects))

    def through(self, coefficients: AffineMap) -> "AbsorbedEffects":
        """The effects in the regression on θ, where β = origin + basis θ."""
        means, effects = coefficients.columns(self.means), coefficients.columns(self.effects)
        return AbsorbedEffects(self.dummies, means, effects)


@dataclass(frozen=True)
class Statistic:
    """All that a fit with normal errors needs to know about its n rows and k columns."""

    R: Array  # (k + 1, k + 1) upper triangle, of what any absorbed effects leave
    n: int
    weight_sum: float
    log_weight_sum: float
    absorbed: AbsorbedEffects | None = None
    #: (k,) how many times coarser than double precision each column of X was stored, if any was.
    coarseness: Array | None = None

    @property
    def free_rows(self) -> int:
        """The rows left once any absorbed effects are integrated out."""
        return self.n - (0 if self.absorbed is None else self.absorbed.rank)

    @property
    def singleton_weights(self) -> Array:
        """The weights of the rows that an absorbed effect fits exactly, which inform nothing."""
        effects = self.absorbed
        return np.zeros(0) if effects is None else effects.dummies.singleton_weights

    @property
    def informative_rows(self) -> int:
        """The sample size for whatever is scaled by it, such as g = n: the rows less singletons."""
        return self.n - len(self.singleton_weights)

    @property
    def mean_weight(self) -> float:
        """The average weight of those rows."""
        return float(self.weight_sum - self.singleton_weights.sum()) / max(self.informative_rows, 1)

    @property
    def log_jacobian(self) -> float:
        """What the weights add to log p(y).

        Absorbed effects add −½ log det D'WD too. That is slow to compute and usually cancels, so
        it is left to the comparisons that need it.
        """
        return self.log_weight_sum / 2

    @cached_property
    def column_norms(self) -> Array:
        """The length of each column of [X y], before any effects were projected out."""
        squares = np.einsum("ij,ij->j", self.R, self.R)
        if (effects := self.absorbed) is not None:
            squares += effects.explained_squares()
        return np.asarray(np.sqrt(squares))

    @property
    def rank_norms(self) -> Array:
        """The length of each column against which what is left of it counts as rounding error."""
        return self.column_norms * (1 if self.coarseness is None else np.append(self.coarseness, 1))

    @cached_property
    def ols(self) -> LeastSquares:
        """Least squares of y on X."""
        coarseness = 1.0 if self.coarseness is None else self.coarseness
        return least_squares(self.R, self.column_norms, coarseness)

    def ols_on(self, columns: Mask) -> LeastSquares:
        """Least squares of y on some of the columns of X."""
        if columns.all():
            return self.ols
        with_y = np.append(columns, True)
        coarseness = 1.0 if self.coarseness is None else self.coarseness[columns]
        return least_squares(triangle(self.R[:, with_y]), self.column_norms[with_y], coarseness)

    def total_squares(self, constant: Array | None) -> float:
        """The sum of squares of y: about its mean if X times `constant` is one, else about zero."""
        y = self.R[:, -1]
        if (effects := self.absorbed) is not None:
            return float(y @ y) + effects.between_squares()
        if constant is None:
            return float(y @ y)
        residual = triangle(np.column_stack([self.R[:, :-1] @ constant, y]))[1, 1]
        return float(residual**2) if abs(residual) > PERFECT * np.linalg.norm(y) else 0.0

    def through(self, coefficients: AffineMap) -> "Statistic":
        """The statistic of the regression on θ, where β = origin + basis θ."""
        absorbed, coarseness = self.absorbed, self.coarseness
        if absorbed is not None:
            absorbed = absorbed.through(coefficients)
        if coarseness is not None:
            coarseness = (coarseness[:, None] * (coefficients.basis != 0)).max(axis=0)
        R = triangle(coefficients.columns(self.R))
        return replace(self, R=R, absorbed=absorbed, coarseness=coarseness)
