"""Which linear combinations of the coefficients have an answer, and a fit for those that do.

Where flat columns are collinear, the posterior is level along the null space of X. Any a'β with a
in the row space of X is *estimable*: it has the same posterior whichever redundant coefficients are
fixed at zero. So the fit fixes some, and reports nothing that depends on the choice.

Under a sandwich covariance a quantity may also lack a spread. If a'β rests on one cluster alone,
that cluster's residuals cancel exactly, and the sandwich cannot see its variance.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayesreg._util.arrays import Array, Indices, Mask
from bayesreg._util.tolerances import SINGULAR
from bayesreg.inference.restriction import Substitution
from bayesreg.linalg.affine import exact_product, identity_map
from bayesreg.linalg.least_squares import LeastSquares
from bayesreg.linalg.statistic import Statistic
from bayesreg.linalg.triangular import log_determinant, triangle

_NEGLIGIBLE_SHARE = 1e-6  # of a quantity's standard error
_NO_VARIANCE = 1e-11  # a sandwich's standard error over the classical one


class Collinearity(NamedTuple):
    """Linear dependence among some columns of X."""

    directions: Array  # (k, q) takes weights on β to weights on those columns
    fit: LeastSquares  # on them
    tolerance: float = SINGULAR  # the relative error of the weights asked about

    def hides(self, A: Array) -> Mask:
        return ~self.fit.estimable(exact_product(A, self.directions), self.tolerance)


class LoneDirections(NamedTuple):
    """The directions whose variance a sandwich cannot estimate, where X is made orthonormal."""

    basis: Array  # (k, r) takes weights on β to those coordinates
    directions: Array  # (r, q) that one cluster or row alone identifies
    meat_root: Array  # (r, r), in units of the residuals' sd
    unit: str  # what is left out: "cluster", "period" or "row"

    def hides(self, A: Array) -> Mask:
        return self.hides_orthonormal(A @ self.basis)

    def hides_orthonormal(self, z: Array) -> Mask:
        size, lone = np.linalg.norm(z, axis=1), np.linalg.norm(z @ self.directions, axis=1)
        spread = np.linalg.norm(z @ self.meat_root, axis=1)
        return np.asarray((lone > _NEGLIGIBLE_SHARE * size) | (spread < _NO_VARIANCE * size))


@dataclass(frozen=True)
class Estimability:
    """The quantities Aβ that a fit cannot answer. Methods flag the rows of A."""

    collinearity: tuple[Collinearity, ...] = ()
    lone_directions: LoneDirections | None = None

    @property
    def complete(self) -> bool:
        """Whether every quantity surely has an answer."""
        return not self.collinearity and self.lone_directions is None

    def within(self, tolerance: float) -> "Estimability":
        """The same for weights that have this relative error, as numerical derivatives do."""
        looser = tuple(each._replace(tolerance=tolerance) for each in self.collinearity)
        return replace(self, collinearity=looser)

    def lacks_estimate(self, A: Array) -> Mask:
        """The quantities that the data do not identify."""
        lacking = np.zeros(len(A), dtype=bool)
        for dependence in self.collinearity:
            lacking |= dependence.hides(A)
        return lacking

    def lacks_spread(self, A: Array) -> Mask:
        """Those, and the quantities that have an estimate but no known uncertainty."""
        lacking = self.lacks_estimate(A)
        return lacking if self.lone_directions is None else lacking | self.lone_directions.hides(A)

    def reason(self, A: Array) -> str:
        """Why some of these quantities have no answer, as a clause."""
        if self.lone_directions is None or self.lacks_estimate(A).any():
            return "the data do not identify it, since the columns are collinear"
        return (
            f"it rests on a single {self.lone_directions.unit} or on residuals that are all zero, "
            "so the sandwich cannot measure its uncertainty"
        )


class Normalisation(NamedTuple):
    """Equalities that leave columns of full rank, and what the data could not identify before."""

    substitution: Substitution | None
    estimability: Estimability
    #: What makes log p(y) the same whichever flat coefficients were fixed.
    log_jacobian: float = 0.0


def normalise(
    statistic: Statistic, needs_data: Mask, stated: Substitution | None, keep: int | Indices | None
) -> Normalisation:
    """Add to the `stated` equalities some that fix redundant coefficients at zero.

    `needs_data` marks the coefficients that the prior does not help to identify. Those in `keep`,
    such as the intercept, are the last to be fixed.
    """
    k = len(needs_data)
    free = np.arange(k) if stated is None else stated.free
    reduced = statistic if stated is None else statistic.through(stated)
    fit = reduced.ols_on(needs_data[free])
    if fit.row_space is None or fit.rank >= statistic.free_rows:  # too few rows are refused later
        return Normalisation(stated, Estimability())
    space = identity_map(k) if stated is None else stated
    independent = independent_columns(
        fit, np.isin(free[needs_data[free]], -1 if keep is None else keep)
    )
    kept = ~needs_data[free]
    kept[needs_data[free]] = independent
    rows = fit.row_space * fit.lengths
    folded = np.linalg.solve(rows[:, independent], rows)  # X = X[:, independent] @ folded
    return Normalisation(
        Substitution(space.origin, space.basis[:, kept], free[kept]),
        Estimability((Collinearity(space.basis[:, needs_data[free]], fit),)),
        -log_determinant(triangle(np.asarray(folded.T, float))) if fit.rank else 0.0,
    )


def independent_columns(fit: LeastSquares, preferred: Mask) -> Mask:
    """As many columns as the rank, well conditioned, with the `preferred` ones if they can be."""
    if fit.row_space is None or not fit.rank:
        return np.full(len(preferred), fit.row_space is None)
    pivots = linalg.qr(fit.row_space * np.where(preferred, 1e8, 1), mode="r", pivoting=True)[1]
    return np.isin(np.arange(len(preferred)), pivots[: fit.rank])
