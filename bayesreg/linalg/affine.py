"""A change of coefficients, β = origin + basis θ.

Equality restrictions, a prior's own coordinates and a sandwich's all take this form.
"""

from dataclasses import dataclass

import numpy as np

from bayesreg._util.arrays import Array
from bayesreg._util.tolerances import CANCELLATION


@dataclass(frozen=True)
class AffineMap:
    """The k coefficients β = origin + basis θ, as a function of q others."""

    origin: Array  # (k,)
    basis: Array  # (k, q)

    def __call__(self, theta: Array) -> Array:
        """β for θ, or for each row of θ."""
        return np.asarray(self.origin + theta @ self.basis.T)

    def columns(self, xy: Array) -> Array:
        """The data of the regression on θ, [X basis, y − X origin], from [X y] or its factor."""
        X = xy[:, :-1]
        return np.column_stack([X @ self.basis, xy[:, -1] - X @ self.origin])

    def restate(self, A: Array, shift: Array | float = 0.0) -> tuple[Array, Array]:
        """Aβ + shift as weights on θ and a new shift, each exactly zero where it cancels."""
        moved = shift + A @ self.origin
        cancels = np.abs(moved) <= CANCELLATION * (np.abs(shift) + np.abs(A) @ np.abs(self.origin))
        return exact_product(A, self.basis), np.where(cancels, 0.0, moved)


def identity_map(k: int) -> AffineMap:
    """The map β = θ."""
    return AffineMap(np.zeros(k), np.identity(k))


def exact_product(A: Array, B: Array) -> Array:
    """A @ B, with entries that cancel to rounding error set to exactly zero."""
    product = A @ B
    return np.where(np.abs(product) <= CANCELLATION * (np.abs(A) @ np.abs(B)), 0.0, product)
