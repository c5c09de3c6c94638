"""Müller's (2013) sandwich posterior: the likelihood b ~ N(β, λΣ̂), λ ~ inverse gamma(df/2, df/2).

That is itself a small regression, of b on the identity with error covariance λΣ̂, so the exact
routines fit it unchanged. Their σ² is then λs², which makes prediction intervals statsmodels'.
Under CR2, df is that of the question asked; see `posterior/adjusted.py`.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg._util.arrays import Array, Mask
from bayesreg.exceptions import IdentificationError, listing
from bayesreg.inference.base import Regression
from bayesreg.inference.identification import LoneDirections
from bayesreg.inference.satterthwaite import Satterthwaite
from bayesreg.linalg.affine import AffineMap
from bayesreg.linalg.statistic import Statistic
from bayesreg.linalg.triangular import inverse, triangle

_REGULAR = 1e-7  # the least singular value of a correlation's root that is not rounding error


@dataclass(frozen=True)
class Sandwich:
    """OLS with its robust covariance Σ̂ = root root', which may be singular."""

    b: Array
    root: Array  # (k, k)
    s2: float
    df: float
    lone_directions: LoneDirections
    description: str
    basis: Array  # (k, r) takes weights on the coefficients to weights on orthonormal columns
    ways: tuple[Satterthwaite, ...] = ()  # under CR2, one for each way of clustering
    few: tuple[int, ...] = ()  # otherwise, the design's columns that too few clusters carry

    def df_of(self, A: Array) -> Array:
        """The degrees of freedom of each row of Aβ: under CR2, the least over the ways."""
        return carried_df(self.ways, self.lone_directions, A @ self.basis, self.df)

    def hotelling(self, A: Array) -> tuple[float, float]:
        """The df, and the factor on Σ̂, of the t whose ellipsoid tests the q rows of Aβ together.

        If Σ̂ is Wishart on η df, the Wald statistic times (η − q + 1)/ηq is F(q, η − q + 1).
        """
        return hotelling(self.ways, A @ self.basis)

    def df_involving(self, involved: Mask) -> float:
        """The least degrees of freedom among these coefficients."""
        df = self.df_of(np.eye(len(involved))[involved])
        return float(df.min()) if len(df) else self.df

    def problem(
        self, regression: Regression, involved: Mask, df: float | None = None
    ) -> tuple[Regression, AffineMap]:
        """That small regression, on a θ that is β where `involved` and standard noise elsewhere.

        Only the coefficients that a prior or a restriction involves need Σ̂ to be invertible.
        """
        prior = replace(regression.prior, nu=df or self.df_involving(involved), s2=self.s2)
        k, count, s = len(self.b), int(involved.sum()), np.sqrt(self.s2)
        self._check_regular(involved, prior.names)
        rotation, upper = np.linalg.qr(self.root[involved].T, mode="complete")
        whiten, rotated = inverse(upper[:count]).T, self.root @ rotation
        X, basis = np.diag((~involved).astype(float)), np.zeros((k, k))
        X[np.ix_(involved, involved)] = whiten
        basis[:, involved], basis[:, ~involved] = rotated[:, :count] @ whiten, rotated[:, count:]
        basis[involved] = np.eye(k)[involved]
        known = np.where(involved, self.b, 0)
        statistic = Statistic(triangle(s * np.column_stack([X, X @ known])), k, k, 0.0)
        space = AffineMap(self.b - basis @ known, basis)
        return Regression(statistic, prior, regression.simulation), space

    def embedded(self, space: AffineMap) -> "Sandwich":
        """The same estimate and covariance, for all the coefficients."""
        root = np.pad(space.basis @ self.root, [(0, 0), (0, len(space.origin) - len(self.b))])
        return replace(self, b=space(self.b), root=root, basis=space.basis @ self.basis)

    def _check_regular(self, involved: Mask, names: tuple[str, ...]) -> None:
        rows = self.root[involved]
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        if not len(rows) or (lengths.all() and np.linalg.svdvals(rows / lengths).min() > _REGULAR):
            return
        chosen = [name for name, used in zip(names, involved, strict=True) if used]
        raise IdentificationError(
            f"The sandwich covariance of {listing(chosen)} is singular, as happens with few "
            "clusters, so it cannot carry a joint prior or Bayes factor on them. Involve fewer "
            "coefficients, or use finer clusters or cov_type='HC1'."
        )


def carried_df(
    ways: tuple[Satterthwaite, ...], lone: LoneDirections, Z: Array, usual: float
) -> Array:
    """The df of each row of weights on the orthonormal columns; `usual` if it has no variance."""
    df = np.full(len(Z), usual)
    varies = Z.any(axis=1) & ~lone.hides_orthonormal(Z)
    if ways and varies.any():
        each = np.min([way.each(Z[varies].T) for way in ways], axis=0)
        df[varies] = each.round(10).clip(1)  # so that rounding cannot give 2 df a variance
    return df


def hotelling(ways: tuple[Satterthwaite, ...], Z: Array) -> tuple[float, float]:
    """`Sandwich.hotelling`, for independent rows of weights on the orthonormal columns."""
    eta = min(way.joint(Z.T) for way in ways)
    if (df := round(eta - len(Z) + 1, 10)) <= 0:
        raise IdentificationError(
            f"Too few clusters carry these {len(Z)} restrictions to test them together: their "
            f"covariance has only {eta:.3g} degrees of freedom. Test fewer at a time, or test "
            "their sum."
        )
    return df, eta / df
